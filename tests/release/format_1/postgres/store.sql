--
-- PostgreSQL database dump
--


-- Dumped from database version 15.18 (Debian 15.18-0+deb12u1)
-- Dumped by pg_dump version 15.18 (Debian 15.18-0+deb12u1)

SET statement_timeout = 0;
SET lock_timeout = 0;
SET idle_in_transaction_session_timeout = 0;
SET client_encoding = 'UTF8';
SET standard_conforming_strings = on;
SELECT pg_catalog.set_config('search_path', '', false);
SET check_function_bodies = false;
SET xmloption = content;
SET client_min_messages = warning;
SET row_security = off;

--
-- Name: deedlog; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA deedlog;


--
-- Name: deedlog_views; Type: SCHEMA; Schema: -; Owner: -
--

CREATE SCHEMA deedlog_views;


--
-- Name: append(integer, bigint, bytea, bigint); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.append(p_tenant integer, p_time_us bigint, p_batches bytea, p_epoch bigint DEFAULT NULL::bigint) RETURNS TABLE(outcome text, a bigint, b bigint, watched boolean)
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET lock_timeout TO '60s'
    AS $$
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


--
-- Name: append_one(integer, bigint, bytea, text, integer, bytea, bytea, bytea, bigint); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.append_one(p_tenant integer, p_time_us bigint, p_stream bytea, p_type text, p_schema integer, p_key bytea, p_body bytea, p_expected_stream bytea, p_expected_version bigint, OUT o_seq bigint, OUT o_version bigint, OUT watched boolean) RETURNS record
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    SET enable_bitmapscan TO 'off'
    SET lock_timeout TO '60s'
    AS $$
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


--
-- Name: change_bodies(integer, bigint, bigint[], bytea[]); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.change_bodies(p_tenant integer, p_seq bigint, p_seqs bigint[], p_bodies bytea[]) RETURNS void
    LANGUAGE plpgsql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    SET enable_seqscan TO 'off'
    AS $$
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


--
-- Name: now_us(); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.now_us() RETURNS bigint
    LANGUAGE sql
    RETURN ((EXTRACT(epoch FROM clock_timestamp()) * (1000000)::numeric))::bigint;


SET default_tablespace = '';

SET default_table_access_method = heap;

--
-- Name: guards; Type: TABLE; Schema: deedlog; Owner: -
--

CREATE TABLE deedlog.guards (
    tenant integer NOT NULL,
    guard text NOT NULL,
    count bigint NOT NULL,
    last_seq bigint NOT NULL,
    last_time_us bigint NOT NULL
);


--
-- Name: count_guard(integer, text, bigint, bigint); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.count_guard(p_tenant integer, p_guard text, p_seq bigint, p_time_us bigint) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    BEGIN ATOMIC
 INSERT INTO deedlog.guards AS g (tenant, guard, count, last_seq, last_time_us)
   VALUES (count_guard.p_tenant, count_guard.p_guard, 1, count_guard.p_seq, COALESCE(count_guard.p_time_us, deedlog.now_us())) ON CONFLICT(tenant, guard) DO UPDATE SET count = (g.count + 1), last_seq = excluded.last_seq, last_time_us = excluded.last_time_us;
END;


--
-- Name: heads; Type: TABLE; Schema: deedlog; Owner: -
--

CREATE TABLE deedlog.heads (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    link bytea NOT NULL
)
WITH (fillfactor='10');


--
-- Name: tenants; Type: TABLE; Schema: deedlog; Owner: -
--

CREATE TABLE deedlog.tenants (
    id integer NOT NULL,
    name text NOT NULL COLLATE pg_catalog."C",
    log_id bytea NOT NULL,
    secret bytea NOT NULL
);


--
-- Name: create_tenant(text, bytea, bytea); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.create_tenant(p_name text, p_log_id bytea, p_secret bytea) RETURNS void
    LANGUAGE sql SECURITY DEFINER
    SET search_path TO 'pg_catalog', 'pg_temp'
    BEGIN ATOMIC
 SELECT set_config('synchronous_commit'::text, 'on'::text, true) AS set_config
   WHERE (current_setting('synchronous_commit'::text) = 'off'::text);
 WITH made AS (
          INSERT INTO deedlog.tenants (name, log_id, secret)
           VALUES (create_tenant.p_name, create_tenant.p_log_id, create_tenant.p_secret) ON CONFLICT(name) DO NOTHING
           RETURNING tenants.id
         )
  INSERT INTO deedlog.heads (tenant, seq, epoch, link)  SELECT made.id,
             0,
             1,
             sha256((int4send(length(create_tenant.p_log_id)) || create_tenant.p_log_id)) AS sha256
            FROM made;
END;


--
-- Name: link(bytea, bigint, bigint, boolean, bytea, bigint, text, integer, bigint, bytea, bytea); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.link(previous bytea, seq bigint, epoch bigint, ends_batch boolean, stream bytea, version bigint, type text, schema integer, time_us bigint, key_digest bytea, body_digest bytea) RETURNS bytea
    LANGUAGE sql STABLE
    RETURN sha256((((((((((((((((((((((int4send(length(previous)) || previous) || int4send(8)) || int8send(seq)) || int4send(8)) || int8send(epoch)) || int4send(8)) || int8send(((ends_batch)::integer)::bigint)) || int4send(length(stream))) || stream) || int4send(8)) || int8send(version)) || int4send(8)) || int8send((schema)::bigint)) || int4send(8)) || int8send(time_us)) || int4send(length(body_digest))) || body_digest) || int4send(octet_length(type))) || convert_to(type, 'UTF8'::name)) || int4send(COALESCE(length(key_digest), 0))) || COALESCE(key_digest, '\x'::bytea)));


--
-- Name: number(bytea); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.number(bytes bytea) RETURNS bigint
    LANGUAGE sql STABLE
    RETURN ((('x'::text || lpad(encode(bytes, 'hex'::text), 16, '0'::text)))::bit(64))::bigint;


--
-- Name: refuse(); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.refuse() RETURNS trigger
    LANGUAGE plpgsql
    AS $$
BEGIN
    -- Set only inside deedlog.change_bodies, and by a restore. It gives no role a right that it lacks.
    IF current_setting('deedlog.amending', true) = 'on' THEN
        RETURN OLD;
    END IF;
    RAISE EXCEPTION 'deedlog history cannot be changed' USING ERRCODE = 'integrity_constraint_violation';
END $$;


--
-- Name: require_tenant(integer); Type: FUNCTION; Schema: deedlog; Owner: -
--

CREATE FUNCTION deedlog.require_tenant(p_tenant integer) RETURNS boolean
    LANGUAGE plpgsql STABLE
    AS $$
BEGIN
    IF NOT EXISTS (SELECT FROM deedlog.tenants WHERE id = p_tenant) THEN
        RAISE no_data_found;
    END IF;
    RETURN true;
END $$;


--
-- Name: events; Type: TABLE; Schema: deedlog; Owner: -
--

CREATE TABLE deedlog.events (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    epoch bigint NOT NULL,
    ends_batch boolean NOT NULL,
    stream bytea NOT NULL,
    version bigint NOT NULL,
    type text NOT NULL COLLATE pg_catalog."C",
    schema integer NOT NULL,
    time_us bigint NOT NULL,
    key_digest bytea,
    body_digest bytea NOT NULL,
    link bytea NOT NULL,
    body bytea
);
ALTER TABLE ONLY deedlog.events ALTER COLUMN body SET STATISTICS 0;


--
-- Name: format; Type: TABLE; Schema: deedlog; Owner: -
--

CREATE TABLE deedlog.format (
    version integer NOT NULL
);


--
-- Name: tenants_id_seq; Type: SEQUENCE; Schema: deedlog; Owner: -
--

ALTER TABLE deedlog.tenants ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME deedlog.tenants_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Name: rows; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.rows (
    view bigint NOT NULL,
    tab text NOT NULL COLLATE pg_catalog."C",
    key bytea NOT NULL,
    first_seq bigint NOT NULL,
    status text NOT NULL COLLATE pg_catalog."C",
    state bytea NOT NULL
)
WITH (fillfactor='80');
ALTER TABLE ONLY deedlog_views.rows ALTER COLUMN key SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.rows ALTER COLUMN state SET STATISTICS 0;


--
-- Name: search_documents; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.search_documents (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    owner bytea NOT NULL,
    stream bytea NOT NULL,
    turn bigint,
    time_us bigint NOT NULL,
    traits integer NOT NULL,
    length integer NOT NULL,
    terms bytea NOT NULL,
    tokens tsvector NOT NULL
);
ALTER TABLE ONLY deedlog_views.search_documents ALTER COLUMN owner SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.search_documents ALTER COLUMN stream SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.search_documents ALTER COLUMN time_us SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.search_documents ALTER COLUMN terms SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.search_documents ALTER COLUMN tokens SET STATISTICS 0;


--
-- Name: search_owners; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.search_owners (
    tenant integer NOT NULL,
    owner bytea NOT NULL,
    documents bigint NOT NULL
);
ALTER TABLE ONLY deedlog_views.search_owners ALTER COLUMN owner SET STATISTICS 0;


--
-- Name: search_state; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.search_state (
    tenant integer NOT NULL,
    state bytea NOT NULL
);
ALTER TABLE ONLY deedlog_views.search_state ALTER COLUMN state SET STATISTICS 0;


--
-- Name: search_vectors; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.search_vectors (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    owner bytea NOT NULL,
    failures integer NOT NULL,
    vector real[]
);
ALTER TABLE ONLY deedlog_views.search_vectors ALTER COLUMN owner SET STATISTICS 0;
ALTER TABLE ONLY deedlog_views.search_vectors ALTER COLUMN vector SET STATISTICS 0;


--
-- Name: views; Type: TABLE; Schema: deedlog_views; Owner: -
--

CREATE TABLE deedlog_views.views (
    id bigint NOT NULL,
    tenant integer NOT NULL,
    slot text NOT NULL COLLATE pg_catalog."C",
    seq bigint NOT NULL,
    link bytea NOT NULL,
    erasures bigint NOT NULL
);


--
-- Name: views_id_seq; Type: SEQUENCE; Schema: deedlog_views; Owner: -
--

ALTER TABLE deedlog_views.views ALTER COLUMN id ADD GENERATED ALWAYS AS IDENTITY (
    SEQUENCE NAME deedlog_views.views_id_seq
    START WITH 1
    INCREMENT BY 1
    NO MINVALUE
    NO MAXVALUE
    CACHE 1
);


--
-- Data for Name: events; Type: TABLE DATA; Schema: deedlog; Owner: -
--

