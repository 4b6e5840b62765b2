import { setFlagsFromString } from "node:v8";

/**
 * Call this before an embedded engine starts. Most of its 160 MB of WebAssembly runs seldom or never, and by default V8
 * spends a second core on checking and optimising that. With these, it checks what runs and optimises only what is hot.
 */
export function compileSparingly(): void {
  setFlagsFromString("--wasm-lazy-validation");
  setFlagsFromString("--wasm-tiering-budget=200000000");
}
