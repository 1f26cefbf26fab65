"""Replacing a table with a copy of its live rows, while others go on reading and writing it.

The copy is an empty table of the same shape. A trigger repeats each write in it, in the writer's own transaction, while
the older rows are copied a few pages at a time. Then the two are swapped, and the old files go with every dead row. How
far the work has got is in the copy's comment, so any process can take the next step.
"""

from typing import Any

import msgspec
from msgspec import Struct
from msgspec.structs import replace
from psycopg import sql

from deedlog.events.errors import StoreError
from deedlog.storage.postgres.connection import Connection

SUFFIX = "_rewrite"

# Queries about the table, which is the parameter `old`, and about its copy, `new`.
_PRIMARY_KEY = "SELECT conkey FROM pg_constraint WHERE conrelid = %(old)s::regclass AND contype = 'p'"
_COLUMNS = f"""SELECT attname::text, attnum = ANY(({_PRIMARY_KEY})::smallint[]) FROM pg_attribute
    WHERE attrelid = %(old)s::regclass AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
# It changes if the table is altered, emptied or rewritten by someone else, or loses the trigger.
_SHAPE = f"""SELECT md5(concat(relfilenode, relnatts, relchecks,
        ARRAY(SELECT indexrelid FROM pg_index WHERE indrelid = c.oid ORDER BY 1))),
    EXISTS (SELECT FROM pg_trigger WHERE tgrelid = c.oid AND tgname = 'mirror{SUFFIX}' AND tgenabled = 'A'),
    to_regclass(%(new)s) IS NOT NULL, obj_description(to_regclass(%(new)s), 'pg_class')
    FROM pg_class c WHERE oid = %(old)s::regclass"""
_OBSTACLE = f"""SELECT reason FROM pg_class c, LATERAL (VALUES
    ('it has no primary key', NOT EXISTS ({_PRIMARY_KEY})),
    ('it is in a publication', c.oid IN (SELECT format('%%I.%%I', schemaname, tablename)::regclass
        FROM pg_publication_tables WHERE schemaname = relnamespace::regnamespace::text)),
    ('a view, a function or a policy refers to it', relrowsecurity OR EXISTS (SELECT FROM pg_depend
        WHERE refobjid = c.oid AND classid IN ('pg_rewrite'::regclass, 'pg_proc'::regclass, 'pg_policy'::regclass))),
    ('it has a foreign key', EXISTS (SELECT FROM pg_constraint WHERE contype = 'f' AND c.oid IN (conrelid, confrelid))),
    ('it has been given a replica identity, or a column with its own grants or values', relreplident <> 'd' OR EXISTS (
        SELECT FROM pg_attribute WHERE attrelid = c.oid
        AND (attacl IS NOT NULL OR attidentity <> '' OR attgenerated <> '' OR atthasdef)))
    ) AS found (reason, applies) WHERE c.oid = %(old)s::regclass AND applies"""
_BLOCKS = "SELECT pg_relation_size(%(old)s::regclass) / current_setting('block_size')::bigint"
# The transactions of this database that have a snapshot. Automatic vacuums have no user.
_READERS = """SELECT virtualxid FROM pg_locks JOIN pg_stat_activity USING (pid)
    WHERE virtualxid = virtualtransaction AND datname = current_database() AND backend_xmin IS NOT NULL
    AND usesysid IS NOT NULL AND pid <> pg_backend_pid()"""
_HAS_OLD_READERS = """SELECT EXISTS (SELECT FROM pg_locks WHERE virtualxid = ANY(%(readers)s))
    OR EXISTS (SELECT FROM pg_stat_replication WHERE age(backend_xmin) > age(%(xid)s::xid))
    OR EXISTS (SELECT FROM pg_replication_slots WHERE active AND age(xmin) > age(%(xid)s::xid))"""

# These give statements, for what LIKE does not copy.
_CREATE = """SELECT format('CREATE TABLE %%s (LIKE %%s INCLUDING ALL)', %(new)s::text, %(old)s::text)
        || coalesce(' WITH (' || array_to_string(reloptions, ', ') || ')', '')
        || coalesce(' TABLESPACE ' || (SELECT quote_ident(spcname) FROM pg_tablespace WHERE oid = reltablespace), '')
    FROM pg_class WHERE oid = %(old)s::regclass"""
_SAMPLING = """SELECT format('ALTER TABLE %%s ALTER %%I SET STATISTICS %%s', %(new)s::text, attname, attstattarget)
    FROM pg_attribute WHERE attrelid = %(old)s::regclass AND attnum > 0 AND NOT attisdropped AND attstattarget >= 0"""
_GRANTEE = "CASE grantee WHEN 0 THEN 'PUBLIC' ELSE grantee::regrole::text END"
_REVOKES = f"""SELECT DISTINCT format('REVOKE ALL ON %%s FROM %%s CASCADE', %(new)s::text, {_GRANTEE})
    FROM pg_class, aclexplode(relacl) WHERE oid = %(new)s::regclass AND grantee <> relowner"""
_GRANTS = f"""SELECT format('GRANT %%s ON %%s TO %%s', privilege_type, %(new)s::text, {_GRANTEE})
        || CASE WHEN is_grantable THEN ' WITH GRANT OPTION' ELSE '' END
    FROM pg_class, aclexplode(relacl) WHERE oid = %(old)s::regclass AND grantee <> relowner"""
_COMMENTS = """
    SELECT format('COMMENT ON TABLE %%s IS %%L', %(new)s::text, obj_description(%(old)s::regclass, 'pg_class'))
    UNION ALL
    SELECT format('COMMENT ON COLUMN %%s.%%I IS %%L', %(new)s::text, attname, col_description(attrelid, attnum))
    FROM pg_attribute WHERE attrelid = %(old)s::regclass AND attnum > 0 AND NOT attisdropped"""
_INDEX_NAMES = """WITH found AS (
        SELECT indrelid, indexrelid, relname, indisunique, keys,
            row_number() OVER (PARTITION BY indrelid, indisunique, keys ORDER BY indisprimary) AS number
        FROM pg_index JOIN pg_class c ON c.oid = indexrelid,
            substring(pg_get_indexdef(indexrelid) FROM ' USING .*') keys
        WHERE indrelid IN (%(old)s::regclass, %(new)s::regclass))
    SELECT format('ALTER INDEX %%s RENAME TO %%I', copied.indexrelid::regclass, original.relname)
    FROM found original JOIN found copied USING (indisunique, keys, number)
    WHERE original.indrelid = %(old)s::regclass AND copied.indrelid = %(new)s::regclass"""
_TRIGGERS = f"""SELECT pg_get_triggerdef(oid) || format('; ALTER TABLE %%s %%s TRIGGER %%I', %(old)s::text,
        CASE tgenabled WHEN 'O' THEN 'ENABLE' WHEN 'A' THEN 'ENABLE ALWAYS' WHEN 'R' THEN 'ENABLE REPLICA'
        ELSE 'DISABLE' END, tgname)
    FROM pg_trigger WHERE tgrelid = %(old)s::regclass AND NOT tgisinternal AND tgname <> 'mirror{SUFFIX}'"""

# An upsert always goes by the primary key, whatever the planner thinks of a new table. And in a transaction that cannot
# see the copied row it fails, where a DELETE would leave that row behind.
# FROM sees to it that whoever drops the copy drops the trigger.
_MIRROR = f"""CREATE FUNCTION {{new}}() RETURNS trigger LANGUAGE plpgsql SECURITY DEFINER
    SET search_path = pg_catalog, pg_temp SET enable_seqscan = off AS $$
    DECLARE place tid;
    BEGIN
        IF TG_OP = 'DELETE' OR (TG_OP = 'UPDATE' AND ROW({{old_key}}) <> ROW({{new_key}})) THEN
            INSERT INTO {{new}} VALUES ({{old_row}}) ON CONFLICT ({{key}}) DO UPDATE SET {{all}}
                RETURNING ctid INTO place;
            DELETE FROM {{new}} WHERE ctid = place;
        END IF;
        IF TG_OP <> 'DELETE' THEN
            INSERT INTO {{new}} VALUES ({{new_row}}) ON CONFLICT ({{key}}) DO UPDATE SET {{all}};
        END IF;
        RETURN NULL;
    END $$;
    REVOKE ALL ON FUNCTION {{new}} FROM PUBLIC;
    CREATE CONSTRAINT TRIGGER mirror{SUFFIX} AFTER INSERT OR UPDATE OR DELETE ON {{old}} FROM {{new}}
        FOR EACH ROW EXECUTE FUNCTION {{new}}();
    ALTER TABLE {{old}} ENABLE ALWAYS TRIGGER mirror{SUFFIX}"""

# Everyone queues behind a lock that is waited for. These limits keep a whole step under half a second.
BRIEFLY = "SET LOCAL lock_timeout = '100ms'; SET LOCAL statement_timeout = '300ms'"
PATIENTLY = "SET LOCAL lock_timeout = '100ms'; SET LOCAL statement_timeout = '1h'"

Mark = tuple[int, int, int]


class CopyState(Struct, frozen=True, kw_only=True):
    """How far a copy has got. `marks` are the caller's record of which removals came before it began.

    `readers` are the transactions whose snapshots are older than the finished copy, which was at `xid`.
    """

    shape: str
    marks: list[Mark]
    blocks: int | None = None
    next_block: int = 0
    readers: list[str] | None = None
    xid: str = ""


def exclusively(table: str) -> str:
    """Statements that lock a table against everyone, or soon give up.

    The first lock holds up no reader or writer. Waiting for it for over a second makes an automatic vacuum give way.
    """
    return f"""SET LOCAL lock_timeout = '2s'; SET LOCAL statement_timeout = '3s';
        LOCK {table} IN SHARE UPDATE EXCLUSIVE MODE; {BRIEFLY}; LOCK {table}"""


def obstacle(connection: Connection, table: str) -> str | None:
    """Why the table cannot be swapped for a copy, if someone has attached to it what a copy would lack."""
    return next((reason for (reason,) in connection.execute(_OBSTACLE, {"old": table}, prepare=False)), None)


class TableCopy:
    """Plans the next step of a table's copy, inside a transaction. `table` is a name that needs no quotes.

    Each method gives statements to send in one go with the COMMIT, so that no lock is held while the client thinks.
    """

    def __init__(self, connection: Connection, table: str) -> None:
        self._connection, self._old, self._new = connection, table, table + SUFFIX
        self._shape, has_trigger, self.exists, comment = self._rows(_SHAPE)[0]
        try:
            state = msgspec.json.decode(comment or "", type=CopyState)
        except msgspec.DecodeError:
            state = None
        # None if there is no copy, or it has to be thrown away.
        self.state = state if state and has_trigger and state.shape == self._shape else None

    def begin(self, marks: list[Mark]) -> list[str]:
        columns = [(sql.Identifier(name).as_string(self._connection), is_key) for name, is_key in self._rows(_COLUMNS)]
        row, key = [name for name, _ in columns], [name for name, is_key in columns if is_key]
        lists = {
            f"{side}_{part}": ", ".join(f"{side}.{name}" for name in names)
            for side in ("old", "new")
            for part, names in (("row", row), ("key", key))
        }
        assignments = ", ".join(f"{name} = excluded.{name}" for name in row)
        return [
            f"DROP FUNCTION IF EXISTS {self._new} CASCADE",
            *self._statements(_CREATE, _SAMPLING),
            self._note(CopyState(shape=self._shape, marks=marks)),
            exclusively(self._old),
            _MIRROR.format(old=self._old, new=self._new, key=", ".join(key), all=assignments, **lists),
        ]

    def discard(self) -> list[str]:
        return [exclusively(self._old), f"DROP FUNCTION IF EXISTS {self._new} CASCADE", f"DROP TABLE {self._new}"]

    def copy_pages(self, state: CopyState, count: int) -> list[str]:
        """Rows in later pages than the table had once the trigger was there have been copied by the trigger."""
        blocks = self._rows(_BLOCKS)[0][0] if state.blocks is None else state.blocks
        first, end = state.next_block, min(state.next_block + count, blocks)
        # FOR SHARE makes whoever changes one of these rows wait, so that their trigger finds its copy.
        pages = f"SELECT * FROM {self._old} WHERE ctid >= '({first},0)' AND ctid < '({end},0)' FOR SHARE"
        return [
            BRIEFLY if count > 1 else PATIENTLY,  # One page can refer to very large bodies.
            f"INSERT INTO {self._new} {pages} ON CONFLICT DO NOTHING",
            self._note(replace(state, blocks=blocks, next_block=end)),
        ]

    def check(self, state: CopyState) -> list[str]:
        """Count the rows of both in one snapshot, and note whose snapshots would miss rows in the copy."""
        self._connection.execute(f"{PATIENTLY}; ANALYZE {self._new}", prepare=False)
        if not self._rows(f"SELECT (SELECT count(*) FROM {self._old}) = (SELECT count(*) FROM {self._new})")[0][0]:
            self._connection.execute("; ".join([*self.discard(), "COMMIT"]), prepare=False)
            raise StoreError(f"The copy of {self._old} did not match it, and was thrown away. The table is as it was.")
        readers, xid = [each for (each,) in self._rows(_READERS)], self._rows("SELECT pg_current_xact_id()::xid::text")
        return [self._note(replace(state, readers=readers, xid=xid[0][0]))]

    def has_old_readers(self, state: CopyState) -> bool:
        return bool(self._rows(_HAS_OLD_READERS, readers=state.readers, xid=state.xid)[0][0])

    def swap(self) -> list[str]:
        # The shape is compared again under the lock, in case it has changed since this step began.
        shape = sql.SQL(_SHAPE.replace("%(old)s", "{0}").replace("%(new)s", "{1}")).format(self._old, self._new)
        unchanged = f"SELECT 1 / count(*) FROM ({shape.as_string(self._connection)}) AS s (shape, has_trigger)"
        return [
            *self._statements(_REVOKES, _GRANTS, _SAMPLING, _COMMENTS),
            exclusively(self._old),
            f"{unchanged} WHERE shape = '{self._shape}' AND has_trigger",
            f"DROP TABLE {self._old}; DROP FUNCTION {self._new}",
            f"ALTER TABLE {self._new} RENAME TO {self._old.partition('.')[2]}",
            *self._statements(_INDEX_NAMES, _TRIGGERS),
        ]

    def _note(self, state: CopyState) -> str:
        comment = sql.Literal(msgspec.json.encode(state).decode()).as_string(self._connection)
        return f"COMMENT ON TABLE {self._new} IS {comment}"

    def _statements(self, *queries: str) -> list[str]:
        return [statement for query in queries for (statement,) in self._rows(query)]

    def _rows(self, query: str, **parameters: object) -> list[Any]:
        names = {"old": self._old, "new": self._new}
        return self._connection.execute(query, names | parameters, prepare=False).fetchall()
