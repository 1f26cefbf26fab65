-- Read-only views for analysts, which docs/how-to/reporting.md describes. They read the log itself, so they are never behind
-- it and keep nothing that an erasure would have to remove. A test holds their statuses to those of the real folds.

CREATE SCHEMA IF NOT EXISTS deedlog_reports;
SET LOCAL search_path = deedlog_reports, pg_catalog;

-- PostgreSQL's JSON cannot hold a NUL or half of a surrogate pair, so their escapes become U+FFFD.
CREATE OR REPLACE FUNCTION decoded(body bytea) RETURNS jsonb LANGUAGE sql IMMUTABLE STRICT PARALLEL SAFE
RETURN regexp_replace(
    convert_from(body, 'UTF8'), '(?<!\\)((?:\\\\)*)\\u(?:0000|[dD][89a-fA-F]..)', '\1\\ufffd', 'g'
)::jsonb - 'sealed';

-- A view that named deedlog.events would keep an erasure from swapping that table for a clean copy. A function whose
-- body is a string does not. It also lets an analyst read these events without any right on the log.
CREATE OR REPLACE FUNCTION events(of_messages boolean)
RETURNS TABLE (tenant text, seq bigint, stream bytea, type text, recorded_at timestamptz, digest bytea, body bytea)
LANGUAGE sql STABLE SECURITY DEFINER SET search_path = pg_catalog, pg_temp AS $$
    SELECT t.name, e.seq, e.stream, e.type, 'epoch'::timestamptz + e.time_us * interval '1 microsecond', e.body_digest, e.body
    FROM deedlog.events e JOIN deedlog.tenants t ON t.id = e.tenant
    WHERE CASE WHEN of_messages THEN e.type = 'message.added'
        ELSE e.type ~ '^(effect|approval|attempt|receipt)\.' AND e.body IS NOT NULL END
$$;
REVOKE ALL ON FUNCTION events FROM PUBLIC;

