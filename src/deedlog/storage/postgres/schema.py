"""Creating and migrating the schemas, safely however many processes start together."""

from importlib.resources import files

from deedlog.events.errors import CorruptLog, NewerFormat, NotAStore, ReadOnly, StoreError
from deedlog.storage.postgres.connection import Address, Connection

# Advisory locks take a class and a tenant. The first class is also spelled out in deedlog.append.
LOCK_WATCHERS = int.from_bytes(b"deed")
LOCK_VIEWS = LOCK_WATCHERS + 1
_LOCK_SCHEMA = LOCK_WATCHERS + 2
LOCK_REWRITE = LOCK_WATCHERS + 3

_OLDEST_SERVER = 14

PROTECTIONS = (
    "events_refuse_change",
    "tenants_refuse_change",
    "heads_refuse_truncate",
    "heads_refuse_rewind",
    "heads_refuse_delete",
)

_DERIVED = {
    "views.sql": {"views", "rows"},
    "search.sql": {"search_state", "search_owners", "search_documents", "search_vectors"},
}
# The tables that an erasure removes rows from. `views` holds only the names of views.
ERASABLE = ["deedlog.events", *sorted(f"deedlog_views.{t}" for each in _DERIVED.values() for t in each - {"views"})]

# The catalogs are queried, since to_regclass may answer from a cache that predates another's commit.
_TABLES = "SELECT relname FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace WHERE nspname = %s"
_MAY_MIGRATE = """SELECT current_setting('transaction_read_only') = 'off'
    AND pg_has_role((SELECT relowner FROM pg_class WHERE oid = 'deedlog.events'::regclass), 'USAGE')"""


def _sql(name: str) -> str:
    return files(__package__).joinpath(name).read_text()


def migrations() -> list[str]:
    """The scripts in order: the first takes an empty schema to format 1, the next to format 2, and so on."""
    return [_sql("log_1.sql"), _sql("log_2.sql")]


def found_format(connection: Connection, address: Address) -> int:
    """The store's format version, or 0 if there is no store yet. Raises if this deedlog cannot use it."""
    tables = {name for (name,) in connection.execute(_TABLES, ("deedlog",))}
    if not tables:
        return 0
    if not tables >= {"format", "tenants", "heads"}:
        raise NotAStore(
            f"The schema deedlog in {address} holds tables that deedlog did not make. It was left as it is."
        )
    found: int = max((version for (version,) in connection.execute("SELECT version FROM deedlog.format")), default=0)
    if found == 0:
        raise CorruptLog(f"The table deedlog.format in {address} has been emptied. Restore it from a copy.")
    if found > len(migrations()):
        raise NewerFormat(
            f"{address} is in format {found}, and this deedlog reads up to format {len(migrations())}. "
            "It was left as it is; upgrade deedlog."
        )
    return found


def migrate(connection: Connection, address: Address) -> None:
    """Bring the schema to the newest format, under a lock and in one transaction, so nothing is left half done."""
    if connection.info.server_version < _OLDEST_SERVER * 10_000:
        raise StoreError(f"deedlog needs PostgreSQL {_OLDEST_SERVER} or later. Nothing was written.")
    with connection.transaction():
        _lock(connection)
        found = found_format(connection, address)
        if 0 < found < len(migrations()) and connection.execute(_MAY_MIGRATE).fetchone() != (True,):
            raise ReadOnly(
                f"{address} is in format {found}, and only its owner can move it to format {len(migrations())}. "
                "Nothing was written; run `deedlog rebuild` once as the owner, or open it with read_only=True."
            )
        _make_schema(connection, "deedlog")
        for version, script in enumerate(migrations()[found:], found + 1):
            connection.execute(script)
            connection.execute("INSERT INTO deedlog.format VALUES (%s)", (version,))
        make_views(connection)


def make_views(connection: Connection) -> None:
    """Create missing view and search tables. Call it inside a transaction. It needs no rights if none is missing."""
    for script, tables in _DERIVED.items():
        if not _has_tables(connection, tables):
            _lock(connection)
            _make_schema(connection, "deedlog_views")
            if not _has_tables(connection, tables):
                # Checkpoints without their rows, or rows without checkpoints, would be wrong views.
                connection.execute(f"DROP TABLE IF EXISTS {', '.join(f'deedlog_views.{name}' for name in tables)}")
                connection.execute(_sql(script))


def _has_tables(connection: Connection, tables: set[str]) -> bool:
    return {name for (name,) in connection.execute(_TABLES, ("deedlog_views",))} >= tables


def make_table(connection: Connection, schema: str, table: str, definition: str) -> None:
    with connection.transaction():
        _lock(connection)
        _make_schema(connection, schema)
        if (table,) not in connection.execute(_TABLES, (schema,)).fetchall():
            connection.execute(definition)


def _lock(connection: Connection) -> None:
    connection.execute("SET LOCAL lock_timeout = '60s'")
    connection.execute("SELECT pg_advisory_xact_lock(%s, 0)", (_LOCK_SCHEMA,))


def _make_schema(connection: Connection, name: str) -> None:
    # IF NOT EXISTS would need the right to create even when an administrator has made the schema.
    if not connection.execute("SELECT 1 FROM pg_namespace WHERE nspname = %s", (name,)).fetchone():
        connection.execute(f"CREATE SCHEMA {name}")
