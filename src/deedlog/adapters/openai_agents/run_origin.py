"""Whose an Agents SDK run is: its memory, conversation and user, read from what the Runner is given anyway."""

from collections.abc import Mapping
from typing import Any

from agents import RunContextWrapper
from msgspec import Struct

from deedlog.adapters.openai_agents import sdk_internals
from deedlog.adapters.openai_agents.agent_graph import AgentGraph
from deedlog.adapters.turns import attributes_of
from deedlog.conversations.conversation_writer import ConversationWriter
from deedlog.events.errors import InvalidInput
from deedlog.events.messages import Message
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of

_MOST_LEVELS = 3


class StoredSession:
    """The base of `DeedlogSession`: a session whose items are a conversation in `mem`."""

    mem: Memory
    session_id: str
    user: str | None
    chat_writer: ConversationWriter

    async def _last_items(self) -> tuple[list[Message], int]:
        raise NotImplementedError


async def last_items_of(session: StoredSession) -> tuple[list[Message], int]:
    """The session's newest few items, and the head of the log from before they were read."""
    return await session._last_items()  # noqa: SLF001  # It is no part of a session's public interface.


class RunOrigin(Struct, kw_only=True):
    """`stored` is the run's session, if that writes to the conversation itself."""

    mem: Memory | None
    conversation: str | None = None
    user: str | None = None
    stored: StoredSession | None = None


async def origin_of(graphs: list[AgentGraph], context: RunContextWrapper[Any], options: Mapping[str, Any]) -> RunOrigin:
    """The conversation is the session's, the server's or the traces' group, which is the SDK's own order."""
    session = options.get("session")
    stored = stored_within(session)
    mem = graphs[0].mem if graphs else stored.mem if stored else None
    find_user = next((each.user for each in graphs if each.user), lambda given: field_of(given, "user_id"))
    user = (stored and stored.user) or as_name(find_user(context.context), "user")
    if stored and mem and _log_id(stored.mem) == _log_id(mem):
        return RunOrigin(mem=mem, conversation=stored.session_id, user=user, stored=stored)
    named = next((each.conversation(context.context) for each in graphs if each.conversation), None)
    named = named or (session is not None and await _id_of(session, context)) or options.get("conversation_id")
    named = named or field_of(options.get("run_config"), "group_id")
    return RunOrigin(mem=mem, conversation=as_name(named, "conversation"), user=user)


def field_of(owner: object, name: str) -> object:
    return owner.get(name) if isinstance(owner, Mapping) else getattr(owner, name, None)


def stored_within(session: object, levels: int = _MOST_LEVELS) -> StoredSession | None:
    """The `DeedlogSession` that a session is or wraps, as the SDK's compaction and encryption do."""
    if isinstance(session, StoredSession):
        return session
    inner = (each for each in attributes_of(session).values() if hasattr(type(each), "add_items")) if levels else ()
    return next(filter(None, (stored_within(each, levels - 1) for each in inner)), None)


async def _id_of(session: Any, context: RunContextWrapper[Any]) -> object:
    try:
        return getattr(session, "session_id", None)
    except ValueError:  # A session on the model's server gets its id with its first read.
        await sdk_internals.call_session(session, session.get_items, context, 1)
        return session.session_id


def as_name(found: object, what: str) -> str | None:
    has_text = type(found) is int or type(found).__str__ is not object.__str__  # As a UUID or a database's id has.
    if found is not None and not has_text:
        raise InvalidInput(
            f"The run's {what} must be a string or an id, not {type(found).__name__}. Nothing was done; "
            f"give protect a function that finds it in the context, as `{what}=`."
        )
    return None if found in (None, "") else str(found)


def _log_id(mem: Memory) -> bytes:
    return runtime_of(mem).reader.log.identity.log_id
