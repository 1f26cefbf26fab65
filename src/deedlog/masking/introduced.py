"""Secrets that are known by a name that comes before them.

A lead-in never looks ahead, and is shorter than `REACH`. So it matches a text that is cut off after it just as it
matches the whole, and a stream need hold back only the value. The same goes for those in `commands`.
"""

import re
from collections.abc import Iterator

from deedlog.masking import names
from deedlog.masking.names import Name, Tie
from deedlog.masking.reader import QUOTE, Reader
from deedlog.masking.spans import Span, lazy

REACH = 320
_REFERRED_WITHIN = 120

_SPACE = r"[ \t]{0,24}"
_SCHEME = r"(?:(?:bearer|basic|token|bot|apikey|api-key) {1,4})?"
_OPENING = rf"(?:\*\*)?(?:b?(?P<quote>{QUOTE}))?{_SCHEME}"
_HEDGE = r"(?: now| still| just| set to| probably| actually| currently| either| definitely| literally| always)?"
_IS = r"is|was|(?:will|should|would|might|must|may|could) be"
_VERB = (
    rf"(?: (?:{_IS}|are|ist|lautet|est|es|è|é){_HEDGE} ?:?|['\N{{RIGHT SINGLE QUOTATION MARK}}]s"
    r"| (?:has been |was |is |got )?(?:set|reset|changed|updated|rotated) to:?)"
)
_ABOUT = r"(?: (?:for|of|on|to|in|at|from|i|we|you|he|she|they|that|which|für|de|du|del|para)(?: \S{1,40}){1,6}?)??"
_UNSPACED_VERB = r"是|为|は|\N{FULLWIDTH COLON}"

WORD = lazy(rf"({names.WORDS}){names.SUFFIX}")
_ASSIGNED = lazy(
    rf"(?:{QUOTE})?\]?(?:\*\*)?"
    rf"(?:(?:,|\r?\n|\\{{1,4}}n| ){_SPACE}(?:{QUOTE})?value(?:{QUOTE})?)?"  # name: DB_PASSWORD, value: ...
    rf"(?P<sign>{_SPACE}(?:: ?&?(?:str|string|secretstr) ?=|=>|:=|={{1,3}}|:|>)(?:\*\*)?{_SPACE}){_OPENING}"
)
# What may stand between an assignment's sign and the literal: a conversion, or a setting that it is the default for.
_WRAPPED = lazy(
    r"(?:\[\]byte\(|secret(?:str|bytes)?\(|buffer\.from\(|string::from\(|some\(|bytes\(|convertto-securestring "
    rf"|[\w.]{{1,64}} (?:\|\||\?\?|or) )b?(?P<quote>{QUOTE})"
)
_STATED = lazy(rf"(?:{_ABOUT}(?:{_VERB}|:)\s{{1,4}}| ?(?:{_UNSPACED_VERB}){{1,2}}:? ?){_OPENING}")
_ADJACENT = lazy(
    r"(?:(?: to| as| -| ->| \|| [\N{RIGHTWARDS ARROW}\N{EN DASH}\N{EM DASH}]| --body| --value| -b)?[ \t]{1,8}"
    rf"|(?P<call>\(|[\"'], ?|{QUOTE}\)\.(?:fill|type|send_?keys)\()){_OPENING}"
)
_GOES_ON = lazy(r"[a-z!?]")
# A pronoun that stands for the last name: "I rotated the token, and the new one is ..."
_REFERRED = lazy(
    rf" (?:(?:it|one|mine|this|that|value|here)(?: (?:{_IS}|to|or){_HEDGE}:?|['\N{{RIGHT SINGLE QUOTATION MARK}}]?s|:)"
    rf"|try|tried)\s{{1,4}}{_OPENING}"
)
_AFTER_CONDITION = lazy(rf" \? (?:{QUOTE})?\w*\Z")
_LIST_WITHIN = 120
_ITEM = rf"{QUOTE}\w+{QUOTE}, ?"
_LIST_OF_NAMES = lazy(rf"(?:(?<![\[,])(?<!, )\[|\w{QUOTE}, ?{_ITEM})(?:{_ITEM})*{QUOTE}\w*\Z")
_NEXT_COOKIE = lazy(r"; ?[\w.-]{1,64}=")


def find(text: str, low: str, reader: Reader) -> Iterator[Span]:
    found = [(word, name) for word in WORD().finditer(low) if (name := names.named(text, low, word.start(), word[1]))]
    for number, (word, name) in enumerate(found, 1):
        yield from _beside(text, low, word, name, reader)
        if not _GOES_ON().match(low, word.end()):
            following = found[number][0].end() if number < len(found) else len(low)
            for lead in _REFERRED().finditer(low, word.end(), min(word.end() + _REFERRED_WITHIN, following)):
                yield from reader.value(name, "remote", lead.end(), lead.span("quote"))
            if name.kind == "cookie":
                for lead in _NEXT_COOKIE().finditer(low, word.end(), min(word.start() + REACH - 1, following)):
                    yield from reader.value(name, "setting", lead.end(), (-1, -1))


def _beside(text: str, low: str, word: re.Match[str], name: Name, reader: Reader) -> Iterator[Span]:
    after = word.end()
    if (assigned := _ASSIGNED().match(low, after)) and not _is_choice(low, word, assigned):
        sign = assigned["sign"]
        is_code = sign.strip() not in ("=", ":", ">") or (sign[0] == " " and not text[after - 1].isupper())
        tie: Tie = "expression" if is_code else "setting"
        yield from reader.value(name, tie, assigned.end(), assigned.span("quote"))
        if not assigned["quote"] and (wrapped := _WRAPPED().match(low, assigned.end())):
            yield from reader.value(name, tie, wrapped.end(), wrapped.span("quote"))
    if stated := _STATED().match(low, after):
        yield from reader.value(name, "stated", stated.end(), stated.span("quote"))
    adjacent = _ADJACENT().match(low, after)
    if adjacent and not (name.is_vague and name.kind == "password") and (adjacent["quote"] or not adjacent["call"]):
        is_flag = low[max(0, word.start() - 2) : word.start()] == "--"
        if "," in (adjacent["call"] or "") and _LIST_OF_NAMES().search(low, max(0, after - _LIST_WITHIN), after):
            return
        yield from reader.value(name, "stated" if is_flag else "adjacent", adjacent.end(), adjacent.span("quote"))


def _is_choice(low: str, word: re.Match[str], assigned: re.Match[str]) -> bool:
    """As in `hidden ? "password" : "email"`."""
    return assigned["sign"] == " : " and bool(_AFTER_CONDITION().search(low, max(0, word.start() - 32), word.start()))
