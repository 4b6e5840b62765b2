import { expect, test } from "vitest";
import { open, postHogLog, read } from "../../../test/support/files.ts";
import { oneRowPerQuery } from "./log-starts.ts";

const at = (second: number) => 1798639200 + second;

/** Gives the second in which each kept row was logged, and the number of rows left out. */
async function kept(header: string, rows: unknown[][]) {
  const file = await open(postHogLog, [`event_time,log_comment,${header}`, ...rows].join("\n"));
  let repeats = 0;
  const batches = await Array.fromAsync(oneRowPerQuery({ progress() {} }, file, () => repeats++));
  const seconds = batches.flat().map(({ time }) => time / 1000 - at(0));
  return [seconds.sort((a, b) => a - b), repeats];
}

test("a start is told by its query's id, in either order, and an id that is used again is another request", async () => {
  const rows = [
    [at(0), "a", "q1", 0],
    [at(2), "a", "q1", 1800],
    [at(71), "a", "q1", 10_200],
    [at(60), "a", "q1", 0],
    [at(60), "a", "q2", 0],
    [at(60), "a", "q2", 0],
  ];
  expect(await kept("query_id,query_duration_ms", rows)).toEqual([[2, 60, 71], 3]);
});

test("with no ids, a start is told by its text and by when its end says that it began", async () => {
  const rows = [
    [at(0), "a", 0],
    [at(0), "b", 0],
    [at(0), "b", 0],
    [at(5), "a", 4700],
    [at(5), "a", 4700],
    [at(30), "a", 0],
  ];
  expect(await kept("query_duration_ms", rows)).toEqual([[0, 0, 5, 5, 30], 1]);
});

test("with no durations, the rows of one id are one request; with neither, nothing shows that any are", async () => {
  const rows = [
    [at(0), "a", "q1"],
    [at(9), "a", "q1"],
    [at(9), "a", "q2"],
  ];
  expect(await kept("query_id", rows)).toEqual([[0, 9], 1]);
  expect(await kept("user", rows)).toEqual([[0, 9, 9], 0]);
});

test("the parts of a distributed query, and a failure, are told without is_initial_query and type", async () => {
  const rows = await read(
    postHogLog,
    "event_time,log_comment,query_id,initial_query_id,exception_code\n0,a,q1,q1,0\n0,a,part,q1,0\n0,a,q2,q2,159\n",
  );
  expect(rows.map(({ type, isInitial }) => [type, isInitial])).toEqual([
    ["QueryFinish", true],
    ["QueryFinish", false],
    ["ExceptionWhileProcessing", true],
  ]);
});
