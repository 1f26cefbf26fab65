import random
from collections import Counter
from datetime import timedelta
from functools import partial

import pytest
from msgspec.structs import replace

import deedlog
from deedlog.memory.runtime import runtime_of
from deedlog.projections import approval_state
from deedlog.projections.built_in_listings import CONVERSATION_LIST, EFFECT_LIST, WORKFLOW_LIST
from deedlog.projections.conversation_state import CONVERSATIONS
from deedlog.projections.effect_state import EFFECTS
from deedlog.projections.record_state import RECORDS
from deedlog.projections.run_state import RUNS
from deedlog.replay.list_queries import Query
from deedlog.replay.stored_views import BUILT_IN
from tests.replay.histories import folded, walked, write_history
from tests.support.world import KEY, ask, said


def expected_lists(events, now):
    """For each list, its items with their times and what they are found by."""

    def about(item, *names):
        return {name: {getattr(item, name)} for name in names}

    effects = folded(EFFECTS, events)
    approvals = [
        replace(each, status=state.standing_of(each, now)) if now else each
        for _, state in effects
        for each in state.approvals
    ]
    work = ("user", "conversation", "tool")
    return {
        "conversations": [(each, each.started_at, about(each, "user")) for _, each in folded(CONVERSATIONS, events)],
        "runs": [(each, first.time, about(each, "user", "conversation")) for first, each in folded(RUNS, events)],
        "effects": [(each, first.time, about(each, *work, "run")) for first, each in effects],
        "approvals": [
            (each, each.requested_at, about(each, *work) | {"approver": {each.by}})
            for each in sorted(approvals, key=lambda each: each.seq)
        ],
        "records": [
            (each, first.time, {name: {getattr(e, name) for e in each.effects.values()} for name in work})
            for first, each in folded(RECORDS, events)
        ],
    }


