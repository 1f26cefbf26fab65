"""Backing up a store, and verifying a backup."""

import logging
import os
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from datetime import timedelta
from functools import partial
from pathlib import Path

from deedlog.backups import catalog, checking, making, manifest
from deedlog.backups.checking import BackupVerification
from deedlog.backups.making import BackedUp
from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput, StoreNotFound
from deedlog.events.limits import check_optional_note
from deedlog.memory import witnesses
from deedlog.recovery.witness import Witness
from deedlog.replay.reader import Progress
from deedlog.stores import opening
from deedlog.stores.opening import Location
from deedlog.stores.store import Store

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
    folder, point = backup_folder(destination, label), check_optional_note(restore_point, "restore point")
    sources = [partial(_opened, store, name, folder) for name in names]
    return making.make(folder, sources, full=full, restore_point=point, progress=progress)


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
def announced(store: Store, witness: Witness | None, folder: Path) -> Iterator[Store]:
    """The store is told of a backup before it is read, so that no erasure can come between and miss the folder."""
    if not catalog.add(store.log, witness, folder):
        logging.getLogger("deedlog").warning(
            "Neither the store nor a witness could be told of the backup in %s, so erasures will not reach it.", folder
        )
    yield store


@contextmanager
def _opened(location: Location, tenant: str, folder: Path) -> Iterator[Store]:
    with ExitStack() as stack:
        store = stack.enter_context(closing(opening.open_store(location, tenant, "read")))
        witness = witnesses.named(None, tenant, location) or witnesses.default_for(
            store.address, tenant, store.log.identity
        )
        if witness:
            stack.callback(witness.close)
        yield stack.enter_context(announced(store, witness, folder))
