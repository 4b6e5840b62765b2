// Starts the real Cube in the current folder. SIGUSR2 moves its clock on by six hours, to the real time.
const native = require("@cubejs-backend/native/dist/js/index.js");

// Its Rust addon is downloaded on install, which we do not allow. Here it would only write out results.
native.setupLogger = () => {};
native.resetLogger = () => {};
native.NativeInstance.prototype.newJinjaEngine = () => ({ loadTemplate() {} });
native.getFinalQueryResult = async ({ aliasToMemberNameMap: names }, table, envelope) => {
  const { members, columns } = JSON.parse(table);
  const data = [];
  for (const [column, cells] of columns.entries())
    for (const [row, cell] of cells.entries()) data[row] = { ...data[row], [names[members[column]]]: cell };
  return Buffer.from(JSON.stringify({ ...envelope, data }));
};

let behindMs = 6 * 3_600_000;
const realNow = Date.now;
globalThis.Date = new Proxy(Date, {
  construct: (Real, args, target) => Reflect.construct(Real, args.length ? args : [Real.now()], target),
});
Date.now = () => realNow() - behindMs;
process.on("SIGUSR2", () => {
  behindMs = 0;
  console.log("six hours later");
});

const { CubejsServer } = require("@cubejs-backend/server");
new CubejsServer(require(`${process.cwd()}/cube.js`)).listen().then(() => console.log("listening"));
