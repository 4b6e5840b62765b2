// Tags each ClickHouse query with the request to Cube that caused it. Cube's driver is given only a request's id, so the
// tag travels at the end of that id.
const { randomUUID } = require("node:crypto");
const { ClickHouseDriver } = require("@cubejs-backend/clickhouse-driver");

/** ClickHouse refuses a longer setting over HTTP. Such a request runs untagged, and is never warmed. */
const MAX_TAG_BYTES = 128 * 1024;

/** For Cube's `extendContext`, which runs once the token has been checked. */
function tagRequest({ securityContext = {}, headers = {}, body, query }) {
  const { tenant, role, source } = securityContext;
  const asked = body?.query ?? parsed(query?.query);
  const tag = asked ? JSON.stringify({ tenant, source, query: { role, body: asked } }) : "";
  const suffix = Buffer.byteLength(tag) < MAX_TAG_BYTES ? Buffer.from(tag).toString("base64url") : "";
  return { requestId: `${headers["x-request-id"] ?? `${randomUUID()}-span-1`}~${suffix}` };
}

function parsed(text) {
  try {
    return JSON.parse(text);
  } catch {
    return undefined;
  }
}

class TaggingDriver extends ClickHouseDriver {
  queryResponse(sql, values, options) {
    const [, suffix] = /~([\w-]+)$/.exec(options?.requestId ?? "") ?? [];
    // A refresh key is looked up under the same id, also when the cache has the result.
    if (!suffix || /\brefresh_key\b/.test(sql)) return super.queryResponse(sql, values, options);
    const clickhouseSettings = {
      ...this.config.clickhouseSettings,
      log_comment: Buffer.from(suffix, "base64url").toString(),
    };
    const forThisQuery = Object.create(this, { config: { value: { ...this.config, clickhouseSettings } } });
    return super.queryResponse.call(forThisQuery, sql, values, options);
  }
}

module.exports = { tagRequest, TaggingDriver };
