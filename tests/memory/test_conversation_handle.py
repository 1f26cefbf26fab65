import json
from datetime import UTC, datetime
from itertools import repeat

import pytest

import deedlog
from tests.support.world import said

AWKWARD = [
    {"role": "user", "content": "a\0b", "k\0": 1, "k\\u0000": 2, "text": "\\u0000"},
    {"role": "user", "content": "half \ud83d", "\udc00": ["\u2028", "😀"], "big": 2**70},
    {"n": [2**53 + 1, 2**64, -(2**70), 0.1, 1.0, -0.0, 1e300]},
    {"z": 1, "a": {"unknown": [None, True]}, "salt": "mine"},
    {},
]


def test_messages_come_back_as_they_went_in(mem):
    chat = mem.conversation("naïve\0 name", user="u\0")
    first = chat.extend(AWKWARD, key="k\0")
    assert json.dumps(chat.messages()) == json.dumps(AWKWARD)
    assert chat.extend(AWKWARD, key="k\0") == first
    assert [(each.id, each.user) for each in mem.conversations()] == [("naïve\0 name", "u\0")]
    assert mem.verify().ok


def test_a_large_message_is_fine(mem):
    chat = mem.conversation("c")
    chat.extend([said("x" * 15_000_000), said("after")])
    assert [len(each["content"]) for each in chat.messages()] == [15_000_000, 5]


def test_order_is_append_order_whatever_the_clock(mem, clock):
    chat = mem.conversation("c")
    for number in range(50):
        chat.append(said(str(number)))
    clock.advance(hours=-1)
    chat.append(said("50"), time=datetime(2001, 1, 1, tzinfo=UTC))
    assert [each["content"] for each in chat.messages()] == [str(number) for number in range(51)]
    assert [chat.messages(last=n) for n in (0, 2, 99)] == [[], [said("49"), said("50")], chat.messages()]
    assert chat.timeline()[-1].body.time.year == 2001


def test_a_retry_returns_the_first_result_and_adds_nothing(mem):
    chat = mem.conversation("c")
    first = chat.append({"role": "user", "content": "hi"}, key="k")
    chat.append(said("hi"))
    assert chat.append({"content": "hi", "role": "user"}, key="k") == first
    assert mem.conversation("other").append(said("bye"), key="k").seq == mem.head == 3
    assert (mem.guards()["duplicate_absorbed"].count, mem.guards()["duplicate_absorbed"].last_seq) == (1, 1)


@pytest.mark.parametrize("other", [["a"], ["a", "x"], ["a", "b", "c"], ["b", "a"]])
def test_a_key_with_other_content_is_a_conflict(mem, other):
    chat = mem.conversation("c")
    chat.extend(map(said, "ab"), key="k")
    chat.append(said("c"))
    with pytest.raises(deedlog.KeyConflict, match="Nothing was written"):
        chat.extend(map(said, other), key="k")
    assert mem.head == 3


def test_a_version_conflict_gives_both_versions(mem):
    chat = mem.conversation("c")
    assert chat.append(said("a"), expected_version=0).version == chat.version() == 1
    with pytest.raises(deedlog.VersionConflict) as conflict:
        chat.append(said("b"), expected_version=0)
    assert (conflict.value.expected, conflict.value.actual) == (0, 1)


def test_bad_input_writes_nothing(mem):
    chat = mem.conversation("c")
    for bad, words in [
        (lambda: chat.extend([said("fine"), {"score": float("nan")}]), r"messages\[1\]\.score is NaN"),
        (lambda: chat.append("hi"), "must be a dict"),
        (lambda: chat.extend(said("hi")), "list of messages"),
        (lambda: chat.extend(repeat({})), "100,000 events"),
        (lambda: chat.append(said("hi"), key=""), "key"),
        (lambda: chat.append(said("hi"), time="noon"), "datetime"),
        (lambda: chat.messages(last=-1), "last"),
        (lambda: mem.conversation("x" * 1025), "1,024 bytes"),
        (lambda: mem.conversation(1842), "string"),
    ]:
        with pytest.raises(deedlog.InvalidInput, match=words):
            bad()
    assert (chat.extend([]).count, mem.head) == (0, 0)


def test_a_conversation_belongs_to_its_first_user(mem):
    late = mem.conversation("c", user="A_B")
    assert late.messages() == []
    mem.conversation("c", user="a_b").append(said("mine"))
    for use in (lambda: late.append(said("x")), late.messages, late.close):
        with pytest.raises(deedlog.WrongUser):
            use()
    mem.conversation("c").append(said("also mine"))
    assert [event.body.user for event in mem.events()] == ["a_b", "a_b"]


def test_closing_is_repeatable_and_a_message_reopens(mem):
    chat = mem.conversation("c")
    chat.append(said("hi"))
    chat.close()
    chat.describe({"title": "Hello"})
    chat.close()
    assert (mem.head, chat.state().status, chat.metadata()) == (3, "closed", {"title": "Hello"})
    assert chat.messages(last=1) == [said("hi")]
    chat.append(said("again"))
    assert mem.conversations("open") == [chat.state()]


@pytest.mark.parametrize(
    "damage", ["UPDATE events SET body = NULL WHERE seq = {}", "DELETE FROM events WHERE seq = {}"]
)
@pytest.mark.parametrize("seq", [1, 2])
def test_a_damaged_conversation_is_never_silently_shorter(place, mem, damage, seq):
    mem.conversation("c").extend(map(said, "abc"))
    place.tamper(damage.format(seq))
    for last in (None, 5):
        with pytest.raises(deedlog.CorruptLog, match="verify"):
            mem.conversation("c").messages(last=last)


def test_a_handle_does_not_follow_an_erased_name_to_its_next_owner(mem):
    kims, unnamed = mem.conversation("c", user="kim"), mem.conversation("c")
    for handle in (kims, kims, unnamed):
        handle.append({"role": "user", "content": "from kim"})
    mem.forget(user="kim")
    mem.conversation("c", user="lee").append({"role": "user", "content": "from lee"})
    for act in (lambda: kims.append({"role": "user", "content": "more"}), kims.messages):
        with pytest.raises(deedlog.WrongUser):
            act()
    unnamed.append({"role": "assistant", "content": "to lee"})
    assert [event.body.user for event in unnamed.timeline()] == ["lee", "lee"]
