"""The bodies of events about the log itself: erasures, archives, holds, rollbacks, tokens and sharing.

They are history too, so that an auditor can see what was erased, and who was allowed to approve at any time. Type names
and fields are part of the stored format.
"""

from datetime import datetime

from deedlog.events import retention
from deedlog.events.bodies import Body, Removed
from deedlog.events.ranges import Pairs

# The name of each stream here. There is one of each kind in a log.
WHOLE_LOG = "all"
# It ends the scope of an erasure that keeps effects and their approvals.
KEEPING_EFFECTS = "content"


class LogBody(Body, frozen=True, kw_only=True):
    """The base of the events whose stream there is only one of in a log."""

    @property
    def log(self) -> str:
        return WHOLE_LOG


class ErasureBody(LogBody, frozen=True, kw_only=True):
    """The base of the events of one erasure. `erasure` is its id."""

    STREAM = ("erasure", "log")
    erasure: str


class ErasureRequested(ErasureBody, frozen=True, kw_only=True):
    """Someone asked for a user, a conversation, one event or everything of some age to be forgotten.

    `subject` is a keyed digest of the name that is forgotten, the digest of the one body, or the cutoff time. `event`
    is where that one body is.

    An erasure that is applied again spares what was recorded after `until`, when it was first asked for.
    """

    TYPE = "erasure.requested"
    RETENTION = retention.OF_LOG
    MASKED = ("reason",)
    scope: str
    subject: str
    event: int | None = None
    until: datetime | None = None
    by: str | None = None
    reason: str | None = None


class ErasureApplied(ErasureBody, frozen=True, kw_only=True):
    """The bodies in `ranges` were removed, in the same commit as this event.

    Its stream's version counts the removals, so an append that expects that version fails if anything was erased
    meanwhile. `guest_in` gives the first event of each conversation where the user could write as a guest without being
    named. `kept` has the effects that were kept, and that are a user's without naming the user: for each, that user as
    the `subject` of a request would have it, and its first event. `unfinished` has the first event of each effect that
    goes before it has ended. `later` are the bodies that the erasure's next commits will remove.
    """

    TYPE = "erasure.applied"
    RETENTION = retention.OF_LOG
    STREAM = ("erased", "log")
    ranges: Pairs
    guest_in: tuple[int, ...] = ()
    kept: tuple[tuple[str, int], ...] = ()
    unfinished: tuple[int, ...] = ()
    later: tuple[tuple[int, int], ...] = ()


class ErasureCompleted(ErasureBody, frozen=True, kw_only=True):
    """An erasure has cleared the files, views, archives and backups, apart from those in `beyond_reach`."""

    TYPE = "erasure.completed"
    RETENTION = retention.OF_LOG
    beyond_reach: list[str]


class StreamErased(Removed, frozen=True, kw_only=True):
    """Closes the stream of an erased run, effect or reply, so that its writers stop and its key is not used again.

    `outcome` is how an attempt that was still running ended afterwards.
    """

    TYPE = "stream.erased"
    RETENTION = retention.OF_LOG
    outcome: str | None = None


class ArchiveBody(LogBody, frozen=True, kw_only=True):
    """The base of the events about archives."""

    STREAM = ("archive", "log")


class ArchiveObjectBody(ArchiveBody, frozen=True, kw_only=True):
    """The base of the events about one archive object: `name` at the archive `target`."""

    target: str
    name: str


class ArchiveRequested(ArchiveObjectBody, frozen=True, kw_only=True):
    """A process claimed an archive object until `lease_until`, to write it or `to_drop` it."""

    TYPE = "archive.requested"
    RETENTION = retention.OF_LOG
    ranges: Pairs
    lease_until: datetime
    presence: str | None = None
    to_drop: bool = False


class ArchiveConfirmed(ArchiveObjectBody, frozen=True, kw_only=True):
    """An archive object was read back, and held each of the bodies in `ranges`."""

    TYPE = "archive.confirmed"
    RETENTION = retention.OF_LOG
    ranges: Pairs


class ArchiveFailed(ArchiveObjectBody, frozen=True, kw_only=True):
    """An archive object could not be written or read back."""

    TYPE = "archive.failed"
    RETENTION = retention.OF_LOG
    MASKED = ("error",)
    error: str


class ArchiveDropped(ArchiveObjectBody, frozen=True, kw_only=True):
    """An archive object was deleted, and found to be gone."""

    TYPE = "archive.dropped"
    RETENTION = retention.OF_LOG


class BodiesPurged(ArchiveBody, frozen=True, kw_only=True):
    """Archived bodies were removed from the log, in the same commit as this event."""

    TYPE = "archive.purged"
    RETENTION = retention.OF_LOG
    ranges: Pairs


class BodiesReturned(ArchiveBody, frozen=True, kw_only=True):
    """Purged bodies were put back into the log, in the same commit as this event."""

    TYPE = "archive.returned"
    RETENTION = retention.OF_LOG
    ranges: Pairs


