"""Restoring a store from a backup or a topic, one tenant at a time.

The new log is built in a staging area and swapped in whole, so a kill leaves either the old log or the finished new
one. `RestoreJob.run` takes these steps:

1. Load the events up to the offset into the staging area.
2. Read what happened after the offset, from the source, the log that is replaced and the witnesses.
3. Record the restore, which begins a new epoch.
4. Repeat the erasures that came after the offset.
5. Hold the effects that may have happened since, and repeat the denials, revocations and legal holds.
6. Save a copy of the log that is replaced.
7. Swap the new log in.
8. Clear erased content from files, archives and backups.
"""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from datetime import datetime
from typing import Protocol

from msgspec import Struct

from deedlog.events.clock import from_us, to_us
from deedlog.events.envelope import Head
from deedlog.events.errors import CorruptLog, InvalidInput
from deedlog.events.limits import check_count
from deedlog.events.log_events import StoreRestored, WitnessRetired
from deedlog.events.ports import Relayed
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import RetentionState
from deedlog.recovery import backups, replaced_log, restore_sources
from deedlog.recovery.backup_format import BackupContents
from deedlog.recovery.backups import Folder, backup_folder
from deedlog.recovery.lost_effects import hold_lost_effects, lost_attempts, repeat_lost_denials
from deedlog.recovery.replaced_log import LostEvents, ReplacedCopy, ReplacedLog, open_replaced, read_lost_part
from deedlog.recovery.restore_sources import RestoreSource
from deedlog.recovery.witness import Witness, WitnessMetadata
from deedlog.recovery.witness_locations import open_default_witness, open_named_witness
from deedlog.replay import relay_marks, streams
from deedlog.replay.reader import Offset, Progress, Reader
from deedlog.storage import locations
from deedlog.storage.locations import IN_MEMORY, Location
from deedlog.storage.store import Staging, Store, StoreInUse
from deedlog.storage.writer import Writer


class Restored(Struct, frozen=True, kw_only=True):
    """The result of restoring one tenant.

    `offset` and `link` are those of the last event that was restored, and `rolled_forward` counts the events that came
    from a topic. `lost_seq` is how far the log is known to have got. Without a backup, `backup_time` is the time of the
    last event.

    `erasures` counts the later erasures that were applied again; unless `knows_erasures`, there may be more. With
    `is_witnessed`, only the effects that the witness saw start are held. `replaced` is the folder in which the earlier
    log is kept. That folder is a backup, unless the log `was_damaged`.
    """

    tenant: str
    offset: int
    link: str
    rolled_forward: int
    head: int
    epoch: int
    backup_time: datetime
    restore_point: str | None
    lost_seq: int | None
    erasures: int
    knows_erasures: bool
    is_witnessed: bool
    pending: list[str]
    warnings: list[str]
    replaced: str | None = None
    was_damaged: bool = False


class LaterHistory(Struct, frozen=True):
    """What is known of the time after the offset that is restored.

    Each of `histories` is another log's record of erasures and archives, with the last event that it shares with the
    restored one. `purged` are the bodies that the backup lacks because they were archived later.
    """

    histories: list[tuple[RetentionState, int]]
    witnesses: list[Witness]
    purged: Ranges
    erased_streams: list[bytes]


class RestoredLog(Protocol):
    """A restored log, opened for writing. Erasing belongs to a higher layer, which provides this."""

    reader: Reader
    writer: Writer

    def recover_erasures(self, later: LaterHistory, progress: Progress | None) -> int:
        """Erase again what was erased after the backup, and give the number of those erasures."""

    def finish_erasures(self, progress: Progress | None) -> list[str]:
        """Clear files, archives and backups of what is erased, and say what could not be cleared."""


class _Witnesses(Struct, frozen=True):
    """The witnesses that a restore reads.

    `metadata` is None if the `named` one is missing, empty or retired. It is then not among the `usable` ones.
    """

    named: Witness | None
    metadata: WitnessMetadata | None
    usable: list[Witness]


