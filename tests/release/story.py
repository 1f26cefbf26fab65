"""A desk's day, which every fixture was made by telling. `story_2` adds what the fixtures of format 2 hold besides."""

import asyncio
from contextlib import suppress
from datetime import timedelta
from uuid import UUID

from eventsourcing.persistence import StoredEvent
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode

import deedlog
from deedlog.adapters.eventsourcing import DeedlogRecorder
from deedlog.adapters.langgraph import DeedlogSaver, DeedlogStore, as_tool
from deedlog.adapters.openai_agents import DeedlogSession
from deedlog.service import access
from deedlog.service.tokens import TokenStore
from tests.adapters.openai_agents import scripts
from tests.support.world import ask, raises, said, time_out

ODD = said("Zoë \x00 \ud83d \N{GRINNING FACE}") | {"n": 2**80, "x": [1.5, None, {"$ext": 1}]}
THREAD = {"configurable": {"thread_id": "graph"}}
AGGREGATE = StoredEvent(UUID(int=7), 1, "shop:Opened", b"\xff\x00")
SPOKEN = deedlog.View(
    "spoken",
    key=lambda event: event.body.user if event.type == "message.added" else None,
    fold=lambda n, _: n + 1,
    initial=0,
)


def graph(mem, billing):
    def model(_):
        return {
            "messages": [AIMessage("", tool_calls=[{"id": "1", "name": "refund", "args": {"order": 8, "cents": 80}}])]
        }

    tools = ToolNode([as_tool(mem, billing.refund(approval=True))])
    builder = StateGraph(MessagesState).add_sequence([model, tools]).add_edge(START, "model")
    return builder.compile(checkpointer=DeedlogSaver(mem, user="kim"), store=DeedlogStore(mem, user="kim"))


def agent(billing):
    return scripts.agent([billing.refund(approval=True)], ("refund", {"order": 9, "cents": 90}))


def tell(mem, clock, billing, archive):
    """Gives what a user would have kept outside the store."""
    kept = _talk(mem)
    _work(mem, clock, billing)
    _use_frameworks(mem, billing)
    reader, writer = mem._runtime.reader, mem._runtime.writer
    access.set_access(reader, writer, "talk", "lee", "read", "kim", None, lambda: None)
    keyring = TokenStore(reader)
    kept["token"], _ = keyring.issue(writer, "guest", "agent", user="lee", lifetime=None, by="admin")
    kept["revoked_token"], _ = keyring.issue(writer, "old", "admin", user=None, lifetime=None, by="admin")
    keyring.revoke(writer, "old", "admin")

    mem.conversation("old", user="kim").extend([said("From long ago"), said("Forget this line")], key="old-1")
    mem.conversation("gone", user="pat").append(said("Forget Pat"), key="gone-1")
    mem.run("gone", conversation="gone").call(billing.refund(), order=6, cents=60)
    mem.hold("talk", by="counsel")
    mem.archive(archive, conversation="old", purge=True)
    mem.forget(seq=mem.conversation("old").page().items[1].seq)
    mem.forget(user="pat")
    return kept


def _talk(mem):
    chat = mem.conversation("talk", user="kim")
    first = chat.append(said("Cancel order 1842"), key="msg-1").seq
    chat.extend([ODD, deedlog.NewNote({"mood": "calm"}), said("password=hunter2-hunter2")])
    chat.pin(first)
    chat.describe({"channel": "web"})
    with chat.stream("reply") as reply:
        reply.write("On ")
        reply.flush()
        reply.write("it.")
    chat.fork("branch", at=first).append(said("Keep it after all"))
    chat.summarize(said("Kim wants to cancel.", "system"), last=first)
    context = chat.context(budget=4000)
    chat.close()
    mem.remember("We deploy on Fabric", user="kim", topic="platform", sources=[first])
    for _ in range(2):
        mem.remember("We deploy on Harbour", user="kim", topic="platform")
    mem.retract(mem.remember("Kim likes tea", user="kim").seq, user="kim")
    mem.extract("branch", extractor=lambda _: [])
    return {"first": first, "context": context.seq, "supplied": context.messages, "cursor": chat.page(limit=1).next}


def _work(mem, clock, billing):
    run, refund = mem.run("work", conversation="talk"), billing.refund(approval=True)
    run.lease("worker")
    run.step("find", lambda: {"cents": 4800})
    with suppress(OSError):
        run.step("mail", raises(OSError("no route")))
    run.checkpoint({"stage": 2})
    run.resume()
    mem.approve(ask(run, refund), by="reviewer")
    time_out(run, refund, billing, "after")
    run.call(refund, order=1842, cents=4800)
    mem.deny(ask(run, refund, order=2), by="reviewer", reason="Too late")
    mem.approve(ask(run, refund, order=3), by="reviewer")
    _fail(run, billing, 4, deedlog.NotPerformed("declined"))
    _fail(run, billing, 11, TimeoutError())
    run.release()
    brief = billing.refund(approval=True, approval_lifetime=timedelta(hours=1))
    for _ in range(2):
        ask(run, brief, order=7)
        clock.advance(hours=2)
    billing.pay("order-10-refund", order=10, cents=100)
    tickets = {}
    mirror = deedlog.Mirror(
        "tickets", expected=lambda record: record.succeeded() or None, read=tickets.get, write=tickets.__setitem__
    )
    report = mem.reconcile(billing.provider(), mirror, repair=True)
    (standing,) = (each for each in report.findings if each.kind == "unapproved_effect")
    mem.acknowledge(standing.id, by="auditor", reason="Paid by hand")
    _fail(run, billing, 5, TimeoutError())  # After reconciling, so that it stays unknown.
    mem.run("done").complete({"ok": True})


def _fail(run, billing, order, error):
    billing.before = raises(error)
    with suppress(deedlog.NotPerformed, deedlog.OutcomeUnknown):
        run.call(billing.refund(deedlog.Provider("billing")), order=order, cents=50)


def _use_frameworks(mem, billing):
    graph(mem, billing).invoke({"messages": [("user", "Refund order 8")]}, THREAD)
    store = DeedlogStore(mem, user="kim")
    for key in ("kept", "dropped"):
        store.put(("notes", "kim"), key, {"text": key})
    store.delete(("notes", "kim"), "dropped")
    scripts.go(mem, scripts.agent([]), "Hi", run_id="greeting")
    asyncio.run(DeedlogSession(mem, "s", user="kim").pop_item())
    with suppress(deedlog.ApprovalRequired):
        scripts.go(mem, agent(billing), "Refund order 9")
    DeedlogRecorder(mem).insert_events([AGGREGATE])
