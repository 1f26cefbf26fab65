"""The options that commands share, and opening the store and the `--app` that they name."""

import getpass
import importlib
import json
import os
import re
import signal
import sys
import threading
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, redirect_stdout
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Annotated, Any

import typer

from deedlog.effects.declaration import Effect
from deedlog.effects.workflow import Workflow
from deedlog.events.callbacks import only_reading
from deedlog.events.clock import parse_age as parse_age
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.limits import DEFAULT_TENANT
from deedlog.events.provider import Provider
from deedlog.events.values import describe
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.projections.projection import View
from deedlog.recall.configuration import Recall
from deedlog.reconciler.mirror import Mirror

STORE, TENANT = ".deedlog", DEFAULT_TENANT

Store = Annotated[str, typer.Option("--store", envvar="DEEDLOG_STORE", help="A folder or a postgresql:// URL.")]
Tenant = Annotated[str, typer.Option("--tenant", envvar="DEEDLOG_TENANT", help="The tenant within the store.")]
Json = Annotated[bool, typer.Option("--json", help="Print JSON.")]
At = Annotated[str | None, typer.Option("--at", metavar="OFFSET", help="As it was at a sequence number or a time.")]
App = Annotated[
    str | None,
    typer.Option(
        "--app",
        envvar="DEEDLOG_APP",
        metavar="MODULE:NAME",
        help="Your workflows, providers, mirrors, views and Recall.",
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


@contextmanager
def reading(
    store: str, tenant: str, at: str | None = None, app: str | None = None, witness: str | None = None
) -> Iterator[Memory]:
    """Open a store read-only, as it is now or at the offset `at`."""
    when = None if at is None else parse_offset(at)
    given = load_app(app, store, tenant)
    # A command is too short for work in the background.
    recall = given.recall and replace(given.recall, background=False)
    with memory.open(store, tenant, read_only=True, views=given.views, witness=witness, recall=recall) as mem:
        if when is None:
            yield mem
        else:
            with mem.at(when) as past:
                yield past


def writing(store: str, tenant: str, witness: str | None = None) -> Memory:
    """Open an existing store for writing. A mistyped path creates nothing."""
    return memory.open(store, tenant, create=False, witness=witness)


@dataclass(frozen=True)
class UserApp:
    """The user's own objects, which `--app module:name` names."""

    providers: Sequence[Provider] = ()
    mirrors: Sequence[Mirror] = ()
    views: Sequence[View] = ()
    recall: Recall | None = None
    workflows: Sequence[Workflow] = ()
    effects: Sequence[Effect] = ()


def load_app(spec: str | None, store: str, tenant: str) -> UserApp:
    """Import what `--app` names: one object, a list of them, or a function that returns either."""
    if spec is None:
        return UserApp()
    module, _, name = spec.partition(":")
    if not module or not name:
        raise InvalidInput(f"--app takes module:name, such as myapp.audit:app, not {spec!r:.80}.")
    os.environ.update(DEEDLOG_STORE=store, DEEDLOG_TENANT=tenant)
    sys.path.insert(0, os.getcwd())
    try:
        with only_reading("a module that --app loads"), redirect_stdout(sys.stderr):
            found = getattr(importlib.import_module(module), name)
            found = found() if callable(found) and not isinstance(found, Workflow | Effect) else found
            parts = list(found) if isinstance(found, Iterable) else [found]
    except DeedlogError:
        raise
    except (Exception, SystemExit) as error:
        raise InvalidInput(f"--app {spec} could not be loaded ({describe(error)}).") from error
    for part in parts:
        if not isinstance(part, Provider | Mirror | View | Recall | Workflow | Effect):
            raise InvalidInput(
                f"--app {spec} must give workflows, effects, and Provider, Mirror, View and Recall objects, "
                f"not {type(part).__name__}."
            )
    return UserApp(
        [part for part in parts if isinstance(part, Provider)],
        [part for part in parts if isinstance(part, Mirror)],
        [part for part in parts if isinstance(part, View)],
        next((part for part in parts if isinstance(part, Recall)), None),
        [part for part in parts if isinstance(part, Workflow)],
        [part for part in parts if isinstance(part, Effect)],
    )


def person(by: str | None) -> str:
    """Who decides: `--by`, or else the login name."""
    try:
        return getpass.getuser() if by is None else by
    except (KeyError, OSError):
        raise InvalidInput("This user has no login name. Nothing was written. Say who decides with --by.") from None


def stop_on_signal() -> threading.Event:
    """An event that the first SIGINT or SIGTERM sets. A second signal ends the process, which is safe too."""
    stop = threading.Event()

    def handle(number: int, _: object) -> None:
        signal.signal(number, signal.SIG_DFL)
        # From a thread, since the interrupted code may hold the event's lock.
        threading.Thread(target=stop.set).start()

    for number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(number, handle)
    return stop


def parse_json(text: str, option: str) -> Any:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InvalidInput(f"{option} is not JSON ({error}). Nothing was written.") from None


def parse_object(text: str, option: str) -> dict[str, Any]:
    if not isinstance(value := parse_json(text, option), dict):
        raise InvalidInput(f'{option} takes a JSON object, such as {{"cents": 3000}}. Nothing was written.')
    return value


def parse_time(text: str | None) -> datetime | None:
    try:
        return None if text is None else datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is not a time like 2026-03-01 or 2026-03-01T09:30Z.") from None


def parse_offset(text: str) -> int | datetime:
    if re.fullmatch(r"[0-9]{1,18}", text):
        return int(text)
    try:
        return datetime.fromisoformat(text)
    except ValueError:
        raise InvalidInput(f"{text!r:.80} is neither a sequence number nor a time like 2026-03-01T09:30Z.") from None
