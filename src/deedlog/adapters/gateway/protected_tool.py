"""One of the server's tools under its rule, and the check of a call's arguments against the tool's schema."""

from deedlog.adapters.gateway.jsonrpc import Json, at
from deedlog.adapters.gateway.rules_file import ToolRule
from deedlog.adapters.gateway.server_tools import ServerTool
from deedlog.adapters.protection import Protection
from deedlog.adapters.schema_check import SchemaCheck
from deedlog.effects.tool_rule import defaults_in
from deedlog.memory.memory import Memory

_FURTHER_NAMES = (
    "additionalProperties",
    "unevaluatedProperties",
    "patternProperties",
    "$ref",
    "allOf",
    "anyOf",
    "oneOf",
)


class ProtectedTool:
    """A tool as the server describes it now, with its rule. Raises InvalidInput if the two do not fit."""

    def __init__(self, mem: Memory, tool: ServerTool, options: ToolRule, digest: str) -> None:
        self.described, self.options, self.digest = tool, options, digest
        self.rule = options.rule_for(tool.schema)
        self.may_ask = bool(self.rule.approval) or any(cap.then == "ask" for cap in self.rule.caps)
        self.protection = Protection(mem, {tool.name: self.rule})
        self.protection.check({tool.name: tool.schema})
        self._properties, self._check = at(tool.schema, "properties"), SchemaCheck(tool.schema)
        self._is_closed = "properties" in tool.schema and not any(map(tool.schema.get, _FURTHER_NAMES))
        self.defaults = defaults_in(tool.schema)

    def problem_with(self, arguments: Json) -> str | None:
        """Why the arguments cannot be used.

        A server may read "1842 " as 1842, take `Cents` for `cents`, or ignore a name that it does not know. The call
        would then do the same under another key, or something else than its rule has seen.
        """
        if (
            self._is_closed
            and (extra := next((name for name in arguments if name not in self._properties), None)) is not None
        ):
            return f"{extra!r:.80} is not an argument. The arguments are: {', '.join(self._properties) or 'none'}."
        return self._check.problem_with(arguments)
