"""The store behaves as Pydantic AI's own does, gives back exactly what it was given, and is reached by erasure."""

import asyncio
import random
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import uuid4

import pytest
from pydantic import BaseModel, Field
from pydantic_ai import BinaryContent, Conversation, DeferredToolRequests, ImageUrl, Tool, UserError
from pydantic_ai import messages as pai
from pydantic_ai.conversation_store import ConversationConflict, InMemoryConversationStore

import deedlog
from deedlog.adapters.pydantic_ai import DeedlogStore
from deedlog.events import messages
from tests.adapters.contract.desk import ASK
from tests.adapters.contract.test_tools_and_users import SECRET
from tests.adapters.pydantic_ai.shop import Shop
from tests.support.races import after_owner_checks


class Blocking:
    """A store whose methods need no await."""

    def __init__(self, store):
        self._store = store

    def __getattr__(self, name):
        return lambda *given, **options: asyncio.run(getattr(self._store, name)(*given, **options))


def said(*texts):
    return [pai.ModelRequest.user_text_prompt(each) for each in texts]


def saved(store, name, *history, scope="ann", **more):
    store.save(conversation := Conversation(conversation_id=name, messages=list(history), **more), scope=scope)
    return conversation


def texts(mem, name):
    return [messages.text(each) for each in mem.conversation(name).messages()]


@pytest.fixture
def kept(one_store):
    return Blocking(DeedlogStore(one_store))


def take_step(store, step, name, number, new):
    """One operation, chosen by numbers that are the same for both stores."""
    record, loaded = store.read_record(name), store.load(name)
    if record is None or step == "save":
        loaded = loaded or Conversation(conversation_id=name)
        loaded.messages += new
        call = pai.ToolCallPart("refund", {"order": number}, "1")
        loaded.deferred_tool_requests = DeferredToolRequests(approvals=[call]) if number % 2 else None
        return store.save(loaded, scope="ann")
    at = number % (len(loaded.messages) + 1)
    where = (
        {"from_entry": record.branches[number % len(record.branches)]} if record.branches and number % 3 else {"at": at}
    )
    if step == "rewrite":
        loaded.messages[at:], loaded.new_message_index = new, None
        return store.save(loaded)
    if step == "branch":
        return store.branch(name, expected_revision=loaded.revision, **where)
    if step == "fork":
        return store.fork(name, new_conversation_id=f"fork-{number}", **where)
    return store.update(name, title=str(number)) if step == "update" else store.delete(name)


def view(store):
    records = store.list_conversations(scope="ann")
    assert store.list_conversations(limit=2) == records[:2]
    return [
        (
            r.conversation_id,
            r.title,
            len(r.branches),
            r.forked_from,
            r.deferred_tool_requests,
            c.messages,
            short.messages,
        )
        for r in records
        for c, short in [(store.load(r.conversation_id), store.load(r.conversation_id, limit=2))]
    ]


@pytest.mark.slow
def test_any_series_of_operations_ends_as_in_pydantic_ais_own_store(mem):
    ours, theirs, rng = Blocking(DeedlogStore(mem)), Blocking(InMemoryConversationStore()), random.Random(3)
    steps = ["save", "save", "save", "rewrite", "branch", "branch", "fork", "update", "delete"]
    for count in range(1, 46):
        name = rng.choice(["chat", "chat", *(each.conversation_id for each in theirs.list_conversations())])
        step, number = rng.choice(steps), count * 100 + rng.randrange(100)
        new = said(*(f"{count}.{each}" for each in range(rng.randrange(3))))
        take_step(ours, step, name, number, new), take_step(theirs, step, name, number, new)
        shown = theirs.load(name)
        assert texts(mem, name) == [each.parts[0].content for each in (shown.messages if shown else ())], count
        assert count % 15 or view(ours) == view(theirs), count
    assert mem.verify().ok


def test_a_stale_copy_or_another_scope_is_refused(kept):
    saved(kept, "chat", *said("One."))
    one, other = kept.load("chat"), kept.load("chat")
    one.messages += said("Two.")
    kept.update("chat", title="Numbers", metadata={"pair": (1, 2)})
    (entry,) = kept.save(one)
    with pytest.raises(ConversationConflict):
        kept.save(other)
    with pytest.raises(UserError, match="not in the store"):
        kept.fork("chat", scope="bob")
    assert (kept.load("chat", scope="bob"), kept.read_entry(entry.id)) == (None, entry)
    assert kept.read_record("chat").metadata == {"pair": (1, 2)}


class Colour(Enum):
    RED = "red"


class Order(BaseModel):
    id: int = Field(alias="orderId")
    price: Decimal = Decimal("1.50")


@dataclass
class Parcel:
    order: Order
    extra: Any


def returning(value):
    return pai.ModelRequest([pai.ToolReturnPart("find", value, "1", metadata=value)])


def test_what_a_tool_returns_comes_back_with_its_types(kept):
    values = [
        Order(orderId=1),
        {"z": [Parcel(Order(orderId=2), "x")], "a": (1, date(2026, 1, 2)), "ids": {7: {Colour.RED}}},
        [b"\xff\x00", Decimal("4.80"), uuid4(), datetime.now(UTC), 1.0, None],
    ]
    files = ["See.", BinaryContent(b"\xff", media_type="image/png"), ImageUrl("https://example.com/a.png")]
    reply = pai.ModelResponse([pai.ThinkingPart("Hm.", signature="c2ln"), pai.ToolCallPart("find", '{"a": 1', "1")])
    history = [pai.ModelRequest([pai.UserPromptPart(files)]), reply, *map(returning, values)]
    saved(kept, "chat", *history)
    read = kept.load("chat").messages
    assert (read[1:], read[0].parts[0].content[1].data) == (history[1:], b"\xff")
    assert repr([each.parts[0].content for each in read[2:4]]) == repr(values[:2])
    assert list(map(type, read[4].parts[0].content)) == list(map(type, values[2]))


