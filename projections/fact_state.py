"""One user's facts, and which of them hold at a moment. Any of its events may have been erased."""

from bisect import bisect_right, insort
from datetime import UTC, datetime

from msgspec import Struct

from deedlog.events.codec import Event
from deedlog.events.fact_events import USUAL_IMPORTANCE, FactConfirmed, FactRetired, FactStated
from deedlog.events.limits import MAX_SEQ

# A moment, the event that speaks of it, and the fact that begins then (0 for none). The event settles ties.
Milestone = tuple[datetime, int, int]


class Fact(Struct, frozen=True, kw_only=True):
    """Something that is known of a user.

    `status` is "current", "retired", "expired" or "upcoming". `until` is when it was retired.
    """

    seq: int
    text: str
    user: str | None
    topic: str | None
    kind: str
    importance: float
    sources: list[int]
    conversation: str | None
    since: datetime
    expires: datetime | None
    status: str
    until: datetime | None = None
    replaced_by: int | None = None


class FactHistory(Struct):
    """A fact with all that was said of it since: each time it was confirmed is a start, and each retirement an end."""

    body: FactStated
    importance: float
    expires: datetime | None
    sources: list[int] = []
    is_direct: bool = False  # Someone has stated it without naming a source.
    starts: list[Milestone] = []
    ends: list[Milestone] = []


def comparable_text(text: str) -> str:
    """A text in the form that is compared: without case, extra spaces or a closing stop."""
    return " ".join(text.casefold().split()).rstrip(".!\u3002")


class FactState:
    """One user's facts, folded from their stream. It says which held at any moment."""

    def __init__(self) -> None:
        self.last: Event | None = None
        self.known: dict[int, FactHistory] = {}
        self.by_wording: dict[str, list[int]] = {}
        self.by_source: dict[int, list[int]] = {}
        self.ended: set[int] = set()
        self._topics: dict[str, list[Milestone]] = {}
        self._latest = datetime.min.replace(tzinfo=UTC)
        self._cause = 0

    def apply(self, event: Event) -> None:
        body, self.last = event.body, event
        self._latest = self.present(event.time)
        if isinstance(body, FactRetired):
            self._end(body.fact, (body.at, event.seq, 0 if body.retracted else self._cause))
            return
        self._cause = 0
        if isinstance(body, FactStated):
            self.known[event.seq] = FactHistory(body, USUAL_IMPORTANCE, None)
            self.by_wording.setdefault(comparable_text(body.text), []).append(event.seq)
            if body.until is not None:
                self._end(event.seq, (body.until, event.seq + 1, 0))
            self._begin(event.seq, event.seq, body)
        elif isinstance(body, FactConfirmed) and body.fact in self.known:
            self._begin(body.fact, event.seq, body)

    def present(self, now: datetime) -> datetime:
        """The time to judge by. It is never before an earlier event, so a clock set back cannot undo a correction."""
        return max(now, self._latest)

    def fact(self, seq: int, now: datetime, on: datetime | None = None) -> Fact:
        """The fact stated at `seq`, as it stands now or as it stood `on` a date."""
        known, moment = self.known[seq], on or self.present(now)
        body, status = known.body, "current"
        begun = _last(known.starts, moment)
        if end := self._ending(known, begun or known.starts[0], moment if begun else known.starts[0][0]):
            status = "retired" if begun or on is None else "upcoming"
        elif begun is None:
            status = "upcoming"
        elif known.expires is not None and known.expires <= (on or now):
            status = "expired"
        return Fact(
            seq=seq,
            text=body.text,
            user=body.user,
            topic=body.topic,
            kind=body.kind,
            importance=known.importance,
            sources=list(known.sources),
            conversation=body.conversation,
            since=known.starts[0][0],
            expires=known.expires,
            status=status,
            until=end[0] if end else None,
            replaced_by=end[2] or None if end else None,
        )

    def correction(self, fact: Fact, now: datetime, on: datetime | None = None) -> Fact | None:
        """The current fact that stands in the place of this one, however many came between."""
        seen = set()
        while fact.status != "current":
            seen.add(fact.seq)
            latest = self.latest(fact.topic, on or self.present(now))
            following = fact.replaced_by if latest is None or latest in seen else latest
            if following is None or following in seen:
                return None
            fact = self.fact(following, now, on)
        return fact

    def latest(self, topic: str | None, moment: datetime) -> int | None:
        """The fact that was the last to begin on a topic."""
        mark = _last(self._timeline(topic), moment)
        return mark[2] if mark else None

    def following(self, topic: str | None, moment: datetime) -> list[Milestone]:
        timeline = self._timeline(topic)
        return timeline[bisect_right(timeline, (moment, MAX_SEQ, 0)) :]

    def _timeline(self, topic: str | None) -> list[Milestone]:
        return [] if topic is None else self._topics.get(comparable_text(topic), [])

    def _ending(self, known: FactHistory, begun: Milestone, moment: datetime) -> Milestone | None:
        timeline = self._timeline(known.body.topic)
        after = bisect_right(timeline, begun)
        ends = [end for end in timeline[after : after + 1] if end[2] != begun[2]]
        ends += (end for end in known.ends if end > begun)
        return min((end for end in ends if end[0] <= moment), key=lambda end: (end[0], not end[2]), default=None)

    def _begin(self, fact: int, seq: int, body: FactStated | FactConfirmed) -> None:
        known, start, self._cause = self.known[fact], body.since or self._latest, fact
        known.importance = known.importance if body.importance is None else body.importance
        known.expires = body.expires or known.expires
        known.is_direct |= not body.sources
        for source in body.sources:
            if source not in known.sources:
                known.sources.append(source)
                self.by_source.setdefault(source, []).append(fact)
        if isinstance(body, FactConfirmed) and not body.renews:
            return
        # What names the fact that it replaces wins over it, even if it is dated earlier.
        replaced = (self.known[old].starts[-1][0] for old in body.replaces if old in self.known)
        for moment in {start, max([start, *replaced])}:
            insort(known.starts, (moment, seq, fact))
            if known.body.topic is not None:
                insort(self._topics.setdefault(comparable_text(known.body.topic), []), (moment, seq, fact))

    def _end(self, fact: int, mark: Milestone) -> None:
        if fact in self.known:
            self.known[fact].ends.append(mark)
            self.ended.add(fact)


def _last(marks: list[Milestone], moment: datetime) -> Milestone | None:
    index = bisect_right(marks, (moment, MAX_SEQ, 0))
    return marks[index - 1] if index else None
