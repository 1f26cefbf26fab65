import asyncio
from datetime import timedelta
from functools import partial

import pytest

import deedlog
from deedlog.client import AsyncClient
from tests.replay.histories import walked, write_history

KINDS = ["conversations", "runs", "effects", "approvals", "records"]


@pytest.fixture
def filled(mem, clock):
    write_history(mem, clock, 900)
    return mem


def test_the_client_gets_the_lists_and_totals_that_a_memory_gives(filled, served, clock):
    client, day = served.client(served.admin), {"since": clock.now - timedelta(hours=9), "until": clock.now}
    queries = [(kind, {"status": None, **filters}) for kind in KINDS for filters in ({"user": "ann"}, day)]
    queries += [
        ("runs", {"conversation": "long", "status": ["running", "completed"]}),
        ("effects", {"tool": "mail", "conversation": "long"}),
        ("effects", {"run": filled.runs()[0].id}),
        ("approvals", {}),
        ("approvals", {"status": "granted", "approver": "lead", "tool": "ship"}),
        ("records", {"tool": "mail", "status": "pending"}),
    ]
    for local, remote in ((filled, client), (filled.at(700), client.at(700))):
        for kind, filters in queries:
            wanted = getattr(local, kind)(**filters)
            assert getattr(remote, kind)(**filters) == wanted != [], (kind, filters)
            page_of = partial(getattr(remote, f"page_{kind}"), total=True, **filters)
            assert walked(page_of, len(wanted) // 2 + 1, backward=True) == (wanted, len(wanted))

    async def newest():
        async with AsyncClient(served.url, served.admin) as remote:
            return await remote.page_effects(limit=1, from_end=True)

    assert asyncio.run(newest()).items == filled.effects()[-1:]


def test_a_token_that_is_bound_to_a_user_lists_and_counts_only_that_users(filled, served):
    client = served.client(served.token("approver", user="bob"))
    for kind in KINDS[:-1]:
        page = getattr(client, f"page_{kind}")(status=None, limit=500, total=True)
        assert ({each.user for each in page.items}, page.total) == ({"bob"}, len(page.items))
        with pytest.raises(deedlog.DeedlogError, match="bound to another user"):
            getattr(client, kind)(user="ann")
    assert client.effects(conversation="long") == [] != filled.effects(conversation="long")
    assert {each.user for effect in client.effects() for each in effect.approvals} == {"bob"}
