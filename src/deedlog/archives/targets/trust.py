"""Which archive commands this user has chosen to run.

The log records where its archives are, and reading purged history opens them. A log may come from
anyone, so a command in it runs only if the user has also given that very command.
"""

import os
from contextlib import suppress
from hashlib import sha256
from pathlib import Path

from deedlog.archives.targets.program import SCHEME
from deedlog.events.state_folder import state_folder


def remember(location: str) -> None:
    """Takes a target's own `location`, which is what the log records. Without a home to write to, it does nothing."""
    if location.startswith(SCHEME) and (note := _note(location)):
        with suppress(OSError):
            note.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Empty, so that there is nothing to be half written or to give away.
            note.touch(mode=0o600)


def is_trusted(location: str) -> bool:
    return not location.startswith(SCHEME) or ((note := _note(location)) is not None and os.path.isfile(note))


def _note(location: str) -> Path | None:
    folder = state_folder()
    return folder and folder / "trusted-archives" / sha256(location.encode(errors="surrogatepass")).hexdigest()
