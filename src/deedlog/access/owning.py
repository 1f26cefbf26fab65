"""What a user may see of an effect. Once its request is denied or has expired, a key can pass to another user."""

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.projections.effect import EffectState
from deedlog.replay.reader import Reader


def is_users(reader: Reader, seq: int, user: str | None) -> bool:
    """Without a user, everything is."""
    return user is None or ((entry := reader.entry(seq)) is not None and codec.decode(entry).body.user == user)


def own_part(reader: Reader, state: EffectState, user: str | None) -> EffectState:
    # A key changes hands only along with its arguments.
    if user is None or all(each.digest == state.digest for each in state.approvals):
        return state
    return replace(
        state,
        approvals=tuple(each for each in state.approvals if is_users(reader, each.seq, user)),
        attempts=tuple(each for each in state.attempts if is_users(reader, each.seq, user)),
    )
