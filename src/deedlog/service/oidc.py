"""Signing in through OpenID Connect: the authorization code flow with PKCE, and the roles that a person's claims give.

Authlib speaks the protocol, and checks the ID token's signature, issuer, audience, nonce and lifetime.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import httpx2
from authlib.common.errors import AuthlibBaseError
from authlib.integrations.base_client import BaseApp, FrameworkIntegration, OAuth2Mixin, OpenIDMixin
from authlib.integrations.httpx_client import OAuth2Client
from msgspec import Struct

from deedlog.events.limits import check_name
from deedlog.service import logs
from deedlog.service.problems import Forbidden, NotAuthenticated
from deedlog.service.settings import PEOPLES_ROLES, OidcSettings

CALLBACK = "/signin/oidc/callback"
_TIMEOUT_S = 10


class Person(Struct, frozen=True):
    """Someone whom the provider has vouched for. `roles` has their strongest role in each tenant."""

    name: str
    subject: str
    roles: dict[str, str]


class _Client(OAuth2Mixin[Any], OpenIDMixin, BaseApp[Any]):
    """Authlib's client for one provider, with no web framework."""

    client_cls = OAuth2Client


class IdentityProvider:
    """The operator's provider. It is first asked at the first sign-in, so its outage does not stop the server."""

    def __init__(self, settings: OidcSettings, public_url: str) -> None:
        self.issuer, self._settings, self._callback = settings.issuer, settings, public_url + CALLBACK
        self._client = _Client(
            FrameworkIntegration("oidc"),
            client_id=settings.client_id,
            client_secret=settings.client_secret,
            server_metadata_url=f"{settings.issuer.rstrip('/')}/.well-known/openid-configuration",
            client_kwargs={"scope": settings.scope, "code_challenge_method": "S256", "timeout": _TIMEOUT_S},
        )

    def begin(self) -> tuple[str, dict[str, str]]:
        """The address to send the browser to, and what the browser has to bring back: state, nonce and verifier."""
        with _explaining_failures():
            flow = self._client.create_authorization_url(self._callback)
        return flow.pop("url"), flow

    def finish(self, code: str, flow: Mapping[str, str]) -> Person:
        with _explaining_failures():
            token = self._client.fetch_access_token(self._callback, code=code, code_verifier=flow["code_verifier"])
            if not (claims := dict(self._client.parse_id_token(token, flow["nonce"]) or {})):
                raise ValueError("it sent no ID token")
            wanted = self._settings.name_claim, self._settings.roles_claim
            # Some providers keep the ID token small, and give the other claims on request.
            if any(_claim(claims, each) is None for each in wanted) and self._has_userinfo():
                claims = self._client.userinfo(token={**token, "userinfo": claims}) | claims
        return person_of(claims, self._settings)

    def _has_userinfo(self) -> bool:
        return "userinfo_endpoint" in self._client.server_metadata


def person_of(claims: Mapping[str, Any], settings: OidcSettings) -> Person:
    if not isinstance(name := _claim(claims, settings.name_claim), str) or not name.strip():
        raise Forbidden(
            f"The sign-in provider did not say who you are: it sent no claim {settings.name_claim!r}. "
            "Whoever runs this server can choose another with --oidc-name-claim."
        )
    if "email" in (settings.name_claim, settings.roles_claim) and claims.get("email_verified") in (False, "false"):
        raise Forbidden("The sign-in provider has not verified your email address. Verify it there, and try again.")
    given = _claim(claims, settings.roles_claim)
    held = given if isinstance(given, list) else [given]
    weakest_first = sorted(settings.grants, key=lambda grant: PEOPLES_ROLES.index(grant.role))
    if not (roles := {grant.tenant: grant.role for grant in weakest_first if grant.value in held}):
        raise Forbidden(
            f"{name:.80} has no role here: nothing in the claim {settings.roles_claim!r} gives one. "
            "Ask whoever runs this server."
        )
    return Person(check_name(name, "person's name"), str(claims["sub"]), roles)


def _claim(claims: Mapping[str, Any], name: str) -> Any:
    """A claim by its name, or else by a path such as Keycloak's `realm_access.roles`."""
    outer, _, rest = name.partition(".")
    if name not in claims and isinstance(inner := claims.get(outer), dict):
        return _claim(inner, rest)
    return claims.get(name)


@contextmanager
def _explaining_failures() -> Iterator[None]:
    try:
        yield
    except httpx2.HTTPError as error:
        logs.failure("sign-in provider failed", error)
        raise NotAuthenticated("The sign-in provider does not answer as it should. Try again in a moment.") from None
    except (AuthlibBaseError, ValueError, RuntimeError) as error:
        logs.failure("sign-in refused", error)
        raise NotAuthenticated(f"The sign-in provider's answer was not accepted ({error!s:.200}).") from None
