// The entry of a thread that runs trials. runner.ts starts it.
import { Tinypool } from "tinypool";
import { trialsOf } from "./trial.ts";

export default trialsOf(Tinypool.workerData);
