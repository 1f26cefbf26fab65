"""Growth cases for lists. Every page is full at both sizes, once the smaller store has 100,000 events."""

from collections.abc import Callable, Iterator
from datetime import timedelta
from functools import partial
from itertools import repeat

import deedlog
from benchmarks.growth.cases import case
from benchmarks.growth.dataset import THREADS, Dataset, thread_graph

Calls = Iterator[Callable[[], object]]
PAGE = 20


def _again_and_again(data: Dataset, *calls: Callable[[deedlog.Memory], object]) -> Calls:
    def call_all() -> None:
        if not all(call(mem) for call in calls):
            raise RuntimeError("A list is empty.")

    with data.open() as mem:
        yield from repeat(call_all)


def _each_list(**options: object) -> list[Callable[[deedlog.Memory], object]]:
    def items(kind: str, mem: deedlog.Memory) -> object:
        return getattr(mem, f"page_{kind}")(status=None, limit=PAGE, total=True, **options).items

    return [partial(items, kind) for kind in ("conversations", "runs", "effects", "approvals", "records")]


@case("List one user's conversations, runs, effects, approvals and records")
def of_user(data: Dataset) -> Calls:
    return _again_and_again(data, *_each_list(user=f"user-{data.kept}"))


@case("List the newest of each kind, with totals")
def newest(data: Dataset) -> Calls:
    return _again_and_again(data, *_each_list(from_end=True))


@case("List each kind by date, with totals")
def by_date(data: Dataset) -> Calls:
    since = data.time_of(data.kept)
    return _again_and_again(data, *_each_list(since=since, until=since + timedelta(days=90)))


@case("List by status and tool, with totals")
def by_status(data: Dataset) -> Calls:
    return _again_and_again(
        data,
        lambda mem: mem.page_approvals(tool="refund", total=True).items,
        lambda mem: mem.page_effects(status="denied", tool="refund", limit=5, total=True).items,
        lambda mem: mem.counts(),
    )


@case("List at an old offset, with totals")
def at_offset(data: Dataset) -> Calls:
    with data.open() as mem:
        asked = mem.effect(f"refund-{data.kept}").approvals[0].seq
    return _again_and_again(
        data,
        lambda mem: mem.at(asked).page_approvals(total=True).items,
        lambda mem: mem.at(asked).page_conversations(status="open", limit=PAGE, from_end=True, total=True).items,
        lambda mem: mem.at(asked).effects(conversation=f"chat-{data.kept}-0"),
        lambda mem: mem.at(data.time_of(data.kept)).runs(limit=PAGE),
    )


@case("List events by user, by type and by date")
def events(data: Dataset) -> Calls:
    return _again_and_again(
        data,
        lambda mem: list(mem.events(user=f"user-{data.kept}")),
        lambda mem: mem.page_events(types="approval.denied", limit=5, from_end=True).items,
        lambda mem: mem.page_events(since=data.time_of(data.kept), limit=PAGE).items,
    )


@case("DeedlogSaver.list(None, limit=10)")
def checkpoints(data: Dataset) -> Calls:
    with data.open() as mem:
        while True:
            saver = thread_graph(mem).checkpointer
            yield lambda saver=saver: list(saver.list(None, limit=10))


@case("DeedlogSaver.delete_for_runs")
def runs_of_graphs(data: Dataset) -> Calls:
    with data.open() as mem:
        saver = thread_graph(mem).checkpointer
        for thread in reversed(range(THREADS)):
            if next(saver.list(None, filter={"run_id": f"run-{thread}-0"}), None):
                yield partial(thread_graph(mem).checkpointer.delete_for_runs, [f"run-{thread}-0"])
