import asyncio
import contextlib
import dataclasses
import operator
from datetime import UTC, datetime
from decimal import Decimal
from hashlib import sha256
from typing import Annotated, Any, TypedDict
from uuid import UUID

import pytest
from langchain_core.messages import AIMessage, HumanMessage, RemoveMessage, ToolMessage
from langgraph.checkpoint.conformance import checkpointer_test, validate
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.serde.encrypted import EncryptedSerializer
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.func import entrypoint
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, Send, interrupt

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver
from deedlog.erasure.removal import Remover
from tests.adapters.langgraph.graphs import STATES, T, chat_graph, count, say, texts
from tests.support.processes import die, in_processes, until_killed

each_channel = pytest.mark.parametrize("state", STATES.values(), ids=STATES)


@pytest.fixture
def saver(mem):
    return DeedlogSaver(mem)


def said(mem, name="t"):
    return [message["content"] for message in mem.conversation(name).messages()]


@pytest.mark.slow
def test_the_conformance_suite_passes_whole(place, store):
    @checkpointer_test(name="deedlog")
    async def fresh():
        place.wipe()
        async with deedlog.aio.open(store) as mem:
            yield DeedlogSaver(mem)

    results = asyncio.run(validate(fresh)).results
    assert {name: result.failures for name, result in results.items() if not result.passed} == {}
    assert {"copy_thread", "delete_for_runs", "prune"} < results.keys()


@each_channel
def test_a_graph_behaves_as_on_the_reference_saver(mem, state):
    def play(make_saver):
        for text in "abc":
            say(chat_graph(make_saver(), state), text)
        graph = chat_graph(make_saver(), state)
        history = list(graph.get_state_history(T))
        say(graph, "instead", history[3].config)
        first, second = graph.get_state(T).values["messages"][:2]
        graph.update_state(T, {"messages": [HumanMessage("edited", id=first.id), RemoveMessage(second.id)]})
        asyncio.run(graph.ainvoke({"messages": [("user", "d")]}, T))
        graph = chat_graph(make_saver(), state)
        return [(each.next, each.metadata["step"], texts(graph, each.config)) for each in graph.get_state_history(T)]

    reference = InMemorySaver()
    assert play(lambda: DeedlogSaver(mem)) == play(lambda: reference)
    assert said(mem)[:9] == ["a", "heard 1", "b", "heard 3", "c", "heard 5", "instead", "heard 5", "edited"]


@each_channel
def test_pruning_keeps_the_state_and_a_copy_outlasts_its_source(mem, saver, state):
    graph, copy = chat_graph(saver, state), {"configurable": {"thread_id": "copy"}}
    for text in "abcd":
        say(graph, text)
    before = texts(graph)
    saver.prune(["t"])
    assert (len(list(graph.get_state_history(T))), texts(graph)) == (1, before)
    saver.copy_thread("t", "copy")
    saver.delete_thread("t")
    say(graph, "e", copy)
    assert (texts(graph), texts(graph, copy)) == ([], said(mem, "copy")) == ([], [*before, "e", "heard 9"])


def test_interrupts_in_parallel_subgraphs_survive_a_new_saver(mem):
    class State(TypedDict):
        items: list
        done: Annotated[list, operator.add]

    def build():
        inner = StateGraph(State).add_node("ask", lambda s: {"done": [(s["items"][0], interrupt(s["items"][0]))]})
        outer = StateGraph(State).add_node("each", lambda s: {"done": child.invoke(s)["done"]})
        child = inner.add_edge(START, "ask").compile()
        outer.add_conditional_edges(
            START, lambda s: [Send("each", {"items": [item], "done": []}) for item in s["items"]]
        )
        return outer.compile(checkpointer=DeedlogSaver(mem))

    asked = build().invoke({"items": ["x", "y"]}, T)["__interrupt__"]
    done = build().invoke(Command(resume={each.id: each.value.upper() for each in asked}), T)["done"]
    assert [list(each) for each in done] == [["x", "X"], ["y", "Y"]]


@dataclasses.dataclass
class Point:
    x: int


