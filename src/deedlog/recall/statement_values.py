"""Finds the values in a clause: its names, numbers, dates and the like. Two of one kind can replace each other."""

import re
from collections.abc import Iterator
from itertools import takewhile

from msgspec import Struct

from deedlog.recall.dates import MONTHS
from deedlog.recall.terms import STOP_WORDS, stem, unaccented, word_set, words
from deedlog.recall.wording import LIGHT_STEMS

NAME, CODE, COLOUR, FREQUENCY = "name", "code", "colour", "frequency"
WEEKDAY, DATE, CLOCK, MONEY, NUMBER = "weekday", "date", "clock", "money", "number"

_COUNTING = """two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen
    eighteen nineteen twenty"""
_NUMBER_WORDS = {word: str(number) for number, word in enumerate(_COUNTING.split(), 2)}
_NUMBER_WORDS |= {"thirty": "30", "forty": "40", "fifty": "50", "sixty": "60", "hundred": "100"}
_WORDS_OF_KIND = {
    WEEKDAY: word_set("monday tuesday wednesday thursday friday saturday sunday"),
    FREQUENCY: word_set("once twice hourly daily nightly weekly fortnightly monthly quarterly yearly annually"),
    COLOUR: word_set("red orange yellow green blue purple pink brown black white grey gray silver gold teal navy"),
}
_MONTH = "|".join(name for name in MONTHS if name != "may") + "|(?-i:May)"
_DAY = r"\d{1,2}(?:st|nd|rd|th)"
# Compiled when first used, since it is slow to compile.
_VALUE = rf"""(?ix)
    (?P<{DATE}>\b\d{{4}}-\d\d-\d\d\b|\b(?:{_MONTH})\.?\ {_DAY}?\b(?:,?\ \d{{4}}\b)?
        |\b{_DAY}?\ (?:of\ )?(?:{_MONTH})\b|\b{_DAY}\b|\b(?=(?-i:[A-Z]))(?:{_MONTH})\b)
    |(?P<{CLOCK}>\b\d{{1,2}}(?:[:.]\d\d)?\ ?[ap]m\b|\b\d{{1,2}}:\d\d\b|\bnoon\b|\bmidnight\b)
    |(?P<{MONEY}>[$\u20ac\u00a3]\ ?\d[\d,.]*k?|\b\d[\d,.]*k?\ ?(?:dollars?|euros?|pounds?|usd|eur|gbp)\b)
    |(?P<{NUMBER}>(?<![\w.-])\d+(?:[,.]\d+)*(?![\w.-]*[\d@])|\bone(?=[.!\ ]*$))
    |(?P<word>\w+(?:[-.@/:]\w+)*)"""
_UNITS = re.compile(r"[ -]?(%|[^\W\d_]+)(?: ([^\W\d_]+))?")
_BEFORE_LABEL = re.compile(
    r"(?:#|\b(?:order|ticket|invoice|issue|case|item|message|note|task|step|chapter|booking|reservation|id) #?)$", re.I
)
_IS_CODE = re.compile(r"[\d@/_]|\w\.\w")


class Value(Struct, frozen=True):
    """A name, number, date or the like. `units` has the stems of the words that follow a number.

    A value `is_label` if it tells one item from another, as in "order 1842".
    """

    kind: str
    text: str
    units: frozenset[str] = frozenset()
    is_label: bool = False


def values_in(clause: str, cue_words: set[str], *, is_fragment: bool) -> Iterator[Value]:
    """The values in a clause. Its first word has a capital anyway, and so is a name only in a fragment."""
    for place, match in enumerate(re.finditer(_VALUE, clause)):
        word, start = match["word"] or "", match.start()
        if number := match[NUMBER] or _NUMBER_WORDS.get(word.casefold()):
            after = _UNITS.match(clause, match.end())
            following = (each.casefold() for each in after.groups() if each) if after else ()
            units = takewhile(lambda each: each not in STOP_WORDS and each not in cue_words, following)
            yield Value(
                NUMBER, "1" if number.isalpha() else number, frozenset(map(stem, units)), _is_label(clause, start)
            )
        elif not word:
            yield Value(match.lastgroup or "", match[0].casefold().rstrip(".,"))
        elif kind := _kind_of(word, cue_words, is_first=place == 0 and not is_fragment):
            # Spelled as a query's word would be, without its joints.
            text = next(iter(words(word).joined), stem(unaccented(word).casefold()))
            yield Value(kind, text, is_label=kind == CODE and _is_label(clause, start))


def _is_label(clause: str, start: int) -> bool:
    return _BEFORE_LABEL.search(clause, max(start - 15, 0), start) is not None


def _kind_of(word: str, cue_words: set[str], *, is_first: bool) -> str | None:
    plain = unaccented(word).casefold()
    for kind, known in _WORDS_OF_KIND.items():
        if plain.removesuffix("s") in known:
            return kind
    if not word.isalpha() and _IS_CODE.search(word):
        return CODE
    if word == word.lower() or (is_first and word.istitle()):
        return None
    return None if plain in STOP_WORDS or plain in cue_words or stem(plain) in LIGHT_STEMS else NAME
