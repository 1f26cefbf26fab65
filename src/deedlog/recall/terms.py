"""Turns text into the terms of the search index: words, their stems, and dates.

Messages and queries are split in the same way, on every store. Stop words and stems are those of English; the words of
other languages pass unchanged.
"""

import re
import unicodedata
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta
from functools import lru_cache
from itertools import pairwise

from msgspec import Struct


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = _set("""a about after again all also am an and any are as at be because been before being both but by can
    could d did didn do does doesn doing don done during each for from had has have having he her here hers herself him
    himself his how i if in into is isn it its itself just ll m many me might mine much my myself no nor not of on
    or other our ours out over own re s same shall she should so some such t than that the their theirs them
    themselves then there these they this those through to too until up us ve very was wasn we were what when where
    which while who whom whose why will with would you your yours yourself""")
# These words shape a question, and seldom appear in its answer.
ASKING_WORDS = _set("""kind kinds type types sort likely mention mentioned mentions say said says tell told describe
    described remember recall remind please currently ever still now called""")
FIRST_PERSON, SECOND_PERSON = _set("i me my we our"), _set("you your")
TIME_WORDS = _set("""yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year
    years monday tuesday wednesday thursday friday saturday sunday""")

_IRREGULAR_FORMS = """become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove
    driven, eat ate eaten, fall fell fallen, feel felt, fight fought, find found, fly flew flown, foot feet,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone goes, grow
    grew grown, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, lose lost,
    make made, man men, mean meant, meet met, mouse mice, pay paid, person people, ride rode ridden, run
    ran, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke
    spoken, spend spent, stand stood, steal stole stolen, swim swam, take took taken, teach taught, think
    thought, throw threw thrown, understand understood, wear wore worn, win won, woman women, write wrote
    written"""
_IRREGULAR = {form: forms[0] for forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms[1:]}
# Each ending, what takes its place, and the fewest letters that must stay before it.
_SUFFIX_RULES = (
    ("ization", "ize", 3), ("ication", "y", 3), ("ation", "", 4), ("ator", "", 4), ("ate", "", 4), ("ment", "", 4),
    ("iness", "y", 3), ("ness", "", 3), ("ship", "", 5), ("ful", "", 4), ("ity", "", 5), ("ive", "", 5),
    ("tion", "t", 3), ("sion", "s", 4), ("ance", "", 5), ("ence", "", 5), ("ical", "ic", 3), ("al", "", 5),
    ("er", "", 4), ("ize", "", 5), ("ise", "", 5),
)  # fmt: skip
_VOWEL = re.compile("[aeiouy]")
_SHORT = re.compile("[^aeiou]*[aeiou][^aeiouwxy]")

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words cannot be told by spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# The vowel signs of Indic scripts are no letters to `re`.
_WORD = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_SEPARATOR = r"(?:[-./:@]|_+|::)"
# Compiled when first used, since it is slow to compile.
_TOKEN = f"({_WORD}(?:{_SEPARATOR}{_WORD})*)|([{_UNSPACED}]+|[{_EMOJI}])"
_ASCII_TOKEN = f"([A-Za-z0-9]+(?:{_SEPARATOR}[A-Za-z0-9]+)*)()"
_PARTS = re.compile(r"[-./:@_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[-./:@_]+")
_ACCENTS = re.compile("[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_UNACCENTED = str.maketrans({"ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "\u0131": "i"})
_SIGNS = re.compile(r"(?<![A-Za-z])([CcFf])(\+\+|#)")

_MONTH_NAMES = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
          "november", "december")  # fmt: skip
_MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 9)} | {"sept": 9}
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"\b(?:(in|of|during|since|early|late|mid|last|this)[ -])?(?:{_DAY} (?:of )?)?({'|'.join(_MONTHS)})\b"
    rf"(?:\.? {_DAY}\b)?(?:,? ?(\d{{4}})\b)?",
    re.IGNORECASE,
)
_NUMERIC = re.compile(r"(?<![\w-])(\d{4})-(\d\d)(?:-(\d\d))?(?![\w-])")
_YEAR = re.compile(r"\b(?:in|of|during|spring|summer|autumn|fall|winter) ((?:19|20)\d\d)\b", re.IGNORECASE)
_RELATIVE = re.compile(
    r"\b(?:(today|yesterday)|(last|this|past) (week|month|year)|(\d{1,3}) (day|week|month)s? ago)\b", re.IGNORECASE
)
_DAYS_IN = {"day": 1, "week": 7, "month": 30, "year": 365}
_LEAP_YEAR = 2000
# What happened on a day is often told in the days that follow.
_TOLD_WITHIN_DAYS = 10


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """A word's stem: not always a word, but the same for "deploy", "deploys", "deployed" and "deployment"."""
    word = _IRREGULAR.get(word, word)
    if len(word) < 4 or not (word.isascii() and word.isalpha()):
        return word
    word = _uninflected(word)
    if word.endswith("ly") and len(word) > 6:
        word = word[:-2]
    for ending, instead, fewest in _SUFFIX_RULES:
        if word.endswith(ending) and len(word) - len(ending) >= fewest:
            word = word[: -len(ending)] + instead
            break
    if word.endswith("e") and len(word) > 3 and not _SHORT.fullmatch(word[:-1]):
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") and len(word) > 3 else word


