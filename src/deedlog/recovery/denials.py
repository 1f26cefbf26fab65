"""Recording again the denials and revocations that a rollback has lost."""

from collections.abc import Mapping
from contextlib import suppress
from functools import partial

from deedlog.decisions import lost_decisions
from deedlog.events.bodies import ApprovalDenied
from deedlog.events.errors import CorruptLog, Erased
from deedlog.events.identity import ID_BYTES
from deedlog.recovery.holding import key_of
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.writer.writer import Writer, retrying


def denial_id(stream: bytes, digest: str) -> bytes:
    """Names the denial of one call, by its effect's stream and its call digest. It holds no content."""
    return stream + bytes.fromhex(digest)[:ID_BYTES]


def deny_again(reader: Reader, writer: Writer, lost: Mapping[bytes, ApprovalDenied | None]) -> None:
    """`lost` gives the original event where it could be read. No safety rests on this: a call checks for itself."""

    def deny(key: str, name: bytes) -> None:
        folded = streams.effect(reader, key)
        state, version = folded.require()
        approval = state.approval
        is_open = approval and approval.status in ("waiting", "granted") and state.status != "succeeded"
        if approval and is_open and denial_id(folded.stream, approval.digest) == name:
            writer.append([lost_decisions.denial(state, approval, lost[name])], expected={folded.stream: version})

    for name in sorted(lost):
        if key := key_of(reader, name[:ID_BYTES]):
            with suppress(CorruptLog, Erased):
                retrying(partial(deny, key, name))
