"""The options by which `deedlog serve` and `deedlog worker` are told where to send notifications."""

import os
from typing import Annotated

import typer

from deedlog.events.errors import InvalidInput
from deedlog.notifications.destinations import Apprise, Destination, Webhook

Webhooks = Annotated[
    list[str] | None,
    typer.Option(
        "--webhook",
        envvar="DEEDLOG_WEBHOOKS",
        metavar="URL",
        help="Gets notifications as Standard Webhooks, signed with DEEDLOG_WEBHOOK_SECRET.",
    ),
]
Notify = Annotated[
    list[str] | None,
    typer.Option(
        "--notify", envvar="DEEDLOG_NOTIFY", metavar="URL", help="Gets notifications: Slack or mail, as an Apprise URL."
    ),
]


def destinations(webhooks: list[str] | None, notify: list[str] | None) -> list[Destination]:
    secret = os.environ.get("DEEDLOG_WEBHOOK_SECRET", "")  # An option would show in `ps`.
    if webhooks and not secret:
        raise InvalidInput(
            "--webhook needs DEEDLOG_WEBHOOK_SECRET, which signs each message. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return [*(Webhook(url, secret) for url in webhooks or ()), *map(Apprise, notify or ())]
