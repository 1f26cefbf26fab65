"""DeedlogSession beside the OpenAI Agents SDK's SQLiteSession. Both sync every commit, in WAL mode.

SQLiteSession always keeps its object, and so its connection, even where deedlog is given a new session object.
"""

import asyncio
import itertools
import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass
from functools import partial
from hashlib import sha256
from typing import Any, Literal

import apsw

import deedlog
from benchmarks.measuring import Result, Settings, in_turns, rate_ratio, seconds_each, time_ratio
from deedlog.events import values
from deedlog.storage.masking import prefilter

_SYNCS_EVERY_COMMIT = 2
_LONG = 10_000
# Prose, 400 bytes as JSON.
MESSAGE: Any = {"role": "user", "content": ("Please look up my order and tell me when it will arrive. " * 7)[:372]}


@dataclass(frozen=True)
class Case:
    """One row of the table. `work` is given the sessions, is timed `times` in each round, and does `units` of work.

    With `anew`, an item is added before each time, and deedlog then works on a new session object, as in a web server.
    Making that object is timed. "memory" also opens the store again, untimed, so that deedlog has nothing cached.
    """

    name: str
    work: Callable[[list[Any]], Awaitable[object]]
    times: int
    target: float | None
    units: int = 1
    sessions: int = 1
    length: int = 2
    anew: Literal["session", "memory"] | None = None


async def _all_add(sessions: list[Any]) -> None:
    async def add(session: Any) -> None:
        for _ in range(10):
            await session.add_items([MESSAGE])

    await asyncio.gather(*map(add, sessions))


def _adding(count: int) -> Callable[[list[Any]], Awaitable[object]]:
    return lambda sessions: sessions[0].add_items([MESSAGE] * count)


def _reading(limit: int | None) -> Callable[[list[Any]], Awaitable[object]]:
    return lambda sessions: sessions[0].get_items(limit)


CASES = [
    Case("One add_items", _adding(1), 100, 1.3),
    Case("32 concurrent sessions, per add_items", _all_add, 1, 5, units=320, sessions=32),
    Case("Batches of 1,000, per item", _adding(1000), 2, 1, units=1000),
    Case("The last 50 of 10,000, again", _reading(50), 100, 3, length=_LONG),
    Case("All of 10,000, again", _reading(None), 2, 3, length=_LONG),
    Case("The last 50, on a new session object", _reading(50), 50, None, length=_LONG, anew="session"),
    Case("All of 10,000, on a new session object", _reading(None), 2, 3, length=_LONG, anew="session"),
    Case("All of 10,000, with nothing cached", _reading(None), 2, 1, length=_LONG, anew="memory"),
]


def run(settings: Settings) -> Iterator[Result]:
    from agents import set_tracing_disabled

    set_tracing_disabled(True)
    for number, case in enumerate(CASES):
        yield rate_ratio(f"{case.name} / SQLiteSession", *_timings(settings, str(number), case), case.target)
    yield rate_ratio("The floor of a batch, per item / SQLiteSession", *_floor_of_a_batch(settings), None)
    yield from protected_turns(settings)


def protected_turns(settings: Settings) -> Iterator[Result]:
    """CPU time of a turn that calls one tool without a rule, on a scripted model, with `protect` and without."""
    from agents import Agent, RunConfig, Runner, SQLiteSession, function_tool
    from agents.testing import ScriptedModel, assistant_message, function_call

    from deedlog.adapters.openai_agents import DeedlogSession, protect

    @function_tool
    def look_up(order: int) -> str:
        return "Shipped."

    names, turns, config = map(str, itertools.count()), 10, RunConfig(tracing_disabled=True)
    plain = Agent[None]("Desk", tools=[look_up, function_tool(lambda: "Paid.", name_override="refund")])

    async def timed(agent: Agent[None], session: Any) -> float:
        agent.model = script = ScriptedModel()
        for _ in range(turns):
            script.enqueue([function_call("look_up", {"order": 7}, call_id=next(names))])
            script.enqueue([assistant_message("Yes.", item_id=next(names))])
        start = time.process_time()
        for _ in range(turns):
            await Runner.run(agent, "Has it left?", session=session, run_config=config)
        return (time.process_time() - start) / turns

    with deedlog.open(settings.folder / "turns") as mem, asyncio.Runner() as loop, ExitStack() as opened:
        agents = protect(plain, mem, {"refund": deedlog.Rule()}), plain
        sessions: dict[str, Callable[[], Any]] = {
            "no session": lambda: None,
            "a DeedlogSession": lambda: DeedlogSession(mem, next(names), user="u"),
            "a SQLiteSession, copied to deedlog": lambda: opened.enter_context(
                closing(SQLiteSession(next(names), settings.folder / "turns.db"))
            ),
        }
        for name, make in sessions.items():
            sides = (partial(lambda agent, make: loop.run(timed(agent, make())), each, make) for each in agents)
            yield time_ratio(f"A turn with {name}, protected / not", *in_turns(settings.rounds, *sides), 1.05)


