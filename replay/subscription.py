from collections import deque
from collections.abc import Callable
from threading import Lock
from typing import Generic, Self, TypeVar

from deedlog.events.event import Event
from deedlog.replay.cursors import not_in_history
from deedlog.replay.reader import Reader

T = TypeVar("T")

_STOP_CHECK_S = 0.25


class Feed(Generic[T]):
    """An iterator that waits for what is not written yet.

    It reads only when asked, a page at a time, so a slow consumer holds up nobody.
    """

    def __init__(self, reader: Reader) -> None:
        self._reader = reader
        self._ready: deque[T] = deque()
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

    def __next__(self) -> T:
        while (item := self._take()) is None:
            if self._stopped:
                raise StopIteration
            self._fetch()
        return item

    def _take(self) -> T | None:
        return self._ready.popleft() if self._ready and not self._stopped else None

    def _fetch(self) -> None:
        with self._fetching:  # A fetch that a cancelled task began may still be running.
            if not self._ready:
                self._refill()

    def _refill(self) -> None:
        raise NotImplementedError

    def _wait_past(self, seq: int) -> None:
        if self._reader.is_live:
            self._reader.log.wait(seq, _STOP_CHECK_S)
        else:
            self.stop()


class Subscription(Feed[Event]):
    """Every event after an offset, once and in order."""

    def __init__(self, reader: Reader, after: int, wanted: Callable[[Event], bool], epoch: int | None = None) -> None:
        super().__init__(reader)
        self._after = after
        self._wanted = wanted
        self._epoch = epoch
        self._link: bytes | None = None

    def _refill(self) -> None:
        page = self._reader.page(self._after)
        if self._epoch is not None and self._after:
            # After the page is read, so that the page is of the history that was checked.
            last = self._reader.envelope(self._after)
            if last is None or last.epoch != self._epoch or self._link not in (None, last.link):
                raise not_in_history(self._reader, "The subscriber has seen", self._after, self._epoch)
        if page:
            self._after, self._epoch, self._link = page[-1].seq, page[-1].epoch, page[-1].link
            self._ready.extend(filter(self._wanted, page))
        else:
            self._wait_past(self._after)
