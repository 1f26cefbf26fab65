import json
from hashlib import sha256

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import deedlog
from deedlog.conversations import context_builder
from deedlog.conversations.token_estimate import estimate_tokens
from tests.support.world import said


@pytest.fixture(params=["read whole", "indexed"])
def chat(mem, request, monkeypatch):
    if request.param == "indexed":
        monkeypatch.setattr(context_builder, "_SHORT", 0)
    return mem.conversation("c")


def picked(chat, budget):
    """One token to a message. Whatever is picked must also be reproducible from its record."""
    found = chat.context(budget, count_tokens=lambda message: 1)
    again = chat.supplied(found.seq)
    assert (again.messages, again.seqs, again.digest) == (found.messages, found.seqs, found.digest)
    return " ".join(message["content"] for message in found.messages)


def calls(text, *ids):
    return said(text, "assistant") | {"tool_calls": [{"id": each} for each in ids]}


def result(call):
    return said(f"={call}", "tool") | {"tool_call_id": call}


@pytest.mark.any_store
def test_system_messages_and_the_newest_turns(chat):
    chat.extend([said("S1", "system"), said("S2", "developer"), said("a"), said("S3", "system"), said("b"), said("c")])
    assert [picked(chat, budget) for budget in range(7)] == [
        "", "S1", "S1 c", "S1 S3 c", "S1 S2 S3 c", "S1 S2 S3 b c", "S1 S2 a S3 b c",
    ]  # fmt: skip
    assert chat.context(0).unmet == [1, 2, 4, 6]


@pytest.mark.any_store
def test_a_call_and_its_results_are_all_in_or_all_out_at_every_budget(chat):
    history = [
        said("S", "system"),
        said("q"),
        calls("both", "1", "2"),
        result("2"),
        result("1"),
        calls("again", "1"),
        result("1"),
        said("end"),
    ]
    chat.extend(history)
    seen = set()
    for budget in range(1, 130):
        found = chat.context(budget, record=False)
        assert found.tokens == sum(map(estimate_tokens, found.messages)) <= budget
        seen.add(tuple(found.seqs))
    assert seen == {(), (1,), (1, 8), (1, 6, 7, 8), (1, 3, 4, 5, 6, 7, 8), tuple(range(1, 9))}


@pytest.mark.any_store
def test_an_orphan_is_kept_flagged_and_left_out(chat):
    chat.extend([result("gone"), said("a"), calls("half", "1", "2"), result("1"), said("b"), calls("open", "3")])
    assert (picked(chat, 9), chat.context(999).orphans, len(chat.messages())) == ("a b", [1, 3, 4, 6], 6)


def test_pins_and_corrections_go_at_the_start_or_the_end(chat):
    chat.extend([said("S", "system"), said("a"), said("pinned"), calls("call", "1"), result("1")])
    chat.correct(said("fix"))
    chat.extend(map(said, "bcd"))
    chat.pin(3)
    assert picked(chat, 5) == "S pinned c fix d"
    chat.pin(4, place="end")
    assert picked(chat, 99) == "S pinned a b c call =1 fix d"
    for seq in (3, 4, 6):
        chat.unpin(seq)
    assert picked(chat, 99) == "S a pinned call =1 fix b c d"
    pytest.raises(deedlog.NotFound, chat.pin, 10)


def test_a_summary_covers_only_its_own_range_and_destroys_nothing(chat):
    chat.extend([said("S", "system"), *map(said, "abc")])
    chat.append(said("meanwhile"))
    chat.summarize("[abc]", last=4, key="k")
    chat.append(said("d"))
    assert picked(chat, 99) == "S [abc] meanwhile d"
    with pytest.raises(deedlog.InvalidInput):
        chat.summarize({"content": float("nan")}, last=5)
    assert (picked(chat, 99), len(chat.messages())) == ("S [abc] meanwhile d", 6)
    chat.summarize("[all]", last=5)
    assert picked(chat, 99) == "S [all] d"


def test_a_summary_in_the_middle_is_leapt_and_splits_no_call(mem, chat, monkeypatch):
    chat.extend(
        [said("a"), calls("early", "1"), result("1"), *[said("x")] * 5000, calls("late", "2"), result("2"), said("z")]
    )
    chat.summarize("[x]", first=3, last=5004)
    assert picked(chat, 99) == "[x] a early =1 late =2 z"
    turns, turn = [], context_builder._turn
    monkeypatch.setattr(context_builder, "_turn", lambda event: turns.append(1) or turn(event))
    assert (chat.context(999).orphans, len(turns) < 300) == ([], True)


