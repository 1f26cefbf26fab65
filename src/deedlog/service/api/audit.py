from functools import partial
from typing import Annotated

from litestar.params import FromQuery, JSONBody, QueryParameter
from litestar.response import Stream

from deedlog.reconciler.findings import Report
from deedlog.replay.event_filters import EventFilter, Filters
from deedlog.replay.paging import Page, not_in_history
from deedlog.replay.verification import Verification
from deedlog.service import feeds, requests
from deedlog.service.problems import Forbidden
from deedlog.service.responses import Done, Findings, Identity, LoggedEvent, Position, logged
from deedlog.service.routes import (
    APPROVERS,
    OVERSEERS,
    At,
    Count,
    Flag,
    Limit,
    Moment,
    Name,
    Request,
    Seq,
    Text,
    paging,
    reads,
    writes,
    zoned,
)


@reads("/me")
def get_identity(request: Request) -> Identity:
    """Whose the token is."""
    token, mem = request.caller.token, request.caller.mem
    return Identity(
        token_id=token.id, name=token.name, role=token.role, tenant=mem.tenant, user=token.user, head=mem.head
    )


@reads("/position")
def get_position(request: Request, time: Moment = None) -> Position:
    """The head of the log, now or at a time. Its `seq` can be given as `at`."""
    reader = request.caller.mem._runtime.reader
    head = (reader if (moment := zoned(time)) is None else reader.at(moment)).head()
    return Position(head.seq, head.epoch, head.link.hex())


@reads("/events")
def list_events(
    request: Request,
    types: FromQuery[list[str] | None] = None,
    conversation: Text = None,
    run: Text = None,
    record: Text = None,
    key: Text = None,
    user: Text = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    at: At = None,
) -> Page[LoggedEvent]:
    """The events that pass every filter. A type may be a pattern, such as `approval.*`."""
    user, where = request.caller.as_user(user), paging(limit, after, before, from_end)
    filters = Filters(types=types, conversation=conversation, run=run, record=record, key=key, user=user)
    with request.caller.at(at) as mem:
        page = mem.page_events(since=zoned(since), until=zoned(until), **where, **filters)
    return Page([logged(event) for event in page.items], page.next, page.previous, page.resume)


@reads("/events/{seq:int}")
def get_event(request: Request, seq: Seq) -> LoggedEvent:
    """One event, with its link."""
    return logged(request.caller.event(seq))


@reads("/feed", media_type="text/event-stream")
def follow_events(
    request: Request,
    types: FromQuery[list[str] | None] = None,
    conversation: Text = None,
    run: Text = None,
    record: Text = None,
    key: Text = None,
    user: Text = None,
    after: Count = 0,
    epoch: Annotated[int | None, QueryParameter(ge=0, le=2**53)] = None,
) -> Stream:
    """Every event after the sequence number `after`, or after Last-Event-ID, once and in order, live.

    Give the `epoch` of the event `after`, and it is refused if a restore has lost that event.
    """
    caller, reader = request.caller, request.caller.mem._runtime.reader
    wanted = EventFilter(
        types=types, conversation=conversation, run=run, record=record, key=key, user=caller.as_user(user)
    )
    if after and epoch is not None and getattr(reader.envelope(after), "epoch", None) != epoch:
        raise not_in_history(reader, "The subscriber has seen", after, epoch)
    reader.at(after).head()  # Refuses one past the end.
    return feeds.stream(caller, feeds.EventSource(caller, wanted, after, request.header(b"last-event-id")))


@reads("/findings", OVERSEERS, tenant_wide=True)
def get_findings(request: Request) -> Findings:
    """What this server's newest reconciliation found."""
    if (last := request.caller.tenant.reconcile_job.last()) is None:
        return Findings(time=None, report=None, error=None)
    return Findings(time=last.time, report=last.value, error=last.error)


@reads("/reconciliations", OVERSEERS, method="POST", tenant_wide=True)
def reconcile(request: Request, data: JSONBody[requests.Reconcile]) -> Report:
    """Compare the log with the server's providers and mirrors now. Only an admin may ask to `repair`."""
    if data.repair and request.caller.token.role != "admin":
        raise Forbidden("A repair writes to the log, and takes the role admin. Nothing was done.")
    tenant = request.caller.tenant
    return tenant.reconcile_job.run(partial(tenant.reconcile, repair=data.repair))


@writes("POST", "/findings/{finding:str}/acknowledge", APPROVERS, tenant_wide=True)
def acknowledge_finding(request: Request, finding: Name, data: JSONBody[requests.Justify]) -> Done:
    """Take on a finding that no repair can undo."""
    request.caller.mem.acknowledge(finding, by=request.caller.token.name, reason=data.reason)
    return Done()


@reads("/verifications", OVERSEERS, method="POST", tenant_wide=True)
def verify(request: Request) -> Verification:
    """Check the chain, every body and the database."""
    return request.caller.tenant.verify_job.run(lambda progress: request.caller.mem.verify(progress=progress))
