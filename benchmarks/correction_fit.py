"""Fits how corrections are judged: `python -m benchmarks.correction_fit`. It never reads what is held out.

First it writes the table of `deedlog.recall.phrasing`, from the cases in `recall_sets/fit`. Then it asks the questions
of those sets, of the public ones and of the tests' cases, notes the signs of each comparison that a search makes with a
labelled message, and prints the weights for `deedlog.recall.correction_rules`.
"""

import random
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import Any, NamedTuple
from unittest.mock import patch

import numpy as np

import deedlog
from benchmarks import recall_data
from benchmarks.recall_data import SEVERAL, UNCHANGED, UPDATE, History
from deedlog.recall import phrasing, wording
from deedlog.recall.correction_reader import CorrectionReader
from deedlog.recall.correction_rules import OTHERWISE, SAME_THING, Comparison
from deedlog.recall.phrasing import Phrasing
from deedlog.recall.statements import content_stems
from tests.support.corrections import AT_ONCE, LATER, LOOKALIKES

# What a pair of messages counts for, by its set, if it is no correction and if it is one. Whole chats are few, and long
# messages have far fewer look-alikes in them than the cases have.
_COUNTS = {"tests": (6, 9), "LoCoMo": (1.5, 1.5), "Memora": (1.5, 3), "blind_5": (1.2, 2.5), "blind_12": (1.2, 2.5)}
_COUNTS |= dict.fromkeys(("assistant", "coding", "support"), (3, 6))
_COUNTS |= dict.fromkeys(("corrections", "corrections_2", "chats_1", "chats_2", "chats_3", "chats_4"), (2, 3))
_COMMON_WORD, _LEAST_USES, _LEAST_WEIGHT = 12, 6, 0.12
_TABLE_RIDGE, _RIDGE = 6.0, 0.3
_FOLDS, _EVERY = 4, 2  # Of the many everyday histories, only every so many is searched.

Signs = tuple[list[float], list[float]]


class Example(NamedTuple):
    """The features of a message and of its reply. `is_at_once` is None for one that follows no other."""

    source: str
    message: set[str]
    reply: set[str]
    is_update: bool
    is_at_once: bool | None


def examples() -> Iterator[Example]:
    """Each case's later message, and as a message that changes nothing every second case's first."""
    cases = [(path.stem, *case) for path in recall_data.case_files("fit") for case in recall_data.cases_in(path)]
    uses = Counter(word for case in cases for text in case[-2:] for word in set(wording.tokens(text)))
    common = {word for word, count in uses.items() if count >= _COMMON_WORD}
    for number, (source, kind, gap, question, old, old_reply, new, reply) in enumerate(cases):
        asked = content_stems(question) & content_stems(f"{old} {old_reply} {new} {reply}")
        later = (phrasing.features(each, content_stems(old), asked, common) for each in (new, reply))
        yield Example(source, *later, kind == UPDATE, gap == "at once")
        if number % 2:
            yield Example(source, *(phrasing.features(each, (), (), common) for each in (old, old_reply)), False, None)


def table(some: list[Example]) -> dict[str, Phrasing]:
    columns = (
        _column([(each.message, each.is_update) for each in some]),
        _column([(each.message, each.is_at_once) for each in some if each.is_at_once is not None]),
        _column([(each.reply, each.is_update) for each in some]),
    )
    # A common word needs a row even if it weighs nothing, or it would be taken for a rare one.
    words = {name for each in some for name in each.message | each.reply if " " not in name}
    return {name: Phrasing(*(each.get(name, 0) for each in columns)) for name in sorted(words.union(*columns))}


def _column(rows: list[tuple[set[str], bool]]) -> dict[str, float]:
    """A logistic model's weights, without the slight ones."""
    uses = Counter(name for names, _ in rows for name in names)
    places = {name: at for at, name in enumerate(sorted(name for name in uses if uses[name] >= _LEAST_USES))}
    row, place = np.array(
        [(at, places[name]) for at, (names, _) in enumerate(rows) for name in names & places.keys()]
    ).T
    truth = np.array([float(each) for _, each in rows])
    # A list of phrases stands for many words, and so may weigh more.
    ridge = np.array([_TABLE_RIDGE / (4 if name.startswith("[") else 1) for name in places] + [0])

    def slope(weights: Any) -> Any:
        error = _logistic(np.bincount(row, weights[place], len(rows)) + weights[-1]) - truth
        return np.append(np.bincount(place, error[row], len(places)), error.sum()) + ridge * weights

    weights = _descend(slope, np.zeros(len(places) + 1), rate=0.05)
    return {name: round(weights[at], 2) for name, at in places.items() if abs(weights[at]) >= _LEAST_WEIGHT}


