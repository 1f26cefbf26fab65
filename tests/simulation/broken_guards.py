"""python -m tests.simulation.broken_guards: breaks each guard in turn, and notes a seed that catches it."""

import argparse
import json
import sys
from pathlib import Path

from tests.simulation.__main__ import seeds_in
from tests.simulation.driver import simulate
from tests.simulation.guards import GUARDS
from tests.simulation.mutation import broken
from tests.simulation.operations import OPERATIONS
from tests.simulation.plan import plan_of

_NOTED = Path(__file__).with_name("guard_seeds.json")
SEEDS = json.loads(_NOTED.read_text())


def first_catch(guard, seeds=range(2000)):
    """Only a checker of the guard's own promise counts, and only on a seed that passes with the guard in place.

    The noted seed is tried first. The others are for when a change to the product has moved the catch.
    """
    for seed in (SEEDS.get(guard.name, 0), *seeds):
        traits = _traits(plan_of(seed))
        if all((need.lstrip("-") in traits) != need.startswith("-") for need in guard.needs):
            with broken(*guard.changes):
                result = simulate(seed)
            if result.violation and result.violation.promise == guard.promise and not simulate(seed).violation:
                return result
    return None


def _traits(plan):
    return {*plan.weights, *(name for name, value in vars(plan).items() if value and name not in OPERATIONS)}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.simulation.broken_guards")
    parser.add_argument("words", nargs="*", help="only the guards whose names hold one of these")
    parser.add_argument("--seeds", type=seeds_in, default="0..1999")
    options, missed = parser.parse_args(), 0
    for guard in GUARDS:
        if not options.words or any(word in guard.name for word in options.words):
            result = first_catch(guard, options.seeds)
            missed += result is None
            caught = f"seed {result.seed}: {result.violation}" if result else "NOT CAUGHT"
            print(f"{guard.name}: {caught}"[:200], flush=True)
            SEEDS[guard.name] = result.seed if result else 0
    _NOTED.write_text(json.dumps({guard.name: SEEDS.get(guard.name, 0) for guard in GUARDS}, indent=2) + "\n")
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
