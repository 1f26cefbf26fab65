import ast
import itertools
import os
import subprocess
import sys
from collections import Counter
from pathlib import Path

import pytest

from tests.simulation.driver import simulate
from tests.simulation.operations import OPERATIONS
from tests.simulation.world.faults import never_hit
from tests.simulation.world.worker import Worker

HERE = Path(__file__).parent
# These reach the rarest fault points, or have found a fault in the product.
RARE = (
    116,
    149,
    154,
    210,
    229,
    245,
    298,
    299,
    595,
    926,
    1057,
    1076,
    1599,
    2168,
    2460,
    2599,
    2646,
    2764,
    3058,
    4946,
    6140,
    8205,
    11501,
    38088,
)


def passing(seed, postgres=None):
    result = simulate(seed, postgres)
    if result.violation:
        pytest.fail("\n".join([*result.trace[-60:], result.report()]), pytrace=False)
    return result


def test_a_few_seeds_keep_the_promises():
    assert all(passing(seed).outcomes["recover", "ok"] for seed in range(5))


@pytest.mark.slow
def test_the_quick_set_keeps_the_promises_and_meets_every_fault():
    hits, done = Counter(), set()

    def missed():
        return [*never_hit(hits), *(OPERATIONS.keys() - done)]

    # It goes on only if a change to the product has moved a fault out of the first seeds' way.
    for seed in itertools.chain(range(5, 80), RARE, itertools.takewhile(lambda _: missed(), range(80, 700))):
        result = passing(seed)
        hits.update(result.hits)
        done.update(name for name, _ in result.outcomes)
    assert missed() == []


@pytest.mark.slow
@pytest.mark.postgres
@pytest.mark.parametrize("seed", [0, 1, 2])
def test_postgresql_keeps_the_promises(seed, postgres_database):
    assert passing(seed, postgres_database).hits


@pytest.mark.slow
def test_a_seed_replays_exactly_in_another_process():
    command = [sys.executable, "-m", "tests.simulation", "--seeds", "0..11", "--trace"]
    done = subprocess.run(
        command, cwd=HERE.parents[1], env=os.environ | {"PYTHONHASHSEED": "7"}, capture_output=True, text=True
    )
    # Backwards, so that nothing can depend on the seed that ran before.
    traces = [passing(seed).trace for seed in reversed(range(12))]
    expected = list(itertools.chain(*reversed(traces)))
    assert done.stdout.splitlines()[: len(expected)] == expected, done.stderr


@pytest.mark.slow
def test_a_killed_worker_changes_no_file_as_it_unwinds(monkeypatch):
    kill, bury, at_death, changed = Worker.kill, Worker.bury, {}, []

    def files_of(worker):
        return {path: path.read_bytes() for path in worker._simulation.root.rglob("*") if path.is_file()}

    def killing(worker):
        kill(worker)
        at_death[worker] = files_of(worker)

    def burying(worker):
        bury(worker)
        if (before := at_death.pop(worker, None)) is not None:
            changed.append([path.name for path, _ in before.items() ^ files_of(worker).items()])

    monkeypatch.setattr(Worker, "kill", killing)
    monkeypatch.setattr(Worker, "bury", burying)
    for seed in range(20):
        passing(seed)
    assert changed and not any(changed)


def test_the_checkers_share_no_code_with_the_product():
    nodes = [node for path in (HERE / "checkers").glob("*.py") for node in ast.walk(ast.parse(path.read_text()))]
    imported = {node.module for node in nodes if isinstance(node, ast.ImportFrom)}
    imported |= {name.name for node in nodes if isinstance(node, ast.Import) for name in node.names}
    ours = {name for name in imported if name.startswith(("deedlog", "tests"))}
    assert ours and all(name.startswith("tests.simulation.checkers") for name in ours)
