"""Lays the events of a run, or of a conversation and its runs, out in three lanes, as they stood at an offset."""

from collections.abc import Iterator, Sequence
from itertools import islice, takewhile
from typing import Any

from msgspec import Struct

from deedlog.events import bodies, messages
from deedlog.events.codec import Event
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import EffectState
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import RunState
from deedlog.replay.lineage import Lineage
from deedlog.service.formatting import brief, compact, detail
from deedlog.service.request_context import RequestContext

_AFTER_A_RUN = 20
_MOST_RECORDS = 50
_IN_THE_WORLD = (bodies.AttemptSucceeded, bodies.ReceiptFound, bodies.EffectSettled, bodies.RecordBody)
_KINDS: dict[str, tuple[type[bodies.Body], ...]] = {
    "quiet": (bodies.RunCalled, bodies.RecordLinked),
    "world": _IN_THE_WORLD,
    "asks": (bodies.ApprovalRequested, bodies.EffectWithheld),
    "trouble": (bodies.AttemptUnknown, bodies.AttemptFailed, bodies.StepFailed, bodies.ApprovalDenied),
}
_TEXT_CHARS = 700


class Card(Struct, frozen=True):
    title: str
    text: str
    kind: str = "plain"
    context: int | None = None


class Row(Struct, frozen=True):
    event: Event
    conversation: list[Card]
    execution: list[Card]
    business: list[Card]


class Story:
    """`mem` is at the offset. Of a run's conversation it takes what was said up to the run's end, and a little more."""

    def __init__(
        self, visit: RequestContext, mem: Memory, conversation: str | None, runs: Sequence[str], *, of_run: bool
    ) -> None:
        self._visit, self._mem, self._conversation, self._of_run = visit, mem, conversation, of_run
        self.runs: list[RunState] = [state for name in runs if (state := mem.run(name).state())]
        found = {each.key: each for run in self.runs for each in mem.run(run.id).effects() if visit.sees(each.user)}
        self.effects: list[EffectState] = list(map(visit.own_effect, found.values()))
        self._records = list(dict.fromkeys(each.record for each in self.effects if each.record))[:_MOST_RECORDS]

    def records(self) -> list[RecordState]:
        """A record may hold other users' effects too."""
        names = self._records if self._visit.user is None else ()
        return [state for name in names if (state := self._mem.record(name).state())]

    def events(self, most: int) -> list[Event]:
        """Oldest first, with the newest `most` of each kind."""
        reader = self._mem._runtime.reader
        done = {each.seq: each for run in self.runs for each in self._mem.run(run.id).timeline()}
        end = max(done, default=0) if self._of_run and done and self.runs[0].status != "running" else reader.upto
        for name in self._records:
            done |= {
                each.seq: each
                for each in islice(reader.stream_newest_first(reader.stream_id("record", name), 16), most)
            }
        own = [done[seq] for seq in sorted(done) if self._visit.sees(done[seq].body.user)][-most:]
        return sorted([*own, *self._said(most, min(end, reader.head().seq))], key=lambda event: event.seq)

    def _said(self, most: int, end: int) -> list[Event]:
        if self._conversation is None:
            return []
        reader = self._mem._runtime.reader
        lineage = Lineage(reader, self._conversation)
        said = list(islice(lineage.at(end).newest_first(most), most))
        oldest = said[-1].seq if len(said) == most else 0
        later = islice(lineage.oldest_first(said[0] if said else None, _AFTER_A_RUN), _AFTER_A_RUN)
        supplied = reader.at(end).stream_newest_first(reader.stream_id("context", self._conversation), most)
        contexts = (each for each in takewhile(lambda each: each.seq > oldest, supplied) if not each.is_erased)
        return [*said, *later, *islice(contexts, most)]


def row_of(event: Event) -> Row:
    body = event.body
    if isinstance(body, bodies.MessageAdded):
        role, text = messages.role(body.message), _cut(messages.text(body.message))
        calls = list(_calls(body.message))
        if role == "tool":
            return Row(
                event, [], [Card(f"{body.message.get('name') or 'tool'} returned"[:80], brief(text, 300), "data")], []
            )
        return Row(
            event, [Card(role[:40], text, "user" if role == "user" else "said")] if text or not calls else [], calls, []
        )
    title, text = event.type.replace(".", " "), brief(detail(event), 300)
    if isinstance(body, bodies.ContextSupplied):
        return Row(event, [Card("given to the model", text, "quiet", event.seq)], [], [])
    if isinstance(body, bodies.ConversationBody):
        return Row(event, [Card(title, text, "quiet")], [], [])
    kind = next((kind for kind, types in _KINDS.items() if isinstance(body, types)), "data")
    card = [Card(title, "" if kind == "quiet" else text, kind)]
    return Row(event, [], [], card) if isinstance(body, _IN_THE_WORLD) else Row(event, [], card, [])


def _calls(message: dict[str, Any]) -> Iterator[Card]:
    for call in messages.calls(message)[:20]:
        yield Card(f"calls {call.name}"[:80], brief(compact(messages.arguments_of(call)), 300), "data")


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS].rstrip()} \u2026"
