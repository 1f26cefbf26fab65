"""The log that a restore replaces, and what the restored one has to learn from the part that is lost."""

from contextlib import ExitStack, closing

from msgspec import Struct

from deedlog.backups.artifact import Findings
from deedlog.erasure import inheriting
from deedlog.events.custody import BodiesPurged
from deedlog.events.envelope import FIRST_EPOCH, Head
from deedlog.events.errors import CorruptLog, InvalidInput, NotAStore, StoreNotFound
from deedlog.events.ports import Log
from deedlog.memory.parts import Parts
from deedlog.projections.custody import Custody
from deedlog.recovery.lost import Lost
from deedlog.recovery.witness import Witness
from deedlog.replay import carrying
from deedlog.replay.ledger import Ledger
from deedlog.replay.reader import Progress, Reader
from deedlog.stores import opening as stores
from deedlog.stores.opening import Location
from deedlog.stores.store import Store


class Replaced(Struct, frozen=True):
    """The log that is there now. `head` is None if it cannot be read, and `log` if it is of no use.

    `store` is there whenever it opens, also if it holds another log than the one that is restored.
    """

    head: Head | None
    log: Log | None = None
    store: Store | None = None


def open_replaced(stack: ExitStack, location: Location, tenant: str, log_id: bytes, may_replace: bool) -> Replaced:
    try:
        store = stack.enter_context(closing(stores.open_store(location, tenant, "read")))
        found = Replaced(store.log.head(), store.log, store)
    except StoreNotFound:
        if not stores.has_remains(location, tenant):
            return Replaced(Head(0, FIRST_EPOCH, b""))
        found = Replaced(None)
    except (CorruptLog, NotAStore):
        if tenant not in stores.tenants(location):
            raise
        found = Replaced(None)
    if not may_replace and (found.head is None or found.head.seq):
        what = "a damaged log" if found.head is None else f"{found.head.seq:,} events"
        raise InvalidInput(
            f"The store already holds {what} of {tenant!r}. Nothing was written; restore to a new place, "
            "or say --replace."
        )
    return found if found.log and found.log.identity.log_id == log_id else Replaced(found.head, None, found.store)


def history_of(log: Log | None, restored: Reader, lost: Lost) -> list[tuple[Custody, int]]:
    """Its account of erasures and archives, with the last event that it shares. Nothing, if it cannot say."""
    try:
        if log is None or (end := log.head().seq) < 1:
            return []
        other, low, high = Reader(log), 0, min(end, restored.head().seq)
        while low < high:
            middle = (low + high + 1) // 2
            low, high = (middle, high) if restored.has_link(middle, other.head_at(middle).link) else (low, middle - 1)
        for page in carrying.pages(log, low, end):
            lost.read(page)
        return [(Ledger(log).read().custody, low)]
    except CorruptLog:
        return []


def inherit(
    parts: Parts,
    findings: Findings,
    histories: list[tuple[Custody, int]],
    witnesses: list[Witness],
    progress: Progress | None,
) -> int:
    lessons, kept = list[inheriting.Lesson](), histories[0][1]
    for other, shared in histories:
        if learnt := list(inheriting.archives(parts.ledger.read().custody, other, shared)):
            parts.writer.append(learnt)
        lessons += inheriting.from_custody(other, shared, parts.reader, parts.ledger.read().custody)
    own = parts.ledger.read().custody
    # The backup lacks bodies that were purged after the offset.
    if purged := findings.absent.between(1, kept) - findings.custody.erased - own.purged:
        parts.writer.append([BodiesPurged(ranges=purged.pairs)])
    for witness in witnesses:
        lessons += inheriting.from_witness(witness, parts.reader, own)
    return inheriting.learn(parts.eraser, parts.ledger, lessons, progress)
