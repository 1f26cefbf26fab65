"""The writer: it masks, encodes and commits events, and absorbs retries. Transactions are here too.

Every feature appends through it. Only the events that begin an epoch or remove erased bodies go to the log directly,
after it has prepared them.
"""

import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Protocol, TypeVar

from msgspec import Struct

from deedlog.events import codec
from deedlog.events.bodies import Body
from deedlog.events.envelope import Batch, Committed, Conflict, Entry, Outcome
from deedlog.events.errors import (
    DeedlogError,
    Erased,
    KeyConflict,
    LimitExceeded,
    StoreUnavailable,
    VersionConflict,
)
from deedlog.events.guards import Guard
from deedlog.events.limits import MAX_BATCH_BYTES, MIB, check_batch_length, check_name
from deedlog.events.log_events import WHOLE_LOG
from deedlog.events.ports import BodyChanges, Log
from deedlog.storage.secret_filter import SecretFilter

_logger = logging.getLogger("deedlog")
T = TypeVar("T")
State = TypeVar("State", covariant=True)
# Each conflict means that another writer got through, so only a fault can use these up.
_CONFLICT_RETRIES = 1000


class Appended(Struct, frozen=True, gc=False):
    """Where a batch is in the log. A retry under the same key gives an equal result."""

    seq: int
    version: int
    count: int = 1
    masked: tuple[str, ...] = ()  # The kinds of secret that were masked in it.

    @property
    def first_seq(self) -> int:
        return self.seq - self.count + 1


