"""Fits the weights of `deedlog.recall.correction_rules`, and prints them: `python -m benchmarks.correction_fit`.

It asks the questions of the public sets, of `recall_sets/fit` and of the tests' cases, and notes the signs of each
comparison that a search makes with a labelled message. It never reads what is held out.
"""

import random
from collections.abc import Iterator
from typing import Any
from unittest.mock import patch

import numpy as np

import deedlog
from benchmarks import recall_data
from benchmarks.recall_data import SEVERAL, UNCHANGED, UPDATE, History
from deedlog.recall.correction_rules import OTHERWISE, SAME_THING, Comparison
from deedlog.recall.corrections import Corrections
from tests.support.corrections import AT_ONCE, LATER, LOOKALIKES

# What a pair of messages counts for, by its set. The everyday cases come twice, with replies and without.
_COUNTS = {"everyday": 0.6, "Memora": 0.5, "tests": 1.5}
_MISSED_CORRECTION = 1.5  # It costs so much more than a false one, after which both statements are still shown.
_STEPS, _RATE, _RIDGE = 500, 0.1, 0.2

Signs = tuple[list[float], list[float]]


def pairs(histories: list[History], *, is_memora: bool) -> Iterator[tuple[bool, list[Signs]]]:
    """For each pair of messages: whether the later corrects the earlier, and the signs of their statements."""
    noted: dict[tuple[int, int], list[Signs]] = {}
    compare = Corrections._comparisons

    def noting(self: Corrections, said: Any, reply: Any, position: Any) -> list[Comparison]:
        found = list(compare(self, said, reply, position))
        noted[said.document.seq, reply.document.seq] = [_signs(each) for each in found if each.is_possible()]
        return found

    with deedlog.open(":memory:") as mem, patch.object(Corrections, "_comparisons", noting):
        for history in histories:
            ids = recall_data.load(mem, history)
            # Memora's own questions do not say which of their evidence is outdated.
            for question in (each for each in history.questions if not (is_memora and each.kind == SEVERAL)):
                noted.clear()
                if labelled := question.evidence | question.outdated:
                    mem.recall(question.text, user=history.user)
                for (old, new), signs in noted.items():
                    # One of Memora's sessions may tell the same thing twice.
                    if signs and ids[old] in labelled and not (is_memora and {ids[old], ids[new]} <= question.outdated):
                        yield ids[old] in question.outdated and ids[new] in labelled, signs


def fit(rows: list[tuple[float, bool, list[Signs]]]) -> list[Any]:
    """Both lists of weights, by Adam. A pair of messages has the chance of its likeliest statements."""
    x = [np.array([each[side] for *_, signs in rows for each in signs]) for side in (0, 1)]
    row = np.array([place for place, (*_, signs) in enumerate(rows) for _ in signs])
    starts, truth = np.searchsorted(row, np.arange(len(rows))), np.array([float(each[1]) for each in rows])
    counts = np.array([count * (_MISSED_CORRECTION if is_true else 1) for count, is_true, _ in rows])
    # A sign keeps its direction, so that no weight stands against reason.
    direction = np.sign([*SAME_THING.values(), *OTHERWISE.values()])
    is_base = np.array([name == "base" for name in (*SAME_THING, *OTHERWISE)])
    weights, mean, square = 0.7 * direction, 0, 0
    for step in range(1, _STEPS + 1):
        chances = [1 / (1 + np.exp(-a @ b)) for a, b in zip(x, np.split(weights, [len(SAME_THING)]), strict=True)]
        best = np.maximum.reduceat(both := chances[0] * chances[1], starts)
        # The small terms bound what one hopeless case can cost.
        error = counts * np.where(truth, -best / (best + 0.01), best / (1.001 - best))
        is_best = both == best[row]
        each = (error / np.add.reduceat(is_best * 1.0, starts))[row] * is_best
        slope = np.concatenate([a.T @ (each * (1 - b)) for a, b in zip(x, chances, strict=True)])
        slope += _RIDGE * weights * ~is_base
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
        weights -= _RATE * (1.02 - step / _STEPS) * mean / (1 - 0.9**step) / size
        weights *= is_base | (weights * direction > 0)
    return np.split(np.round(4 * weights) / 4, [len(SAME_THING)])


def _signs(comparison: Comparison) -> Signs:
    same, otherwise = comparison.signs_of_same_thing(), comparison.signs_of_otherwise()
    return [float(same[name]) for name in SAME_THING], [float(otherwise[name]) for name in OTHERWISE]


def _of_the_tests() -> list[History]:
    both = ("at once", "later conversation")
    groups = ((UPDATE, both[:1], AT_ONCE), (UPDATE, both, LATER), (UNCHANGED, both, LOOKALIKES))
    cases = [
        (kind, gap, question, old, f"Got it: {old}. Anything else?", new, f"Got it: {new}. Anything else?")
        for kind, gaps, some in groups
        for gap in gaps
        for old, new, question in some
    ]
    alone = (recall_data.dealt([case], random.Random(number), has_replies=True)[0] for number, case in enumerate(cases))
    return [History(str(number), each.turns, each.questions) for number, each in enumerate(alone)]


def main() -> None:
    sets = recall_data.public_sets() | recall_data.own_sets("fit") | {"tests": _of_the_tests()}
    sets |= {f"everyday, {has}": recall_data.everyday_2(has_replies=has) for has in (True, False)}
    rows = [
        (_COUNTS.get(name.split(",")[0], 1), *pair)
        for name, histories in sets.items()
        if name != "tau"
        for pair in pairs(histories, is_memora=name == "Memora")
    ]
    for names, weights in zip((SAME_THING, OTHERWISE), fit(rows), strict=True):
        print(dict(zip(names, weights.tolist(), strict=True)))


if __name__ == "__main__":
    main()
