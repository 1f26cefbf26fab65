"""What a user may see or write beyond their own: effects and shared conversations."""

from collections.abc import Callable

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.limits import check_name
from deedlog.events.log_events import ConversationShared
from deedlog.projections.effect_state import EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Writer, retrying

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
