"""The folders that a log has been backed up to, so that an erasure can reach them.

Each is a mark among the guards' counts, as a relay's position is. So a backup adds no event to what it backs up, and
the marks go along into backups and copies. A witness has them too, since a rollback takes the marks back with it.
"""

import os
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from urllib.parse import quote, unquote_to_bytes

from deedlog.events.errors import ReadOnly, StoreError, WitnessUnavailable
from deedlog.events.ports import Log
from deedlog.recovery.default_witness import DefaultWitness
from deedlog.recovery.witness import Witness

_PREFIX = "backup:"
_MADE, _REMOVED = 0, -1


def add(log: Log, witness: Witness | None, folder: Path) -> bool:
    """False if neither the store nor a witness could be written, as for an auditor with no home."""
    is_noted = False
    with suppress(ReadOnly, StoreError):
        mark(log, [folder])
        is_noted = True
    if witness is not None:
        with suppress(WitnessUnavailable):
            witness.note_backup(os.path.realpath(folder))
            is_noted |= not (isinstance(witness, DefaultWitness) and witness.problem)
    return is_noted


def mark(log: Log, folders: Iterable[Path], *, is_removed: bool = False) -> None:
    for folder in folders:
        log.count_guard(_PREFIX + quote(os.fsencode(os.path.realpath(folder))), _REMOVED if is_removed else _MADE)


def folders(log: Log | None, witnesses: Iterable[Witness | None]) -> list[Path]:
    marks = (each for each in (log.guard_counts() if log else ()) if each.guard.startswith(_PREFIX))
    found = {
        os.fsdecode(unquote_to_bytes(each.guard.removeprefix(_PREFIX))) for each in marks if each.last_seq == _MADE
    }
    for witness in filter(None, witnesses):
        found.update(witness.backups())
    return sorted(map(Path, found))
