"""Building a log in a folder beside the tenant's, and putting it in its place with one rename."""

import os
import shutil
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager, suppress
from functools import partial
from pathlib import Path

import apsw

from deedlog.events.clock import MicrosecondClock
from deedlog.events.envelope import Head
from deedlog.events.identity import Identity
from deedlog.stores.sqlite import failures, files, folder
from deedlog.stores.sqlite.appender import read_head
from deedlog.stores.store import Staging, in_use, staging_lost

_COMPANIONS = ("-wal", "-shm", "-journal")


@contextmanager
def stage(store: Path, tenant: str, identity: Identity, clock: MicrosecondClock | None) -> Iterator[Staging]:
    path, is_new = folder.log_path(store, tenant), not store.exists()

    def swap_in(replacing: Head | None) -> None:
        staged.close()  # The last connection to close folds the WAL into the log.
        try:
            _swap(aside / path.name, path, replacing)
        except (OSError, apsw.Error) as error:
            raise failures.of_log(path, error) from error

    try:
        with ExitStack() as stack:
            try:
                aside = stack.enter_context(files.restoring_folder(path))
            except OSError as error:
                raise failures.of_log(store, error) from error
            staged = stack.enter_context(closing(folder.open_folder(aside, tenant, "create", clock, identity)))
            yield Staging(staged, swap_in, partial(_keep_aside, path), os.path.realpath(store))
    finally:
        if is_new:
            with suppress(OSError):
                store.rmdir()


def _keep_aside(path: Path, destination: Path) -> None:
    for file in (path, *(Path(f"{path}{end}") for end in _COMPANIONS)):
        if file.exists():
            with open(shutil.copy(file, destination), "rb") as copy:
                os.fsync(copy.fileno())


def _swap(new: Path, path: Path, replacing: Head | None) -> None:
    with files.creating_in(path.parent), ExitStack() as stack:
        if not new.exists() or Path(f"{new}-wal").exists():
            raise staging_lost(path.parent)
        if path.exists():
            _take_over(stack, path, replacing)
        # The old views hold content, and a checkpoint in the lost future. They go first, since they can be refolded.
        stem = path.name.removesuffix(".log.db")
        derived = [path.with_name(f"{stem}.{kind}.db") for kind in ("views", "search")]
        for stale in (*derived, *(Path(f"{each}{end}") for each in (*derived, path) for end in _COMPANIONS)):
            stale.unlink(missing_ok=True)
        files.sync_folder(path.parent)
        new.rename(path)
        files.sync_folder(path.parent)


def _take_over(stack: ExitStack, path: Path, replacing: Head | None) -> None:
    """Leaving WAL mode needs every other connection closed, and leaves the old log whole in one file."""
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
