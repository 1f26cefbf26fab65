"""The user's policy for secrets, and what all masking rules share: spans of text and their replacement by masks."""

import re
from bisect import bisect_right
from collections.abc import Callable, Container, Iterable, Iterator
from dataclasses import dataclass
from functools import cache, partial
from typing import Literal, NamedTuple

from deedlog.events.errors import InvalidInput

Action = Literal["mask", "destroy", "refuse", "off"]

KIND_PATTERN = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"

# The kind of a stretch that runs to the end of the text, so that what comes next could make it a secret.
UNDECIDED = ""

# Stands in for a mask while rules read the text around it.
BLANK = "\N{BULLET}"

# From a secret's text to 1 to 64 lower-case hex digits, which tell its mask from those of other secrets.
Tag = Callable[[str], str]


@dataclass(frozen=True)
class SecretRule:
    """Text that matches is a secret of this kind. If the pattern has a group named `secret`, only that is.

    A kind is 1 to 64 ASCII letters, digits, ".", "_" or "-". A rule runs on every string, dict keys included, so a slow
    pattern slows every write.
    """

    kind: str
    pattern: str | re.Pattern[str]

    def __post_init__(self) -> None:
        if not isinstance(self.kind, str) or not re.fullmatch(KIND_PATTERN, self.kind):
            raise InvalidInput(
                f"{self.kind!r:.80} cannot be a kind of secret. Use 1 to 64 ASCII letters, digits, '.', '_' or '-', "
                "starting with a letter or digit."
            )
        # The pattern is never quoted, because it may be a secret spelled out.
        what = f"The pattern of the secret rule {self.kind!r}"
        if not isinstance(self.pattern.pattern if isinstance(self.pattern, re.Pattern) else self.pattern, str):
            raise InvalidInput(f"{what} must be a string, or a regular expression compiled from one.")
        try:
            compiled = re.compile(self.pattern)
        except (re.error, OverflowError, RecursionError) as error:
            raise InvalidInput(f"{what} is not a regular expression: {error}.") from None
        if compiled.fullmatch(""):
            raise InvalidInput(f"{what} matches empty text. Make it need at least one character.")


@dataclass(frozen=True, init=False)
class Secrets:
    """The policy. `rules` and Kingfisher are used as well as the built-in rules, not instead of them.

    An event's `masked` field lists the kinds that were found. A call that returns no such list logs a warning on the
    `deedlog` logger when it destroys a secret. Two messages under one key count as the same if they differ only in a
    secret, and two dict keys that get the same mask are told apart by a number.

    Under "destroy", even state that was sealed earlier comes back with masks, as does state that release 0.1.0 wrote
    under any policy. A step whose result was masked is then run again. An `eventsourcing` aggregate's state is stored
    as given.

    Kingfisher's kinds are its rules' names. It takes some seconds to compile its rules the first time, and caches them
    in the user's cache folder or in KF_RULE_CACHE_DIR. Every write is then scanned in full, which is slower.
    """

    action: Action
    rules: tuple[SecretRule, ...]
    kingfisher: bool

    def __init__(self, action: Action = "mask", *, rules: Iterable[SecretRule] = (), kingfisher: bool = False) -> None:
        if action not in ("mask", "destroy", "refuse", "off"):
            raise InvalidInput(f"The policy for secrets is 'mask', 'destroy', 'refuse' or 'off', not {action!r:.60}.")
        listed = tuple(rules) if isinstance(rules, Iterable) and not isinstance(rules, str) else None
        if listed is None or not all(isinstance(rule, SecretRule) for rule in listed):
            raise InvalidInput("rules must be a list of deedlog.SecretRule(kind, pattern).")
        if not isinstance(kingfisher, bool):
            raise InvalidInput(f"kingfisher must be True or False, not {kingfisher!r:.60}.")
        object.__setattr__(self, "action", action)
        object.__setattr__(self, "rules", listed)
        object.__setattr__(self, "kingfisher", kingfisher)


class Span(NamedTuple):
    """A stretch of a text that holds a secret of one kind."""

    start: int
    end: int
    kind: str


def lazy(pattern: str) -> Callable[[], re.Pattern[str]]:
    """A function that compiles the pattern on first use. Most processes never meet a secret, and need no rules."""
    return cache(partial(re.compile, pattern, re.ASCII))


MASK = lazy(rf"\[secret:{KIND_PATTERN}(?::[0-9a-f]{{1,64}})?\]")


def mask_of(kind: str, secret: str = "", tag: Tag | None = None) -> str:
    return f"[secret:{kind}:{tag(secret)}]" if tag else f"[secret:{kind}]"


def blanked(text: str) -> str:
    """The text with each mask overwritten by as many BLANK characters, so that positions stay the same."""
    return MASK().sub(lambda found: BLANK * len(found[0]), text) if "[secret:" in text else text


def lowered(text: str) -> str:
    """The text with only its ASCII letters in lower case, so that positions stay the same."""
    return (
        text.lower() if text.isascii() else text.encode(errors="surrogatepass").lower().decode(errors="surrogatepass")
    )


def merged(spans: list[Span]) -> list[Span]:
    """The spans, sorted and joined where they overlap. A joined span has the kind of the one listed first."""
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
