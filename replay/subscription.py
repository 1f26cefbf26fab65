from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import Self

from deedlog.events.event import Event
from deedlog.replay.reader import Reader

_STOP_CHECK_S = 0.25


class Subscription:
    """Every event after an offset, once and in order, waiting for those that are not written yet.

    It reads only when asked, a page at a time, so a slow subscriber holds up nobody.
    """

    def __init__(self, reader: Reader, after: int, wanted: Callable[[Event], bool]) -> None:
        self._reader = reader
        self._after = after
        self._wanted = wanted
        self._ready: deque[Event] = deque()
        self._fetching = Lock()
        self._stopped = False

    def stop(self) -> None:
        """Ends the iteration. Any thread may call this."""
        self._stopped = True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def __iter__(self) -> Self:
        return self

    def __next__(self) -> Event:
        while (event := self._take()) is None:
            if self._stopped:
                raise StopIteration
            self._fetch()
        return event

    def _take(self) -> Event | None:
        return self._ready.popleft() if self._ready and not self._stopped else None

    def _fetch(self) -> None:
        with self._fetching:  # A fetch that a cancelled task began may still be running.
            if self._ready:
                return
            if page := self._reader.page(self._after):
                self._after = page[-1].seq
                self._ready.extend(filter(self._wanted, page))
            elif self._reader.is_live:
                self._reader.log.wait(self._after, _STOP_CHECK_S)
            else:
                self.stop()
