-- The search index. Everything here can be dropped, and is built anew from the log.

CREATE TABLE deedlog_views.search_state (
    tenant integer PRIMARY KEY,
    state bytea NOT NULL
);

CREATE TABLE deedlog_views.search_owners (
    tenant integer NOT NULL,
    owner bytea NOT NULL,
    documents bigint NOT NULL,
    PRIMARY KEY (tenant, owner)
);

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
    tokens tsvector NOT NULL,
    PRIMARY KEY (tenant, seq)
);
CREATE INDEX search_documents_in_turn ON deedlog_views.search_documents (stream, turn);
-- Every search reads the whole pending list, so it is kept short.
CREATE INDEX search_documents_by_token ON deedlog_views.search_documents USING gin (tokens)
    WITH (gin_pending_list_limit = 128);

-- A plain array, which pgvector compares where it is installed. The table does not depend on it.
CREATE TABLE deedlog_views.search_vectors (
    tenant integer NOT NULL,
    seq bigint NOT NULL,
    owner bytea NOT NULL,
    failures integer NOT NULL,
    vector real[],
    PRIMARY KEY (tenant, seq)
);
CREATE INDEX search_vectors_by_owner ON deedlog_views.search_vectors (owner);
CREATE INDEX search_vectors_missing ON deedlog_views.search_vectors (tenant, failures, seq) WHERE vector IS NULL;

-- Statistics keep samples of a column, where no erasure would reach them.
ALTER TABLE deedlog_views.search_state ALTER state SET STATISTICS 0;
ALTER TABLE deedlog_views.search_owners ALTER owner SET STATISTICS 0;
ALTER TABLE deedlog_views.search_documents ALTER owner SET STATISTICS 0, ALTER stream SET STATISTICS 0,
    ALTER time_us SET STATISTICS 0, ALTER terms SET STATISTICS 0, ALTER tokens SET STATISTICS 0;
ALTER TABLE deedlog_views.search_vectors ALTER owner SET STATISTICS 0, ALTER vector SET STATISTICS 0;
