"""Declaring an effect, and turning a call of it into a key and canonical arguments."""

import inspect
import re
import string
import threading
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from typing import Any, NoReturn
from uuid import UUID
from weakref import WeakSet

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import values
from deedlog.events.clock import check_span
from deedlog.events.effect_terms import ApprovalTerms, Cap, Money, person_id
from deedlog.events.errors import EffectForbidden, InvalidInput, NotPerformed, OutcomeUnknown
from deedlog.events.limits import check_name
from deedlog.events.provider import Provider, asks_for
from deedlog.events.values import describe

# Defaults of these types are data. Any other object is taken for a dependency, such as a client.
_PLAIN_VALUES = (Number, date, time, timedelta, UUID, Enum, bytes, set, frozenset, dict, list, tuple)

Template = str | Callable[..., str]
Errors = type[Exception] | Iterable[type[Exception]]


# `run.undo()` may be the first call of a new process, and then has only names from the log to go by.
DECLARED: "WeakSet[Declaration]" = WeakSet()
DECLARING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class ApprovalRule:
    """When an effect needs approval, and whose. It is `deedlog.Approval`.

    `when` is a function of the arguments; without it, every call needs approval. That takes `approvers` different
    people, from among `allowed` if that is given. Names that differ only in case or spacing are one person. Anyone who
    can decide may deny.

    Approvers may change the arguments that are `editable`. None of those can be part of the key, the record or the
    currency.

    `exclude_requester=True` keeps the run's user from approving, and over HTTP the token that asked or started the run.
    If a clerk asks on a customer's behalf, name them with a format string such as "{clerk}".
    """

    when: Callable[..., bool] | None = None
    approvers: int = 1
    allowed: Sequence[str] | None = None
    exclude_requester: bool | Template = False
    editable: Sequence[str] = ()

    def __post_init__(self) -> None:
        if self.when is not None and not callable(self.when):
            raise InvalidInput("`when` is a function of the effect's arguments. For always, leave it out.")
        if type(self.approvers) is not int or self.approvers < 1:
            raise InvalidInput(f"approvers is how many people must approve, 1 or more, not {self.approvers!r:.60}.")
        # Copied, so that the rule cannot change after it has been checked.
        object.__setattr__(self, "editable", _names(self.editable, "editable argument"))
        if self.allowed is not None:
            object.__setattr__(self, "allowed", allowed := _names(self.allowed, "approver's name"))
            if len(set(map(person_id, allowed))) < self.approvers:
                raise InvalidInput(f"{self.approvers} must approve, but fewer are allowed to, so nobody ever could.")


def _names(given: Iterable[str], what: str) -> tuple[str, ...]:
    return tuple(check_name(name, what) for name in ([given] if isinstance(given, str) else given))


class BoundCall(Struct, frozen=True):
    """One call of an effect, with its arguments checked and its key and record filled in.

    `rule` holds for any approval that it turns out to need. `undoes` is the key of the effect that it compensates. With
    `only_resolves`, it is only to find out how the attempts under its key ended. With `only_asks`, it asks for any
    approval and stops short of an attempt. `origin` names a model's call.
    """

    key: str
    record: str | None
    arguments: dict[str, Any]
    needs_approval: bool
    rule: ApprovalTerms = ApprovalTerms()
    excludes_requester: bool = False
    money: Money | None = None
    undoes: str | None = None
    only_resolves: bool = False
    only_asks: bool = False
    origin: str | None = None

    def lookup_arguments(self, edits: dict[str, Any]) -> dict[str, Any] | None:
        """The arguments for a provider's lookup. A call that only resolves need not have those that were attempted."""
        return None if self.only_resolves else self.arguments | edits


class EffectSpec(Struct, frozen=True, kw_only=True):
    """What the rules need to know of an effect, whether its function is in this process or in a client.

    Among the calls with one `exclusive_in`, one runs at a time, and none while an earlier one's outcome is unknown.
    """

    name: str
    provider: Provider
    approval_lifetime: timedelta | None
    lease: timedelta
    wait: timedelta
    caps: tuple[Cap, ...] = ()
    undo: str | None = None
    exclusive_in: str | None = None


def checked_arguments(name: str, given: dict[str, Any]) -> dict[str, Any]:
    """A checked copy of a call's arguments, so that what is performed cannot drift from what was approved."""
    arguments: dict[str, Any] = values.snapshot(given, "arguments")
    if masked := next((each for each, value in arguments.items() if values.holds_mask(value)), None):
        raise InvalidInput(
            f"The argument {masked!r} of {name} holds a mask where a secret was. Nothing was performed; "
            "take the secret from where it is kept, not from the log."
        )
    return arguments


