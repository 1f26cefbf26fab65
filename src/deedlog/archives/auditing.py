"""Reading every confirmed copy again."""

from collections.abc import Iterator
from contextlib import suppress

from deedlog.archives.objects import ERASED
from deedlog.archives.shelves import Shelves
from deedlog.events.errors import ArchiveError
from deedlog.events.ranges import Ranges
from deedlog.projections.custody import Copy, Custody
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Reader
from deedlog.replay.verify import Problem


def audit(reader: Reader, ledger: Ledger, shelves: Shelves) -> Iterator[Problem]:
    for copy in ledger.read().custody.confirmed():
        if (problem := _problem_with(copy, reader, ledger.last_read.custody, shelves)) is not None:
            is_current = ledger.read().custody.copies.get((copy.target, copy.name)) == copy
            if is_current:  # Else an erasure has replaced it meanwhile.
                yield problem


def _problem_with(copy: Copy, reader: Reader, custody: Custody, shelves: Shelves) -> Problem | None:
    if erased := copy.ranges & custody.erased:
        with suppress(ArchiveError):
            if held := _states(copy, erased, reader, shelves)[0]:
                words = f"{copy.target} still holds {len(held):,} erased bodies. Run `deedlog forget --finish`."
                return Problem("archive", held.pairs[0][0], words)
    if wanted := copy.ranges - custody.erased:
        try:
            shelves.check(copy, list(carrying.entries_in(reader.bare, wanted)))
        except ArchiveError as error:
            words = f"{error} Purged bodies that depend on it: {len(wanted & custody.purged):,}."
            return Problem("archive", wanted.pairs[0][0], words)
    return None


def erased_elsewhere(reader: Reader, custody: Custody, shelves: Shelves) -> Ranges:
    """Purged bodies that another history has erased from the archives that can be reached."""
    found, failed = Ranges(), set()
    for copy in custody.confirmed():
        if copy.target not in failed and (wanted := (copy.ranges & custody.purged) - custody.erased):
            try:
                found |= _states(copy, wanted, reader, shelves)[1]
            except ArchiveError:
                failed.add(copy.target)
    return found


def _states(copy: Copy, wanted: Ranges, reader: Reader, shelves: Shelves) -> tuple[Ranges, Ranges]:
    """Those whose bodies it holds, and those that it marks as erased."""
    records = found[2] if (found := shelves.find(copy)) else {}
    there = [
        (e.seq, records[e.body_digest][1]) for e in carrying.entries_in(reader.bare, wanted) if e.body_digest in records
    ]
    return Ranges.of(seq for seq, body in there if body), Ranges.of(seq for seq, body in there if body == ERASED)
