"""Whether memory knows of what was asked. A hit's score cannot say: it only compares candidates with each other."""

import math

from deedlog.recall.documents import OF_LISTENER, OF_SELF
from deedlog.recall.query import Query
from deedlog.recall.scoring import WEIGHTS, Scored

# Declining what memory does know is the worse mistake, so even odds are not asked for.
CONFIDENT_FROM = 0.35
LOOKS_AT = 5

# Two logistic models, fitted to as many answerable questions as unanswerable ones, and rounded.
BY_WORDS = {"base": -1.5, "covered": 4.5, "missing": -2.0, "date": 1.0, "other speaker": -1.5}
BY_MEANING = {"base": -3.25, "covered": 3.5, "missing": -2.0, "date": 2.0, "other speaker": -2.0, "cosine": 5.5}

# In fewer documents than this, a word is often missing only because so little has been said.
_WELL_READ = 400


def judge(query: Query, best: list[Scored], scored: list[Scored]) -> tuple[float, dict[str, float]]:
    """The chance, and what its log-odds are made of."""
    if not best:
        return 0.0, {}
    missing = query.missing * min(1.0, math.log(query.size + 20) / math.log(_WELL_READ))
    whole = sum(word.weight for word in query.words) + missing
    covered = max(each.held for each in best) / whole if whole else float(bool(query.spans))
    signals = {
        "base": 1.0,
        "covered": covered,
        "missing": missing / whole if whole else 0.0,
        "date": max(each.signal("date") for each in best),
        "other speaker": covered * _lead_of_others(scored) if len(query.speakers) == 1 else 0.0,
    }
    if cosines := [each.cosine for each in best if each.cosine is not None]:
        signals["cosine"] = max(cosines)
    weights = BY_MEANING if cosines else BY_WORDS
    why = {name: weights[name] * value for name, value in signals.items() if value}
    return 1 / (1 + math.exp(-sum(why.values()))), why


def _lead_of_others(scored: list[Scored]) -> float:
    """How much better it fits what others said of themselves than what was said by the one asked about."""
    best = {True: 0.0, False: 0.0}
    for each in scored:
        traits, speaker = each.document.traits, WEIGHTS["speaker"] * each.signal("speaker")
        fit = each.score - speaker + bool(traits & OF_SELF) - bool(traits & OF_LISTENER)
        best[speaker > 0] = max(best[speaker > 0], fit)
    return max(0.0, best[False] - best[True])
