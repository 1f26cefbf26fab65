"""Commands that serve a store over HTTP or MCP, and `deedlog token`, which says who may use the HTTP service."""

import gc
import os
import sys
from collections.abc import Sequence
from contextlib import nullcontext, suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any

import typer
from msgspec.structs import asdict, replace

from deedlog.cli import notification_options, options, output
from deedlog.cli.check_commands import GRACE, Grace
from deedlog.events.errors import InvalidInput, MissingExtra, NotFound
from deedlog.events.limits import MIB
from deedlog.memory import memory
from deedlog.memory.runtime import Runtime, runtime_of
from deedlog.service.formatting import moment
from deedlog.service.sessions import SessionStore
from deedlog.service.settings import Grant, OidcSettings, Settings
from deedlog.service.tokens import ROLES, Token, TokenStore

TokenName = Annotated[str, typer.Argument(metavar="TOKEN", help="Its id; or a name, for all of that name's tokens.")]


def _oidc_option(name: str, metavar: str, words: str) -> Any:
    return typer.Option(envvar=f"DEEDLOG_OIDC_{name}", metavar=metavar, help=words, rich_help_panel="OpenID Connect")


def serve(
    host: Annotated[str, typer.Option(help="Anywhere but on loopback, put a proxy with TLS in front.")] = "127.0.0.1",
    port: Annotated[int, typer.Option(min=0, max=65535, help="0 takes any free port.")] = 8470,
    app: options.App = None,
    reconcile_every: Annotated[
        str, typer.Option(metavar="AGE", help="With --app or notifications; 0 for never.")
    ] = "5m",
    repair: Annotated[bool, typer.Option("--repair", help="Let the scheduled reconciliation repair.")] = False,
    grace: Grace = GRACE,
    webhooks: notification_options.Webhooks = None,
    notify: notification_options.Notify = None,
    forget_older_than: Annotated[
        str | None,
        typer.Option(
            envvar="DEEDLOG_FORGET_OLDER_THAN",
            metavar="AGE",
            help="In every tenant, erase for good what is older, unless a hold keeps it.",
        ),
    ] = None,
    forget_every: Annotated[str, typer.Option(metavar="AGE", help="With --forget-older-than.")] = "1d",
    keep_effects: Annotated[
        bool, typer.Option("--keep-effects/--no-keep-effects", help="Whether old payments and approvals stay.")
    ] = True,
    backups: Annotated[
        Path | None, typer.Option(envvar="DEEDLOG_BACKUPS", help="The backup whose state is shown.")
    ] = None,
    backup_max_age: Annotated[str, typer.Option(metavar="AGE", help="An older backup is shown as a fault.")] = "26h",
    public_url: Annotated[
        str | None, typer.Option(envvar="DEEDLOG_PUBLIC_URL", metavar="URL", help="Where browsers reach the console.")
    ] = None,
    oidc_issuer: Annotated[str | None, _oidc_option("ISSUER", "URL", "The provider that people sign in with.")] = None,
    oidc_client: Annotated[str, _oidc_option("CLIENT", "ID", "Its secret, if any, is DEEDLOG_OIDC_SECRET.")] = "",
    oidc_role: Annotated[
        list[str] | None,
        _oidc_option(
            "ROLES",
            "VALUE=ROLE",
            "The role in --tenant that a value of the roles claim gives, or ROLE@TENANT. The strongest role counts, "
            "and a person with none is refused.",
        ),
    ] = None,
    oidc_roles_claim: Annotated[
        str, _oidc_option("ROLES_CLAIM", "CLAIM", "The claim that gives roles, or a path such as realm_access.roles.")
    ] = "groups",
    oidc_name_claim: Annotated[
        str,
        _oidc_option("NAME_CLAIM", "CLAIM", "Decisions are recorded under it. An unverified email address is refused."),
    ] = "email",
    oidc_scope: Annotated[
        str, _oidc_option("SCOPE", "SCOPES", "What to ask the provider for. Some send groups only for a further scope.")
    ] = "openid email profile",
    max_body: Annotated[int, typer.Option(min=1, max=256, metavar="MIB", help="The largest request.")] = 20,
    rate: Annotated[int, typer.Option(min=1, help="Requests a second for each token.")] = 1000,
    max_open: Annotated[
        int, typer.Option(min=1, help="Tenants to keep open, each with its connections. Those in use always stay open.")
    ] = 32,
    max_connections: Annotated[int, typer.Option(min=16, max=2**20, help="Clients' connections to keep open.")] = 4096,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: Annotated[
        str, typer.Option(envvar="DEEDLOG_TENANT", help="For the first sign-in and the mirrors. All are served.")
    ] = options.TENANT,
    json: options.Json = False,
) -> None:
    """Serve the HTTP API and the console, for every tenant of the store.

    On loopback, while --tenant has no active token, it makes an admin's token that lasts a day, and prints it.

    With --app it reconciles every tenant on a schedule, up to 16 at once where a pass takes over a second. It raises
    its limit on open files to twice --max-connections. If the system allows less, it keeps to half of what is allowed,
    and the `started` line of its log has the number.
    """
    try:
        from deedlog.service import logs
        from deedlog.service.server import Server
    except ImportError as error:
        raise MissingExtra(
            f"Serving needs the 'server' extra ({error}). In a clone: pip install '.[server]'"
        ) from error
    if repair and app is None:
        raise InvalidInput("--repair is for the scheduled reconciliation, which needs --app.")
    oldest = None if forget_older_than is None else options.parse_age(forget_older_than)
    if timedelta(0) in (oldest, options.parse_age(forget_every)):
        raise InvalidInput("--forget-older-than and --forget-every cannot be 0. To forget nothing, leave them out.")
    if oidc_issuer is None and (oidc_client or oidc_role):
        raise InvalidInput("--oidc-client and --oidc-role need --oidc-issuer.")
    oidc = None
    if oidc_issuer is not None:
        oidc = OidcSettings(
            issuer=oidc_issuer,
            client_id=oidc_client,
            client_secret=os.environ.get("DEEDLOG_OIDC_SECRET") or None,  # An option would show in `ps`.
            grants=[Grant.parse(each, tenant) for each in oidc_role or ()],
            roles_claim=oidc_roles_claim,
            name_claim=oidc_name_claim,
            scope=oidc_scope,
        )
    every, given = options.parse_age(reconcile_every), options.load_app(app, store, tenant)
    destinations = notification_options.destinations(webhooks, notify)
    settings = Settings(
        store=store,
        home=tenant,
        witness=witness,
        backups=backups,
        backup_max_age=options.parse_age(backup_max_age),
        public_url=public_url.rstrip("/") if public_url else None,
        oidc=oidc,
        providers=given.providers,
        mirrors=given.mirrors,
        views=given.views,
        recall=given.recall,
        reconcile_every=every if (app or destinations) and every else None,
        destinations=destinations,
        repair=repair,
        forget_older_than=oldest,
        forget_every=options.parse_age(forget_every),
        keep_effects=keep_effects,
        grace=options.parse_age(grace),
        most_body_bytes=max_body * MIB,
        requests_per_second=rate,
        most_open_tenants=max_open,
        most_connections=max_connections,
    )
    server = Server(settings, host, port, _operator())
    link = server.first_token and f"{server.address}/signin?token={server.first_token}"

    def announce() -> None:
        if json:
            output.say_json({"address": server.address, "sign_in": link})
        elif link:
            output.say(f"Serving on {server.address}", f"Sign in: {link}", "That token is an admin's, for one day.")
        else:
            output.say(f"Serving on {server.address}", "For a token, run `deedlog token create NAME --role ROLE`.")
        sys.stdout.flush()

    server.on_ready = announce
    logs.take_over_logging()
    gc.freeze()  # Or each full collection of garbage walks all that has been imported, while requests wait.
    server.serve_until_stopped()


