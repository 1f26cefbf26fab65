"""Writes docs/reference.md from the signatures and docstrings: `python -m tests.release.reference`."""

import importlib
import inspect
import re
from datetime import timedelta
from pathlib import Path

import deedlog
from tests.release.surface import MODULES, is_public

OPENING = """# Python reference

Public names are those on this page, and the fields and methods of their results that the manual shows. They keep
working in every later release, as do the [commands](commands.md), the [routes](service.md), the [topic](kafka.md)
and the [stored format](format.md). `tests/release/surface.txt` lists them, and a test holds them there.
Import only from the modules named here. This page is made from the source; `help()` gives the types and the rest of
each description.

`deedlog.aio` has `open`, `Memory`, `Conversation` and `Run` with the same names and arguments, awaited.
"""
WITH_METHODS = ("Memory", "Conversation", "Run", "Client")


def page():
    parts, errors = [OPENING], []
    for module in (importlib.import_module(name) for name in MODULES if name != "deedlog.aio"):
        things = {name: getattr(module, name) for name in module.__all__}
        raised = {name for name, each in things.items() if inspect.isclass(each) and issubclass(each, Exception)}
        errors += [(f"{module.__name__}.{name}".removeprefix("deedlog."), things[name]) for name in sorted(raised)]
        names = sorted(things.keys() - raised - set(WITH_METHODS), key=lambda name: (name[0].isupper(), name))
        rows = [_row(name, things[name]) for name in (*names, *things.keys() & {"Client"})]
        parts.append(_table(f"## `{module.__name__}`", rows))
        parts += [_table(f"### `{name}`", _members(things[name])) for name in WITH_METHODS if name in things]
    rows = [f"| `{name}` | {_bases(kind)} | {_summary(kind)} |" for name, kind in errors]
    parts.append("\n".join(["## Errors\n", "| Name | Is also | |", "|---|---|---|", *rows, ""]))
    return "\n".join(parts)


def _table(title, rows):
    return "\n".join([f"{title}\n", "| Name | |", "|---|---|", *rows, ""])


def _members(kind):
    members = ((name, getattr(kind, name)) for name in dir(kind) if is_public(kind, name))
    rows = [_row(name, each) for name, each in members if isinstance(each, property) or inspect.isfunction(each)]
    return [row.replace("|  |", "| As in `Memory`. |") for row in rows] if kind.__name__ == "Client" else rows


def _row(name, thing):
    is_made_by_us = thing in (deedlog.Effect, deedlog.Embedder, deedlog.Event, deedlog.Finding, deedlog.Report)
    return (
        f"| `{name}{'' if isinstance(thing, property) or is_made_by_us else _signature(thing)}` | {_summary(thing)} |"
    )


def _signature(thing):
    words, parameters = [], [each for each in inspect.signature(thing).parameters.values() if each.name != "self"]
    for each in parameters:
        if each.kind is each.KEYWORD_ONLY and not any(word.startswith("*") for word in words):
            words.append("*")
        stars = {each.VAR_POSITIONAL: "*", each.VAR_KEYWORD: "**"}.get(each.kind, "")
        words.append(f"{stars}{each.name}{'' if each.default is each.empty else '=' + _default(each.default)}")
    return f"({', '.join(words)})"


def _default(value):
    if isinstance(value, timedelta):
        return f"timedelta(days={value.days})" if value.days else f"timedelta(seconds={value.total_seconds():g})"
    return repr(value) if isinstance(value, str | int | float | tuple | None) else "..."


def _summary(thing):
    text = vars(thing).get("__doc__") if inspect.isclass(thing) else thing.__doc__
    first = re.sub(r"\s+", " ", (text or "").partition("\n\n")[0]).strip()
    return "" if first.startswith(f"{getattr(thing, '__name__', '')}(") else first.replace("|", "\\|")


def _bases(kind):
    return ", ".join(f"`{base.__name__}`" for base in kind.__bases__ if base is not deedlog.DeedlogError)


if __name__ == "__main__":
    Path("docs/reference.md").write_text(page())
