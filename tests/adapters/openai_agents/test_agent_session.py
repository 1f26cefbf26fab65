import asyncio
import random
import subprocess
import sys
from types import SimpleNamespace

import pytest
from agents import OpenAIResponsesCompactionSession, Runner, RunState, SQLiteSession, function_tool
from agents.memory import Session

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession
from deedlog.events import codec
from deedlog.storage.writer import Writer
from tests.adapters.openai_agents.scripts import SECRET, agent, compacting, items, seq_of, shape, texts
from tests.support.processes import in_processes, kills_at_every_step
from tests.support.world import said


def filled(mem, *words):
    session = DeedlogSession(mem, "s", user="kim")
    asyncio.run(session.add_items([said(word) for word in words]))
    return session


def test_it_reads_like_the_sdks_own_session(mem):
    async def compare():
        ours, theirs, dice = DeedlogSession(mem, "s"), SQLiteSession("s"), random.Random(8)
        assert isinstance(ours, Session)
        for step in range(120):
            name = dice.choices(["add_items", "pop_item", "clear_session"], [6, 8, 1])[0]
            given = [[said(f"{step}.{n}") for n in range(dice.randrange(4))]] * (name == "add_items")
            assert await getattr(ours, name)(*given) == await getattr(theirs, name)(*given)
            limit = dice.choice([None, -1, 0, 1, 3, 100])
            assert await ours.get_items(limit) == await theirs.get_items(limit)
        theirs.close()

    asyncio.run(compare())


def test_hidden_items_stay_in_the_conversation_and_at_earlier_offsets(mem):
    session, before = filled(mem, "a", "b"), mem.head
    asyncio.run(session.pop_item())
    asyncio.run(session.add_items([said("c")]))
    mem.conversation("s").fork("other")
    asyncio.run(session.clear_session())
    assert (texts(mem), texts(mem.at(before))) == ([], ["a", "b"])
    assert asyncio.run(DeedlogSession(mem, "other").get_items()) == [said("a"), said("c")]
    assert mem.conversation("s").messages() == [said("a"), said("b"), said("c")]
    assert (mem.conversations()[0].user, mem.verify().ok) == ("kim", True)


def test_a_limited_read_decodes_little_however_much_is_hidden(one_store, monkeypatch):
    session = filled(one_store, *map(str, range(2000)))
    for _ in range(60):
        asyncio.run(session.add_items([said("again")]))
        asyncio.run(session.pop_item())
    decoded, decode = [], codec.decode
    monkeypatch.setattr(codec, "decode", lambda entry: (decoded.append(entry), decode(entry))[1])
    assert texts(one_store, 3) == ["1997", "1998", "1999"]
    assert len(decoded) < 10


@pytest.mark.parametrize("is_async", [False, True])
def test_concurrent_sessions_share_commits(store, monkeypatch, is_async):
    commits, submit = [], Writer.submit

    async def main():
        async with deedlog.aio.open(store) as opened:
            sessions = [DeedlogSession(opened if is_async else opened._blocking, f"s{n}") for n in range(8)]
            for _ in range(2):
                await asyncio.gather(*(each.add_items([said("hi")]) for each in sessions))
            monkeypatch.setattr(Writer, "submit", lambda *given: (commits.append(1), submit(*given))[1])
            await asyncio.gather(*(each.add_items([said(each.session_id)]) for each in sessions))
            assert [await each.get_items(1) for each in sessions] == [[said(f"s{n}")] for n in range(8)]

    asyncio.run(main())
    assert len(commits) < 4


