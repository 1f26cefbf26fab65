"""Judges the chance that memory knows of what was asked.

A hit's score cannot say this, because it only compares candidates with each other.
"""

import math

from deedlog.recall.documents import OF_LISTENER, OF_SELF
from deedlog.recall.query import Query
from deedlog.recall.ranking import WEIGHTS, ScoredDocument

# Below one half, because saying "unknown" of something that memory does know is the worse mistake.
CONFIDENT_FROM = 1 / 3
HITS_JUDGED = 5

# Two logistic models, fitted to as many answerable questions as unanswerable ones, and rounded.
BY_WORDS = {"base": -2.25, "covered": 2.5, "spoken": 2.6, "other speaker": -1.6, "conflict": -0.75}
BY_MEANING = BY_WORDS | {"base": -3.25, "covered": 3.2, "spoken": 1.0, "other speaker": -2.0, "cosine": 3.5}

# In fewer documents than this, a word is often missing only because so little has been said.
_ENOUGH_DOCUMENTS = 400


def judge(
    query: Query, best: list[ScoredDocument], scored: list[ScoredDocument], *, has_conflict: bool
) -> tuple[float, dict[str, float]]:
    """The chance, and the parts of its log-odds. With `has_conflict`, a best hit may replace another."""
    if not best:
        return 0.0, {}
    missing = query.missing * min(1.0, math.log(query.size + 20) / math.log(_ENOUGH_DOCUMENTS))
    whole = sum(word.weight for word in query.words) + missing
    if whole:
        covered = max(each.matched_weight for each in best) / whole
        # A long reply has many of any query's words, so what counts most is said by whom the query asks about.
        spoken = max((sum(each.match.present.values()) for each in best if each.signal("speaker")), default=0) / whole
    else:
        covered = spoken = max(each.signal("date") for each in best)
    signals = {
        "base": 1.0,
        "covered": covered,
        "spoken": spoken,
        "other speaker": covered * _other_speakers_lead(scored) if len(query.speakers) == 1 else 0.0,
        "conflict": float(has_conflict),
    }
    if cosines := [each.cosine for each in best if each.cosine is not None]:
        signals["cosine"] = max(cosines)
    weights = BY_MEANING if cosines else BY_WORDS
    why = {name: weights[name] * value for name, value in signals.items() if value}
    return 1 / (1 + math.exp(-sum(why.values()))), why


def _other_speakers_lead(scored: list[ScoredDocument]) -> float:
    """How much better the query fits what others said of themselves than what the speaker it names has said."""
    best = {True: 0.0, False: 0.0}
    for each in scored:
        traits, speaker = each.document.traits, WEIGHTS["speaker"] * each.signal("speaker")
        fit = each.score - speaker + bool(traits & OF_SELF) - bool(traits & OF_LISTENER)
        best[speaker > 0] = max(best[speaker > 0], fit)
    return max(0.0, best[False] - best[True])
