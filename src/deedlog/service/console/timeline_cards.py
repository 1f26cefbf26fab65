"""The cards of a timeline: each event in a few words, in the column of the conversation, execution or business."""

from collections.abc import Iterator, Mapping
from typing import Literal

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events import effect_events
from deedlog.events.conversation_events import ContextSupplied
from deedlog.projections.effect_state import Approval, approval_id
from deedlog.service.console.message_parts import Piece, ShownMessage
from deedlog.service.console.reading import Entry
from deedlog.service.console.renderer import link
from deedlog.service.formatting import approval_in_words, brief, detail, plural

Column = Literal["conversation", "execution", "business"]

# By type, or by the family before its dot. An erased event has nothing but its type.
_CONVERSATION = ("message", "note", "summary", "conversation", "context", "reply")
_BUSINESS = ("attempt.succeeded", "receipt", "effect.settled", "effect.undone", "record")
_KINDS = {
    "quiet": ("run.called", "record.linked"),
    "waiting": ("approval.requested", "approval.endorsed", "effect.held", "run.suspended"),
    "trouble": ("attempt.unknown", "attempt.failed", "step.failed", "approval.denied"),
}
_TEXT_CHARS = 700
_DATA_CHARS = 300
_MOST_TOOLS = 20


class Card(Struct, frozen=True):
    """One box in a timeline. It links to its event, unless it has another `address`."""

    column: Column
    title: str
    text: str = ""
    kind: str = "data"
    address: str | None = None


def cards_of(entry: Entry, approvals: Mapping[str, Approval]) -> list[Card]:
    event, body = entry.event, entry.event.body
    names = {event.type, event.type.partition(".")[0]}
    column: Column = "business" if names.intersection(_BUSINESS) else "execution"
    column = "conversation" if names.intersection(_CONVERSATION) else column
    title, text = event.type.replace(".", " "), brief(detail(event), _DATA_CHARS)
    if event.is_erased:
        return [Card(column, f"{event.type.partition('.')[0]} erased", kind="quiet")]
    if entry.message:
        cards = list(_of_message(entry.message, is_summary=event.type == "summary.added"))
        return [replace(each, title=f"{each.title}, taken back") for each in cards] if entry.is_taken_back else cards
    if reply := entry.reply:
        address = link("conversations", reply.conversation, "messages", around=event.seq) + f"#m{event.seq}"
        state = "still being written" if reply.status == "streaming" else reply.status
        return [Card(column, f"reply, {state}", _cut(reply.text or ""), "unfinished", address)]
    if isinstance(body, ContextSupplied):
        address = link("conversations", body.conversation, "contexts", event.seq)
        return [Card(column, "given to the model", text, "quiet", address)]
    if column == "conversation":
        return [Card(column, title, text, "quiet")]
    is_request = isinstance(body, effect_events.ApprovalRequested)
    if approval := approvals.get(approval_id(event) if is_request else getattr(body, "approval_id", "")):
        what = brief(approval_in_words(approval, event.seq), _DATA_CHARS)
        text = what if is_request else f"{what}\n{text}".strip()
    kind = next((kind for kind, types in _KINDS.items() if event.type in types), "data")
    if kind == "data" and column == "business":
        if getattr(body, "status", "") in ("failed", "reversed"):
            kind = "trouble"
        elif getattr(body, "performed", True) is not False:
            kind = "world"
    return [Card(column, title, "" if kind == "quiet" else text, kind)]


def _of_message(message: ShownMessage, *, is_summary: bool) -> Iterator[Card]:
    tools = [each for each in message.pieces if each.kind in ("call", "result")]
    said = "\n".join(filter(None, (_in_words(each) for each in message.pieces if each not in tools)))
    if said or not tools:
        title = "summary" if is_summary else brief(message.role, 40) + ", failed" * message.has_failed
        yield Card("conversation", title, _cut(said), "user" if message.role == "user" else "said")
    for each in tools[:_MOST_TOOLS]:
        name, text = brief(each.title, 70), brief(_in_words(each), _DATA_CHARS)
        title = f"calls {name}" if each.kind == "call" else f"{name} {'failed' if each.has_failed else 'returned'}"
        yield Card("execution", title, text, "trouble" if each.has_failed else "data")
    if len(tools) > _MOST_TOOLS:
        yield Card("execution", f"and {plural(len(tools) - _MOST_TOOLS, 'more call')}", kind="quiet")


def _in_words(piece: Piece) -> str:
    text = {"thinking": "[thinking]", "other": f"[{piece.title}]"}.get(piece.kind, piece.text)
    return " ".join(filter(None, (text, *["[image]"] * len(piece.images), *(f"[{each}]" for each in piece.files))))


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_CHARS else f"{text[:_TEXT_CHARS].rstrip()} \u2026"
