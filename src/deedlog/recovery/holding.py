"""Holding effects as soon as their attempts are known to be lost, so that operators find them before any call does."""

from collections.abc import Iterable
from contextlib import suppress
from functools import partial

from deedlog.decisions import holds
from deedlog.events import codec
from deedlog.events.bodies import EffectBody
from deedlog.events.errors import CorruptLog, Erased
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer, retrying


def key_of(reader: Reader, stream: bytes) -> str | None:
    """None if all of the effect was lost, or it cannot be read. The witness has only a digest."""
    with suppress(CorruptLog):
        for entry in reader.bare.read_stream(stream, limit=1):
            if isinstance(body := codec.decode(entry).body, EffectBody):
                return body.key
    return None


def hold_lost(reader: Reader, writer: Writer, lost: Iterable[bytes], rollback_seq: int) -> None:
    """No safety rests on this: a call checks for itself."""

    def hold(key: str) -> None:
        folded = streams.effect(reader, key)
        state, version = folded.require()
        if noted := holds.of_lost_attempt(state, rollback_seq):
            writer.append(noted, expected={folded.stream: version})

    for stream in sorted(set(lost)):
        if key := key_of(reader, stream):
            with suppress(CorruptLog, Erased):
                retrying(partial(hold, key))
