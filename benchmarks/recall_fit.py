"""Cross-validation by dialogue: recall's weights are fitted anew on the others, from the reasons that it gives.

It tests the weights. The signals themselves were chosen with every dialogue in view.
"""

from typing import Any

import deedlog
from benchmarks.recall_locomo import SEVERAL_FACTS, Dialogue
from deedlog.recall.ranking import CONFIDENT_FROM

_CANDIDATES = 100
_RIDGE = 0.5
# The answerable questions first, and then each kind of unanswerable one; each with the number of its dialogue.
Groups = list[list[tuple[int, Any]]]


def ranking(mem: deedlog.Memory, dialogues: list[Dialogue], places: dict[int, int]) -> tuple[float, float]:
    """Recall@10 of all questions and of those that need several facts, by a softmax ranker that starts from zero."""
    import numpy as np

    asked = [(fold, each, question) for fold, each in enumerate(dialogues) for question in each.answerable]
    found = [mem.recall(question.text, user=each.name, limit=_CANDIDATES).hits for _, each, question in asked]
    # "part" is a rule and no signal: it is made from the shipped scores.
    names = sorted({name for hits in found for hit in hits for name in hit.why} - {"part"})
    signals = np.zeros((len(asked), _CANDIDATES, len(names)))
    wanted, absent = np.zeros(signals.shape[:2]), np.full(signals.shape[:2], -50.0)
    for row, (hits, (_, _, question)) in enumerate(zip(found, asked, strict=True)):
        for column, hit in enumerate(hits):
            signals[row, column], absent[row, column] = [hit.why.get(name, 0) for name in names], 0
            wanted[row, column] = (places[hit.seq] in question.evidence) / len(question.evidence)
    signals /= np.abs(signals).max((0, 1))  # Takes the shipped weights out again.
    folds, shares = np.array([fold for fold, _, _ in asked]), np.zeros(len(asked))
    for fold in range(len(dialogues)):
        x, y, weights = signals[folds != fold], wanted[folds != fold], np.zeros(len(names))
        flat, mass = x.reshape(-1, len(names)), y.sum(1, keepdims=True)
        for _ in range(15):
            odds = np.exp(x @ weights + absent[folds != fold])
            chance = odds / odds.sum(1, keepdims=True)
            usual, weighted = np.einsum("qc,qcs->qs", chance, x), (chance * mass).reshape(-1, 1)
            slope = (weighted.ravel() - y.ravel()) @ flat + _RIDGE * weights
            curve = (flat * weighted).T @ flat - (usual * mass).T @ usual + _RIDGE * np.eye(len(names))
            step = np.linalg.solve(curve, slope)
            weights -= step * min(1, 0.7 * (len(x) / max(slope @ step, 1e-9)) ** 0.5)
        best = np.argsort(-(signals @ weights + absent))[:, :10]
        shares += np.take_along_axis(wanted, best, 1).sum(1) * (folds == fold)
    several = [question.category == SEVERAL_FACTS for _, _, question in asked]
    return 100 * shares.mean(), 100 * shares[several].mean()


def kept(groups: Groups) -> list[float]:
    """The share of each group that a logistic model, fitted on the other dialogues, is confident of."""
    import numpy as np

    results = [result for group in groups for _, result in group]
    names = sorted({name for result in results for name in result.why})
    signals = np.array([[result.why.get(name, 0) for name in names] for result in results])
    signals /= np.abs(signals).max(0)
    folds = np.array([fold for group in groups for fold, _ in group])
    kinds = np.array([kind for kind, group in enumerate(groups) for _ in group])
    has_hits, confident = signals.any(1), np.zeros(len(results), bool)
    for fold in set(folds.tolist()):
        counted, weights = np.array(_balance(groups)) * has_hits * (folds != fold), np.zeros(len(names))
        for _ in range(15):
            chance = 1 / (1 + np.exp(-signals @ weights))
            curve = (signals.T * chance * (1 - chance) * counted) @ signals + 0.01 * np.eye(len(names))
            weights -= np.linalg.solve(curve, signals.T @ ((chance - (kinds == 0)) * counted) + 0.01 * weights)
        confident |= (1 / (1 + np.exp(-signals @ weights)) >= CONFIDENT_FROM) & has_hits & (folds == fold)
    return [100 * confident[kinds == kind].mean() for kind in range(len(groups))]


def calibration_error(groups: Groups) -> float:
    """Over ten bins, with half of all questions answerable."""
    gaps, counted = [0.0] * 10, _balance(groups)
    cases = [(kind == 0, result.confidence) for kind, group in enumerate(groups) for _, result in group]
    for (is_answerable, confidence), count in zip(cases, counted, strict=True):
        gaps[min(9, int(confidence * 10))] += count * (confidence - is_answerable)
    return sum(map(abs, gaps)) / sum(counted)


def _balance(groups: Groups) -> list[float]:
    """The answerable questions count for half, and the kinds of unanswerable ones share the other half."""
    each = len(groups[0]) / (len(groups) - 1)
    return [each / len(group) if kind else 1.0 for kind, group in enumerate(groups) for _ in group]
