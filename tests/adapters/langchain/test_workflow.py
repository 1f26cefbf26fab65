"""A worker resumes a graph after a decision, a settlement or a crash, and never beside the application."""

import asyncio
import threading
from dataclasses import dataclass
from datetime import UTC, datetime

import pytest
from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver
from langgraph.runtime import get_runtime
from langgraph.types import Command

import deedlog
from deedlog.adapters.langgraph import DeedlogSaver, as_workflow, graph_workflow
from tests.adapters.contract.desk import ASK, refund
from tests.adapters.langchain.conftest import Shop, T
from tests.support.postgres import until
from tests.support.processes import die, until_killed
from tests.support.world import raises


@pytest.fixture(autouse=True)
def _real_time(clock):
    clock.now = datetime.now(UTC)  # LangGraph dates its checkpoints itself.


def worker_of(shop, **options):
    worker = deedlog.Worker(shop.mem, [as_workflow(shop.agent, is_async=shop.is_async, **options)])
    worker.run(once=True)
    return lambda: worker.run(once=True)


def replies(shop):
    return [each["content"] for each in shop.mem.conversation("chat").messages()].count("Done.")


def open_runs(shop):
    return [each for each in shop.mem.runs("running") if each.workflow]


def wind_up(clock, work):
    """Of the runs that are due together for one thread, the later ones give way and try again a moment later."""
    for seconds in (61, 2, 2):
        clock.advance(seconds=seconds), work()


def approve_all(shop):
    for each in shop.mem.approvals():
        shop.mem.approve(each.id, by="lee")


@dataclass
class Context:
    customer: str


@pytest.mark.parametrize("is_async", [False, True])
def test_the_worker_finishes_an_approved_call_with_the_applications_config_and_context(mem, billing, is_async):
    def refund(order: int, cents: int, config: RunnableConfig):
        """Refund an order."""
        return f"{config['configurable']['shop']} {get_runtime().context.customer} {shop.refund(order, cents)['id']}"

    shop, saver = Shop(mem, billing, is_async), DeedlogSaver(mem, user=lambda config: config["configurable"]["user"])
    shop.build(refund, approval=True, saver=saver, agent={"context_schema": Context})
    with pytest.raises(deedlog.InvalidInput, match="takes a context"):
        as_workflow(shop.agent)
    work = worker_of(shop, options=lambda thread, user: {"context": Context(user)})
    shop.say(config={"configurable": {"thread_id": "chat", "user": "ann", "shop": "north"}}, context=Context("ann"))
    assert (work(), billing.paid) == (0, [])
    approve_all(shop), work()
    assert (shop.model.told, replies(shop), open_runs(shop)) == (["north ann re_1"], 1, [])


def test_two_decisions_a_denial_and_a_further_request_give_one_reply(shop, billing, clock):
    shop.build(approval=True).model.plan(ASK, [refund(1, 1), refund(2, 2)], refund(3, 3))
    work = worker_of(shop)
    shop.say(), approve_all(shop), work()
    shop.mem.deny(shop.mem.approvals()[0].id, by="lee"), work()
    wind_up(clock, work)
    assert (sorted(billing.paid), replies(shop), open_runs(shop)) == ([1, 2], 1, [])


def test_a_run_that_has_just_given_way_is_not_taken_for_dead(shop, billing, monkeypatch):
    wait, locks = graph_workflow._wait_for_other_workers, shop.mem._runtime.store.liveness_lock
    liveness, discard, earlier = locks.liveness, locks.discard, []
    both, has_read, has_looked = threading.Barrier(2), threading.Event(), threading.Event()

    def in_order(mem, run):
        both.wait(30)
        if run.first_seq == min(each.first_seq for each in open_runs(shop)):
            earlier.append(threading.current_thread())
        else:
            assert has_read.wait(30)
        wait(mem, run)

    def once_it_has_left(token):
        if threading.current_thread() in earlier and not has_read.is_set():
            has_read.set()
            until(lambda: liveness(token) != "alive")
            found, _ = liveness(token), has_looked.set()
            return found
        return liveness(token)

    def late(token):
        """A lock that is released before it is removed looks dead in between."""
        assert liveness(token) != "gone" or has_looked.wait(30)
        discard(token)

    shop.build(approval=True).model.plan(ASK, [refund(1, 1), refund(2, 2)])
    work = worker_of(shop)
    shop.say(), approve_all(shop)
    monkeypatch.setattr(graph_workflow, "_wait_for_other_workers", in_order)
    monkeypatch.setattr(locks, "liveness", once_it_has_left)
    monkeypatch.setattr(locks, "discard", late)
    work()
    assert (has_read.is_set(), sorted(billing.paid), replies(shop)) == (True, [1, 2], 1)


