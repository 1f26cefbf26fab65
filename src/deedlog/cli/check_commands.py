"""Commands that check a store and repair it: reconcile, rebuild, guards and doctor. A finding is exit status 1."""

import sys
from contextlib import redirect_stdout
from datetime import datetime
from typing import Annotated

import typer
from msgspec.structs import asdict

from deedlog.cli import options, output
from deedlog.cli.output import say, say_table
from deedlog.events.errors import InvalidInput
from deedlog.events.guards import GuardCount
from deedlog.memory import memory
from deedlog.reconciler.findings import Finding, Kind, Report
from deedlog.reconciler.work_checks import DEFAULT_GRACE
from deedlog.service.formatting import brief, compact, moment, plural

_MOST_EVENTS_SAID = 20

GRACE = f"{DEFAULT_GRACE.total_seconds() / 60:g}m"
Grace = Annotated[
    str,
    typer.Option(envvar="DEEDLOG_GRACE", metavar="AGE", help="How long work may stand still before it is a finding."),
]


def reconcile(
    repair: Annotated[bool, typer.Option("--repair", help="Record providers' answers and repair views.")] = False,
    full: Annotated[bool, typer.Option("--full", help="Check everything, however little has changed.")] = False,
    grace: Grace = GRACE,
    since: Annotated[str | None, typer.Option(metavar="TIME", help="Leave out effects that ended before.")] = None,
    archives: options.Archives = False,
    app: options.App = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Compare the views with each other and with the providers. Never performs an effect."""
    start = None if since is None else options.parse_offset(since)
    if start is not None and not isinstance(start, datetime):
        raise InvalidInput("--since takes a time, such as 2026-03-01, because providers know no sequence numbers.")
    given = options.load_app(app, store, tenant)
    with (
        memory.open(store, tenant, views=given.views, read_only=not repair, create=False, witness=witness) as mem,
        output.progress_bar("Reconciling") as progress,
        redirect_stdout(sys.stderr),  # A provider that prints must not spoil --json.
    ):
        report = mem.reconcile(
            *given.providers,
            *given.mirrors,
            repair=repair,
            full=full,
            since=start,
            archives=archives,
            grace=options.parse_age(grace),
            progress=progress,
        )
    output.say_json(report) if json else say_report(report, app)
    raise typer.Exit(not report.ok)


def say_report(report: Report, app: str | None) -> None:
    """Print a reconciliation's findings and verdict."""
    causes = report.causes()
    for gravest, *others in causes:
        _say_finding(gravest, "")
        for finding in others:
            _say_finding(finding, "    also ")
    say(*(f"Limit: {limit}" for limit in report.limits))
    checked = ", ".join(plural(count, noun[:-1]) for noun, count in report.checked.items())
    still_open = plural(sum(gravest.is_open for gravest, *_ in causes), "open finding")
    if not report.is_full:
        covered = f"Everything has been checked since {moment(report.covered_at)}"
        say(f"{covered if report.covered_at else 'This pass was partial'}. --full checks it all now.")
    say(f"{report.status.upper()}: {still_open} at offset {report.seq:,}. Checked {checked}.")
    if app is None and any(finding.kind == Kind.PROVIDER_UNCHECKED for finding in report.findings):
        say("Name your providers with --app module:name.")


def _say_finding(finding: Finding, lead: str) -> None:
    say(f"{lead}[{finding.state}] {finding.kind}: {finding.message}")
    if finding.acknowledged_by:
        say(f"    by {finding.acknowledged_by} at {moment(finding.acknowledged_at)}: {finding.acknowledged_reason}")
    if finding.events and finding.severity != "notice":
        more = ", ..." * (len(finding.events) > _MOST_EVENTS_SAID)
        say(f"    events {', '.join(map(str, finding.events[:_MOST_EVENTS_SAID]))}{more}")
    for receipt in finding.receipts:
        status = "" if receipt.status == "succeeded" else f" ({receipt.status})"
        say(f"    receipt {receipt.id} {brief(compact(receipt.arguments))}{status}")
    if finding.id and finding.is_open:
        say(f"    once it is dealt with: deedlog acknowledge {finding.id} --reason ...")


def rebuild(
    views: Annotated[
        list[str] | None, typer.Argument(metavar="VIEW", help="The views to rebuild; all if none is named.")
    ] = None,
    restart: Annotated[bool, typer.Option("--restart", help="Do not go on from an interrupted rebuild.")] = False,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Fold the views anew from the log, and compare them with the live ones."""
    with (
        memory.open(store, tenant, views=options.load_app(app, store, tenant).views, create=False) as mem,
        output.progress_bar("Rebuilding") as progress,
    ):
        results = mem.rebuild(views, restart=restart, progress=progress)
    verdicts = {True: "the same", False: "DIFFERED, and is replaced", None: "none to compare with"}
    rows = ((each.view, f"{each.seq:,}", each.digest[:16], verdicts[each.matches_live]) for each in results)
    output.say_json(results) if json else say_table(("view", "offset", "digest", "live view"), rows)


def guards(
    store: options.Store = options.STORE, tenant: options.Tenant = options.TENANT, json: options.Json = False
) -> None:
    """Show how often each guard has fired."""
    with options.reading(store, tenant) as mem:
        counts = list(mem.guards().values())
    output.say_json(counts) if json else _say_guards(counts)


def _say_guards(counts: list[GuardCount]) -> None:
    rows = ((each.guard, each.count or "never", each.last_seq, moment(each.last_time)) for each in counts)
    say_table(("guard", "fired", "last for event", "last at"), rows)


def doctor(
    probe: Annotated[bool, typer.Option("--probe", help="Call each outside dependency.")] = False,
    app: options.App = None,
    witness: options.Witness = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show the store's health, and warn of what needs attention.

    It covers versions and settings, the lag of views, the search index and relays, waiting approvals, unknown and
    held effects, what would notice a rollback, backups and archives. --probe calls the embedder, and reads the witness
    and the newest object of each archive.
    """
    with options.reading(store, tenant, app=app, witness=witness) as mem:
        found = mem.doctor(probe=probe)
    if json:
        output.say_json(found)
    else:
        facts = {
            "store": found.store,
            "tenant": found.tenant,
            "events": found.head,
            **found.versions,
            **found.database,
            "view_lag": ", ".join(f"{view} {lag:,}" for view, lag in found.view_lag.items()),
            **{f"search_{name}": value for name, value in asdict(found.search).items() if value is not None},
            **{
                each.name: f"{each.location}: {({True: 'works', False: 'FAILS', None: 'not probed'})[each.ok]}"
                for each in found.dependencies
            },
            "waiting_approvals": found.waiting_approvals,
            "effects_in_progress": found.effects_in_progress,
            "unknown_effects": found.unknown_effects,
            "held_effects": found.held_effects,
            "epoch": found.epoch,
            "protection": " ".join(found.protection),
            "backups": ", ".join(found.backups) or "none known",
            **({} if found.archives else {"archives": "none"}),
            "relay_lag": ", ".join(f"{r.topic} {r.lag:,}{' (STOPPED)' * r.is_stopped}" for r in found.relays) or "none",
            "purged_bodies": found.purged_bodies,
            "erased_bodies": found.erased_bodies,
            "subject_index_lag": found.subject_index_lag,
            **({"pending_rewrite": " ".join(found.pending_rewrite)} if found.pending_rewrite else {}),
            "guards_fired": ", ".join(f"{each.guard} {each.count:,}" for each in found.guards if each.count) or "none",
        }
        say_table((), ((name.replace("_", " "), _format_value(value)) for name, value in facts.items()))
        say(
            "",
            *(
                [f"Warning: {warning}" for warning in found.warnings]
                or ["No warnings. Only `deedlog verify` reads the whole log."]
            ),
        )
    raise typer.Exit(not found.ok)


def _format_value(value: object) -> object:
    return ("yes" if value else "no") if isinstance(value, bool) else f"{value:,}" if isinstance(value, int) else value
