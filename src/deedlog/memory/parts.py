"""What a memory and all its handles share."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

from deedlog.archives.courier import Courier
from deedlog.archives.shelves import Shelves
from deedlog.backups import catalog
from deedlog.erasure.eraser import Eraser
from deedlog.erasure.of_backups import BackupEraser, BackupOutcome
from deedlog.events.errors import DeedlogError, ReadOnly, StoreError, WitnessUnavailable
from deedlog.events.guards import Guard
from deedlog.masking.masker import Masker
from deedlog.projections.projection import Projection
from deedlog.recall.service import RecallService
from deedlog.recall.settings import Recall
from deedlog.recovery.default_witness import DefaultWitness
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.recovery.vigil import Vigil
from deedlog.recovery.witness import Witness
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Offset, Reader
from deedlog.replay.views import BUILT_IN, Views
from deedlog.stores.store import Store
from deedlog.writer.writer import Writer

# Closing stays quick: a longer backlog is left to the next reader of the views.
_MOST_LAG_TO_CLEAR_ON_CLOSE = 20_000
_WAIT_FOR_CALLS_S = 30.0

T = TypeVar("T")


@dataclass(frozen=True)
class Keeping:
    """How the log's content is looked after."""

    ledger: Ledger
    shelves: Shelves
    witness: Witness | None
    default_witness: DefaultWitness | None
    masker: Masker


class Parts:
    def __init__(
        self,
        store: Store,
        reader: Reader,
        writer: Writer | None,
        projections: Sequence[Projection],
        keeping: Keeping,
        recall: Recall | RecallService | None = None,
    ) -> None:
        self.store = store
        self.reader = reader
        self.projections = projections
        self.ledger, self.shelves = keeping.ledger, keeping.shelves
        self.heartbeat: Heartbeat | None = None
        self._keeping = keeping
        self._writer = writer
        self._calls: list[tuple[int, int]] = []
        if not isinstance(recall, RecallService):
            recall = RecallService(store, reader, recall or Recall(), self.masked, self._count_repair)
        self.recall = recall

    def at(self, offset: Offset) -> "Parts":
        return Parts(self.store, self.reader.at(offset), None, self.projections, self._keeping, self.recall)

    @cached_property
    def live_reader(self) -> Reader:
        return Reader(self.reader.log, bare=self.reader.bare, unseal=self.reader.unseal)

    @cached_property
    def vigil(self) -> Vigil:
        return self.vigil_with(self._keeping.witness)

    def vigil_with(self, named: Witness | None) -> Vigil:
        store, default = self.store, self._keeping.default_witness
        return Vigil(self.live_reader, store.presence, named, default, store.timeline, self._lost_seq_in_views)

    @cached_property
    def courier(self) -> Courier:
        return Courier(self.reader, self.writer, self.ledger, self.shelves, self.store.presence)

    @cached_property
    def eraser(self) -> Eraser:
        return Eraser(self.courier, self.vigil, self.store.views, [self._scrub_search], self._clear_backups)

    def masked(self, value: T) -> T:
        """As it would be stored, for comparing with what is."""
        result: T = self._keeping.masker.mask(value)[0]
        return result

    def notice_rollback(self) -> None:
        """For work that may drop the stored views, which can be the only sign of one."""
        if self.may_write:
            with suppress(WitnessUnavailable):
                self.vigil.look(self.writer)

    @property
    def writer(self) -> Writer:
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
            self.store.log.hurry()
            if heartbeat := self.heartbeat:
                self.heartbeat = None
                heartbeat.stop()
            self.recall.close()
            with suppress(DeedlogError):  # Views are only a cache, and the log is safe.
                self._leave_views_current()
        finally:
            self.store.close()
            for witness in filter(None, (self._keeping.witness, self._keeping.default_witness)):
                witness.close()

    def while_open(self, call: Callable[[], T]) -> T:
        """Closing waits for this, so that an effect in flight can record how it ended."""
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

    def _clear_backups(self) -> BackupOutcome:
        try:
            folders = catalog.folders(self.store.log, [self.vigil.named, self.vigil.default])
        except StoreError as error:
            return BackupOutcome(failures=[f"The backups could not be listed. {error}"])
        return BackupEraser(self.store, self.ledger, self.shelves.fetch).run(folders)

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
