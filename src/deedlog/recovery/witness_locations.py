"""Opening a store's witnesses: the one that the user names, and the default one."""

import os

from deedlog.events.envelope import Identity
from deedlog.recovery.witness import DefaultWitness, Witness
from deedlog.storage import locations
from deedlog.storage.locations import IN_MEMORY, Location


def open_named_witness(location: Location | None, tenant: str, store: Location) -> Witness | None:
    """Opens the witness at `location`, or else the one that DEEDLOG_WITNESS names. None if neither is set."""
    if location is None and store != IN_MEMORY:
        location = os.environ.get("DEEDLOG_WITNESS") or None
    return None if location is None else Witness(locations.open_witness_store(location, tenant, store))


def open_default_witness(address: str | None, tenant: str, identity: Identity) -> DefaultWitness | None:
    """Opens the default witness of the store at `address`. None if that store cannot have one."""
    witness_store = None if address is None else locations.open_default_witness_store(address, tenant, identity.log_id)
    return None if witness_store is None else DefaultWitness(witness_store)
