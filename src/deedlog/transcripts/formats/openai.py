"""Lists of messages: those of OpenAI, Anthropic, Gemini and LangChain as they are, and ShareGPT's converted."""

import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.transcripts.formats import sharegpt
from deedlog.transcripts.records import Record
from deedlog.transcripts.scratch import Spool
from deedlog.transcripts.transcript import Listed, Place, Remark, name_in

_MESSAGE_FIELDS = (
    "messages",
    "traj",
    "trajectory",
    "conversation",
    "conversations",
    "history",
    "input",
    "items",
    "contents",
)
_ID_FIELDS = ("id", "conversation_id", "session_id", "thread_id")
# On a message, `id` is the message's own.
_MEMBER_FIELDS = tuple(
    f"{kind}{end}" for kind in ("conversation", "session", "thread", "chat") for end in ("_id", "Id", "ID")
)
_USER_FIELDS = ("user_id", "userId")
_ITEM_TYPES = ("reasoning", "item_reference", "compaction")
_ROLES = ("user", "assistant", "system", "developer", "tool", "function", "model", "human", "ai")
_REQUEST_FIELDS = ("model", "instructions", "previous_response_id", "conversation", "tools", "output")
# Requests for embeddings, moderation and speech have a model and an input too.
_OTHER_REQUEST = re.compile("embed|moderation|tts")
_SEVERAL_USERS = "has messages of {:,} users and no conversation_id on any, so they are one shared conversation"
_NO_MESSAGE = "is not a message: an object with a role, a type, or a from and a value"


def recognises(value: dict[str, Any]) -> bool:
    value = _with_input_listed(value)
    listed = (message for field in _fields_of(value) for message in value[field])
    return is_message(value) or _is_our_export(value) or any(map(is_message, listed))


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or any(isinstance(value.get(name), list) for name in ("messages", "traj")):
        return False
    kind = value.get("type")
    is_item = isinstance(kind, str) and ("call_id" in value or kind in _ITEM_TYPES or kind.endswith("_call"))
    if is_item or sharegpt.is_turn(value):
        return True
    if "role" not in value and isinstance(value.get("parts"), list):  # Gemini's user may go unnamed.
        return bool(messages.all_words(value))
    own = messages.fields(value)
    # A person's record has a role too.
    is_said = own.get("role") in _ROLES or bool(own.keys() & {"content", "parts", "tool_calls"})
    return isinstance(own.get("role"), str) and is_said and not _fields_of(value)


def read(records: Iterable[Record]) -> Iterator[Listed | Remark]:
    """Messages that are one to a line make one conversation, unless they name theirs. So do those of a list."""
    with closing(_Gathered()) as lines, closing(_Gathered()) as items:
        for record in records:
            place = Place(record.line, record.item)
            if not record.item:
                yield from items.finish(is_one_record=True)
            if record.item is not None and (items.count or _is_item(record.value)):
                items.add(record, f"messages[{record.item}]")
            elif record.problem:
                yield Remark(place, record.problem)
                items.is_spoilt = record.item is not None
            elif record.item is None and _is_item(record.value):
                lines.add(record, "message")
                yield from lines.take_problems()
            else:
                yield (found := _conversation(record.value, place))
                items.is_spoilt |= record.item is not None and isinstance(found, Remark)
        yield from items.finish(is_one_record=True)
        yield from lines.finish(is_one_record=False)


class _Group:
    """The messages of one conversation, among others that wait on disk."""

    def __init__(self, spool: Spool, line: int) -> None:
        self.line, self.users = line, set[str]()
        self._spool, self._offsets, self._converted = spool, array("q"), sharegpt.Converter()

    def add(self, message: dict[str, Any]) -> None:
        self._offsets.append(self._spool.add(self._converted(message)))
        self.users.update(filter(None, [_named_by(message, _USER_FIELDS)]))

    def __iter__(self) -> Iterator[Any]:
        return map(self._spool.get, self._offsets)


