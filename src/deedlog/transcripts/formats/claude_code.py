"""The reader of Claude Code's session files."""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events import messages
from deedlog.events.errors import InvalidInput
from deedlog.events.message_input import Item, NewMessage
from deedlog.transcripts.json_records import JsonRecord
from deedlog.transcripts.line_identity import digest_of, fields_of
from deedlog.transcripts.line_tree import ROOT
from deedlog.transcripts.session_merger import ParentLink, SessionCopy, SessionLine
from deedlog.transcripts.transcript import Diagnostic, Position, item_of, name_in, object_in

_OWN_TYPES = ("file-history-snapshot", "queue-operation")
_NOTE_TYPES = (*_OWN_TYPES, "summary", "system", "progress", "attachment")
_MOST_IDS_KEPT = 100_000


def recognises(value: dict[str, Any]) -> bool:
    if "type" not in value or "role" in value:
        return False
    is_turn = value["type"] in ("user", "assistant") and isinstance(value.get("message"), dict)
    return is_turn or value["type"] in _OWN_TYPES or any(name in value for name in ("parentUuid", "leafUuid"))


def read(records: Iterable[JsonRecord]) -> Iterator[SessionLine | Diagnostic]:
    """A file can hold several sessions, since one that is resumed starts with lines of the one before."""
    copies: dict[str, SessionCopy] = {}
    copy, uuids = None, set[str | None]()
    for record in records:
        try:
            item = item_of(record, ("user", "assistant"))
        except InvalidInput as error:
            yield Diagnostic(Position(record.line), str(error))
            continue
        line, id = record.value, _session_of(record.value)
        if copy is None:
            # Its name stands until a line gives the id.
            name = f"claude-code-{digest_of(item)}"
            copy = SessionCopy(linker=_Linker, line=record.line, id=name, is_named=False, may_resume=True)
        if id and not copies:
            copy.id, copy.is_named, copies[id] = id, True, copy
        elif id and id != copy.id:
            resumes = copy.id if (name_in(line, "parentUuid", "logicalParentUuid") or "") in uuids else None
            new = SessionCopy(linker=_Linker, line=record.line, id=id, may_resume=True, resumes=resumes)
            copy, uuids = copies.setdefault(id, new), set()
        if len(uuids) > _MOST_IDS_KEPT:
            uuids.clear()
        uuids.add(name_in(line, "uuid"))
        # New types of line keep appearing. Those that only describe a session have no uuid.
        copy.has_known_types &= line["type"] in _NOTE_TYPES or ("uuid" not in line and "parentUuid" not in line)
        yield SessionLine(copy, record.line, item)


def _session_of(line: dict[str, Any]) -> str | None:
    id = name_in(line, "sessionId", "session_id")  # The second is in what it prints as `stream-json`.
    # A subagent has a file of its own, under its caller's session id.
    return f"{id}~agent-{agent}" if id and line.get("isSidechain") and (agent := name_in(line, "agentId")) else id


class _Linker:
    """Finds each line's parent.

    A turn is a prompt, or a reply of any number of lines, with all that followed from it.
    """

    def __init__(self) -> None:
        self._reply: object = None
        self._is_subagent = self._has_begun = False

    def __call__(self, item: Item, previous: int) -> ParentLink:
        line = fields_of(item)
        parent = name_in(line, "parentUuid", "logicalParentUuid")
        self._is_subagent = bool(line.get("isSidechain")) if "uuid" in line else self._is_subagent
        if line.get("subtype") == "compact_boundary" and previous != ROOT:
            # It carries on from all that was said, whichever of the kept lines it names or is followed from.
            tail = name_in(object_in(object_in(line, "compactMetadata"), "preservedSegment"), "tailUuid")
            return ParentLink(is_subagent=self._is_subagent, keeps=tuple(filter(None, (parent, tail))))
        is_new_turn = False
        if isinstance(item, NewMessage) and messages.role(item.message) != "tool" and not line.get("isCompactSummary"):
            is_new_turn = self._reply is None or item.message.get("id") != self._reply
            self._reply = item.message.get("id")
        starts_subagent = parent is None and bool(line.get("isSidechain")) and self._has_begun
        self._has_begun |= isinstance(item, NewMessage) and not self._is_subagent
        return ParentLink(ROOT if starts_subagent else parent, is_new_turn, self._is_subagent)
