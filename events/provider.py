"""Providers and their receipts: how deedlog asks an outside system what it has done. Nothing here acts."""

import inspect
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass
from datetime import datetime, timedelta
from decimal import Decimal
from functools import cached_property
from typing import Any, Literal, get_args
from uuid import UUID

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.callbacks import drained, only_reading, resolve
from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput, ProviderUnavailable
from deedlog.events.limits import DEFAULT_TENANT, TENANT_PATTERN, check_name, check_optional_name
from deedlog.events.values import describe, to_json

_TENANT_PREFIX = re.compile(f"({TENANT_PATTERN})::")
_NO_KEY = "(no key) "

ReceiptStatus = Literal["pending", "succeeded", "failed", "reversed"]  # In the order that they can follow each other.


class Receipt(Struct, frozen=True):
    """A provider's own record of one thing that it did.

    `arguments` use the effect's parameter names, and are compared on the names that both have. `result` is what
    `run.call` returns if the outcome was lost, so shape it like the function's. Give `record` and `tool`, the effect's
    name, too: after a restore they are all that tells your mirrors what a lost effect was.

    `status` is "succeeded", "pending" while the provider is still at work, and "failed" or "reversed" if what it had
    taken on came to nothing.
    """

    key: str
    id: str
    arguments: dict[str, Any] | None = None
    result: Any = None
    record: str | None = None
    tool: str | None = None
    status: ReceiptStatus = "succeeded"

    @property
    def is_void(self) -> bool:
        """Whether it failed or was reversed, so that nothing stands outside."""
        return self.status in ("failed", "reversed")

    def is_ahead_of(self, other: "Receipt") -> bool:
        """Whether its status is a later one. News from a provider can arrive out of order."""
        return get_args(ReceiptStatus).index(self.status) > get_args(ReceiptStatus).index(other.status)


class Pending(Struct, frozen=True):
    """Return this from an effect, around its result, if the provider has taken it on and has yet to finish it."""

    result: Any = None


Receipts = Receipt | Iterable[Receipt] | AsyncIterable[Receipt] | None


@dataclass(frozen=True)
class Provider:
    """An outside system, as far as it can be asked what it has done.

    - `lookup(key)` gives the receipts under a key, and raises if it cannot tell. With a keyword-only parameter
      `arguments` it also gets the effect's, or None if those are not known.
    - `listing(since)` gives all receipts since a time. Let a long one `yield` them. Both functions may be async.
    - `key_lifetime` is how long the provider honours an idempotency key, or None if it does not.
    - `settle` is the longest that a request can take to land and show in `lookup`. If there is no such bound, set
      `proves_absence=False`, and an empty lookup never rules an attempt out.
    - `by_hand` says that people also act there directly. A receipt without a key is then no finding, and a repair
      records it under its `record`.
    - `timeout` is how long the reconciler waits for a lookup, or for a listing's next receipt. To enforce that, it
      calls them on another thread.
    """

    name: str
    _: KW_ONLY
    lookup: Callable[..., Receipts | Awaitable[Receipts]] | None = None
    listing: Callable[[datetime], Receipts | Awaitable[Receipts]] | None = None
    key_lifetime: timedelta | None = None
    settle: timedelta = timedelta(seconds=60)
    proves_absence: bool = True
    by_hand: bool = False
    timeout: timedelta = timedelta(seconds=30)

    def __post_init__(self) -> None:
        check_name(self.name, "provider's name")
        check_span(self.settle, "settle")
        check_timeout(self.timeout)
        if self.key_lifetime is not None:
            check_span(self.key_lifetime, "key_lifetime")
        for function in (self.lookup, self.listing):
            if function is not None and not callable(function):
                raise InvalidInput(f"The lookup and listing of provider {self.name!r} must be functions.")

    @cached_property
    def _takes_arguments(self) -> bool:
        return asks_for(self.lookup, "arguments")


def check_timeout(timeout: object) -> None:
    if not check_span(timeout, "timeout"):
        raise InvalidInput("A timeout must be more than zero.")


NO_PROVIDER = Provider("tools")  # That of a tool whose rule names none. Nothing can be asked of it.


def is_keyless(key: str) -> bool:
    """Whether this stands in for the key of a receipt that has none. No lookup can find such a receipt."""
    return key.startswith(_NO_KEY)


def outside_key(tenant: str, key: str) -> str:
    """The key as a provider sees it. Two tenants may share one account and one order number."""
    if tenant != DEFAULT_TENANT:
        return f"{tenant}::{key}"
    if _TENANT_PREFIX.match(key):
        raise InvalidInput(
            f"The key {key!r} starts like another tenant's ('name::'). Nothing was written; use another separator."
        )
    return key


def own_key(tenant: str, key: str) -> str | None:
    """The inverse of `outside_key`. None for a key that is not this tenant's."""
    prefix = _TENANT_PREFIX.match(key)
    if prefix is None:
        return key if tenant == DEFAULT_TENANT else None
    return key[prefix.end() :] if prefix[1] == tenant != DEFAULT_TENANT else None


def asks_for(function: Any, name: str) -> bool:
    """Whether a user's function has a keyword-only parameter of this name, which deedlog then fills."""
    try:
        return inspect.signature(function).parameters[name].kind is inspect.Parameter.KEYWORD_ONLY
    except (KeyError, TypeError, ValueError):
        return False


