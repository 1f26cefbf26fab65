import json
from datetime import datetime

import pytest

from tests.transcripts.samples import mail, texts

pytestmark = pytest.mark.any_store


def test_a_mailbox_arrives_oldest_first_with_equal_mails_apart(import_text, mem):
    report = import_text(
        json.dumps({"mailbox": "inbox", "messages": [mail("3", "b"), 7, mail("2", "a"), mail("1", "a")]})
    )
    assert texts(mem) == {"aipass/@ops": ["Deploy\n\na", "Deploy\n\na", "Deploy\n\nb"]}
    assert report.problems[0].problem.startswith("messages[1]")
    first = mem.conversation("aipass/@ops").timeline()[0].body
    assert (first.time, first.metadata["status"]) == (datetime(2026, 2, 1, 10).astimezone(), "new")


def test_a_mail_that_was_read_and_moved_is_the_same_mail(import_text):
    import_text(json.dumps({"mailbox": "inbox", "messages": [mail("1", "a")]}), "inbox.json")
    report = import_text(json.dumps(mail("1", "a", status="closed"), indent=2), "deleted/1.json")
    assert (report.added, report.already_present, report.problems) == (0, 1, [])


def test_a_time_that_cannot_be_read_is_named(import_text):
    report = import_text(json.dumps(mail("1", "a", timestamp="01/02/2026")))
    assert (report.added, "'01/02/2026'" in report.warnings[0].problem) == (1, True)