class Declaration:
    """All that `deedlog.effect` was told: the function, and how a call of it gets its key and its approval."""

    def __init__(
        self,
        function: Callable[..., Any],
        provider: Provider,
        *,
        key: Template,
        record: Template | None,
        approval: bool | Callable[..., bool] | ApprovalRule,
        approval_lifetime: timedelta | None,
        lease: timedelta,
        wait: timedelta,
        name: str | None,
        caps: Iterable[Cap],
        undo: "Effect | None",
        not_performed: Errors,
        money: Money | None,
    ) -> None:
        self.name = check_name(name or getattr(function, "__name__", None), "effect's name")
        self.provider = provider
        self.approval_lifetime = (
            None if approval_lifetime is None else check_span(approval_lifetime, "approval_lifetime")
        )
        if approval_lifetime == timedelta(0):
            raise InvalidInput("An approval_lifetime of zero could never be approved. For no expiry, give None.")
        self.lease = check_span(lease, "lease")
        self.wait = check_span(wait, "wait")
        self.is_async = inspect.iscoroutinefunction(function)
        self.function = function
        self.key_template, self._record = key, record
        is_rule = isinstance(approval, ApprovalRule)
        self._rule = approval if isinstance(approval, ApprovalRule) else ApprovalRule()
        self._approval = (self._rule.when or True) if is_rule else approval
        self.caps = (caps,) if isinstance(caps, Cap) else tuple(caps)
        self.undo, self._money = undo, money
        self._not_performed = (not_performed,) if isinstance(not_performed, type) else tuple(not_performed)
        declared = inspect.signature(function)
        self._takes_key = "key" in declared.parameters
        self._supplied = {"key", "is_corrected"} if asks_for(function, "is_corrected") else {"key"}
        given = [each for each in declared.parameters.values() if each.name not in self._supplied]
        self.signature = declared.replace(parameters=given)
        self._check_options()
        self._check_declaration()
        with DECLARING:
            DECLARED.add(self)

    @property
    def spec(self) -> EffectSpec:
        return EffectSpec(
            name=self.name,
            provider=self.provider,
            approval_lifetime=self.approval_lifetime,
            lease=self.lease,
            wait=self.wait,
            caps=self.caps,
            undo=self.undo.name if self.undo else None,
        )

    def bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> BoundCall:
        """Work out a call's arguments, key and record, and whether it needs approval."""
        if supplied := self._supplied & kwargs.keys():
            raise InvalidInput(f"The {max(supplied)} of {self.name} comes from its declaration. Nothing was performed.")
        try:
            given = dict(self.signature.bind(*args, **kwargs).arguments)
        except TypeError as error:
            raise InvalidInput(f"{self.name} cannot be called so: {error}. Nothing was performed.") from None
        for parameter in self.signature.parameters.values():
            if parameter.kind is parameter.VAR_KEYWORD:
                given |= given.pop(parameter.name, {})
            elif parameter.name not in given and _is_json(parameter.default):
                # An approval covers defaults too. One such as a client object is no argument.
                given[parameter.name] = parameter.default
        arguments = checked_arguments(self.name, given)
        return self.bind_under(self.fill(self.key_template, arguments, "key"), arguments)

    def bind_under(self, key: str, arguments: dict[str, Any]) -> BoundCall:
        """A call whose key is known, and whose arguments have been checked."""
        for cap in self.caps:
            cap.amount_of(arguments)
        rule, money = self._rule, self._money
        requester = rule.exclude_requester
        return BoundCall(
            key=key,
            record=self._record_of(arguments),
            arguments=arguments,
            needs_approval=self._needs_approval(arguments),
            rule=ApprovalTerms(
                approvers=rule.approvers,
                allowed=None if rule.allowed is None else tuple(rule.allowed),
                excluded=() if isinstance(requester, bool) else (self.fill(requester, arguments, "requester"),),
                editable=tuple(rule.editable),
                is_conditional=self._approval is not True,
            ),
            excludes_requester=bool(requester),
            money=money and replace(money, currency=self.fill(money.currency, arguments, "currency")),
        )

    def invoke(self, bound: BoundCall, edits: dict[str, Any], outside_key: str, is_corrected: bool) -> Any:
        """Call the function. Only code that has committed the start of an attempt may do this."""
        arguments = bound.arguments | edits
        if edits and self._names_of(arguments) != self._names_of(bound.arguments):
            raise NotPerformed(f"The approver's edit would change the key or record of {self.name}. Ask for it anew.")
        result = self._call_function(values.snapshot(arguments, "arguments"), outside_key, is_corrected)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise InvalidInput(f"{self.name} gave a generator, which nothing will run")
        return result

    def certain_failure(self, error: BaseException, key: str) -> NotPerformed | None:
        """What the function raised, as a NotPerformed, if it proves that the effect under `key` did not happen."""
        if isinstance(error, NotPerformed):
            # One that has left an inner `run.call` speaks only of that effect.
            return error if error.key in (None, key) else None
        if not isinstance(error, self._not_performed) or isinstance(error, OutcomeUnknown):
            return None
        failure = NotPerformed(describe(error))
        failure.__cause__ = error
        return failure

    def unknown(self, key: str, what_happened: str) -> OutcomeUnknown:
        """The error for a call whose outcome is not known."""
        return OutcomeUnknown(
            f"{self.name} under the key {key!r} {what_happened}. "
            "Calling it again is safe: it is repeated only once that cannot do it twice.",
            key=key,
        )

    def fill(self, template: Template, arguments: dict[str, Any], what: str) -> str:
        # Order 1842.0 is order 1842, and must not get a key of its own.
        fields = values.normalised(arguments)
        try:
            filled = template.format(**fields) if isinstance(template, str) else template(**fields)
        except Exception as error:
            raise InvalidInput(
                f"The {what} of {self.name} could not be made ({describe(error)}). Nothing was performed."
            ) from error
        return check_name(filled, what)

    def _call_function(self, arguments: dict[str, Any], outside_key: str, is_corrected: bool) -> Any:
        supplied: dict[str, object] = {"key": outside_key} if self._takes_key else {}
        supplied |= {"is_corrected": is_corrected} if "is_corrected" in self._supplied else {}
        return self.function(**arguments, **supplied)

    def _record_of(self, arguments: dict[str, Any]) -> str | None:
        return None if self._record is None else self.fill(self._record, arguments, "record")

    def _names_of(self, arguments: dict[str, Any]) -> tuple[str, str | None] | None:
        try:
            return self.fill(self.key_template, arguments, "key"), self._record_of(arguments)
        except InvalidInput:
            return None

    def _needs_approval(self, arguments: dict[str, Any]) -> bool:
        try:
            answer = self._approval(**values.normalised(arguments)) if callable(self._approval) else self._approval
        except Exception as error:
            raise InvalidInput(
                f"The approval rule of {self.name} failed ({describe(error)}). Nothing was performed."
            ) from error
        if not isinstance(answer, bool):
            raise InvalidInput(f"The approval rule of {self.name} must give True or False. Nothing was performed.")
        return answer

    def _check_options(self) -> None:
        if not all(isinstance(cap, Cap) for cap in self.caps):
            raise InvalidInput(f"The caps of {self.name} must be deedlog.Cap objects.")
        if self._record is None and any(cap.per == "record" for cap in self.caps):
            raise InvalidInput(f"{self.name} has a cap for each record, so it needs `record`.")
        if not isinstance(self._money, Money | None):
            raise InvalidInput(f"The money of {self.name} must be a deedlog.Money.")
        if not isinstance(self.undo, Effect | None):
            raise InvalidInput(f"The undo of {self.name} must be declared with @deedlog.effect too.")
        for kind in self._not_performed:
            if not (isinstance(kind, type) and issubclass(kind, Exception)):
                raise InvalidInput(f"not_performed takes classes of exceptions, not {kind!r:.60}.")
            if issubclass(TimeoutError, kind) or issubclass(ConnectionResetError, kind):
                raise InvalidInput(
                    f"{kind.__name__} cannot mean that {self.name} was not performed: it includes a time-out or a lost "
                    "connection, after which nobody knows. Name the errors with which the provider refuses."
                )
        in_names = [field for each in (self.key_template, self._record) for field in template_fields(each)]
        if both := next((name for name in self._rule.editable if name in in_names), None):
            raise InvalidInput(f"{both!r} is part of the key or record of {self.name}, so it cannot be editable.")
        in_currency = template_fields(self._money and self._money.currency)
        if both := next((name for name in self._rule.editable if name in in_currency), None):
            # The currency is recorded with the request, so people would go on being shown the old one.
            raise InvalidInput(f"{both!r} gives the currency of {self.name}, so it cannot be editable.")

    def named_arguments(self) -> dict[str, str]:
        """The arguments that the options name, each with the option that names it."""
        rule, money = self._rule, self._money
        templates = (self.key_template, self._record, rule.exclude_requester, money and money.currency)
        undo = declaration_of(self.undo).signature.parameters.values() if self.undo else ()
        needed = (p.name for p in undo if p.default is p.empty and p.kind is not p.VAR_KEYWORD and p.name != "result")
        return {
            **dict.fromkeys(needed, "The undo"),
            **dict.fromkeys(rule.editable, "`editable`"),
            **{cap.of: "A cap" for cap in self.caps if cap.of},
            **({money.of: "`money`"} if money else {}),
            **{field: repr(template) for template in templates for field in template_fields(template)},
        }

    def _check_declaration(self) -> None:
        parameters = self.signature.parameters.values()
        if any(p.kind in (p.POSITIONAL_ONLY, p.VAR_POSITIONAL) for p in parameters):
            raise InvalidInput(f"Every argument of {self.name} needs a name, since approvals show them by name.")
        for each in parameters:
            if isinstance(each.default, _PLAIN_VALUES) and not _is_json(each.default):
                raise InvalidInput(
                    f"The default of {each.name!r} in {self.name} is not JSON, so no approval could show it."
                )
        if inspect.isgeneratorfunction(inner := inspect.unwrap(self.function)) or inspect.isasyncgenfunction(inner):
            raise InvalidInput(f"{self.name} is a generator, so calling it would not perform anything.")
        provider = self.provider
        if not self._takes_key and (provider.lookup or provider.listing or provider.key_lifetime):
            raise InvalidInput(f"{self.name} needs a `key` parameter, and must send it to {provider.name}.")
        if any(p.kind is p.VAR_KEYWORD for p in parameters):
            return
        for name, option in self.named_arguments().items():
            if name not in self.signature.parameters:
                raise InvalidInput(f"{option} names {name!r}, which is not a parameter of {self.name}.")


