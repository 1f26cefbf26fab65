"""Handlers for contexts, pins and summaries."""

from itertools import islice

from litestar.params import JSONBody

from deedlog.conversations.context_builder import Context
from deedlog.events.conversation_events import ContextSupplied
from deedlog.memory.conversation_handle import conversation_writer_of
from deedlog.memory.runtime import runtime_of
from deedlog.service import operations, requests
from deedlog.service.responses import Done, LoggedEvent, logged
from deedlog.service.routes import (
    At,
    Count,
    Limit,
    Name,
    Request,
    Seq,
    handles,
)
from deedlog.storage.writer import Appended


@handles(operations.BUILD_CONTEXT)
def build_context(request: Request, conversation: Name, data: JSONBody[requests.BuildContext]) -> Context:
    """What to send to the model within a budget of estimated tokens. It is recorded."""
    return request.caller.conversation(conversation, "write").context(data.budget, key=request.key)


@handles(operations.PREVIEW_CONTEXT)
def preview_context(request: Request, conversation: Name, budget: Count, at: At = None) -> Context:
    """What would be sent, without recording it."""
    with request.caller.at(at) as mem:
        return request.caller.conversation(conversation, "read", mem).context(budget, record=False)


@handles(operations.LIST_CONTEXTS)
def list_contexts(request: Request, conversation: Name, limit: Limit = 50, at: At = None) -> list[LoggedEvent]:
    """The newest records of what was supplied, newest first. For earlier ones, give `at`."""
    with request.caller.at(at) as mem:
        request.caller.conversation(conversation, "read")
        records = runtime_of(mem).reader.stream_newest_first(
            runtime_of(mem).reader.stream_id("context", conversation), limit
        )
        return list(islice((logged(each) for each in records if isinstance(each.body, ContextSupplied)), limit))


@handles(operations.GET_CONTEXT)
def get_context(request: Request, conversation: Name, seq: Seq, at: At = None) -> Context:
    """Exactly what a recorded context held, checked against its hash."""
    with request.caller.at(at) as mem:
        return request.caller.conversation(conversation, "read", mem).supplied(seq)


@handles(operations.PIN_MESSAGE)
def pin_message(request: Request, conversation: Name, seq: Seq, data: JSONBody[requests.Pin]) -> Done:
    """Keep a message in every context."""
    conversation_writer_of(request.caller.conversation(conversation, "write")).set_pin(seq, data.place, request.key)
    return Done()


@handles(operations.UNPIN_MESSAGE)
def unpin_message(request: Request, conversation: Name, seq: Seq) -> Done:
    """Take a pin away."""
    conversation_writer_of(request.caller.conversation(conversation, "write")).set_pin(seq, None, request.key)
    return Done()


@handles(operations.ADD_SUMMARY)
def add_summary(request: Request, conversation: Name, data: JSONBody[requests.Summarize]) -> Appended:
    """Let a summary stand in contexts for the messages `first` to `last`, which are kept."""
    chat = request.caller.conversation(conversation, "write")
    return chat.summarize(data.summary, last=data.last, first=data.first, key=request.key, read_at=data.read_at)
