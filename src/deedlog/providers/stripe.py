"""Stripe refunds as an effect, on Stripe's official client.

Each refund carries its effect's key in its metadata, which outlasts Stripe's idempotency keys. Stripe cannot search
refunds, so a lookup lists those of the payment.
"""

import inspect
from collections.abc import Iterable, Iterator, Mapping
from datetime import datetime, timedelta
from functools import partial
from keyword import iskeyword
from typing import Any

from deedlog.effects.declaration import Effect, Template, effect, template_fields
from deedlog.events import values
from deedlog.events.errors import InvalidInput, MissingExtra, NotPerformed
from deedlog.events.provider import Pending, Provider, Receipt, ReceiptStatus
from deedlog.providers.idempotency import KeyTaken, RefusalReplayed, is_replay, send_once, with_key_parameters

try:
    import stripe
except ImportError as error:
    raise MissingExtra("Stripe needs the 'stripe' extra. In a clone: pip install '.[stripe]'") from error

__all__ = ["StripeRefunds"]

_KEY_LIFETIME = timedelta(hours=24)
_SETTLE = timedelta(minutes=5)
_LONGEST_CALL = timedelta(minutes=5)  # The client waits 80 s for each answer, and tries a read three times.
_PAGE = 100

# With any other status, such as 409, 424 or 500, the refund may have been made or may yet be.
_REFUSALS = (400, 401, 402, 403, 404, 429)
_STATUSES: dict[str, ReceiptStatus] = {"succeeded": "succeeded", "failed": "failed", "canceled": "failed"}
_KEY, _TOOL, _PAYMENT_FIELD = "deedlog_key", "deedlog_effect", "deedlog_payment_field"


class StripeRefunds:
    """The refunds of one Stripe account: `effect` declares one, and `provider` is for the reconciler.

    `by_hand` says that people also make refunds there, in the Dashboard for example, so that those are no findings.

    Give each account its own `name`. A lookup lists the refunds of the call's payment, or all of the account's if the
    log lacks the arguments. The listing gives the refunds made since a time, and reads Stripe's events, which are kept
    for 30 days, for older ones whose status has changed.

    The client's own retries are off for the request that makes a refund, because a 429 on a retry would hide a first
    try that had timed out.
    """

    def __init__(self, client: stripe.StripeClient, *, name: str = "stripe", by_hand: bool = False) -> None:
        if not isinstance(client, stripe.StripeClient):
            raise InvalidInput(f"StripeRefunds takes a stripe.StripeClient, not {type(client).__name__}.")
        self._api: Any = client.v1
        self.provider = Provider(
            name,
            lookup=self._look_up,
            listing=self._list,
            key_lifetime=_KEY_LIFETIME,
            settle=_SETTLE,
            timeout=_LONGEST_CALL,
            proves_absence=False,  # Stripe may complete a request that ended in a 500, and does not say by when.
            by_hand=by_hand,
        )

    def effect(
        self,
        *,
        key: Template = "refund-{payment}",
        name: str = "refund",
        extra: Iterable[str] = (),
        params: Mapping[str, Any] | None = None,
        **options: Any,
    ) -> Effect:
        """An effect that refunds `cents` of a `payment`, which is the id of a PaymentIntent or of a Charge.

        It also takes the arguments that `key` or `record` name, and those in `extra`; Stripe is not sent them. `params`
        are more of Stripe's parameters, such as `reverse_transfer`. The other options are those of `deedlog.effect`.

        `cents` is in the smallest unit of the payment's currency. The result has `id`, `payment`, `cents`, `currency`,
        `status` and `failure_reason`. The default `key` allows one refund of each payment; for several, put a ticket or
        an item in it.
        """
        fixed = values.snapshot(dict(params or {}), "params")
        if clash := {"amount", "charge", "payment_intent"} & fixed.keys():
            raise InvalidInput(f"params cannot set {min(clash)!r}, which comes from each call.")

        def refund(*, payment: object, cents: object, key: str, is_corrected: bool, **_: object) -> Any:
            """Refund part or all of a payment. `cents` is in the smallest unit of its currency."""
            request = fixed | _checked_request(payment, values.normalised(cents))
            own = {_KEY: key, _TOOL: name, _PAYMENT_FIELD: _payment_field(str(payment))}
            request["metadata"] = fixed.get("metadata", {}) | own
            receipt = _receipt(send_once(key, partial(self._create, request), is_corrected=is_corrected))
            if receipt.is_void:
                cause = receipt.result["failure_reason"] or receipt.result["status"]
                raise NotPerformed(f"Stripe's refund {receipt.id} failed ({cause}). Another try needs another key.")
            return Pending(receipt.result) if receipt.status == "pending" else receipt.result

        named = [*template_fields(key), *template_fields(options.get("record"))]
        vars(refund)["__signature__"] = _signature([*named, *([extra] if isinstance(extra, str) else extra)])
        options.setdefault("lease", _LONGEST_CALL)
        return effect(self.provider, key=key, name=name, **options)(refund)

    def _create(self, request: dict[str, Any], idempotency_key: str) -> Any:
        try:
            # The client must not retry: a 429 after its own time-out would pass for proof that nothing happened.
            return self._api.refunds.create(request, {"idempotency_key": idempotency_key, "max_network_retries": 0})
        except stripe.StripeError as error:
            if error.http_status not in _REFUSALS:
                raise
            cause = f"Stripe answered {error.http_status}: {error.user_message}"
            if isinstance(error, stripe.IdempotencyError):
                raise KeyTaken(cause) from error
            if is_replay(error.headers or {}):
                raise RefusalReplayed(cause) from error
            raise NotPerformed(cause) from error

    def _look_up(self, key: str, *, arguments: dict[str, Any] | None = None) -> list[Receipt]:
        """The refunds under a key: among those of the payment if that is known, and else among all."""
        payment = (arguments or {}).get("payment")
        if arguments and "payment" in arguments and not _is_id(payment):
            return []  # It is never sent.
        try:
            refunds = self._refunds({_payment_field(payment): payment} if payment else {})
            return [receipt for receipt in map(_receipt, refunds) if receipt.key == key]
        except stripe.InvalidRequestError as error:
            if payment and error.code == "resource_missing":
                return []  # The attempt will be refused, with Stripe's own words.
            raise

    def _list(self, since: datetime) -> Iterator[Receipt]:
        """The refunds that were made since a time, and older ones whose status has changed since."""
        window, seen = {"created": {"gte": max(0, int(since.timestamp()))}}, set()
        for refund in self._refunds(window):
            seen.add(refund.id)
            yield _receipt(refund)
        if since.timestamp() <= 0:
            return
        asked = window | {"types": ["refund.failed", "refund.updated"], "limit": _PAGE}
        for event in self._api.events.list(asked).auto_paging_iter():
            changed = event.data.to_dict().get("previous_attributes") or ()
            if (event.type == "refund.failed" or "status" in changed) and (
                refund_id := event.data.object["id"]
            ) not in seen:
                seen.add(refund_id)
                yield _receipt(self._api.refunds.retrieve(refund_id))  # The event's copy may be out of date.

    def _refunds(self, filters: dict[str, Any]) -> Iterable[Any]:
        refunds: Iterable[Any] = self._api.refunds.list(filters | {"limit": _PAGE}).auto_paging_iter()
        return refunds


