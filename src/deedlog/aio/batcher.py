"""One sync for many tasks: whatever is appended while a commit is under way goes into the next."""

import asyncio

from deedlog.events.envelope import Batch, Committed, Outcome
from deedlog.writer.writer import Appended, Writer

_Waiting = list[tuple[Batch, "asyncio.Future[Outcome]"]]


class Batcher:
    def __init__(self) -> None:
        # Holding the task here also keeps it from being collected.
        self._by_loop: dict[asyncio.AbstractEventLoop, tuple[_Waiting, asyncio.Task[None]]] = {}

    async def commit(self, writer: Writer, batch: Batch, key: str | None) -> Appended:
        loop = asyncio.get_running_loop()
        if loop not in self._by_loop:
            waiting: _Waiting = []
            self._by_loop[loop] = (waiting, loop.create_task(self._drain(loop, writer, waiting)))
        self._by_loop[loop][0].append((batch, future := loop.create_future()))
        outcome = await future
        if isinstance(outcome, Committed):
            return writer.conclude(batch, outcome, key)
        return await asyncio.to_thread(writer.conclude, batch, outcome, key)

    async def finish(self) -> None:
        if running := self._by_loop.get(asyncio.get_running_loop()):
            await asyncio.wait([running[1]])

    async def _drain(self, loop: asyncio.AbstractEventLoop, writer: Writer, waiting: _Waiting) -> None:
        group: _Waiting = []
        try:
            while waiting:
                group, waiting[:] = waiting[:], []
                try:
                    outcomes = await loop.run_in_executor(None, writer.submit, [batch for batch, _ in group])
                except Exception as error:
                    for _, future in group:
                        if not future.done():
                            future.set_exception(error)
                    continue
                for (_, future), outcome in zip(group, outcomes, strict=True):
                    if not future.done():
                        future.set_result(outcome)
        finally:
            del self._by_loop[loop]
            for _, future in (*group, *waiting):
                future.cancel()
