"""Forgetting by age and keeping effects, over HTTP and on the server's schedule."""

import asyncio
import threading
from datetime import timedelta

import pytest

import deedlog
from deedlog.client import AsyncClient
from tests.support.postgres import until
from tests.support.world import said

MONTH = timedelta(days=30)


def test_a_client_forgets_by_age_and_keeps_effects(served, mem, clock, billing):
    for name in ("old", "paid"):
        mem.conversation(name, user=name).append(said(name))
        mem.run(name, conversation=name).call(billing.refund(), order=name, cents=1)
    token = served.token("admin")
    assert served.client(token).forget(user="paid", keep_effects=True).complete
    clock.advance(days=31)
    with pytest.raises(deedlog.DeedlogError, match="cannot forget by age"):
        served.client(served.token("admin", user="old")).forget(older_than=MONTH)
    assert served.client(token).forget(older_than=timedelta.max).events == 0

    async def forget():
        async with AsyncClient(served.url, token) as client:
            return await client.forget(older_than=MONTH)

    assert asyncio.run(forget()).removed["message.added"] == 1
    assert (mem.conversations(), len(mem.effects())) == ([], 2)


def test_the_server_forgets_on_schedule_in_every_tenant_and_spares_holds(serve, store, clock):
    with deedlog.open(store, "other", clock=clock) as other:
        for name in ("old", "case"):
            other.conversation(name).append(said(name))
        other.hold("case", by="counsel")
        served = serve(store, clock=clock, forget_older_than=MONTH, forget_every=timedelta(milliseconds=20))
        until(lambda: served.server.tenants.get("other").forget_job.result)
        assert len(other.conversations()) == 2
        clock.advance(days=31)
        until(lambda: [each.id for each in other.conversations()] == ["case"])


def test_a_provider_that_hangs_in_one_tenant_delays_no_other_tenants_schedule(serve, store, billing, monkeypatch):
    monkeypatch.setattr("deedlog.service.tenants._HEAD_START_S", 0.01)
    for tenant in ("a", "b"):
        with deedlog.open(store, tenant) as mem:
            mem.run("r").call(billing.refund(), order=tenant, cents=1)
    asked, answered = [], threading.Event()

    def lookup(key):
        asked.append(key)
        assert "order-a" not in key or answered.wait(30)
        return billing.lookup(key)

    providers = [billing.provider(lookup=lookup, listing=None)]
    served = serve(store, providers=providers, reconcile_every=timedelta(milliseconds=20))
    try:
        until(lambda: sum("order-b" in key for key in asked) >= 3 and any("order-a" in key for key in asked))
        assert sum("order-a" in key for key in asked) == 1
    finally:
        answered.set()
    until(lambda: served.server.tenants.get("a").reconcile_job.result)
