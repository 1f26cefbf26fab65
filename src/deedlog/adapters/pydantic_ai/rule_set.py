"""An agent's rules, held against the tools that each step of a run offers."""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any

from pydantic_ai import FunctionToolset, RunContext
from pydantic_ai.toolsets import ToolsetTool

from deedlog.adapters import AnyMemory
from deedlog.adapters.protection import Protection
from deedlog.effects.declaration import ApprovalRule
from deedlog.effects.tool_rule import Rule, Schema
from deedlog.events.errors import InvalidInput

_ASKS = "deedlog_requires_approval"  # In the metadata of a tool that was declared with `requires_approval=True`.


class RuleSet:
    """The rules of one capability. `names` are tools that a step may not offer."""

    def __init__(self, mem: AnyMemory, rules: Mapping[str, Rule], names: Iterable[str]) -> None:
        self._protection = Protection(mem, rules)
        self._asking = Protection(mem, {name: _always_asking(rule) for name, rule in rules.items()})
        self.mem, self._ruled, self._known = self._protection.mem, frozenset(rules), set(names)
        self._schemas: dict[str, Schema] = {}

    def __contains__(self, tool: object) -> bool:
        return tool in self._ruled

    def protection_of(self, tool: ToolsetTool[Any]) -> Protection:
        return self._asking if (tool.tool_def.metadata or {}).get(_ASKS) else self._protection

    def applied_to(self, tools: dict[str, ToolsetTool[Any]], ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        """Check the rules. A tool that requires approval now gets it through its rule, so it is asked for once."""
        if not self._ruled <= self._known:
            self._check_names(tools, ctx)
        for name in self._ruled & tools.keys():
            definition = tools[name].tool_def
            if definition.kind == "external":
                raise InvalidInput(f"{name} has a rule, but is an external tool, which this process does not run.")
            if self._schemas.get(name) != (schema := definition.parameters_json_schema):
                self._protection.check({name: schema}, is_complete=False)
                self._asking.check({name: schema}, is_complete=False)
                self._schemas[name] = schema
            if definition.kind == "unapproved":
                own = replace(definition, kind="function", metadata=(definition.metadata or {}) | {_ASKS: True})
                tools = tools | {name: replace(tools[name], tool_def=own)}
        return tools

    def _check_names(self, tools: Iterable[str], ctx: RunContext[Any]) -> None:
        # A toolset that nothing wraps offers its tools under these names, whenever their `prepare` lets it.
        plain = [each for each in (ctx.agent.toolsets if ctx.agent else ()) if isinstance(each, FunctionToolset)]
        known = self._known.union(tools, *(each.tools for each in plain))
        try:
            self._protection.check(dict.fromkeys(known))
        except InvalidInput as error:
            raise InvalidInput(f"{error} If it is offered only later, name it in the capability's `tools`.") from None
        self._known = known


def _always_asking(rule: Rule) -> Rule:
    return replace(
        rule, approval=replace(rule.approval, when=None) if isinstance(rule.approval, ApprovalRule) else True
    )
