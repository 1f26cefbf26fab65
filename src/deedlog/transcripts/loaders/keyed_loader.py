"""The loader of a `KeyedTranscript`, and of the facts that files of notes state.

Each message is appended under its key, so the log's own idempotency finds those that are stored already.
"""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from msgspec.structs import replace

from deedlog.events.conversation_events import MessageAdded, NoteAdded
from deedlog.events.errors import Erased, KeyConflict, NotFound
from deedlog.events.fact_events import FactConfirmed, FactStated
from deedlog.events.message_input import NewMessage, NewNote
from deedlog.memory.conversation_handle import Conversation
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.recall import fact_writer
from deedlog.recall.configuration import NewFact
from deedlog.recall.documents import event_at
from deedlog.transcripts.loaders.common import LoadResult, lineage_of
from deedlog.transcripts.transcript import KeyedTranscript, NotesFile

_LEFT = "left_the_file"
_UNKNOWN = ""  # The file id of messages that name no file. The first release stored none.


class FactFiles:
    """Which file contains which of a conversation's messages. A fact lasts while any file has a message that states it.

    Files of one name share a conversation, so the conversation records this itself: a message names the file that
    brought it, and notes say what a file has gained or dropped since. A note also lists the messages that are in no
    file any more (`left`). That tells a fact that an import retracted, which comes back with its message, from one that
    someone else retired, which does not.
    """

    def __init__(self, mem: Memory, name: str) -> None:
        self.left: set[int] = set()
        self._mem, self._chat = mem, mem.conversation(name)
        self._messages_of: dict[str, set[int]] = defaultdict(set)  # The messages of each file, by the file's id.
        self._paths: dict[str, str] = {}
        self._stated = {seq for fact in mem.facts(history=True) for seq in fact.sources}
        for event in self._chat.timeline():
            if isinstance(body := event.body, MessageAdded) and "section" in (fields := body.metadata or {}):
                self._messages_of[fields.get("file", _UNKNOWN)].add(event.seq)
            elif isinstance(body, NoteAdded):
                self._apply(body.data)
        erased = set(lineage_of(self._chat).erased())
        for messages in self._messages_of.values():
            messages -= erased

    def record_fact(self, seq: int, text: str | None) -> bool:
        """Records that the message `seq` states `text`. True if that is a new fact."""
        if text is None or seq in self._stated:
            return False
        runtime, fact = runtime_of(self._mem), fact_writer.checked_fact(NewFact(text, sources=seq), None, None)
        try:
            # The key outlives an erasure of the fact, so that no import brings it back.
            done = fact_writer.record_fact(
                runtime.reader, runtime.writer, runtime.recall.fact_reader, runtime.masked, fact, f"note-{seq}"
            )
        except (Erased, KeyConflict):
            return False
        return done.is_new

    def update(self, origin: NotesFile, seqs: set[int]) -> list[int]:
        """Record that the file now has just these messages. Returns the facts that only a possible earlier copy has."""
        current = {seq: fact.seq for fact in self._mem.facts() for seq in fact.sources}
        dropped, doubtful = {origin.id: self._messages_of[origin.id] - seqs}, set[int]()
        for other, theirs in self._messages_of.items():
            stating = theirs & current.keys()
            if other == origin.id or not stating & seqs:
                continue
            shared = seqs.union(*(messages for id, messages in self._messages_of.items() if id != other))
            if 2 * len(stating & shared) <= len(stating):
                continue  # Files from one template share some blocks.
            path = self._paths.get(other)
            if path == origin.path:
                dropped[other] = set(theirs)  # The machine has another name, as each new container has.
            elif path is None or not _exists(path):
                # It may be this file before a move, or another, so what only it holds has to stay.
                dropped[other] = theirs & shared
                doubtful |= stating - shared
        dropped = {id: gone for id, gone in dropped.items() if gone}
        taken = seqs - self._messages_of[origin.id]
        if dropped or taken:
            kept = seqs.union(*(messages - dropped.get(id, set()) for id, messages in self._messages_of.items()))
            note = {
                "file": origin.id,
                "path": origin.path,
                "taken": sorted(taken),
                "dropped": {id: sorted(gone) for id, gone in dropped.items()},
                _LEFT: sorted(set[int]().union(*dropped.values()) - kept),
            }
            self._chat.append(NewNote(note))
            self._apply(note)
        return sorted({current[seq] for seq in doubtful})

    def _apply(self, note: dict[str, Any]) -> None:
        self.left.update(left := note.get(_LEFT, ()))
        self._messages_of[_UNKNOWN].difference_update(left)
        if "file" in note and "taken" in note:
            self._paths[note["file"]] = note["path"]
            self._messages_of[note["file"]].update(note["taken"])
            for id, gone in note["dropped"].items():
                self._messages_of[id].difference_update(gone)


