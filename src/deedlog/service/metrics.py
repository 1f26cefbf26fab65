"""One tenant's metrics in Prometheus's text format. docs/alerts.yml has rules."""

from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any

from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from deedlog.events.errors import ViewDamaged
from deedlog.memory import health
from deedlog.notifications import outbox
from deedlog.projections.effect_state import EFFECTS, IN_DOUBT
from deedlog.projections.run_state import EXECUTION_VIEW
from deedlog.service import safeguards
from deedlog.service.tenants import Tenant


class _TenantCollector(Collector):
    """Reads one tenant's metrics when Prometheus asks for them."""

    def __init__(self, tenant: Tenant) -> None:
        self._tenant = tenant

    def collect(self) -> Iterator[Metric]:
        yield from self._of_server()
        yield from self._of_store()
        yield from self._of_relays()
        yield from self._of_checks()

    def _of_server(self) -> Iterator[Metric]:
        tenant = self._tenant
        yield self._family("appends_total", "Messages that this server has acknowledged.", tenant.appended)
        yield self._family(
            "requests_total", "Requests with a token.", dict(tenant.requests), "method", "route", "status"
        )
        yield self._family("request_seconds_total", "Their time.", dict(tenant.seconds), "method", "route")
        yield self._family("open_feeds", "Streams of server-sent events.", sum(dict(tenant.feeds).values()))

    def _of_store(self) -> Iterator[Metric]:
        mem, runtime = self._tenant.mem, self._tenant.runtime
        head, now = runtime.reader.head(), runtime.reader.now()
        try:
            lag = runtime.stored_views.lag(runtime.projections)
        except ViewDamaged:
            lag = {each.name: head.seq for each in runtime.projections}
        yield self._family("log_head", "The newest sequence number, whoever appended.", head.seq)
        yield self._family("log_epoch", "It rises with each restore or rollback.", head.epoch)
        yield self._family("view_lag_events", "Events that a view had yet to fold.", lag, "view")
        waiting = mem.page_approvals(limit=1, total=True)
        oldest = max(((now - each.requested_at).total_seconds() for each in waiting.items), default=0)
        yield self._family("waiting_approvals", "Approvals that wait for a decision.", waiting.total or 0)
        yield self._family("oldest_approval_seconds", "How long the oldest has waited.", oldest)
        doubtful = list(runtime.views.states(EXECUTION_VIEW, EFFECTS, [*IN_DOUBT, "held"]))
        unknown = sum(each.status != "held" and not health.is_in_progress(runtime, each) for each in doubtful)
        yield self._family("unknown_effects", "Effects whose outcome is not known.", unknown)
        yield self._family("held_effects", "Effects held since a rollback.", sum(e.status == "held" for e in doubtful))
        unfinished = len(runtime.retention_index.read().retention.unfinished())
        yield self._family("unfinished_erasures", "Erasures that have not reached every place.", unfinished)
        fired = {name: each.count for name, each in mem.guards().items()}
        yield self._family("guards_fired_total", "How often a guard has fired.", fired, "guard")

    def _of_relays(self) -> Iterator[Metric]:
        relays = health.relay_statuses(self._tenant.runtime)
        lag, delay = {each.topic: each.lag for each in relays}, {each.topic: each.delay_seconds for each in relays}
        yield self._family("relay_lag_events", "Events that are not known to be on the topic.", lag, "topic")
        yield self._family("relay_delay_seconds", "How long the oldest of them has waited.", delay, "topic")
        stopped = {each.topic: int(each.is_stopped) for each in relays}
        yield self._family("relay_stopped", "1 if the topic holds another history.", stopped, "topic")

    def _of_checks(self) -> Iterator[Metric]:
        last = self._tenant.reconcile_job.last()
        report = last.value if last else None
        time = last.time.timestamp() if last and report else 0
        yield self._family("reconciled_timestamp_seconds", "Of the last reconciliation; 0 if it failed.", time)
        covered = report.covered_at.timestamp() if report and report.covered_at else 0
        yield self._family("covered_timestamp_seconds", "Since when everything has been checked; 0 if never.", covered)
        found = Counter(gravest.state for gravest, *_ in (report.causes() if report else ()))
        counts = {severity: found[severity] for severity in ("problem", "unknown")} if report else {}
        yield self._family("open_findings", "Of that reconciliation, one for each cause.", counts, "severity")
        destinations = self._tenant.settings.destinations
        failing = outbox.failing(self._tenant.runtime, destinations) if destinations else 0
        yield self._family("failing_destinations", "Addresses that do not accept a notification.", failing)
        is_witnessed = safeguards.witness_problem(self._tenant) is None
        yield self._family("witness_ok", "1 if a witness answers, and would notice a rollback.", is_witnessed)
        if backup := safeguards.backup_state(self._tenant):
            is_good = backup.is_sound and not backup.is_too_old
            yield self._family("backup_ok", "1 if the backup's files have been read whole, and it is recent.", is_good)
            time = backup.time.timestamp() if backup.time and backup.is_sound else 0
            yield self._family("backup_timestamp_seconds", "Of the newest backup; 0 if there is no sound one.", time)

    def _family(self, name: str, words: str, figures: float | Mapping[Any, float], *labels: str) -> Metric:
        kind = CounterMetricFamily if name.endswith("_total") else GaugeMetricFamily
        family = kind(f"deedlog_{name}", words, labels=["tenant", *labels])
        for key, figure in figures.items() if isinstance(figures, Mapping) else [((), figures)]:
            family.add_metric([self._tenant.name, *map(str, key if isinstance(key, tuple) else [key])], figure)
        return family


def exposition(tenant: Tenant) -> bytes:
    """The body of /metrics."""
    registry = CollectorRegistry(auto_describe=False)
    registry.register(_TenantCollector(tenant))
    return generate_latest(registry)
