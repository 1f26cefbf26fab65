"""DeedlogSession beside the OpenAI Agents SDK's SQLiteSession. Both sync every commit, in WAL mode."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing
from functools import partial
from typing import Any

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, rate_ratio

Work = Callable[[list[Any]], Awaitable[object]]
_SYNCS_EVERY_COMMIT = 2
# Prose, 400 bytes as JSON.
MESSAGE: Any = {"role": "user", "content": ("Please look up my order and tell me when it will arrive. " * 7)[:372]}


def run(settings: Settings) -> Iterator[Result]:
    from agents import SQLiteSession, set_tracing_disabled

    from deedlog.adapters.openai_agents import DeedlogSession

    set_tracing_disabled(True)

    def anew(session: Any) -> Any:
        """Ours keeps what it has read, which does not help a server that makes a session for each request."""
        return DeedlogSession(mem, session.session_id) if isinstance(session, DeedlogSession) else session

    # The number of sessions, the items in each at the start, the work, its repeats, its units, and the target.
    table: dict[str, tuple[int, int, Work, int, int, float | None]] = {
        "One add_items": (1, 2, lambda each: each[0].add_items([MESSAGE]), 100, 1, 1.3),
        "32 concurrent sessions, per add_items": (32, 2, _all_add, 1, 320, 5),
        "Batches of 1,000, per item": (1, 2, lambda each: each[0].add_items([MESSAGE] * 1000), 2, 1000, 1),
        "The last 50 of 10,000": (1, 10_000, lambda each: each[0].get_items(50), 100, 1, 3),
        "All of 10,000": (1, 10_000, lambda each: each[0].get_items(), 2, 1, 3),
        "The last 50, on a new session object": (1, 10_000, lambda each: anew(each[0]).get_items(50), 100, 1, None),
        "All, on a new session object": (1, 10_000, lambda each: anew(each[0]).get_items(), 2, 1, None),
    }
    for number, (name, (count, length, work, times, units, target)) in enumerate(table.items()):
        with ExitStack() as stack, asyncio.Runner() as loop:
            mem, path = (
                stack.enter_context(deedlog.open(settings.folder / str(number))),
                settings.folder / f"{number}.db",
            )
            ours = [DeedlogSession(mem, f"s{n}") for n in range(count)]
            theirs = [stack.enter_context(closing(SQLiteSession(f"s{n}", path))) for n in range(count)]
            if theirs[0]._get_connection().execute("PRAGMA synchronous").fetchone()[0] < _SYNCS_EVERY_COMMIT:
                raise SystemExit("This build of SQLite does not sync every commit, so the two cannot be compared.")
            for session in (*ours, *theirs):
                loop.run(session.add_items([MESSAGE] * length))
            sides = (partial(_seconds_each, loop, partial(work, each), times, units) for each in (ours, theirs))
            yield rate_ratio(f"{name} / SQLiteSession", *in_turns(settings.rounds, *sides), target)


async def _all_add(sessions: list[Any]) -> None:
    async def add(session: Any) -> None:
        for _ in range(10):
            await session.add_items([MESSAGE])

    await asyncio.gather(*map(add, sessions))


def _seconds_each(loop: asyncio.Runner, work: Callable[[], Awaitable[object]], times: int, units: int) -> float:
    async def timed() -> float:
        start = time.perf_counter()
        for _ in range(times):
            await work()
        return (time.perf_counter() - start) / (times * units)

    return loop.run(timed())
