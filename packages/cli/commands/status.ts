import { counted, dollars, duration, when } from "../../presentation/words.ts";
import { payoffTable } from "../../report/tables.ts";
import { messageOf } from "../../runtime/errors.ts";
import { connectPostgres } from "../../runtime/postgres.ts";
import { queueDepth } from "../../runtime/queue-admin.ts";
import { SECOND } from "../../runtime/time.ts";
import { QUEUE_NAMES } from "../../runtime/topology.ts";
import { readSettings } from "../../settings/store.ts";
import type { Spending } from "../../suggestions/budget.ts";
import { AT_BUDGET, readSpending } from "../../suggestions/budget.ts";
import { describeBacklog, judgeBacklog } from "../../suggestions/planning/backlog.ts";
import { readTick, type TickProgress } from "../../suggestions/planning/decisions.ts";
import { configuredProfile } from "../../warming/application/configured.ts";
import { describeTtls } from "../../warming/forecast/ttl/describe.ts";
import { cacheTtl, readTtls } from "../../warming/forecast/ttl/ttls.ts";
import { describeFlaws } from "../../warming/ingest/flaws.ts";
import { describeBinding, readBinding } from "../../warming/ingest/limits.ts";
import { PAYOFF_DAYS, payoffNote, readMisses, readPayoff } from "../../warming/payoff/payoff.ts";
import { describeFailures, readPasses } from "../../warming/payoff/totals.ts";
import { connectCache, fetchManifest } from "../../warming/select/redis-copy.ts";
import { adviseOnRequests } from "../../warming/send/rate-limit.ts";
import { userName } from "../../warming/settings.ts";
import type { Cli } from "../cli.ts";
import { setCommand } from "../command-line.ts";
import { table } from "../output.ts";
import { aboutWarmed, describePass } from "../selection.ts";
import { stageHost } from "../stage.ts";

const ABOUT_STANDBYS =
  "The messages that wait in the warm queue hold no warms. Each is a delayed check that a pass still has a sender, and ends by itself.";

function describeTick(tick: TickProgress): string {
  const open = `${tick.checking} checking, ${tick.scanning} scanning`;
  const calledOff = tick.called_off
    ? ` (${tick.forwarded - tick.called_off} went ahead, ${tick.called_off} called off)`
    : "";
  return `${when(tick.time)}: ${tick.forwarded} sent to be scanned${calledOff}, ${tick.skipped} skipped, ${tick.check_failed} failed; ${open}`;
}

function describeSpending({ today_usd, yesterday_usd }: Spending, budget: number): string {
  const [today, yesterday] = [today_usd, yesterday_usd].map((usd) => (usd === null ? "none reported" : dollars(usd)));
  return `${yesterday} yesterday, ${today} today (UTC); ${budget ? `the budget is ${dollars(budget)} a day` : "no budget"}`;
}

