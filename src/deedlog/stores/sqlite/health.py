"""What SQLite can say about itself, for `verify` and `doctor`."""

from pathlib import Path
from typing import Any

import apsw

from deedlog.events.limits import MIB
from deedlog.stores.sqlite import schema

_SYNCHRONOUS = ("off", "normal", "full", "extra")
_LARGE_WAL_BYTES = 512 * MIB


def has_wal_reset_fix(version: str) -> bool:
    """Before this fix, a checkpoint that raced with a write could lose committed pages."""
    number = tuple(map(int, version.split(".")[:3]))
    return number >= (3, 51, 3) or (3, 50, 7) <= number < (3, 51) or (3, 44, 6) <= number < (3, 45)


def check(connection: apsw.Connection) -> list[str]:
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


def describe(connection: apsw.Connection, path: Path | None) -> dict[str, Any]:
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