def test_any_value_comes_back_as_from_the_reference_saver(mem):
    class State(TypedDict):
        value: Any

    odd = {1: b"\0", "$ext": {"$same": 1}, "when": datetime(2026, 1, 1, tzinfo=UTC), "id": UUID(int=7), "set": {1}}
    odd |= {"cost": Decimal("4.80"), "inf": float("inf"), "point": Point(1), "nul": "\0", "big": 2**63}
    values = [
        odd,
        None,
        b"raw",
        [{"$messages": [1, 1]}],
        [1, 2],
        [1.0, 2, 3],
        [1.0, 2, 3, 4],
        [1.0, 5],
        [],
        AIMessage("x"),
    ]

    def play(make_saver):
        def graph():
            return StateGraph(State).add_node("n", lambda s: {}).add_edge(START, "n").compile(checkpointer=make_saver())

        for value in values:
            graph().invoke({"value": value}, T)
        return repr([each.values for each in graph().get_state_history(T)])

    reference = InMemorySaver()
    assert play(lambda: DeedlogSaver(mem)) == play(lambda: reference)


@pytest.mark.parametrize("kind", ["messages", "whole list", "plain dicts", "other items"])
def test_twice_the_turns_take_twice_the_bytes(sqlite_place, kind):
    class Plain(TypedDict):
        messages: Annotated[list, operator.add]

    item = {"role": "assistant", "content": "x" * 400} if kind == "plain dicts" else "x" * 400
    with deedlog.open(sqlite_place.location) as mem:
        if kind in ("messages", "whole list"):
            reply = count if kind == "messages" else lambda state: {"messages": [*state["messages"], AIMessage(item)]}
            graph, turn = chat_graph(DeedlogSaver(mem), reply=reply), ("user", item)
        else:
            graph, turn = chat_graph(DeedlogSaver(mem), Plain, lambda _: {"messages": [item]}), item
        sizes = []
        for _ in range(2):
            for _ in range(15):
                graph.invoke({"messages": [turn]}, T)
            sizes.append(sqlite_place.sql("SELECT sum(length(body)) FROM events")[0][0])
        assert sizes[1] < 2.1 * sizes[0]
        assert (len(graph.get_state(T).values["messages"]), len(said(mem))) == (60, 0 if kind == "other items" else 60)


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_messages_are_not_shared_between_reads_and_edits_in_place_are_saved(mem, saver):
    def edit(state):
        if len(state["messages"]) > 1:
            state["messages"][1].additional_kwargs["seen"][0] = True
        return {"messages": [AIMessage("ok", additional_kwargs={"seen": [1]})]}

    graph = chat_graph(saver, reply=edit)
    say(graph, "a")
    graph.get_state(T).values["messages"][1].additional_kwargs["seen"].append("only mine")
    assert repr(graph.get_state(T).values["messages"][1].additional_kwargs) == "{'seen': [1]}"
    say(graph, "b")
    for each in (graph, chat_graph(DeedlogSaver(mem))):
        assert repr(each.get_state(T).values["messages"][1].additional_kwargs) == "{'seen': [True]}"


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_saver_on_a_replay_sees_a_later_erasure(mem, saver):
    say(chat_graph(saver), "okapi")
    then = chat_graph(DeedlogSaver(mem.at(mem.head)))
    say(chat_graph(saver), "b")
    assert texts(then) == ["okapi", "heard 1"]
    mem.forget(conversation="t")
    assert texts(then) == []


def test_tool_calls_can_be_audited(mem, saver):
    call = AIMessage("", tool_calls=[{"id": "1", "name": "find", "args": {"order": 7}}])
    say(chat_graph(saver, reply=lambda _: {"messages": [call, ToolMessage("found", tool_call_id="1")]}), "find 7")
    (observed,) = mem.conversation("t").tool_calls()
    assert (observed.tool, observed.arguments, observed.result_seq is None) == ("find", '{"order": 7}', False)
    assert chat_graph(DeedlogSaver(mem)).get_state(T).values["messages"][1] == call


