import operator
from contextlib import suppress
from typing import Annotated, Any, TypedDict

import pytest
from langchain_core.messages import AIMessage, AnyMessage, BaseMessage, HumanMessage, ToolMessage
from langgraph.graph import START, StateGraph
from langgraph.graph.message import add_messages
from langgraph.types import Send
from pydantic import BaseModel, SecretBytes, SecretStr

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver, DeedlogStore
from tests.adapters.langgraph.graphs import STATES, T, chat_graph, say, texts

PASSWORD = "okapi-Zq8Lw3"


class Whole(BaseModel):
    messages: Annotated[list[AnyMessage], add_messages]


class Partial(BaseModel):
    """Pydantic dumps only the fields of the declared class, so a copy is not the message."""

    messages: Annotated[list[BaseMessage], add_messages]


class Plain(TypedDict):
    messages: Annotated[list, operator.add]


class Login(BaseModel):
    pin: SecretStr


def forget(mem, index):
    mem.forget(seq=mem.conversation("t").page().items[index].seq)


def said(mem):
    return [message["content"] for message in mem.conversation("t").messages()]


def agent(mem, state):
    """As LangGraph's own agent does, it sends each call to a task of its own."""

    def model(now):
        calls = [{"id": id, "name": "find", "args": {"what": what}} for id, what in (("1", "gnu"), ("2", "ant"))]
        return {"messages": [AIMessage("", tool_calls=calls) if len(now["messages"]) == 1 else AIMessage("ok")]}

    def tool(call):
        return {"messages": [ToolMessage("tapir" if call["id"] == "1" else "bee", tool_call_id=call["id"])]}

    builder = StateGraph(state).add_node(model, input_schema=state).add_node(tool)
    builder.add_edge(START, "model").add_edge("tool", "model")
    builder.add_conditional_edges("model", lambda now: [Send("tool", each) for each in now["messages"][-1].tool_calls])
    return builder.compile(checkpointer=DeedlogSaver(mem))


@pytest.mark.parametrize("state", STATES.values(), ids=STATES)
def test_forgetting_a_result_or_a_call_leaves_neither_alone(sqlite_place, one_store, state):
    def tools():
        found = graph.get_state(T).values["messages"]
        return {each.tool_call_id: each.content for each in found if each.type == "tool"}

    say(graph := agent(one_store, state), "find")
    forget(one_store, said(one_store).index("tapir"))
    say(graph, "more")
    assert (tools(), sqlite_place.files_holding("tapir")) == ({"1": "[erased]", "2": "bee"}, [])
    assert said(one_store) == ["find", "", "bee", "ok", "more", "ok"]
    forget(one_store, 1)
    assert (tools(), sqlite_place.files_holding("gnu")) == ({}, [])
    assert [text for text in texts(graph) if text != "[erased]"] == ["find", "ok", "more", "ok"]


def test_a_plain_result_that_is_forgotten_leaves_a_plain_stand_in(in_memory):
    call = {"role": "assistant", "content": None, "tool_calls": [{"id": "1", "function": {"name": "find"}}]}
    result = {"role": "tool", "tool_call_id": "1", "content": "tapir"}
    graph = chat_graph(DeedlogSaver(in_memory), Plain, lambda _: {})
    graph.invoke({"messages": [call, result]}, T)
    forget(in_memory, 1)
    assert (say(graph, "b")["messages"][1], said(in_memory)) == (result | {"content": "[erased]"}, [None, "b"])


@pytest.mark.parametrize("state", [Whole, Partial])
def test_a_forgotten_message_leaves_a_pydantic_state_that_was_sent_on(sqlite_place, one_store, state):
    builder = StateGraph(state).add_node("n", lambda _: {"messages": [AIMessage("ok")]})
    builder.add_conditional_edges(START, lambda now: Send("n", now))
    graph = builder.compile(checkpointer=DeedlogSaver(one_store))
    for text in ("an okapi", "b"):
        say(graph, text, durability="sync")
    forget(one_store, 0)
    assert (texts(graph), sqlite_place.files_holding("okapi")) == (["ok", "b", "ok"], [])
    if state is Whole:  # It only referred to them, so the step can still be run again.
        assert graph.invoke(None, list(graph.get_state_history(T))[1].config)["messages"][-1].content == "ok"


def test_a_forgotten_message_leaves_a_channel_that_had_it_before_the_conversation_did(sqlite_place, one_store):
    class State(Plain):
        draft: Any
        other: int

    builder = StateGraph(State).add_node("n", lambda now: {"messages": [now["draft"]], "draft": None})
    graph = builder.add_edge(START, "n").compile(checkpointer=DeedlogSaver(one_store))
    graph.invoke({"draft": HumanMessage("okapi"), "other": 7}, T, durability="sync")
    forget(one_store, 0)
    assert (graph.get_state(T).values["other"], sqlite_place.files_holding("okapi")) == (7, [])


