"""A table of a TOML file, whose errors name the file and the line."""

import json
import re
import tomllib
import unicodedata
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from deedlog.events.errors import InvalidInput
from deedlog.events.limits import MIB

_KINDS: dict[type, str] = {
    bool: "true or false",
    int: "a whole number",
    float: "a number",
    str: "text in quotes",
    list: "a list",
    dict: "a table",
}
# What may be missing from a file that is cut off after a line in the middle of a value.
_ENDINGS = ("", "]", "]}", "]}}", "]}]", '"""', "'''")
_PASTED = re.compile("[\\u00a0\\u2018\\u2019\\u201c\\u201d]")  # What a word processor makes of spaces and quotes.


class FileError(InvalidInput):
    """A fault in a file. The message names its line."""


@dataclass(frozen=True)
class Table:
    """The table at `path` in the file `name`, whose whole text is `source`."""

    name: str
    source: str
    fields: dict[str, Any]
    path: tuple[str | int, ...] = ()

    def allow(self, *known: str, advice: str = "") -> None:
        """Refuse any other field, since a misspelt one would silently protect nothing."""
        for field in self.fields:
            if field not in known:
                raise self.error(
                    f"{field!r:.80} is not a field here. {suggestion(field, known)} {advice}".strip(), field
                )

    def get(self, field: str, *kinds: type, is_required: bool = False) -> Any:
        """The field's value, or None if it is left out."""
        if (value := self.fields.get(field)) is None and is_required:
            raise self.error(f"`{field}` is missing.")
        if value is not None and type(value) not in kinds:
            wanted = " or ".join(_KINDS[kind] for kind in kinds if not (kind is int and float in kinds))
            raise self.error(f"`{field}` takes {wanted}, not {_KINDS.get(type(value), 'a date or a time')}.", field)
        return value

    def given(self, **kinds: type) -> dict[str, Any]:
        """Those of these fields that are not left out."""
        return {field: self.get(field, kind) for field, kind in kinds.items() if field in self.fields}

    def texts(self, field: str) -> tuple[str, ...]:
        """A list of texts, or a single one."""
        found = self.get(field, list, str)
        for index, each in enumerate(texts := [found] if isinstance(found, str) else found or []):
            if not isinstance(each, str) or not each:
                raise self.error(f"`{field}` takes a list of texts in quotes, none of them empty.", field, index)
        return tuple(texts)

    def table(self, field: str) -> "Table":
        return replace(self, fields=self.get(field, dict) or {}, path=(*self.path, field))

    def tables(self, field: str) -> Iterator["Table"]:
        """A list of tables, or a single one."""
        if isinstance(found := self.get(field, list, dict), dict):
            yield self.table(field)
            return
        for index, each in enumerate(found or ()):
            if not isinstance(each, dict):
                raise self.error(f"`{field}` takes a list of tables.", field, index)
            yield replace(self, fields=each, path=(*self.path, field, index))

    @contextmanager
    def blaming(self, *place: str | int) -> Iterator[None]:
        """Give an InvalidInput from the block the line of a field, or of this table."""
        try:
            yield
        except FileError:
            raise
        except InvalidInput as error:
            raise self.error(re.sub(r" Nothing was \w+\.", "", str(error)), *place) from None

    def error(self, problem: str, *place: str | int) -> FileError:
        return FileError(f"{self.name}, line {_line_of(self.source, (*self.path, *place))}: {problem}")


def read_table(path: Path) -> Table:
    try:
        with path.open("rb") as file:
            data = file.read(MIB + 1)
    except OSError as error:
        raise InvalidInput(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MIB:
        raise InvalidInput(f"{path} is larger than 1 MiB, which is the most that is read.")
    try:
        source = data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        line = data.count(b"\n", 0, error.start) + 1
        raise FileError(f"{path}, line {line}: This is not {error.encoding.upper()}. Save the file as UTF-8.") from None
    source = re.sub(r"\r\n?", "\n", source)
    try:
        return Table(str(path), source, tomllib.loads(source))
    except RecursionError:
        raise InvalidInput(f"{path} is nested too deeply to be read.") from None
    except ValueError as error:
        problem, _, place = str(error).partition(" (at ")
        lines = source.split("\n")
        # A value that is never closed is noticed only at the end, but begins after the last line that can be read.
        line = int(found[1]) if (found := re.match(r"line (\d+)", place)) else _readable_lines(lines) + 1
        pasted = _PASTED.search(lines[line - 1])
        advice = f" It holds a {unicodedata.name(pasted[0]).lower()}; type a plain one." if pasted else ""
        raise FileError(f"{path}, line {line}: This is not valid TOML: {problem}.{advice}") from None


def suggestion(wrong: str, known: Sequence[str]) -> str:
    if close := get_close_matches(wrong[:200], known, n=1):
        return f"Did you mean {close[0]!r}?"
    return f"There are: {', '.join(known) or 'none'}."


def _line_of(source: str, path: Sequence[str | int]) -> int:
    """The first line after which the file holds `path`. No TOML parser of note reports places, so this asks tomllib."""
    lines = source.split("\n")

    def holds_path(count: int) -> bool:
        found: Any = next(
            document
            for end in range(count, len(lines) + 1)
            for ending in _ENDINGS
            if (document := _parsed(lines[:end], ending)) is not None
        )
        with suppress(LookupError):
            for step in path:
                found = found[step]
            return True
        return False

    return min(bisect_left(range(len(lines) + 1), True, lo=1, key=holds_path), len(lines))


def _readable_lines(lines: list[str]) -> int:
    counts = range(len(lines) - 1, max(len(lines) - 500, -1), -1)
    return next((count for count in counts if _parsed(lines[:count], "") is not None), len(lines) - 1)


def _parsed(lines: list[str], ending: str) -> dict[str, Any] | None:
    try:
        return tomllib.loads("\n".join([*lines, ending]))
    except ValueError:
        return None
