"""The reader of message lists.

Messages of OpenAI, Anthropic, Gemini and LangChain are kept as they are. No API takes ShareGPT's turns, `{"from": …,
"value": …}`, so each becomes a chat message.
"""

import re
from array import array
from collections.abc import Iterable, Iterator
from contextlib import closing
from typing import Any

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.events.messages import Message
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.scratch import Spool
from deedlog.transcripts.transcript import Diagnostic, ListTranscript, Position, name_in, tool_call

_SHAREGPT_ROLES = {
    **dict.fromkeys(("human", "user"), "user"),
    **dict.fromkeys(("gpt", "chatgpt", "assistant", "model", "bard", "bing", "function_call"), "assistant"),
    **dict.fromkeys(("observation", "tool", "function_response"), "tool"),
    "system": "system",
}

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
_CONVERSATION_FIELDS = tuple(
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
    listed = (message for field in _message_fields(value) for message in value[field])
    return is_message(value) or _is_our_export(value) or any(map(is_message, listed))


def is_message(value: object) -> bool:
    if not isinstance(value, dict) or any(isinstance(value.get(name), list) for name in ("messages", "traj")):
        return False
    kind = value.get("type")
    is_item = isinstance(kind, str) and ("call_id" in value or kind in _ITEM_TYPES or kind.endswith("_call"))
    if is_item or _is_sharegpt_turn(value):
        return True
    if "role" not in value and isinstance(value.get("parts"), list):  # Gemini's user may go unnamed.
        return bool(messages.all_words(value))
    own = messages.fields(value)
    # A role alone proves nothing: a record about an employee has one too.
    is_said = own.get("role") in _ROLES or bool(own.keys() & {"content", "parts", "tool_calls"})
    return isinstance(own.get("role"), str) and is_said and not _message_fields(value)


def read(records: Iterable[JsonRecord]) -> Iterator[ListTranscript | Diagnostic]:
    """Messages that are one to a line make one conversation, unless they name theirs. So do those of a list."""
    with closing(_MessageCollector()) as lines, closing(_MessageCollector()) as items:
        for record in records:
            position = Position(record.line, record.item)
            if not record.item:
                yield from items.finish(is_one_record=True)
            if record.item is not None and (items.count or _is_item(record.value)):
                items.add(record, f"messages[{record.item}]")
            elif record.problem:
                yield Diagnostic(position, record.problem)
                items.has_bad_item = record.item is not None
            elif record.item is None and _is_item(record.value):
                lines.add(record, "message")
                yield from lines.take_problems()
            else:
                yield (found := _conversation(record.value, position))
                items.has_bad_item |= record.item is not None and isinstance(found, Diagnostic)
        yield from items.finish(is_one_record=True)
        yield from lines.finish(is_one_record=False)


class _MessageGroup:
    """The messages of one conversation, kept in a spool that several groups share."""

    def __init__(self, spool: Spool, line: int) -> None:
        self.line, self.users = line, set[str]()
        self._spool, self._offsets, self._converted = spool, array("q"), _ShareGptConverter()

    def add(self, message: dict[str, Any]) -> None:
        self._offsets.append(self._spool.add(self._converted(message)))
        self.users.update(filter(None, [_id_in(message, _USER_FIELDS)]))

    def __iter__(self) -> Iterator[Any]:
        return map(self._spool.get, self._offsets)


class _MessageCollector:
    """Groups single messages into conversations. One that names none goes with the message before it."""

    def __init__(self) -> None:
        self.count, self.has_bad_item = 0, False
        self._messages, self._groups = Spool(), dict[str | None, _MessageGroup]()
        self._id: str | None = None
        self._problems: list[Diagnostic] = []

    def add(self, record: JsonRecord, what: str) -> None:
        try:
            if record.problem or not _is_item(record.value):
                raise InvalidInput(record.problem or f"{what} {_NO_MESSAGE}")
            values.check(record.value, what)
        except InvalidInput as error:
            self._problems = self._problems or [Diagnostic(Position(record.line), str(error))]
        else:
            self._id = _id_in(record.value, _CONVERSATION_FIELDS) or self._id
            if self._id not in self._groups:  # The first to be named takes the messages that came before any name.
                self._groups[self._id] = self._groups.pop(None, _MessageGroup(self._messages, record.line))
            self._groups[self._id].add(record.value)
        self.count += 1

    def take_problems(self) -> list[Diagnostic]:
        taken, self._problems = self._problems, []
        return taken

    def finish(self, is_one_record: bool) -> Iterator[ListTranscript | Diagnostic]:
        """Yield the conversations. A list is imported whole or not at all, so fixing it leaves one version."""
        if self.count:
            problems = self.take_problems()
            yield from problems
            for id, group in () if is_one_record and (problems or self.has_bad_item) else self._groups.items():
                if id is None and len(group.users) > 1:
                    yield Diagnostic(Position(group.line), _SEVERAL_USERS.format(len(group.users)), "warning")
                user = group.users.pop() if len(group.users) == 1 else None
                yield ListTranscript(
                    position=Position(group.line),
                    id=id,
                    messages=group,
                    user=user,
                    had_no_id=bool(id),
                    may_be_part=bool(id),
                )
            self._messages.close()
            self._messages, self._groups, self._id = Spool(), {}, None
        self.count, self.has_bad_item = 0, False

    def close(self) -> None:
        self._messages.close()


def _id_in(message: dict[str, Any], fields: tuple[str, ...]) -> str | None:
    inner = message.get("metadata")
    return name_in(message, *fields) or (name_in(inner, *fields) if isinstance(inner, dict) else None)


def _conversation(value: Any, position: Position) -> ListTranscript | Diagnostic:
    fields = _with_input_listed(value) if isinstance(value, dict) else {"messages": value}
    if not (taken := _message_fields(fields)):
        return Diagnostic(position, f"holds no list of messages (looked for: {', '.join(_MESSAGE_FIELDS)})")
    id_field = next((name for name in _ID_FIELDS if name_in(fields, name)), None)
    is_certain = _is_our_export(fields) and "verbatim" in fields
    left_out = (*taken, id_field, "verbatim" if is_certain else None)
    metadata = {name: item for name, item in fields.items() if name not in left_out}
    said, converted = [], _ShareGptConverter()
    try:
        for name in taken:
            for index, given in enumerate(fields[name]):
                said.append(message := given if is_certain else converted(given))
                if not (_is_item(message) or (isinstance(message, dict) and _is_our_export(fields))):
                    return Diagnostic(position, f"{name}[{index}] {_NO_MESSAGE}")
                values.check(message, f"{name}[{index}]")
        values.check(metadata, "record")
    except InvalidInput as error:
        return Diagnostic(position, str(error))
    if taken in (["contents"], ["messages"]):
        said += _answer_in(fields, taken[0])
    if not said and id_field is None:
        return Diagnostic(position, "holds no messages", "warning")
    id, user = name_in(fields, *_ID_FIELDS), name_in(fields, "user", "user_id")
    return ListTranscript(position=position, id=id, messages=said, user=user, metadata=metadata, is_certain=is_certain)


def _with_input_listed(fields: dict[str, Any]) -> dict[str, Any]:
    """The Responses API takes a string for one message of the user."""
    is_request = isinstance(fields.get("input"), str) and any(name in fields for name in _REQUEST_FIELDS)
    if not is_request or _message_fields(fields) or _OTHER_REQUEST.search(str(fields.get("model"))):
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


def _message_fields(fields: dict[str, Any]) -> list[str]:
    """The names of the fields that hold messages. A Responses API request may have been saved with its answer."""
    found = [name for name in _MESSAGE_FIELDS if isinstance(fields.get(name), list)][:1]
    return [*found, "output"] if found == ["input"] and isinstance(fields.get("output"), list) else found


def _is_item(value: object) -> bool:
    """Among messages, anything with a type is taken for one of the Responses API's many shapes."""
    is_named = isinstance(value, dict) and any(isinstance(value.get(name), str) for name in ("role", "type"))
    return (is_named and isinstance(value, dict) and not _message_fields(value)) or is_message(value)


def _is_our_export(fields: dict[str, Any]) -> bool:
    """Whether `deedlog export` may have written this. Any object can be a stored message, and must come back."""
    return fields.keys() - {"user", "verbatim"} == {"id", "messages"} and isinstance(fields["messages"], list)


class _ShareGptConverter:
    """Converts the turns of one conversation, in order. Anything else passes through."""

    def __init__(self) -> None:
        self._calls = 0
        self._unanswered: list[str] = []

    def __call__(self, turn: Any) -> Any:
        if not isinstance(turn, dict) or not _has_sharegpt_shape(turn):
            return turn
        speaker, text = turn["from"], turn["value"] or ""
        rest = {name: value for name, value in turn.items() if name not in ("from", "value")}
        message: Message = {"role": _SHAREGPT_ROLES.get(speaker.lower(), "user"), "content": text}
        if speaker == "function_call" and (calls := self._calls_in(text)):
            message |= {"content": None, "tool_calls": calls}
        elif message["role"] == "tool" and self._unanswered:
            message["tool_call_id"] = self._unanswered.pop(0)
        elif message["role"] == "tool" or speaker.lower() not in _SHAREGPT_ROLES:
            # A result whose call is only in the text before it was given to the model as the user's turn.
            message |= {"role": "user", "name": speaker}
        return rest | message

    def _calls_in(self, text: str) -> list[dict[str, Any]]:
        given = parsed if isinstance(parsed := messages.parsed(text), list) else [parsed]
        if not all(isinstance(each, dict) and isinstance(each.get("name"), str) for each in given):
            return []
        self._unanswered = [f"call-{self._calls + number}" for number in range(1, len(given) + 1)]
        self._calls += len(given)
        return [
            tool_call(id, each["name"], each.get("arguments", {}))
            for id, each in zip(self._unanswered, given, strict=True)
        ]


def _is_sharegpt_turn(value: object) -> bool:
    """Transfers and diffs have a `from` and a `value` too, so the speaker must be known."""
    return isinstance(value, dict) and _has_sharegpt_shape(value) and value["from"].lower() in _SHAREGPT_ROLES


def _has_sharegpt_shape(turn: dict[str, Any]) -> bool:
    return "role" not in turn and isinstance(turn.get("from"), str) and isinstance(turn.get("value", 0), str | None)
