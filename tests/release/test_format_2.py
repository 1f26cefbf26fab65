"""What format 2 added still holds, besides all that `test_formats` checks."""

import asyncio
import json
import shutil
from pathlib import Path

import pytest
from agents import Runner, RunState

import deedlog
from deedlog.adapters.openai_agents import DeedlogSession
from deedlog.adapters.pydantic_ai import DeedlogStore
from deedlog.events.envelope import Identity
from deedlog.recovery import backup_format
from deedlog.service.sessions import SessionStore
from deedlog.service.tokens import TokenStore, digest_of
from deedlog.storage import locations
from tests.release import story_2
from tests.release.fixture_folders import only
from tests.support.shop import Shop
from tests.support.world import ask, said

pytestmark = [pytest.mark.slow, only("[2-9]*")]


def test_its_rules_still_hold(mem, old):
    run, billing, paid = mem.run("rules"), old.billing, old.billing.paid
    approval_id = ask(run, of_two := billing.refund(**story_2.OF_TWO), order=20)
    assert mem.approve(approval_id, by="lead-1").status == "waiting"
    mem.approve(approval_id, by="lead-2")
    run.call(of_two, order=20, cents=4800)
    with pytest.raises(deedlog.CapReached):
        run.call(billing.refund(**story_2.CAPPED), order=26, cents=60)
    mem.approve(mem.effect("order-22-refund").approval.id, by="lead-1")
    deedlog.Worker(mem, [story_2.workflow(billing)]).run(once=True)
    assert (mem.run("cancel-22").result(), billing.paid) == (22, [*paid, 20, 22])

    shop = Shop(old.folder / "shop.txt")
    with pytest.raises(deedlog.EffectsPaused):
        mem.run("shipping").call(shop.ship, order=2)
    assert shop.done == ["reserve", "charge", "uncharge", "release"]
    assert [mem.effect(key).status for key in ("charge-1", "order-23-refund")] == ["undone", "withdrawn"]


def test_its_state_sessions_and_histories_are_as_saved(mem, old):
    assert mem.run("sealed").last_checkpoint() == mem.run("sealed").steps()["log in"] == story_2.STATE
    assert [each["content"] for each in mem.conversation("edited").messages()] == ["a", "c"]
    assert asyncio.run(DeedlogSession(mem, "compacted").get_items()) == [said("In short: a b")]
    history = asyncio.run(DeedlogStore(mem).load("saved", scope="ann"))
    assert history.messages[0].parts[0].content == "Refund order 25"
    assert [call.args for call in history.deferred_tool_requests.approvals] == [{"order": 25}]
    people = SessionStore(mem._runtime.reader).people(TokenStore(mem._runtime.reader).read())
    assert [digest for digest, _ in people] == [digest_of(old.session)]

    agent, paid = story_2.protected_agent(mem, old.billing), old.billing.paid
    (approval,) = (each for each in mem.approvals() if each.arguments.get("order") == 24)
    mem.approve(approval.id, by="lead-1")
    state = asyncio.run(RunState.from_json(agent, json.loads((old.folder / "run_state.json").read_text())))
    assert not asyncio.run(Runner.run(agent, state, session=DeedlogSession(mem, "protected"))).interruptions
    assert old.billing.paid == [*paid, 24]


def test_a_restored_store_opens_its_seals_with_the_keys_that_were_kept(old, tmp_path, monkeypatch):
    deedlog.restore(old.folder / "backup", tmp_path / "restored", "default", **old.options)
    monkeypatch.setenv("DEEDLOG_OLD_KEYS", "\n".join(old.stored_keys))
    with deedlog.open(tmp_path / "restored", **old.options) as mem:
        assert mem.run("sealed").last_checkpoint() == mem.run("sealed").steps()["log in"] == story_2.STATE


def test_an_encrypted_backup_restores_and_the_default_witness_knows_what_came_after(old, tmp_path, monkeypatch):
    backup, store, options = old.folder / "encrypted_backup", tmp_path / "restored", {"clock": old.options["clock"]}
    with pytest.raises(deedlog.EncryptionKeyError):
        deedlog.restore(backup, store)
    monkeypatch.setenv("DEEDLOG_KEY", story_2.KEY)
    contents = backup_format.read_manifest(backup).tenants["Other"]
    log_id = Identity(bytes.fromhex(contents.secret)).log_id
    witness = Path(locations.open_default_witness_store(store, locations.address_of(store), "Other", log_id).label)
    witness.parent.mkdir(parents=True)
    shutil.copy(old.folder / "default_witness.db", witness)

    options["archives"] = [old.folder / "encrypted_archive", old.folder / "archive"]
    deedlog.restore(backup, store, **options)
    with deedlog.open(store, "Other", **options) as mem:
        assert mem.run("sealed").last_checkpoint() == story_2.STATE
        assert mem.conversation("cold").messages() == [said("In an encrypted archive")]
        assert contents.erasures and mem.conversation("forgotten").messages() == []
        mem.release(by="admin", reason="Nothing else was paid")
        with pytest.raises(deedlog.EffectsPaused):
            mem.run("shipping").call(Shop(old.folder / "shop.txt").ship, order=2)
        with pytest.raises(deedlog.EffectHeld):
            mem.run("late").call(old.billing.refund(deedlog.Provider("billing")), order=31, cents=31)
