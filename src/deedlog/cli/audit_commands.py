"""Commands that prove a log intact: verify (a store, a backup or an evidence bundle), keygen, sign and evidence."""

import os
from pathlib import Path
from typing import Annotated

import typer

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.events.errors import InvalidInput
from deedlog.memory.runtime import runtime_of
from deedlog.recovery import backup_format, backups
from deedlog.recovery.bundles import BundleReport, is_bundle, verify_bundle, write_bundle
from deedlog.recovery.signatures import generate_key, sign_head
from deedlog.service.formatting import moment, plural

SigningKey = Annotated[
    str,
    typer.Option("--signing-key", envvar="DEEDLOG_SIGNING_KEY", metavar="FILE", help="The private key to sign with."),
]

_MOST_POINTS_SAID = 10


def verify(
    path: Annotated[
        str | None,
        typer.Argument(metavar="PATH", help="A backup or an evidence bundle to check, instead of the store."),
    ] = None,
    anchor: Annotated[
        str | None, typer.Option(metavar="SEQ:LINK", help="From an earlier check; the log must still hold it.")
    ] = None,
    signed: Annotated[str | None, typer.Option(metavar="FILE", help="Signed heads that the log must hold.")] = None,
    public_key: Annotated[str | None, typer.Option(metavar="KEY", help="The signer's: a file, or hexadecimal.")] = None,
    archives: options.Archives = False,
    max_age: Annotated[str | None, typer.Option(metavar="AGE", help="A backup older than this fails.")] = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Check the chain, every body and the database itself. Or check a backup, or an evidence bundle."""
    if path is not None or _is_backup(store):
        if anchor or archives or signed:
            raise InvalidInput("--anchor, --signed and --archives are for a store, not for a backup or a bundle.")
        if path is not None and (is_bundle(path) or public_key is not None):
            if max_age is not None:
                raise InvalidInput("--max-age is for a backup, and --public-key for a bundle. Check one at a time.")
            with output.progress_bar("Verifying") as progress:
                bundle = verify_bundle(path, public_key, progress=progress)
            output.say_json(bundle) if json else say_bundle(bundle)
            raise typer.Exit(not bundle.ok)
        raise typer.Exit(not _verify_backup(path or store, max_age, json))
    if max_age is not None:
        raise InvalidInput("--max-age is for a backup: deedlog verify FOLDER --max-age 1d.")
    seq, _, link = (anchor or "0:").partition(":")
    if anchor and not (seq.isdecimal() and len(seq) < 19 and len(link) == 64):
        raise InvalidInput("--anchor takes SEQ:LINK, as an earlier `deedlog verify` printed it.")
    with options.reading(store, tenant, witness=witness) as mem, output.progress_bar("Verifying") as progress:
        result = mem.verify(
            anchor=(int(seq), link) if anchor else None,
            signed=signed,
            public_key=public_key,
            archives=archives,
            progress=progress,
        )
        retention = runtime_of(mem).retention_index.last_read.retention
    if json:
        output.say_json(result)
    elif result.ok:
        say(f"OK: {plural(result.events, 'event')}; the chain, the bodies and the database are intact.")
        if signed:
            say("It holds every signed head.")
        if purged := len(retention.purged - retention.erased):
            say(
                f"Purged bodies: {purged:,}. "
                + ("Their archives are intact." if archives else "Add --archives to read them too.")
            )
        say(f"Anchor: {result.head}:{result.link}")
    else:
        first = "" if result.first_bad_seq is None else f" The first bad sequence number is {result.first_bad_seq}."
        say(f"FAILED.{first}", *(f"  {problem.message}" for problem in result.problems))
    raise typer.Exit(not result.ok)


def _is_backup(store: str) -> bool:
    folder = Path(store).expanduser()
    return os.path.isdir(folder) and not any(folder.glob("*.log.db")) and backup_format.is_backup(folder)


def _verify_backup(folder: str, max_age: str | None, json: bool) -> bool:
    with output.progress_bar("Verifying") as progress:
        result = backups.verify_backup(
            folder, max_age=None if max_age is None else options.parse_age(max_age), progress=progress
        )
    if json:
        output.say_json(result)
        return result.ok
    rows = (
        (name, moment(point.time), f"{point.head:,}", point.epoch, point.link[:16], point.restore_point)
        for name, points in result.tenants.items()
        for point in points[-_MOST_POINTS_SAID:]
    )
    output.say_table(("tenant", "made", "head", "epoch", "link", "restore point"), rows)
    say(*(["OK: every file, link and body of the backup is intact."] if result.ok else ["FAILED.", *result.problems]))
    return result.ok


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
    key: SigningKey,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Print the signed head as a line of JSON, to keep away from the store. Verifies nothing."""
    with options.reading(store, tenant) as mem:
        output.say_json(sign_head(runtime_of(mem).reader, key))


def evidence(
    out: Annotated[str, typer.Argument(metavar="OUT", help="The file to write. It must not exist.")],
    key: SigningKey,
    first: Annotated[int, typer.Option("--from", metavar="SEQ", help="The first event.")] = 1,
    last: Annotated[int | None, typer.Option("--to", metavar="SEQ", help="The last event; else the head.")] = None,
    conversation: Annotated[str | None, typer.Option(help="Withhold the bodies of everything else.")] = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Write a signed bundle of events that can be verified without the store."""
    with options.reading(store, tenant) as mem, output.progress_bar("Bundling") as progress:
        result = write_bundle(runtime_of(mem).reader, out, key, first, last, conversation, progress)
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
