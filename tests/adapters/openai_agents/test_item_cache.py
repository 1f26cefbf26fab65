import asyncio
import random

import pytest

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession, history, item_cache
from deedlog.events import values
from deedlog.events.conversation_events import ConversationRewound
from deedlog.memory.runtime import runtime_of
from deedlog.replay.lineage import rewind_key
from tests.adapters.openai_agents.scripts import SECRET
from tests.support.world import said


def read(mem, limit=None, name="s", user=None):
    """On a new session object, as a web server would."""
    return asyncio.run(DeedlogSession(mem, name, user=user).get_items(limit))


def cached_bytes(mem):
    sessions = item_cache.cache_of(runtime_of(mem).reader)._sessions
    return b"".join(values.encode(item) for each in sessions.values() for item in each.items)


def rows_read(mem, monkeypatch):
    rows, log = [], runtime_of(mem).store.log
    for name in ("read_stream", "read_bodies"):

        def noting(*given, method=getattr(log, name), **options):  # noqa: B008
            rows.extend(page := method(*given, **options))
            return page

        monkeypatch.setattr(log, name, noting)
    return rows


@pytest.mark.parametrize("most_bytes", [4000, 10**6])
def test_it_agrees_with_a_read_of_every_event_whatever_others_do(monkeypatch, most_bytes):
    monkeypatch.setattr(item_cache, "_MOST_BYTES", most_bytes)

    async def play(mem):
        dice, names, runtime, rewinds = random.Random(most_bytes), ["s"], runtime_of(mem), {}
        weights = {"add": 30, "pop": 10, "clear": 1, "compact": 2, "forget": 1, "rewind": 2, "fork": 1, "describe": 3}
        for step in range(200):
            name = dice.choice(names[-2:])
            other, chat = DeedlogSession(mem, name), mem.conversation(name)
            new = [said(f"{step}.{n} \ud83d {SECRET * (step % 9 == 0)}") for n in range(dice.choice([1, 2, 12]))]
            last = [each.seq for each in chat.page(limit=3, from_end=True).items]
            match dice.choices([*weights, "nothing"], [*weights.values(), 15])[0]:
                case "add":
                    await other.add_items(new)
                case "pop":
                    await other.pop_item()
                case "clear":
                    await other.clear_session()
                case "compact":
                    await other._atomic_replace_items(new)
                case "forget" if last:
                    mem.forget(seq=last[0])
                case "rewind" if last:
                    rewinds[name] = rewinds.get(name, 0) + 1
                    rewound = ConversationRewound(conversation=name, abandons=[(last[-1], last[-1])], messages=0)
                    runtime.writer.append([rewound], key=rewind_key(rewinds[name]))
                case "fork" if last:
                    names.append(chat.fork(f"s{step}").id)
                case "describe":
                    chat.describe({"step": step})
            limit, lineage = dice.choice([None, 0, 1, 3, 10]), runtime.conversation(name).lineage
            found = await DeedlogSession(mem, name).get_items(limit)
            assert found == [each.message for each in history.for_model(lineage, limit)]
            assert len(cached_bytes(mem)) <= most_bytes
            for item in found:
                item["content"] = "changed by its reader"
            everything = [event.body.message for event in chat.timeline() if event.type == "message.added"]
            assert chat.messages() == everything and chat.messages(last=3) == everything[-3:]

    with deedlog.open(":memory:") as mem:
        asyncio.run(play(mem))


def test_each_read_gets_its_own_copy_at_every_depth(one_store):
    item = {"role": "user", "content": [{"type": "input_text", "text": "a", "more": [[], {}, 2**70, 1.0]}]}
    one_store.conversation("s").append(item)
    for _ in range(3):
        found = read(one_store)
        assert found == [item]
        more = found[0]["content"][0]["more"]
        more[0].append("changed")
        more[1]["changed"] = True
        one_store.conversation("other").append(said("moves the head"))


def test_a_new_session_object_reads_only_what_is_new(store, mem, monkeypatch):
    mem.conversation("s").extend([said(str(n)) for n in range(40)])
    assert len(read(mem)) == 40
    with deedlog.open(store) as other:
        other.conversation("s").append(said("new"))
    rows = rows_read(mem, monkeypatch)
    assert (read(mem)[-2:], len(rows)) == ([said("39"), said("new")], 2)


def test_an_erasure_elsewhere_reaches_replays_and_empties_the_cache(store, mem):
    first = mem.conversation("s").extend([said("zebra"), said("a")]).first_seq
    then = mem.at(mem.conversation("other").append(said("b")).seq)
    assert read(mem) == read(then) == [said("zebra"), said("a")]
    with deedlog.open(store) as other:
        other.forget(seq=first)
    assert read(mem, name="other") == [said("b")] and b"zebra" not in cached_bytes(mem)
    assert read(mem) == read(then) == [said("a")]


def test_what_is_cached_for_one_user_is_refused_to_another(one_store):
    assert read(one_store, user="lee") == []
    one_store.conversation("s", user="kim").append(said("a"))
    assert read(one_store, user="kim") == read(one_store) == [said("a")]
    with pytest.raises(deedlog.WrongUser):
        read(one_store, user="lee")
    one_store.forget(user="kim")
    one_store.conversation("s", user="lee").append(said("b"))
    with pytest.raises(deedlog.WrongUser):
        read(one_store, user="kim")


def test_a_session_past_its_share_is_read_whole_and_not_kept(one_store, monkeypatch):
    monkeypatch.setattr(item_cache, "_MOST_BYTES_OF_A_SESSION", 2000)
    one_store.conversation("s").extend([said("a")] * 40)
    assert (read(one_store), cached_bytes(one_store)) == ([said("a")] * 40, b"")


@pytest.mark.postgres
def test_it_sees_a_store_that_was_put_back(postgres_place):
    with deedlog.open(postgres_place.location) as mem:
        chat = mem.conversation("s")
        chat.append(said("a"))
        with postgres_place.snapshot():
            chat.extend([said("lost"), said("c")])
            assert read(mem) == [said(each) for each in ("a", "lost", "c")]
        chat.extend([said("b"), said("c")])
        assert read(mem) == [said(each) for each in "abc"]


def test_an_unchanged_session_is_read_on_the_loop_unless_that_would_wait(tmp_path, monkeypatch):
    hops, to_thread = [], asyncio.to_thread
    monkeypatch.setattr(asyncio, "to_thread", lambda *work: (hops.append(work), to_thread(*work))[1])

    async def read_and_hops(session, limit):
        hops.clear()
        return await session.get_items(limit), len(hops)

    async def play(mem, other):
        session, items = DeedlogSession(mem, "s"), [said(f"{n:500}") for n in range(300)]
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
