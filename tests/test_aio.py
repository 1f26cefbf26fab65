import asyncio
import inspect
import threading
import time
from contextvars import ContextVar
from functools import partial

import pytest

import deedlog
from tests.support.world import KEY, said


def in_loop(store, scenario):
    async def main():
        async with deedlog.aio.open(store) as mem:
            return await scenario(mem)

    return asyncio.run(main())


def async_refund(billing, pause=None, **options):
    async def lookup(key):
        await asyncio.sleep(0)
        return billing.lookup(key)

    @deedlog.effect(billing.provider(lookup=lookup), key="order-{order}-refund", **options)
    async def refund(order, cents, *, key):
        await (pause() if pause else asyncio.sleep(0.01))
        return billing.pay(key, order, cents)

    return refund


def test_every_blocking_call_has_a_twin_with_the_same_parameters():
    def calls(thing):
        methods = inspect.getmembers(thing, inspect.ismethod)
        return {name: list(inspect.signature(method).parameters) for name, method in methods if name[0] != "_"}

    def handles(mem):
        return [mem, mem.conversation("c"), mem.run("r"), mem.record("x"), mem.view("business")]

    async def scenario(mem):
        return [calls(each) for each in handles(mem)]

    with deedlog.open(":memory:") as mem:
        assert in_loop(":memory:", scenario) == [calls(each) for each in handles(mem)]


def test_tasks_share_commits_and_get_their_own_answers(store):
    async def scenario(mem):
        chat, writer, commits = mem.conversation("c"), mem._blocking._runtime.writer, []
        await chat.extend([said("first")])
        await chat.append(said("second"))
        submit, all_asked = writer.submit, threading.Event()

        def slow_submit(batches):
            all_asked.wait()
            commits.append(len(batches))
            return submit(batches)

        async def let_go():
            all_asked.set()

        writer.submit = slow_submit
        appends = [chat.append(said(str(n % 40)), key=str(n % 40)) for n in range(50)]
        *results, conflict, _ = await asyncio.gather(
            *appends, chat.append(said("x"), key="0"), let_go(), return_exceptions=True
        )
        assert [each.seq for each in results] == [3 + n % 40 for n in range(50)]
        assert 51 in (commits[0], commits[0] + commits[1])
        assert isinstance(conflict, deedlog.KeyConflict)
        assert await mem.at(3).conversation("c").messages(last=1) == [said("0")]
        assert [event.seq async for event in mem.events(last=2)] == [41, mem.head]

    in_loop(store, scenario)


def test_racing_tasks_perform_an_async_effect_once_on_their_own_loop(store, billing):
    request, places = ContextVar("request"), []

    async def pause():
        places.append((asyncio.get_running_loop(), request.get()))
        await asyncio.sleep(0.01)

    async def scenario(mem):
        request.set("mine")
        refund, run = async_refund(billing, pause, approval=True), mem.run("r")
        with pytest.raises(deedlog.ApprovalRequired) as waiting:
            await run.call(refund, order=1842, cents=4800)
        await mem.approve(waiting.value.approval_id, by="reviewer")
        results = await asyncio.gather(*(run.call(refund, order=1842, cents=4800) for _ in range(8)))
        assert (results, places) == (billing.payments * 8, [(asyncio.get_running_loop(), "mine")])
        assert await run.step("s", asyncio.sleep, 0, "slept") == "slept"
        assert (await mem.reconcile(refund.provider)).ok

    in_loop(store, scenario)


def test_cancelling_the_caller_lets_a_started_effect_end_and_closing_waits_for_it(store, billing):
    async def scenario(mem):
        entered = asyncio.Event()

        async def slow():
            entered.set()
            await asyncio.sleep(0.2)

        task = asyncio.create_task(mem.run("r").call(async_refund(billing, slow), order=1842, cents=4800))
        await entered.wait()
        task.cancel()
        with pytest.raises(asyncio.CancelledError):
            await task

    in_loop(store, scenario)
    with deedlog.open(store) as mem:
        assert (mem.effect(KEY).status, billing.paid) == ("succeeded", [4800])


def test_an_effect_whose_own_task_is_cancelled_has_ended(store, billing):
    async def cancelled():
        asyncio.current_task().cancel()
        await asyncio.sleep(1)

    async def scenario(mem):
        with pytest.raises(asyncio.CancelledError):
            await mem.run("r").call(async_refund(billing, cancelled), order=1842, cents=4800)
        assert (await mem.effect(KEY)).status == "unknown"
        await mem.settle(KEY, performed=False, by="operator", reason="it was cancelled")

    in_loop(store, scenario)


