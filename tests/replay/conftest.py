import pytest

from tests.support.reads import reads  # noqa: F401
from tests.support.world import ask, said, time_out


@pytest.fixture
def story(mem, billing, clock):
    """Plays a refund, a minute to a step, and notes what could be read after each."""
    chat, run, refund = mem.conversation("c", user="u"), mem.run("r", conversation="c"), billing.refund(approval=True)
    steps = [
        lambda: chat.append(said("cancel it")),
        lambda: run.step("find", lambda: 4800),
        lambda: ask(run, refund),
        lambda: mem.approve(mem.approvals()[0].id, by="reviewer"),
        lambda: time_out(run, refund, billing, "after"),
        lambda: run.call(refund, order=1842, cents=4800),
        run.complete,
        chat.close,
    ]
    seen = []
    for step in steps:
        clock.advance(minutes=1)
        step()
        seen.append((mem.head, clock.now, mem.digests(), mem.conversations(), mem.runs(), mem.effects(), mem.records()))
    return seen
