"""What is announced, and that it is announced at least once."""

import os
import signal
import threading
from datetime import timedelta

import pytest

import deedlog
from deedlog.notifications import Notifier, Webhook
from tests.support.processes import FORK, die
from tests.support.receivers import SECRET, Endpoint, wait_until
from tests.support.world import KEY, Stalled, ask, raises, time_out

WAITING, UNKNOWN, FOUND = "approval.waiting", "outcome.unknown", "finding.opened"


def notifier(mem, *endpoints, **options):
    return Notifier(mem, [Webhook(each.url, SECRET) for each in endpoints], **{"reconcile_every": None} | options)


def once(mem, *endpoints, **options):
    """A new notifier each time, as after a restart."""
    return notifier(mem, *endpoints, **options).run_once()


def asking(mem, billing, *orders):
    return [ask(mem.run(f"r-{each}"), billing.refund(approval=True), order=each) for each in orders]


def test_a_waiting_approval_is_announced_once_with_a_link(mem, billing, endpoint):
    [earlier] = asking(mem, billing, 1)
    assert once(mem, endpoint, console_url="https://deeds.example.com/")
    ask(mem.run("r"), billing.refund(approval=True, money=deedlog.Money("cents", "USD")))
    mem.deny(*asking(mem, billing, 2), by="lee")
    head = mem.head
    assert once(mem, endpoint) and once(mem, endpoint)
    assert (endpoint.about(), mem.head) == ([(WAITING, "order-1-refund"), (WAITING, KEY)], head)
    first, second = (each["data"] for each in endpoint.accepted)
    assert first["url"] == f"https://deeds.example.com/inbox/approvals/{earlier}?tenant=default"
    assert second["text"] == "The effect 'order-1842-refund' (refund of 48.00 USD) waits for approval."


def test_an_unknown_outcome_is_announced_once_and_a_call_in_progress_is_not(mem, billing, endpoint):
    with Stalled(mem.run("slow"), billing.refund(key="slow"), billing):
        once(mem, endpoint)
    time_out(mem.run("r"), billing.refund(), billing, "before")
    for _ in range(2):
        once(mem, endpoint, against=[billing.provider()], reconcile_every=timedelta(microseconds=1))
    assert endpoint.about() == [(UNKNOWN, KEY)]


def test_a_caller_that_is_killed_is_announced_although_it_recorded_nothing(store, billing, endpoint):
    def pay():
        billing.after = die
        deedlog.open(store).run("r").call(billing.refund(), order=1842, cents=4800)

    with deedlog.open(store) as mem:
        once(mem, endpoint)
        (process := FORK.Process(target=pay)).start()
        process.join()
        once(mem, endpoint)
    assert endpoint.about() == [(UNKNOWN, KEY)]


def test_a_finding_is_announced_once_for_its_cause_and_again_if_it_comes_back(mem, billing, endpoint, clock):
    def check():
        clock.advance(minutes=31)
        once(mem, endpoint, against=[billing.provider()], reconcile_every=timedelta(minutes=5))

    asking(mem, billing, 1)
    mem.approve(mem.approvals()[0].id, by="lee")
    for billing.is_down in (False, True, True, False, True):
        check()
    kinds = ["approved_not_performed", "provider_unchecked", "provider_unchecked"]
    assert (endpoint.about("kind"), len({each["id"] for each in endpoint.accepted})) == ([(FOUND, k) for k in kinds], 3)
    assert endpoint.accepted[0]["data"]["url"].endswith(
        f"/findings/{mem.last_report().findings[1].cause}?tenant=default"
    )


def test_an_endpoint_that_is_down_gets_everything_later_and_an_erasure_is_respected(mem, billing, endpoint, caplog):
    endpoint.answer = lambda body: 503
    mem.conversation("c", user="kim").append({"role": "user", "content": "Hi"})
    ask(mem.run("r", conversation="c"), billing.refund(approval=True), order="okapi")
    asking(mem, billing, 1, 2, 3)
    assert not once(mem, endpoint)
    assert (len(endpoint.requests), "status 503" in caplog.text, "t0ken" in caplog.text) == (2, True, False)
    mem.forget(user="kim")
    endpoint.answer = lambda body: 200
    assert once(mem, endpoint)
    assert sorted(key for _, key in endpoint.about()) == [f"order-{each}-refund" for each in (1, 2, 3)]
    assert endpoint.requests[1]["id"] in {each["id"] for each in endpoint.accepted}


