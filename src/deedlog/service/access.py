"""What a user may see beyond their own events: shared conversations, and effects.

A conversation's owner can let other users, its guests, read it or also write to it. An effect's key can pass to another
user once its request is denied or has expired, so an effect's state may hold parts that are not its present user's.
"""

from collections.abc import Callable
from itertools import islice, takewhile

from msgspec.structs import replace

from deedlog.events import codec
from deedlog.events.limits import check_name
from deedlog.events.log_events import ConversationShared, TokenBody
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.effect_state import EffectState
from deedlog.replay import streams
from deedlog.replay.reader import Reader
from deedlog.storage.writer import Transaction, Writer

USERS_TYPES = sorted(name for name, kind in codec.BODY_TYPES.items() if not issubclass(kind, TokenBody))
_ERASURES_READ = 100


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


def newest_known_to(mem: Memory, user: str) -> int:
    """The newest event that changed what a user can read: their own, one in a shared conversation, or an erasure."""
    reader = runtime_of(mem).reader
    newest = [event.seq for event in mem.events(user=user, types=USERS_TYPES, last=1)]
    shares = {getattr(event.body, "conversation", "") for event in mem.events(user=user, types=ConversationShared.TYPE)}
    for name in filter(lambda name: user in streams.guests(reader, name), shares):
        newest += (
            each.seq for each in islice(reader.stream_newest_first(reader.stream_id("conversation", name), 1), 1)
        )
    known = max(newest, default=0)
    # A summary is refused unless its `read_at`, which is this head, lies past the erasure of a message that it covers.
    later = takewhile(lambda event: event.seq > known, reader.stream_newest_first(reader.erased_stream, 4))
    for erasure in islice(later, _ERASURES_READ):
        entries = (reader.envelope(first) for first, _ in getattr(erasure.body, "ranges", [])[:1])
        kept = (event for entry in entries if entry for event in islice(reader.stream(entry.stream, first_page=8), 8))
        if any(event.body.user == user for event in kept):
            return erasure.seq
    return known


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
