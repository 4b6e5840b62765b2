/** Groups items, in order, into batches within both limits. */
export async function* inBatches<Item>(
  items: Iterable<Item> | AsyncIterable<Item>,
  limit: { count?: number; bytes?: number; size?: (item: Item) => number },
): AsyncGenerator<Item[]> {
  let batch: Item[] = [];
  let bytes = 0;
  for await (const item of items) {
    const size = limit.size?.(item) ?? 0;
    if (batch.length === limit.count || (batch.length && bytes + size > (limit.bytes ?? Infinity))) {
      yield batch;
      [batch, bytes] = [[], 0];
    }
    batch.push(item);
    bytes += size;
  }
  if (batch.length) yield batch;
}
