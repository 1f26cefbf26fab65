"""Leaves one set out: recall's weights are fitted anew on the other sets, from zero, and tried on the one left out.

It tests the weights, and what each signal adds. The signals themselves were chosen with all these sets in view. The
ranking figures are those of the score alone, before corrections are lifted.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from statistics import fmean
from typing import Any

import deedlog
from benchmarks.measuring import Result
from benchmarks.recall_data import History
from deedlog.events.search_ports import SearchScope
from deedlog.memory.runtime import runtime_of
from deedlog.recall import candidates, confidence, ranking
from deedlog.recall.documents import PASSAGE
from deedlog.recall.query import parse_query
from deedlog.recall.results import Recalled

_CANDIDATES, _STEPS, _LONGEST_STEP = 110, 8, 2.5
# A set counts by its number of questions, up to this many.
_MOST_QUESTIONS = 300
_SIGNALS = [name for name in ranking.WEIGHTS if name not in ("fact", "meaning")]
_EVIDENCE = [name for name in confidence.BY_WORDS if name != "conflict"]


@dataclass(frozen=True)
class Sample:
    """One set's questions, as arrays.

    For each answerable one: its candidates' `signals`, which are `evidence`, and how many could be in the `top` ten.
    For every one: the signals of `confidence`, and whether it `is_answerable`.
    """

    signals: Any
    evidence: Any
    top: Any
    confidence: Any
    is_answerable: Any


def sample(mem: deedlog.Memory, histories: list[History], ids: dict[int, str], results: list[Recalled]) -> Sample:
    import numpy as np

    indexer, places = runtime_of(mem).recall._indexer, [list(ranking.WEIGHTS).index(name) for name in _SIGNALS]
    asked = [(each, question) for each in histories for question in each.questions]
    answerable = [(each, question) for each, question in asked if question.evidence]
    signals = np.zeros((len(answerable), _CANDIDATES, len(_SIGNALS)), np.float32)
    evidence, digests = np.zeros(signals.shape[:2], np.float32), indexer.digests
    with indexer.index.reading() as session:
        for row, (history, question) in enumerate(answerable):
            scope = SearchScope([digests.owner(history.user)])
            query = parse_query(question.text, history.turns[-1].time.date(), session, scope, digests, True)
            found = candidates.gather(session, scope, query, None, digests, 60, None)
            scored = sorted(ranking.score(query, found, digests.term(PASSAGE)), key=lambda each: -each.score)
            for column, each in enumerate(scored[:_CANDIDATES]):
                signals[row, column] = [each.signals[place] for place in places]
                evidence[row, column] = ids[each.document.seq] in question.evidence
    return Sample(
        signals,
        evidence,
        np.array([min(10, len(question.evidence)) for _, question in answerable]),
        np.array([[each.why.get(name, 0) / confidence.BY_WORDS[name] for name in _EVIDENCE] for each in results]),
        np.array([bool(question.evidence) for _, question in asked]),
    )


def left_out(samples: dict[str, Sample]) -> Iterator[Result]:
    everything = list(range(len(_SIGNALS)))
    whole = {name: _ranking(samples, name, everything) for name in samples}
    for name, (share, *_) in whole.items():
        kept, declined = _confidence(samples, name)
        yield Result(f"{name}, left out: recall@10", "", "", f"{share:.1f}", "", None)
        yield Result(f"{name}, left out: kept / declined", "", "", f"{kept:.0f} / {declined}", "", None)
    for place, signal in enumerate(_SIGNALS):
        without = {name: _ranking(samples, name, everything[:place] + everything[place + 1 :]) for name in samples}
        gains = [[with_it - rest for with_it, rest in zip(whole[name], without[name], strict=True)] for name in samples]
        counts = list(map(_count, samples.values()))
        ten, three, fit = (fmean(each, counts) for each in zip(*gains, strict=True))
        figure = f"recall@10 {ten:+.1f}, recall@3 {three:+.1f}, log-likelihood {fit:+.3f}"
        yield Result(f"What `{signal}` adds on the sets left out", "", "", figure, "", None)


def _count(sample: Sample) -> int:
    return min(len(sample.top), _MOST_QUESTIONS)


def _ranking(samples: dict[str, Sample], left: str, columns: list[int]) -> tuple[float, ...]:
    """One set's recall@10, recall@3 and log-likelihood of its evidence, by a softmax ranker fitted on the others."""
    import numpy as np

    def log_chances(signals: Any, weights: Any) -> Any:
        odds = signals @ weights - 50 * ~signals.any(2)
        return odds - np.logaddexp.reduce(odds, 1, keepdims=True)

    def targets(sample: Sample) -> Any:
        return sample.evidence / np.maximum(sample.evidence.sum(1, keepdims=True), 1)

    others = [each for name, each in samples.items() if name != left]
    x = np.concatenate([each.signals[:, :, columns] for each in others])
    y = np.concatenate([targets(each) * _count(each) / len(each.top) for each in others])
    flat, mass, weights = x.reshape(-1, len(columns)), y.sum(1, keepdims=True), np.zeros(len(columns), np.float32)
    for _ in range(_STEPS):
        chance = np.exp(log_chances(x, weights))
        usual, weighted = (chance[:, None, :] @ x)[:, 0], (chance * mass).reshape(-1, 1)
        slope = (weighted.ravel() - y.ravel()) @ flat + weights
        step = np.linalg.solve((flat * weighted).T @ flat - (usual * mass).T @ usual + np.eye(len(columns)), slope)
        weights -= step * min(1, _LONGEST_STEP / np.abs(step).max())
    test = samples[left]
    chances = log_chances(test.signals[:, :, columns], weights)
    ranked = np.take_along_axis(test.evidence, np.argsort(-chances, kind="stable"), 1)
    shares = (100 * (ranked[:, :top].sum(1) / np.minimum(test.top, top)).mean() for top in (10, 3))
    return (*shares, (targets(test) * chances).sum(1).mean())


def _confidence(samples: dict[str, Sample], left: str) -> tuple[float, str]:
    """How many answerable questions of one set are kept, and unanswerable ones declined, by a fit on the others."""
    import numpy as np

    others = [each for name, each in samples.items() if name != left and not each.is_answerable.all()]
    x, y = (np.concatenate([getattr(each, name) for each in others]) for name in ("confidence", "is_answerable"))
    # In each set, the answerable questions count as much as the unanswerable.
    sizes = [np.where(s.is_answerable, s.is_answerable.sum(), (~s.is_answerable).sum()) / _count(s) for s in others]
    counted, weights = x.any(1) / np.concatenate(sizes), np.zeros(len(_EVIDENCE))
    for _ in range(_STEPS):
        chance = 1 / (1 + np.exp(-x @ weights))
        curve = (x.T * chance * (1 - chance) * counted) @ x + 0.1 * np.eye(len(weights))
        weights -= np.linalg.solve(curve, x.T @ ((chance - y) * counted) + 0.1 * weights)
    test = samples[left]
    is_kept = (1 / (1 + np.exp(-test.confidence @ weights)) >= confidence.CONFIDENT_FROM) & test.confidence.any(1)
    declined = "none asked" if test.is_answerable.all() else f"{100 * (~is_kept[~test.is_answerable]).mean():.0f}"
    return 100 * is_kept[test.is_answerable].mean(), declined
