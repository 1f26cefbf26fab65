from litestar.params import JSONBody

from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events import codec
from deedlog.events.errors import NotFound
from deedlog.projections.fact_state import Fact
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.results import Recalled
from deedlog.service import requests
from deedlog.service.problems import Forbidden
from deedlog.service.request_context import RequestContext
from deedlog.service.routing import (
    ADMINS,
    AGENTS,
    At,
    Flag,
    Moment,
    Request,
    Seq,
    Text,
    reads,
    writes,
    zoned,
)


@writes("POST", "/facts", AGENTS)
def remember(request: Request, data: JSONBody[requests.Remember]) -> Remembered:
    """Record a fact. It retires the older one on its topic, and those that it replaces."""
    visit, user = request.visit, request.visit.as_user(data.user)
    if visit.user is not None:
        for seq in data.sources:
            visit.event(seq)
        if data.conversation is not None:
            visit.conversation(data.conversation, "own")
    return visit.mem.remember(
        data.text,
        user=user,
        topic=data.topic,
        kind=data.kind,
        importance=data.importance,
        sources=data.sources,
        conversation=data.conversation,
        since=data.since,
        expires=data.expires,
        replaces=data.replaces,
        key=request.key,
    )


@reads("/facts")
def list_facts(
    request: Request,
    user: Text = None,
    topic: Text = None,
    on: Moment = None,
    history: Flag = False,
    at: At = None,
) -> list[Fact]:
    """A user's facts that hold now, or held `on` a date, or with `history` all."""
    with request.visit.at(at) as mem:
        return mem.facts(user=request.visit.as_user(user), topic=topic, on=zoned(on), history=history)


@writes("DELETE", "/facts/{seq:int}", AGENTS)
def retract_fact(request: Request, seq: Seq, user: Text = None) -> Fact:
    """Retire a fact that nothing replaces. It stays in history."""
    return request.visit.mem.retract(seq, user=request.visit.as_user(user))


@reads("/recall", method="POST")
def recall(request: Request, data: JSONBody[requests.Search]) -> Recalled:
    """One user's messages and current facts that best answer a query. A POST keeps the query out of addresses."""
    return search(request.visit, data)


def search(visit: RequestContext, asked: requests.Search) -> Recalled:
    if asked.all_users and visit.user is not None:
        raise Forbidden("This token is bound to one user, and cannot search those of others.")
    user = visit.as_user(asked.user)
    if asked.conversation is not None:
        visit.conversation(asked.conversation, "own")
    with visit.at(asked.at) as mem:
        return mem.recall(
            asked.query,
            user=user,
            conversation=asked.conversation,
            all_users=asked.all_users,
            limit=asked.limit,
            on=asked.on,
            history=asked.history,
        )


@writes("POST", "/erasures", ADMINS)
def forget(request: Request, data: JSONBody[requests.Forget]) -> ErasureReceipt:
    """Erase a user, a conversation, or one message or fact, at every offset. Writers wait while files are rewritten."""
    visit = request.visit
    if visit.user is not None:
        visit.as_user(data.user)
        if data.override_hold:
            raise Forbidden("A token that is bound to a user cannot override a hold. Nothing was erased.")
        if data.conversation is not None:
            visit.conversation(data.conversation, "own")
        entry = visit.mem._runtime.reader.entry(data.seq or 0)
        if data.seq is not None and (entry is None or not visit.sees(codec.decode(entry).body.user)):
            raise NotFound(f"There is no event {data.seq} that this token may erase. Nothing was erased.")
    # `by` is kept for good, and a token's name may be that of the user who is forgotten.
    return visit.mem.forget(
        user=data.user,
        conversation=data.conversation,
        seq=data.seq,
        by=visit.token.name if visit.user is None and data.user != visit.token.name else visit.token.id,
        reason=data.reason,
        key=request.key,
        dry_run=data.dry_run,
        override_hold=data.override_hold,
    )
