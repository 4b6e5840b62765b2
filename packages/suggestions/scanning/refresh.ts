import sql from "sql-template-tag";
import * as z from "zod";
import { InputError, messageOf } from "../../runtime/errors.ts";
import type { Host } from "../../runtime/host.ts";
import type { Postgres } from "../../runtime/postgres.ts";
import { DAY, floorTo, plus } from "../../runtime/time.ts";
import type { Send } from "../../runtime/transport.ts";
import { describeBudgetSpent, describeBudgetTaken, isBudgetTaken } from "../budget.ts";
import { sendOwed } from "../outcomes/outbox.ts";
import { closedGate, hasOpenRequest, roots } from "../projects/eligibility.ts";
import { rootOf, unknownProject } from "../projects/projects.ts";
import { readScanSettings, type ScanSettings } from "../settings.ts";
import { expireScans } from "./scans.ts";

const DAILY_QUOTA = 3;

/** Queued scans will start before a new one does, so they have first call on the budget. */
const QUEUED = sql`(select count(*) from requests where state = 'queued')`;

const refusal = z.enum([
  "switched_off",
  "not_approved",
  "blocklisted",
  "running",
  "quota",
  "fleet_quota",
  "over_budget",
  "budget_taken",
]);

function refusalError(why: z.infer<typeof refusal>, settings: ScanSettings): InputError {
  const answers = {
    switched_off: [403, "Scans are switched off. Turn them on with `forerunner settings set enabled=true`."],
    not_approved: [403, "The project's owner has not approved scans (`ai_approved`)."],
    blocklisted: [403, "The project is on `team_blocklist`."],
    running: [409, "A check or scan of this project is already running."],
    quota: [429, `The project has had its ${DAILY_QUOTA} manual refreshes of the last 24 hours.`],
    fleet_quota: [
      429,
      `All projects together have reached the limit of ${settings.max_manual_scans_per_day} manual refreshes a day (max_manual_scans_per_day). Try again after 00:00 UTC.`,
    ],
    over_budget: [429, describeBudgetSpent(settings)],
    budget_taken: [429, describeBudgetTaken(settings)],
  } as const;
  const [status, message] = answers[why];
  return new InputError(message, status);
}

/** Queues a scan now, with no activity check. Gives the scan's id. */
export async function requestRefresh(
  { host, db, scans }: { host: Host; db: Postgres; scans: Send },
  id: string,
): Promise<string> {
  const settings = await readScanSettings(db);
  const now = host.now();
  await expireScans(host, db, sql`project_id = ${rootOf(id)}`);
  const [found] = await db.inTurn(
    z.union([z.object({ scan_id: z.string() }), z.object({ refusal })]),
    sql`
      with target as (
        select p.id, p.tier, p.last_requested_at, coalesce(${closedGate(settings, now)}, case
          when ${hasOpenRequest} then 'running'
          when ${DAILY_QUOTA} <= (select count(*) from requests r
            where r.project_id = p.id and r.triggered_by = 'manual' and r.opened_at > ${plus(now, -DAY)}) then 'quota'
          when ${settings.max_manual_scans_per_day} <= (select count(*) from requests
            where tick_id is null and opened_at >= ${floorTo(now, DAY)}) then 'fleet_quota'
          when ${isBudgetTaken(settings, now, QUEUED)} then 'budget_taken'
          end) as refusal
        from ${roots(settings, now)} p where p.id = ${rootOf(id)}
      ), queued as (
        insert into requests (project_id, tier, triggered_by, state, opened_at, decided_at, send_owed, previous_requested_at)
        select id, tier, 'manual', 'queued', ${now}, ${now}, true, last_requested_at from target where refusal is null
        returning id, project_id
      ), stamped as (
        update projects p set last_requested_at = ${now} from queued where p.id = queued.project_id
      )
      select target.refusal, queued.id as scan_id from target left join queued on true`,
  );
  if (!found) throw unknownProject(id);
  if ("refusal" in found) throw refusalError(found.refusal, settings);

  // The request is stored, so it is accepted: the next tick sends what this cannot.
  await sendOwed(db, { scans }, sql`id = ${found.scan_id}`).catch((error) =>
    host.log("warn", "could not queue the scan; the next tick will", { scan: found.scan_id, error: messageOf(error) }),
  );
  return found.scan_id;
}
