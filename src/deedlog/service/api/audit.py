"""Handlers for reading, following and checking the log."""

from functools import partial
from itertools import islice

from litestar.params import FromQuery, JSONBody
from litestar.response import Stream

from deedlog.conversations.explanations import Explanation
from deedlog.events.errors import InvalidInput
from deedlog.reconciler.findings import Report
from deedlog.replay.event_filters import EventFilter, Filters
from deedlog.replay.paging import Page, not_in_history
from deedlog.replay.verification import Verification
from deedlog.service import feeds, operations, requests
from deedlog.service.responses import Done, Findings, Identity, LoggedEvent, Position, logged
from deedlog.service.routes import (
    At,
    Count,
    Flag,
    Limit,
    Moment,
    Name,
    OptionalCount,
    Request,
    Seq,
    Text,
    handles,
    paging,
    zoned,
)


@handles(operations.GET_IDENTITY)
def get_identity(request: Request) -> Identity:
    """Whose the token is."""
    token, mem, head = request.caller.token, request.caller.mem, request.caller.head()
    return Identity(
        token_id=token.id, name=token.name, role=token.role, tenant=mem.tenant, user=token.user, head=head.seq
    )


@handles(operations.GET_POSITION)
def get_position(request: Request, time: Moment = None, at: At = None) -> Position:
    """The head of the log, now or at a time. Its `seq` can be given as `at`.

    For a token that is bound to a user, it is the newest event that concerns that user.
    """
    heads = [request.caller.head(at), *([request.caller.head(zoned(time))] if time else [])]
    head = min(heads, key=lambda each: each.seq)
    return Position(head.seq, head.epoch, head.link.hex())


@handles(operations.LIST_EVENTS)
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
    types = request.caller.event_types(types)
    filters = Filters(types=types, conversation=conversation, run=run, record=record, key=key, user=user)
    with request.caller.at(at) as mem:
        page = mem.page_events(since=zoned(since), until=zoned(until), **where, **filters)
    return Page([logged(event) for event in page.items], page.next, page.previous, page.resume)


@handles(operations.READ_LOG)
def read_log(
    request: Request,
    types: FromQuery[list[str] | None] = None,
    conversation: Text = None,
    run: Text = None,
    record: Text = None,
    key: Text = None,
    user: Text = None,
    after: Count = 0,
    last: OptionalCount = None,
    limit: Limit = 50,
    at: At = None,
) -> list[LoggedEvent]:
    """The first `limit` events after the sequence number `after` that pass every filter, or of the `last` of them."""
    user, types = request.caller.as_user(user), request.caller.event_types(types)
    filters = Filters(types=types, conversation=conversation, run=run, record=record, key=key, user=user)
    with request.caller.at(at) as mem:
        return [logged(each) for each in islice(mem.events(after=after, last=last, **filters), limit)]


@handles(operations.GET_EVENT)
def get_event(request: Request, seq: Seq) -> LoggedEvent:
    """One event, with its link."""
    return logged(request.caller.event(seq))


@handles(operations.FOLLOW_EVENTS)
def follow_events(
    request: Request,
    types: FromQuery[list[str] | None] = None,
    conversation: Text = None,
    run: Text = None,
    record: Text = None,
    key: Text = None,
    user: Text = None,
    after: Count = 0,
    epoch: OptionalCount = None,
) -> Stream:
    """Every event after the sequence number `after`, or after Last-Event-ID, once and in order, live.

    Give the `epoch` of the event `after`, and it is refused if a restore has lost that event. A Last-Event-ID that was
    lost is always refused, with 400. A feed reads its next page, of at most 200 events or about 8 MiB, only once the
    last is sent. One that fails, for example because its token is revoked, ends with a `problem` event.
    """
    caller, reader = request.caller, request.caller.runtime.reader
    types, after = caller.event_types(types), caller.offset(after)
    wanted = EventFilter(
        types=types, conversation=conversation, run=run, record=record, key=key, user=caller.as_user(user)
    )
    if after and epoch is not None and getattr(reader.envelope(after), "epoch", None) != epoch:
        raise not_in_history(reader, "The subscriber has seen", after, epoch)
    reader.at(after).head()  # Refuses one past the end.
    return feeds.stream(caller, feeds.EventSource(caller, wanted, after, request.header(b"last-event-id")))


@handles(operations.GET_FINDINGS)
def get_findings(request: Request) -> Findings:
    """What the newest reconciliation against this server's providers and mirrors found, whichever process made it."""
    if (last := request.caller.tenant.reconcile_job.last()) is None:
        return Findings(time=None, report=None, error=None)
    return Findings(time=last.time, report=last.value, error=last.error)


@handles(operations.RECONCILE)
def reconcile(request: Request, data: JSONBody[requests.Reconcile]) -> Report:
    """Compare the log with the server's providers and mirrors now. Only an admin may ask to `repair`."""
    if data.repair:
        request.caller.check_may_repair()
    tenant = request.caller.tenant
    work = partial(tenant.reconcile, repair=data.repair, full=data.full, since=data.since, archives=data.archives)
    # A report on part of the log must not replace the full one that the console and the metrics show.
    return tenant.reconcile_job.run(work) if data.since is None else work(None)


@handles(operations.ACKNOWLEDGE_FINDING)
def acknowledge_finding(request: Request, finding: Name, data: JSONBody[requests.Justify]) -> Done:
    """Take on a finding that no repair can undo."""
    request.caller.mem.acknowledge(finding, by=request.caller.token.name, reason=data.reason)
    return Done()


@handles(operations.VERIFY)
def verify(
    request: Request,
    anchor_seq: OptionalCount = None,
    anchor_link: Text = None,
    archives: Flag = False,
    at: At = None,
) -> Verification:
    """Check the chain, every body and the database. The anchor is an earlier answer of /position."""
    if (anchor_seq is None) != (anchor_link is None):
        raise InvalidInput("An anchor needs both `anchor_seq` and `anchor_link`. Nothing was checked.")
    anchor = None if anchor_seq is None else (anchor_seq, anchor_link or "")
    with request.caller.at(at) as mem:
        if anchor or at is not None:  # The console shows only a result that rests on nothing that a caller chose.
            return mem.verify(anchor=anchor, archives=archives)
        return request.caller.tenant.verify_job.run(lambda progress: mem.verify(archives=archives, progress=progress))


@handles(operations.EXPLAIN)
def explain(request: Request, data: JSONBody[requests.Explain], at: At = None) -> Explanation:
    """Why the agent forgot a message or an effect. The server's providers are asked for receipts."""
    providers = request.caller.tenant.settings.providers
    with request.caller.at(at) as mem:
        return mem.why(
            data.about, conversation=data.conversation, context=data.context, key=data.key, providers=providers
        )