def test_bad_input_and_another_user_are_refused(one_store):
    session = filled(one_store, "a")
    with pytest.raises(deedlog.InvalidInput, match="NaN"):
        asyncio.run(session.add_items([said("b"), {"n": float("nan")}]))
    other = DeedlogSession(one_store, "s", user="lee")
    for call in (other.get_items, other.pop_item, other.clear_session, lambda: other.add_items([said("c")])):
        with pytest.raises(deedlog.WrongUser):
            asyncio.run(call())
    for call, cause in (
        (lambda: session.get_items("3"), "limit"),
        (lambda: session.add_items(said("b")), "list of items"),
        (lambda: session.run("desk", "Hi", run_id="r"), "an Agent"),
    ):
        with pytest.raises(deedlog.InvalidInput, match=cause):
            asyncio.run(call())
    with pytest.raises(deedlog.InvalidInput, match="An adapter takes"):
        DeedlogSession("desk", "s")
    assert texts(one_store) == ["a"]


def test_the_plain_runner_streams_and_resumes_with_secrets_about(mem, place):
    @function_tool(needs_approval=True)
    def log_in(note: str) -> str:
        return f"Used {SECRET}"

    async def main():
        desk, session = agent([log_in], ("log_in", {"note": SECRET})), DeedlogSession(mem, "s")
        async for _ in (paused := Runner.run_streamed(desk, f"Use {SECRET}", session=session)).stream_events():
            pass
        state = await RunState.from_json(desk, paused.to_state().to_json())
        state.approve(state.get_interruptions()[0])
        await Runner.run(desk, state, session=session)

    asyncio.run(main())
    assert shape(mem) == ["user", "function_call", "function_call_output", "assistant"]
    assert place.files_holding(SECRET) == []


def test_an_output_is_left_out_once_its_call_is_erased(one_store):
    call = {"type": "function_call", "call_id": "1", "name": "find", "arguments": "{}"}
    asyncio.run(
        filled(one_store, "a").add_items([call, {"type": "function_call_output", "call_id": "1", "output": ""}])
    )
    one_store.forget(seq=seq_of(one_store, "find"))
    assert items(one_store) == [said("a")]


@pytest.mark.slow
def test_racing_pops_each_get_another_item(store):
    with deedlog.open(store) as mem:
        session = filled(mem, *"abcd")
        popped = in_processes(3, lambda _: asyncio.run(session.pop_item())["content"])
        assert (sorted(popped), texts(mem)) == (["b", "c", "d"], ["a"])


@pytest.mark.slow
def test_a_kill_during_compaction_leaves_the_old_items_or_the_new(store):
    with deedlog.open(store) as mem:
        session = filled(mem, "a", "b")

        def compact():
            if texts(mem) == ["a", "b"]:
                asyncio.run(compacting(session).run_compaction({"force": True}))

        seen = [texts(mem) for _ in kills_at_every_step(compact, (Writer, "submit"))]
        assert seen == [["a", "b"], ["In short: a b"]]
        asyncio.run(compacting(session).clear_session())
        assert texts(mem) == []


def test_automatic_compaction_gives_way_to_a_message_that_arrives_meanwhile(mem):
    def turn(text, **options):
        session = compacting(DeedlogSession(mem, "s"), should_trigger_compaction=lambda _: True, **options)
        asyncio.run(Runner.run(agent([]), text, session=session))

    turn("a", meanwhile=lambda: mem.conversation("s").append(said("late")))
    assert texts(mem) == ["a", "Hello.", "late"]
    turn("b")
    assert texts(mem) == ["In short: a Hello. late b Hello."]


def test_erasing_a_message_takes_the_compactions_made_from_it(mem, place):
    session = filled(mem, "a", "zebra")
    for word in ("b", "c"):
        asyncio.run(compacting(session).run_compaction({"force": True}))
        asyncio.run(session.add_items([said(word)]))
    mem.forget(seq=seq_of(mem, "zebra"))
    assert (texts(mem), place.files_holding("zebra"), mem.verify().ok) == (["a", "b", "c"], [], True)


def test_an_erasure_wins_the_race_with_a_compaction(one_store):
    mem, session = one_store, filled(one_store, "a", "zebra")
    wrapper = compacting(session)
    asyncio.run(wrapper.run_compaction())  # Too short to compact, but it has read the message.
    mem.forget(seq=seq_of(mem, "zebra"))
    with pytest.raises(deedlog.Erased):
        asyncio.run(wrapper.run_compaction({"force": True}))
    asyncio.run(wrapper.run_compaction({"force": True}))
    assert texts(mem) == ["In short: a"]


