"""Checking that history is as it was written."""

from collections.abc import Iterator, Mapping

from msgspec import Struct

from deedlog.events import chain, codec
from deedlog.events.envelope import Entry, Head
from deedlog.events.errors import CorruptLog
from deedlog.events.limits import MAX_SEQ
from deedlog.events.ports import PAGE_EVENTS, Checkpoint, Log
from deedlog.replay.reader import Progress, Reader

_MOST_PROBLEMS = 100


class Problem(Struct, frozen=True):
    kind: str  # "missing", "chain", "body", "body_missing", "cut_short", "other_history" or "database"
    seq: int | None
    message: str


class Verification(Struct, frozen=True):
    """`head` and `link` are where the log ended. Keep them elsewhere to catch it being cut short later."""

    ok: bool
    events: int
    head: int
    link: str
    first_bad_seq: int | None
    problems: list[Problem]


def verify(reader: Reader, known: Mapping[Checkpoint, str], progress: Progress | None = None) -> Verification:
    """`known` holds positions that the log once had, each with who remembers it."""
    log, problems = reader.log, list[Problem]()
    seq, link, count, batch_is_open = 0, log.identity.first_link, 0, False
    try:
        head = _head(reader)
        end = head.seq if head else reader.upto
        known = ({Checkpoint(head.seq, head.link): "the store's head"} if head else {}) | dict(known)
        for entry in _entries(log, end):
            if len(problems) < _MOST_PROBLEMS and (problem := _check(entry, seq, link)):
                problems.append(problem)
            seq, link, count, batch_is_open = entry.seq, entry.link, count + 1, not entry.ends_batch
            if progress and (count % PAGE_EVENTS == 0 or seq == end):
                progress(seq, max(seq, 0 if end == MAX_SEQ else end))
        if batch_is_open and reader.is_live:
            problems.append(Problem("cut_short", seq + 1, f"The log ends at {seq}, in the middle of a batch."))
        problems += _forgotten(reader, known, seq)
    except CorruptLog as error:
        problems.append(Problem("database", seq + 1, f"Event {seq + 1} cannot be read. {error}"))
    try:
        problems += [Problem("database", None, message) for message in log.check()]
    except CorruptLog as error:
        problems.append(Problem("database", None, str(error)))
    first_bad = min((problem.seq for problem in problems if problem.seq is not None), default=None)
    return Verification(not problems, count, seq, link.hex() if isinstance(link, bytes) else "", first_bad, problems)


def _head(reader: Reader) -> Head | None:
    try:
        return reader.head()
    except CorruptLog:
        return None


def _entries(log: Log, end: int) -> Iterator[Entry]:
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
        yield from page
        after = page[-1].seq


def _check(entry: Entry, previous_seq: int, previous_link: bytes) -> Problem | None:
    if entry.seq > previous_seq + 1:
        first, last = previous_seq + 1, entry.seq - 1
        return Problem(
            "missing",
            first,
            f"Event {first} is missing." if first == last else f"Events {first} to {last} are missing.",
        )
    if not chain.follows(previous_link, entry):
        return Problem(
            "chain",
            entry.seq,
            f"Event {entry.seq} does not follow from the one before: it was edited or moved.",
        )
    if entry.body is None:
        return Problem(
            "body_missing",
            entry.seq,
            f"The body of event {entry.seq} is gone, and no event accounts for that.",
        )
    if not codec.body_is_intact(entry):
        return Problem("body", entry.seq, f"The body of event {entry.seq} is not the one that was written.")
    return None


def _forgotten(reader: Reader, known: Mapping[Checkpoint, str], head: int) -> Iterator[Problem]:
    for position, who in known.items():
        if reader.has_link(position.seq, position.link):
            continue
        if position.seq > head:
            yield Problem("cut_short", head + 1, f"The log ends at {head}, but {who} has seen event {position.seq}.")
        else:
            yield Problem("other_history", position.seq, f"Event {position.seq} is not the one that {who} has seen.")
