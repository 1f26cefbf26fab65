"""Claude Code's session files."""

from collections.abc import Iterable, Iterator
from typing import Any

from deedlog.events import messages
from deedlog.events.errors import InvalidInput
from deedlog.events.items import Item, NewMessage
from deedlog.importers.formats.lines import item_of
from deedlog.importers.records import Record
from deedlog.importers.transcript import Branched, Place, Remark, name_in
from deedlog.importers.tree import Follows, Tree, key_of

_OWN_TYPES = ("file-history-snapshot", "queue-operation")
_MOST_OPEN_SESSIONS = 8
_LONGEST_STRETCH = 10_000


def recognises(value: dict[str, Any]) -> bool:
    if "type" not in value or "role" in value:
        return False
    is_turn = value["type"] in ("user", "assistant") and isinstance(value.get("message"), dict)
    return is_turn or value["type"] in _OWN_TYPES or any(name in value for name in ("parentUuid", "leafUuid"))


def read(records: Iterable[Record]) -> Iterator[Branched | Remark]:
    sessions = [_Session(None, None)]  # The one that had the last line comes last.
    try:
        for record in records:
            try:
                item = item_of(record, ("user", "assistant"))
            except InvalidInput as error:
                yield Remark(Place(record.line), str(error))
                continue
            _turn_to(sessions, record.value).add(item, record.value, record.line)
            if len(sessions) > _MOST_OPEN_SESSIONS:
                yield from sessions[0].finish()
                sessions.pop(0).tree.close()
        # A session that resumes another is stored after it.
        for session in sorted(sessions, key=lambda each: each.line):
            yield from session.finish()
    finally:
        for session in sessions:
            session.tree.close()


def _turn_to(sessions: list["_Session"], line: dict[str, Any]) -> "_Session":
    id, last = name_in(line, "sessionId"), sessions[-1]
    if id and line.get("isSidechain") and (agent := name_in(line, "agentId")):
        id = f"{id}~agent-{agent}"  # A subagent has a file of its own, under its caller's session id.
    last.id = last.id or id
    if id is None or id == last.id:
        return last
    if found := next((session for session in sessions if session.id == id), None):
        sessions.remove(found)
    parent = name_in(line, "parentUuid", "logicalParentUuid")
    sessions.append(found or _Session(id, last.id if parent and last.tree.find(parent) is not None else None))
    return sessions[-1]


class _Session:
    """Parallel tool calls and progress reports look like branches, though nothing was said differently.

    So a line whose parent is in the current stretch (a prompt or a reply, and what has come of it since)
    follows the line before it, and only a line that reaches further back starts a branch.
    """

    def __init__(self, id: str | None, resumes: str | None) -> None:
        self.id, self.line, self.tree = id, 0, Tree()
        self._resumes = resumes
        self._stretch: set[str] = set()
        self._reply: object = None
        self._leaf: int | None = None
        self._is_aside = False

    def add(self, item: Item, line: dict[str, Any], number: int) -> None:
        named, is_aside = name_in(line, "parentUuid", "logicalParentUuid"), bool(line.get("isSidechain"))
        parent: str | Follows = Follows.PREVIOUS if named is None or named in self._stretch else named
        if named is None and is_aside and self._leaf is not None:
            parent = Follows.NOTHING
        if (node := self.tree.add(item, parent, number)) is None:
            return
        self.line = self.line or number
        if parent is not Follows.PREVIOUS or self._is_new_turn(item) or len(self._stretch) > _LONGEST_STRETCH:
            self._stretch.clear()
        if id := name_in(line, "uuid"):
            self._stretch.add(id)
            self._is_aside = is_aside
        if isinstance(item, NewMessage) and messages.role(item.message) != "tool":
            self._reply = item.message.get("id")
        carries_on = parent is Follows.PREVIOUS and self._leaf == node - 1
        if not self._is_aside and (isinstance(item, NewMessage) or carries_on):
            self._leaf = node

    def finish(self) -> Iterator[Branched | Remark]:
        tree = self.tree
        if not len(tree):
            return
        for line, gap in tree.finish(self._leaf):
            if not (self._resumes and line == self.line):
                yield Remark(Place(line or None), gap, "warning")
        id = self.id or f"claude-code-{key_of(tree.item(0)).hex()[:16]}"
        yield Branched(place=Place(self.line), id=id, tree=tree, may_resume=True, resumes=self._resumes)

    def _is_new_turn(self, item: Item) -> bool:
        if not isinstance(item, NewMessage) or messages.role(item.message) == "tool":
            return False
        return self._reply is None or item.message.get("id") != self._reply
