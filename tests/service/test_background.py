"""Background jobs, and the last report."""

import threading

import deedlog
from deedlog.memory.runtime import runtime_of
from deedlog.service.background import BackgroundJob
from tests.support.service import Served
from tests.support.world import KEY


def test_work_that_is_asked_for_while_a_job_runs_is_done_next_once_for_each_label():
    go_on, done = threading.Event(), []
    with deedlog.open(":memory:") as mem:
        job = BackgroundJob("check", runtime_of(mem).reader, threading.Event())
        job.start(lambda progress: go_on.wait(30), 0)
        for label in (None, "repair", "repair"):
            assert not job.start(lambda progress, label=label: done.append(label), 0, queue=label)
        assert job.is_queued
        threading.Timer(0.05, go_on.set).start()
        assert job.start(lambda progress: done.append("again"), 30, queue="repair")
    assert (done, job.is_running) == (["repair"], False)


def test_the_last_report_survives_a_restart_and_shows_an_acknowledgement_at_once(store, billing):
    billing.pay(KEY)
    with Served(store, providers=[billing.provider()]) as served:
        [finding] = served.client(served.token("admin")).reconcile(full=True).findings
    billing.is_down = True
    with Served(store, providers=[billing.provider()]) as served:
        client = served.client(token := served.token("admin", name="kim"))
        assert client.last_report().findings == [finding]
        assert (
            'deedlog_open_findings{severity="problem",tenant="default"} 1.0' in served.http(token).get("/metrics").text
        )
        client.acknowledge(finding.id, reason="Paid by hand.")
        [after] = (report := client.last_report()).findings
    assert (report.ok, after.acknowledged_by, after.acknowledged_reason) == (True, "kim", "Paid by hand.")
