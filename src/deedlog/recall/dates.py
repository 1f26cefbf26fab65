"""Reads the days that a query names, and gives the terms under which a day is indexed. Days are UTC."""

import re
from calendar import monthrange
from collections.abc import Iterator
from contextlib import suppress
from datetime import date, timedelta

from msgspec import Struct

_MONTH_NAMES = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october",
          "november", "december")  # fmt: skip
MONTHS = {name[:length]: number for number, name in enumerate(_MONTH_NAMES, 1) for length in (3, 9)} | {"sept": 9}
_DAY = r"(\d{1,2})(?:st|nd|rd|th)?"
_WRITTEN = re.compile(
    rf"\b(?:(in|of|during|since|early|late|mid|last|this)[ -])?(?:{_DAY} (?:of )?)?({'|'.join(MONTHS)})\b"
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
    day, month = before or after, MONTHS.get(name.lower())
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
