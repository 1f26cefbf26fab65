"""The ports: the interfaces that a store, an archive or a topic provides to the rest of deedlog.

The tests in `tests/storage/contract` hold every store to these docstrings.
"""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from datetime import datetime
from typing import Any, Literal, Protocol, runtime_checkable

from msgspec import Struct

from deedlog.events.envelope import Batch, Entry, Head, Identity, Outcome
from deedlog.events.guards import GuardCount
from deedlog.events.limits import MAX_SEQ, MIB

PAGE_EVENTS = 2000
PAGE_BYTES = 8 * MIB

# By sequence number: None to remove a body, or the bytes to put back.
BodyChanges = Mapping[int, bytes | None]
# An event's version, its body's digest, and its body.
BodyRow = tuple[int, bytes, bytes | None]


def is_last_page(entries: list[Entry], limit: int) -> bool:
    """Whether a page of entries is known to be the last, which saves asking for an empty one."""
    return len(entries) < limit and sum(len(entry.body or b"") for entry in entries) <= PAGE_BYTES


class Log(Protocol):
    """One tenant's events. Safe to share between threads, and to go on using after `fork`.

    A read stops early once its bodies pass PAGE_BYTES, so a short page need not be the last.
    """

    tenant: str
    identity: Identity

    def append(self, batches: Sequence[Batch]) -> Sequence[Outcome]:
        """Commit each batch whole or not at all, in order. A used key wins over a wrong version."""

    def amend(self, batch: Batch, bodies: BodyChanges) -> Outcome:
        """Commit the batch and change the bodies that it accounts for, both or neither."""

    def begin_epoch(self, batch: Batch, epoch: int) -> Outcome:
        """Commit the batch in that epoch, which is later than the head's. What follows inherits it."""

    def adopt(self, entries: Sequence[Entry], bodies: BodyChanges | None = None) -> bool:
        """Store another copy's entries as they are. False, and nothing written, unless they follow the head."""

    def confirm(self) -> None:
        """Wait until all that can be read is as durable as an acknowledged append, which a replica may not yet have."""

    def compact(self, *, shrinks: bool = False) -> None:
        """Clear the files of every trace of a removed body, or leave that to the store's `DeadRows`.

        With `shrinks` they are rewritten now, however large they are, which gives the space back.
        """

    def beyond_reach(self) -> list[str]:
        """Sentences on where traces can outlast `compact`."""

    def head(self) -> Head: ...

    def head_at_once(self) -> Head | None:
        """For an event loop: None, rather than wait for a lock or a network, or raise."""

    def now_us(self) -> int:
        """The clock that stamps events, and so the one to measure leases and expiry by."""

    def read(
        self, after: int, upto: int = MAX_SEQ, limit: int = PAGE_EVENTS, *, newest_first: bool = False
    ) -> list[Entry]:
        """Entries with `after < seq <= upto`."""

    def read_stream(
        self,
        stream: bytes,
        *,
        after_version: int = 0,
        upto_version: int = MAX_SEQ,
        upto: int = MAX_SEQ,
        limit: int = PAGE_EVENTS,
        newest_first: bool = False,
    ) -> list[Entry]: ...

    def read_bodies(
        self, stream: bytes, type_name: str, schema: int, *, upto_version: int, upto: int, limit: int
    ) -> list[BodyRow]:
        """Like `read_stream` from the newest event, but with three columns, which is much quicker.

        An event of another type or schema comes without its body.
        """

    def find_key(self, stream: bytes, key_digest: bytes) -> Entry | None: ...

    def first_recorded_after(self, time_us: int) -> int | None: ...

    def wait(self, after: int, timeout_s: float) -> None:
        """Block until there may be an event past `after`. It may return early."""

    def count_guard(self, guard: str, seq: int) -> None: ...

    def guard_counts(self) -> list[GuardCount]:
        """The guards' counts. The same rows hold the log's few notes that are not events: see `guards.is_mark`."""

    def adopt_guard_counts(self, counts: Sequence[GuardCount]) -> None:
        """Take over another copy's counts where they are higher."""

    def check(self) -> list[str]:
        """What the database's own checks find wrong."""

    def describe(self) -> dict[str, Any]:
        """Versions and settings, for `doctor`. The entry "warnings" lists those that are unsafe."""

    def shorten_reconnect(self) -> None:
        """From now on, do not wait long for a server that is down."""

    def close(self) -> None: ...


