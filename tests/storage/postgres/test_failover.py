"""An open memory finds the new primary after a failover."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing

import pytest
from psycopg_pool import PoolTimeout

import deedlog
from deedlog.storage.postgres import pool
from tests.support import postgres
from tests.support.postgres import until
from tests.support.proxy import Proxy
from tests.support.world import said

pytestmark = pytest.mark.postgres


@pytest.fixture
def standby(own_server):
    with postgres.Standby(own_server) as server:
        yield server


def both(first, second):
    return first.url.replace(f":{first.port}/", f":{first.port},127.0.0.1:{second.port}/")


def drop_sessions(server):
    server.sql("SELECT pg_terminate_backend(pid, 5000) FROM pg_stat_activity WHERE application_name = 'deedlog'")


def test_of_several_hosts_the_primary_is_used_and_an_append_waits_for_a_promotion(own_server, standby):
    with deedlog.open(both(standby, own_server)) as mem, ThreadPoolExecutor(1) as threads:
        chat = mem.conversation("c")
        chat.append(said("a"))
        standby.catch_up()
        with (
            deedlog.open(f"{both(own_server, standby)}?target_session_attrs=standby") as audit,
            pytest.raises(deedlog.ReadOnly),
        ):
            audit.conversation("c").append(said("no"))
        own_server.stop()
        assert mem.head == 1
        appending = threads.submit(chat.append, said("b"))
        assert not wait([appending], 0.5).done
        standby.promote()
        appending.result(30)
        assert chat.messages() == [said("a"), said("b")]
        # No named witness can say that the failover lost nothing.
        assert not deedlog.backfill(both(standby, own_server))[0].ok and mem.verify().ok


@pytest.mark.parametrize("first_call", ["append", "listing", "read"])
def test_an_address_that_led_to_a_standby_leads_to_a_primary_again(own_server, standby, first_call):
    with (
        closing(Proxy(own_server.port, b"")) as address,
        deedlog.open(postgres.changed(own_server.url, port=address.port)) as mem,
    ):
        chat = mem.conversation("c")
        chat.append(said("a"))
        standby.catch_up()
        standby.disconnect()
        address.server_port = standby.port
        drop_sessions(own_server)
        assert mem.head == 1
        address.server_port = own_server.port
        if first_call != "append":
            with deedlog.open(own_server.url) as other:
                other.conversation("other").append(said("a"))
        if first_call == "listing":
            until(lambda: len(mem.conversations()) == 2)
        elif first_call == "read":
            until(lambda: mem.head == 2)
        assert chat.append(said("b")).version == 2


@pytest.mark.parametrize("pooled", [False, True])
def test_a_primary_that_is_made_read_only_is_waited_for_and_then_reported(own_server, monkeypatch, pooled):
    monkeypatch.setattr(pool, "RECONNECT_S", 2.0)
    with ExitStack() as stack:
        if pooled:
            postgres.require("pgbouncer")
        url = stack.enter_context(postgres.Pooler(own_server.url)).url if pooled else own_server.url
        mem = stack.enter_context(deedlog.open(url))
        chat = mem.conversation("c")
        chat.append(said("a"))
        own_server.configure(default_transaction_read_only="on")
        with pytest.raises(deedlog.ReadOnly, match="Nothing was written"):
            chat.append(said("no"))
        mem._runtime.store.log._pool.reconnect_s = 15
        appending = stack.enter_context(ThreadPoolExecutor(1)).submit(chat.append, said("b"))
        assert not wait([appending], 0.3).done
        own_server.configure(default_transaction_read_only="off")
        assert appending.result(30).seq == 2


def test_a_read_only_primary_is_named_as_the_cause_even_if_no_new_session_comes_in_time(postgres_place, monkeypatch):
    def time_out(_):
        time.sleep(0.05)
        raise PoolTimeout

    def write(connection):
        connections.reconnect_s = 0.2
        patch.setattr(pool, "_wait_for_connection", time_out)
        connection.execute("SET default_transaction_read_only = on")
        connection.execute("DELETE FROM deedlog.guards")

    with deedlog.open(postgres_place.location) as mem, monkeypatch.context() as patch:
        connections = mem._runtime.store.log._pool
        with pytest.raises(deedlog.ReadOnly, match="Nothing was written"):
            connections.run(write, writes=True)


def test_a_demoted_primary_is_left_for_the_new_one(own_server, standby):
    with deedlog.open(both(own_server, standby)) as mem:
        mem.conversation("c").append(said("a"))
        standby.catch_up()
        standby.promote()
        own_server.stop()
        own_server.write("data/standby.signal", "")
        own_server.start()
        assert own_server.sql("SELECT pg_is_in_recovery()") == [(True,)]
        assert mem.conversation("c").append(said("b")).version == mem.conversations()[0].messages == 2


def test_an_auditor_reads_a_standby_and_is_refused_at_once_until_it_is_promoted(own_server, standby):
    with deedlog.open(own_server.url) as mem:
        mem.conversation("c").append(said("a"))
    standby.catch_up()
    with deedlog.open(standby.url) as audit:
        assert audit.conversations()[0].messages == 1 and audit.verify().ok
        started = time.monotonic()
        with pytest.raises(deedlog.ReadOnly):
            audit.conversation("c").append(said("no"))
        assert time.monotonic() - started < pool.RECONNECT_S / 2
        standby.promote()
        assert audit.conversation("c").append(said("b")).version == audit.conversations()[0].messages == 2
        assert audit.forget(conversation="c").complete
