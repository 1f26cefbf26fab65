"""The jobs that thread pools are running.

Cancelling a task does not stop a thread that it was waiting for, as with `asyncio.to_thread`, and that thread may
still pay. Python cannot say which task began a job, so all that began during an attempt count as the attempt's.
"""

import sys
import time
from concurrent.futures import thread
from types import FrameType

_POLL_S = 0.02


def running() -> set[FrameType]:
    """Each job is known by the pool's frame that calls it."""
    jobs = set()
    for innermost in sys._current_frames().values():
        frame: FrameType | None = innermost
        while frame is not None:
            if frame.f_code.co_name == "run" and frame.f_globals is vars(thread):
                jobs.add(frame)
            frame = frame.f_back
    return jobs


def wait_for(jobs: set[FrameType]) -> None:
    while jobs & running():
        time.sleep(_POLL_S)
