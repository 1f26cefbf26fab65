"""The store that the growth benchmark measures: a year of a support desk.

Every customer has the same amount of history, and the amount of open work is fixed. So a larger store only has more
customers, and a call about one of them has the same work to do at any size.
"""

import os
import random
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from itertools import accumulate
from typing import Any

import deedlog
from deedlog.events import effect_events, run_events
from deedlog.events.bodies import Body
from deedlog.events.conversation_events import ConversationClosed, MessageAdded
from deedlog.events.envelope import Batch
from deedlog.events.fact_events import FactStated
from deedlog.memory.runtime import Runtime, runtime_of

OTHER_TENANT = "other"
WAITING = 20  # The refunds of the newest customers wait for approval.
THREADS = 20  # LangGraph threads of two turns, evenly spread over the log.
CONVERSATIONS, MESSAGES = 3, 8  # For each customer, and in each conversation.
CENTS = 4800

_EVENTS_A_CUSTOMER = CONVERSATIONS * (MESSAGES + 1) + 9
_CUSTOMERS_A_COMMIT = 50
_YEAR = timedelta(days=365)
_WORDS = [f"{a}{b}{c}" for a in "bdfklmprstvz" for b in ("an", "el", "ir", "ol", "um") for c in ("a", "et", "ion", "y")]
_ZIPF = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


@dataclass(frozen=True)
class Dataset:
    """A store that has been built, and the names of what it holds.

    Customer 7 is the user "user-7", with one fact and the conversations "chat-7-0" to "chat-7-2", of which the last is
    open. Each message mentions "order 7". In "chat-7-0", the run "cancel-7" asked for the effect "refund-7" on the
    record "order-7". "reviewer-1" decided it (the number is the customer's modulo 3), and denied it if the customer's
    number ends in 9. The thread "thread-3" belongs to "graph-user-3", and its runs are "run-3-0" and "run-3-1".
    """

    location: str
    events: int
    customers: int
    began: datetime

    def open(self, tenant: str = "default", **options: Any) -> deedlog.Memory:
        return deedlog.open(self.location, tenant, **options)

    @property
    def kept(self) -> int:
        """A customer from the middle of the log, whose refund was paid and whom no case forgets."""
        return self.customers // 20 * 10

    def spare(self, mem: deedlog.Memory) -> Iterator[int]:
        """The customers with odd numbers who still have all their messages. A case may forget those."""
        for number in range(1, self.customers - WAITING, 2):
            chats = (mem.conversation(f"chat-{number}-{chat}") for chat in range(CONVERSATIONS))
            if all(len(chat.messages()) == MESSAGES for chat in chats):
                yield number

    def time_of(self, customer: int) -> datetime:
        """When a customer's events were recorded, or a little later."""
        return self.began + _YEAR * customer / self.customers

    def billing(self, *, listing: bool = True) -> deedlog.Provider:
        """A provider that agrees with the log. It computes its answers, so it takes no memory."""

        def lookup(key: str) -> deedlog.Receipt | None:
            number = int(key.rpartition("-")[2])
            is_paid = number % 10 != 9 and number < self.customers - WAITING
            return deedlog.Receipt(key, f"re-{number}", _arguments(number), {"id": f"re-{number}"}) if is_paid else None

        def since(moment: datetime) -> Iterator[deedlog.Receipt]:
            first = max(int((moment - self.began) / _YEAR * self.customers), 0)
            return filter(None, (lookup(f"refund-{number}") for number in range(first, self.customers)))

        return deedlog.Provider("billing", lookup=lookup, listing=since if listing else None)


