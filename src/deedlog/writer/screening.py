"""Applying the policy for secrets to an event that is about to be written."""

import logging
from typing import Any

from msgspec.structs import replace

from deedlog.encryption import seals
from deedlog.encryption.seals import Sealer
from deedlog.events import bodies, custody
from deedlog.events.bodies import Body
from deedlog.events.errors import DeedlogError, SecretRefused
from deedlog.events.identity import Identity
from deedlog.masking.masker import Masker

# These record what has already happened, so they are written even where the policy is to refuse, or there is no key.
_TOO_LATE_TO_REFUSE = (
    bodies.AttemptSucceeded,
    bodies.AttemptFailed,
    bodies.AttemptUnknown,
    bodies.ReceiptFound,
    bodies.RecordRepaired,
    bodies.StepCompleted,
    bodies.StepFailed,
    bodies.ReplyEnded,
    custody.ArchiveFailed,
)
# The calls that write these return no `Appended` to say what was masked.
_UNTOLD = (bodies.RunBody, bodies.EffectBody, bodies.ConversationDescribed)
# An approver has to be able to tell one secret argument from another.
_FINGERPRINTED = (bodies.EffectRequested, bodies.ApprovalRequested)
_FINGERPRINT_DIGITS = 8

_logger = logging.getLogger("deedlog")


class Screen:
    """Masks an event's secrets, and seals them if the event is a program's own state. Without a sealer it destroys."""

    def __init__(self, masker: Masker, sealer: Sealer | None, identity: Identity) -> None:
        self.masker, self.sealer, self._identity = masker, sealer, identity

    def apply(self, given: Body, shown: Body | None = None) -> Body:
        """The same body, if it holds no secret. `shown` is `given` with what the caller has masked already."""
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
        if isinstance(given, _UNTOLD) and tag is None:
            _logger.warning("Masked in a %s event: %s.", given.TYPE, ", ".join(sorted(kinds)))
        return masked

    def comparable(self, body: Body) -> Body:
        """The same for a retry as for the first write, although each seal is encrypted anew."""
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
            return replace(masked, sealed=seals.LOST)

    def _fingerprint(self, secret: str) -> str:
        return self._identity.value_digest(["fingerprint", secret])[:_FINGERPRINT_DIGITS]


def refusal(kinds: list[str]) -> SecretRefused:
    return SecretRefused(
        f'This holds a secret ({", ".join(kinds)}), and secrets="refuse" is set. Nothing was written. '
        'Remove it, or use secrets="mask".',
        kinds=kinds,
    )