class _Gathered:
    """Messages that came one by one. One that names no conversation goes with the message before it."""

    def __init__(self) -> None:
        self.count, self.is_spoilt = 0, False
        self._messages, self._groups = Spool(), dict[str | None, _Group]()
        self._id: str | None = None
        self._problems: list[Remark] = []

    def add(self, record: Record, what: str) -> None:
        try:
            if record.problem or not _is_item(record.value):
                raise InvalidInput(record.problem or f"{what} {_NO_MESSAGE}")
            values.check(record.value, what)
        except InvalidInput as error:
            self._problems = self._problems or [Remark(Place(record.line), str(error))]
        else:
            self._id = _named_by(record.value, _MEMBER_FIELDS) or self._id
            if self._id not in self._groups:  # The first to be named takes the messages that came before any name.
                self._groups[self._id] = self._groups.pop(None, _Group(self._messages, record.line))
            self._groups[self._id].add(record.value)
        self.count += 1

    def take_problems(self) -> list[Remark]:
        taken, self._problems = self._problems, []
        return taken

    def finish(self, is_one_record: bool) -> Iterator[Listed | Remark]:
        """A list arrives whole or not at all, so that mending it later cannot leave two versions."""
        if self.count:
            problems = self.take_problems()
            yield from problems
            for id, group in () if is_one_record and (problems or self.is_spoilt) else self._groups.items():
                if id is None and len(group.users) > 1:
                    yield Remark(Place(group.line), _SEVERAL_USERS.format(len(group.users)), "warning")
                user = group.users.pop() if len(group.users) == 1 else None
                yield Listed(
                    place=Place(group.line), id=id, messages=group, user=user, had_no_id=bool(id), may_be_part=bool(id)
                )
            self._messages.close()
            self._messages, self._groups, self._id = Spool(), {}, None
        self.count, self.is_spoilt = 0, False

    def close(self) -> None:
        self._messages.close()


def _named_by(message: dict[str, Any], fields: tuple[str, ...]) -> str | None:
    inner = message.get("metadata")
    return name_in(message, *fields) or (name_in(inner, *fields) if isinstance(inner, dict) else None)


def _conversation(value: Any, place: Place) -> Listed | Remark:
    fields = _with_input_listed(value) if isinstance(value, dict) else {"messages": value}
    if not (taken := _fields_of(fields)):
        return Remark(place, f"holds no list of messages (looked for: {', '.join(_MESSAGE_FIELDS)})")
    id_field = next((name for name in _ID_FIELDS if name_in(fields, name)), None)
    is_certain = _is_our_export(fields) and "verbatim" in fields
    left_out = (*taken, id_field, "verbatim" if is_certain else None)
    metadata = {name: item for name, item in fields.items() if name not in left_out}
    said, converted = [], sharegpt.Converter()
    try:
        for name in taken:
            for index, given in enumerate(fields[name]):
                said.append(message := given if is_certain else converted(given))
                if not (_is_item(message) or (isinstance(message, dict) and _is_our_export(fields))):
                    return Remark(place, f"{name}[{index}] {_NO_MESSAGE}")
                values.check(message, f"{name}[{index}]")
        values.check(metadata, "record")
    except InvalidInput as error:
        return Remark(place, str(error))
    if taken in (["contents"], ["messages"]):
        said += _answer_in(fields, taken[0])
    if not said and id_field is None:
        return Remark(place, "holds no messages", "warning")
    id, user = name_in(fields, *_ID_FIELDS), name_in(fields, "user", "user_id")
    return Listed(place=place, id=id, messages=said, user=user, metadata=metadata, is_certain=is_certain)


def _with_input_listed(fields: dict[str, Any]) -> dict[str, Any]:
    """The Responses API takes a string for one message of the user."""
    is_request = isinstance(fields.get("input"), str) and any(name in fields for name in _REQUEST_FIELDS)
    if not is_request or _fields_of(fields) or _OTHER_REQUEST.search(str(fields.get("model"))):
        return fields
    # Data sets for tuning have an input and an output as well, but no items.
    if not isinstance(output := fields.get("output", []), list) or not all(map(_is_item, output)):
        return fields
    return fields | {"input": [{"role": "user", "content": fields["input"]}]}


def _answer_in(fields: dict[str, Any], asked: str) -> list[Any]:
    """A request may have been saved with Gemini's candidates or OpenAI's choices, of which the first is the answer."""
    listed, field = ("candidates", "content") if asked == "contents" else ("choices", "message")
    first = found[0] if isinstance(found := fields.get(listed), list) and found else None
    answer = first.get(field) if isinstance(first, dict) else None
    return [answer] if is_message(answer) and [answer] != fields[asked][-1:] else []


def _fields_of(fields: dict[str, Any]) -> list[str]:
    """Those that hold the messages. A request to the Responses API may have been saved with its answer."""
    found = [name for name in _MESSAGE_FIELDS if isinstance(fields.get(name), list)][:1]
    return [*found, "output"] if found == ["input"] and isinstance(fields.get("output"), list) else found


def _is_item(value: object) -> bool:
    """Among messages, anything with a type is taken for one of the Responses API's many shapes."""
    is_named = isinstance(value, dict) and any(isinstance(value.get(name), str) for name in ("role", "type"))
    return (is_named and isinstance(value, dict) and not _fields_of(value)) or is_message(value)


def _is_our_export(fields: dict[str, Any]) -> bool:
    """Any object can be stored as a message, so any must be able to come back. `verbatim` vouches for odd ones."""
    return fields.keys() - {"user", "verbatim"} == {"id", "messages"} and isinstance(fields["messages"], list)
