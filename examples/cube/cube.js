const { TaggingDriver, tagRequest } = require("./forerunner.js");

module.exports = {
  // These two lines are all that Forerunner needs.
  extendContext: tagRequest,
  driverFactory: () => new TaggingDriver(),

  // This stands for your own row-level security: a tenant sees its own visits, and only its admins the internal ones.
  queryRewrite(query, { securityContext: { tenant, role } }) {
    if (!tenant) throw new Error("The token names no tenant.");
    query.filters.push({ member: "visits.tenant", operator: "equals", values: [tenant] });
    if (role !== "admin")
      query.filters.push({ member: "visits.page", operator: "notStartsWith", values: ["/internal"] });
    return query;
  },
};
