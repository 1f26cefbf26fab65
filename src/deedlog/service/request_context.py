"""The caller of one request: its token, and the only way from a token to data.

A token that is bound to a user gets the same response for another user's data as for data that is not there.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Literal

from deedlog.events import codec
from deedlog.events.codec import Event
from deedlog.events.conversation_events import owner_of
from deedlog.events.envelope import Head
from deedlog.events.errors import InvalidInput, NotFound, WrongUser
from deedlog.memory.conversation_handle import Conversation, conversation_writer_of
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.replay import streams
from deedlog.replay.event_filters import matching_types
from deedlog.service import access
from deedlog.service.problems import Forbidden, NotAuthenticated
from deedlog.service.tenants import Tenant
from deedlog.service.tokens import Token, TokenCache

# To "begin" is to write, where the conversation need not be there yet. To "own" rules guests out.
Need = Literal["read", "write", "begin", "own"]
UNKNOWN_TOKEN = "That token is not known here. Make one with `deedlog token create`."
_WHY_NOT = {
    "revoked": "That token has been revoked.",
    "expired": "That token has expired. Make a new one with `deedlog token create`.",
    "suspended": "The store was rolled back, so its tokens are suspended. See `deedlog token reinstate`.",
}


def active_token(tenant: Tenant, token_cache: TokenCache, digest: str) -> Token:
    if (token := token_cache.tokens.get(digest)) is None:
        raise NotAuthenticated(UNKNOWN_TOKEN)
    clock = tenant.settings.clock
    if (status := token_cache.status(token, clock() if clock else datetime.now(UTC))) != "active":
        raise NotAuthenticated(_WHY_NOT[status])
    return token


class RequestContext:
    """Who sent a request. Handlers get conversations, runs, effects and events through it, with access checked."""

    def __init__(self, tenant: Tenant, token_cache: TokenCache, digest: str) -> None:
        self.tenant, self.mem, self.token_cache, self.digest = tenant, tenant.mem, token_cache, digest
        self.runtime = tenant.runtime
        self.token = active_token(tenant, token_cache, digest)
        self.user = self.token.user
        self.named_user: str | None = None  # From `?user=`: whose the conversation or run is said to be.
        self.has_feed = False

    def renew(self) -> None:
        """Read the tokens again, and raise if the caller's is no longer active."""
        self.token_cache = self.tenant.token_store.read()
        active_token(self.tenant, self.token_cache, self.digest)

    def as_user(self, named_user: str | None) -> str | None:
        """The user to act as: the token's own, or else the one that the request names."""
        if named_user is None:
            named_user = self.named_user
        elif self.named_user not in (None, named_user):
            raise InvalidInput("The address names one user, and the body another. Nothing was read or written.")
        if self.user is not None and named_user not in (None, self.user):
            raise Forbidden("This token is bound to another user. Nothing was read or written.")
        return self.user or named_user

    def sees(self, user: str | None) -> bool:
        """Whether the caller may see this user's data."""
        return self.user is None or self.user == user

    def check_may_repair(self) -> None:
        if self.token.role != "admin":
            raise Forbidden("A repair writes to the log, and takes the role admin. Nothing was done.")

    def event_types(self, patterns: list[str] | None) -> list[str] | None:
        """The types to list. A token's issue is the operator's doing, and would tell its user how large the log was."""
        if self.user is None:
            return patterns
        if not (types := sorted(matching_types(patterns or ["*"]).intersection(access.USERS_TYPES))):
            raise Forbidden("Tokens concern the whole tenant, and this token is bound to one user. Nothing was read.")
        return types

    def head(self, at: int | datetime | None = None) -> Head:
        """The newest event, now or at an offset, that the caller may know of."""
        with self.mem.at(at if isinstance(at, datetime) else self.offset(at)) as mem:
            seq = mem.head if self.user is None else access.newest_known_to(mem, self.user)
            return self.runtime.reader.head_at(seq)

    def offset(self, at: int | None) -> int:
        """An offset to read at. To refuse one past the end would tell a user's token how large the log is."""
        if at is not None and self.user is None:
            return at
        return self.mem.head if at is None else min(at, self.mem.head)

    @contextmanager
    def at(self, offset: int | None) -> Iterator[Memory]:
        if offset is None:
            yield self.mem
        else:
            with self.mem.at(self.offset(offset)) as past:
                yield past

    def conversation(self, name: str, need: Need, mem: Memory | None = None, user: str | None = None) -> Conversation:
        """A handle, if the caller has the access needed. Access is judged by the present, also if `mem` is past."""
        user, first = self.as_user(user), self.runtime.conversation(name).lineage.first_own_event()
        if first is None and need != "begin":
            raise _not_there("conversation", name)
        owner, guest = owner_of(first.body) if first else None, None
        if first is not None and not self.sees(owner):
            access = streams.guests(self.runtime.reader, name).get(self.user or "")
            if access is None:
                raise _not_there("conversation", name)
            if need == "own" or (need != "read" and access != "write"):
                who = "its owner" if need == "own" else "its owner and those who may write"
                raise Forbidden(f"The conversation {name!r} is shared with you, but this call is for {who}.")
            user, guest = owner, self.user  # What a guest writes is the owner's too.
        if user is not None and owner not in (None, user):
            raise WrongUser(f"The conversation {name!r} belongs to another user. Nothing was read or written.")
        chat = (mem or self.mem).conversation(name, user=user)
        conversation_writer_of(chat).author = guest
        return chat

    def run(self, name: str, mem: Memory | None = None) -> Run:
        user = self.as_user(None)
        if (state := self.mem.run(name).state()) is None or not self.sees(state.user):
            raise _not_there("run", name)
        return (mem or self.mem).run(name, user=user)

    def run_to_write(self, name: str, conversation: str | None, user: str | None) -> Run:
        user = self.as_user(user)
        if self.user is not None:
            if self.mem.run(name).state() is not None:
                self.run(name)
            if conversation is not None and self.runtime.conversation(conversation).lineage.first_own_event():
                self.conversation(conversation, "own")
        return self.mem.run(name, conversation=conversation, user=user)

    def effect(self, key: str, mem: Memory | None = None) -> EffectState:
        if (state := self.mem.effect(key)) is None:
            raise _not_there("effect", key)
        self.own_effect(state)
        if (then := state if mem is None or mem is self.mem else mem.effect(key)) is None:
            raise _not_there("effect", key)
        return self.own_effect(then)

    def own_effect(self, state: EffectState) -> EffectState:
        if not self.sees(state.user):
            raise _not_there("effect", state.key)
        return access.visible_part(self.runtime.reader, state, self.user)

    def approval(self, name: str, mem: Memory | None = None) -> Approval:
        approval = (mem or self.mem).approval(name)
        if not access.is_event_of_user(self.runtime.reader, approval.seq, self.user):
            raise _not_there("approval", name)
        return approval

    def event(self, seq: int) -> Event:
        event = codec.decode(entry) if (entry := self.runtime.reader.entry(seq)) else None
        is_closed = event is not None and self.user is not None and event.type not in access.USERS_TYPES
        if event is None or is_closed or not (self.sees(event.body.user) or self._is_shared(event)):
            raise _not_there("event", seq)
        return event

    def _is_shared(self, event: Event) -> bool:
        name, reader = getattr(event.body, "conversation", None), self.runtime.reader
        is_said = name is not None and event.stream == reader.stream_id("conversation", name)
        return is_said and self.user in streams.guests(reader, str(name))


def _not_there(kind: str, name: object) -> NotFound:
    return NotFound(f"There is no {kind} {name!r:.200} that this token may use. Nothing was written.")
