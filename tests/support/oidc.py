"""A real OpenID Connect provider on loopback, and the people whom it knows."""

import logging

import pytest
from authlib.integrations.flask_oauth2.requests import FlaskOAuth2Request
from oidc_provider_mock import User, run_server_in_thread
from oidc_provider_mock._app import OpenIDCode

from deedlog.service.settings import Grant, OidcSettings

# The provider is built on parts of Authlib's server side that are on their way out.
with_provider = pytest.mark.filterwarnings("ignore::authlib.deprecate.AuthlibDeprecationWarning")
PEOPLE = {
    "dana": {"email": "dana@example.com", "groups": ["staff", "leads", "audit"]},
    "ines": {"email": "ines@example.com", "groups": ["leads"]},
    "omar": {"email": "omar@example.com", "groups": "acme-audit"},
    "guest": {"email": "guest@example.com", "groups": ["staff"]},
    "unproven": {"email": "dana@example.com", "email_verified": False, "groups": ["leads"]},
}
GRANTS = [Grant("leads", "approver"), Grant("audit", "auditor"), Grant("acme-audit", "auditor", "acme")]


def adapt_to_authlib(patch):
    """The provider uses names on Authlib's server side that 1.10 has replaced. deedlog uses only the client side."""
    for name in ("redirect_uri", "data"):
        moved = property(lambda request, name=name: getattr(request.payload, name))
        patch.setattr(FlaskOAuth2Request, name, moved, raising=False)

    def claims(grant, client):
        return {"iss": grant.get_jwt_config(None)["iss"], "aud": [client.get_client_id()]}

    patch.setattr(OpenIDCode, "get_client_claims", claims)
    patch.setattr(OpenIDCode, "resolve_client_private_key", lambda grant, _: grant.get_jwt_config(None)["key"])
    patch.setattr(OpenIDCode, "get_client_algorithm", lambda grant, _: grant.get_jwt_config(None)["alg"])


@pytest.fixture(scope="module")
def oidc():
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    people = [User(sub=name, claims=claims) for name, claims in PEOPLE.items()]
    with pytest.MonkeyPatch.context() as patch, run_server_in_thread(user_claims=people, require_nonce=True) as server:
        adapt_to_authlib(patch)
        issuer = f"http://localhost:{server.server_port}"
        yield OidcSettings(issuer=issuer, client_id="deedlog", client_secret="s3", grants=GRANTS)
