"""What all archive targets share: the rule for objects' names, time-outs and retries, and quoting outside errors."""

import os
import re

from deedlog.events.errors import ArchiveError

RETRIES = 3
FIRST_PAUSE_S, LONGEST_PAUSE_S = 0.2, 2.0

_TIMEOUT_S = 60.0
_LONGEST_TIMEOUT_S = 86_400
_PART = re.compile(r"[A-Za-z0-9.-]{1,200}")
_QUOTED_CHARS = 300


def check_name(name: str) -> str:
    """Refuses a name that could lead out of the target. Names are read back from the log, which may be anyone's."""
    if len(name) > 800 or not all(_PART.fullmatch(part) and part.strip(".") for part in name.split("/")):
        raise ArchiveError(f"{name!r:.80} cannot name an archive object. Nothing was asked of the archive.")
    return name


def timeout_s() -> float:
    """How long one request to a target may take, from DEEDLOG_ARCHIVE_TIMEOUT."""
    text = os.environ.get("DEEDLOG_ARCHIVE_TIMEOUT")
    try:
        seconds = float(text or _TIMEOUT_S)
    except ValueError:
        seconds = 0
    if not 0 < seconds <= _LONGEST_TIMEOUT_S:
        raise ArchiveError(
            f"DEEDLOG_ARCHIVE_TIMEOUT must be a number of seconds, above 0 and at most {_LONGEST_TIMEOUT_S}, "
            f"not {text!r:.40}."
        )
    return seconds


def cut_short(text: str, most: int = _QUOTED_CHARS) -> str:
    """Any text as one short line that is safe to print and store."""
    line = "".join(char if char.isprintable() else "?" for char in " ".join(text[: most * 4].split()))
    return line if len(line) <= most and len(text) <= most * 4 else f"{line[:most]}..."
