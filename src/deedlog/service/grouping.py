"""One look at the tokens and one sync for all the appends that arrive while the last commit is under way."""

import asyncio
from concurrent.futures import Executor

from deedlog.access.tokens import Keyring, Ring
from deedlog.conversations.scribe import Scribe
from deedlog.events.envelope import Batch, Outcome
from deedlog.writer.writer import Writer

_REMEMBERED_CONVERSATIONS = 20_000
_Waiting = list[tuple[Batch, Ring, "asyncio.Future[Outcome | None]"]]


class Groups:
    """What was decided under a ring holds for as long as that ring does, since an erasure also ends it."""

    def __init__(self, keyring: Keyring, writer: Writer, thread: Executor) -> None:
        self._keyring, self._writer, self._thread = keyring, writer, thread
        self._waiting: _Waiting = []
        self._draining: asyncio.Task[None] | None = None
        self._scribes: dict[str, tuple[Scribe, Ring]] = {}

    def scribe(self, conversation: str, ring: Ring) -> Scribe | None:
        known = self._scribes.get(conversation)
        return known[0] if known and known[1] is ring else None

    def remember(self, scribe: Scribe, ring: Ring) -> None:
        if len(self._scribes) >= _REMEMBERED_CONVERSATIONS:
            self._scribes.clear()
        self._scribes[scribe.lineage.name] = (scribe, ring)

    def submit(self, batch: Batch, ring: Ring) -> "asyncio.Future[Outcome | None]":
        """None, and nothing written, if the ring has changed."""
        loop = asyncio.get_running_loop()
        self._waiting.append((batch, ring, future := loop.create_future()))
        if self._draining is None:
            self._draining = loop.create_task(self._drain(loop))
        return future

    async def _drain(self, loop: asyncio.AbstractEventLoop) -> None:
        try:
            while self._waiting:
                group, self._waiting = self._waiting, []
                try:
                    outcomes = await loop.run_in_executor(self._thread, self._commit, group)
                except Exception as error:
                    for *_, future in group:
                        if not future.done():
                            future.set_exception(error)
                else:
                    for (*_, future), outcome in zip(group, outcomes, strict=True):
                        if not future.done():
                            future.set_result(outcome)
        finally:
            self._draining = None

    def _commit(self, group: _Waiting) -> list[Outcome | None]:
        current = self._keyring.read()
        batches = [batch for batch, ring, _ in group if ring is current]
        outcomes = iter(self._writer.submit(batches) if batches else ())
        return [next(outcomes) if ring is current else None for _, ring, _ in group]
