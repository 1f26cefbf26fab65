"""Destinations: the addresses that notifications go to. An address may hold a token, so no error or log shows it."""

import base64
import logging
from datetime import UTC, datetime
from importlib import import_module
from types import ModuleType
from typing import Protocol

from deedlog.events import values
from deedlog.events.errors import InvalidInput, MissingExtra
from deedlog.notifications.composer import Notification

_TIMEOUT_S = 15.0
_LEAST_SECRET_BYTES = 24  # As Standard Webhooks asks.


class NotDelivered(Exception):
    """A destination has not accepted a notification. The message is safe to log."""


class Destination(Protocol):
    """One address. `label` is safe to show."""

    address: str
    label: str

    def send(self, notification: Notification) -> None:
        """Raises NotDelivered."""


class Webhook:
    """An HTTP endpoint that takes Standard Webhooks. `secret` signs them: "whsec_" and at least 24 bytes in base64.

    Only a 2xx answer within 15 seconds counts as accepted. No redirect is followed.
    """

    def __init__(self, url: str, secret: str) -> None:
        import httpx  # Slow to import, and most commands never get here.

        try:
            parsed = httpx.URL(url)
        except (httpx.InvalidURL, TypeError):
            parsed = httpx.URL()
        if parsed.scheme not in ("http", "https") or not parsed.host or not 0 < (parsed.port or 80) < 65536:
            raise InvalidInput("A webhook's address must be an http:// or https:// URL.")
        self.address, self.label = url, f"{parsed.scheme}://{parsed.netloc.decode()}"
        self._signer = _library("standardwebhooks").Webhook(_secret_bytes(secret))
        self._trust = httpx.create_ssl_context()

    def __repr__(self) -> str:
        return f"<deedlog webhook {self.label}>"

    def send(self, notification: Notification) -> None:
        import httpx

        body = values.encode({"type": notification.type, "timestamp": notification.time, "data": notification.data})
        now = datetime.now(UTC)
        headers = {
            "content-type": "application/json",
            "webhook-id": notification.id,
            "webhook-timestamp": str(int(now.timestamp())),
            "webhook-signature": self._signer.sign(notification.id, now, body.decode()),
        }
        try:
            # As a stream, so that the answer's body is never read.
            with httpx.stream(
                "POST",
                self.address,
                content=body,
                headers=headers,
                timeout=_TIMEOUT_S,
                follow_redirects=False,
                verify=self._trust,
            ) as answer:
                if not answer.is_success:
                    redirect = ", and redirects are not followed" * answer.is_redirect
                    raise NotDelivered(f"It answered with status {answer.status_code}{redirect}.")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise NotDelivered(f"The request failed with {type(error).__name__}.") from None


class Apprise:
    """A Slack channel, a mailbox or any other service, named by an Apprise URL such as "slack://…" or "mailtos://…"."""

    def __init__(self, url: str) -> None:
        apprise = _library("apprise")
        # Its log quotes addresses and answers, and failures are reported here.
        logging.getLogger("apprise").setLevel(logging.CRITICAL + 1)
        asset = apprise.AppriseAsset(http_redirects=False, async_mode=False, app_id="deedlog", app_desc="deedlog")
        self._apprise = apprise.Apprise(asset=asset)
        if not isinstance(url, str) or not self._apprise.add(url) or len(self._apprise) != 1:
            raise InvalidInput("An address is not one that Apprise knows. Write it like slack://… or mailtos://….")
        self._apprise[0].redirects = False
        self.address, self.label = url, str(self._apprise[0].service_name)

    def __repr__(self) -> str:
        return f"<deedlog destination {self.label}>"

    def send(self, notification: Notification) -> None:
        # Apprise escapes plain text for each service. It would not stop a user from adding a line or a link.
        text = "".join(each if each.isprintable() else " " for each in notification.text).replace("://", "[:]//")
        body = f"{text}\n\n{notification.url}"
        with self._apprise.notify(body, notification.title, body_format="text") as result:
            if not result:
                raise NotDelivered("It could not be reached, or refused the message.")


def _secret_bytes(secret: str) -> bytes:
    try:
        digits = secret.strip().removeprefix("whsec_")
        key = base64.b64decode(digits + "=" * (-len(digits) % 4), validate=True)
    except (ValueError, AttributeError, TypeError):
        key = b""
    if len(key) < _LEAST_SECRET_BYTES:
        raise InvalidInput(
            f"A webhook's secret must be whsec_ and at least {_LEAST_SECRET_BYTES} bytes in base64. "
            "Make one with: echo whsec_$(openssl rand -base64 32)"
        )
    return key


def _library(name: str) -> ModuleType:
    try:
        return import_module(name)
    except ImportError as error:
        raise MissingExtra(
            f"Notifications need the 'notifications' extra ({error}). In a clone: pip install '.[notifications]'"
        ) from error
