"""A plain messages graph, unchanged, on our saver and on the official one."""

import os
import sqlite3
from collections.abc import Callable, Iterator
from contextlib import closing
from pathlib import Path
from typing import Any

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, seconds_each, time_ratio

TURNS = 200


def run(settings: Settings) -> Iterator[Result]:
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.checkpoint.sqlite import SqliteSaver

    from deedlog.adapters.langgraph import DeedlogSaver

    ours, theirs = settings.folder / "ours", settings.folder / "theirs"
    theirs.mkdir()
    with deedlog.open(ours) as mem, closing(sqlite3.connect(theirs / "db", check_same_thread=False)) as connection:
        connection.execute("PRAGMA synchronous = FULL")
        turns = [_turn(DeedlogSaver(mem)), _turn(SqliteSaver(connection))]
        timings = in_turns(TURNS - 1, *(lambda turn=turn: seconds_each(turn, 1) for turn in turns))
    yield time_ratio(f"A turn of a {TURNS}-turn graph / on SqliteSaver", *timings, 1.0)
    early, against = _megabytes(ours), _megabytes(theirs)
    yield Result(
        f"The disk after {TURNS} turns",
        f"{early:.1f} MB",
        f"{against:.1f} MB",
        f"1/{against / early:.0f}",
        "1/25",
        against >= 25 * early,
    )
    for done, more in ((500, 300), (1000, 500)):
        with deedlog.open(ours) as mem:
            seconds_each(_turn(DeedlogSaver(mem)), more)
        size = _megabytes(ours)
        yield Result(
            f"The disk after {done:,} turns", f"{size:.1f} MB", "", "", f"under {done // 100} MB", size < done / 100
        )


def _turn(saver: Any) -> Callable[[], object]:
    from langgraph.graph import START, MessagesState, StateGraph

    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", MESSAGE["content"])]})
    graph = builder.add_edge(START, "reply").compile(checkpointer=saver)
    return lambda: graph.invoke({"messages": [MESSAGE]}, {"configurable": {"thread_id": "t"}}, durability="sync")


def _megabytes(folder: Path) -> float:
    return sum(path.stat().st_size for path in folder.iterdir()) / 1e6
