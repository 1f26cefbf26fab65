"""`deedlog token`: who may use the service."""

from collections.abc import Sequence
from typing import Annotated

import typer
from msgspec.structs import asdict

from deedlog.cli import options, output
from deedlog.memory import memory
from deedlog.memory.memory import Memory
from deedlog.service.formatting import moment
from deedlog.service.tokens import ROLES, Token, TokenStore

group = typer.Typer(no_args_is_help=True, help="Make, list and revoke the tokens of `deedlog serve`.")
Which = Annotated[str, typer.Argument(metavar="TOKEN", help="Its id; or a name, for all of that name's tokens.")]


@group.command()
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
    lifetime, person = None if expires_in is None else options.span(expires_in), options.person(by)
    TokenStore.check(name, role, user, lifetime)  # Before a store is made for it.
    with memory.open(store, tenant) as mem:
        keyring = TokenStore(mem._runtime.reader)
        secret, token = keyring.issue(mem._runtime.writer, name, role, user=user, lifetime=lifetime, by=person)
        output.say_json({"token": secret, **_described(mem, [token])[0]}) if json else output.say(secret)


@group.command("list")
def list_(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """List a tenant's tokens."""
    with options.reading(store, tenant) as mem:
        found = list(TokenStore(mem._runtime.reader).read().tokens.values())
        _say(mem, found, json, "There are no tokens. Make one with `deedlog token create`.")


@group.command()
def revoke(
    which: Which,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Refuse a token from its next request on, on every server."""
    with options.writing(store, tenant) as mem:
        changed = TokenStore(mem._runtime.reader).revoke(mem._runtime.writer, which, options.person(by))
        _say(mem, changed, json, "It was revoked or had expired already.")


@group.command()
def reinstate(
    which: Annotated[str | None, typer.Argument(metavar="TOKEN", help="Its id or name; all if left out.")] = None,
    by: options.By = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Let tokens work again after a restore. First revoke those whose revocation the restore may have lost."""
    with options.writing(store, tenant) as mem:
        changed = TokenStore(mem._runtime.reader).reinstate(mem._runtime.writer, which, options.person(by))
        _say(mem, changed, json, "None was suspended.")


def _described(mem: Memory, tokens: Sequence[Token]) -> list[dict[str, object]]:
    ring, now, wanted = TokenStore(mem._runtime.reader).read(), mem._runtime.reader.now(), {each.id for each in tokens}
    shown = ("id", "name", "role", "user", "issued_at", "expires_at")
    return [
        {name: asdict(each)[name] for name in shown} | {"status": ring.status(each, now)}
        for each in ring.tokens.values()
        if each.id in wanted
    ]


def _say(mem: Memory, tokens: Sequence[Token], json: bool, if_none: str) -> None:
    rows, expiries = _described(mem, tokens), (moment(each.expires_at) for each in tokens)
    if json:
        output.say_json(rows)
    else:
        header = ("id", "name", "role", "user", "status")
        cells = ([*(row[name] for name in header), expiry] for row, expiry in zip(rows, expiries, strict=True))
        output.say_table((*header, "expires"), cells, if_none)
