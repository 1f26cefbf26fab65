"""python -m tests.soak --minutes 60"""

import argparse
import itertools
import logging
import sys
import time
import traceback
from collections import Counter

from tests.simulation import guards
from tests.soak.driver import soak

STORES = ("sqlite", "postgres")
GUARDS = {guard.name: guard.changes for guard in guards.GUARDS}


def main():
    parser = argparse.ArgumentParser(prog="python -m tests.soak")
    parser.add_argument("--minutes", type=float, default=0, help="go on to further seeds until this time is over")
    parser.add_argument("--seed", type=int, default=0, help="the first seed")
    parser.add_argument("--store", choices=STORES, help="only this one; otherwise each seed runs on both")
    parser.add_argument("--rounds", type=int, default=5, help="rounds of work in each seed")
    parser.add_argument("--seconds", type=float, default=10, help="the length of a round")
    parser.add_argument("--break", dest="guard", choices=GUARDS, metavar="GUARD", help="see tests/simulation/guards.py")
    options, began = parser.parse_args(), time.monotonic()
    logging.getLogger("deedlog").setLevel(logging.ERROR)
    counts, outcomes = Counter(), Counter()
    for seed in itertools.count(options.seed):
        for store in [options.store] if options.store else STORES:
            done = soak(seed, store, options.rounds, options.seconds, GUARDS.get(options.guard, ()))
            counts += done.counts + Counter({f"seeds on {store}": 1, "seeds that failed": bool(done.violation)})
            outcomes += done.outcomes
            print(f"Seed {seed} on {store}: {done.violation or 'passed'}", flush=True)
            if done.violation:
                traceback.print_exception(done.violation, file=sys.stdout)
                print(f"Its files are in {done.root}", flush=True)
        if time.monotonic() - began >= options.minutes * 60:
            break
    print(*(f"{count:9,}  {' '.join(what)}" for what, count in sorted(outcomes.items())), sep="\n")
    print(*(f"{count:9,}  {what}" for what, count in sorted(counts.items())), sep="\n")
    print(f"{(time.monotonic() - began) / 60:.1f} minutes, {outcomes.total():,} actions through the service")
    return bool(counts["seeds that failed"])


if __name__ == "__main__":
    sys.exit(main())
