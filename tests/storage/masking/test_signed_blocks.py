import dataclasses

import pytest
from langchain_core.messages import AIMessage
from pydantic_ai.messages import CompactionPart, TextPart, ThinkingPart, ToolCallPart

from tests.storage.masking.test_masker import KEY, mask

SIGNATURE = "EpoWCpcWAdHtim9+/Q=="
CALL = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": KEY}}
GOOGLE = {"thought_signature": SIGNATURE}


def standard(provider, block):
    return AIMessage([block], response_metadata={"model_provider": provider}).content_blocks[0]


ANTHROPIC = {"type": "thinking", "thinking": KEY, "signature": SIGNATURE}
BEDROCK = {"type": "reasoning_content", "reasoning_content": {"type": "text", "text": KEY, "signature": SIGNATURE}}
SIGNED = {
    "Anthropic's compaction": {"type": "compaction", "content": KEY, "signature": SIGNATURE},
    "LangChain, Anthropic": standard("anthropic", ANTHROPIC),
    "LangChain, Gemini": standard("google_genai", ANTHROPIC),
    "LangChain, Bedrock": standard("bedrock_converse", BEDROCK),
    "LangChain, Bedrock's own": BEDROCK,
    "LangChain, text": {"type": "text", "text": KEY, "extras": {"signature": SIGNATURE}},
    "LangChain, call": {"type": "tool_call", "args": {"a": KEY}, "extras": {"signature": SIGNATURE}},
    "LangChain, unmapped": {"type": "non_standard", "value": ANTHROPIC},
    "Bedrock": {"reasoningContent": {"reasoningText": {"text": KEY, "signature": SIGNATURE}}},
    "Gemini": {"text": KEY, "thought": True, "thought_signature": SIGNATURE},
    "Gemini, as OpenAI": {"tool_calls": [CALL | {"extra_content": {"google": GOOGLE}}]},
    "LiteLLM, thinking": {"thinking_blocks": [ANTHROPIC]},
    "LiteLLM, call": {"tool_calls": [CALL | {"provider_specific_fields": GOOGLE}]},
    "LiteLLM, call's id": {"tool_calls": [CALL | {"id": f"c1__thought__{SIGNATURE}"}]},
    "OpenRouter": {"type": "reasoning.text", "text": KEY, "signature": SIGNATURE},
    "OpenRouter, encrypted": {"type": "reasoning.encrypted", "data": KEY},
    "Agents SDK, thinking": {"type": "reasoning", "content": [{"text": KEY}], "encrypted_content": "abc\ndef"},
    "Agents SDK, call": {"type": "function_call", "arguments": KEY, "provider_data": GOOGLE},
    "Pydantic AI, thinking": dataclasses.asdict(ThinkingPart(KEY, signature=SIGNATURE, provider_name="anthropic")),
    "Pydantic AI, text": dataclasses.asdict(TextPart(KEY, provider_name="google", provider_details=GOOGLE)),
    "Pydantic AI, call": dataclasses.asdict(ToolCallPart("f", KEY, provider_name="google", provider_details=GOOGLE)),
    "Pydantic AI, compaction": dataclasses.asdict(
        CompactionPart(KEY, provider_name="anthropic", provider_details={"signature": SIGNATURE})
    ),
    "AI SDK": {"type": "reasoning", "text": KEY, "providerMetadata": {"anthropic": {"signature": SIGNATURE}}},
    "AI SDK, options": {"type": "reasoning", "text": KEY, "providerOptions": {"bedrock": {"signature": SIGNATURE}}},
    "AI SDK, call": {"type": "tool-f", "input": KEY, "callProviderMetadata": {"google": {"thoughtSignature": "a"}}},
    "AI SDK, details": {"type": "reasoning", "reasoning": KEY, "details": [{"text": KEY, "signature": SIGNATURE}]},
    "pi": {"type": "thinking", "thinking": KEY, "thinkingSignature": SIGNATURE},
}


@pytest.mark.parametrize("name", SIGNED)
def test_a_signed_block_is_left_and_its_neighbour_is_masked(name):
    assert KEY in str(SIGNED[name])
    masked, _ = mask({"role": "assistant", "content": [SIGNED[name], {"type": "text", "text": KEY}]})
    assert masked["content"] == [SIGNED[name], {"type": "text", "text": "[secret:github-token]"}]


def test_only_the_signed_call_of_a_message_is_left():
    calls = [{"id": id, "name": "f", "args": {"a": KEY}} for id in ("signed", "other")]
    extras = {"__gemini_function_call_thought_signatures__": {"signed": SIGNATURE}}
    masked, _ = mask(AIMessage(KEY, tool_calls=calls, additional_kwargs=extras).model_dump())
    assert [call["args"]["a"] for call in masked["tool_calls"]] == [KEY, "[secret:github-token]"]
    assert masked["content"] == "[secret:github-token]"


@pytest.mark.parametrize(
    "value",
    [
        {"text": KEY, "signature": "Bo"},
        {"type": "text", "text": KEY, "signature": SIGNATURE},
        {"type": "email", "body": KEY, "extras": {"signature": SIGNATURE}},
        {"type": "text", "text": KEY, "extras": {"signature": "Yours, Bo"}},
        {"type": "tool_call", "args": {"key": KEY, "signature": SIGNATURE}},
        {"type": "reasoning", "reasoning": KEY, "extras": {"signature": ""}},
        {"role": "user", "content": KEY, "thoughtSignature": SIGNATURE},
        {"type": ["thinking"], "role": {}, "body": KEY, "signature": SIGNATURE},
        dataclasses.asdict(ThinkingPart(KEY)),
    ],
)
def test_a_field_called_signature_is_not_enough(value):
    assert KEY not in str(mask(value)[0])