def test_the_worker_goes_on_after_a_settlement_a_lookup_and_a_pause(shop, billing, clock):
    work, billing.after = worker_of(shop.build()), raises(TimeoutError())
    shop.say(), work()
    shop.mem.settle(shop.mem.effects()[0].key, performed=True, result="re_1", by="lee", reason="Seen."), work()
    clock.advance(seconds=2), work()
    assert (replies(shop), billing.paid, open_runs(shop)) == (1, [4800], [])

    work, billing.after = worker_of(shop.build(provider=billing.provider(), key="k")), raises(TimeoutError())
    shop.say(), work(), clock.advance(seconds=2), work()
    assert (replies(shop), billing.paid) == (2, [4800] * 2)

    work = worker_of(shop.build(approval=True, key="k2"))
    shop.say(), shop.mem.pause(by="lee"), approve_all(shop), work()
    assert [each.wait.on for each in open_runs(shop)] == ["pause"]
    shop.mem.unpause(by="lee"), work()
    assert (replies(shop), billing.paid) == (3, [4800] * 3)


@pytest.mark.slow
@pytest.mark.parametrize("where", ["tool", "model"])
def test_the_worker_finishes_a_turn_whose_application_was_killed(one_store, sqlite_place, billing, clock, where):
    def shop_on(mem):
        return Shop(mem, billing).build(provider=billing.provider(), saver=DeedlogSaver(mem))

    def application():
        dying = shop_on(deedlog.open(sqlite_place.location, clock=clock))
        billing.after, dying.model.before = die if where == "tool" else None, lambda told: told and die()
        dying.say(durability="sync")

    until_killed(application)
    work = worker_of(shop := shop_on(one_store))
    assert replies(shop) == (where == "tool")  # Nothing shows that the other is dead, until it has long been quiet.
    clock.advance(seconds=70), work()
    assert replies(shop) == (where == "tool")
    clock.advance(minutes=5), work()
    assert (replies(shop), billing.paid, open_runs(shop)) == (1, [4800], [])


@pytest.mark.parametrize("decide", ["approve", "deny"])
@pytest.mark.parametrize("first", ["application", "worker"])
def test_when_both_resume_only_one_asks_the_model(shop, billing, clock, first, decide):
    asked, saver = [], InMemorySaver()
    shop.build(approval=True, saver=saver)
    shop.say(), getattr(shop.mem, decide)(shop.stop.value["approval_id"], by="lee")
    at_call, go_on = threading.Event(), threading.Event()

    def read(config, get_tuple=saver.get_tuple):
        """The second to come has read the stopped thread, and is held up just before its call."""
        found = get_tuple(config)
        if config["configurable"].get("checkpoint_id") and not at_call.is_set():
            at_call.set()
            assert go_on.wait(30)
        return found

    saver.get_tuple, shop.model.before = read, asked.append
    work = deedlog.Worker(shop.mem, [as_workflow(shop.agent)]).run
    racers = [lambda: shop.run(None), lambda: work(once=True)][:: 1 if first == "application" else -1]
    (second := threading.Thread(target=racers[1])).start()
    assert at_call.wait(10)
    racers[0](), go_on.set(), second.join()
    assert (len(asked), replies(shop), billing.paid) == (1, 1, [4800] * (decide == "approve"))
    wind_up(clock, lambda: work(once=True))
    assert (shop.agent.get_state(T).next, len(asked), open_runs(shop)) == ((), 1, [])


def test_a_worker_does_not_bury_what_the_user_wrote_meanwhile(shop, billing):
    def interfere(_):
        shop.model.before = None
        (other := threading.Thread(target=shop.say, args=("Any news?",))).start(), other.join()

    work = worker_of(shop.build(approval=True))
    shop.say(), approve_all(shop)
    shop.model.before = interfere
    work()
    assert [each.text for each in shop.agent.get_state(T).values["messages"]][-2:] == ["Any news?", "Done."]
    assert billing.paid == [4800]


def test_a_worker_leaves_a_breakpoint_and_another_agents_thread_alone(shop, billing, clock):
    saver = InMemorySaver()
    others = [
        worker_of(shop.build(saver=saver, agent={"name": "other"})),
        worker_of(shop.build(saver=saver), owns=str.isdigit),
    ]
    shop.build(approval=True, saver=saver).say(), approve_all(shop)
    assert ([work() for work in others], billing.paid) == ([0, 0], [])

    shop.build(key="k", agent={"interrupt_before": ["tools"]}).model.plan(ASK, refund(), refund())
    work = worker_of(shop, name="third")
    shop.say(), shop.run(None), clock.advance(minutes=10)
    assert (work(), shop.agent.get_state(T).next) == (0, ("tools",))


def test_on_the_official_savers_that_are_only_sync_or_only_async(shop, billing, tmp_path):
    with SqliteSaver.from_conn_string(str(tmp_path / "sync.db")) as saver:
        shop.build(approval=True, saver=saver).say(), approve_all(shop), worker_of(shop)

    async def main():
        async with AsyncSqliteSaver.from_conn_string(str(tmp_path / "async.db")) as saver:
            agent = shop.build(approval=True, key="k", saver=saver).agent
            await agent.ainvoke({"messages": [ASK]}, T), await agent.ainvoke(Command(resume="?"), T)
            approve_all(shop)
            await deedlog.Worker(shop.mem, [as_workflow(agent, name="async", is_async=True)]).run_async(once=True)

    asyncio.run(main())
    assert (billing.paid, replies(shop)) == ([4800, 4800], 2)
