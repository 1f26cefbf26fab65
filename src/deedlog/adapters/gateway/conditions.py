"""The conditions of a rules file, in the Common Expression Language (CEL). It has no side effects, and always ends."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from cel_expr_python import cel  # type: ignore[import-untyped]

from deedlog.effects.tool_rule import Schema
from deedlog.events.errors import InvalidInput

# A "number" is left open, since it arrives as an int or as a double.
_TYPES = {"string": cel.Type.STRING, "boolean": cel.Type.BOOL, "integer": cel.Type.INT}
_ALL_ARGUMENTS = "args"
_FIELD_OR_TEXT = re.compile(rf"""(?<![\w.]){_ALL_ARGUMENTS}\.(\w+)\b(?!\()|"(?:\\.|[^"\\])*"|'(?:\\.|[^'\\])*'""")


def compile_condition(source: str, schema: Schema | None) -> Callable[..., bool]:
    """A function of a tool's arguments, which raises unless the condition gives true or false.

    Raises InvalidInput for bad syntax and, if the schema lists the arguments, for a name or a type that does not fit.
    """
    properties = schema.get("properties") if schema else None
    known = properties if isinstance(properties, Mapping) else None
    variables = {name: _type_of(each) for name, each in (known or {}).items() if name.isascii() and name.isidentifier()}
    try:
        environment = cel.NewEnv(variables={_ALL_ARGUMENTS: cel.Type.DYN} | variables)
        expression = environment.compile(source, disable_check=known is None)
    except (RuntimeError, TypeError) as error:
        problem = re.sub(r"^.*?<input>:-?\d+:-?\d+: | \(in container ''\)", "", str(error).partition("\n")[0])
        names = f" The tool's arguments are: {', '.join(known) or 'none'}." if known is not None else ""
        raise InvalidInput(f"The condition is not valid CEL: {problem}.{names}") from None
    if known is not None:
        if expression.return_type() not in (cel.Type.BOOL, cel.Type.DYN):
            raise InvalidInput("The condition must give true or false, as `cents > 5000` does.")
        # `has(args.misspelt)` would be false for ever.
        for name in filter(None, () if _ALL_ARGUMENTS in known else _FIELD_OR_TEXT.findall(source)):
            if name not in known:
                raise InvalidInput(f"The condition names {name!r}, which is not an argument of that tool.")

    whole = [name for name, each in (known or {}).items() if _type_of(each) == cel.Type.INT]

    def holds(**arguments: Any) -> bool:
        # JSON has one kind of number, and some hosts write 4800 as 4800.0.
        arguments |= {
            name: int(value) for name in whole if isinstance(value := arguments.get(name), float) and value.is_integer()
        }
        result = expression.eval(data={_ALL_ARGUMENTS: arguments} | arguments)
        if result.type() != cel.Type.BOOL:
            raise ValueError(f"`{source}` gave neither true nor false: {str(result.value()).removeprefix('UNKNOWN: ')}")
        return bool(result.value())

    return holds


def _type_of(described: object) -> cel.Type:
    name = described.get("type") if isinstance(described, dict) else None
    return _TYPES.get(name, cel.Type.DYN) if isinstance(name, str) else cel.Type.DYN