@each_channel
def test_a_secret_is_in_no_file_and_the_thread_goes_on(place, mem, state):
    tail = sha256(b"seed").hexdigest()[:36]

    def build():
        return chat_graph(DeedlogSaver(mem), state, lambda s: (interrupt("go on?"), count(s))[1])

    say(build(), f"use ghp_{tail}")
    build().invoke(Command(resume="yes"), T)
    assert (texts(build()), said(mem)) == ([f"use ghp_{tail}", "heard 1"], ["use [secret:github-token]", "heard 1"])
    mem.forget(seq=mem.conversation("t").page(limit=1).items[0].seq)
    assert [event for event in mem.events() if event.body.sealed] == []
    assert place.files_holding(tail) == []


@each_channel
@pytest.mark.parametrize("durability", ["sync", "async"])
def test_forgetting_one_message_reaches_the_state(place, mem, saver, state, durability):
    graph = chat_graph(
        saver, state, lambda s: {"messages": [AIMessage("a tapir" if len(s["messages"]) == 1 else "ok")]}
    )
    for text in ("an okapi", "b", "c", "d"):
        say(graph, text, durability=durability)
    for item in mem.conversation("t").page(limit=2).items:
        mem.forget(seq=item.seq)
    say(graph, "e")
    assert [text for text in texts(graph) if text != "[erased]"] == ["b", "ok", "c", "ok", "d", "ok", "e", "ok"]
    assert place.files_holding("okapi") == place.files_holding("tapir") == []
    assert "okapi" not in repr(list(graph.get_state_history(T)))


@pytest.mark.parametrize("way", ["subgraph", "send", "whole list"])
def test_a_plain_message_that_is_passed_on_is_not_copied(sqlite_place, way):
    class State(TypedDict):
        messages: list

    def reply(state):
        return {"messages": [*state["messages"], {"role": "assistant", "content": "ok"}]}

    builder = StateGraph(State).add_node("n", chat_graph(None, State, reply) if way == "subgraph" else reply)
    builder.add_conditional_edges(START, lambda state: Send("n", state) if way == "send" else "n")
    with deedlog.open(sqlite_place.location) as mem:
        graph, messages = builder.compile(checkpointer=DeedlogSaver(mem)), []
        for text in ("an okapi", "b", "b"):
            given = {"messages": [*messages, {"role": "user", "content": text}]}
            messages = graph.invoke(given, T, durability="sync")["messages"]
        mem.forget(seq=mem.conversation("t").page().items[0].seq)
        assert (graph.get_state(T).values["messages"], sqlite_place.files_holding("okapi")) == (messages[1:], [])


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_forgotten_message_leaves_the_result_of_an_entrypoint(place, mem, saver):
    @entrypoint(checkpointer=saver)
    def chat(text, *, previous=None):
        reply = AIMessage(text.upper(), id=text[0])
        return entrypoint.final(value=reply, save=[*(previous or []), reply])

    chat.invoke("okapi", T, durability="sync")
    mem.forget(seq=mem.conversation("t").page().items[0].seq)
    assert (chat.invoke("b", T).content, said(mem), place.files_holding("OKAPI")) == ("B", ["B"], [])


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_time_travel_needs_no_user_in_the_config_but_a_new_run_does(place, mem):
    graph = chat_graph(DeedlogSaver(mem, user=lambda config: config["configurable"]["user_id"]), STATES["delta"])
    with pytest.raises(deedlog.InvalidInput, match="user_id"):
        say(graph, "a")
    say(graph, "a", config := {"configurable": {"thread_id": "t", "user_id": "kim"}})
    say(graph, "okapi", list(graph.get_state_history(config))[1].config)
    assert texts(graph, config)[:2] == ["a", "okapi"]
    mem.forget(user="kim")
    assert place.files_holding("okapi") == []


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_deleting_a_thread_never_takes_another_users_conversation(mem):
    mem.conversation("t", user="kim").append({"role": "user", "content": "mine"})
    with pytest.raises(deedlog.WrongUser):
        DeedlogSaver(mem, user="lee").delete_thread("t")
    DeedlogSaver(mem).prune("not this one", strategy="delete")
    assert said(mem) == ["mine"]


