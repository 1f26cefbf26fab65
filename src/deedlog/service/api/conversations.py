"""Handlers for conversations: messages, forks and guests."""

import asyncio
from collections.abc import Sequence
from typing import Literal

from litestar.params import FromQuery, JSONBody

from deedlog.conversations.forks import Branch, Comparison
from deedlog.conversations.message_pages import StoredMessage
from deedlog.events import message_input
from deedlog.events.envelope import Batch
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.events.message_input import NewMessage, NewNote
from deedlog.memory.conversation_handle import Conversation
from deedlog.projections.conversation_state import ObservedCall
from deedlog.replay import streams
from deedlog.replay.paging import Page
from deedlog.service import operations, requests
from deedlog.service.access import set_access
from deedlog.service.request_context import RequestContext
from deedlog.service.responses import ConversationDetail, Done, Guest, LoggedEvent, logged
from deedlog.service.routes import (
    At,
    Flag,
    Limit,
    Moment,
    Name,
    Request,
    Text,
    handles,
    paging,
    zoned,
)
from deedlog.storage import async_commit
from deedlog.storage.writer import Appended

# Checking and masking more than this would hold the event loop up.
_MOST_BYTES_ON_THE_LOOP = 8192
_REMEMBERED_CONVERSATIONS = 20_000


@handles(operations.GET_CONVERSATION)
def get_conversation(request: Request, conversation: Name, at: At = None) -> ConversationDetail:
    """A conversation's state, and the version to expect when appending."""
    with request.caller.at(at) as mem:
        return _detail(request.caller.conversation(conversation, "read", mem))


@handles(operations.APPEND_MESSAGES)
async def append_messages(request: Request, conversation: Name, data: JSONBody[requests.Append]) -> Appended:
    """Store all of the messages, as given, or none. They are on disk when this answers."""
    caller, key, appended = request.caller, request.key, None
    writer, is_small = (
        caller.tenant.conversation_writers.get(conversation),
        len(await request.body()) <= _MOST_BYTES_ON_THE_LOOP,
    )
    if writer and is_small and caller.as_user(data.user) in (None, writer.known_user):
        # The owner and the token are as last read, so the commit expects that neither has changed.
        batch = writer.stage(message_input.all_checked(_items(data), data.time), key, data.expected_version)
        guarded = Batch(
            batch.drafts, batch.key_digest, caller.token_cache.versions | (batch.expected or {}), batch.masked
        )
        if guarded.expected and guarded.expected.items() >= caller.token_cache.versions.items():
            appended = await async_commit.commit(writer.writer(), guarded)
    if appended is None:
        appended = await asyncio.to_thread(_append_afresh, caller, conversation, data, key)
    caller.tenant.appended += appended.count
    return appended


def _items(data: requests.Append) -> Sequence[message_input.AnyMessage | message_input.Item]:
    if data.details is None:
        return data.messages
    if len(data.details) != len(data.messages):
        raise InvalidInput("`details` must have one entry for each message. Nothing was written.")
    if any(each.is_note and (each.pin or each.metadata is not None) for each in data.details):
        raise InvalidInput("A note takes no pin and no metadata. Nothing was written.")
    return [
        NewNote(given, each.time) if each.is_note else NewMessage(given, each.time, each.metadata, each.pin)
        for given, each in zip(data.messages, data.details, strict=True)
    ]


def _append_afresh(caller: RequestContext, name: str, data: requests.Append, key: str | None) -> Appended:
    caller.renew()
    chat = caller.conversation(name, "begin", user=data.user)
    appended = chat.extend(_items(data), key=key, time=data.time, expected_version=data.expected_version)
    (owners := caller.runtime.conversation(name)).user()
    if owners.has_begun:
        if len(caller.tenant.conversation_writers) >= _REMEMBERED_CONVERSATIONS:
            caller.tenant.conversation_writers.clear()
        caller.tenant.conversation_writers[name] = owners
    return appended


