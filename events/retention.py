"""Retention: what erasing and archiving do with each type of event.

Every event type names a `Retention` in its class. The eraser and the archiver read only that, so a new type needs no
entry anywhere else, and a test fails for a type that names none.
"""

from dataclasses import dataclass, replace
from typing import Literal


@dataclass(frozen=True, kw_only=True)
class Retention:
    """Whose an event is, what it was made from, and how it leaves the log.

    `belongs_to`:
    - "conversation": its whole stream belongs to the conversation that its events name, and so to that one's user.
    - "user": it goes with the user or the conversation that it names, and the rest of its stream may be others'.
    - "log": it holds no content, and is never erased.

    `made_from` says what the ranges are that the body's `made_from` method gives:
    - "events": it is erased with any event in them.
    - "messages": it is erased with any message of its conversation's history in them.

    `erased`:
    - "alone": `forget(seq=)` may name it.
    - "with_owner": only along with its user, its conversation or what it was made from.
    - "with_batch": the same, and the rest of its batch goes too.
    - "with_stream": the same, and its whole stream goes too, since part of one would fold to a state that never was.

    `archived`: "never", "by_age", or "after_run", which also waits for an event in its stream that `ends_run`.
    `is_message` marks what a model can be sent, and so what "messages" above refers to.
    """

    belongs_to: Literal["conversation", "user", "log"]
    made_from: Literal["nothing", "events", "messages"] = "nothing"
    erased: Literal["alone", "with_owner", "with_batch", "with_stream"] = "with_owner"
    archived: Literal["never", "by_age", "after_run"] = "never"
    is_message: bool = False
    ends_run: bool = False


OF_LOG = Retention(belongs_to="log")
OF_USER = Retention(belongs_to="user")
OF_CONVERSATION = Retention(belongs_to="conversation")

NOTE = replace(OF_CONVERSATION, erased="alone", archived="by_age")
MESSAGE = replace(NOTE, is_message=True)
FROM_MESSAGES = replace(OF_CONVERSATION, made_from="messages")
FACT = replace(OF_USER, made_from="events", erased="alone")

# One event of a run, an effect or a streamed reply. They hold what auditors need, so only bulky state is archived.
OF_WORK = replace(OF_CONVERSATION, erased="with_stream")
RUN_STATE = replace(OF_WORK, archived="after_run")

# The kinds of stream that an erasure which keeps effects leaves alone: effects with their approvals, the business
# records that they change, and what was counted and found about them.
BUSINESS_STREAMS = ("effect", "record", "finding", "cap", "tool")
