"""Against a mock on loopback that follows the IETF draft for `Idempotency-Key`."""

import json
import os
import signal
from datetime import timedelta

import httpx
import pytest

import deedlog
from deedlog.providers.http import HttpApi
from tests.support.endpoint import serving
from tests.support.processes import until_killed


class Billing:
    """Stores each answer under its key. `faults` are answers that are not stored, or functions to call after paying."""

    def __init__(self):
        self.keys, self.requests, self.paid, self.faults = {}, [], [], []
        self.balance, self.status, self.replay_headers, self.stores_refusals = 10_000, 201, {}, True

    def __call__(self, request):
        self.requests.append(request)
        if isinstance(fault := self.faults.pop(0) if self.faults else None, tuple):
            return fault
        if (key := request.headers["Idempotency-Key"]) in self.keys:
            body, answer = self.keys[key]
            taken = 422, {"title": "This Idempotency-Key has another payload"}
            return (*answer, self.replay_headers) if body == request.body else taken
        if (cents := json.loads(request.body)["amount"]) > self.balance:
            answer = 422, {"title": "Too much"}
        else:
            self.paid.append(cents)
            answer = self.status, {"id": len(self.paid)}
        if self.stores_refusals or answer[0] != 422:
            self.keys[key] = request.body, answer
        return fault() if fault else answer

    def effect(self, client=None, **options):
        api = HttpApi("billing", client or self.client, **{"key_lifetime": timedelta(hours=24)} | options)

        @api.effect("POST", "/orders/{order}/refunds", key="order-{order}-refund", wait=timedelta(0))
        def refund(order: str, cents: int):
            """Refunds an order."""
            return {"amount": cents + 0}

        return refund


@pytest.fixture
def api():
    api = Billing()
    with (
        serving(api) as api.url,
        httpx.Client(base_url=f"{api.url}/v2", trust_env=False, follow_redirects=True) as api.client,
    ):
        yield api


@pytest.fixture
def mem(clock):
    with deedlog.open(":memory:", clock=clock) as memory:
        yield memory


def call(mem, refund, cents=4800, order="7"):
    return mem.run("cancel").call(refund, order=order, cents=cents)


def fails(error, *arguments, match=None, **more):
    with pytest.raises(error, match=match):
        call(*arguments, **more)


def test_a_request_is_made_once(mem, api):
    refund = api.effect()
    assert call(mem, refund) == call(mem, refund) == {"id": 1} and (refund.name, refund.__doc__) == (
        "refund",
        "Refunds an order.",
    )
    assert [(each.path, each.headers["Idempotency-Key"]) for each in api.requests] == [
        ("/v2/orders/7/refunds", "order-7-refund")
    ]


@pytest.mark.parametrize("status", [303, 408, 409, 424, 500, 503])
def test_an_undecided_answer_is_unknown_and_retried_only_while_the_key_lasts(mem, api, clock, status):
    refund = api.effect(lookup=lambda key: [])
    api.faults = [lambda: (status, {}, {"Location": "/elsewhere"}), (status, {})]
    fails(deedlog.OutcomeUnknown, mem, refund, match=str(status))
    fails(deedlog.OutcomeUnknown, mem, refund, order="8")
    assert call(mem, refund, 4800.0) == {"id": 1}
    clock.advance(hours=24)
    fails(deedlog.OutcomeUnknown, mem, refund, order="8")
    assert (api.paid, len(api.requests)) == ([4800], 3)


@pytest.mark.parametrize("stores_refusals", [True, False])
def test_corrected_arguments_pay_once_though_the_answer_is_lost(mem, api, stores_refusals):
    refund, api.stores_refusals = api.effect(), stores_refusals
    fails(deedlog.NotPerformed, mem, refund, 20_000, match="Too much")
    api.faults = [None] * stores_refusals + [lambda: None]
    fails(deedlog.OutcomeUnknown, mem, refund)
    assert call(mem, refund) == {"id": 1}
    with deedlog.open(":memory:") as blank:
        fails(deedlog.OutcomeUnknown, blank, refund, 5000, match="other arguments")
    assert api.paid == [4800]


