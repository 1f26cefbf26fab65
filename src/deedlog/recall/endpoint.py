"""The HTTP client for one route of an OpenAI-compatible API, which the embedder and the extractor share."""

import json
import re
import time
from collections.abc import Mapping
from datetime import timedelta
from functools import cached_property
from typing import TYPE_CHECKING, Any
from urllib.parse import urlsplit

from deedlog.events.clock import check_span
from deedlog.events.errors import DeedlogError, InvalidInput
from deedlog.events.limits import MIB, check_name

if TYPE_CHECKING:
    import ssl

_MOST_ANSWER_BYTES = 32 * MIB


class EndpointFailed(DeedlogError):
    """An endpoint gave no usable answer. `status` and `headers` are those of its answer, if that was an error."""

    status: int | None = None
    headers: Mapping[str, str] | None = None


class Endpoint:
    """One route under an API's base URL.

    Requests go to that host alone: no key or proxy is taken from the environment, and no redirect is followed.
    `location` is the address without its query, which may hold a key.
    """

    def __init__(self, url: str, route: str, api_key: str | None, timeout: timedelta) -> None:
        try:
            parts = urlsplit(check_name(url, "endpoint's URL"))
            host, _ = parts.hostname, parts.port  # Reading the port checks it.
        except ValueError:
            host = None
        # The error does not show the URL, which may hold a key.
        if not host or parts.scheme not in ("http", "https") or "@" in parts.netloc:
            raise InvalidInput("An endpoint is an http:// or https:// URL with no login in it. Give a key as api_key.")
        if api_key is not None and not (isinstance(api_key, str) and re.fullmatch("[!-~]+", api_key)):
            raise InvalidInput("api_key must be printable ASCII with no spaces.")
        if not timedelta(0) < check_span(timeout, "timeout") <= timedelta(hours=1):
            raise InvalidInput("timeout must be more than zero, and at most an hour.")
        path = parts.path.rstrip("/").removesuffix(route) + route
        self.location = f"{parts.scheme}://{parts.netloc}{path}"
        self._url, self._timeout_s = parts._replace(path=path, fragment="").geturl(), timeout.total_seconds()
        self._secrets = [each for each in (api_key, parts.query) if each]
        self._headers = {"Content-Type": "application/json", "Accept-Encoding": "identity"}
        self._headers |= {"Authorization": f"Bearer {api_key}"} if api_key else {}

    def post(self, fields: Mapping[str, object]) -> bytes:
        """Send JSON, and return the body of a 200 answer."""
        import httpx  # Slow to import.

        limits, deadline = {"timeout": httpx.Timeout(self._timeout_s).as_dict()}, time.monotonic() + self._timeout_s
        try:
            body = json.dumps(fields).encode()
            request = httpx.Request("POST", self._url, headers=self._headers, content=body, extensions=limits)
            # Not a Client, which logs each URL, and the query may hold a key. A transport also uses no proxy and
            # follows no redirect.
            with httpx.HTTPTransport(verify=self._tls) as transport:
                response, answer = transport.handle_request(request), bytearray()
                for chunk in response.iter_raw():
                    answer += chunk
                    if len(answer) > _MOST_ANSWER_BYTES:
                        break
                    if time.monotonic() > deadline:  # httpx limits each read, and not their sum.
                        raise httpx.ReadTimeout("timed out")
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise EndpointFailed(f"{self.location} cannot be reached ({self._redacted(repr(error))})") from None
        if (status := response.status_code) != 200:
            cause = f"{self.location} answered {status}{self._error_message(bytes(answer))}"
            raise EndpointFailed(cause, status=status, headers=response.headers)
        return bytes(answer)

    @cached_property
    def _tls(self) -> "ssl.SSLContext":
        """Trusts the system's certificates, where httpx would trust only those that it brings along."""
        import ssl

        return ssl.create_default_context()

    def _error_message(self, answer: bytes) -> str:
        try:
            error: Any = json.loads(answer)["error"]
            return f" ({self._redacted(str(error['message'] if isinstance(error, dict) else error))})"
        except (ValueError, LookupError, TypeError):
            return ""

    def _redacted(self, words: str) -> str:
        for secret in self._secrets:
            words = words.replace(secret, "***")
        return words
