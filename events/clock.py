"""Times and pauses. Times are stored as whole microseconds since 1970 in UTC, and never decide the order of events."""

import re
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta

from deedlog.events.errors import InvalidInput

MicrosecondClock = Callable[[], int]

UNIX_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MICROSECOND = timedelta(microseconds=1)
_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def system_us() -> int:
    return time.time_ns() // 1000


def to_us(moment: datetime | None) -> int:
    return (in_utc(moment) - UNIX_EPOCH) // _MICROSECOND


def from_us(time_us: int) -> datetime:
    return UNIX_EPOCH + timedelta(0, 0, time_us)


def in_utc(moment: object) -> datetime:
    """The time in UTC. One without a zone is local time, as everywhere in Python."""
    if not isinstance(moment, datetime):
        raise InvalidInput(f"A time must be a datetime, not {type(moment).__name__}. Nothing was written.")
    try:
        return moment.astimezone(UTC)
    except (OverflowError, ValueError):
        raise InvalidInput(f"The time {moment} is out of range in UTC. Nothing was written.") from None


def later(moment: datetime, span: timedelta) -> datetime:
    """`moment + span`, where `timedelta.max` may stand for "for ever"."""
    try:
        return moment + span
    except OverflowError:
        return datetime.max.replace(tzinfo=UTC)


def earlier(moment: datetime, span: timedelta) -> datetime:
    """`moment - span`, or the earliest time that there is."""
    return moment - min(span, moment - datetime.min.replace(tzinfo=UTC))


def check_span(span: object, what: str) -> timedelta:
    if not isinstance(span, timedelta) or span < timedelta(0):
        raise InvalidInput(f"{what} must be a timedelta of zero or more, not {span!r:.60}.")
    return span


def parse_age(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]{1,8})?) ?([smhdw])|0", text.strip())):
        raise InvalidInput(f"{text!r:.80} is not an age. Write a number and s, m (minutes), h, d or w, such as 30d.")
    return timedelta(**{_UNITS[parts[2] or "s"]: float(parts[1] or 0)})


def backoff(first_s: float, longest_s: float) -> Iterator[float]:
    """The pauses between tries, in seconds: each is twice the one before, up to `longest_s`."""
    while True:
        yield min(first_s, longest_s)
        first_s = min(first_s * 2, longest_s)
