"""Northstar Desk's plain agent as a workflow, which a worker carries out."""

from deedlog.effects.workflow import workflow
from deedlog.memory.memory import Memory
from deedlog.memory.run_handle import Run
from deedlog.testing.northstar import agent
from deedlog.testing.northstar.agent import CONVERSATION, RUN, USER, Desk
from deedlog.workers.dispatcher import Worker


def cancel_order(mem: Memory, desk: Desk) -> None:
    """Store the request and start the run, as a web server would, and then do what a worker can do now."""

    @workflow
    def cancel(run: Run) -> None:
        agent.refund_and_reply(mem, run, desk)

    chat = mem.conversation(CONVERSATION, user=USER)
    chat.append({"role": "user", "content": agent.REQUEST}, key="msg-1")
    run = mem.start(cancel, RUN, conversation=CONVERSATION)
    Worker(mem, [cancel]).run(once=True)
    if getattr(run.state(), "status", None) == "completed":
        chat.close()