@pytest.mark.parametrize("how", ["user", "thread"])
def test_an_erased_thread_is_gone_and_its_name_is_free(place, store, mem, how):
    graph = chat_graph(DeedlogSaver(mem, user=lambda config: config["configurable"].get("user_id")))
    say(graph, "okapi", {"configurable": {"thread_id": "t", "user_id": "cust-zebra"}})
    say(graph, "okapi again")
    with pytest.raises(deedlog.WrongUser):
        texts(graph, {"configurable": {"thread_id": "t", "user_id": "cust-8"}})
    assert list(DeedlogSaver(mem, user="cust-8").list(None)) == []
    with deedlog.open(store) as other:
        other.forget(user="cust-zebra") if how == "user" else DeedlogSaver(other).delete_thread("t")
    assert (texts(graph), place.files_holding("okapi"), place.files_holding("zebra")) == ([], [], [])
    say(graph, "new")
    assert texts(graph) == said(mem) == ["new", "heard 1"]


@pytest.mark.parametrize("scope", ["conversation", "seq"])
def test_a_run_in_flight_does_not_bring_erased_content_back(place, mem, saver, scope):
    def reply(state):
        mem.forget(**{scope: "t" if scope == "conversation" else mem.conversation("t").page().items[0].seq})
        return {"messages": [*state["messages"], AIMessage("ok")]}

    with pytest.raises(deedlog.Erased) if scope == "conversation" else contextlib.nullcontext():
        say(chat_graph(saver, reply=reply), "okapi", durability="sync")
    assert (place.files_holding("okapi"), said(mem)) == ([], [] if scope == "conversation" else ["ok"])


@pytest.mark.parametrize("moment", ["after the request", "after the removal"])
@pytest.mark.parametrize("scope", ["user", "conversation", "seq"])
def test_a_write_that_langgraph_did_not_wait_for_does_not_bring_erased_content_back(
    place, mem, monkeypatch, scope, moment
):
    saver, held_up, remove = DeedlogSaver(mem, user="cust-7"), [], Remover.remove
    with monkeypatch.context() as patch:
        patch.setattr(DeedlogSaver, "put_writes", lambda _, *given: held_up.append(given))
        say(chat_graph(saver), "okapi")

    def write():
        with contextlib.nullcontext() if scope == "seq" else pytest.raises(deedlog.Erased):
            saver.put_writes(*held_up[0])

    if moment == "after the request":
        monkeypatch.setattr(Remover, "remove", lambda *given: (write(), remove(*given)))
    subjects = {"user": "cust-7", "conversation": "t", "seq": mem.conversation("t").page().items[0].seq}
    with deedlog.open(place.location) as other:
        other.forget(**{scope: subjects[scope]})
    if moment == "after the removal":
        saver.get_tuple(held_up[0][0])
        write()

    assert "okapi" in repr(held_up[0]) and "okapi" not in repr(list(mem.events()))


@each_channel
def test_an_interrupt_can_be_resumed_again_where_an_erased_message_came_from(mem, saver, state):
    graph = chat_graph(saver, state, lambda _: {"messages": [AIMessage(interrupt("what?"))]})
    say(graph, "hi")
    paused = graph.get_state(T).config
    graph.invoke(Command(resume="okapi"), T)
    mem.forget(seq=mem.conversation("t").page().items[-1].seq)
    assert graph.invoke(Command(resume="zebra"), paused)["messages"][-1].content == texts(graph)[-1] == "zebra"


def test_a_finished_erasure_and_foreign_metadata_stop_no_run(store, mem):
    say(chat_graph(DeedlogSaver(mem)), "first")
    mem.forget(user="u")
    with deedlog.open(store) as other:
        other.conversation("t").append(deedlog.NewMessage({"role": "user"}, metadata={"langgraph": {"after": 5}}))
        say(chat_graph(DeedlogSaver(other, user="u")), "second")
    assert say(chat_graph(DeedlogSaver(mem, user="u")), "third")["messages"][-2].content == "third"


