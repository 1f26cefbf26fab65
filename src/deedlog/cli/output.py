"""Printing text, tables, JSON and events. Control characters are escaped, so stored text cannot drive the terminal."""

import json
import logging
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import msgspec

from deedlog.events import bodies, messages
from deedlog.events.codec import Event
from deedlog.replay.reader import Progress
from deedlog.service.formatting import brief, compact, detail, moment, subject

# Control characters, line separators, direction overrides and halves of surrogate pairs.
_UNSAFE = re.compile("[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]")
_PASSWORD = re.compile(r"(:/+[^\s:/@]*:)\S*(@)|(password=)[^\s&]+")
_WIDEST_PADDING = 60


def safe(text: object) -> str:
    """The text as one line, with whatever a terminal would obey escaped."""
    return _UNSAFE.sub(lambda found: found[0].encode("unicode_escape").decode(), str(text))


def say(*lines: object) -> None:
    for line in lines:
        print(safe(line))


def say_block(text: str, indent: str = "") -> None:
    """Print stored text of many lines. With an indent, none of them can pass for a line of deedlog's."""
    say(*(indent + line.expandtabs(4) if line else "" for line in text.replace("\r\n", "\n").split("\n")))


def complain(message: str) -> None:
    """Print to standard error, with the passwords of URLs hidden."""
    print(f"deedlog: {safe(_PASSWORD.sub(_hidden, message))}", file=sys.stderr)


class _ToStandardError(logging.Handler):
    """Prints a log. It holds users' text, which a terminal must not obey."""

    def emit(self, record: logging.LogRecord) -> None:
        complain(record.getMessage())


def log_to_standard_error(name: str) -> None:
    logger = logging.getLogger(name)
    logger.addHandler(_ToStandardError())
    logger.setLevel(logging.INFO)
    logger.propagate = False


def _hidden(found: re.Match[str]) -> str:
    return f"{found[1] or found[3]}***{found[2] or ''}"


def say_json(value: object) -> None:
    print(json.dumps(msgspec.to_builtins(value)))  # ASCII, so nothing in it is a control character.


def say_table(header: Sequence[str], rows: Iterable[Sequence[Any]], empty: str = "") -> None:
    """Print rows in columns, or `empty` if there are none. No cell is cut short, so an id can always be copied."""
    from rich.cells import cell_len

    cells = [["" if cell is None else safe(cell) for cell in row] for row in rows]
    if not cells:
        say(*[empty] * bool(empty))
        return
    if header:
        cells.insert(0, [title.upper() for title in header])
    widths = [min(max(map(cell_len, column)), _WIDEST_PADDING) for column in zip(*cells, strict=True)]
    for row in cells:
        print(
            "  ".join(cell + " " * (width - cell_len(cell)) for cell, width in zip(row, widths, strict=True)).rstrip()
        )


@contextmanager
def progress_bar(label: str) -> Iterator[Progress]:
    """Show a progress bar on standard error, if that is a terminal."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich import console, markup, progress

    with progress.Progress(console=console.Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(markup.escape(safe(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total or None)


def event_json(event: Event) -> dict[str, Any]:
    return {
        "seq": event.seq,
        "epoch": event.epoch,
        "time": event.time,
        "type": event.type,
        "stream": event.stream.hex(),
        "version": event.version,
        "link": event.link.hex(),
        "body": None if isinstance(event.body, bodies.Removed) else event.body,
    }


def say_events(events: Iterable[Event]) -> None:
    """Print one line for each event."""
    for event in events:
        about = f"{subject(event)}  {brief(detail(event))}"
        say(f"{event.seq:>5}  {moment(event.time)}  {event.type:<22}  {about}".rstrip())


def say_message(seq: int, message: messages.Message) -> None:
    say("", f"[{seq}] {messages.role(message)}")
    if text := messages.text(message):
        say_block(text, "    ")
    for call in messages.calls(message):
        say(f"  > calls {call.name} {call.arguments if isinstance(call.arguments, str) else compact(call.arguments)}")
