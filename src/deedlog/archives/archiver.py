"""Archiving: copying bodies to an archive, purging them from the log, and bringing them back.

Why nothing is lost: a body leaves the log only in the same commit as an event that says so, and only straight after its
confirmed copy has been read again and found to have the digest that the chain covers.
"""

import os
from collections.abc import Iterable, Iterator
from datetime import datetime
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from deedlog.archives import archive_reader
from deedlog.archives.archive_writer import ArchiveRewriter, ArchiveWriter
from deedlog.archives.holds import Holds, Owners
from deedlog.events import codec
from deedlog.events.clock import to_us
from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, InvalidInput, ReadOnly, StoreUnavailable, VersionConflict
from deedlog.events.log_events import BodiesPurged, BodiesReturned
from deedlog.events.ports import ArchiveTarget
from deedlog.events.ranges import Pairs, Ranges
from deedlog.projections.retention_state import Place, RetentionState
from deedlog.replay.entries import entries_in, entry_pages
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Progress, Reader
from deedlog.storage.writer import Transaction, retrying


def archivable_entries(
    reader: Reader, until: datetime | None, conversation: str | None, progress: Progress | None
) -> Iterator[Entry]:
    """The entries whose bodies are still in the log, and which are of that conversation and no newer than `until`."""
    owners, end = Owners(reader), reader.head().seq
    wanted = None if conversation is None else reader.stream_id("conversation", conversation)
    until_us = None if until is None else to_us(until)
    for page in entry_pages(reader.bare, 0, end):
        for entry in page:
            if entry.body is None or (archived := codec.retention_of(entry).archived) == "never":
                continue
            if not codec.body_is_intact(entry):
                raise codec.damaged(entry.seq)
            is_old = until_us is None or said_us(entry) <= until_us
            is_wanted = is_old and (wanted is None or owners.stream_of_conversation(entry) == wanted)
            if is_wanted and (archived == "by_age" or owners.has_ended(entry.stream)):
                yield entry
        if progress:
            progress(page[-1].seq, end)


def said_us(entry: Entry) -> int:
    """The time that a message or a note was given as its own, or else when the event was recorded."""
    said = getattr(codec.decode(entry).body, "time", None) if b'"time":' in (entry.body or b"") else None
    return entry.time_us if said is None else to_us(said)


class Archived(Struct, kw_only=True):
    """What one call of `archive` did.

    Counts of bodies. In a dry run they are what would happen. `held` were kept in the log by a hold.
    """

    target: str
    dry_run: bool
    chosen: int = 0
    bytes: int = 0
    archived: int = 0
    purged: int = 0
    held: int = 0
    warnings: list[str] = []


def refuse_inside_store(target: ArchiveTarget, store: str) -> None:
    """`store` is the store's folder or URL."""
    are_folders = os.path.isabs(store) and os.path.isabs(target.location)
    if are_folders and Path(target.location).resolve().is_relative_to(Path(store).resolve()):
        raise InvalidInput("An archive inside the store's folder would be lost with it. Nothing was written.")


def plan_archiving(
    reader: Reader, retention: RetentionState, target: ArchiveTarget, entries: Iterable[Entry], purge: bool
) -> Archived:
    """What archiving these entries would do, for a dry run."""
    result, holds, there = (
        Archived(target=target.location, dry_run=True),
        Holds(reader),
        _archived_at(retention, target),
    )
    for entry in entries:
        result.chosen += 1
        result.bytes += len(entry.body or b"")
        result.archived += entry.seq not in there
        result.held += (is_held := purge and holds.protect(entry))
        result.purged += purge and not is_held
    return result


