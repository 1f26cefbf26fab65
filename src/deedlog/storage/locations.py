"""Opening a store or a witness at a location: a folder, ':memory:' or a postgresql:// URL."""

import os
import re
from contextlib import AbstractContextManager, closing, suppress
from hashlib import sha256
from pathlib import Path
from typing import TYPE_CHECKING, Any, TypeGuard

from deedlog.events.clock import MicrosecondClock
from deedlog.events.envelope import Head, Identity
from deedlog.events.errors import InvalidInput, MissingExtra, StoreError, StoreNotFound
from deedlog.events.limits import check_tenant
from deedlog.events.ports import WitnessStore
from deedlog.storage.files import make_folder, state_folder
from deedlog.storage.sqlite import catalog as sqlite
from deedlog.storage.sqlite.witness_store import DefaultWitnessStore, SqliteWitnessStore
from deedlog.storage.store import Mode, Staging, Store


class _PostgresCatalog:
    """Stands in for the module `postgres.catalog` and imports it on first use, because its driver is optional."""

    def __getattr__(self, name: str) -> Any:
        try:
            from deedlog.storage.postgres import catalog
        except ImportError as error:
            raise MissingExtra(
                f"A postgresql:// store needs the 'postgres' extra ({error}). In a clone: pip install '.[postgres]'"
            ) from error
        return getattr(catalog, name)


if TYPE_CHECKING:
    from deedlog.storage.postgres import catalog as postgres
else:
    postgres = _PostgresCatalog()

Location = str | os.PathLike[str]

IN_MEMORY = ":memory:"
_KINDS = "A store is a folder, ':memory:' or a postgresql:// URL"


def open_store(
    location: Location,
    tenant: str,
    mode: Mode,
    clock: MicrosecondClock | None = None,
    identity: Identity | None = None,
) -> Store:
    """Open one tenant. Give `identity` if the tenant may have to be created to hold a copy of another log."""
    check_tenant(tenant)
    if location == IN_MEMORY:
        return sqlite.open_in_memory(tenant, clock, Identity.generate())
    if _is_postgres(location):
        return postgres.open_database(location, tenant, mode, clock, identity)
    return sqlite.open_folder(as_path(location), tenant, mode, clock, identity)


def open_temporary(tenant: str, identity: Identity) -> Store:
    """An empty store of any size, which is gone when it is closed or the process ends."""
    return sqlite.open_in_memory(tenant, None, identity, spills=True)


def holds_log(location: Location, tenant: str, identity: Identity) -> bool:
    """Whether the tenant at this location has the log with this identity. An unreadable log counts as a match."""
    try:
        with closing(open_store(location, tenant, "read")) as store:
            return store.log.identity.log_id == identity.log_id
    except StoreError as error:
        return not isinstance(error, StoreNotFound)


def has_orphaned_wal(location: Location, tenant: str) -> bool:
    """Whether a folder that lacks the tenant's log still has its WAL, which holds the newest events."""
    return not _is_postgres(location) and os.path.exists(f"{sqlite.log_path(as_path(location), tenant)}-wal")


def stage(
    location: Location, tenant: str, identity: Identity, clock: MicrosecondClock | None
) -> AbstractContextManager[Staging]:
    """Start a new log beside the tenant's. It is deleted at the end of the block unless it was swapped in."""
    if _is_postgres(location):
        return postgres.stage(location, tenant, identity, clock)
    return sqlite.stage(as_path(location), tenant, identity, clock)


def open_witness_store(location: Location, tenant: str, store: Location) -> WitnessStore:
    """The store for a named witness, in a file or at a postgresql:// URL. Nothing is read or created yet."""
    if _is_postgres(location):
        return postgres.open_witness_store(location, tenant, store if _is_postgres(store) else None)
    if location == IN_MEMORY or store == IN_MEMORY:
        raise InvalidInput("A witness has to outlast its store, so neither can be ':memory:'.")
    path = as_path(location, "A witness is a file or a postgresql:// URL")
    if not _is_postgres(store) and path.resolve().is_relative_to(as_path(store).resolve()):
        raise InvalidInput("A witness inside the store's folder would be rolled back with it. Keep it elsewhere.")
    if os.path.isdir(path):
        raise InvalidInput(f"{path} is a folder, and a witness is a file. Name one, such as {path / 'witness.db'}.")
    return SqliteWitnessStore(path, tenant)


def open_default_witness_store(location: Location, address: str, tenant: str, log_id: bytes) -> WitnessStore | None:
    """The store for a log's default witness, or None if there is no state folder outside the store.

    Its file is named after the address and the log, so a copy elsewhere, or a new log at the same address, has its own.
    A symbolic link keeps the witness that it first led to, because pointing it at a copy is a way to put a store back.
    """
    if (state := state_folder()) is None or state.resolve().is_relative_to(address):
        return None

    def file_for(place: str) -> Path:
        name = sha256(os.fsencode(place) + b"\0" + log_id).hexdigest()[:32]
        return state / "witnesses" / f"{name}.db"

    path = file_for(address)
    if not _is_postgres(location) and (link := file_for(os.path.abspath(as_path(location)))) != path:
        with suppress(OSError):
            make_folder(link.parent)
            link.symlink_to(path.name)
        path = link.resolve() if os.path.lexists(link) else path
    return DefaultWitnessStore(path, tenant)


def address_of(location: Location) -> str:
    """The `address` that a store there has, or would have."""
    return postgres.address_of(location) if _is_postgres(location) else os.path.realpath(as_path(location))


def tenants(location: Location) -> list[str]:
    if _is_postgres(location):
        return postgres.tenants(location)
    return [] if location == IN_MEMORY else sqlite.tenants(as_path(location))


def create_report_views(location: Location, roles: list[str]) -> list[str]:
    """Create the SQL views for analysts, let the roles read them, and give their names."""
    if not _is_postgres(location):
        raise InvalidInput("SQL views need a PostgreSQL store. For a folder, use `deedlog export`.")
    return postgres.create_report_views(location, roles)


def heads(location: Location) -> dict[str, Head | None]:
    """Each tenant's head, or None where the tenant would have to be opened to read it."""
    return dict(postgres.heads(location)) if _is_postgres(location) else dict.fromkeys(tenants(location))


def _is_postgres(location: Location) -> TypeGuard[str]:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def as_path(location: Location, kinds: str = _KINDS) -> Path:
    """The location as an absolute path. `kinds` starts the error for a location that is no path."""
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    # The error does not quote the location, because it may hold a password.
    if not text or "\0" in text or re.search(r"\b(password|dbname)\s*=", text):
        raise InvalidInput(f"{kinds}.")
    if re.search(r"[A-Za-z][A-Za-z0-9+.-]+:/|:[^/]*@[^/]*(/|$)", text):
        raise InvalidInput(f"{kinds}. This looks like a URL, but is not a string that starts with postgresql://.")
    # Absolute, because connections reopen later, perhaps from another working directory.
    return Path(text).expanduser().absolute()