INSERT INTO deedlog.events VALUES (1, 1, 1, true, '\x89487e8b2129aa4125528084853c8ac7', 1, 'message.added', 1, 1772355600000000, '\x3436b576736a4bc21a9dba5fe324fff2', '\x3436b576736a4bc21a9dba5fe324fff25db4169cf98a8b980edd5ad3e6c381d8', '\x76cadb7655e517661a638b883980b1a4f5c19671bfc73c297da23c4c5261bac1', '\x7b2273616c74223a226363623332663465353466633461613564633538383138646430306264313135222c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a22416e6f746865722074656e616e742773227d7d');
INSERT INTO deedlog.events VALUES (3, 1, 1, true, '\x5b555f46f3bc1797715fe000048fdb4a', 1, 'witness.attached', 1, 1772355600000000, '\x9a218adbdfa34f5946d4de374e3a9a6c', '\x9a218adbdfa34f5946d4de374e3a9a6c55fcece86e55376762d3e5ef02982a21', '\x1d8620b7dead0a9fe2bd43f976a3809c0ed9b23f87253d7f9d6feb5f3fbab119', '\x7b2273616c74223a226637666262666365633639663162623930326232643165633066343564623032222c227769746e657373223a2264343061323563346463383039633965222c226c6f636174696f6e223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f7769746e6573732e6462227d');
INSERT INTO deedlog.events VALUES (3, 2, 1, true, '\x3f35ee2148b0f7c377e3447a952ea990', 1, 'message.added', 1, 1772355600000000, '\xf3264d5b5f4a1b3aafb3fb0af0bef6c3', '\xf3264d5b5f4a1b3aafb3fb0af0bef6c3253434978d739f6a6dcab5462f283f2e', '\x4f91cdc700f92294ac891ecdec97f253d78b0bcf15dc17dc0e83b2d785cbea93', '\x7b2273616c74223a223661346361376530383138653931356637636464316431333232323532323333222c22636f6e766572736174696f6e223a226265666f7265222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a224265666f72652074686520726573746f7265227d7d');
INSERT INTO deedlog.events VALUES (3, 3, 2, true, '\x5b555f46f3bc1797715fe000048fdb4a', 2, 'store.restored', 1, 1772355600000000, '\xa3551b514dd1236fbb6516f5b3c0f211', '\xa3551b514dd1236fbb6516f5b3c0f2119466eeab8bc93aaad4b1a9d6e6e03660', '\x47bde2ccaf9fa4b47c4d90c13df08c9cdb6608467ffd1f81b917866bee5eccb8', '\x7b2273616c74223a223233313232626230366536643239316130366562616366303437626630393732222c226c6f73745f6166746572223a22323032362d30332d30315430393a30303a30305a222c227769746e657373223a2264343061323563346463383039633965222c22736f75726365223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f6561726c79222c226d616e6966657374223a2265386365326462626339613964613335313630343130383463346135616439653137323134313935383239653737636562636166623230643764643330616362222c226261636b75705f74696d65223a22323032362d30332d30315430393a30303a30305a222c226b6e6f77735f6572617375726573223a747275657d');
INSERT INTO deedlog.events VALUES (3, 4, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 1, 'message.added', 1, 1772355600000000, '\xc04b68d6ccc9765a1d311c93d62aea45', '\x88e7b11de942c82c20fed493526630d00ba25ecec73f08919f51cdb2b130c9c2', '\x31a24507a8d88f9174132457f3656ad7cb8004c105e2750a57ee8bcc1fb725a3', '\x7b2273616c74223a226338303034646537623938383761326266336534626330316534383464653461222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a2243616e63656c206f726465722031383432227d7d');
INSERT INTO deedlog.events VALUES (3, 5, 2, false, '\x1b3900ed411a1851359fb7ba68656e95', 2, 'message.added', 1, 1772355600000000, '\x1966112ea538dbde163ed25bbdb4049f', '\x1966112ea538dbde163ed25bbdb4049f1e3bab43617d58f7925f027aa7f2b152', '\x28fc28f93070e5ea369a0a7bfdea878e7c920b2e3c526034bb1e99ab40d4b7a5', '\x7b2273616c74223a226335393736386233373437636131333036363533656436633338343234323936222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a225a6f5c7530306562205c7530303030205c7564383364205c75643833645c7564653030222c226e223a313230383932353831393631343632393137343730363137362c2278223a5b312e352c6e756c6c2c7b2224657874223a317d5d7d7d');
INSERT INTO deedlog.events VALUES (3, 6, 2, false, '\x1b3900ed411a1851359fb7ba68656e95', 3, 'note.added', 1, 1772355600000000, NULL, '\xe54009842a330ded7c65b8eb6afc4f37ba020ad26d1242675788590f5b8d6b82', '\xe1bd268efb5c66ef52f6ba6e41d0a169e0437276fe40a9b3d0fe65733d746f2e', '\x7b2273616c74223a223630393030353566626138386236616134373838383033623732353036323435222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c2264617461223a7b226d6f6f64223a2263616c6d227d7d');
INSERT INTO deedlog.events VALUES (3, 7, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 4, 'message.added', 1, 1772355600000000, NULL, '\x893c5fbcbadb6c25994b1ec64d0be8952ff88d96bb33b1acaa97e179ff316317', '\xe97058a3c8b63cc3b3b720a562afecfd071c4fcc725b06a46a798f021f61ba06', '\x7b2273616c74223a223232633663656566383731653365323566333635353065313164306433653132222c2275736572223a226b696d222c226d61736b6564223a5b2270617373776f7264225d2c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a2270617373776f72643d5b7365637265743a70617373776f72645d227d7d');
INSERT INTO deedlog.events VALUES (3, 8, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 5, 'message.pinned', 1, 1772355600000000, '\x85f42ff34a3a3be97bb175ee89e7f042', '\x85f42ff34a3a3be97bb175ee89e7f0423f4c9d9d19058f7bc7522b5a66f1ce29', '\xd9248d8f9cb34826da634a587f2da6fdaa4b385649bc53a9861af2b08672e9d1', '\x7b2273616c74223a223733663663623034306665383866373931313961646366393532366439326538222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c22746172676574223a342c22706c616365223a227374617274227d');
INSERT INTO deedlog.events VALUES (3, 9, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 6, 'conversation.described', 1, 1772355600000000, '\xba282b541371f8ef6a5368b96c97f3c9', '\xba282b541371f8ef6a5368b96c97f3c93bd443d144570b83db83a05a1fc1109c', '\xf2821964f3af01034899d8a28faabcae189d8fb92f0bde79483e783a161afe08', '\x7b2273616c74223a226134313664636330663038633064643639636634613864343233613533323765222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226d65746164617461223a7b226368616e6e656c223a22776562227d7d');
INSERT INTO deedlog.events VALUES (3, 10, 2, true, '\x6c0765854fc94093cad3373735a3d66c', 1, 'reply.started', 1, 1772355600000000, '\xbe42872ca74335bc2fc22fc28a875c94', '\xbe42872ca74335bc2fc22fc28a875c94673dffb5ba5145af2121e4cd59ff53bd', '\x67e168679a62a7d0856672c999a6366ca064327c7c6d8a2b71383051232d279f', '\x7b2273616c74223a223233326131306632346330633830306538383335343966616363366538613430222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c227265706c79223a227265706c79222c226368756e6b73223a302c22616c6976655f756e74696c223a22323032362d30332d30315430393a30323a30305a222c22726f6c65223a22617373697374616e74227d');
INSERT INTO deedlog.events VALUES (3, 11, 2, true, '\x6c0765854fc94093cad3373735a3d66c', 2, 'reply.chunk', 1, 1772355600000000, '\xc9a9958fafc6939e6d7f91ec78ae841b', '\xc9a9958fafc6939e6d7f91ec78ae841bd352666c64ae4c2b86655f524a797d1a', '\x4bb5ebc75e95fedd17e28516a0d24e228d8b5546981906d2a19f86f9edde6132', '\x7b2273616c74223a226331643838323036393434623535303332303461383334633234613265343964222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c227265706c79223a227265706c79222c226368756e6b73223a312c22616c6976655f756e74696c223a22323032362d30332d30315430393a30323a30305a222c2274657874223a224f6e20227d');
INSERT INTO deedlog.events VALUES (3, 12, 2, false, '\x6c0765854fc94093cad3373735a3d66c', 3, 'reply.chunk', 1, 1772355600000000, '\x93ecca7f9d0b9511d69275a7b9980d6c', '\x93ecca7f9d0b9511d69275a7b9980d6cf30a093330a597cb550fee680d4d002e', '\x8c619b1f7ce1cae2cc7b0164270a666c57a7324bdf648f729afcd52bf12d18c9', '\x7b2273616c74223a226132363337326337636530363566303135363234336138363637343532353436222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c227265706c79223a227265706c79222c226368756e6b73223a322c22616c6976655f756e74696c223a22323032362d30332d30315430393a30323a30305a222c2274657874223a2269742e227d');
INSERT INTO deedlog.events VALUES (3, 13, 2, false, '\x1b3900ed411a1851359fb7ba68656e95', 7, 'message.added', 1, 1772355600000000, NULL, '\x193b6e2e589017d9b9d26cd26b32c81f52d90dab45ebde62bed28adad7bd0e2c', '\x08b1ff3e0234fde94334d7442352189b420b672b47a14481a9d2ae466e89c33b', '\x7b2273616c74223a223438383733356666343265343766343965353938386632346531343563323536222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a22617373697374616e74222c22636f6e74656e74223a224f6e2069742e227d7d');
INSERT INTO deedlog.events VALUES (3, 14, 2, true, '\x6c0765854fc94093cad3373735a3d66c', 4, 'reply.ended', 1, 1772355600000000, NULL, '\x0cd0b01ece84f3d9a9acd4a97b520a973411998e694ecfe1991b7f7679fea0a5', '\x26b37cdc490f97de976e9672ec493c3da19120e3e9b51a0f780c66a4ce3869c2', '\x7b2273616c74223a223662316166623364393863326431363865623234313131376163393664383434222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c227265706c79223a227265706c79222c226368756e6b73223a322c22737461747573223a22636f6d706c65746564227d');
INSERT INTO deedlog.events VALUES (3, 15, 2, true, '\x453db97678a53750f4210327ad3082e6', 1, 'conversation.forked', 1, 1772355600000000, '\x9a1c538c4207f2f156a0722de17745e7', '\x9a1c538c4207f2f156a0722de17745e7885a5119cff386528affe8953ef85f58', '\x3604390ed58bad3ed38c7134bc8f93dc40e3c7b9d404e0dd8627228222f78f00', '\x7b2273616c74223a226331333263623537363333303439383133643565343465356439346639373261222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226272616e6368222c22706172656e74223a2274616c6b222c22726f6f74223a2274616c6b222c226174223a342c2261745f76657273696f6e223a317d');
INSERT INTO deedlog.events VALUES (3, 16, 2, true, '\x453db97678a53750f4210327ad3082e6', 2, 'message.added', 1, 1772355600000000, '\xabc6f2b816d00db836ccd80365df67b6', '\xabc6f2b816d00db836ccd80365df67b69ab490a053424129216baf8a19888e9d', '\x4ce23fa59e559435f262a02a8026c70ef3a64653d9f4d763de4163755a29f55a', '\x7b2273616c74223a226436373562323037303837623631623936646164396433393334383963616463222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226272616e6368222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a224b65657020697420616674657220616c6c227d7d');
INSERT INTO deedlog.events VALUES (3, 17, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 8, 'summary.added', 1, 1772355600000000, '\xe7c257983094fd4f9900c7d1de87357f', '\xe7c257983094fd4f9900c7d1de87357ff2ee6f97302783c07f4b12bb428cc186', '\x0b5083b65df0e01e7539a9e8406c628f988b4328987c78f80f274ad070e293d6', '\x7b2273616c74223a223264663566396637623038393532363739643464633236646661376465616435222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226d657373616765223a7b22726f6c65223a2273797374656d222c22636f6e74656e74223a224b696d2077616e747320746f2063616e63656c2e227d2c226669727374223a342c226c617374223a347d');
INSERT INTO deedlog.events VALUES (3, 18, 2, true, '\x563468108c07cf789e719ddc2715cd4b', 1, 'context.supplied', 1, 1772355600000000, '\x36d544416401fc2e6f7bd55b61112bf5', '\x36d544416401fc2e6f7bd55b61112bf5cc58d85fd3a6d39f98b6029a3059f88f', '\xd848e8d5bf1f16849d5d631471d0fae3bb68f142640bdf1a667028d2ca999e8f', '\x7b2273616c74223a223062343031333230383032386534383233666165346134383532306635643638222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c227570746f223a31372c22627564676574223a343030302c22746f6b656e73223a37352c2272616e676573223a5b5b342c345d2c5b31372c31375d2c5b352c31335d5d2c22646967657374223a2232373039343037396365643432306435376532663734623531633131623730323331653331343063383262646134376238366536636530626263303766653234227d');
INSERT INTO deedlog.events VALUES (3, 19, 2, true, '\x1b3900ed411a1851359fb7ba68656e95', 9, 'conversation.closed', 1, 1772355600000000, '\xb46f3bbfd1cdcdf6868cdf8ea52c4794', '\xb46f3bbfd1cdcdf6868cdf8ea52c479432cffd5a4b5bc517d836fdafb8946d17', '\x786c7b3f9f0719a1905f59f3aff07bd58b4153e83e853fff7b1190680719e932', '\x7b2273616c74223a223061623962306234326361666630386637373965646132663665323034633031222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b227d');
INSERT INTO deedlog.events VALUES (3, 20, 2, true, '\x539a9199935a52dd3c26f58a787e5b49', 1, 'fact.stated', 1, 1772355600000000, '\xfa64a275ffa29b28d47b6990606dece0', '\xfa64a275ffa29b28d47b6990606dece048c2686da090a7c8ee08925a1c647703', '\x8e523e0045bed28196b201d097d1297768a3a252bb4794d127893f7f2b6f3747', '\x7b2273616c74223a223831326538616139636632646534663039613035626266363331376666353735222c2275736572223a226b696d222c2274657874223a225765206465706c6f79206f6e20466162726963222c22746f706963223a22706c6174666f726d222c22736f7572636573223a5b345d2c22636f6e766572736174696f6e223a2274616c6b227d');
INSERT INTO deedlog.events VALUES (3, 21, 2, false, '\x539a9199935a52dd3c26f58a787e5b49', 2, 'fact.stated', 1, 1772355600000000, '\x45d9ceccebaf21631dafc94e38907cd7', '\x45d9ceccebaf21631dafc94e38907cd7315d52753cf0a4578b12ee6a723cc299', '\x8b61ecf7aa9ea6f8c6b3001715900929a37b7e77a46a442efdd6b5627301f7d2', '\x7b2273616c74223a223230373163336435656634616465303936623561356338306237366534616537222c2275736572223a226b696d222c2274657874223a225765206465706c6f79206f6e20486172626f7572222c22746f706963223a22706c6174666f726d227d');
INSERT INTO deedlog.events VALUES (3, 22, 2, true, '\x539a9199935a52dd3c26f58a787e5b49', 3, 'fact.retired', 1, 1772355600000000, NULL, '\xa336c149460fcb6b5985210a337a4d8cb67f34b643ec8cb364ceb5c48fc616e5', '\xd050d33f4eb57dfc79749b60e28595483d2e5c90a15d693d3681758fe52c2f4c', '\x7b2273616c74223a223635316535646435393964616366656561656231653338383431336534386561222c2275736572223a226b696d222c2266616374223a32302c226174223a22323032362d30332d30315430393a30303a30305a227d');
INSERT INTO deedlog.events VALUES (3, 23, 2, true, '\x539a9199935a52dd3c26f58a787e5b49', 4, 'fact.stated', 1, 1772355600000000, '\x03020319cc247afe0ec452cdf9e60bdf', '\x03020319cc247afe0ec452cdf9e60bdf65dc327b7b3112127cbc9da89a17ecec', '\x079c66687e84461546d1f3bf7002c5632af36fd51a150c3af8e66e9bee06e435', '\x7b2273616c74223a223862343131393663333137376634633937633732383339316330383264303565222c2275736572223a226b696d222c2274657874223a224b696d206c696b657320746561227d');
INSERT INTO deedlog.events VALUES (3, 24, 2, true, '\x539a9199935a52dd3c26f58a787e5b49', 5, 'fact.retired', 1, 1772355600000000, '\xba6794b2d75251c6637675aae3d45873', '\xba6794b2d75251c6637675aae3d458731bf97269094319c4d4b8fb3a0ae2c456', '\x6bc645ff913567b48ffe8c470d0553fff7ae9d207cc3424a7fffc0525fc08623', '\x7b2273616c74223a223935323931396530333531393963366536666234363165366365666434636336222c2275736572223a226b696d222c2266616374223a32332c226174223a22323032362d30332d30315430393a30303a30305a222c22726574726163746564223a747275657d');
INSERT INTO deedlog.events VALUES (3, 26, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 1, 'run.started', 1, 1772355600000000, '\xff0a3c01a8629546714c526fbfc3112a', '\xff0a3c01a8629546714c526fbfc3112af413f8449f63d070520c74584166508f', '\x4797eec2b9210ff4a21665c55863eee6aea21fcbeaddc54a74c1c8e3f86f6a48', '\x7b2273616c74223a226165316261373866386239313537316232363961306466313039316233396236222c2275736572223a226b696d222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b227d');
INSERT INTO deedlog.events VALUES (3, 27, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 2, 'run.leased', 1, 1772355600000000, NULL, '\xa3c70ccabb5b0448a669430e14880c65778e3ceb969b5cc0a4a34c412ae0dc99', '\x90d804483f60ead7217ca683e01af78fcc33c3488266253f3e694a2aac609205', '\x7b2273616c74223a226566396262373639353163366232333330613065656365356534303261636162222c2275736572223a226b696d222c2272756e223a22776f726b222c226f776e6572223a22776f726b6572222c22746f6b656e223a2232386266393236383863316565656332222c22756e74696c223a22323032362d30332d30315430393a30313a30305a227d');
INSERT INTO deedlog.events VALUES (3, 29, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 4, 'step.failed', 1, 1772355600000000, '\x1859f3ab54079279c88adf9331188825', '\x1859f3ab54079279c88adf9331188825d0387e7e078ae642838e022b0a117265', '\x7f00a350cf8584f5c5a179bf80c49d4c84af7b96d89115cbcd628ab7a72b0456', '\x7b2273616c74223a223964666661313433393930396535356661336662633536356663366564663938222c2275736572223a226b696d222c2272756e223a22776f726b222c2273746570223a226d61696c222c226572726f72223a224f534572726f723a206e6f20726f757465227d');
INSERT INTO deedlog.events VALUES (3, 30, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 5, 'run.checkpointed', 1, 1772355600000000, '\xc482c5dc3335125e28b9b93750d3dbe5', '\xc482c5dc3335125e28b9b93750d3dbe5ed76d857c593d5aa1bbf3072d9788d49', '\x8ef4a1653a3728ed70ad1dc2562972a190dc42a5da746ec1b69748c1033103b6', '\x7b2273616c74223a223539346338636664356230313938653037333233313135353837343535613638222c2275736572223a226b696d222c2272756e223a22776f726b222c227374617465223a7b227374616765223a327d7d');
INSERT INTO deedlog.events VALUES (3, 37, 2, true, '\x882208d3df9d0213649cf8b2030f9351', 4, 'attempt.started', 1, 1772355600000000, '\x5de123a9eee49adac8b0802ed34cdd68', '\x5de123a9eee49adac8b0802ed34cdd684078ee70c1607ebfc468a8f19fa6abbf', '\xb13bfde0d155f06ed541d1f6d58ee2071dab32f6a4b479caee62b1de826f7516', '\x7b2273616c74223a226236363130383933346362383332633238656331316265393532366261303862222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2233646337653861653732623036323338363865636631303831363363353537613a31303033303533373a31373938323134323935393037393630353938227d');
INSERT INTO deedlog.events VALUES (3, 38, 2, true, '\x882208d3df9d0213649cf8b2030f9351', 5, 'attempt.unknown', 1, 1772355600000000, '\xd13f9c15b4c921ef630430744d2e869f', '\xd13f9c15b4c921ef630430744d2e869fca6c2be925b41cb2805be3e3cdfbe1c2', '\xec90e0fedb99c39632a18d154da8de8beb81e55a68825a67358b70059501ea9d', '\x7b2273616c74223a223462323937663738393537343638656264323832323432346530613365663565222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226572726f72223a2254696d656f75744572726f723a206e6f20616e73776572227d');
INSERT INTO deedlog.events VALUES (3, 39, 2, true, '\x882208d3df9d0213649cf8b2030f9351', 6, 'receipt.found', 1, 1772355600000000, '\x08d1ae63fde008fb34627e01641f9d97', '\x08d1ae63fde008fb34627e01641f9d97f9969f58c6e5c6052092e770db9414c7', '\x83a6fb3737f1552eaec85b926ff295c5e4ca43d5ca06a0414cc49492bc526665', '\x7b2273616c74223a226566393139393661353535353231313135353837326466373963363563396261222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c226964223a2272655f31222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d7d');
INSERT INTO deedlog.events VALUES (3, 40, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 8, 'run.called', 1, 1772355600000000, '\xa187fba26a26dd94f481b16dba07a39d', '\xa187fba26a26dd94f481b16dba07a39d736fa7dbaba6d8ac447d1e156f726160', '\xa111f24fc5c7d7b11dfadeb3e7a8ed8f7de277f06f4cc3356fe32724f96800c7', '\x7b2273616c74223a223865623137633761373530336536393964303130653838353561363936373038222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d322d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 41, 2, false, '\xe733978c6ff38653da0ff3596698166b', 1, 'record.linked', 1, 1772355600000000, NULL, '\x1458509f9f4ee300a9382d1d5969a331f640ed2be4810a1171d9628248b91d03', '\x23f5417c8f3b362d2093e88600a4d40ff9b5d825046e6ae6d7fe05609174c914', '\x7b2273616c74223a226163626430616235373035386237633630326361633565643765626265633562222c2275736572223a226b696d222c227265636f7264223a226f726465722d32222c226b6579223a226f726465722d322d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 42, 2, false, '\x54293fcc7665bbd826df9eb63ae0bc5c', 1, 'effect.requested', 1, 1772355600000000, NULL, '\x716375134e6e1930ee6dd5b2da7903debf3b19b5333d17b0f97b6e5f8659626c', '\x15d300a23402630162f6a0b34f4c0764332d32110f289918452a973366f83926', '\x7b2273616c74223a223965366637336464396534363237646539373639643835306637363739366262222c2275736572223a226b696d222c226b6579223a226f726465722d322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d32222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 43, 2, true, '\x54293fcc7665bbd826df9eb63ae0bc5c', 2, 'approval.requested', 1, 1772355600000000, NULL, '\x8d0d6903f86da83a3e6374f971c949488568dba561296e6430b340b276b106fe', '\x65763fbcf816891c3eaa222fa006f4ce335259417a4929431e7bf000b2f6dd33', '\x7b2273616c74223a223238326465626432306234633162383239636132396131393336623761626334222c2275736572223a226b696d222c226b6579223a226f726465722d322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d32222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534227d');
INSERT INTO deedlog.events VALUES (3, 44, 2, true, '\x54293fcc7665bbd826df9eb63ae0bc5c', 3, 'approval.denied', 1, 1772355600000000, '\xd744c23037cd766da4a45d331f780f79', '\xd744c23037cd766da4a45d331f780f7955a4156e39708c46969ee63197ab94a4', '\x002a244364ff1137fda648a3f4f4cfc3df41196dee36a1c15836452de02805d3', '\x7b2273616c74223a223436653234303832313633396665623034343932623136613730393132383863222c2275736572223a226b696d222c226b6579223a226f726465722d322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d32222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617070726f76616c5f6964223a2261702d34332d38643064363930336638222c226279223a227265766965776572222c22726561736f6e223a22546f6f206c617465227d');
INSERT INTO deedlog.events VALUES (3, 50, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 10, 'run.called', 1, 1772355600000000, '\x964ce08881769a0f4b5b40dfe4bf60df', '\x964ce08881769a0f4b5b40dfe4bf60df92a86ba156c352dc63d55c47d343e1e8', '\x5d78d98ab88f1e8d4225d11de4b0835ddd90703e6d9bd8ea72a954eb24280b5d', '\x7b2273616c74223a226361633236333433653433643937303235653762356462653431636139653464222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d342d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 51, 2, false, '\xc09ac15e08d0a6983c03bfbaaea5b08a', 1, 'record.linked', 1, 1772355600000000, NULL, '\x1fcb99ffea37a494024eb8d861e1d9033ee31dd78ad118c69b240cfc46faa6f0', '\x2f3213628bfc752f2e8cef62f3b071aa7ae06d909991114ea4f4a6969949be1b', '\x7b2273616c74223a223332383330653937376561656332623862343336396361333237626364643263222c2275736572223a226b696d222c227265636f7264223a226f726465722d34222c226b6579223a226f726465722d342d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 52, 2, false, '\x240015e394ff0b496a7c3e400c1dc0c0', 1, 'effect.requested', 1, 1772355600000000, NULL, '\xec99ca258c87c54b2eda11c311d51e9677607f161534748b8528437726c142d0', '\x84302e9a2f4eb295a607247782551f0876268e7efff2bbf253d1111a0c71a507', '\x7b2273616c74223a223864663432393238353439613633306435346363363165393663646265613938222c2275736572223a226b696d222c226b6579223a226f726465722d342d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d34222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a342c2263656e7473223a35307d2c22646967657374223a2235316135376634616265633233323361396462333236623665643839316266346138636462636637643731393561376131323664663865666333626362623634222c226e656564735f617070726f76616c223a66616c73657d');
INSERT INTO deedlog.events VALUES (3, 53, 2, true, '\x240015e394ff0b496a7c3e400c1dc0c0', 2, 'attempt.started', 1, 1772355600000000, NULL, '\x72b5bc872d6725e5d471067c67feaadfbfb52c78ba6b504a96855c0ace320fef', '\x71eca70c085b08199e4854fe9a261f2013c3243a21fbc13f497ae4903dc3076b', '\x7b2273616c74223a223237373465373035333833353362666139343262346632633065323861343463222c2275736572223a226b696d222c226b6579223a226f726465722d342d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d34222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262326664323037666536363763653837616237626633666133613239313065633a31303033303533373a31373938323134323935393739393630353938227d');
INSERT INTO deedlog.events VALUES (3, 54, 2, true, '\x240015e394ff0b496a7c3e400c1dc0c0', 3, 'attempt.failed', 1, 1772355600000000, '\xcb9383092e492eb1b1504dc31961df93', '\xcb9383092e492eb1b1504dc31961df93a068bd395b2233d955787ea4469cdec7', '\x0f237da9e4c1471e87afd1ca9c251e755a3f764157793d748e161de6909b4c14', '\x7b2273616c74223a226663363731386663303065373666633031633034623839333064373339386564222c2275736572223a226b696d222c226b6579223a226f726465722d342d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d34222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226572726f72223a224e6f74506572666f726d65643a206465636c696e6564227d');
INSERT INTO deedlog.events VALUES (3, 60, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 12, 'run.released', 1, 1772355600000000, '\xcfd57d48347167b44c26f1d4cde0728e', '\xcfd57d48347167b44c26f1d4cde0728ed247f1ed7bf0ef87df394ec371bd4846', '\x8353a6e058c666c96bda3d669f8f8409e2ca6203b52287e7a432e6d40e86c0dc', '\x7b2273616c74223a223737303132356439656630303333396333366333313164306139373130616230222c2275736572223a226b696d222c2272756e223a22776f726b227d');
INSERT INTO deedlog.events VALUES (3, 61, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 13, 'run.called', 1, 1772355600000000, '\x9f1091b83a7f922f7d6d59e736416b90', '\x9f1091b83a7f922f7d6d59e736416b90c0aae8a37f7203c17c681d51fb55c312', '\x839fe109d6ba7984d8e410035292cc1400f585f4e168f22e1d336dd8e8176a3b', '\x7b2273616c74223a223337343333663035373239303538613634356336346264313963613363313765222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d372d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 62, 2, false, '\x92f7c9d015bb68668c67aa4917ee8b7f', 1, 'record.linked', 1, 1772355600000000, NULL, '\x267c6a917790409cf60afab33e8b0669ea1663bd439d34bb9ddf6cd14fd45ee3', '\x79ded4f9d6917d7702faabd794fc095cfc0685766da84cfadf01692bca4114c8', '\x7b2273616c74223a223931633439343866646161333335373634353034636537663232333764623631222c2275736572223a226b696d222c227265636f7264223a226f726465722d37222c226b6579223a226f726465722d372d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 25, 2, true, '\xb7c774e4589e6184e3aa6d469d1ddee0', 1, 'facts.extracted', 1, 1772355600000000, '\xed1396f1c19042611a8243d9278efe77', '\xed1396f1c19042611a8243d9278efe77f40d538d3c33a670677ad8e5f0811a1f', '\xf5f08c8ffbc966aa8550c650058de54298373af6453b33bb32f3156f880ae7a5', '\x7b2273616c74223a223065373030316363303738313037646339636233393338613138613130323661222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226272616e6368222c227570746f5f76657273696f6e223a327d');
INSERT INTO deedlog.events VALUES (3, 28, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 3, 'step.completed', 1, 1772355600000000, '\x49ff99ba3854be1d6eec46517b678e49', '\xacdc2735481a98a27fec0ef8e48b19c9a992197e1ca2be3269b459feadbd664c', '\x9c28e97307b2833e5ac6fe820df98d9b1524398bfe03968719b6f6f6b280ff18', '\x7b2273616c74223a223338336132633632333739323637373937613866386363333432373434353839222c2275736572223a226b696d222c2272756e223a22776f726b222c2273746570223a2266696e64222c22646967657374223a2266393766626239616364623035323434666562646464393164333762303133633234613132633038343838353735303334636536653735316338626131303238222c22726573756c74223a7b2263656e7473223a343830307d7d');
INSERT INTO deedlog.events VALUES (3, 31, 2, true, '\x5e3444ac92c57edf755957f9eda9df71', 6, 'run.resumed', 1, 1772355600000000, '\x06518b6cf2d1b0ac4944cf50915a0d89', '\x06518b6cf2d1b0ac4944cf50915a0d8911b5fca877d549283080e02b8da37472', '\xe5868a39a1459b79cea85e51a2c408d7e9ef81a49104098855b572e118e7caf4', '\x7b2273616c74223a226231306461343938653363653161653134386663633065656661323330313933222c2275736572223a226b696d222c2272756e223a22776f726b222c22636865636b706f696e74223a33307d');
INSERT INTO deedlog.events VALUES (3, 32, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 7, 'run.called', 1, 1772355600000000, '\x2779a4486203857071ad4ff0feb88399', '\x2779a4486203857071ad4ff0feb883990e841441dd47274c521caea19912ac6a', '\xf57e802a45c1dac4f3f422a180c455489434aed5d204529ef74567745f5879ba', '\x7b2273616c74223a226665653634366130326638356338393533363238306538313662383037336131222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d313834322d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 33, 2, false, '\x8ba68d29d0c35e8b66ff487c74ebff78', 1, 'record.linked', 1, 1772355600000000, NULL, '\x5481fd06e0b662b70411b5670bdef89687bfa206dedb2552b66c01e979c44905', '\x185e4fe92b155cb13bb37eb39ccb4bca42fe364284ac271718cd6f21bb240764', '\x7b2273616c74223a223734616536343937633865336332386462643162373434333566356438303466222c2275736572223a226b696d222c227265636f7264223a226f726465722d31383432222c226b6579223a226f726465722d313834322d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 34, 2, false, '\x882208d3df9d0213649cf8b2030f9351', 1, 'effect.requested', 1, 1772355600000000, NULL, '\x31c816ce0957f80b60cf015ab4ea188d1476530bef443f927278770825868145', '\x5db7e8a419699802d94c621b23b33d66757a788a17ff99716f6c2c4312ec3198', '\x7b2273616c74223a223862396165313231636339646265613732346232316263653633376561313834222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 35, 2, true, '\x882208d3df9d0213649cf8b2030f9351', 2, 'approval.requested', 1, 1772355600000000, NULL, '\xbf1d57de245a1dd05a380a3e6dbe14bcf2f04e8e1e995df756ddcf6355d8be4e', '\x2572c2d841923847e5784f5297eae7e104ff5d289faad4ce3b363ad73549337f', '\x7b2273616c74223a223832373564346462393964373537346230396434643738623236353935303636222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634227d');
INSERT INTO deedlog.events VALUES (3, 36, 2, true, '\x882208d3df9d0213649cf8b2030f9351', 3, 'approval.granted', 1, 1772355600000000, '\x5425bd26e463f05b70d248ef8f9b676d', '\x5425bd26e463f05b70d248ef8f9b676da37a0a8f119c356bba4eb1ab1c136dd5', '\xedb24057367a0a455d444da467f093c560e62551c1176e2692a9d49f6314ba91', '\x7b2273616c74223a226565386239346239383036643763626566646162313934396139646361663638222c2275736572223a226b696d222c226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617070726f76616c5f6964223a2261702d33352d62663164353764653234222c226279223a227265766965776572227d');
INSERT INTO deedlog.events VALUES (3, 45, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 9, 'run.called', 1, 1772355600000000, '\xd6cd7504c05d2d7c1675c6ff69eb314f', '\xd6cd7504c05d2d7c1675c6ff69eb314f586cf3ffb96eab730059603ad70e8722', '\xed989e35e1e703558cc06ade5178313658abdeb2d6cb2dfaee947ab8fd55a15a', '\x7b2273616c74223a223735326436633634643839656263383232643830323765353031303634656132222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d332d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 46, 2, false, '\xbf33675f12ec567d7cb9fc958ad4e18d', 1, 'record.linked', 1, 1772355600000000, NULL, '\x8c4c649f10abd4f0c498b4402a1865b874d8944149303ca82f9f233c4b9d77d5', '\x5b8ffef01ab610d6c79c45b394bc4603e11932b7e8e6f01c131ed041f7a0e049', '\x7b2273616c74223a226139336438303666356230386162383839343361663533313862383437336365222c2275736572223a226b696d222c227265636f7264223a226f726465722d33222c226b6579223a226f726465722d332d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 47, 2, false, '\xb948f7fcf50f34736cdc7d7103ecafe5', 1, 'effect.requested', 1, 1772355600000000, NULL, '\xd1ae0c974416c8cd8dfb2fffa218957d36b793075d99924936987c7890f21777', '\xcd8f6ff045dbff969142b92a6ca3836f976766d0e8fcb6a1ff07860520b7d09d', '\x7b2273616c74223a226334343233303930373732343237373034626362656532356664343834313531222c2275736572223a226b696d222c226b6579223a226f726465722d332d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d33222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 48, 2, true, '\xb948f7fcf50f34736cdc7d7103ecafe5', 2, 'approval.requested', 1, 1772355600000000, NULL, '\xc392d609c1f24908c1df50a4bce309485ef8ec139be7512b08190252b3568502', '\x401845ab0d4862890564fc82f79ccc424eb33e56201a6bcb50175cb2fe2ea571', '\x7b2273616c74223a226138653232636433653337656332633863346138643839366136353161646431222c2275736572223a226b696d222c226b6579223a226f726465722d332d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d33222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235227d');
INSERT INTO deedlog.events VALUES (3, 49, 2, true, '\xb948f7fcf50f34736cdc7d7103ecafe5', 3, 'approval.granted', 1, 1772355600000000, '\xeb3b0d012b02975d03ff74dc495b8536', '\xeb3b0d012b02975d03ff74dc495b853666dc8c28bf073fe7da57450f75623730', '\x2d57d0b56cb763c644c02ba8937b8a731330bb3e08a14c95b711a2a8cfe8e75f', '\x7b2273616c74223a226433373737326438626334356564653964343634376262336432646666343830222c2275736572223a226b696d222c226b6579223a226f726465722d332d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d33222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617070726f76616c5f6964223a2261702d34382d63333932643630396331222c226279223a227265766965776572227d');
INSERT INTO deedlog.events VALUES (3, 55, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 11, 'run.called', 1, 1772355600000000, '\xe81f9b87dff9e729188c4cbac177ab1f', '\xe81f9b87dff9e729188c4cbac177ab1f2cc2b998cfa4d3c930c9737a66f594bc', '\x26879b938f614e34f364e489c828fc9abc9e37455262ba55a0c93d4bfa61f974', '\x7b2273616c74223a223532313633653438343433333234663566313566386263353531636338396363222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d31312d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 56, 2, false, '\xd71ddd43c90dadb19d2f8331a696af9b', 1, 'record.linked', 1, 1772355600000000, NULL, '\x9101c635c3dff30b48c890b9cf8c3f2234e94c6fa91de18dec7a6a8d00fe3523', '\x319c340efd6981d18a62ff677df75bf972413256570a4e2b2dad1e7634892340', '\x7b2273616c74223a226137623731623661393939623764363866363263333739373937383734386165222c2275736572223a226b696d222c227265636f7264223a226f726465722d3131222c226b6579223a226f726465722d31312d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 57, 2, false, '\x85a764a2814b761e00e138ce71e3bc58', 1, 'effect.requested', 1, 1772355600000000, NULL, '\x9a3f82f3b3651cf270382d69c46c4aa88bc0b841d8c1ec67d7f5a6db74605793', '\xce9622a8876c7a13aacdc14684066826c6ce1535d8413747126eb1144f3588a1', '\x7b2273616c74223a223536643363663661623036653564643535613030346465643437373361393664222c2275736572223a226b696d222c226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a31312c2263656e7473223a35307d2c22646967657374223a2234383736613663313834626130376165386633633963316133393133333563373230376534653431306633626636313133343633366330346533343065393438222c226e656564735f617070726f76616c223a66616c73657d');
INSERT INTO deedlog.events VALUES (3, 58, 2, true, '\x85a764a2814b761e00e138ce71e3bc58', 2, 'attempt.started', 1, 1772355600000000, NULL, '\xe739ec624d6be1f9b76d75afdffc6b43ce803546330afe7d88a8c46e18633453', '\xf6bcb04502f12af470c0cb2952c60032fab8a19cb1278bc0e1f25be3da71c488', '\x7b2273616c74223a226465643263313131666534303734333832636139343766626462653162363736222c2275736572223a226b696d222c226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262316433303035653061613630613035383463343262313434383066663639643a31303033303534303a31373938323134323936303037393630353938227d');
INSERT INTO deedlog.events VALUES (3, 59, 2, true, '\x85a764a2814b761e00e138ce71e3bc58', 3, 'attempt.unknown', 1, 1772355600000000, '\x5d7b38b9addddd8ca7efaf7859cf921b', '\x5d7b38b9addddd8ca7efaf7859cf921bfc851c405fc19832dbab5f0934f59574', '\x0c8647f12b471b6c54160cc5e67c4bb9251ebcf85ccd663a1bfa67cc67d94e10', '\x7b2273616c74223a223333663432336133393937333731386665653537316535396133623638373533222c2275736572223a226b696d222c226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226572726f72223a2254696d656f75744572726f72227d');
INSERT INTO deedlog.events VALUES (3, 66, 2, true, '\xe6cd1b3112101e7225b3a0561d4f2521', 4, 'approval.requested', 1, 1772362800000000, '\xc66d43c049c97c499e23e862f6eca441', '\xc66d43c049c97c499e23e862f6eca441a24b715cf69f2eca29cbe42232143196', '\xe7cfaf046fb38eaa4f6dddf71c9e4e46d81bc39cc8c32751a37109f19a19b216', '\x7b2273616c74223a223934666335643738653832636431326432323163393036623231366561363233222c2275736572223a226b696d222c226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c22657870697265735f6174223a22323032362d30332d30315431323a30303a30305a227d');
INSERT INTO deedlog.events VALUES (3, 67, 2, true, '\x85a764a2814b761e00e138ce71e3bc58', 4, 'effect.settled', 1, 1772370000000000, '\x3f2625c904587850980c2e45c942d75e', '\x3f2625c904587850980c2e45c942d75e99f479884944527f348c9828d1c54e47', '\x4386002174e56591089defc4fe116d1e4767d273e88666378e0283ddd5b1e67b', '\x7b2273616c74223a226639393139363431353262353365613962316364376331393433353064343337222c2275736572223a226b696d222c226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22706572666f726d6564223a66616c73652c22726561736f6e223a2262696c6c696e6720686173206e6f20726563656970742c2033302073206f72206d6f7265206166746572207468652063616c6c657220656e6465642e227d');
INSERT INTO deedlog.events VALUES (3, 63, 2, false, '\xe6cd1b3112101e7225b3a0561d4f2521', 1, 'effect.requested', 1, 1772355600000000, NULL, '\x2c0d04c380ff614093a7dfac55082245dd906c586eead014b695834a18db9503', '\xbe11361b36b37e4d1f8240612dcd13caacbc6cb2c7a1bde5a4dd53d2caf0af3c', '\x7b2273616c74223a223233373034383461343033306137336138643731633761383734386238353764222c2275736572223a226b696d222c226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 64, 2, true, '\xe6cd1b3112101e7225b3a0561d4f2521', 2, 'approval.requested', 1, 1772355600000000, NULL, '\x3e41b3d0243ce9ae16abeef678080dcefbbbe031b6393cf4e940709643358e11', '\xd88e2ef39f62708eda096828500f00577f97f517641924c7dd174a55959b84df', '\x7b2273616c74223a226662613330396439393736616666323866353432353966646439663763653865222c2275736572223a226b696d222c226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c22657870697265735f6174223a22323032362d30332d30315431303a30303a30305a227d');
INSERT INTO deedlog.events VALUES (3, 65, 2, true, '\xe6cd1b3112101e7225b3a0561d4f2521', 3, 'approval.expired', 1, 1772362800000000, '\xa15c70b335f427f321258162e8fcb68e', '\xa15c70b335f427f321258162e8fcb68eced447fe6d3c83ad46e0569262e80804', '\xeae7c5f6b4cf5b37b05f05b8d56312b9761dd13d2878e9d28d8dd18649af06b0', '\x7b2273616c74223a223631656463366532393866666236366533303661613631623932333162643139222c2275736572223a226b696d222c226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617070726f76616c5f6964223a2261702d36342d33653431623364303234227d');
INSERT INTO deedlog.events VALUES (3, 69, 2, false, '\x467e46fa27808f499bbcb75f72641dbc', 1, 'record.linked', 1, 1772370000000000, '\x1c2249a5e90c83fe49d4c37125afa308', '\x1c2249a5e90c83fe49d4c37125afa30817deba48a0dbf19eb9ddc694a6c8b5ea', '\x5558e0ca08e865807bc3784a125b8f88f1ffc63b95f18f9973f14ddbe9720c7f', '\x7b2273616c74223a223239373862613365626130383936376430336339373964346330336363366531222c227265636f7264223a226f726465722d3130222c226b6579223a226f726465722d31302d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 70, 2, true, '\xf5c821e7c73a304dd13a227e13e822dd', 1, 'receipt.found', 1, 1772370000000000, NULL, '\x4cdd030a52bf09d0ecedcc9e1a695c4264039f843cc6f42bbe9c681b450db90d', '\x3a5016ca5452612a31f2b7f53823f7bf86a007cdfcd0f713378d171cba963470', '\x7b2273616c74223a223830623039336164323966383334353738636664613663393237313566363966222c226b6579223a226f726465722d31302d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3130222c226964223a2272655f32222c22617267756d656e7473223a7b226f72646572223a31302c2263656e7473223a3130307d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d7d');
INSERT INTO deedlog.events VALUES (3, 72, 2, true, '\x467e46fa27808f499bbcb75f72641dbc', 2, 'record.repaired', 1, 1772370000000000, '\x8969b78d456fb756f77d98e7d01c5b23', '\x8969b78d456fb756f77d98e7d01c5b231660f9b3d0ec389be1a656a62a3f8c24', '\xcd0b747386e2761043bf47ffaac4fc97c69367d6cdc2d9007b16b91dd4d4026b', '\x7b2273616c74223a223435306338393637316430653866303733353634633239646637623862383262222c227265636f7264223a226f726465722d3130222c2276696577223a227469636b657473222c226166746572223a5b7b226b6579223a226f726465722d31302d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3130222c2272756e223a6e756c6c2c22636f6e766572736174696f6e223a6e756c6c2c2275736572223a6e756c6c2c22737461747573223a22737563636565646564222c22617267756d656e7473223a6e756c6c2c22646967657374223a6e756c6c2c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a302c22617070726f76616c73223a5b5d2c22617474656d707473223a5b5d2c227265636569707473223a5b7b226b6579223a226f726465722d31302d726566756e64222c226964223a2272655f32222c22617267756d656e7473223a7b226f72646572223a31302c2263656e7473223a3130307d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c227265636f7264223a226f726465722d3130222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c22706572666f726d65645f736571223a37302c22706572666f726d65645f6174223a22323032362d30332d30315431333a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b37305d7d5d7d');
INSERT INTO deedlog.events VALUES (3, 79, 2, false, '\xff5cd9695cceed0212b772f07d0207e0', 1, 'run.started', 1, 1772370000000000, '\x7fac4eef3e3631fb0816e12714b19323', '\x7fac4eef3e3631fb0816e12714b19323aa541b7fe0d658804b38fe2d767692ef', '\x11dc3b8737661e4c8a90e893b23399d383136d68ead0471a36c42e9e3064c34a', '\x7b2273616c74223a226630313331613336653338373938656335663639363337376161613430643762222c2272756e223a22646f6e65227d');
INSERT INTO deedlog.events VALUES (3, 80, 2, true, '\xff5cd9695cceed0212b772f07d0207e0', 2, 'run.ended', 1, 1772370000000000, NULL, '\x7afca3ae05fb440e5f1afe2ea3460ae54965d64f7cb6eb81c3ea7acd68895d40', '\x2fa096523ad3875be35f64439a10cd4126239f669514c9dc1a4690c237d250dc', '\x7b2273616c74223a223537613832376335363632343163623433353136376234303630306334663631222c2272756e223a22646f6e65222c22737461747573223a22636f6d706c65746564222c22726573756c74223a7b226f6b223a747275657d7d');
INSERT INTO deedlog.events VALUES (3, 84, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 4, 'graph.written', 1, 1772370000000000, '\x2118045033a3cf68d469de8e131395c1', '\x2118045033a3cf68d469de8e131395c1011d884c0251b08440bf4eda13fb69a6', '\xd62feccf115f8d0cf7ffcb58695a4408d05e851b82c71027d16e1acfc7d2cb15', '\x7b2273616c74223a223634336535653262386333343832656131636561303933393663616565343034222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663235352d363162332d383030302d643932636139353137623063222c227461736b223a2262656638376437652d343730392d343935652d373938362d363832666165353063633264222c2270617468223a227e5f5f70726567656c5f70756c6c2c206d6f64656c222c22777269746573223a5b5b302c7b226d65737361676573223a5b7b2224657874223a352c226f66223a5b226c616e67636861696e5f636f72652e6d657373616765732e6169222c2241494d657373616765222c7b22636f6e74656e74223a22222c226164646974696f6e616c5f6b7761726773223a7b7d2c22726573706f6e73655f6d65746164617461223a7b7d2c2274797065223a226169222c226e616d65223a6e756c6c2c226964223a226c635f66316437303639352d633861612d343732342d626435332d363330306139313937376132222c22746f6f6c5f63616c6c73223a5b7b226e616d65223a22726566756e64222c2261726773223a7b226f72646572223a382c2263656e7473223a38307d2c226964223a2231222c2274797065223a22746f6f6c5f63616c6c227d5d2c22696e76616c69645f746f6f6c5f63616c6c73223a5b5d2c2275736167655f6d65746164617461223a6e756c6c7d2c226d6f64656c5f76616c69646174655f6a736f6e225d7d5d7d5d2c5b312c7b226272616e63683a746f3a546f6f6c4e6f6465223a6e756c6c7d5d5d7d');
INSERT INTO deedlog.events VALUES (3, 93, 2, false, '\x24252ed88a371c09d8db5e27340f1c9c', 2, 'message.added', 1, 1772370000000000, '\xb3c5c1737853282c02bded9d204fe47a', '\xb3c5c1737853282c02bded9d204fe47ae02a372adff580727dc5bc14cd783e20', '\xcbb60dceba971d18862321fd2f2fcb9d43725bce8c2355775a6d3f1b0a951724', '\x7b2273616c74223a226532643637333036376462396430663830353738376561383661303433353730222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c226d657373616765223a7b22726f6c65223a22617373697374616e74222c22636f6e74656e74223a22222c22746f6f6c5f63616c6c73223a5b7b226964223a2231222c2274797065223a2266756e6374696f6e222c2266756e6374696f6e223a7b226e616d65223a22726566756e64222c22617267756d656e7473223a227b5c226f726465725c223a20382c205c2263656e74735c223a2038307d227d7d5d7d2c226d65746164617461223a7b226c616e676772617068223a7b226e756d626572223a322c226166746572223a5b22222c2231663230303762662d663235352d363162332d383030302d643932636139353137623063225d2c226f626a656374223a5b226c616e67636861696e5f636f72652e6d657373616765732e6169222c2241494d657373616765222c7b22636f6e74656e74223a6e756c6c2c226164646974696f6e616c5f6b7761726773223a7b7d2c22726573706f6e73655f6d65746164617461223a7b7d2c2274797065223a226169222c226e616d65223a6e756c6c2c226964223a226c635f66316437303639352d633861612d343732342d626435332d363330306139313937376132222c22746f6f6c5f63616c6c73223a5b7b226e616d65223a22726566756e64222c2261726773223a7b226f72646572223a382c2263656e7473223a38307d2c226964223a2231222c2274797065223a22746f6f6c5f63616c6c227d5d2c22696e76616c69645f746f6f6c5f63616c6c73223a5b5d2c2275736167655f6d65746164617461223a6e756c6c7d2c226d6f64656c5f76616c69646174655f6a736f6e225d7d7d7d');
INSERT INTO deedlog.events VALUES (3, 94, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 7, 'graph.checkpointed', 1, 1772370000000000, NULL, '\xdb2784778ff6d8551570790af28ea47dcf7e86b99595f101d278482de88d1647', '\x03fed1193b2495501744a8ae083511b9592a26e9ff0ecd07226c6b77ae34a2b5', '\x7b2273616c74223a226330666339393562383962386465393135623562633230373566383638656563222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663236322d366235332d383030312d356439363463636463383930222c22706172656e74223a2231663230303762662d663235352d363162332d383030302d643932636139353137623063222c226672616d65223a7b2276223a342c227473223a22323032362d31322d32355431353a35383a31362e3335373531342b30303a3030222c226368616e6e656c5f76657273696f6e73223a7b225f5f73746172745f5f223a22303030303030303030322e33646465313362633166222c226d65737361676573223a22303030303030303030332e34386462386565643036222c226272616e63683a746f3a6d6f64656c223a22303030303030303030332e34386462386565643036222c226272616e63683a746f3a546f6f6c4e6f6465223a22303030303030303030332e34386462386565643036227d2c2276657273696f6e735f7365656e223a7b225f5f696e7075745f5f223a7b7d2c225f5f73746172745f5f223a7b225f5f73746172745f5f223a22303030303030303030312e38383031396463343533227d2c226d6f64656c223a7b226272616e63683a746f3a6d6f64656c223a22303030303030303030322e33646465313362633166227d7d2c22757064617465645f6368616e6e656c73223a5b226272616e63683a746f3a546f6f6c4e6f6465222c226d65737361676573225d7d2c226d65746164617461223a7b22736f75726365223a226c6f6f70222c2273746570223a312c22706172656e7473223a7b7d7d2c2276616c756573223a7b226d65737361676573223a5b7b22246d65737361676573223a5b312c325d7d5d2c226272616e63683a746f3a546f6f6c4e6f6465223a6e756c6c7d2c22656d7074696564223a5b226272616e63683a746f3a6d6f64656c225d2c226d65737361676573223a327d');
INSERT INTO deedlog.events VALUES (3, 95, 2, true, '\x4e793e7ac1c91c45d4610d838e7ba89d', 1, 'item.put', 1, 1772370000000000, '\xaf9c59259a1e66048cd18ddf45e47aa4', '\xaf9c59259a1e66048cd18ddf45e47aa4a39366bc0c8794da8f71292087d29198', '\xd6e1b293c598282fd48edf0e54bf9e35ae36b7a0a84dc05a49604cc2647d7c61', '\x7b2273616c74223a223031616366326366376132643863313463613136643061616137633235326465222c2275736572223a226b696d222c226e616d657370616365223a5b226e6f746573222c226b696d225d2c226e616d65223a226b657074222c2276616c7565223a7b2274657874223a226b657074227d7d');
INSERT INTO deedlog.events VALUES (3, 96, 2, true, '\x24a80e078bf0d510a590e47fd6441f61', 1, 'item.put', 1, 1772370000000000, '\xeab6a94a695d7e0bad2360eb37416094', '\xeab6a94a695d7e0bad2360eb37416094b1947df3152b191209dd2c4781ba7e60', '\x89e3589ffb5fa5000c6a8b6f9a66f64f65480b77ff9ac6cba08ca47cd8652ce8', '\x7b2273616c74223a226537373162313633313964343266383730303365646136393664373735316463222c2275736572223a226b696d222c226e616d657370616365223a5b226e6f746573222c226b696d225d2c226e616d65223a2264726f70706564222c2276616c7565223a7b2274657874223a2264726f70706564227d7d');
INSERT INTO deedlog.events VALUES (3, 97, 2, true, '\x24a80e078bf0d510a590e47fd6441f61', 2, 'item.deleted', 1, 1772370000000000, '\x33c3f099948718ce0974b94f4ecf3233', '\x33c3f099948718ce0974b94f4ecf3233332b95c3130604021765e6bb16c99076', '\xcf51a3dab28920d3a368f70dcb3844dc3164cbffc86c932670df2b9c1d92e304', '\x7b2273616c74223a226530383337323833323762663861336533396638633536316563346666323237222c2275736572223a226b696d222c226e616d657370616365223a5b226e6f746573222c226b696d225d2c226e616d65223a2264726f70706564227d');
INSERT INTO deedlog.events VALUES (3, 98, 2, false, '\x142c0d911077c80f1b2d42d44da4fd6d', 1, 'run.started', 1, 1772370000000000, '\x21d155180808c28c0462ff3a3836a653', '\x21d155180808c28c0462ff3a3836a6530e03e85d65d764377a45c0cef94413f7', '\xe80a4bd3ed5282414df46bff31a8e248201340d2840c7677af24b92200b429f4', '\x7b2273616c74223a223033623036313737393736383365383533663534383764636563656538313234222c2275736572223a226b696d222c2272756e223a226772656574696e67222c22636f6e766572736174696f6e223a2273227d');
INSERT INTO deedlog.events VALUES (3, 99, 2, false, '\x775d861a39bd5a4cfca55f9481fe2d3d', 1, 'agent.begun', 1, 1772370000000000, NULL, '\xf45db87082bb3feabcefb7d76e845e0fa5c923f612a06660f088c2f96fef6282', '\x68ec16286ea2d7a1f1c55d23abff4172c6dd326004c121c7cdbf464330ac6a1b', '\x7b2273616c74223a223262386634343330366535373833326535633739373732323462396363363131222c2275736572223a226b696d222c2272756e223a226772656574696e67222c22636f6e766572736174696f6e223a2273222c22696e70757473223a317d');
INSERT INTO deedlog.events VALUES (3, 68, 2, true, '\xe6cd1b3112101e7225b3a0561d4f2521', 5, 'approval.expired', 1, 1772370000000000, '\x061680523ffaa7eeb36348618666b690', '\x061680523ffaa7eeb36348618666b690f2cd089e33688bd4b7817e0a142c6cce', '\xb4422376a507f0aea81c44f0b199a1a6dbdbaf18702303470ab48f723b3fbe46', '\x7b2273616c74223a226363313439663036343834383264336337333232643466656566376335333365222c2275736572223a226b696d222c226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617070726f76616c5f6964223a2261702d36362d63363664343363303439227d');
INSERT INTO deedlog.events VALUES (3, 71, 2, true, '\x8ba68d29d0c35e8b66ff487c74ebff78', 2, 'record.repaired', 1, 1772370000000000, '\x6e822cb58b471d296e216a970746af3b', '\x6e822cb58b471d296e216a970746af3b959bb3176ac8eb6d6eb7c7613ada5029', '\xcb17a4ec22dcf4ddc6eba911291e21f4b0f08a28507d2b7258eb51c8b15eb4e8', '\x7b2273616c74223a223038346662336331353233393933373333656462633263343139626165363632222c2275736572223a226b696d222c227265636f7264223a226f726465722d31383432222c2276696577223a227469636b657473222c226166746572223a5b7b226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22737563636565646564222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a33342c22617070726f76616c73223a5b7b226964223a2261702d33352d62663164353764653234222c226b6579223a226f726465722d313834322d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c2272756e223a22776f726b222c227265636f7264223a226f726465722d31383432222c22737461747573223a226772616e746564222c22736571223a33352c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a6e756c6c2c22646563696465645f736571223a33367d5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a33372c22737461747573223a22736574746c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2233646337653861653732623036323338363865636631303831363363353537613a31303033303533373a31373938323134323935393037393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a2254696d656f75744572726f723a206e6f20616e73776572227d5d2c227265636569707473223a5b7b226b6579223a226f726465722d313834322d726566756e64222c226964223a2272655f31222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c227265636f7264223a226f726465722d31383432222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c22706572666f726d65645f736571223a33392c22706572666f726d65645f6174223a22323032362d30332d30315430393a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b33342c33352c33362c33372c33382c33395d7d5d7d');
INSERT INTO deedlog.events VALUES (3, 73, 2, true, '\x3e3987fb2a9ab039e75a5283c10339d8', 1, 'finding.acknowledged', 1, 1772370000000000, '\x3ba4cbb3d4fac0288895e6651b67a044', '\x3ba4cbb3d4fac0288895e6651b67a0446338cb236f97bc5ac173dc93cf1e40af', '\x90c6a81c5d535153d50ff012430f8945cd32ac4651d8874721457a2b4e10e2c0', '\x7b2273616c74223a223833303130306539613030383138656334363431366365376538323364336338222c2266696e64696e67223a2266692d35646134356635303161333530363865222c226279223a2261756469746f72222c22726561736f6e223a22506169642062792068616e64227d');
INSERT INTO deedlog.events VALUES (3, 74, 2, false, '\x5e3444ac92c57edf755957f9eda9df71', 14, 'run.called', 1, 1772370000000000, '\x5c1a6fca2cfd17f8ef015f2b42efd5fc', '\x5c1a6fca2cfd17f8ef015f2b42efd5fcaf5b16d25665928a7875f8c457d5139b', '\xcab5b792cda666d3e909eebde1cb3003b23fbfbb3114785220896d6ae33bde02', '\x7b2273616c74223a226231376165633231656661333031323966343264396130666365303235393336222c2275736572223a226b696d222c2272756e223a22776f726b222c226b6579223a226f726465722d352d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 75, 2, false, '\xec0a4bd5e7ba61fc666df7b8dbd3de18', 1, 'record.linked', 1, 1772370000000000, NULL, '\xe307031df9e8b5f6ab078e1aa3c6e313f4bf95c741fb7d8e395e6ba9f7d4ca7b', '\xe2166d2044cfcd9630ca4e1aa5adea00a67217c69e30bfcc2efba263818d3446', '\x7b2273616c74223a223464373139636564363030343134383834346563643762346531643134376132222c2275736572223a226b696d222c227265636f7264223a226f726465722d35222c226b6579223a226f726465722d352d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 76, 2, false, '\x8f9b005ae6dea34b89a7d10223f015cd', 1, 'effect.requested', 1, 1772370000000000, NULL, '\x50c98af7c32a5f823c6f1f53aed6a764974bca9cc0e6e7409fc84745bef2cb81', '\xe56817176a4617e7346123b573639ef177616a5899b5c4dfcd465b1f54c58fe1', '\x7b2273616c74223a223039363566626362656139373962333337646638323064616338316464376366222c2275736572223a226b696d222c226b6579223a226f726465722d352d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d35222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617267756d656e7473223a7b226f72646572223a352c2263656e7473223a35307d2c22646967657374223a2265386338613530366237633064373434333431633463376135396436666232663031383932616132333237396664613232396433343639316464323861346162222c226e656564735f617070726f76616c223a66616c73657d');
INSERT INTO deedlog.events VALUES (3, 77, 2, true, '\x8f9b005ae6dea34b89a7d10223f015cd', 2, 'attempt.started', 1, 1772370000000000, NULL, '\x07be18d34a4007f1901bf0007d1e4ce263ce5890e700204b5e34a41858d2a83b', '\x6b2a83800839826b82e05c5b1f164df66685347482b4709b0aff9f3ddfdc526a', '\x7b2273616c74223a226464313130613161356165613461306665623830653637376131343063623035222c2275736572223a226b696d222c226b6579223a226f726465722d352d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d35222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226c656173655f756e74696c223a22323032362d30332d30315431333a30313a30305a222c2270726573656e6365223a2238353532663435643032643566313635366337616438633663643737613262313a31303033303534313a31373938323134323936323935393630353938227d');
INSERT INTO deedlog.events VALUES (3, 78, 2, true, '\x8f9b005ae6dea34b89a7d10223f015cd', 3, 'attempt.unknown', 1, 1772370000000000, '\xce00e9fcad72645ee2b5400255561556', '\xce00e9fcad72645ee2b540025556155656d0a96d41996c173976731acd774325', '\x27049d7d49a34154ffd2b495e325b180820944caed6cd9a75543d89145a474e5', '\x7b2273616c74223a223362623663333733343932633132353430346239633738313136346439393863222c2275736572223a226b696d222c226b6579223a226f726465722d352d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d35222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c22617474656d7074223a312c226572726f72223a2254696d656f75744572726f72227d');
INSERT INTO deedlog.events VALUES (3, 81, 2, false, '\x8c30e144fad1465d763ed28f8a23820d', 1, 'graph.written', 1, 1772370000000000, '\x653b7d81697ea3a741e71ef2daa79ab0', '\x653b7d81697ea3a741e71ef2daa79ab09841827896ea387f946339461761c76b', '\xe3d58b336a8d71b456532ec2dea9282e049ff54bbc3ff76b45469cbba5b59f5f', '\x7b2273616c74223a223663336464393130626530353838633734623931666663356333643533643739222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663234612d366638652d626666662d366430666336303230653564222c22777269746573223a5b5b302c7b225f5f73746172745f5f223a7b226d65737361676573223a5b7b2224657874223a352c226f66223a5b226c616e67636861696e5f636f72652e6d657373616765732e68756d616e222c2248756d616e4d657373616765222c7b22636f6e74656e74223a22526566756e64206f726465722038222c226164646974696f6e616c5f6b7761726773223a7b7d2c22726573706f6e73655f6d65746164617461223a7b7d2c2274797065223a2268756d616e222c226e616d65223a6e756c6c2c226964223a2235366138363164332d623332342d343730392d626137352d653439313436323339323634227d2c226d6f64656c5f76616c69646174655f6a736f6e225d7d5d7d7d5d5d7d');
INSERT INTO deedlog.events VALUES (3, 82, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 2, 'graph.checkpointed', 1, 1772370000000000, NULL, '\x193ccbe130da7e237405a55f7fa56cfbbaffd7f00e0d6aa5727215e0719a7ab6', '\x83cfe99944ddb2b5a5d5e05dbc9af7cdb656ad857aaf04154ad775c1a7bb38e4', '\x7b2273616c74223a223565363463336236626166633437643562383639316439386233626362376232222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663234612d366638652d626666662d366430666336303230653564222c226672616d65223a7b2276223a342c227473223a22323032362d31322d32355431353a35383a31362e3334373831362b30303a3030222c226368616e6e656c5f76657273696f6e73223a7b225f5f73746172745f5f223a22303030303030303030312e38383031396463343533227d2c2276657273696f6e735f7365656e223a7b225f5f696e7075745f5f223a7b7d7d2c22757064617465645f6368616e6e656c73223a5b225f5f73746172745f5f225d7d2c226d65746164617461223a7b22736f75726365223a22696e707574222c2273746570223a2d312c22706172656e7473223a7b7d7d7d');
INSERT INTO deedlog.events VALUES (3, 83, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 3, 'graph.written', 1, 1772370000000000, '\x047274676767b05593bd215ab2fdc959', '\x047274676767b05593bd215ab2fdc959e41dfe95cfb759565b503ac02a5b6d49', '\x85377bd7f336c5d7279ce33313b0488c0ff61b0e7cc638bbc38263fae07a48f9', '\x7b2273616c74223a223433623161333066653232646532396138626135663735333231643936646232222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663234612d366638652d626666662d366430666336303230653564222c227461736b223a2230336266363261652d333564302d653933662d326461352d323736643863333932393031222c2270617468223a227e5f5f70726567656c5f70756c6c2c205f5f73746172745f5f222c22777269746573223a5b5b302c7b226d65737361676573223a5b7b2224657874223a352c226f66223a5b226c616e67636861696e5f636f72652e6d657373616765732e68756d616e222c2248756d616e4d657373616765222c7b22636f6e74656e74223a22526566756e64206f726465722038222c226164646974696f6e616c5f6b7761726773223a7b7d2c22726573706f6e73655f6d65746164617461223a7b7d2c2274797065223a2268756d616e222c226e616d65223a6e756c6c2c226964223a2235366138363164332d623332342d343730392d626137352d653439313436323339323634227d2c226d6f64656c5f76616c69646174655f6a736f6e225d7d5d7d5d2c5b312c7b226272616e63683a746f3a6d6f64656c223a6e756c6c7d5d5d7d');
INSERT INTO deedlog.events VALUES (3, 85, 2, false, '\xe69daa75ff4175c8351dec8b0a8184ab', 1, 'run.started', 1, 1772370000000000, '\xa413bac48a8c12cbd59a808e3bcea643', '\xa413bac48a8c12cbd59a808e3bcea643d402838684f9767a42dbadf3498332b2', '\x237d6c86abeb1d5e811a29a35b1049cc783c284afb8e379684cb0a358186578c', '\x7b2273616c74223a226435636632326363336533326363393033663561376262336230346466343430222c2272756e223a22726566756e642d37363065316562663536666130623030222c22636f6e766572736174696f6e223a226772617068227d');
INSERT INTO deedlog.events VALUES (3, 86, 2, false, '\xe69daa75ff4175c8351dec8b0a8184ab', 2, 'run.called', 1, 1772370000000000, NULL, '\xca2554db1aebd304f7ec2e965652ad820e803941d7d334602fc90d83f2a507a3', '\x780db17ca583e5b24d5e97171d43f471a2aa82efa471efef44bfcddb459f1e89', '\x7b2273616c74223a223262336339366562643632393839376137616137326365363734663163303631222c2272756e223a22726566756e642d37363065316562663536666130623030222c226b6579223a226f726465722d382d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 87, 2, false, '\xc6a9371e98503b7185233c9ff4d68a08', 1, 'record.linked', 1, 1772370000000000, NULL, '\xafc26636d90d65fe40dc723a4d0ba86162e77f8864b6d3be1ed9f517aa3dcfa8', '\x382125f3dfc2631588270ed15003294947650901f7c97780f2c234d41d811713', '\x7b2273616c74223a223432343531336532336663373165653737643632653735336461366436356633222c227265636f7264223a226f726465722d38222c226b6579223a226f726465722d382d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 88, 2, false, '\xfc84d6628394db9528bf38a08fc7a179', 1, 'effect.requested', 1, 1772370000000000, NULL, '\xd30a4f0270e319dbd0619fa08671f931d23ec1893119a102fabbaeece636ced9', '\x78618228984d0855963e546786424b335dbe370bb58e0f2928d247918f8ffb6d', '\x7b2273616c74223a223233323337376566306131663165333065393333306234386636336434376538222c226b6579223a226f726465722d382d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d38222c2272756e223a22726566756e642d37363065316562663536666130623030222c22636f6e766572736174696f6e223a226772617068222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 89, 2, true, '\xfc84d6628394db9528bf38a08fc7a179', 2, 'approval.requested', 1, 1772370000000000, NULL, '\x6e14e698a73cc340a7ca341bf18902fad70f783558c9aa82511b0bd3eb5a8c2b', '\x2b03691ad715c182aca171035db2b09928b6a3aedaaf66e247c84d2b0c96caf6', '\x7b2273616c74223a226132373131633331663936623862333737333366323430386562303330376132222c226b6579223a226f726465722d382d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d38222c2272756e223a22726566756e642d37363065316562663536666130623030222c22636f6e766572736174696f6e223a226772617068222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964227d');
INSERT INTO deedlog.events VALUES (3, 90, 2, false, '\x24252ed88a371c09d8db5e27340f1c9c', 1, 'message.added', 1, 1772370000000000, '\x4e36b9541d3c350c024cd8d8c2ce5d6a', '\x4e36b9541d3c350c024cd8d8c2ce5d6af779ae490a1fc07b29e8e54b3086f971', '\x70cb3654f130ec0d23a7d4f17fe4da96ea9618734a13fc3cee3bce2347c83a21', '\x7b2273616c74223a223566666131363164663031353864303061373137363465363861306337323833222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a22526566756e64206f726465722038227d2c226d65746164617461223a7b226c616e676772617068223a7b226e756d626572223a312c226166746572223a5b22222c2231663230303762662d663234612d366638652d626666662d366430666336303230653564225d2c226f626a656374223a5b226c616e67636861696e5f636f72652e6d657373616765732e68756d616e222c2248756d616e4d657373616765222c7b22636f6e74656e74223a6e756c6c2c226164646974696f6e616c5f6b7761726773223a7b7d2c22726573706f6e73655f6d65746164617461223a7b7d2c2274797065223a2268756d616e222c226e616d65223a6e756c6c2c226964223a2235366138363164332d623332342d343730392d626137352d653439313436323339323634227d2c226d6f64656c5f76616c69646174655f6a736f6e225d7d7d7d');
INSERT INTO deedlog.events VALUES (3, 91, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 5, 'graph.checkpointed', 1, 1772370000000000, NULL, '\x3bcebe8056c2c1d22c6aaaadde6e0369d80fdf485ec661e07433d799a078e418', '\xa0f11acd45d68e8b5257a25e1a052574f2826ab4ba4107d51442e4060df11bd9', '\x7b2273616c74223a226162666535306666313835663233336632393062633166393938323364663463222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663235352d363162332d383030302d643932636139353137623063222c22706172656e74223a2231663230303762662d663234612d366638652d626666662d366430666336303230653564222c226672616d65223a7b2276223a342c227473223a22323032362d31322d32355431353a35383a31362e3335313934362b30303a3030222c226368616e6e656c5f76657273696f6e73223a7b225f5f73746172745f5f223a22303030303030303030322e33646465313362633166222c226d65737361676573223a22303030303030303030322e33646465313362633166222c226272616e63683a746f3a6d6f64656c223a22303030303030303030322e33646465313362633166227d2c2276657273696f6e735f7365656e223a7b225f5f696e7075745f5f223a7b7d2c225f5f73746172745f5f223a7b225f5f73746172745f5f223a22303030303030303030312e38383031396463343533227d7d2c22757064617465645f6368616e6e656c73223a5b226272616e63683a746f3a6d6f64656c222c226d65737361676573225d7d2c226d65746164617461223a7b22736f75726365223a226c6f6f70222c2273746570223a302c22706172656e7473223a7b7d7d2c2276616c756573223a7b226d65737361676573223a5b7b22246d65737361676573223a5b312c315d7d5d2c226272616e63683a746f3a6d6f64656c223a6e756c6c7d2c22656d7074696564223a5b225f5f73746172745f5f225d2c226d65737361676573223a317d');
INSERT INTO deedlog.events VALUES (3, 92, 2, true, '\x8c30e144fad1465d763ed28f8a23820d', 6, 'graph.written', 1, 1772370000000000, '\x4ad98dd9b3b9805fd500ef9888872b7b', '\x4ad98dd9b3b9805fd500ef9888872b7b62543206ab9e2bf1a48641105d87abf4', '\xb703da90326ee47e149810bdc45e62ae7f7818405286357d1a2668a30c38fddc', '\x7b2273616c74223a226166376136303035343061633935393237643733333461316231323430363231222c2275736572223a226b696d222c22636f6e766572736174696f6e223a226772617068222c22636865636b706f696e74223a2231663230303762662d663236322d366235332d383030312d356439363463636463383930222c227461736b223a2239656563623666362d303334392d613530632d396463382d616464646339346430363839222c2270617468223a227e5f5f70726567656c5f70756c6c2c20546f6f6c4e6f6465222c22777269746573223a5b5b2d332c7b225f5f696e746572727570745f5f223a5b7b2224657874223a322c226f66223a5b226c616e6767726170682e7479706573222c22496e74657272757074222c7b2276616c7565223a7b226b696e64223a22617070726f76616c222c22617070726f76616c5f6964223a2261702d38392d36653134653639386137222c22746f6f6c223a22726566756e64222c226b6579223a226f726465722d382d726566756e64222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d7d2c226964223a223761623566353533613366653636633638666665376330643164323736656465222c22726573706f6e73655f736368656d61223a6e756c6c7d5d7d5d7d5d5d7d');
INSERT INTO deedlog.events VALUES (3, 108, 2, false, '\x5b65d8b536a2eddd15b9c63e0d1ea618', 5, 'message.added', 1, 1772370000000000, '\xf9f007a8f1255c65ba618014f25ec967', '\xf9f007a8f1255c65ba618014f25ec967c4dd71135469b0c4be83a8185c53b799', '\x750c7a821dbbccb5276d8e65f3cca8da09ca0378263a38ad79ce08decced9188', '\x7b2273616c74223a226632363165306266653064353231613933346261383964363438316264373130222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c226d657373616765223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d7d');
INSERT INTO deedlog.events VALUES (3, 109, 2, true, '\xb912f1b8e0cd9b984838b64a0518cfd8', 2, 'agent.paused', 1, 1772370000000000, NULL, '\x44bb9012bc2cb8e0062295994a908019cce03851f725da73852621b7b88d1f65', '\x25ee3bec32a494ce2cc26ae045c0b037334b7d2d7999f332d6947ddf63ad53be', '\x7b2273616c74223a226431646533306539336634373961303962643262623162303635313564396230222c2275736572223a226b696d222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c2272657374735f6f6e5f66726f6d223a3130362c227374617465223a7b2224736368656d6156657273696f6e223a22312e3236222c2263757272656e745f7475726e223a312c2263757272656e745f6167656e74223a7b226e616d65223a226465736b227d2c226f726967696e616c5f696e707574223a6e756c6c2c2270656e64696e675f696e707574223a5b5d2c226d6f64656c5f726573706f6e736573223a5b7b227573616765223a7b227265717565737473223a312c22696e7075745f746f6b656e73223a302c22696e7075745f746f6b656e735f64657461696c73223a5b7b2263616368655f77726974655f746f6b656e73223a302c226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e735f64657461696c73223a6e756c6c7d5d2c226f75747075745f746f6b656e73223a302c226f75747075745f746f6b656e735f64657461696c73223a5b7b22726561736f6e696e675f746f6b656e73223a307d5d2c22746f74616c5f746f6b656e73223a302c22726571756573745f75736167655f656e7472696573223a5b5d7d2c226f7574707574223a5b7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d5d2c22726573706f6e73655f6964223a22726573702d373839222c22726571756573745f6964223a6e756c6c7d5d2c22636f6e74657874223a7b227573616765223a7b227265717565737473223a312c22696e7075745f746f6b656e73223a302c22696e7075745f746f6b656e735f64657461696c73223a5b7b2263616368655f77726974655f746f6b656e73223a302c226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e735f64657461696c73223a6e756c6c7d5d2c226f75747075745f746f6b656e73223a302c226f75747075745f746f6b656e735f64657461696c73223a5b7b22726561736f6e696e675f746f6b656e73223a307d5d2c22746f74616c5f746f6b656e73223a302c22726571756573745f75736167655f656e7472696573223a5b5d7d2c22617070726f76616c73223a7b7d2c22746f6f6c5f696e766f636174696f6e73223a7b2263312d302d30223a7b2274797065223a2266756e6374696f6e5f63616c6c222c22617070726f76616c5f73636f7065223a2266336361373162346532343337666461663361346534306465386466316661366262623865363264643934613863303537393831336434636663613633643133222c2266696e6765727072696e74223a2232633864643135343734376232363835636433386664333637366534613464386363333164616233346539393339343763396233313464626565376238666435222c226578656375746564223a66616c73652c22636f6d706c65746564223a66616c73657d7d2c22636f6e74657874223a6e756c6c2c22636f6e746578745f6d657461223a7b226f726967696e616c5f74797065223a226e6f6e65222c2273657269616c697a65645f766961223a226e6f6e65222c2272657175697265735f646573657269616c697a6572223a66616c73652c226f6d6974746564223a66616c73657d7d2c22746f6f6c5f7573655f747261636b6572223a7b226465736b223a5b22726566756e64225d7d2c226d61785f7475726e73223a31302c226e6f5f6163746976655f6167656e745f72756e223a747275652c22696e7075745f67756172647261696c5f726573756c7473223a5b5d2c226f75747075745f67756172647261696c5f726573756c7473223a5b5d2c22746f6f6c5f696e7075745f67756172647261696c5f726573756c7473223a5b5d2c22746f6f6c5f6f75747075745f67756172647261696c5f726573756c7473223a5b5d2c22636f6e766572736174696f6e5f6964223a6e756c6c2c2270726576696f75735f726573706f6e73655f6964223a6e756c6c2c226175746f5f70726576696f75735f726573706f6e73655f6964223a66616c73652c2267656e6572617465645f70726f6d70745f63616368655f6b6579223a6e756c6c2c22726561736f6e696e675f6974656d5f69645f706f6c696379223a6e756c6c2c226e65737465645f686973746f72795f6f776e65645f73657373696f6e5f6974656d5f72656673223a5b5d2c2267656e6572617465645f73657373696f6e5f6974656d5f696e6465786573223a5b302c315d2c2263757272656e745f726573706f6e73655f67656e6572617465645f6974656d5f6f776e657273686970223a7b227374617274223a302c22656e64223a322c22696e74657272757074696f6e73223a5b315d7d2c2267656e6572617465645f6974656d73223a5b7b2274797065223a22746f6f6c5f63616c6c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c226465736372697074696f6e223a22222c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d7d2c7b2274797065223a22746f6f6c5f617070726f76616c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c22746f6f6c5f6c6f6f6b75705f6b6579223a7b226b696e64223a2262617265222c226e616d65223a22726566756e64227d2c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d7d5d2c2273657373696f6e5f6974656d73223a5b7b2274797065223a22746f6f6c5f63616c6c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c226465736372697074696f6e223a22222c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d7d2c7b2274797065223a22746f6f6c5f617070726f76616c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c22746f6f6c5f6c6f6f6b75705f6b6579223a7b226b696e64223a2262617265222c226e616d65223a22726566756e64227d2c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d7d5d2c2263757272656e745f73746570223a7b2274797065223a226e6578745f737465705f696e74657272757074696f6e222c2264617461223a7b22696e74657272757074696f6e73223a5b7b2274797065223a22746f6f6c5f617070726f76616c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d2c22746f6f6c5f6c6f6f6b75705f6b6579223a7b226b696e64223a2262617265222c226e616d65223a22726566756e64227d7d5d2c22726573706f6e73655f6163636570746564223a66616c73652c226c6c6d5f656e645f686f6f6b735f73746172746564223a747275657d7d2c226c6173745f6d6f64656c5f726573706f6e7365223a7b227573616765223a7b227265717565737473223a312c22696e7075745f746f6b656e73223a302c22696e7075745f746f6b656e735f64657461696c73223a5b7b2263616368655f77726974655f746f6b656e73223a302c226361636865645f746f6b656e73223a302c2263616368655f77726974655f746f6b656e735f64657461696c73223a6e756c6c7d5d2c226f75747075745f746f6b656e73223a302c226f75747075745f746f6b656e735f64657461696c73223a5b7b22726561736f6e696e675f746f6b656e73223a307d5d2c22746f74616c5f746f6b656e73223a302c22726571756573745f75736167655f656e7472696573223a5b5d7d2c226f7574707574223a5b7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d5d2c22726573706f6e73655f6964223a22726573702d373839222c22726571756573745f6964223a6e756c6c7d2c226c6173745f70726f6365737365645f726573706f6e7365223a7b226e65775f6974656d73223a5b7b2274797065223a22746f6f6c5f63616c6c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c226465736372697074696f6e223a22222c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d7d5d2c22746f6f6c735f75736564223a5b22726566756e64225d2c2266756e6374696f6e73223a5b7b22746f6f6c5f63616c6c223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c22746f6f6c223a7b226e616d65223a22726566756e64222c226c6f6f6b75704b6579223a7b226b696e64223a2262617265222c226e616d65223a22726566756e64227d2c226465736372697074696f6e223a22222c22706172616d734a736f6e536368656d61223a7b2270726f70657274696573223a7b226f72646572223a7b227469746c65223a224f72646572227d2c2263656e7473223a7b227469746c65223a2243656e7473227d7d2c227265717569726564223a5b226f72646572222c2263656e7473225d2c227469746c65223a22726566756e645f61726773222c2274797065223a226f626a656374227d7d7d5d2c22636f6d70757465725f616374696f6e73223a5b5d2c22637573746f6d5f746f6f6c5f616374696f6e73223a5b5d2c226c6f63616c5f7368656c6c5f616374696f6e73223a5b5d2c227368656c6c5f616374696f6e73223a5b5d2c226170706c795f70617463685f616374696f6e73223a5b5d2c2268616e646f666673223a5b5d2c226d63705f617070726f76616c5f7265717565737473223a5b5d2c22696e74657272757074696f6e73223a5b7b2274797065223a22746f6f6c5f617070726f76616c5f6974656d222c227261775f6974656d223a7b22617267756d656e7473223a227b5c226f726465725c223a392c5c2263656e74735c223a39307d222c2263616c6c5f6964223a2263312d302d30222c226e616d65223a22726566756e64222c2274797065223a2266756e6374696f6e5f63616c6c222c226964223a2263312d302d30227d2c226167656e74223a7b226e616d65223a226465736b227d2c22746f6f6c5f6e616d65223a22726566756e64222c22746f6f6c5f6f726967696e223a7b2274797065223a2266756e6374696f6e227d2c22746f6f6c5f6c6f6f6b75705f6b6579223a7b226b696e64223a2262617265222c226e616d65223a22726566756e64227d7d5d2c226d63705f746f6f6c5f62696e64696e6773223a7b7d7d2c2263757272656e745f7475726e5f7065727369737465645f6974656d5f636f756e74223a312c227472616365223a6e756c6c7d2c22686973746f7279223a5b5b3130302c3130375d5d7d');
INSERT INTO deedlog.events VALUES (3, 114, 2, true, '\x286a10760c4e002b4e2b2fcaa8a95c70', 1, 'aggregate.recorded', 1, 1772370000000000, '\x7e68399e37aeedcfae8bb4664146cb21', '\x7e68399e37aeedcfae8bb4664146cb21666dc550e916d97ee0e6094491368eaa', '\x136dbf97f22d13fe393dea7445fbcc6d8ed687ac0c93e0d0635bc3ce9afb6a3d', '\x7b2273616c74223a226562356334393162663330633766323066636331663431383833653230346562222c226f726967696e61746f725f6964223a2230303030303030302d303030302d303030302d303030302d303030303030303030303037222c226f726967696e61746f725f76657273696f6e223a312c22746f706963223a2273686f703a4f70656e6564222c227374617465223a222f77413d222c2269735f75756964223a747275657d');
INSERT INTO deedlog.events VALUES (3, 116, 2, true, '\x57fea8746af775704b7d35e8ca33c75b', 1, 'token.issued', 1, 1772370000000000, '\x5924e57adbd8b5f4844a598fadbb564d', '\x5924e57adbd8b5f4844a598fadbb564d4d357df2cac7a918c40622b3d7499449', '\x85b95ec5b14ff700a4277dfd0c0bcb3e581037229cb7bbdc3b099f5c85ea9c72', '\x7b2273616c74223a223738643663396336613236623539383566653038303238653236373963646365222c2275736572223a226c6565222c22746f6b656e223a22746b2d303964666438346563626164222c226e616d65223a226775657374222c22726f6c65223a226167656e74222c22646967657374223a2231343538396530616663613766363837653339373136356630316336353765323565653736326465633830323064336239616234663339663864393836363433222c226279223a2261646d696e227d');
INSERT INTO deedlog.events VALUES (3, 128, 2, true, '\x51e3b4ad9d85a3953be6a048aa53075c', 1, 'hold.placed', 1, 1772370000000000, '\x231474f4889b6b0ccd794a06258835f6', '\x231474f4889b6b0ccd794a06258835f6c72faf9fc649a336694238597dd8d4fe', '\x44539808685995424a9dd165fab5d642fe32c6f58aeda5130b41c56b2e813615', '\x7b2273616c74223a223631326632616663316165346637666263376437636230313566383839306635222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c226279223a22636f756e73656c227d');
INSERT INTO deedlog.events VALUES (3, 129, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 1, 'archive.requested', 1, 1772370000000000, '\xba53aab91fa864fb2838be21d32a4651', '\xba53aab91fa864fb2838be21d32a465161eae30b3d28fdf1242149e48712e86e', '\xa558d897ff8de8e5a2847e3ef192b273044a500d0f61c838b49516f421e75066', '\x7b2273616c74223a226437323061303937353735626633613663333930393261366339613130346137222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e612e6a736f6e6c222c2272616e676573223a5b5b3131392c3132305d5d2c226c656173655f756e74696c223a22323032362d30332d30315431333a33303a30305a222c2270726573656e6365223a2239306339303138653230613866396435653137346632353034376234616335633a31303033303534323a31373938323134323936373139393630353937227d');
INSERT INTO deedlog.events VALUES (3, 131, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 3, 'archive.purged', 1, 1772370000000000, '\x3dff11fe7bdb2ec2399a724eabd796d2', '\x3dff11fe7bdb2ec2399a724eabd796d23667315fac6c9e83c7b0023e8f6ef9b4', '\x0c30ce261b29895de1345c28f726fed4fb85a44ffe2cb3b930b79d4ef3e1bff8', '\x7b2273616c74223a226636646539643435336364613332316361626136323239663064366134343563222c2272616e676573223a5b5b3131392c3132305d5d7d');
INSERT INTO deedlog.events VALUES (3, 119, 2, false, '\xb6bba8269ebfd4c71e0f1dd566b818aa', 1, 'message.added', 1, 1772370000000000, '\x513b33ef120f6ecd473a9644ecd9f9d7', '\x877cc62f6aa0216afc5d08a97ffcc75ac2e8eba8326e5fff7678727ca709bde4', '\x673ff8ad933d9f57535fe493a3cdd1669779d2381f840ae1dd8db09b0f48f470', NULL);
INSERT INTO deedlog.events VALUES (3, 100, 2, true, '\x5b65d8b536a2eddd15b9c63e0d1ea618', 1, 'message.added', 1, 1772370000000000, NULL, '\xe2213fd6beaaaef73a4fb598a91b20bce2bcbb196ff87066f4c6780bdffb396c', '\x4e84706a9a656e5df8b2c1701b1490f254f3e2d14d1d885407dba78d65602a7b', '\x7b2273616c74223a223232336364373062636662393366383733383831623236353063663032666663222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c226d657373616765223a7b22636f6e74656e74223a224869222c22726f6c65223a2275736572227d2c226d65746164617461223a7b2272756e223a226772656574696e67222c22696e707574223a2230313337646666366532313865666366633932306137653030396638653130323038316632303766396137353036633862363430366165626465366663646635227d7d');
INSERT INTO deedlog.events VALUES (3, 101, 2, false, '\x5b65d8b536a2eddd15b9c63e0d1ea618', 2, 'message.added', 1, 1772370000000000, '\xf394bccea1b8d3aeb3bc038cc8c6e1b5', '\xf394bccea1b8d3aeb3bc038cc8c6e1b50f1d0f121926ae7ed4f2481f78969604', '\x349913bcdf11798458812d66d353868373531ab92f5149d1728d6d0f1e7ffa0c', '\x7b2273616c74223a223664613535383734393033616533326439636165353461316134393331306233222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c226d657373616765223a7b226964223a226d30222c22636f6e74656e74223a5b7b22616e6e6f746174696f6e73223a5b5d2c2274657874223a2248656c6c6f2e222c2274797065223a226f75747075745f74657874222c226c6f6770726f6273223a5b5d7d5d2c22726f6c65223a22617373697374616e74222c22737461747573223a22636f6d706c65746564222c2274797065223a226d657373616765227d7d');
INSERT INTO deedlog.events VALUES (3, 102, 2, false, '\x775d861a39bd5a4cfca55f9481fe2d3d', 2, 'agent.finished', 1, 1772370000000000, NULL, '\xad29f0b798060cb2950065c63897355d6d882802f11e3c50a28481f6472042be', '\x5295c55cd195ee154844168a7d94e6e57e88671196c35d23f97d490cca79aaba', '\x7b2273616c74223a226166396339326462323037303532306433356161633136313135306639303635222c2275736572223a226b696d222c2272756e223a226772656574696e67222c22636f6e766572736174696f6e223a2273222c2272657374735f6f6e5f66726f6d223a39392c226167656e74223a226465736b222c226f7574707574223a2248656c6c6f2e227d');
INSERT INTO deedlog.events VALUES (3, 103, 2, true, '\x142c0d911077c80f1b2d42d44da4fd6d', 2, 'run.ended', 1, 1772370000000000, NULL, '\xe806e930623146d6ba415ef23e1b6044c28d02c0e366e09ad675a015d1d9ef1e', '\x3054d1bf3c4cfbe89d96088a569ce8bd12b9f9644aa9df31f117152b9711a798', '\x7b2273616c74223a226434636364336265303235653230373964646236363762666630656135646165222c2275736572223a226b696d222c2272756e223a226772656574696e67222c22737461747573223a22636f6d706c65746564227d');
INSERT INTO deedlog.events VALUES (3, 104, 2, true, '\x5b65d8b536a2eddd15b9c63e0d1ea618', 3, 'session.trimmed', 1, 1772370000000000, '\x771861e350c2c3ee3aea061ff39e0570', '\x771861e350c2c3ee3aea061ff39e0570a3a7f3880f87d50614585506b5c56a3a', '\x79c5f60bc7b622d85e6a30950954e2243e987a561c3832d1d14bc0dffe8c8cfa', '\x7b2273616c74223a223737636161656563343762333237376632616434633266656464383561343133222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c226166746572223a3130307d');
INSERT INTO deedlog.events VALUES (3, 105, 2, false, '\x01b05223111863ca4ece55b390d09641', 1, 'run.started', 1, 1772370000000000, '\x9c4829bf56b39d32bc339bb7ee4faf38', '\x9c4829bf56b39d32bc339bb7ee4faf38683e74ebf36005586a852fdee8ba8870', '\x533432c153a5e62201e388806e8ad936bf21402f60403f282f53e559b8684d84', '\x7b2273616c74223a226130663665336262343564326130376638613833393264633664663934656232222c2275736572223a226b696d222c2272756e223a2272222c22636f6e766572736174696f6e223a2273227d');
INSERT INTO deedlog.events VALUES (3, 106, 2, false, '\xb912f1b8e0cd9b984838b64a0518cfd8', 1, 'agent.begun', 1, 1772370000000000, NULL, '\x26ec78358ad6e780c833997d4a442eeb9bc9eea6a6950c0fbcc98ead4e5e40b3', '\x747bf39091032fd28dddbc122dc82cf310ddc45f3f6975fd0c9b9f81282d2053', '\x7b2273616c74223a223934643234303038363038633630663865303062323235336263653630663832222c2275736572223a226b696d222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c22696e70757473223a317d');
INSERT INTO deedlog.events VALUES (3, 107, 2, true, '\x5b65d8b536a2eddd15b9c63e0d1ea618', 4, 'message.added', 1, 1772370000000000, NULL, '\x417125dc7bd2cfd4c4cc5ff342e76f00d4d49ce490982c1be62a3e3670e7b093', '\x84b838f773b6d027d347c0d015ec2b38eedb212d6f4d772bba4691a09afceca1', '\x7b2273616c74223a226661323239363966393665333165336539643438633835643663303534323862222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c226d657373616765223a7b22636f6e74656e74223a22526566756e64206f726465722039222c22726f6c65223a2275736572227d2c226d65746164617461223a7b2272756e223a2272222c22696e707574223a2239623766653761363162333434666131313935313935326132323764643837643636393236396563303939323631376439313238646234373366313035396437227d7d');
INSERT INTO deedlog.events VALUES (3, 110, 2, false, '\x01b05223111863ca4ece55b390d09641', 2, 'run.called', 1, 1772370000000000, '\x66dd0b092757ceef9f82250c5ae80751', '\x66dd0b092757ceef9f82250c5ae807513243a9be03997365c972ba342838fa10', '\x517d17009fa71f4751444f3a9d7053d76a4876c997a17ea793d1ba27fa045cc1', '\x7b2273616c74223a223364663231306665643332356238363731633534656164303330363536386364222c2275736572223a226b696d222c2272756e223a2272222c226b6579223a226f726465722d392d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 111, 2, false, '\x3606acc9b69cf30334d3686bf1e53eda', 1, 'record.linked', 1, 1772370000000000, NULL, '\xd30ae3a56684f8297808d07d8f5fb3d6cab5e9dd3cc1b21b9afd88eff6e826b7', '\x1d1a7df01880795852fa1c21175886f68a05d780098dade4cbacd67a21f3d8eb', '\x7b2273616c74223a226634323665306637376262306338656465636566303135626564336562393466222c2275736572223a226b696d222c227265636f7264223a226f726465722d39222c226b6579223a226f726465722d392d726566756e64227d');
INSERT INTO deedlog.events VALUES (3, 112, 2, false, '\xcc831da18ef4cc0b1c4eb991c2e94e9e', 1, 'effect.requested', 1, 1772370000000000, NULL, '\xea7a5e34d8638ddeea8e474d63f7cb01dc5de868cb5e68e0a3b6850b8a1a23b2', '\xf87caafc2464180b60e195ee8434cae25b9d53be6de780e0331de859a0756ac2', '\x7b2273616c74223a223832306636373531663164666432353664343933626436373633643133343833222c2275736572223a226b696d222c226b6579223a226f726465722d392d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d39222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237222c226e656564735f617070726f76616c223a747275657d');
INSERT INTO deedlog.events VALUES (3, 113, 2, true, '\xcc831da18ef4cc0b1c4eb991c2e94e9e', 2, 'approval.requested', 1, 1772370000000000, NULL, '\x87ce1e70c20fa1a5f56d2348e725d00ccd8076d789e40fc39296f597b2a49554', '\x0242c567d52524a6e48ea84d3d28b855126a45d53432597e1514775643f335c2', '\x7b2273616c74223a223762613565663062326366353336363838393434666164393936643033373432222c2275736572223a226b696d222c226b6579223a226f726465722d392d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d39222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237227d');
INSERT INTO deedlog.events VALUES (3, 115, 2, true, '\xcd92c36da9190a89c78bac4a7fb2bca1', 1, 'sharing.changed', 1, 1772370000000000, '\x12ec5fd48c50d2b5b2d718ae23637bf3', '\x12ec5fd48c50d2b5b2d718ae23637bf3b247471d68e6a56436f4179f9614cbae', '\xdfe7bf8897c8ca4a33666f58fc98f6bbfae968a2f72a58e6f5771c10ac6304ba', '\x7b2273616c74223a226564346362366635336531323637363439316431613935386334313162303239222c2275736572223a226c6565222c22636f6e766572736174696f6e223a2274616c6b222c22616363657373223a2272656164222c226279223a226b696d227d');
INSERT INTO deedlog.events VALUES (3, 117, 2, true, '\x57fea8746af775704b7d35e8ca33c75b', 2, 'token.issued', 1, 1772370000000000, '\xed5dd5d28d9caeacb2f4bf04b206e2a0', '\xed5dd5d28d9caeacb2f4bf04b206e2a0ebb4eadefcc9003dd9bfc38d1a6fd02d', '\x86c84625fe81e7aa23a814a1c5928432e228b40766a9bdc06c48a6164e258dde', '\x7b2273616c74223a223637383561643431303137633831376433626665623036316666633062383530222c22746f6b656e223a22746b2d643632656562376133396237222c226e616d65223a226f6c64222c22726f6c65223a2261646d696e222c22646967657374223a2264643234336466333930333338656666353464623839323237316633346235306361306264646363366638313562356564343238303064363133393331666239222c226279223a2261646d696e227d');
INSERT INTO deedlog.events VALUES (3, 118, 2, true, '\x57fea8746af775704b7d35e8ca33c75b', 3, 'token.revoked', 1, 1772370000000000, '\xa11fba3366408df46bf31e58f6756d75', '\xa11fba3366408df46bf31e58f6756d75652664a1f0b91e91bf32c65d3ef9e24a', '\x6b27d64eeb895b480e6aa37f60275dc9906169920cde6e47b271d61e06f88e2a', '\x7b2273616c74223a223363336333646362323935366635373935326436333239353062366265613332222c22746f6b656e223a22746b2d643632656562376133396237222c226279223a2261646d696e227d');
INSERT INTO deedlog.events VALUES (3, 130, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 2, 'archive.confirmed', 1, 1772370000000000, '\x7b4281a237eb6f4b0cb2f411e9bc21d8', '\x7b4281a237eb6f4b0cb2f411e9bc21d8b48961744bb752e79a5987f67f12cc62', '\xfe9636839d0c92466f43f669493c553dbb1230bd397a0443ec720d146219b86e', '\x7b2273616c74223a223239646530616333663164323461633061316463356437643665353338303135222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e612e6a736f6e6c222c2272616e676573223a5b5b3131392c3132305d5d7d');
INSERT INTO deedlog.events VALUES (3, 132, 2, true, '\xb316b6b2a49cd63851770cc13549e842', 1, 'erasure.requested', 1, 1772370000000000, '\x9b38d63d9a8751bd133029c28081d4d5', '\x9b38d63d9a8751bd133029c28081d4d5f78d74077030fa1e84efb1a7f5bb8ecb', '\xdcd1e83fff72e4f5372a5efd6326d4e894ebde1a6c43061015764758647c6edd', '\x7b2273616c74223a223933353232333930643730343830356464323634343730353534343933633933222c2265726173757265223a2265722d36336464653930393365663039383431222c2273636f7065223a226576656e74222c227375626a656374223a2265353630633361653638666439613264333765383662353437613339636666396333313033346638636436313536353233323062333436353133373366383338227d');
INSERT INTO deedlog.events VALUES (3, 133, 2, true, '\x4bc864a7c6dccb3bf7f9286fddb6b74e', 1, 'erasure.applied', 1, 1772370000000000, '\x8b375befed505a3aa678d3408eb1a8b7', '\x8b375befed505a3aa678d3408eb1a8b703d17a9aef189584503efc195329b43f', '\x870f682069411c1232bfc288cd9c2777d22945e29edd3890f4baedf739af0d29', '\x7b2273616c74223a223764363531653635613732343438346664656137326532623234616364303039222c2265726173757265223a2265722d36336464653930393365663039383431222c2272616e676573223a5b5b3132302c3132305d5d7d');
INSERT INTO deedlog.events VALUES (3, 120, 2, true, '\xb6bba8269ebfd4c71e0f1dd566b818aa', 2, 'message.added', 1, 1772370000000000, NULL, '\xe560c3ae68fd9a2d37e86b547a39cff9c31034f8cd615652320b34651373f838', '\x66df3b79bcc2e81b7bc652dceb27559c04cdc73cec0167257cc5db16d9f1884f', NULL);
INSERT INTO deedlog.events VALUES (3, 121, 2, true, '\xced150b156e709f96981039cc7747c86', 1, 'message.added', 1, 1772370000000000, '\x2f00d0453b515789b0273a46b4230556', '\x437f4e73e1b239940364a5906e1c0a51a3386972ae8d13a306ad3ce91753fd00', '\x48a3ab4d2bb5e3ab40b5407104a425c4fadbe6339cb817c4eb21f26f6304d9c7', NULL);
INSERT INTO deedlog.events VALUES (3, 122, 2, false, '\xbed9b34ef2c3444942f0181bb0c1bf2b', 1, 'run.started', 1, 1772370000000000, '\x0031626291c46b41d527a9ff465fde55', '\x0031626291c46b41d527a9ff465fde55882bff908e1470cdab4728f73ca5a83b', '\x055c38a9e305a42662b49261b5baf82c1b7450421baa13c91305b7cf8cbc6821', NULL);
INSERT INTO deedlog.events VALUES (3, 134, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 4, 'archive.requested', 1, 1772370000000000, '\xa64e4558c1fd7e24f434e4b50911289d', '\xa64e4558c1fd7e24f434e4b50911289da021ee263df5584136202ccd8a7a3cf8', '\xe44eafce5515500271d80fe5be662569422fc321b9e05ccab2a1169ec445941c', '\x7b2273616c74223a223465363139313538353930373065613466656130373863646162613862343662222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e622e6a736f6e6c222c2272616e676573223a5b5b3131392c3131395d5d2c226c656173655f756e74696c223a22323032362d30332d30315431333a33303a30305a222c2270726573656e6365223a2238396439663164663239313738353132383136363863323834336134333765363a31303033303533363a31373938323134323936383637393630353936227d');
INSERT INTO deedlog.events VALUES (3, 135, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 5, 'archive.confirmed', 1, 1772370000000000, '\x0311ffe907fb044b3b559f7277f17a39', '\x0311ffe907fb044b3b559f7277f17a39e72a5ba6c50e4682bc4cb7f731bf254f', '\x3b37298ce6558d4db0d3d542249b8f6255be5c6f7567c3d06658bee8ec3bc128', '\x7b2273616c74223a223533643733623633663631633331303863306137346164343262393265366565222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e622e6a736f6e6c222c2272616e676573223a5b5b3131392c3131395d5d7d');
INSERT INTO deedlog.events VALUES (3, 136, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 6, 'archive.requested', 1, 1772370000000000, '\x951465e2bec36a482f067fbb136f33b7', '\x951465e2bec36a482f067fbb136f33b73404b71c598aa2dcb94e6bdc17cd1938', '\x063bc6dcd7234db6af98b17eec8125cd7b8c0a185fdb3cfba5cb46ba1b98fee5', '\x7b2273616c74223a223034316630333436646235626332333638323730346437383362663330663032222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e612e6a736f6e6c222c2272616e676573223a5b5b3131392c3132305d5d2c226c656173655f756e74696c223a22323032362d30332d30315431333a33303a30305a222c2270726573656e6365223a2235363133336263613837363235383339623266613332323730613238653733623a31303033303533363a31373938323134323936383935393630353936222c22746f5f64726f70223a747275657d');
INSERT INTO deedlog.events VALUES (3, 137, 2, true, '\xcee9250ba19b0a3c41007237cc8b0abc', 7, 'archive.dropped', 1, 1772370000000000, '\x9318e79a6d9e2ac9da9bae0a921b597a', '\x9318e79a6d9e2ac9da9bae0a921b597a1b7356f060039f8f82f134b0996ff8b7', '\x6f112d4b9ae3c01305685bd24c7109647a0b5a8102f60cc25017b3a0df8978ce', '\x7b2273616c74223a223238303664636264623839666534353635623365306265323964643134376466222c22746172676574223a222f746d702f646565646c6f672d6e653275727576302f706f7374677265732f61726368697665222c226e616d65223a2264616130383563646130626232643635663631653836343335646461336138392f3030303030303030303131392d3030303030303030303132302d64373335633132662e612e6a736f6e6c227d');
INSERT INTO deedlog.events VALUES (3, 138, 2, true, '\xb316b6b2a49cd63851770cc13549e842', 2, 'erasure.completed', 1, 1772370000000000, '\x1a76a5975bc14018ba9a6fe700891ead', '\x1a76a5975bc14018ba9a6fe700891ead654ba67f61eb98d9ace466b3dd12edf5', '\xb2b15a14877686dda9ecb270ea4d5494f8e43ca4e599137ee47b8310f6b88a24', '\x7b2273616c74223a226136323663646236363838646236653363643139393164336233383064326434222c2265726173757265223a2265722d36336464653930393365663039383431222c226265796f6e645f7265616368223a5b224261636b7570732c20636f706965732c206578706f72747320616e642065766964656e63652062756e646c6573206d616465206265666f7265206e6f772e222c22506f737467726553514c2773206f776e2057414c20616e64206974732061726368697665732c20697473207265706c6963617320756e74696c20746865792063617463682075702c20616e6420626c6f636b732074686174206974206861732066726565642e222c225768617420776173206172636869766564206f72206261636b65642075702066726f6d207468652070617274206f6620746865206c6f672074686174206120726f6c6c6261636b206c6f73742e222c22536e617073686f747320616e64206261636b757073206f66202f746d702f646565646c6f672d6e653275727576302f706f7374677265732f617263686976652c20616e6420697473206469736b2773206672656520626c6f636b732c206d6179206b6565702064656c65746564206f626a656374732e225d7d');
INSERT INTO deedlog.events VALUES (3, 139, 2, true, '\xb316b6b2a49cd63851770cc13549e842', 3, 'erasure.requested', 1, 1772370000000000, '\x6939515e6622b86b8d134e46cbdc82d4', '\x6939515e6622b86b8d134e46cbdc82d4d4cc1c1caca44d33a88e21f8dee3980c', '\x90a9afc0e5b10d479dd3debe265f692923078307b4afb9e561ae384db8e69400', '\x7b2273616c74223a223630666162373464343830623133323564386364376431333634343362363633222c2265726173757265223a2265722d64353962303137323465646662316463222c2273636f7065223a2275736572222c227375626a656374223a226637346463666639626362386236383962356234376163393331353231316663227d');
INSERT INTO deedlog.events VALUES (3, 140, 2, false, '\x4bc864a7c6dccb3bf7f9286fddb6b74e', 2, 'erasure.applied', 1, 1772370000000000, '\x6eeb156c240d7837371908e4344cdad6', '\x6eeb156c240d7837371908e4344cdad61762dca07ada34b52e146f4ab7897ad7', '\x1690d626cd5ac9a851680e73e495ee96345a51912abefbadeafe67d2a31c9b85', '\x7b2273616c74223a223062353861616637633131356332323236626333336635343761306233346436222c2265726173757265223a2265722d64353962303137323465646662316463222c2272616e676573223a5b5b3132312c3132375d5d7d');
INSERT INTO deedlog.events VALUES (3, 141, 2, false, '\xbed9b34ef2c3444942f0181bb0c1bf2b', 3, 'stream.erased', 1, 1772370000000000, NULL, '\x7cce69ccf1b1e3181d0cef9977ef0805ff073226f87a5a1034413ecd99698b1e', '\xbb2253296523a6d75248f27b7c1bb457658c17379687b1240cd110ddcaf937d9', '\x7b2273616c74223a226238336138313366303330643262616366346338353835386339383430333037227d');
INSERT INTO deedlog.events VALUES (3, 142, 2, true, '\xc30e2e43f7738b7aa5a350fff202fd13', 4, 'stream.erased', 1, 1772370000000000, NULL, '\xe93a15849e0099604a0bb7fc158097d0492d7cd486a2629fc2a754d7d743a907', '\xeb9a0a40be36ee78b1b1d63fdf5adb51c026b270b03e5df228bbec057167b7dc', '\x7b2273616c74223a226566366266633934386661336335633339323364373130373531353839393833227d');
INSERT INTO deedlog.events VALUES (3, 123, 2, false, '\xbed9b34ef2c3444942f0181bb0c1bf2b', 2, 'run.called', 1, 1772370000000000, NULL, '\x16f125ca5fb543d5fe6e847030b07df215b3b64e5f010239e52b0f9ed08e0816', '\x7f1a240c57c3b84f9b9877c717291574796b77ca36ef43fcba5e5246d1b5bf13', NULL);
INSERT INTO deedlog.events VALUES (3, 124, 2, false, '\xd63d7d76d455a0855beb741b04cbc754', 1, 'record.linked', 1, 1772370000000000, NULL, '\xf99d0762452a8325ad7b668cfad805de629c7232b9f7bc6cca13b9c697304382', '\x528c3a305153bf6c76496b00f6f328a2864efef6d4e24edb11dcee58d88d7ec5', NULL);
INSERT INTO deedlog.events VALUES (3, 125, 2, false, '\xc30e2e43f7738b7aa5a350fff202fd13', 1, 'effect.requested', 1, 1772370000000000, NULL, '\xb993547f038e772e284e16237eab684e5ae7b477562e462ad83a5f75e65141e4', '\x40c706f4a4502abbd54dd47b868bd02ac3c3b73b6a67cc13a0a639577162049a', NULL);
INSERT INTO deedlog.events VALUES (3, 126, 2, true, '\xc30e2e43f7738b7aa5a350fff202fd13', 2, 'attempt.started', 1, 1772370000000000, NULL, '\x063ac220a0c082a61083aa0eff90a1085f28bd02ede7476a473ab78e38077328', '\xee7b9b7f81b74e1712df605d0473dd2f3b3beb398180df37bb7dcdb5fe24d39a', NULL);
INSERT INTO deedlog.events VALUES (3, 127, 2, true, '\xc30e2e43f7738b7aa5a350fff202fd13', 3, 'attempt.succeeded', 1, 1772370000000000, '\x2119fee030d9e700dda836d2ac459253', '\x2119fee030d9e700dda836d2ac459253c9051003e76a00f96e011c1d0e1a9438', '\xd3804c8dd0166990d23d6c9cbe08b84a86dc2cc9a821900ba39e8d5559b066a6', NULL);
INSERT INTO deedlog.events VALUES (3, 143, 2, true, '\xb316b6b2a49cd63851770cc13549e842', 4, 'erasure.completed', 1, 1772370000000000, '\xe4e5b3f513958d9b97213222ee425378', '\xe4e5b3f513958d9b97213222ee425378103dd22eab9f3e19b781f126b29a4d0b', '\x70fa5a3ff21516191e40d096c6555b39d35d9a6bcebeb80e54e6c60053fd89c1', '\x7b2273616c74223a226166313536663931343361376465386239373537356335353334386435643531222c2265726173757265223a2265722d64353962303137323465646662316463222c226265796f6e645f7265616368223a5b224261636b7570732c20636f706965732c206578706f72747320616e642065766964656e63652062756e646c6573206d616465206265666f7265206e6f772e222c22506f737467726553514c2773206f776e2057414c20616e64206974732061726368697665732c20697473207265706c6963617320756e74696c20746865792063617463682075702c20616e6420626c6f636b732074686174206974206861732066726565642e222c225768617420776173206172636869766564206f72206261636b65642075702066726f6d207468652070617274206f6620746865206c6f672074686174206120726f6c6c6261636b206c6f73742e225d7d');
INSERT INTO deedlog.events VALUES (3, 144, 2, true, '\x3f35ee2148b0f7c377e3447a952ea990', 2, 'message.added', 1, 1772370000000000, '\x888ad84132b837c55f24023d72868be4', '\x888ad84132b837c55f24023d72868be452e925a31758336a5628f01c894b8a5c', '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff', '\x7b2273616c74223a226631323233663333323564613866316334373538666332316131363239616439222c22636f6e766572736174696f6e223a226265666f7265222c226d657373616765223a7b22726f6c65223a2275736572222c22636f6e74656e74223a22496e20746865206261636b75702773207365636f6e642070617274227d7d');


--
-- Data for Name: format; Type: TABLE DATA; Schema: deedlog; Owner: -
--

INSERT INTO deedlog.format VALUES (1);


--
-- Data for Name: guards; Type: TABLE DATA; Schema: deedlog; Owner: -
--

INSERT INTO deedlog.guards VALUES (3, 'duplicate_absorbed', 1, 21, 1772355600000000);
INSERT INTO deedlog.guards VALUES (3, 'effect_found_at_provider', 2, 70, 1772370000000000);
INSERT INTO deedlog.guards VALUES (3, 'view_repaired', 2, 72, 1772370000000000);


--
-- Data for Name: heads; Type: TABLE DATA; Schema: deedlog; Owner: -
--

INSERT INTO deedlog.heads VALUES (1, 1, 1, '\x76cadb7655e517661a638b883980b1a4f5c19671bfc73c297da23c4c5261bac1');
INSERT INTO deedlog.heads VALUES (3, 144, 2, '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff');


--
-- Data for Name: tenants; Type: TABLE DATA; Schema: deedlog; Owner: -
--

INSERT INTO deedlog.tenants OVERRIDING SYSTEM VALUE VALUES (1, 'Other', '\xa3d9a6d166fcbaedf9227aa489695a2b', '\xf84259bec21e2662b245123ab384a9ea56eee93424e1c143e252f82e200772d3');
INSERT INTO deedlog.tenants OVERRIDING SYSTEM VALUE VALUES (3, 'default', '\xdaa085cda0bb2d65f61e86435dda3a89', '\x955287133fd394dfeb21a3c19216ad2f57bdb31d16b90f2304a524d6367ee51c');


--
-- Data for Name: rows; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--

INSERT INTO deedlog_views.rows VALUES (1, 'conversations', '\x74616c6b', 1, 'open', '\x7b226964223a2274616c6b222c2275736572223a6e756c6c2c22737461747573223a226f70656e222c226d65737361676573223a312c2266697273745f736571223a312c226c6173745f736571223a312c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x6265666f7265', 2, 'open', '\x7b226964223a226265666f7265222c2275736572223a6e756c6c2c22737461747573223a226f70656e222c226d65737361676573223a322c2266697273745f736571223a322c226c6173745f736571223a3134342c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x74616c6b', 4, 'closed', '\x7b226964223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22636c6f736564222c226d65737361676573223a342c2266697273745f736571223a342c226c6173745f736571223a31392c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x6272616e6368', 15, 'open', '\x7b226964223a226272616e6368222c2275736572223a226b696d222c22737461747573223a226f70656e222c226d65737361676573223a312c2266697273745f736571223a31352c226c6173745f736571223a31362c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c22706172656e74223a2274616c6b222c22666f726b65645f6174223a347d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x6772617068', 90, 'open', '\x7b226964223a226772617068222c2275736572223a226b696d222c22737461747573223a226f70656e222c226d65737361676573223a322c2266697273745f736571223a39302c226c6173745f736571223a39332c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x73', 100, 'open', '\x7b226964223a2273222c2275736572223a226b696d222c22737461747573223a226f70656e222c226d65737361676573223a342c2266697273745f736571223a3130302c226c6173745f736571223a3130382c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'conversations', '\x6f6c64', 119, 'open', '\x7b226964223a226f6c64222c2275736572223a226b696d222c22737461747573223a226f70656e222c226d65737361676573223a312c2266697273745f736571223a3131392c226c6173745f736571223a3131392c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c22706172656e74223a6e756c6c2c22666f726b65645f6174223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (30, 'forks', '\x6272616e6368', 15, 'ce7611e7481e75f085f6902050b40918', '\x7b2275736572223a226b696d222c22636f6e766572736174696f6e223a226272616e6368222c22706172656e74223a2274616c6b222c22726f6f74223a2274616c6b222c226174223a342c2261745f76657273696f6e223a317d');
INSERT INTO deedlog_views.rows VALUES (30, 'marks', '\x38', 8, 'ce7611e7481e75f085f6902050b40918', '\x7b22636f6e766572736174696f6e223a2274616c6b222c226b696e64223a227374617274222c22736571223a382c226669727374223a342c226c617374223a347d');
INSERT INTO deedlog_views.rows VALUES (30, 'marks', '\x3137', 17, 'ce7611e7481e75f085f6902050b40918', '\x7b22636f6e766572736174696f6e223a2274616c6b222c226b696e64223a2273756d6d617279222c22736571223a31372c226669727374223a342c226c617374223a347d');
INSERT INTO deedlog_views.rows VALUES (30, 'replies', '\x343a74616c6b3a7265706c79', 10, 'completed', '\x7b22636f6e766572736174696f6e223a2274616c6b222c226964223a227265706c79222c2275736572223a226b696d222c22737461747573223a22636f6d706c65746564222c226368756e6b73223a322c226c6173745f736571223a31342c22616c6976655f756e74696c223a6e756c6c2c226d6573736167655f736571223a31332c22726561736f6e223a6e756c6c2c2274657874223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs', '\x776f726b', 26, 'running', '\x7b226964223a22776f726b222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2274616c6b222c22737461747573223a2272756e6e696e67222c22726561736f6e223a6e756c6c2c227374657073223a312c226661696c65645f7374657073223a312c22636865636b706f696e745f736571223a33302c2265666665637473223a5b226f726465722d313834322d726566756e64222c226f726465722d322d726566756e64222c226f726465722d332d726566756e64222c226f726465722d342d726566756e64222c226f726465722d31312d726566756e64222c226f726465722d372d726566756e64222c226f726465722d352d726566756e64225d2c226c65617365223a6e756c6c2c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c2266697273745f736571223a32362c226c6173745f736571223a37342c22656e6465645f736571223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs', '\x646f6e65', 79, 'completed', '\x7b226964223a22646f6e65222c2275736572223a6e756c6c2c22636f6e766572736174696f6e223a6e756c6c2c22737461747573223a22636f6d706c65746564222c22726561736f6e223a6e756c6c2c227374657073223a302c226661696c65645f7374657073223a302c22636865636b706f696e745f736571223a6e756c6c2c2265666665637473223a5b5d2c226c65617365223a6e756c6c2c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c2266697273745f736571223a37392c226c6173745f736571223a38302c22656e6465645f736571223a38307d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs', '\x726566756e642d37363065316562663536666130623030', 85, 'running', '\x7b226964223a22726566756e642d37363065316562663536666130623030222c2275736572223a6e756c6c2c22636f6e766572736174696f6e223a226772617068222c22737461747573223a2272756e6e696e67222c22726561736f6e223a6e756c6c2c227374657073223a302c226661696c65645f7374657073223a302c22636865636b706f696e745f736571223a6e756c6c2c2265666665637473223a5b226f726465722d382d726566756e64225d2c226c65617365223a6e756c6c2c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c2266697273745f736571223a38352c226c6173745f736571223a38362c22656e6465645f736571223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs', '\x6772656574696e67', 98, 'completed', '\x7b226964223a226772656574696e67222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c22737461747573223a22636f6d706c65746564222c22726561736f6e223a6e756c6c2c227374657073223a302c226661696c65645f7374657073223a302c22636865636b706f696e745f736571223a6e756c6c2c2265666665637473223a5b5d2c226c65617365223a6e756c6c2c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c2266697273745f736571223a39382c226c6173745f736571223a3130332c22656e6465645f736571223a3130337d');
INSERT INTO deedlog_views.rows VALUES (36, 'spoken', '\x6b696d', 4, '', '\x5b31325d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs', '\x72', 105, 'running', '\x7b226964223a2272222c2275736572223a226b696d222c22636f6e766572736174696f6e223a2273222c22737461747573223a2272756e6e696e67222c22726561736f6e223a6e756c6c2c227374657073223a302c226661696c65645f7374657073223a302c22636865636b706f696e745f736571223a6e756c6c2c2265666665637473223a5b226f726465722d392d726566756e64225d2c226c65617365223a6e756c6c2c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c2266697273745f736571223a3130352c226c6173745f736571223a3131302c22656e6465645f736571223a6e756c6c7d');
INSERT INTO deedlog_views.rows VALUES (32, 'runs_by_conversation', '\x776f726b', 26, 'ce7611e7481e75f085f6902050b40918', '\x2274616c6b22');
INSERT INTO deedlog_views.rows VALUES (32, 'runs_by_conversation', '\x726566756e642d37363065316562663536666130623030', 85, 'eef93e1d14482804277fca0172464032', '\x22677261706822');
INSERT INTO deedlog_views.rows VALUES (32, 'runs_by_conversation', '\x6772656574696e67', 98, '043a718774c572bd8a25adbeb1bfcd5c', '\x227322');
INSERT INTO deedlog_views.rows VALUES (32, 'runs_by_conversation', '\x72', 105, '043a718774c572bd8a25adbeb1bfcd5c', '\x227322');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d313834322d726566756e64', 34, 'succeeded', '\x7b226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22737563636565646564222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a33342c22617070726f76616c73223a5b7b226964223a2261702d33352d62663164353764653234222c226b6579223a226f726465722d313834322d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c2272756e223a22776f726b222c227265636f7264223a226f726465722d31383432222c22737461747573223a226772616e746564222c22736571223a33352c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a6e756c6c2c22646563696465645f736571223a33367d5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a33372c22737461747573223a22736574746c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2233646337653861653732623036323338363865636631303831363363353537613a31303033303533373a31373938323134323935393037393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a2254696d656f75744572726f723a206e6f20616e73776572227d5d2c227265636569707473223a5b7b226b6579223a226f726465722d313834322d726566756e64222c226964223a2272655f31222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c227265636f7264223a226f726465722d31383432222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c22706572666f726d65645f736571223a33392c22706572666f726d65645f6174223a22323032362d30332d30315430393a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b33342c33352c33362c33372c33382c33395d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d322d726566756e64', 42, 'denied', '\x7b226b6579223a226f726465722d322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d32222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a2264656e696564222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a34322c22617070726f76616c73223a5b7b226964223a2261702d34332d38643064363930336638222c226b6579223a226f726465722d322d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534222c2272756e223a22776f726b222c227265636f7264223a226f726465722d32222c22737461747573223a2264656e696564222c22736571223a34332c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a22546f6f206c617465222c22646563696465645f736571223a34347d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b34322c34332c34345d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d332d726566756e64', 47, 'approved', '\x7b226b6579223a226f726465722d332d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d33222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22617070726f766564222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a34372c22617070726f76616c73223a5b7b226964223a2261702d34382d63333932643630396331222c226b6579223a226f726465722d332d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235222c2272756e223a22776f726b222c227265636f7264223a226f726465722d33222c22737461747573223a226772616e746564222c22736571223a34382c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a6e756c6c2c22646563696465645f736571223a34397d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b34372c34382c34395d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d342d726566756e64', 52, 'failed', '\x7b226b6579223a226f726465722d342d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d34222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a226661696c6564222c22617267756d656e7473223a7b226f72646572223a342c2263656e7473223a35307d2c22646967657374223a2235316135376634616265633233323361396462333236623665643839316266346138636462636637643731393561376131323664663865666333626362623634222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a35322c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a35332c22737461747573223a226661696c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262326664323037666536363763653837616237626633666133613239313065633a31303033303533373a31373938323134323935393739393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a224e6f74506572666f726d65643a206465636c696e6564227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b35322c35332c35345d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d31312d726566756e64', 57, 'failed', '\x7b226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a226661696c6564222c22617267756d656e7473223a7b226f72646572223a31312c2263656e7473223a35307d2c22646967657374223a2234383736613663313834626130376165386633633963316133393133333563373230376534653431306633626636313133343633366330346533343065393438222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a35372c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a35382c22737461747573223a22736574746c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262316433303035653061613630613035383463343262313434383066663639643a31303033303534303a31373938323134323936303037393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a2254696d656f75744572726f72227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b35372c35382c35392c36375d7d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d35', 75, 'pending', '\x7b226964223a226f726465722d35222c22737461747573223a2270656e64696e67222c2265666665637473223a7b226f726465722d352d726566756e64223a7b226b6579223a226f726465722d352d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d35222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22756e6b6e6f776e222c22617267756d656e7473223a7b226f72646572223a352c2263656e7473223a35307d2c22646967657374223a2265386338613530366237633064373434333431633463376135396436666232663031383932616132333237396664613232396433343639316464323861346162222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a37362c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a37372c22737461747573223a22756e6b6e6f776e222c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315431333a30313a30305a222c2270726573656e6365223a2238353532663435643032643566313635366337616438633663643737613262313a31303033303534313a31373938323134323936323935393630353938222c22656e6465645f6174223a22323032362d30332d30315431333a30303a30305a222c226572726f72223a2254696d656f75744572726f72227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b37362c37372c37385d7d7d2c2272657061697273223a302c2266697273745f736571223a37352c226c6173745f736571223a37387d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d372d726566756e64', 63, 'expired', '\x7b226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a2265787069726564222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a36332c22617070726f76616c73223a5b7b226964223a2261702d36342d33653431623364303234222c226b6579223a226f726465722d372d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c2272756e223a22776f726b222c227265636f7264223a226f726465722d37222c22737461747573223a2265787069726564222c22736571223a36342c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a22323032362d30332d30315431303a30303a30305a222c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d2c7b226964223a2261702d36362d63363664343363303439222c226b6579223a226f726465722d372d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c2272756e223a22776f726b222c227265636f7264223a226f726465722d37222c22737461747573223a2265787069726564222c22736571223a36362c227265717565737465645f6174223a22323032362d30332d30315431313a30303a30305a222c22657870697265735f6174223a22323032362d30332d30315431323a30303a30305a222c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b36332c36342c36352c36362c36385d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d31302d726566756e64', 70, 'succeeded', '\x7b226b6579223a226f726465722d31302d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3130222c2272756e223a6e756c6c2c22636f6e766572736174696f6e223a6e756c6c2c2275736572223a6e756c6c2c22737461747573223a22737563636565646564222c22617267756d656e7473223a6e756c6c2c22646967657374223a6e756c6c2c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a302c22617070726f76616c73223a5b5d2c22617474656d707473223a5b5d2c227265636569707473223a5b7b226b6579223a226f726465722d31302d726566756e64222c226964223a2272655f32222c22617267756d656e7473223a7b226f72646572223a31302c2263656e7473223a3130307d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c227265636f7264223a226f726465722d3130222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c22706572666f726d65645f736571223a37302c22706572666f726d65645f6174223a22323032362d30332d30315431333a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b37305d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d352d726566756e64', 76, 'unknown', '\x7b226b6579223a226f726465722d352d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d35222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22756e6b6e6f776e222c22617267756d656e7473223a7b226f72646572223a352c2263656e7473223a35307d2c22646967657374223a2265386338613530366237633064373434333431633463376135396436666232663031383932616132333237396664613232396433343639316464323861346162222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a37362c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a37372c22737461747573223a22756e6b6e6f776e222c22737461727465645f6174223a22323032362d30332d30315431333a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315431333a30313a30305a222c2270726573656e6365223a2238353532663435643032643566313635366337616438633663643737613262313a31303033303534313a31373938323134323936323935393630353938222c22656e6465645f6174223a22323032362d30332d30315431333a30303a30305a222c226572726f72223a2254696d656f75744572726f72227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b37362c37372c37385d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d382d726566756e64', 88, 'awaiting_approval', '\x7b226b6579223a226f726465722d382d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d38222c2272756e223a22726566756e642d37363065316562663536666130623030222c22636f6e766572736174696f6e223a226772617068222c2275736572223a6e756c6c2c22737461747573223a226177616974696e675f617070726f76616c222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a38382c22617070726f76616c73223a5b7b226964223a2261702d38392d36653134653639386137222c226b6579223a226f726465722d382d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964222c2272756e223a22726566756e642d37363065316562663536666130623030222c227265636f7264223a226f726465722d38222c22737461747573223a2277616974696e67222c22736571223a38392c227265717565737465645f6174223a22323032362d30332d30315431333a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b38382c38395d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'effects', '\x6f726465722d392d726566756e64', 112, 'awaiting_approval', '\x7b226b6579223a226f726465722d392d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d39222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c2275736572223a226b696d222c22737461747573223a226177616974696e675f617070726f76616c222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a3131322c22617070726f76616c73223a5b7b226964223a2261702d3131332d38376365316537306332222c226b6579223a226f726465722d392d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237222c2272756e223a2272222c227265636f7264223a226f726465722d39222c22737461747573223a2277616974696e67222c22736571223a3131332c227265717565737465645f6174223a22323032362d30332d30315431333a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b3131322c3131335d7d');
INSERT INTO deedlog_views.rows VALUES (32, 'observed', '\x6772617068', 93, 'observed', '\x7b22636f6e766572736174696f6e223a226772617068222c2263616c6c73223a312c22726573756c7473223a307d');
INSERT INTO deedlog_views.rows VALUES (32, 'observed', '\x73', 108, 'observed', '\x7b22636f6e766572736174696f6e223a2273222c2263616c6c73223a312c22726573756c7473223a307d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d31383432', 33, 'settled', '\x7b226964223a226f726465722d31383432222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d313834322d726566756e64223a7b226b6579223a226f726465722d313834322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d31383432222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22737563636565646564222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a33342c22617070726f76616c73223a5b7b226964223a2261702d33352d62663164353764653234222c226b6579223a226f726465722d313834322d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22646967657374223a2262623439306432363935636165363064613731316630313633343630333833393763626665633963333633636166656239653837303238346635616165656634222c2272756e223a22776f726b222c227265636f7264223a226f726465722d31383432222c22737461747573223a226772616e746564222c22736571223a33352c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a6e756c6c2c22646563696465645f736571223a33367d5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a33372c22737461747573223a22736574746c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2233646337653861653732623036323338363865636631303831363363353537613a31303033303533373a31373938323134323935393037393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a2254696d656f75744572726f723a206e6f20616e73776572227d5d2c227265636569707473223a5b7b226b6579223a226f726465722d313834322d726566756e64222c226964223a2272655f31222c22617267756d656e7473223a7b226f72646572223a313834322c2263656e7473223a343830307d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c227265636f7264223a226f726465722d31383432222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f31222c226b6579223a226f726465722d313834322d726566756e64222c226f72646572223a313834322c2263656e7473223a343830307d2c22706572666f726d65645f736571223a33392c22706572666f726d65645f6174223a22323032362d30332d30315430393a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b33342c33352c33362c33372c33382c33395d7d7d2c2272657061697273223a312c2266697273745f736571223a33332c226c6173745f736571223a37317d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d32', 41, 'settled', '\x7b226964223a226f726465722d32222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d322d726566756e64223a7b226b6579223a226f726465722d322d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d32222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a2264656e696564222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a34322c22617070726f76616c73223a5b7b226964223a2261702d34332d38643064363930336638222c226b6579223a226f726465722d322d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a322c2263656e7473223a343830307d2c22646967657374223a2238346239393236663234373362323335636138396563653537346233316463323631366239646338376261643965383034616164306230316365393839616534222c2272756e223a22776f726b222c227265636f7264223a226f726465722d32222c22737461747573223a2264656e696564222c22736571223a34332c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a22546f6f206c617465222c22646563696465645f736571223a34347d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b34322c34332c34345d7d7d2c2272657061697273223a302c2266697273745f736571223a34312c226c6173745f736571223a34347d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d33', 46, 'pending', '\x7b226964223a226f726465722d33222c22737461747573223a2270656e64696e67222c2265666665637473223a7b226f726465722d332d726566756e64223a7b226b6579223a226f726465722d332d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d33222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a22617070726f766564222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a34372c22617070726f76616c73223a5b7b226964223a2261702d34382d63333932643630396331222c226b6579223a226f726465722d332d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a332c2263656e7473223a343830307d2c22646967657374223a2234386664663132363766643163306461643832656337623139663933343963663030386634656562333937373461323237383638353934353038613364366235222c2272756e223a22776f726b222c227265636f7264223a226f726465722d33222c22737461747573223a226772616e746564222c22736571223a34382c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a227265766965776572222c22726561736f6e223a6e756c6c2c22646563696465645f736571223a34397d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b34372c34382c34395d7d7d2c2272657061697273223a302c2266697273745f736571223a34362c226c6173745f736571223a34397d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d34', 51, 'settled', '\x7b226964223a226f726465722d34222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d342d726566756e64223a7b226b6579223a226f726465722d342d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d34222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a226661696c6564222c22617267756d656e7473223a7b226f72646572223a342c2263656e7473223a35307d2c22646967657374223a2235316135376634616265633233323361396462333236623665643839316266346138636462636637643731393561376131323664663865666333626362623634222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a35322c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a35332c22737461747573223a226661696c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262326664323037666536363763653837616237626633666133613239313065633a31303033303533373a31373938323134323935393739393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a224e6f74506572666f726d65643a206465636c696e6564227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b35322c35332c35345d7d7d2c2272657061697273223a302c2266697273745f736571223a35312c226c6173745f736571223a35347d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d3131', 56, 'settled', '\x7b226964223a226f726465722d3131222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d31312d726566756e64223a7b226b6579223a226f726465722d31312d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3131222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a226661696c6564222c22617267756d656e7473223a7b226f72646572223a31312c2263656e7473223a35307d2c22646967657374223a2234383736613663313834626130376165386633633963316133393133333563373230376534653431306633626636313133343633366330346533343065393438222c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a35372c22617070726f76616c73223a5b5d2c22617474656d707473223a5b7b226e756d626572223a312c22736571223a35382c22737461747573223a22736574746c6564222c22737461727465645f6174223a22323032362d30332d30315430393a30303a30305a222c226c656173655f756e74696c223a22323032362d30332d30315430393a30313a30305a222c2270726573656e6365223a2262316433303035653061613630613035383463343262313434383066663639643a31303033303534303a31373938323134323936303037393630353938222c22656e6465645f6174223a22323032362d30332d30315430393a30303a30305a222c226572726f72223a2254696d656f75744572726f72227d5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b35372c35382c35392c36375d7d7d2c2272657061697273223a302c2266697273745f736571223a35362c226c6173745f736571223a36377d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d37', 62, 'settled', '\x7b226964223a226f726465722d37222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d372d726566756e64223a7b226b6579223a226f726465722d372d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d37222c2272756e223a22776f726b222c22636f6e766572736174696f6e223a2274616c6b222c2275736572223a226b696d222c22737461747573223a2265787069726564222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a36332c22617070726f76616c73223a5b7b226964223a2261702d36342d33653431623364303234222c226b6579223a226f726465722d372d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c2272756e223a22776f726b222c227265636f7264223a226f726465722d37222c22737461747573223a2265787069726564222c22736571223a36342c227265717565737465645f6174223a22323032362d30332d30315430393a30303a30305a222c22657870697265735f6174223a22323032362d30332d30315431303a30303a30305a222c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d2c7b226964223a2261702d36362d63363664343363303439222c226b6579223a226f726465722d372d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a372c2263656e7473223a343830307d2c22646967657374223a2232306361626236623438633738616661663965343337666332306431383065346365616266313235646163363930666362636431626636376535353665373536222c2272756e223a22776f726b222c227265636f7264223a226f726465722d37222c22737461747573223a2265787069726564222c22736571223a36362c227265717565737465645f6174223a22323032362d30332d30315431313a30303a30305a222c22657870697265735f6174223a22323032362d30332d30315431323a30303a30305a222c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b36332c36342c36352c36362c36385d7d7d2c2272657061697273223a302c2266697273745f736571223a36322c226c6173745f736571223a36387d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d3130', 69, 'settled', '\x7b226964223a226f726465722d3130222c22737461747573223a22736574746c6564222c2265666665637473223a7b226f726465722d31302d726566756e64223a7b226b6579223a226f726465722d31302d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d3130222c2272756e223a6e756c6c2c22636f6e766572736174696f6e223a6e756c6c2c2275736572223a6e756c6c2c22737461747573223a22737563636565646564222c22617267756d656e7473223a6e756c6c2c22646967657374223a6e756c6c2c226e656564735f617070726f76616c223a66616c73652c227265717565737465645f736571223a302c22617070726f76616c73223a5b5d2c22617474656d707473223a5b5d2c227265636569707473223a5b7b226b6579223a226f726465722d31302d726566756e64222c226964223a2272655f32222c22617267756d656e7473223a7b226f72646572223a31302c2263656e7473223a3130307d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c227265636f7264223a226f726465722d3130222c22746f6f6c223a6e756c6c7d5d2c22726573756c74223a7b226964223a2272655f32222c226b6579223a226f726465722d31302d726566756e64222c226f72646572223a31302c2263656e7473223a3130307d2c22706572666f726d65645f736571223a37302c22706572666f726d65645f6174223a22323032362d30332d30315431333a30303a30305a222c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b37305d7d7d2c2272657061697273223a312c2266697273745f736571223a36392c226c6173745f736571223a37327d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d38', 87, 'pending', '\x7b226964223a226f726465722d38222c22737461747573223a2270656e64696e67222c2265666665637473223a7b226f726465722d382d726566756e64223a7b226b6579223a226f726465722d382d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d38222c2272756e223a22726566756e642d37363065316562663536666130623030222c22636f6e766572736174696f6e223a226772617068222c2275736572223a6e756c6c2c22737461747573223a226177616974696e675f617070726f76616c222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a38382c22617070726f76616c73223a5b7b226964223a2261702d38392d36653134653639386137222c226b6579223a226f726465722d382d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a382c2263656e7473223a38307d2c22646967657374223a2238353061616634343337363533383034653561303164336664363934613863393535663033623061313336643034383034366163343732393062376433383964222c2272756e223a22726566756e642d37363065316562663536666130623030222c227265636f7264223a226f726465722d38222c22737461747573223a2277616974696e67222c22736571223a38392c227265717565737465645f6174223a22323032362d30332d30315431333a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b38382c38395d7d7d2c2272657061697273223a302c2266697273745f736571223a38372c226c6173745f736571223a38397d');
INSERT INTO deedlog_views.rows VALUES (34, 'records', '\x6f726465722d39', 111, 'pending', '\x7b226964223a226f726465722d39222c22737461747573223a2270656e64696e67222c2265666665637473223a7b226f726465722d392d726566756e64223a7b226b6579223a226f726465722d392d726566756e64222c2270726f7669646572223a2262696c6c696e67222c22746f6f6c223a22726566756e64222c227265636f7264223a226f726465722d39222c2272756e223a2272222c22636f6e766572736174696f6e223a2273222c2275736572223a226b696d222c22737461747573223a226177616974696e675f617070726f76616c222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237222c226e656564735f617070726f76616c223a747275652c227265717565737465645f736571223a3131322c22617070726f76616c73223a5b7b226964223a2261702d3131332d38376365316537306332222c226b6579223a226f726465722d392d726566756e64222c22746f6f6c223a22726566756e64222c22617267756d656e7473223a7b226f72646572223a392c2263656e7473223a39307d2c22646967657374223a2239643232626233613965643734623335383731323037666336313833666433366363363963326334666437323939326637396262663030623338336233386237222c2272756e223a2272222c227265636f7264223a226f726465722d39222c22737461747573223a2277616974696e67222c22736571223a3131332c227265717565737465645f6174223a22323032362d30332d30315431333a30303a30305a222c22657870697265735f6174223a6e756c6c2c226279223a6e756c6c2c22726561736f6e223a6e756c6c2c22646563696465645f736571223a6e756c6c7d5d2c22617474656d707473223a5b5d2c227265636569707473223a5b5d2c22726573756c74223a6e756c6c2c22706572666f726d65645f736571223a6e756c6c2c22706572666f726d65645f6174223a6e756c6c2c2269735f68656c64223a66616c73652c2272656c65617365645f736571223a302c2273657173223a5b3131322c3131335d7d7d2c2272657061697273223a302c2266697273745f736571223a3131312c226c6173745f736571223a3131337d');


--
-- Data for Name: search_documents; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--

INSERT INTO deedlog_views.search_documents VALUES (3, 2, '\xfa617e01914997580053caed0ffac2cd', '\x3f35ee2148b0f7c377e3447a952ea990', 1, 1772355600000000, 0, 1, '\x05a083ebd82d02290aa8b1fd1346e9c1d015da00521a8ead59afe74795eb60fc6d195d837be2914d8478', '''02290aa8b1fdfa617e019149'' ''05a083ebd82dfa617e019149'' ''1346e9c1d015fa617e019149'' ''59afe74795ebfa617e019149'' ''60fc6d195d83fa617e019149'' ''7be2914d8478fa617e019149'' ''da00521a8eadfa617e019149''');
INSERT INTO deedlog_views.search_documents VALUES (3, 4, '\x539a9199935a52dd3c26f58a787e5b49', '\x1b3900ed411a1851359fb7ba68656e95', 1, 1772355600000000, 16, 3, '\x9041db4957cbfbec16f9a1f3f32ced2ae8bc4415fd01e3436ffc4147b9e059afe74795eb60fc6d195d837be2914d8478', '''4415fd01e343539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6ffc4147b9e0539a9199935a'' ''7be2914d8478539a9199935a'' ''9041db4957cb539a9199935a'' ''f32ced2ae8bc539a9199935a'' ''fbec16f9a1f3539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 5, '\x539a9199935a52dd3c26f58a787e5b49', '\x1b3900ed411a1851359fb7ba68656e95', 2, 1772355600000000, 0, 2, '\x9699fc545e6090d4b98edd9459afe74795eb60fc6d195d837be2914d8478', '''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''90d4b98edd94539a9199935a'' ''9699fc545e60539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 7, '\x539a9199935a52dd3c26f58a787e5b49', '\x1b3900ed411a1851359fb7ba68656e95', 3, 1772355600000000, 0, 3, '\x258dbf9408a509c210b8253e258dbf9408a5ce2f2da79c76338142fa61ca16030555a6e259afe74795eb60fc6d195d837be2914d8478', '''09c210b8253e539a9199935a'' ''16030555a6e2539a9199935a'' ''258dbf9408a5539a9199935a'' ''338142fa61ca539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''ce2f2da79c76539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 13, '\x539a9199935a52dd3c26f58a787e5b49', '\x1b3900ed411a1851359fb7ba68656e95', 4, 1772355600000000, 0, 0, '\x2078fc0c2cfdbf9bec4e6c9a59afe74795eb60fc6d195d837be2914d8478', '''2078fc0c2cfd539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''bf9bec4e6c9a539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 16, '\x539a9199935a52dd3c26f58a787e5b49', '\x453db97678a53750f4210327ad3082e6', 1, 1772355600000000, 0, 1, '\x81584d94ac47d3d370c75fe5bf9bec4e6c9af104bd68fa950840cfb8969f59afe74795eb60fc6d195d837be2914d8478', '''0840cfb8969f539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''81584d94ac47539a9199935a'' ''bf9bec4e6c9a539a9199935a'' ''d3d370c75fe5539a9199935a'' ''f104bd68fa95539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 20, '\x539a9199935a52dd3c26f58a787e5b49', '\x1b3900ed411a1851359fb7ba68656e95', NULL, 1772355600000000, 40, 3, '\x852760e603aa56a9c77b5c0c4234dd42789957a220f432d2d46708ac88b749ee10c287f1c7de5d73f0e52078fc0c2cfd259be4f846b859afe74795eb60fc6d195d837be2914d8478', '''2078fc0c2cfd539a9199935a'' ''259be4f846b8539a9199935a'' ''4234dd427899539a9199935a'' ''49ee10c287f1539a9199935a'' ''56a9c77b5c0c539a9199935a'' ''57a220f432d2539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''852760e603aa539a9199935a'' ''c7de5d73f0e5539a9199935a'' ''d46708ac88b7539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 21, '\x539a9199935a52dd3c26f58a787e5b49', '\x', NULL, 1772355600000000, 40, 3, '\x852760e603aa56a9c77b5c0cf6220c2fa08757a220f432d2d46708ac88b7a99597e87e27c7de5d73f0e52078fc0c2cfd259be4f846b859afe74795eb60fc6d195d837be2914d8478', '''2078fc0c2cfd539a9199935a'' ''259be4f846b8539a9199935a'' ''56a9c77b5c0c539a9199935a'' ''57a220f432d2539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''852760e603aa539a9199935a'' ''a99597e87e27539a9199935a'' ''c7de5d73f0e5539a9199935a'' ''d46708ac88b7539a9199935a'' ''f6220c2fa087539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 23, '\x539a9199935a52dd3c26f58a787e5b49', '\x', NULL, 1772355600000000, 0, 3, '\x826fd905451ef23ff5d6a7639db3c6282392acd9cad4e751259be4f846b859afe74795eb60fc6d195d837be2914d8478', '''259be4f846b8539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''826fd905451e539a9199935a'' ''9db3c6282392539a9199935a'' ''acd9cad4e751539a9199935a'' ''f23ff5d6a763539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 90, '\x539a9199935a52dd3c26f58a787e5b49', '\x24252ed88a371c09d8db5e27340f1c9c', 1, 1772370000000000, 16, 3, '\x722286b8ee6ffbec16f9a1f3ef5da7f16e6f837e3a37166f6ffc4147b9e059afe74795eb60fc6d195d837be2914d8478', '''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6ffc4147b9e0539a9199935a'' ''722286b8ee6f539a9199935a'' ''7be2914d8478539a9199935a'' ''837e3a37166f539a9199935a'' ''ef5da7f16e6f539a9199935a'' ''fbec16f9a1f3539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 93, '\x539a9199935a52dd3c26f58a787e5b49', '\x24252ed88a371c09d8db5e27340f1c9c', 2, 1772370000000000, 16, 5, '\x722286b8ee6ffbec16f9a1f3ef5da7f16e6fca561b97d4f2791d81561670837e3a37166f6ffc4147b9e0d22c1ecaccfb59afe74795eb60fc6d195d837be2914d8478', '''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6ffc4147b9e0539a9199935a'' ''722286b8ee6f539a9199935a'' ''791d81561670539a9199935a'' ''7be2914d8478539a9199935a'' ''837e3a37166f539a9199935a'' ''ca561b97d4f2539a9199935a'' ''d22c1ecaccfb539a9199935a'' ''ef5da7f16e6f539a9199935a'' ''fbec16f9a1f3539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 100, '\x539a9199935a52dd3c26f58a787e5b49', '\x5b65d8b536a2eddd15b9c63e0d1ea618', 1, 1772370000000000, 0, 1, '\x207dd4b81c7959afe74795eb60fc6d195d837be2914d8478', '''207dd4b81c79539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 101, '\x539a9199935a52dd3c26f58a787e5b49', '\x5b65d8b536a2eddd15b9c63e0d1ea618', 2, 1772370000000000, 0, 1, '\x1f84b622ce036a5b6d38029259afe74795eb60fc6d195d837be2914d8478', '''1f84b622ce03539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6a5b6d380292539a9199935a'' ''7be2914d8478539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 107, '\x539a9199935a52dd3c26f58a787e5b49', '\x5b65d8b536a2eddd15b9c63e0d1ea618', 3, 1772370000000000, 16, 3, '\x722286b8ee6ffbec16f9a1f32a5120a2fc9d837e3a37166f6ffc4147b9e059afe74795eb60fc6d195d837be2914d8478', '''2a5120a2fc9d539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6ffc4147b9e0539a9199935a'' ''722286b8ee6f539a9199935a'' ''7be2914d8478539a9199935a'' ''837e3a37166f539a9199935a'' ''fbec16f9a1f3539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 108, '\x539a9199935a52dd3c26f58a787e5b49', '\x5b65d8b536a2eddd15b9c63e0d1ea618', 4, 1772370000000000, 16, 6, '\x722286b8ee6f722286b8ee6ffbec16f9a1f32a5120a2fc9dca561b97d4f21797f159e147837e3a37166f6ffc4147b9e0d22c1ecaccfb4ac7b007230d59afe74795eb60fc6d195d837be2914d8478', '''1797f159e147539a9199935a'' ''2a5120a2fc9d539a9199935a'' ''4ac7b007230d539a9199935a'' ''59afe74795eb539a9199935a'' ''60fc6d195d83539a9199935a'' ''6ffc4147b9e0539a9199935a'' ''722286b8ee6f539a9199935a'' ''7be2914d8478539a9199935a'' ''837e3a37166f539a9199935a'' ''ca561b97d4f2539a9199935a'' ''d22c1ecaccfb539a9199935a'' ''fbec16f9a1f3539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 119, '\x539a9199935a52dd3c26f58a787e5b49', '\xb6bba8269ebfd4c71e0f1dd566b818aa', 1, 1772370000000000, 4, 2, '\x9d2f898c9ab95b2e57ce44198e7e75f55b85c22ae2664d9459afe74795eb60fc6d195d837be2914d8478', '''59afe74795eb539a9199935a'' ''5b2e57ce4419539a9199935a'' ''60fc6d195d83539a9199935a'' ''7be2914d8478539a9199935a'' ''8e7e75f55b85539a9199935a'' ''9d2f898c9ab9539a9199935a'' ''c22ae2664d94539a9199935a''');
INSERT INTO deedlog_views.search_documents VALUES (3, 144, '\xfa617e01914997580053caed0ffac2cd', '\x3f35ee2148b0f7c377e3447a952ea990', 2, 1772370000000000, 0, 3, '\x95cb9ec76417f580fa09f068101dd044e708b492a6fbbf5bf7e4ff7fdb1ba9eaa9b3c174edd2133d35acda00521a8ead277e3e51ac0859afe74795eb60fc6d195d837be2914d8478', '''101dd044e708fa617e019149'' ''277e3e51ac08fa617e019149'' ''59afe74795ebfa617e019149'' ''60fc6d195d83fa617e019149'' ''7be2914d8478fa617e019149'' ''95cb9ec76417fa617e019149'' ''a9eaa9b3c174fa617e019149'' ''b492a6fbbf5bfa617e019149'' ''da00521a8eadfa617e019149'' ''edd2133d35acfa617e019149'' ''f580fa09f068fa617e019149'' ''f7e4ff7fdb1bfa617e019149''');


--
-- Data for Name: search_owners; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--

INSERT INTO deedlog_views.search_owners VALUES (3, '\xfa617e01914997580053caed0ffac2cd', 2);
INSERT INTO deedlog_views.search_owners VALUES (3, '\x539a9199935a52dd3c26f58a787e5b49', 15);


--
-- Data for Name: search_state; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--

INSERT INTO deedlog_views.search_state VALUES (3, '\x7b226c61796f7574223a312c22706f6c696379223a7b22736b69705f726f6c6573223a5b22646576656c6f706572222c2273797374656d225d2c22746f6f6c5f6368617273223a3530302c226d61785f6368617273223a35303030307d2c226174223a7b22736571223a3134342c226c696e6b223a22743177453541564947584c6f423255525631746b542b656949565a684239384c554748544b594a347276383d222c226572617375726573223a307d2c22657261736564223a7b22736571223a3134302c226c696e6b223a22467044574a733161796168526141357a354a58756c6a5261555a4571767675743676356e30714d636d34553d222c226572617375726573223a307d2c226572617375726573223a322c226d6f64656c223a6e756c6c2c226f7574616765223a6e756c6c2c227265667573616c223a6e756c6c7d');


--
-- Data for Name: search_vectors; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--



--
-- Data for Name: views; Type: TABLE DATA; Schema: deedlog_views; Owner: -
--

INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (1, 1, 'conversation@1', 1, '\x76cadb7655e517661a638b883980b1a4f5c19671bfc73c297da23c4c5261bac1', 0);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (3, 1, 'execution@1', 1, '\x76cadb7655e517661a638b883980b1a4f5c19671bfc73c297da23c4c5261bac1', 0);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (5, 1, 'business@1', 1, '\x76cadb7655e517661a638b883980b1a4f5c19671bfc73c297da23c4c5261bac1', 0);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (30, 3, 'conversation@1', 144, '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff', 2);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (32, 3, 'execution@1', 144, '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff', 2);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (34, 3, 'business@1', 144, '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff', 2);
INSERT INTO deedlog_views.views OVERRIDING SYSTEM VALUE VALUES (36, 3, 'spoken@1', 144, '\xb75c04e405481972e8076511575b644fe7a221566107df0b5061d3298278aeff', 2);


--
-- Name: tenants_id_seq; Type: SEQUENCE SET; Schema: deedlog; Owner: -
--

SELECT pg_catalog.setval('deedlog.tenants_id_seq', 3, true);


--
-- Name: views_id_seq; Type: SEQUENCE SET; Schema: deedlog_views; Owner: -
--

SELECT pg_catalog.setval('deedlog_views.views_id_seq', 37, true);


--
-- Name: events events_pkey; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.events
    ADD CONSTRAINT events_pkey PRIMARY KEY (tenant, seq);


--
-- Name: format format_pkey; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.format
    ADD CONSTRAINT format_pkey PRIMARY KEY (version);


--
-- Name: guards guards_pkey; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.guards
    ADD CONSTRAINT guards_pkey PRIMARY KEY (tenant, guard);


--
-- Name: heads heads_pkey; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.heads
    ADD CONSTRAINT heads_pkey PRIMARY KEY (tenant);


--
-- Name: tenants tenants_name_key; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.tenants
    ADD CONSTRAINT tenants_name_key UNIQUE (name);


--
-- Name: tenants tenants_pkey; Type: CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.tenants
    ADD CONSTRAINT tenants_pkey PRIMARY KEY (id);


--
-- Name: rows rows_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.rows
    ADD CONSTRAINT rows_pkey PRIMARY KEY (view, tab, key);


--
-- Name: search_documents search_documents_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.search_documents
    ADD CONSTRAINT search_documents_pkey PRIMARY KEY (tenant, seq);


--
-- Name: search_owners search_owners_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.search_owners
    ADD CONSTRAINT search_owners_pkey PRIMARY KEY (tenant, owner);


--
-- Name: search_state search_state_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.search_state
    ADD CONSTRAINT search_state_pkey PRIMARY KEY (tenant);


--
-- Name: search_vectors search_vectors_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.search_vectors
    ADD CONSTRAINT search_vectors_pkey PRIMARY KEY (tenant, seq);


--
-- Name: views views_pkey; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.views
    ADD CONSTRAINT views_pkey PRIMARY KEY (id);


--
-- Name: views views_tenant_slot_key; Type: CONSTRAINT; Schema: deedlog_views; Owner: -
--

ALTER TABLE ONLY deedlog_views.views
    ADD CONSTRAINT views_tenant_slot_key UNIQUE (tenant, slot);


--
-- Name: events_by_key; Type: INDEX; Schema: deedlog; Owner: -
--

CREATE UNIQUE INDEX events_by_key ON deedlog.events USING btree (key_digest, stream, tenant) WHERE (key_digest IS NOT NULL);


--
-- Name: events_by_stream; Type: INDEX; Schema: deedlog; Owner: -
--

CREATE UNIQUE INDEX events_by_stream ON deedlog.events USING btree (stream, version, tenant);


--
-- Name: rows_by_status; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX rows_by_status ON deedlog_views.rows USING btree (view, tab, status, first_seq, key);


--
-- Name: rows_in_order; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX rows_in_order ON deedlog_views.rows USING btree (view, tab, first_seq, key);


--
-- Name: search_documents_by_token; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX search_documents_by_token ON deedlog_views.search_documents USING gin (tokens) WITH (gin_pending_list_limit='128');


--
-- Name: search_documents_in_turn; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX search_documents_in_turn ON deedlog_views.search_documents USING btree (stream, turn);


--
-- Name: search_vectors_by_owner; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX search_vectors_by_owner ON deedlog_views.search_vectors USING btree (owner);


--
-- Name: search_vectors_missing; Type: INDEX; Schema: deedlog_views; Owner: -
--

CREATE INDEX search_vectors_missing ON deedlog_views.search_vectors USING btree (tenant, failures, seq) WHERE (vector IS NULL);


--
-- Name: events events_refuse_change; Type: TRIGGER; Schema: deedlog; Owner: -
--

CREATE TRIGGER events_refuse_change BEFORE DELETE OR UPDATE OR TRUNCATE ON deedlog.events FOR EACH STATEMENT EXECUTE FUNCTION deedlog.refuse();


--
-- Name: heads heads_refuse_delete; Type: TRIGGER; Schema: deedlog; Owner: -
--

CREATE TRIGGER heads_refuse_delete BEFORE DELETE ON deedlog.heads FOR EACH ROW WHEN ((old.seq > 0)) EXECUTE FUNCTION deedlog.refuse();


--
-- Name: heads heads_refuse_rewind; Type: TRIGGER; Schema: deedlog; Owner: -
--

CREATE TRIGGER heads_refuse_rewind AFTER UPDATE ON deedlog.heads FOR EACH ROW WHEN (((new.seq <= old.seq) OR (new.tenant <> old.tenant))) EXECUTE FUNCTION deedlog.refuse();


--
-- Name: heads heads_refuse_truncate; Type: TRIGGER; Schema: deedlog; Owner: -
--

CREATE TRIGGER heads_refuse_truncate BEFORE TRUNCATE ON deedlog.heads FOR EACH STATEMENT EXECUTE FUNCTION deedlog.refuse();


--
-- Name: tenants tenants_refuse_change; Type: TRIGGER; Schema: deedlog; Owner: -
--

CREATE TRIGGER tenants_refuse_change BEFORE UPDATE OR TRUNCATE ON deedlog.tenants FOR EACH STATEMENT EXECUTE FUNCTION deedlog.refuse();


--
-- Name: guards guards_tenant_fkey; Type: FK CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.guards
    ADD CONSTRAINT guards_tenant_fkey FOREIGN KEY (tenant) REFERENCES deedlog.tenants(id) ON DELETE CASCADE;


--
-- Name: heads heads_tenant_fkey; Type: FK CONSTRAINT; Schema: deedlog; Owner: -
--

ALTER TABLE ONLY deedlog.heads
    ADD CONSTRAINT heads_tenant_fkey FOREIGN KEY (tenant) REFERENCES deedlog.tenants(id) ON DELETE CASCADE;


--
-- Name: FUNCTION append(p_tenant integer, p_time_us bigint, p_batches bytea, p_epoch bigint); Type: ACL; Schema: deedlog; Owner: -
--

REVOKE ALL ON FUNCTION deedlog.append(p_tenant integer, p_time_us bigint, p_batches bytea, p_epoch bigint) FROM PUBLIC;


--
-- Name: FUNCTION append_one(p_tenant integer, p_time_us bigint, p_stream bytea, p_type text, p_schema integer, p_key bytea, p_body bytea, p_expected_stream bytea, p_expected_version bigint, OUT o_seq bigint, OUT o_version bigint, OUT watched boolean); Type: ACL; Schema: deedlog; Owner: -
--

REVOKE ALL ON FUNCTION deedlog.append_one(p_tenant integer, p_time_us bigint, p_stream bytea, p_type text, p_schema integer, p_key bytea, p_body bytea, p_expected_stream bytea, p_expected_version bigint, OUT o_seq bigint, OUT o_version bigint, OUT watched boolean) FROM PUBLIC;


--
-- Name: FUNCTION change_bodies(p_tenant integer, p_seq bigint, p_seqs bigint[], p_bodies bytea[]); Type: ACL; Schema: deedlog; Owner: -
--

REVOKE ALL ON FUNCTION deedlog.change_bodies(p_tenant integer, p_seq bigint, p_seqs bigint[], p_bodies bytea[]) FROM PUBLIC;


--
-- Name: FUNCTION count_guard(p_tenant integer, p_guard text, p_seq bigint, p_time_us bigint); Type: ACL; Schema: deedlog; Owner: -
--

REVOKE ALL ON FUNCTION deedlog.count_guard(p_tenant integer, p_guard text, p_seq bigint, p_time_us bigint) FROM PUBLIC;


--
-- Name: FUNCTION create_tenant(p_name text, p_log_id bytea, p_secret bytea); Type: ACL; Schema: deedlog; Owner: -
--

REVOKE ALL ON FUNCTION deedlog.create_tenant(p_name text, p_log_id bytea, p_secret bytea) FROM PUBLIC;


--
-- PostgreSQL database dump complete
--