class Archiver:
    """One run of archiving to one target."""

    def __init__(self, archive_writer: ArchiveWriter, target: ArchiveTarget) -> None:
        self._archive_writer, self._target = archive_writer, target
        self._reader, self._retention_index = archive_writer.reader, archive_writer.retention_index
        self._owners = Owners(archive_writer.reader)
        self._result = Archived(target=target.location, dry_run=False)

    def run(self, until: datetime | None, conversation: str | None, purge: bool, progress: Progress | None) -> Archived:
        result, chosen = self._result, Pairs()
        try:
            self._prove_target()
            self._clear_away_leftovers()
            for entries in archive_reader.in_groups(archivable_entries(self._reader, until, conversation, progress)):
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
        retention = self._retention_index.read().retention
        if elsewhere := Ranges(chosen) - retention.erased - _archived_at(retention, self._target):
            result.warnings.append(
                f"Another run is still archiving {len(elsewhere):,} of the bodies; they were left to it."
            )
        return result

    def _prove_target(self) -> None:
        from deedlog.archives.targets import factory, program

        program.trust_command(self._target.location)
        retention = self._retention_index.read().retention
        try:
            if any(
                copy.target == self._target.location and copy.ranges & retention.purged
                for copy in retention.confirmed()
            ):
                self._target.get("probe")  # Writing to a disk that is not mounted would start a second archive.
            if not _archived_at(retention, self._target):
                factory.probe_target(self._target)
        except ArchiveError as error:
            self._archive_writer.note_failure((self._target.location, "probe"), error)
            raise

    def _clear_away_leftovers(self) -> None:
        """Confirm what killed or failed runs left if it is sound, and else drop it, unless bodies depend on it."""
        ArchiveRewriter(
            self._archive_writer,
            lambda copy: copy.target == self._target.location and (copy.status != "confirmed" or copy.is_suspect),
        ).run(waits=False)

    def _copy(self, entries: list[Entry]) -> bool:
        snapshot = self._retention_index.read()
        retention = snapshot.retention
        claimed = (
            c
            for c in retention.copies.values()
            if c.target == self._target.location and self._archive_writer.is_claimed(c)
        )
        wanted = Ranges.of(entry.seq for entry in entries) - retention.erased - _archived_at(retention, self._target)
        if not (wanted := wanted - Ranges.union(copy.ranges for copy in claimed)):
            return True
        records = archive_reader.records_of(entry for entry in entries if entry.seq in wanted)
        name = archive_reader.new_object_name(self._reader.log.identity.log_id, wanted.pairs[0][0], wanted.pairs[-1][1])
        is_confirmed = self._archive_writer.write(
            snapshot, (self._target.location, name), [self._target], records, wanted
        )
        self._result.archived += len(records) * is_confirmed
        return is_confirmed

    def _purge(self, chosen: Ranges) -> None:
        for place in [
            place for place in self._retention_index.read().retention.copies if place[0] == self._target.location
        ]:
            self._archive_writer.writer.transact(partial(self._purge_copy, place, chosen))
        # Also when this run purged nothing, since the last may have been killed just before this.
        if self._retention_index.read().retention.purged:
            try:
                self._reader.log.compact(shrinks=True)
            except (ReadOnly, StoreUnavailable) as error:
                self._result.warnings.append(f"The space has not been given back to the disk. {error}")

    def _purge_copy(self, place: Place, chosen: Ranges, transaction: Transaction) -> None:
        snapshot, holds = self._retention_index.read(), Holds(self._reader, self._owners)
        transaction.expect(snapshot.versions | holds.versions)
        if (copy := snapshot.retention.copies.get(place)) is None or copy.status != "confirmed" or copy.is_suspect:
            return
        present = [e for e in entries_in(self._reader.bare, copy.ranges & chosen) if e.body is not None]
        if entries := [entry for entry in present if not holds.protect(entry)]:
            try:
                self._archive_writer.archive_reader.check(copy, entries)
            except ArchiveError as error:
                if self._retention_index.read().links != snapshot.links:
                    raise VersionConflict from error  # An erasure may have been rewriting it.
                self._archive_writer.note_failure(place, error)
                raise
            ranges = Ranges.of(entry.seq for entry in entries)
            transaction.amend([BodiesPurged(ranges=ranges.pairs)], dict.fromkeys(ranges))
        self._result.purged += len(entries)
        self._result.held += len(present) - len(entries)


def _archived_at(retention: RetentionState, target: ArchiveTarget) -> Ranges:
    sound = (copy for copy in retention.confirmed() if copy.target == target.location and not copy.is_suspect)
    return Ranges.union(copy.ranges for copy in sound)


def return_bodies(archive_writer: ArchiveWriter, conversation: str | None, progress: Progress | None) -> int:
    """Put purged bodies into the log again, and give their number. Their copies stay in the archive."""
    reader, owners = archive_writer.reader, Owners(archive_writer.reader)
    retention = archive_writer.retention_index.read().retention
    purged, count = retention.purged - retention.erased, 0
    entries = entries_in(reader.bare, purged)
    if conversation is not None:
        upto = {segment.stream: segment.upto_seq for segment in Lineage(reader, conversation).segments()}
        entries = (e for e in entries if e.seq <= upto.get(owners.stream_of_conversation(e) or b"", 0))
    filled = (replace(entry, body=entry.body or _fetched(archive_writer, entry)) for entry in entries)

    def put_back(group: list[Entry], transaction: Transaction) -> int:
        transaction.expect((snapshot := archive_writer.retention_index.read()).versions)
        if bodies := {
            entry.seq: entry.body for entry in group if entry.body and entry.seq not in snapshot.retention.erased
        }:
            transaction.amend([BodiesReturned(ranges=Ranges.of(bodies).pairs)], bodies)
        return len(bodies)

    for group in archive_reader.in_groups(filled):
        count += archive_writer.writer.transact(partial(put_back, group))
        if progress:
            progress(count, len(purged))
    return count


def _fetched(archive_writer: ArchiveWriter, entry: Entry) -> bytes | None:
    try:
        return archive_writer.archive_reader.fetch(archive_writer.retention_index.last_read.retention, entry)
    except ArchiveError:
        return archive_writer.reader.log.read(entry.seq - 1, entry.seq, 1)[0].body  # It looks again for an erasure.
