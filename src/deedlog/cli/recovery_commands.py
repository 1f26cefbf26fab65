"""Commands for backups and recovery, and for the keys that a restore needs to open sealed secrets."""

import sys
from collections.abc import Iterator
from contextlib import redirect_stdout
from typing import Annotated

import typer

import deedlog
from deedlog import Mirror, Provider, View
from deedlog.cli import options, output
from deedlog.cli.check_commands import say_report
from deedlog.cli.output import say
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.memory import backfill_jobs
from deedlog.memory.runtime import runtime_of
from deedlog.recovery import backups
from deedlog.recovery.restore_job import Restored
from deedlog.service.formatting import moment, plural


def backup(
    destination: Annotated[str, typer.Argument(metavar="DEST", help="A folder. An earlier backup in it is added to.")],
    full: Annotated[bool, typer.Option("--full/--incremental", help="Write everything, or only what is new.")] = False,
    restore_point: Annotated[str | None, typer.Option(help="Names the matching state of your own database.")] = None,
    store: options.Store = options.STORE,
    tenant: options.AnyTenant = None,
    json: options.Json = False,
) -> None:
    """Back up a live store. It counts only once the files have been read back and verified."""
    with output.progress_bar("Backing up") as progress:
        results = backups.backup(store, destination, tenant, full=full, restore_point=restore_point, progress=progress)
    if json:
        output.say_json(results)
        return
    rows = ((r.tenant, r.kind, f"{r.added:,}", f"{r.head:,}", r.link[:16], f"{r.bytes:,}") for r in results)
    output.say_table(("tenant", "kind", "added", "head", "link", "bytes"), rows)
    if results[0].is_encrypted:
        say(f"Verified {destination}. It is encrypted, and cannot be restored without DEEDLOG_KEY.")
    else:
        say(f"Verified {destination}. It is not encrypted, so guard it as you do the store, or set DEEDLOG_KEY.")
    if keyed := [each.tenant for each in results if each.needs_stored_key]:
        say(f"It lacks the key to the sealed secrets of {', '.join(keyed[:5])}. Keep what `deedlog export-key` prints.")
    if purged := sum(each.purged for each in results):
        say(f"Purged bodies that are only in their archives: {purged:,}.")


def restore(
    source: Annotated[str, typer.Argument(metavar="SOURCE", help="A backup's folder, or a topic's URL.")],
    topic: Annotated[str | None, typer.Option(metavar="URL", help="Then roll forward from this topic.")] = None,
    keyring: options.Keyring = None,
    at: Annotated[str | None, typer.Option(metavar="OFFSET", help="Only up to a sequence number or a time.")] = None,
    replace: Annotated[bool, typer.Option("--replace", help="Save the log that is there, and replace it.")] = False,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.AnyTenant = None,
    json: options.Json = False,
) -> None:
    """Restore a backup, a topic or both, in a new epoch. Damage is refused, and so is a store that holds events."""
    from deedlog.relay import Topic

    offset = None if at is None else options.parse_offset(at)
    with output.progress_bar("Restoring") as progress:
        results = deedlog.restore(
            Topic(source) if source.startswith("kafka:") else source,
            store,
            tenant,
            topic=None if topic is None else Topic(topic),
            keyring=keyring,
            at=offset,
            replace=replace,
            witness=witness,
            progress=progress,
        )
    if json:
        output.say_json(results)
    else:
        say(*(line for each in results for line in _describe_restore(each)), "Next: deedlog backfill --app module:name")
    raise typer.Exit(any(each.pending for each in results))


