"""The console's pages of one run and of one conversation.

A timeline lays their events out in three columns (conversation, execution and business), as they stood at an offset.
"""

from bisect import bisect_right
from collections.abc import Iterator, Sequence
from contextlib import suppress
from itertools import islice, takewhile
from typing import Any

from msgspec import Struct

from deedlog.events import bodies, conversation_events, effect_events, messages, run_events
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ContextSupplied
from deedlog.events.errors import NotFound
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState
from deedlog.projections.projection import scope
from deedlog.projections.record_state import RecordState
from deedlog.projections.run_state import EXECUTION_VIEW, RUNS_BY_CONVERSATION, RunState
from deedlog.replay.lineage import Lineage
from deedlog.service.console.pages import ROWS
from deedlog.service.console.renderer import Html, link, page, render, see_other
from deedlog.service.formatting import brief, compact, detail
from deedlog.service.request_context import RequestContext
from deedlog.service.routes import At, Name, Request, Seq, Text

_AFTER_A_RUN = 20
_MOST_RECORDS = 50
_IN_THE_WORLD = (
    effect_events.AttemptSucceeded,
    effect_events.ReceiptFound,
    effect_events.EffectSettled,
    effect_events.RecordBody,
)
_KINDS: dict[str, tuple[type[bodies.Body], ...]] = {
    "quiet": (run_events.RunCalled, effect_events.RecordLinked),
    "world": _IN_THE_WORLD,
    "waiting": (effect_events.ApprovalRequested, effect_events.EffectWithheld),
    "trouble": (
        effect_events.AttemptUnknown,
        effect_events.AttemptFailed,
        run_events.StepFailed,
        effect_events.ApprovalDenied,
    ),
}
_TEXT_CHARS = 700
_SHOWN = 100
_STOPS = 500
_MOST_RUNS = 20


class Card(Struct, frozen=True):
    """One box in a timeline."""

    title: str
    text: str
    kind: str = "plain"
    context: int | None = None


class Row(Struct, frozen=True):
    """One event's cards, in the timeline's three columns."""

    event: Event
    conversation: list[Card]
    execution: list[Card]
    business: list[Card]


class Timeline:
    """The events of some runs and their conversation, at the offset of `mem`.

    With `of_run`, the conversation is shown up to the run's end, and a little further.
    """

    def __init__(
        self, caller: RequestContext, mem: Memory, conversation: str | None, runs: Sequence[str], *, of_run: bool
    ) -> None:
        self._caller, self._mem, self._conversation, self._of_run = caller, mem, conversation, of_run
        self.runs: list[RunState] = [state for name in runs if (state := mem.run(name).state())]
        found = {each.key: each for run in self.runs for each in mem.run(run.id).effects() if caller.sees(each.user)}
        self.effects: list[EffectState] = list(map(caller.own_effect, found.values()))
        self._records = list(dict.fromkeys(each.record for each in self.effects if each.record))[:_MOST_RECORDS]

    def records(self) -> list[RecordState]:
        """A record may hold other users' effects too."""
        names = self._records if self._caller.user is None else ()
        return [state for name in names if (state := self._mem.record(name).state())]

    def events(self, most: int) -> list[Event]:
        """Oldest first, with the newest `most` of each kind."""
        reader = runtime_of(self._mem).reader
        done = {each.seq: each for run in self.runs for each in self._mem.run(run.id).timeline()}
        end = max(done, default=0) if self._of_run and done and self.runs[0].status != "running" else reader.upto
        for name in self._records:
            done |= {
                each.seq: each
                for each in islice(reader.stream_newest_first(reader.stream_id("record", name), 16), most)
            }
        own = [done[seq] for seq in sorted(done) if self._caller.sees(done[seq].body.user)][-most:]
        return sorted([*own, *self._said(most, min(end, reader.head().seq))], key=lambda event: event.seq)

    def _said(self, most: int, end: int) -> list[Event]:
        if self._conversation is None:
            return []
        reader = runtime_of(self._mem).reader
        lineage = Lineage(reader, self._conversation)
        said = list(islice(lineage.at(end).newest_first(most), most))
        oldest = said[-1].seq if len(said) == most else 0
        later = islice(lineage.oldest_first(said[0] if said else None, _AFTER_A_RUN), _AFTER_A_RUN)
        supplied = reader.at(end).stream_newest_first(reader.stream_id("context", self._conversation), most)
        contexts = (each for each in takewhile(lambda each: each.seq > oldest, supplied) if not each.is_erased)
        return [*said, *later, *islice(contexts, most)]


