import pytest

from tests.transcripts.samples import codex, lines, response_item, texts

pytestmark = pytest.mark.any_store

HEADER = codex("session_meta", id="s", cwd="/srv")
OLD_HEADER = {"id": "s", "timestamp": "2025-08-01T10:00:00Z", "instructions": None}
CALL = {"type": "function_call", "call_id": "c", "name": "shell", "arguments": "{}"}


def prompt(text, second=0):
    return codex("response_item", second, **response_item(text))


def test_items_are_messages_and_the_events_that_repeat_them_are_notes(import_text, mem):
    event, compacted = codex("event_msg", type="user_message", message="a"), codex("compacted", message="So far")
    content = [HEADER, prompt("a", 1), event, codex("response_item", **CALL), compacted, prompt("a", 1)]
    assert (
        import_text(lines(*content[:3])).added,
        import_text(lines(*content)).added,
        import_text(lines(*content)).added,
    ) == (1, 2, 0)
    chat = mem.conversation("s")
    assert (list(texts(mem)), chat.messages()) == (["s"], [response_item("a"), CALL, response_item("a")])
    assert (chat.metadata()["cwd"], chat.state().started_at.second) == ("/srv", 1)


def test_turns_that_were_rolled_back_are_a_fork(import_text, mem):
    injected = "<environment_context>/srv</environment_context>"
    rollback = codex("event_msg", type="thread_rolled_back", num_turns=2)
    import_text(lines(HEADER, prompt("a"), prompt("b"), prompt(injected), prompt("c"), rollback, prompt("d")))
    assert list(texts(mem).values()) == [["a", "d"], ["a", "b", injected, "c"]]


def test_a_fork_keeps_its_own_id_and_joined_files_stay_apart(import_text, mem):
    import_text(
        lines(codex("session_meta", id="f", forked_from_id="s"), HEADER, prompt("a"), codex("session_meta", id="t"))
    )
    assert texts(mem) == {"f": ["a"], "t": []}


@pytest.mark.parametrize("was_imported", [False, True])
def test_the_older_format_has_bare_items(import_text, mem, was_imported):
    if was_imported:  # The first release took the items, and refused the other lines.
        import_text(lines(response_item("a"), CALL))
    report = import_text(lines(OLD_HEADER, {"record_type": "state"}, response_item("a"), CALL, response_item("b")))
    assert (list(texts(mem).values()), report.problems) == ([["a", "", "b"]], [])
    assert was_imported or list(texts(mem)) == ["s"]


def test_a_rollback_that_cannot_be_read_is_named(import_text):
    report = import_text(lines(HEADER, prompt("a"), codex("event_msg", type="thread_rolled_back", num_turns="one")))
    assert [(each.line, "num_turns" in each.problem) for each in report.problems] == [(3, True)]
