"""All the rules of a policy, applied to one text."""

import re
from collections.abc import Callable, Iterator
from functools import partial

from deedlog.masking import armour, cards, commands, introduced, kingfisher, prefixed
from deedlog.masking.policy import Secrets
from deedlog.masking.reader import Reader
from deedlog.masking.spans import MASK, UNDECIDED, Span, blanked, lowered, merged, outside


class Finder:
    def __init__(self, secrets: Secrets) -> None:
        self._own = [partial(_matches, rule.kind, re.compile(rule.pattern)) for rule in secrets.rules]
        self._kingfisher: Callable[[str], Iterator[Span]] | None = kingfisher.finder() if secrets.kingfisher else None
        self.has_other_rules = bool(self._own or self._kingfisher)

    def find(self, text: str, lead_in: str = "") -> tuple[list[Span], int]:
        """The secrets, in order, and where the text begins that a built-in rule could judge otherwise if it went on.

        `lead_in` says whose value the text is. See `cards.lead_in`.
        """
        plain = blanked(text)
        low, reader = lowered(plain), Reader(plain)
        # The more exact a rule, the earlier it comes, since the first gives its kind to an overlap.
        spans = [span for rule in self._own for span in rule(text)]
        spans += (*armour.find(plain), *prefixed.find(plain), *introduced.find(plain, low, reader))
        spans += (*commands.find(plain, low, reader), *cards.find(text, plain, low, lead_in))
        if self._kingfisher:
            spans += self._kingfisher(plain)
        if not spans:
            return spans, len(text)
        undecided = min((span.start for span in spans if span.kind == UNDECIDED), default=len(text))
        spans = merged([span for span in spans if span.kind != UNDECIDED and span.start < span.end])
        return list(outside(spans, [mask.span() for mask in MASK().finditer(text)])), undecided


def _matches(kind: str, pattern: re.Pattern[str], text: str) -> Iterator[Span]:
    group = pattern.groupindex.get("secret", 0)
    return (Span(*found.span(group), kind) for found in pattern.finditer(text))
