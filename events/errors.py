"""Every error that deedlog raises. A message says what happened, whether anything was written, and what to do."""

import re
from datetime import timedelta
from typing import Any


class DeedlogError(Exception):
    """The base of every error that deedlog raises."""

    def __init__(self, message: str = "", **details: Any) -> None:
        # Details are plain attributes, so errors survive pickling between processes.
        super().__init__(message)
        self.__dict__.update(details)


class InvalidInput(DeedlogError, ValueError):
    """An argument cannot be used as given."""


class LimitExceeded(InvalidInput):
    """Input is past a stated limit."""


class WrongUser(InvalidInput):
    """A conversation, run or effect belongs to another user."""


class InvalidCursor(InvalidInput):
    """A cursor is from another query, tenant or history."""


class NotFound(DeedlogError, LookupError):
    """Nothing has that name or id."""


class MissingExtra(DeedlogError, ImportError):
    """An optional dependency is not installed."""


class ReadOnly(DeedlogError):
    """A write was asked of a replay, a read-only memory, or a read-only store such as a PostgreSQL standby."""


class KeyConflict(DeedlogError):
    """A key was already used for other content or other arguments."""

    key: str
    seq: int


class VersionConflict(DeedlogError):
    """A stream was not at the version that the append expected."""

    expected: int
    actual: int


class Erased(DeedlogError):
    """What was asked for has been erased. Its key or id stays used."""


class StoreError(DeedlogError):
    """The store could not do what was asked."""


class StoreNotFound(StoreError):
    """There is no store, or no such tenant, at that location."""


class NotAStore(StoreError):
    """The location holds something that deedlog did not write."""


class NewerFormat(StoreError):
    """The data was written by a later version of deedlog."""


class StoreFull(StoreError):
    """The disk or a quota is full."""


class StoreUnavailable(StoreError):
    """The store cannot be reached, or stayed locked for too long."""


class CommitUnknown(StoreError):
    """A write was cut off while committing. Retrying it under the same key is safe."""


class CorruptLog(StoreError):
    """Stored history is not as it was written."""


class ViewDamaged(StoreError):
    """A stored view cannot be read. The log is not affected."""


class BackupDamaged(StoreError):
    """A backup is partial, or not as it was written."""


class WitnessUnavailable(StoreError):
    """The witness cannot be read or written. An effect raises this after its `wait`, without being performed.

    A revocation or a pause that raises it is in force, but a restore could undo it. Repeat it once the witness is back.
    """


class EncryptionKeyError(StoreError):
    """The key that a sealed secret or a backup was encrypted with is not at hand, or none can be made."""


class ArchiveError(StoreError):
    """An archive cannot be reached, or does not hold what it was given."""


class TopicError(StoreError):
    """Kafka refuses the work, or a topic does not hold what was relayed to it."""


class TopicUnavailable(TopicError):
    """No broker answered in time."""


class ErasureUnfinished(StoreError):
    """Content may be left in some place. `receipt.pending` says where, and a later erasure finishes the job."""

    receipt: Any


class UnderHold(DeedlogError):
    """An erasure would take events that a hold keeps. `conversations` names the holds."""

    conversations: list[str]


class SecretRefused(InvalidInput):
    """The input holds a credential, and the policy is to refuse it. `kinds` says which sorts."""

    kinds: list[str]


class ViewFailed(DeedlogError):
    """A view's own function raised, or returned something that cannot be stored."""


class ApprovalRequired(DeedlogError):
    """The effect waits for a person's decision."""

    approval_id: str
    key: str
    tool: str
    arguments: dict[str, Any]


class Denied(DeedlogError):
    """A person refused the effect with these arguments."""

    approval_id: str
    key: str
    by: str
    reason: str | None


class ApproverRefused(DeedlogError):
    """The approval's rule does not let this person approve it."""


class CapReached(DeedlogError):
    """The effect would pass a cap. `retry_after` is None if waiting will not make room for it."""

    key: str
    cap: str
    retry_after: timedelta | None = None


class EffectsPaused(DeedlogError):
    """An operator has paused this tool, its provider or all effects."""

    key: str
    tool: str
    provider: str


class EffectReversed(DeedlogError):
    """The provider took the effect on, and it has since failed or been reversed. Its key stays used."""

    key: str


class AlreadyDecided(DeedlogError):
    """The approval or outcome is no longer open to this decision."""


class OutcomeUnknown(DeedlogError):
    """The effect may or may not have happened. `retry_after` is None if waiting alone may not help."""

    key: str
    retry_after: timedelta | None = None


class EffectInProgress(OutcomeUnknown):
    """Another caller is performing the effect now."""


class EffectHeld(OutcomeUnknown):
    """The store was rolled back, and the effect may have happened in the part that was lost.

    With a `retry_after`, the provider's `settle` has yet to pass, so call again then. Otherwise a person has to release
    or settle the effect. Its waiting approval leaves the approvers' list, and denying that does not end the hold.
    """


class NotPerformed(DeedlogError):
    """Raise this from an effect when it is certain that nothing happened outside."""

    key: str | None = None


class ProviderUnavailable(DeedlogError):
    """A provider's `lookup` or `listing` failed, so nothing can be concluded from it."""


class EffectForbidden(DeedlogError):
    """An effect was called directly, or from code that may only read."""


class RunFinished(DeedlogError):
    """The run has ended. Its recorded results can be reused, but it does nothing new."""


class RunUndone(RunFinished, NotPerformed):
    """The run's undo has begun, so it takes no step forward."""


class LeaseHeld(DeedlogError):
    """Another worker holds the run's lease, or has taken it over."""

    owner: str


class ReplyClosed(DeedlogError):
    """The reply is completed or cancelled, or another writer has resumed it."""

    status: str


def without_advice(error: DeedlogError) -> str:
    """An error's cause, without "Nothing was written" and the advice after that, for quoting in another message."""
    return str(error).partition(" Nothing was written")[0]


def stopped_partway(work: str, error: StoreError) -> StoreError:
    """Reword an error for work that takes many commits, where "nothing was written" is true only of the last."""
    cause = re.sub(
        r" Nothing was written(\.|; (\w))", lambda found: f" {found[2].upper()}" if found[2] else "", str(error)
    )
    return type(error)(f"The {work} stopped. What it had done is kept, and running it again does the rest. {cause}")
