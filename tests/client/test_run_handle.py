import asyncio
from datetime import timedelta

import pytest

import deedlog
from deedlog.client import Client, NotAuthenticated, run_handle, transport
from tests.support.processes import die, until_killed
from tests.support.service import ServerProcess
from tests.support.world import KEY, ask, raises, said, time_out


def lose_answers(monkeypatch, *numbers):
    """Those requests reach the server, and their answers are lost on the way back."""
    exchange, sent = transport._exchange, []

    def losing(*arguments):
        answer = exchange(*arguments)
        sent.append(arguments[2])
        if len(sent) in numbers:
            raise transport._Unreachable(ConnectionResetError(), was_sent=True)
        return answer

    monkeypatch.setattr(transport, "_exchange", losing)
    return sent


def test_whichever_answer_is_lost_the_effect_happens_once(served, billing, monkeypatch):
    client, refund = served.client(served.admin), billing.refund(approval=True)
    for order in range(1, 12):
        with monkeypatch.context() as patch:
            sent, run = lose_answers(patch, order), client.run(f"r{order}")
            client.conversation("c").append(said(str(order)))
            client.approve(ask(run, refund, order=order))
            assert run.call(refund, order=order, cents=4800)["order"] == order
            run.complete()
    assert len(sent) < order  # So every request has had its turn.
    assert [each["order"] for each in billing.payments] == list(range(1, 12))
    assert client.conversation("c").messages() == [said(str(order)) for order in range(1, 12)]


def test_refusals_are_the_same_errors_as_in_process(served, billing, clock):
    client, refund = served.client(served.admin), billing.refund()
    run = client.run("r")
    billing.before = raises(deedlog.NotPerformed("declined"))
    with pytest.raises(deedlog.NotPerformed):
        run.call(refund, order=1842, cents=4800)
    time_out(run, refund, billing, "before")
    with pytest.raises(deedlog.OutcomeUnknown) as unknown:
        run.call(refund, order=1842, cents=4800)
    assert (unknown.value.key, unknown.value.retry_after) == (KEY, timedelta(seconds=30))
    clock.advance(seconds=30)
    assert run.call(refund, order=1842, cents=4800)["id"] == "re_1"
    guarded = billing.refund(approval=True)
    client.deny(ask(run, guarded, order=2), reason="no")
    with pytest.raises(deedlog.Denied) as denied:
        run.call(guarded, order=2, cents=4800)
    assert (denied.value.by, denied.value.reason) == ("operator", "no")
    billing.is_down = True
    with pytest.raises(deedlog.ProviderUnavailable, match="billing is down"):
        run.call(refund, order=3, cents=1)
    assert billing.paid == [4800]


def test_a_cancelled_call_may_still_pay_and_so_is_not_tried_again(served, billing, clock):
    run, refund = served.client(served.admin).run("r"), billing.refund()
    billing.before = raises(asyncio.CancelledError())
    with pytest.raises(asyncio.CancelledError):
        run.call(refund, order=1842, cents=4800)
    clock.advance(hours=1)
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(refund, order=1842, cents=4800)
    assert billing.paid == []


def test_a_lookup_that_is_always_too_slow_is_not_asked_for_ever(served, billing, clock, monkeypatch):
    monkeypatch.setattr(run_handle, "LOOKUP_LIFETIME", timedelta(0))
    refund = billing.refund(billing.provider(lookup=lambda _: clock.advance(minutes=2)))
    with pytest.raises(deedlog.ProviderUnavailable, match="too old"):
        served.client(served.admin).run("r").call(refund, order=1842, cents=4800)


@pytest.mark.slow
def test_an_agent_that_is_killed_just_after_paying_refunds_once(store, billing, tmp_path):
    with ServerProcess(store, tmp_path / "log") as server:
        client, refund = server.client(server.sign_in.partition("=")[2]), billing.refund()
        assert client.head == 1  # The child inherits an open connection, and must not use it.

        def work():
            billing.after = die
            client.run("r").call(refund, order=1842, cents=4800)

        until_killed(work)
        assert client.run("r").call(refund, order=1842, cents=4800)["id"] == "re_1"
        assert billing.paid == [4800]


@pytest.mark.slow
def test_a_server_that_is_killed_between_the_go_ahead_and_the_report_loses_nothing(store, billing, tmp_path):
    with ServerProcess(store, tmp_path / "log") as server:
        run = server.client(server.sign_in.partition("=")[2]).run("r")
        billing.after, refund = lambda: (server.kill(), server.start()), billing.refund(billing.provider(lookup=None))
        assert [run.call(refund, order=1842, cents=4800)["id"] for _ in range(2)] == ["re_1"] * 2
        assert ([each.status for each in run.effects()], billing.paid) == (["succeeded"], [4800])


def test_it_says_whether_anything_may_have_been_written(serve, tmp_path, monkeypatch):
    served = serve(tmp_path / "desk")
    chat = served.client(served.admin, retry_for=timedelta(0)).conversation("c")
    with pytest.raises(deedlog.InvalidInput, match="NaN"):
        chat.append({"n": float("nan")})
    with pytest.raises(NotAuthenticated):
        served.client("wrong").identity()
    with monkeypatch.context() as patch, pytest.raises(deedlog.CommitUnknown):
        lose_answers(patch, 1)
        chat.append(said("x"))
    served.close()
    with pytest.raises(deedlog.StoreUnavailable, match="Nothing was written"):
        chat.append(said("y"))
    for url in ("localhost:8470", "http://me:hunter2@localhost", "http://[", None):
        with pytest.raises(deedlog.InvalidInput) as refused:
            Client(url, "token")
        assert "hunter2" not in str(refused.value)


def test_it_waits_when_it_is_told_to_slow_down(serve, tmp_path):
    served = serve(tmp_path / "desk", requests_per_second=10)
    chat = served.client(served.admin).conversation("c")
    assert [chat.append(said("x")).version for _ in range(25)] == list(range(1, 26))
