"""Upkeep: the work on erasures that a memory which may write does in the background, so that nobody has to remember it.

It keeps the subject index close to the head, and has the database rewrite the tables that still hold erased rows.
"""

import logging
import time
from contextlib import suppress

from deedlog.erasure.subject_index import SubjectIndex
from deedlog.events.errors import DeedlogError
from deedlog.events.ports import PAGE_EVENTS, DeadRows
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer

_LEAST_LAG = PAGE_EVENTS  # An erasure indexes so many events in a few milliseconds.
# While more than this arrives between two looks, the processor is left to the writers, unless the lag gets too long.
_FLOOD, _MOST_LAG_IN_A_FLOOD = 5000, 500_000
# Closing indexes what was appended while the memory was open, and at most this much more.
_MOST_OLDER_LAG_ON_CLOSE = 20_000
_SOON_S, _LATER_S = 10.0, 300.0  # Between looks at what others have done, while writing and while idle.
_REST_S = 0.02
_ON_CLOSE_S = 0.5  # For a rewrite that is due, so that it also gets done if no memory stays open for long.


class Upkeep:
    """Call `run` about once a second, from a thread that may stay busy, and once more after `stop`."""

    def __init__(self, reader: Reader, writer: Writer, index: SubjectIndex, dead_rows: DeadRows | None) -> None:
        self._reader, self._writer, self._index, self._dead_rows = reader, writer, index, dead_rows
        self._is_stopped = False
        self._opened_at = 0
        with suppress(DeedlogError):  # A damaged log is reported by the call that needs it.
            self._opened_at = reader.head().seq
        self._head = self._opened_at
        self._indexed = 0
        self._writes: int | None = None
        self._next_look = 0.0
        self._next_announcement = time.monotonic() + _LATER_S  # A process that lasts so long is taken to stay.
        self._last_complaint = ""

    def stop(self) -> None:
        self._is_stopped = True

    def run(self) -> None:
        writes, now = self._writer.writes, time.monotonic()
        has_written = writes != self._writes
        try:
            if self._is_stopped:
                self._finish_index()
                self._remove_briefly()
                return
            if is_time := now >= self._next_look:
                self._next_look = now + _SOON_S  # Unless the look goes well, and finds that it can wait.
            if is_time or has_written:
                self._writes = writes if self._advance_index() else None
            if is_time:
                self._next_look = self._remove_dead_rows() + time.monotonic()
            elif has_written:
                self._next_look = min(self._next_look, now + _SOON_S)
        except DeedlogError as error:
            if str(error) != self._last_complaint:
                logging.getLogger("deedlog").warning("The upkeep of erasures has failed, and is tried again. %s", error)
            self._last_complaint = str(error)

    def _advance_index(self) -> bool:
        """False if it was put off."""
        earlier, self._head = self._head, self._reader.head().seq
        if (lag := self._head - self._indexed) < _LEAST_LAG:
            return True
        if self._head - earlier > _FLOOD and lag < _MOST_LAG_IN_A_FLOOD:
            return False
        self._index.catch_up(go_on=self._rests)
        self._indexed = self._head  # Also if it met a body that it cannot read, which is not worth trying each second.
        return True

    def _finish_index(self) -> None:
        if self._writer.writes and (head := self._reader.head().seq) >= _LEAST_LAG:
            reached = self._index.reached()
            if head - reached >= _LEAST_LAG and self._opened_at - reached <= _MOST_OLDER_LAG_ON_CLOSE:
                self._index.catch_up()

    def _remove_dead_rows(self) -> float:
        """Gives the seconds until it is worth looking again."""
        if self._dead_rows and time.monotonic() >= self._next_announcement:
            self._next_announcement = time.monotonic() + _LATER_S
            self._dead_rows.announce_stay()
        if self._dead_rows is None or (wait_s := self._dead_rows.seconds_until_due()) is None:
            return _LATER_S
        if wait_s <= 0:
            self._dead_rows.remove(if_due=True, go_on=self._rests)
        return _SOON_S if wait_s <= 0 else min(wait_s, _LATER_S)

    def _remove_briefly(self) -> None:
        if self._dead_rows:
            deadline = time.monotonic() + _ON_CLOSE_S
            self._dead_rows.remove(if_due=True, go_on=lambda: time.monotonic() < deadline)

    def _rests(self) -> bool:
        time.sleep(_REST_S)
        return not self._is_stopped
