"""Handlers for facts, recall and erasure."""

from datetime import timedelta

from litestar.params import JSONBody

from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events import codec
from deedlog.events.errors import NotFound
from deedlog.projections.fact_state import Fact
from deedlog.recall.fact_writer import Remembered
from deedlog.recall.results import Recalled
from deedlog.service import operations, requests
from deedlog.service.problems import Forbidden
from deedlog.service.request_context import RequestContext
from deedlog.service.routes import (
    At,
    Flag,
    Moment,
    Name,
    Request,
    Seq,
    Text,
    handles,
    zoned,
)


@handles(operations.REMEMBER)
def remember(request: Request, data: JSONBody[requests.Remember]) -> Remembered:
    """Record a fact. It retires the older one on its topic, and those that it replaces."""
    caller, user = request.caller, request.caller.as_user(data.user)
    if caller.user is not None:
        for seq in data.sources:
            caller.event(seq)
        if data.conversation is not None:
            caller.conversation(data.conversation, "own")
    return caller.mem.remember(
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


@handles(operations.LIST_FACTS)
def list_facts(
    request: Request,
    user: Text = None,
    topic: Text = None,
    on: Moment = None,
    history: Flag = False,
    at: At = None,
) -> list[Fact]:
    """A user's facts that hold now, or held `on` a date, or with `history` all."""
    with request.caller.at(at) as mem:
        return mem.facts(user=request.caller.as_user(user), topic=topic, on=zoned(on), history=history)


@handles(operations.RETRACT_FACT)
def retract_fact(request: Request, seq: Seq, user: Text = None) -> Fact:
    """Retire a fact that nothing replaces. It stays in history."""
    return request.caller.mem.retract(seq, user=request.caller.as_user(user))


@handles(operations.GET_NOTES)
def get_notes(request: Request, user: Text = None, at: At = None) -> dict[str, str]:
    """A user's current facts as Markdown for people to read, by the name of each file."""
    with request.caller.at(at) as mem:
        return mem.notes(user=request.caller.as_user(user))


@handles(operations.EXTRACT_FACTS)
def extract_facts(request: Request, conversation: Name) -> list[Remembered]:
    """Show the server's extractor the messages that it has not seen, and record what it proposes."""
    return request.caller.mem.extract(request.caller.conversation(conversation, "own").id)


@handles(operations.RECALL)
def recall(request: Request, data: JSONBody[requests.Search]) -> Recalled:
    """One user's messages and current facts that best answer a query. A POST keeps the query out of addresses."""
    return search(request.caller, data)


def search(caller: RequestContext, body: requests.Search) -> Recalled:
    if body.all_users and caller.user is not None:
        raise Forbidden("This token is bound to one user, and cannot search those of others.")
    user = caller.as_user(body.user)
    if body.conversation is not None:
        caller.conversation(body.conversation, "own")
    with caller.at(body.at) as mem:
        return mem.recall(
            body.query,
            user=user,
            conversation=body.conversation,
            all_users=body.all_users,
            limit=body.limit,
            on=body.on,
            history=body.history,
            after=body.after,
        )


@handles(operations.FORGET)
def forget(request: Request, data: JSONBody[requests.Forget]) -> ErasureReceipt:
    """Erase a user, a conversation, one message or fact, or what is old, at every offset."""
    caller = request.caller
    if caller.user is not None:
        caller.as_user(data.user)
        if data.older_than is not None:
            raise Forbidden("A token that is bound to a user cannot forget by age. Nothing was erased.")
        if data.override_hold:
            raise Forbidden("A token that is bound to a user cannot override a hold. Nothing was erased.")
        if data.conversation is not None:
            caller.conversation(data.conversation, "own")
        entry = caller.runtime.reader.entry(data.seq or 0)
        if data.seq is not None and (entry is None or not caller.sees(codec.decode(entry).body.user)):
            raise NotFound(f"There is no event {data.seq} that this token may erase. Nothing was erased.")
    # `by` is kept for good, and a token's name may be that of the user who is forgotten.
    return caller.mem.forget(
        user=data.user,
        conversation=data.conversation,
        seq=data.seq,
        older_than=None if data.older_than is None else timedelta(seconds=data.older_than),
        keep_effects=data.keep_effects,
        by=caller.token.name if caller.user is None and data.user != caller.token.name else caller.token.id,
        reason=data.reason,
        key=request.key,
        dry_run=data.dry_run,
        override_hold=data.override_hold,
    )
