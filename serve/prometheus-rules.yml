# Made from packages/alarms/alarms.ts.
groups:
  - name: forerunner
    rules:
      - alert: NotRunning
        expr: '(max by (job) (present_over_time(forerunner_healthy[7d])) unless on (job) forerunner_healthy == 1) or absent_over_time(forerunner_healthy[7d])'
        for: 5m
        annotations:
          summary: "No process is healthy, so nothing is scanned or warmed. See docs/operations.md."
      - alert: PlannerNotFinished
        expr: 'sum by (job) (increase(forerunner_planner_finished_total[30m])) == 0'
        for: 60m
        annotations:
          summary: "The planner of scans failed, so no new project is being scanned. See docs/operations.md."
      - alert: SelectorNotFinished
        expr: 'sum by (job) (increase(forerunner_selector_finished_total[60m])) == 0'
        for: 120m
        annotations:
          summary: "The selection of queries to warm is not being refreshed. See docs/operations.md."
      - alert: WarmPlannerNotFinished
        expr: 'sum by (job) (increase(forerunner_warm_planner_finished_total[60m])) == 0'
        for: 120m
        annotations:
          summary: "The hourly warming pass did not start, so users wait for cold queries. See docs/operations.md."
      - alert: GuardTrips
        expr: '2 * sum by (job) (increase(forerunner_guard_trips_total[60m])) > sum by (job) (increase(forerunner_activity_reads_total[60m]))'
        annotations:
          summary: "Most activity checks would read more than ACTIVITY_GUARD_ROWS rows and give up, so quiet projects are being scanned. See docs/operations.md."
      - alert: ScansFailing
        expr: '1 * sum by (job) (increase(forerunner_scans_failed_total[30m])) > sum by (job) (increase(forerunner_scans_completed_total[30m]))'
        annotations:
          summary: "Most scans fail, so suggestions are going stale. See docs/operations.md."
      - alert: MessagesFailing
        expr: 'sum by (job) (increase(forerunner_messages_failed_repeatedly_total[5m])) > 0'
        annotations:
          summary: "A check, a scan or a warm message has failed three times, so Postgres, ClickHouse or the agent is probably down. See docs/operations.md."
      - alert: ScanBacklog
        expr: 'min by (job) (min_over_time(forerunner_hours_overdue[60m])) > 24'
        annotations:
          summary: "Scans cannot keep up: a project has been due for one for over a day, so suggestions are going stale. See docs/operations.md."
      - alert: WarmingFailing
        expr: '1 * sum by (job) (increase(forerunner_shapes_failed_total[60m])) > sum by (job) (increase(forerunner_shapes_succeeded_total[60m]))'
        annotations:
          summary: "Most warms fail, so users wait for cold queries. See docs/operations.md."
      - alert: WarmsDropped
        expr: '10 * sum by (job) (increase(forerunner_warms_dropped_total[60m])) > sum by (job) (increase(forerunner_shapes_succeeded_total[60m]))'
        annotations:
          summary: "Warming runs out of time, and drops over a tenth as many warms as it makes, so users wait for cold queries. See docs/operations.md."
      - alert: WarmsThrottled
        expr: '1 * sum by (job) (increase(forerunner_warms_throttled_total[60m])) > sum by (job) (increase(forerunner_shapes_succeeded_total[60m]))'
        annotations:
          summary: "The application throttles most warms, so users wait for cold queries. See docs/operations.md."
      - alert: SelectionFailed
        expr: 'sum by (job) (increase(forerunner_selection_failures_total[5m])) > 0'
        annotations:
          summary: "The query log could not be read; warming goes on from the requests that were read earlier, for a day at most. See docs/operations.md."
      - alert: WarmsMissed
        expr: 'sum by (job) (increase(forerunner_warms_missed_total[60m])) > 0'
        annotations:
          summary: "Users still wait for results that were warmed. The usual causes are no cache, a cache for each server or each user, a shorter TTL, a cache that is emptied on the clock, one that is too small, or many forced refreshes. See docs/operations.md."
      - alert: CacheFailing
        expr: 'sum by (job) (increase(forerunner_cache_failures_total[5m])) > 0'
        annotations:
          summary: "Redis is failing. Warming goes on, but must select the queries to warm again each hour. See docs/operations.md."
      - alert: WarmTokenRejected
        expr: 'sum by (job) (increase(forerunner_warm_token_rejected_total[5m])) > 0'
        annotations:
          summary: "The application rejects WARM_TOKEN, so nothing is warmed. See docs/operations.md."
      - alert: RequestsFailing
        expr: 'sum by (job) (increase(forerunner_requests_failed_total[5m])) > 0'
        annotations:
          summary: "The API is failing, so the application cannot show suggestions or ask for warms. See docs/operations.md."
      - alert: CheckDeadLetters
        expr: 'max by (job) (forerunner_dead_letters{queue="check"}) > 0'
        annotations:
          summary: "Activity checks are failing, so those projects are neither scanned nor skipped. See docs/operations.md."
      - alert: ScanDeadLetters
        expr: 'max by (job) (forerunner_dead_letters{queue="scan"}) > 0'
        annotations:
          summary: "Scans could not be run, so those projects keep their old suggestions. See docs/operations.md."
      - alert: WarmDeadLetters
        expr: 'max by (job) (forerunner_dead_letters{queue="warm"}) > 0'
        annotations:
          summary: "Warm messages are failing, so those projects' queries stay cold. See docs/operations.md."
      - alert: PlannerErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="planner"}[5m])) > 0'
        annotations:
          summary: "The planner of scans failed, so no new project is being scanned. See docs/operations.md."
      - alert: CheckerErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="checker"}[5m])) > 0'
        annotations:
          summary: "Activity checks are failing, so those projects are neither scanned nor skipped. See docs/operations.md."
      - alert: ScannerErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="scanner"}[5m])) > 0'
        annotations:
          summary: "Scans could not be run, so those projects keep their old suggestions. See docs/operations.md."
      - alert: SelectorErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="selector"}[5m])) > 0'
        annotations:
          summary: "The selection of queries to warm is not being refreshed. See docs/operations.md."
      - alert: WarmPlannerErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="warmPlanner"}[5m])) > 0'
        annotations:
          summary: "The hourly warming pass did not start, so users wait for cold queries. See docs/operations.md."
      - alert: WarmerErrors
        expr: 'sum by (job) (increase(forerunner_invocation_errors_total{function="warmer"}[5m])) > 0'
        annotations:
          summary: "Warm messages are failing, so those projects' queries stay cold. See docs/operations.md."
