"""What the session files of Claude Code, Codex and OpenClaw have in common."""

from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage, NewNote
from deedlog.transcripts.records import Record
from deedlog.transcripts.transcript import checked, time_of


def item_of(record: Record, message_types: tuple[str, ...], field: str = "message") -> Item:
    """A message with the rest of its line beside it, or for any other type of line a note."""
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


def fields_of(item: Item) -> dict[str, Any]:
    """The fields of the line that the item came from, apart from its message."""
    return item.data if isinstance(item, NewNote) else item.metadata or {}


def object_in(fields: dict[str, Any], name: str) -> dict[str, Any]:
    return found if isinstance(found := fields.get(name), dict) else {}