class Effect:
    """A function that acts on the world, and so can only be called through `run.call`."""

    def __init__(self, declaration: Declaration) -> None:
        self.name, self.provider = declaration.name, declaration.provider
        self.approval_lifetime = declaration.approval_lifetime
        self.lease, self.wait = declaration.lease, declaration.wait
        self.__doc__ = declaration.function.__doc__
        self._declaration = declaration

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise EffectForbidden(
            f"{self.name} is an effect. Nothing was performed; call it as run.call({self.name}, ...)."
        )

    def __repr__(self) -> str:
        return f"<effect {self.name} at {self.provider.name}>"


def declaration_of(effect: Effect) -> Declaration:
    """For the code that calls effects. Users have no way to the function but `run.call`."""
    return effect._declaration  # noqa: SLF001


def template_fields(template: object) -> list[str]:
    """The arguments that a format string names. A function names none."""
    if not isinstance(template, str):
        return []
    try:
        return [
            re.split(r"[.\[]", field)[0] for _, field, _, _ in string.Formatter().parse(template) if field is not None
        ]
    except ValueError as error:
        raise InvalidInput(f"{template!r} is not a format string: {error}.") from None


def _is_json(value: object) -> bool:
    try:
        values.check(value, "default")
    except InvalidInput:
        return False
    return True


