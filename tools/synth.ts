// Evaluates sst.config.ts with SST's real components under Pulumi's mocks, and prints the resources as JSON.
// Nothing is deployed. Each handler is bundled into .sst/artifacts.
import { readFileSync, rmSync } from "node:fs";
import { createRequire } from "node:module";
import { build, type Plugin } from "esbuild";
import { listen } from "../packages/hosts/local/front.ts";
import { bundledPackages, bundleHandler, COMMONJS_GLOBALS } from "./bundle.ts";

type Values = Record<string, unknown>;

export interface Synthesis {
  resources: { type: string; name: string; inputs: Values; arn: string }[];
  functions: Record<string, { bundle: string; links: Values; packages: string[] }>;
}

const root = process.cwd();
const work = `${root}/.sst`;
const platform = `${work}/platform`;
const [REGION, ACCOUNT, STAGE] = ["us-east-1", "123456789012", "test"];
const synthesis: Synthesis = { resources: [], functions: {} };

/** What the components ask of SST's command line. */
async function answerRpc(request: Request): Promise<Response> {
  const { method, params } = await request.json();
  if (method === "Provider.Aws.Bootstrap") return Response.json({ result: { asset: "sst-asset", state: "sst-state" } });
  if (method !== "Runtime.Build") return Response.json({ error: `unexpected call ${method}` });
  const { functionID, handler, links } = params[0];
  const out = `${work}/artifacts/${functionID}-src`;
  const packages = bundledPackages(await bundleHandler(handler.replace(/\.handler$/, ".ts"), out));
  synthesis.functions[functionID] = { bundle: `${out}/bundle.mjs`, links, packages };
  return Response.json({ result: { out, handler: "bundle.handler", errors: [], sourcemaps: [] } });
}

/** The values that AWS would compute. */
function newResource({ type, name, inputs }: { type: string; name: string; inputs: Values }): {
  id: string;
  state: Values;
} {
  const physical = inputs.name ?? name;
  const arn = (service: string, path: string): string => `arn:aws:${service}:${REGION}:${ACCOUNT}:${path}${physical}`;
  const computed: Record<string, Values> = {
    "aws:sqs/queue:Queue": { url: `https://sqs.invalid/${ACCOUNT}/${physical}` },
    "aws:cloudwatch/eventBus:EventBus": { arn: arn("events", "event-bus/") },
    "aws:lambda/function:Function": { arn: arn("lambda", "function:") },
    "aws:lambda/functionUrl:FunctionUrl": { functionUrl: "https://api.invalid/" },
    "random:index/randomBytes:RandomBytes": { base64: Buffer.alloc(32).toString("base64") },
  };
  const state = { name: physical, arn: arn(type.split(/[:/]/)[1] ?? "", ""), ...inputs, ...computed[type] };
  synthesis.resources.push({ type, name, inputs, arn: state.arn });
  return { id: `${name}-id`, state };
}

function call({ token, inputs }: { token: string; inputs: { statements: unknown[] } }): Values {
  if (token.endsWith(":getRegion")) return { region: REGION, name: REGION };
  if (token.endsWith(":getPartition")) return { partition: "aws" };
  if (token.endsWith(":getCallerIdentity")) return { accountId: ACCOUNT };
  if (token.endsWith(":getPolicyDocument")) return { statements: inputs.statements, json: JSON.stringify(inputs) };
  throw new Error(`unexpected call ${token}`);
}

/** SST gives `aws` and `sst` to the config and all that it imports. */
const providerGlobals: Plugin = {
  name: "provider-globals",
  setup({ onLoad }) {
    const imports = `import * as aws from "@pulumi/aws"; import * as sst from "${platform}/src/components";`;
    onLoad({ filter: /\.ts$/ }, ({ path }) =>
      path.startsWith(work) ? undefined : { loader: "ts", contents: `${imports}\n${readFileSync(path, "utf8")}` },
    );
  },
};

const program = `${platform}/synth-${process.pid}.mjs`;
await build({
  stdin: {
    resolveDir: root,
    contents: `export { run } from "${platform}/src/auto/run.ts"; export { default } from "./sst.config.ts";`,
  },
  outfile: program,
  bundle: true,
  platform: "node",
  format: "esm",
  mainFields: ["module", "main"],
  logLevel: "error",
  banner: { js: COMMONJS_GLOBALS },
  nodePaths: [`${platform}/node_modules`],
  inject: [`${platform}/src/shim/run.js`],
  plugins: [providerGlobals],
  external: ["@pulumi/*", "@pulumiverse/*", "@aws-sdk/*", "undici", "esbuild", "archiver", "glob", "vite"],
});

// The same instance of Pulumi that the components load.
const { runtime } = createRequire(`${platform}/`)("@pulumi/pulumi");
const rpc = await listen(answerRpc, { unref: true });
process.env.SST_SERVER = rpc.url;
await runtime.setMocks({ newResource, call }, "forerunner", STAGE, false);
const $app = { stage: STAGE, providers: {} };
Object.assign(globalThis, {
  $app,
  $dev: false,
  $cli: { command: "deploy", dev: false, paths: { home: work, root, work, platform }, state: { version: {} } },
});
const { run, default: config } = await import(program).finally(() => rmSync(program));
Object.assign($app, await config.app({ stage: STAGE }));
await runtime.runInPulumiStack(() => run(config.run));

// Resources are made inside callbacks, so only an empty event loop means that all are there.
process.once("beforeExit", () => {
  const unwrapSecrets = (_: string, value?: Values): unknown =>
    value?.[runtime.specialSigKey] === runtime.specialSecretSig ? value?.value : value;
  console.log(JSON.stringify(synthesis, unwrapSecrets));
});
