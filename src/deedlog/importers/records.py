"""From the bytes of a file, however it was saved, to JSON values with their line numbers."""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import Any

from msgspec import Struct

from deedlog.events.limits import MAX_BATCH_BYTES, MIB

_MOST_CHARS = MAX_BATCH_BYTES
_TOO_LONG = f"is longer than {_MOST_CHARS // MIB} MiB"
_UNDECODED = re.compile("[\udc80-\udcff]")
_SPACE = re.compile(r"[\s\ufeff]*")


class Record(Struct, frozen=True):
    line: int
    value: Any = None
    problem: str | None = None


def read_records(raw: io.BufferedReader) -> Iterator[Record]:
    encoding = _encoding(raw.peek(4)[:4])
    # Undecodable bytes are kept as marks, so that only the record that holds them is refused.
    errors = "surrogateescape" if encoding == "utf-8" else "surrogatepass"
    lines = _lines(io.TextIOWrapper(raw, encoding, errors, newline=None))
    line = 0
    try:
        start = list(islice(lines, 5))
        if _is_one_value_per_line([text for _, text in start]):
            for line, text in chain(start, lines):
                yield _parse_line(line, text)
        else:
            yield from _parse_document(chain(start, lines))
    except UnicodeDecodeError as error:
        yield Record(line + 1, problem=f"is not valid {encoding} from here on ({error.reason})")


def _encoding(start: bytes) -> str:
    if start.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "utf-32"
    if start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    return "utf-8" if start.startswith(codecs.BOM_UTF8) else json.detect_encoding(start)


def _lines(text: io.TextIOWrapper) -> Iterator[tuple[int, str]]:
    number = 0
    while line := text.readline(_MOST_CHARS + 1):
        number += 1
        rest = line
        while len(rest) > _MOST_CHARS and not rest.endswith("\n"):
            rest = text.readline(_MOST_CHARS + 1)
        # Files that were joined together have a byte-order mark in the middle.
        if (line := line.lstrip("\ufeff")) and not line.isspace():
            yield number, line


def _is_one_value_per_line(start: list[str]) -> bool:
    """A broken first line must not make the rest unreadable, so the next few get a say."""
    if not start or start[0].strip() in ("[", "{", "[{"):
        return False
    unindented = (text for index, text in enumerate(start) if index == 0 or text[0] in "[{")
    return len(start) == 1 or any(_parse_line(0, text).problem is None for text in unindented)


def _parse_line(line: int, text: str) -> Record:
    if problem := _TOO_LONG if len(text) > _MOST_CHARS else _undecoded(text):
        return Record(line, problem=problem)
    try:
        return Record(line, json.loads(text))
    except (ValueError, RecursionError) as error:
        return Record(line, problem=_why(error, text))


def _parse_document(lines: Iterable[tuple[int, str]]) -> Iterator[Record]:
    """One or more values that each span many lines."""
    buffer, last = io.StringIO(), 0
    for number, line in lines:
        buffer.write("\n" * (number - last - 1) + line)
        last = number
        if problem := _TOO_LONG if buffer.tell() > _MOST_CHARS else _undecoded(line):
            yield Record(number, problem=problem)
            return
    text, decoder, position, line_number, counted = buffer.getvalue(), json.JSONDecoder(), 0, 1, 0
    while (space := _SPACE.match(text, position)) and (position := space.end()) < len(text):
        line_number, counted = line_number + text.count("\n", counted, position), position
        try:
            value, position = decoder.raw_decode(text, position)
        except (ValueError, RecursionError) as error:
            yield Record(getattr(error, "lineno", line_number), problem=_why(error, text))
            return
        yield Record(line_number, value)


def _undecoded(text: str) -> str | None:
    if text.isascii() or not (mark := _UNDECODED.search(text)):
        return None
    return f"holds the byte 0x{ord(mark[0]) & 0xFF:02x}, which is not UTF-8; save the file as UTF-8"


def _why(error: Exception, text: str) -> str:
    if isinstance(error, RecursionError):
        return "is nested too deeply"
    if not isinstance(error, json.JSONDecodeError):
        return "holds a number that is too long"
    if error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated"):
        return "is cut off before its JSON ends"
    return f"is not JSON ({error.msg.removesuffix(' at')} at column {error.colno})"
