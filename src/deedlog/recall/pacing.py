"""Pacing of calls to a model: how long to pause after a failure, and how many texts to send at once."""

import math
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import UTC, datetime
from itertools import islice

from deedlog.events.clock import backoff

_FIRST_PAUSE_S, _LONGEST_PAUSE_S = 1.0, 60.0
# A wrong header must not silence a model until the process restarts.
_LONGEST_RETRY_AFTER_S = 3600.0
_BUSY_STATUSES = (429, 503, 529)  # 529 is "overloaded" at some model hosts.
_BAD_REQUEST_STATUSES = (400, 413, 422)
_SUCCESSES_BEFORE_GROWTH = 16
# How many pauses in a row a caller sits through for a busy model, and how long they may be together.
_MOST_PAUSES, _MOST_PAUSED_S = 3, 65.0
_CHECK_EVERY_S = 0.5


class RetryPause:
    """The pause before something that failed is tried again. It doubles with each failure in a row."""

    def __init__(self) -> None:
        self.cause: str | None = None
        self._failures, self._until = 0, 0.0

    def begin(self, cause: str, at_least_s: float = 0.0) -> None:
        # A new generator each time, because several threads call this and must not share one.
        length_s = next(islice(backoff(_FIRST_PAUSE_S, _LONGEST_PAUSE_S), self._failures, None))
        self._failures += not self.is_active()  # Calls that were under way together fail together, and count once.
        self.hold(cause, max(length_s, at_least_s, self.remaining_s()))

    def hold(self, cause: str, length_s: float) -> None:
        """Pause for exactly this long."""
        self.cause, self._until = cause, time.monotonic() + length_s

    def end(self) -> None:
        self.cause, self._failures, self._until = None, 0, 0.0

    def is_active(self) -> bool:
        return self.remaining_s() > 0

    def remaining_s(self) -> float:
        return max(0.0, self._until - time.monotonic())

    def wait(self, check: Callable[[], None]) -> None:
        """Sleep until the pause ends. `check` is called meanwhile, and raises to stop waiting."""
        while left_s := self.remaining_s():
            check()
            time.sleep(min(left_s, _CHECK_EVERY_S))


class BatchSize:
    """How many texts go in one request. It halves when a batch fails, and grows back to `most` while batches pass."""

    def __init__(self, most: int) -> None:
        self.most = self.current = most
        self._successes, self._needed, self._was_busy = 0, _SUCCESSES_BEFORE_GROWTH, False

    def note_success(self, size: int) -> None:
        self._was_busy = False
        self._successes += size >= self.current
        if self._successes >= self._needed:
            self.current, self._successes = min(self.most, 2 * self.current), 0

    def note_failure(self, size: int) -> None:
        self.current, self._successes = max(1, size // 2), 0
        # If a single text fails, the size was not to blame, and it may grow back at once.
        self._needed = 1 if size == 1 else _SUCCESSES_BEFORE_GROWTH

    def note_busy(self, size: int) -> None:
        """A batch that is still turned away after a pause may be larger than a rate limit ever allows."""
        if self._was_busy:
            self.note_failure(size)
        self._was_busy = True


def is_worth_waiting(pauses_s: Sequence[float]) -> bool:
    """Whether to sit through the last of these pauses, between which no request has succeeded."""
    return len(pauses_s) <= _MOST_PAUSES and sum(pauses_s) <= _MOST_PAUSED_S


def is_bad_request(error: BaseException) -> bool:
    """Whether an HTTP client's error says that the server works, and refuses what this request held."""
    return _status_and_headers(error)[0] in _BAD_REQUEST_STATUSES


def requested_pause_s(error: BaseException) -> float | None:
    """The pause that a busy server asks for, which is 0 if it names none. None if the error is of another kind."""
    status, headers = _status_and_headers(error)
    given = headers.get("Retry-After")
    if status not in _BUSY_STATUSES and (given is None or status in _BAD_REQUEST_STATUSES):
        return None
    seconds = _seconds(str(given))
    return min(seconds, _LONGEST_RETRY_AFTER_S) if seconds > 0 else 0.0


def _status_and_headers(error: BaseException) -> tuple[object, Mapping[str, str]]:
    """Also reads the errors of openai, httpx, requests, aiohttp and urllib, which a user's function may raise."""
    holder = error if (response := getattr(error, "response", None)) is None else response
    headers = getattr(holder, "headers", None)
    status = getattr(holder, "status_code", None) or getattr(holder, "status", None)
    return status, headers if headers is not None and hasattr(headers, "get") else {}


def _seconds(retry_after: str) -> float:
    """`Retry-After` is a number of seconds or a date. The result is NaN if it is neither."""
    from email.utils import parsedate_to_datetime  # Slow to import.

    try:
        return float(retry_after)
    except ValueError:
        try:
            moment = parsedate_to_datetime(retry_after)
        except (ValueError, OverflowError):
            return math.nan
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
