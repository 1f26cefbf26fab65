"""What the fixtures of format 2 hold besides `story`: every other type of event, sealed secrets and encrypted files."""

import asyncio
import json
import os
from contextlib import suppress
from pathlib import Path
from unittest.mock import patch

import pydantic_ai
from agents import Runner, function_tool

import deedlog
from deedlog.adapters import pydantic_ai as pydantic_adapter
from deedlog.adapters.call_turns import CallTurns, Turn
from deedlog.adapters.langgraph import DeedlogSaver, DeedlogStore
from deedlog.adapters.openai_agents import DeedlogSession, protect
from deedlog.service.sessions import SessionStore
from deedlog.service.tokens import TokenStore, digest_of
from deedlog.transcripts.importer import import_paths
from tests.adapters.contract.desk import ASK
from tests.adapters.openai_agents import scripts
from tests.adapters.pydantic_ai import shop as pydantic_shop
from tests.recall.test_model_extraction import Chat
from tests.release import story
from tests.support.endpoint import serving
from tests.support.postgres import until
from tests.support.shop import Shop
from tests.support.world import ask, said
from tests.transcripts.samples import claude, lines

KEY = "the key of the fixtures, which guards nothing"
STATE = {"password": "Tr0ub4dor&3xyz"}
OF_TWO = {"approval": deedlog.Approval(approvers=2, editable=["cents"]), "money": deedlog.Money("cents", "USD")}
CAPPED = {"caps": [deedlog.Cap(100, of="cents", per="user")]}


def workflow(billing):
    @deedlog.workflow
    def cancel(run, order: int):
        return run.call(billing.refund(approval=True), order=order, cents=22)["cents"]

    return cancel


def protected_agent(mem, billing):
    @function_tool
    def refund(order: int, cents: int) -> str:
        return billing.pay(f"order-{order}-refund", order, cents)["id"]

    agent = scripts.agent([refund], ("refund", {"order": 24, "cents": 24}))
    return protect(agent, mem, {"refund": deedlog.Rule(approval=True)})


def tell(mem, billing):
    """In the current folder. Gives what a user would have kept outside the store."""
    _decide(mem, billing)
    _use_frameworks(mem, billing)
    _keep_history(mem)
    sessions, writer = SessionStore(mem._runtime.reader), mem._runtime.writer
    live, ended = (sessions.start(writer, name="lee", role="approver", issuer="sso", subject="7") for _ in range(2))
    sessions.end(writer, digest_of(ended))
    mem.run("sealed", user="ann").checkpoint(STATE)
    mem.rotate_key()
    mem.run("sealed").step("log in", lambda: STATE)
    return {"session": live, "ended_session": ended, "stored_keys": mem._runtime.store.keys.read()}


def _decide(mem, billing):
    run, refund = mem.run("rules", user="ann"), billing.refund(**OF_TWO)
    mem.approve(ask(run, refund, order=20), by="lead-1", arguments={"cents": 20})
    for by in ("lead-1", "lead-2", "lead-3"):
        mem.approve(mem.effect("order-3-refund").approval.id, by=by)
    run.call(billing.refund(**CAPPED), order=21, cents=60)
    ask(cancelled := mem.run("cancelled", user="ann"), refund, order=23)
    cancelled.cancel("No longer wanted")
    mem.start(cancel := workflow(billing), "cancel-22", user="ann", order=22)
    deedlog.Worker(mem, [cancel]).run(once=True)
    Shop(Path("shop.txt")).sell(sale := mem.run("sale", user="ann"))
    sale.undo()
    mem.pause(by="lead-1")
    mem.unpause(by="lead-1")
    mem.pause(tool="ship", by="lead-1", reason="Stocktaking")