class RestoreJob:
    """The restore of one tenant. Call `check` and then `run`."""

    def __init__(
        self,
        source: RestoreSource,
        digest: str,
        store: Location,
        may_replace: bool,
        witness: Location | None,
        open_log: Callable[[Store], RestoredLog],
        clock: Callable[[], datetime] | None,
    ) -> None:
        self._source, self._digest, self._tenant = source, digest, source.tenant
        self._store, self._may_replace, self._witness, self._open_log = store, may_replace, witness, open_log
        self._clock = None if clock is None else lambda: to_us(clock())

    def check(self, at: Offset | None, progress: Progress | None) -> BackupContents:
        """Verifies the source and the destination before anything is written."""
        self._source.check_offset(at)
        with ExitStack() as stack:
            self._open_replaced(stack)
            self._open_named_witness(stack)
        return self._source.verify(progress)

    def run(self, contents: BackupContents, at: Offset | None, progress: Progress | None) -> Restored:
        """Restores up to `at`, in the steps that the module lists. `contents` is the result of `check`."""
        with locations.stage(self._store, self._tenant, self._source.identity, self._clock) as staging:
            lost = LostEvents()
            kept, topics = self._load(staging, at, lost, progress)
            restored = self._open_log(staging.store)
            with ExitStack() as stack:
                replaced, witnesses = self._open_replaced(stack), self._open_witnesses(stack)
                later = self._read_later_history(restored, contents, kept, replaced, lost, witnesses)
                record = self._record_restore(restored, kept, replaced, lost, witnesses, later)
                erasures = restored.recover_erasures(later, progress)
                _carry_over(restored, kept, lost, witnesses.usable)
                saved = self._save_replaced(replaced, staging, witnesses.usable, progress)
            self._swap_in(staging, replaced, saved)
        head, pending = self._finish(progress)
        return Restored(
            tenant=self._tenant,
            offset=kept.seq,
            link=kept.link.hex(),
            rolled_forward=max(kept.seq - self._source.backed_up, 0),
            head=head.seq,
            epoch=head.epoch,
            backup_time=record.backup_time,
            restore_point=record.restore_point,
            lost_seq=record.lost_seq,
            erasures=erasures,
            knows_erasures=record.knows_erasures,
            is_witnessed=record.witness is not None,
            pending=pending,
            warnings=list(self._warnings(kept, topics, witnesses)),
            replaced=str(saved.folder) if saved else None,
            was_damaged=saved is not None and not saved.is_backup,
        )

    def _load(
        self, staging: Staging, at: Offset | None, lost: LostEvents, progress: Progress | None
    ) -> tuple[Head, Iterable[str]]:
        """Returns the last event that was loaded, and the topics that the log is relayed to."""
        kept = self._source.load(staging.store.log, at, lost.read, progress)
        if (topic := self._source.topic) and (relayed := self._source.relayed):
            mark = relayed.seq if relayed.seq <= kept.seq else relay_marks.STOPPED
            relay_marks.note(staging.store.log, topic.name, mark)
        return kept, relay_marks.read(staging.store.log)

    def _read_later_history(
        self,
        restored: RestoredLog,
        contents: BackupContents,
        kept: Head,
        replaced: ReplacedLog,
        lost: LostEvents,
        witnesses: _Witnesses,
    ) -> LaterHistory:
        """Also adds the replaced log's lost events to `lost`."""
        histories = [(contents.retention, kept.seq), *read_lost_part(replaced.log, restored.reader, lost)]
        purged = contents.absent.between(1, kept.seq) - contents.retention.erased
        erased = sorted({*lost.erased_streams, *self._source.erased_effects()})
        return LaterHistory(histories, witnesses.usable, purged, erased)

    def _record_restore(
        self,
        restored: RestoredLog,
        kept: Head,
        replaced: ReplacedLog,
        lost: LostEvents,
        witnesses: _Witnesses,
        later: LaterHistory,
    ) -> StoreRestored:
        """Appends StoreRestored, in an epoch above that of every other head that is known."""
        source, reader = self._source, restored.reader
        witness, metadata = witnesses.named, witnesses.metadata
        others = [
            *source.heads,
            *filter(None, [replaced.head if replaced.log else None, witness.head() if witness else None]),
            *filter(None, (each.head() for each in witnesses.usable)),
        ]
        point = next((each for each in reversed(source.points) if each.head == kept.seq), None)
        last = reader.envelope(kept.seq)
        # A log that names a witness performs no effect without it, so that witness has seen every attempt.
        recovery = streams.recovery(reader).read()[0]
        attached = voucher = recovery.witness if recovery else None
        if witness and metadata and attached in (None, metadata.id):
            voucher = metadata.id if metadata.is_complete and lost.was_seen_by(witness) else None
        record = StoreRestored(
            source=source.label,
            manifest=self._digest,
            backup_time=point.time if point else source.time,
            restore_point=point.restore_point if point else None,
            lost_seq=max((each.seq for each in others if not reader.has_link(each.seq, each.link)), default=None),
            lost_after=point.time if point else from_us(last.time_us) if last else None,
            witness=None if lost.has_retired_a_witness else voucher,
            lost_attempts=tuple(sorted(stream.hex() for stream in lost.begun)),
            lost_denials=tuple(sorted(denial.hex() for denial in lost.denied(reader))),
            knows_erasures=len(later.histories) > 1 or bool(metadata),
        )
        reader.log.begin_epoch(restored.writer.prepare([record], None, None), max(each.epoch for each in others) + 1)
        if attached and lost.has_retired_a_witness:
            restored.writer.append([WitnessRetired(by="restore", reason="It was retired in the part that was lost.")])
        return record

    def _save_replaced(
        self, replaced: ReplacedLog, staging: Staging, witnesses: list[Witness], progress: Progress | None
    ) -> ReplacedCopy | None:
        """Saves the log that is there now, and registers that copy and every other known backup in the new log."""
        folder = self._source.backup.folder if self._source.backup else None
        known = [*backups.known_backups(None, witnesses), *filter(None, [folder])]
        with suppress(CorruptLog):
            known += backups.known_backups(replaced.log, [])
        saved = None
        if replaced.head is None or replaced.head.seq:
            saved = replaced_log.save_copy(self._tenant, replaced.store, staging, folder, progress)
            known += [saved.folder] if replaced.log or replaced.head is None else []
        backups.mark_backups(staging.store.log, known)
        return saved

    def _swap_in(self, staging: Staging, replaced: ReplacedLog, saved: ReplacedCopy | None) -> None:
        try:
            staging.swap_in(replaced.head)
        except StoreInUse:
            if saved is not None:
                with ExitStack() as stack:
                    replaced_log.discard_copy(saved, self._open_replaced(stack).store)
            raise

    def _finish(self, progress: Progress | None) -> tuple[Head, list[str]]:
        """A named witness is only read, so that trying a backup in a scratch place cannot disturb the live store."""
        with closing(locations.open_store(self._store, self._tenant, "write", self._clock)) as store:
            restored = self._open_log(store)
            if default := open_default_witness(self._store, store.address, self._tenant, store.log.identity):
                with closing(default):  # A rollback to before the restore would lose the log's own marks.
                    for folder in backups.known_backups(store.log, []):
                        default.note_backup(str(folder))
            pending = restored.finish_erasures(progress)
            return restored.reader.head(), pending

    def _warnings(self, kept: Head, topics: Iterable[str], witnesses: _Witnesses) -> Iterator[str]:
        source = self._source
        yield from source.warnings
        if witnesses.named and not witnesses.metadata:
            yield f"The witness {witnesses.named.label} is missing, empty or retired, and was not used."
        if source.relayed and source.relayed.seq > kept.seq:
            yield "The topic goes on past the offset, so the relay will stop until it is told to --start-over."
        for topic in () if source.topic else topics:
            yield f"It was relayed to the topic {topic}. To recover what that holds, restore with --topic instead."

    def _open_replaced(self, stack: ExitStack) -> ReplacedLog:
        return open_replaced(stack, self._store, self._tenant, self._source.identity.log_id, self._may_replace)

    def _open_witnesses(self, stack: ExitStack) -> _Witnesses:
        named, metadata = self._open_named_witness(stack)
        default = open_default_witness(
            self._store, locations.address_of(self._store), self._tenant, self._source.identity
        )
        if default:
            stack.enter_context(closing(default))
        return _Witnesses(named, metadata, list(filter(None, (named if metadata else None, default))))

    def _open_named_witness(self, stack: ExitStack) -> tuple[Witness | None, WitnessMetadata | None]:
        if (witness := open_named_witness(self._witness, self._tenant, self._store)) is None:
            return None, None
        metadata = stack.enter_context(closing(witness)).metadata()
        if metadata and metadata.log_id != self._source.identity.log_id:
            raise InvalidInput(f"The witness {witness.label} is not of the log to restore. Nothing was written.")
        return witness, None if metadata and metadata.is_retired else metadata