CREATE OR REPLACE VIEW messages AS
SELECT tenant, seq, b ->> 'conversation' AS conversation, b ->> 'user' AS user_id,
    coalesce((b ->> 'time')::timestamptz, recorded_at) AS said_at, recorded_at,
    coalesce(m ->> 'role', m ->> 'kind', m ->> 'type', b #>> '{message,type}') AS role,
    coalesce(
        CASE WHEN jsonb_typeof(m -> 'content') = 'string' THEN m ->> 'content' END,
        (SELECT string_agg(part #>> '{}', E'\n') FROM (
            SELECT jsonb_path_query(m, '$.content[*] ? (@.text.type() == "string").text')
            UNION ALL SELECT jsonb_path_query(m, '$.content[*] ? (@.type == "tool_result").content ? (@.type() == "string")')
            UNION ALL SELECT jsonb_path_query(m, '$.parts[*] ? (@.text.type() == "string").text')
            UNION ALL SELECT jsonb_path_query(m, '$.parts[*] ? (@.part_kind != "thinking"
                && !(@.part_kind == "system-prompt" && $.parts[*].part_kind != "system-prompt")
                ).content ? (@.type() == "string")')
            UNION ALL SELECT jsonb_path_query(m, '$.output ? (@.type() == "string")')
        ) AS parts (part))
    ) AS text,
    b -> 'message' AS message, b -> 'metadata' AS metadata, body IS NULL AS is_removed
FROM events(true), LATERAL (SELECT decoded(body) OFFSET 0) AS d (b), LATERAL (
    -- LangChain wraps a message's own fields.
    SELECT coalesce(jsonb_path_query_first(b,
        '$.message ? (!exists(@.role) && exists(@.type)).keyvalue() ? (@.key == "data" || @.key == "kwargs").value ? (exists(@.content))'
    ), b -> 'message')
) AS x (m);

-- The two views whose names begin with an underscore are steps towards the others.
CREATE OR REPLACE VIEW _approvals AS
WITH e AS MATERIALIZED (
    SELECT tenant, stream, seq, type, recorded_at, b,
        coalesce(b ->> 'approval_id', 'ap-' || seq || '-' || encode(substr(digest, 1, 5), 'hex')) AS id
    FROM events(false), LATERAL (SELECT decoded(body) OFFSET 0) AS d (b) WHERE type LIKE 'approval.%'
), edits AS (
    SELECT tenant, id, max(seq) AS last_seq, jsonb_object_agg(key, value ORDER BY seq) AS edits
    FROM e, jsonb_each(b -> 'edits') WHERE type = 'approval.edited' GROUP BY tenant, id
), votes AS (
    SELECT tenant, id, array_agg(b ->> 'by' ORDER BY seq) AS approved_by
    FROM e LEFT JOIN edits USING (tenant, id)
    WHERE type IN ('approval.endorsed', 'approval.granted') AND seq > coalesce(last_seq, 0) GROUP BY tenant, id
), ends AS (
    SELECT DISTINCT ON (tenant, id) tenant, id, substr(type, 10) AS status, recorded_at, b FROM e
    WHERE type IN ('approval.granted', 'approval.denied', 'approval.expired', 'approval.withdrawn')
    ORDER BY tenant, id, seq DESC
)
SELECT e.tenant, e.stream, e.seq, e.id, e.b, e.recorded_at AS requested_at, coalesce(ends.status, 'waiting') AS status,
    (e.b -> 'arguments') || coalesce(edits, '{}') AS arguments, coalesce(approved_by, '{}') AS approved_by,
    ends.recorded_at AS decided_at, ends.b ->> 'by' AS decided_by, ends.b ->> 'reason' AS reason
FROM e LEFT JOIN edits USING (tenant, id) LEFT JOIN votes USING (tenant, id) LEFT JOIN ends USING (tenant, id)
WHERE e.type = 'approval.requested';

CREATE OR REPLACE FUNCTION amount(money jsonb, arguments jsonb) RETURNS numeric LANGUAGE sql IMMUTABLE PARALLEL SAFE
RETURN CASE WHEN arguments ->> (money ->> 'of') ~ '^\d{1,24}(\.\d{1,24})?$' THEN
    (arguments ->> (money ->> 'of'))::numeric * ('1e-' || coalesce(money ->> 'decimals', '2'))::numeric END;

CREATE OR REPLACE VIEW _effects AS
WITH e AS MATERIALIZED (
    SELECT tenant, stream, seq, type, recorded_at, b,
        type IN ('attempt.succeeded', 'receipt.found') OR (type = 'effect.settled' AND (b -> 'performed')::boolean) AS performs
    FROM events(false), LATERAL (SELECT decoded(body) OFFSET 0) AS d (b)
), folded AS (
    SELECT tenant, stream, min(seq) AS seq, min(recorded_at) AS requested_at,
        (array_agg(b ORDER BY type = 'effect.requested' DESC, seq DESC))[1] AS b,
        coalesce(max(seq) FILTER (WHERE type = 'effect.requested'), 0) AS requested_seq,
        min(recorded_at) FILTER (WHERE performs) AS performed_at,
        (array_agg(b -> 'result' ORDER BY seq) FILTER (WHERE performs))[1] AS result,
        count(*) FILTER (WHERE type = 'attempt.started') AS attempts,
        coalesce(max(seq) FILTER (WHERE type = 'attempt.started'), 0) AS attempted_seq,
        coalesce(max(seq) FILTER (WHERE type = 'effect.settled' AND b -> 'attempt' IS NULL), 0) AS settled_seq,
        coalesce(max(seq) FILTER (WHERE type = 'effect.held'), 0) > coalesce(
            max(seq) FILTER (WHERE type IN ('effect.released', 'attempt.started', 'approval.requested')), 0) AS is_held,
        bool_or(type = 'effect.undone') AS is_undone,
        (array_agg(b ? 'is_pending' ORDER BY seq DESC) FILTER (WHERE type = 'attempt.succeeded'))[1] AS is_pending
    FROM e GROUP BY tenant, stream
), doubts AS (
    SELECT DISTINCT ON (tenant, stream) tenant, stream, substr(type, 9) AS status FROM (
        SELECT DISTINCT ON (tenant, stream, b -> 'attempt') tenant, stream, e.seq, type, b -> 'attempt' AS attempt
        FROM e WHERE b ? 'attempt' ORDER BY tenant, stream, b -> 'attempt', e.seq DESC
    ) AS newest JOIN folded USING (tenant, stream)
    WHERE type IN ('attempt.started', 'attempt.unknown') AND newest.seq > settled_seq ORDER BY tenant, stream, attempt DESC
), receipts AS (
    SELECT tenant, stream, array_agg(id ORDER BY id) AS ids, bool_and(status IN ('failed', 'reversed')) AS are_void,
        bool_or(status = 'succeeded') AS has_succeeded
    FROM (
        SELECT DISTINCT ON (tenant, stream, b ->> 'id') tenant, stream, b ->> 'id' AS id,
            coalesce(b ->> 'status', 'succeeded') AS status
        FROM e WHERE type = 'receipt.found' ORDER BY tenant, stream, b ->> 'id', seq DESC
    ) AS newest GROUP BY tenant, stream
), newest_approvals AS (
    SELECT DISTINCT ON (tenant, stream) * FROM _approvals ORDER BY tenant, stream, seq DESC
)
SELECT f.tenant, f.stream, f.seq, f.b, f.requested_at, f.performed_at, f.result, f.attempts, coalesce(r.ids, '{}') AS receipts,
    coalesce(a.arguments, f.b -> 'arguments') AS arguments, a.id AS approval_id, coalesce(a.approved_by, '{}') AS approved_by,
    CASE
        WHEN f.is_undone THEN 'undone'
        WHEN r.are_void THEN 'reversed'
        WHEN f.performed_at IS NOT NULL THEN
            CASE WHEN coalesce(NOT r.has_succeeded, f.is_pending, false) THEN 'pending' ELSE 'succeeded' END
        WHEN d.status IS NOT NULL THEN d.status
        WHEN f.is_held THEN 'held'
        WHEN a.id IS NULL THEN CASE WHEN f.attempted_seq > f.requested_seq THEN 'failed' ELSE 'requested' END
        WHEN a.status = 'granted' THEN CASE WHEN f.attempted_seq > a.seq THEN 'failed' ELSE 'approved' END
        WHEN a.status = 'waiting' THEN 'awaiting_approval'
        ELSE a.status
    END AS status
FROM folded f LEFT JOIN doubts d USING (tenant, stream) LEFT JOIN receipts r USING (tenant, stream)
LEFT JOIN newest_approvals a ON (a.tenant, a.stream) = (f.tenant, f.stream) AND a.seq > f.requested_seq;

CREATE OR REPLACE VIEW effects AS
SELECT tenant, seq, b ->> 'key' AS key, b ->> 'tool' AS tool, b ->> 'provider' AS provider, status,
    amount(b -> 'money', arguments), b #>> '{money,currency}' AS currency, requested_at, performed_at,
    b ->> 'user' AS user_id, b ->> 'conversation' AS conversation, b ->> 'run' AS run, b ->> 'record' AS record,
    approval_id, approved_by, attempts, receipts, arguments, result
FROM _effects;

CREATE OR REPLACE VIEW approvals AS
SELECT a.tenant, a.seq, a.id, a.b ->> 'key' AS key, a.b ->> 'tool' AS tool,
    CASE WHEN a.status IN ('waiting', 'granted') AND (a.b ->> 'expires_at')::timestamptz <= now() AND f.approval_id = a.id
        AND f.status IN ('awaiting_approval', 'approved', 'held', 'failed') THEN 'expired' ELSE a.status END AS status,
    amount(f.b -> 'money', a.arguments), f.b #>> '{money,currency}' AS currency, a.requested_at, a.decided_at,
    a.b ->> 'user' AS user_id, a.b ->> 'conversation' AS conversation, a.b ->> 'run' AS run, a.b ->> 'record' AS record,
    coalesce((a.b #> '{rule,approvers}')::integer, 1) AS approvers_needed, a.approved_by, a.decided_by, a.reason,
    a.arguments, a.b -> 'arguments' AS requested_arguments
FROM _approvals a JOIN _effects f USING (tenant, stream);
