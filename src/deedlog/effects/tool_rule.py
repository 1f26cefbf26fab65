"""A rule: how a tool that already exists is to be treated as an effect. The adapters apply it."""

import copy
from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextvars import ContextVar
from dataclasses import dataclass, fields
from datetime import timedelta
from typing import Any, Self

from deedlog.effects.declaration import ApprovalRule, Declaration, Effect, Errors, Template
from deedlog.events.effect_terms import Cap, Money
from deedlog.events.errors import EffectForbidden, InvalidInput, NotPerformed
from deedlog.events.provider import NO_PROVIDER, Provider

# Runs the real tool with these arguments, and gives its result as JSON or an awaitable of that. It must raise if the
# tool failed: NotPerformed if the tool was never reached, and otherwise the tool's own error.
Invoke = Callable[[dict[str, Any]], Any]
Schema = Mapping[str, Any]  # A tool's parameters, as a JSON schema.

_running_key: ContextVar[str | None] = ContextVar("deedlog_running_key", default=None)


@dataclass(frozen=True, kw_only=True)
class Rule:
    """Protects one tool. It takes the arguments of `deedlog.effect`, and is safe with none.

    Without a `key`, the same call happens once within one turn of the user's, and anew in a later turn. Format strings
    may name `user` and `conversation` beside the tool's arguments.
    """

    provider: Provider | None = None
    key: Template | None = None
    record: Template | None = None
    approval: bool | Callable[..., bool] | ApprovalRule = False
    approval_lifetime: timedelta | None = None
    lease: timedelta = timedelta(seconds=60)
    wait: timedelta = timedelta(seconds=2)
    name: str | None = None
    caps: Iterable[Cap] = ()
    undo: Effect | None = None
    not_performed: Errors = ()
    money: Money | None = None


def current_key() -> str:
    """Inside a tool that a Rule protects: the key to send to its provider."""
    if (key := _running_key.get()) is None:
        raise EffectForbidden("There is a key only while a tool with a deedlog.Rule is being called.")
    return key


class RuleDeclaration(Declaration):
    """A rule as the declaration of an effect. The tool itself is known only to the copy that each call makes."""

    def __init__(self, tool: str, rule: Rule) -> None:
        options = {each.name: getattr(rule, each.name) for each in fields(rule)}
        if not isinstance(provider := options.pop("provider") or NO_PROVIDER, Provider):
            raise InvalidInput(f"The provider in the rule for {tool} must be a deedlog.Provider.")
        self.has_key = rule.key is not None
        self.defaults: dict[str, Any] = {}
        self.required: frozenset[str] = frozenset()
        self._of_call: dict[str, str] = {}
        self._invoke: Invoke | None = None
        options.update(key=rule.key or "-", name=rule.name or tool)
        super().__init__(lambda **_: None, provider, **options)

    def learn(self, schema: Schema) -> None:
        """Take the tool's defaults from its schema. Raises InvalidInput if the rule names an argument that it lacks."""
        if not isinstance(properties := schema.get("properties"), Mapping):
            return
        for name, option in self.named_arguments().items():
            is_of_call = name in ("user", "conversation") and option.startswith(("'", '"'))
            if name not in properties and not is_of_call:
                raise InvalidInput(
                    f"In the rule for {self.name}, {option} names {name!r}, which is not an argument of that tool. "
                    f"Its arguments are: {', '.join(properties) or 'none'}."
                )
        self.required = frozenset(schema.get("required", ()))
        self.defaults = defaults_in(schema)

    def for_call(self, invoke: Invoke | None, **of_call: str | None) -> Self:
        vars(own := copy.copy(self)).update(_invoke=invoke, _of_call={k: v for k, v in of_call.items() if v})
        return own

    def fill(self, template: Template, arguments: dict[str, Any], what: str) -> str:
        return super().fill(template, self._of_call | arguments if isinstance(template, str) else arguments, what)

    def _call_function(self, arguments: dict[str, Any], outside_key: str, is_corrected: bool) -> Any:
        if self._invoke is None:
            raise NotPerformed(f"{self.name} cannot be run from here")
        token = _running_key.set(outside_key)
        try:
            result = self._invoke(arguments)
        finally:
            _running_key.reset(token)
        return _with_key(result, outside_key) if isinstance(result, Awaitable) else result

    def _check_declaration(self) -> None:
        """The tool's parameters are not known yet. See `learn`."""


def defaults_in(schema: Schema) -> dict[str, Any]:
    """The values that a tool takes for the arguments that a call leaves out."""
    properties = found if isinstance(found := schema.get("properties"), Mapping) else {}
    return {name: each["default"] for name, each in properties.items() if isinstance(each, dict) and "default" in each}


async def _with_key(result: Awaitable[Any], outside_key: str) -> Any:
    _running_key.set(outside_key)  # It runs as a task, which has a context of its own.
    return await result
