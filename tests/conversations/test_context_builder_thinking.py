import pytest

from deedlog.conversations import context_builder
from tests.support.model_apis import Claude
from tests.support.world import said

pytestmark = pytest.mark.any_store

TEXT = {"type": "text", "text": "Done."}
SIGNED = {"type": "thinking", "thinking": "The parcel is late.", "signature": "c2ln"}


@pytest.fixture
def chat(mem):
    chat = mem.conversation("c")
    chat.extend([said("Be brief.", "system"), said("Where is order 1842? " * 20), said("It was a gift.")])
    return chat


def answer(chat, claude, budget=9999, thought="The parcel is late."):
    """One request, and the user's next message. Gives the reply's number."""
    reply = chat.append(said([claude.think(chat.context(budget).messages, thought), TEXT], "assistant"))
    chat.append(said("Thanks."))
    return reply.seq


def with_thinking(chat, claude, budget=9999):
    found = chat.context(budget)
    claude.check(found.messages)
    assert chat.supplied(found.seq).messages == found.messages
    return [seq for seq, message in zip(found.seqs, found.messages, strict=True) if "signed-" in str(message)]


CHANGES = {
    "summary": lambda mem, chat: chat.summarize("They asked.", last=2),
    "pin": lambda mem, chat: chat.pin(3),
    "erasure": lambda mem, chat: mem.forget(seq=2),
    "system message": lambda mem, chat: chat.append(said("Be kind.", "system")),
}


@pytest.mark.parametrize("change", CHANGES.values(), ids=CHANGES)
def test_a_change_takes_out_earlier_thinking_and_later_thinking_is_kept(mem, chat, change):
    claude = Claude()
    before = [answer(chat, claude), answer(chat, claude)]
    assert with_thinking(chat, claude) == before
    change(mem, chat)
    assert (with_thinking(chat, claude), chat.context(9999).without_thinking) == ([], before)
    after = [answer(chat, claude), answer(chat, claude)]
    assert with_thinking(chat, claude) == with_thinking(chat.fork("f"), claude) == after
    assert str(chat.messages()).count("signed-") == 4


def test_thinking_is_kept_only_behind_the_window_that_it_came_from(mem, chat):
    claude = Claude()
    reply = answer(chat, claude, budget=100)
    assert (with_thinking(chat, claude, 100), with_thinking(chat, claude)) == ([reply], [])
    assert (mem.why("parcel is late").rule, mem.why("done").verdict, mem.why(reply).verdict) == (
        "thinking",
        "had_it",
        "had_it",
    )


def test_two_budgets_for_one_turn_leave_the_prefix_unknown(chat):
    claude, sent = Claude(), chat.context(100)
    chat.context(9999)
    chat.append(said([claude.think(sent.messages), TEXT], "assistant"))
    assert with_thinking(chat, claude) == []


def test_thinking_that_does_not_fit_keeps_no_message_out(chat):
    claude = Claude()
    answer(chat, claude, thought="Hm. " * 2000)
    assert (len(chat.context(300).messages), with_thinking(chat, claude, 300)) == (5, [])


def test_a_secret_that_was_masked_after_the_model_saw_it_changes_the_prefix(chat):
    claude, secret = Claude(), said("password=hunter2hunter2")
    chat.extend([secret, said([claude.think([*chat.messages(), secret]), TEXT], "assistant")])
    assert with_thinking(chat, claude) == []
    reply = answer(chat, claude)  # This time it is sent the mask.
    assert with_thinking(chat, claude) == [reply]


def test_a_pinned_reply_finds_its_record_without_reading_all_the_others(chat, monkeypatch):
    monkeypatch.setattr(context_builder, "_PAGE", 2)
    claude = Claude()
    first = answer(chat, claude, budget=100)
    for _ in range(30):
        chat.append(said("More. " * 80))
        chat.context(100)
    chat.append(said("Last."))
    for seq in (3, first):
        chat.pin(seq)
    assert with_thinking(chat, claude, 100) == [first]


def langchain(*blocks):
    return {"type": "ai", "data": {"content": list(blocks)}}


def pydantic_ai(provider):
    parts = [{"part_kind": "thinking", "content": "Hm.", "signature": "c2ln", "provider_name": provider}] * bool(
        provider
    )
    return {"kind": "response", "parts": [*parts, {"part_kind": "text", "content": "Done."}]}


def pi(api, *blocks):
    return said([*blocks, TEXT], "assistant") | {"api": api}


PI_THINKING = {"type": "thinking", "thinking": "Hm.", "thinkingSignature": "c2ln"}
DONE = said("Done.", "assistant")


@pytest.mark.parametrize(
    ("stored", "sent"),
    [
        (said([SIGNED, {"type": "redacted_thinking", "data": "eA=="}, TEXT], "assistant"), said([TEXT], "assistant")),
        (langchain(SIGNED, TEXT), langchain(TEXT)),
        (langchain({"type": "reasoning", "reasoning": "Hm.", "extras": {"signature": "c2ln"}}, TEXT), langchain(TEXT)),
        (pydantic_ai("anthropic"), pydantic_ai(None)),
        (pydantic_ai("openai"), pydantic_ai("openai")),
        (pi("anthropic-messages", PI_THINKING), pi("anthropic-messages")),
        (pi("openai-responses", PI_THINKING), pi("openai-responses", PI_THINKING)),
        (DONE | {"thinking_blocks": [SIGNED]}, DONE | {"thinking_blocks": []}),
        (
            DONE | {"reasoning_details": [{"format": "anthropic-claude-v1", "signature": "c2ln"}]},
            DONE | {"reasoning_details": []},
        ),
        (
            said([{"reasoningContent": {"reasoningText": {"signature": "c2ln"}}}, {"text": "Done."}], "assistant"),
            said([{"text": "Done."}], "assistant"),
        ),
    ],
)
def test_claudes_thinking_is_known_in_every_shape_and_no_other_is_touched(chat, stored, sent):
    chat.append(stored)
    assert chat.context(9999).messages[-1] == stored
    assert chat.context(100).messages[-2:] == [said("It was a gift."), sent]


def test_a_block_whose_stream_broke_before_its_signature_is_never_sent(chat):
    chat.append(said([SIGNED | {"signature": ""}, TEXT], "assistant"))
    assert chat.context(9999).messages[-1]["content"] == [TEXT]