def load(mem: Memory, transcript: KeyedTranscript, loaded: LoadResult, files: FactFiles | None) -> None:
    """Append the new messages. With `files`, also record their facts, and which messages the file has dropped."""
    chat, seqs = mem.conversation(transcript.id), set[int]()
    for key, message in transcript.messages.items():
        before = chat.version()
        seq = _store(chat, message, key)
        while files and seq in files.left:
            seq = _store(chat, message, f"{key}-after-{seq}")  # A block that left and came back is a new message.
        is_new = chat.version() > before
        loaded.added += is_new
        loaded.present += not is_new
        if files and seq is not None:
            seqs.add(seq)
            loaded.facts += files.record_fact(seq, (transcript.facts or {}).get(key))
    if files and transcript.origin and (doubtful := files.update(transcript.origin, seqs)):
        loaded.warning = (
            f"resembles a file that was imported earlier, but lacks its facts {', '.join(map(str, doubtful[:20]))}"
            f"{' and more' * (len(doubtful) > 20)}. They stay, since that may have been another file; "
            "`deedlog retract` retires one"
        )


def split(mem: Memory, transcript: KeyedTranscript) -> list[KeyedTranscript]:
    """Split off the messages that the first release stored in another conversation, since they stay there."""
    if transcript.former_id is None:
        return [transcript]
    reader = runtime_of(mem).reader
    stream = reader.stream_id("conversation", transcript.former_id)

    def is_there(key: str) -> bool:
        entry = reader.log.find_key(stream, reader.log.identity.key_digest(stream, key))
        body = event.body if entry and (event := event_at(reader, entry.seq)) else None
        return entry is not None and not (isinstance(body, MessageAdded) and "file" in (body.metadata or {}))

    former = {key: message for key, message in transcript.messages.items() if is_there(key)}
    rest = {key: message for key, message in transcript.messages.items() if key not in former}
    parts = replace(transcript, id=transcript.former_id, messages=former), replace(transcript, messages=rest)
    # A part without messages still says that the file has dropped those that it had there.
    return [part for part in parts if part.messages or reader.version(reader.stream_id("conversation", part.id))]


def _store(chat: Conversation, message: NewMessage, key: str) -> int | None:
    """Append a message if it is new. Returns its sequence number, or None if it has been erased."""
    try:
        return chat.append(message, key=key).seq
    except KeyConflict as conflict:
        # The key covers all that was said, so only something like a mail's status can differ.
        return conflict.seq
    except Erased:
        return None


def retract_sourceless(mem: Memory, left: set[int]) -> int:
    """Retracts the facts whose messages have all left their files. After a kill, the next import finishes it."""
    reader, facts = runtime_of(mem).reader, [fact for fact in mem.facts() if left.intersection(fact.sources)]
    if not facts:
        return 0

    @cache
    def left_in(conversation: str) -> set[int]:
        notes = (event.body for event in mem.conversation(conversation).timeline())
        return {seq for note in notes if isinstance(note, NoteAdded) for seq in note.data.get(_LEFT, ())}

    def is_valid_source(seq: int) -> bool:
        """False for a message that has left its files, or has been erased."""
        body = event.body if (event := event_at(reader, seq)) else None
        return isinstance(body, MessageAdded) and seq not in left_in(body.conversation)

    # Whoever stated a fact without naming a message is a source of it too.
    vouched = {
        body.fact if isinstance(body, FactConfirmed) else event.seq
        for event in reader.stream(reader.stream_id("facts", ""))
        if isinstance(body := event.body, FactStated | FactConfirmed) and not body.sources
    }
    unfounded = [fact for fact in facts if fact.seq not in vouched and not any(map(is_valid_source, fact.sources))]
    for fact in unfounded:
        with suppress(NotFound, Erased):  # It has been erased meanwhile.
            mem.retract(fact.seq)
    return len(unfounded)


def _exists(path: str) -> bool:
    """Whether the file exists. The path may lead into a zip file."""
    return os.path.exists(path) or any(map(os.path.isfile, Path(path).parents))
