"""Effects at any HTTP API that takes an `Idempotency-Key` header."""

import inspect
from collections.abc import Callable, Iterable
from datetime import timedelta
from functools import partial, wraps
from typing import Any
from urllib.parse import quote

import httpx

from deedlog.effects.declaration import Effect, effect, template_fields
from deedlog.events import values
from deedlog.events.clock import check_span
from deedlog.events.errors import DeedlogError, InvalidInput, NotPerformed
from deedlog.events.provider import Pending, Provider
from deedlog.events.values import describe
from deedlog.providers.idempotency import KeyTaken, RefusalReplayed, is_replay, send_once, with_key_parameters

__all__ = ["REFUSALS", "HttpApi"]

# The statuses that prove that a request was not carried out. 408, 409 and 424 do not.
REFUSALS = frozenset({400, 401, 402, 403, 404, 405, 406, 410, 411, 412, 413, 414, 415, 422, 428, 429, 431})

_NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout, httpx.UnsupportedProtocol)


class UndecidedAnswer(DeedlogError):
    """An API's answer does not say whether the request was carried out."""


def _mentions_the_key(response: httpx.Response) -> bool:
    """The IETF draft answers 422 for a key that has another payload, but many APIs use 422 for any invalid request."""
    return response.status_code in (400, 422) and "idempoten" in response.text.lower()


class HttpApi:
    """An HTTP API that honours an idempotency key for `key_lifetime`. `effect` declares one of its requests.

    - `client` has the API's base URL, login and time-out.
    - The key is sent in `header`, percent-encoded, or as its SHA-256 if that is over 250 characters. If the API wants
      quotes or a UUID, give a `key_format`, which must always give the same value for a key.
    - `refusals` are the statuses that prove that nothing happened: by default 400 to 406, 410 to 415, 422, 428, 429 and
      431.
    - `is_key_taken` recognises the answer to a key that was used with another payload: by default a 400 or 422 whose
      body mentions idempotency.
    - The other options are those of `deedlog.Provider`, but `proves_absence` is false. With a `lookup` or a `listing`
      to learn its end from, a 202 leaves the effect pending.
    """

    def __init__(
        self,
        name: str,
        client: httpx.Client,
        *,
        key_lifetime: timedelta,
        header: str = "Idempotency-Key",
        key_format: Callable[[str], str] = str,
        refusals: Iterable[int] = REFUSALS,
        is_key_taken: Callable[[httpx.Response], bool] = _mentions_the_key,
        **options: Any,
    ) -> None:
        if not isinstance(client, httpx.Client):
            raise InvalidInput(f"HttpApi takes an httpx.Client, also under asyncio, not {type(client).__name__}.")
        self._client, self._header, self._key_format = client, header, key_format
        self._refusals, self._is_key_taken = frozenset(refusals), is_key_taken
        # Few APIs say how late a request can still land, so an empty lookup proves nothing unless the user says so.
        options = {"proves_absence": False} | options
        self.provider = Provider(name, key_lifetime=check_span(key_lifetime, "key_lifetime"), **options)

    def effect(
        self, method: str, path: str, *, form: bool = False, **options: Any
    ) -> Callable[[Callable[..., Any]], Effect]:
        """Declare a request as an effect. The decorated function takes its arguments, and returns the request's body.

        The body is sent as JSON or as a `form`, and must be the same whenever the arguments are. `path` is a format
        string over the arguments. The other options are those of `deedlog.effect`. The result is the answer's body.

        An argument in the path is escaped, so it stays one segment. A function with a `key` parameter is given the
        effect's key, to store where a `lookup` can find it.
        """

        def declare(body_of: Callable[..., Any]) -> Effect:
            declared = inspect.signature(body_of)
            if inspect.iscoroutinefunction(body_of):
                raise InvalidInput("The function that gives a request's body only builds it, and cannot be async.")
            if missing := [field for field in template_fields(path) if field not in declared.parameters]:
                raise InvalidInput(f"{path!r} names {missing[0]!r}, which is not a parameter of the function.")

            @wraps(body_of)
            def perform(*, key: str, is_corrected: bool, **given: Any) -> Any:
                # 48.0 is the same call as 48, and has to be the same payload.
                arguments = values.normalised(given) | ({"key": key} if "key" in declared.parameters else {})
                try:
                    body = {"data" if form else "json": body_of(**arguments)}
                    url = path.format(**{field: _segment(arguments[field]) for field in template_fields(path)})
                except Exception as error:
                    raise _not_built(error) from error
                return send_once(key, partial(self._send, method, url, body), is_corrected=is_corrected)

            vars(perform)["__signature__"] = with_key_parameters(declared.parameters.values())
            return effect(self.provider, **options)(perform)

        return declare

    def _send(self, method: str, url: str, body: dict[str, Any], key: str) -> Any:
        name = self.provider.name
        try:
            request = self._client.build_request(method, url, headers={self._header: self._key_format(key)}, **body)
        except Exception as error:
            raise _not_built(error) from error
        try:
            # An error after a redirect would say nothing of what the first request did.
            response = self._client.send(request, follow_redirects=False)
        except _NEVER_SENT as error:
            raise NotPerformed(f"{name} cannot be reached ({describe(error)}). Nothing was sent.") from error
        if response.is_success:
            can_be_followed = self.provider.lookup or self.provider.listing
            return Pending(_body(response)) if response.status_code == 202 and can_be_followed else _body(response)
        cause = f"{name} answered {response.status_code}: {response.text[:500]}"
        if self._is_key_taken(response):
            raise KeyTaken(cause)
        if response.status_code not in self._refusals:
            raise UndecidedAnswer(cause)
        raise (RefusalReplayed if is_replay(response.headers) else NotPerformed)(cause)


def _not_built(error: Exception) -> NotPerformed:
    return NotPerformed(f"The request could not be built ({describe(error)}). Nothing was sent.")


def _segment(value: object) -> str:
    """An argument as one segment of a path, which cannot lead to another route."""
    if type(value) not in (str, int) or value in ("", ".", ".."):
        raise InvalidInput(f"{value!r:.60} cannot be part of a path")
    return quote(str(value), safe="")


def _body(response: httpx.Response) -> Any:
    try:
        return response.json()
    except ValueError:
        return response.text or None
