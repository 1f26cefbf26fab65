"""Northstar Desk's agent as a LangGraph graph, with a scripted model."""

import json
from typing import Any

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.runnables import RunnableConfig
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langsmith import tracing_context

from deedlog.adapters.langgraph import DeedlogSaver, as_tool
from deedlog.events.errors import ApprovalRequired, DeedlogError, OutcomeUnknown
from deedlog.memory.memory import Memory
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.agent import ADJUSTMENT_CENTS, CONVERSATION, ORDER, RECORD, REFUND_CENTS, RUN, USER, Desk


def cancel_order(mem: Memory, desk: Desk) -> None:
    tools = ToolNode([as_tool(mem, each, user=USER) for each in agent.effects(desk)])
    run = mem.run(RUN, conversation=CONVERSATION, user=USER)

    def model(state: MessagesState) -> dict[str, Any]:
        results = [message for message in state["messages"] if isinstance(message, ToolMessage)]
        if not results:
            return _tool_call("refund", REFUND_CENTS)
        if len(results) == 1:
            run.step(agent.TICKET_STEP, desk.tickets.set_status, RECORD, "refunded")
            return _tool_call("adjustment", ADJUSTMENT_CENTS)
        reply = agent.reply(json.loads(results[0].text), has_shipping=results[1].status != "error")
        return {"messages": [AIMessage(reply, id="reply")]}

    def act(state: MessagesState, config: RunnableConfig) -> dict[str, Any]:
        asked = state["messages"][-1]
        if asked.id == "refund":  # The amount is read again, so an edit after the approval reaches the tool.
            asked = _tool_call("refund", desk.form.cents())["messages"][0]
        (result,) = tools.invoke({"messages": [asked]}, config)["messages"]
        if asked.id == "refund" and result.status == "error":
            raise DeedlogError(result.text)
        # With an id of its own, a result that two workers both get is one message.
        return {"messages": [result.model_copy(update={"id": f"{asked.id}-result"})]}

    builder = StateGraph(MessagesState).add_node(model).add_node(act).add_edge(START, "model").add_edge("act", "model")
    builder.add_conditional_edges("model", lambda state: "act" if state["messages"][-1].tool_calls else END)
    graph = builder.compile(checkpointer=DeedlogSaver(mem, user=USER))
    config: RunnableConfig = {"configurable": {"thread_id": CONVERSATION}}
    with tracing_context(enabled=False):
        has_begun = graph.get_state(config).created_at is not None
        request: Any = None if has_begun else {"messages": [HumanMessage(agent.REQUEST, id="request")]}
        result = graph.invoke(request, config, durability="sync")
    for stopped in result.get("__interrupt__", ()):
        raise (ApprovalRequired if stopped.value["kind"] == "approval" else OutcomeUnknown)(str(stopped.value))
    run.complete()
    mem.conversation(CONVERSATION).close()


def _tool_call(tool: str, cents: int) -> dict[str, Any]:
    call = {"id": f"call-{tool}", "name": tool, "args": {"order": ORDER, "cents": cents}}
    return {"messages": [AIMessage("", id=tool, tool_calls=[call])]}
