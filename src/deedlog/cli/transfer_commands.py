"""Commands that move data in and out: import, export and copy."""

import io
import sys
from contextlib import ExitStack
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from deedlog.cli import options, output
from deedlog.events.errors import InvalidInput, NotFound, StoreFull, stopped_partway
from deedlog.memory import memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.built_in_listings import APPROVAL_LIST, EFFECT_LIST
from deedlog.recovery import store_copy
from deedlog.replay.list_queries import Query
from deedlog.replay.paging import Period
from deedlog.service.formatting import plural
from deedlog.transcripts import csv_exports, exporters

if TYPE_CHECKING:
    from deedlog.transcripts.importer import ImportReport, ReportEntry

_MOST_FINDINGS_SAID = 20


def import_(
    paths: Annotated[
        list[Path],
        typer.Argument(metavar="PATH", help="Files, folders, zip, gzip or zst files, or - for standard input."),
    ],
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Bring in chats, exports, sessions of coding agents, notes and mail. Again, it adds only what is new.

    Messages may be a JSON list, one to a line, or under `messages`, `traj`, `trajectory`, `conversation`,
    `conversations`, `history`, `items`, `input` or `contents`. A reply under `choices`, `output` or `candidates`
    follows them, and an `input` that is a string is a user's message. The id is `id`, `conversation_id`, `session_id`
    or `thread_id`, and the user is `user` or `user_id`. Equal records in one file are separate conversations.

    Bare messages may each name a `conversation_id`, `session_id`, `thread_id` or `chat_id`, also in camel case or under
    `metadata`, and a `user_id`. One that names no conversation goes with the one before it. If that id is stored with
    other messages, the new ones become a conversation of their own.

    A message or a file of notes may have 16 MiB, and a record 128 MiB. A longer record ends its file, but a list at the
    top of a file can be of any size. The format must show within 1,000 records. Past 32 MiB, a file may unpack to 300
    times its size, 3 archives deep, with 200,000 stored or deflated files in a zip. Sessions wait in TMPDIR, and need
    their own size there and that of the largest again.

    With --json, it prints the counts and the first 1,000 each of `problems`, `warnings`, `withheld` and `passed_over`.
    """
    from deedlog.transcripts.importer import import_paths  # Slow to import, and no other command needs it.

    with ExitStack() as stack, output.progress_bar("Importing") as progress:
        try:
            report = import_paths(paths, lambda: stack.enter_context(memory.open(store, tenant)), progress)
        except StoreFull as error:
            raise stopped_partway("import", error) from error
    _complain(report.problems, report.problem_count, "")
    _complain(report.warnings, report.warning_count, "warning: ")
    _complain(report.withheld, report.withheld_count, "")
    is_usable = bool(report.conversations or report.withheld_count)
    if json:
        output.say_json(report)
    elif is_usable:
        output.say(_summary(report))
    if not is_usable:
        others = f" ({plural(report.passed_over_count, 'file')} held none)" * bool(report.passed_over_count)
        raise InvalidInput(f"No conversation could be imported{others}. Nothing was written.")
    raise typer.Exit(bool(report.problem_count))


def _complain(findings: list["ReportEntry"], count: int, label: str) -> None:
    for each in findings[:_MOST_FINDINGS_SAID]:
        line = "" if each.line is None else f", line {each.line}"
        item = "" if each.item is None else f", item {each.item + 1}"
        output.complain(f"{label}{each.file}{line}{item}: {each.problem}")
    if count > _MOST_FINDINGS_SAID:
        output.complain(f"{label}and {count - _MOST_FINDINGS_SAID:,} more; --json lists the first thousand.")


def _summary(report: "ImportReport") -> str:
    counts = {"note": report.notes_added, "fork": report.forks_added, "fact": report.facts_added}
    added = [plural(report.added, "message"), *(plural(count, noun) for noun, count in counts.items() if count)]
    present = f", {report.already_present:,} already there" * bool(report.already_present)
    rest = [
        f"; {plural(count, noun)} {what}"
        for count, noun, what in (
            (report.rewound, "conversation", "rewound"),
            (report.facts_retracted, "fact", "retracted"),
            (report.masked, "event", "with a secret masked"),
            (report.problem_count - report.unfinished_count, "record", "skipped"),
            (report.unfinished_count, "file", "not read to the end"),
            (report.withheld_count, "conversation", "left out as not to be remembered"),
            (report.passed_over_count, "other file", "passed over"),
        )
        if count
    ]
    return f"{plural(report.conversations, 'conversation')}: {', '.join(added)} added{present}{''.join(rest)}."


class Format(StrEnum):
    """The choices of `deedlog export --format`."""

    OPENAI = "openai"
    MARKDOWN = "markdown"
    EVENTS = "events"
    EFFECTS_CSV = "effects-csv"
    APPROVALS_CSV = "approvals-csv"


def export(
    format: Annotated[
        Format,
        typer.Option(
            help="openai: a line of JSON for each conversation. markdown: to read. events: the whole log. "
            "effects-csv and approvals-csv: for a spreadsheet."
        ),
    ] = Format.OPENAI,
    conversation: Annotated[list[str] | None, typer.Option(help="Only this conversation. May be repeated.")] = None,
    since: Annotated[
        str | None, typer.Option(metavar="TIME", help="For CSV: only those asked for from then on.")
    ] = None,
    until: Annotated[
        str | None, typer.Option(metavar="TIME", help="For CSV: only those asked for before then.")
    ] = None,
    at: options.At = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Write conversations, effects, approvals or the log itself to standard output."""
    is_csv = format in (Format.EFFECTS_CSV, Format.APPROVALS_CSV)
    if (conversation or json) if is_csv else (since or until):
        raise InvalidInput("--since and --until are for CSV, and --conversation and --json for the other formats.")
    if conversation and format is Format.EVENTS:
        raise InvalidInput("The chain can only be checked whole. For one conversation's events, use `deedlog log`.")
    if json and format is Format.MARKDOWN:
        raise InvalidInput("Markdown is not JSON. Leave out --json, or choose another format.")
    with options.reading(store, tenant, at) as mem:
        runtime = runtime_of(mem)
        for name in conversation or ():
            if runtime.conversation(name).lineage.first_own_event() is None:
                raise NotFound(f"There is no conversation {name!r:.200}. See `deedlog list`.")
        query = Query([], {}, Period(options.parse_time(since), options.parse_time(until)))
        if is_csv and isinstance(sys.stdout, io.TextIOWrapper):
            sys.stdout.reconfigure(encoding="utf-8", newline="")
        if format is Format.EVENTS:
            pieces = exporters.export_events(runtime.reader)
        elif format is Format.EFFECTS_CSV:
            pieces = csv_exports.effects_csv(
                (each for _, each in runtime.lists.walk(EFFECT_LIST, query)), runtime.reader
            )
        elif format is Format.APPROVALS_CSV:
            pieces = csv_exports.approvals_csv(each for _, each in runtime.lists.walk(APPROVAL_LIST, query))
        else:
            chats = map(mem.conversation, conversation or [state.id for state in mem.conversations()])
            pieces = (exporters.export_openai if format is Format.OPENAI else exporters.export_markdown)(chats)
        sys.stdout.writelines(pieces)


def copy(
    source: Annotated[str, typer.Argument(metavar="FROM", help="A folder or a postgresql:// URL.")],
    destination: Annotated[str, typer.Argument(metavar="TO", help="The same. It is created if need be.")],
    tenant: Annotated[str | None, typer.Option(help="Only this tenant; all if left out.")] = None,
    json: options.Json = False,
) -> None:
    """Copy a store, with the same sequence numbers and links. Run it again to copy the rest."""
    with output.progress_bar("Copying") as progress:
        results = store_copy.copy(source, destination, tenant, progress=progress)
    if json:
        output.say_json(results)
        return
    output.say_table(
        ("tenant", "copied", "head", "link"), ((r.tenant, f"{r.copied:,}", f"{r.head:,}", r.link[:16]) for r in results)
    )
    if behind := sum(result.behind for result in results):
        output.say(f"The source grew by {plural(behind, 'event')} meanwhile. Stop its writers, and copy again.")
