"""Commands for Kafka: relay and consume."""

import sys
from collections.abc import Sequence
from contextlib import redirect_stdout
from typing import Annotated, Any

import typer

from deedlog.cli import options, output
from deedlog.events.errors import InvalidInput
from deedlog.memory.health import relay_warnings
from deedlog.service.formatting import plural

Topic = Annotated[str, typer.Option("--topic", envvar="DEEDLOG_TOPIC", metavar="URL", help="kafka://HOST:PORT/NAME")]
Once = Annotated[bool, typer.Option("--once", help="Catch up and end, instead of following.")]


def relay(
    topic: Topic,
    once: Once = False,
    keyring: options.Keyring = None,
    start_over: Annotated[
        bool, typer.Option("--start-over", help="If the topic holds another history of --tenant, replace it and end.")
    ] = False,
    status: Annotated[bool, typer.Option("--status", help="Only show the lag. It fails if that is old.")] = False,
    retire: Annotated[bool, typer.Option("--retire", help="Only tell the store that the topic is deleted.")] = False,
    store: options.Store = options.STORE,
    tenant: options.AnyTenant = None,
    json: options.Json = False,
) -> None:
    """Publish the log to a Kafka topic, each event once and in order. TLS and SASL come from DEEDLOG_KAFKA_*.

    It waits out an outage of the broker or the database, unless --once is given. It ends with status 1 when a newer
    relay has taken the topic, or when the topic holds another history of every tenant.

    About once a second it notes its position in the store, so --status, `deedlog doctor` and the metrics show its lag
    without asking the broker.
    """
    from deedlog import relay as kafka

    if status + retire + (once or start_over) > 1:
        raise InvalidInput("--status and --retire publish nothing, and each goes alone. Nothing was written.")
    if status:
        raise typer.Exit(not _say_status(store, topic, tenant, json))
    if retire:
        names = kafka.retire(store, topic, tenant)
        words = f"Retired {topic} for {plural(len(names), 'tenant')}. Kafka itself was not touched."
        output.say_json({"retired": names}) if json else output.say(words)
        return
    if not (once or start_over):
        _say_if_terminal("Relaying")
    results = kafka.publish(
        store,
        topic,
        tenant,
        once=once,
        keyring=keyring,
        start_over=start_over,
        stop=options.stop_on_signal(),
        report=output.complain,
    )
    _finish(results, "published", json)


def consume(
    topic: Topic,
    views: Annotated[
        list[str] | None, typer.Argument(metavar="VIEW", help="The views to fold; all if none is named.")
    ] = None,
    group: Annotated[str | None, typer.Option(help="The consumer group; by default one for these views.")] = None,
    once: Once = False,
    app: options.App = None,
    store: options.Store = options.STORE,
    json: options.Json = False,
) -> None:
    """Fold views from a Kafka topic into the store. Start it on several hosts to share the tenants."""
    from deedlog import relay as kafka

    own = options.load_app(app, store, options.TENANT).views
    if not once:
        _say_if_terminal("Consuming")
    with redirect_stdout(sys.stderr):  # A view that prints must not spoil --json.
        results = kafka.consume(
            store,
            topic,
            views,
            views=own,
            group=group,
            once=once,
            stop=options.stop_on_signal(),
            report=output.complain,
        )
    _finish(results, "folded", json)


def _say_status(store: str, topic: str, tenant: str | None, json: bool) -> bool:
    from deedlog.relay.publisher import statuses

    found = statuses(store, topic, tenant)
    warnings = [f"{name}: {warning}" for name, each in found.items() for warning in relay_warnings([each])]
    if json:
        output.say_json({"ok": not warnings, "tenants": found, "warnings": warnings})
    else:
        rows = ((name, f"{at.seq:,}", f"{at.lag:,}", f"{at.delay_seconds:,.0f} s") for name, at in found.items())
        output.say_table(("tenant", "reached", "lag", "delay"), rows)
        output.say(*(f"Warning: {warning}" for warning in warnings))
    return not warnings


def _say_if_terminal(doing: str) -> None:
    if sys.stderr.isatty():
        output.complain(f"{doing} until you press Ctrl-C.")


def _finish(results: Sequence[Any], verb: str, json: bool) -> None:
    if json:
        output.say_json(results)
    else:
        rows = ((r.tenant, f"{r.events:,}", f"{r.seq:,}", "FAILED" if r.error else "ok") for r in results)
        output.say_table(("tenant", verb, "reached", "status"), rows, empty="No tenant fell to this process.")
    raise typer.Exit(any(each.error for each in results))
