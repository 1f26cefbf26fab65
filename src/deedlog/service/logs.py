"""One JSON object a line, on standard error. It has routes, tokens' ids and kinds of error, but no content."""

import logging
import sys
import traceback
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

from deedlog.events import values


def line(event: str, level: str = "info", **fields: object) -> None:
    with suppress(OSError):  # Whoever reads the log may have gone, and requests go on.
        text = values.encode({"time": datetime.now(UTC), "level": level, "event": event, **fields})
        sys.stderr.write(text.decode() + "\n")


def failure(event: str, error: BaseException, **fields: object) -> None:
    """Where it was raised, but not its words, which may quote a request."""
    frames = traceback.extract_tb(error.__traceback__)[-8:]
    where = [f"{Path(frame.filename).parent.name}/{Path(frame.filename).name}:{frame.lineno}" for frame in frames]
    line(event, "error", error=type(error).__name__, where=where, **fields)


class _Relay(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        # Only the template, since a library's arguments may be anything.
        words = str(record.msg).strip().partition("\n")[0] if record.name != "asyncio" else "event loop"
        if record.exc_info and record.exc_info[1]:
            failure(words, record.exc_info[1], logger=record.name)
        else:
            line(words, record.levelname.lower(), logger=record.name)


def take_over_logging() -> None:
    logging.basicConfig(level=logging.WARNING, handlers=[_Relay()], force=True)
    logging.captureWarnings(True)
