"""Fault points around the product's ports. The product itself holds none."""

from contextlib import contextmanager
from functools import wraps
from pathlib import Path

import deedlog
from deedlog.archives.targets.folder import FolderTarget
from deedlog.storage.postgres import staging
from deedlog.storage.postgres.log import PostgresLog
from deedlog.storage.postgres.search import PostgresSearch
from deedlog.storage.postgres.views import PostgresViews
from deedlog.storage.sqlite.log import SqliteLog
from deedlog.storage.sqlite.search import SqliteSearch
from deedlog.storage.sqlite.views import SqliteViews
from deedlog.storage.sqlite.witness_store import SqliteWitnessStore
from tests.simulation.world.faults import DISK_FULL, IO_ERROR, REPLY_LOST

_OF_STORES = {IO_ERROR: deedlog.StoreUnavailable, DISK_FULL: deedlog.StoreFull, REPLY_LOST: deedlog.CommitUnknown}
_OF_WITNESS = dict.fromkeys(_OF_STORES, deedlog.WitnessUnavailable)
_OF_ARCHIVES = dict.fromkeys(_OF_STORES, deedlog.ArchiveError)


def flipped(data, bit=0x80):
    middle = len(data) * 2 // 3
    return data[:middle] + bytes([data[middle] ^ bit]) + data[middle + 1 :]


_LIES = {
    "stores nothing": lambda put, target, name, data: None,
    "stores a part": lambda put, target, name, data: put(target, name, data[: len(data) * 2 // 3]),
    "stores it altered": lambda put, target, name, data: put(target, name, flipped(data)),
    "hides it": lambda get, target, name: None,
    # Other bits, or two faults could undo each other.
    "gives it altered": lambda get, target, name: (data := get(target, name)) and flipped(data, 0xC0),
    "keeps it": lambda delete, target, name: None if Path(target.location, name).exists() else delete(target, name),
}


def install(patch, faults):
    def around(owner, method, name, errors):
        patch.setattr(owner, method, _with_points(getattr(owner, method), faults, name, errors))

    for log in (SqliteLog, PostgresLog):
        for method in ("append", "amend", "begin_epoch", "adopt", "count_guard", "compact"):
            around(log, method, f"log.{method}", _OF_STORES)
        around(log, "adopt_guard_counts", "log.count_guard", _OF_STORES)
        for method in ("read", "read_stream", "read_bodies"):
            around(log, method, "log.read", _OF_STORES)
    for port, kinds in {"views": (SqliteViews, PostgresViews), "search": (SqliteSearch, PostgresSearch)}.items():
        for kind in kinds:
            patch.setattr(kind, "reading", _counted(kind.reading, faults))
            patch.setattr(kind, "writing", _committing(_counted(kind.writing, faults), faults, f"{port}.commit"))
            for method in ("reset", "compact" if port == "views" else "flush"):
                around(kind, method, "views.compact", _OF_STORES)
    for method in ("get", "page"):
        around(SqliteWitnessStore, method, "witness.read", _OF_WITNESS)
    for method in ("create", "swap", "add_missing"):
        around(SqliteWitnessStore, method, "witness.write", _OF_WITNESS)
    for method in ("put", "get", "delete"):
        around(FolderTarget, method, f"archive.{method}", _OF_ARCHIVES)
    around(staging, "swap_in", "staging.swap", _OF_STORES)


def _with_points(work, faults, name, errors):
    @wraps(work)
    def guarded(*arguments, **options):
        if (fault := faults.at(name, "before")) in _LIES:
            return _LIES[fault](work, *arguments)
        _raise(errors, fault, name)
        result = work(*arguments, **options)
        _raise(errors, faults.at(name, "after"), name)
        return result

    return guarded


def _raise(errors, fault, name):
    if fault:
        raise errors[fault](f"Simulated: {fault} at {name}.")


def _counted(transaction, faults):
    @contextmanager
    def counted(port):
        faults.stop_if_dead()
        faults.open_transactions += 1
        try:
            with transaction(port) as session:
                yield session
        finally:
            faults.open_transactions -= 1

    return counted


def _committing(transaction, faults, name):
    @contextmanager
    def committing(port):
        is_scratch = getattr(port, "_path", True) is None
        with transaction(port) as session:
            yield session
            if not is_scratch:
                _raise(_OF_STORES, faults.at(name, "before"), name)
        if not is_scratch:
            faults.at(name, "after")

    return committing
