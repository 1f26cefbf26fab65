"""Reading every confirmed copy again."""

from collections.abc import Iterator

from deedlog.archives.shelves import Shelves
from deedlog.events.errors import ArchiveError
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Reader
from deedlog.replay.verify import Problem


def audit(reader: Reader, ledger: Ledger, shelves: Shelves) -> Iterator[Problem]:
    for copy in ledger.read().custody.confirmed():
        wanted = copy.ranges - ledger.last_read.custody.erased
        try:
            if wanted:
                shelves.check(copy, list(carrying.entries_in(reader.bare, wanted)))
        except ArchiveError as error:
            custody = ledger.read().custody
            if custody.copies.get((copy.target, copy.name)) == copy:  # Else an erasure has replaced it meanwhile.
                purged = len(wanted & custody.purged)
                yield Problem("archive", wanted.pairs[0][0], f"{error} Purged bodies that depend on it: {purged:,}.")
