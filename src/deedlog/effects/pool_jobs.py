"""The jobs that thread pools are running, which may outlive the async effect that started them."""

import sys
import time
from concurrent.futures import thread
from types import FrameType

_POLL_S = 0.02


def running_pool_jobs() -> set[FrameType]:
    """The jobs that thread pools are running, each known by the pool's frame that calls it.

    Cancelling a task does not stop a thread that it was waiting for, as with `asyncio.to_thread`, and that thread may
    still pay. Python cannot say which task began a job, so all jobs that began during an attempt count as part of it.
    """
    jobs = set()
    for innermost in sys._current_frames().values():  # noqa: SLF001
        frame: FrameType | None = innermost
        while frame is not None:
            if (frame.f_code.co_name == "run" and frame.f_globals is vars(thread)) or _is_anyio_job(frame):
                jobs.add(frame)
            frame = frame.f_back
    return jobs


def _is_anyio_job(frame: FrameType) -> bool:
    """AnyIO's threads, on which Pydantic AI and MCP servers run tools, call one job after another from one frame."""
    worker = frame.f_back
    if worker is None or worker.f_code.co_qualname != "WorkerThread.run":
        return False
    module = frame.f_globals.get("__name__", "")
    return worker.f_globals.get("__name__", "").startswith("anyio.") and module not in ("queue", "contextlib")


def wait_for_pool_jobs(jobs: set[FrameType]) -> None:
    while jobs & running_pool_jobs():
        time.sleep(_POLL_S)