export function addStatus(cli: Cli): void {
  cli.program
    .command("status")
    .description("show the queues, last tick, backlog, scan cost, selection, last warm pass and payoff")
    .action(async () => {
      const host = stageHost(cli);
      const db = connectPostgres(host.env);
      const settings = await readSettings(db);
      const { enabled, WARMING_ENABLED: warming } = settings;
      const { backlog, shortfall, advice } = await judgeBacklog(db, settings, host.now());
      const spending = await readSpending(db, settings, host.now());
      const tick = (await readTick(db)) ?? null;
      const [pass = null] = await readPasses(db, host.now(), { limit: 1 });
      const [requested = null] = await readPasses(db, host.now(), { requested: true, limit: 1 });
      const rateLimit = await adviseOnRequests(db, settings, host.now());
      const payoff = await readPayoff(db, PAYOFF_DAYS, host.now());
      const misses = await readMisses(db, PAYOFF_DAYS, host.now());
      const ttls = await readTtls(db, configuredProfile(host.env), settings);
      const binding = await readBinding(db, host.now());
      const queues = await Promise.all(QUEUE_NAMES.map(async (name) => [name, await queueDepth(host, name)] as const));
      let cacheError: string | null = null;
      const cache = connectCache(host);
      const manifest = await fetchManifest(cache).catch((error) => {
        cacheError = messageOf(error);
      });
      const selection = manifest && {
        selected_at: manifest.selected_at,
        expires_at: manifest.expires_at,
        age_s: Math.round((host.now().getTime() - Date.parse(manifest.selected_at)) / SECOND),
        shapes: manifest.shapes,
        projects: manifest.projects,
        memory: manifest.memory,
        unread_seconds: manifest.unread_seconds,
        unusable: manifest.flaws,
      };

      cli.show(
        {
          enabled,
          warming_enabled: warming,
          queues: Object.fromEntries(queues),
          last_tick: tick,
          backlog: { ...backlog, shortfall: shortfall ?? null },
          scan_cost: { ...spending, daily_budget_usd: settings.daily_budget_usd },
          selection: selection ?? null,
          cache_error: cacheError,
          demand_store: binding,
          last_pass: pass,
          last_requested_warms: requested,
          advised_max_requests: rateLimit?.set?.[userName("MAX_REQUESTS")] ?? null,
          cache: cacheTtl(ttls),
          payoff,
          missed: misses.missed,
        },
        () => [
          table(
            [],
            [
              ["scans", enabled ? "on" : "off"],
              ["last tick", tick ? describeTick(tick) : "none"],
              ["backlog", describeBacklog(backlog)],
              ["scan cost", describeSpending(spending, settings.daily_budget_usd)],
              ["warming", warming ? "on" : "off"],
              [
                "selection",
                selection
                  ? `${counted(selection.shapes, "shape")} of ${counted(selection.projects, "project")}, ${Math.round(selection.age_s / 60)} min old, fresh until ${when(selection.expires_at)}`
                  : (cacheError ?? "none cached"),
              ],
              ["last pass", pass ? describePass(pass) : "none"],
              ...(requested ? [["requested warms", `since ${describePass(requested)}`]] : []),
            ],
          ),
          pass !== null && describeFailures(pass).join(" "),
          requested !== null &&
            describeFailures(requested)
              .map((text) => `On request: ${text}`)
              .join(" "),
          table(
            ["queue", "waiting", "in flight", "dead letters"],
            queues.map(([name, depth]) => [name, depth.waiting, depth.in_flight, depth.dead_letters]),
          ),
          advice && [advice.text, ...(advice.set ? [`To keep up: ${setCommand(cli, advice.set)}`] : [])],
          spending.at_budget && AT_BUDGET,
          rateLimit?.set && [rateLimit.text, `To tell it: ${setCommand(cli, rateLimit.set)}`],
          payoff.days.length > 0 && table(...payoffTable(payoff)),
          Boolean(pass ?? requested) && payoffNote(payoff),
          misses.note,
          selection?.unread_seconds
            ? `The selection covers only part of its lookback, since ${duration(selection.unread_seconds * SECOND)} of the query log had not been read when it was made. It is made again in the next hour.`
            : undefined,
          ...describeFlaws(selection?.unusable ?? {}),
          describeBinding(binding),
          pass !== null && aboutWarmed(pass, ttls.profile),
          (warming || Boolean(selection ?? pass)) && describeTtls(ttls),
          !pass?.pending && queues.some(([name, depth]) => name === "warm" && depth.waiting) && ABOUT_STANDBYS,
          Boolean(tick?.guard_tripped) &&
            `The row guard tripped on ${tick?.guard_tripped} of the last tick's checks: they would have read more than ACTIVITY_GUARD_ROWS rows. Those projects were scanned, though they may be quiet. \`forerunner doctor\` checks the table's primary key, which is the usual cause.`,
          queues.some(([, depth]) => depth.dead_letters) &&
            "A dead letter is a message that failed five times. `forerunner doctor` looks for the cause. Once that is fixed, `forerunner replay` tries them again.",
        ],
      );
    });
}
