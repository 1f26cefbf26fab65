"""An erasure, from the record of its request to its receipt.

Its steps are: find the events, remove their bodies from the log and the views, rewrite the archives and backups,
clear the store's files, tell the witness, and record that it is complete. Every step can be done again, so a later
call finishes an erasure that was cut off.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from datetime import datetime
from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.archives.archive_reader import erased_elsewhere
from deedlog.archives.archive_writer import ArchiveRewriter, ArchiveWriter
from deedlog.erasure.backup_eraser import BackupOutcome
from deedlog.erasure.removal import Remover
from deedlog.erasure.selector_factory import SelectorFactory
from deedlog.events import codec, log_events
from deedlog.events.clock import from_us
from deedlog.events.envelope import Batch
from deedlog.events.errors import (
    ArchiveError,
    DeedlogError,
    ErasureUnfinished,
    ReadOnly,
    StoreError,
    VersionConflict,
    ViewDamaged,
    without_advice,
)
from deedlog.events.ports import PendingRewrite
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import Erasure
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.recovery.witness import ErasureSubject
from deedlog.replay import erased_rows, relay_marks
from deedlog.replay.entries import entries_in
from deedlog.replay.reader import Progress
from deedlog.storage.store import Store
from deedlog.storage.writer import Transaction, retrying

_LAST_EVENTS = 100  # No index orders the log by time, so only these are searched for a later one.
_COPIES = "Backups that the log was not told of, copies, exports and evidence bundles made before now."
_NOTIFICATIONS = (
    "Any notifications that were already sent about the erased effects and runs. They name keys, records and amounts."
)
_ANNOUNCED_STREAMS = ("effect", "record", "run", "agent", "graph")  # What an approval or a finding can be about.
_LOST_HISTORY = "What was archived from the part of the log that a rollback lost."
_AS_A_GUEST = (
    "What the user wrote as a guest in the conversation that begins at event {}, under a share from deedlog 0.1, "
    "which did not record who wrote what. Forget those messages by their sequence numbers."
)
_TOPIC = (
    "The Kafka topic {}, until the relay has published this erasure and the broker has compacted; "
    "and whatever its consumers have kept."
)


class ErasureReceipt(Struct, frozen=True, kw_only=True):
    """What an erasure took, and what it could not reach. It holds no user's name and no content.

    `removed` counts the events by type, and `ranges` names them. `backups` are the folders that are known to be clear
    of them, or in a dry run those that hold any. `only_in_backups` counts, in a dry run, the events that would go from
    a history that a restore replaced. `unfinished_effects` counts the effects that went while they were waiting,
    approved and not performed, or in doubt. Nothing will finish those.

    `pending` says what has yet to happen. If the erasure is `complete`, that is at most a rewrite of PostgreSQL's
    files, which follows by itself.

    `beyond_reach` also names a backup that has kept content under a hold which a rollback took from the log, and a
    conversation that was shared with the user under release 0.1.0, which did not record what a guest wrote.
    """

    id: str | None
    complete: bool
    events: int
    removed: dict[str, int]
    ranges: list[tuple[int, int]]
    archive_objects: int = 0
    pending: list[str] = []
    beyond_reach: list[str] = []
    backups: list[str] = []
    only_in_backups: int = 0
    unfinished_effects: int = 0


class Eraser:
    """Carries out erasures. `scrub_search` clears the search index, and raises if it cannot."""

    def __init__(
        self,
        archive_writer: ArchiveWriter,
        detector: RollbackDetector,
        store: Store,
        selectors: SelectorFactory,
        scrub_search: Callable[[], None],
        clear_backups: Callable[[], BackupOutcome],
    ) -> None:
        self._clear_backups = clear_backups
        self.archive_writer, self.detector, self.selectors = archive_writer, detector, selectors
        self._views, self._dead_rows, self._scrub_search = store.views, store.dead_rows, scrub_search
        self.reader, self.writer = archive_writer.reader, archive_writer.writer
        self.retention_index = archive_writer.retention_index
        self._remover = Remover(self.reader, self.writer, store.views, selectors.index)

    def request(
        self,
        about: ErasureSubject,
        by: str | None,
        reason: str | None,
        erasure: str | None = None,
        *,
        event: int | None = None,
        key: str | None = None,
        expected: dict[bytes, int] | None = None,
    ) -> str:
        """Record that something is to be forgotten, and give the erasure's id. Nothing is removed yet."""
        name = erasure or f"er-{os.urandom(8).hex()}"
        body = log_events.ErasureRequested(
            erasure=name, scope=about.scope, subject=about.subject, event=event, until=about.until, by=by, reason=reason
        )
        self.writer.append([body], key=key, expected=expected)
        return name

    def apply(self, erasures: Sequence[Erasure], given: Ranges, progress: Progress | None) -> str | None:
        """Take the bodies out of the log and the views. If some events could not be searched, the result says why."""
        # An erasure by age spares what is held, and the others must not. So it has a selector to itself.
        by_age = [[each] for each in erasures if each.kind == "age" and not each.is_inherited]
        groups = filter(None, [[each for each in erasures if [each] not in by_age], *by_age])
        unreadable = None
        for number, group in enumerate(groups):
            once = partial(self._apply_once, group[-1].id, group, Ranges() if number else given, progress)
            unreadable = retrying(once) or unreadable
        return unreadable

    def _apply_once(self, name: str, erasures: list[Erasure], given: Ranges, progress: Progress | None) -> str | None:
        selector = self.selectors.selector(erasures, given, progress)
        # Each removal fences off the writers that could add to it, so the second scan is nearly always the last.
        while (found := selector.scan(progress)).by_stream or found.to_fence:
            self._remover.remove(name, found, selector, partial(self._heed_later_requests, erasures))
        return selector.fetcher.unreadable

    def _heed_later_requests(self, erasures: list[Erasure]) -> dict[bytes, int]:
        """The versions under which no later request can concern a conversation's owner.

        An owner who is being forgotten must not be written back. If a later request may concern one, it is added to
        `erasures`, and VersionConflict has the scan begin again.
        """
        snapshot, ours = self.retention_index.read(), {each.id for each in erasures}
        later = (each for each in snapshot.retention.erasures.values() if each.seq > erasures[0].seq)
        if unheeded := [each for each in later if each.id not in ours and each.kind in ("user", "conversation")]:
            erasures += unheeded
            raise VersionConflict
        requests = self.reader.stream_id("erasure", log_events.WHOLE_LOG)
        return {requests: snapshot.versions[requests]}

    def fence(self, streams: Iterable[bytes]) -> None:
        """Close the streams of runs and effects that a lost history erased, so that they cannot begin here."""
        unknown = (stream for stream in streams if not self.reader.version(stream))
        while group := list(islice(unknown, 1000)):
            self.writer.commit(Batch([codec.draft(stream, log_events.StreamErased()) for stream in group]), None)

    def learn_from_archives(self, progress: Progress | None) -> int:
        """Erase here what a lost history has erased from the archives. `finish` does the rest."""
        found = erased_elsewhere(self.reader, self.retention_index.read().retention, self.archive_writer.archive_reader)
        # An erasure here may have made the marks meanwhile.
        if found := found - self.retention_index.read().retention.erased:
            self._take("archive", found, progress)
        return len(found)

    def clear_copies_of_erased(self) -> list[str]:
        """Clear the copies that an erasure gave up on, or that a lost history made. Says which failed."""
        erased = self.retention_index.read().retention.erased
        (rewriter := ArchiveRewriter(self.archive_writer, lambda copy: bool(copy.ranges & erased))).run(waits=False)
        of_backups = self._clear_backups().failures if self.retention_index.read().retention.erasures else []
        return list(dict.fromkeys([*rewriter.failures.values(), *of_backups]))

    def finish(
        self, progress: Progress | None, *, including: str = "", give_up: bool = False, tells_witness: bool = True
    ) -> ErasureReceipt:
        """Finish all unfinished erasures together. With `give_up`, copies that fail are named as beyond reach."""
        known = self.retention_index.read().retention.erasures.values()
        if not (erasures := [each for each in known if each.completed_seq is None or each.id == including]):
            return ErasureReceipt(id=None, complete=True, events=0, removed={}, ranges=[])
        tell_witness = partial(self.tell_witness, erasures if tells_witness else [])
        _failure_of(tell_witness)  # Early, in case we are killed. It is told again below.
        try:
            unreadable = self.apply(erasures, Ranges(), progress)
            while later := self._applied_meanwhile(erasures):
                erasures += later
                unreadable = self.apply(erasures, Ranges(), progress)
        except (StoreError, ReadOnly) as error:
            raise _unfinished(self._receipt(erasures, including, pending=[without_advice(error)])) from error
        ranges = self._ranges_of(erasures)
        (rewriter := ArchiveRewriter(self.archive_writer, lambda copy: bool(copy.ranges & ranges))).run(waits=True)
        self.archive_writer.archive_reader.clear_cache()
        backups = self._clear_backups()
        of_copies = list(dict.fromkeys([*rewriter.failures.values(), *filter(None, [unreadable]), *backups.failures]))
        # The views come last: on PostgreSQL their rewrite takes the search index's dead rows along.
        steps: list[Callable[[], None]] = [self.reader.log.compact, self._scrub_search, self._scrub_views, tell_witness]
        pending = [*([] if give_up else of_copies), *filter(None, map(_failure_of, steps))]
        guest_in = sorted({seq for each in self._current(erasures) for seq in each.guest_in})
        receipt = self._receipt(erasures, including, pending=pending)
        beyond_reach = [
            *self._beyond_reach(rewriter.targets),
            *[_NOTIFICATIONS] * any(map(_may_be_announced, receipt.removed)),
            *map(_AS_A_GUEST.format, guest_in),
            *backups.beyond_reach,
            *(of_copies if give_up else []),
        ]
        rewrite = [] if pending else self.pending_rewrite()
        if rewrite and self._dead_rows:
            self._dead_rows.remove_at_exit()
        if not pending:
            self.writer.transact(partial(self._complete, erasures, [*beyond_reach, *rewrite]))
        receipt = replace(receipt, pending=pending or rewrite)
        receipt = replace(receipt, archive_objects=rewriter.objects, beyond_reach=beyond_reach, backups=backups.cleared)
        if pending:
            raise _unfinished(receipt)
        return receipt

    def pending_rewrite(self) -> list[str]:
        """Sentences on the erased rows that are still in the database's files."""
        return describe_rewrite(self._dead_rows.pending() if self._dead_rows else None)

    def take_missed(self, progress: Progress | None) -> None:
        """Erase what `verify` would report as missed by a finished erasure. `finish` does the rest."""
        if found := self.selectors.missed(archives=True, progress=progress):
            self._take("missed", found, progress)

    def _take(self, scope: str, events: Ranges, progress: Progress | None) -> None:
        """Erase these events under an erasure of their own, which has no subject."""
        name = self.request(ErasureSubject(scope, ""), None, None)
        self.apply([self.retention_index.read().retention.erasures[name]], events, progress)

    def _receipt(self, erasures: Sequence[Erasure], name: str, *, pending: list[str]) -> ErasureReceipt:
        ranges = self._ranges_of(erasures)
        return ErasureReceipt(
            id=name or erasures[-1].id,
            complete=not pending,
            events=len(ranges),
            removed=dict(Counter(entry.type for entry in entries_in(self.reader.bare, ranges))),
            ranges=ranges.pairs,
            pending=pending,
            unfinished_effects=len({seq for each in self._current(erasures) for seq in each.unfinished}),
        )

    def _applied_meanwhile(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        """Other erasures that have to end with these. What is taken is recorded under the newest, so they may hold our
        events.
        """
        ours = {each.id for each in erasures}
        return [
            each for each in self.retention_index.read().retention.unfinished() if each.ranges and each.id not in ours
        ]

    def _ranges_of(self, erasures: Sequence[Erasure]) -> Ranges:
        return Ranges.union(each.ranges for each in self._current(erasures))

    def _scrub_views(self) -> None:
        try:
            erased_rows.drop_outdated_views(self._views, self.reader)
            erased_rows.refold_postponed(self._views, self.reader)
            self._views.compact()
        except ViewDamaged:
            self._views.reset()
            self._views.compact()

    def tell_witness(self, erasures: Sequence[Erasure]) -> None:
        if erasures:
            self.detector.note_head(self.writer)  # It raises if the witness that the log names is not at hand.
        if witness := self.detector.witness:
            for each in self._current(erasures):
                erased = entries_in(self.reader.bare, each.ranges)
                witness.record_erasure(each.id, ErasureSubject(each.scope, each.subject, self._reach(each)), erased)

    def _reach(self, erasure: Erasure) -> datetime | None:
        """The time up to which it reaches. If the clock has just been set back, earlier events bear later times."""
        if erasure.is_inherited or erasure.ranges:
            return erasure.time
        last = self.reader.bare.read(max(erasure.seq - _LAST_EVENTS, 0), erasure.seq, _LAST_EVENTS)
        return from_us(max(entry.time_us for entry in last))

    def _complete(self, erasures: Sequence[Erasure], beyond_reach: list[str], transaction: Transaction) -> None:
        transaction.expect((snapshot := self.retention_index.read()).versions)
        unfinished = [each.id for each in erasures if snapshot.retention.erasures[each.id].completed_seq is None]
        if bodies := [log_events.ErasureCompleted(erasure=name, beyond_reach=beyond_reach) for name in unfinished]:
            transaction.append(bodies)

    def _current(self, erasures: Sequence[Erasure]) -> list[Erasure]:
        known = self.retention_index.read().retention.erasures
        return [known[each.id] for each in erasures]

    def _beyond_reach(self, targets: Iterable[str]) -> list[str]:
        found = [_COPIES, *self.reader.log.beyond_reach(), *[_LOST_HISTORY] * bool(self.detector.recovery().rollbacks)]
        found += map(_TOPIC.format, relay_marks.read(self.reader.bare))
        for target in sorted(targets):
            with suppress(ArchiveError):
                found += self.archive_writer.archive_reader.recorded(target).beyond_reach()
        return found


def describe_rewrite(rewrite: PendingRewrite | None) -> list[str]:
    if rewrite is None:
        return []
    return [
        f"No query can read the erased rows, but they are still in the files of {', '.join(rewrite.tables)}. Any "
        f"process that has the store open to write as its owner rewrites those, from {rewrite.due:%Y-%m-%d %H:%M} "
        "UTC on. `deedlog forget --finish` does it now.",
        *rewrite.obstacles,
    ]


def _may_be_announced(event_type: str) -> bool:
    """Whether a notification can name such an event's subject. The log does not record which ones were sent."""
    return event_type in codec.BODY_TYPES and codec.BODY_TYPES[event_type].STREAM[0] in _ANNOUNCED_STREAMS


def _failure_of(step: Callable[[], None]) -> str | None:
    try:
        step()
    except DeedlogError as error:
        return without_advice(error)
    return None


def _unfinished(receipt: ErasureReceipt) -> ErasureUnfinished:
    return ErasureUnfinished(
        f"The erasure is recorded, and has taken {receipt.events:,} events from the log, but it is not finished. "
        f"{' '.join(receipt.pending)} Mend that, and run `deedlog forget --finish`.",
        receipt=receipt,
    )