def _uninflected(word: str) -> str:
    if word.endswith(("ies", "ied")):
        return word[:-3] + "y" if len(word) > 4 else word[:-1]
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed"):
        rest = word.removesuffix(ending)
        if rest != word and _VOWEL.search(rest) and not word.endswith("eed"):
            # "hiking" and "created" have lost an e, and "running" has gained an n.
            if _SHORT.fullmatch(rest) or rest.endswith(("at", "iz", "is", "iv", "nc")):
                return rest if rest == "eat" else rest + "e"
            return rest[:-1] if len(rest) > 3 and rest[-1] == rest[-2] else rest
    return word


class Words(Struct, frozen=True):
    """The words of a text.

    `content` has the stems in the order of the text, and `stop` the stop words. `joined` has whole identifiers, and
    pairs of characters from scripts that use no spaces.
    """

    content: list[str]
    joined: list[str]
    stop: list[str]


def words(text: str) -> Words:
    found = Words([], [], [])
    text = _SIGNS.sub(lambda sign: sign[1] + ("sharp" if sign[2] == "#" else "plusplus"), unaccented(text))
    for word, unspaced in re.findall(_ASCII_TOKEN if text.isascii() else _TOKEN, text):
        if unspaced:
            found.content.extend(unspaced)
            found.joined.extend(map("".join, pairwise(unspaced)))
            continue
        if word.isalnum() and (word.islower() or word.istitle()):
            parts = [word]
        elif len(parts := _PARTS.split(word)) > 1:
            # Without their joints, so that max_retries finds maxRetries, and JavaScript finds javascript.
            pieces = _SEPARATORS.split(word)
            wholes = [".".join(pieces) if word[0].isdigit() else "".join(pieces)]
            wholes += (piece for piece in pieces if len(pieces) > 1 and piece not in parts)
            found.joined.extend(stem(whole.casefold()) for whole in wholes)
        for part in parts:
            if (part := part.casefold()) in STOP_WORDS:
                found.stop.append(part)
            else:
                found.content.append(stem(part))
    return found


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).translate(_UNACCENTED)


class DateSpan(Struct, frozen=True):
    """The days that a query names, such as "8 May 2023", "in June", "2026-03-01" or "yesterday".

    Both ends are included. `every_year` is for a day or month that was named without its year.
    """

    first: date
    last: date
    every_year: bool = False

    def nearness(self, day: date) -> float:
        """1 inside the span, and less for a few days after.

        The day before counts a little, for time zones and plans.
        """
        if self.every_year:
            day = day.replace(year=_LEAP_YEAR)
        if day < self.first:
            return 0.5 * ((self.first - day).days == 1)
        return max(0.0, 1 - max(0, (day - self.last).days) / _TOLD_WITHIN_DAYS)


def date_spans(query: str, today: date) -> tuple[list[DateSpan], str]:
    """The spans that a query names, and the query without them."""
    found: list[DateSpan] = []
    for pattern, read in ((_NUMERIC, _numeric), (_WRITTEN, _written), (_YEAR, _year), (_RELATIVE, _relative)):
        for match in reversed(list(pattern.finditer(query))):
            with suppress(ValueError, OverflowError):  # No such day: its words stay words.
                if span := read(match, today):
                    found.append(span)
                    query = f"{query[: match.start()]} {query[match.end() :]}"
    return found, query


def date_terms_of(day: date) -> tuple[str, str]:
    """The terms under which something said on that day is indexed."""
    return f" day {day}", f" month {day.month}"


def date_terms_in(span: DateSpan) -> Iterator[str]:
    """Terms that between them cover the span, unless it is too long to narrow a search."""
    days = (span.last - span.first).days + 1
    if span.every_year:
        yield date_terms_of(span.first)[1]
    elif days <= 31:
        yield from (date_terms_of(span.first + timedelta(offset))[0] for offset in range(days))


def _span(year: int | None, month: int, day: int | None) -> DateSpan:
    last = day or monthrange(year or _LEAP_YEAR, month)[1]
    return DateSpan(date(year or _LEAP_YEAR, month, day or 1), date(year or _LEAP_YEAR, month, last), year is None)


def _numeric(match: re.Match[str], _: date) -> DateSpan | None:
    return _span(int(match[1]), int(match[2]), int(match[3]) if match[3] else None)


def _written(match: re.Match[str], _: date) -> DateSpan | None:
    lead, before, name, after, year = match.groups()
    day, month = before or after, _MONTHS.get(name.lower())
    # Alone, "may" is a verb and "April" a person.
    if month is None or not (day or year or (lead and (name.istitle() or lead.lower() == "in"))):
        return None
    return _span(int(year) if year else None, month, int(day) if day else None)


def _year(match: re.Match[str], _: date) -> DateSpan | None:
    return DateSpan(date(int(match[1]), 1, 1), date(int(match[1]), 12, 31))


def _relative(match: re.Match[str], today: date) -> DateSpan | None:
    word, which, unit, count, counted = (group and group.lower() for group in match.groups())
    if word:
        return DateSpan(day := today - timedelta(word == "yesterday"), day)
    if count:
        middle, slack = today - timedelta(int(count) * _DAYS_IN[counted]), timedelta(_DAYS_IN[counted] // 2)
        return DateSpan(middle - slack, middle + slack)
    if which == "past":
        return DateSpan(today - timedelta(_DAYS_IN[unit]), today)
    end = _start_of(unit, today) - timedelta(1) if which == "last" else today
    return DateSpan(_start_of(unit, end), end)


def _start_of(unit: str, day: date) -> date:
    if unit == "week":
        return day - timedelta(day.weekday())
    return day.replace(day=1, month=1 if unit == "year" else day.month)
