-- The stored views. Everything here can be dropped, and is folded anew from the log.

CREATE TABLE deedlog_views.views (
    id bigint GENERATED ALWAYS AS IDENTITY PRIMARY KEY,
    tenant integer NOT NULL,
    slot text COLLATE "C" NOT NULL,
    seq bigint NOT NULL,
    link bytea NOT NULL,
    erasures bigint NOT NULL,
    UNIQUE (tenant, slot)
);

CREATE TABLE deedlog_views.rows (
    view bigint NOT NULL,
    tab text COLLATE "C" NOT NULL,
    key bytea NOT NULL,
    first_seq bigint NOT NULL,
    status text COLLATE "C" NOT NULL,
    state bytea NOT NULL,
    PRIMARY KEY (view, tab, key)
) WITH (fillfactor = 80);
-- ANALYZE would keep samples in the catalog, where no erasure reaches them.
ALTER TABLE deedlog_views.rows
    ALTER key SET STATISTICS 0, ALTER state SET STATISTICS 0, ALTER status SET STATISTICS 0;
-- Read by statistics.py.
COMMENT ON COLUMN deedlog_views.rows.status IS 'The catalog holds no samples of this column.';
CREATE INDEX rows_in_order ON deedlog_views.rows (view, tab, first_seq, key);
CREATE INDEX rows_by_status ON deedlog_views.rows (view, tab, status, first_seq, key);