def _floor_of_a_batch(settings: Settings) -> list[list[float]]:
    """Only the calls into C that each item needs: encoding it, searching it for secrets, two hashes, and its row."""
    from agents import SQLiteSession

    deedlog.open(settings.folder / "floor").close()
    seqs, has_cue, envelope = itertools.count(1), prefilter.compiled(), bytes(190)
    row = "(?, 1, 1, zeroblob(16), ?, 'message.added', 1, 0, NULL, ?, ?, ?)"
    insert = f"INSERT INTO events VALUES {', '.join([row] * 50)}"
    with (
        closing(apsw.Connection(str(settings.folder / "floor" / "default.log.db"))) as table,
        closing(SQLiteSession("s", settings.folder / "floor.db")) as theirs,
        asyncio.Runner() as loop,
    ):
        table.execute("PRAGMA synchronous = FULL; PRAGMA fullfsync = ON; PRAGMA temp_store = MEMORY")

        def fifty_rows() -> list[Any]:
            fields: list[Any] = []
            for seq in itertools.islice(seqs, 50):
                has_cue(body := values.encode({"salt": "0" * 32, "conversation": "s", "message": MESSAGE}))
                fields += (seq, seq, sha256(body).digest(), sha256(envelope).digest(), body)
            return fields

        def bare() -> None:
            with table:
                table.executemany(insert, (fifty_rows() for _ in range(20)))

        works = (bare, lambda: loop.run(theirs.add_items([MESSAGE] * 1000)))
        return in_turns(settings.rounds, *(partial(lambda work: seconds_each(work, 2) / 1000, each) for each in works))


def _timings(settings: Settings, name: str, case: Case) -> list[list[float]]:
    from agents import SQLiteSession

    from deedlog.adapters.openai_agents import DeedlogSession

    async def timed(sessions: list[Any]) -> float:
        seconds = 0.0
        for _ in range(case.times):
            with ExitStack() as opened:
                if case.anew:
                    await sessions[0].add_items([MESSAGE])
                is_new = sessions is ours and case.anew is not None
                now = opened.enter_context(deedlog.open(store)) if is_new and case.anew == "memory" else mem
                start = time.perf_counter()
                await case.work([DeedlogSession(now, "s0", user="u")] if is_new else sessions)
                seconds += time.perf_counter() - start
        return seconds / (case.times * case.units)

    store, path = settings.folder / name, settings.folder / f"{name}.db"
    with ExitStack() as stack, asyncio.Runner() as loop:
        mem = stack.enter_context(deedlog.open(store))
        ours: list[Any] = [DeedlogSession(mem, f"s{n}", user="u") for n in range(case.sessions)]
        theirs = [stack.enter_context(closing(SQLiteSession(f"s{n}", path))) for n in range(case.sessions)]
        if theirs[0]._get_connection().execute("PRAGMA synchronous").fetchone()[0] < _SYNCS_EVERY_COMMIT:
            raise SystemExit("This build of SQLite does not sync every commit, so the two cannot be compared.")
        for session in (*ours, *theirs):
            loop.run(session.add_items([MESSAGE] * case.length))
        sides = (partial(lambda each: loop.run(timed(each)), each) for each in (ours, theirs))
        return in_turns(settings.rounds, *sides)
