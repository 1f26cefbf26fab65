"""Commands for auditors: keys, signed heads and evidence bundles."""

from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.recovery.bundles import BundleReport, write_bundle
from deedlog.recovery.signatures import generate_key, sign_head
from deedlog.service.formatting import plural

Key = Annotated[
    str,
    typer.Option("--signing-key", envvar="DEEDLOG_SIGNING_KEY", metavar="FILE", help="The private key to sign with."),
]


def keygen(
    path: Annotated[
        str, typer.Argument(metavar="PATH", help="Where to write the private key. The public key goes to PATH.pub.")
    ],
    json: options.Json = False,
) -> None:
    """Make a key for signing heads and evidence."""
    public_key = generate_key(path)
    if json:
        output.say_json({"private_key_file": path, "public_key_file": f"{path}.pub", "public_key": public_key})
    else:
        say(f"Wrote {path}, which must stay secret, and {path}.pub for those who verify.", f"Public key: {public_key}")


def sign(
    key: Key, store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Print the signed head as a line of JSON, to keep away from the store. Verifies nothing."""
    with options.reading(store, tenant) as mem:
        output.say_json(sign_head(mem._runtime.reader, key))


def evidence(
    out: Annotated[str, typer.Argument(metavar="OUT", help="The file to write. It must not exist.")],
    key: Key,
    first: Annotated[int, typer.Option("--from", metavar="SEQ", help="The first event.")] = 1,
    last: Annotated[int | None, typer.Option("--to", metavar="SEQ", help="The last event; else the head.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Withhold the bodies of everything else.")] = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Write a signed bundle of events that can be verified without the store."""
    with options.reading(store, tenant) as mem, output.progress_bar("Bundling") as progress:
        result = write_bundle(mem._runtime.reader, out, key, first, last, conversation, progress)
    output.say_json(result) if json else say(f"Wrote {out}: {_contents(result)}.", f"Public key: {result.signer}")


def say_bundle(result: BundleReport) -> None:
    if result.ok:
        say(f"OK: {_contents(result)}.", f"Signed at {result.time} by {result.signer}")
        say(f"Anchor: {result.last}:{result.link}")
    else:
        say("FAILED.", *(f"  {problem}" for problem in result.problems))


def _contents(result: BundleReport) -> str:
    scope = "" if result.conversation is None else f" as outside the conversation {result.conversation!r}"
    return (
        f"{plural(result.events, 'event')} of the tenant {result.tenant}, {result.first} to {result.last}; "
        f"bodies: {result.bodies:,} included, {result.erased:,} erased, {result.withheld:,} withheld{scope}"
    )
