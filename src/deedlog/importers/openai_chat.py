"""OpenAI chat messages: a list of them, an object that holds one, or one message to a line."""

from collections.abc import Iterable, Iterator
from itertools import count
from typing import Any

from deedlog.events.messages import Message
from deedlog.importers.records import Record
from deedlog.importers.transcript import Broken, Transcript

_MESSAGE_FIELDS = ("messages", "traj", "trajectory", "conversation", "conversations", "history", "input")
_ID_FIELDS = ("id", "conversation_id", "session_id", "thread_id")


def read(records: Iterable[Record], source: str) -> Iterator[Transcript | Broken]:
    places = count()
    loose: list[Record] = []
    for record in records:
        if record.problem:
            next(places)  # So that mending a line does not rename the conversations after it.
            yield Broken(record.line, record.problem)
        elif _is_message(record.value):
            loose.append(record)
        else:
            holds_many = isinstance(record.value, list) and not any(map(_is_message, record.value))
            for value in record.value if holds_many else [record.value]:
                yield _transcript(value, record.line, source, next(places))
    if loose:
        yield Transcript(line=loose[0].line, id=source, id_is_made_up=True, messages=[each.value for each in loose])


def _transcript(value: Any, line: int, source: str, place: int) -> Transcript | Broken:
    fields = value if isinstance(value, dict) else {"messages": value}
    field = next((name for name in _MESSAGE_FIELDS if isinstance(fields.get(name), list)), None)
    if field is None:
        return Broken(line, f"holds no list of messages (looked for: {', '.join(_MESSAGE_FIELDS)})")
    messages: list[Message] = fields[field]
    for index, message in enumerate(messages):
        if not _is_message(message):
            return Broken(line, f"{field}[{index}] is not a message: an object with a role")
    id_field = next((name for name in _ID_FIELDS if _is_id(fields.get(name))), None)
    user = next((str(fields[name]) for name in ("user", "user_id") if _is_id(fields.get(name))), None)
    return Transcript(
        line=line,
        id=str(fields[id_field]) if id_field else f"{source}-{place}",
        id_is_made_up=id_field is None,
        messages=messages,
        user=user,
        metadata={name: item for name, item in fields.items() if name not in (field, id_field)},
    )


def _is_message(value: object) -> bool:
    if not isinstance(value, dict) or any(isinstance(value.get(name), list) for name in ("messages", "traj")):
        return False
    return "role" in value or ("type" in value and ("call_id" in value or value["type"] == "reasoning"))


def _is_id(value: object) -> bool:
    return type(value) is int or (isinstance(value, str) and value != "")
