from datetime import timedelta

from litestar.response import Stream

from deedlog.conversations.dictating import Dictated, Dictation
from deedlog.events.errors import NotFound
from deedlog.events.limits import check_name
from deedlog.memory.conversation import Conversation
from deedlog.projections.reply import ReplyState
from deedlog.replay import replies
from deedlog.service import feeds
from deedlog.service.routing import AGENTS, At, Request, Seq, reads, writes
from deedlog.service.visit import Need, Visit
from deedlog.wire import asks
from deedlog.wire.answers import Done
from deedlog.writer.writer import Appended

_REPLY = "/conversations/{conversation:str}/replies/{reply:str}"


@writes("PUT", _REPLY, AGENTS)
def start_reply(request: Request, conversation: str, reply: str, data: asks.StartReply) -> Dictated:
    """Start a reply that is saved as it arrives, or resume one, which fences its earlier writer off."""
    chat = _holder(request.visit, conversation, reply, "write", data.user, may_be_new=True)
    return Dictation(chat._scribe, reply).start(data.role, timedelta(seconds=data.abandon_after))


@writes("POST", f"{_REPLY}/chunks", AGENTS)
def add_text(request: Request, conversation: str, reply: str, data: asks.AddText) -> Dictated:
    """Add text at the position that the last answer gave. Sending the same again changes nothing."""
    return Dictation(_holder(request.visit, conversation, reply, "write")._scribe, reply).write(
        data.position, data.text
    )


@writes("POST", f"{_REPLY}/finish", AGENTS)
def finish_reply(request: Request, conversation: str, reply: str, data: asks.FinishReply) -> Appended:
    """End it as one message of the conversation."""
    chat = _holder(request.visit, conversation, reply, "write")
    return Dictation(chat._scribe, reply).finish(data.position, data.text, data.message)


@writes("POST", f"{_REPLY}/cancel", AGENTS)
def cancel_reply(request: Request, conversation: str, reply: str, data: asks.Remark) -> Done:
    """End it without a message. Its text stays readable."""
    _holder(request.visit, conversation, reply, "write").cancel_reply(reply, data.reason)
    return Done()


@reads(_REPLY)
def get_reply(request: Request, conversation: str, reply: str, at: At = None) -> ReplyState:
    """How it stands, with its text so far."""
    _holder(request.visit, conversation, reply, "read")
    with request.visit.at(at) as mem:
        if (state := mem.conversation(conversation).reply(reply)) is None:
            raise NotFound(f"The reply {reply!r} had not begun at that offset.")
        return state


@reads(f"{_REPLY}/feed", media_type="text/event-stream")
def follow_reply(request: Request, conversation: str, reply: str, after: Seq = 0) -> Stream:
    """Its chunks after the number `after`, or after Last-Event-ID, live. An `end` event says how it ended."""
    visit, place = request.visit, request.header(b"last-event-id")
    source = feeds.Chunks(visit, conversation, reply, after, place, lambda: _holder(visit, conversation, reply, "read"))
    return feeds.stream(visit, source)


def _holder(
    visit: Visit, name: str, reply: str, need: Need, user: str | None = None, *, may_be_new: bool = False
) -> Conversation:
    """A reply can begin before its conversation does, and is then its own user's."""
    reader, has_begun = visit.mem._parts.reader, visit.mem.conversation(name)._scribe.lineage.first_own_event()
    chat = visit.conversation(name, need if has_begun else "begin", user=user)
    state = replies.standing(reader, replies.stream_of(reader, name, check_name(reply, "reply's id")))[0]
    if state is None and may_be_new:
        return chat
    if state is None or not (visit.user is None or state.user == chat._scribe.user()):
        raise NotFound(f"There is no reply {reply!r:.200} that this token may use. Nothing was written.")
    chat._scribe.check_reply(state)
    return chat
