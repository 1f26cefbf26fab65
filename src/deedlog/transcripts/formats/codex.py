"""The reader of Codex CLI's session files.

Each line has a type and a payload, and the payload of a `response_item` is an item of the Responses API. Until
September 2025 a file was a header and then the bare items, with lines of state between them.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from msgspec.structs import replace

from deedlog.events import messages, values
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage
from deedlog.transcripts.formats import message_lists
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.line_identity import digest_of, fields_of
from deedlog.transcripts.session_merger import ParentLink, SessionCopy, SessionLine
from deedlog.transcripts.transcript import Diagnostic, ListTranscript, Position, item_of, name_in, object_in

_TYPES = ("session_meta", "response_item", "event_msg", "turn_context", "compacted")
# Codex puts instructions and facts about the machine into messages of the user. They are no turns.
_INJECTED = re.compile(r"\s*(# AGENTS\.md instructions|<([a-z_]+)>.*</\2>\s*$)", re.DOTALL)


def recognises(value: dict[str, Any]) -> bool:
    return (value.get("type") in _TYPES and isinstance(value.get("payload"), dict)) or _is_old_header(value)


def read(records: Iterable[JsonRecord]) -> Iterator[SessionLine | ListTranscript | Diagnostic]:
    start = 0

    def file_of(record: JsonRecord) -> int:
        """Files may have been joined. Gives the line of an old header for its session's lines, and otherwise 0."""
        nonlocal start
        if isinstance(record.value, dict) and recognises(record.value):
            start = record.line if _is_old_header(record.value) else 0
        return start

    for is_old, run in groupby(records, file_of):
        yield from (_read_old if is_old else _read_lines)(run)


def _read_lines(records: Iterator[JsonRecord]) -> Iterator[SessionLine | Diagnostic]:
    copy, ancestors, follows_header = None, set[str | None](), False
    for record in records:
        try:
            item = item_of(record, ("response_item",), "payload")
            _turns_taken_back(item)
        except InvalidInput as error:
            yield Diagnostic(Position(record.line), str(error))
            continue
        payload = object_in(record.value, "payload")
        id = name_in(payload, "id") if record.value["type"] == "session_meta" else None
        # A fork's file goes on with a copy of its parent's, header and all.
        is_header = id is not None and id not in ancestors and not follows_header
        if copy is None or is_header:
            copy = SessionCopy(
                linker=_Linker, line=record.line, id=id or f"codex-{digest_of(item)}", header=payload if id else {}
            )
            ancestors = set()
            if id is None:
                warning = f"has no header with the session's id, so it is called {copy.id}"
                yield Diagnostic(Position(record.line), warning, "warning")
        if follows_header := id is not None:
            ancestors |= {id, name_in(payload, "forked_from_id")}
        copy.has_known_types &= record.value["type"] in _TYPES
        yield SessionLine(copy, record.line, None if is_header else item)


def _read_old(records: Iterator[JsonRecord]) -> Iterator[ListTranscript | Diagnostic]:
    header = next(records)
    try:
        values.check(header.value, "header")
    except InvalidInput as error:
        yield Diagnostic(Position(header.line), str(error))
        return
    items = (each for each in records if not (isinstance(each.value, dict) and "record_type" in each.value))
    for found in message_lists.read(items):
        if isinstance(found, ListTranscript) and found.id is None and not found.metadata:
            yield replace(found, id=name_in(header.value, "id"), metadata=header.value, had_no_id=True)
        else:
            yield found


def _is_old_header(value: dict[str, Any]) -> bool:
    return {"id", "timestamp"} <= value.keys() <= {"id", "timestamp", "instructions", "git"}


def _turns_taken_back(item: Item) -> int:
    event = object_in(fields_of(item), "payload")
    turns = event.get("num_turns") if event.get("type") == "thread_rolled_back" else 0
    if not isinstance(turns, int | float) or turns < 0:
        raise InvalidInput(f"is a rollback, but its num_turns is {turns!r:.40}, which is no number of turns")
    return int(turns)


class _Linker:
    """Finds each line's parent: the line before, except after a rollback, which takes back some of the user's turns."""

    def __init__(self) -> None:
        self._before_turns: list[int] = []

    def __call__(self, item: Item, previous: int) -> ParentLink:
        if isinstance(item, NewMessage):
            if messages.role(item.message) == "user" and not _INJECTED.match(messages.text(item.message)):
                self._before_turns.append(previous)
            return ParentLink()
        if not (turns := _turns_taken_back(item)) or not self._before_turns:
            return ParentLink()
        parent = self._before_turns[-turns:][0]
        del self._before_turns[-turns:]
        return ParentLink(parent, is_jump=True)
