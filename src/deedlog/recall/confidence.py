"""Whether memory knows of what was asked. A hit's score cannot say: it only compares candidates with each other."""

import math

from deedlog.recall.query import Query
from deedlog.recall.scoring import WEIGHTS, Scored

CONFIDENT_FROM = 0.5
LOOKS_AT = 5

# Logistic models, fitted and rounded: one for words alone, and one for words and meaning.
BY_WORDS = {"base": -3.0, "covered": 8.0, "missing": -2.0, "other speaker": -1.0, "date": 2.0}
BY_MEANING = {"base": -6.0, "covered": 6.0, "missing": -2.0, "other speaker": -1.0, "date": 2.0, "cosine": 8.0}


def evidence(query: Query, best: list[Scored], floor: float) -> dict[str, float]:
    """From the first few hits. `floor` is the model's cosine for unrelated texts."""
    whole = sum(word.weight for word in query.words) + query.missing
    closest = max(best, key=lambda each: each.own)
    found = {
        "base": 1.0,
        "covered": max(each.held for each in best) / whole if whole else float(bool(query.spans)),
        "missing": query.missing / whole if whole else 0.0,
        "other speaker": float(bool(query.speakers) and "speaker" not in closest.why),
        "date": max(each.why.get("date", 0.0) for each in best) / WEIGHTS["date"],
    }
    if cosines := [each.cosine for each in best if each.cosine is not None]:
        found["cosine"] = (max(cosines) - floor) / (1 - floor)
    return found


def confidence(found: dict[str, float]) -> float:
    weights = BY_MEANING if "cosine" in found else BY_WORDS
    return 1 / (1 + math.exp(-sum(weight * found[name] for name, weight in weights.items())))
