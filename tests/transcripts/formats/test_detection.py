import json

import pytest

from deedlog.transcripts import json_records
from deedlog.transcripts.importer import import_paths
from tests.transcripts.samples import PI_HEADER, chat, chatgpt, claude, lines, node, pi, said, texts

pytestmark = pytest.mark.any_store

FRAGMENTS = {"id": "1", "parent": None, "message": {"fragments": [{"type": "REQUEST", "content": "Hi"}]}}
LOOKALIKES = {
    "a log of logins": [{"type": "session", "id": "s1", "user": "ann"}],
    "a mapping without authors": [{"id": "c", "mapping": {"1": FRAGMENTS}}],
    "a mapping with unknown content": [chatgpt("c", "a", node("a", "root", content={"novel": "Hi"}))],
    "roles with the text elsewhere": [{"role": "user", "message": {"content": "Hi"}}],
    "text beside empty content": [said("") | {"text": "Hi"}],
    "only the instructions can be read": [said("Be brief", "system"), *[{"role": "user", "says": "Hi"}] * 2],
    "an id and messages": [{"id": "c", "messages": [{"speaker": "ann", "says": "Hi"}]}],
    "events with parents": [{"type": "user.message", "id": "a", "parentId": None, "data": {"content": "Hi"}}],
    "a header and unknown lines": [PI_HEADER, {"type": "user/message", "data": "Hi"}],
    "a session with the text elsewhere": [claude("a", None, message={"role": "user", "says": "Hi"})],
    "summaries alone": [{"type": "summary", "summary": "Hi", "leafUuid": "a"}],
    "people": [{"name": "Ann", "role": "admin"}],
    "transfers": [{"from": "0xabc", "value": "10"}],
    "an embedding request": [{"model": "text-embedding-3-small", "input": "Hi"}],
    "a row for tuning": [{"instruction": "Greet", "input": "Hi", "output": "Hello"}],
}


@pytest.mark.parametrize("case", LOOKALIKES)
def test_what_only_resembles_a_format_is_refused_before_a_store_is_opened(tmp_path, case):
    (path := tmp_path / "input.jsonl").write_text(lines(*LOOKALIKES[case]))
    report = import_paths([path], lambda: pytest.fail("opened"))
    assert (report.conversations, bool(report.problems + report.warnings)) == (0, True)


def test_a_message_that_cannot_be_read_is_kept_and_named(import_text):
    picture = said([{"type": "image_url", "image_url": {"url": "x"}}])
    fine = [said("a"), said(""), picture, {"type": "reasoning", "encrypted_content": "x"}]
    assert import_text(json.dumps(fine)).warnings == []
    report = import_text(json.dumps([*fine, {"role": "user", "says": "Hi"}]))
    assert "no text can be read from 1 of its 5 messages; message 5 has the fields role, says" in str(report.warnings)


@pytest.mark.parametrize("start", [[PI_HEADER, pi("a", None)], [said("a")], [chat("a")]])
def test_what_came_before_an_oversized_line_is_stored_and_the_rest_is_called_unread(
    import_text, mem, monkeypatch, start
):
    monkeypatch.setattr(json_records, "MAX_RECORD_CHARS", 300_000)
    report = import_text(lines(*start, said("x" * 1_000_000), said("b")))
    assert (list(texts(mem).values()), report.added, report.unfinished_count) == ([["a"]], 1, 1)
    assert [(each.line, "rest of the file was not read" in each.problem) for each in report.problems] == [
        (len(start) + 1, True)
    ]


def test_a_conversation_that_is_there_twice_counts_once(import_text):
    assert import_text(lines(chat("a", id="c"), chat("a", "b", id="c"))).conversations == 1


@pytest.mark.parametrize("kind", ["user", "message"])
def test_wrapped_messages_that_name_their_sessions_are_kept_apart(import_text, mem, kind):
    import_text(lines(*({"type": kind, "session_id": text[0], "message": said(text)} for text in ("a1", "b1", "a2"))))
    assert texts(mem) == {"a": ["a1", "a2"], "b": ["b1"]}
