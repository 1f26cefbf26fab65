"""A long random history for the tests of indexes, and what a plain fold of the log says of it."""

import random
from datetime import timedelta

from deedlog.events import effect_events, run_events
from deedlog.events.conversation_events import ConversationClosed, MessageAdded
from deedlog.memory.runtime import runtime_of
from tests.support.world import said

USERS, TOOLS, APPROVERS = ["ann", "bob", "cy", "dee", None], ["refund", "mail", "ship"], ["lead", "boss"]
STEPS_A_COMMIT = 60


def write_history(mem, clock, events, seed=1):
    """Work ends soon, late or never. Keys change hands, conversations reopen, and the clock sometimes goes back."""
    rng, writer, head = random.Random(seed), runtime_of(mem).writer, mem.head
    owners, waiting, denied = {"long": "ann"}, [], []

    def begin_conversation():
        owners[name := f"c{len(owners)}"] = rng.choice(USERS)
        said_at = clock.now - timedelta(days=rng.randrange(9)) if rng.random() < 0.05 else None
        return [MessageAdded(conversation=name, user=owners[name], message=said("hi"), time=said_at)]

    def talk():
        name = rng.choice(["long", rng.choice(list(owners))])
        message = MessageAdded(conversation=name, user=owners[name], message=said("more"))
        return [message] * rng.randrange(1, 12) + [ConversationClosed(conversation=name, user=owners[name])] * (
            rng.random() < 0.6
        )

    def ask():
        name, run = "long" if rng.random() < 0.2 else rng.choice(list(owners)), f"r{head}"
        key, record = denied.pop() if denied and rng.random() < 0.5 else (f"k{head}", f"o{rng.randrange(150)}")
        of_run = {"run": run, "user": owners[name]}
        effect = {"key": key, "provider": "p", "tool": rng.choice(TOOLS), "record": record, "conversation": name}
        asked = {**effect, **of_run, "arguments": {"n": head}, "digest": str(head)}
        expires = rng.choice([None, clock.now + timedelta(hours=5), clock.now + timedelta(days=99)])
        waiting.append(effect | of_run)
        return [
            run_events.RunStarted(**of_run, conversation=name),
            effect_events.RecordLinked(record=record, key=key, user=owners[name]),
            effect_events.EffectRequested(**asked, needs_approval=True),
            effect_events.ApprovalRequested(**asked, expires_at=expires),
        ]

    def decide():
        effect = waiting.pop(rng.choice([-1, rng.randrange(len(waiting))]))
        decision, of_run = effect | {"by": rng.choice(APPROVERS)}, {"run": effect["run"], "user": effect.pop("user")}
        del effect["approval_id"]
        if rng.random() < 0.3:
            denied.append((effect["key"], effect["record"]))
            return [effect_events.ApprovalDenied(**decision), run_events.RunEnded(**of_run, status="cancelled")]
        attempt = effect | of_run | {"attempt": 1}
        return [
            effect_events.ApprovalGranted(**decision),
            effect_events.AttemptStarted(**attempt, lease_until=clock.now),
            effect_events.AttemptSucceeded(**attempt),
            run_events.RunEnded(**of_run, status="completed"),
        ][: rng.choice([1, 2, 4, 4])]

    while head < events:
        batches = []
        for _ in range(STEPS_A_COMMIT):
            step = rng.choice([begin_conversation, talk, talk, talk, ask, decide if len(waiting) > 9 else talk])
            batches.append(batch := writer.prepare(step(), None, None))
            head += len(batch.drafts)
            if step is ask:
                waiting[-1]["approval_id"] = f"ap-{head}-{batch.drafts[-1].body_digest[:5].hex()}"
        writer.submit(batches)
        clock.advance(hours=rng.choice([3, 3, 3, -4]))


def folded(table, events):
    """Each row's first event and its state, in order."""
    rows = {}
    for event in events:
        for key in table.keys(event):
            first, state = rows.get(key, (event, None))
            rows[key] = first, table.evolve(state, event)
    return list(rows.values())


def walked(page_of, limit, backward):
    """The items of every page, and the total that the first page gave."""
    page = first = page_of(limit=limit, from_end=backward)
    items = list(page.items)
    while cursor := page.previous if backward else page.next:
        page = page_of(limit=limit, **{"before" if backward else "after": cursor})
        items = [*page.items, *items] if backward else [*items, *page.items]
    return items, first.total
