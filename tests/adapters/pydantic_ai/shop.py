"""An agent with the contract's scripted model, for the tests of what is particular to Pydantic AI."""

from pydantic_ai import DeferredToolRequests, DeferredToolResults

import deedlog
from deedlog.adapters.pydantic_ai import DeedlogCapability
from deedlog.events import messages
from tests.adapters.contract.desk import Model
from tests.adapters.contract.pydantic_ai_driver import Agent, model_of

CHAT = {"conversation_id": "chat", "user_id": "ann"}


class Shop:
    def __init__(self, mem):
        self.mem, self.script, self.paid = mem, Model(), []

    def refund(self, order: int, cents: int) -> str:
        self.paid.append(cents)
        return f"Refunded {cents}."

    def agent(self, tools=None, *, others=(), model=None, options=None, agent=None, **rule):
        capability = DeedlogCapability(self.mem, {"refund": deedlog.Rule(**rule)}, **options or {})
        tools = [self.refund] if tools is None else tools
        model = model or model_of(self.script)
        return Agent(model, name="shop", tools=tools, capabilities=[capability, *others], **agent or {})

    def approve(self, **more):
        (approval,) = self.mem.approvals()
        self.mem.approve(approval.id, by="lee", **more)

    def outline(self, conversation="chat"):
        """Each message of the conversation, as its text or "call"."""
        found = self.mem.conversation(conversation).messages()
        return ["call" if messages.calls(each) else messages.text(each) for each in found]

    @property
    def told(self):
        return self.script.told

    @property
    def statuses(self):
        return [each.status for each in self.mem.effects()]


def waits(result):
    return isinstance(result.output, DeferredToolRequests)


def about(result):
    (call,) = result.output.approvals
    return result.output.metadata[call.tool_call_id]["deedlog"]


def again(agent, result, text=None, decision=None, by=None, **options):
    """Run on from a result, perhaps with a decision on the one call that it waits for."""
    if decision is not None:
        (call,) = (each.tool_call_id for each in result.output.approvals)
        answered_by = {call: by} if by else {}
        options["deferred_tool_results"] = DeferredToolResults(approvals={call: decision}, answered_by=answered_by)
    return agent.run_sync(text, message_history=result.all_messages(), user_id="ann", **options)
