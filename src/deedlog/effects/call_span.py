"""The span of one call of an effect, whether it is made in this process or through the service."""

from collections.abc import Callable
from typing import Any

from deedlog.effects.caller import Outcome
from deedlog.effects.declaration import BoundCall, Declaration
from deedlog.events import tracing


def traced(
    call: Callable[[], Outcome],
    declared: Declaration,
    bound: BoundCall,
    *,
    conversation: str | None,
    call_id: str | None = None,
    masked: Callable[[Any], Any],
) -> Outcome:
    if bound.only_resolves:
        return call()
    with tracing.span("execute_tool", declared.name) as span:
        if span is None:
            return call()
        span.set(
            {
                "gen_ai.tool.name": declared.name,
                "gen_ai.tool.type": "function",
                "gen_ai.tool.call.id": call_id,
                "gen_ai.conversation.id": conversation,
                "deedlog.provider": declared.provider.name,
            }
        )
        if span.wants_content:
            span.set_content("gen_ai.tool.call.arguments", masked(bound.arguments))
        outcome = call()
        span.set({"deedlog.outcome": outcome.status, "deedlog.replayed": outcome.is_replayed})
        if span.wants_content:
            span.set_content("gen_ai.tool.call.result", masked(outcome.result))
        return outcome