def test_a_manual_compaction_gives_way_to_a_message_that_arrives_meanwhile(mem, caplog):
    late = [said("late")]
    wrapper = compacting(filled(mem, "a"), meanwhile=lambda: late and mem.conversation("s").append(late.pop()))
    asyncio.run(wrapper.run_compaction({"force": True}))
    assert texts(mem) == ["a", "late"] and "compaction was dropped" in caplog.text
    asyncio.run(wrapper.run_compaction({"force": True}))
    assert texts(mem) == ["In short: a late"]


def test_an_erasure_during_a_manual_compaction_wins(mem, place):
    session = filled(mem, "zebra", "a")
    wrapper = compacting(session, meanwhile=lambda: mem.forget(seq=seq_of(mem, "zebra")))
    with pytest.raises(deedlog.Erased):
        asyncio.run(wrapper.run_compaction({"force": True}))
    assert (texts(mem), place.files_holding("zebra")) == (["a"], [])


def test_automatic_compaction_is_dropped_if_the_turn_read_an_erased_message_and_then_goes_on(one_store):
    mem, pending = one_store, ["zebra"]

    def forget_once(_):
        while pending:
            mem.forget(seq=seq_of(mem, pending.pop()))
        return True

    wrapper = compacting(filled(mem, "zebra", "a"), should_trigger_compaction=forget_once)
    asyncio.run(Runner.run(agent([]), "b", session=wrapper))
    assert texts(mem) == ["a", "b", "Hello."]
    mem.conversation("s").append(said("elsewhere"))
    asyncio.run(Runner.run(agent([]), "c", session=wrapper))
    assert texts(mem) == ["In short: a b Hello. elsewhere c Hello."]


@pytest.mark.slow
def test_without_the_sdk_the_error_names_the_extra():
    code = "import sys; sys.modules['agents'] = None; import deedlog.adapters.openai_agents"
    error = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stderr.splitlines()[-1]
    assert "MissingExtra" in error and "'openai-agents' extra" in error


def compacting_on_the_server(session, requests):
    async def compact(**request):
        requests.append("input" if "input" in request else "stored response")
        return SimpleNamespace(output=[said("In short")], usage=None)

    client = SimpleNamespace(responses=SimpleNamespace(compact=compact))
    return OpenAIResponsesCompactionSession("s", session, client=client, should_trigger_compaction=lambda _: True)


def test_no_compaction_is_made_from_a_stored_response_that_may_hold_an_erased_message(one_store):
    mem, requests = one_store, []
    filled(mem, "zebra", "b")
    mem.forget(seq=seq_of(mem, "zebra"))
    wrapper = compacting_on_the_server(DeedlogSession(mem, "s"), requests)
    for _ in range(2):
        with pytest.raises(deedlog.Erased, match='compaction_mode="input"'):
            asyncio.run(wrapper.run_compaction({"response_id": "resp_1"}))
    asyncio.run(wrapper.run_compaction({"compaction_mode": "input"}))
    asyncio.run(wrapper.add_items([said("c")]))
    asyncio.run(wrapper.run_compaction({"response_id": "resp_2"}))
    assert requests == ["input", "stored response"]


def test_automatic_compaction_sends_the_items_once_a_message_has_been_erased(one_store):
    requests = []
    wrapper = compacting_on_the_server(DeedlogSession(one_store, "s"), requests)
    asyncio.run(Runner.run(agent([]), "Hi", session=wrapper))
    one_store.forget(seq=one_store.conversation("s").append(said("zebra")).seq)
    asyncio.run(Runner.run(agent([]), "Again", session=DeedlogSession(one_store, "s")))
    asyncio.run(
        Runner.run(agent([]), "More", session=compacting_on_the_server(DeedlogSession(one_store, "s"), requests))
    )
    assert requests == ["stored response", "input"]
