-- The statement that release 0.8.0 sent for a selection, with the default profile.
-- It is a baseline, so it must not follow the product's changes.
SELECT /* forerunner: selection */ * FROM (
    SELECT project_id, shape_id, rank, place_in_project AS place, demand, variants, project_asked,
      if(rank <= 500, considered, []) AS sample
    FROM (
    SELECT *, row_number() OVER (PARTITION BY is_shape, standing ORDER BY priority DESC, demand DESC, project_id, shape_id) AS rank,
      if(standing = 'ranked', if(rank <= {max_shapes:UInt32}, 'selected', 'below_cut'), standing) AS fate
    FROM (
      SELECT *, row_number() OVER (PARTITION BY is_shape, project_id ORDER BY priority DESC, demand DESC, project_id, shape_id) AS place_in_project,
        multiIf(demand < {min_demand:UInt32}, 'below_min_demand', place_in_project > {per_project:UInt32}, 'over_project_limit', 'ranked') AS standing
      FROM (
    SELECT is_shape, project_id, if(is_shape, lower(hex(shape_hash)), '') AS shape_id,
      -- A project's row is given the minimum demand, so that no limit drops it. It is ranked by its draw.
      if(is_shape, sum(requests), {min_demand:UInt32}) AS demand, if(is_shape, max(is_recent), cityHash64(project_id) % 0x40000000) AS priority,
      arrayFilter((kept, place) -> place = 1 OR kept.1 >= {min_demand:UInt32}, arraySlice(arrayReverseSort(one -> (one.4, one.1, one.2, one.3), groupArrayIf((requests, asked[-1], toString(variant_id), is_recent, query, toUInt32(dated_on), asked, warmed, computed), is_shape)), 1, 5), arrayEnumerate(arraySlice(arrayReverseSort(one -> (one.4, one.1, one.2, one.3), groupArrayIf((requests, asked[-1], toString(variant_id), is_recent, query, toUInt32(dated_on), asked, warmed, computed), is_shape)), 1, 5))) AS variants,
      arraySort(arrayDistinct(arrayConcat(tupleElement(minMap(arrayMap(time -> intDiv(time, 3600), if(is_shape, [], asked)), if(is_shape, [], asked)), 2), tupleElement(maxMap(arrayMap(time -> intDiv(time, 3600), if(is_shape, [], asked)), if(is_shape, [], asked)), 2)))) AS project_asked,
      arraySlice(arraySort(groupArrayIf((variant_id, toString(variant_id), variant_id % 1000003 / 1000003, asked, warmed, recent_hits, recent_requests, computations), NOT is_shape)), 1, 5000) AS considered
    FROM (
      SELECT project_id, shape_hash, variant_id, query, dated_on, requests,
  arraySort(arrayDistinct(arrayConcat(tupleElement(arrayReduce('minMap', [arrayMap(time -> intDiv(time, 3600), arrayMap(entry -> entry.2, by_users))], [arrayMap(entry -> entry.2, by_users)]), 2), tupleElement(arrayReduce('maxMap', [arrayMap(time -> intDiv(time, 3600), arrayMap(entry -> entry.3, by_users))], [arrayMap(entry -> entry.3, by_users)]), 2)))) AS asked,
  tupleElement(arrayReduce('maxMap', [arrayMap(time -> intDiv(time, 3600), arrayMap(entry -> entry.3, by_us))], [arrayMap(entry -> entry.3, by_us)]), 2) AS warmed,
  arraySlice(arrayZip(tupleElement(arrayReduce('maxMap', [arrayMap(time -> intDiv(time, 3600), arrayMap(entry -> entry.3, not_hits))], [arrayMap(entry -> entry.3, not_hits)]), 2), tupleElement(arrayReduce('maxMap', [arrayMap(time -> intDiv(time, 3600), arrayMap(entry -> entry.3, not_hits))], [arrayMap(entry -> entry.5, not_hits)]), 2)), -5) AS computed, arraySlice(arraySort(entry -> entry.2, arrayFilter(entry -> entry.2 >= {from:UInt32}, arrayMap(entry -> (toBool(entry.1 = 2), entry.2, entry.3, entry.5), not_hits))), -100) AS computations,
        arrayExists(entry -> entry.2 >= {from:UInt32}, entries) AS is_recent,
        arraySum(entry -> if(entry.2 >= {from:UInt32}, entry.4, 0), by_users) AS recent_requests,
        arraySum(entry -> if(entry.2 >= {from:UInt32} AND entry.1 = 1, entry.4, 0), entries) AS recent_hits
      FROM (
    SELECT *, arrayFilter(entry -> entry.1 != 2, entries) AS by_users, arraySum(entry -> entry.4, by_users) AS requests,
      arrayFilter(entry -> entry.1 = 2, entries) AS by_us, arrayFilter(entry -> entry.1 != 1, entries) AS not_hits
    FROM (
    SELECT project_id, variant_id, shape_hash, query, 0 AS dated_on,
      arrayFilter(
        (_, entry, is_hit) -> NOT (entry.1 = 2 AND is_hit),
        arrayMap(
          (entry, is_hit) -> (multiIf(is_hit, 1, entry.1 = 6, 0, entry.1), entry.2, entry.3, entry.4, entry.5),
          found.entries, are_hits),
        found.entries, are_hits
      ) AS entries,
      arrayMin(entry -> if(entry.1 != 1 AND entry.5 >= 200, entry.2, 0xFFFFFFFF), found.entries) AS slow_since,
      arrayMap(
        (entry, since) -> entry.5 BETWEEN 1 AND 9 AND entry.2 >= since,
        found.entries, arrayWithConstant(length(found.entries), slow_since)
      ) AS are_hits
    FROM (
    SELECT project_id, sipHash64(project_id, variant) AS variant_id, sipHash64(if(startsWith(variant, '{'), toString(arraySort(arrayFilter(entry0 -> NOT has(['dateRange', 'compareFilter', 'limit', 'offset', 'limitBy', 'modifiers', 'version', 'tags', 'response', 'useWebAnalyticsPrecompute'], entry0.1), JSONExtractKeysAndValuesRaw(variant)))), variant)) AS shape_hash,
      -- The application gets its own spelling back: 1.0 and 1 need not be the same key in its cache.
      if(JSONExtractRaw(spelt) = variant, spelt, variant) AS query,
      CAST(arrayMap(request -> (request.1, request.2, request.2, 1, request.3), logged), 'Array(Tuple(UInt8, UInt32, UInt32, UInt32, UInt32))') AS entries
    FROM (
      -- No subquery stands between the log and the grouping. On a cluster each node then groups its own rows, where it
      -- would otherwise send every comment to one node.
      WITH JSONExtract(log_comment, 'Tuple(`team_id` String, `query` String, `cache_hit` String, `request_name` String, `kind` String, `feature` String, `query_type` String, `trigger` String)') AS _tags, tupleElement(_tags, 1) AS project_id, tupleElement(_tags, 2) AS variant, replaceAll(trimBoth(simpleJSONExtractRaw(replaceAll(log_comment, char(92, 92), char(1)), 'query')), char(1), char(92, 92)) AS spelling,
        toUnixTimestamp(event_time) AS time, toUInt32(intDiv(time, 900) * 900) AS slice,
        toUInt32(ifNull(query_duration_ms, 0)) AS ms,
        (tupleElement(_tags, 3) IN ('true', '1')) OR ifNull(query_cache_usage = 'Read', 0) AS is_hit,
        multiIf(((tupleElement(_tags, 4) IN ('forerunner'))), 2, is_hit, 1, ms BETWEEN 1 AND 9, 6, 0) AS kind,
        if(kind = 2, NOT is_hit, (1) AND NOT ((tupleElement(_tags, 1) IN ('0')) OR (tupleElement(_tags, 5) IN ('temporal')) OR (tupleElement(_tags, 6) IN ('cache_warmup')) OR (endsWith(tupleElement(_tags, 7), '_lazy_insert') OR endsWith(tupleElement(_tags, 7), '_preflight')) OR (tupleElement(_tags, 8) IN ('webAnalyticsEagerBaselineWarming', 'webAnalyticsQueryWarming', 'webAnalyticsStaleRevalidation', 'warmingV2')))) AS is_counted
      SELECT project_id, variant, anyIf(spelling, spelling != variant) AS spelt,
        -- Several replicas may show one request.
        arrayDistinct(groupArrayIf((kind, time, ms, cityHash64(query_id)), is_counted)) AS logged
      FROM merge({database:String}, '^query_log(_[0-9]+)?$')
      PREWHERE type = 'QueryFinish' AND is_initial_query AND event_date >= toDate(toDateTime({from:UInt32})) - 1 AND event_time BETWEEN {from:UInt32} AND {now:UInt32}
      WHERE query_kind = 'Select' AND position(log_comment, '"Web') > 0 AND 1
      GROUP BY project_id, variant
      -- One expression that rests on an aggregate. ClickHouse would move a plain filter down, and parse each row again.
      HAVING if(empty(logged), 0, project_id != '' AND lengthUTF8(project_id) <= 128 AND position(project_id, '\0') = 0 AND variant NOT IN ('', 'null') AND length(variant) <= 262144 AND ((startsWith(JSONExtract(variant, 'kind', 'String'), 'Web'))) AND NOT ((JSONExtract(variant, 'kind', 'String') IN ('WebVitalsQuery'))) AND NOT 0)
    )) AS found) WHERE NOT 0) WHERE requests > 0
    )
    ARRAY JOIN [0, 1] AS is_shape
    GROUP BY is_shape, project_id, shape_id
    HAVING demand >= {min_demand:UInt32})
    )) WHERE fate = 'selected' OR NOT is_shape UNION ALL SELECT '', '', 0, 0, 0, [], [], []) ORDER BY project_id = '', project_id, shape_id != '', rank