def test_what_would_not_come_back_is_refused_and_nothing_is_written(kept, one_store):
    @dataclass
    class Local:
        id: int

    for value in (Local(1), object(), float("nan"), {1: "a", "b": 2}):
        with pytest.raises(deedlog.InvalidInput, match="Nothing was"):
            saved(kept, "chat", *said("Hello."), returning(value))
    assert one_store.conversations() == []


def test_secrets_come_back_and_are_nowhere_in_the_clear(kept, one_store, sqlite_place):
    waiting = DeferredToolRequests(approvals=[pai.ToolCallPart("push", {"token": SECRET}, "1")])
    conversation = saved(kept, "chat", *said(f"Use {SECRET}"), deferred_tool_requests=waiting)
    kept.update("chat", title=SECRET), kept.update("chat", metadata={})
    assert (kept.load("chat"), kept.read_record("chat").title) == (conversation, SECRET)
    assert (SECRET in texts(one_store, "chat")[0], sqlite_place.files_holding(SECRET)) == (False, [])


@pytest.mark.parametrize("what", [{"user": "ann"}, {"conversation": "chat"}, "delete"], ids=str)
def test_forgetting_or_deleting_leaves_nothing(kept, one_store, sqlite_place, what):
    waiting = DeferredToolRequests(approvals=[pai.ToolCallPart("feed", {"who": "aardvark"}, "1")])
    stale = saved(kept, "chat", *said("My aardvark."), deferred_tool_requests=waiting)
    kept.update("chat", title="An aardvark")
    (entry,) = kept.load_entries("chat")
    kept.delete("chat") if what == "delete" else one_store.forget(**what)
    with pytest.raises(ConversationConflict):
        kept.save(stale)
    assert (kept.load("chat"), sqlite_place.files_holding("aardvark"), sqlite_place.files_holding(entry.id)) == (
        None,
        [],
        [],
    )
    assert kept.load(saved(kept, "chat", *said("Hello."), scope="bob").conversation_id).messages[0].parts[0].content


def test_a_forgotten_message_leaves_its_forks_and_requests_and_no_stale_copy_restores_it(kept, one_store, sqlite_place):
    waiting = DeferredToolRequests(approvals=[pai.ToolCallPart("feed", {"who": "aardvark"}, "1")])
    stale = saved(kept, "chat", *said("Hello.", "My aardvark."), deferred_tool_requests=waiting)
    other = saved(kept, "other", *said("Hi."))
    kept.fork("chat", new_conversation_id="fork")
    one_store.forget(seq=one_store.conversation("chat").page().items[-1].seq)
    with pytest.raises(ConversationConflict):
        kept.save(stale)
    kept.save(other), kept.update("chat", title="Greeting")
    for name in ("chat", "fork"):
        (loaded := kept.load(name)).messages.extend(said("Bye."))
        kept.save(loaded), kept.save(loaded)
        assert (
            [each.parts[0].content for each in kept.load(name).messages] == texts(one_store, name) == ["Hello.", "Bye."]
        )
    assert sqlite_place.files_holding("aardvark") == []


def test_a_deleted_conversation_lasts_until_its_last_fork_is_deleted(kept, one_store, sqlite_place):
    original = saved(kept, "chat", *said("My aardvark."))
    kept.fork("chat", new_conversation_id="fork"), kept.delete("chat")
    assert (kept.load("chat"), texts(one_store, "chat"), kept.load("fork").messages) == (None, [], original.messages)
    kept.delete("fork")
    assert sqlite_place.files_holding("aardvark") == []


def test_the_capability_and_the_store_write_each_message_once(mem):
    shop, store, conversation = Shop(mem), Blocking(DeedlogStore(mem)), Conversation(conversation_id="chat")
    agent = shop.agent([Tool(lambda order, cents: Order(orderId=order), name="refund")], approval=True)
    for text in (ASK, "Any news?", "Thanks."):
        result = agent.run_sync(text, conversation=conversation, user_id="ann")
        store.save(result, scope="ann")
        conversation = store.load("chat")
        assert conversation == result.conversation
        if text == ASK:
            shop.approve()
    stored = [each for each in mem.conversation("chat").timeline() if each.type == "message.added"]
    assert (len(stored), mem.usage(per="user")[0].calls) == (6, 3)


def test_a_scope_cannot_take_over_what_was_recorded_without_a_user(shop, kept):
    result = shop.agent().run_sync("Hello.", conversation_id="chat")
    with pytest.raises(deedlog.InvalidInput, match="recorded without a user"):
        kept.save(result, scope="ann")
    by_channel = Blocking(DeedlogStore(shop.mem, user=lambda scope: None))
    by_channel.save(result, scope="general")
    assert [each.conversation_id for each in by_channel.list_conversations(scope="general")] == ["chat"]


def test_a_conversation_that_another_user_begins_during_a_read_stays_theirs(kept, monkeypatch):
    after_owner_checks(monkeypatch, 1, lambda: saved(kept, "c", *said("okapi"), scope="ann"))
    assert kept.recorded("c", scope="kim") == []
    assert "okapi" in repr(kept.recorded("c", scope="ann"))
