"""A timeline: the events of a run or a conversation around an offset, and the state of its work at that offset."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice, takewhile

from msgspec.structs import replace

from deedlog.events.clock import from_us
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationClosed, ConversationForked, MessageAdded
from deedlog.events.effect_events import RecordLinked
from deedlog.events.errors import Erased, NotFound
from deedlog.events.limits import MAX_SEQ
from deedlog.projections.built_in_listings import RUN_LIST
from deedlog.projections.effect_state import EFFECTS, EffectState
from deedlog.projections.record_state import BUSINESS_VIEW, RECORDS, RecordState
from deedlog.projections.run_state import EXECUTION_VIEW, RunState
from deedlog.replay import streams
from deedlog.replay.lineage import Lineage
from deedlog.replay.list_queries import Query
from deedlog.service.console.event_sources import ConversationEvents, Source, merged
from deedlog.service.console.list_filters import of_user
from deedlog.service.request_context import RequestContext

MOST_RUNS = 1000
_LATER_RUNS = 200
_AFTER_A_RUN = 20


class Timeline:
    """`runs`, `effects` and `records` are as they stood at `offset`, oldest first.

    `has_earlier_runs` says that there are more runs than it holds, and `goes_on` that a run's conversation does.
    """

    def __init__(self, caller: RequestContext, at: int | None) -> None:
        self._caller, self.reader = caller, caller.runtime.reader.at(caller.mem.head)
        self.then = self.reader.at(self.reader.upto if at is None else caller.offset(at))
        self.offset = self.then.upto
        self.said: ConversationEvents | None = None
        self.runs: list[RunState] = []
        self.effects: list[EffectState] = []
        self.records: list[RecordState] = []
        self.erased_effects = 0
        self.has_earlier_runs = self.goes_on = False
        self._sources: list[Source] = []
        self._keys: set[str] = set()
        self._said_streams: set[bytes] = set()

    def add_run(self, name: str) -> None:
        """Its conversation is shown up to the run's last event, and a little further."""
        if (state := self._caller.run(name).state()) is None:
            return
        end = self._add_work([state])
        with suppress(NotFound, Erased):  # It has not begun, or is not this token's to read.
            if state.conversation:
                said = self._said(state.conversation)
                later = list(islice(merged(self.reader, said, end + 1, backward=False), _AFTER_A_RUN + 1))
                self.goes_on = len(later) > _AFTER_A_RUN
                last = later[-1].seq - 1 if self.goes_on else MAX_SEQ
                self._sources += [replace(each, last=min(each.last, last)) for each in said if each.first <= last]

    def add_conversation(self, name: str) -> None:
        """A fork also has the runs that its ancestors had begun when it was made, since their effects still stand."""
        self._sources += self._said(name)
        first = Lineage(self.reader, name).first_own_event()
        runs = self._runs_of([name], MAX_SEQ)
        if first and (ancestors := self._ancestors(name)):
            runs += self._runs_of(ancestors, first.seq)
        self._add_work(sorted(runs, key=lambda run: run.first_seq))

    def events(self, edge: int, *, backward: bool) -> Iterator[Event]:
        return filter(self._is_shown, merged(self.reader, self._sources, edge, backward=backward))

    def time(self) -> datetime:
        """The time at the offset. At the end of the log that is now, however old the newest event is."""
        if self.offset == self.reader.upto or (entry := self.reader.envelope(self.offset)) is None:
            return self.reader.now()
        return from_us(entry.time_us)

    def conversation_status(self) -> str | None:
        """None if it had not begun at the offset."""
        if self.said is None or next(merged(self.reader, self.said.sources, self.offset, backward=True), None) is None:
            return None
        own = (event.body for event in self.then.stream_newest_first(self.said.lineage.stream, 4))
        newest = next((body for body in own if isinstance(body, MessageAdded | ConversationClosed)), None)
        return "closed" if isinstance(newest, ConversationClosed) else "open"

    def _said(self, name: str) -> list[Source]:
        self.said = said = ConversationEvents(self._caller, self.reader, name)
        contexts = [
            replace(source, stream=self.reader.stream_id("context", segment.name))
            for segment, source in zip(said.segments, said.sources, strict=False)
            if segment.name == name or self._caller.user is None
        ]
        self._said_streams = {each.stream for each in (*said.sources, *contexts)}
        return [*said.sources, *contexts]

    def _ancestors(self, name: str) -> list[str]:
        """A fork of a fork that has no messages of its own names that one only as `all_of`."""
        found = [name]
        for each in found:
            first = Lineage(self.reader, each).first_own_event()
            if first and isinstance(fork := first.body, ConversationForked):
                found += dict.fromkeys(other for other in (fork.parent, fork.all_of) if other and other not in found)
        return found[1:]

    def _runs_of(self, conversations: list[str], before: int) -> list[RunState]:
        lists, user = self._caller.runtime.lists, self._caller.user
        query = Query(lookups={"conversation": conversations} | of_user(user))
        earlier = list(
            islice(lists.walk(RUN_LIST, query, past=min(self.offset + 1, before), backward=True), MOST_RUNS + 1)
        )
        later = takewhile(lambda found: found[0] < before, lists.walk(RUN_LIST, query, past=self.offset))
        self.has_earlier_runs |= len(earlier) > MOST_RUNS
        return [run for _, run in (*earlier[:MOST_RUNS], *islice(later, _LATER_RUNS))]

    def _add_work(self, runs: list[RunState]) -> int:
        """Takes runs as they are now, and gives the last event of them or their effects."""
        caller, reader, views = self._caller, self.reader, self._caller.runtime.views
        self._keys = {key for run in runs for key in run.effects}
        effects = views.get(EXECUTION_VIEW, EFFECTS, sorted(self._keys))
        # A record may hold other users' effects too.
        names = sorted({each.record for each in effects.values() if each.record and caller.user is None})
        records = views.get(BUSINESS_VIEW, RECORDS, names)
        work = [Source(reader.stream_id("run", each.id), each.first_seq, each.last_seq) for each in runs]
        work += [Source(reader.stream_id("effect", key), e.seqs[0], e.seqs[-1]) for key, e in effects.items()]
        self._sources += work
        self._sources += [
            Source(reader.stream_id("record", name), r.first_seq, r.last_seq) for name, r in records.items()
        ]
        self._go_back_to_offset(runs, effects, records)
        return max((each.last for each in work), default=0)

    def _go_back_to_offset(
        self, runs: list[RunState], effects: dict[str, EffectState], records: dict[str, RecordState]
    ) -> None:
        """Only what has changed since the offset is folded again."""
        caller, reader = self._caller, self.reader
        begun = (each for each in runs if each.first_seq <= self.offset)
        then = (run if run.last_seq <= self.offset else streams.run(self.then, run.id).read()[0] for run in begun)
        self.runs = [run for run in then if run]
        for key in dict.fromkeys(key for run in self.runs for key in run.effects):
            if (effect := effects.get(key)) is None:
                self.erased_effects += reader.version(reader.stream_id("effect", key)) > 0
                continue
            state = effect if effect.seqs[-1] <= self.offset else streams.effect(self.then, key).read()[0]
            self.effects += [caller.own_effect(state)] if state and caller.sees(state.user) else []
        for name in dict.fromkeys(each.record for each in self.effects):
            if name and (record := records.get(name)):
                stood = record if record.last_seq <= self.offset else streams.record_state(self.then, name)
                self.records += [stood] if stood else []

    def _is_shown(self, event: Event) -> bool:
        if event.type == RecordLinked.TYPE:
            return getattr(event.body, "key", None) in self._keys
        # A guest may read what was said, although it is the owner's.
        return event.stream in self._said_streams or self._caller.sees(event.body.user)
