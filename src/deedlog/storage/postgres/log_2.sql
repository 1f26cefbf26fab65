-- From format 1 to format 2. Part of the stored format: see docs/reference/format.md.

-- By log and not by tenant, so that a restore, which replaces the tenant, keeps the keys.
-- A policy instead of a grant, so that roles need no new one and an auditor's "all tables" does not include it.
CREATE TABLE deedlog.keys (
    log_id bytea NOT NULL,
    key text NOT NULL,
    made timestamptz NOT NULL DEFAULT clock_timestamp(),
    PRIMARY KEY (log_id, key)
);
ALTER TABLE deedlog.keys ALTER key SET STATISTICS 0, ENABLE ROW LEVEL SECURITY;
CREATE POLICY writers ON deedlog.keys
    USING (has_function_privilege('deedlog.append(integer, bigint, bytea, bigint)', 'EXECUTE'));
GRANT SELECT, INSERT ON deedlog.keys TO PUBLIC;

-- A process of release 0.1 that still has the store open would ignore pauses, caps and second approvers. So it may
-- only record how a call that it had begun has ended. Later writers name their format in the setting deedlog.format.
CREATE FUNCTION deedlog.refuse_format_1() RETURNS trigger LANGUAGE plpgsql AS $$
BEGIN
    IF EXISTS (
        SELECT FROM deedlog.events WHERE tenant = NEW.tenant AND seq > OLD.seq
        AND type NOT IN ('attempt.succeeded', 'attempt.failed', 'attempt.unknown')
    ) THEN
        RAISE EXCEPTION 'a later deedlog has moved it to format 2; upgrade deedlog and restart this process';
    END IF;
    RETURN NULL;
END $$;
DO $$ BEGIN
    IF EXISTS (SELECT FROM deedlog.tenants) THEN  -- Nobody has a new store open.
        CREATE TRIGGER heads_refuse_format_1 AFTER UPDATE ON deedlog.heads FOR EACH ROW
            WHEN (coalesce(current_setting('deedlog.format', true), '') = '') EXECUTE FUNCTION deedlog.refuse_format_1();
    END IF;
END $$;
