"""Group commit for asyncio: whatever tasks append while a commit is under way goes into the next commit.

Each writer gets a thread that ends when idle, because handing work to a thread pool costs as much as the commit.
The thread is handed all the appends of one turn of an event loop together. Woken for the first of them, it would commit
a few at a time, and contend with the loop for the GIL.
"""

import asyncio
import threading
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from queue import Empty, SimpleQueue
from typing import NamedTuple
from weakref import WeakKeyDictionary

from deedlog.events.envelope import Batch, Committed, Outcome
from deedlog.storage import fork_safety
from deedlog.storage.writer import Appended, Writer

_IDLE_S = 1.0


class _Request(NamedTuple):
    """One task's append. Without a batch, it only waits for the earlier requests.

    A request keeps its writer alive, which the batcher must not do.
    """

    writer: Writer
    batch: Batch | None
    ended: "asyncio.Future[Appended | None]"


class _Batcher:
    """One writer's queue of requests, and the thread that commits them."""

    def __init__(self) -> None:
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._this_turn: dict[asyncio.AbstractEventLoop, list[_Request]] = {}
        self._waiting: SimpleQueue[list[_Request]] = SimpleQueue()
        self._lock = threading.Lock()
        self._is_running = False

    def put(self, request: _Request) -> None:
        if (requests := self._this_turn.get(loop := request.ended.get_loop())) is None:
            requests = self._this_turn[loop] = []
            loop.call_soon(self._hand_over, loop)
        requests.append(request)

    def _hand_over(self, loop: asyncio.AbstractEventLoop) -> None:
        requests = self._this_turn.pop(loop, [])
        with self._lock:
            if not self._is_running:
                try:
                    threading.Thread(target=self._serve, name="deedlog-appends", daemon=True).start()
                except RuntimeError as error:  # The process may have no more threads.
                    _answer([(each, error) for each in requests])
                    return
                self._is_running = True
            self._waiting.put(requests)

    def _serve(self) -> None:
        while group := self._next_group():
            batches = [each.batch for each in group if each.batch is not None]
            try:
                outcomes = iter(group[0].writer.submit(batches) if batches else ())
                results: list[Outcome | BaseException | None] = [
                    next(outcomes) if each.batch else None for each in group
                ]
            except BaseException as error:
                results = [error] * len(group)
            by_loop = defaultdict(list)
            for each in zip(group, results, strict=True):
                by_loop[each[0].ended.get_loop()].append(each)
            for loop, answers in by_loop.items():
                with suppress(RuntimeError):  # The loop has closed, so nobody is waiting.
                    loop.call_soon_threadsafe(_answer, answers)

    def _next_group(self) -> list[_Request]:
        """All waiting requests. An empty list means that the thread has been idle and must end."""
        try:
            group = self._waiting.get(timeout=_IDLE_S)
        except Empty:
            group = []
        with self._lock:
            for _ in range(self._waiting.qsize()):
                group += self._waiting.get()
            self._is_running = bool(group)
        return group


def _answer(answers: Sequence[tuple[_Request, Outcome | BaseException | None]]) -> None:
    for (_, batch, ended), result in answers:
        if ended.done():
            continue
        if batch and isinstance(result, BaseException):
            ended.set_exception(result)
        elif batch and isinstance(result, Committed):
            ended.set_result(Appended(result.seq, result.version, len(batch.drafts), batch.masked))
        else:
            ended.set_result(None)


_batchers: WeakKeyDictionary[Writer, _Batcher] = WeakKeyDictionary()


def commit(writer: Writer, batch: Batch | None) -> "asyncio.Future[Appended | None]":
    """Queue a batch. The result is None, with nothing written, if its key is taken or a version differs.

    The caller then makes the blocking call, which handles those cases.
    """
    request = _Request(writer, batch, asyncio.get_running_loop().create_future())
    (_batchers.get(writer) or _batchers.setdefault(writer, _Batcher())).put(request)
    return request.ended


async def finish(writer: Writer) -> None:
    """Waits for what has been given to `commit`, even by a task that was cancelled since."""
    if writer in _batchers:
        await commit(writer, None)
