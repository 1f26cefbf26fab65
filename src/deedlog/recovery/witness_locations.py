"""Opening a store's witnesses: the one that the user names, and the default one."""

import os
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress

from deedlog.events.envelope import Identity
from deedlog.events.errors import InvalidInput, WitnessUnavailable
from deedlog.events.ports import Log
from deedlog.recovery.witness import DefaultWitness, Witness
from deedlog.replay.retention_index import RetentionIndex
from deedlog.storage import locations
from deedlog.storage.locations import IN_MEMORY, Location
from deedlog.storage.store import Store


def open_named_witness(location: Location | None, tenant: str, store: Location) -> Witness | None:
    """Opens the witness at `location`, or else the one that DEEDLOG_WITNESS names. None if neither is set."""
    if location is None and store != IN_MEMORY:
        location = os.environ.get("DEEDLOG_WITNESS") or None
    return None if location is None else Witness(locations.open_witness_store(location, tenant, store))


def open_default_witness(
    location: Location, address: str | None, tenant: str, identity: Identity
) -> DefaultWitness | None:
    """Opens the default witness of the store at `location`, whose `address` that is. None if it cannot have one."""
    found = (
        None if address is None else locations.open_default_witness_store(location, address, tenant, identity.log_id)
    )
    return None if found is None else DefaultWitness(found)


@contextmanager
def checked_witness(location: Location, store: Store) -> Iterator[Witness | None]:
    """The witness of a store that is about to be backed up or copied, after `refuse_undone_erasures`."""
    tenant = store.log.tenant
    witness = open_named_witness(None, tenant, location) or open_default_witness(
        location, store.address, tenant, store.log.identity
    )
    with closing(witness) if witness else nullcontext():
        refuse_undone_erasures(store.log, witness)
        yield witness


def refuse_undone_erasures(log: Log, witness: Witness | None) -> None:
    """A copy of a log that was put back would carry forgotten content to where no witness knows of it."""
    with suppress(WitnessUnavailable):
        if witness is None or ((metadata := witness.metadata()) and metadata.log_id != log.identity.log_id):
            return
        witnessed = witness.erasures().keys()
        if witnessed and witnessed - RetentionIndex(log).read().retention.erasures.keys():
            raise InvalidInput(
                "This store has been put back to before an erasure, so it holds content that was forgotten. Nothing "
                "was written; run `deedlog backfill`, which erases it again."
            )
