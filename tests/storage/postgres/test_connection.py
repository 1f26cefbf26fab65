"""Nothing is acknowledged that the synchronous standby does not have, however the wait for it ends."""

import re
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import psycopg
import pytest

import deedlog
from deedlog.events import codec
from deedlog.events.envelope import Batch
from deedlog.events.log_events import StreamErased
from deedlog.storage.postgres import catalog, staging
from tests.support import postgres
from tests.support.postgres import until
from tests.support.proxy import Proxy
from tests.support.world import said

pytestmark = pytest.mark.postgres

WAITING = "SELECT pid FROM pg_stat_activity WHERE wait_event = 'SyncRep'"
ROLES, GRANTS = re.findall(
    r"```sql\n(.*?)```", (Path(__file__).parents[3] / "docs/how-to/postgresql.md").read_text(), re.DOTALL
)


class Pair:
    """A primary and its synchronous standby. The server hides warnings, and syncs only where it is told to."""

    def __init__(self, primary, standby):
        self.primary, self.standby = primary, standby
        self.threads = ThreadPoolExecutor(2)
        self.is_apart = False

    def url(self, role="owner", **changes):
        return postgres.changed(
            self.primary.url, user=f"deedlog_{role}", password="change-me", database="agents", **changes
        )

    def part(self):
        self.standby.disconnect()
        self.is_apart = True

    def rejoin(self):
        if self.is_apart:
            self.standby.reconnect()
            self.is_apart = False

    def waiting(self, work):
        """Starts it, and checks that it waits for the standby."""
        started = self.threads.submit(work)
        until(lambda: started.done() or self.primary.sql(WAITING))
        assert not started.done(), started.result()
        return started

    def signal(self, how="cancel"):
        ((pid,),) = self.primary.sql(WAITING)
        self.primary.sql(f"SELECT pg_{how}_backend(%s)", pid)
        return pid

    def cancelled(self, work, error=deedlog.CommitUnknown):
        started = self.waiting(work)
        self.signal()
        with pytest.raises(error, match="stopped waiting for a standby"):
            started.result(10)

    def confirmed(self, work):
        started = self.waiting(work)
        self.rejoin()
        return started.result(30)


@pytest.fixture(scope="module")
def servers():
    postgres.require("initdb")
    with postgres.Server(login="md5") as primary:
        primary.configure(
            client_min_messages="error", synchronous_commit="off", autovacuum="off", wal_retrieve_retry_interval="20ms"
        )
        for statement in ROLES.split(";")[:-1]:
            primary.sql(statement)
        with postgres.Standby(primary) as standby:
            primary.configure(synchronous_standby_names="*")
            pair = Pair(primary, standby)
            deedlog.open(pair.url()).close()
            with psycopg.connect(pair.url()) as owner:
                owner.execute(GRANTS)
            yield pair


@pytest.fixture
def pair(servers):
    yield servers
    servers.rejoin()
    until(lambda: not servers.primary.sql(WAITING))


@pytest.fixture
def tenant(request):
    return re.sub(r"[^a-z]+", "-", request.node.name)[-60:].strip("-")


@contextmanager
def opened(pair, tenant, way="owner"):
    with ExitStack() as stack:
        url = pair.url("agent" if way == "agent" else "owner")
        if way == "pooler":
            postgres.require("pgbouncer")
            url = stack.enter_context(postgres.Pooler(url)).url
        mem = stack.enter_context(deedlog.open(url, tenant))
        stack.callback(pair.rejoin)  # Or closing could wait for a thread that waits for the standby.
        yield mem


@pytest.mark.parametrize("way", ["owner", "agent", "pooler"])
def test_a_cancelled_append_is_unknown_and_so_is_its_retry_until_the_standby_has_it(pair, tenant, way):
    with opened(pair, tenant, way) as mem:
        chat = mem.conversation("c")
        chat.append(said("first"))
        pair.part()
        for _ in range(2):
            pair.cancelled(lambda: chat.append(said("one"), key="one"))
            pair.cancelled(lambda: chat.extend([said("two")] * 2, key="two"))
        assert pair.confirmed(lambda: chat.append(said("one"), key="one")).seq == 2
        assert mem.head == 4


@pytest.mark.parametrize("way", ["agent", "pooler"])
def test_the_resend_after_a_terminated_wait_waits_too(pair, tenant, way):
    with opened(pair, tenant, way) as mem:
        chat = mem.conversation("c")
        chat.append(said("first"))
        pair.part()
        started = pair.waiting(lambda: chat.append(said("hi")))
        ended = pair.signal("terminate")
        until(lambda: started.done() or pair.primary.sql(WAITING) not in ([], [(ended,)]))
        pair.signal()
        with pytest.raises(deedlog.CommitUnknown):
            started.result(10)

        started = pair.waiting(lambda: chat.append(said("hi")))
        pair.signal("terminate")
        assert not wait([started], 0.3).done
        pair.rejoin()
        assert started.result(30).seq == mem.head == 3


def test_a_statement_timeout_acknowledges_nothing(pair, tenant):
    with deedlog.open(f"{pair.url()}?options=-c%20statement_timeout%3D400", tenant) as mem:
        pair.part()
        started = pair.waiting(lambda: mem.conversation("c").append(said("hi")))
        assert not wait([started], 0.6).done
        pair.rejoin()
        assert started.result(30).seq == 1


def test_an_effect_is_not_performed_on_an_attempt_that_no_standby_has(pair, tenant, billing):
    with opened(pair, tenant, "agent") as mem:
        run = mem.run("r")
        run.checkpoint("started")
        pair.part()
        pair.cancelled(lambda: run.call(billing.refund(), order=1, cents=1))
        assert billing.paid == []


