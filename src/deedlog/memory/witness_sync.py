"""Keeping an open memory and its witness in step."""

import logging

from deedlog.erasure import recovered_erasures
from deedlog.events.errors import DeedlogError, InvalidInput, WitnessUnavailable
from deedlog.events.log_events import WHOLE_LOG
from deedlog.memory.runtime import Parts
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.recovery.witness import Witness

_logger = logging.getLogger("deedlog")


def start(parts: Parts) -> None:
    """A witness that is down does not stop the store from opening. A named one of another log does."""
    watch, vigil = _Watch(parts), parts.vigil
    try:
        if parts.may_write:
            watch.beat()
        elif vigil.named and vigil.charter() and (lost := vigil.lost_head()):
            _logger.warning(
                "This store has been rolled back: its witness has seen an event %d that it lacks.", lost.seq
            )
    except WitnessUnavailable as error:
        _logger.warning("Effects will wait for the witness. %s", error)
    except DeedlogError as error:
        # A full disk or a damaged log is reported by the call that needs them. Every effect looks for itself.
        if vigil.named or isinstance(error, InvalidInput):
            raise
    if parts.may_write:
        parts.heartbeat = Heartbeat(watch.beat)


class _Watch:
    """What a beat of the heartbeat does, and remembers for the next."""

    def __init__(self, parts: Parts) -> None:
        self._parts = parts
        self._requests = parts.reader.stream_id("erasure", WHOLE_LOG)
        self._writes: int | None = None
        self._told: object = None
        self._compared: object = None

    def beat(self) -> None:
        parts, vigil, writes = self._parts, self._parts.vigil, self._parts.writer.writes
        # With no witness named, a memory that is idle leaves the store alone.
        if vigil.named is None and (writes == self._writes or vigil.recovery().witness):
            return
        if (head := parts.reader.head()) != self._told:
            vigil.note_head(parts.writer)
            self._told = head
        if (
            vigil.witness
            and (now := (parts.reader.head().epoch, parts.reader.version(self._requests))) != self._compared
        ):
            self._compare_erasures(vigil.witness)
            self._compared = now
        self._writes = writes

    def _compare_erasures(self, witness: Witness) -> None:
        parts = self._parts
        witnessed, custody = witness.erasures(), parts.ledger.read().custody
        if untold := [each for each in custody.erasures.values() if each.id not in witnessed]:
            parts.eraser.tell_witness(untold)
        if witnessed.keys() - custody.erasures.keys():
            lessons = list(recovered_erasures.from_witness(witness, parts.reader, custody))
            try:
                recovered_erasures.reapply(parts.eraser, parts.ledger, lessons, None)
                parts.eraser.finish(None)
            except DeedlogError as error:
                _logger.warning("The erasures that the rollback undid have not all been applied again. %s", error)