def keeping(mem):
    class State(TypedDict):
        value: Any

    builder = StateGraph(State).add_node("n", lambda now: now).add_edge(START, "n")
    return builder.compile(checkpointer=DeedlogSaver(mem))


def held_secrets():
    hidden = SecretStr(PASSWORD)
    held = [hidden, Login(pin=hidden), SecretBytes(PASSWORD.encode()), {"password": PASSWORD, 1: 2}]
    held += [{"password": {PASSWORD}}, AIMessage("hello", id="m1", additional_kwargs={"as": hidden})]
    return held


def test_a_secret_is_sealed_whatever_holds_it(sqlite_place, one_store):
    calling = AIMessage("", tool_calls=[{"id": "1", "name": "log_in", "args": {"as": SecretStr(PASSWORD)}}])
    for _ in range(2):
        keeping(one_store).invoke({"value": [*held_secrets(), calling]}, T)
    DeedlogSaver(one_store).copy_thread("t", "copy")
    for config in (T, {"configurable": {"thread_id": "copy"}}):
        with deedlog.open(sqlite_place.location) as restarted:
            text, login, data, *rest = keeping(restarted).get_state(config).values["value"]
        assert (text.get_secret_value(), data.get_secret_value()) == (PASSWORD, PASSWORD.encode())
        assert (login, rest) == (held_secrets()[1], [*held_secrets()[3:], calling])
    assert (said(one_store), sqlite_place.files_holding(PASSWORD)) == (["hello", ""], [])


def test_a_thread_whose_key_is_missing_raises_and_can_still_be_deleted(sqlite_place, one_store):
    keeping(one_store).invoke({"value": SecretStr(PASSWORD)}, T)
    (sqlite_place.folder / "default.key").unlink()
    with deedlog.open(sqlite_place.location) as restarted:
        with pytest.raises(deedlog.EncryptionKeyError):
            keeping(restarted).get_state(T)
        DeedlogSaver(restarted).delete_thread("t")
        assert keeping(restarted).get_state(T).values == {}


def test_the_store_hands_a_secret_back_and_embeds_its_mask(sqlite_place, one_store):
    embedded, value = [], {"password": PASSWORD}
    index = {"dims": 1, "embed": lambda texts: embedded.extend(texts) or [[1.0]] * len(texts)}
    DeedlogStore(one_store, index=index).put(("a", "b"), "k", value)
    store = DeedlogStore(one_store)
    assert [store.get(("a", "b"), "k").value, *(each.value for each in store.search(("a",), filter=value))] == [
        value
    ] * 2
    assert (len(embedded), PASSWORD in embedded[0], sqlite_place.files_holding(PASSWORD)) == (1, False, [])


def test_a_secret_is_destroyed_whatever_holds_it(destroying, sqlite_place, one_store):
    for _ in range(2):
        keeping(one_store).invoke({"value": held_secrets()}, T)
    text, _, data, mapped, _, _ = keeping(one_store).get_state(T).values["value"]
    assert (text.get_secret_value(), data.get_secret_value()) == ("[secret:secret]", b"[secret:secret]")
    assert (mapped, said(one_store)) == ({"password": "[secret:password]", 1: 2}, ["hello"])
    assert sqlite_place.files_holding(PASSWORD) == []


def test_a_secret_type_follows_the_policy():
    with deedlog.open(":memory:", secrets="refuse") as mem, pytest.raises(deedlog.SecretRefused):
        keeping(mem).invoke({"value": SecretStr(PASSWORD)}, T)
    with deedlog.open(":memory:", secrets="off") as mem:
        keeping(mem).invoke({"value": SecretStr(PASSWORD)}, T)
        assert keeping(mem).get_state(T).values["value"].get_secret_value() == PASSWORD


def test_a_copy_goes_with_the_user_who_came_to_own_its_source(place, mem):
    keeping(mem).invoke({"value": "okapi"}, T)
    mem.conversation("t", user="u").append({"role": "user", "content": "This is mine"})
    DeedlogSaver(mem).copy_thread("t", "copy")
    mem.forget(user="u")
    assert place.files_holding("okapi") == []


def test_a_thread_is_not_copied_while_its_user_is_being_forgotten(place, mem):
    say(chat_graph(saver := DeedlogSaver(mem, user="u")), "okapi")

    def copy(done, total):
        with suppress(deedlog.Erased):
            saver.copy_thread("t", "copy")

    mem.forget(user="u", progress=copy)
    assert place.files_holding("okapi") == []
