// Invokes one function's handler once, and reports this process's peak memory and its CPU time.
import { readFileSync } from "node:fs";

const [file, event = "{}"] = process.argv.slice(2);
const { handler } = await import(`../../functions/${file}.ts`);
const deadline = Date.now() + 900_000;
await handler(JSON.parse(event), { getRemainingTimeInMillis: () => deadline - Date.now() });
// Not resourceUsage(), whose peak can be the parent's from before the exec.
const kilobytes = /VmHWM:\s+(\d+)/.exec(readFileSync("/proc/self/status", "utf8"))?.[1];
const { user, system } = process.cpuUsage();
process.send?.({ megabytes: Number(kilobytes) / 1024, cpuSeconds: (user + system) / 1e6 }, () => process.exit());
