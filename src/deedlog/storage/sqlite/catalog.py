"""Finding, creating, opening and replacing a tenant in a store's folder."""

import os
import re
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import Literal

import apsw

from deedlog.events.clock import MicrosecondClock, system_us
from deedlog.events.envelope import Head, Identity
from deedlog.events.errors import NotAStore, StoreFull, StoreUnavailable
from deedlog.events.limits import TENANT_PATTERN
from deedlog.storage.files import sync_folder
from deedlog.storage.liveness import FileLivenessLock, host_liveness_lock
from deedlog.storage.sqlite import schema, tenant_files
from deedlog.storage.sqlite.database import Database, connect, log_error, read_only_error
from deedlog.storage.sqlite.locks import FairWriteLock
from deedlog.storage.sqlite.log import SqliteLog, read_head
from deedlog.storage.sqlite.search import SqliteSearch
from deedlog.storage.sqlite.tenant_files import KeyFile, KeysInMemory
from deedlog.storage.sqlite.views import SqliteViews
from deedlog.storage.store import Mode, Staging, Store, in_use, not_found, staging_lost

_LOG_SUFFIX = ".log.db"
# fullfsync is for macOS, where a plain fsync leaves the data in the drive's cache.
_PRAGMAS = """PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;
    PRAGMA temp_store = MEMORY; PRAGMA journal_size_limit = 67108864;"""

_COMPANIONS = ("-wal", "-shm", "-journal")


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
            tenant_files.create_database(path, lambda connection: schema.create(connection, tenant, made), _PRAGMAS)
    except (OSError, apsw.Error) as error:
        raise log_error(folder, error) from error
    writable = os.access(folder, os.W_OK) and os.access(path, os.W_OK)
    if mode != "read" and not writable:
        raise read_only_error(folder)
    if mode != "read":
        tenant_files.remove_killed_restores(path)
    write_lock = FairWriteLock(folder / f"{stem}.lock")
    try:
        log = _open_log(path, mode, writable, write_lock, tenant, clock)
    except StoreFull:
        if mode != "read":
            raise
        writable = False  # With no room for SQLite's shared memory, the log can still be read without it.
        log = _open_log(path, mode, writable, write_lock, tenant, clock)
    # Files made by another user, such as root looking in, would lock the owner out.
    keeps_views = writable and (mode != "read" or path.stat().st_uid == os.geteuid())
    views = SqliteViews(folder / f"{stem}.views.db" if keeps_views else None)
    search = SqliteSearch(folder / f"{stem}.search.db" if keeps_views else None)
    callers, keys = FileLivenessLock(folder / f"{stem}.callers"), KeyFile(folder / f"{stem}.key")
    access: Literal["write", "none"] = "write" if keeps_views else "none"
    address = os.path.realpath(folder)
    return Store(str(folder), log, views, access, callers, SqliteViews, search, SqliteSearch, keys, address)


def log_path(folder: Path, tenant: str) -> Path:
    stem = re.sub("[A-Z]", lambda capital: f"+{capital[0].lower()}", tenant)  # Some disks ignore case.
    return folder / f"{stem}{_LOG_SUFFIX}"


def _open_log(
    path: Path, mode: Mode, writable: bool, write_lock: FairWriteLock, tenant: str, clock: MicrosecondClock | None
) -> SqliteLog:
    file_state = None if writable else partial(_file_state, path)
    database = Database(
        partial(_connect, path, mode, writable), partial(log_error, path), path=path, file_state=file_state
    )
    try:
        log = SqliteLog(database, path, write_lock, tenant, clock or system_us)
        if mode != "read":
            log.prepare_for_writing()
        return log
    except BaseException:
        database.close()
        write_lock.close()
        raise


