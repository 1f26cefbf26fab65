"""The rules file: a `deedlog.Rule` for each tool, written in TOML."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import Any

from deedlog.adapters.call_turns import SAME_CALL_WITHIN
from deedlog.adapters.gateway.conditions import compile_condition
from deedlog.adapters.gateway.jsonrpc import at
from deedlog.adapters.gateway.toml_table import Table, read_table, suggestion
from deedlog.effects.declaration import ApprovalRule, Effect
from deedlog.effects.tool_rule import Rule, RuleDeclaration, Schema
from deedlog.events.clock import parse_age
from deedlog.events.effect_terms import Cap, Money
from deedlog.events.errors import InvalidInput
from deedlog.events.provider import Provider

_SPANS = ("approval_lifetime", "lease", "wait")
_OF_RULE = ("key", "record", "approval", "caps", "money", "provider", "name", "undo", *_SPANS)
_OF_GATEWAY = ("not_performed", "same_call_within")
_OF_APPROVAL = ("when", "approvers", "allowed", "exclude_requester", "editable")


@dataclass(frozen=True, kw_only=True)
class ToolRule:
    """How one tool is treated. The defaults are those of a tool that has no table.

    `rule_for` gives the Rule for the tool's schema, and raises InvalidInput if the two do not fit. An error that holds
    one of the texts in `not_performed` proves that nothing happened.
    """

    rule_for: Callable[[Schema], Rule] = lambda _: Rule(approval=True)
    not_performed: tuple[str, ...] = ()
    same_call_within: timedelta = SAME_CALL_WITHIN
    is_read_only: bool = False

    @classmethod
    def of(cls, rule: Rule, **options: Any) -> "ToolRule":
        return cls(rule_for=lambda _: rule, **options)


@dataclass(frozen=True, kw_only=True)
class Rules:
    """The rules for some `tools`, and the `default` for any other that the server does not mark read-only."""

    tools: Mapping[str, ToolRule]
    default: ToolRule = field(default_factory=ToolRule)
    asks_in_host: bool = True
    source: Table | None = None

    def check(self, schemas: Mapping[str, Schema]) -> None:
        """Hold the rules against the server's tools. A misspelt rule would leave the real tool without its own."""
        for tool, rule in self.tools.items():
            if tool not in schemas:
                problem = f"There is a rule for {tool!r}, but no such tool. {suggestion(tool, sorted(schemas))}"
                raise self.source.error(problem, "tools", tool) if self.source else InvalidInput(problem)
            RuleDeclaration(tool, rule.rule_for(schemas[tool])).learn(schemas[tool])


def read_rules(path: Path, providers: Sequence[Provider] = (), effects: Sequence[Effect] = ()) -> Rules:
    """Read a rules file, which may name these providers and effects. Raises InvalidInput, with the line."""
    file = read_table(path)
    file.allow("tools", "ask_in_host", *_OF_GATEWAY, advice="A tool's rule goes under [tools.NAME].")
    default, tools = _with_gateway_fields(ToolRule(), file), {}
    for tool in (tables := file.table("tools")).fields:
        table = tables.table(tool)
        table.allow(*_OF_RULE, *_OF_GATEWAY, "read_only", advice=_advice(tool, table))
        if (is_read_only := bool(table.get("read_only", bool))) and len(table.fields) > 1:
            raise table.error("A tool that is `read_only` is only recorded, so it takes no other field.", "read_only")
        rule_for = partial(_read_rule, tool, table, providers, effects)
        rule_for(None)
        tools[tool] = _with_gateway_fields(replace(default, rule_for=rule_for, is_read_only=is_read_only), table)
    return Rules(tools=tools, default=default, asks_in_host=file.get("ask_in_host", bool) is not False, source=file)


def _advice(tool: str, table: Table) -> str:
    unknown = next((each for each in table.fields if each not in (*_OF_RULE, *_OF_GATEWAY, "read_only")), "")
    if unknown in _OF_APPROVAL:
        return f"It belongs in the approval: approval = {{ {unknown} = ... }}."
    is_dotted = isinstance(table.fields.get(unknown), dict)
    return f'If the dot is part of the name, write [tools."{tool}.{unknown}"].' if is_dotted else ""


