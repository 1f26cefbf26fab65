from contextlib import suppress

import pytest

import deedlog
from deedlog.transcripts.exporters import export_markdown, export_openai
from tests.support.races import after_owner_checks
from tests.support.world import said

READS = {
    "messages": lambda chat: chat.messages(),
    "page": lambda chat: chat.page(),
    "metadata": lambda chat: chat.metadata(),
    "tool_calls": lambda chat: chat.tool_calls(),
    "timeline": lambda chat: chat.timeline(),
    "state": lambda chat: chat.state(),
    "tree": lambda chat: chat.tree(),
    "compare": lambda chat: chat.compare("c"),
    "context": lambda chat: chat.context(1000),
    "contexts": lambda chat: chat.contexts(),
    "export_openai": lambda chat: list(export_openai([chat])),
    "export_markdown": lambda chat: list(export_markdown([chat])),
}


@pytest.mark.any_store
@pytest.mark.parametrize("checks_before", [1, 2, 3])
@pytest.mark.parametrize("read", READS)
def test_a_conversation_that_another_user_begins_during_a_read_stays_theirs(mem, monkeypatch, read, checks_before):
    owners = mem.conversation("c", user="okapi")

    def begin():
        call = {"id": "1", "type": "function", "function": {"name": "okapi", "arguments": "{}"}}
        owners.extend([said("okapi"), {"role": "assistant", "tool_calls": [call]}])
        owners.describe({"title": "okapi"})
        owners.context(1000)

    checks = after_owner_checks(monkeypatch, checks_before, begin)
    with suppress(deedlog.WrongUser, deedlog.NotFound):
        assert "okapi" not in repr(READS[read](mem.conversation("c", user="other")))
    assert checks
    assert not [each for each in owners.contexts() if each.body.user == "other" and each.body.ranges]
