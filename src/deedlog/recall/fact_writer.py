"""Reading and recording the facts that are known of each user.

Each fact is decided on its user's own stream, so two writers cannot both take theirs for the first.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.decisions import fact_rules
from deedlog.events.bodies import Removed
from deedlog.events.clock import in_utc
from deedlog.events.conversation_events import MessageAdded
from deedlog.events.envelope import Duplicate
from deedlog.events.errors import Erased, InvalidInput, KeyConflict, LimitExceeded, NotFound, WrongUser
from deedlog.events.fact_events import KINDS, FactConfirmed, FactRetired, FactStated
from deedlog.events.guards import Guard
from deedlog.events.limits import check_count, check_name, check_note, check_optional_name
from deedlog.projections.fact_state import Fact, FactState, comparable_text
from deedlog.recall.configuration import NewFact
from deedlog.recall.documents import event_at, fact_text
from deedlog.recall.terms import words
from deedlog.replay.lineage import Lineage
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

_MOST_CACHED = 256

_MOST_REFERENCES = 1000
_MOST_SIMILAR = 5
_SIMILAR_FROM = 0.5


class FactSnapshot(FactState):
    """One user's facts as folded from the log, and the number of erasures that the fold reflects."""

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
            self._words[seq] = frozenset(words(fact_text(body.topic, body.text)).content)
        return self._words[seq]


class FactReader:
    """Folds a user's facts from that user's stream, never from the index, and caches the folds of recent users."""

    def __init__(self) -> None:
        self._cache: dict[bytes, FactSnapshot] = {}

    @contextmanager
    def of(self, reader: Reader, owner: bytes) -> Iterator[FactSnapshot]:
        """One user's facts. A fold leaves the cache while it is in use, so threads share nothing and need no lock."""
        snapshot, erased = self._cache.pop(owner, None) if reader.is_live else None, reader.erasures()
        if snapshot is not None and snapshot.erasures != erased:
            self.clear_cache()
            snapshot = None
        if snapshot is None or (snapshot.last and not reader.has_link(snapshot.last.seq, snapshot.last.link)):
            snapshot = FactSnapshot(erased)
        for event in reader.stream(owner, snapshot.version):
            snapshot.apply(event)
        try:
            yield snapshot
        finally:
            if reader.is_live and snapshot.version:
                self._cache[owner] = snapshot
                with suppress(KeyError, RuntimeError, StopIteration):  # Another thread is making room too.
                    if len(self._cache) > _MOST_CACHED:
                        del self._cache[next(iter(self._cache))]

    def clear_cache(self) -> None:
        self._cache.clear()


class Remembered(Struct, frozen=True, kw_only=True):
    """The result of remembering a fact.

    `seq` is the fact's event, which is an earlier one unless `is_new`. `retired` holds the facts that it has replaced.
    `similar` holds current facts that resemble it. If one of those is now wrong, state the fact again with `replaces`.
    """

    seq: int
    fact: Fact
    is_new: bool
    retired: list[Fact]
    similar: list[Fact]


def checked_fact(new: NewFact, user: str | None, conversation: str | None) -> FactStated:
    """Check a caller's fact, and turn it into the body of an event."""
    if new.kind not in KINDS:
        raise InvalidInput(f"{new.kind!r:.60} is no kind of fact. Nothing was written; use: {', '.join(KINDS)}.")
    weight = new.importance
    if weight is not None and (isinstance(weight, bool) or not isinstance(weight, int | float) or not 0 <= weight <= 1):
        raise InvalidInput(f"importance must be a number from 0 to 1, not {weight!r:.60}. Nothing was written.")
    since, expires = (None if time is None else in_utc(time) for time in (new.since, new.expires))
    if since and expires and expires <= since:
        raise InvalidInput("A fact must expire after the time from which it holds. Nothing was written.")
    return FactStated(
        user=check_optional_name(user, "user"),
        text=check_note(new.text, "fact"),
        topic=None if new.topic is None else check_note(check_name(new.topic, "topic"), "topic"),
        kind=new.kind,
        importance=None if weight is None else float(weight),
        sources=_seqs(new.sources, "sources"),
        conversation=check_optional_name(conversation, "conversation's id"),
        since=since,
        expires=expires,
        replaces=_seqs(new.replaces, "replaces"),
    )


