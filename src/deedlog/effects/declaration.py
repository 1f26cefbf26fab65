"""Declaring an effect, and turning a call of it into a key and canonical arguments."""

import inspect
import re
import string
from collections.abc import Callable
from datetime import date, time, timedelta
from enum import Enum
from numbers import Number
from typing import Any, NoReturn
from uuid import UUID

from msgspec import Struct

from deedlog.events import values
from deedlog.events.clock import check_span
from deedlog.events.errors import EffectForbidden, InvalidInput, OutcomeUnknown
from deedlog.events.limits import check_name
from deedlog.events.provider import Provider
from deedlog.events.values import describe

# Defaults of these types are data. Any other object is taken for a dependency, such as a client.
_PLAIN_VALUES = (Number, date, time, timedelta, UUID, Enum, bytes, set, frozenset, dict, list, tuple)

Template = str | Callable[..., str]


class BoundCall(Struct, frozen=True):
    """One call of an effect, with its arguments checked and its key and record filled in."""

    key: str
    record: str | None
    arguments: dict[str, Any]
    needs_approval: bool


class EffectSpec(Struct, frozen=True, kw_only=True):
    """What the rules need to know of an effect, whether its function is in this process or in a client."""

    name: str
    provider: Provider
    approval_lifetime: timedelta | None
    lease: timedelta
    wait: timedelta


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
        approval: bool | Callable[..., bool],
        approval_lifetime: timedelta | None,
        lease: timedelta,
        wait: timedelta,
        name: str | None,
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
        self.key_template, self._record, self._approval = key, record, approval
        declared = inspect.signature(function)
        self._takes_key = "key" in declared.parameters
        self.signature = declared.replace(parameters=[p for p in declared.parameters.values() if p.name != "key"])
        self._check_declaration()

    @property
    def spec(self) -> EffectSpec:
        return EffectSpec(
            name=self.name,
            provider=self.provider,
            approval_lifetime=self.approval_lifetime,
            lease=self.lease,
            wait=self.wait,
        )

    def bind(self, args: tuple[object, ...], kwargs: dict[str, object]) -> BoundCall:
        """Work out a call's arguments, key and record, and whether it needs approval."""
        if "key" in kwargs:
            raise InvalidInput(f"The key of {self.name} comes from its declaration. Nothing was performed.")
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
        return BoundCall(
            key=self.fill(self.key_template, arguments, "key"),
            record=None if self._record is None else self.fill(self._record, arguments, "record"),
            arguments=arguments,
            needs_approval=self._needs_approval(arguments),
        )

    def invoke(self, arguments: dict[str, Any], outside_key: str) -> Any:
        """Call the function. Only code that has committed the start of an attempt may do this."""
        key = {"key": outside_key} if self._takes_key else {}
        result = self.function(**values.snapshot(arguments, "arguments"), **key)
        if inspect.isgenerator(result) or inspect.isasyncgen(result):
            raise InvalidInput(f"{self.name} gave a generator, which nothing will run")
        return result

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
        for template in (self.key_template, self._record):
            for field in _fields(template) if isinstance(template, str) else ():
                if field not in self.signature.parameters:
                    raise InvalidInput(f"{template!r} names {field!r}, which is not a parameter of {self.name}.")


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


def _fields(template: str) -> list[str]:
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
    approval: bool | Callable[..., bool] = False,
    approval_lifetime: timedelta | None = None,
    lease: timedelta = timedelta(seconds=60),
    wait: timedelta = timedelta(seconds=2),
    name: str | None = None,
) -> Callable[[Callable[..., Any]], Effect]:
    """Declare a function, sync or async, as something that must happen at most once for each key.

    `key` and `record` are format strings over the arguments, or functions of them, as `approval` may be.
    An attempt counts as in progress for `lease`. A caller that finds one waits up to `wait` for its result.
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
        )
        return Effect(declaration)

    return declare
