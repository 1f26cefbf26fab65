"""The values by which LangGraph's transcript channel talks to a checkpointer.

Their classes are private, so none is imported. They are named tuples, and are known by their fields. Those that a
checkpointer has to make are taken from the signature of the public method that takes or returns them.
"""

from collections.abc import Sequence
from functools import cache
from typing import Any, NamedTuple, TypeGuard, get_args, get_type_hints

from langgraph.checkpoint.base import BaseCheckpointSaver


class TranscriptRef(NamedTuple):
    """A checkpoint's pointer to the first `head` entries of a transcript."""

    transcript_id: str
    head: int


class TranscriptWrite(NamedTuple):
    """The entries after `base` that a checkpoint adds. Each has a `seq`, a `message_id` and a `value`."""

    transcript_id: str
    base: int
    head: int
    entries: Sequence[Any] = ()
    parent_transcript_id: str | None = None
    fork_seq: int | None = None


def is_ref(value: object) -> TypeGuard[TranscriptRef]:
    return _is_like(value, TranscriptRef._fields)


def is_write(value: object) -> TypeGuard[TranscriptWrite]:
    return _is_like(value, TranscriptWrite._fields)


def pointer_to(write: TranscriptWrite) -> Any:
    """What a checkpoint holds in place of a write."""
    return _classes()[0](write.transcript_id, write.head)


def transcript(name: str, entries: Sequence[tuple[int, str, Any]], *, has_later_entries: bool) -> Any:
    """What `get_transcript` returns. An entry is its position, its message's id, and the message."""
    _, whole, entry = _classes()
    return whole(name, [entry(*each) for each in entries], has_later_entries)


def _is_like(value: object, fields: tuple[str, ...]) -> bool:
    is_langgraphs = isinstance(value, tuple) and type(value).__module__.startswith("langgraph.")
    return is_langgraphs and getattr(value, "_fields", ())[: len(fields)] == fields


@cache
def _classes() -> tuple[Any, Any, Any]:
    hints = get_type_hints(BaseCheckpointSaver.get_transcript)
    return hints["ref"], hints["return"], get_args(get_type_hints(hints["return"])["entries"])[0]