class Writer:
    """Appends events to one tenant's log. It is safe to share between threads.

    `append` is `prepare`, `submit` and `conclude` in a row. They are apart so that asyncio can commit many batches at
    once. Code that decides on what it has read uses `transact`. `bare` is the log without the bodies that are in
    archives.
    """

    def __init__(self, log: Log, bare: Log, secret_filter: SecretFilter) -> None:
        self.writes = 0  # It only says that there have been more: threads may lose a count.
        self.secret_filter, self.masker = secret_filter, secret_filter.masker
        self.masked_events = 0
        self._log, self._bare = log, bare
        self._identity = log.identity
        self._erased_stream = log.identity.stream("erased", WHOLE_LOG)

    def append(
        self, bodies: Sequence[Body], *, key: str | None = None, expected: dict[bytes, int] | None = None
    ) -> Appended:
        """Commit the bodies as one batch. A retry under the same `key` gives the first result."""
        return self.commit(self.prepare(bodies, key, expected), key)

    def prepare(
        self,
        bodies: Sequence[Body],
        key: str | None,
        expected: dict[bytes, int] | None,
        stream: bytes | None = None,
    ) -> Batch:
        """Mask and encode a batch. `stream` saves hashing when the caller knows that every body goes there."""
        check_batch_length(len(bodies))
        drafts, size, suspects = [], 0, self.masker.suspects
        kinds: tuple[str, ...] = ()
        for body in bodies:
            draft = codec.draft(stream or self.stream_of(body), body)
            if body.MASKED and suspects(draft.body) and (clean := self.secret_filter.apply(body)) is not body:
                draft, kinds = codec.draft(draft.stream, clean), tuple(sorted({*kinds, *clean.masked}))
                self.masked_events += 1
            drafts.append(draft)
            if (size := size + len(draft.body)) > MAX_BATCH_BYTES:
                raise LimitExceeded(f"A batch may hold {MAX_BATCH_BYTES // MIB} MiB. Nothing was written; split it.")
        key_digest = None if key is None else self._identity.key_digest(drafts[0].stream, check_name(key, "key"))
        return Batch(drafts, key_digest, expected, kinds)

    def transact(self, decide: Callable[["Transaction"], T]) -> T:
        """Read, decide and append as one step. `decide` runs again if what it read has changed before its append.

        If it appends nothing, it has found its work done. The commit that did that work is then confirmed, because
        it may never have been acknowledged.
        """

        def once() -> T:
            result = decide(transaction := self.begin())
            if not transaction.has_appended:
                self.confirm()
            return result

        return retrying(once)

    def begin(self) -> "Transaction":
        """A single try, for a caller that handles VersionConflict itself."""
        return Transaction(self, self._bare, self._erased_stream)

    def commit(self, batch: Batch, key: str | None) -> Appended:
        return self.conclude(batch, self.submit((batch,))[0], key)

    def confirm(self) -> None:
        """Wait until earlier commits are durable, for a call that finds its work done by one that was never
        acknowledged.
        """
        self._log.confirm()

    def amend(self, bodies: Sequence[Body], changes: BodyChanges, expected: dict[bytes, int]) -> Appended:
        """Append, and in the same commit remove or put back the bodies that the new events account for."""
        batch = self.prepare(bodies, None, expected)
        return self.conclude(batch, self._log.amend(batch, changes), None)

    def submit(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        try:
            return self._log.append(batches)
        finally:
            self.writes += 1

    def conclude(self, batch: Batch, outcome: Outcome, key: str | None) -> Appended:
        """Turn the store's answer into a result or an error."""
        if isinstance(outcome, Committed):
            return Appended(outcome.seq, outcome.version, len(batch.drafts), batch.masked)
        if isinstance(outcome, Conflict):
            raise VersionConflict(
                f"The stream is at version {outcome.actual}, not the expected {outcome.expected}. "
                "Nothing was written; read it again and decide anew.",
                expected=outcome.expected,
                actual=outcome.actual,
            )
        return self._absorb(batch, outcome.seq, key)

    def stream_of(self, body: Body) -> bytes:
        kind, field = body.STREAM
        return self._identity.stream(kind, getattr(body, field))

    def count(self, guard: Guard, seq: int) -> None:
        """Count a guard that fired, to protect the event `seq`."""
        try:
            self._log.count_guard(guard, seq)
        except DeedlogError as error:
            # The guard has done its work, and the caller is owed that answer.
            _logger.warning("The guard %s fired but could not be counted: %s", guard, error)

    def _absorb(self, batch: Batch, first_seq: int, key: str | None) -> Appended:
        """Answer a batch whose key was used before: with the first result if the content is equal, or else an error."""
        for count, (draft, entry) in enumerate(zip(batch.drafts, self._batch_at(first_seq), strict=False), 1):
            if entry.body is None:
                raise Erased(
                    f"The key {key!r} was used by event {first_seq}, which has been erased. Nothing was written."
                )
            if (entry.stream, entry.type) != (draft.stream, draft.type):
                break
            stored, retried = codec.decode(entry).body, codec.decode_body(draft.type, draft.schema, draft.body)
            if not self.secret_filter.is_retry(stored, retried):
                break
            if entry.ends_batch and count == len(batch.drafts):
                self.count(Guard.DUPLICATE_ABSORBED, entry.seq)
                return Appended(entry.seq, entry.version, count, batch.masked)
        self.count(Guard.KEY_CONFLICT_REFUSED, first_seq)
        raise KeyConflict(
            f"The key {key!r} was used for other content at event {first_seq}. Nothing was written; "
            "new content needs a new key.",
            key=key,
            seq=first_seq,
        )

    def _batch_at(self, first_seq: int) -> Iterator[Entry]:
        after, limit = first_seq - 1, 1
        while page := self._log.read(after, limit=limit):
            for entry in page:
                yield entry
                if entry.ends_batch:
                    return
            after, limit = page[-1].seq, 256


class Readable(Protocol[State]):
    """Anything that folds one stream, and says which version it has reached."""

    stream: bytes

    def read(self) -> tuple[State | None, int]: ...

    def require(self) -> tuple[State, int]: ...


class Transaction:
    """One try at reading, deciding and appending. It holds no lock.

    It notes the version of each stream that is read through it. Its append commits only if those streams are unchanged
    and nothing has been erased since it began. Otherwise the append raises VersionConflict and writes nothing. The
    check for erasures keeps forgotten content from being written back, in a summary for example.
    """

    def __init__(self, writer: Writer, log: Log, erased_stream: bytes) -> None:
        self.expected: dict[bytes, int] = {}
        self.has_appended = False
        self._writer, self._log, self._erased_stream = writer, log, erased_stream
        self.erasures = self.version(erased_stream)

    def version(self, stream: bytes) -> int:
        """The number of events in a stream. Call it before reading the stream."""
        if stream not in self.expected:
            newest = self._log.read_stream(stream, limit=1, newest_first=True)
            self.expected[stream] = newest[0].version if newest else 0
        return self.expected[stream]

    def read(self, folded: Readable[State]) -> State | None:
        """A stream's state, or None if it has no events."""
        state, version = folded.read()
        self.expect({folded.stream: version})
        return state

    def require(self, folded: Readable[State]) -> State:
        """Like `read`, but a stream with no events raises NotFound."""
        state, version = folded.require()
        self.expect({folded.stream: version})
        return state

    def expect(self, versions: Mapping[bytes, int]) -> None:
        """Note versions that were read in some other way."""
        for stream, version in versions.items():
            if self.expected.setdefault(stream, version) != version:
                raise VersionConflict("A stream changed while it was being read. Nothing was written.")

    def append(self, bodies: Sequence[Body], *, key: str | None = None) -> Appended:
        return self.commit(self._writer.prepare(bodies, key, self.expected), key)

    def commit(self, batch: Batch, key: str | None) -> Appended:
        """Like `append`, for a batch that was prepared with `expected`."""
        self.has_appended = True
        return self._writer.commit(batch, key)

    def amend(self, bodies: Sequence[Body], changes: BodyChanges) -> Appended:
        self.has_appended = True
        return self._writer.amend(bodies, changes, self.expected)


def retrying(read_decide_append: Callable[[], T]) -> T:
    """Call a function again for as long as it raises VersionConflict. Most code needs `Writer.transact` instead."""
    for _ in range(_CONFLICT_RETRIES):
        try:
            return read_decide_append()
        except VersionConflict:
            continue
    raise StoreUnavailable(
        f"Other writers changed the stream first {_CONFLICT_RETRIES:,} times in a row. Nothing was written."
    )
