"""The revisions that this process's stores have handled lately, by which a run knows that a store keeps its messages.

Such a run leaves its last write to the store's `save`. One whose revision is not here is recorded like any other.
"""

from collections import deque

from deedlog.memory.runtime import Runtime

_lately: deque[int] = deque(maxlen=256)


def note(runtime: Runtime, revision: str) -> None:
    _lately.append(hash((runtime.reader.erased_stream, revision)))  # That stream's id differs from log to log.


def was_read(runtime: Runtime, revision: str | None) -> bool:
    return revision is not None and hash((runtime.reader.erased_stream, revision)) in _lately.copy()
