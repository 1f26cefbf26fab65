"""`--app module:name`: the user's providers, mirrors and views."""

import importlib
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout

from deedlog.events.callbacks import only_reading
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.provider import Provider
from deedlog.events.values import describe
from deedlog.projections.projection import View
from deedlog.recall.settings import Recall
from deedlog.reconciler.mirror import Mirror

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
