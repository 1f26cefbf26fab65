"""Checking that a log's history is as it was written."""

from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import codec, envelope
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import CorruptLog
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_EVENTS, Log, LogPosition
from deedlog.events.ranges import Ranges
from deedlog.projections.retention_state import RetentionState
from deedlog.replay.entries import absent_bodies, entries_between, entry_pages
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import RetentionIndex

_MOST_PROBLEMS = 100


class VerificationProblem(Struct, frozen=True):
    """One thing that is wrong with a log. `seq` is the first event that it touches, if that is known."""

    # "missing", "chain", "body", "body_missing", "cut_short", "other_history", "database", "archive",
    # "erasure" or "witness"
    kind: str
    seq: int | None
    message: str


class Verification(Struct, frozen=True):
    """The result of verifying a log.

    `head` and `link` are where the log ended. Keep them elsewhere, to catch the log being cut short later.
    """

    ok: bool
    events: int
    head: int
    link: str
    first_bad_seq: int | None
    problems: list[VerificationProblem]


def verify(reader: Reader, known: Mapping[LogPosition, str], progress: Progress | None = None) -> Verification:
    """Checks every link and body. `known` has positions that the log once had, each with who remembers it."""
    # The database checks itself without the GIL, so on a second core that adds no time.
    with ThreadPoolExecutor(1, "deedlog-verify") as thread:
        database_problems = thread.submit(_database_problems, reader.bare)
        return with_problems(_verify_events(reader, known, progress), database_problems.result())


def _database_problems(log: Log) -> list[VerificationProblem]:
    try:
        return [VerificationProblem("database", None, message) for message in log.check()]
    except CorruptLog as error:
        return [VerificationProblem("database", None, str(error))]


def _verify_events(reader: Reader, known: Mapping[LogPosition, str], progress: Progress | None) -> Verification:
    log, problems, absent = reader.bare, list[VerificationProblem](), list[tuple[int, int]]()
    seq, link, count, batch_is_open = 0, log.identity.first_link, 0, False
    try:
        head = _head(reader)
        end = head.seq if head else reader.upto
        known = ({LogPosition(head.seq, head.link): "the store's head"} if head else {}) | dict(known)
        for page in _pages(log, end):
            problems += islice(_problems_in(page, seq, link), _MOST_PROBLEMS - len(problems))
            absent += absent_bodies(page).pairs
            last = page[-1]
            seq, link, count, batch_is_open = last.seq, last.link, count + len(page), not last.ends_batch
            if progress:
                progress(seq, max(seq, 0 if end == MAX_SEQ else end))
        if batch_is_open and reader.is_live:
            problems.append(
                VerificationProblem("cut_short", seq + 1, f"The log ends at {seq}, in the middle of a batch.")
            )
        problems += _lost_positions(reader, known, seq)
    except CorruptLog as error:
        problems.append(VerificationProblem("database", seq + 1, f"Event {seq + 1} cannot be read. {error}"))
    problems += _unaccounted(reader, Ranges(absent))
    return with_problems(
        Verification(True, count, seq, link.hex() if isinstance(link, bytes) else "", None, []), problems
    )


def with_problems(result: Verification, more: Iterable[VerificationProblem]) -> Verification:
    problems = [*result.problems, *more]
    first_bad = min((problem.seq for problem in problems if problem.seq is not None), default=None)
    return replace(result, ok=not problems, first_bad_seq=first_bad, problems=problems)


def gone_without_cause(log: Log, absent: Ranges, retention: RetentionState) -> Ranges:
    """The absent bodies that no erasure or archive accounts for. Read `retention` after finding them absent."""
    suspects = absent - retention.accounted_for()
    # One that was brought back meanwhile is no longer purged, and no longer absent.
    pages = (page for first, last in suspects.pairs for page in entry_pages(log, first - 1, last))
    return Ranges.union(absent_bodies(page) for page in pages)


def _unaccounted(reader: Reader, absent: Ranges) -> Iterator[VerificationProblem]:
    try:
        retention = RetentionIndex(reader.bare).read().retention
        gone = gone_without_cause(reader.bare, absent, retention)
    except CorruptLog as error:
        retention, gone = RetentionState(), absent
        yield VerificationProblem("database", None, f"The record of erasures and archives cannot be read. {error}")
    for first, last in gone.pairs[:_MOST_PROBLEMS]:
        what = f"body of event {first} is" if first == last else f"bodies of events {first} to {last} are"
        yield VerificationProblem(
            "body_missing", first, f"The {what} gone, and no erasure or confirmed archive accounts for that."
        )
    for first, last in (retention.erased.between(1, reader.upto) - absent).pairs[:_MOST_PROBLEMS]:
        if any(entry.body is not None for entry in entries_between(reader.bare, first - 1, last)):
            yield VerificationProblem(
                "erasure", first, f"Bodies among the events {first} to {last} were erased, and are back."
            )


def _head(reader: Reader) -> Head | None:
    try:
        return reader.head()
    except CorruptLog:
        return None


def _pages(log: Log, end: int) -> Iterator[list[Entry]]:
    after, limit = -MAX_SEQ, PAGE_EVENTS  # A forged row may sit below 1.
    while True:
        try:
            page = log.read(after, end, limit)
        except CorruptLog:
            if limit == 1:
                raise
            limit = 1  # Step up to the damage, to name the first event that it touches.
            continue
        if not page:
            return
        yield page
        after = page[-1].seq


def _problems_in(page: list[Entry], seq: int, link: bytes) -> Iterator[VerificationProblem]:
    """The first thing that is wrong with each entry. `seq` and `link` are those of the entry before the page."""
    for entry in page:
        if entry.seq > seq + 1:
            first, last = seq + 1, entry.seq - 1
            what = f"Event {first} is" if first == last else f"Events {first} to {last} are"
            yield VerificationProblem("missing", first, f"{what} missing.")
        elif not envelope.follows(link, entry):
            yield VerificationProblem(
                "chain", entry.seq, f"Event {entry.seq} does not follow from the one before: it was edited or moved."
            )
        elif entry.body is not None and not codec.body_is_intact(entry):
            yield VerificationProblem(
                "body", entry.seq, f"The body of event {entry.seq} is not the one that was written."
            )
        seq, link = entry.seq, entry.link


def _lost_positions(reader: Reader, known: Mapping[LogPosition, str], head: int) -> Iterator[VerificationProblem]:
    for position, who in known.items():
        if reader.has_link(position.seq, position.link):
            continue
        if position.seq > head:
            yield VerificationProblem(
                "cut_short", head + 1, f"The log ends at {head}, but {who} has seen event {position.seq}."
            )
        else:
            yield VerificationProblem(
                "other_history", position.seq, f"Event {position.seq} is not the one that {who} has seen."
            )
