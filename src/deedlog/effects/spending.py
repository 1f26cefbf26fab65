"""What has been spent against a cap.

Each total, such as one user's refunds, has a stream with one event for each attempt. An attempt is committed at the
version of that stream that the total was read at, so two processes can never both take the last of a cap. A total is
read back only as far as its window reaches, and is then kept, so a later call reads only what is new.
"""

import threading
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import datetime, timedelta
from decimal import Decimal
from itertools import takewhile

from msgspec import Struct

from deedlog.decisions.cap_rules import Excess, label
from deedlog.events.codec import Event
from deedlog.events.control_events import CapCharged
from deedlog.events.effect_terms import Cap
from deedlog.events.errors import Erased
from deedlog.projections.cap_state import CapTotal
from deedlog.replay import streams
from deedlog.replay.reader import Reader

_MOST_WINDOWS = 1024
_LOOK_AGAIN = timedelta(minutes=1)


class CapUse(Struct, frozen=True, kw_only=True):
    """How much of one cap has been used now, by one user, one record or the tenant. `label` is the cap in words."""

    cap: Cap
    label: str
    user: str | None
    record: str | None
    spent: Decimal
    left: Decimal


class _Charge(Struct, frozen=True):
    """One effect's newest attempt, as a cap counts it."""

    time: datetime
    amount: Decimal


class _Window:
    """The charges to one total within one span of time, by effect and oldest first."""

    _erasures: int
    _newest: Event | None
    _now: datetime | None

    def __init__(self, reader: Reader, stream: bytes, within: timedelta | None) -> None:
        self.lock = threading.Lock()
        self._reader, self._stream, self._within = reader, stream, within
        self.reset()

    def catch_up(self, now: datetime) -> None:
        reader, erasures = self._reader, self._reader.erasures()
        # An erasure, a rollback or a clock that was set back can change what has been read already.
        if erasures != self._erasures or (self._now and now < self._now) or not self._is_in_history():
            self.reset(erasures)
        self._now = now
        if self._newest is None:
            newest_first = reader.stream_newest_first(self._stream, 16)
            events = [*takewhile(lambda event: self._is_within(event.time), self._noting_newest(newest_first))][::-1]
        else:
            events = list(reader.stream(self._stream, self._newest.version))
            self._newest = events[-1] if events else self._newest
        for event in events:
            if isinstance(body := event.body, CapCharged):
                self._drop(body.effect)
                self.charges[body.effect] = _Charge(event.time, body.amount)
                self.total += body.amount
                self.unconfirmed.add(body.effect)
        while self.charges and not self._is_within(self.charges[oldest := next(iter(self.charges))].time):
            self._drop(oldest)

    @property
    def version(self) -> int:
        return self._newest.version if self._newest else 0

    def ruled_out(self) -> set[str]:
        """The effects that certainly did not happen, and so do not count. An unknown outcome counts."""
        found = set()
        for effect in list(self.unconfirmed):
            state = None
            with suppress(Erased):
                state = streams.effect_in(self._reader, bytes.fromhex(effect)).read()[0]
            if state is None or state.is_performed:
                self.unconfirmed.discard(effect)
            elif not state.is_in_doubt:
                found.add(effect)
        return found

    def _noting_newest(self, newest_first: Iterator[Event]) -> Iterator[Event]:
        for event in newest_first:
            self._newest = self._newest or event
            yield event

    def _is_in_history(self) -> bool:
        return self._newest is None or self._reader.has_link(self._newest.seq, self._newest.link)

    def _is_within(self, time: datetime) -> bool:
        return self._within is None or self._now is None or self._now - time < self._within

    def _drop(self, effect: str) -> None:
        if (charge := self.charges.pop(effect, None)) is not None:
            self.total -= charge.amount
            self.unconfirmed.discard(effect)

    def reset(self, erasures: int = -1) -> None:
        self.charges = OrderedDict[str, _Charge]()
        self.total = Decimal(0)
        self.unconfirmed: set[str] = set()
        self._newest = self._now = None
        self._erasures = erasures


class Spending:
    """Reads the totals of one tenant's caps. It is safe to share between threads."""

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._windows = OrderedDict[tuple[bytes, timedelta | None], _Window]()
        self._lock = threading.Lock()

    def check(self, cap: Cap, stream: bytes, effect: str, amount: Decimal) -> tuple[Excess | None, int]:
        """By how much an attempt would pass the cap, if at all, and the version of the total that this holds for."""
        limit = Decimal(str(cap.limit))
        with self._reading(stream, cap.within) as (window, now):
            own = window.charges[effect].amount if effect in window.charges else 0
            # Most calls fit even if every attempt counts, and then no effect has to be read.
            if window.total - own + amount <= limit:
                return None, window.version
            left_out = window.ruled_out() | {effect}
            spent = window.total - sum(window.charges[each].amount for each in left_out if each in window.charges)
            if spent + amount <= limit:
                return None, window.version
            retry_after, remaining = None, spent
            for each, charge in window.charges.items() if cap.within and amount <= limit else ():
                remaining -= 0 if each in left_out else charge.amount
                if cap.within and remaining + amount <= limit:
                    retry_after = cap.within - (now - charge.time)
                    break
            # An attempt in doubt may turn out to have done nothing, and then gives its share back.
            if spent - sum(window.charges[each].amount for each in window.unconfirmed - left_out) + amount <= limit:
                retry_after = min(retry_after or _LOOK_AGAIN, _LOOK_AGAIN)
            return Excess(cap, spent, amount, retry_after), window.version

    def uses(self, total: CapTotal) -> Iterator[CapUse]:
        """One for each cap on the total."""
        record = None
        with suppress(Erased):
            if total.caps[0].per == "record":
                record = streams.effect_in(self._reader, bytes.fromhex(total.effect)).require()[0].record
        for cap in total.caps:
            with self._reading(self._reader.stream_id("cap", total.scope), cap.within) as (window, _):
                spent = window.total - sum(window.charges[each].amount for each in window.ruled_out())
            left = max(Decimal(str(cap.limit)) - spent, Decimal(0))
            yield CapUse(cap=cap, label=label(cap), user=total.user, record=record, spent=spent, left=left)

    @contextmanager
    def _reading(self, stream: bytes, within: timedelta | None) -> Iterator[tuple[_Window, datetime]]:
        with self._lock:
            window = self._windows.pop((stream, within), None) or _Window(self._reader, stream, within)
            self._windows[stream, within] = window
            if len(self._windows) > _MOST_WINDOWS:
                self._windows.popitem(last=False)
        with window.lock:
            try:
                window.catch_up(now := self._reader.now())
            except BaseException:
                window.reset()  # Half a window would count too little.
                raise
            yield window, now
