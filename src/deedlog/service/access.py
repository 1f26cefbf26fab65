"""X"""

from collections.abc import Callable, Iterator, Sequence
from typing import Unpack

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.limits import check_name
from deedlog.events.log_events import ConversationShared
from deedlog.memory.memory import Memory
from deedlog.projections.effect_state import EFFECTS, Approval, EffectState
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import paging, streams
from deedlog.replay.paging import Page, Paging
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer, retrying

# --- What a user may see or write beyond their own: effects and shared conversations.

# --- The guests of a conversation, and whether each may read it or also write to it.


def set_access(
    reader: Reader,
    writer: Writer,
    conversation: str,
    guest: str,
    access: str | None,
    by: str,
    key: str | None,
    check_owner: Callable[[], object],
) -> None:
    """With a key, a late retry cannot bring back what has been taken away since."""
    body = ConversationShared(
        conversation=conversation, user=check_name(guest, "user"), access=access, by=by, names_authors=True
    )

    def once() -> None:
        # After an erasure the name may become another user's, who has shared nothing.
        unerased = {reader.erased_stream: reader.erasures()}
        check_owner()
        if key is not None or streams.guests(reader, conversation).get(guest) != access:
            writer.append([body], key=key, expected=unerased)
        else:
            writer.confirm()

    retrying(once)


# --- What a user may see of an effect. Once its request is denied or has expired, a key can pass to another user.


def is_event_of_user(reader: Reader, seq: int, user: str | None) -> bool:
    """Without a user, everything is."""
    return user is None or ((entry := reader.entry(seq)) is not None and codec.decode(entry).body.user == user)


def visible_part(reader: Reader, state: EffectState, user: str | None) -> EffectState:
    # A key changes hands only along with its arguments.
    if user is None or all(each.digest == state.digest for each in state.approvals):
        return state
    return replace(
        state,
        approvals=tuple(each for each in state.approvals if is_event_of_user(reader, each.seq, user)),
        attempts=tuple(each for each in state.attempts if is_event_of_user(reader, each.seq, user)),
    )


# --- Pages of effects and approvals, for the API and the console alike.


def page_effects(mem: Memory, statuses: Sequence[str], user: str | None, **where: Unpack[Paging]) -> Page[EffectState]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, EffectState]]:
        return ((state.seqs[0], state) for state in _rows(mem, statuses, user, past, backward, wanted))

    return paging.page(mem._runtime.reader, ["effects", sorted(statuses), user], walk, **where)


def page_waiting_approvals(mem: Memory, user: str | None, **where: Unpack[Paging]) -> Page[Approval]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Approval]]:
        for state in _rows(mem, ["awaiting_approval"], user, past, backward, wanted):
            yield from ((state.seqs[0], each) for each in mem._approvals_of(state) if each.status == "waiting")

    return paging.page(mem._runtime.reader, ["approvals", user], walk, **where)


def _rows(
    mem: Memory, statuses: Sequence[str], user: str | None, past: int | None, backward: bool, wanted: int
) -> Iterator[EffectState]:
    rows = mem._runtime.views.items(
        EXECUTION_VIEW, EFFECTS, statuses, past_seq=past, backward=backward, first_page=wanted
    )
    return (visible_part(mem._runtime.reader, state, user) for _, state in rows if user in (None, state.user))
