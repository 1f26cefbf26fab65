import asyncio
import threading

import pytest

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession
from deedlog.storage import async_commit
from deedlog.storage.writer import Writer
from tests.adapters.openai_agents.scripts import texts
from tests.support.processes import in_processes
from tests.support.world import said


def add(session, *words):
    for word in words:
        asyncio.run(session.add_items([said(word)]))


@pytest.fixture
def session(one_store):
    add(begun := DeedlogSession(one_store, "s"), "a", "b", "c")
    return begun


def test_a_cancelled_write_is_over_when_its_caller_hears(one_store, session, monkeypatch):
    may_commit, submit = threading.Event(), Writer.submit
    monkeypatch.setattr(Writer, "submit", lambda *given: (may_commit.wait(30), submit(*given))[1])

    async def main():
        task = asyncio.create_task(session.add_items([said("d")]))
        for _ in range(3):
            await asyncio.sleep(0.01)
            task.cancel()
        was_waiting = not task.done()
        may_commit.set()
        with pytest.raises(asyncio.CancelledError):
            await task
        return was_waiting, one_store.conversation("s").messages(last=1)

    assert asyncio.run(main()) == (True, [said("d")])


def test_a_failure_reaches_the_caller_and_an_idle_thread_is_replaced(one_store, session, monkeypatch):
    monkeypatch.setattr(async_commit, "_IDLE_S", 0)
    add(session, *"defghij")
    assert texts(one_store) == list("abcdefghij")
    one_store.close()
    with pytest.raises(deedlog.StoreError, match="closed"):
        add(session, "k")


@pytest.mark.slow
def test_a_forked_child_commits_on_a_thread_of_its_own(one_store, session):
    in_processes(2, lambda n: add(session, str(n)))
    assert sorted(texts(one_store)) == list("01abc")
