"""What any format stored opens, whole, in every later release. A released folder is never made again or edited."""

import secrets
import shutil
from types import SimpleNamespace

import psycopg
import pytest
from langgraph.types import Command

import deedlog
from deedlog.adapters.eventsourcing import DeedlogRecorder
from deedlog.adapters.langgraph import DeedlogStore
from deedlog.events.codec import BODY_TYPES
from deedlog.recovery import backup_format
from deedlog.relay import records
from deedlog.replay import streams
from deedlog.service.tokens import TokenStore, digest_of
from tests.adapters.openai_agents import scripts
from tests.release import story
from tests.release.fixture_folders import HERE, only
from tests.support import postgres
from tests.support.stores import files_holding
from tests.support.world import said

pytestmark = pytest.mark.slow


def reads_as_told(mem, old):
    assert mem.verify(anchor=(old.head, old.link), signed=old.signed, public_key=old.public_key, archives=True).ok
    assert [event.seq for event in mem.at(old.head).events()] == list(range(1, old.head + 1))
    chat = mem.conversation("talk")
    masked, reply = said("password=[secret:password]"), said("On it.", "assistant")
    assert chat.messages() == [said("Cancel order 1842"), story.ODD, masked, reply]
    assert chat.metadata() == {"channel": "web"}
    assert chat.supplied(old.context).messages == old.supplied
    assert chat.page(after=old.cursor, limit=1).items[0].message == story.ODD
    assert mem.conversation("branch").messages() == [said("Cancel order 1842"), said("Keep it after all")]
    assert mem.conversation("old").messages() == [said("From long ago")]
    assert mem.conversation("gone").messages() == []
    assert [fact.text for fact in mem.facts(user="kim", topic="platform")] == ["We deploy on Harbour"]
    assert mem.recall("Where do we deploy?", user="kim").hits[0].text == "We deploy on Harbour"
    assert [hold.conversation for hold in mem.holds()] == ["talk"]
    assert mem.run("work").last_checkpoint() == {"stage": 2}
    assert mem.run("done").result() == {"ok": True}
    assert mem.effect("order-1842-refund").result["cents"] == 4800
    assert [item.key for item in DeedlogStore(mem, user="kim").search(("notes",))] == ["kept"]
    assert DeedlogRecorder(mem).select_events(story.AGGREGATE.originator_id) == [story.AGGREGATE]


def test_a_store_opens_whole(mem, store, old):
    assert mem.head == old.head
    reads_as_told(mem, old)
    spoken = mem.view("spoken").get("kim")
    assert {each.matches_live for each in mem.rebuild()} <= {True, None}
    assert mem.view("spoken").get("kim") == spoken > 0
    with deedlog.open(store, "Other", create=False) as other:
        assert other.conversation("talk").messages() == [said("Another tenant's")]


@only(kinds=["postgres"])
def test_an_agents_role_lists_it_with_the_grants_that_it_had(store, old):
    role = f"agent_{secrets.token_hex(4)}"
    with psycopg.connect(store, autocommit=True) as owner:
        owner.execute(f"""CREATE ROLE {role} LOGIN PASSWORD 'agent';
            GRANT USAGE ON SCHEMA deedlog, deedlog_views TO {role};
            GRANT SELECT ON ALL TABLES IN SCHEMA deedlog, deedlog_views TO {role};
            GRANT INSERT, UPDATE, DELETE ON ALL TABLES IN SCHEMA deedlog_views TO {role}""")
        try:
            url = postgres.changed(store, user=role, password="agent")
            with deedlog.open(url, read_only=True, **old.options) as mem:
                assert "talk" in [each.id for each in mem.conversations(user="kim")]
                assert mem.page_effects(tool="refund", total=True).total == len(mem.effects(tool="refund")) > 0
            assert owner.execute("SELECT FROM deedlog_views.rows WHERE tab = 'effects:entries'").fetchall()
        finally:
            owner.execute(f"DROP OWNED BY {role}; DROP ROLE {role}")


