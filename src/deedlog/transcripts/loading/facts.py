"""The facts that files of notes state. A fact holds for as long as any file holds a message that states it.

Files of one name share a conversation, so the conversation records which file holds which message: a message names
the file that brought it, and notes say what a file has taken up or dropped since. A note also lists the messages that
no file holds any more. That tells a fact that an import retracted, which comes back with its message, from one that
someone else retired, which does not.
"""

import os
from collections import defaultdict
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

from deedlog.events.bodies import MessageAdded, NoteAdded
from deedlog.events.errors import Erased, KeyConflict, NotFound
from deedlog.events.fact_events import FactConfirmed, FactStated
from deedlog.events.message_input import NewNote
from deedlog.memory.memory import Memory
from deedlog.recall import fact_writer
from deedlog.recall.documents import event_at
from deedlog.recall.settings import NewFact
from deedlog.transcripts.transcript import Origin

_LEFT = "left_the_file"
_UNKNOWN = ""  # Stands for the files of messages that name none, as those of the first release do not.


class FactFiles:
    """The files behind one conversation's facts, during one import."""

    def __init__(self, mem: Memory, name: str) -> None:
        self.left: set[int] = set()
        self._mem, self._chat = mem, mem.conversation(name)
        self._held: dict[str, set[int]] = defaultdict(set)  # The messages of each file, by the file's id.
        self._paths: dict[str, str] = {}
        self._stated = {seq for fact in mem.facts(history=True) for seq in fact.sources}
        for event in self._chat.timeline():
            if isinstance(body := event.body, MessageAdded) and "section" in (fields := body.metadata or {}):
                self._held[fields.get("file", _UNKNOWN)].add(event.seq)
            elif isinstance(body, NoteAdded):
                self._apply(body.data)
        erased = set(self._chat._chat_writer.lineage.erased())
        for held in self._held.values():
            held -= erased

    def keep(self, seq: int, text: str | None) -> bool:
        """Records that the message `seq` states `text`. True if that is a new fact."""
        if text is None or seq in self._stated:
            return False
        runtime, fact = self._mem._runtime, fact_writer.checked_fact(NewFact(text, sources=seq), None, None)
        try:
            # The key outlives an erasure of the fact, so that no import brings it back.
            done = fact_writer.record_facts(
                runtime.reader, runtime.writer, runtime.recall.fact_reader, runtime.masked, fact, f"note-{seq}"
            )
        except (Erased, KeyConflict):
            return False
        return done.is_new

    def update(self, origin: Origin, seqs: set[int]) -> list[int]:
        """Records that the file now holds just these messages. Gives the facts that an earlier copy of it may have."""
        current = {seq: fact.seq for fact in self._mem.facts() for seq in fact.sources}
        dropped, doubtful = {origin.id: self._held[origin.id] - seqs}, set[int]()
        for other, theirs in self._held.items():
            stating = theirs & current.keys()
            if other == origin.id or not stating & seqs:
                continue
            shared = seqs.union(*(held for id, held in self._held.items() if id != other))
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
        taken = seqs - self._held[origin.id]
        if dropped or taken:
            kept = seqs.union(*(held - dropped.get(id, set()) for id, held in self._held.items()))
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
        self._held[_UNKNOWN].difference_update(left)
        if "file" in note and "taken" in note:
            self._paths[note["file"]] = note["path"]
            self._held[note["file"]].update(note["taken"])
            for id, gone in note["dropped"].items():
                self._held[id].difference_update(gone)


def retract_unfounded(mem: Memory, left: set[int]) -> int:
    """Retracts the facts whose messages have all left their files. After a kill, the next import finishes it."""
    reader, facts = mem._runtime.reader, [fact for fact in mem.facts() if left.intersection(fact.sources)]
    if not facts:
        return 0

    @cache
    def left_in(conversation: str) -> set[int]:
        notes = (event.body for event in mem.conversation(conversation).timeline())
        return {seq for note in notes if isinstance(note, NoteAdded) for seq in note.data.get(_LEFT, ())}

    def is_ground(seq: int) -> bool:
        """A source that has been erased is no ground either."""
        body = event.body if (event := event_at(reader, seq)) else None
        return isinstance(body, MessageAdded) and seq not in left_in(body.conversation)

    # Whoever stated a fact without naming a message is a source of it too.
    vouched = {
        body.fact if isinstance(body, FactConfirmed) else event.seq
        for event in reader.stream(reader.stream_id("facts", ""))
        if isinstance(body := event.body, FactStated | FactConfirmed) and not body.sources
    }
    unfounded = [fact for fact in facts if fact.seq not in vouched and not any(map(is_ground, fact.sources))]
    for fact in unfounded:
        with suppress(NotFound, Erased):  # It has been erased meanwhile.
            mem.retract(fact.seq)
    return len(unfounded)


def _exists(path: str) -> bool:
    """The path may lead into an archive."""
    return os.path.exists(path) or any(map(os.path.isfile, Path(path).parents))
