"""Programs save their state, with a secret in it, and read it back."""

import deedlog
from tests.simulation.checkers import states
from tests.simulation.checkers.violation import require
from tests.simulation.operations.operation import operation

_RUNS = ("job-1", "job-2")


@operation("states", promise=11, weight=6, is_staple=True, rivals=("save_state", "load_state"), sequels=("load_state",))
def save_state(step):
    step.say(run := step.rng.choice(_RUNS))
    step.mem.run(run).checkpoint(states.new_state(step.book, step.rng))


@operation("states", promise=11, weight=6, is_staple=True, is_possible=lambda book: book.states, rivals=("save_state",))
def load_state(step):
    step.say(run := step.rng.choice(_RUNS))
    try:
        got = step.mem.run(run).resume()
    except deedlog.EncryptionKeyError:
        require(step.book.has_lost_key or step.faults, 11, "The key to a saved state is gone.")
    else:
        step.look()
        states.check_loaded(step.book, run, got, step.head_before)
