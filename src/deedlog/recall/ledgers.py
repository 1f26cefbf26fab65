"""Users' facts, folded from their own streams and never from the index. Recent users' folds are kept."""

from collections.abc import Iterator
from contextlib import contextmanager, suppress

from deedlog.projections.facts import Ledger
from deedlog.recall.indexing import erasures
from deedlog.recall.passages import wording
from deedlog.recall.words import words
from deedlog.replay.reader import Reader

_MOST_KEPT = 256


class Book(Ledger):
    """A ledger, and the number of erasures that it reflects."""

    def __init__(self, erasures: int) -> None:
        super().__init__()
        self.erasures = erasures
        self._words: dict[int, frozenset[str]] = {}

    @property
    def version(self) -> int:
        return self.last.version if self.last else 0

    def words_of(self, seq: int) -> frozenset[str]:
        if seq not in self._words:
            body = self.known[seq].body
            self._words[seq] = frozenset(words(wording(body.topic, body.text)).content)
        return self._words[seq]


class Ledgers:
    def __init__(self) -> None:
        self._kept: dict[bytes, Book] = {}

    @contextmanager
    def of(self, reader: Reader, owner: bytes) -> Iterator[Book]:
        """A fold is taken out while it is used, so threads share nothing and need no lock."""
        book, erased = self._kept.pop(owner, None) if reader.is_live else None, erasures(reader)
        if book is not None and book.erasures != erased:
            self.forget()
            book = None
        if book is None or (book.last and not reader.has_link(book.last.seq, book.last.link)):
            book = Book(erased)
        for event in reader.stream(owner, book.version):
            book.apply(event)
        try:
            yield book
        finally:
            if reader.is_live and book.version:
                self._kept[owner] = book
                with suppress(KeyError, RuntimeError, StopIteration):  # Another thread is making room too.
                    if len(self._kept) > _MOST_KEPT:
                        del self._kept[next(iter(self._kept))]

    def forget(self) -> None:
        self._kept.clear()
