"""Backing up a store, and verifying a backup."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from deedlog.backups import checking, making, manifest
from deedlog.backups.checking import BackupVerification
from deedlog.backups.making import BackedUp
from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput, StoreNotFound
from deedlog.events.limits import check_optional_note
from deedlog.events.ports import Log
from deedlog.replay.reader import Progress
from deedlog.stores import opening
from deedlog.stores.opening import Location

Folder = str | os.PathLike[str]


def backup(
    store: Location,
    destination: Folder,
    tenant: str | None = None,
    *,
    full: bool = False,
    restore_point: str | None = None,
    progress: Progress | None = None,
) -> list[BackedUp]:
    """Back up one tenant of a live store, or all, to a folder. It returns only once the files are verified.

    A folder that holds an earlier backup gets just the new events, unless `full` is set. `restore_point` is any
    text that names the matching state of your own database.
    """
    if not (names := opening.tenants(store) if tenant is None else [tenant]):
        raise StoreNotFound("There is no store to back up. Nothing was written.")
    with closing(opening.open_store(store, names[0], "read")) as first:
        label = first.label
    logs = [partial(_log_of, store, name) for name in names]
    point = check_optional_note(restore_point, "restore point")
    return making.make(
        backup_folder(destination, label), label, logs, full=full, restore_point=point, progress=progress
    )


def verify_backup(
    source: Folder, *, max_age: timedelta | None = None, progress: Progress | None = None
) -> BackupVerification:
    """Check every file, link and body of a backup, and with `max_age` that it is recent. It needs no store."""
    return checking.check(backup_folder(source), None if max_age is None else check_span(max_age, "max_age"), progress)


def backup_folder(given: Folder, store: str | None = None) -> Path:
    folder = opening.as_path(given, "A backup is a folder")
    if folder.name == manifest.FILE and folder.is_file():
        return folder.parent
    if store is not None and folder.resolve() == Path(store).resolve():
        raise InvalidInput("A backup and a store each need a folder of their own. Nothing was written.")
    return folder


@contextmanager
def _log_of(store: Location, tenant: str) -> Iterator[Log]:
    with closing(opening.open_store(store, tenant, "read")) as opened:
        yield opened.log
