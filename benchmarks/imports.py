"""Importing files that are larger than the memory allowed. The default `--large` gives 1 GB and 500 MB."""

import json
import shutil
from collections.abc import Callable, Iterator
from itertools import count
from pathlib import Path
from uuid import UUID

from benchmarks.measuring import Result, Settings, peak_megabytes_and_seconds

MOST_MEGABYTES = 300

_IMPORT = """
import deedlog, pathlib
from deedlog.transcripts.importer import import_paths
with deedlog.open({store!r}) as mem:
    report = import_paths([pathlib.Path({file!r})], lambda: mem)
if report.problem_count or report.{none} or not report.{some}:
    raise SystemExit(report)
"""


def run(settings: Settings) -> Iterator[Result]:
    size = settings.large * 1000
    yield from _measure(settings.folder, "JSON Lines, many conversations", _conversations, size)
    yield from _measure(settings.folder, "JSON Lines, one session", _session, size)
    yield from _measure(settings.folder, "ChatGPT export on one line", _chatgpt, size // 2, ("[", ",", "]"))


def _measure(
    folder: Path, what: str, records: Callable[[], Iterator[object]], size: int, marks: tuple[str, ...] = ("", "\n", "")
) -> Iterator[Result]:
    file, store = folder / "input.json", folder / "store"
    opening, between, closing = marks
    with file.open("w") as out:
        written = 0
        for record in records():
            written += out.write((between if written else opening) + json.dumps(record))
            if written >= size:
                break
        out.write(closing)
    for verb, none, some in (("Import", "already_present", "added"), ("Import again", "added", "already_present")):
        peak, seconds = peak_megabytes_and_seconds(
            _IMPORT.format(store=str(store), file=str(file), none=none, some=some)
        )
        work, target = f"{verb}: {written / 1e6:,.0f} MB of {what}", f"under {MOST_MEGABYTES} MB"
        yield Result(work, f"{seconds:,.0f} s", "", f"{peak:,.0f} MB at the peak", target, peak < MOST_MEGABYTES)
    shutil.rmtree(store)
    file.unlink()


def _text(number: int) -> str:
    return f"Message {number}. " + "The refund for the order was sent. " * 20


def _role(number: int) -> str:
    return "assistant" if number % 2 else "user"


def _id(number: int) -> str:
    """Scattered as real ones are, which is harder on an index than counting up."""
    return str(UUID(int=(number + 1) * 0x9E3779B97F4A7C15F39CC0605CEDC835 % 2**128))


def _conversations() -> Iterator[object]:
    for first in count(0, 30):
        yield {"messages": [{"role": _role(n), "content": _text(n)} for n in range(first, first + 30)]}


def _session() -> Iterator[object]:
    for n in count():
        yield {
            "type": _role(n),
            "uuid": _id(n),
            "parentUuid": _id(n - 1) if n else None,
            "sessionId": "session",
            "timestamp": "2026-01-01T00:00:00Z",
            "message": {"role": _role(n), "content": _text(n)},
        }


def _chatgpt() -> Iterator[object]:
    """Each conversation has 40 messages, the last of them a second answer."""
    for first in count(0, 40):
        mapping = {
            _id(n): {
                "id": _id(n),
                "parent": None if n == first else _id(min(n - 1, first + 37)),
                "message": {
                    "id": _id(n),
                    "author": {"role": _role(n)},
                    "create_time": 1_700_000_000.5 + n,
                    "content": {"content_type": "text", "parts": [_text(n)]},
                    "recipient": "all",
                },
            }
            for n in range(first, first + 40)
        }
        yield {"id": f"chat-{first}", "title": "Refunds", "mapping": mapping, "current_node": _id(first + 39)}
