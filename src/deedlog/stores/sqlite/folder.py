"""Finding, creating and opening a tenant's files."""

import os
import re
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import Literal

import apsw

from deedlog.events.clock import MicrosecondClock, system_us
from deedlog.events.errors import NotAStore, StoreFull, StoreUnavailable
from deedlog.events.identity import Identity
from deedlog.events.limits import TENANT_PATTERN
from deedlog.stores.key_files import KeyFile, KeysInMemory
from deedlog.stores.presence import FilePresence, host_presence
from deedlog.stores.sqlite import failures, files, schema
from deedlog.stores.sqlite.database import Database, connect
from deedlog.stores.sqlite.log import SqliteLog
from deedlog.stores.sqlite.search import SqliteSearch
from deedlog.stores.sqlite.turnstile import Turnstile
from deedlog.stores.sqlite.views import SqliteViews
from deedlog.stores.store import Mode, Store, not_found

_LOG_SUFFIX = ".log.db"
# fullfsync is for macOS, where a plain fsync leaves the data in the drive's cache.
_PRAGMAS = """PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON;
    PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 67108864;"""


def open_folder(
    folder: Path, tenant: str, mode: Mode, clock: MicrosecondClock | None, identity: Identity | None = None
) -> Store:
    path = log_path(folder, tenant)
    stem = path.name.removesuffix(_LOG_SUFFIX)
    try:
        _refuse_unless_folder(folder)
        if not path.exists():
            if mode != "create":
                raise not_found(folder, tenant, tenants(folder))
            made = identity or Identity.generate()
            files.create_database(path, lambda connection: schema.create(connection, tenant, made), _PRAGMAS)
    except (OSError, apsw.Error) as error:
        raise failures.of_log(folder, error) from error
    writable = os.access(folder, os.W_OK) and os.access(path, os.W_OK)
    if mode != "read" and not writable:
        raise failures.read_only(folder)
    if mode != "read":
        files.remove_killed_restores(path)
    turnstile = Turnstile(folder / f"{stem}.lock")
    try:
        log = _open_log(path, mode, writable, turnstile, tenant, clock)
    except StoreFull:
        if mode != "read":
            raise
        writable = False  # With no room for SQLite's shared memory, the log can still be read without it.
        log = _open_log(path, mode, writable, turnstile, tenant, clock)
    # Files made by another user, such as root looking in, would lock the owner out.
    keeps_views = writable and (mode != "read" or path.stat().st_uid == os.geteuid())
    views = SqliteViews(folder / f"{stem}.views.db" if keeps_views else None)
    presence = FilePresence(folder / f"{stem}.callers")
    search = SqliteSearch(folder / f"{stem}.search.db" if keeps_views else None)
    access: Literal["write", "none"] = "write" if keeps_views else "none"
    return Store(
        str(folder),
        log,
        views,
        access,
        presence,
        SqliteViews,
        search,
        SqliteSearch,
        KeyFile(folder / f"{stem}.key"),
        os.path.realpath(folder),
    )


def log_path(folder: Path, tenant: str) -> Path:
    stem = re.sub("[A-Z]", lambda capital: f"+{capital[0].lower()}", tenant)  # Some disks ignore case.
    return folder / f"{stem}{_LOG_SUFFIX}"


def _open_log(
    path: Path, mode: Mode, writable: bool, turnstile: Turnstile, tenant: str, clock: MicrosecondClock | None
) -> SqliteLog:
    stamp = None if writable else partial(_stamp, path)
    database = Database(partial(_connect, path, mode, writable), partial(failures.of_log, path), path=path, stamp=stamp)
    try:
        return SqliteLog(database, path, turnstile, tenant, clock or system_us)
    except BaseException:
        database.close()
        raise


def open_in_memory(tenant: str, clock: MicrosecondClock | None, identity: Identity, *, spills: bool = False) -> Store:
    """One that `spills` keeps what does not fit its cache in a file that has no name, so a kill leaves nothing."""
    connect_to = partial(connect, "", "") if spills else partial(connect, ":memory:", _PRAGMAS)
    database = Database(connect_to, partial(failures.of_log, ":memory:"), path=None)
    database.writer.use(schema.create, tenant, identity)
    log = SqliteLog(database, None, Turnstile(None), tenant, clock or system_us)
    return Store(
        ":memory:",
        log,
        SqliteViews(),
        "write",
        host_presence(),
        SqliteViews,
        SqliteSearch(),
        SqliteSearch,
        KeysInMemory(),
    )


def tenants(folder: Path) -> list[str]:
    _refuse_unless_folder(folder)
    stems = (path.name.removesuffix(_LOG_SUFFIX) for path in folder.glob(f"*{_LOG_SUFFIX}"))
    names = (re.sub(r"\+([a-z])", lambda escaped: escaped[1].upper(), stem) for stem in stems)
    return sorted(name for name in names if re.fullmatch(TENANT_PATTERN, name))


def _refuse_unless_folder(folder: Path) -> None:
    if os.path.isdir(folder):
        if not os.access(folder, os.R_OK | os.X_OK):
            raise StoreUnavailable(f"This user may not read {folder}. A store is private to its owner.")
    elif os.path.exists(folder) and not os.path.isdir(folder):  # Another process may have made it just now.
        hint = f" Give its folder, {folder.parent}." if folder.name.endswith(_LOG_SUFFIX) else ""
        raise NotAStore(f"{folder} is a file, and a store is a folder. It was left as it is.{hint}")


def _connect(path: Path, mode: Mode, writable: bool) -> apsw.Connection:
    if writable:
        return connect(str(path), _PRAGMAS + ("PRAGMA query_only = ON" if mode == "read" else ""))
    # Reading in WAL mode needs files beside the log. With no WAL, the log alone is the whole history.
    options = "" if _stamp(path) is None else "?immutable=1"
    return connect(path.as_uri() + options, _PRAGMAS, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)


def _stamp(path: Path) -> tuple[int, int] | None:
    """Changes whenever a log without a WAL does. None while there is a WAL, since SQLite then keeps track."""
    with suppress(OSError):
        if path.with_name(f"{path.name}-wal").stat().st_size:
            return None
    with suppress(OSError):
        return path.stat().st_size, path.stat().st_mtime_ns
    return None
