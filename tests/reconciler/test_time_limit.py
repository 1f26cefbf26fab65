"""Providers and mirrors that hang."""

import asyncio
import sqlite3
import threading
from contextlib import closing
from datetime import timedelta

import pytest

import deedlog
from tests.support.world import KEY

SHORT = timedelta(seconds=0.05)


@pytest.fixture
def mem(billing):
    with deedlog.open(":memory:") as memory:
        for order in (1842, 2, 3):
            memory.run("r").call(billing.refund(), order=order, cents=4800)
        yield memory


@pytest.mark.parametrize("way", ["lookup", "listing", "lazy listing", "async lookup", "mirror"])
def test_one_that_hangs_is_asked_once_and_reported(mem, billing, way):
    released, calls = threading.Event(), []

    def hang(argument):
        calls.append(argument)
        released.wait()

    against = {
        "lookup": [deedlog.Provider("billing", lookup=hang, timeout=SHORT)],
        "listing": [deedlog.Provider("billing", lookup=hang, listing=hang, timeout=SHORT)],
        "lazy listing": [deedlog.Provider("billing", listing=lambda since: map(hang, [1]), timeout=SHORT)],
        "async lookup": [deedlog.Provider("billing", lookup=lambda key: asyncio.to_thread(hang, key), timeout=SHORT)],
        "mirror": [billing.provider(), deedlog.Mirror("tickets", expected=lambda record: 1, read=hang, timeout=SHORT)],
    }
    try:
        [finding] = mem.reconcile(*against[way]).findings
    finally:
        released.set()
    assert (finding.severity, "`timeout` of 0.05 s" in finding.message, len(calls) <= 1) == ("unknown", True, True)


def test_a_lookup_may_use_a_connection_that_belongs_to_the_callers_thread(mem, billing):
    with closing(sqlite3.connect(":memory:")) as database:

        def lookup(key):
            return billing.lookup(*database.execute("SELECT ?", [key]).fetchone())

        billing.pay(KEY)
        [finding] = mem.reconcile(deedlog.Provider("billing", lookup=lookup)).findings
    assert finding.kind == "duplicate_effect"
