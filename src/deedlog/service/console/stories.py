"""The pages of one run and of one conversation."""

from bisect import bisect_right
from contextlib import suppress
from itertools import islice

from deedlog.events.bodies import ContextSupplied
from deedlog.events.errors import NotFound
from deedlog.projections.projection import scope
from deedlog.projections.run_state import EXECUTION_VIEW, RUNS_BY_CONVERSATION
from deedlog.service.console.browsing import ROWS
from deedlog.service.console.lanes import Story, row_of
from deedlog.service.console.rendering import Html, link, page, render, see_other
from deedlog.service.routing import At, Name, Request, Seq, Text

_SHOWN = 100
_STOPS = 500
_MOST_RUNS = 20


@page("/runs/{run:str}")
def run_story(request: Request, run: Name, at: At = None, stop: At = None) -> Html:
    state, conversation = request.visit.run(run).state(), None
    if state and state.conversation:
        with suppress(NotFound):  # It has not begun, or is not this token's to read.
            conversation = request.visit.conversation(state.conversation, "read").id
    return _story(request, "runs", run, conversation, [run], at, stop)


@page("/conversations/{conversation:str}")
def conversation_story(request: Request, conversation: Name, at: At = None, stop: At = None) -> Html:
    visit = request.visit
    visit.conversation(conversation, "read")
    rows = visit.mem._runtime.views.items(
        EXECUTION_VIEW, RUNS_BY_CONVERSATION, [scope(conversation)], backward=True, first_page=_MOST_RUNS + 1
    )
    states = (visit.mem.run(name).state() for name, _ in islice(rows, _MOST_RUNS))
    runs = [state.id for state in states if state and visit.sees(state.user)][::-1]
    return _story(request, "conversations", conversation, conversation, runs, at, stop)


def _story(
    request: Request, kind: str, name: str, conversation: str | None, runs: list[str], at: int | None, stop: int | None
) -> Html:
    """The slider's stops are the story's own events, since in a busy log they lie far apart."""
    visit, head = request.visit, request.visit.mem.head
    with visit.at(head) as now:
        stops = [each.seq for each in Story(visit, now, conversation, runs, of_run=kind == "runs").events(_STOPS)]
    stops = [stops[0] - 1 if stops else 0, *stops]
    if stop is not None:
        return see_other(link(kind, name, at=stops[min(stop, len(stops) - 1)]))
    with visit.at(offset := head if at is None else at) as then:
        story = Story(visit, then, conversation, runs, of_run=kind == "runs")
        events = story.events(_SHOWN)
        said = [each for each in events if each.type.startswith(("message.", "conversation.", "note.", "summary."))]
        return render(
            request,
            "story",
            kind=kind,
            name=name,
            conversation=conversation,
            story=story,
            records=story.records(),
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
    visit, comparison = request.visit, None
    branches = [each for each in visit.conversation(conversation, "own").tree() if visit.sees(each.conversation.user)]
    if beside:
        comparison = visit.mem.conversation(conversation).compare(visit.conversation(beside, "read").id)
    return render(request, "tree", name=conversation, branches=branches, beside=beside, comparison=comparison)


@page("/conversations/{conversation:str}/contexts")
def contexts(request: Request, conversation: Name, at: At = None) -> Html:
    request.visit.conversation(conversation, "read")
    with request.visit.at(at) as mem:
        reader = mem._runtime.reader
        records = reader.stream_newest_first(reader.stream_id("context", conversation), ROWS + 1)
        found = list(islice((each for each in records if isinstance(each.body, ContextSupplied)), ROWS + 1))
    older = found[ROWS].seq if len(found) > ROWS else None
    return render(request, "contexts", name=conversation, records=found[:ROWS], older=older)


@page("/conversations/{conversation:str}/contexts/{seq:int}")
def context(request: Request, conversation: Name, seq: Seq) -> Html:
    supplied = request.visit.conversation(conversation, "read").supplied(seq)
    return render(request, "context", name=conversation, context=supplied)
