"""Keeping an open memory and its witness in step."""

import logging

from deedlog.erasure import inheriting
from deedlog.events.errors import DeedlogError, WitnessUnavailable
from deedlog.memory.parts import Parts
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.recovery.witness import Witness

_logger = logging.getLogger("deedlog")


def start(parts: Parts, witness: Witness) -> None:
    """A witness that is down does not stop the store from opening. One of another log does."""
    watch = _Watch(parts, witness)
    try:
        if parts.may_write:
            watch.beat()
        elif parts.vigil.charter() and (lost := parts.vigil.lost_head()):
            _logger.warning(
                "This store has been rolled back: its witness has seen an event %d that it lacks.", lost.seq
            )
    except WitnessUnavailable as error:
        _logger.warning("Effects will wait for the witness. %s", error)
    if parts.may_write:
        parts.heartbeat = Heartbeat(watch.beat)


class _Watch:
    def __init__(self, parts: Parts, witness: Witness) -> None:
        self._parts, self._witness = parts, witness
        self._compared_in_epoch: int | None = None
        self._told: object = None

    def beat(self) -> None:
        parts = self._parts
        if parts.vigil.witness is None:
            return  # It has been retired.
        if (head := parts.reader.head()) != self._told:
            parts.vigil.note_head(parts.writer)
            self._told = head
        if (epoch := parts.reader.head().epoch) != self._compared_in_epoch:
            self._compare_erasures()
            self._compared_in_epoch = epoch

    def _compare_erasures(self) -> None:
        parts = self._parts
        witnessed, custody = self._witness.erasures(), parts.ledger.read().custody
        parts.eraser.tell_witness([each for each in custody.erasures.values() if each.id not in witnessed])
        if witnessed.keys() - custody.erasures.keys():
            lessons = list(inheriting.from_witness(self._witness, parts.reader, custody))
            try:
                inheriting.learn(parts.eraser, parts.ledger, lessons, None)
                parts.eraser.finish(None)
            except DeedlogError as error:
                _logger.warning("The erasures that the rollback undid have not all been applied again. %s", error)
