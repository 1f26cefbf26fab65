"""Keeping an open memory and its witness in step."""

import logging

from deedlog.erasure import recovered_erasures
from deedlog.events.errors import DeedlogError, InvalidInput, WitnessUnavailable
from deedlog.events.log_events import WHOLE_LOG
from deedlog.memory.runtime import Runtime
from deedlog.recovery.heartbeat import Heartbeat
from deedlog.recovery.witness import Witness

_logger = logging.getLogger("deedlog")


def start(runtime: Runtime) -> None:
    """A witness that is down does not stop the store from opening. A named one of another log does."""
    watch, detector = _WitnessSync(runtime), runtime.detector
    try:
        if runtime.may_write:
            watch.beat()
        elif detector.named and detector.metadata() and (lost := detector.lost_head()):
            _logger.warning(
                "This store has been rolled back: its witness has seen an event %d that it lacks.", lost.seq
            )
    except WitnessUnavailable as error:
        _logger.warning("Effects will wait for the witness. %s", error)
    except DeedlogError as error:
        # A full disk or a damaged log is reported by the call that needs them. Every effect looks for itself.
        if detector.named or isinstance(error, InvalidInput):
            raise
    if runtime.may_write:
        runtime.heartbeat = Heartbeat(watch.beat)


class _WitnessSync:
    """What a beat of the heartbeat does, and remembers for the next."""

    def __init__(self, runtime: Runtime) -> None:
        self._runtime = runtime
        self._requests = runtime.reader.stream_id("erasure", WHOLE_LOG)
        self._writes: int | None = None
        self._told: object = None
        self._compared: object = None

    def beat(self) -> None:
        runtime, detector, writes = self._runtime, self._runtime.detector, self._runtime.writer.writes
        # With no witness named, a memory that is idle leaves the store alone.
        if detector.named is None and (writes == self._writes or detector.recovery().witness):
            return
        if (head := runtime.reader.head()) != self._told:
            detector.note_head(runtime.writer)
            self._told = head
        if (
            detector.witness
            and (now := (runtime.reader.head().epoch, runtime.reader.version(self._requests))) != self._compared
        ):
            self._compare_erasures(detector.witness)
            self._compared = now
        self._writes = writes

    def _compare_erasures(self, witness: Witness) -> None:
        runtime = self._runtime
        witnessed, retention = witness.erasures(), runtime.retention_index.read().retention
        if untold := [each for each in retention.erasures.values() if each.id not in witnessed]:
            runtime.eraser.tell_witness(untold)
        if witnessed.keys() - retention.erasures.keys():
            found = list(recovered_erasures.from_witness(witness, runtime.reader, retention))
            try:
                recovered_erasures.reapply(runtime.eraser, runtime.retention_index, found, None)
                runtime.eraser.finish(None)
            except DeedlogError as error:
                _logger.warning("The erasures that the rollback undid have not all been applied again. %s", error)
