"""The reader of OpenClaw's and pi's sessions: a header, then entries that from version 2 on name their parents."""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events import messages
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.line_identity import digest_of, fields_of
from deedlog.transcripts.line_tree import ROOT
from deedlog.transcripts.session_merger import ParentLink, SessionCopy, SessionLine, id_in_file_name
from deedlog.transcripts.transcript import Diagnostic, Position, digest, item_of, name_in

_JUMPS = ("branch_summary", "leaf")
_NOTE_TYPES = (*_JUMPS, "compaction", "custom", "custom_message", "label", "reset", "session_info")
# The models that OpenClaw names in messages that it writes itself, often beside a reply and not after it.
_OWN_MODELS = ("delivery-mirror", "gateway-injected")


def recognises(value: dict[str, Any]) -> bool:
    if "type" not in value or "role" in value or "messages" in value:
        return False
    is_message = value["type"] == "message" and isinstance(value.get("message"), dict)
    return is_message or "parentId" in value or (value["type"] == "session" and "id" in value)


def read(records: Iterable[JsonRecord], id: str | None = None) -> Iterator[SessionLine | Diagnostic]:
    """`id` names a session that has no header."""
    copy, was_split, named = None, False, dict[str, SessionCopy]()
    for record in records:
        try:
            item = item_of(record, ("message",))
        except InvalidInput as error:
            yield Diagnostic(Position(record.line), str(error))
            continue
        entry, is_header = record.value, record.value["type"] == "session"
        if not (is_header or id or (copy and copy.header)) and (own := name_in(entry, "sessionId", "session_id")):
            # A log of several sessions has no headers, and names the session on each line.
            copy = named.setdefault(own, _copy({}, record.line, own))
            copy.may_resume = True  # The first release stored it under a digest.
        elif copy is None or is_header:
            copy, was_split = _copy(entry if is_header else {}, record.line, id), False
            if copy.id is None:
                copy.id = f"openclaw-{digest(entry) if is_header else digest_of(item)}"
                warning = f"has no header with the session's id, so it is called {copy.id}"
                yield Diagnostic(Position(record.line), warning, "warning")
        elif was_split and recognises(entry):
            copy.former_ids.append(f"openclaw-{digest_of(item)}")
            was_split = False
        # The first release took such a line for another format, and what followed it for another session.
        was_split |= entry["type"] == "compaction" and "parentId" not in entry
        is_own_header = is_header and not entry.keys().isdisjoint(("cwd", "version"))
        copy.has_known_types &= is_own_header or entry["type"] in _NOTE_TYPES or entry["type"].endswith("_change")
        yield SessionLine(copy, record.line, None if is_header else item)


def _copy(header: dict[str, Any], line: int, id: str | None) -> SessionCopy:
    """A session that was branched or rotated off another names that one's file, and starts with some of its lines."""
    origin = id_in_file_name(name_in(header, "parentSession", "branchedFrom") or "")
    return SessionCopy(
        linker=_Linker,
        line=line,
        id=name_in(header, "id") or id,
        header=header,
        may_resume=bool(origin),
        resumes=origin,
    )


class _Linker:
    """Finds each line's parent. A turn starts with a message of the user, or with a reply that did not fail."""

    def __init__(self) -> None:
        self._opens_with_prompt: bool | None = None

    def __call__(self, item: Item, previous: int) -> ParentLink:
        entry = fields_of(item)
        message = item.message if isinstance(item, NewMessage) else {}
        role, is_jump = messages.role(message), entry["type"] in _JUMPS
        if (entry.get("appendMode") == "side" and not is_jump) or message.get("model") in _OWN_MODELS:
            return ParentLink()
        field = "targetId" if entry["type"] == "leaf" else "parentId"
        is_root = field in entry and entry[field] is None
        # Compaction and repair write lines without a parent too. Only an edit of the first prompt starts anew.
        starts_anew = is_root and previous != ROOT and (is_jump or (role == "user" and self._opens_with_prompt))
        if self._opens_with_prompt is None:
            self._opens_with_prompt = is_root and role == "user"
        is_new_turn = role in ("user", "assistant") and message.get("stopReason") not in ("error", "aborted")
        parent = ROOT if starts_anew else name_in(entry, field)
        return ParentLink(parent, is_new_turn, is_jump=is_jump)
