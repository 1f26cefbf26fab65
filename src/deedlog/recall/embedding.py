"""Calling an embedder, which is never trusted to answer, or to answer in the right shape."""

import math
from array import array
from collections.abc import Iterable
from itertools import islice

from deedlog.events.awaiting import resolve
from deedlog.events.errors import DeedlogError
from deedlog.events.messages import well_formed
from deedlog.events.reading import only_reading
from deedlog.events.salvage import describe
from deedlog.events.search import Vector
from deedlog.recall.settings import Embedder
from deedlog.recall.state import Model
from deedlog.stores.cosines import plain_cosines

# Models read only the start of a text, and endpoints refuse one that is too long.
MOST_CHARS = 2000

_WIDEST = 16_000  # As in pgvector.
_SAME_MODEL_COSINE = 0.98
_UNRELATED = ["The invoice was paid on Tuesday.", "Owls hunt in old forests.", "How do I tune a violin?"]


class EmbedderFailed(DeedlogError):
    """It never reaches a caller of `recall`, who is told that the result is degraded."""


def embed(embedder: Embedder, texts: list[str]) -> list[Vector]:
    try:
        with only_reading("an embedder"):
            vectors = [_quantised(each) for each in islice(resolve(embedder.embed(list(texts))), len(texts) + 1)]
        if len(vectors) != len(texts):
            raise EmbedderFailed(f"it gave {'too many' if vectors[len(texts) :] else 'too few'} vectors")
        if len(set(map(len, vectors))) > 1:
            raise EmbedderFailed("it gave vectors of different widths")
    except Exception as error:
        cause = str(error) if isinstance(error, DeedlogError) else describe(error)
        # Other users are shown the cause.
        for text in sorted(texts, key=len, reverse=True):
            for form in (text, repr(text)[1:-1], ascii(text)[1:-1]) if len(text) > 3 else ():
                cause = cause.replace(form, "...")
        cause = well_formed(cause[:300].rstrip("."))
        raise EmbedderFailed(f"The embedder {embedder.name!r} failed: {cause}.") from error
    return vectors


def identify(embedder: Embedder) -> Model:
    """Sends fixed sentences, and nothing of the user's."""
    first, second, third = embed(embedder, _UNRELATED)
    unrelated = plain_cosines([second, third], first) + plain_cosines([third], second)
    return Model(embedder.name, first, min(0.9, max(0.0, sum(unrelated) / 3)), "")


def is_same(one: Model, other: Model | None) -> bool:
    if other is None or (one.name, len(one.sample)) != (other.name, len(other.sample)):
        return False
    return one.sample == other.sample or plain_cosines([one.sample], other.sample)[0] >= _SAME_MODEL_COSINE


def _quantised(vector: Iterable[float]) -> Vector:
    numbers = [float(number) for number in islice(vector, _WIDEST + 1)]
    if not 0 < len(numbers) <= _WIDEST or not all(map(math.isfinite, numbers)):
        raise EmbedderFailed(f"a vector must hold 1 to {_WIDEST:,} finite numbers")
    if not (largest := max(map(abs, numbers))):
        # No direction at all: it is given one that is near nothing in particular.
        return array("b", [(-1) ** place for place in range(len(numbers))]).tobytes()
    return array("b", [round(number / largest * 127) for number in numbers]).tobytes()
