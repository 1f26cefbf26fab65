"""The plan of a pass that goes on from an earlier one: which share of the rest it checks, and where listings start.

Drift that makes no event is found by rotation. Each pass takes the next stretch of the log, and checks again whatever
the events there are about. A listing cannot be asked for one old stretch, so it is read whole when a round has ended.
"""

from datetime import datetime, timedelta

from msgspec.structs import replace

from deedlog.events.clock import UNIX_EPOCH
from deedlog.events.effect_events import EffectRequested
from deedlog.events.provider import Provider
from deedlog.reconciler.provider_query import CLOCK_SKEW, ProviderQuery
from deedlog.reconciler.saved_passes import ListingPosition, Rotation, SavedPass
from deedlog.replay.entries import entries_between
from deedlog.replay.reader import Reader

# A share ends at whichever comes first. Effects count apart, because each may cost a request to a provider.
SHARE_EVENTS = 5000
SHARE_EFFECTS = 300
# With a lookup, a whole listing is needed only for receipts under unknown keys that were listed too late.
_BETWEEN_WHOLE_LISTINGS = timedelta(days=1)


def share_end(reader: Reader, after: int, until: int, shares: int = 1) -> int:
    """Where the stretch that follows `after` ends."""
    end, effects = min(after + SHARE_EVENTS * shares, until), 0
    for entry in entries_between(reader.bare, after, end):
        effects += entry.type == EffectRequested.TYPE
        if effects > SHARE_EFFECTS * shares:
            return entry.seq - 1
    return end


def is_small(reader: Reader, head: int) -> bool:
    """Whether one share covers the whole log."""
    return head <= SHARE_EVENTS and share_end(reader, 0, head) == head


def next_share(reader: Reader, last: SavedPass, head: int, now: datetime) -> tuple[int, Rotation]:
    """Where this pass's share starts, and the rotation as it is after that share."""
    rotation = last.rotation or Rotation(began=now, until=head)
    if last.is_backlogged:
        return rotation.after, rotation
    # A log that grows quickly gets larger shares, or its rounds would take ever longer.
    shares = 1 + (head - last.head.seq) // SHARE_EVENTS
    return rotation.after, replace(rotation, after=share_end(reader, rotation.after, rotation.until, shares))


def listing_start(provider: Provider, last: SavedPass, now: datetime, *, repairs: bool) -> datetime | None:
    """The time to hand to a provider's listing, or None if it is to be read whole."""
    if (position := last.listings.get(provider.name)) is None:
        return None
    is_rested = provider.lookup is None or now - position.whole_at >= _BETWEEN_WHOLE_LISTINGS
    since = position.repair_since if repairs else position.since
    return None if since == UNIX_EPOCH or (position.whole_at < last.round_ended and is_rested) else since


def listing_position(
    query: ProviderQuery, provider: Provider, before: ListingPosition | None, *, is_needed: bool, has_unrecorded: bool
) -> ListingPosition:
    """Where a listing that has just been read goes on.

    With `is_needed`, it has shown an open finding that nothing else would show again, so it stays where it was.
    """
    start = query.since or UNIX_EPOCH
    overlap = min(provider.settle, query.listed_at - UNIX_EPOCH - CLOCK_SKEW) + CLOCK_SKEW
    since = start if is_needed else query.listed_at - overlap
    repair_since = start if has_unrecorded else since
    if before and before.repair_since < start:
        repair_since = before.repair_since
    whole_at = before.whole_at if before and query.since else query.listed_at
    return ListingPosition(since=since, repair_since=min(repair_since, since), whole_at=whole_at)
