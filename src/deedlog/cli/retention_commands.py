"""Commands for how long data is kept: archive, unarchive, hold and forget."""

import sys
from functools import partial
from typing import Annotated

import typer
from msgspec import structs

from deedlog.cli import options, output
from deedlog.cli.output import say
from deedlog.erasure.eraser import ErasureReceipt
from deedlog.events.errors import ArchiveError, ErasureUnfinished, InvalidInput
from deedlog.memory import memory
from deedlog.memory.runtime import Runtime, runtime_of
from deedlog.service.formatting import moment, plural

OnlyConversation = Annotated[str | None, typer.Option(help="Only this conversation.")]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would happen, and change nothing.")]


def archive(
    to: Annotated[str, typer.Option(metavar="TARGET", help="A folder, s3://BUCKET/PREFIX or exec:COMMAND.")],
    older_than: Annotated[str | None, typer.Option(metavar="AGE", help="Such as 30d, 12h or 2w.")] = None,
    conversation: OnlyConversation = None,
    purge: Annotated[bool, typer.Option("--purge", help="Then remove from the log what has a sound copy.")] = False,
    dry_run: DryRun = False,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Copy content to an archive, and read it back. Nothing is purged on the archive's word alone."""
    age = None if older_than is None else options.parse_age(older_than)
    try:
        with (
            memory.open(store, tenant, read_only=dry_run, create=False) as mem,
            output.progress_bar("Archiving") as progress,
        ):
            result = mem.archive(
                to, older_than=age, conversation=conversation, purge=purge, dry_run=dry_run, progress=progress
            )
    except ArchiveError as error:
        if json:
            output.say_json({"ok": False, "error": str(error)})
        raise
    for warning in result.warnings:
        output.complain(f"warning: {warning}")
    if json:
        output.say_json({"ok": True} | structs.asdict(result))
        return
    copied, purged = ("would be copied", "would be purged") if dry_run else ("copied and read back", "purged")
    counts = [
        f"{result.archived:,} {copied}",
        *[f"{result.purged:,} {purged}"] * purge,
        *[f"{result.held:,} kept by a hold"] * bool(result.held),
    ]
    say(f"{plural(result.chosen, 'event')} chosen ({result.bytes:,} bytes) for {result.target}: {', '.join(counts)}.")


def unarchive(
    conversation: OnlyConversation = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Bring purged bodies back into the log. Their copies stay in the archive."""
    with options.writing(store, tenant) as mem, output.progress_bar("Fetching") as progress:
        count = mem.unarchive(conversation=conversation, progress=progress)
    output.say_json({"returned": count}) if json else say(f"Brought back {plural(count, 'event')}.")


def hold(
    conversation: Annotated[
        str | None, typer.Argument(metavar="CONVERSATION", help="Without one, the holds are listed.")
    ] = None,
    lift: Annotated[bool, typer.Option("--lift", help="Take the hold away.")] = False,
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Keep a conversation from being purged or forgotten."""
    if lift and conversation is None:
        raise InvalidInput("--lift takes a conversation. Nothing was written.")
    with memory.open(store, tenant, read_only=conversation is None, create=False) as mem:
        if conversation is not None:
            (mem.lift_hold if lift else mem.hold)(conversation, by=options.person(by), reason=reason)
        holds = mem.holds()
    rows = ((each.conversation, each.by, moment(each.time), each.reason) for each in holds)
    output.say_json(holds) if json else output.say_table(("conversation", "by", "since", "reason"), rows, "No holds.")


def forget(
    user: Annotated[str | None, typer.Option(help="Everything of this user, and the id itself.")] = None,
    conversation: Annotated[str | None, typer.Option(help="A conversation, with its runs and effects.")] = None,
    seq: Annotated[int | None, typer.Option("--seq", metavar="SEQ", help="One message or fact.")] = None,
    older_than: Annotated[
        str | None, typer.Option(metavar="AGE", help="What is older, such as 90d, unless a hold keeps it.")
    ] = None,
    keep_effects: Annotated[
        bool | None,
        typer.Option(
            "--keep-effects/--no-keep-effects",
            help="Keep payments and other effects, with their approvals. By default only --older-than does.",
        ),
    ] = None,
    finish: Annotated[bool, typer.Option("--finish", help="Finish erasures that were interrupted.")] = False,
    give_up: Annotated[bool, typer.Option("--give-up", help="With --finish: pass over copies that fail.")] = False,
    yes: Annotated[bool, typer.Option("--yes", "-y", help="Do not ask.")] = False,
    no_wait: Annotated[
        bool, typer.Option("--no-wait", help="Leave the rewriting of PostgreSQL's large tables to a running process.")
    ] = False,
    dry_run: DryRun = False,
    override_hold: Annotated[bool, typer.Option("--override-hold", help="Also what a hold keeps.")] = False,
    by: Annotated[str | None, typer.Option(help="Who decides. It is kept for good.")] = None,
    reason: Annotated[str | None, typer.Option(help="Why. It is kept for good.")] = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Erase for good: from the log and its files, the views, the archives and the backups. It asks first."""
    if [user, conversation, seq, older_than, finish or None].count(None) != 4:
        raise InvalidInput("Give one of --user, --conversation, --seq, --older-than and --finish. Nothing was erased.")
    if (give_up and not finish) or (finish and dry_run):
        raise InvalidInput("--give-up goes only with --finish, and --dry-run only without it. Nothing was erased.")
    age = None if older_than is None else options.parse_age(older_than)
    with memory.open(store, tenant, read_only=dry_run, create=False, witness=witness) as mem:
        erase = partial(
            mem.forget,
            user=user,
            conversation=conversation,
            seq=seq,
            older_than=age,
            keep_effects=keep_effects,
            by=by,
            reason=reason,
            override_hold=override_hold,
        )
        if not (finish or yes or dry_run):
            _ask(erase(dry_run=True))
        try:
            with output.progress_bar("Erasing") as progress:
                receipt = (
                    mem.finish_erasures(give_up=give_up, progress=progress)
                    if finish
                    else erase(dry_run=dry_run, progress=progress)
                )
        except ErasureUnfinished as error:
            _say_receipt(error.receipt, "Erased", json)
            raise
        if receipt.complete and receipt.pending and not (finish or no_wait):
            receipt = _after_rewrite(runtime_of(mem), receipt)
        if dead_rows := runtime_of(mem).store.dead_rows:
            dead_rows.leave_to_others()  # It has been tried, or is not wanted.
    if age is not None and receipt.id is None and not (receipt.events or receipt.pending or json):
        say("Nothing that may be forgotten is that old.")
    else:
        _say_receipt(receipt, "Would erase" if dry_run else "Erased", json)


def _after_rewrite(runtime: Runtime, receipt: ErasureReceipt) -> ErasureReceipt:
    """A command may be the only process that is the tables' owner, so it does not leave their rewrite for later."""
    output.complain("The content is erased. Rewriting PostgreSQL's files, which keeps nobody else waiting…")
    if dead_rows := runtime.store.dead_rows:
        dead_rows.remove()
    return structs.replace(receipt, pending=runtime.eraser.pending_rewrite())


def _ask(preview: ErasureReceipt) -> None:
    if preview.unfinished_effects:
        output.complain(_unfinished(preview))
    question = f"This erases {_counted(preview)}, and cannot be undone. It also clears the backups. Go on? [y/N] "
    print(question, end="", file=sys.stderr, flush=True)
    answer = sys.stdin.readline() if sys.stdin else ""
    if not answer.endswith("\n") or not sys.stdin.isatty():
        print(file=sys.stderr)
    if answer.strip().lower() not in ("y", "yes"):
        raise InvalidInput("Nothing was erased. Answer y, or give --yes.")


def _counted(receipt: ErasureReceipt) -> str:
    kinds = ", ".join(f"{count:,} {kind}" for kind, count in sorted(receipt.removed.items()))
    in_backups = f", and {receipt.only_in_backups:,} that only backups hold" * bool(receipt.only_in_backups)
    return plural(receipt.events, "event") + f" ({kinds})" * bool(kinds) + in_backups


def _unfinished(receipt: ErasureReceipt) -> str:
    advice = "" if receipt.id else " To keep them, give --keep-effects."
    return (
        f"Effects among these that are waiting, approved and unpaid, or in doubt: {receipt.unfinished_effects:,}. "
        f"Nothing finishes an effect that has been erased.{advice}"
    )


def _say_receipt(receipt: ErasureReceipt, verb: str, json: bool) -> None:
    if json:
        output.say_json(receipt)
    elif receipt.id is None and receipt.complete:
        say("No erasure is unfinished.", *(f"Not done: {each}" for each in receipt.pending))
    else:
        found = f"{verb} {_counted(receipt)}."
        if not (receipt.events or receipt.only_in_backups or receipt.pending):
            found = "Nothing in the log matched. Check the spelling, and the tenant."
        say(found + f" Receipt {receipt.id}." * bool(receipt.id))
        say(*[_unfinished(receipt)] * bool(receipt.unfinished_effects))
        say(*[f"Archived objects rewritten or deleted: {receipt.archive_objects:,}."] * bool(receipt.archive_objects))
        say(
            *(f"Backup {'cleared' if receipt.id else 'to clear'}: {each}" for each in receipt.backups),
            *(f"Not done: {each}" for each in receipt.pending),
            *(f"Beyond reach: {each}" for each in receipt.beyond_reach),
        )