def test_a_retry_that_only_looks_its_key_up_waits_too_in_any_process(pair, tenant):
    def remember(mem):
        return mem.remember("Lives in Oslo", user="u", key="k")

    def step(mem):
        return mem.run("r").step("s", lambda: 7)

    with opened(pair, tenant) as first, opened(pair, tenant, "agent") as second:
        first.run("r").checkpoint("started")
        for work in (remember, step):
            pair.part()
            pair.cancelled(lambda work=work: work(first))
            pair.cancelled(lambda work=work: work(second))
            pair.confirmed(lambda work=work: work(second))


def test_a_retry_without_a_key_that_finds_its_work_done_waits_too(pair, tenant):
    with opened(pair, tenant, "agent") as mem:
        mem.conversation("c").append(said("a"))
        for work in (lambda: mem.hold("c", by="counsel"), mem.conversation("c").close, mem.run("r").complete):
            pair.part()
            pair.cancelled(work)
            pair.confirmed(work)


def test_a_repeated_revocation_is_not_acknowledged_before_the_standby_has_it(pair, tenant, billing):
    with opened(pair, tenant, "agent") as mem:
        with pytest.raises(deedlog.ApprovalRequired):
            mem.run("r").call(billing.refund(approval=True), order=1, cents=1)
        (approval,) = mem.approvals()
        mem.approve(approval.id, by="lead")
        pair.part()
        pair.cancelled(lambda: mem.revoke(approval.id, by="lead"))
        started = pair.waiting(lambda: mem.revoke(approval.id, by="lead"))
        pair.signal()
        assert not wait([started], 0.3).done
        pair.rejoin()
        assert started.result(30).status == "denied"


@pytest.mark.parametrize("way", ["owner", "pooler"])
def test_an_amendment_and_a_new_epoch_are_unknown(pair, tenant, way):
    def batch():
        return Batch([codec.draft(b"s" * 16, StreamErased())])

    def amend_with_the_views():
        with store.views.writing():
            store.log.amend(batch(), {})

    with opened(pair, tenant, way) as mem:
        store = mem._runtime.store
        pair.part()
        pair.cancelled(lambda: store.log.amend(batch(), {}))
        pair.cancelled(lambda: store.log.begin_epoch(batch(), 2))
        pair.cancelled(amend_with_the_views)
        started = pair.waiting(amend_with_the_views)
        pair.signal("terminate")
        assert isinstance(started.exception(10), deedlog.CommitUnknown)


def test_a_copy_and_its_repetition_are_unknown(pair, tenant, tmp_path):
    def copy():
        return deedlog.copy(tmp_path, pair.url(), tenant)

    with deedlog.open(tmp_path, tenant) as mem:
        mem.conversation("c").append(said("a"))
        copy()
        mem.conversation("c").append(said("b"))
    pair.part()
    pair.cancelled(copy, deedlog.StoreError)
    pair.cancelled(copy, deedlog.StoreError)
    assert pair.confirmed(copy)[0].head == 2


@pytest.mark.parametrize("how", ["cancel", "terminate"])
def test_the_swap_of_a_restore_is_unknown(pair, tenant, tmp_path, monkeypatch, how):
    def swap_in_alone(*arguments, swap_in=staging.swap_in):
        pair.part()
        swap_in(*arguments)

    with deedlog.open(tmp_path / "desk", tenant) as mem:
        mem.conversation("c").append(said("a"))
        mem.backup(tmp_path / "backup")
    monkeypatch.setattr(staging, "swap_in", swap_in_alone)
    started = pair.threads.submit(deedlog.restore, tmp_path / "backup", pair.url(), tenant)
    until(lambda: started.done() or (pair.is_apart and pair.primary.sql(WAITING)))
    pair.signal(how)
    assert isinstance(started.exception(10), deedlog.CommitUnknown)


def test_the_notes_of_a_witness_and_their_retries_are_not_acknowledged(pair, tenant):
    with closing(catalog.open_witness_store(pair.url(), tenant, None)) as notes:
        notes.create()
        pair.part()
        for _ in range(2):
            pair.cancelled(lambda: notes.swap("kind", b"a", None, b"1"), deedlog.WitnessUnavailable)
            pair.cancelled(lambda: notes.add_missing("kind", {b"b": b"2"}), deedlog.WitnessUnavailable)
        pair.confirmed(lambda: notes.add_missing("kind", {b"b": b"other"}))
        assert notes.page("kind", b"") == [(b"a", b"1"), (b"b", b"2")]


def test_the_resend_after_a_lost_connection_waits_too(pair, tenant):
    with closing(Proxy(pair.primary.port, b"okapi")) as proxy, deedlog.open(pair.url(port=proxy.port), tenant) as mem:
        pair.part()
        proxy.fault = "reply"
        started = pair.waiting(lambda: mem.conversation("c").append(said("okapi")))
        pair.signal()  # The proxy drops this answer, and its warning too.
        until(lambda: started.done() or (proxy.answered.is_set() and pair.primary.sql(WAITING)))
        pair.signal()
        assert isinstance(started.exception(10), deedlog.CommitUnknown)


def test_an_auditor_never_waits_for_the_standby(pair, tenant):
    with opened(pair, tenant) as mem, deedlog.open(pair.url("auditor"), tenant) as audit:
        mem.run("r").step("s", lambda: 7)
        pair.part()
        assert pair.threads.submit(audit.run("r").step, "s", lambda: 8).result(10) == 7
