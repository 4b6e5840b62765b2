/** Node's arguments for a process whose clock starts at `time`. A deployed handler has no other way to be told. */
export function startingAt(time: Date) {
  const source = `
    const [Real, offset] = [Date, ${Number(time) - Date.now()}];
    const now = () => Real.now() + offset;
    globalThis.Date = new Proxy(Real, {
      construct: (_, args, target) => Reflect.construct(Real, args.length ? args : [now()], target),
      get: (_, key) => (key === "now" ? now : Real[key]),
    });`;
  return ["--import", `data:text/javascript,${encodeURIComponent(source)}`];
}
