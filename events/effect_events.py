"""The bodies of events about effects: requests, approvals, attempts, receipts and business records.

Type names and fields are part of the stored format, which docs/reference/format.md describes.
"""

from datetime import datetime
from typing import Any

from deedlog.events import retention
from deedlog.events.bodies import Body
from deedlog.events.effect_terms import ApprovalTerms, Money
from deedlog.events.provider import ReceiptStatus


class EffectBody(Body, frozen=True, kw_only=True):
    """The base of the events of one effect. `tool` is the effect's name, and `record` the business record that it
    changes.
    """

    STREAM = ("effect", "key")
    key: str
    provider: str
    tool: str | None = None
    record: str | None = None
    run: str | None = None
    conversation: str | None = None


class EffectRequested(EffectBody, frozen=True, kw_only=True):
    """A run asked for an effect with these arguments. `digest` covers the effect's name, key and arguments.

    `undo` names the effect that compensates this one, and `undoes` is the key of the one that this compensates.
    """

    TYPE = "effect.requested"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments",)
    arguments: dict[str, Any]
    digest: str
    needs_approval: bool
    money: Money | None = None
    undo: str | None = None
    undoes: str | None = None


class ApprovalRequested(EffectBody, frozen=True, kw_only=True):
    """People were asked to approve an effect with exactly these arguments.

    If the same call has been asked about before, the arguments keep the edits made then, and `original` has the values
    that those replaced. `lifts` names the caps that approving would lift, and `cause` says that in words. `by_run` is
    the run that asks, if that is not the one that first did.
    """

    TYPE = "approval.requested"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments", "original")
    arguments: dict[str, Any]
    digest: str
    expires_at: datetime | None = None
    rule: ApprovalTerms = ApprovalTerms()
    cause: str | None = None
    lifts: tuple[str, ...] = ()
    original: dict[str, Any] | None = None
    by_run: str | None = None


class ApprovalDecided(EffectBody, frozen=True, kw_only=True):
    """The base of a person's answers to a request for approval.

    `is_inline` says that the program which asked has passed the answer on, and goes on by itself, without a worker.
    """

    approval_id: str
    by: str
    reason: str | None = None
    is_inline: bool = False


class ApprovalEdited(ApprovalDecided, frozen=True, kw_only=True):
    """An approver changed these arguments. Whoever had approved the earlier ones has to approve again."""

    TYPE = "approval.edited"
    RETENTION = retention.OF_WORK
    MASKED = ("reason", "edits")
    edits: dict[str, Any]


class ApprovalEndorsed(ApprovalDecided, frozen=True, kw_only=True):
    """A person approved an effect that needs further approvers."""

    TYPE = "approval.endorsed"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)


class ApprovalRepeated(ApprovalDecided, frozen=True, kw_only=True):
    """A person's `action`, "approve", "deny" or "revoke", changed nothing, because that was decided already."""

    TYPE = "approval.repeated"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    action: str


class ApprovalGranted(ApprovalDecided, frozen=True, kw_only=True):
    """A person approved an effect, as the last of the approvers that it needs."""

    TYPE = "approval.granted"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)


class ApprovalDenied(ApprovalDecided, frozen=True, kw_only=True):
    """A person denied an effect, or revoked an approval that had not been used."""

    TYPE = "approval.denied"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)


class ApprovalExpired(EffectBody, frozen=True, kw_only=True):
    """An approval's lifetime ended before it was used."""

    TYPE = "approval.expired"
    RETENTION = retention.OF_WORK
    approval_id: str


class ApprovalWithdrawn(EffectBody, frozen=True, kw_only=True):
    """The run that asked for an approval no longer wants it."""

    TYPE = "approval.withdrawn"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    approval_id: str
    reason: str | None = None


