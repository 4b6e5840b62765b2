import { topic } from "./alarms.ts";
import { api, bus } from "./suggestions.ts";
import "./warming.ts";

export const outputs = { api: api.url, bus: bus.name, alarms: topic.arn };