def test_an_encrypting_serializer_keeps_messages_out_of_the_conversation(place, mem):
    def graph():
        return chat_graph(DeedlogSaver(mem, serde=EncryptedSerializer.from_pycryptodome_aes(key=b"k" * 16)))

    for text in ("okapi", "b"):
        say(graph(), text)
    assert (texts(graph()), place.files_holding("okapi")) == (["okapi", "heard 1", "b", "heard 3"], [])


@pytest.mark.parametrize(("source", "state"), [("sqlite", "list"), ("sqlite", "delta"), ("memory", "transcript")])
def test_threads_come_over_from_another_saver(mem, saver, source, state):
    def build(saver):
        return chat_graph(saver, STATES[state], lambda s: (len(s["messages"]) == 5 and interrupt("?"), count(s))[1])

    def history(graph):
        return [(each.next, each.interrupts, texts(graph, each.config)) for each in graph.get_state_history(T)]

    with SqliteSaver.from_conn_string(":memory:") if source == "sqlite" else InMemorySaver() as old:
        for text in "abc":
            say(build(old), text)
        assert (saver.import_threads(old), head := mem.head, saver.import_threads(old, ["t"]), mem.head) == (
            8,
            head,
            0,
            head,
        )
        assert history(build(saver)) == history(build(old))
        build(saver).invoke(Command(resume=1), T)
        say(build(saver), "d")
        assert texts(build(saver)) == said(mem) == ["a", "heard 1", "b", "heard 3", "c", "heard 5", "d", "heard 7"]
        saver.delete_thread("t")
        assert saver.import_threads(old) == 0


@pytest.mark.slow
def test_a_killed_run_resumes_without_repeating_a_finished_node(mem, tmp_path):
    def first(state):
        with (tmp_path / "calls").open("a") as file:
            file.write("first ")
        return count(state)

    def build(second):
        builder = StateGraph(MessagesState).add_sequence([first, ("second", second)])
        return builder.add_edge(START, "first").compile(checkpointer=DeedlogSaver(mem))

    until_killed(lambda: say(build(lambda _: die()), "a", durability="sync"))
    build(count).invoke(None, T)
    assert (said(mem), (tmp_path / "calls").read_text()) == (["a", "heard 1", "heard 2"], "first ")


@pytest.mark.slow
@each_channel
def test_workers_on_one_thread_lose_no_message(mem, saver, state):
    say(chat_graph(saver, state), "start")
    assert in_processes(3, lambda n: len(say(chat_graph(saver, state), f"from {n}")["messages"]) >= 4) == [True] * 3
    assert sorted(text for text in said(mem) if text.startswith("from")) == ["from 0", "from 1", "from 2"]


def test_a_forgotten_message_leaves_early_and_replayed_writes(place, mem, saver):
    early = {"configurable": {"thread_id": "t", "checkpoint_id": "not saved yet"}}
    saver.put_writes(early, [("shown", {"last": HumanMessage("okapi", id="1")})], "task")
    graph = chat_graph(saver)
    graph.invoke({"messages": [{"role": "user", "content": "okapi", "id": "1"}]}, T)
    graph.invoke(None, list(graph.get_state_history(T))[-1].config)
    mem.forget(seq=mem.conversation("t").page().items[0].seq)
    assert (texts(graph), place.files_holding("okapi")) == (["heard 1"], [])


@pytest.mark.parametrize("make", [lambda text: {"role": "user", "content": text}, HumanMessage], ids=["dict", "object"])
def test_a_message_that_equals_one_trimmed_away_is_another(in_memory, make):
    class State(TypedDict):
        messages: Annotated[list, lambda old, new: [*old, *new][-3:]]
        last: list

    def reply(state):
        return {"messages": [make("ok")], "last": state["messages"][-1:]}

    graph, typed = chat_graph(DeedlogSaver(in_memory), State, reply), ["yes", "no", "yes", "yes", "no"]
    for text in typed:
        given = graph.invoke({"messages": [make(text)]}, T)
    assert said(in_memory) == [each for text in typed for each in (text, "ok")]
    assert graph.get_state(T).values == given
