// Tags each ClickHouse query with the request to Cube that caused it. Cube's driver is given only a request's id, so the
// tag travels at the end of that id.
const { randomUUID } = require("node:crypto");
const { ClickHouseDriver } = require("@cubejs-backend/clickhouse-driver");

/** ClickHouse refuses a longer setting over HTTP. Such a request runs untagged, and is never warmed. */
const MAX_TAG_BYTES = 128 * 1024;

/** For Cube's `extendContext`, which runs once the token has been checked. */
function tagRequest({ securityContext = {}, headers = {}, body, query }) {
  const { tenant, role, source } = securityContext;
  const asked = cubeQuery(body?.query ?? query?.query);
  const tag = asked ? JSON.stringify({ tenant, source, query: { role, body: asked } }) : "";
  const suffix = Buffer.byteLength(tag) < MAX_TAG_BYTES ? Buffer.from(tag).toString("base64url") : "";
  return { requestId: `${headers["x-request-id"] ?? `${randomUUID()}-span-1`}~${suffix}` };
}

/** Undefined for text that is not JSON, such as GraphQL or SQL, which a warm could not send to /v1/load. */
function cubeQuery(given) {
  try {
    return typeof given === "string" ? JSON.parse(given) : given;
  } catch {
    return undefined;
  }
}

class TaggingDriver extends ClickHouseDriver {
  async queryResponse(sql, values, options) {
    const [, suffix] = /~([\w-]+)$/.exec(options?.requestId ?? "") ?? [];
    // A refresh key is looked up under the same id, also when the cache has the result.
    if (!suffix || /\brefresh_key\b/.test(sql)) return super.queryResponse(sql, values, options);
    const tag = Buffer.from(suffix, "base64url").toString();
    try {
      return await this.queryWithComment(tag, sql, values, options);
    } catch (error) {
      // A query that failed by itself may have been costly, so it is not run again.
      if (await this.acceptsTag(tag)) throw error;
      this.logger?.("Forerunner's tag was refused", { warning: "The query runs untagged, and will not be warmed." });
      return super.queryResponse(sql, values, options);
    }
  }

  /** A read-only user, a constraint on settings or a proxy's limit on URLs can each refuse a tag. */
  async acceptsTag(tag) {
    try {
      // The prefix keeps Forerunner from counting this as a request.
      await this.queryWithComment(`probe ${tag}`, "SELECT 1", []);
      return true;
    } catch {
      return false;
    }
  }

  queryWithComment(comment, sql, values, options) {
    const clickhouseSettings = { ...this.config.clickhouseSettings, log_comment: comment };
    const forThisQuery = Object.create(this, { config: { value: { ...this.config, clickhouseSettings } } });
    return super.queryResponse.call(forThisQuery, sql, values, options);
  }
}

module.exports = { tagRequest, TaggingDriver };
