"""Transcripts, which every format's reader yields and a loader stores, and helpers for building them."""

import json
from collections.abc import Iterable
from datetime import UTC, datetime
from hashlib import sha256
from typing import Any, Literal

from msgspec import Struct

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage, NewNote
from deedlog.events.messages import Message
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.line_tree import LineTree

# A larger number of seconds would be a time after the year 5000, so it counts milliseconds.
_LEAST_MILLISECONDS = 1e11


class Position(Struct, frozen=True):
    """Where a record is in its file: the line, and the index if the record is an item of a list."""

    line: int | None = None
    item: int | None = None


class Diagnostic(Struct, frozen=True):
    """Something to tell the user about a record.

    A `problem` is a record that was skipped, and `unfinished` is the skipped rest of a file. A `warning` is about a
    record that was imported. `withheld` is a conversation left out on purpose: marked not to be remembered, or erased
    earlier.
    """

    position: Position
    text: str
    kind: Literal["problem", "unfinished", "warning", "withheld"] = "problem"


class ListTranscript(Struct, frozen=True, kw_only=True):
    """A conversation that is a plain list of messages. `messages` can be iterated more than once."""

    position: Position
    id: str | None
    messages: Iterable[Message]
    times: Iterable[datetime | None] | None = None  # When each was said.
    user: str | None = None
    metadata: dict[str, Any] = {}
    is_certain: bool = False  # The format is beyond doubt, so it is stored even if no text can be read.
    had_no_id: bool = False  # The first release stored it as a list without an id.
    may_be_part: bool = False  # Only its messages give its id, and another file may hold others with that id.


class TreeTranscript(Struct, frozen=True, kw_only=True):
    """A conversation whose lines name their parents, so that it can have branches.

    With `may_resume`, another conversation may have its first lines. `former_ids` are the conversations that the first
    release split off from it. `is_live` is false if it came from a backup file.
    """

    position: Position
    id: str
    tree: LineTree
    metadata: dict[str, Any] = {}
    may_resume: bool = False
    resumes: str | None = None
    former_ids: list[str] = []
    is_live: bool = True


class NotesFile(Struct, frozen=True):
    """A file that states facts. Its `id` is a digest of the machine's name and the file's `path`."""

    id: str
    path: str


class KeyedTranscript(Struct, frozen=True, kw_only=True):
    """Messages from a file that gets rewritten, so that each is identified by a key and not by its position.

    `facts` is set for a file that lists all current facts, and maps a message's key to the fact that it states.
    `former_id` is the conversation that the first release put this file in, if that was another.
    """

    position: Position
    id: str
    messages: dict[str, NewMessage]
    facts: dict[str, str] | None = None
    origin: NotesFile | None = None
    former_id: str | None = None


Transcript = ListTranscript | TreeTranscript | KeyedTranscript


def checked(item: Item) -> Item:
    """Validate an item now, when a refusal costs one record and not the whole batch that it would be in."""
    if isinstance(item, NewNote):
        values.check(item.data, "record")
    else:
        values.check(item.message, "message")
        values.check(item.metadata, "record")
    return item


def digest(value: object) -> str:
    return sha256(values.canonical(value)).hexdigest()[:16]


def tool_call(id: str, name: str, arguments: object) -> dict[str, Any]:
    """A call as an OpenAI chat message lists it."""
    text = arguments if isinstance(arguments, str) else json.dumps(arguments, ensure_ascii=False)
    return {"id": id, "type": "function", "function": {"name": name, "arguments": text}}


def name_in(fields: dict[str, Any], *candidates: str) -> str | None:
    """The first of the candidate fields that is an integer or a non-empty string, as a string."""
    found = (fields.get(name) for name in candidates)
    return next((str(each) for each in found if type(each) is int or (isinstance(each, str) and each)), None)


def time_of(value: object, *, is_local: bool = False) -> datetime | None:
    """An ISO or Unix time, or None for anything else. The field itself is stored either way."""
    try:
        if isinstance(value, str):
            time = datetime.fromisoformat(value)
            return time.astimezone(UTC) if time.tzinfo or is_local else time.replace(tzinfo=UTC)
        if isinstance(value, int | float) and value > 1:
            return datetime.fromtimestamp(value / 1000 if value > _LEAST_MILLISECONDS else value, UTC)
    except (ValueError, OverflowError, OSError):
        pass
    return None


def item_of(record: JsonRecord, message_types: tuple[str, ...], field: str = "message") -> Item:
    """A session line of Claude Code, Codex or OpenClaw as an item.

    A line of one of `message_types` becomes a message, with the rest of the line as metadata. Any other becomes a note.
    """
    line = record.value
    if record.problem or not isinstance(line, dict) or not isinstance(line.get("type"), str):
        raise InvalidInput(record.problem or "is not a line of a session: an object with a type")
    time = time_of(line.get("timestamp"))
    message = line.get(field)
    # Whatever its type is called, a line that holds something said must not vanish among the notes.
    if line["type"] not in message_types and not (isinstance(message, dict) and "role" in message):
        return checked(NewNote(line, time))
    if not isinstance(message, dict):
        raise InvalidInput(f"is of type {line['type']!r}, but its {field} is not an object")
    rest = {name: value for name, value in line.items() if name != field}
    return checked(NewMessage(message, time or time_of(message.get("timestamp")), rest))


def object_in(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := fields.get(name), dict) else {}
