import anthropic
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
    messages_to_dict,
)
from openai.types.chat import ChatCompletion, ChatCompletionMessage
from openai.types.responses import ParsedResponseFunctionToolCall
from pydantic_ai import messages as pai

import deedlog
from deedlog.events import messages
from deedlog.events.message_types import BLOCKS, FIELDS, ITEMS
from tests.events.test_values import json_values
from tests.support.world import said

NAMES = st.sampled_from(
    [
        *FIELDS,
        "role",
        "type",
        "content",
        "tool_calls",
        "call_id",
        "output",
        "parts",
        "part_kind",
        "kind",
        "data",
        "kwargs",
        "id",
        "caller",
    ]
)

PAIRS = [
    (
        {"role": "assistant", "tool_calls": [{"id": "1", "function": {"name": "find", "arguments": "{"}}]},
        {"role": "tool", "tool_call_id": "1", "content": "found"},
    ),
    (
        {"type": "function_call", "id": "x", "call_id": "1", "name": "find", "arguments": "{}"},
        {"type": "function_call_output", "call_id": "1", "output": "found"},
    ),
    (
        {"role": "assistant", "content": [{"type": "tool_use", "id": "1", "name": "find", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", "content": [{"text": "found"}]}]},
    ),
    (
        {"role": "assistant", "content": [{"type": "toolCall", "id": "1", "name": "find", "arguments": {}}]},
        {"role": "toolResult", "toolCallId": "1", "content": [{"type": "text", "text": "found"}]},
    ),
]


@pytest.mark.parametrize(("call", "result"), PAIRS)
def test_calls_and_results_are_read_in_every_shape(call, result):
    assert (messages.role(call), [(each.id, each.name) for each in messages.calls(call)]) == (
        "assistant",
        [("1", "find")],
    )
    assert (messages.role(result), messages.answered_ids(result), messages.text(result)) == ("tool", ["1"], "found")


ARGS = {"order": 1842}
AI = AIMessage("Looking.", tool_calls=[{"id": "1", "name": "find", "args": ARGS}])
LANGCHAIN = [SystemMessage("Be brief."), HumanMessage("Where is it?"), AI, ToolMessage("found", tool_call_id="1")]
PYDANTIC_AI = [
    pai.ModelRequest([pai.SystemPromptPart("Be brief.")]),
    pai.ModelRequest([pai.UserPromptPart(["Where is it?", pai.BinaryImage(b"\xff\xfe", media_type="image/png")])]),
    pai.ModelResponse([pai.ThinkingPart("Hm."), pai.TextPart("Looking."), pai.ToolCallPart("find", ARGS, "1")]),
    pai.ModelRequest([pai.ToolReturnPart("find", "found", "1")]),
]
OPENING = [said("Be brief.", "system"), said("Where is it?")]
CLAUDE = anthropic.types.Message.construct(
    id="msg_1",
    type="message",
    role="assistant",
    usage={"input_tokens": 3, "output_tokens": 4},
    content=[{"type": "text", "text": "Looking."}, {"type": "tool_use", "id": "1", "name": "find", "input": ARGS}],
)
FUNCTION = {"id": "1", "type": "function", "function": {"name": "find", "arguments": '{"order": 1842}'}}


def gemini(call, response):
    return [
        OPENING[0],
        {"parts": [{"text": "Where is it?"}]},
        {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": "Looking."}, call]},
        {"role": "user", "parts": [response]},
    ]


TALKS = {
    "LangChain objects": LANGCHAIN,
    "LangChain dumpd": dumpd(LANGCHAIN),
    "LangChain messages_to_dict": messages_to_dict(LANGCHAIN),
    "LangChain model_dump": [each.model_dump() for each in LANGCHAIN],
    "LangChain chunk": [*OPENING, AIMessageChunk("Looking.", tool_calls=AI.tool_calls), LANGCHAIN[3]],
    "LangChain, the call twice": [
        *OPENING,
        AI.model_copy(update={"content": CLAUDE.to_dict()["content"]}),
        PAIRS[0][1],
    ],
    "LangChain of old": [
        *OPENING,
        {"type": "ai", "data": {"content": "Looking.", "additional_kwargs": {"tool_calls": [FUNCTION]}}},
        LANGCHAIN[3],
    ],
    "Pydantic AI objects": PYDANTIC_AI,
    "Pydantic AI JSON": pai.ModelMessagesTypeAdapter.dump_python(PYDANTIC_AI, mode="json"),
    "anthropic object": [*OPENING, CLAUDE, PAIRS[2][1]],
    "anthropic blocks": [*OPENING, {"role": "assistant", "content": CLAUDE.content}, PAIRS[2][1]],
    "openai object": [
        *OPENING,
        ChatCompletionMessage(role="assistant", content="Looking.", tool_calls=[FUNCTION]),
        PAIRS[0][1],
    ],
    "Gemini REST": gemini(
        {"functionCall": {"name": "find", "args": ARGS}}, {"functionResponse": {"name": "find", "response": "found"}}
    ),
    "Gemini, an id on one side": gemini(
        {"text": None, "function_call": {"id": "9", "name": "find", "args": ARGS}},
        {"function_call": None, "function_response": {"name": "find", "response": "found"}},
    ),
    "Converse": [
        *OPENING,
        said([{"text": "Looking."}, {"toolUse": {"toolUseId": "1", "name": "find", "input": ARGS}}], "assistant"),
        said([{"toolResult": {"toolUseId": "1", "content": [{"text": "found"}]}}]),
    ],
}


@pytest.mark.parametrize("talk", TALKS.values(), ids=TALKS)
def test_one_talk_reads_alike_in_every_shape(talk):
    with deedlog.open(":memory:") as mem:
        chat = mem.conversation("c", user="kim")
        chat.extend(talk)
        assert [(messages.role(each), messages.text(each)) for each in chat.messages()] == [
            ("system", "Be brief."),
            ("user", "Where is it?"),
            ("assistant", "Looking."),
            ("tool", "found"),
        ]
        (call,) = chat.tool_calls()
        assert (call.tool, messages.parsed(call.arguments), call.result_seq) == ("find", ARGS, 4)
        assert mem.recall("looking", user="kim").hits[0].seq == 3


def test_an_object_is_stored_as_its_own_package_takes_it_back(mem):
    def stored(*given):
        chat = mem.conversation(f"c{mem.head}")
        for each in given:
            chat.append(each)
        return chat

    assert pai.ModelMessagesTypeAdapter.validate_python(stored(*PYDANTIC_AI).messages()) == PYDANTIC_AI
    assert convert_to_messages(stored(AI).messages())[0].tool_calls == AI.tool_calls
    (item,) = stored(CLAUDE).page().items
    assert item.message == {"role": "assistant", "content": CLAUDE.to_dict()["content"]}
    assert item.metadata["usage"]["output_tokens"] == 4
    call = {"type": "function_call", "call_id": "1", "name": "find", "arguments": "{}", "async": True}
    assert stored(ParsedResponseFunctionToolCall(**call, parsed_arguments={})).messages() == [call]


def test_an_object_that_is_no_message_is_refused(mem):
    chat = mem.conversation("c")
    with pytest.raises(deedlog.InvalidInput, match=r"ChatCompletion, which is not a message.*choices\[0\].message"):
        chat.append(ChatCompletion.construct(id="1", choices=[]))
    with pytest.raises(deedlog.InvalidInput, match="ToolMessage that has no form as JSON"):
        chat.append(ToolMessage("found", tool_call_id="1", artifact=object()))
    with pytest.raises(deedlog.InvalidInput, match="use append"):
        chat.extend(AI)
    assert chat.messages() == []


@pytest.mark.slow
@given(
    st.recursive(
        st.sampled_from([None, 1, True, "ai", "user", "tool", "constructor", "response", *ITEMS, *BLOCKS]),
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(NAMES, inner, max_size=4),
    ).flatmap(lambda value: st.dictionaries(NAMES, st.just(value) | json_values, max_size=3))
)
def test_no_shape_makes_reading_fail(message):
    assert isinstance(messages.role(message) + messages.text(message) + messages.all_words(message), str)
    assert messages.uses_tools(message) == bool(messages.calls(message) or messages.answered_ids(message))
