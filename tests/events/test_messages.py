import pytest
from hypothesis import given
from hypothesis import strategies as st

from deedlog.events import messages
from tests.events.test_values import json_values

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


@pytest.mark.slow
@given(st.dictionaries(st.sampled_from(["role", "type", "content", "tool_calls", "call_id", "output"]), json_values))
def test_no_shape_makes_reading_fail(message):
    assert isinstance(messages.role(message) + messages.text(message), str)
    assert messages.uses_tools(message) == bool(messages.calls(message) or messages.answered_ids(message))