def mcp(
    user: Annotated[str | None, typer.Option(envvar="DEEDLOG_USER", help="Whose memory it is.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
) -> None:
    """Serve one user's memory to an MCP host, over standard input and output."""
    from deedlog.adapters.mcp import serve as serve_mcp

    with memory.open(store, tenant, recall=options.load_app(app, store, tenant).recall) as mem:
        serve_mcp(mem, user)


def _operator() -> str:
    try:
        return options.person(None)
    except InvalidInput:
        return "operator"


def create(
    name: Annotated[
        str, typer.Argument(metavar="NAME", help="Who holds it. Their decisions are recorded under this name.")
    ],
    role: Annotated[str, typer.Option(help=f"One of: {', '.join(ROLES)}.")],
    user: Annotated[str | None, typer.Option(help="Let it reach only this user's data.")] = None,
    expires_in: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 30d; never if left out.")] = None,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Make a token and print it. Only its hash is stored, so it cannot be shown again."""
    lifetime, person = None if expires_in is None else options.parse_age(expires_in), options.person(by)
    TokenStore.check(name, role, user, lifetime)  # Before a store is made for it.
    with memory.open(store, tenant) as mem:
        runtime = runtime_of(mem)
        tokens = TokenStore(runtime.reader)
        secret, token = tokens.issue(runtime.writer, name, role, user=user, lifetime=lifetime, by=person)
        output.say_json({"token": secret, **_token_rows(runtime, [token])[0]}) if json else output.say(secret)


def list_(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """List a tenant's tokens, and the sessions of those who are signed in through OpenID Connect."""
    with options.reading(store, tenant) as mem:
        runtime = runtime_of(mem)
        known = TokenStore(runtime.reader).read()
        found = [*known.tokens.values(), *(each for _, each in SessionStore(runtime.reader).people(known))]
        _say_tokens(runtime, found, json, "There are no tokens. Make one with `deedlog token create`.")


def revoke(
    which: TokenName,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Refuse a token from its next request on, on every server, or end a person's sessions."""
    with options.writing(store, tenant) as mem:
        runtime = runtime_of(mem)
        tokens, person = TokenStore(runtime.reader), options.person(by)
        changed = SessionStore(runtime.reader).revoke(runtime.writer, tokens.read(), which, person)
        with suppress(NotFound) if changed else nullcontext():
            changed += tokens.revoke(runtime.writer, which, person)
        _say_tokens(
            runtime,
            [replace(each, is_revoked=True) for each in changed],
            json,
            "The token was revoked or had expired already.",
        )


def reinstate(
    which: Annotated[str | None, typer.Argument(metavar="TOKEN", help="Its id or name; all if left out.")] = None,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Let tokens work again after a restore. First revoke those whose revocation the restore may have lost."""
    with options.writing(store, tenant) as mem:
        runtime = runtime_of(mem)
        tokens = TokenStore(runtime.reader)
        ids = {each.id for each in tokens.reinstate(runtime.writer, which, options.person(by))}
        changed = [each for each in tokens.read().tokens.values() if each.id in ids]
        _say_tokens(runtime, changed, json, "None was suspended.")


def _token_rows(runtime: Runtime, tokens: Sequence[Token]) -> list[dict[str, object]]:
    state, now = TokenStore(runtime.reader).read(), runtime.reader.now()
    shown = ("id", "name", "role", "user", "issued_at", "expires_at")
    return [{name: asdict(each)[name] for name in shown} | {"status": state.status(each, now)} for each in tokens]


def _say_tokens(runtime: Runtime, tokens: Sequence[Token], json: bool, if_none: str) -> None:
    rows, expiries = _token_rows(runtime, tokens), (moment(each.expires_at) for each in tokens)
    if json:
        output.say_json(rows)
    else:
        header = ("id", "name", "role", "user", "status")
        cells = ([*(row[name] for name in header), expiry] for row, expiry in zip(rows, expiries, strict=True))
        output.say_table((*header, "expires"), cells, if_none)
