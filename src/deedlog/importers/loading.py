"""Putting transcripts into a memory, so that doing it again adds only what is new."""

from itertools import count

from msgspec import Struct

from deedlog.events import values
from deedlog.events.errors import KeyConflict, WrongUser
from deedlog.events.guards import Guard
from deedlog.events.salvage import salvage
from deedlog.importers.transcript import Transcript
from deedlog.memory.conversation import Conversation
from deedlog.memory.memory import Memory
from deedlog.writer.writer import retrying

_MESSAGES_PER_BATCH = 5000


class Loaded(Struct, frozen=True):
    id: str
    added: int
    present: int


def load(mem: Memory, transcript: Transcript) -> Loaded:
    for index, message in enumerate(transcript.messages):
        values.check(message, f"messages[{index}]")
    for number in count(1):
        name = transcript.id if number == 1 else f"{transcript.id}~{number}"
        try:
            return _load_as(mem, mem.conversation(name, user=transcript.user), transcript)
        except (KeyConflict, WrongUser):
            if not transcript.id_is_made_up:
                raise
    raise AssertionError


def _load_as(mem: Memory, chat: Conversation, transcript: Transcript) -> Loaded:
    messages, added = transcript.messages, 0

    def once() -> None:
        nonlocal added
        version, stored = chat.version(), chat.messages()
        for index, (ours, theirs) in enumerate(zip(stored, messages, strict=False)):
            if values.canonical(ours) != values.canonical(theirs):
                raise KeyConflict(
                    f"The conversation {chat.id!r} is already stored, and differs from message {index} on. "
                    "Nothing of it was written; give it another id, or use another tenant.",
                    key=chat.id,
                    seq=0,
                )
        for start in range(len(stored), len(messages), _MESSAGES_PER_BATCH):
            batch = chat.extend(messages[start : start + _MESSAGES_PER_BATCH], expected_version=version)
            version, added = batch.version, added + batch.count

    retrying(once)
    if transcript.metadata and (added or not chat.metadata()):
        chat.describe(salvage(transcript.metadata))
    if not added and (state := chat.state()):
        mem._parts.writer.count(Guard.DUPLICATE_ABSORBED, state.last_seq)
    return Loaded(chat.id, added, len(messages) - added)
