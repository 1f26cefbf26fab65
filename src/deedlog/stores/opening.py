"""From a location to a store."""

import os
import re
from pathlib import Path

from deedlog.events.clock import MicrosecondClock
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_tenant
from deedlog.stores.sqlite import folder
from deedlog.stores.store import Mode, Store

Location = str | os.PathLike[str]

IN_MEMORY = ":memory:"


def open_store(location: Location, tenant: str, mode: Mode, clock: MicrosecondClock | None = None) -> Store:
    check_tenant(tenant)
    if location == IN_MEMORY:
        return folder.open_in_memory(tenant, clock)
    return folder.open_folder(_as_folder(location), tenant, mode, clock)


def tenants(location: Location) -> list[str]:
    return [] if location == IN_MEMORY else folder.tenants(_as_folder(location))


def _as_folder(location: Location) -> Path:
    text = os.fspath(location) if isinstance(location, str | os.PathLike) else ""
    if not text or "\0" in text:
        raise InvalidInput("A store is a folder, ':memory:' or a postgresql:// URL.")
    if scheme := re.match(r"([A-Za-z][A-Za-z0-9+.-]+):/", text):
        # Only the scheme is shown, because the rest may hold a password.
        raise InvalidInput(f"A store is a folder, ':memory:' or a postgresql:// URL, not a {scheme[1]} URL.")
    # Absolute, because connections reopen later, perhaps from another working directory.
    return Path(text).expanduser().absolute()
