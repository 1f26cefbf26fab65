"""What a notification says. It names its subject and links to the console, and leaves an effect's arguments out."""

from datetime import datetime
from typing import Any
from urllib.parse import quote

from msgspec import Struct

from deedlog.events.values import to_json
from deedlog.projections.effect_state import Approval, EffectState
from deedlog.reconciler.findings import Finding
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets

_LONGEST_TEXT = 1000


class Notification(Struct, frozen=True, kw_only=True):
    """One message. Its `id` is the same each time that it is sent. Only `title` holds no text of a user's."""

    id: str
    type: str
    time: datetime
    title: str
    text: str
    url: str
    data: dict[str, Any]


class Composer:
    """Writes one tenant's notifications. They leave the store, so secrets are masked whatever its policy is."""

    def __init__(self, tenant: str, console_url: str) -> None:
        self._tenant, self._console_url, self._masker = tenant, console_url, Masker(Secrets())

    def approval(self, id: str, effect: EffectState, approval: Approval) -> Notification:
        data = _of_effect(effect) | {"approval_id": approval.id, "expires_at": approval.expires_at}
        text, path = f"{_named(effect)} waits for approval.", ("inbox", "approvals", approval.id)
        return self._compose(id, "approval.waiting", approval.requested_at, "An approval waits", text, path, data)

    def outcome(self, id: str, effect: EffectState, time: datetime) -> Notification:
        data = _of_effect(effect) | {"is_held": effect.status == "held"}
        text = f"{_named(effect)} may or may not have happened at {effect.provider}."
        # An address cannot be masked, so one that would hold a secret leads to the whole inbox.
        path = ("inbox", "effects", effect.key) if self._masked(effect.key) == effect.key else ("inbox",)
        return self._compose(id, "outcome.unknown", time, "An outcome is unknown", text, path, data)

    def finding(self, id: str, finding: Finding, time: datetime) -> Notification:
        names = ("cause", "kind", "severity", "subject", "key", "run", "record")
        data = {name: getattr(finding, name) for name in names} | {"finding_id": finding.id or None}
        title = f"A new finding: {finding.kind.replace('_', ' ')}"
        return self._compose(id, "finding.opened", time, title, finding.message, ("findings", finding.cause), data)

    def _compose(
        self, id: str, type: str, time: datetime, title: str, text: str, path: tuple[str, ...], data: dict[str, Any]
    ) -> Notification:
        url = f"{self._console_url}/{'/'.join(quote(part, safe='') for part in path)}?tenant={self._tenant}"
        text = self._masked(text)[:_LONGEST_TEXT]
        # Field by field, or a value would be taken for a secret because its field is named "key".
        data = {name: self._masked(value) for name, value in to_json(data).items()}
        data = {"tenant": self._tenant, "text": text, "url": url, **data}
        return Notification(id=id, type=type, time=time, title=title, text=text, url=url, data=data)

    def _masked(self, value: Any) -> Any:
        return self._masker.mask(value)[0]


def _of_effect(effect: EffectState) -> dict[str, Any]:
    amount = None if effect.amount is None else str(effect.amount)
    names = ("key", "tool", "provider", "run", "record")
    currency = effect.money.currency if effect.money else None
    return {name: getattr(effect, name) for name in names} | {"amount": amount, "currency": currency}


def _named(effect: EffectState) -> str:
    money = f" of {effect.amount} {effect.money.currency}" if effect.money and effect.amount is not None else ""
    return f"The effect {effect.key!r} ({effect.tool or effect.provider}{money})"
