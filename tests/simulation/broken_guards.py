"""python -m tests.simulation.broken_guards: breaks each guard in turn, and finds the first seed that catches it."""

import argparse
import sys

from tests.simulation.__main__ import seeds_in
from tests.simulation.driver import simulate
from tests.simulation.guards import GUARDS
from tests.simulation.mutation import broken
from tests.simulation.operations import OPERATIONS
from tests.simulation.plan import plan_of


def first_catch(guard, seeds):
    """Only a checker of the guard's own promise counts, and only on a seed that passes with the guard in place."""
    for seed in seeds:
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
            caught = f"{result.seed} | {result.violation}" if result else "NOT CAUGHT"
            print(f"| {guard.promise} | {guard.name} | {caught}"[:200], flush=True)
    return bool(missed)


if __name__ == "__main__":
    sys.exit(main())
