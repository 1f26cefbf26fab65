"""The server's log: one JSON object a line, on standard error. It names routes, tokens' ids and kinds of error,
and never content.
"""

import asyncio
import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from deedlog.events import values

_unwritten: list[bytes] = []


def line(event: str, level: str = "info", **fields: object) -> None:
    _unwritten.append(values.encode({"time": datetime.now(UTC), "level": level, "event": event, **fields}))
    _write()


def line_soon(event: str, fields: dict[str, object]) -> None:
    """From the event loop, which then writes the lines of one turn together."""
    _unwritten.append(values.encode({"time": datetime.now(UTC), "level": "info", "event": event, **fields}))
    if len(_unwritten) == 1:
        asyncio.get_running_loop().call_soon(_write)


def _write() -> None:
    lines = []
    with suppress(IndexError):
        while True:
            lines.append(_unwritten.pop(0))
    with suppress(OSError):  # Whoever reads the log may have gone, and requests go on.
        sys.stderr.write(b"\n".join([*lines, b""]).decode())


def failure(event: str, error: BaseException, **fields: object) -> None:
    """Log where an error was raised, but not its message, which may quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    where = [f"{Path(frame.filename).parent.name}/{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    line(event, "error", error=type(error).__name__, where=where, **fields)


class _JsonHandler(logging.Handler):
    """Writes libraries' log records as lines of the server's log."""

    def emit(self, record: logging.LogRecord) -> None:
        # Only the template, since a library's arguments may be anything.
        words = str(record.msg).strip().partition("\n")[0] if record.name != "asyncio" else "event loop"
        if record.exc_info and record.exc_info[1]:
            failure(words, record.exc_info[1], logger=record.name)
        else:
            line(words, record.levelname.lower(), logger=record.name)


def take_over_logging() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_JsonHandler()], force=True)
    logging.captureWarnings(True)
