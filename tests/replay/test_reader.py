from datetime import timedelta
from itertools import islice

import pytest

import deedlog
from tests.support.world import KEY, said


def test_every_view_at_an_offset_is_what_it_was_then(mem, story):
    for head, time, *views in story:
        with mem.at(head) as then:
            assert [then.digests(), then.conversations(), then.runs(), then.effects(), then.records()] == views
        assert mem.at(time + timedelta(seconds=59)).head == head


def test_one_thing_read_from_its_own_events_equals_its_row_at_every_offset(mem, story):
    for seq in range(mem.head + 1):
        with mem.at(seq) as then:
            direct = [
                then.conversation("c").state(),
                then.run("r").state(),
                then.effect(KEY),
                then.record("order-1842").state(),
            ]
            assert [[each] if each else [] for each in direct] == [
                then.conversations(),
                then.runs(),
                then.effects(),
                then.records(),
            ]


def test_reading_one_thing_does_not_read_the_whole_log(mem, story, monkeypatch):
    then = mem.at(mem.head - 2)
    monkeypatch.setattr(mem._runtime.store.log, "read", lambda *_, **__: pytest.fail("read the log"))
    assert then.conversation("c").messages() == [said("cancel it")]
    assert then.run("r").timeline()[-1].type == then.record("order-1842").timeline()[-1].type == "receipt.found"
    monkeypatch.undo()


def test_a_replay_is_fixed_and_read_only(mem, story):
    then = mem.at(mem.head)
    mem.conversation("c").append(said("later"))
    assert (then.head, len(then.conversation("c").messages())) == (mem.head - 1, 1)
    with pytest.raises(deedlog.ReadOnly):
        then.conversation("c").append(said("no"))
    for memory, offset in ((mem, -1), (mem, mem.head + 1), (mem, "3"), (then, mem.head)):
        with pytest.raises(deedlog.InvalidInput):
            memory.at(offset)


def test_what_changed_between_two_offsets(mem, story):
    changes = mem.changes(story[2][0], story[5][0])
    assert [(each.table, each.before.status, each.after.status) for each in changes] == [
        ("effects", "awaiting_approval", "succeeded"),
        ("records", "pending", "settled"),
    ]
    assert (mem.changes(mem.head), mem.changes(0, 1)[0].before) == ([], None)


def test_events_are_filtered(mem, story):
    def types(**filters):
        return [event.type for event in mem.events(**filters)]

    assert types(types="approval") == types(types=["approval.*"], run="r") == ["approval.requested", "approval.granted"]
    assert types(last=2) == types(after=mem.head - 2) == ["run.ended", "conversation.closed"]
    assert types(record="order-1842", last=1) == types(key=KEY, last=1) == ["receipt.found"]
    assert (len(types(user="u")), types(conversation="other")) == (mem.head, [])
    with pytest.raises(deedlog.InvalidInput, match="No event type"):
        types(types="aproval")


def test_a_subscription_goes_from_history_to_new_events_and_stops(store, mem):
    mem.conversation("c").extend(map(said, "ab"))
    with mem.subscribe(after=1, conversation="c") as feed, deedlog.open(store) as other:
        assert next(feed).seq == 2
        other.conversation("d").append(said("elsewhere"))
        other.conversation("c").extend(map(said, "cd"))
        assert [event.seq for event in islice(feed, 1)] == [4]
    assert list(feed) == []
    assert [event.seq for event in mem.at(2).subscribe()] == [1, 2]


def test_a_long_stream_is_read_right_at_any_offset(mem):
    for _ in range(3):
        mem.conversation("long").extend([{"role": "user", "content": "x"}] * 700)
        mem.conversation("other").extend([{"role": "user", "content": "y"}] * 100)
    for offset, length in {0: 0, 1: 1, 699: 699, 750: 700, 801: 701, 1151: 1051, 2299: 2099, 2400: 2100}.items():
        chat = mem.at(offset).conversation("long")
        assert (chat.version(), len(chat.messages()), len(chat.messages(last=5000))) == (length,) * 3


@pytest.mark.parametrize(
    "damage",
    [
        "DELETE FROM events WHERE seq = 1",
        "DELETE FROM events WHERE seq = 2",
        "UPDATE events SET body = NULL WHERE seq = 2",
        "UPDATE events SET body = (SELECT body FROM events WHERE seq = 1) WHERE seq = 2",
    ],
)
def test_messages_are_never_given_with_one_missing_or_changed(mem, place, damage):
    chat = mem.conversation("c")
    chat.extend(map(said, "abc"))
    place.tamper(damage)
    assert chat.messages(last=1) == [said("c")]
    for last in (None, 3):
        with pytest.raises(deedlog.CorruptLog):
            chat.messages(last=last)