def _describe_restore(result: Restored) -> Iterator[str]:
    made = moment(result.backup_time)
    origin = f"the topic, as of {made}" if 0 < result.offset == result.rolled_forward else f"a backup of {made}"
    yield f"Restored {result.tenant} to offset {result.offset:,}, from {origin}. Epoch {result.epoch} begins."
    if result.rolled_forward:
        yield f"  Rolled forward by {plural(result.rolled_forward, 'event')}, to the link {result.link[:16]}."
    if result.restore_point is not None:
        yield f"  The application's restore point: {result.restore_point}"
    if result.lost_seq is not None:
        yield f"  The log had reached event {result.lost_seq:,} at least. What came after the offset is lost."
    if result.replaced is not None:
        how = "could not be read, and its files or rows are kept" if result.was_damaged else "is saved as a backup"
        yield f"  The log that was replaced {how} in {result.replaced}"
    if result.erasures or result.knows_erasures:
        yield f"  Later erasures applied again: {result.erasures:,}."
    if not result.knows_erasures:
        since = "the last event relayed" if result.rolled_forward else "the backup"
        yield f"  Repeat any erasure made after {since} whose receipt named this copy as beyond reach."
    yield from (f"  {warning}" for warning in result.warnings)
    yield from (f"  An erasure is not finished: {problem}" for problem in result.pending)
    if result.is_witnessed:
        yield "  Effects that the witness saw start, and the log lacks, are held until they are accounted for."
    else:
        yield "  No named witness vouches for the loss. Unless its provider can, an effect needs `deedlog release`."
        yield "  Approvals that were granted and not yet used are asked for again."


def backfill(
    app: options.App = None,
    jobs: Annotated[int | None, typer.Option(help="Tenants to rebuild at once; one for each core if left out.")] = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.AnyTenant = None,
    json: options.Json = False,
) -> None:
    """Rebuild every view beside the live one, then reconcile with repair. After a kill it goes on where it was."""

    def parts_for(name: str) -> list[Provider | Mirror | View]:
        given = options.load_app(app, store, name)
        return [*given.providers, *given.mirrors, *given.views]

    with output.progress_bar("Backfilling") as progress, redirect_stdout(sys.stderr):
        results = backfill_jobs.backfill(store, parts_for, tenant, jobs=jobs, witness=witness, progress=progress)
    for each in () if json else results:
        resumed = max((view.resumed_from for view in each.rebuilt), default=0)
        say(f"{each.tenant}: rebuilt {plural(len(each.rebuilt), 'view')}{f', from {resumed:,} on' * bool(resumed)}.")
        say_report(each.report, app) if each.report else say(f"FAILED: {each.error}")
    if json:
        output.say_json(results)
    raise typer.Exit(not all(each.ok for each in results))


def release(
    reason: options.RequiredReason,
    key: Annotated[str | None, typer.Argument(metavar="KEY", help="From `deedlog list effects --status held`.")] = None,
    everything: Annotated[bool, typer.Option("--all", help="All that no witness saw start, now and later.")] = False,
    by: options.By = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """After a rollback, let held effects go ahead. Check first that their provider has not performed them."""
    if (key is None) != everything:
        raise InvalidInput("Give one effect's key, or --all. Nothing was written.")
    with options.writing(store, tenant, witness) as mem:
        mem.release(key, by=options.person(by), reason=reason)
        held = [each.key for each in mem.effects("held")]
    if json:
        output.say_json({"released": key or "all", "still_held": held})
    else:
        say(f"Released {key or 'all that no witness saw start'}.", *(f"Still held: {each}" for each in held))


def retire_witness(
    reason: options.RequiredReason,
    by: options.By = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Let effects run without the witness, because it is lost or is to be replaced."""
    with options.writing(store, tenant, witness) as mem:
        was_told = mem.retire_witness(by=options.person(by), reason=reason)
    if not was_told:
        output.complain(
            "warning: The witness could not be told. If it turns up again, destroy it: it would vouch wrongly."
        )
    words = "The witness is retired. Name a new one, or none, from now on."
    output.say_json({"retired": True, "witness_told": was_told}) if json else say(words)


def rotate_key(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Seal secrets with a new key from now on. Earlier keys stay, to open what they sealed."""
    with options.writing(store, tenant) as mem:
        made = mem.rotate_key()
    output.say_json({"key": made}) if json else say(f"Made the key {made}. Save it with `deedlog export-key`.")


def export_key(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Print the store's own keys, for DEEDLOG_OLD_KEYS. A restore elsewhere needs them, and no backup has them."""
    with options.reading(store, tenant) as mem:
        texts = runtime_of(mem).store.keys.read()
    if not texts:
        raise NotFound("This store keeps no key that you may read. It makes one only to seal without DEEDLOG_KEY.")
    output.say_json({"keys": texts}) if json else say(*texts)
