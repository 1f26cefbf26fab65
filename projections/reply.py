"""A reply that is saved in chunks as it arrives. Its newest event alone says how it stands."""

from datetime import datetime

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.bodies import ReplyBody, ReplyEnded, ReplyProgressed
from deedlog.events.event import Event
from deedlog.projections.projection import Table


class ReplyState(Struct, frozen=True, kw_only=True):
    """`text` is filled in only when one reply is read by itself."""

    conversation: str
    id: str
    user: str | None
    status: str  # "streaming", "completed", "cancelled" or "abandoned"
    chunks: int
    last_seq: int
    alive_until: datetime | None = None
    message_seq: int | None = None
    reason: str | None = None
    text: str | None = None

    def by_the_clock(self, now: datetime) -> "ReplyState":
        """A writer that has died records nothing, so its silence is what marks the reply."""
        is_silent = self.alive_until is not None and now >= self.alive_until
        return replace(self, status="abandoned") if is_silent else self


def state_after(event: Event) -> ReplyState:
    if not isinstance(body := event.body, ReplyBody):
        raise TypeError(f"{event.type} does not belong to a reply")
    state = ReplyState(
        conversation=body.conversation,
        id=body.reply,
        user=body.user,
        status="streaming",
        chunks=body.chunks,
        last_seq=event.seq,
    )
    if isinstance(body, ReplyEnded):
        # The message is written just before the end, in the same batch.
        message_seq = event.seq - 1 if body.status == "completed" else None
        return replace(state, status=body.status, reason=body.reason, message_seq=message_seq)
    return replace(state, alive_until=body.alive_until) if isinstance(body, ReplyProgressed) else state


def _keys(event: Event) -> tuple[str, ...]:
    return (event.body.address,) if isinstance(event.body, ReplyBody) else ()


REPLIES = Table(
    "replies", ReplyState, _keys, lambda _, event: state_after(event), lambda state: state.status, about=ReplyBody
)
