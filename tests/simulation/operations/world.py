"""What happens to the workers: time passes or jumps, services go down, processes restart."""

from tests.simulation.operations.operation import operation
from tests.simulation.world.faults import OUTAGES


@operation("world", weight=1.5, is_staple=True, sequels=("call",))
def wait(step):
    step.say(seconds := step.rng.choice((5, 20, 35, 70, 320, 700, 700)), "s")
    step.simulation.clock.true_s += seconds
    step.simulation.faults.outages.clear()


@operation("world", weight=0.3, sequels=("call",))
def jump_clock(step):
    step.say(seconds := step.rng.choice((-86400, -3600, -40, 40, 3600, 86400)), "s")
    step.simulation.clock.jump(seconds)
    step.simulation.faults.hits["clock", "jumps back" if seconds < 0 else "jumps ahead"] += 1


@operation("world", sequels=("verify", "reconcile", "recall", "forget"))
def outage(step):
    """It lasts until the next one, or until time passes."""
    step.say(what := step.choice or step.rng.choice(OUTAGES))
    step.simulation.faults.outages = {what}
    step.simulation.faults.hits["outage", what] += 1


@operation("world", promise=1, weight=0.6, points=3)
def restart(step):
    if step.rng.random() < 0.5:
        step.worker.kill()
    else:
        step.worker.close()


@operation("world", promise=2, weight=0.5)
def heartbeat(step):
    for memory in list(step.worker.memories.values()):
        if memory._runtime.heartbeat:
            memory._runtime.heartbeat.beat()


@operation("reading", weight=0.5, stops_workers=True, needs_folder=True)
def drop_views(step):
    step.stop_workers()
    step.simulation.site.drop_views(step.book.tenant)