def test_a_message_that_is_always_refused_does_not_hold_up_the_rest(mem, billing, endpoint):
    endpoint.answer = lambda body: 400 if body["data"]["key"] == "order-1-refund" else 200
    asking(mem, billing, 1, 2)
    assert (once(mem, endpoint), endpoint.about()) == (False, [(WAITING, "order-2-refund")])


def test_a_sender_that_is_killed_in_a_request_is_followed_at_once_and_is_not_raced_before(store, billing, endpoint):
    with deedlog.open(store) as mem:
        asking(mem, billing, 1, 2)
        entered, go_on = threading.Event(), threading.Event()
        endpoint.answer = lambda body: (entered.set(), go_on.wait(30), 500)[-1]
        (process := FORK.Process(target=lambda: once(deedlog.open(store), endpoint))).start()
        assert entered.wait(30)
        endpoint.answer = lambda body: 200
        once(mem, endpoint)
        assert len(endpoint.requests) == 1
        os.kill(process.pid, signal.SIGKILL)
        process.join()
        go_on.set()
        once(mem, endpoint)
    assert endpoint.about() == [(WAITING, "order-1-refund"), (WAITING, "order-2-refund")]
    assert endpoint.requests[0]["id"] == endpoint.accepted[0]["id"]


def test_after_a_restore_a_new_event_at_an_old_offset_is_announced(store, billing, endpoint, tmp_path):
    with deedlog.open(store) as mem:
        asking(mem, billing, 1)
        mem.backup(tmp_path / "backup")
        asking(mem, billing, 2, 3)
        once(mem, endpoint)
    deedlog.restore(tmp_path / "backup", store, replace=True)
    with deedlog.open(store) as mem:
        asking(mem, billing, 4)
        once(mem, endpoint)
    assert [key.split("-")[1] for _, key in endpoint.about()] == list("12314")
    assert endpoint.accepted[0]["id"] == endpoint.accepted[3]["id"]


def test_running_notifiers_share_the_work_and_an_address_that_hangs_holds_up_no_other(store, billing, endpoint):
    released = threading.Event()
    with Endpoint() as dead, deedlog.open(store) as mem, deedlog.open(store) as other:
        dead.answer = lambda body: released.wait(30) and 200
        with notifier(mem, dead, endpoint), notifier(other, dead, endpoint):
            asking(mem, billing, *range(10))
            wait_until(lambda: len(endpoint.accepted) >= 10 and dead.requests)
            assert dead.accepted == []
            released.set()
            wait_until(lambda: len(dead.accepted) >= 10)
    assert sorted(endpoint.about()) == sorted(dead.about()) == [(WAITING, f"order-{n}-refund") for n in range(10)]


def test_no_secret_is_sent_even_if_the_store_keeps_them(tmp_path, billing, endpoint):
    token = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
    down = billing.provider(listing=lambda since: raises(OSError(f"https://kim:{token}@billing.example.com"))())
    with deedlog.open(tmp_path / "desk", secrets="off") as mem:
        time_out(mem.run("r"), billing.refund(key=f"pay/{token}"), billing, "before")
        ask(mem.run("r"), billing.refund(approval=True), cents=token)
        once(mem, endpoint, against=[down], reconcile_every=timedelta(minutes=5))
    assert [each["type"] for each in endpoint.accepted] == [UNKNOWN, WAITING, FOUND]
    assert token not in repr(endpoint.accepted)


@pytest.mark.parametrize(
    "url", ["deeds.example.com", "https://kim:pw@deeds.example.com", "https://a/?token=1", "http://["]
)
def test_a_console_address_that_is_no_plain_url_is_refused(url):
    with deedlog.open(":memory:") as mem, pytest.raises(deedlog.InvalidInput, match="console's address"):
        Notifier(mem, [], console_url=url)