@handles(operations.LIST_MESSAGES)
def list_messages(
    request: Request,
    conversation: Name,
    role: FromQuery[list[str] | None] = None,
    kind: FromQuery[list[Literal["text", "tool_call", "tool_result"]] | None] = None,
    since: Moment = None,
    until: Moment = None,
    limit: Limit = 50,
    after: Text = None,
    before: Text = None,
    from_end: Flag = False,
    at: At = None,
) -> Page[StoredMessage]:
    """A page of a conversation's messages, oldest first. With `from_end`, the newest page."""
    with request.caller.at(at) as mem:
        chat, where = request.caller.conversation(conversation, "read", mem), paging(limit, after, before, from_end)
        return chat.page(role=role, kind=kind, since=zoned(since), until=zoned(until), **where)


@handles(operations.LIST_TOOL_CALLS)
def list_tool_calls(request: Request, conversation: Name, at: At = None) -> list[ObservedCall]:
    """The calls that appear in the messages, each paired with its result."""
    with request.caller.at(at) as mem:
        return request.caller.conversation(conversation, "read", mem).tool_calls()


@handles(operations.GET_CONVERSATION_TIMELINE)
def get_conversation_timeline(request: Request, conversation: Name, at: At = None) -> list[LoggedEvent]:
    """The conversation's events, in order. Not for guests."""
    with request.caller.at(at) as mem:
        events = request.caller.conversation(conversation, "own", mem).timeline()
    return [logged(each) for each in events if request.caller.sees(each.body.user)]


@handles(operations.DESCRIBE_CONVERSATION)
def describe_conversation(request: Request, conversation: Name, data: JSONBody[requests.Describe]) -> Done:
    """Replace the facts about the conversation as a whole, such as its title."""
    request.caller.conversation(conversation, "own").describe(data.metadata)
    return Done()


@handles(operations.CLOSE_CONVERSATION)
def close_conversation(request: Request, conversation: Name) -> Done:
    """Mark a conversation as finished. A later message opens it again."""
    request.caller.conversation(conversation, "own").close()
    return Done()


@handles(operations.FORK_CONVERSATION)
def fork_conversation(request: Request, conversation: Name, data: JSONBody[requests.Fork]) -> ConversationDetail:
    """A new conversation that shares this one's history up to and including the event `at`, or all of it."""
    return _detail(request.caller.conversation(conversation, "own").fork(data.id, at=data.at))


@handles(operations.GET_TREE)
def get_tree(request: Request, conversation: Name, at: At = None) -> list[Branch]:
    """Every conversation that shares its root, depth first."""
    with request.caller.at(at) as mem:
        branches = request.caller.conversation(conversation, "own", mem).tree()
    return [each for each in branches if request.caller.sees(each.conversation.user)]


@handles(operations.COMPARE_CONVERSATIONS)
def compare_conversations(request: Request, conversation: Name, other: Name, at: At = None) -> Comparison:
    """What each holds after the last message that they share."""
    request.caller.conversation(conversation, "read")
    request.caller.conversation(other, "read")
    with request.caller.at(at) as mem:
        return mem.conversation(conversation).compare(other)


@handles(operations.LIST_GUESTS)
def list_guests(request: Request, conversation: Name) -> list[Guest]:
    """The users that a conversation is shared with."""
    request.caller.conversation(conversation, "own")
    return [Guest(*each) for each in streams.guests(request.caller.runtime.reader, conversation).items()]


@handles(operations.SHARE_CONVERSATION)
def share_conversation(request: Request, conversation: Name, guest: Name, data: JSONBody[requests.Share]) -> Done:
    """Let another user, its guest, read a conversation or also write to it.

    The guest has to be told its id, and cannot fork, close or share it. What a guest writes belongs to the owner, also
    for recall, and forgetting either of them erases it.
    """
    return _share(request, conversation, guest, data.access)


@handles(operations.UNSHARE_CONVERSATION)
def unshare_conversation(request: Request, conversation: Name, guest: Name) -> Done:
    """End the sharing, for the past as well."""
    return _share(request, conversation, guest, None)


def _share(request: Request, name: str, guest: str, access: str | None) -> Done:
    caller, runtime = request.caller, request.caller.runtime
    set_access(
        runtime.reader,
        runtime.writer,
        name,
        guest,
        access,
        caller.token.name,
        request.key,
        lambda: caller.conversation(name, "own"),
    )
    return Done()


def _detail(chat: Conversation) -> ConversationDetail:
    if (state := chat.state()) is None:
        raise NotFound(f"The conversation {chat.id!r} had not begun at that offset.")
    return ConversationDetail(state=state, version=chat.version(), metadata=chat.metadata())
