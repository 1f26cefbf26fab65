"""The loader of a `ListTranscript`. A transcript without an id is named by a digest of its first messages."""

from collections.abc import Iterable, Iterator
from enum import IntEnum
from hashlib import sha256
from itertools import islice

from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.errors import KeyConflict, WrongUser
from deedlog.events.message_input import NewMessage
from deedlog.events.messages import Message
from deedlog.memory.conversation_handle import Conversation
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.storage.writer import Transaction
from deedlog.transcripts import scratch
from deedlog.transcripts.line_identity import is_stored_form
from deedlog.transcripts.loaders.common import LoadResult, batches, describe, lineage_of, refuse_if_erased
from deedlog.transcripts.transcript import ListTranscript


class NameCounter:
    """A counter of names, kept on disk. It keeps two equal records of one file from becoming one conversation."""

    def __init__(self) -> None:
        self._seen = scratch.database("CREATE TABLE seen (name TEXT PRIMARY KEY, times INTEGER) WITHOUT ROWID")

    def add(self, name: str) -> int:
        counting = "INSERT INTO seen VALUES (?, 1) ON CONFLICT DO UPDATE SET times = times + 1 RETURNING times"
        return int(self._seen.execute(counting, (name,)).get)

    def __contains__(self, name: str) -> bool:
        return bool(self._seen.execute("SELECT 1 FROM seen WHERE name = ?", (name,)).get)

    def close(self) -> None:
        self._seen.close()


class _Comparison(IntEnum):
    """How a stored conversation compares with the file's, from the worst match to the best."""

    OTHER = 0
    SHORTER = 1
    LONGER = 2
    SAME = 3


def load(mem: Memory, transcript: ListTranscript, loaded: LoadResult, counter: NameCounter) -> None:
    """Append the messages that the stored conversation lacks. Raises KeyConflict if it has different ones."""
    try:
        _load(mem, transcript, loaded, counter)
    except (KeyConflict, WrongUser):
        if not transcript.may_be_part:
            raise
        # It may be the next part of that conversation, or someone else's with the same number.
        _load(mem, replace(transcript, id=None, had_no_id=False), loaded, counter)
        loaded.warning = f"the conversation {transcript.id!r} is stored with other messages, so these are {loaded.id!r}"


def _load(mem: Memory, transcript: ListTranscript, loaded: LoadResult, counter: NameCounter) -> None:
    copy = 0
    if transcript.had_no_id and not mem.conversation(transcript.id or "").version():
        former, version, stored, _ = _find_by_content(mem, replace(transcript, id=None, metadata={}), counter)
        if version and stored in (_Comparison.SAME, _Comparison.SHORTER) and not former.metadata():
            transcript = replace(transcript, id=former.id, metadata={})
    if transcript.id is None:
        *_, whole = _names(transcript, only_last=True)
        if (copy := counter.add(f"all of {whole}")) > 1:
            loaded.id = f"{whole}~{copy}"

    def append_missing(_: Transaction) -> tuple[Conversation, _Comparison]:
        if name := transcript.id or (loaded.id if copy > 1 else None):
            chat = mem.conversation(name, user=transcript.user)
            version, (stored, shared) = chat.version(), _compare(chat, transcript.messages)
        else:
            chat, version, stored, shared = _find_by_content(mem, transcript, counter)
        if stored is _Comparison.OTHER:
            raise KeyConflict(
                f"The conversation {chat.id!r} is already stored, and differs from message {shared} on. "
                "Nothing of it was written; give it another id, or use another tenant.",
                key=chat.id,
                seq=0,
            )
        loaded.id, loaded.present = chat.id, shared - loaded.added
        if stored is _Comparison.SHORTER:
            new: Iterable[Message | NewMessage] = transcript.messages
            if transcript.times is not None:
                new = map(NewMessage, transcript.messages, transcript.times)
            for batch in batches(islice(new, shared, None)):
                version = chat.extend(batch, expected_version=version).version
                loaded.added += len(batch)
        return chat, stored

    chat, stored = runtime_of(mem).writer.transact(append_missing)
    if transcript.id is None and stored is not _Comparison.LONGER:
        counter.add(chat.id)
    # A conversation exists from its first event, so one without messages needs something said about it.
    is_empty = not loaded.added and not chat.version()
    describe(chat, transcript.metadata or ({"id": chat.id} if is_empty else {}), bool(loaded.added))


def _find_by_content(
    mem: Memory, transcript: ListTranscript, counter: NameCounter
) -> tuple[Conversation, int, _Comparison, int]:
    """For a transcript without an id: its conversation, that one's version, and what `_compare` returns.

    A new conversation takes the first free name of `_names`, so the search ends at the first name that is free.
    """
    best, name = None, ""
    for name in _names(transcript):
        chat = mem.conversation(name, user=transcript.user)
        if not (version := chat.version()):
            return best or (chat, 0, _Comparison.SHORTER, 0)
        if name not in counter:
            stored, shared = _compare(chat, transcript.messages)
            if stored is _Comparison.SAME:
                return chat, version, stored, shared
            if stored is not _Comparison.OTHER and (best is None or (stored, shared) > best[2:]):
                best = (chat, version, stored, shared)
    # Every name is held by a conversation that starts like this one.
    chat = mem.conversation(f"{name}~1", user=transcript.user)
    version = chat.version()
    return (chat, version, *_compare(chat, transcript.messages)) if version or not best else best


def _names(transcript: ListTranscript, only_last: bool = False) -> Iterator[str]:
    """Candidate ids: digests of ever longer openings, after the instructions. Later messages change none of them."""
    opening, has_begun = sha256(values.canonical(transcript.metadata)), False
    for message in transcript.messages:
        opening.update(values.canonical(message))
        has_begun = has_begun or message.get("role") not in ("system", "developer")
        if has_begun and not only_last:
            yield f"chat-{opening.hexdigest()[:16]}"
    if only_last or not has_begun:
        yield f"chat-{opening.hexdigest()[:16]}"


def _compare(chat: Conversation, given: Iterable[Message]) -> tuple[_Comparison, int]:
    """How the stored messages compare with `given`, and how many they start with in common."""
    refuse_if_erased(chat)
    stored = (event.body.message for event in lineage_of(chat).oldest_first() if isinstance(event.body, MessageAdded))
    shared = 0
    for theirs in given:
        if (ours := next(stored, None)) is None:
            return _Comparison.SHORTER, shared
        if not is_stored_form(ours, theirs):
            return _Comparison.OTHER, shared
        shared += 1
    return _Comparison.SAME if next(stored, None) is None else _Comparison.LONGER, shared
