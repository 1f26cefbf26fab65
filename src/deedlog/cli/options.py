import getpass
import importlib
import os
import re
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Annotated

import typer

from deedlog.events.callbacks import only_reading
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.provider import Provider
from deedlog.events.values import describe
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.projections.projection import View
from deedlog.recall.settings import Recall
from deedlog.reconciler.mirror import Mirror

# --- `--app module:name`: the user's providers, mirrors and views.

Part = Provider | Mirror | View | Recall


def load_app(spec: str | None, store: str, tenant: str) -> list[Part]:
    """The name is one such object, a list of them, or a function that gives either."""
    if spec is None:
        return []
    module, _, name = spec.partition(":")
    if not module or not name:
        raise InvalidInput(f"--app takes module:name, such as myapp.audit:app, not {spec!r:.80}.")
    os.environ.update(DEEDLOG_STORE=store, DEEDLOG_TENANT=tenant)
    sys.path.insert(0, os.getcwd())
    try:
        with only_reading("a module that --app loads"), redirect_stdout(sys.stderr):
            found = getattr(importlib.import_module(module), name)
            found = found() if callable(found) else found
            parts = list(found) if isinstance(found, Iterable) else [found]
    except DeedlogError:
        raise
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"--app {spec} could not be loaded ({describe(error)}).") from error
    for part in parts:
        if not isinstance(part, Part):
            raise InvalidInput(
                f"--app {spec} must give Provider, Mirror, View and Recall objects, not {type(part).__name__}."
            )
    return parts


# --- The options that commands share, and opening what they name.

STORE, TENANT = ".deedlog", DEFAULT_TENANT

Store = Annotated[str, typer.Option("--store", envvar="DEEDLOG_STORE", help="A folder or a postgresql:// URL.")]
Tenant = Annotated[str, typer.Option("--tenant", envvar="DEEDLOG_TENANT", help="The tenant within the store.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
At = Annotated[str | None, typer.Option("--at", metavar="OFFSET", help="As it was at a sequence number or a time.")]
App = Annotated[
    str | None,
    typer.Option(
        "--app", envvar="DEEDLOG_APP", metavar="MODULE:NAME", help="Your providers, mirrors, views and Recall."
    ),
]
By = Annotated[str | None, typer.Option(help="Who decides; your login name if left out.")]
Reason = Annotated[str | None, typer.Option(help="Why.")]
RequiredReason = Annotated[str, typer.Option(help="What you checked, and what you found.")]
Archives = Annotated[bool, typer.Option("--archives", help="Also read every archived copy again.")]
AnyTenant = Annotated[
    str | None, typer.Option("--tenant", envvar="DEEDLOG_TENANT", help="Only this tenant; all if left out.")
]
Witness = Annotated[
    str | None, typer.Option("--witness", envvar="DEEDLOG_WITNESS", help="The witness: a file or a postgresql:// URL.")
]
Keyring = Annotated[
    str | None, typer.Option("--keyring", envvar="DEEDLOG_KEYRING", metavar="FILE", help="Holds the tenants' secrets.")
]

_UNITS = {"s": "seconds", "m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


def parse_age(text: str) -> timedelta:
    if not (parts := re.fullmatch(r"([0-9]{1,8}(?:\.[0-9]{1,8})?) ?([smhdw])|0", text.strip())):
        raise InvalidInput(f"{text!r:.80} is not an age. Write a number and s, m (minutes), h, d or w, such as 30d.")
    return timedelta(**{_UNITS[parts[2] or "s"]: float(parts[1] or 0)})


def person(by: str | None) -> str:
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise InvalidInput("This user has no login name. Say who decides with --by.") from None


def parse_offset(text: str) -> int | datetime:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is neither a sequence number nor a time like 2026-03-01T09:30Z.") from None


def views_of(app: str | None, store: str, tenant: str) -> list[View]:
    return [each for each in load_app(app, store, tenant) if isinstance(each, View)]


@contextmanager
def reading(
    store: str, tenant: str, at: str | None = None, app: str | None = None, witness: str | None = None
) -> Iterator[Memory]:
    when = None if at is None else parse_offset(at)
    given = load_app(app, store, tenant)
    views = [each for each in given if isinstance(each, View)]
    # A command is too short for work in the background.
    recall = next((replace(each, background=False) for each in given if isinstance(each, Recall)), None)
    with memory.open(store, tenant, read_only=True, views=views, witness=witness, recall=recall) as mem:
        if when is None:
            yield mem
        else:
            with mem.at(when) as past:
                yield past


def writing(store: str, tenant: str, witness: str | None = None) -> Memory:
    return memory.open(store, tenant, create=False, witness=witness)
