"""OpenTelemetry spans, under the conventions for generative AI.

deedlog never imports OpenTelemetry itself. A program that traces has done so and has set a provider. In any other, a
span costs one look into `sys.modules`.
"""

import json
import os
import sys
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

from deedlog.events import errors

# A call that is refused or has to wait has worked as it should.
_ANSWERS = (errors.ApprovalRequired, errors.Denied, errors.CapReached, errors.EffectsPaused)
_CAPTURE = "OTEL_INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT"

Attributes = dict[str, str | int | bool | None]


class Span:
    """A span that is being recorded."""

    def __init__(self, span: Any) -> None:
        self._span = span

    @property
    def wants_content(self) -> bool:
        """Whether the operator has asked for content in traces, where no erasure can reach it."""
        return os.environ.get(_CAPTURE, "").lower() in ("true", "span_only", "span_and_event")

    def set(self, attributes: Attributes) -> None:
        self._span.set_attributes({name: value for name, value in attributes.items() if value is not None})

    def set_content(self, name: str, masked: object) -> None:
        self._span.set_attribute(name, masked if isinstance(masked, str) else json.dumps(masked))


def span(operation: str, subject: str | None = None) -> AbstractContextManager[Span | None]:
    """A span for the block, or None if nothing would record it."""
    trace = sys.modules.get("opentelemetry.trace")
    provider = trace.get_tracer_provider() if trace and hasattr(trace, "get_tracer_provider") else None
    if trace is None or provider is None or isinstance(provider, trace.ProxyTracerProvider | trace.NoOpTracerProvider):
        return nullcontext()
    return _recording(trace, provider.get_tracer("deedlog"), operation, subject)


@contextmanager
def _recording(trace: Any, tracer: Any, operation: str, subject: str | None) -> Iterator[Span | None]:
    # An error's message can quote arguments, so only its type is recorded.
    with tracer.start_as_current_span(
        f"{operation} {subject}" if subject else operation,
        attributes={"gen_ai.operation.name": operation},
        record_exception=False,
        set_status_on_exception=False,
    ) as current:
        try:
            yield Span(current) if current.is_recording() else None
        except _ANSWERS as answer:
            Span(current).set(
                {"deedlog.outcome": type(answer).__name__, "deedlog.approval.id": getattr(answer, "approval_id", None)}
            )
            raise
        except BaseException as error:
            current.set_attribute("error.type", type(error).__name__)
            current.set_status(trace.StatusCode.ERROR)
            raise