def _carry_over(restored: RestoredLog, kept: Head, lost: LostEvents, witnesses: list[Witness]) -> None:
    """Holds the effects that the lost part had begun, and records its denials and restrictions again."""
    reader, writer = restored.reader, restored.writer
    witnessed_attempts = (stream for each in witnesses for stream, _ in lost_attempts(reader, each))
    hold_lost_effects(reader, writer, (*lost.begun, *witnessed_attempts), kept.seq + 1)
    witnessed_denials = dict.fromkeys(denial for each in witnesses for denial in each.denials())
    repeat_lost_denials(reader, writer, witnessed_denials | lost.denied(reader))
    if restrictions := replaced_log.restrictions_still_needed(reader, list(lost.restrictions.values())):
        writer.append(restrictions)


def prepare_restore(
    source: Folder | Relayed,
    store: Location,
    tenant: str | None,
    topic: Relayed | None,
    keyring: Folder | None,
    at: Offset | None,
) -> tuple[list[RestoreSource], str]:
    """Checks a restore's arguments. Returns the source of each tenant, and the digest of the backup's manifest."""
    if store == IN_MEMORY:
        raise InvalidInput("A backup is restored to a folder or a postgresql:// URL, not ':memory:'.")
    if not isinstance(topic, Relayed | None) or (isinstance(source, str) and source.startswith("kafka:")):
        raise InvalidInput("Give a topic as deedlog.relay.Topic(url). Nothing was written.")
    if isinstance(source, Relayed) and topic is not None:
        raise InvalidInput("A restore takes one topic, alone or after a backup. Nothing was written.")
    folder, topic = (None, source) if isinstance(source, Relayed) else (backup_folder(source, os.fspath(store)), topic)
    if not isinstance(at, datetime | None):
        check_count(at, "An offset")
    found, digest = restore_sources.find_sources(folder, topic, keyring, tenant)
    if isinstance(at, int) and len(found) > 1:
        raise InvalidInput("Each tenant has its own sequence numbers. Nothing was written; name one, or give a time.")
    return found, digest
