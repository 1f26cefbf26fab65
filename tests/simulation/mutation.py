"""Breaking one guard of the product, in this process only, by compiling its function from changed source."""

import inspect
from contextlib import contextmanager
from functools import cache
from importlib import import_module
from pathlib import Path
from types import CodeType

import deedlog

_PACKAGE = Path(deedlog.__file__).parent


@cache
def _sources():
    folders = [each for each in _PACKAGE.iterdir() if each.is_dir()]  # One by one, since some are links.
    return {path: path.read_text() for folder in folders for path in folder.rglob("*.py")}


@cache
def place_of(text):
    """By its text alone, so that a guard may move to another file."""
    found = [path for path, source in _sources().items() for _ in range(source.count(text))]
    if len(found) != 1:
        raise LookupError(f"{text!r} is in the product {len(found)} times. Bring guards.py up to date.")
    return found[0]


@contextmanager
def broken(*changes):
    """Each change is a piece of the source and what replaces it, within the same lines of a function."""
    sources, swapped = {}, []
    for old, new in changes:
        path = place_of(old)
        sources[path] = sources.get(path, _sources()[path]).replace(
            old, new + "\n" * (old.count("\n") - new.count("\n"))
        )
    try:
        for path, source in sources.items():
            module = import_module(".".join(("deedlog", *path.relative_to(_PACKAGE).with_suffix("").parts)))
            sound = _compiled(_sources()[path], path)
            changed = {name: code for name, code in _compiled(source, path).items() if code != sound[name]}
            if not changed:
                raise LookupError(f"The change to {path.name} is in no function.")
            for name, code in changed.items():
                function = _function(module, name)
                swapped.append((function, function.__code__))
                function.__code__ = code
        yield
    finally:
        for function, code in swapped:
            function.__code__ = code


@cache
def _compiled(source, path):
    return dict(_functions(compile(source, path, "exec")))


def _functions(code):
    for each in code.co_consts:
        if isinstance(each, CodeType) and not each.co_name.startswith("<"):
            yield from [(each.co_qualname, each)] if each.co_flags & inspect.CO_OPTIMIZED else _functions(each)


def _function(module, name):
    found = module
    for part in name.split("."):
        found = inspect.getattr_static(found, part)
    return inspect.unwrap(getattr(found, "fget", None) or getattr(found, "func", found))
