"""What users were promised, one fact to a line. `python -m tests.release.surface` prints it.

That is the exported names with their parameters, the commands, the routes and the stored fields. What a call returns is
pinned only as far as the manual shows it, and by the call that gives it, so its class can be renamed or moved.
A line may be added in any release. None may change or go.
"""

import dataclasses
import enum
import importlib
import inspect
import json
import re
import sys
import typing
from collections import deque
from functools import cache
from pathlib import Path

import msgspec
import typer

from deedlog.cli.entry_point import app
from deedlog.events.bodies import Body
from deedlog.events.codec import BODY_TYPES
from deedlog.service import openapi

MODULES = (
    "deedlog",
    "deedlog.aio",
    "deedlog.client",
    "deedlog.providers.http",
    "deedlog.providers.stripe",
    "deedlog.notifications",
    "deedlog.relay",
    "deedlog.testing",
    "deedlog.adapters.eventsourcing",
    "deedlog.adapters.langchain",
    "deedlog.adapters.langgraph",
    "deedlog.adapters.openai_agents",
    "deedlog.adapters.pydantic_ai",
)
_PROTOCOLS = ("__enter__", "__aenter__", "__iter__", "__aiter__", "__call__", "__len__")

_ROOT = Path(__file__).parents[2]
_NOT_FOR_USERS = ("architecture.md", "testing.md", "format.md", "performance.md")
_DEEPEST = 3

# Without an underscore only because other layers call them. The reference leaves them out too.
INTERNAL = {
    "DeedlogSaver": ("writes_to",),
    "DeedlogSession": ("chat_writer",),
    "Embedder": ("batch", "busy"),
    "LocalEmbedder": ("batch", "busy", "reset_in_child"),
    "OpenAIEmbedder": ("batch", "busy"),
    "OpenAIExtractor": ("busy", "complete"),
    "Topic": ("heads", "pages"),
}


def lines(*, every_way=False):
    """With `every_way`, what is returned is listed under each call that gives it, and not only under the first."""
    return sorted({*python(every_way, set()), *commands(), *routes(), *events()})


def is_public(class_name, name):
    return not name.startswith("_") and not name.isupper() and name not in INTERNAL.get(class_name, ())


def is_twin(path):
    """Whether this is the async side of a class. Another test holds it level with the blocking one."""
    return bool(re.fullmatch(r".*\.Async\w+|deedlog\.aio\.[A-Z]\w+", path))


def is_shown(name):
    """Whether the manual shows a field or method of a result by this name, or showed it in a release."""
    return name in _words_in_the_manual() or name in _released_words()


def returned_classes():
    """The classes that public calls return, and that no module exports."""
    found = set()
    for _ in python(every_way=False, seen=found):
        pass
    exported = {getattr(module, name) for module in map(importlib.import_module, MODULES) for name in module.__all__}
    return found - exported


@cache
def _released_words():
    return set(re.findall(r"^returned \S*\.(\w+)", Path(__file__).with_suffix(".txt").read_text(), re.MULTILINE))


@cache
def _words_in_the_manual():
    pages = [_ROOT / "README.md", *(each for each in (_ROOT / "docs").rglob("*.md") if each.name not in _NOT_FOR_USERS)]
    code = (found for page in pages for found in re.findall(r"```.*?```|`[^`]+`", page.read_text(), re.DOTALL))
    return {word for each in code for word in re.findall(r"\w+", each)}


def python(every_way, seen):
    returned = deque()
    for module in map(importlib.import_module, MODULES):
        for name in module.__all__:
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            yield f"python {path}"
            seen.add(thing)
            if is_twin(path):
                continue
            if inspect.isclass(thing):
                yield from _exported_class(path, thing, returned)
            elif inspect.isfunction(thing):
                yield from _function(path, thing, returned)
    for _ in range(_DEEPEST):
        reached, returned = sorted(returned, key=lambda each: (len(each[0]), each[0])), deque()
        for path, kind in reached:
            if kind not in seen and kind.__module__ != "deedlog.aio":
                seen |= set() if every_way else {kind}
                shown = (lambda _: True) if every_way else is_shown
                yield from (line.replace("python", "returned", 1) for line in _members(path, kind, returned, shown))


def _exported_class(path, kind, returned):
    if issubclass(kind, BaseException):
        yield from (f"python {path} is a {base.__name__}" for base in kind.__mro__[1:-2])
    elif not path.endswith(("Memory", "Conversation", "Run", ".Effect")):
        yield from _parameters(path, inspect.signature(kind))
    yield from _members(path, kind, returned, lambda _: True)


def _members(path, kind, returned, is_wanted):
    def is_pinned(name):
        return name in _PROTOCOLS or (is_public(kind.__name__, name) and is_wanted(name))

    if issubclass(kind, enum.Enum):
        yield from (f"python {path} = {member.value}" for member in kind)
        return
    for each in (each for each in kind.__mro__ if each.__module__.startswith("deedlog")):
        for name, annotation in inspect.get_annotations(each).items():
            if is_pinned(name):
                yield f"python {path}.{name}"
                returned += ((f"{path}.{name}", found) for found in _kinds(annotation, each))
        if "__init__" in vars(each) and not dataclasses.is_dataclass(each) and not issubclass(each, msgspec.Struct):
            names = re.findall(r"self\.([a-z]\w*)(?=[\w., :\[\]|]* = )", _source(each.__init__))
            yield from (f"python {path}.{name}" for name in names if is_pinned(name))
        for name, member in vars(each).items():
            if isinstance(member, property) and is_pinned(name):
                yield f"python {path}.{name}"
                annotation = member.fget.__annotations__.get("return")
                returned += ((f"{path}.{name}", found) for found in _kinds(annotation, member.fget))
            elif inspect.isfunction(function := getattr(member, "__func__", member)) and is_pinned(name):
                yield from _function(f"{path}.{name}", function, returned)


def _source(function):
    return inspect.getsource(function) if function.__module__.startswith("deedlog") else ""


def _function(path, function, returned):
    yield f"python {path}()" + " async" * inspect.iscoroutinefunction(function)
    yield from _parameters(path, inspect.signature(function))
    returned += ((f"{path}()", found) for found in _kinds(function.__annotations__.get("return"), function))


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
    document = json.loads(openapi.document())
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
    common = Body.__struct_encode_fields__
    yield from (f"event *.{field}" for field in common)
    for name, kind in BODY_TYPES.items():
        yield f"event {name}"
        yield from (f"event {name}.{field}" for field in kind.__struct_encode_fields__ if field not in common)


if __name__ == "__main__":
    print(*lines(), sep="\n")
