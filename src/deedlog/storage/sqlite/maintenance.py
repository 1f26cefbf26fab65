"""Checking a SQLite database's health, and clearing its files of removed bytes."""

import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import apsw

from deedlog.events.errors import StoreUnavailable
from deedlog.events.limits import MIB
from deedlog.storage.sqlite import schema
from deedlog.storage.sqlite.database import LazyConnection

_WAIT_FOR_READERS_S = 10.0
# A checkpoint that waits keeps writers out, so each try is short.
_CHECKPOINT_WAIT_MS = 100
_IS_SCRUBBED = "SELECT 1 FROM sqlite_schema WHERE name = 'scrubbed'"

_SYNCHRONOUS = ("off", "normal", "full", "extra")
_LARGE_WAL_BYTES = 512 * MIB


def scrub(writer: LazyConnection, path: Path, has_leftovers: Callable[[], bool] = lambda: True) -> None:
    """See to it that no removed row or body is in a database's files.

    `secure_delete` has zeroed each where it lay, so emptying the WAL is enough. A file that was not always written in
    that way is rewritten, once, if it `has_leftovers`.
    """
    _empty_wal(writer, path)
    if not zeroes_moved_rows() or not writer.use(lambda connection: connection.execute(_IS_SCRUBBED).get):
        if has_leftovers():
            compact(writer, path)
        writer.write(lambda connection: connection.execute(schema.SCRUBBED))


def zeroes_moved_rows() -> bool:
    """Up to SQLite 3.54, moving a row to another page could leave a copy that `secure_delete` never cleared."""
    return _number_of(apsw.sqlite_lib_version()) >= (3, 55)


def compact(writer: LazyConnection, path: Path) -> None:
    """Rewrite a database, which gives its free space back. Its other writers wait meanwhile."""
    writer.busy_handler.waits = True
    writer.write(_vacuum)
    _empty_wal(writer, path)


def _empty_wal(writer: LazyConnection, path: Path) -> None:
    """Move the WAL's pages into the database and cut it to nothing, since it holds older copies of them."""
    writer.busy_handler.waits = True
    deadline = time.monotonic() + _WAIT_FOR_READERS_S
    while not writer.write(_try_to_empty_wal, writer):
        if time.monotonic() > deadline:
            raise StoreUnavailable(f"An open transaction keeps the WAL of {path} from being emptied.")
        time.sleep(0.05)


def _vacuum(connection: apsw.Connection) -> None:
    kept_in = connection.pragma("temp_store")
    connection.pragma("temp_store", "file")  # The new copy is as large as the database.
    try:
        connection.execute("VACUUM")
    finally:
        connection.pragma("temp_store", kept_in)


def _try_to_empty_wal(connection: apsw.Connection, writer: LazyConnection) -> bool:
    connection.set_busy_timeout(_CHECKPOINT_WAIT_MS)
    try:
        return not connection.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchall()[0][0]
    finally:
        connection.set_busy_handler(writer.busy_handler)


def has_wal_reset_fix(version: str) -> bool:
    """Before this fix, a checkpoint that raced with a write could lose committed pages."""
    number = _number_of(version)
    return number >= (3, 51, 3) or (3, 50, 7) <= number < (3, 51) or (3, 44, 6) <= number < (3, 45)


def _number_of(version: str) -> tuple[int, ...]:
    return tuple(map(int, version.split(".")[:3]))


def check_database(connection: apsw.Connection) -> list[str]:
    """The problems that SQLite's own checks and a comparison of the schema find, for `verify`."""
    problems = [
        f"SQLite's integrity check: {line}"
        for (line,) in connection.execute("PRAGMA integrity_check(20)")
        if line != "ok"
    ]
    problems += [
        f"SQLite's foreign key check: row {row!r} of {table!r} has no parent in {parent!r}"
        for table, row, parent, _ in connection.execute("SELECT * FROM pragma_foreign_key_check LIMIT 20")
    ]
    return problems + [f"{name} has been dropped or altered" for name in schema.altered_objects(connection)]


def describe_database(connection: apsw.Connection, path: Path | None) -> dict[str, Any]:
    """The database's settings, sizes and warnings, for `doctor`."""
    version = apsw.sqlite_lib_version()
    facts: dict[str, Any] = {
        "engine": "sqlite",
        "sqlite": version,
        "apsw": apsw.apsw_version(),
        "wal_reset_fix": has_wal_reset_fix(version),
        "format": connection.pragma("user_version"),
        "journal_mode": connection.pragma("journal_mode"),
        "synchronous": _SYNCHRONOUS[connection.pragma("synchronous")],
    }
    warnings = [f"{name} has been dropped or altered." for name in schema.altered_objects(connection)]
    if not zeroes_moved_rows():
        warnings.append(f"With SQLite {version} each erasure rewrites whole files, and writers wait. Upgrade apsw.")
    if not facts["wal_reset_fix"]:
        warnings.append(f"SQLite {version} has the WAL-reset bug, which can lose commits. Upgrade apsw.")
    if path is not None:
        pages = connection.pragma("wal_autocheckpoint")
        wal = path.with_name(f"{path.name}-wal")
        facts["checkpoints"] = f"by the writer whose commit takes the WAL past {pages:,} pages, and the last to close"
        facts["log_bytes"] = path.stat().st_size
        facts["wal_bytes"] = wal.stat().st_size if wal.exists() else 0
        if facts["journal_mode"] != "wal" and not connection.readonly("main"):
            warnings.append(f"The journal mode is {facts['journal_mode']}, so readers and writers block each other.")
        if facts["wal_bytes"] > _LARGE_WAL_BYTES:
            warnings.append("The WAL is very large. A reader that never finishes keeps it from being checkpointed.")
        if path.stat().st_mode & 0o077:
            warnings.append(f"Other users have access to {path}. Run `chmod -R go= {path.parent}`.")
    return facts | {"warnings": warnings}
