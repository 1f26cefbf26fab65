"""The pages of a conversation's recorded contexts: what a model was sent, and what was left out and why."""

from collections.abc import Iterator
from functools import partial
from itertools import islice

from deedlog.conversations import context_builder, explanations
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded
from deedlog.replay import paging
from deedlog.replay.lineage import Lineage
from deedlog.service.console.event_sources import Source, check_readable
from deedlog.service.console.list_filters import ListFilter
from deedlog.service.console.message_parts import MessageReader
from deedlog.service.console.renderer import Html, page, render
from deedlog.service.routes import At, Name, Request, Seq

_LEFT_OUT_A_PAGE = 25
_MOST_COUNTED = 1000


@page("/conversations/{conversation:str}/contexts")
def contexts(request: Request, conversation: Name, at: At = None) -> Html:
    caller = request.caller
    check_readable(caller, conversation)
    reader = caller.runtime.reader.at(caller.offset(at))
    first = caller.user and Lineage(caller.runtime.reader, conversation).first_own_event()
    source = Source(reader.stream_id("context", conversation), first.seq if first else 1)

    def walk(past: int | None, backward: bool, _: int) -> Iterator[tuple[int, Event]]:
        edge = (reader.upto if past is None else past - 1) if backward else (past or 0) + 1
        return ((event.seq, event) for event in source.walk(reader, edge, backward))

    listed = ListFilter(request).page(partial(paging.page, reader, ["contexts", conversation], walk))
    return render(request, "contexts", name=conversation, listed=listed)


@page("/conversations/{conversation:str}/contexts/{seq:int}")
def context(request: Request, conversation: Name, seq: Seq) -> Html:
    caller = request.caller
    supplied = caller.conversation(conversation, "read").supplied(seq)
    lineage = Lineage(caller.runtime.reader, conversation)
    record, sent = context_builder.record_at(lineage, seq), {*supplied.seqs, *supplied.joined}
    then = lineage.at(record.upto)

    def left_out(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Event]]:
        start = None if past is None else then.place(past)
        for event in then.newest_first(wanted, start) if backward else then.oldest_first(start, wanted):
            if isinstance(event.body, MessageAdded) and event.seq not in sent and event.seq != past:
                yield event.seq, event

    fetch = partial(paging.page, then.reader, ["left out", seq], left_out)
    listed = ListFilter(request).page(fetch, limit=_LEFT_OUT_A_PAGE)
    return render(
        request,
        "context",
        name=conversation,
        context=supplied,
        record=record,
        time=caller.runtime.reader.page(seq - 1, seq, 1)[0].time,
        sent=list(zip(map(then.place, supplied.seqs), supplied.messages, strict=True)),
        shown=MessageReader().read,
        left_out=listed,
        reasons={each.seq: explanations.why_left_out(lineage, each.seq, seq, record, sent) for each in listed.items},
        count=sum(1 for _ in islice(left_out(None, True, _MOST_COUNTED), _MOST_COUNTED + 1)),
        most_counted=_MOST_COUNTED,
        erased=len(then.skipped),
    )
