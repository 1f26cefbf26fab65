"""The terms that an effect is declared with and that the log records: who approves it, its caps, and its amount."""

import unicodedata
from collections.abc import Iterable
from datetime import timedelta
from decimal import Decimal, InvalidOperation
from typing import Any, Literal

from msgspec import Struct

from deedlog.events.clock import check_span
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import check_name, check_optional_name

_MOST_DIGITS = 24  # Sums of such amounts stay exact within Decimal's 28.


class ApprovalTerms(Struct, frozen=True, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """Who has to approve one request. It is recorded with the request, and counts whatever the code says later.

    It takes `approvers` different people, from among `allowed` if that is given, and none of `excluded`. They may
    change the arguments that are `editable`. `is_conditional` says that other arguments might need no approval.
    `tool_digest` names the tool as it was described when people were asked. Once that differs, the request is void.
    """

    approvers: int = 1
    allowed: tuple[str, ...] | None = None
    excluded: tuple[str, ...] = ()
    editable: tuple[str, ...] = ()
    is_conditional: bool = False
    tool_digest: str | None = None

    def at_least(self, earlier: "ApprovalTerms") -> "ApprovalTerms":
        """These terms, made as strict as those of an earlier request under the same key."""
        approvers, allowed = max(self.approvers, earlier.approvers), self.allowed
        if earlier.allowed is not None:
            both = tuple(name for name in earlier.allowed if self.allowed is None or is_among(name, self.allowed))
            allowed = both if len(both) >= approvers else earlier.allowed
        return ApprovalTerms(
            approvers=approvers,
            allowed=allowed,
            excluded=tuple(dict.fromkeys((*earlier.excluded, *self.excluded))),
            editable=tuple(name for name in self.editable if name in earlier.editable),
            is_conditional=self.is_conditional and earlier.is_conditional,
            tool_digest=self.tool_digest,
        )


def person_id(name: str) -> str:
    """A name in the form that people are compared in, so that "Lead-1 " is no second approver beside "lead-1"."""
    visible = (each for each in unicodedata.normalize("NFKC", name) if unicodedata.category(each) != "Cf")
    return " ".join("".join(visible).casefold().split())


def is_among(name: str, people: Iterable[str]) -> bool:
    return person_id(name) in map(person_id, people)


class Cap(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """A limit on the sum of the argument `of`, or without that on the number of effects.

    Reaching `limit` exactly is allowed. The argument is a number of zero or more, or text that holds one, and counts as
    the approver left it. The cap applies `per` "user", "record" or "tenant", to any span of `within`, or to all time.
    Runs without a user share one total. Each effect counts for itself, unless the caps of several have one `name`.

    A call that would pass the cap raises CapReached. With `then="ask"` it waits for an approval that names this cap,
    and lifts only this one.

    A cap counts the attempts that were made while it was declared, and changing `limit` or `within` keeps the total.
    Forgetting a user clears the totals that are `per` that user. No other erasure gives anything back.
    """

    limit: int | float | Decimal
    of: str | None = None
    per: Literal["user", "record", "tenant"] = "tenant"
    within: timedelta | None = None
    then: Literal["refuse", "ask"] = "refuse"
    name: str | None = None

    def __post_init__(self) -> None:
        as_amount(self.limit, "A cap's limit")
        check_optional_name(self.of, "cap's argument")
        check_optional_name(self.name, "cap's name")
        if self.per not in ("user", "record", "tenant"):
            raise InvalidInput(f'A cap is per "user", "record" or "tenant", not {self.per!r:.60}.')
        if self.then not in ("refuse", "ask"):
            raise InvalidInput(f'A cap\'s `then` is "refuse" or "ask", not {self.then!r:.60}.')
        if self.within is not None and not check_span(self.within, "within"):
            raise InvalidInput("A cap within no time at all would count nothing. For all time, give None.")

    def amount_of(self, arguments: dict[str, Any]) -> Decimal:
        """How much of the cap a call with these arguments uses."""
        return Decimal(1) if self.of is None else as_amount(arguments.get(self.of), f"The capped argument {self.of!r}")


class Money(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """Says that the argument `of` is an amount of money, so that people are shown it as such.

    `decimals` is how many of its last digits are the fraction: 2 for cents, 0 for whole dollars or for yen. `currency`
    may be a format string over the arguments.
    """

    of: str
    currency: str
    decimals: int = 2

    def __post_init__(self) -> None:
        check_name(self.of, "amount's argument")
        check_name(self.currency, "currency")
        if type(self.decimals) is not int or not 0 <= self.decimals <= 18:
            raise InvalidInput(f"decimals must be a whole number from 0 to 18, not {self.decimals!r:.60}.")

    def amount_of(self, arguments: dict[str, Any] | None) -> Decimal | None:
        """The amount in whole units of the currency, or None if the argument holds no amount."""
        try:
            return as_amount((arguments or {}).get(self.of), self.of).scaleb(-self.decimals)
        except InvalidInput:
            return None


def as_amount(value: object, what: str) -> Decimal:
    """A number of zero or more. Text is taken too, since amounts are often passed so, to keep them exact."""
    try:
        amount = Decimal(str(value)) if isinstance(value, int | float | str | Decimal) else None
    except (InvalidOperation, ValueError):
        amount = None
    if amount is None or not amount.is_finite() or amount < 0 or amount.adjusted() >= _MOST_DIGITS:
        raise InvalidInput(f"{what} must be a number from 0 to 10^{_MOST_DIGITS}. Nothing was performed.")
    return amount
