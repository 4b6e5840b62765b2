import { build, type Metafile } from "esbuild";

/** Lets CommonJS dependencies run inside an ES module. */
export const COMMONJS_GLOBALS = [
  'import { createRequire as topLevelCreateRequire } from "node:module";',
  "const require = topLevelCreateRequire(import.meta.url);",
  "const __filename = import.meta.filename, __dirname = import.meta.dirname;",
].join("\n");

/** Bundles a handler's file into `directory`/bundle.mjs, with the options that SST's command line uses. */
export async function bundleHandler(entry: string, directory: string): Promise<Metafile> {
  const { metafile } = await build({
    entryPoints: [entry],
    outfile: `${directory}/bundle.mjs`,
    bundle: true,
    platform: "node",
    format: "esm",
    target: "es2024",
    mainFields: ["module", "main"],
    keepNames: true,
    metafile: true,
    logLevel: "error",
    external: ["sharp", "pg-native"],
    banner: { js: COMMONJS_GLOBALS },
  });
  return metafile;
}

/** The npm packages that have code in a bundle. */
export function bundledPackages({ outputs }: Metafile): string[] {
  const used = Object.values(outputs).flatMap(({ inputs }) =>
    Object.entries(inputs).filter(([, input]) => input.bytesInOutput),
  );
  return [...new Set(used.flatMap(([path]) => /.*node_modules\/((?:@[^/]+\/)?[^/]+)/.exec(path)?.[1] ?? []))].sort();
}