def _with_gateway_fields(rule: ToolRule, table: Table) -> ToolRule:
    if (texts := table.get("not_performed", bool, list, str)) is not None:
        # Every error holds the empty text.
        rule = replace(rule, not_performed=("",) * texts if isinstance(texts, bool) else table.texts("not_performed"))
    window = _span(table, "same_call_within")
    return rule if window is None else replace(rule, same_call_within=window)


def _span(table: Table, name: str) -> timedelta | None:
    with table.blaming(name):
        return parse_age(str(table.fields[name])) if name in table.fields else None


def _read_rule(
    tool: str, table: Table, providers: Sequence[Provider], effects: Sequence[Effect], schema: Schema | None
) -> Rule:
    """Builds the rule one field at a time, so that whatever `Rule` itself refuses is blamed on the right line."""
    rule = Rule()

    def add(place: Table, *at: str, **options: Any) -> None:
        nonlocal rule
        with place.blaming(*at):
            RuleDeclaration(tool, rule := replace(rule, **options)).learn(schema or {})

    add(table)
    for name, text in table.given(name=str, key=str, record=str).items():
        if not text.strip():
            raise table.error(f"`{name}` is empty.", name)
        add(table, name, **{name: text})
        if name != "name" and (meant := _unfilled_argument(text, schema)):
            raise table.error(f"This is the same text for every {meant}. For its value, write {{{meant}}}.", name)
    for name in filter(table.fields.__contains__, _SPANS):
        add(table, name, **{name: _span(table, name)})
    if (provider := table.get("provider", str)) is not None:
        with table.blaming("provider"):
            add(table, "provider", provider=_named(provider, providers) if providers else Provider(provider))
    if (undo := table.get("undo", str)) is not None:
        with table.blaming("undo"):
            add(table, "undo", undo=_named(undo, effects))
    if "money" in table.fields:
        add(money := table.table("money"), money=_money(money))
    for cap in table.tables("caps"):
        add(cap, *cap.fields.keys() & {"of"}, caps=(*rule.caps, _cap(cap)))
    if isinstance(given := table.get("approval", bool, dict, str), dict):
        (terms := table.table("approval")).allow(*_OF_APPROVAL)
        add(terms, approval=(approval := ApprovalRule()))
        for name in terms.fields:
            with terms.blaming(name):
                add(terms, name, approval=(approval := replace(approval, **{name: _term(terms, name, schema)})))
    elif given:
        with table.blaming("approval"):
            add(table, "approval", approval=given is True or compile_condition(given, schema))
    elif given == "":
        raise table.error("The condition is empty.", "approval")
    return rule


def _unfilled_argument(template: str, schema: Schema | None) -> str | None:
    """An argument that a format string was meant to hold, as in "order" or "{{order}}"."""
    names = at(schema, "properties")
    return next((name for name in names if template == name or f"{{{{{name}}}}}" in template), None)


def _named(name: str, known: Sequence[Any]) -> Any:
    if (found := next((each for each in known if each.name == name), None)) is None:
        raise InvalidInput(f"--app gives nothing named {name!r}. {suggestion(name, [each.name for each in known])}")
    return found


def _term(terms: Table, name: str, schema: Schema | None) -> Any:
    if name == "when":
        return compile_condition(terms.get(name, str), schema)
    if name in ("allowed", "editable"):
        return terms.texts(name)
    return terms.get(name, int) if name == "approvers" else terms.get(name, bool, str)


def _cap(table: Table) -> Cap:
    table.allow(*Cap.__struct_fields__)
    limit = table.get("limit", int, float, is_required=True)
    options: dict[str, Any] = table.given(of=str, per=str, then=str, name=str) | {"within": _span(table, "within")}
    with table.blaming("limit"):
        Cap(limit)
    for name, value in options.items():
        with table.blaming(name):
            Cap(limit, **{name: value})
    return Cap(limit, **options)


def _money(table: Table) -> Money:
    table.allow(*Money.__struct_fields__)
    of, currency = table.get("of", str, is_required=True), table.get("currency", str, is_required=True)
    with table.blaming():
        return Money(of, currency, **table.given(decimals=int))