def row_of(event: Event) -> Row:
    body = event.body
    if isinstance(body, conversation_events.MessageAdded):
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
    if isinstance(body, conversation_events.ContextSupplied):
        return Row(event, [Card("given to the model", text, "quiet", event.seq)], [], [])
    if isinstance(body, conversation_events.ConversationBody):
        return Row(event, [Card(title, text, "quiet")], [], [])
    kind = next((kind for kind, types in _KINDS.items() if isinstance(body, types)), "data")
    card = [Card(title, "" if kind == "quiet" else text, kind)]
    return Row(event, [], [], card) if isinstance(body, _IN_THE_WORLD) else Row(event, [], card, [])


def _calls(message: dict[str, Any]) -> Iterator[Card]:
    for call in messages.calls(message)[:20]:
        yield Card(f"calls {call.name}"[:80], brief(compact(messages.arguments_of(call)), 300), "data")


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS].rstrip()} \u2026"


@page("/runs/{run:str}")
def run_timeline(request: Request, run: Name, at: At = None, stop: At = None) -> Html:
    state, conversation = request.caller.run(run).state(), None
    if state and state.conversation:
        with suppress(NotFound):  # It has not begun, or is not this token's to read.
            conversation = request.caller.conversation(state.conversation, "read").id
    return _timeline_page(request, "runs", run, conversation, [run], at, stop)


@page("/conversations/{conversation:str}")
def conversation_timeline(request: Request, conversation: Name, at: At = None, stop: At = None) -> Html:
    caller = request.caller
    caller.conversation(conversation, "read")
    rows = caller.runtime.views.items(
        EXECUTION_VIEW, RUNS_BY_CONVERSATION, [scope(conversation)], backward=True, first_page=_MOST_RUNS + 1
    )
    states = (caller.mem.run(name).state() for name, _ in islice(rows, _MOST_RUNS))
    runs = [state.id for state in states if state and caller.sees(state.user)][::-1]
    return _timeline_page(request, "conversations", conversation, conversation, runs, at, stop)


def _timeline_page(
    request: Request, kind: str, name: str, conversation: str | None, runs: list[str], at: int | None, stop: int | None
) -> Html:
    """The slider's stops are the timeline's own events, since in a busy log they lie far apart."""
    caller, head = request.caller, request.caller.mem.head
    with caller.at(head) as now:
        stops = [each.seq for each in Timeline(caller, now, conversation, runs, of_run=kind == "runs").events(_STOPS)]
    stops = [stops[0] - 1 if stops else 0, *stops]
    if stop is not None:
        return see_other(link(kind, name, at=stops[min(stop, len(stops) - 1)]))
    with caller.at(offset := head if at is None else at) as then:
        timeline = Timeline(caller, then, conversation, runs, of_run=kind == "runs")
        events = timeline.events(_SHOWN)
        said = [each for each in events if each.type.startswith(("message.", "conversation.", "note.", "summary."))]
        return render(
            request,
            "timeline",
            kind=kind,
            name=name,
            conversation=conversation,
            timeline=timeline,
            records=timeline.records(),
            rows=[row_of(each) for each in events],
            said=said,
            earlier=said[0].seq - 1 if len(said) >= _SHOWN else None,
            offset=offset,
            head=head,
            stops=stops,
            stop=max(bisect_right(stops, offset) - 1, 0),
        )


@page("/conversations/{conversation:str}/tree")
def fork_tree(request: Request, conversation: Name, beside: Text = None) -> Html:
    caller, comparison = request.caller, None
    branches = [each for each in caller.conversation(conversation, "own").tree() if caller.sees(each.conversation.user)]
    if beside:
        comparison = caller.mem.conversation(conversation).compare(caller.conversation(beside, "read").id)
    return render(request, "tree", name=conversation, branches=branches, beside=beside, comparison=comparison)


@page("/conversations/{conversation:str}/contexts")
def contexts(request: Request, conversation: Name, at: At = None) -> Html:
    request.caller.conversation(conversation, "read")
    with request.caller.at(at) as mem:
        reader = runtime_of(mem).reader
        records = reader.stream_newest_first(reader.stream_id("context", conversation), ROWS + 1)
        found = list(islice((each for each in records if isinstance(each.body, ContextSupplied)), ROWS + 1))
    older = found[ROWS].seq if len(found) > ROWS else None
    return render(request, "contexts", name=conversation, records=found[:ROWS], older=older)


@page("/conversations/{conversation:str}/contexts/{seq:int}")
def context(request: Request, conversation: Name, seq: Seq) -> Html:
    supplied = request.caller.conversation(conversation, "read").supplied(seq)
    return render(request, "context", name=conversation, context=supplied)
