from datetime import UTC, datetime, timedelta
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import deedlog
from deedlog.events import messages
from tests.support.world import said

NAMES = count()
SHAPES = [
    said("hi"),
    said("hello", "assistant"),
    {"role": "assistant", "tool_calls": [{"id": "1"}]},
    {"role": "tool", "tool_call_id": "1"},
]
DAYS = [datetime(2026, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
picks = st.integers(0, 999)


def walk(page, backward, between=lambda: None, **options):
    found, cursor = [], None
    while True:
        got = page(**options, **({"before": cursor, "from_end": True} if backward else {"after": cursor}))
        assert len(got.items) <= options["limit"] and (got.items or not found)
        found = got.items + found if backward else found + got.items
        if (cursor := got.previous if backward else got.next) is None:
            return found
        between()


@pytest.mark.slow
@settings(max_examples=60)
@given(
    steps=st.lists(st.tuples(st.sampled_from("aaaafn"), picks, picks), min_size=5, max_size=40),
    role=st.sampled_from([None, None, "assistant", ["user", "tool"]]),
    kind=st.sampled_from([None, None, "text", "tool_call"]),
    since=st.sampled_from([None, DAYS[1]]),
    limit=st.integers(1, 5),
    backward=st.booleans(),
)
def test_walking_any_branch_of_any_tree_gives_each_message_once(mem, steps, role, kind, since, limit, backward):
    root = mem.conversation(f"c{next(NAMES)}")
    model = {root: []}

    def append(chat, pick):
        message, time = SHAPES[pick % 4], DAYS[pick % 3]
        model[chat].append((chat.append(message, time=time).seq, message, time))

    append(root, 0)
    for step, which, pick in steps:
        chat = list(model)[-1 - which % len(model) // 2]
        if step == "a":
            append(chat, pick)
        elif step == "n":
            chat.append(deedlog.NewNote({"model": "other"}))
        else:
            shared = model[chat][: 1 + pick % len(model[chat])]
            model[chat.fork(f"c{next(NAMES)}", at=shared[-1][0])] = shared

    def wanted(chat):
        return [
            (seq, message)
            for seq, message, time in model[chat]
            if (role is None or message["role"] in role) and kind in (None, messages.kind(message))
            if since is None or time >= since
        ]

    for chat in list(model)[-3:]:
        before, extra = wanted(chat), iter(range(3))

        def others_append(chat=chat, extra=extra):
            if (pick := next(extra, None)) is not None:
                for each in {root, chat}:
                    append(each, pick)

        page = mem.conversation(chat.id).page
        found = walk(page, backward, others_append, limit=limit, role=role, kind=kind, since=since)
        assert [(item.seq, item.message) for item in found] == (before if backward else wanted(chat))
        assert chat.messages() == [message for _, message, _ in model[chat]]
        assert chat.messages(last=limit) == chat.messages()[-limit:]


def test_turning_back_and_resuming_at_the_end(mem):
    chat = mem.conversation("c")
    chat.extend(map(said, "abcde"))
    first = chat.page(limit=3)
    second = chat.page(limit=3, after=first.next)
    assert (first.previous, second.next) == (None, None)
    assert chat.page(limit=3, before=second.previous).items == first.items
    assert chat.page(after=second.resume).resume == second.resume
    chat.append(deedlog.NewMessage(said("f"), metadata={"id": 7}))
    assert [(item.seq, item.metadata) for item in chat.page(after=second.resume).items] == [(6, {"id": 7})]
    assert [item.seq for item in mem.at(4).conversation("c").page(after=first.next).items] == [4]


def test_a_cursor_fits_only_its_own_query_tenant_and_history(place, mem):
    chat = mem.conversation("c")
    chat.extend([said("a")])
    chat.extend(map(said, "bc"))
    cursor = chat.page(limit=2).next
    with deedlog.open(place.location, "other") as other:
        other.conversation("c").extend(map(said, "abc"))
        for page in (other.conversation("c").page, chat.fork("f").page, mem.page_events, mem.page_conversations):
            with pytest.raises(deedlog.InvalidCursor):
                page(after=cursor)
    for wrong in ({"after": cursor, "role": "user"}, {"after": cursor[:-4] + "AAAA"}, {"after": "é"}, {"before": 2}):
        with pytest.raises(deedlog.InvalidCursor):
            chat.page(**wrong)
    for wrong in ({"limit": 0}, {"limit": 10_001}, {"kind": "picture"}, {"after": cursor, "before": cursor}):
        with pytest.raises(deedlog.InvalidInput):
            chat.page(**wrong)
    place.cut_back(1)
    chat.extend(map(said, "xy"))
    with pytest.raises(deedlog.InvalidCursor, match="history"):
        chat.page(after=cursor)


@pytest.mark.parametrize("backward", [False, True])
def test_conversations_runs_and_events_page_while_others_append(mem, clock, backward):
    numbers, start = count(), clock.now

    def add():
        if (number := next(numbers)) < 16:
            clock.advance(hours=1)
            mem.conversation(f"c{number}", user=f"u{number % 2}").append(said("hi"))
            mem.conversation("c0").append(said("busy"))
            mem.run(f"r{number}").complete() if number % 3 else mem.run(f"r{number}").fail()

    for _ in range(10):
        add()
    late = start + timedelta(hours=2)
    for page, everything, filters in [
        (mem.page_conversations, lambda: [c for c in mem.conversations() if c.user == "u1"], {"user": "u1"}),
        (mem.page_runs, lambda: mem.runs("completed"), {"status": ["completed", "cancelled"]}),
        (
            mem.page_events,
            lambda: [e for e in mem.events(types="run") if e.time >= late],
            {"types": "run", "since": late},
        ),
        (mem.page_events, lambda: list(mem.events(run="r1")), {"run": "r1"}),
    ]:
        before = everything()
        assert walk(page, backward, add, limit=1 if "run" in filters else 2, **filters) == (
            before if backward else everything()
        )
