"""What a model had been sent when it gave a reply, going by the contexts that were recorded."""

from bisect import bisect_left
from collections.abc import Iterator
from itertools import islice

from deedlog.decisions.thinking import Request
from deedlog.events.bodies import ContextSupplied
from deedlog.events.event import Event
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader

_PAGE = 32


class Requests:
    """It is quickest when asked about the newest reply first."""

    def __init__(self, lineage: Lineage) -> None:
        self._lineage = lineage
        self._records: dict[str, _Records] = {}

    def before(self, reply: int, previous: int) -> Request | None:
        """The newest context recorded before the reply, or else the whole history. None if it cannot be known.

        `previous` is the message before the reply.
        """
        for segment in self._lineage.segments():
            if segment.name not in self._records:
                self._records[segment.name] = _Records(self._lineage.reader, segment.name)
            records = self._records[segment.name].before(min(reply, segment.upto_seq))
            if (newest := next(records, None)) is None:
                continue
            if not isinstance(body := newest.body, ContextSupplied):
                return None  # It was erased with a message that it held.
            for other in records:
                if other.seq < previous:
                    break
                # Two budgets gave two contexts for one turn, and nothing says which was sent.
                rival = other.body
                if isinstance(rival, ContextSupplied) and rival.budget != body.budget and rival.digest != body.digest:
                    return None
            return Request(body.upto, body.ranges, body.without_thinking)
        return Request()


class _Records:
    """One conversation's records. A pinned reply may lie far back, so they are searched, not walked."""

    def __init__(self, reader: Reader, name: str) -> None:
        self._reader, self._stream = reader, reader.stream_id("context", name)
        self._count = reader.version(self._stream)
        self._load(self._count)

    def before(self, seq: int) -> Iterator[Event]:
        """Newest first."""
        if not self._page:
            return
        if self._page[0].version < self._count and self._page[0].seq < seq:
            self._load(self._count)
        if self._page[-1].version > 1 and self._page[-1].seq >= seq:
            self._load(max(1, bisect_left(range(self._page[-1].version - 1), seq, key=self._seq_after)))
        page = self._page
        yield from (event for event in page if event.seq < seq)
        yield from self._reader.stream_newest_first(self._stream, _PAGE, page[-1].version - 1)

    def _load(self, newest: int) -> None:
        self._page = list(islice(self._reader.stream_newest_first(self._stream, _PAGE, newest), _PAGE))

    def _seq_after(self, version: int) -> int:
        return self._reader.bare.read_stream(self._stream, after_version=version, limit=1)[0].seq
