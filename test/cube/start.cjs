// Starts the real Cube in the current folder. A message says how far behind the real time its clock is to be.
const native = require("@cubejs-backend/native/dist/js/index.js");

// Its Rust addon is downloaded on install, which we do not allow. Here it would only write out results.
native.setupLogger = () => {};
native.resetLogger = () => {};
native.NativeInstance.prototype.newJinjaEngine = () => ({ loadTemplate() {} });
native.getFinalQueryResult = async (transform, table, envelope) =>
  Buffer.from(JSON.stringify(withData(transform, table, envelope)));
native.getFinalQueryResultMulti = async (transforms, tables, envelope) => {
  const results = envelope.results.map((result, index) => withData(transforms[index], tables[index], result));
  return Buffer.from(JSON.stringify({ ...envelope, results, pivotQuery: results[0].query }));
};

function withData({ aliasToMemberNameMap: names }, table, envelope) {
  const { members, columns } = JSON.parse(table);
  const data = [];
  for (const [column, cells] of columns.entries())
    for (const [row, cell] of cells.entries()) data[row] = { ...data[row], [names[members[column]]]: cell };
  return { ...envelope, data };
}

let behindMs = 0;
const realNow = Date.now;
globalThis.Date = new Proxy(Date, {
  construct: (Real, args, target) => Reflect.construct(Real, args.length ? args : [Real.now()], target),
});
Date.now = () => realNow() - behindMs;
process.on("message", (message) => {
  behindMs = message.behindMs;
  process.send("set");
});

const { CubejsServer } = require("@cubejs-backend/server");
// A query then counts as slow after one second, and not after ten.
const orchestratorOptions = { continueWaitTimeout: 1 };
const server = new CubejsServer({ ...require(`${process.cwd()}/cube.js`), orchestratorOptions });
server.listen().then(() => process.send("listening"));
