"""Restoring a store from a backup, a topic, or both."""

import os
from collections.abc import Callable, Iterable
from datetime import datetime

from deedlog.archives.shelves import TargetLocation
from deedlog.backups import origins
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_count
from deedlog.events.ports import Relayed
from deedlog.memory.backing_up import Folder, backup_folder
from deedlog.memory.restoration import Restoration, Restored
from deedlog.replay.reader import Progress
from deedlog.stores.opening import IN_MEMORY, Location

__all__ = ["Restored", "restore"]


def restore(
    source: Folder | Relayed,
    store: Location,
    tenant: str | None = None,
    *,
    topic: Relayed | None = None,
    keyring: Folder | None = None,
    at: int | datetime | None = None,
    replace: bool = False,
    witness: Location | None = None,
    archives: Iterable[TargetLocation] = (),
    clock: Callable[[], datetime] | None = None,
    progress: Progress | None = None,
) -> list[Restored]:
    """Restore one tenant of a backup, or all, whole or up to the last batch that ends by `at`.

    With a `deedlog.relay.Topic` it goes on to the last event that was relayed; one can also be the `source`. Tenants
    that are in no backup need their secret from a `keyring`. Nothing is written unless all that is to be read is
    sound. A log that holds events is replaced only with `replace`, and is first saved as a backup of its own.
    """
    if store == IN_MEMORY:
        raise InvalidInput("A backup is restored to a folder or a postgresql:// URL, not ':memory:'.")
    if not isinstance(topic, Relayed | None) or (isinstance(source, str) and source.startswith("kafka:")):
        raise InvalidInput("Give a topic as deedlog.relay.Topic(url). Nothing was written.")
    if isinstance(source, Relayed) and topic is not None:
        raise InvalidInput("A restore takes one topic, alone or after a backup. Nothing was written.")
    folder, topic = (None, source) if isinstance(source, Relayed) else (backup_folder(source, os.fspath(store)), topic)
    at = at if at is None or isinstance(at, datetime) else check_count(at, "An offset")
    found, digest = origins.find(folder, topic, keyring, tenant)
    if isinstance(at, int) and len(found) > 1:
        raise InvalidInput("Each tenant has its own sequence numbers. Nothing was written; name one, or give a time.")
    jobs = [Restoration(each, digest, store, replace, witness, list(archives), clock) for each in found]
    checked = [(job, job.check(at, progress)) for job in jobs]
    return [job.run(findings, at, progress) for job, findings in checked]
