"""Webhooks, Slack and mail, through their real libraries, to receivers on loopback."""

import pytest
from apprise.plugins.slack import NotifySlack

import deedlog
from deedlog.notifications import Apprise, Notifier, Webhook
from tests.support.receivers import SECRET, Endpoint, mailbox
from tests.support.world import ask

HOSTILE = "<!channel> <a href=x>*Pay*</a> <https://pay.example.com|here>"
SLACK = "slack://T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ/#refunds"


@pytest.fixture
def send(billing):
    def once(destination):
        with deedlog.open(":memory:") as mem:
            ask(mem.run("r"), billing.refund(approval=True), order=HOSTILE)
            return Notifier(mem, [destination], reconcile_every=None).run_once()

    return once


@pytest.fixture
def slack(endpoint, monkeypatch):
    monkeypatch.setattr(NotifySlack, "webhook_url", endpoint.url)
    return SLACK


@pytest.mark.parametrize("options", ["", "?format=markdown", "?blocks=yes"])
def test_a_users_text_stays_text_in_slack(send, endpoint, slack, options):
    assert send(Apprise(slack + options))
    [message] = endpoint.accepted
    text = str(message["attachments"])
    assert ("<!channel>" in text, "&lt;" in text, "https://pay" in text) == (False, True, False)
    assert "http://127.0.0.1:8470/inbox/approvals/ap-" in text.replace("\\", "")


def test_a_users_text_stays_text_in_mail(send):
    with mailbox() as (url, mails):
        assert send(Apprise(url))
    [mail] = mails
    parts = {part.get_content_type(): part.get_content() for part in mail.walk() if not part.is_multipart()}
    assert (mail["subject"], mail["to"]) == ("An approval waits", "leads@example.com")
    assert "<a href=x>" in parts["text/plain"] and "<a href=x>" not in parts.get("text/html", "")
    assert "/inbox/approvals/ap-" in parts["text/plain"]


@pytest.mark.parametrize("way", ["webhook", "slack"])
def test_a_redirect_is_not_followed_and_is_a_failure(send, endpoint, slack, way):
    with Endpoint() as elsewhere:
        endpoint.answer, endpoint.location = lambda body: 307, elsewhere.url
        assert not send(Webhook(endpoint.url, SECRET) if way == "webhook" else Apprise(slack))
    assert (len(endpoint.requests), elsewhere.requests) == (1, [])


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Webhook("ftp://127.0.0.1/t0ken", SECRET), "http://"),
        (lambda: Webhook("http://127.0.0.1:99999/t0ken", SECRET), "http://"),
        (lambda: Webhook("http://127.0.0.1/", "t0ken"), "at least 24 bytes"),
        (lambda: Apprise("nothing://t0ken"), "Apprise"),
    ],
)
def test_a_bad_address_or_secret_is_refused_without_being_shown(make, words, caplog):
    with pytest.raises(deedlog.InvalidInput, match=words) as refusal:
        make()
    assert "t0ken" not in str(refusal.value) + caplog.text