def test_a_fork_has_the_marks_that_its_parent_had_then(mem, chat):
    chat.extend([said("S", "system"), said("a"), said("b")])
    chat.pin(2)
    shared = chat.append(said("c")).seq
    fork = chat.fork("f", at=shared)
    chat.append(said("late", "system"))
    chat.unpin(2)
    fork.extend(map(said, "xy"))
    assert (picked(fork, 5), picked(chat, 3)) == ("S a c x y", "S c late")
    assert [m["content"] for m in mem.at(shared).conversation("c").context(999).messages] == ["S", "a", "b", "c"]


def test_the_hash_is_of_exactly_what_was_supplied_in_valid_utf8(chat):
    chat.append(said("half \ud83d \0 é"))
    found = chat.context(99)
    chat.append(said("later"))
    assert json.dumps(found.messages, ensure_ascii=False).encode() and found.messages == [said("half \ufffd \0 é")]
    assert (
        found.digest == sha256(json.dumps(found.messages, sort_keys=True, separators=(",", ":")).encode()).hexdigest()
    )
    assert chat.supplied(found.seq).messages == found.messages


def test_a_message_changed_with_its_digest_is_caught_by_the_context(place, mem):
    chat, forged = mem.conversation("c"), b'{"conversation":"c","message":{}}'
    chat.append(said("a"))
    seq = chat.context(99).seq
    body, digest = place.blob(forged), place.blob(sha256(forged).digest())
    place.tamper(f"UPDATE events SET body = {body}, body_digest = {digest} WHERE seq = 1")
    pytest.raises(deedlog.CorruptLog, chat.supplied, seq)


def test_recording_is_optional_and_leaves_the_version_alone(store, mem):
    chat = mem.conversation("c")
    chat.append(said("a"))
    with deedlog.open(store, read_only=True) as auditor:
        assert auditor.conversation("c").context(budget=99).seq is chat.context(99, record=False).seq is None
    assert ([chat.context(99).seq], chat.version()) == ([event.seq for event in chat.contexts()], 1)


@pytest.mark.slow
def test_recording_every_context_and_forking_do_not_bloat(place, mem):
    def stored():
        return place.sql("SELECT sum(length(body)) FROM events")[0][0]

    chat, sizes = mem.conversation("c"), []
    chat.append(said("Be brief.", "system"))
    for _ in range(2):
        for _ in range(200):
            chat.append(said("x" * 400))
            chat.context(4000)
        sizes.append(stored())
    for number in range(50):
        chat.fork(f"f{number}")
    assert sizes[1] < 2.05 * sizes[0] < 2.05 * 200 * 800
    assert stored() - sizes[1] < 50 * 150


@pytest.mark.any_store
def test_what_is_said_while_a_tool_runs_comes_after_its_result(chat):
    chat.extend([said("q"), calls("call", "1"), said("S", "system"), said("wait"), result("1")])
    assert picked(chat, 99) == "q call =1 wait S"
    chat.append(said("end"))
    assert picked(chat, 99) == "q call =1 wait S end"


@pytest.mark.any_store
def test_one_that_does_not_fit_keeps_no_other_out(chat):
    chat.extend([said("first", "system"), said("rule", "system"), said("x" * 900, "system"), said("hi")])
    found = chat.context(60)
    assert (found.seqs, found.unmet) == ([1, 2, 4], [3])


def test_a_fork_of_everything_has_the_newest_pins_and_summaries(chat):
    chat.extend(map(said, "abcd"))
    chat.pin(1)
    chat.summarize("[bc]", first=2, last=3)
    assert picked(chat.fork("f"), 99) == picked(chat, 99) == "a [bc] d"


@pytest.mark.slow
@settings(max_examples=40)
@example(steps=[("c", 0, 0), ("u", 0, 0), ("u", 0, 0), ("u", 0, 0), ("y", 3, 3)])
@given(steps=st.lists(st.tuples(st.sampled_from("uuSccrrpeyf"), st.integers(0, 99), st.integers(0, 99)), max_size=25))
@pytest.mark.any_store
def test_any_mix_gives_a_context_that_an_api_accepts_and_why_agrees_with(mem, steps):
    chat = mem.conversation(f"c{mem.head}")
    seqs = [chat.append(said("first")).seq]
    for step, one, other in steps:
        first, last = sorted((seqs[one % len(seqs)], seqs[other % len(seqs)]))
        if step in "pe":
            chat.pin(first, place="start" if step == "p" else "end")
        elif step == "y":
            chat.summarize("summary", first=first, last=last)
        elif step == "f":
            chat = chat.fork(f"c{mem.head}")
        else:
            call = str(one % 2)
            shapes = {"u": said("u"), "S": said("S", "system"), "c": calls("call", call), "r": result(call)}
            seqs.append(chat.append(shapes[step]).seq)
    for budget in (1, 4, 99):
        found, waiting = chat.context(budget, count_tokens=lambda message: 1), []
        assert len(set(found.seqs)) == len(found.seqs) <= budget and chat.supplied(found.seq).seqs == found.seqs
        for message in found.messages:
            assert not waiting or "tool_calls" in message or "tool_call_id" in message
            waiting += [call["id"] for call in message.get("tool_calls", ())]
            if "tool_call_id" in message:
                waiting.remove(message["tool_call_id"])
        assert waiting == []
    assert [seq for seq in seqs if mem.why(seq, context=found.seq).verdict == "had_it"] == sorted(
        {*seqs} & {*found.seqs, *found.joined}
    )


