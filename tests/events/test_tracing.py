import subprocess
import sys

import pytest
from opentelemetry import trace
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import SimpleSpanProcessor
from opentelemetry.sdk.trace.export.in_memory_span_exporter import InMemorySpanExporter

import deedlog
from deedlog.adapters.protection import Protection, ToolCall
from deedlog.events import tracing
from tests.support.world import ask, raises, said

SECRET = "sk_live_" + "4eC39HqLyjWDarjtT1zdp7dc"


@pytest.fixture
def spans(monkeypatch):
    monkeypatch.delenv("OTEL_SDK_DISABLED")
    (provider := TracerProvider(shutdown_on_exit=False)).add_span_processor(
        SimpleSpanProcessor(exporter := InMemorySpanExporter())
    )
    monkeypatch.setattr(trace, "get_tracer_provider", lambda: provider)
    return exporter.get_finished_spans


@pytest.fixture
def mem(sqlite_place):
    with deedlog.open(sqlite_place.location) as memory:
        memory.conversation("c", user="okapi").append(said("okapi stripes"))
        yield memory


def test_calls_decisions_recall_and_reconciling_have_spans_without_content(mem, billing, spans):
    refund, run = billing.refund(approval=True, key="okapi-{order}"), mem.run("r", conversation="c")
    mem.approve(approval := ask(run, refund), by="okapi", reason="okapi")
    billing.after = raises(TimeoutError("okapi"))
    with pytest.raises(deedlog.OutcomeUnknown):
        run.call(refund, order=1842, cents=4800)
    run.call(refund, order=1842, cents=4800)
    mem.recall("okapi", user="okapi")
    mem.reconcile(billing.provider())
    assert [(each.name, each.attributes.get("deedlog.outcome"), each.status.is_ok) for each in spans()] == [
        ("execute_tool refund", "ApprovalRequired", True),
        ("decide_approval approve", "granted", True),
        ("execute_tool refund", None, False),
        ("execute_tool refund", "succeeded", True),
        ("search_memory", None, True),
        ("reconcile", "clean", True),
    ]
    asked, _, failed, found, searched, _ = (each.attributes for each in spans())
    assert (asked["deedlog.approval.id"], asked["gen_ai.conversation.id"]) == (approval, "c")
    assert (failed["error.type"], found["deedlog.replayed"], searched["gen_ai.memory.record.count"]) == (
        "OutcomeUnknown",
        True,
        1,
    )
    assert not any("okapi" in each.to_json() for each in spans())


def test_content_is_masked_when_it_is_asked_for(mem, spans, monkeypatch):
    monkeypatch.setenv("OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT", "true")
    call = ToolCall(tool="send", arguments={"to": "okapi"}, turn="t", id="call-1")
    Protection(mem, {"send": deedlog.Rule()}).call(call, lambda _: f"sent with {SECRET}")
    mem.recall(f"okapi {SECRET}", user="okapi")
    sent, searched = (each.attributes for each in spans())
    assert (sent["gen_ai.tool.call.id"], sent["gen_ai.tool.call.arguments"]) == ("call-1", '{"to": "okapi"}')
    assert (
        "sent with [secret" in sent["gen_ai.tool.call.result"]
        and "okapi [secret" in searched["gen_ai.memory.query.text"]
    )


def test_without_a_provider_there_is_no_span_and_no_import():
    with tracing.span("execute_tool") as span:
        assert span is None
    program = "import sys, deedlog; deedlog.open(':memory:').recall('x'); sys.exit('opentelemetry' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", program]).returncode == 0