def look_up(provider: Provider, tenant: str, key: str, arguments: dict[str, Any] | None = None) -> list[Receipt]:
    """The receipts that a provider has for one key. Raises ProviderUnavailable if it cannot say.

    The effect's `arguments` go to a lookup that asks for them, unless they are unknown or have been masked.
    """
    sent = outside_key(tenant, key)
    more = {}
    if provider._takes_arguments:  # noqa: SLF001
        more["arguments"] = (
            values.snapshot(arguments, "arguments") if arguments and not values.holds_mask(arguments) else None
        )
    receipts = _ask(provider, "lookup", sent, **more)
    if stray := next((receipt for receipt in receipts if receipt.key not in (sent, key)), None):
        raise ProviderUnavailable(
            f"The lookup of {provider.name!r} was asked for {sent!r} and answered for {stray.key!r}."
        )
    return [replace(receipt, key=key) for receipt in receipts]


def list_receipts(provider: Provider, tenant: str, since: datetime) -> list[Receipt]:
    """A tenant's receipts since a time. Raises ProviderUnavailable if the provider cannot say."""
    receipts = _ask(provider, "listing", since)
    return [replace(receipt, key=key) for receipt in receipts if (key := own_key(tenant, receipt.key))]


def differing_arguments(approved: dict[str, Any], reported: dict[str, Any] | None) -> list[str]:
    """The names whose values differ. Only names on both sides count, since providers add and omit fields."""
    return [
        name for name, value in (reported or {}).items() if name in approved and not _is_same(approved[name], value)
    ]


def _is_same(approved: Any, reported: Any) -> bool:
    if isinstance(approved, str) and type(reported) in (int, float):
        # An amount is often passed as text, to keep it exact.
        with suppress(ArithmeticError):
            return Decimal(approved) == Decimal(str(reported))
    if values.canonical(approved) == values.canonical(reported):
        return True
    # The log's side may be masked, and then only what is around the mask can be compared.
    return any(
        values.holds_mask(one) and _fits_masks(one, other)
        for one, other in ((approved, reported), (reported, approved))
    )


def _fits_masks(masked: Any, whole: Any) -> bool:
    if isinstance(masked, dict) and isinstance(whole, dict) and masked.keys() == whole.keys():
        return all(_is_same(item, whole[name]) for name, item in masked.items())
    if isinstance(masked, list) and isinstance(whole, list) and len(masked) == len(whole):
        return all(map(_is_same, masked, whole))
    if not isinstance(masked, str):
        return False
    start, end = masked[: masked.index("[secret:")], masked.rpartition("[secret:")[2].partition("]")[2]
    return str(whole).startswith(start) and str(whole).endswith(end)


def _ask(provider: Provider, method: str, argument: object, **more: object) -> list[Receipt]:
    try:
        with only_reading(f"the {method} of a provider"):
            answer = resolve(getattr(provider, method)(argument, **more))
            if isinstance(answer, AsyncIterable):
                answer = resolve(drained(answer))
            found = [] if answer is None else [answer] if isinstance(answer, Receipt) else answer
            if isinstance(found, dict | str):
                raise TypeError(f"it must give deedlog.Receipt objects, not {type(found).__name__}")
            # Pages of a listing can overlap; one id is one effect.
            return list({(receipt.key, receipt.id): receipt for receipt in map(checked_receipt, found)}.values())
    except Exception as error:
        raise ProviderUnavailable(f"The {method} of {provider.name!r} failed ({describe(error)}).") from error


def _as_numbers(value: Any) -> Any:
    """Billing gives Decimal("48.00") for the 48 that was approved."""
    if isinstance(value, Decimal) and value.is_finite():
        return int(value) if value == value.to_integral_value() else float(value)
    if isinstance(value, dict):
        return {key: _as_numbers(item) for key, item in value.items()}
    return [_as_numbers(item) for item in value] if isinstance(value, list | tuple) else value


def checked_receipt(receipt: object) -> Receipt:
    """A receipt as it can be stored. Raises TypeError or InvalidInput."""
    if not isinstance(receipt, Receipt):
        raise TypeError(f"it must give deedlog.Receipt objects, not {type(receipt).__name__}")
    if receipt.arguments is not None and not isinstance(receipt.arguments, dict):
        raise TypeError("a receipt's arguments must be a dict or None")
    if receipt.status not in get_args(ReceiptStatus):
        raise TypeError(f"a receipt's status is one of {', '.join(get_args(ReceiptStatus))}")
    receipt_id = check_name(str(receipt.id) if isinstance(receipt.id, int | UUID) else receipt.id, "receipt's id")
    return Receipt(
        # Something done by hand at the provider has no key, and still has to be reported.
        key=check_name(receipt.key or _NO_KEY + receipt_id, "receipt's key"),
        id=receipt_id,
        arguments=to_json(_as_numbers(receipt.arguments)),
        result=to_json(receipt.result),
        record=check_optional_name(receipt.record, "receipt's record"),
        tool=check_optional_name(receipt.tool, "receipt's tool"),
        status=receipt.status,
    )