def effect(
    provider: Provider,
    *,
    key: Template,
    record: Template | None = None,
    approval: bool | Callable[..., bool] | ApprovalRule = False,
    approval_lifetime: timedelta | None = None,
    lease: timedelta = timedelta(seconds=60),
    wait: timedelta = timedelta(seconds=2),
    name: str | None = None,
    caps: Iterable[Cap] = (),
    undo: Effect | None = None,
    not_performed: Errors = (),
    money: Money | None = None,
) -> Callable[[Callable[..., Any]], Effect]:
    """Declare a function, sync or async, as something that must happen at most once for each key.

    The function is then called only through `run.call`. Its parameter `key`, if it has one, gets the key to send to the
    provider: `tenant::key` outside the default tenant. A keyword-only parameter `is_corrected` is told whether other
    arguments were tried under that key, and came to nothing. A parameter whose default is an object, such as a client,
    is no argument. Arguments are compared by value: their order does not matter, and 48.0 is 48.

    - `key` and `record` are format strings over the arguments, or functions of them.
    - `approval` is True, a function of the arguments, or a `deedlog.Approval`. A request stays usable for
      `approval_lifetime`, counted from asking.
    - `lease` is how long an attempt counts as in progress. A caller waits up to `wait` for another's attempt, or for
      the provider's `settle`, before it raises.
    - `name` is the tool's name, if not the function's. Approvals bind to it, so keep it when renaming the function.
    - `caps` limit a sum or a count, and `money` shows an argument to people as an amount.
    - `undo` is the effect that `run.undo()` compensates this one with.
    - `not_performed` names the exception classes that prove that nothing happened. None may include a time-out.
    """
    if not isinstance(provider, Provider):
        raise InvalidInput("The first argument of deedlog.effect is the deedlog.Provider that performs it.")

    def declare(function: Callable[..., Any]) -> Effect:
        declaration = Declaration(
            function,
            provider,
            key=key,
            record=record,
            approval=approval,
            approval_lifetime=approval_lifetime,
            lease=lease,
            wait=wait,
            name=name,
            caps=caps,
            undo=undo,
            not_performed=not_performed,
            money=money,
        )
        return Effect(declaration)

    return declare
