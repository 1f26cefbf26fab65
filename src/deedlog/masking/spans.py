"""Stretches of a text that hold a secret, and their replacement."""

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from functools import cache, partial
from typing import NamedTuple

from deedlog.masking.policy import KIND_PATTERN


class Span(NamedTuple):
    start: int
    end: int
    kind: str


# The kind of a stretch that runs to the end of the text, so that what comes next could make it a secret.
UNDECIDED = ""

# Stands in for a mask while rules read the text around it.
BLANK = "\N{BULLET}"


def lazy(pattern: str) -> Callable[[], re.Pattern[str]]:
    """Most processes never meet a secret, and should not pay for compiling the rules."""
    return cache(partial(re.compile, pattern, re.ASCII))


MASK = lazy(rf"\[secret:{KIND_PATTERN}(?::[0-9a-f]{{1,64}})?\]")

# From a secret's text to 1 to 64 lower-case hex digits, which tell its mask from those of other secrets.
Tag = Callable[[str], str]


def mask_of(kind: str, secret: str = "", tag: Tag | None = None) -> str:
    return f"[secret:{kind}:{tag(secret)}]" if tag else f"[secret:{kind}]"


def blanked(text: str) -> str:
    return MASK().sub(lambda found: BLANK * len(found[0]), text) if "[secret:" in text else text


def lowered(text: str) -> str:
    """Only ASCII is changed, so positions stay as they were."""
    return (
        text.lower() if text.isascii() else text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    )


def merged(spans: list[Span]) -> list[Span]:
    """Sorted and disjoint. Spans that overlap take the kind of the one that was listed first."""
    result: list[Span] = []
    best = 0
    for span, rank in sorted((span, rank) for rank, span in enumerate(spans)):
        if result and span.start < result[-1].end:
            best = min(best, rank)
            result[-1] = Span(result[-1].start, max(result[-1].end, span.end), spans[best].kind)
        else:
            best = rank
            result.append(span)
    return result


def outside(spans: Iterable[Span], kept: list[tuple[int, int]]) -> Iterator[Span]:
    """What is left of the spans without the `kept` stretches, which are sorted and disjoint."""
    ends = [end for _, end in kept]
    for start, end, kind in spans:
        index = bisect_right(ends, start)
        while index < len(kept) and kept[index][0] < end:
            if start < kept[index][0]:
                yield Span(start, kept[index][0], kind)
            start = kept[index][1]
            index += 1
        if start < end:
            yield Span(start, end, kind)


def replaced(text: str, spans: Iterable[Span], tag: Tag | None = None, quoted: Container[int] = ()) -> str:
    """The text with a mask for each span. A span that starts at one of the `quoted` positions gets quotes too."""
    pieces: list[str] = []
    position = 0
    for start, end, kind in spans:
        mask = mask_of(kind, text[start:end], tag)
        pieces += (text[position:start], f'"{mask}"' if start in quoted else mask)
        position = end
    return "".join((*pieces, text[position:]))
