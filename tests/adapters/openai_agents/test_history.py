import asyncio
import random

import pytest

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession, history
from deedlog.events import codec
from tests.support.world import said


def read(session, limit=None):
    return session._read(limit)


@pytest.mark.parametrize("most_bytes", [1000, 10**6])
def test_a_session_that_has_read_agrees_with_a_new_one_whatever_others_do(monkeypatch, most_bytes):
    monkeypatch.setattr(history, "_MOST_BYTES_KEPT", most_bytes)

    async def play(mem):
        dice, kept, other = random.Random(most_bytes), DeedlogSession(mem, "s"), DeedlogSession(mem, "s")
        for step in range(400):
            new = [said(f"{step}.{n} \ud83d") for n in range(dice.choice([1, 2, 12]))]
            match dice.choices(["add", "pop", "clear", "compact", "forget", "nothing"], [20, 25, 2, 2, 1, 20])[0]:
                case "add":
                    await other.add_items(new)
                case "pop":
                    await other.pop_item()
                case "clear":
                    await other.clear_session()
                case "compact":
                    await other._atomic_replace_items(new)
                case "forget" if last := mem.conversation("s").page(limit=3, from_end=True).items:
                    mem.forget(seq=last[0].seq)
            limit = dice.choice([None, 0, 1, 3, 10])
            found = await kept.get_items(limit)
            assert found == read(DeedlogSession(mem, "s"), limit)
            assert sum(map(len, kept._cache._cached.encoded)) <= most_bytes
            for item in found:
                item["content"] = "changed by its reader"

    with deedlog.open(":memory:") as mem:
        asyncio.run(play(mem))


def test_it_decodes_only_what_is_new_and_sees_erasures_from_elsewhere(store, mem, monkeypatch):
    last = mem.conversation("s").extend([said(str(n)) for n in range(40)]).seq
    sessions = [DeedlogSession(mem, "s"), DeedlogSession(mem.at(last), "s")]
    assert [len(read(each)) for each in sessions * 2] == [40] * 4
    with deedlog.open(store) as other:
        other.conversation("s").append(said("new"))
        decoded, decode = [], codec.decode
        with monkeypatch.context() as patch:
            patch.setattr(codec, "decode", lambda entry: (decoded.append(entry), decode(entry))[1])
            assert (len(read(sessions[0])), len(decoded)) == (41, 2)
        other.forget(seq=last - 39)
    assert [read(each)[0] for each in sessions] == [said("1")] * 2


@pytest.mark.postgres
def test_it_sees_a_store_that_was_put_back(postgres_place):
    with deedlog.open(postgres_place.location) as mem:
        chat, session = mem.conversation("s"), DeedlogSession(mem, "s")
        chat.append(said("a"))
        with postgres_place.snapshot():
            chat.extend([said("lost"), said("c")])
            assert read(session) == read(session)
        chat.extend([said("b"), said("c")])
        assert read(session) == [said(each) for each in "abc"]


def test_an_unchanged_session_is_read_on_the_loop_unless_that_would_wait(tmp_path, monkeypatch):
    hops, to_thread = [], asyncio.to_thread
    monkeypatch.setattr(asyncio, "to_thread", lambda *work: (hops.append(work), to_thread(*work))[1])

    async def read_and_hops(session, limit):
        hops.clear()
        return await session.get_items(limit), len(hops)

    async def play(mem, other):
        session, items = DeedlogSession(mem, "s"), [said(str(n)) for n in range(300)]
        last = other.conversation("s").extend(items).seq
        assert [await session.get_items() for _ in range(2)] == [items] * 2
        assert await read_and_hops(session, 2) == (items[-2:], 0)
        assert await read_and_hops(session, None) == (items, 1)

        other.forget(seq=last)
        assert await read_and_hops(session, 2) == (items[-3:-1], 1)
        mem.close()
        with pytest.raises(deedlog.DeedlogError, match="closed"):
            await session.get_items(2)

    with deedlog.open(tmp_path / "desk") as mem, deedlog.open(tmp_path / "desk") as other:
        asyncio.run(play(mem, other))


def test_a_task_that_polls_lets_others_run(tmp_path):
    async def play(session):
        await session.add_items([said("a")])
        for _ in range(2):
            await session.get_items()
        other = asyncio.create_task(asyncio.sleep(0))
        for _ in range(3):
            await session.get_items()
        return other.done()

    with deedlog.open(tmp_path / "desk") as mem:
        assert asyncio.run(play(DeedlogSession(mem, "s")))
