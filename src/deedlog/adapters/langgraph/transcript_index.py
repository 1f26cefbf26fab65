"""LangGraph's transcripts as a thread has stored them, and the rules for adding to one."""

from collections.abc import Mapping
from typing import Any

from langgraph.checkpoint.base import TranscriptConflictError
from msgspec import Struct

from deedlog.adapters.langgraph.transcript_types import TranscriptRef, TranscriptWrite
from deedlog.adapters.langgraph.trees import Tree
from deedlog.events.errors import InvalidInput


class _Transcript(Struct):
    """A list of message ids with their trees. It starts with its parent's first `shared` entries."""

    parent: str | None
    shared: int
    entries: list[tuple[str, Tree]] = []

    @property
    def head(self) -> int:
        return self.shared + len(self.entries)


class TranscriptIndex:
    """The transcripts of one namespace, kept by the rules that LangGraph documents for their writes.

    A transcript is LangGraph's append-only message list, to which a checkpoint holds only a pointer.
    """

    def __init__(self) -> None:
        self._by_id: dict[str, _Transcript] = {}

    def add(self, name: str, stored: dict[str, Any]) -> None:
        transcript = self._by_id.setdefault(name, _Transcript(stored["parent"], stored["shared"]))
        transcript.entries += map(tuple, stored["entries"])

    def head(self, name: str) -> int:
        return self._by_id[name].head if name in self._by_id else -1

    def read(self, name: str, head: int) -> list[tuple[str, Tree]]:
        if not 0 <= head <= self.head(name):
            raise InvalidInput(f"The transcript {name} has no entry {head}.")
        entries: list[tuple[str, Tree]] = []
        transcript = self._by_id.get(name)
        while transcript is not None:
            entries[:0] = transcript.entries[: max(head - transcript.shared, 0)]
            head, transcript = min(head, transcript.shared), self._by_id.get(transcript.parent or "")
        return entries

    def check_replay(self, write: TranscriptWrite, stored: object) -> None:
        if stored != TranscriptRef(write.transcript_id, write.head):
            raise _invalid_write(write, "the checkpoint is stored with another pointer")
        ids = [id for id, _ in self.read(write.transcript_id, write.head)]
        if any(ids[entry.seq - 1 : entry.seq] != [entry.message_id] for entry in write.entries):
            raise TranscriptConflictError(f"The transcript {write.transcript_id} holds other messages there.")

    def check(self, write: TranscriptWrite, parent_heads: Mapping[str, int], *, is_versioned: bool) -> None:
        """Raise if the write breaks a rule. `parent_heads` are the parent checkpoint's pointers."""
        name, fork = write.transcript_id, (write.parent_transcript_id, write.fork_seq)
        known = self._by_id.get(name)
        if [entry.seq for entry in write.entries] != list(
            range(write.base + 1, write.head + 1)
        ) or write.head < write.base:
            raise _invalid_write(write, "its entries do not run from its base to its head")
        if not all(isinstance(entry.message_id, str) and entry.message_id for entry in write.entries):
            raise _invalid_write(write, "an entry has no message id")
        if fork.count(None) == 1 or (known and fork not in ((None, None), (known.parent, known.shared))):
            raise _invalid_write(write, "its fork point is incomplete, or not its own")
        if not is_versioned:
            if write.entries or write.head > self.head(name):
                raise _invalid_write(write, "a channel without a new version can only carry stored entries")
        elif known is None:
            is_shared = fork[0] is None or 0 <= write.base <= parent_heads.get(fork[0], -1)
            if write.base != (write.fork_seq or 0) or not is_shared:
                raise _invalid_write(write, "it does not start from what the parent checkpoint holds")
        elif write.base != parent_heads.get(name):
            raise _invalid_write(write, "it does not go on from the parent checkpoint's head")
        elif write.entries and write.base < known.head:
            raise TranscriptConflictError(f"The transcript {name} already holds an entry {write.base + 1}.")


def _invalid_write(write: TranscriptWrite, rule: str) -> InvalidInput:
    return InvalidInput(f"The transcript {write.transcript_id} cannot be written: {rule}. Nothing was written.")
