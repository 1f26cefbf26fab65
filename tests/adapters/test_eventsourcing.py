"""The contract tests that eventsourcing ships, unchanged.

Those for tracking and process recorders do not apply, since the log tracks no upstream application. Nor do those for
factories and transcoders: the recorder plugs in through `construct_recorder`, and aggregates use the stock transcoder.
"""

from uuid import uuid4

import pytest
from eventsourcing.domain import Aggregate, event
from eventsourcing.persistence import IntegrityError, StoredEvent
from eventsourcing.popo import POPOTrackingRecorder
from eventsourcing.projection import Projection, ProjectionRunner
from eventsourcing.tests import persistence as shipped

from deedlog.adapters.eventsourcing import DeedlogApplication, DeedlogRecorder
from tests.support.world import said


class NoIds(DeedlogRecorder):
    """The aggregate contract wants None where the application contract wants ids, so no recorder meets both."""

    def insert_events(self, stored_events, **kwargs):
        super().insert_events(stored_events)


def run_shipped(case, name, recorder, **attributes):
    getattr(type("Case", (case,), {"create_recorder": lambda self: recorder, **attributes})(name), name)()


def names_in(case):
    return [name for name in dir(case) if name.startswith(("test", "optional_test"))]


@pytest.mark.slow
@pytest.mark.parametrize("name", names_in(shipped.ApplicationRecorderTestCase))
def test_application_recorder_contract(mem, name):
    run_shipped(shipped.ApplicationRecorderTestCase, name, DeedlogRecorder(mem))
    assert mem.verify().ok


@pytest.mark.parametrize("name", names_in(shipped.AggregateRecorderTestCase))
@pytest.mark.parametrize("ids", [{}, {"INITIAL_VERSION": 0, "new_originator_id": lambda self: f"text-{uuid4()}"}])
def test_aggregate_recorder_contract(mem, name, ids):
    run_shipped(shipped.AggregateRecorderTestCase, name, NoIds(mem), **ids)
    assert mem.verify().ok


def test_non_interleaving_contract(mem):
    run_shipped(shipped.NonInterleavingNotificationIDsBaseCase, "test", DeedlogRecorder(mem))
    assert mem.head == 2000


def test_a_gap_in_versions_is_refused(mem):
    recorder = DeedlogRecorder(mem)
    recorder.insert_events([StoredEvent("a", 1, "t", b"")])
    with pytest.raises(IntegrityError):
        recorder.insert_events([StoredEvent("a", 3, "t", b"")])


class Order(Aggregate):
    @event("Cancelled")
    def cancel(self):
        self.is_cancelled = True


class Seen(POPOTrackingRecorder):
    def __init__(self):
        super().__init__()
        self.events = []


class Collect(Projection[Seen]):
    def process_event(self, domain_event, tracking):
        self.view.events.append(domain_event)
        self.view.insert_tracking(tracking)


def test_the_stock_runner_and_repository_work_on_a_deedlog_log(store, mem):
    options = {"application_class": DeedlogApplication, "projection_class": Collect, "view_class": Seen}
    with ProjectionRunner(**options, env={"DEEDLOG_STORE": store}) as runner:
        mem.conversation("c").append(said("hi"))
        order = Order()
        order.cancel()
        runner.app.save(order)
        runner.wait(3, timeout=30)
        assert runner.app.repository.get(order.id).is_cancelled
    ours, _, theirs = runner.view.events
    assert (ours.type, ours.body.message, type(theirs)) == ("message.added", said("hi"), Order.Cancelled)
