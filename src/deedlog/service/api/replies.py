"""Handlers for streamed replies."""

from datetime import timedelta

from litestar.params import JSONBody
from litestar.response import Stream

from deedlog.conversations.remote_reply_writer import Dictated, RemoteReplyWriter
from deedlog.events.errors import NotFound
from deedlog.events.limits import check_name
from deedlog.memory.conversation_handle import Conversation, conversation_writer_of
from deedlog.projections.conversation_state import ReplyState
from deedlog.replay import subscriptions
from deedlog.service import feeds, operations, requests
from deedlog.service.request_context import Need, RequestContext
from deedlog.service.responses import Done
from deedlog.service.routes import (
    At,
    Count,
    Name,
    Request,
    handles,
)
from deedlog.storage.writer import Appended


@handles(operations.START_REPLY)
def start_reply(request: Request, conversation: Name, reply: Name, data: JSONBody[requests.StartReply]) -> Dictated:
    """Start a reply that is saved as it arrives, or resume one, which fences its earlier writer off."""
    chat = _conversation_of_reply(request.caller, conversation, reply, "write", data.user, may_be_new=True)
    return RemoteReplyWriter(conversation_writer_of(chat), reply).start(
        data.role, timedelta(seconds=data.abandon_after)
    )


@handles(operations.ADD_TEXT)
def add_text(request: Request, conversation: Name, reply: Name, data: JSONBody[requests.AddText]) -> Dictated:
    """Add text at the position that the last answer gave. Sending the same again changes nothing.

    Each piece is synced, so send about ten a second. Text that may be the start of a secret travels in the position,
    until the rest shows what it is.
    """
    chat = _conversation_of_reply(request.caller, conversation, reply, "write")
    return RemoteReplyWriter(conversation_writer_of(chat), reply).write(data.position, data.text)


@handles(operations.FINISH_REPLY)
def finish_reply(request: Request, conversation: Name, reply: Name, data: JSONBody[requests.FinishReply]) -> Appended:
    """End a reply as one message of the conversation."""
    chat = _conversation_of_reply(request.caller, conversation, reply, "write")
    return RemoteReplyWriter(conversation_writer_of(chat), reply).finish(data.position, data.text, data.message)


@handles(operations.CANCEL_REPLY)
def cancel_reply(request: Request, conversation: Name, reply: Name, data: JSONBody[requests.Remark]) -> Done:
    """End a reply without a message. Its text stays readable."""
    _conversation_of_reply(request.caller, conversation, reply, "write").cancel_reply(reply, data.reason)
    return Done()


@handles(operations.GET_REPLY)
def get_reply(request: Request, conversation: Name, reply: Name, at: At = None) -> ReplyState:
    """A reply's state, with its text so far."""
    _conversation_of_reply(request.caller, conversation, reply, "read")
    with request.caller.at(at) as mem:
        if (state := mem.conversation(conversation).reply(reply)) is None:
            raise NotFound(f"The reply {reply!r} had not begun at that offset.")
        return state


@handles(operations.FOLLOW_REPLY)
def follow_reply(request: Request, conversation: Name, reply: Name, after: Count = 0) -> Stream:
    """A reply's chunks after the number `after`, or after Last-Event-ID, live. An `end` event says how it ended."""
    caller, place = request.caller, request.header(b"last-event-id")
    source = feeds.ChunkSource(
        caller, conversation, reply, after, place, lambda: _conversation_of_reply(caller, conversation, reply, "read")
    )
    return feeds.stream(caller, source)


def _conversation_of_reply(
    caller: RequestContext, name: str, reply: str, need: Need, user: str | None = None, *, may_be_new: bool = False
) -> Conversation:
    """A reply can begin before its conversation does, and is then its own user's."""
    reader, has_begun = caller.runtime.reader, caller.runtime.conversation(name).lineage.first_own_event()
    chat = caller.conversation(name, need if has_begun else "begin", user=user)
    stream = subscriptions.reply_stream(reader, name, check_name(reply, "reply's id"))
    state, _ = subscriptions.read_reply(reader, stream)
    if state is None and may_be_new:
        return chat
    if state is None or not (caller.user is None or state.user == conversation_writer_of(chat).user()):
        raise NotFound(f"There is no reply {reply!r:.200} that this token may use. Nothing was written.")
    conversation_writer_of(chat).check_reply(state)
    return chat