def open_in_memory(tenant: str, clock: MicrosecondClock | None, identity: Identity, *, spills: bool = False) -> Store:
    """A store without a folder. With `spills`, it overflows to a nameless file, so a kill leaves nothing."""
    connect_to = partial(connect, "", "") if spills else partial(connect, ":memory:", _PRAGMAS)
    database = Database(connect_to, partial(log_error, ":memory:"), path=None)
    database.writer.use(schema.create, tenant, identity)
    log = SqliteLog(database, None, FairWriteLock(None), tenant, clock or system_us)
    views, search, callers = SqliteViews(), SqliteSearch(), host_liveness_lock()
    return Store(":memory:", log, views, "write", callers, SqliteViews, search, SqliteSearch, KeysInMemory())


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
    options = "" if _file_state(path) is None else "?immutable=1"
    return connect(path.as_uri() + options, _PRAGMAS, apsw.SQLITE_OPEN_READONLY | apsw.SQLITE_OPEN_URI)


def _file_state(path: Path) -> tuple[int, int] | None:
    """A value that changes whenever a log without a WAL does. None while there is a WAL: SQLite then keeps track."""
    with suppress(OSError):
        if path.with_name(f"{path.name}-wal").stat().st_size:
            return None
    with suppress(OSError):
        return path.stat().st_size, path.stat().st_mtime_ns
    return None


@contextmanager
def stage(store: Path, tenant: str, identity: Identity, clock: MicrosecondClock | None) -> Iterator[Staging]:
    """Build a log in a folder beside the tenant's log, to be put in its place with one rename."""
    path, is_new = log_path(store, tenant), not store.exists()

    def swap_in(replacing: Head | None) -> None:
        staged.close()  # The last connection to close folds the WAL into the log.
        try:
            _swap(aside / path.name, path, replacing)
        except (OSError, apsw.Error) as error:
            raise log_error(path, error) from error

    try:
        with ExitStack() as stack:
            try:
                aside = stack.enter_context(tenant_files.restore_folder(path))
            except OSError as error:
                raise log_error(store, error) from error
            staged = stack.enter_context(closing(open_folder(aside, tenant, "create", clock, identity)))
            yield Staging(staged, swap_in, partial(_copy_log_files, path), os.path.realpath(store))
    finally:
        if is_new:
            with suppress(OSError):
                store.rmdir()


def _copy_log_files(path: Path, destination: Path) -> None:
    for file in (path, *(Path(f"{path}{end}") for end in _COMPANIONS)):
        if file.exists():
            with open(shutil.copy(file, destination), "rb") as copy:
                os.fsync(copy.fileno())


def _swap(new: Path, path: Path, replacing: Head | None) -> None:
    with tenant_files.creation_lock(path.parent), ExitStack() as stack:
        if not new.exists() or Path(f"{new}-wal").exists():
            raise staging_lost(path.parent)
        if path.exists():
            _lock_old_log(stack, path, replacing)
        # The old views hold content, and a checkpoint past the restored head. They go first: they can be rebuilt.
        stem = path.name.removesuffix(_LOG_SUFFIX)
        derived = [path.with_name(f"{stem}.{kind}.db") for kind in ("views", "search")]
        for stale in (*derived, *(Path(f"{each}{end}") for each in (*derived, path) for end in _COMPANIONS)):
            stale.unlink(missing_ok=True)
        sync_folder(path.parent)
        new.rename(path)
        sync_folder(path.parent)


def _lock_old_log(stack: ExitStack, path: Path, replacing: Head | None) -> None:
    """Take the old log out of WAL mode, which fails if anyone has it open and leaves the log whole in one file."""
    connection = stack.enter_context(closing(apsw.Connection(str(path), apsw.SQLITE_OPEN_READWRITE)))
    connection.set_busy_timeout(1000)
    try:
        connection.execute("SELECT count(*) FROM sqlite_schema").fetchall()
        connection.execute("PRAGMA locking_mode = EXCLUSIVE; BEGIN EXCLUSIVE; COMMIT").fetchall()
        if replacing is not None and read_head(connection, b"").seq != replacing.seq:
            raise in_use(path.parent)
        connection.pragma("journal_mode", "delete")
    except apsw.BusyError:
        raise in_use(path.parent) from None
    except (apsw.CorruptError, apsw.NotADBError, apsw.SQLError):
        pass  # Damage is what a restore is for.