def test_a_refusal_is_passed_only_if_the_api_says_that_it_is_a_replay(mem, api):
    refund, api.balance = api.effect(), 0
    fails(deedlog.NotPerformed, mem, refund)
    api.balance = 10_000
    fails(deedlog.NotPerformed, mem, refund)
    api.replay_headers = {"Idempotent-Replayed": "true"}
    assert call(mem, refund) == {"id": 1} and list(api.keys) == ["order-7-refund", "order-7-refund#2"]


def test_the_series_of_keys_ends(mem, api):
    api.faults = [(400, {}, {"Idempotency-Replayed": "true"})] * 100
    fails(deedlog.NotPerformed, mem, api.effect(), match="25 times")
    assert len(api.requests) == 25


def test_a_refused_connection_is_not_performed(mem, api):
    def refuse(request):
        raise httpx.ConnectError("Connection refused")

    with httpx.Client(base_url=api.url, transport=httpx.MockTransport(refuse)) as client:
        fails(deedlog.NotPerformed, mem, api.effect(client), match="cannot be reached")


def test_an_argument_stays_one_segment_of_the_path(mem, api):
    refund = api.effect()
    call(mem, refund, order="../all?x=é#")
    for arguments in ({"order": ".."}, {"order": ""}, {"order": None}, {"cents": "many"}):
        fails(deedlog.NotPerformed, mem, refund, match="Nothing was sent", **arguments)
    assert [each.path for each in api.requests] == ["/v2/orders/..%2Fall%3Fx%3D%C3%A9%23/refunds"]


def test_202_is_pending_where_a_lookup_can_tell_the_end(mem, api):
    api.status = 202
    call(mem, api.effect(lookup=lambda key: [])), call(mem, api.effect(), order="8")
    assert [mem.effect(f"order-{order}-refund").status for order in "78"] == ["pending", "succeeded"]


def test_an_api_with_conventions_of_its_own(mem, api):
    own = HttpApi(
        "mail",
        api.client,
        key_lifetime=timedelta(hours=1),
        header="Request-Id",
        key_format='"{}"'.format,
        refusals=[409],
    )

    @own.effect("PUT", "/mails", key="mail-{to}", form=True)
    def send(to: str, *, key: str):
        return {"to": to, "reference": key}

    api.faults = [(409, {}), (200, b"queued")]
    with pytest.raises(deedlog.NotPerformed):
        mem.run("r").call(send, to="ann")
    assert mem.run("r").call(send, to="ann") == "queued"
    sent = api.requests[-1]
    assert (sent.method, sent.headers["Request-Id"], sent.body) == ("PUT", '"mail-ann"', b"to=ann&reference=mail-ann")


def test_the_declaration_is_checked(api):
    with pytest.raises(deedlog.InvalidInput, match="key_lifetime"):
        api.effect(key_lifetime=None)
    with pytest.raises(deedlog.InvalidInput, match="httpx"):
        api.effect(api.url)
    with pytest.raises(deedlog.InvalidInput, match="'order'"):
        HttpApi("b", api.client, key_lifetime=timedelta(1)).effect("POST", "/{order}", key="k", name="n")(
            lambda cents: {}
        )


@pytest.mark.slow
def test_a_caller_that_is_killed_as_the_api_pays(store, api, tmp_path):
    def work():
        (tmp_path / "pid").write_text(str(os.getpid()))
        call(deedlog.open(store), api.effect())

    api.faults = [lambda: os.kill(int((tmp_path / "pid").read_text()), signal.SIGKILL)]
    until_killed(work)
    with deedlog.open(store) as mem:
        assert call(mem, api.effect()) == {"id": 1} and api.paid == [4800]
