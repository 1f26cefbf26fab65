-- Format 1 of the log. Part of the stored format: see docs/reference/format.md.

CREATE TABLE deedlog.format (version integer PRIMARY KEY);

CREATE TABLE deedlog.tenants (
    id integer GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    name text COLLATE "C" NOT NULL UNIQUE,
    log_id bytea NOT NULL,
    secret bytea NOT NULL
);

-- Writers lock their tenant's row until they commit. So sequence numbers have no gaps and become
-- visible in order, and no tenant waits for another. The spare room keeps updates on their page.
CREATE TABLE deedlog.heads (
    tenant integer PRIMARY KEY REFERENCES deedlog.tenants ON DELETE CASCADE,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    link bytea NOT NULL
) WITH (fillfactor = 10);

CREATE TABLE deedlog.events (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    ends_batch boolean NOT NULL,
    stream bytea NOT NULL,
    version bigint NOT NULL,
    type text COLLATE "C" NOT NULL,
    schema integer NOT NULL,
    time_us bigint NOT NULL,
    key_digest bytea,
    body_digest bytea NOT NULL,
    link bytea NOT NULL,
    body bytea,
    PRIMARY KEY (tenant, seq)
);
-- ANALYZE would keep samples of bodies in the catalog, where no erasure reaches them.
ALTER TABLE deedlog.events ALTER body SET STATISTICS 0;
-- Queries by stream say "tenant + 0", so that no plan can prefer the primary key to these.
CREATE UNIQUE INDEX events_by_stream ON deedlog.events (stream, version, tenant);
CREATE UNIQUE INDEX events_by_key ON deedlog.events (key_digest, stream, tenant) WHERE key_digest IS NOT NULL;

CREATE TABLE deedlog.guards (
    tenant integer NOT NULL REFERENCES deedlog.tenants ON DELETE CASCADE,
    guard text NOT NULL,
    count bigint NOT NULL,
    last_seq bigint NOT NULL,
    last_time_us bigint NOT NULL,
    PRIMARY KEY (tenant, guard)
);

CREATE FUNCTION deedlog.refuse() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    -- Set only inside deedlog.change_bodies, and by a restore. It gives no role a right that it lacks.
    IF current_setting('deedlog.amending', true) = 'on' THEN
        RETURN OLD;
    END IF;
    RAISE EXCEPTION 'deedlog history cannot be changed' USING ERRCODE = 'integrity_constraint_violation';
END $$;

CREATE TRIGGER events_refuse_change BEFORE UPDATE OR DELETE OR TRUNCATE ON deedlog.events
    EXECUTE FUNCTION deedlog.refuse();
CREATE TRIGGER tenants_refuse_change BEFORE UPDATE OR TRUNCATE ON deedlog.tenants
    EXECUTE FUNCTION deedlog.refuse();
CREATE TRIGGER heads_refuse_truncate BEFORE TRUNCATE ON deedlog.heads
    EXECUTE FUNCTION deedlog.refuse();
CREATE TRIGGER heads_refuse_rewind AFTER UPDATE ON deedlog.heads
    FOR EACH ROW WHEN (NEW.seq <= OLD.seq OR NEW.tenant <> OLD.tenant) EXECUTE FUNCTION deedlog.refuse();
-- This also keeps a tenant that has events from being deleted.
CREATE TRIGGER heads_refuse_delete BEFORE DELETE ON deedlog.heads
    FOR EACH ROW WHEN (OLD.seq > 0) EXECUTE FUNCTION deedlog.refuse();

CREATE FUNCTION deedlog.now_us() RETURNS bigint LANGUAGE sql
    RETURN (extract(epoch FROM clock_timestamp()) * 1000000)::bigint;

-- The same bytes as deedlog.events.chain.link.
CREATE FUNCTION deedlog.link(
    previous bytea, seq bigint, epoch bigint, ends_batch boolean, stream bytea, version bigint,
    type text, schema integer, time_us bigint, key_digest bytea, body_digest bytea
) RETURNS bytea LANGUAGE sql STABLE RETURN sha256(
    int4send(length(previous)) || previous
    || int4send(8) || int8send(seq)
    || int4send(8) || int8send(epoch)
    || int4send(8) || int8send(ends_batch::integer)
    || int4send(length(stream)) || stream
    || int4send(8) || int8send(version)
    || int4send(8) || int8send(schema)
    || int4send(8) || int8send(time_us)
    || int4send(length(body_digest)) || body_digest
    || int4send(octet_length(type)) || convert_to(type, 'UTF8')
    || int4send(coalesce(length(key_digest), 0)) || coalesce(key_digest, '')
);

-- Up to 8 big-endian bytes.
CREATE FUNCTION deedlog.number(bytes bytea) RETURNS bigint LANGUAGE sql STABLE
    RETURN ('x' || lpad(encode(bytes, 'hex'), 16, '0'))::bit(64)::bigint;

-- A restore replaces a tenant. To workers that still have the old one open, it must not look empty.
CREATE FUNCTION deedlog.require_tenant(p_tenant integer) RETURNS boolean LANGUAGE plpgsql STABLE AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM deedlog.tenants WHERE id = p_tenant) THEN
        RAISE no_data_found;
    END IF;
    RETURN true;