def test_its_keys_and_decisions_still_hold(mem, old):
    assert mem.conversation("talk", user="kim").append(said("Cancel order 1842"), key="msg-1").seq == old.first
    run, refund, paid = mem.run("work"), old.billing.refund(approval=True), old.billing.paid
    assert run.step("find", lambda: pytest.fail("It ran again.")) == {"cents": 4800}
    assert run.call(refund, order=1842, cents=4800)["cents"] == 4800
    with pytest.raises(deedlog.Denied):
        run.call(refund, order=2, cents=4800)
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(old.billing.refund(deedlog.Provider("billing")), order=5, cents=50)
    with pytest.raises(deedlog.Erased):
        mem.run("again").call(old.billing.refund(), order=6, cents=60)
    assert old.billing.paid == paid
    run.call(refund, order=3, cents=4800)  # Approved then, and not yet used.
    assert old.billing.paid == [*paid, 4800]


def test_a_graph_and_an_agent_go_on_from_their_approvals(mem, old):
    paid = old.billing.paid
    for order in (8, 9):
        mem.approve(mem.effect(f"order-{order}-refund").approval.id, by="reviewer")
    story.graph(mem, old.billing).invoke(Command(resume=True), story.THREAD)
    scripts.go(mem, story.agent(old.billing))
    assert old.billing.paid == [*paid, 80, 90]
    assert mem.verify().ok


def test_its_tokens_and_shares_still_hold(mem, old, clock):
    ring = TokenStore(mem._runtime.reader).read()
    standing = [ring.status(ring.tokens[digest_of(secret)], clock()) for secret in (old.token, old.revoked_token)]
    assert standing == ["active", "revoked"]
    assert streams.guests(mem._runtime.reader, "talk") == {"lee": "read"}


def test_a_backup_restores_into_either_kind_of_store(old, place):
    assert deedlog.verify_backup(old.folder / "backup").ok
    restored = deedlog.restore(old.folder / "backup", place.location, **old.options)
    assert sorted(each.tenant for each in restored) == ["Other", "default"]
    with deedlog.open(place.location, **old.options) as mem:
        reads_as_told(mem, old)


def test_an_archive_gives_its_bodies_back(mem, old):
    mem.unarchive(conversation="old")
    shutil.rmtree(old.folder / "archive")
    assert mem.conversation("old").messages() == [said("From long ago")]


def test_evidence_still_verifies(old):
    report = deedlog.verify_evidence(old.folder / "evidence.jsonl", old.public_key)
    assert (report.ok, report.conversation, report.link) == (True, "talk", old.link)


def test_records_of_a_topic_are_still_read(mem, old):
    polled = [
        SimpleNamespace(key=key.encode(), value=value.encode(), topic="t", partition=0, offset=offset)
        for offset, (key, value, _) in enumerate(old.records)
    ]
    assert [each.entry for each in records.Assembler().take(polled)] == mem._runtime.reader.bare.read(0, limit=3)


def test_an_erasure_leaves_no_byte_in_its_files(mem, old_place, old):
    in_files = old_place.files_holding
    words = ["Cancel order 1842", "Keep it after all", "We deploy on", '"user":"kim"']
    assert all(map(in_files, words))
    assert mem.forget(user="kim", override_hold=True).complete
    assert not any(map(in_files, words)) and not files_holding(old.folder / "archive", "From long ago")
    assert (mem.verify(archives=True).ok, mem.digests()) == (True, mem.at(mem.head).digests())


@pytest.mark.parametrize("kind", ["sqlite", "postgres"])
def test_every_type_of_event_is_in_a_fixture(kind):
    stored = {
        entry.type
        for backup in HERE.glob(f"format_*/{kind}/backup")
        for contents in backup_format.read_manifest(backup).tenants.values()
        for part in contents.parts
        for page in backup_format.read_part(backup, part)
        for entry in page
        if entry.body is not None
    }
    assert stored == set(BODY_TYPES), "See 'What must not change' in CONTRIBUTING.md."
