"""Events about the log itself: erasures, archives, rollbacks and who may use the service."""

from datetime import datetime

from deedlog.events.bodies import Body, Removed
from deedlog.events.ranges import Pairs

# --- Events about the log itself: erasures, archives and rollbacks. Part of the stored format.
#
# Only holds name a conversation. The rest carry no content, and are never archived or erased.

# The name of each stream here. There is one of each kind in a log.
WHOLE_LOG = "all"


class LogBody(Body, frozen=True, kw_only=True):
    @property
    def log(self) -> str:
        return WHOLE_LOG


class ErasureBody(LogBody, frozen=True, kw_only=True):
    STREAM = ("erasure", "log")
    erasure: str


class ErasureRequested(ErasureBody, frozen=True, kw_only=True):
    """`subject` is a keyed digest of the name that is forgotten, or the digest of the one body.

    An erasure that is applied again spares what was recorded after `until`, when it was first asked for.
    """

    TYPE = "erasure.requested"
    MASKED = ("reason",)
    scope: str
    subject: str
    until: datetime | None = None
    by: str | None = None
    reason: str | None = None


class ErasureApplied(ErasureBody, frozen=True, kw_only=True):
    """Commits together with the removal of these bodies. Its stream's version counts the removals.

    `guest_in` gives the first event of each conversation where the user could write as a guest, unnamed.
    """

    TYPE = "erasure.applied"
    STREAM = ("erased", "log")
    ranges: Pairs
    guest_in: tuple[int, ...] = ()


class ErasureCompleted(ErasureBody, frozen=True, kw_only=True):
    TYPE = "erasure.completed"
    beyond_reach: list[str]


class StreamErased(Removed, frozen=True, kw_only=True):
    """Fences off the writers of an erased run, effect or reply. `outcome` is how an attempt ended afterwards."""

    TYPE = "stream.erased"
    outcome: str | None = None


class ArchiveBody(LogBody, frozen=True, kw_only=True):
    STREAM = ("archive", "log")


class CopyBody(ArchiveBody, frozen=True, kw_only=True):
    """About the object `name` at `target`."""

    target: str
    name: str


class ArchiveRequested(CopyBody, frozen=True, kw_only=True):
    """Claims the object, to write it or `to_drop` it."""

    TYPE = "archive.requested"
    ranges: Pairs
    lease_until: datetime
    presence: str | None = None
    to_drop: bool = False


class ArchiveConfirmed(CopyBody, frozen=True, kw_only=True):
    """The object was read back, and held each of these bodies."""

    TYPE = "archive.confirmed"
    ranges: Pairs


class ArchiveFailed(CopyBody, frozen=True, kw_only=True):
    TYPE = "archive.failed"
    MASKED = ("error",)
    error: str


class ArchiveDropped(CopyBody, frozen=True, kw_only=True):
    """The object was deleted, and found to be gone."""

    TYPE = "archive.dropped"


class BodiesPurged(ArchiveBody, frozen=True, kw_only=True):
    TYPE = "archive.purged"
    ranges: Pairs


class BodiesReturned(ArchiveBody, frozen=True, kw_only=True):
    TYPE = "archive.returned"
    ranges: Pairs


class HoldBody(LogBody, frozen=True, kw_only=True):
    STREAM = ("hold", "log")
    conversation: str
    by: str
    reason: str | None = None


class HoldPlaced(HoldBody, frozen=True, kw_only=True):
    TYPE = "hold.placed"
    MASKED = ("reason",)


class HoldLifted(HoldBody, frozen=True, kw_only=True):
    TYPE = "hold.lifted"
    MASKED = ("reason",)


class RecoveryBody(LogBody, frozen=True, kw_only=True):
    STREAM = ("recovery", "log")


class RolledBack(RecoveryBody, frozen=True, kw_only=True):
    """The first event of an epoch. What followed the event before it, in another history, is lost.

    `lost_seq` is the furthest that history is known to have got, and nothing from before `lost_after`
    is lost. `witness` is the id of a witness that had seen all of its effects start.
    """

    lost_seq: int | None = None
    lost_after: datetime | None = None
    witness: str | None = None


class StoreRestored(RolledBack, frozen=True, kw_only=True):
    TYPE = "store.restored"
    source: str
    manifest: str
    backup_time: datetime
    restore_point: str | None = None
    knows_erasures: bool
    lost_attempts: tuple[str, ...] = ()  # The streams of effects that are known to have begun in the lost part.
    lost_denials: tuple[str, ...] = ()  # The ids of the denials that are known to have been made in it.


class RollbackNoticed(RolledBack, frozen=True, kw_only=True):
    """`instance` is set if the database server says that it has been recovered, failed over or reloaded."""

    TYPE = "rollback.noticed"
    seen_by: str
    instance: str | None = None


class RollbackReleased(RecoveryBody, frozen=True, kw_only=True):
    """A person vouches for every effect that no witness saw start."""

    TYPE = "rollback.released"
    MASKED = ("reason",)
    by: str
    reason: str


class WitnessAttached(RecoveryBody, frozen=True, kw_only=True):
    TYPE = "witness.attached"
    witness: str
    location: str


class WitnessRetired(RecoveryBody, frozen=True, kw_only=True):
    TYPE = "witness.retired"
    MASKED = ("reason",)
    by: str
    reason: str


# --- Who may use the service. These are history too: an auditor can see who was allowed to approve, and when.


class TokenBody(LogBody, frozen=True, kw_only=True):
    """`user` is the one that the token is bound to, so forgetting the user takes the token along."""

    STREAM = ("tokens", "log")
    token: str


class TokenIssued(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.issued"
    name: str
    role: str
    digest: str
    expires_at: datetime | None = None
    by: str


class TokenRevoked(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.revoked"
    by: str


class TokenReinstated(TokenBody, frozen=True, kw_only=True):
    TYPE = "token.reinstated"
    by: str


class ConversationShared(Body, frozen=True, kw_only=True):
    """`user` is the guest. Without `access`, it ends the sharing.

    Only with `names_authors` do the events that the guest goes on to write say so.
    """

    TYPE = "sharing.changed"
    STREAM = ("sharing", "conversation")
    conversation: str
    access: str | None = None
    by: str
    names_authors: bool = False