def compare_with_a_fold(mem, events, now, rng, queries):
    for kind, known in expected_lists(events, now).items():
        for _ in range(queries):
            item, time, found_by = rng.choice(known)
            names = {name: min(filter(None, values), default=None) for name, values in found_by.items()}
            names = {name: value for name, value in names.items() if value and rng.random() < 0.3}
            status = rng.choice([None, [item.status], [item.status, rng.choice(known)[0].status]])
            since = rng.choice([None, time - timedelta(hours=rng.randrange(20))])
            until = rng.choice([None, None, time + timedelta(hours=rng.randrange(20))])
            wanted = [
                item
                for item, time, found_by in known
                if all(value in found_by[name] for name, value in names.items())
                and (not status or item.status in status)
                and (since or time) <= time
                and (not until or time < until)
            ]
            filters = {"status": status, "since": since, "until": until, **names}
            page_of = partial(getattr(mem, f"page_{kind}"), total=True, **filters)
            found = walked(page_of, len(wanted) // 2 + 1, backward=rng.random() < 0.5)
            assert found == (wanted, len(wanted)), (kind, mem.head, filters)
        assert getattr(mem, kind)(status, since=since, until=until, limit=3, **names) == wanted[:3]
        if kind != "approvals":
            assert mem.counts()[kind] == Counter(item.status for item, _, _ in known)


def test_lists_are_what_a_fold_of_the_log_gives_at_any_offset_and_after_erasures(mem, clock, monkeypatch):
    monkeypatch.setattr("deedlog.replay.list_queries.MOST_ROWS", 40)
    rng = random.Random(7)
    write_history(mem, clock, 9000)
    for erased in (None, {"user": "bob"}):
        if erased:
            mem.forget(**erased)
            for event in rng.sample(list(mem.events(types="message.added", conversation="long")), 2):
                mem.forget(seq=event.seq)
            with runtime_of(mem).store.views.reading() as session:
                assert session.checkpoints().keys() >= {view.slot for view in BUILT_IN}  # Mended, and not dropped.
        events = list(mem.events())
        compare_with_a_fold(mem, events, clock.now, rng, 5)
        for offset in (rng.randrange(500, 4000), rng.randrange(4000, 9000)):
            compare_with_a_fold(mem.at(offset), events[:offset], None, rng, 3)
    assert [each.matches_live for each in mem.rebuild()] == [True] * 3


def test_a_list_reads_a_small_part_of_a_long_log(sqlite_place, clock, billing, reads):
    with deedlog.open(sqlite_place.location, clock=clock) as mem:
        write_history(mem, clock, 6000)
        clock.advance(days=1)
        mem.approve(ask(mem.run("mine", user="eve"), billing.refund(approval=True)), by="chief")
        mem.conversation("hers", user="eve").append(said("hello"))
        middle, then = mem.head, clock.now
        clock.advance(days=1)
        mem.conversation("hers").close()
        mem.conversation("long").extend([said("later")] * 300)
        assert mem.counts()["conversations"]["open"] > 100
        calls = {
            "a user's": lambda: mem.page_conversations(user="eve", status="closed", total=True).items,
            "an approver's": lambda: mem.approvals(None, approver="chief", tool="refund"),
            "a day's": lambda: mem.page_effects(since=then, total=True).items,
            "at an offset": lambda: mem.at(middle).conversations("open", user="eve"),
            "at a time": lambda: mem.at(then).runs(user="eve"),
            "a total": lambda: mem.page_effects(tool="mail", limit=1, total=True).items,
        }
        for name, call in calls.items():
            assert len(found := reads.of(call)) == 1, (name, found)
            assert reads.rows < 100 and reads.events < 20, name


def test_a_long_conversation_is_listed_at_an_offset_from_a_snapshot(sqlite_place, reads):
    with deedlog.open(sqlite_place.location) as mem:
        mem.conversation("long").extend([said("x")] * 3000)
        mem.conversations()
        assert [each.messages for each in reads.of(mem.at(2600).conversations)] == [2600]
        assert reads.events == 2600 % 256


def test_an_approval_that_lapses_leaves_the_waiting_list_and_its_total(mem, clock, billing):
    ask(mem.run("r"), billing.refund(approval=True, approval_lifetime=timedelta(hours=1)))
    ask(mem.run("r"), billing.refund(approval=True), order=2)
    before = mem.head
    assert mem.page_approvals(total=True).total == 2
    clock.advance(hours=2)
    for status, orders in {"waiting": [2], "expired": [1842], None: [1842, 2]}.items():
        page = mem.page_approvals(status=status, total=True)
        assert ([each.arguments["order"] for each in page.items], page.total) == (orders, len(orders))
    assert mem.at(before).page_approvals(total=True).total == 2  # A replay goes by what was recorded.


def test_an_approval_does_not_wait_once_its_effect_is_found_performed(mem, billing):
    asked = ask(mem.run("r"), billing.refund(approval=True))
    before = mem.head
    billing.pay(KEY)
    mem.reconcile(billing.provider(), repair=True)
    assert mem.effect(KEY).is_performed
    assert (mem.approvals(), mem.page_approvals(total=True).total) == ([], 0)
    for every in (None, approval_state.STATUSES):
        page = mem.page_approvals(status=every, total=True)
        assert ([each.id for each in page.items], page.total) == ([asked], 1)
    assert [each.id for each in mem.at(before).approvals()] == [asked]


def test_items_are_found_by_the_start_of_their_ids(mem, billing):
    for name in ("ab", "b", "a%"):
        mem.conversation(name).append(said("x"))
    mem.run("r").call(billing.refund(), order=1, cents=1)
    runtime = runtime_of(mem)
    mem.run("r").call(billing.refund(), order=2, cents=1)
    assert [each.id for each in runtime.lists.starting_with(CONVERSATION_LIST, "a", 9)] == ["a%", "ab"]
    assert [each.key for each in runtime.lists.starting_with(EFFECT_LIST, "order-", 1)] == ["order-1-refund"]


def test_only_runs_that_have_a_workflow_are_listed_for_a_worker(mem):
    @deedlog.workflow
    def nothing(run):
        return None

    mem.run("plain").checkpoint(1)
    mem.start(nothing, "queued")
    assert [run.id for _, run in runtime_of(mem).lists.walk(WORKFLOW_LIST, Query(["running"]))] == ["queued"]


@pytest.mark.parametrize("table", ["conversations", "conversations:entries"])
def test_an_index_that_points_to_nothing_is_rebuilt(mem, place, table):
    mem.conversation("c", user="u").append(said("x"))
    listed = mem.conversations(user="u")
    place.tamper_with_views(f"DELETE FROM rows WHERE tab = '{table}'")
    assert mem.conversations(user="u") == listed != []


def test_a_bad_filter_or_a_cursor_of_another_filter_is_refused(mem, billing):
    for order in (1, 2):
        mem.run("r").call(billing.refund(), order=order, cents=1)
    with pytest.raises(deedlog.InvalidCursor):
        mem.page_effects(tool="mail", after=mem.page_effects(tool="refund", limit=1).next)
    for filters in ({"status": "open"}, {"user": ""}, {"tool": 7}, {"since": "2026-03-01"}):
        with pytest.raises(deedlog.InvalidInput):
            mem.page_effects(**filters)