class AttemptStarted(EffectBody, frozen=True, kw_only=True):
    """An effect's function is about to be called. `presence` names the lock that its caller holds meanwhile.

    `by_run` is the run that makes the attempt, if that is not the one that first asked. `origin` is a digest
    that names the model's call, if a model made it.
    """

    TYPE = "attempt.started"
    RETENTION = retention.OF_WORK
    attempt: int
    lease_until: datetime
    presence: str | None = None
    by_run: str | None = None
    origin: str | None = None


class AttemptSucceeded(EffectBody, frozen=True, kw_only=True):
    """An effect's function returned. With `is_pending`, the provider has taken it on and has yet to finish it."""

    TYPE = "attempt.succeeded"
    RETENTION = retention.OF_WORK
    MASKED = ("result",)
    SEALED = ("result",)
    attempt: int
    result: Any = None
    is_pending: bool = False


class AttemptFailed(EffectBody, frozen=True, kw_only=True):
    """An attempt certainly did nothing."""

    TYPE = "attempt.failed"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    attempt: int
    error: str


class AttemptUnknown(EffectBody, frozen=True, kw_only=True):
    """An attempt's caller has returned or died, and nobody knows what the provider did."""

    TYPE = "attempt.unknown"
    RETENTION = retention.OF_WORK
    MASKED = ("error",)
    attempt: int
    error: str


class ReceiptFound(EffectBody, frozen=True, kw_only=True):
    """A provider's own records show that it performed the effect, or that a receipt's status has changed.

    `by` is the person or program that reported it, if deedlog did not ask the provider itself.
    """

    TYPE = "receipt.found"
    RETENTION = retention.OF_WORK
    MASKED = ("arguments", "result")
    SEALED = ("result",)
    id: str
    arguments: dict[str, Any] | None = None
    result: Any = None
    status: ReceiptStatus = "succeeded"
    by: str | None = None


class EffectSettled(EffectBody, frozen=True, kw_only=True):
    """A person said whether an effect was performed. Without `by`, the provider's lookup showed it.

    It ends the doubt about all attempts so far, or only about `attempt`.
    """

    TYPE = "effect.settled"
    RETENTION = retention.OF_WORK
    MASKED = ("reason", "result")
    SEALED = ("result",)
    performed: bool
    reason: str
    by: str | None = None
    result: Any = None
    attempt: int | None = None


class EffectUndone(EffectBody, frozen=True, kw_only=True):
    """The effect under the key `by_key` has compensated this one."""

    TYPE = "effect.undone"
    RETENTION = retention.OF_WORK
    by_key: str


class EffectWithheld(EffectBody, frozen=True, kw_only=True):
    """An effect is held, because it may have happened in a part of the log that a rollback lost."""

    TYPE = "effect.held"
    RETENTION = retention.OF_WORK
    reason: str


class EffectReleased(EffectBody, frozen=True, kw_only=True):
    """A person let a held effect go ahead."""

    TYPE = "effect.released"
    RETENTION = retention.OF_WORK
    MASKED = ("reason",)
    by: str
    reason: str


class RecordBody(Body, frozen=True, kw_only=True):
    """The base of the events of a business record, such as an order."""

    STREAM = ("record", "record")
    record: str


class RecordLinked(RecordBody, frozen=True, kw_only=True):
    """The effect with this key changes the record. The effect's own events are in another stream."""

    TYPE = "record.linked"
    RETENTION = retention.OF_USER
    key: str


class RecordRepaired(RecordBody, frozen=True, kw_only=True):
    """The reconciler corrected an application's own view of a record."""

    TYPE = "record.repaired"
    RETENTION = retention.OF_USER
    MASKED = ("before", "after")
    view: str
    before: Any = None
    after: Any = None


class FindingAcknowledged(Body, frozen=True, kw_only=True):
    """A person took responsibility for a finding that no repair can undo."""

    TYPE = "finding.acknowledged"
    RETENTION = retention.OF_USER
    MASKED = ("reason",)
    STREAM = ("finding", "finding")
    finding: str
    by: str
    reason: str
