import { setFlagsFromString } from "node:v8";

/**
 * On a machine with much memory, V8 lets the heap grow to four times its live objects before it collects, which looks
 * like a leak. This has it collect once the heap is half as large again as they are.
 */
export function collectGarbageEarly(): void {
  setFlagsFromString("--heap-growing-percent=50");
}
