"""The console's pages at 10,000 events and at the large size, from `deedlog serve` over loopback, on both stores."""

import os
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from functools import partial
from pathlib import Path

import httpx

from benchmarks.growth import dataset
from benchmarks.growth.dataset import WAITING, Dataset
from benchmarks.measuring import MESSAGE, Result, Settings, in_turns, seconds_each, time_ratio
from benchmarks.scale import SMALL
from benchmarks.service import serving
from deedlog.memory.runtime import runtime_of
from deedlog.service.tokens import TokenStore
from tests.support import postgres

AT_MOST = 1.5
FETCHES = 3

# {n} is a customer from the middle of the log, and "long" a conversation that holds a tenth of the log.
PAGES = {
    "the overview": "/",
    "the Inbox": "/inbox",
    "the Inbox, searched": "/inbox?q=refund-{waiting}",
    "an approver's decisions": "/inbox?status=all&approver=reviewer-1",
    "an approval": "/inbox/approvals/{approval}",
    "an effect": "/inbox/effects/refund-{n}",
    "caps and the stop switch": "/inbox/limits",
    "findings": "/findings",
    "conversations": "/conversations",
    "conversations by status and date": "/conversations?status=closed&until={day}",
    "runs by status": "/runs?status=completed",
    "effects": "/effects",
    "effects by user": "/effects?user=user-{n}",
    "facts": "/facts?user=user-{n}",
    "a customer": "/users/user-{n}",
    "a record": "/records/order-{n}",
    "a run": "/runs/cancel-{n}",
    "a conversation": "/conversations/chat-{n}-0",
    "a long conversation": "/conversations/long",
    "the same at an early offset": "/conversations/long?at={early}",
    "the reading view": "/conversations/long/messages?around={early}",
    "forks": "/conversations/chat-{n}-0/tree",
    "contexts": "/conversations/long/contexts",
    "one context": "/conversations/long/contexts/{context}",
    "a search for a key": "/search?q=refund-{waiting}",
    "a search of one user's words": "/search?q=order&user=user-{n}",
    "a search of everyone's words": "/search?q=order+{n}",
    "the log": "/events",
    "the log by user": "/events?user=user-{n}",
    "one event": "/events/{early}",
    "the store": "/store",
}
OF_ONE_USER = {"the overview": "/", "runs": "/runs", "the log": "/events", "a search": "/search?q=refund"}


def furnish(data: Dataset) -> tuple[dict[str, object], dict[bool, str]]:
    """Gives the names for the addresses, and two tokens: an approver's, and one that is bound to a user."""
    with data.open() as mem:
        long, runtime, waiting = mem.conversation("long"), runtime_of(mem), data.customers - WAITING
        early = long.extend([MESSAGE] * 500).seq
        for _ in range(data.events // 10_000):
            long.extend([MESSAGE] * 1000)
        names = {"n": data.kept, "waiting": waiting, "day": data.time_of(data.kept).date(), "early": early}
        names |= {"approval": mem.effect(f"refund-{waiting}").approval.id, "context": long.context(1000).seq}
        issue = partial(TokenStore(runtime.reader).issue, runtime.writer, "lead", "approver", lifetime=None, by="bench")
        tokens = {False: issue(user=None)[0], True: issue(user=f"user-{data.kept}")[0]}
        runtime.views.catch_up(runtime.projections)
        mem.index()
    return names, tokens


@contextmanager
def timers(data: Dataset, log: Path) -> Iterator[Callable[[str, bool], Callable[[], float]]]:
    names, tokens = furnish(data)
    with serving(data.location, log) as (port, _), ExitStack() as stack:
        browsers = {}
        for is_bound, token in tokens.items():
            browser = httpx.Client(base_url=f"http://127.0.0.1:{port}", trust_env=False, timeout=600)
            browsers[is_bound] = stack.enter_context(browser)
            browser.get("/signin", params={"token": token})

        def timer(address: str, is_bound: bool) -> Callable[[], float]:
            wanted = address.format(**names)
            return lambda: seconds_each(lambda: browsers[is_bound].get(wanted).raise_for_status(), FETCHES)

        yield timer


def run(settings: Settings) -> Iterator[Result]:
    pages = [(name, address, False) for name, address in PAGES.items()]
    pages += [(f"{name}, for one user's token", address, True) for name, address in OF_ONE_USER.items()]
    for store in ("SQLite", "PostgreSQL"):
        with ExitStack() as stack:
            places = [str(settings.folder / name) for name in ("large", "small")]
            if store == "PostgreSQL":
                server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
                places = [stack.enter_context(postgres.scratch_database(server)) for _ in places]
            built = list(map(dataset.build, places, (settings.large, SMALL)))
            large, small = (stack.enter_context(timers(each, settings.folder / "console.log")) for each in built)
            for name, address, is_bound in pages:
                timings = in_turns(settings.rounds, large(address, is_bound), small(address, is_bound))
                yield time_ratio(f"{store}: {name}, {settings.large:,} events / {SMALL:,}", *timings, AT_MOST)
