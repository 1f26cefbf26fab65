import asyncio
import threading
import time

import pytest

import deedlog
from deedlog.memory.runtime import runtime_of
from deedlog.storage import async_commit
from tests.support.world import said


def append(mem, text):
    chat_writer = runtime_of(mem).conversation("c")
    return async_commit.commit(chat_writer.writer(), chat_writer.stage([deedlog.NewMessage(said(text))], None, None))


def test_the_appends_of_one_turn_share_a_commit_although_the_loop_gives_up_the_gil():
    async def one_turn(mem):
        appends = []
        for text in "abc":
            appends.append(append(mem, text))
            time.sleep(0.005)
        return [each.seq for each in await asyncio.gather(*appends)]

    with deedlog.open(":memory:") as mem:
        assert (asyncio.run(one_turn(mem)), runtime_of(mem).writer.writes) == ([1, 2, 3], 1)


def test_an_append_fails_and_does_not_hang_if_no_thread_can_be_started(monkeypatch):
    def refuse(_):
        raise RuntimeError("can't start new thread")

    async def twice(mem):
        with monkeypatch.context() as patch, pytest.raises(RuntimeError, match="new thread"):
            patch.setattr(threading.Thread, "start", refuse)
            await asyncio.wait_for(append(mem, "a"), 10)
        await append(mem, "b")

    with deedlog.open(":memory:") as mem:
        asyncio.run(twice(mem))
        assert mem.conversation("c").messages() == [said("b")]
