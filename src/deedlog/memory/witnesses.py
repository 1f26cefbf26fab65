"""Finding a store's witnesses: the one that the user names, and the default one."""

import os

from deedlog.events.identity import Identity
from deedlog.recovery.default_witness import DefaultWitness
from deedlog.recovery.witness import Witness
from deedlog.stores import opening
from deedlog.stores.opening import IN_MEMORY, Location


def named(location: Location | None, tenant: str, store: Location) -> Witness | None:
    """The one at `location`, or else the one that DEEDLOG_WITNESS names."""
    if location is None and store != IN_MEMORY:
        location = os.environ.get("DEEDLOG_WITNESS") or None
    return None if location is None else Witness(opening.open_notebook(location, tenant, store))


def default_for(address: str | None, tenant: str, identity: Identity) -> DefaultWitness | None:
    notebook = None if address is None else opening.open_default_notebook(address, tenant, identity.log_id)
    return None if notebook is None else DefaultWitness(notebook)
