"""What `verify` and `doctor` ask of the witness, the archives and the record of erasures."""

from collections.abc import Iterator

from deedlog.archives.auditing import audit
from deedlog.events.errors import CorruptLog, WitnessUnavailable
from deedlog.memory.parts import Parts
from deedlog.replay.verify import Problem

_NEW_INSTANCE = (
    "The server has been recovered, failed over or reloaded since this log was last written, so commits may be lost. "
    "Run `deedlog backfill`."
)


def beyond_the_log(parts: Parts, *, archives: bool) -> Iterator[Problem]:
    try:
        for each in parts.ledger.read().custody.unfinished():
            yield Problem("erasure", None, f"The erasure {each.id} is not finished. Run `deedlog forget --finish`.")
        yield from _of_witness(parts)
        if (timeline := parts.store.timeline) and timeline.unknown_instance():
            yield Problem("other_history", None, _NEW_INSTANCE)
        if archives:
            yield from audit(parts.live_reader, parts.ledger, parts.shelves)
    except CorruptLog as error:
        yield Problem("database", None, f"Erasures, archives and the witness could not be checked. {error}")


def _of_witness(parts: Parts) -> Iterator[Problem]:
    try:
        if (parts.vigil.named is None or parts.vigil.charter()) and (lost := parts.vigil.lost_head()):
            head = parts.live_reader.head().seq
            kind, seq = ("cut_short", head + 1) if lost.seq > head else ("other_history", lost.seq)
            yield Problem(kind, seq, f"The witness has seen an event {lost.seq} that this log does not hold.")
    except WitnessUnavailable as error:
        yield Problem("witness", None, str(error))
