import json

import pytest

from tests.transcripts.samples import claude_ai, texts

pytestmark = pytest.mark.any_store

NO_PARENT = "00000000-0000-4000-8000-000000000000"


def export(*said):
    return json.dumps([{"uuid": "c", "name": "Tides", "chat_messages": said}])


def test_an_older_export_has_only_text_and_goes_by_position(import_text, mem):
    first = {"uuid": "a", "sender": "human", "text": "When?", "created_at": "2024-05-01T10:00:00.000000Z"}
    import_text(export(first, {"uuid": "b", "sender": "assistant", "text": "At six."}))
    chat = mem.conversation("c")
    assert chat.messages() == [{"role": "user", "content": "When?"}, {"role": "assistant", "content": "At six."}]
    assert (chat.metadata()["title"], chat.state().started_at.year) == ("Tides", 2024)
    assert chat.timeline()[0].body.metadata == first


def test_an_edit_is_a_fork(import_text, mem):
    said = [claude_ai(id, parent_message_uuid=parent) for id, parent in zip("abcd", [NO_PARENT, *"aac"], strict=True)]
    assert (import_text(export(*said)).warnings, import_text(export(*said)).added) == ([], 0)
    assert list(texts(mem).values()) == [["a", "c", "d"], ["a", "b"]]


def test_calls_are_paired_with_their_results_and_pasted_text_is_kept(import_text, mem):
    blocks = [
        {"type": "thinking", "thinking": "Hmm"},
        {"type": "text", "text": "Looking."},
        {"type": "tool_use", "name": "search", "input": {"query": "tide"}},
        {"type": "tool_result", "name": "search", "content": [{"type": "text", "text": "06:10"}]},
        {"type": "text", "text": "At six."},
    ]
    pasted = claude_ai("a", text="", content=[], attachments=[{"extracted_content": "A table"}])
    content = export(pasted, claude_ai("b", "assistant", content=blocks), claude_ai("c", parent_message_uuid="b"))
    assert (import_text(content).added, import_text(content).added) == (5, 0)
    assert texts(mem) == {"c": ["A table", "Looking.", "06:10", "At six.", "c"]}
    _, call, result, *_ = mem.conversation("c").messages()
    assert call["tool_calls"][0]["function"] == {"name": "search", "arguments": '{"query": "tide"}'}
    assert result["tool_call_id"] == call["tool_calls"][0]["id"]
