"""Everything that a program can depend on, one fact to a line. `python -m tests.release.surface` prints it.

A line may be added in any release. None may change or go, so the lines are as small as they can be.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import sys
import typing

import msgspec
import typer

from deedlog.cli.app import app
from deedlog.events.codec import BODY_TYPES
from deedlog.service import schema

MODULES = (
    "deedlog",
    "deedlog.aio",
    "deedlog.client",
    "deedlog.relay",
    "deedlog.testing",
    "deedlog.adapters.eventsourcing",
    "deedlog.adapters.langgraph",
    "deedlog.adapters.openai_agents",
)
_PROTOCOLS = ("__enter__", "__aenter__", "__iter__", "__aiter__", "__call__", "__len__")

# Without an underscore only because other layers call them. The reference leaves them out too.
INTERNAL = {
    "Attempt": ("presence",),
    "Approval": ("has_lapsed",),
    "Body": ("upcast", "made_from"),
    "EffectState": ("standing_of",),
    "LocalEmbedder": ("reset_in_child",),
    "ReplyState": ("by_the_clock",),
    "Topic": ("heads", "pages"),
}


def lines():
    return sorted({*python(), *commands(), *routes(), *events()})


def is_public(kind, name):
    return not name.startswith("_") and not name.isupper() and name not in INTERNAL.get(kind.__name__, ())


def python():
    """What the modules export, and the members of all that can be got from those. Only exports have an address."""
    waiting, exported = [], {}
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield f"python {path}"
            if inspect.isclass(thing):
                exported.setdefault(thing, path)
                waiting.append(thing)
            elif inspect.isfunction(thing):
                yield from _function(path, thing, waiting)
    seen = set()
    while waiting:
        if (kind := waiting.pop()) not in seen:
            seen.add(kind)
            yield from _class(exported.get(kind) or _label(kind), kind, kind in exported, waiting)


def _label(kind):
    package = kind.__module__.split(".")[1]
    return f"<{package}.{kind.__name__}>" if package in ("aio", "client") else f"<{kind.__name__}>"


def _class(path, kind, is_exported, waiting):
    ours = [each for each in kind.__mro__ if each.__module__.startswith("deedlog")]
    if issubclass(kind, enum.Enum):
        yield from (f"python {path} = {member.value}" for member in kind)
        return
    if issubclass(kind, BaseException):
        yield from (f"python {path} is a {base.__name__}" for base in kind.__mro__[1:-2])
    elif is_exported and not path.endswith(("Memory", "Conversation", "Run", ".Effect")):
        yield from _parameters(path, inspect.signature(kind))
    for each in ours:
        for name, annotation in inspect.get_annotations(each).items():
            if is_public(kind, name):
                yield f"python {path}.{name}"
                waiting += _kinds(annotation, each)
        if "__init__" in vars(each) and not dataclasses.is_dataclass(each) and not issubclass(each, msgspec.Struct):
            for name in re.findall(r"self\.([a-z]\w*)(?=[\w., :\[\]|]* = )", _source(each.__init__)):
                if is_public(kind, name):
                    yield f"python {path}.{name}"
        for name, member in vars(each).items():
            if not is_public(kind, name) and name not in _PROTOCOLS:
                continue
            if isinstance(member, property):
                yield f"python {path}.{name}"
                waiting += _kinds(member.fget.__annotations__.get("return"), member.fget)
            elif inspect.isfunction(function := getattr(member, "__func__", member)):
                yield from _function(f"{path}.{name}", function, waiting)


def _source(function):
    return inspect.getsource(function) if function.__module__.startswith("deedlog") else ""


def _function(path, function, waiting):
    yield f"python {path}()" + " async" * inspect.iscoroutinefunction(function)
    yield from _parameters(path, inspect.signature(function))
    waiting += _kinds(function.__annotations__.get("return"), function)


def _parameters(path, signature):
    given = [each for each in signature.parameters.values() if each.name not in ("self", "cls")]
    for place, each in enumerate(given, 1):
        if each.kind in (each.VAR_POSITIONAL, each.VAR_KEYWORD):
            yield f"python {path}({'*' if each.kind is each.VAR_POSITIONAL else '**'})"
            continue
        name = "" if each.kind is each.POSITIONAL_ONLY else each.name
        place = "" if each.kind is each.KEYWORD_ONLY else f"{place}:"
        default = " required" if each.default is each.empty else f"={_shown(each.default)}"
        yield f"python {path}({place}{name}{default})"


def _shown(default):
    return repr(default) if isinstance(default, str | int | float | tuple | None) else "..."


def _kinds(annotation, owner):
    if isinstance(annotation, typing.ForwardRef):
        annotation = annotation.__forward_arg__
    if isinstance(annotation, str):
        names = vars(sys.modules[owner.__module__])
        return [
            kind
            for word in re.findall(r"\w+", annotation)
            if inspect.isclass(found := names.get(word))
            for kind in _kinds(found, owner)
        ]
    if typing.get_origin(annotation) is typing.Literal:
        return []
    kind = typing.get_origin(annotation) or annotation
    own = [kind] if inspect.isclass(kind) and kind.__module__.startswith("deedlog") else []
    return own + [found for each in typing.get_args(annotation) for found in _kinds(each, owner)]


def commands(command=None, path="deedlog"):
    command = command or typer.main.get_command(app)
    yield f"command {path}"
    for place, each in enumerate(command.params, 1):
        names = [*each.opts, *each.secondary_opts] if each.param_type_name == "option" else [f"argument {place}"]
        yield from (f"command {path} {name}" + " required" * each.required for name in names)
        if each.envvar:
            yield f"environment {each.envvar}"
    for name, inner in getattr(command, "commands", {}).items():
        yield from commands(inner, f"{path} {name}")


def routes():
    document = json.loads(schema.document())
    for path, methods in document["paths"].items():
        for method, operation in methods.items():
            yield (route := f"route {method.upper()} {path}")
            for each in operation.get("parameters", ()):
                if each["in"] != "path":
                    yield f"{route} {each['in']} {each['name']}" + " required" * each["required"]
    for name, body in document["components"]["schemas"].items():
        for field in body.get("properties", ()):
            yield f"body {name}.{field}" + " required" * (field in body.get("required", ()))


def events():
    """Views, bundles, the feed and the topic all carry these."""
    for name, kind in BODY_TYPES.items():
        yield from (f"event {name}.{field}" for field in kind.__struct_encode_fields__)


if __name__ == "__main__":
    print(*lines(), sep="\n")
