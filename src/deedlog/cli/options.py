"""The options that commands share, and opening what they name."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime
from typing import Annotated

import typer

from deedlog.cli.user_app import load_app
from deedlog.events.errors import InvalidInput
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.memory import opening
from deedlog.memory.memory import Memory
from deedlog.projections.custom import View

STORE, TENANT = ".deedlog", DEFAULT_TENANT

Store = Annotated[str, typer.Option("--store", envvar="DEEDLOG_STORE", help="A folder or a postgresql:// URL.")]
Tenant = Annotated[str, typer.Option("--tenant", envvar="DEEDLOG_TENANT", help="The tenant within the store.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
At = Annotated[str | None, typer.Option("--at", metavar="OFFSET", help="As it was at a sequence number or a time.")]
App = Annotated[
    str | None,
    typer.Option("--app", envvar="DEEDLOG_APP", metavar="MODULE:NAME", help="Your providers, mirrors and views."),
]


def offset(text: str) -> int | datetime:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is neither a sequence number nor a time like 2026-03-01T09:30Z.") from None


def views_of(app: str | None, store: str, tenant: str) -> list[View]:
    return [each for each in load_app(app, store, tenant) if isinstance(each, View)]


@contextmanager
def reading(store: str, tenant: str, at: str | None = None, app: str | None = None) -> Iterator[Memory]:
    when = None if at is None else offset(at)
    with opening.open(store, tenant, read_only=True, views=views_of(app, store, tenant)) as mem:
        if when is None:
            yield mem
        else:
            with mem.at(when) as past:
                yield past


def writing(store: str, tenant: str) -> Memory:
    return opening.open(store, tenant, create=False)
