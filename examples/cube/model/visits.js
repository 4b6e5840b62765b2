cube("visits", {
  sql_table: "visits",
  refresh_key: { every: "6 hours" },
  measures: { count: { type: "count" } },
  dimensions: {
    tenant: { sql: "tenant", type: "string" },
    page: { sql: "page", type: "string" },
    time: { sql: "time", type: "time" },
  },
});
