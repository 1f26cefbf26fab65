"""Where deedlog keeps what has to live outside a store."""

import os
from pathlib import Path


def state_folder() -> Path | None:
    """`deedlog` under XDG_STATE_HOME, or else under ~/.local/state. None if the user has no home. It may not exist."""
    # Never a relative path: the working directory may have come with the log.
    for state in (os.environ.get("XDG_STATE_HOME", ""), os.path.expanduser("~/.local/state")):
        if os.path.isabs(state):
            return Path(state, "deedlog")
    return None