class HoldBody(LogBody, frozen=True, kw_only=True):
    """The base of the events about legal holds."""

    STREAM = ("hold", "log")
    conversation: str
    by: str
    reason: str | None = None


class HoldPlaced(HoldBody, frozen=True, kw_only=True):
    """A conversation must not be purged or erased from now on."""

    TYPE = "hold.placed"
    RETENTION = retention.OF_USER
    MASKED = ("reason",)


class HoldLifted(HoldBody, frozen=True, kw_only=True):
    """A conversation may be purged or erased again."""

    TYPE = "hold.lifted"
    RETENTION = retention.OF_USER
    MASKED = ("reason",)


class RecoveryBody(LogBody, frozen=True, kw_only=True):
    """The base of the events about rollbacks and witnesses."""

    STREAM = ("recovery", "log")


class RolledBack(RecoveryBody, frozen=True, kw_only=True):
    """The base of the events that begin an epoch, because the store has gone back in time.

    The events that once followed the one before it are lost. `lost_seq` is the furthest that they are known to have
    got, and nothing from before `lost_after` is lost. `witness` is the id of a witness that saw all of the lost effects
    start.
    """

    lost_seq: int | None = None
    lost_after: datetime | None = None
    witness: str | None = None


class StoreRestored(RolledBack, frozen=True, kw_only=True):
    """The log was restored from a backup or a topic."""

    TYPE = "store.restored"
    RETENTION = retention.OF_LOG
    source: str
    manifest: str
    backup_time: datetime
    restore_point: str | None = None
    knows_erasures: bool
    lost_attempts: tuple[str, ...] = ()  # The streams of effects that are known to have begun in the lost part.
    lost_denials: tuple[str, ...] = ()  # The ids of the denials that are known to have been made in it.


class RollbackNoticed(RolledBack, frozen=True, kw_only=True):
    """deedlog found that the store had been put back without its help.

    `instance` is set if the database server says that it has been recovered, failed over or reloaded.
    """

    TYPE = "rollback.noticed"
    RETENTION = retention.OF_LOG
    seen_by: str
    instance: str | None = None


class RollbackReleased(RecoveryBody, frozen=True, kw_only=True):
    """A person let every effect go ahead that no witness saw start."""

    TYPE = "rollback.released"
    RETENTION = retention.OF_LOG
    MASKED = ("reason",)
    by: str
    reason: str


class WitnessAttached(RecoveryBody, frozen=True, kw_only=True):
    """From now on no effect runs without this witness."""

    TYPE = "witness.attached"
    RETENTION = retention.OF_LOG
    witness: str
    location: str


class WitnessRetired(RecoveryBody, frozen=True, kw_only=True):
    """Effects may run without the attached witness again."""

    TYPE = "witness.retired"
    RETENTION = retention.OF_LOG
    MASKED = ("reason",)
    by: str
    reason: str


class TokenBody(LogBody, frozen=True, kw_only=True):
    """The base of the events about the service's tokens. Forgetting `user`, to whom a token is bound, erases it."""

    STREAM = ("tokens", "log")
    token: str


class TokenIssued(TokenBody, frozen=True, kw_only=True):
    """A token was made. The log holds only its digest."""

    TYPE = "token.issued"
    RETENTION = retention.OF_USER
    name: str
    role: str
    digest: str
    expires_at: datetime | None = None
    by: str


class TokenRevoked(TokenBody, frozen=True, kw_only=True):
    """A token was revoked for good."""

    TYPE = "token.revoked"
    RETENTION = retention.OF_USER
    by: str


class TokenReinstated(TokenBody, frozen=True, kw_only=True):
    """A token that a restore had suspended may be used again."""

    TYPE = "token.reinstated"
    RETENTION = retention.OF_USER
    by: str


class ConsoleSessionBody(LogBody, frozen=True, kw_only=True):
    """The base of the events about sessions of the console. `digest` is the SHA-256 of a session's secret."""

    STREAM = ("sessions", "log")
    digest: str


class SessionStarted(ConsoleSessionBody, frozen=True, kw_only=True):
    """Someone signed in: with the `token` of this id, or as the `subject` of the OpenID Connect provider `issuer`."""

    TYPE = "session.started"
    RETENTION = retention.OF_USER
    expires_at: datetime
    token: str | None = None
    name: str | None = None
    role: str | None = None
    issuer: str | None = None
    subject: str | None = None


class SessionEnded(ConsoleSessionBody, frozen=True, kw_only=True):
    """Someone signed out, or `by` ended their session."""

    TYPE = "session.ended"
    RETENTION = retention.OF_USER
    by: str | None = None


class ConversationShared(Body, frozen=True, kw_only=True):
    """A conversation was shared with the guest `user`. Without `access`, the sharing ended.

    Only with `names_authors` do the events that the guest goes on to write name the guest.
    """

    TYPE = "sharing.changed"
    RETENTION = retention.OF_USER
    STREAM = ("sharing", "conversation")
    conversation: str
    access: str | None = None
    by: str
    names_authors: bool = False
