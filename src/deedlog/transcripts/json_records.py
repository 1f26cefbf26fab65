"""A streaming reader of JSON and JSON Lines, which reports a broken record and goes on with the next.

A list at the top level is read item by item, so it can be of any size.
"""

import json
import re
from collections.abc import Iterator
from itertools import chain, count
from typing import Any

from msgspec import Struct

from deedlog.events.errors import LimitExceeded
from deedlog.events.limits import MIB
from deedlog.transcripts.input_files import READ_ERRORS, encoding_problem, why_unreadable

MAX_RECORD_CHARS = 128 * MIB

_LOOKAHEAD_CHARS = MIB
_CUT_OFF = "is cut off before its JSON ends"
_SPACE = re.compile(r"[\s\ufeff]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]', re.DOTALL)
_NEXT_BRACKET = re.compile(r"[\[\]{]")
_decode = json.JSONDecoder().raw_decode


class UnreadRest(LimitExceeded):
    """Raised when a file cannot be read beyond `line`."""

    def __init__(self, reason: str, line: int = 0) -> None:
        super().__init__(reason)
        self.line = line


class JsonRecord(Struct, frozen=True):
    """One JSON value of a file, or the `problem` that kept it from being read."""

    line: int
    value: Any = None
    problem: str | None = None
    item: int | None = None  # Its index, if it is in a list at the top.


def read_records(chunks: Iterator[str]) -> Iterator[JsonRecord]:
    text = _TextWindow(chunks)
    text.skip_space()
    text.fill(_LOOKAHEAD_CHARS)
    start = text.buffer[text.at : text.at + _LOOKAHEAD_CHARS]
    yield from _by_line(text) if _is_one_value_per_line(start) else _by_value(text)
    if text.failure:
        raise UnreadRest(text.failure, text.line())


class _TextWindow:
    """The part of the text that is in memory, from the record being read onwards."""

    def __init__(self, chunks: Iterator[str]) -> None:
        self.buffer, self.at = "", 0
        self.failure: str | None = None
        self._chunks, self._line, self._counted = chunks, 1, 0

    def line(self) -> int:
        self._line, self._counted = self._line + self.buffer.count("\n", self._counted, self.at), self.at
        return self._line

    def fill(self, wanted: int = 0) -> bool:
        """Read more, or return False at the end. The window doubles, so re-parsing a long record stays linear."""
        line, held = self.line(), len(self.buffer) - self.at
        if held > MAX_RECORD_CHARS:
            raise UnreadRest(f"is longer than {MAX_RECORD_CHARS // MIB} MiB, the limit for a record", line)
        parts, size = [self.buffer[self.at :]], held
        try:
            for chunk in self._chunks:
                parts.append(chunk)
                if (size := size + len(chunk)) > min(max(wanted, 2 * held), MAX_RECORD_CHARS):
                    break
        except (*READ_ERRORS, LimitExceeded) as error:
            self.failure = why_unreadable(error)
        if size > held:  # Otherwise positions that the caller holds must stay good.
            self.buffer, self.at, self._counted = "".join(parts), 0, 0
        return size > held

    def skip_space(self) -> str:
        """The next character, or nothing at the end. Files that were joined have byte-order marks within."""
        while (space := _SPACE.match(self.buffer, self.at)) and space.end() == len(self.buffer):
            self.at = space.end()
            if not self.fill():
                return ""
        self.at = space.end() if space else self.at
        return self.buffer[self.at]

    def find(self, wanted: str) -> int:
        while (found := self.buffer.find(wanted, self.at)) < 0:
            if not self.fill():
                return len(self.buffer)
        return found


def _is_one_value_per_line(start: str) -> bool:
    """Whether the text is JSON Lines. The first line may be broken, so the next few are tried too."""
    first, *others = [line for line in start.split("\n", 40)[:40] if line.strip()] or [""]
    if not others:
        return not first.startswith("[")
    if first.strip() in ("[", "{", "[{"):
        return False
    unindented = chain([first], (line for line in others[:5] if line[0] in "[{"))
    return not first.startswith(("[", "{")) or any(parse_line(0, line).problem is None for line in unindented)


def _by_line(text: _TextWindow) -> Iterator[JsonRecord]:
    while text.skip_space():
        end = text.find("\n")
        record = parse_line(text.line(), text.buffer[text.at : end])
        text.at = end
        if isinstance(record.value, list) and record.value:
            yield from (JsonRecord(record.line, value, item=index) for index, value in enumerate(record.value))
        else:
            yield record


def parse_line(line: int, text: str) -> JsonRecord:
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        return JsonRecord(line, problem=_describe_error(error, text, with_column=True))
    return JsonRecord(line, problem=problem) if (problem := encoding_problem(text)) else JsonRecord(line, value)


def _by_value(text: _TextWindow) -> Iterator[JsonRecord]:
    while first := text.skip_space():
        if first == "[":
            text.at += 1
            yield from _items(text)
        else:
            yield _value(text, None)


def _items(text: _TextWindow) -> Iterator[JsonRecord]:
    record = None
    for index in count():
        if (following := text.skip_space()) == "," and index:
            text.at += 1
            following = text.skip_space()
        if following == "]":
            text.at += 1
            return
        if not following:
            if record is None or record.problem is None:
                yield JsonRecord(text.line(), problem=_CUT_OFF, item=index)
            return
        yield (record := _value(text, index))


def _value(text: _TextWindow, item: int | None) -> JsonRecord:
    line = text.line()
    indent = text.buffer[max(text.at - 17, 0) : text.at]
    while True:
        try:
            value, end = _decode(text.buffer, text.at)
        except (ValueError, RecursionError) as error:
            if _may_go_on(error, text.buffer) and text.fill():
                continue
            line += text.buffer.count("\n", text.at, getattr(error, "pos", text.at))
            problem = _describe_error(error, text.buffer, with_column=False)
            _skip_broken(text, indent)
            if problem != _CUT_OFF and item is not None and not text.skip_space():
                problem += ", and nothing after it can be read"
            return JsonRecord(line, problem=problem, item=item)
        if isinstance(value, int | float) and len(text.buffer) - end < 3 and text.fill():
            continue
        unread, text.at = encoding_problem(text.buffer[text.at : end]), end
        return JsonRecord(line, None if unread else value, unread, item)


def _skip_broken(text: _TextWindow, before: str) -> None:
    """Move past a broken value. Indentation survives a lost quote or bracket, so it is used where there is any."""
    _, newline, indent = before.rpartition("\n")
    if newline and not indent.strip() and text.buffer[text.at] in "[{":
        text.at = text.find(f"\n{indent}{text.buffer[text.at]}")
        if text.at == len(text.buffer) and text.buffer.rstrip().endswith("]") and indent:
            text.at = text.buffer.rindex("]")
        return
    if text.buffer[text.at] not in "[{":
        text.at += 1
        while not (found := _NEXT_BRACKET.search(text.buffer, text.at)):
            text.at = len(text.buffer)
            if not text.fill():
                return
        text.at = found.start()
        return
    while True:
        depth = 0
        for token in _STRING_OR_BRACKET.finditer(text.buffer, text.at):
            depth += {"[": 1, "{": 1, "]": -1, "}": -1}.get(text.buffer[token.start()], 0)
            if not depth:
                text.at = token.end()
                return
        if not text.fill():
            text.at = len(text.buffer)
            return


def _may_go_on(error: Exception, text: str) -> bool:
    """Whether more text might cure the error. The window can end within `false`, say, or within an escape."""
    return isinstance(error, json.JSONDecodeError) and (
        error.msg.startswith("Unterminated") or len(text) - error.pos < 16
    )


def _describe_error(error: Exception, text: str, with_column: bool) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return "holds a number that is too long"
    if error.msg.startswith("Unterminated") or (
        len(text) - error.pos < 16 and _is_partial_token(text[error.pos :].strip())
    ):
        return _CUT_OFF
    return f"is not JSON ({error.msg.removesuffix(' at')}{f' at column {error.colno}' * with_column})"


def _is_partial_token(rest: str) -> bool:
    is_half_a_word = any(word.startswith(rest) for word in ("true", "false", "null"))
    return is_half_a_word or bool(re.fullmatch(r"[-+.eE\ufffd]+|\\?u[0-9a-fA-F]{0,4}", rest))