def _use_frameworks(mem, billing):
    paused = Runner.run_sync(protected_agent(mem, billing), "Refund order 24", session=DeedlogSession(mem, "protected"))
    Path("run_state.json").write_text(json.dumps(paused.to_state().to_json()))
    session = DeedlogSession(mem, "compacted", user="ann")
    asyncio.run(session.add_items([said("a"), said("b")]))
    asyncio.run(scripts.compacting(session).run_compaction({"force": True}))

    shop = pydantic_shop.Shop(mem)
    shop.agent().run_sync(ASK, conversation_id="unkeyed", user_id="ann")
    call = pydantic_ai.ToolCallPart("refund", {"order": 25}, "1")
    history = pydantic_ai.Conversation(
        conversation_id="saved",
        messages=[pydantic_ai.ModelRequest.user_text_prompt("Refund order 25"), pydantic_ai.ModelResponse([call])],
        deferred_tool_requests=pydantic_ai.DeferredToolRequests(approvals=[call]),
    )
    asyncio.run(pydantic_adapter.DeedlogStore(mem).save(history, scope="ann"))

    DeedlogSaver(mem, user="kim").prune([story.THREAD["configurable"]["thread_id"]])
    items = DeedlogStore(mem, user="ann")
    items.put(("brief",), "read", {}, ttl=10)
    items.get(("brief",), "read", refresh_ttl=True)
    CallTurns(mem._runtime).answer(Turn("a-call", 0), "ann", lambda: True)


def _keep_history(mem):
    for edit in ([claude("b", "a")], [claude("b", "a"), claude("c", "a")]):
        Path("session.jsonl").write_text(
            lines(claude("a", None, session="edited"), *(each | {"sessionId": "edited"} for each in edit))
        )
        import_paths([Path("session.jsonl")], lambda: mem)
    Path("session.jsonl").unlink()
    for key in ("first", "again"):
        mem.remember("Ann likes coffee", user="ann", key=key)
    mem.hold("edited", by="counsel")
    mem.lift_hold("edited", by="counsel")


def tell_of_trouble(place, clock, billing):
    """The tenant "Other" is rolled back, loses a witness and an archive, and has its files encrypted."""

    def other(**options):
        return deedlog.open(place.location, "Other", clock=clock, **options)

    with other() as mem:
        TokenStore(mem._runtime.reader).issue(mem._runtime.writer, "bot", "agent", user=None, lifetime=None, by="admin")
    with place.snapshot(), other() as mem:
        mem.conversation("lost").append(said("Lost in the rollback"))
    with other() as mem:
        with suppress(deedlog.EffectHeld):
            mem.run("held").call(billing.refund(deedlog.Provider("billing")), order=30, cents=30)
        mem.release("order-30-refund", by="admin", reason="Not paid")
        mem.release(by="admin", reason="Nothing was paid")
        TokenStore(mem._runtime.reader).reinstate(mem._runtime.writer, None, "admin")
    other(witness="lost.db").close()
    Path("lost.db").unlink()
    with other() as mem:
        mem.retire_witness(by="admin", reason="Lost")
        mem.conversation("cold").append(said("In an encrypted archive"))
        with suppress(deedlog.ArchiveError):
            mem.archive("billing.jsonl/not-a-folder", conversation="cold")
        mem.conversation("returned").append(said("Back from the archive"))
        mem.archive("archive", conversation="returned", purge=True)
        mem.unarchive(conversation="returned")

    chat = Chat()
    chat.replies["Unreadable"] = "No JSON"
    with serving(chat) as chat.url, other(recall=chat.settings(background=True)) as mem:
        mem.conversation("unread", user="ann").append(said("Unreadable"))
        until(lambda: next(mem.events(types=["extraction.deferred"]), None))

    with patch.dict(os.environ, DEEDLOG_KEY=KEY), other() as mem:
        mem.run("sealed").checkpoint(STATE)
        mem.archive("encrypted_archive", conversation="cold", purge=True)
        mem.conversation("forgotten", user="pat").append(said("Forget Pat"))
        mem.backup("encrypted_backup")
        # Only the backup's manifest and the default witness know of what follows.
        mem.forget(user="pat")
        mem.run("late").call(billing.refund(), order=31, cents=31)
        mem.pause(tool="ship", by="lead-1")
        return Path(mem._runtime._default_witness.label)
