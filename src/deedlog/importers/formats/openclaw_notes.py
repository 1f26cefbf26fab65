"""OpenClaw's notes. Each heading, paragraph or list item is a message, so a rewritten file adds only what changed."""

import re
from collections import Counter
from collections.abc import Iterator
from pathlib import PurePath

from deedlog.events.errors import InvalidInput, LimitExceeded
from deedlog.events.items import NewMessage
from deedlog.events.limits import MAX_VALUE_BYTES, MIB
from deedlog.importers import text
from deedlog.importers.sources import Source
from deedlog.importers.transcript import Collected, Place, Remark, checked, digest, time_of

_DATED = re.compile(r"(\d{4}-\d\d-\d\d)(-.*)?\.md")
_HEADING = re.compile(r"#{1,6}(\s|$)")
_LIST_ITEM = re.compile(r"([-*+]|\d{1,9}[.)])\s")
_FENCE = re.compile(r"\s*(`{3,}(?=[^`]*$)|~{3,})")


def recognises(source: Source) -> bool:
    """By name, since free text has no shape to go by."""
    path = PurePath(source.name.removesuffix(".gz"))
    is_dated = bool(_DATED.fullmatch(path.name))
    return path.name.lower() == "memory.md" or (is_dated and (source.is_named or path.parent.name == "memory"))


def read(source: Source) -> Iterator[Collected | Remark]:
    name = PurePath(source.name.removesuffix(".gz")).name
    dated = _DATED.fullmatch(name)
    time = time_of(dated[1]) if dated else None
    found, seen, section = {}, Counter[str](), ""
    for line, block in _blocks(_whole(source)):
        if _HEADING.match(block):
            section = block
        item = NewMessage({"role": "assistant", "content": block}, time, {"section": section[:200]})
        try:
            if problem := text.undecoded(block):
                raise InvalidInput(problem)
            checked(item)
        except InvalidInput as error:
            yield Remark(Place(line), str(error))
            continue
        # A block that is there twice was written twice.
        seen[key := digest([section[:200], block])] += 1
        found[f"note-{key}-{seen[key]}"] = item
    if found:
        yield Collected(place=Place(1), id=f"openclaw/{'memory/' * bool(dated)}{name}", messages=found)
    elif source.is_named:
        yield Remark(Place(), "holds no notes")


def _whole(source: Source) -> str:
    parts, size = [], 0
    for chunk in text.chunks(source):
        parts.append(chunk)
        if (size := size + len(chunk)) > MAX_VALUE_BYTES:
            raise LimitExceeded(f"is longer than {MAX_VALUE_BYTES // MIB} MiB, the limit for a file of notes")
    return "".join(parts)


def _blocks(whole: str) -> Iterator[tuple[int, str]]:
    block: list[str] = []
    start, fence = 0, ""
    for number, line in enumerate(whole.split("\n"), 1):
        is_break = not line.strip() or _HEADING.match(line) or _LIST_ITEM.match(line)
        if block and not fence and (is_break or _HEADING.match(block[0])):
            yield start, "\n".join(block).rstrip()
            block = []
        if block or line.strip():
            start = start if block else number
            block.append(line)
        if mark := _FENCE.match(line):
            fence = mark[1] if not fence else "" if mark[1].startswith(fence) else fence
    if block:
        yield start, "\n".join(block).rstrip()
