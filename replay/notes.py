"""Notes: what a job keeps between its runs, such as how far it has got. They are stored beside the views.

Like a view, a note can be lost or go back in time at any moment, so its reader must be able to do without it. A plain
note holds no content, only numbers, times and digests, and outlasts erasures. A *quote* may hold content, and every
erasure drops it.
"""

from collections.abc import Callable
from contextlib import AbstractContextManager, suppress
from typing import Generic, TypeVar

from deedlog.events import values
from deedlog.events.ports import LogPosition, Row, ViewStore, ViewWriter
from deedlog.replay.reader import Reader

T = TypeVar("T")
Q = TypeVar("Q")

_TABLE = "notes"


class Notes(Generic[T]):
    """One job's notes, by key. One that cannot be decoded, as after an upgrade, counts as lost."""

    def __init__(self, reader: Reader, store: ViewStore, job: str, kind: type[T]) -> None:
        self._reader, self._store = reader, store
        self._decode: Callable[[bytes], T] = values.decoder(kind)
        self._plain, self._quotes = f"{job}@notes", f"{job}@quotes"

    def read(self, session: ViewWriter | None = None) -> dict[str, T]:
        if session is not None:
            return self._decoded(list(session.scan(self._plain)))
        with self._store.reading() as snapshot:
            return self._decoded(list(snapshot.scan(self._plain)))

    def read_quote(self, key: str, kind: type[Q]) -> Q | None:
        with self._store.reading() as session:
            at, rows = session.checkpoints().get(self._quotes), session.get(self._quotes, _TABLE, [key])
        if at and rows and at.erasures == self._reader.erasures():
            with suppress(ValueError):
                return values.decoder(kind)(rows[0].state)
        return None

    def editing(self) -> AbstractContextManager[ViewWriter]:
        """A transaction for the methods that take a `session`. It shuts out other editors, and erasures."""
        return self._store.writing()

    def put(self, session: ViewWriter, key: str, note: T) -> None:
        self._put(session, self._plain, key, note, 0)

    def put_quote(self, session: ViewWriter, key: str, quote: object, erasures: int) -> None:
        """Keep a quote, unless the log has had more than `erasures` since its content was read."""
        at = session.checkpoints().get(self._quotes)
        if at and at.erasures != self._reader.erasures():
            session.drop(self._quotes)
        if erasures == self._reader.erasures():
            self._put(session, self._quotes, key, quote, erasures)
        else:
            session.remove(self._quotes, _TABLE, [key])

    def remove(self, session: ViewWriter, keys: list[str]) -> None:
        for slot in (self._plain, self._quotes) if keys else ():
            session.remove(slot, _TABLE, keys)

    def _put(self, session: ViewWriter, slot: str, key: str, value: object, erasures: int) -> None:
        # The log's start is in every history, so that a note is never taken for the sign of a rollback.
        start = LogPosition(0, self._reader.log.identity.first_link, erasures)
        session.put(slot, [Row(_TABLE, key, 0, "", values.encode(value))], start)

    def _decoded(self, rows: list[Row]) -> dict[str, T]:
        found = {}
        for row in rows:
            with suppress(ValueError):
                found[row.key] = self._decode(row.state)
        return found