def status_after_waiting(mem):
    deadline = time.monotonic() + 30
    while (status := mem.effect(KEY).status) == "started" and time.monotonic() < deadline:
        time.sleep(0.01)
    return status


def test_an_effect_that_asyncio_run_cancels_after_a_time_out_can_be_settled(store, billing):
    async def job():
        entered = asyncio.Event()

        async def slow():
            entered.set()
            await asyncio.sleep(60)

        task = asyncio.create_task(mem.run("r").call(async_refund(billing, slow), order=1842, cents=4800))
        await entered.wait()
        await asyncio.wait_for(task, 0.01)

    mem = asyncio.run(deedlog.aio.open(store).__aenter__())
    with pytest.raises(TimeoutError):
        asyncio.run(job())
    with deedlog.open(store) as other:
        assert status_after_waiting(other) == "unknown"
        other.settle(KEY, performed=False, by="operator", reason="it was cancelled")
    asyncio.run(mem.run("r").call(billing.refund(), order=1842, cents=4800))
    asyncio.run(mem.close())
    assert billing.paid == [4800]


@pytest.mark.parametrize("error", [asyncio.CancelledError, deedlog.OutcomeUnknown])
def test_an_effect_that_is_cut_off_lasts_for_as_long_as_the_thread_that_it_started(store, billing, error):
    go_on = threading.Event()

    async def cancelled_in_a_thread():
        async with asyncio.timeout(None) as limit:
            cut_off = asyncio.current_task().cancel if error is asyncio.CancelledError else partial(limit.reschedule, 0)
            soon = asyncio.get_running_loop().call_soon_threadsafe
            await asyncio.to_thread(lambda: (soon(cut_off), go_on.wait(30)))

    async def scenario(mem):
        with pytest.raises(error):
            await mem.run("r").call(async_refund(billing, cancelled_in_a_thread), order=1842, cents=4800)
        with pytest.raises(deedlog.EffectInProgress):
            await mem.settle(KEY, performed=False, by="operator", reason="it was cancelled")
        go_on.set()
        with deedlog.open(store) as other:
            assert status_after_waiting(other) == "unknown"

    in_loop(store, scenario)


def test_errors_come_through_nested_and_odd_calls(store, billing):
    async def scenario(mem):
        async def nested():
            await asyncio.to_thread(mem._blocking.run("inner").step, "s", asyncio.sleep, 0)
            raise ConnectionError

        with pytest.raises(deedlog.OutcomeUnknown):
            await mem.run("r").call(async_refund(billing, nested), order=1842, cents=4800)
        with pytest.raises(RuntimeError, match="StopIteration"):
            await mem.run("r").step("s", lambda: next(iter([])))

    in_loop(store, scenario)


def test_the_blocking_api_awaits_an_async_effect_only_outside_a_loop(mem, billing):
    async def inside():
        with pytest.raises(deedlog.InvalidInput, match=r"deedlog\.aio"):
            mem.run("r").call(async_refund(billing), order=1842, cents=4800)

    asyncio.run(inside())
    assert mem.head == 0
    assert mem.run("r").call(async_refund(billing), order=1842, cents=4800)["id"] == "re_1"


def test_a_reply_is_streamed_followed_and_forked(store):
    async def scenario(mem):
        chat = mem.conversation("c")
        async with chat.stream("r") as reply:
            await reply.write("Hel")
            follower = chat.follow("r")
            assert (await anext(follower)).text == "Hel"
            await reply.write("lo")
        assert ([chunk.text async for chunk in follower], follower.state.status) == (["lo"], "completed")
        assert (await (await chat.fork("f")).context(99)).messages == [said("Hello", "assistant")]

    in_loop(store, scenario)


def test_giving_up_a_wait_for_an_event_loses_none(store):
    async def scenario(mem):
        async with mem.subscribe() as feed:
            with pytest.raises(TimeoutError):
                await asyncio.wait_for(anext(feed), 0.01)
            await mem.conversation("c").extend(map(said, "ab"))
            assert [(await anext(feed)).seq for _ in "ab"] == [1, 2]

    in_loop(store, scenario)
