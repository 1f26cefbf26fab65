import subprocess

import pytest

import deedlog
from deedlog.service.tokens import TokenStore, digest_of
from tests.support import postgres
from tests.support.world import said

BLIND = deedlog.Provider("billing")
pytestmark = [pytest.mark.postgres, pytest.mark.slow]


def pay(mem, billing, order=1842):
    return mem.run(f"run-{order}").call(billing.refund(BLIND), order=order, cents=4800)


def is_noticed_once_and_held(url, billing):
    with deedlog.open(url, read_only=True) as mem:
        assert [problem.kind for problem in mem.verify().problems] == ["other_history"]
    for _ in range(2):
        with deedlog.open(url) as mem:
            assert ([each.source for each in mem.rollbacks()], mem.verify().ok) == (["the server"], True)
            with pytest.raises(deedlog.EffectHeld):
                pay(mem, billing)
    assert billing.paid == [4800]


def test_a_failover_that_lost_a_payment_is_noticed_on_a_new_host(own_server, billing, new_host):
    deedlog.open(own_server.url).close()
    with postgres.Standby(own_server) as standby:
        standby.catch_up()
        with deedlog.open(standby.url, read_only=True) as mem:
            assert mem.verify().ok
        standby.disconnect()
        with deedlog.open(own_server.url) as mem:
            pay(mem, billing)
        standby.promote()
        new_host()
        is_noticed_once_and_held(standby.url, billing)


def test_a_worker_that_runs_through_a_failover_notices_it(own_server, billing, new_host):
    deedlog.open(own_server.url).close()
    with postgres.Standby(own_server) as standby:
        both = own_server.url.replace(f":{own_server.port}", f":{own_server.port},127.0.0.1:{standby.port}")
        standby.catch_up()
        standby.disconnect()
        with deedlog.open(both) as running:
            new_host()
            with deedlog.open(own_server.url) as mem:
                pay(mem, billing)
            own_server.stop()
            standby.promote()
            with pytest.raises(deedlog.EffectHeld):
                pay(running, billing)
        own_server.start()
    assert billing.paid == [4800]


def test_a_point_in_time_recovery_is_noticed(own_server, billing, new_host):
    deedlog.open(own_server.url).close()
    with postgres.BaseBackup(own_server) as recovered:
        with deedlog.open(own_server.url) as mem:
            pay(mem, billing)
        recovered.configure(restore_command="false")
        recovered.stop()
        recovered.write("data/recovery.signal", "")
        recovered.start()
        postgres.until(lambda: recovered.sql("SELECT pg_is_in_recovery()") == [(False,)])
        new_host()
        is_noticed_once_and_held(recovered.url, billing)


def test_a_reloaded_dump_is_noticed(postgres_place, billing, new_host):
    def run(program, *arguments, **options):
        command = [postgres.find(program), "-d", postgres_place.location, *arguments]
        return subprocess.run(command, check=True, capture_output=True, **options).stdout

    deedlog.open(postgres_place.location).close()
    dump = run("pg_dump", "--clean", "--if-exists")
    with deedlog.open(postgres_place.location) as mem:
        pay(mem, billing)
    run("psql", "-v", "ON_ERROR_STOP=1", input=dump)
    new_host()
    is_noticed_once_and_held(postgres_place.location, billing)


def test_a_restart_a_vacuum_a_copy_and_a_restore_are_no_unrecorded_rollback(own_server, postgres_place, tmp_path):
    with deedlog.open(own_server.url) as mem:
        mem.conversation("c").append(said("a"))
        mem.backup(tmp_path / "backup")
    own_server.stop()
    own_server.start()
    own_server.sql("VACUUM (FULL, FREEZE)")
    deedlog.copy(own_server.url, postgres_place.location)
    for url in (own_server.url, postgres_place.location):
        with deedlog.open(url) as mem:
            assert mem.rollbacks() == []
    deedlog.restore(tmp_path / "backup", postgres_place.location, replace=True)
    with deedlog.open(postgres_place.location) as mem:
        assert [each.is_restore for each in mem.rollbacks()] == [True]


def test_with_a_named_witness_a_failover_stops_no_work(own_server, billing, tmp_path):
    with deedlog.open(own_server.url, witness=tmp_path / "witness.db") as mem:
        secret = TokenStore(mem._runtime.reader).issue(
            mem._runtime.writer, "app", "agent", user=None, lifetime=None, by="me"
        )[0]
    with postgres.Standby(own_server) as standby:
        standby.catch_up()
        standby.promote()
        with deedlog.open(standby.url, witness=tmp_path / "witness.db") as mem:
            pay(mem, billing)
            ring = TokenStore(mem._runtime.reader).read()
            assert (len(mem.rollbacks()), ring.status(ring.tokens[digest_of(secret)], mem._runtime.reader.now())) == (
                1,
                "active",
            )
