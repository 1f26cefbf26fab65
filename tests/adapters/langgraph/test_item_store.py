import asyncio
from hashlib import sha256

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.store.memory import InMemoryStore

import deedlog
from deedlog.adapters.langgraph import DeedlogStore

namespaces = st.lists(st.sampled_from(["a", "ab", "a%"]), min_size=1, max_size=3).map(tuple)
values = st.fixed_dictionaries(
    {"n": st.integers(0, 2), "in": st.fixed_dictionaries({"x": st.sampled_from(["p", "q"])})}
)
FILTERS = [None, {"n": 1}, {"n": {"$gte": 1, "$ne": 2}}, {"in": {"x": "p"}}]


@settings(max_examples=25)
@given(st.lists(st.tuples(namespaces, st.sampled_from("kl"), st.none() | values), max_size=12), namespaces)
def test_it_answers_as_the_reference_store_does(writes, prefix):
    def answers(store):
        searches = [
            sorted((i.namespace, i.key, repr(i.value)) for i in store.search(p, filter=f, limit=99))
            for f in FILTERS
            for p in (prefix, ())
        ]
        return searches, [getattr(store.get(namespace, key), "value", None) for namespace, key, _ in writes]

    with deedlog.open(":memory:") as mem:
        ours, reference = DeedlogStore(mem), InMemoryStore()
        for namespace, key, value in writes:
            for store in (ours, reference):
                store.delete(namespace, key) if value is None else store.put(namespace, key, value)
        assert answers(ours) == answers(reference)


def test_namespaces_times_and_paging(mem, clock):
    store, start = DeedlogStore(mem), clock.now
    for namespace in (("a", "b", "c"), ("a", "d", "c"), ("e",), ("gone",), ("e",)):
        store.put(namespace, "k", {})
        clock.advance(hours=1)
    store.delete(("gone",), "k")
    assert store.list_namespaces(max_depth=1) == [("a",), ("e",)]
    assert store.list_namespaces(prefix=("a", "*"), suffix=("c",), offset=1) == [("a", "d", "c")]
    item = asyncio.run(store.aget(("e",), "k"))
    assert [(time - start).seconds // 3600 for time in (item.created_at, item.updated_at)] == [2, 4]
    assert [each.namespace for each in store.search((), limit=1, offset=1)] == [("a", "d", "c")]


def test_a_query_finds_words_without_any_model_from_inside_a_graph(mem):
    def node(state, *, store):
        return {"messages": [("ai", store.search(("m",), query=state["messages"][-1].content)[0].key)]}

    store = DeedlogStore(mem)
    for key, text in {"food": "Likes crêpes", "refund": "订单42的退款已经批准", "other": "Owns a bicycle"}.items():
        store.put(("m", "u"), key, {"text": text})
    store.put(("m", "u"), "unindexed", {"text": "crepe crepe"}, index=False)
    graph = StateGraph(MessagesState).add_node(node).add_edge(START, "node").compile(store=store)
    found = [graph.invoke({"messages": [query]})["messages"][-1].content for query in ('CREPE" OR (', "退款")]
    assert found == ["food", "refund"]


def test_an_embedder_ranks_by_meaning_and_never_sees_a_secret(place, mem):
    def embed(texts):
        seen.extend(texts)
        return [[1.0, 0.0] if "pizza" in text or "hungry" in text else [0.0, 1.0] for text in texts]

    seen, tail = [], sha256(b"seed").hexdigest()[:36]
    store = DeedlogStore(mem, index={"embed": embed, "dims": 2, "fields": ["text"]})
    store.put(("m",), "food", {"text": "pizza"})
    store.put(("m",), "ci", {"text": f"ghp_{tail}"})
    assert [(each.key, each.score) for each in store.search(("m",), query=f"hungry ghp_{tail}")] == [
        ("food", 1.0),
        ("ci", 0.0),
    ]
    assert (tail in repr(seen), place.files_holding(tail)) == (False, [])


def test_an_item_lives_for_its_ttl_from_its_last_read(mem, clock):
    store = DeedlogStore(mem)
    store.put(("m",), "k", {}, ttl=10)
    for refresh, is_there in ((True, True), (False, True), (True, False)):
        clock.advance(minutes=6)
        assert (store.get(("m",), "k", refresh_ttl=refresh) is not None) == is_there
    assert store.search(()) == []


def test_a_users_items_are_their_own_and_can_be_forgotten(place, mem):
    store = DeedlogStore(mem, user=lambda namespace: namespace[1])
    for user, text in (("cust-zebra", "okapi"), ("cust-zebra", "okapi 2"), ("cust-8", "tapir")):
        store.put(("m", user), "k", {"text": text})
    theirs = DeedlogStore(mem, user="cust-8")
    assert (len(store.search(())), len(theirs.search(())), theirs.get(("m", "cust-zebra"), "k")) == (2, 1, None)
    with pytest.raises(deedlog.WrongUser):
        theirs.delete(("m", "cust-zebra"), "k")
    mem.forget(user="cust-zebra")
    assert (store.list_namespaces(), place.files_holding("okapi"), place.files_holding("zebra")) == (
        [("m", "cust-8")],
        [],
        [],
    )


@pytest.mark.parametrize("place", ["sqlite"], indirect=True)
def test_a_bad_value_or_label_is_named(mem):
    store = DeedlogStore(mem)
    with pytest.raises(deedlog.InvalidInput, match="must be a dict, not str"):
        store.put(("a",), "k", "text")
    with pytest.raises(deedlog.InvalidInput, match="label"):
        store.get(("\ud83d",), "k")


@pytest.mark.parametrize("is_replaced_first", [False, True])
def test_forgetting_who_deleted_an_item_does_not_bring_it_back(in_memory, is_replaced_first):
    shared, kims = DeedlogStore(in_memory), DeedlogStore(in_memory, user="kim")
    shared.put(("notes",), "a", {"text": "old"})
    if is_replaced_first:
        kims.put(("notes",), "a", {"text": "new"})
    kims.delete(("notes",), "a")
    in_memory.forget(user="kim")
    assert (shared.get(("notes",), "a"), shared.search(("notes",))) == (None, [])


def test_a_read_that_an_erasure_overtakes_does_not_write_the_users_name_back(mem, monkeypatch):
    store, read = DeedlogStore(mem, user="ann"), DeedlogStore._read
    store.put(("notes",), "diet", {"text": "vegan"}, ttl=60)
    monkeypatch.setattr(DeedlogStore, "_read", lambda *given: (read(*given), mem.forget(user="ann"))[0])
    assert store.get(("notes",), "diet", refresh_ttl=True).value == {"text": "vegan"}
    assert list(mem.events(user="ann")) == []