class LogPosition(Struct, frozen=True):
    """A place in one history of the log, such as how far a view has got, or a signed head.

    The link tells a place that is behind from one in another history. For a view, `erasures` is how many erasures its
    rows take into account.
    """

    seq: int
    link: bytes
    erasures: int = 0


class Row(Struct, frozen=True, gc=False):
    """One row of a stored view. `first_seq` is the event that made it, and `state` is JSON."""

    table: str
    key: str
    first_seq: int
    status: str
    state: bytes


class ViewReader(Protocol):
    """One consistent snapshot of the stored views. A slot holds one version of one view."""

    def checkpoints(self) -> dict[str, LogPosition]: ...

    def get(self, slot: str, table: str, keys: Sequence[str]) -> list[Row]: ...

    def page(
        self, slot: str, table: str, statuses: Sequence[str], after: tuple[int, str], limit: int, backward: bool = False
    ) -> list[Row]:
        """Rows past `after` in the order of (first_seq, key), or its reverse; of any status if none is given."""

    def starting_with(self, slot: str, table: str, prefix: str, limit: int) -> list[Row]:
        """The first rows whose keys begin with `prefix`, ordered by the bytes of their keys."""

    def count(self, slot: str, table: str) -> dict[str, int]:
        """The number of rows of each status."""

    def scan(self, slot: str) -> Iterator[Row]:
        """Every row, ordered by the bytes of table and key."""


class ViewWriter(ViewReader, Protocol):
    """The only writer of the tenant's views until its transaction ends."""

    def put(self, slot: str, rows: Sequence[Row], checkpoint: LogPosition) -> None: ...

    def remove(self, slot: str, table: str, keys: Sequence[str]) -> None: ...

    def drop(self, slot: str) -> None: ...

    def rename(self, slot: str, to: str) -> None:
        """Replace whatever is in `to`."""


class ViewStore(Protocol):
    """Rows derived from the log. Losing them loses nothing. Damage is raised as ViewDamaged."""

    def reading(self) -> AbstractContextManager[ViewReader]: ...

    def writing(self) -> AbstractContextManager[ViewWriter]: ...

    def reset(self) -> None:
        """Throw every view away, however damaged it is."""

    def compact(self) -> None:
        """Clear the files of every trace of a removed row, or leave that to the store's `DeadRows`."""

    def close(self) -> None: ...


class PendingRewrite(Struct, frozen=True, kw_only=True):
    """Tables whose files still hold rows that a tenant has removed. No query can read those rows.

    The oldest was removed at `since`. The last rewrite is to begin at `due`, which is `late_s` ago if it has passed.
    `obstacles` are sentences on tables that cannot be rewritten without keeping others waiting.
    """

    tables: list[str]
    since: datetime
    due: datetime
    late_s: float
    obstacles: list[str]


STAY_S = 660


class DeadRows(Protocol):
    """The removed rows that a database keeps in its files until their tables are rewritten."""

    def pending(self) -> PendingRewrite | None: ...

    def seconds_until_due(self) -> float | None:
        """How long until this role should rewrite a table, for any tenant. None if there is nothing for it to do."""

    def remove(self, *, if_due: bool = False, may_block: bool = False, go_on: Callable[[], bool] = ...) -> None:
        """Rewrite the tables, in short steps for as long as `go_on` says so. What is left stays pending.

        Only with `may_block` is a table that has an obstacle rewritten, however long that keeps others waiting.
        """

    def remove_at_exit(self) -> None:
        """Rewrite what is still pending when this process exits, unless another one is known to be staying."""

    def leave_to_others(self) -> None:
        """Take back `remove_at_exit`."""

    def announce_stay(self) -> None:
        """Tell other processes that this one stays, and will do the rewrites. It holds for `STAY_S` seconds."""


