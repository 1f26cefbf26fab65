"""The pages of one run and of one conversation: three columns of events, and a slider that moves the offset."""

from itertools import islice

from deedlog.service import formatting
from deedlog.service.console.reading import Entry, entries_of
from deedlog.service.console.renderer import Html, link, page, render, see_other
from deedlog.service.console.timeline_cards import cards_of
from deedlog.service.console.timeline_state import MOST_RUNS, Timeline
from deedlog.service.routes import At, Name, Request

_SHOWN = 100


@page("/runs/{run:str}")
def run_timeline(request: Request, run: Name, at: At = None, stop: At = None) -> Html:
    (timeline := Timeline(request.caller, at)).add_run(run)
    return _timeline_page(request, "runs", run, timeline, stop)


@page("/conversations/{conversation:str}")
def conversation_timeline(request: Request, conversation: Name, at: At = None, stop: At = None) -> Html:
    (timeline := Timeline(request.caller, at)).add_conversation(conversation)
    return _timeline_page(request, "conversations", conversation, timeline, stop)


def _timeline_page(request: Request, kind: str, name: str, timeline: Timeline, stop: int | None) -> Html:
    """The slider stops at the timeline's own events near the offset, since in a busy log they lie far apart.

    Its first stop is before they all began, and its last is the present, which is None.
    """
    back = list(islice(timeline.events(timeline.offset, backward=True), _SHOWN + 1))
    later = [each.seq for each in islice(timeline.events(timeline.offset + 1, backward=False), _SHOWN + 1)]
    near = [*(each.seq for each in reversed(back)), *later]
    stops = [near[0] - 1 if near and len(back) <= _SHOWN else 0, *near, *[None] * (len(later) > _SHOWN)]
    if stop is not None:
        return see_other(link(kind, name, at=stops[min(stop, len(stops) - 1)]))
    events, said = back[:_SHOWN][::-1], timeline.said
    entries = entries_of(said, timeline.then, events) if said else [Entry(e, formatting.time_of(e)) for e in events]
    approvals = {each.id: each for effect in timeline.effects for each in effect.approvals}
    is_bound = request.caller.user is not None
    return render(
        request,
        "timeline",
        kind=kind,
        name=name,
        timeline=timeline,
        most_runs=MOST_RUNS,
        conversation=said and said.name,
        owner=said and said.lineage.owner(),
        status=timeline.conversation_status(),
        rows=[(each, cards_of(each, approvals)) for each in entries],
        earlier=back[_SHOWN].seq if len(back) > _SHOWN else None,
        later=later[:_SHOWN],
        # The log's head is not for a token that is bound to a user.
        offset=(back[0].seq if back else 0) if is_bound else timeline.offset,
        head=None if is_bound else timeline.reader.upto,
        stops=stops,
        stop=len(back),
    )
