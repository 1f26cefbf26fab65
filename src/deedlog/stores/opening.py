"""From a location to a store."""

import os
import re
from pathlib import Path
from types import ModuleType

from deedlog.events.clock import MicrosecondClock
from deedlog.events.errors import InvalidInput, MissingExtra
from deedlog.events.identity import Identity
from deedlog.events.limits import check_tenant
from deedlog.stores.sqlite import folder
from deedlog.stores.store import Mode, Store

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
    """`identity` is for a tenant that has to be created, if it is to hold a copy of another log."""
    check_tenant(tenant)
    if location == IN_MEMORY:
        return folder.open_in_memory(tenant, clock)
    if _is_postgres(location):
        store: Store = _postgres().open_database(location, tenant, mode, clock, identity)
        return store
    return folder.open_folder(_as_folder(location), tenant, mode, clock, identity)


def tenants(location: Location) -> list[str]:
    if _is_postgres(location):
        return list(_postgres().tenants(location))
    return [] if location == IN_MEMORY else folder.tenants(_as_folder(location))


def _is_postgres(location: Location) -> bool:
    return isinstance(location, str) and location.startswith(("postgresql://", "postgres://"))


def _postgres() -> ModuleType:
    try:
        from deedlog.stores.postgres import database
    except ImportError as error:
        raise MissingExtra(
            f"A postgresql:// store needs the 'postgres' extra ({error}). In a clone: pip install '.[postgres]'"
        ) from error
    return database


def _as_folder(location: Location) -> Path:
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    # What is refused is not shown, because it may hold a password.
    if not text or "\0" in text or re.search(r"\b(password|dbname)\s*=", text):
        raise InvalidInput(f"{_KINDS}.")
    if re.search(r"[A-Za-z][A-Za-z0-9+.-]+:/|:[^/]*@[^/]*(/|$)", text):
        raise InvalidInput(f"{_KINDS}. This looks like a URL, but is not a string that starts with postgresql://.")
    # Absolute, because connections reopen later, perhaps from another working directory.
    return Path(text).expanduser().absolute()
