"""A MkDocs hook that makes the Python reference: a page for each public module, one for errors, and one for results.

tests/release/surface.py says what is public. This file says where each name goes, and mkdocstrings writes the rest.
"""

import importlib
import inspect
import json
import sys
from functools import cached_property
from pathlib import Path
from types import FunctionType

import griffe
from mkdocs.structure.files import File

sys.path.append(str(Path(__file__).parents[2]))
from tests.release import surface

_INDEX = "reference/python.md"
_FIRST = ("open", "Memory", "Conversation", "Run", "effect", "Rule", "Client")
_MADE_BY_DEEDLOG = ("Memory", "Conversation", "Run", "Effect", "Workflow")  # So their constructors are left out.
_METHODS = (FunctionType, property, cached_property, classmethod, staticmethod)
_RESULTS = """What calls return. Do not import these classes: they may be renamed or moved. Of their fields and methods,
those that the guides show [are kept](../python.md)."""


class FieldList(griffe.Extension):
    """Lists a class's fields in one block under its docstring, where mkdocstrings would give each a heading."""

    def on_class(self, *, cls, **_):
        if "dataclass" in cls.labels:
            return  # Its signature has them.
        public = (each for name, each in cls.all_members.items() if surface.is_public(cls.name, name))
        fields = [_field(each) for each in public if each.is_attribute and _is_field(each)]
        if fields:
            own = cls.docstring.value if cls.docstring else ""
            cls.docstring = griffe.Docstring("\n".join([own, "", '```py title="Fields"', *fields, "```"]), parent=cls)


def _is_field(attribute):
    return "property" not in attribute.labels and not str(attribute.value).startswith("offload(")


def _field(attribute):
    annotation = f": {attribute.annotation}" if attribute.annotation else ""
    has_default = attribute.value is not None and "class-attribute" in attribute.labels
    return f"{attribute.name}{annotation}{f' = {attribute.value}' * has_default}"


def on_files(files, config):
    pages = dict(_pages())
    for title, text in pages.items():
        files.append(File.generated(config, f"reference/python/{title.lower()}.md", content=f"# {title}\n\n{text}"))
    (section,) = (each["Reference"] for each in config.nav if "Reference" in each)
    modules = [{title.removeprefix("deedlog."): f"reference/python/{title.lower()}.md"} for title in pages]
    section[section.index(_INDEX)] = {"Python": [{"What is public": _INDEX}, *modules]}


def on_page_markdown(markdown, page, **_):
    """Links the names of modules to their pages, which a git host does not have."""
    if page.file.src_uri == _INDEX:
        for name in surface.MODULES:
            markdown = markdown.replace(f"`{name}`", f"[`{name}`](python/{name}.md)")
        markdown += "\n[Errors](python/errors.md) and [what calls return](python/results.md) have a page each.\n"
    return markdown


def _pages():
    errors = []
    for module in map(importlib.import_module, surface.MODULES):
        entries = [module.__doc__]
        for name in sorted(module.__all__, key=_place):
            thing, path = getattr(module, name), f"{module.__name__}.{name}"
            if inspect.isclass(thing) and issubclass(thing, BaseException):
                errors.append(_entry(path, [], show_bases=True, show_root_full_path=True, merge_init_into_class=False))
            else:
                methods = [] if surface.is_twin(path) else _methods(thing)
                entries.append(_entry(path, methods, merge_init_into_class=name not in _MADE_BY_DEEDLOG))
        yield module.__name__, "\n\n".join(entries)
    yield "Errors", "\n\n".join(errors)
    yield "Results", "\n\n".join([_RESULTS, *_results()])


def _results():
    kinds = surface.returned_classes()
    local = {kind.__name__ for kind in kinds if not kind.__module__.startswith("deedlog.client")} | {*_MADE_BY_DEEDLOG}
    for kind in sorted(kinds, key=lambda kind: (kind.__name__, kind.__module__)):
        if not (kind.__module__.startswith("deedlog.client") and kind.__name__ in local):  # Those repeat a local one.
            methods = list(filter(surface.is_shown, _methods(kind)))
            yield _entry(f"{kind.__module__}.{kind.__name__}", methods, merge_init_into_class=False)


def _place(name):
    return _FIRST.index(name) if name in _FIRST else len(_FIRST), name[0].isupper(), name


def _entry(path, methods, **options):
    """What tells mkdocstrings to describe one thing."""
    return f"::: {path}\n    options: {json.dumps({'members': methods, 'inherited_members': methods, **options})}"


def _methods(thing):
    """A class's public methods and properties. One that fills in a framework's needs a docstring to be shown."""
    bases = getattr(thing, "__mro__", ())
    ours = [each for each in bases if each.__module__.startswith("deedlog")]
    theirs = {name for each in bases if each not in ours for name in vars(each)}
    return sorted(
        {
            name
            for each in ours
            for name, member in vars(each).items()
            if isinstance(member, _METHODS) and surface.is_public(thing.__name__, name)
            if member.__doc__ or name not in theirs
        }
    )
