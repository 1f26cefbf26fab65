"""Guards: the safety checks that are counted each time they stop something.

The counts tell a system in which nothing went wrong from one whose checks were never put to the test.
"""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from deedlog.events.clock import from_us
from deedlog.events.errors import CorruptLog

# A backup only reads a store, so it may mark one that is still in format 1. There such a name must be an identifier.
BACKUP_MARK = "backup_"


class Guard(StrEnum):
    """The names of the guards."""

    DUPLICATE_ABSORBED = "duplicate_absorbed"
    KEY_CONFLICT_REFUSED = "key_conflict_refused"
    STEP_REUSED = "step_reused"
    EFFECT_REUSED = "effect_reused"
    EFFECT_FOUND = "effect_found_at_provider"
    WIDER_USE_REFUSED = "wider_use_refused"
    DENIAL_UPHELD = "denial_upheld"
    BLIND_RETRY_REFUSED = "blind_retry_refused"
    VIEW_REPAIRED = "view_repaired"
    ROLLBACK_NOTICED = "rollback_noticed"
    EFFECT_HELD = "effect_held"
    ARCHIVE_REFUSED = "archive_refused"
    CAP_UPHELD = "cap_upheld"
    PAUSE_UPHELD = "pause_upheld"


class GuardCount(Struct, frozen=True):
    """How often a guard has fired. `last_seq` is the event that it last protected.

    Counts are kept beside the log, outside the chain. The guards fire when:

    - `duplicate_absorbed`: an append, import or decision is repeated.
    - `key_conflict_refused`: a key comes with other content.
    - `step_reused`, `effect_reused`: a recorded result is returned.
    - `effect_found_at_provider`: a receipt shows what the log did not know.
    - `wider_use_refused`: a key or its approval is tried with other arguments.
    - `denial_upheld`: denied arguments are tried again.
    - `blind_retry_refused`: an attempt with an unknown outcome is not repeated.
    - `view_repaired`: a view or mirror is mended.
    - `rollback_noticed`: a witness, the server or the stored views show a rollback.
    - `effect_held`: an effect is kept from running after a rollback.
    - `archive_refused`: an archive's copy is not accepted.
    - `cap_upheld`, `pause_upheld`: a call would pass a cap, or meets the stop switch.
    """

    guard: str
    count: int
    last_seq: int | None = None
    last_time: datetime | None = None


def stored_count(guard: str, count: int, last_seq: int, last_time_us: int) -> GuardCount:
    """A guard's count, from the row that a store keeps of it."""
    try:
        return GuardCount(str(guard), int(count), int(last_seq), from_us(last_time_us))
    except (TypeError, ValueError, OverflowError):
        raise CorruptLog(
            f"The count of the guard {guard!r:.60} is damaged. Delete its row; no event is affected."
        ) from None


def is_mark(name: str) -> bool:
    """Whether a row among the counts is no guard, but a note such as `relay:TOPIC` or `backup_FOLDER`."""
    return ":" in name or name.startswith(BACKUP_MARK)
