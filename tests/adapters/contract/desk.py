"""What the contract's tests share with every driver: a scripted model, the tools' bodies, and the driver's interface.

To add a framework, write `NAME_driver.py` beside this file, with a list `DRIVERS` of subclasses of `Driver`.
"""

import uuid
from dataclasses import dataclass, field
from typing import ClassVar

import deedlog
from deedlog.events import messages

ASK = "Please refund my order."


def refund(order=1842, cents=4800, **more):
    return ("refund", {"order": order, "cents": cents, **more})


def needs(*features):
    """Leave a test out for the drivers that lack any of these. See `Driver`."""

    def mark(test):
        test.needs = features
        return test

    return mark


@dataclass(frozen=True)
class Call:
    id: str
    name: str
    arguments: dict


@dataclass(frozen=True)
class Ending:
    """How a run of the agent ended: with the model's `reply`, or without one because it waits."""

    reply: str | None = None

    @property
    def waits(self):
        return self.reply is None


class Model:
    """Makes the calls that are planned for the user's newest words, one step at a time, and then replies.

    It keeps no state between runs, and gives new call ids whenever it is asked, as a real model does.
    """

    def __init__(self):
        self.plans = {ASK: [[refund()]]}
        self.told = []  # The text of each tool result in the history that it saw last.
        self.before = None  # Called with that list whenever it is asked.

    def plan(self, text, *steps):
        """A step is one call, or a list of calls that are made side by side."""
        self.plans[text] = [step if isinstance(step, list) else [step] for step in steps]

    def answer(self, history):
        """A list of `Call`, or the text of a reply. `history` is in any shape that deedlog reads, as OpenAI's."""
        text, step, unanswered, self.told = "", 0, set(), []
        for message in history:
            if answered := messages.answered_ids(message):
                assert unanswered >= set(answered), "A result has no call just before it."
                unanswered -= set(answered)
                self.told += [part.text for part in messages.parts(message)]
            elif calls := messages.calls(message):
                step += not unanswered
                unanswered |= {call.id for call in calls}
            else:
                assert not unanswered, "A call has no result just after it."
                if messages.role(message) == "user":
                    text, step = messages.text(message), 0
        assert not unanswered, "A call has no result."
        if self.before:
            self.before(self.told)
        steps = self.plans.get(text, [])
        return [Call(f"call_{uuid.uuid4().hex[:12]}", *each) for each in steps[step]] if step < len(steps) else "Done."


@dataclass
class Desk:
    """One agent's surroundings. A driver offers the model these two tools, each written in its framework's usual way:

    - `refund(order: int, cents: int, token: str = "")`, with a further parameter that the framework injects, from which
      it learns the customer. It returns `desk.refund(order, cents, token, customer)`.
    - `look_up(order: int)`, which returns `desk.look_up(order)`.
    """

    mem: deedlog.Memory
    billing: object
    folder: object  # For what the framework itself stores. It outlives a kill.
    rules: dict = field(default_factory=dict)
    model: Model = field(default_factory=Model)
    customers: list = field(default_factory=list)
    tokens: list = field(default_factory=list)
    looked_up: list = field(default_factory=list)

    def refund(self, order, cents, token, customer):
        billing = self.billing
        before, after, billing.before, billing.after = billing.before, billing.after, None, None
        self.customers.append(customer)
        self.tokens.append(token)
        if before:
            before()
        payment = billing.pay(deedlog.current_key(), order, cents)
        if after:
            after()
        return f"Refunded {cents} as {payment['id']}."

    def look_up(self, order):
        self.looked_up.append(order)
        return f"Order {order} has been shipped."


class Driver:
    """Runs the desk's agent on one framework. Each method builds the agent anew, as a process that has just started.

    `lacks` names what does not apply to the framework, and the tests that need it are left out:

    - "turns": it sees the user's messages, so it knows turns and that the user has written again.
    - "history": the messages reach the deedlog conversation.
    - "context": it injects a parameter into a tool.
    - "inline": a person can decide through the framework.
    - "approver": the application can say who has decided. Otherwise it is taken to be the user.
    - "edits": such a decision can change the call's arguments.
    - "parallel": it makes a message's calls side by side.
    """

    name: ClassVar[str]
    lacks: ClassVar[frozenset] = frozenset()

    def __init__(self, desk):
        self.desk = desk

    def say(self, text, conversation, user):
        """Send the user's message, and run the agent until it replies or waits. Returns an `Ending`."""
        raise NotImplementedError

    def resume(self, conversation, user):
        """Go on after a wait, with no decision. Returns an `Ending`."""
        raise NotImplementedError

    def recover(self, text, conversation, user):
        """Do what an application would after a kill in the turn that `text` began. Returns an `Ending`."""
        return self.say(text, conversation, user)

    def decide(self, conversation, user, *, approve, arguments=None, approver=None):
        """Answer the one waiting request through the framework, and go on. Returns an `Ending`.

        `arguments` are all the arguments of an edited call. `approver` is the person that the application vouches for.
        """
        raise NotImplementedError
