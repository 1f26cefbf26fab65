"""Archive, then purge.

Why nothing is lost: a body leaves the log only in the same commit as an event that says so, and only
straight after its confirmed copy has been read again and found to have the digest that the chain covers.
"""

from collections.abc import Iterable
from datetime import datetime
from functools import partial

from msgspec import Struct

from deedlog.archives import choosing, objects
from deedlog.archives.choosing import Holds, Owners
from deedlog.archives.courier import Courier
from deedlog.archives.rewriting import Rewriter
from deedlog.events.custody import BodiesPurged
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, ReadOnly, StoreUnavailable, VersionConflict
from deedlog.events.ports import ArchiveTarget
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections.custody import Custody, Place
from deedlog.replay import carrying
from deedlog.replay.reader import Progress, Reader
from deedlog.writer.writer import retrying


class Archived(Struct, kw_only=True):
    """Counts of bodies. In a dry run they are what would happen. `held` were kept in the log by a hold."""

    target: str
    dry_run: bool
    chosen: int = 0
    bytes: int = 0
    archived: int = 0
    purged: int = 0
    held: int = 0
    warnings: list[str] = []


def plan(reader: Reader, custody: Custody, target: ArchiveTarget, entries: Iterable[Entry], purge: bool) -> Archived:
    result, holds, there = Archived(target=target.location, dry_run=True), Holds(reader), _there(custody, target)
    for entry in entries:
        result.chosen += 1
        result.bytes += len(entry.body or b"")
        result.archived += entry.seq not in there
        result.held += (is_held := purge and holds.protect(entry))
        result.purged += purge and not is_held
    return result


class Archiver:
    def __init__(self, courier: Courier, target: ArchiveTarget) -> None:
        self._courier, self._target = courier, target
        self._reader, self._ledger = courier.reader, courier.ledger
        self._owners = Owners(courier.reader)
        self._result = Archived(target=target.location, dry_run=False)

    def run(self, until: datetime | None, conversation: str | None, purge: bool, progress: Progress | None) -> Archived:
        result, chosen = self._result, Pairs()
        try:
            self._prove_target()
            self._clear_away_leftovers()
            for entries in objects.in_groups(choosing.content(self._reader, until, conversation, progress)):
                chosen += Ranges.of(entry.seq for entry in entries).pairs
                result.chosen += len(entries)
                result.bytes += sum(len(entry.body or b"") for entry in entries)
                while not retrying(partial(self._copy, entries)):
                    pass
            if purge:
                self._purge(Ranges(chosen))
        except ArchiveError as error:
            purged = f" {result.purged:,} were purged before this, each after its own check." * bool(result.purged)
            raise ArchiveError(f"{error} Every body without a sound copy is still in the log.{purged}") from error
        custody = self._ledger.read().custody
        if elsewhere := Ranges(chosen) - custody.erased - _there(custody, self._target):
            result.warnings.append(
                f"Another run is still archiving {len(elsewhere):,} of the bodies; they were left to it."
            )
        return result

    def _prove_target(self) -> None:
        from deedlog.archives.targets import opening, trust

        trust.remember(self._target.location)
        custody = self._ledger.read().custody
        try:
            if any(
                copy.target == self._target.location and copy.ranges & custody.purged for copy in custody.confirmed()
            ):
                self._target.get("probe")  # Writing to a disk that is not mounted would start a second archive.
            if not _there(custody, self._target):
                opening.probe(self._target)
        except ArchiveError as error:
            self._courier.note_failure((self._target.location, "probe"), error)
            raise

    def _clear_away_leftovers(self) -> None:
        """What killed or failed runs left is confirmed if it is sound, and else dropped, unless bodies depend on it."""
        Rewriter(
            self._courier,
            lambda copy: copy.target == self._target.location and (copy.status != "confirmed" or copy.is_suspect),
        ).run(waits=False)

    def _copy(self, entries: list[Entry]) -> bool:
        account = self._ledger.read()
        custody = account.custody
        claimed = (
            c for c in custody.copies.values() if c.target == self._target.location and self._courier.is_claimed(c)
        )
        wanted = Ranges.of(entry.seq for entry in entries) - custody.erased - _there(custody, self._target)
        if not (wanted := wanted - Ranges(pair for copy in claimed for pair in copy.ranges.pairs)):
            return True
        records = objects.records_of(entry for entry in entries if entry.seq in wanted)
        name = objects.new_name(self._reader.log.identity.log_id, wanted.pairs[0][0], wanted.pairs[-1][1])
        is_confirmed = self._courier.deliver(account, (self._target.location, name), [self._target], records, wanted)
        self._result.archived += len(records) * is_confirmed
        return is_confirmed

    def _purge(self, chosen: Ranges) -> None:
        for place in [place for place in self._ledger.read().custody.copies if place[0] == self._target.location]:
            retrying(partial(self._purge_copy, place, chosen))
        # Also when this run purged nothing, since the last may have been killed just before this.
        if self._ledger.read().custody.purged:
            try:
                self._reader.log.compact()
            except (ReadOnly, StoreUnavailable) as error:
                self._result.warnings.append(f"The space has not been given back to the disk. {error}")

    def _purge_copy(self, place: Place, chosen: Ranges) -> None:
        account, holds, writer = self._ledger.read(), Holds(self._reader, self._owners), self._courier.writer
        if (copy := account.custody.copies.get(place)) is None or copy.status != "confirmed" or copy.is_suspect:
            return
        present = [e for e in carrying.entries_in(self._reader.bare, copy.ranges & chosen) if e.body is not None]
        if entries := [entry for entry in present if not holds.protect(entry)]:
            try:
                self._courier.shelves.check(copy, entries)
            except ArchiveError as error:
                if self._ledger.read().links != account.links:
                    raise VersionConflict from error  # An erasure may have been rewriting it.
                self._courier.note_failure(place, error)
                raise
            ranges = Ranges.of(entry.seq for entry in entries)
            writer.amend([BodiesPurged(ranges=ranges.pairs)], dict.fromkeys(ranges), account.versions | holds.versions)
        self._result.purged += len(entries)
        self._result.held += len(present) - len(entries)


def _there(custody: Custody, target: ArchiveTarget) -> Ranges:
    sound = (copy for copy in custody.confirmed() if copy.target == target.location and not copy.is_suspect)
    return Ranges(pair for copy in sound for pair in copy.ranges.pairs)
