"""Noticing that the model's server is asked to keep the history too, so that the model would read it twice."""

import warnings
from collections.abc import Iterable, Mapping
from typing import Any

from agents import Agent

from deedlog.events.errors import InvalidInput

_OPTIONS = ("previous_response_id", "auto_previous_response_id", "conversation_id")
_REQUEST_FIELDS = ("previous_response_id", "conversation")


def check(agents: Iterable[Agent[Any]], options: Mapping[str, Any]) -> None:
    """The SDK refuses the options beside any session, but does not look at fields that go straight to the API."""
    if option := next((name for name in _OPTIONS if options.get(name)), None):
        raise InvalidInput(
            f"{option} has the server keep the history, which the session keeps too. Nothing was written; leave it out."
        )
    for settings in (_field(options.get("run_config"), "model_settings"), *(each.model_settings for each in agents)):
        for extras in ("extra_args", "extra_body"):
            for name in _REQUEST_FIELDS:
                if _field(_field(settings, extras), name):
                    warnings.warn(
                        f"{name} in the model's {extras} has the server keep the history, which the session keeps "
                        "too. The model will read it twice; leave it out.",
                        stacklevel=4,
                    )


def _field(owner: object, name: str) -> object:
    return owner.get(name) if isinstance(owner, Mapping) else getattr(owner, name, None)
