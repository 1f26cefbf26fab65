"""Masking a text that may be JSON, such as a tool call's arguments, so that it is still JSON afterwards."""

import json
from collections.abc import Iterator

from deedlog.masking.spans import Span, Tag, lazy, outside, replaced

_SCALAR = lazy(r'"((?:[^"\\]++|\\.)*+)"|-?\d[\d.eE+-]*')
_ESCAPE = lazy(r"\\(?:u....|.)")


def masked(text: str, spans: list[Span], tag: Tag | None) -> tuple[str, list[Span]]:
    """The new text, and the spans that were used. Layout and the order of keys stay as they were."""
    if not _is_json(text) or _is_json(replaced(text, spans)):
        return replaced(text, spans, tag), spans
    syntax, numbers, position = [], {}, 0
    for scalar in _SCALAR().finditer(text):
        start, end = scalar.span(0 if scalar[1] is None else 1)
        syntax.append((position, start))
        position = end
        if scalar[1] is None:
            numbers.update(dict.fromkeys(range(start, end), (start, end)))
    syntax.append((position, len(text)))
    fitted = list(_widened(text, list(outside(spans, syntax)), numbers))
    return replaced(text, fitted, tag, numbers), fitted


def _widened(text: str, spans: list[Span], numbers: dict[int, tuple[int, int]]) -> Iterator[Span]:
    """To whole numbers and whole escapes."""
    units = numbers | {at: found.span() for found in _ESCAPE().finditer(text) for at in range(*found.span())}
    done = 0
    for start, end, kind in spans:
        start, end = max(done, units.get(start, (start, 0))[0]), units.get(end - 1, (0, end))[1]
        if start < end:
            done = end
            yield Span(start, end, kind)


def _is_json(text: str) -> bool:
    if not text.lstrip().startswith(("{", "[", '"')):
        return False
    try:
        json.loads(text, parse_int=str)
    except (ValueError, RecursionError):
        return False
    return True
