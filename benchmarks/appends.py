"""Durable appends on the embedded store, against a bare apsw insert at the same durability."""

import asyncio
import itertools
import json
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack

import apsw

import deedlog
from benchmarks.measuring import (
    MESSAGE,
    Result,
    Settings,
    in_turns,
    rate_ratio,
    seconds_each,
    seconds_each_in_threads,
    time_ratio,
)

WRITERS = 32


def run(settings: Settings) -> Iterator[Result]:
    bare = apsw.Connection(str(settings.folder / "bare.db"))
    bare.pragma("journal_mode", "wal")
    bare.pragma("synchronous", "full")
    bare.pragma("fullfsync", True)
    bare.execute("CREATE TABLE messages (id INTEGER PRIMARY KEY, body BLOB)")
    row = (json.dumps(MESSAGE).encode(),)
    keys = map("msg-{}".format, itertools.count())

    def insert() -> float:
        return seconds_each(lambda: bare.execute("INSERT INTO messages (body) VALUES (?)", row), 400)

    deedlog.open(settings.folder / "rows").close()
    table = apsw.Connection(str(settings.folder / "rows" / "default.log.db"))
    table.pragma("synchronous", "full")
    table.pragma("fullfsync", True)
    seqs, digest, body = itertools.count(1), bytes(32), row[0] + bytes(90)

    def insert_our_row() -> None:
        statement = "INSERT INTO events VALUES (?1, 1, 1, zeroblob(16), ?1, 'message.added', 1, ?1, NULL, ?2, ?2, ?3)"
        table.execute(statement, (next(seqs), digest, body))

    with ExitStack() as stack, asyncio.Runner() as runner:
        # A store for each, so that none inherits the size that another's writes have given it.
        alone, with_keys, shared = (stack.enter_context(deedlog.open(settings.folder / name)) for name in "abc")
        chat, keyed_chat = alone.conversation("one", user="u"), with_keys.conversation("one", user="u")
        chats = [shared.conversation(f"thread-{n}", user="u") for n in range(WRITERS)]
        writers: list[Callable[[], object]] = [lambda each=each: each.append(MESSAGE) for each in chats]
        amem = runner.run(_open(settings))
        achats = [amem.conversation(f"task-{n}", user="u") for n in range(WRITERS)]
        floor, sqlite_alone, plain, keyed, threads, tasks = in_turns(
            settings.rounds,
            insert,
            lambda: seconds_each(insert_our_row, 400),
            lambda: seconds_each(lambda: chat.append(MESSAGE), 400),
            lambda: seconds_each(lambda: keyed_chat.append(MESSAGE, key=next(keys)), 400),
            lambda: seconds_each_in_threads(writers, 60),
            lambda: runner.run(_seconds_each_in_tasks(achats, 60)),
        )
        runner.run(amem.close())
    bare.close()
    table.close()
    yield time_ratio("One durable append / a bare insert", plain, floor, 1.5)
    yield time_ratio("Of which SQLite: a ready-made row into the log's table", sqlite_alone, floor, None)
    yield time_ratio("An append with a key / a bare insert", keyed, floor, 1.5)
    yield rate_ratio(f"{WRITERS} writing threads / a bare insert", threads, floor, 3)
    yield rate_ratio(f"{WRITERS} writing tasks / a bare insert", tasks, floor, 3)


async def _open(settings: Settings) -> deedlog.aio.Memory:
    return await deedlog.aio.open(settings.folder / "async-appends")


async def _seconds_each_in_tasks(chats: list[deedlog.aio.Conversation], times: int) -> float:
    async def write(chat: deedlog.aio.Conversation) -> None:
        for _ in range(times):
            await chat.append(MESSAGE)

    start = time.perf_counter()
    await asyncio.gather(*map(write, chats))
    return (time.perf_counter() - start) / (times * len(chats))