def remember(
    reader: Reader,
    writer: Writer,
    fact_reader: FactReader,
    masked: Callable[[str], str],
    given: FactStated,
    key: str | None,
) -> Remembered:
    """Record a fact, and find the current facts that resemble it."""
    done = record_fact(reader, writer, fact_reader, masked, given, key)
    with fact_reader.of(reader, writer.stream_of(given)) as snapshot:
        return replace(done, similar=_similar(snapshot, done.seq, reader.now()) if done.seq in snapshot.known else [])


def record_fact(
    reader: Reader,
    writer: Writer,
    fact_reader: FactReader,
    masked: Callable[[str], str],
    given: FactStated,
    key: str | None,
) -> Remembered:
    """Record a fact. Unlike `remember`, this leaves `similar` empty, which saves a pass over the user's facts.

    The fact is compared as it will be stored, with secrets masked. It is passed to the writer as given, so that the
    writer can note a secret or refuse it.
    """
    new = replace(given, text=masked(given.text), topic=given.topic and masked(given.topic))
    stream = writer.stream_of(new)

    def decide(transaction: Transaction) -> Remembered:
        with fact_reader.of(reader, stream) as snapshot:
            if key is not None and (earlier := _earlier_result(reader, writer, snapshot, new, key)):
                return earlier
            now = reader.now()
            decision = fact_rules.state(snapshot, _with_checked_sources(reader, new), now, is_keyed=key is not None)
            if decision.repeats is not None and not decision.bodies:
                writer.count(Guard.DUPLICATE_ABSORBED, decision.repeats)
                return result_of(snapshot, decision.repeats, False, [], now)
            transaction.expect({stream: snapshot.version})
            first, *rest = decision.bodies
            if isinstance(first, FactStated):
                first = replace(first, text=given.text, topic=given.topic)
            # Not `transaction.append`: if another writer has used the key meanwhile, that retry is judged here.
            batch = writer.prepare([first, *rest], key, transaction.expected)
            outcome = writer.submit([batch])[0]
            if (
                isinstance(outcome, Duplicate)
                and key
                and (earlier := _earlier_result(reader, writer, snapshot, new, key))
            ):
                return earlier
            written = writer.conclude(batch, outcome, key)
            transaction.has_appended = True
            retired = [body.fact for body in decision.bodies if isinstance(body, FactRetired)]
        with fact_reader.of(reader, stream) as snapshot:
            return result_of(
                snapshot, decision.repeats or written.first_seq, not decision.repeats, retired, reader.now()
            )

    return writer.transact(decide)


def retract(reader: Reader, writer: Writer, fact_reader: FactReader, seq: int, user: str | None) -> Fact:
    """Retire the fact at `seq` with no replacement, and return it."""
    stream = reader.stream_id("facts", user or "")

    def decide(transaction: Transaction) -> None:
        with fact_reader.of(reader, stream) as snapshot:
            if bodies := fact_rules.retract(snapshot, seq, reader.now()):
                transaction.expect({stream: snapshot.version})
                transaction.append(bodies)

    writer.transact(decide)
    with fact_reader.of(reader, stream) as snapshot:
        return result_of(snapshot, seq, False, [], reader.now()).fact


