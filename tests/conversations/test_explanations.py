import json

import pytest

import deedlog
from tests.support.world import KEY, ask, said, time_out

pytestmark = pytest.mark.any_store


def verdict(explanation):
    return explanation.verdict, explanation.rule, explanation.events


def one_each(message):
    return 1


@pytest.fixture
def chat(mem):
    mem.conversation("c").extend([said("I am allergic to  Nuts"), said("Noted", "assistant"), said("Order lunch")])
    return mem.conversation("c")


def test_never_stored(mem, chat):
    reply = chat.stream("r")
    reply.write("shellfish too")
    reply.cancel()
    assert mem.why("gluten").verdict == mem.why(99).verdict == mem.why(key="nope").verdict == "never_stored"
    assert "which is cancelled" in mem.why("shellfish").message


def test_without_a_recorded_context_it_is_unknown(mem, chat):
    assert verdict(mem.why(1)) == ("unknown", None, (1,))


def test_the_model_had_it_and_then_the_budget_left_it_out(mem, chat):
    roomy, tight = chat.context(999).seq, chat.context(2, count_tokens=one_each).seq
    assert verdict(mem.why("allergic to nuts")) == ("left_out", "budget", (1, tight))
    assert verdict(mem.why(1, context=roomy)) == verdict(mem.at(roomy).why(1)) == ("had_it", None, (1, roomy))


def test_the_other_rules_that_leave_a_message_out(mem, chat):
    orphan = chat.append({"role": "tool", "tool_call_id": "gone", "content": "found"}).seq
    summary, recorded = chat.summarize("...", last=2).seq, chat.context(999).seq
    later = chat.append(said("one more thing")).seq
    mem.conversation("other").append(said("hi"))
    assert verdict(mem.why(1)) == ("left_out", "summarized", (1, summary, recorded))
    assert [mem.why(orphan).rule, mem.why(later).rule] == ["orphan", "later"]
    assert mem.why("nuts", conversation="other").rule == "other_conversation"


def test_a_run_or_a_fork_went_on_from_before_it(mem, chat):
    run = mem.run("r", conversation="c")
    saved = run.checkpoint({"turn": 1})
    forgotten = chat.append(said("No onions")).seq
    chat.context(999)
    assert run.resume() == {"turn": 1}
    assert verdict(mem.why("onions")) == ("resumed_before", None, (saved, forgotten, mem.head))
    chat.context(999)
    assert mem.why("onions").verdict == "had_it"
    chat.fork("f", at=3)
    assert verdict(mem.why("onions", conversation="f")) == ("resumed_before", None, (3, forgotten))


def test_an_effect_that_was_lost_or_doubled(mem, billing, clock):
    def why():
        return mem.why(key=KEY, providers=[billing.provider()])

    time_out(mem.run("r"), billing.refund(), billing, "after")
    assert (mem.why(key=KEY).verdict, why().verdict) == ("unknown", "effect_lost")
    mem.run("r").call(billing.refund(), order=1842, cents=4800)
    billing.pay(KEY)
    assert (why().verdict, len(why().receipts)) == ("effect_doubled", 2)
    billing.path.write_text("")
    clock.advance(hours=1)
    assert why().verdict == "effect_lost"
    billing.is_down = True
    assert why().verdict == "unknown"


def test_whether_the_model_was_told_of_an_effect(mem, chat, billing):
    run, refund = mem.run("r", conversation="c"), billing.refund(approval=True)
    chat.append({"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "refund"}}]})
    mem.approve(ask(run, refund), by="reviewer")
    assert mem.why(key=KEY).verdict == "not_performed"
    run.call(refund, order=1842, cents=4800)
    assert mem.why(key=KEY).verdict == "never_stored"
    chat.append({"role": "tool", "tool_call_id": "1", "content": "done"})
    chat.context(999)
    assert mem.why(key=KEY).verdict == "had_it"
    chat.append(said("and now?"))
    chat.context(1, count_tokens=one_each)
    assert mem.why(key=KEY).rule == "budget"


def test_a_question_that_makes_no_sense_is_refused(mem, chat):
    chat.close()
    for wrong in (
        mem.why,
        lambda: mem.why(" "),
        lambda: mem.why(4),
        lambda: mem.why(1, context=2),
        lambda: mem.why(1, conversation="x"),
    ):
        pytest.raises(deedlog.DeedlogError, wrong)


def test_a_repeat_after_the_context_is_not_what_was_forgotten(mem, chat):
    chat.context(1, count_tokens=one_each)
    chat.append(said("I said that I am allergic to nuts"))
    assert verdict(mem.why("allergic to nuts")) == ("left_out", "budget", (1, 4))


def test_words_are_found_in_summaries_arguments_and_thinking(mem, chat):
    call = {"id": "1", "function": {"name": "book", "arguments": json.dumps({"to": "Zürich"})}}
    chat.append({"role": "assistant", "content": [{"type": "thinking", "thinking": "risky"}], "tool_calls": [call]})
    chat.append({"role": "tool", "tool_call_id": "1"})
    chat.summarize("Allergic to nuts; wants a vegan lunch", last=2)
    chat.context(999)
    assert {mem.why(words).verdict for words in ("zürich", "risky", "vegan", "allergic to nuts")} == {"had_it"}


def test_another_effects_result_does_not_count_as_this_ones(mem, chat, billing):
    mem.run("r", conversation="c").call(billing.refund(key="order-{order}"), order=1, cents=1)
    call = {"id": "1", "function": {"name": "refund", "arguments": '{"order": 12}'}}
    chat.extend([{"role": "assistant", "tool_calls": [call]}, said("order-12 is done", "tool") | {"tool_call_id": "1"}])
    chat.context(999)
    assert mem.why(key="order-1").verdict == "never_stored"
