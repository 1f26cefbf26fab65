"""The log's tables. Part of the stored format: see docs/reference/format.md."""

import apsw

from deedlog.events.envelope import FORMAT_VERSION, Identity
from deedlog.events.errors import CorruptLog, NewerFormat, NotAStore
from deedlog.storage.sqlite import database

APPLICATION_ID = int.from_bytes(b"deed")

COLUMNS = "seq, epoch, ends_batch, stream, version, type, schema, time_us, key_digest, body_digest, link, body"

_REFUSE = "BEGIN SELECT RAISE(ABORT, 'deedlog history cannot be changed'); END"


def _envelope(row: str) -> str:
    return ", ".join(f"{row}.{column}" for column in COLUMNS.split(", ")[:-1])


_OBJECTS = {
    "log": """CREATE TABLE log (
        only_row INTEGER PRIMARY KEY CHECK (only_row = 1),
        tenant TEXT NOT NULL,
        log_id BLOB NOT NULL,
        secret BLOB NOT NULL)""",
    "events": """CREATE TABLE events (
        seq INTEGER PRIMARY KEY,
        epoch INTEGER NOT NULL,
        ends_batch INTEGER NOT NULL,
        stream BLOB NOT NULL,
        version INTEGER NOT NULL,
        type TEXT NOT NULL,
        schema INTEGER NOT NULL,
        time_us INTEGER NOT NULL,
        key_digest BLOB,
        body_digest BLOB NOT NULL,
        link BLOB NOT NULL,
        body BLOB)""",
    "events_by_stream": "CREATE UNIQUE INDEX events_by_stream ON events (stream, version)",
    "events_by_key": "CREATE UNIQUE INDEX events_by_key ON events (stream, key_digest) WHERE key_digest IS NOT NULL",
    "guards": """CREATE TABLE guards (
        guard TEXT PRIMARY KEY,
        count INTEGER NOT NULL,
        last_seq INTEGER NOT NULL,
        last_time_us INTEGER NOT NULL) WITHOUT ROWID""",
    # It holds a row only inside a transaction that removes bodies or puts them back.
    "amending": "CREATE TABLE amending (only_row INTEGER PRIMARY KEY)",
    "events_refuse_update": f"""CREATE TRIGGER events_refuse_update BEFORE UPDATE ON events
        WHEN NOT EXISTS (SELECT 1 FROM amending) OR ({_envelope("NEW")}) IS NOT ({_envelope("OLD")})
        {_REFUSE}""",
    "events_refuse_delete": f"CREATE TRIGGER events_refuse_delete BEFORE DELETE ON events {_REFUSE}",
    # INSERT OR REPLACE deletes rows without firing the trigger above.
    "events_refuse_replace": f"""CREATE TRIGGER events_refuse_replace BEFORE INSERT ON events
        WHEN NEW.seq IS NOT coalesce((SELECT max(seq) FROM events), 0) + 1
          OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND version = NEW.version)
          OR EXISTS (SELECT 1 FROM events WHERE stream = NEW.stream AND key_digest = NEW.key_digest)
        {_REFUSE}""",
    "log_refuse_update": f"CREATE TRIGGER log_refuse_update BEFORE UPDATE ON log {_REFUSE}",
    "log_refuse_delete": f"CREATE TRIGGER log_refuse_delete BEFORE DELETE ON log {_REFUSE}",
    "log_refuse_replace": f"""CREATE TRIGGER log_refuse_replace BEFORE INSERT ON log
        WHEN EXISTS (SELECT 1 FROM log) {_REFUSE}""",
}
# This empty table says that a file holds no stray copy of a row. One from release 0.1 gets it at its first erasure.
SCRUBBED = "CREATE TABLE IF NOT EXISTS scrubbed (only_row INTEGER PRIMARY KEY)"

# A process of release 0.1 that still has a file open would ignore pauses, caps and second approvers. So once the file
# is migrated, such a process may only record how a call that it had begun has ended. Later ones fill in this column.
WRITER_COLUMN = "writer_format"
_TO_FORMAT_2 = f"""ALTER TABLE events ADD COLUMN {WRITER_COLUMN} INTEGER;
    CREATE TRIGGER events_refuse_format_1 BEFORE INSERT ON events
    WHEN NEW.{WRITER_COLUMN} IS NULL AND NEW.type NOT IN ('attempt.succeeded', 'attempt.failed', 'attempt.unknown')
    BEGIN SELECT RAISE(ABORT, 'a later deedlog has moved it to format 2; upgrade deedlog and restart this process');
    END;
    PRAGMA user_version = 2"""


def create(connection: apsw.Connection, tenant: str, identity: Identity) -> None:
    # Not `with connection`: on a full disk its own rollback fails, and that error would pass for damage.
    connection.execute("BEGIN")
    connection.pragma("application_id", APPLICATION_ID)
    connection.pragma("user_version", FORMAT_VERSION)
    for statement in _OBJECTS.values():
        connection.execute(statement)
    connection.execute(SCRUBBED)
    connection.execute("INSERT INTO log VALUES (1, ?, ?, ?); COMMIT", (tenant, identity.log_id, identity.secret))


def read_identity(connection: apsw.Connection, path: object, tenant: str) -> Identity:
    """Check that the file is this tenant's log in a known format, and return the log's identity."""
    if connection.pragma("application_id") != APPLICATION_ID:
        raise database.not_a_store(path)
    if (found := connection.pragma("user_version")) > FORMAT_VERSION:
        raise NewerFormat(
            f"{path} is in format {found}, and this deedlog reads up to format {FORMAT_VERSION}. "
            "It was left as it is; upgrade deedlog."
        )
    rows = connection.execute("SELECT tenant, log_id, CAST(secret AS BLOB) FROM log").fetchall()
    owner, log_id, secret = rows[0] if rows else (tenant, None, b"")
    if owner != tenant:
        raise NotAStore(f"{path} holds the log of tenant {owner!r}, not of {tenant!r}. It was left as it is.")
    if not isinstance(secret, bytes) or (identity := Identity(secret)).log_id != log_id:
        raise CorruptLog(f"The id or the secret in {path} has been changed. Restore the store from a copy.")
    return identity


def is_outdated(connection: apsw.Connection) -> bool:
    return bool(connection.pragma("user_version") < FORMAT_VERSION)


def migrate(connection: apsw.Connection) -> None:
    """Bring the file to the newest format, unless another process just has. Call it inside a write transaction."""
    if is_outdated(connection):
        connection.execute(_TO_FORMAT_2)


def has_writer_column(connection: apsw.Connection) -> bool:
    return bool(connection.execute("SELECT 1 FROM pragma_table_info('events') WHERE name = ?", (WRITER_COLUMN,)).get)


def altered_objects(connection: apsw.Connection) -> list[str]:
    """The names of the tables, indexes and triggers that are missing or differ from their definitions."""
    present = {row[0]: row[1] for row in connection.execute("SELECT name, sql FROM sqlite_schema")}
    present["events"] = str(present.get("events")).replace(f", {WRITER_COLUMN} INTEGER)", ")")
    return [name for name, sql in _OBJECTS.items() if str(present.get(name)).split() != sql.split()]