END $$;

-- The functions below run as the schema's owner, so that a role can append without any right to write.

CREATE FUNCTION deedlog.create_tenant(p_name text, p_log_id bytea, p_secret bytea) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    SELECT set_config('synchronous_commit', 'on', true) WHERE current_setting('synchronous_commit') = 'off';
    WITH made AS (
        INSERT INTO deedlog.tenants (name, log_id, secret) VALUES (p_name, p_log_id, p_secret)
        ON CONFLICT (name) DO NOTHING RETURNING id
    )
    INSERT INTO deedlog.heads SELECT id, 0, 1, sha256(int4send(length(p_log_id)) || p_log_id) FROM made;
END;

CREATE FUNCTION deedlog.count_guard(p_tenant integer, p_guard text, p_seq bigint, p_time_us bigint) RETURNS void
LANGUAGE sql SECURITY DEFINER SET search_path = pg_catalog, pg_temp
BEGIN ATOMIC
    INSERT INTO deedlog.guards AS g VALUES (p_tenant, p_guard, 1, p_seq, coalesce(p_time_us, deedlog.now_us()))
    ON CONFLICT (tenant, guard) DO UPDATE
    SET count = g.count + 1, last_seq = excluded.last_seq, last_time_us = excluded.last_time_us;
END;

-- Appends batches, and answers for each: ('committed', seq, version), ('duplicate', seq) or
-- ('conflict', expected, actual). `watched` says that a subscriber would like a notification.
--
-- The batches come as one run of bytes, which costs a fraction of what arrays do on both sides. Each is
--   expectations (4 bytes), drafts (4), key digest (16), stream that the key belongs to (16),
--   for each expectation: stream (16), version (8),
--   for each draft: stream (16), schema (4), length of type (4), length of body (4), type, body.
CREATE FUNCTION deedlog.append(p_tenant integer, p_time_us bigint, p_batches bytea, p_epoch bigint DEFAULT NULL)
RETURNS TABLE (outcome text, a bigint, b bigint, watched boolean)
LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET lock_timeout = '60s' AS $$
DECLARE
    head record;
    v_seq bigint; v_link bytea; v_time bigint; v_version bigint; v_expected bigint;
    v_key bytea; v_stream bytea; v_last_stream bytea; v_type text; v_schema integer; v_body bytea; v_digest bytea;
    at integer := 1;
    expectations integer; drafts integer; type_length integer; body_length integer;
BEGIN
    SELECT h.seq, h.epoch, h.link INTO STRICT head FROM deedlog.heads h WHERE h.tenant = p_tenant FOR NO KEY UPDATE;
    head.epoch := greatest(head.epoch, p_epoch);
    v_seq := head.seq;
    v_link := head.link;
    v_time := coalesce(p_time_us, deedlog.now_us());
    watched := NOT pg_try_advisory_xact_lock(1684366692, p_tenant);
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;

    WHILE at <= length(p_batches) LOOP
        expectations := deedlog.number(substr(p_batches, at, 4));
        drafts := deedlog.number(substr(p_batches, at + 4, 4));
        v_key := substr(p_batches, at + 8, 16);
        v_stream := substr(p_batches, at + 24, 16);
        at := at + 40;
        b := NULL;
        SELECT 'duplicate', e.seq INTO outcome, a FROM deedlog.events e
        WHERE e.key_digest = v_key AND e.stream || '' = v_stream AND e.tenant + 0 = p_tenant;

        FOR i IN 1..expectations LOOP
            IF outcome IS NULL THEN
                v_stream := substr(p_batches, at, 16);
                v_expected := deedlog.number(substr(p_batches, at + 16, 8));
                SELECT e.version INTO v_version FROM deedlog.events e
                WHERE e.stream = v_stream AND e.tenant + 0 = p_tenant ORDER BY e.version DESC LIMIT 1;
                IF coalesce(v_version, 0) <> v_expected THEN
                    outcome := 'conflict'; a := v_expected; b := coalesce(v_version, 0);
                END IF;
            END IF;
            at := at + 24;
        END LOOP;

        v_last_stream := NULL;
        FOR i IN 1..drafts LOOP
            type_length := deedlog.number(substr(p_batches, at + 20, 4));
            body_length := deedlog.number(substr(p_batches, at + 24, 4));
            IF outcome IS NULL THEN
                v_stream := substr(p_batches, at, 16);
                v_schema := deedlog.number(substr(p_batches, at + 16, 4));
                v_type := convert_from(substr(p_batches, at + 28, type_length), 'UTF8');
                v_body := substr(p_batches, at + 28 + type_length, body_length);
                v_digest := sha256(v_body);
                IF v_stream IS DISTINCT FROM v_last_stream THEN
                    SELECT e.version INTO v_version FROM deedlog.events e
                    WHERE e.stream = v_stream AND e.tenant + 0 = p_tenant ORDER BY e.version DESC LIMIT 1;
                END IF;
                v_seq := v_seq + 1;
                v_version := coalesce(v_version, 0) + 1;
                v_link := deedlog.link(
                    v_link, v_seq, head.epoch, i = drafts, v_stream, v_version, v_type, v_schema, v_time, v_key, v_digest
                );
                INSERT INTO deedlog.events VALUES (
                    p_tenant, v_seq, head.epoch, i = drafts, v_stream, v_version, v_type, v_schema, v_time, v_key,
                    v_digest, v_link, v_body
                );
                v_key := NULL;
                v_last_stream := v_stream;
            END IF;
            at := at + 28 + type_length + body_length;
        END LOOP;

        IF outcome IS NULL THEN
            outcome := 'committed'; a := v_seq; b := v_version;
        END IF;
        RETURN NEXT;
    END LOOP;

    IF v_seq > head.seq THEN
        UPDATE deedlog.heads h SET seq = v_seq, epoch = head.epoch, link = v_link WHERE h.tenant = p_tenant;
    END IF;
