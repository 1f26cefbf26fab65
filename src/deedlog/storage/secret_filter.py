"""The policy for secrets, as the writer applies it to each event: masking, sealing or refusing."""

import logging
from typing import Any

import msgspec
from msgspec.structs import replace

from deedlog.events import conversation_events, effect_events, log_events, run_events, values
from deedlog.events.bodies import Body
from deedlog.events.envelope import Identity
from deedlog.events.errors import (
    DeedlogError,
    SecretRefused,
)
from deedlog.storage import encryption
from deedlog.storage.encryption import Sealer
from deedlog.storage.masking.masker import Masker

# These record what has already happened, so they are written even where the policy is to refuse, or there is no key.
_TOO_LATE_TO_REFUSE = (
    effect_events.AttemptSucceeded,
    effect_events.AttemptFailed,
    effect_events.AttemptUnknown,
    effect_events.ReceiptFound,
    effect_events.RecordRepaired,
    run_events.StepCompleted,
    run_events.StepFailed,
    run_events.RunSuspended,
    conversation_events.ReplyEnded,
    log_events.ArchiveFailed,
)
# The calls that write these return no `Appended` to say what was masked.
_UNREPORTED = (run_events.RunBody, effect_events.EffectBody, conversation_events.ConversationDescribed)
# An approver has to be able to tell one secret argument from another.
_FINGERPRINTED = (effect_events.EffectRequested, effect_events.ApprovalRequested)
_FINGERPRINT_DIGITS = 8

_logger = logging.getLogger("deedlog")


class SecretFilter:
    """Applies the policy for secrets to an event that is about to be written.

    It masks each secret, and seals it too if the event is a program's own state. With no `sealer`, only the mask is
    kept.
    """

    def __init__(self, masker: Masker, sealer: Sealer | None, identity: Identity) -> None:
        self.masker, self.sealer, self._identity = masker, sealer, identity

    def apply(self, given: Body, shown: Body | None = None) -> Body:
        """The body to store, which is `given` itself if it holds no secret. `shown` is `given` as far as already
        masked.
        """
        shown = shown or given
        tag = self._fingerprint if isinstance(given, _FINGERPRINTED) else None
        changes: dict[str, Any] = {}
        kinds = set(shown.masked if shown is not given else ())
        for field in given.MASKED:
            changes[field], found = self.masker.mask(getattr(shown, field), tag)
            kinds.update(found)
        if not kinds:
            return given
        if self.masker.secrets.action == "refuse" and not isinstance(given, _TOO_LATE_TO_REFUSE):
            raise refusal(sorted(kinds))
        masked = replace(shown, masked=tuple(sorted({*kinds, *given.masked})), **changes)
        if self.sealer is not None and given.SEALED:
            return self._sealed(self.sealer, given, masked)
        if isinstance(given, _UNREPORTED) and tag is None:
            _logger.warning("Masked in a %s event: %s.", given.TYPE, ", ".join(sorted(kinds)))
        return masked

    def is_retry(self, stored: Body, new: Body) -> bool:
        """Whether two bodies were made from the same content, perhaps under other rules for secrets."""
        if _content(self._comparable(stored)) == _content(self._comparable(new)):
            return True
        if stored.sealed is not None:
            return False
        if new.sealed is None:  # A secret that is masked now may have been stored as it was.
            masked = {field: self.masker.mask(getattr(stored, field))[0] for field in stored.MASKED}
            stored = replace(stored, masked=new.masked, **masked)
        # One that is sealed now may have been stored as it was, or destroyed.
        return _content(stored) in (_content(replace(new, sealed=None)), _content(self._comparable(new)))

    def _comparable(self, body: Body) -> Body:
        """A body in a form that is equal for a retry and the first write, though each is encrypted anew."""
        if body.sealed is None or self.sealer is None:
            return replace(body, sealed=None)
        return self.sealer.unseal_if_possible(body)

    def _sealed(self, sealer: Sealer, given: Body, masked: Body) -> Body:
        try:
            return sealer.seal(sealer.unseal(given), masked)
        except DeedlogError as error:
            if not isinstance(given, _TOO_LATE_TO_REFUSE):
                raise
            _logger.warning("A secret in a %s event could not be sealed, and is destroyed. %s", given.TYPE, error)
            return replace(masked, sealed=encryption.LOST)

    def _fingerprint(self, secret: str) -> str:
        return self._identity.value_digest(["fingerprint", secret])[:_FINGERPRINT_DIGITS]


def refusal(kinds: list[str]) -> SecretRefused:
    """The error for content that holds a secret, when the policy is to refuse it."""
    return SecretRefused(
        f'The content holds a secret ({", ".join(kinds)}), and secrets="refuse" is set. Nothing was written. '
        'Remove it, or use secrets="mask".',
        kinds=kinds,
    )


def _content(body: Body) -> bytes:
    return values.canonical(msgspec.to_builtins(body))