def pairs(histories: list[History], *, is_memora: bool) -> Iterator[tuple[bool, list[Signs]]]:
    """For each pair of messages: whether the later corrects the earlier, and the signs of their statements."""
    noted: dict[tuple[int, int], list[Comparison]] = {}
    compare = CorrectionReader._comparisons

    def noting(self: CorrectionReader, said: Any, message: Any, following: Any) -> list[Comparison]:
        noted[said.document.seq, message.document.seq] = found = compare(self, said, message, following)
        return found

    with deedlog.open(":memory:") as mem, patch.object(CorrectionReader, "_comparisons", noting):
        for history in histories:
            ids = recall_data.load(mem, history)
            # Memora's own questions do not say which of their evidence is outdated.
            for question in (each for each in history.questions if not (is_memora and each.kind == SEVERAL)):
                noted.clear()
                if labelled := question.evidence | question.outdated:
                    mem.recall(question.text, user=history.user)
                for (old, new), found in noted.items():
                    # One of Memora's sessions may tell the same thing twice.
                    if found and ids[old] in labelled and not (is_memora and {ids[old], ids[new]} <= question.outdated):
                        yield ids[old] in question.outdated and ids[new] in labelled, list(map(_signs, found))


def fit(rows: list[tuple[float, bool, list[Signs]]]) -> list[Any]:
    """Both lists of weights. A pair of messages has the chance of its likeliest statements."""
    x = [np.array([each[side] for *_, signs in rows for each in signs]) for side in (0, 1)]
    row = np.array([place for place, (*_, signs) in enumerate(rows) for _ in signs])
    starts, truth = np.searchsorted(row, np.arange(len(rows))), np.array([each[1] for each in rows])
    counts = np.array([count for count, *_ in rows])
    is_base = np.array([name == "base" for name in (*SAME_THING, *OTHERWISE)])

    def slope(weights: Any) -> Any:
        chances = [_logistic(a @ b) for a, b in zip(x, np.split(weights, [len(SAME_THING)]), strict=True)]
        best = np.maximum.reduceat(both := chances[0] * chances[1], starts)
        # The small terms bound what one hopeless case can cost.
        error = counts * np.where(truth, -best / (best + 0.01), best / (1.003 - best))
        is_best = both == best[row]
        each = (error / np.add.reduceat(is_best * 1.0, starts))[row] * is_best
        found = np.concatenate([a.T @ (each * (1 - b)) for a, b in zip(x, chances, strict=True)])
        return found + _RIDGE * weights * ~is_base

    weights = _descend(slope, np.sign([*SAME_THING.values(), *OTHERWISE.values()]), rate=0.15)
    return np.split(np.round(4 * weights) / 4, [len(SAME_THING)])


def _descend(slope_at: Callable[[Any], Any], weights: Any, rate: float, steps: int = 300) -> Any:
    """By Adam."""
    mean = square = 0
    for step in range(1, steps + 1):
        slope = slope_at(weights)
        mean, square = 0.9 * mean + 0.1 * slope, 0.99 * square + 0.01 * slope**2
        size = np.sqrt(square / (1 - 0.99**step)) + 1e-8
        weights = weights - rate * (1.02 - step / steps) * mean / (1 - 0.9**step) / size
    return weights


def _logistic(odds: Any) -> Any:
    return 1 / (1 + np.exp(-odds))


def _signs(comparison: Comparison) -> Signs:
    signs = comparison.signs()
    return [float(signs[name]) for name in SAME_THING], [float(signs[name]) for name in OTHERWISE]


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


def write_table(rows: dict[str, Phrasing]) -> None:
    lines: Iterable[Iterable[str]] = ((name, *(f"{each:g}" for each in row)) for name, row in rows.items())
    text = "".join("\t".join(line) + "\n" for line in (("feature", *Phrasing._fields), *lines))
    Path(phrasing.__file__).with_name(phrasing.TABLE).write_text(text, "utf-8")


def rows_to_fit() -> Iterator[tuple[float, bool, list[Signs]]]:
    """A set is searched with a table that was made without it, or the table would seem better than it is."""
    known, sources = list(examples()), [path.stem for path in recall_data.case_files("fit")]
    write_table(whole := table(known))
    folds = [sources[start::_FOLDS] for start in range(_FOLDS)]
    without = [table([each for each in known if each.source not in fold]) for fold in folds]
    tables = {source: each for fold, each in zip(folds, without, strict=True) for source in fold}
    sets = recall_data.public_sets() | recall_data.own_sets("fit") | recall_data.case_sets("fit")
    sets["tests"] = _of_the_tests()
    for name, histories in sets.items():
        source, _, has_no_replies = name.partition(",")
        some = histories[:: 3 * _EVERY if has_no_replies else _EVERY] if source in tables else histories
        with patch.object(phrasing, "_table", lambda source=source: tables.get(source, whole)):
            for is_true, signs in pairs(some, is_memora=name == "Memora") if name != "tau" else ():
                yield _COUNTS.get(source, (1, 1))[is_true], is_true, signs


def main() -> None:
    for names, weights in zip((SAME_THING, OTHERWISE), fit(list(rows_to_fit())), strict=True):
        print(dict(zip(names, weights.tolist(), strict=True)))


if __name__ == "__main__":
    main()
