"""Commands for workflows, caps and the stop switch: worker, start, cancel, undo, caps, pause and resume."""

import threading
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Annotated

import typer

from deedlog.cli import notification_options, options, output
from deedlog.cli.check_commands import GRACE, Grace
from deedlog.effects.declaration import DECLARED
from deedlog.events.errors import InvalidInput, NotFound
from deedlog.memory import memory
from deedlog.notifications.notifier import DEFAULT_CONSOLE, Notifier
from deedlog.projections.switch_state import Pause
from deedlog.service.formatting import moment, plural
from deedlog.workers.dispatcher import Worker

RunId = Annotated[str, typer.Argument(metavar="RUN", help="Its id, from `deedlog list runs`.")]
Tool = Annotated[str | None, typer.Option(help="Only this tool.")]
ProviderName = Annotated[str | None, typer.Option("--provider", help="Only the effects at this provider.")]


def worker(
    app: options.App = None,
    once: Annotated[bool, typer.Option("--once", help="Do what can be done now, and exit.")] = False,
    concurrency: Annotated[int, typer.Option(min=1, max=1000, help="How many runs to work on at once.")] = 8,
    lease: Annotated[str, typer.Option(help="How long other hosts wait for a run if this worker dies.")] = "60s",
    retry_now: Annotated[bool, typer.Option("--retry-now", help="Try failing runs again at once.")] = False,
    webhooks: notification_options.Webhooks = None,
    notify: notification_options.Notify = None,
    public_url: Annotated[
        str, typer.Option(envvar="DEEDLOG_PUBLIC_URL", metavar="URL", help="The console, for notifications' links.")
    ] = DEFAULT_CONSOLE,
    reconcile_every: Annotated[
        str, typer.Option(metavar="AGE", help="With notifications or --repair; 0 for never.")
    ] = "5m",
    repair: Annotated[bool, typer.Option("--repair", help="Let the scheduled reconciliation repair.")] = False,
    grace: Grace = GRACE,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    witness: options.Witness = None,
    json: options.Json = False,
) -> None:
    """Carry out started runs, and resume them after a decision, a settlement or a crash. SIGTERM drains."""
    stop = options.stop_on_signal()
    given = options.load_app(app, store, tenant)
    if not given.workflows:
        raise InvalidInput("A worker needs workflows. Name a list that holds them with --app module:name.")
    destinations = notification_options.destinations(webhooks, notify)
    every = options.parse_age(reconcile_every) if destinations or repair else None
    output.log_to_standard_error("deedlog.worker")
    output.log_to_standard_error("deedlog.notifications")
    # A worker has imported every effect that it can perform, so it knows their providers without being told.
    providers = {each.name: each for each in (*(declared.provider for declared in DECLARED), *given.providers)}
    # A worker that stays may well be up before the first program has made the store.
    with memory.open(store, tenant, create=not once, witness=witness, views=given.views, recall=given.recall) as mem:
        working = Worker(
            mem, given.workflows, concurrency=concurrency, lease=options.parse_age(lease), retry_now=retry_now
        )

        notifier = Notifier(
            mem,
            destinations,
            console_url=public_url,
            against=[*providers.values(), *given.mirrors],
            reconcile_every=every,
            repair=repair,
            grace=options.parse_age(grace),
        )

        def drain_on_signal() -> None:
            stop.wait()
            working.stop()

        threading.Thread(target=drain_on_signal, daemon=True).start()
        with nullcontext() if once else notifier:
            tries = working.run(once=once)
        if once:
            notifier.run_once()
    output.say_json({"tries": tries}) if json else output.say(f"The worker took up {plural(tries, 'run')}.")