END $$;

-- The commonest append, one event with no expectation, in a third of the statements. If its key is
-- taken it writes nothing and gives NULLs, and the function above has the answer.
CREATE FUNCTION deedlog.append_one(
    p_tenant integer, p_time_us bigint, p_stream bytea, p_type text, p_schema integer, p_key bytea, p_body bytea,
    p_expected_stream bytea, p_expected_version bigint,
    OUT o_seq bigint, OUT o_version bigint, OUT watched boolean
) LANGUAGE plpgsql SECURITY DEFINER
SET search_path = pg_catalog, pg_temp SET enable_seqscan = off SET enable_bitmapscan = off SET lock_timeout = '60s' AS $$
DECLARE
    head record;
    v_link bytea;
BEGIN
    SELECT h.seq + 1 AS seq, h.epoch, h.link INTO STRICT head
    FROM deedlog.heads h WHERE h.tenant = p_tenant FOR NO KEY UPDATE;

    INSERT INTO deedlog.events
    SELECT p_tenant, head.seq, head.epoch, true, p_stream, version, p_type, p_schema, time_us, p_key, digest,
        deedlog.link(head.link, head.seq, head.epoch, true, p_stream, version, p_type, p_schema, time_us, p_key, digest),
        p_body
    FROM (
        SELECT coalesce(p_time_us, deedlog.now_us()) AS time_us, sha256(p_body) AS digest, 1 + coalesce((
            SELECT e.version FROM deedlog.events e
            WHERE e.stream = p_stream AND e.tenant + 0 = p_tenant ORDER BY e.version DESC LIMIT 1
        ), 0) AS version
    ) AS next
    WHERE p_expected_version = coalesce((
        SELECT e.version FROM deedlog.events e
        WHERE e.stream = p_expected_stream AND e.tenant + 0 = p_tenant ORDER BY e.version DESC LIMIT 1
    ), 0)
    ON CONFLICT (key_digest, stream, tenant) WHERE key_digest IS NOT NULL DO NOTHING
    RETURNING seq, version, link INTO o_seq, o_version, v_link;

    UPDATE deedlog.heads h SET seq = o_seq, link = v_link WHERE h.tenant = p_tenant AND o_seq IS NOT NULL
    RETURNING NOT pg_try_advisory_xact_lock(1684366692, p_tenant) INTO watched;
    IF current_setting('synchronous_commit') = 'off' THEN
        PERFORM set_config('synchronous_commit', 'on', true);
    END IF;
END $$;

-- Removes bodies, or puts back the very ones that were there, as far as the event p_seq accounts for it.
CREATE FUNCTION deedlog.change_bodies(p_tenant integer, p_seq bigint, p_seqs bigint[], p_bodies bytea[]) RETURNS void
LANGUAGE plpgsql SECURITY DEFINER SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
DECLARE
    unaccounted bigint;
BEGIN
    SELECT min(seq) INTO unaccounted FROM (
        SELECT seq FROM unnest(p_seqs, p_bodies) AS c (seq, body) WHERE body IS NULL
        EXCEPT
        SELECT generate_series((pair ->> 0)::bigint, least((pair ->> 1)::bigint, e.seq))
        FROM deedlog.events e, json_array_elements(convert_from(e.body, 'UTF8')::json -> 'ranges') AS pair
        WHERE e.tenant = p_tenant AND e.seq >= p_seq AND e.type IN ('erasure.applied', 'archive.purged')
    ) AS removals;
    IF unaccounted IS NOT NULL THEN
        RAISE EXCEPTION 'no event accounts for removing body %', unaccounted
            USING ERRCODE = 'integrity_constraint_violation';
    END IF;
    PERFORM set_config('deedlog.amending', 'on', true);
    UPDATE deedlog.events e SET body = c.body FROM unnest(p_seqs, p_bodies) AS c (seq, body)
    WHERE e.tenant = p_tenant AND e.seq = c.seq AND (c.body IS NULL OR sha256(c.body) = e.body_digest);
    PERFORM set_config('deedlog.amending', 'off', true);
END $$;

REVOKE EXECUTE ON FUNCTION
    deedlog.create_tenant, deedlog.count_guard, deedlog.append, deedlog.append_one, deedlog.change_bodies FROM PUBLIC;
