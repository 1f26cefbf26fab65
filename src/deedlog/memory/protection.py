"""What would notice if this store were put back from an older copy, in words for `doctor` and the console."""

import os
from pathlib import Path

from deedlog.memory.parts import Parts

_ADVICE = "Name a witness with DEEDLOG_WITNESS, or point XDG_STATE_HOME at a folder that can be written and lasts."


def witness(parts: Parts) -> str | None:
    """Where the witness in use is."""
    if (named := parts.vigil.recovery().witness_location) is not None:
        return named
    default = parts.vigil.default
    return default.label if default and _problem_of_default(parts) is None else None


def sentences(parts: Parts) -> list[str]:
    if parts.store.address is None:
        return ["Nothing: the store is in memory, and ends with the process."]
    server = "The server's timeline shows a point-in-time recovery, a failover or a reloaded dump."
    return [_of_witness(parts), *[server] * (parts.store.timeline is not None)]


def _of_witness(parts: Parts) -> str:
    if (named := parts.vigil.recovery().witness_location) is not None:
        return f"The witness {named} notices a rollback, and no effect runs without it."
    if (problem := _problem_of_default(parts)) is not None:
        return f"No witness is in use here, so this host would not notice a store that was put back. {problem}"
    return f"The default witness {witness(parts)} notices a rollback of what this user has seen on this host."


def _problem_of_default(parts: Parts) -> str | None:
    if (default := parts.vigil.default) is None:
        return f"There is no state folder outside the store. {_ADVICE}"
    has_head, path = default.head() is not None, Path(default.label)
    nearest = next(each for each in (path, *path.parents) if os.path.exists(each))
    if default.problem or not os.access(nearest, os.W_OK) or not (nearest == path or nearest.is_dir()):
        return f"{default.problem or f'The default witness {path} cannot be written.'} {_ADVICE}"
    return None if has_head else "The next writer that opens the store here starts the default one."
