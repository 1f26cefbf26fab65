"""Durable appends on PostgreSQL, against eventsourcing's stock recorder on the same server."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from itertools import count
from urllib.parse import urlsplit
from uuid import uuid4

from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore

import deedlog
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, rate_ratio, seconds_each_in_threads
from tests.support import postgres

WRITERS = 8


def run(settings: Settings) -> Iterator[Result]:
    with ExitStack() as stack:
        server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
        url = stack.enter_context(postgres.scratch_database(server))
        parts = urlsplit(url)
        login = (parts.path[1:], parts.hostname, parts.port or 5432, parts.username, parts.password)
        recorder = PostgresApplicationRecorder(stack.enter_context(PostgresDatastore(*login, pool_size=WRITERS)))
        recorder.create_table()
        stock = [_stock_writer(recorder) for _ in range(WRITERS)]
        memories = [stack.enter_context(deedlog.open(url, f"t{number}")) for number in range(WRITERS)]
        apart = [_our_writer(mem, "c") for mem in memories]
        together = [_our_writer(memories[0], f"c{number}") for number in range(WRITERS)]
        one, stock_one, tenants, one_tenant, stock_many = in_turns(
            settings.rounds,
            lambda: seconds_each_in_threads(apart[:1], 300),
            lambda: seconds_each_in_threads(stock[:1], 300),
            lambda: seconds_each_in_threads(apart, 80),
            lambda: seconds_each_in_threads(together, 80),
            lambda: seconds_each_in_threads(stock, 80),
        )
    yield rate_ratio("PostgreSQL: one writer / the stock recorder", one, stock_one, 1)
    yield rate_ratio(f"PostgreSQL: {WRITERS} writers on {WRITERS} tenants / the same", tenants, stock_many, 3)
    yield rate_ratio(f"PostgreSQL: {WRITERS} writers on one tenant / the same", one_tenant, stock_many, None)


def _our_writer(mem: deedlog.Memory, name: str) -> Callable[[], object]:
    chat = mem.conversation(name, user="u")
    return lambda: chat.append(MESSAGE)


def _stock_writer(recorder: PostgresApplicationRecorder) -> Callable[[], object]:
    originator, versions, state = uuid4(), count(1), json.dumps(MESSAGE).encode()
    return lambda: recorder.insert_events([StoredEvent(originator, next(versions), "message.added", state)])