def build(location: str, events: int) -> Dataset:
    """Fills a store with about so many events, and a second tenant with a few. The views are left current."""
    now = datetime.now(UTC) - _YEAR - timedelta(days=1)
    data = Dataset(location, events, max(events // _EVENTS_A_CUSTOMER, 2 * WAITING), now)
    with data.open(clock=lambda: now) as mem:
        runtime, graph = runtime_of(mem), thread_graph(mem)
        for thread in range(THREADS):
            customers = range(data.customers * thread // THREADS, data.customers * (thread + 1) // THREADS)
            for start in range(0, len(customers), _CUSTOMERS_A_COMMIT):
                now, batches, head = data.time_of(customers[start]), list[Batch](), mem.head
                for number in customers[start : start + _CUSTOMERS_A_COMMIT]:
                    added = _history(runtime, number, head, now, is_waiting=number >= data.customers - WAITING)
                    batches += added
                    head += sum(len(batch.drafts) for batch in added)
                runtime.writer.submit(batches)
            for turn in range(2):
                names = {"thread_id": f"thread-{thread}", "user": f"graph-user-{thread}"}
                config = {"configurable": names, "metadata": {"run_id": f"run-{thread}-{turn}"}}
                graph.invoke({"messages": [("user", "Where is my parcel?")]}, config, durability="sync")
        runtime.views.catch_up(runtime.projections)
    with data.open(OTHER_TENANT) as mem:
        mem.conversation("chat-0-0", user="user-0").append({"role": "user", "content": "Where is order 0?"})
    return data


def thread_graph(mem: deedlog.Memory) -> Any:
    """The graph that wrote the threads. Its config names the user as "user"."""
    os.environ["LANGSMITH_TRACING"] = "false"
    from langgraph.graph import START, MessagesState, StateGraph

    from deedlog.adapters.langgraph import DeedlogSaver

    builder = StateGraph(MessagesState).add_node("reply", lambda _: {"messages": [("ai", "It is on its way.")]})
    saver = DeedlogSaver(mem, user=lambda config: config["configurable"]["user"])
    return builder.add_edge(START, "reply").compile(checkpointer=saver)


def _arguments(number: int) -> dict[str, int]:
    return {"order": number, "cents": CENTS}


def _history(runtime: Runtime, number: int, head: int, now: datetime, *, is_waiting: bool) -> list[Batch]:
    """One customer's events, to follow the event `head`. Making them by hand saves a sync for each."""
    user, key, run, record = f"user-{number}", f"refund-{number}", f"cancel-{number}", f"order-{number}"
    words, bodies = random.Random(number), list[Body]()
    for chat in range(CONVERSATIONS):
        where = {"user": user, "conversation": f"chat-{number}-{chat}"}
        for turn in range(MESSAGES):
            text = f"About order {number}: {' '.join(words.choices(_WORDS, cum_weights=_ZIPF, k=30))}."
            bodies.append(MessageAdded(**where, message={"role": ("user", "assistant")[turn % 2], "content": text}))
        if chat < CONVERSATIONS - 1:
            bodies.append(ConversationClosed(**where))
    of_run, conversation = {"user": user, "run": run}, f"chat-{number}-0"
    effect = {**of_run, "key": key, "provider": "billing", "tool": "refund", "record": record}
    effect["conversation"] = conversation
    digest = runtime.reader.log.identity.value_digest(["billing", "refund", key, _arguments(number)])
    bodies += [
        FactStated(user=user, text="Prefers to be reached by mail.", sources=[head + 1], conversation=conversation),
        run_events.RunStarted(**of_run, conversation=conversation),
        run_events.RunCalled(**of_run, key=key),
        effect_events.RecordLinked(user=user, record=record, key=key),
        effect_events.EffectRequested(**effect, arguments=_arguments(number), digest=digest, needs_approval=True),
        effect_events.ApprovalRequested(**effect, arguments=_arguments(number), digest=digest),
    ]
    asked = runtime.writer.prepare(bodies, None, None)
    if is_waiting:
        return [asked]
    approval_id = f"ap-{head + len(bodies)}-{asked.drafts[-1].body_digest[:5].hex()}"
    decision = {**effect, "approval_id": approval_id, "by": f"reviewer-{number % 3}"}
    if number % 10 == 9:
        rest = [effect_events.ApprovalDenied(**decision), run_events.RunEnded(**of_run, status="cancelled")]
    else:
        rest = [
            effect_events.ApprovalGranted(**decision),
            effect_events.AttemptStarted(**effect, attempt=1, lease_until=now + timedelta(minutes=1)),
            effect_events.AttemptSucceeded(**effect, attempt=1, result={"id": f"re-{number}"}),
            run_events.RunEnded(**of_run, status="completed"),
        ]
    return [asked, runtime.writer.prepare(rest, None, None)]
