"""Reading for an erasure, which goes on past an archive that fails or a body that is damaged."""

from collections.abc import Iterator

from deedlog.events.envelope import Entry
from deedlog.events.errors import ArchiveError, CorruptLog, VersionConflict
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ranges import Ranges
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Reader
from deedlog.replay.whole_log import Fetch


class Fetcher:
    """`unreadable` says why, once a body that was needed could not be had."""

    def __init__(self, reader: Reader, ledger: Ledger, fetch: Fetch) -> None:
        self.unreadable: str | None = None
        self.custody = ledger.read().custody
        self._reader, self._ledger, self._fetch_purged = reader, ledger, fetch
        self._out_of_reach, self._failure = Ranges(), ""

    def body(self, entry: Entry, *, is_needed: bool) -> bytes | None:
        """An archive that fails is asked once, and not again for each of its bodies.

        Raises VersionConflict if one that is needed was erased after `custody` was read. That changes who owns
        a conversation and what is ours already, so whatever rests on `custody` has to begin again.
        """
        if entry.body is not None:
            return entry.body
        if entry.seq not in self._out_of_reach:
            try:
                if (data := self._absent(entry)) is None and is_needed:
                    raise VersionConflict
                return data
            except CorruptLog:
                return None  # It is gone already.
            except ArchiveError as error:
                self._failure = str(error)
                for copy in self.custody.confirmed():
                    self._out_of_reach |= copy.ranges if entry.seq in copy.ranges else Ranges()
        if is_needed:
            self.unreadable = f"Some archived events could not be searched. {self._failure}"
        return None

    def _absent(self, entry: Entry) -> bytes | None:
        """None if it has been erased."""
        if entry.seq in self.custody.purged:
            try:
                return self._fetch_purged(self.custody, entry)
            except ArchiveError:
                if self._ledger.read().custody is self.custody:
                    raise
        # Since we began it was purged or erased, or its object was rewritten.
        return self._reader.log.read(entry.seq - 1, entry.seq, 1)[0].body

    def stream(self, stream: bytes, upto: int = MAX_SEQ) -> Iterator[Entry]:
        """As it is stored, without purged bodies."""
        version = 0
        while page := self._reader.bare.read_stream(stream, after_version=version, upto=upto):
            yield from page
            version = page[-1].version