def _signature(extra: list[str]) -> inspect.Signature:
    """The effect's parameters by name, so that a misspelt one is refused and a framework can describe the tool."""
    if not all(isinstance(name, str) and name.isidentifier() and not iskeyword(name) for name in extra):
        raise InvalidInput(f"A refund's arguments are named as Python's parameters are, not {extra!r:.80}.")
    kinds: dict[str, object] = {"payment": str, "cents": int}
    kinds |= {name: str | int for name in extra if name not in kinds}
    mode = inspect.Parameter.POSITIONAL_OR_KEYWORD
    return with_key_parameters(inspect.Parameter(name, mode, annotation=kind) for name, kind in kinds.items())


def _checked_request(payment: object, cents: object) -> dict[str, Any]:
    # Stripe takes a missing amount for all that is left of the payment.
    if type(cents) is not int or cents <= 0:
        raise NotPerformed(f"cents must be a whole number above zero, not {cents!r:.60}. Nothing was sent.")
    if not _is_id(payment):
        raise NotPerformed(f"payment is a PaymentIntent's or a Charge's id, not {payment!r:.60}. Nothing was sent.")
    return {_payment_field(str(payment)): payment, "amount": cents}


def _is_id(payment: object) -> bool:
    return isinstance(payment, str) and payment.isascii() and payment.isidentifier()


def _payment_field(payment: str) -> str:
    return "payment_intent" if payment.startswith("pi_") else "charge"


def _receipt(refund: Any) -> Receipt:
    fields = refund.to_dict()
    metadata = fields.get("metadata") or {}
    ids = [fields.get(name) for name in (metadata.get(_PAYMENT_FIELD), "payment_intent", "charge")]
    payment = next((each["id"] if isinstance(each, dict) else each for each in ids if each), None)
    arguments = {"payment": payment, "cents": fields["amount"]}
    result = {name: fields.get(name) for name in ("id", "currency", "status", "failure_reason")} | arguments
    # A status that is not known here is not taken for an end.
    status = _STATUSES.get(fields.get("status"), "pending")
    return Receipt(metadata.get(_KEY, ""), fields["id"], arguments, result, tool=metadata.get(_TOOL), status=status)
