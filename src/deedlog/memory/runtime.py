"""The runtime: the parts of one open tenant, wired together.

`Memory` and its handles are thin layers over a runtime. The service, the adapters and the commands need more than
those offer, so they take the runtime itself, from `runtime_of`. It is not part of the public interface.
"""

import copy
import logging
import os
import threading
import time
from collections.abc import Callable, Iterable, Sequence
from contextlib import suppress
from functools import cached_property, partial
from typing import Protocol, TypeVar

from deedlog.archives.archive_reader import ArchiveReader, TargetLocation
from deedlog.archives.archive_writer import ArchiveWriter
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.effects.caller import CallServices
from deedlog.effects.controls import Controls
from deedlog.effects.run_writer import RunWriter
from deedlog.erasure.backup_eraser import BackupEraser
from deedlog.erasure.eraser import Eraser
from deedlog.erasure.recovered_erasures import WitnessSync, from_witness
from deedlog.erasure.selector_factory import SelectorFactory
from deedlog.erasure.subject_index import SubjectIndex
from deedlog.erasure.upkeep import Upkeep
from deedlog.events.errors import DeedlogError, InvalidInput, ReadOnly, StoreError, WitnessUnavailable
from deedlog.events.guards import Guard
from deedlog.events.limits import check_name, check_optional_name
from deedlog.events.ranges import Ranges
from deedlog.projections.projection import Projection, View, projection_of
from deedlog.recall.configuration import IndexPolicy, Recall
from deedlog.recall.extraction_backlog import ExtractionBacklog
from deedlog.recall.extractors import OpenAIExtractor
from deedlog.recall.model_extraction import ModelExtraction
from deedlog.recall.recall_service import RecallService
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.recovery.rollback_detector import RollbackDetector
from deedlog.recovery.witness import DefaultWitness, Witness
from deedlog.replay.event_queries import EventQueries
from deedlog.replay.lineage import Lineage
from deedlog.replay.list_queries import Lists
from deedlog.replay.reader import Offset, Reader
from deedlog.replay.retention_index import ArchiveBackedLog, RetentionIndex
from deedlog.replay.stored_views import BUILT_IN, Views
from deedlog.storage.encryption import Sealer
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets
from deedlog.storage.secret_filter import SecretFilter
from deedlog.storage.store import Store
from deedlog.storage.writer import Writer

# Closing stays quick: a longer backlog is left to the next reader of the views.
_MOST_LAG_TO_CLEAR_ON_CLOSE = 20_000
_WAIT_FOR_CALLS_S = 30.0

T = TypeVar("T")

_logger = logging.getLogger("deedlog")


