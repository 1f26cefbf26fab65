"""The attempts and denials that a rollback has lost: finding them, and recording them again.

A restore and the `RollbackDetector` both do so, as soon as they have recorded the rollback.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from functools import partial

from deedlog.decisions import rollback_rules
from deedlog.events import codec
from deedlog.events.effect_events import ApprovalDenied, EffectBody
from deedlog.events.envelope import ID_BYTES
from deedlog.events.errors import CorruptLog, Erased
from deedlog.recovery.witness import AttemptRecord, Witness
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer, retrying


def effect_key_of(reader: Reader, stream: bytes) -> str | None:
    """The key of the effect with this stream id, which is a digest. None if its events are lost or unreadable."""
    with suppress(CorruptLog):
        for entry in reader.bare.read_stream(stream, limit=1):
            if isinstance(body := codec.decode(entry).body, EffectBody):
                return body.key
    return None


def hold_lost_effects(reader: Reader, writer: Writer, lost: Iterable[bytes], rollback_seq: int) -> None:
    """Holds the effects whose attempts were lost, so that operators find them before any call does.

    Safety does not depend on this, because each call checks for itself.
    """

    def hold(key: str) -> None:
        folded = streams.effect(reader, key)
        state, version = folded.require()
        if noted := rollback_rules.hold_for_lost_attempt(state, rollback_seq):
            writer.append(noted, expected={folded.stream: version})

    for stream in sorted(set(lost)):
        if key := effect_key_of(reader, stream):
            with suppress(CorruptLog, Erased):
                retrying(partial(hold, key))


def denial_id(stream: bytes, digest: str) -> bytes:
    """The id of one call's denial, made of its effect's stream id and its call digest. It reveals no content."""
    return stream + bytes.fromhex(digest)[:ID_BYTES]


def repeat_lost_denials(reader: Reader, writer: Writer, lost: Mapping[bytes, ApprovalDenied | None]) -> None:
    """Records again the denials and revocations that a rollback has lost.

    `lost` maps each denial's id to the original event, where that could be read. Safety does not depend on this,
    because each call checks for itself.
    """

    def deny(key: str, name: bytes) -> None:
        folded = streams.effect(reader, key)
        state, version = folded.require()
        approval = state.approval
        is_open = approval and approval.is_open and not state.is_performed
        if approval and is_open and denial_id(folded.stream, approval.digest) == name:
            writer.append(
                [rollback_rules.repeated_denial(state, approval, lost[name])], expected={folded.stream: version}
            )

    for name in sorted(lost):
        if key := effect_key_of(reader, name[:ID_BYTES]):
            with suppress(CorruptLog, Erased):
                retrying(partial(deny, key, name))


def lost_attempts(reader: Reader, witness: Witness | None) -> Iterator[tuple[bytes, AttemptRecord]]:
    """The attempts that the witness has and the log has lost, each with its effect's stream id."""
    attempt_records = witness.attempt_records() if witness else ()
    return (
        (stream, attempt_record)
        for stream, attempt_record in attempt_records
        if is_attempt_lost(reader, attempt_record)
    )


def is_attempt_lost(reader: Reader, attempt_record: AttemptRecord) -> bool:
    return attempt_record.follows_lost or not reader.has_link(attempt_record.head.seq, attempt_record.head.link)
