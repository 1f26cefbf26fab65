import json
from datetime import UTC, datetime

import pytest

from tests.transcripts.samples import chatgpt, node, texts

pytestmark = pytest.mark.any_store


def test_the_current_branch_keeps_the_id_and_times_and_fields_are_kept(import_text, mem):
    nodes = node("a", "root", create_time=1_700_000_000.5, novel=1), node("b", "a"), node("c", "a")
    import_text(json.dumps([chatgpt("x", "b", *nodes, title="Refund")]))
    assert list(texts(mem).values()) == [["a", "b"], ["a", "c"]]
    assert [each.parent for each in mem.conversations()] == [None, "x"]
    first = mem.conversation("x").timeline()[0].body
    assert (first.time, first.metadata["message"]["novel"]) == (datetime(2023, 11, 14, 22, 13, 20, 500000, UTC), 1)
    assert mem.conversation("x").metadata()["title"] == "Refund"


def test_tool_calls_and_content_without_parts(import_text, mem):
    picture = {"content_type": "multimodal_text", "parts": [{"asset_pointer": "file-1"}, "What is it?"]}
    nodes = [
        node("a", "root", content=picture),
        node("b", "a", "assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Hmm"}]}),
        node("c", "b", "assistant", recipient="python", content={"content_type": "code", "text": "1 + 1"}),
        node("d", "c", "tool", content={"content_type": "execution_output", "text": "2"}),
    ]
    import_text(json.dumps([chatgpt("x", None, *nodes)]))
    stored = mem.conversation("x")
    assert texts(mem) == {"x": ["What is it?", "Hmm", "", "2"]}
    assert stored.messages()[2]["tool_calls"][0]["function"] == {"name": "python", "arguments": "1 + 1"}
    assert stored.messages()[3]["tool_call_id"] == "c"
    assert stored.timeline()[0].body.metadata["message"]["content"] == picture


def test_what_is_not_to_be_remembered_is_left_out_and_reported(import_text, mem):
    report = import_text(json.dumps([chatgpt("x", "a", node("a", "root"), title="Private", is_do_not_remember=True)]))
    assert (mem.head, report.problems, report.withheld_count) == (0, [], 1)
    assert "Private" not in report.withheld[0].problem


@pytest.mark.slow
def test_a_chain_too_long_for_recursion(import_text, mem):
    nodes = [node(str(number), str(number - 1) if number else "root") for number in reversed(range(2500))]
    import_text(json.dumps([chatgpt("x", "2499", *nodes)]))
    assert texts(mem) == {"x": list(map(str, range(2500)))}


def test_a_chain_of_results_answers_one_call(import_text, mem):
    nodes = node("a", "root", "assistant", recipient="browser"), node("b", "a", "tool"), node("c", "b", "tool")
    import_text(json.dumps([chatgpt("x", "c", *reversed(nodes))]))
    assert [each.get("tool_call_id") for each in mem.conversation("x").messages()] == [None, "a", "a"]