class Runtime:
    """The store, reader, writer and services of one tenant, now or at an offset. It closes what it is given."""

    def __init__(
        self,
        store: Store,
        *,
        may_write: bool,
        projections: Sequence[Projection] = BUILT_IN,
        witness: Witness | None = None,
        default_witness: DefaultWitness | None = None,
        archives: Iterable[TargetLocation] = (),
        masker: Masker | None = None,
        recall: Recall | None = None,
    ) -> None:
        named: list[TargetLocation] = [archives] if isinstance(archives, str | os.PathLike) else list(archives)
        named += [line for line in os.environ.get("DEEDLOG_ARCHIVES", "").splitlines() if line.strip()]
        self.store, self.projections, self.masker = store, projections, masker or Masker(Secrets())
        self.retention_index, self.archive_reader = RetentionIndex(store.log), ArchiveReader(named)
        log = self._log = ArchiveBackedLog(store.log, self.retention_index, self.archive_reader.fetch)
        sealer = None if self.masker.secrets.action == "destroy" else Sealer(store.keys, log.identity.log_id)
        self.reader = Reader(log, bare=store.log, unseal=sealer.unseal if sealer else None)
        if store.views_access == "write":
            bare = Reader(store.log)
            log.first_recorded_after = partial(EventQueries(Views(bare, store.views, ())).first_recorded_after, bare)
        self._present: Runtime | None = None  # Of a runtime at an offset, the one that it was made from.
        self.heartbeat: Heartbeat | None = None
        self._upkeep: tuple[Upkeep, Heartbeat] | None = None
        self._writer = Writer(log, store.log, SecretFilter(self.masker, sealer, log.identity)) if may_write else None
        self._witness, self._default_witness = witness, default_witness
        self._calls: list[tuple[int, int]] = []
        self._first_reads: dict[bytes, int] = {}
        self.recall = RecallService(store, self.reader, recall or Recall(), self.masked, self._count_repair)
        self.extraction: ExtractionBacklog | None = None
        if recall and isinstance(recall.extractor, OpenAIExtractor):
            model, in_background = self.model_extraction(recall.extractor), may_write and recall.background
            self.extraction = ExtractionBacklog(model, store.liveness_lock, in_background=in_background)

    def at(self, offset: Offset) -> "Runtime":
        """The same tenant as it was at an offset. It cannot write."""
        past = copy.copy(self)
        for name in [name for name in vars(past) if isinstance(getattr(Runtime, name, None), cached_property)]:
            delattr(past, name)
        past.reader, past.heartbeat = self.reader.at(offset), None
        past._writer, past._present = None, self._present or self  # noqa: SLF001
        past.extraction = None
        return past

    def conversation(self, name: str, user: str | None = None) -> ConversationWriter:
        """A writer for one conversation, which also reads it through its `lineage`."""
        lineage = Lineage(self.reader, check_name(name, "conversation's id"))
        return ConversationWriter(lineage, lambda: self.writer, check_optional_name(user, "user"), self._first_reads)

    def run(self, name: str, conversation: str | None = None, user: str | None = None) -> RunWriter:
        """A writer for one run. A run in a conversation belongs to that conversation's user."""

        def starting_user() -> str | None:
            return user if conversation is None else self.conversation(conversation, user).user()

        return RunWriter(self.reader, self.writer, name, conversation, user, starting_user)

    def model_extraction(self, extractor: OpenAIExtractor) -> ModelExtraction:
        if self.extraction and self.extraction.model.extractor is extractor:
            return self.extraction.model
        policy = self.recall.settings.policy or IndexPolicy()
        return ModelExtraction(
            self.reader, lambda: self.writer, self.recall.fact_reader, self.masked, extractor, policy
        )

    def start_extraction(self) -> None:
        """Have a model read messages in the background, if one is configured. A forked child needs this call anew."""
        if self.extraction:
            self.extraction.start()

    @cached_property
    def live_reader(self) -> Reader:
        """A reader of the log as it is now, even if this runtime is at an offset."""
        return Reader(self.reader.log, bare=self.reader.bare, unseal=self.reader.unseal)

    @cached_property
    def detector(self) -> RollbackDetector:
        return self.detector_with(self._witness)

    def detector_with(self, named: Witness | None) -> RollbackDetector:
        store, default = self.store, self._default_witness
        return RollbackDetector(
            self.live_reader, store.liveness_lock, named, default, store.timeline, self._lost_seq_in_views
        )

    @cached_property
    def controls(self) -> Controls:
        return Controls(self.reader)

    @cached_property
    def call_services(self) -> CallServices:
        return CallServices(self.store.liveness_lock, self.detector, self.controls)

    @cached_property
    def archive_writer(self) -> ArchiveWriter:
        return ArchiveWriter(
            self.reader, self.writer, self.retention_index, self.archive_reader, self.store.liveness_lock
        )

    @cached_property
    def eraser(self) -> Eraser:
        scrub, clear_backups = self._scrub_search, self.backup_eraser.run
        return Eraser(self.archive_writer, self.detector, self.store, self.selectors, scrub, clear_backups)

    @cached_property
    def backup_eraser(self) -> BackupEraser:
        witnesses = [self._witness, self._default_witness]
        return BackupEraser(self.store, self.retention_index, self.archive_reader.fetch, witnesses)

    @cached_property
    def selectors(self) -> SelectorFactory:
        may_store = self.may_write and self.store.views_access == "write"
        index = SubjectIndex(self.live_reader, self.retention_index, self.store.views, may_write=may_store)
        return SelectorFactory(self.reader, self.retention_index, self.archive_reader.fetch, index, lambda: self.views)

    def masked(self, value: T) -> T:
        """A value as it would be stored, for comparing with one that is."""
        result: T = self.masker.mask(value)[0]
        return result

    def start_witness(self) -> None:
        """Look for a rollback now, and keep the witness told from then on.

        A witness that is down does not stop the store from opening. A named one that watches another log does.
        """
        detector, sync = self.detector, WitnessSync(self.eraser) if self.may_write else None
        try:
            if sync:
                sync.beat()
            elif (not detector.named or detector.metadata()) and (lost := detector.lost_head()) and detector.witness:
                # Only a writer can erase again what the rollback has brought back. Until then it is not shown.
                undone = from_witness(detector.witness, self.reader, self.retention_index.read().retention)
                self._log.hidden = Ranges.union(each.ranges for each in undone)
                _logger.warning(
                    "This store has been rolled back: its witness has seen an event %d that it lacks.", lost.seq
                )
        except WitnessUnavailable as error:
            _logger.warning("Effects will wait for the witness. %s", error)
        except DeedlogError as error:
            # A full disk or a damaged log is reported by the call that needs them. Every effect looks for itself.
            if detector.named or isinstance(error, InvalidInput):
                raise
        if sync:
            self.heartbeat = Heartbeat(sync.beat)

    def start_upkeep(self) -> None:
        """Keep the subject index and the database's files in order from now on, in the background."""
        if self.may_write:
            upkeep = Upkeep(self.reader, self.writer, self.selectors.index, self.store.dead_rows)
            self._upkeep = upkeep, Heartbeat(upkeep.run)

    def notice_rollback(self) -> None:
        """Record a rollback now, before work that may drop the stored views, which can be the only sign of one."""
        if self.may_write:
            with suppress(WitnessUnavailable):
                self.detector.detect(self.writer)

    @property
    def writer(self) -> Writer:
        """Raises ReadOnly if this runtime may not write."""
        if self._writer is None:
            what = "opened read-only" if self.reader.is_live else "a replay"
            raise ReadOnly(f"This memory is {what}. Nothing was written or performed.")
        return self._writer

    @property
    def may_write(self) -> bool:
        return self._writer is not None

    @property
    def has_written(self) -> bool:
        return self._writer is not None and self._writer.writes > 0

    @cached_property
    def views(self) -> Views:
        """The views that reads go to."""
        store = self.store
        if self.reader.is_live and store.views_access != "read":
            return Views(self.reader, store.views, self.projections, self._count_repair, store.scratch_views)
        return Views(self.reader, store.scratch_views(), self.projections)

    @cached_property
    def lists(self) -> Lists:
        """The present views serve every offset, unless they may hold what a rollback has brought back."""
        return Lists(self.reader, (self if self._log.hidden.pairs else self._present or self).views)

    @cached_property
    def event_queries(self) -> EventQueries:
        """Scanning the log is quicker than building an index that cannot be kept."""
        return EventQueries((self._present or self).views if self.store.views_access == "write" else None)

    @cached_property
    def stored_views(self) -> Views:
        """The views that the store keeps, for checks to look at."""
        return Views(self.live_reader, self.store.views, self.projections, self._count_repair)

    def close(self) -> None:
        if "views" in vars(self) and self.views.store is not self.store.views:
            self.views.store.close()
        if not self.reader.is_live:
            return
        try:
            self._wait_for_calls()
            self.store.log.shorten_reconnect()
            if self.extraction:
                self.extraction.stop()
            if heartbeat := self.heartbeat:
                self.heartbeat = None
                heartbeat.stop()
            for each in self._upkeep or ():
                each.stop()
            self._upkeep = None
            self.recall.close()
            with suppress(DeedlogError):  # Views are only a cache, and the log is safe.
                self._leave_views_current()
        finally:
            self.store.close()
            for witness in filter(None, (self._witness, self._default_witness)):
                witness.close()

    def while_open(self, call: Callable[[], T]) -> T:
        """Make a call that closing has to wait for, so that an effect in flight can record how it ended."""
        self._calls.append(caller := (os.getpid(), threading.get_ident()))
        try:
            return call()
        finally:
            self._calls.remove(caller)

    def _wait_for_calls(self) -> None:
        deadline, (process, thread) = time.monotonic() + _WAIT_FOR_CALLS_S, (os.getpid(), threading.get_ident())
        while any(p == process and t != thread for p, t in list(self._calls)) and time.monotonic() < deadline:
            time.sleep(0.01)

    def _leave_views_current(self) -> None:
        if self.has_written and max(self.stored_views.lag(BUILT_IN).values()) <= _MOST_LAG_TO_CLEAR_ON_CLOSE:
            self.stored_views.catch_up(BUILT_IN)

    def _scrub_search(self) -> None:
        if left := self.recall.scrub():
            raise StoreError(" ".join(left))

    def _lost_seq_in_views(self) -> int | None:
        try:
            with self.store.views.reading() as session:
                known = session.checkpoints().values()
        except (StoreError, ReadOnly):
            return None
        return max((at.seq for at in known if not self.live_reader.has_link(at.seq, at.link)), default=None)

    def _count_repair(self, seq: int) -> None:
        if self._writer is not None:
            self._writer.count(Guard.VIEW_REPAIRED, seq)


class HasRuntime(Protocol):
    """A memory, blocking or async, or one of its handles."""

    _runtime: Runtime


def runtime_of(memory: HasRuntime) -> Runtime:
    """The runtime behind a memory that a user has opened."""
    return memory._runtime  # noqa: SLF001


def projections_of(views: Iterable[View]) -> list[Projection]:
    """The built-in projections, followed by those of a user's views."""
    projections = list(BUILT_IN)
    for view in views:
        if not isinstance(view, View):
            raise InvalidInput(f"views takes deedlog.View objects, not {type(view).__name__}.")
        if any(view.name in (each.name, *(table.name for table in each.tables)) for each in projections):
            raise InvalidInput(f"The name {view.name!r} is taken. Give the view another.")
        projections.append(projection_of(view))
    return projections
