"""What a user may see beyond their own events: shared conversations, and effects.

A conversation's owner can let other users, its guests, read it or also write to it. An effect's key can pass to another
user once its request is denied or has expired, so an effect's state may hold parts that are not its present user's.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Unpack

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.limits import check_name
from deedlog.events.log_events import ConversationShared
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EFFECTS, Approval, EffectState
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.replay import paging, streams
from deedlog.replay.paging import Page, Paging
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer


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
    """Set or, with None, end a guest's access. With a key, a late retry cannot bring back access that has ended."""
    body = ConversationShared(
        conversation=conversation, user=check_name(guest, "user"), access=access, by=by, names_authors=True
    )

    def decide(transaction: Transaction) -> None:
        check_owner()  # On each try: after an erasure the name may be another user's, who has shared nothing.
        if key is not None or streams.guests(reader, conversation).get(guest) != access:
            transaction.append([body], key=key)

    writer.transact(decide)


def is_event_of_user(reader: Reader, seq: int, user: str | None) -> bool:
    """Whether the event is this user's. Without a user, it is always true."""
    return user is None or ((entry := reader.entry(seq)) is not None and codec.decode(entry).body.user == user)


def visible_part(reader: Reader, state: EffectState, user: str | None) -> EffectState:
    """An effect's state without the approvals and attempts of the key's earlier users."""
    # A key changes hands only along with its arguments.
    if user is None or all(each.digest == state.digest for each in state.approvals):
        return state
    return replace(
        state,
        approvals=tuple(each for each in state.approvals if is_event_of_user(reader, each.seq, user)),
        attempts=tuple(each for each in state.attempts if is_event_of_user(reader, each.seq, user)),
    )


def page_effects(mem: Memory, statuses: Sequence[str], user: str | None, **where: Unpack[Paging]) -> Page[EffectState]:
    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, EffectState]]:
        return ((state.seqs[0], state) for state in _rows(mem, statuses, user, past, backward, wanted))

    return paging.page(runtime_of(mem).reader, ["effects", sorted(statuses), user], walk, **where)


def page_waiting_approvals(mem: Memory, user: str | None, **where: Unpack[Paging]) -> Page[Approval]:
    reader = runtime_of(mem).reader

    def is_waiting(state: EffectState, approval: Approval) -> bool:
        may_lapse = approval.expires_at is not None and reader.is_live
        return (state.standing_of(approval, reader.now()) if may_lapse else approval.status) == "waiting"

    def walk(past: int | None, backward: bool, wanted: int) -> Iterator[tuple[int, Approval]]:
        for state in _rows(mem, ["awaiting_approval"], user, past, backward, wanted):
            yield from ((state.seqs[0], each) for each in state.approvals if is_waiting(state, each))

    return paging.page(reader, ["approvals", user], walk, **where)


def _rows(
    mem: Memory, statuses: Sequence[str], user: str | None, past: int | None, backward: bool, wanted: int
) -> Iterator[EffectState]:
    rows = runtime_of(mem).views.items(
        EXECUTION_VIEW, EFFECTS, statuses, past_seq=past, backward=backward, first_page=wanted
    )
    return (visible_part(runtime_of(mem).reader, state, user) for _, state in rows if user in (None, state.user))
