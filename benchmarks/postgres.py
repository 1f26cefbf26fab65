"""Durable appends on PostgreSQL, against eventsourcing's stock recorder on the same server."""

import json
import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from itertools import count
from urllib.parse import urlsplit
from uuid import uuid4

from eventsourcing.persistence import StoredEvent
from eventsourcing.postgres import PostgresApplicationRecorder, PostgresDatastore

import deedlog
from benchmarks.measuring import MESSAGE, Processes, Result, Settings, in_turns, rate_ratio, seconds_each_in_threads
from tests.support import postgres

WRITERS = 8


def run(settings: Settings) -> Iterator[Result]:
    with ExitStack() as stack:
        server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
        url = stack.enter_context(postgres.scratch_database(server))
        with _datastore(url, 1) as datastore:
            PostgresApplicationRecorder(datastore).create_table()
        ours = [lambda n=n: _our_writer(deedlog.open(url, f"p{n}"), "c") for n in range(WRITERS)]
        theirs = [lambda: _stock_writer(PostgresApplicationRecorder(_datastore(url, 1)))] * WRITERS
        in_processes = [stack.enter_context(closing(Processes(setups, 100))) for setups in (ours, theirs)]
        recorder = PostgresApplicationRecorder(stack.enter_context(_datastore(url, WRITERS)))
        stock = [_stock_writer(recorder) for _ in range(WRITERS)]
        memories = [stack.enter_context(deedlog.open(url, f"t{number}")) for number in range(WRITERS)]
        apart = [_our_writer(mem, "c") for mem in memories]
        together = [_our_writer(memories[0], f"c{number}") for number in range(WRITERS)]
        one, stock_one, processes, stock_processes, threads, one_tenant, stock_threads = in_turns(
            settings.rounds,
            lambda: seconds_each_in_threads(apart[:1], 300),
            lambda: seconds_each_in_threads(stock[:1], 300),
            *in_processes,
            lambda: seconds_each_in_threads(apart, 100),
            lambda: seconds_each_in_threads(together, 100),
            lambda: seconds_each_in_threads(stock, 100),
        )
    yield rate_ratio("PostgreSQL: one writer / the stock recorder", one, stock_one, 1)
    yield rate_ratio(f"{WRITERS} processes on {WRITERS} tenants / the same", processes, stock_processes, 3)
    yield rate_ratio(f"{WRITERS} threads on {WRITERS} tenants / the same", threads, stock_threads, 3)
    yield rate_ratio(f"{WRITERS} threads on one tenant / the same", one_tenant, stock_threads, None)


def _datastore(url: str, connections: int) -> PostgresDatastore:
    parts = urlsplit(url)
    login = (parts.path[1:], parts.hostname, parts.port or 5432, parts.username, parts.password)
    return PostgresDatastore(*login, pool_size=connections)


def _our_writer(mem: deedlog.Memory, name: str) -> Callable[[], object]:
    chat = mem.conversation(name, user="u")
    return lambda: chat.append(MESSAGE)


def _stock_writer(recorder: PostgresApplicationRecorder) -> Callable[[], object]:
    originator, versions, state = uuid4(), count(1), json.dumps(MESSAGE).encode()
    return lambda: recorder.insert_events([StoredEvent(originator, next(versions), "message.added", state)])