Liveness = Literal["alive", "gone", "unknown"]


class LivenessLock(Protocol):
    """A lock that a process holds while it calls an effect, so that others can tell if that call still runs."""

    def hold(self) -> AbstractContextManager[str | None]:
        """Gives a token that is "alive" inside the block, or None where no proof can be left."""

    def liveness(self, token: str | None) -> Liveness: ...

    def discard(self, token: str | None) -> None:
        """Discard the proof, once the log says how the call ended. Done inside `hold`, it never looks "gone"."""


class ArchiveTarget(Protocol):
    """A place that keeps named objects. Callers read back what they wrote, even when it reports success.

    A name is made of ASCII letters, digits, '.', '-' and '/'. Passing failures are retried within bounds, and every
    failure is an ArchiveError that names the cause.
    """

    # Safe to print and to record, and enough to open the same target from another working directory.
    location: str

    def put(self, name: str, data: bytes) -> None:
        """Durably, and whole or not at all. It replaces an object of that name."""

    def get(self, name: str) -> bytes | None:
        """None only if the target was reached, and has no such object."""

    def delete(self, name: str) -> None:
        """Removes every trace of it that can be reached. It need not exist."""

    def beyond_reach(self) -> list[str]:
        """Sentences on what `delete` may leave behind, such as a bucket's old versions."""


class RelayedHead(Struct, frozen=True):
    """The newest event of one tenant's log that a topic holds."""

    log_id: bytes
    head: Head


class RelayedPage(Struct, frozen=True):
    """Some entries that were read from a topic.

    `withheld` are those of the entries whose bodies had been erased before they were relayed.
    """

    entries: list[Entry]
    withheld: list[int]


@runtime_checkable
class Relayed(Protocol):
    """A Kafka topic, as a second copy of the log to roll forward from. Callers check the chain of all that it gives."""

    name: str
    location: str  # Safe to print and to record.

    def heads(self) -> dict[str, RelayedHead]:
        """By tenant. Each is the end of a batch."""

    def pages(self, tenant: str, after: int) -> Iterator[RelayedPage]:
        """In order, up to the head that was last given, and none empty. An erased body may or may not be there."""


class KeyStore(Protocol):
    """The encryption keys that deedlog has made for one log. They are kept beside it, for writers alone."""

    def read(self) -> list[str]:
        """Oldest first. Empty for whoever may not read them."""

    def add(self, text: str, /) -> None:
        """Store a key durably. No key is ever removed."""


class Timeline(Protocol):
    """What a database server can tell of its own past.

    An instance is one unbroken life of the tenant's data on a server. A recovery, a failover or a reloaded dump begins
    a new one.
    """

    def instance(self) -> str | None:
        """The name of the present instance, if the server can tell."""

    def unknown_instance(self) -> str | None:
        """The present instance's name, if the tenant was last written on another. Commits may then be lost."""

    def accept(self, instance: str) -> None:
        """Record that the tenant is now written on this instance."""


class WitnessStore(Protocol):
    """Where a witness keeps one tenant's notes. Each write is synced; each failure is WitnessUnavailable."""

    label: str  # Safe to print.

    def create(self) -> None:
        """Make the file or tables. Until then, the store reads as empty."""

    def get(self, kind: str, key: bytes) -> bytes | None: ...

    def swap(self, kind: str, key: bytes, old: bytes | None, new: bytes, *, is_urgent: bool = True) -> bool:
        """Set the note if it is `old` or already `new`. One that is not urgent may be synced only with the next."""

    def add_missing(self, kind: str, notes: Mapping[bytes, bytes]) -> None: ...

    def page(self, kind: str, after: bytes) -> list[tuple[bytes, bytes]]:
        """Some notes in the order of their keys. Empty only at the end."""

    def close(self) -> None: ...