def start(
    workflow: Annotated[str, typer.Argument(metavar="WORKFLOW", help="The workflow's name.")],
    run: Annotated[str, typer.Argument(metavar="RUN", help="An id for the run. The same id starts it only once.")],
    arguments: Annotated[str, typer.Option(metavar="JSON", help='Its arguments, such as {"order": 1842}.')] = "{}",
    user: Annotated[str | None, typer.Option(help="Whose run it is.")] = None,
    conversation: Annotated[str | None, typer.Option(help="The conversation that it belongs to.")] = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Record a run for a worker to carry out. With --app, its name and arguments are checked first."""
    given = options.parse_object(arguments, "--arguments")
    known = {each.name: each for each in options.load_app(app, store, tenant).workflows}
    if app and workflow not in known:
        raise NotFound(f"--app {app} has no workflow {workflow!r:.80}. Nothing was written.")
    of_run = {"user": given.pop("user", user), "conversation": given.pop("conversation", conversation)}
    with options.writing(store, tenant) as mem:
        state = mem.start(known.get(workflow, workflow), run, **of_run, **given).state()
    output.say_json(state) if json else output.say(f"{run} is {state.status if state else 'started'}.")


def cancel(
    run: RunId,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """End a run, and withdraw the approvals that it has not used. What it has performed stands; see `undo`."""
    with options.writing(store, tenant) as mem:
        if (handle := mem.run(run)).state() is None:
            raise NotFound(f"There is no run {run!r:.200}. Nothing was written.")
        handle.cancel(reason)
        output.say_json(handle.state()) if json else output.say(f"{run} is cancelled.")


def undo(
    run: RunId,
    reason: options.Reason = None,
    app: options.App = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    witness: options.Witness = None,
    json: options.Json = False,
) -> None:
    """Compensate a run's effects, newest first. --app has to import the module that declares them."""
    if app is None:
        raise InvalidInput("Undoing performs your effects, so it needs their code. Name it with --app module:name.")
    given = options.load_app(app, store, tenant)
    with options.writing(store, tenant, witness) as mem:
        report = mem.run(run).undo(*given.effects, reason=reason)
    if json:
        output.say_json(report)
    else:
        output.say(*(f"Undone: {key}" for key in report.undone), *(f"Has no undo: {key}" for key in report.kept))
        output.say(f"{run} is undone.")


def caps(
    user: Annotated[str | None, typer.Option(help="Only this user's totals.")] = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Show what has been used of each cap, and what is paused."""
    with options.reading(store, tenant) as mem:
        uses, pauses = mem.caps(user=user), mem.pauses()
    if json:
        output.say_json({"caps": uses, "pauses": pauses})
        return
    rows = ((use.cap.name, use.label, use.record or use.user, use.spent, use.left) for use in uses)
    output.say_table(("name", "cap", "for", "spent", "left"), rows, empty="No cap has been used.")
    _say_pauses(pauses, json)


def pause(
    tool: Tool = None,
    provider: ProviderName = None,
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """Let no attempt start, of one tool, at one provider, or of any effect."""
    with options.writing(store, tenant) as mem:
        _say_pauses(mem.pause(tool=tool, provider=provider, by=options.person(by), reason=reason), json)
        recent = mem.page_effects(tool=tool, limit=200, from_end=True).items if tool or provider else None
        if recent is not None and not any(provider in (None, each.provider) for each in recent):
            output.complain(f"No recent effect has the name {tool or provider!r}. If that is misspelt, nothing stops.")


def resume(
    tool: Tool = None,
    provider: ProviderName = None,
    by: options.By = None,
    reason: options.Reason = None,
    store: options.Store = options.STORE,
    tenant: options.Tenant = options.TENANT,
    json: options.Json = False,
) -> None:
    """End the pause that was set with this same --tool or --provider, and show those that remain."""
    with options.writing(store, tenant) as mem:
        before = mem.pauses()
        _say_pauses(after := mem.unpause(tool=tool, provider=provider, by=options.person(by), reason=reason), json)
    if after and after == before:
        output.complain("No pause was set with these options, so nothing has been resumed.")
        raise typer.Exit(1)


def _say_pauses(pauses: Sequence[Pause], json: bool) -> None:
    if json:
        output.say_json(pauses)
    else:
        rows = ((each.subject, moment(each.time), each.by, each.reason) for each in pauses)
        output.say_table(("paused", "since", "by", "reason"), rows, empty="Nothing is paused.")
