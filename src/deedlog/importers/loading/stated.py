"""Messages that state facts. A fact holds for as long as a message behind it is in the file.

A note in the conversation records which messages have left the file. That tells a fact that an import retracted,
which comes back with its message, from one that someone else retired, which does not.
"""

from contextlib import suppress

from deedlog.events.bodies import MessageAdded, NoteAdded
from deedlog.events.errors import Erased, KeyConflict, NotFound
from deedlog.events.items import NewNote
from deedlog.memory.memory import Memory
from deedlog.recall import remembering
from deedlog.recall.settings import NewFact

_LEFT = "left_the_file"


class Statements:
    """Of one conversation, during one import."""

    def __init__(self, mem: Memory, name: str) -> None:
        self.left: set[int] = set()
        self.files_unfinished = 0  # The messages after one that was refused are unseen, but have not left.
        self._mem, self._chat = mem, mem.conversation(name)
        self._unseen: set[int] = set()
        self._stated = {seq for fact in mem.facts(history=True) for seq in fact.sources}
        for event in self._chat.timeline():
            if isinstance(event.body, MessageAdded) and "section" in (event.body.metadata or {}):
                self._unseen.add(event.seq)
            elif isinstance(event.body, NoteAdded):
                self.left.update(event.body.data.get(_LEFT, ()))

    def keep(self, seq: int, text: str | None) -> bool:
        """The message `seq` is in the file, and states `text`. True if that is a new fact."""
        self._unseen.discard(seq)
        if text is None or seq in self._stated:
            return False
        parts, fact = self._mem._parts, remembering.checked(NewFact(text, sources=seq), None, None)
        try:
            # The key outlives an erasure of the fact, so that no import brings it back.
            done = remembering.record(
                parts.reader, parts.writer, parts.recall.ledgers, parts.masked, fact, f"note-{seq}"
            )
        except (Erased, KeyConflict):
            return False
        return done.is_new

    def retract_the_rest(self) -> int:
        """Gives the number of facts retracted. After a kill, the next import finishes it from the note."""
        if not self.files_unfinished and (leaving := self._unseen - self.left):
            self._chat.append(NewNote({_LEFT: sorted(leaving)}))
            self.left |= leaving
        facts = [fact for fact in self._mem.facts() if fact.sources and self._has_no_ground(fact.sources)]
        for fact in facts:
            with suppress(NotFound, Erased):  # It has been erased meanwhile.
                self._mem.retract(fact.seq)
        return len(facts)

    def _has_no_ground(self, sources: list[int]) -> bool:
        """A source that has been erased is no ground either."""
        others = (seq for seq in sources if seq not in self.left)
        reader = self._mem._parts.reader
        return not self.left.isdisjoint(sources) and not any(getattr(reader.entry(seq), "body", None) for seq in others)
