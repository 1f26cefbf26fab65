import json

import pytest

from tests.transcripts.samples import said, turn

TURNS = [turn("system", "Be brief"), turn("human", "Hi"), turn("gpt", "Hello") | {"weight": 0}, turn("gpt", None)]


@pytest.mark.parametrize("content", [[{"id": "c", "conversations": TURNS}], {"items": TURNS}, TURNS])
def test_turns_become_chat_messages(bring, mem, content):
    assert (bring(json.dumps(content)).added, bring(json.dumps(content)).added) == (4, 0)
    (only,) = mem.conversations()
    expected = [said("Be brief", "system"), said("Hi"), said("Hello", "assistant") | {"weight": 0}]
    assert mem.conversation(only.id).messages() == [*expected, said("", "assistant")]


def test_a_result_answers_the_call_before_it_or_is_no_result(bring, mem):
    call = turn("function_call", '{"name": "find", "arguments": {"order": 7}}')
    bring(json.dumps({"id": "c", "conversations": [call, turn("observation", "Sent"), turn("tool", "Late")]}))
    called, result, other = mem.conversation("c").messages()
    assert called["tool_calls"][0]["function"] == {"name": "find", "arguments": '{"order": 7}'}
    assert result == said("Sent", "tool") | {"tool_call_id": called["tool_calls"][0]["id"]}
    assert other == said("Late") | {"name": "tool"}
