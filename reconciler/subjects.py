"""The subjects of one pass: the effects, runs, records and LangGraph threads that it checks."""

from collections.abc import Iterable, Iterator
from functools import reduce

from deedlog.events import codec
from deedlog.events.effect_events import EffectBody, RecordBody
from deedlog.events.envelope import Entry
from deedlog.events.framework_events import AgentBody, GraphBody
from deedlog.events.run_events import RunBody
from deedlog.projections.effect_state import EFFECTS, EffectState
from deedlog.projections.projection import State, Table
from deedlog.projections.record_state import BUSINESS_VIEW, RECORDS, RecordState
from deedlog.projections.run_state import EXECUTION_VIEW, RUNS, RunState
from deedlog.replay import streams
from deedlog.replay.entries import entries_between
from deedlog.replay.reader import Reader
from deedlog.replay.stored_views import Views

# For each kind of stream that has a subject, that subject's kind.
_KINDS = {"effect": "effect", "run": "run", "agent": "run", "record": "record", "graph": "graph"}
_BODIES = (EffectBody, RecordBody, RunBody, AgentBody, GraphBody)
_OF_TYPE = {name: body.STREAM for name, body in codec.BODY_TYPES.items() if issubclass(body, _BODIES)}


class Subjects:
    """Some subjects, each read from its own stream, so that no stored view is trusted.

    Effects and runs are as they were at the event `upto`, so that they agree however far workers get meanwhile.

    A subject is *due* if it has changed, or was left open. Any other is checked only because its turn has come.
    `visited` has the ids of all their streams, in hexadecimal.
    """

    def __init__(self, reader: Reader, upto: int) -> None:
        self.upto = upto
        self.visited: set[str] = set()
        self._reader = reader
        # A run's state needs none of its bodies that can be in an archive.
        self._bare = Reader(reader.bare)
        self._is_due: dict[str, dict[str, bool]] = {kind: {} for kind in _KINDS.values()}

    def add(self, kind: str, name: str | None, *, is_due: bool = True) -> None:
        if name is not None:
            self._is_due[kind][name] = is_due or self._is_due[kind].get(name, False)
            self.visited.add(self._reader.stream_id(kind, name).hex())

    def add_events(self, after: int, upto: int, *, is_due: bool, kinds: Iterable[str] = _KINDS) -> None:
        """Add the subjects of the events in a stretch of the log."""
        seen, wanted = set[bytes](), set(kinds)
        for entry in entries_between(self._reader.bare, after, upto):
            is_new = entry.type in _OF_TYPE and _OF_TYPE[entry.type][0] in wanted and entry.stream not in seen
            if is_new and self._add_subject_of(entry, is_due):
                seen.add(entry.stream)

    def add_stream(self, stream: str) -> None:
        """Add a stream's subject as due. One that has been erased counts as visited, since nothing is left to check."""
        after = 0
        while entries := self._reader.bare.read_stream(bytes.fromhex(stream), after_version=after, limit=after + 1):
            self.visited.add(stream)
            if any(self._add_subject_of(entry, True) for entry in entries):
                return
            after = entries[-1].version

    def add_effects_of_completed_runs(self) -> None:
        for run in self.runs():
            for key in run.effects if run.status == "completed" else ():
                self.add("effect", key, is_due=self._is_due["run"][run.id])

    def is_due(self, key: str) -> bool:
        return self._is_due["effect"].get(key, False)

    def has_effect(self, key: str) -> bool:
        return key in self._is_due["effect"]

    def keys(self) -> list[str]:
        return list(self._is_due["effect"])

    def effects(self) -> Iterator[EffectState]:
        return filter(None, map(self.effect, self.keys()))

    def runs(self) -> Iterator[RunState]:
        return filter(None, map(self.run, list(self._is_due["run"])))

    def records(self) -> Iterator[RecordState]:
        return filter(None, (streams.record_state(self._reader, name) for name in list(self._is_due["record"])))

    def threads(self) -> list[str]:
        return list(self._is_due["graph"])

    def count_records(self) -> int:
        return len(self._is_due["record"])

    def effect(self, key: str) -> EffectState | None:
        """Any effect's state. None if there is none, or it has been erased."""
        return _folded(self._reader, "effect", key, EFFECTS, self.upto)

    def run(self, name: str) -> RunState | None:
        return _folded(self._bare, "run", name, RUNS, self.upto)

    def _add_subject_of(self, entry: Entry, is_due: bool) -> bool:
        if entry.body is None or entry.type not in _OF_TYPE:
            return False
        kind, field = _OF_TYPE[entry.type]
        self.add(_KINDS[kind], getattr(codec.decode(entry).body, field), is_due=is_due)
        return True


class AllSubjects(Subjects):
    """Every subject. They come from `fresh`: views that have just been folded from the log, in a scratch store."""

    def __init__(self, reader: Reader, fresh: Views) -> None:
        super().__init__(reader, fresh.reader.upto)
        self._fresh = fresh
        self.add_events(0, fresh.reader.upto, is_due=True, kinds=["graph"])

    def add(self, kind: str, name: str | None, *, is_due: bool = True) -> None:
        if kind == "graph":
            super().add(kind, name)

    def is_due(self, key: str) -> bool:
        return True

    def has_effect(self, key: str) -> bool:
        return True

    def effects(self) -> Iterator[EffectState]:
        return self._fresh.states(EXECUTION_VIEW, EFFECTS)

    def runs(self) -> Iterator[RunState]:
        return self._fresh.states(EXECUTION_VIEW, RUNS)

    def records(self) -> Iterator[RecordState]:
        return self._with_repairs().states(BUSINESS_VIEW, RECORDS)

    def count_records(self) -> int:
        return sum(self._with_repairs().count(BUSINESS_VIEW, RECORDS).values())

    def _with_repairs(self) -> Views:
        source = Reader(self._fresh.reader.log, bare=self._reader.bare)
        return Views(source.at(source.head().seq), self._fresh.store, self._fresh.projections)


def _folded(reader: Reader, kind: str, name: str, table: Table[State], upto: int) -> State | None:
    events = reader.stream(reader.stream_id(kind, name))
    return reduce(table.evolve, (each for each in events if each.seq <= upto and not each.is_erased), None)