def _earlier_result(
    reader: Reader, writer: Writer, snapshot: FactSnapshot, new: FactStated, key: str
) -> Remembered | None:
    """The result of an earlier call under the same key, if there was one.

    The writer cannot judge such a retry, since what a statement retires depends on when it arrives.
    """
    stream = writer.stream_of(new)
    entry = reader.log.find_key(stream, reader.log.identity.key_digest(stream, check_name(key, "key")))
    if entry is None:
        return None
    for event in reader.stream(stream, snapshot.version):
        snapshot.apply(event)
    batch = reader.stream(stream, entry.version - 1, 4)
    first = next(batch).body
    seq = first.fact if isinstance(first, FactConfirmed) else entry.seq
    if not isinstance(first, FactStated | FactConfirmed) or seq not in snapshot.known:
        raise Erased(f"The key {key!r} was used by event {entry.seq}, whose content is gone. Nothing was written.")
    stated = snapshot.known[seq].body
    text = writer.secret_filter.masker.mask(stated.text)[0]  # It may have been stored under other rules for secrets.
    is_same = (comparable_text(text), stated.kind) == (comparable_text(new.text), new.kind)
    is_same &= (first.sources, first.importance, first.expires) == (new.sources, new.importance, new.expires)
    if isinstance(first, FactStated):
        is_same &= (first.topic, first.since) == (new.topic, new.since) and set(new.replaces) <= set(first.replaces)
    if not is_same or (new.topic is not None and comparable_text(new.topic) != comparable_text(stated.topic or "")):
        raise KeyConflict(
            f"The key {key!r} was used for another fact at event {entry.seq}. Nothing was written; "
            "new content needs a new key.",
            key=key,
            seq=entry.seq,
        )
    retired = []
    for event in batch:
        if not isinstance(event.body, FactRetired) or event.body.retracted:
            break
        retired.append(event.body.fact)
    writer.count(Guard.DUPLICATE_ABSORBED, entry.seq)
    return result_of(snapshot, seq, seq == entry.seq, retired, reader.now())


def _with_checked_sources(reader: Reader, new: FactStated) -> FactStated:
    """Check a fact's sources. A fact that names no conversation gets the conversation of its first source."""
    if new.conversation is not None and Lineage(reader, new.conversation).owner() not in (None, new.user):
        raise WrongUser(f"The conversation {new.conversation!r} belongs to another user. Nothing was written.")
    for seq in new.sources:
        body = event.body if (event := event_at(reader, seq)) else None
        if isinstance(body, Removed):
            raise Erased(f"The source {seq} has been erased. Nothing was written.")
        if not isinstance(body, MessageAdded):
            raise NotFound(f"The source {seq} is not a message. Nothing was written.")
        if body.user not in (None, new.user):
            raise WrongUser(f"The source {seq} belongs to another user. Nothing was written; give its user.")
        new = replace(new, conversation=new.conversation or body.conversation)
    return new


def result_of(snapshot: FactSnapshot, seq: int, is_new: bool, retired: list[int], now: datetime) -> Remembered:
    """The result for the fact at `seq`, once it has been written and folded into `snapshot`."""
    if seq not in snapshot.known:
        raise Erased(f"The fact {seq} was written, and has been erased since.")
    gone = [old for each in retired if each in snapshot.known and (old := snapshot.fact(each, now)).status != "current"]
    return Remembered(seq=seq, fact=snapshot.fact(seq, now), is_new=is_new, retired=gone, similar=[])


def _similar(snapshot: FactSnapshot, seq: int, now: datetime) -> list[Fact]:
    mine, alike = snapshot.words_of(seq), []
    for other in snapshot.known:
        if other != seq and (shared := len(mine & (theirs := snapshot.words_of(other)))):
            alike.append((shared / min(len(mine), len(theirs)), shared / len(mine | theirs), other))
    similar: list[Fact] = []
    for overlap, _, other in sorted(alike, reverse=True):
        if overlap < _SIMILAR_FROM or len(similar) == _MOST_SIMILAR:
            break
        if (fact := snapshot.fact(other, now)).status == "current":
            similar.append(fact)
    return similar


def _seqs(given: int | Iterable[int], what: str) -> list[int]:
    each = list(given) if isinstance(given, Iterable) else [] if given is None else [given]
    if len(each) > _MOST_REFERENCES:
        raise LimitExceeded(f"{what} may name {_MOST_REFERENCES:,} events. Nothing was written.")
    return list(dict.fromkeys(check_count(seq, f"Each of {what}") for seq in each))