@pytest.mark.any_store
def test_several_results_of_one_call_are_sent_as_one(mem, chat):
    chat.extend([calls("open", "1"), result("1"), said("two", "tool"), result("1"), said("end"), said("stray", "tool")])
    found = chat.context(999)
    assert found.messages[1] == result("1") | {"content": "=1\n\ntwo\n\n=1"}
    assert (found.seqs, found.joined, found.orphans, mem.why("two").verdict) == ([1, 2, 5], [3, 4], [6], "had_it")
    assert (picked(chat, 2), picked(chat, 3)) == ("end", "open =1\n\ntwo\n\n=1 end")


@pytest.mark.any_store
def test_a_turn_may_have_any_number_of_calls(chat):
    ids = [str(number) for number in range(300)]
    chat.extend([calls("many", *ids), *map(result, ids), said("x" * 900), said("end")])
    chat.pin(1)
    assert chat.context(302, count_tokens=lambda message: 1).seqs == [*range(1, 302), 303]


def test_an_item_whose_reasoning_was_erased_goes_without_its_id(mem, chat):
    reply = said("Done.", "assistant") | {"type": "message"}
    turn = [said("q"), {"type": "reasoning", "id": "rs"}, reply | {"id": "msg"}]
    chat.extend(turn * 2)
    mem.forget(seq=2)
    found = chat.context(999)
    assert found.messages == chat.supplied(found.seq).messages == [said("q"), reply, *turn]


@pytest.mark.parametrize(
    ("step", "when_it_does_not_fit"),
    [
        (
            [
                {"role": "model", "parts": [{"functionCall": {"name": "f"}}]},
                {"parts": [{"functionResponse": {"name": "f"}}]},
            ],
            [],
        ),
        ([{"type": "ai", "tool_calls": [{"id": "1"}]}, {"type": "tool", "content": "", "tool_call_id": "1"}], [4, 5]),
    ],
    ids=["Gemini", "LangChain"],
)
@pytest.mark.any_store
def test_the_user_speaks_first_where_the_api_wants_that(chat, step, when_it_does_not_fit):
    chat.extend([said("Find it."), *step, *step])
    found = [chat.context(budget, count_tokens=lambda message: 1) for budget in (2, 3, 4, 5)]
    assert [each.seqs for each in found] == [when_it_does_not_fit, [1, 4, 5], [1, 4, 5], [1, 2, 3, 4, 5]]
    assert [1 in each.unmet for each in found] == [True, False, False, False]


@pytest.mark.any_store
def test_the_system_prompt_inside_a_pydantic_ai_request_is_kept(chat):
    parts = [{"part_kind": kind, "content": "text"} for kind in ("system-prompt", "user-prompt")]
    chat.extend([{"kind": "request", "parts": parts}, *[{"kind": "request", "parts": parts[1:]}] * 3])
    assert chat.context(2, count_tokens=lambda message: 1).seqs == [1, 4]


@pytest.mark.parametrize(
    ("message", "summary"),
    [
        ({"role": "user", "content": [{"type": "text", "text": "a"}]}, {"role": "system", "content": "s"}),
        ({"role": "model", "parts": [{"text": "a"}]}, {"role": "user", "parts": [{"text": "s"}]}),
        ({"role": "assistant", "content": [{"text": "a"}]}, {"role": "user", "content": [{"text": "s"}]}),
        ({"type": "human", "data": {"content": "a"}}, {"type": "system", "data": {"content": "s"}}),
        (
            {"kind": "response", "parts": [{"part_kind": "text", "content": "a"}]},
            {"kind": "request", "parts": [{"part_kind": "system-prompt", "content": "s"}]},
        ),
    ],
)
def test_a_summary_that_is_given_as_text_takes_the_conversations_shape(message, summary):
    with deedlog.open(":memory:") as mem:
        chat = mem.conversation("c")
        chat.summarize("s", last=chat.append(message).seq)
        assert chat.context(1000).messages[0] == summary
