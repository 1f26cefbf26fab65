"""Merging the files of a coding agent's session into one tree of lines.

A session can be in a live file, in checkpoints and in backups, and a file can repeat its own lines. So lines wait on
disk until every file has been read. Then the copies of each session are merged into one tree, the oldest first.
"""

import re
from array import array
from collections.abc import Callable, Iterator
from contextlib import closing
from typing import Any

from msgspec import Struct

from deedlog.events import messages
from deedlog.events.message_input import Item, NewMessage
from deedlog.transcripts import scratch
from deedlog.transcripts.line_identity import id_of, key_of, may_be_versions, own_time, same_content
from deedlog.transcripts.line_tree import ROOT, LineTree
from deedlog.transcripts.transcript import Diagnostic, Position, TreeTranscript

_LONGEST_TURN = 10_000
_SESSION_FILE = re.compile(r"([^/\\_]+?)(?:-topic-[^/\\]*)?\.jsonl$")
_BACKUP_NAME = re.compile(r"\.(checkpoint|bak|backup|reset|deleted)\b[^/]*$")


class ParentLink(Struct, frozen=True):
    """Where a line belongs, as its format tells it. `parent` is an id, a node or ROOT, or None for the line before.

    Parallel tool calls, progress reports and retries look like branches, though nothing was said differently. So a
    line whose parent is in the current turn follows the line before it, and only one that reaches further back starts
    a branch.
    """

    parent: str | int | None = None
    is_new_turn: bool = False
    is_subagent: bool = False  # A subagent's line is never the session's latest state.
    is_jump: bool = False  # The line records that the session went back to `parent`.
    keeps: tuple[str, ...] = ()  # Ids that count as part of the current turn from here on.


# A format's rule for parents. It is called with each line of one copy in turn, and the node of the line before.
Linker = Callable[[Item, int], ParentLink]


class SessionCopy(Struct, kw_only=True):
    """The lines of one session in one file. A reader may learn the `id` only after the first of them."""

    linker: Callable[[], Linker]
    line: int
    id: str | None = None
    header: dict[str, Any] = {}
    is_named: bool = True  # Otherwise the id is only a digest of its first line.
    may_resume: bool = False
    resumes: str | None = None
    former_ids: list[str] = []
    has_known_types: bool = True  # Every line is of a type that the format is known to have.
    file: str = ""
    newest: float = 0
    offsets: "array[int] | None" = None

    @property
    def is_live(self) -> bool:
        return not _BACKUP_NAME.search(self.file)


class SessionLine(Struct, frozen=True):
    """One line of a session, as a format's reader yields it. A header has no `item`."""

    copy: SessionCopy
    number: int
    item: Item | None = None


def id_in_file_name(path: str) -> str | None:
    """The session id in a file's name. pi puts a time before the id, and OpenClaw may put a topic after it."""
    return found[1] if (found := _SESSION_FILE.search(path[-300:])) else None


class PendingSessions:
    """The sessions that have been read and not yet stored."""

    def __init__(self) -> None:
        self._lines = scratch.Spool()
        self._copies: list[SessionCopy] = []

    @property
    def size(self) -> int:
        return self._lines.size

    def close(self) -> None:
        self._lines.close()

    def add(self, file: str, line: SessionLine) -> None:
        if (copy := line.copy).offsets is None:
            copy.file, copy.offsets = file, array("q")
            self._copies.append(copy)
        if line.item is not None:
            copy.offsets.append(self._lines.add((line.number, line.item)))
            copy.newest = max(copy.newest, line.item.time.timestamp() if line.item.time else 0)

    def take(self) -> Iterator[tuple[str, TreeTranscript | Diagnostic]]:
        """Remove and yield each session with a file name to report. A resumed session follows the one it resumes."""
        waiting: dict[str, list[SessionCopy]] = {}
        for copy in self._copies:
            waiting.setdefault(copy.id or "", []).append(copy)
        # A session may name the one that it resumes by its file, whose name need not hold the id.
        by_file = {id_in_file_name(copy.file): copy.id for copy in self._copies}
        for copy in self._copies:
            if copy.resumes and copy.resumes not in waiting:
                copy.resumes = by_file.get(copy.resumes, copy.resumes)
        for id in list(waiting):
            chain: list[list[SessionCopy]] = []
            while copies := waiting.pop(id, None):
                chain.append(copies)
                id = next((each.resumes for each in copies if each.resumes), "")
            for copies in reversed(chain):
                yield from self._merged(copies)
        self._lines.close()
        self._lines, self._copies = scratch.Spool(), []

    def _merged(self, copies: list[SessionCopy]) -> Iterator[tuple[str, TreeTranscript | Diagnostic]]:
        newest = {each.file: each.newest for each in sorted(copies, key=lambda each: each.newest)}
        copies.sort(key=lambda each: (newest[each.file], each.is_live))
        last, resumes = copies[-1], next((each.resumes for each in copies if each.resumes), None)
        with closing(LineTree()) as tree:
            merger = _CopyMerger(tree)
            for index, copy in enumerate(copies):
                link = merger.start(copy)
                for number, item in map(self._lines.get, copy.offsets or ()):
                    merger.add(item, link(item, merger.previous), number * len(copies) + index)
            for position, gap in tree.finish(merger.leaf):
                number, index = divmod(position, len(copies))
                if not (resumes and number == copies[index].line):
                    yield copies[index].file, Diagnostic(Position(number or None), gap, "warning")
            if not tree.readability.total and not all(each.has_known_types for each in copies):
                problem = "resembles a session, but its lines are of unknown types, and none holds a message"
                yield last.file, Diagnostic(Position(last.line), problem)
                return
            if not tree.readability.total and not last.is_named:
                yield (
                    last.file,
                    Diagnostic(Position(), "has no message and names no session, so it was left out", "warning"),
                )
                return
            yield (
                last.file,
                TreeTranscript(
                    position=Position(last.line),
                    id=last.id or "",
                    tree=tree,
                    metadata=last.header,
                    may_resume=last.may_resume,
                    resumes=resumes,
                    former_ids=[id for each in copies for id in each.former_ids],
                    is_live=last.is_live,
                ),
            )


class _CopyMerger:
    """Adds the copies of one session to a tree, each line once."""

    def __init__(self, tree: LineTree) -> None:
        self.leaf: int | None = None
        self.previous = ROOT
        self._tree = tree
        self._copy = 0
        self._last_seen_in = array("i")
        self._turn: set[str] = set()
        self._is_repeating = False
        # The nodes that may yet come again under another id, or without one: those between these two.
        self._after, self._before = ROOT, 0
        self._known = 0  # The number of nodes that earlier copies gave.
        self._unplaced: int | None = None  # The first of the new lines since the last one that an earlier copy had.

    def start(self, copy: SessionCopy) -> Linker:
        self._copy += 1
        self._turn.clear()
        self.previous = self._after = ROOT
        self._known = self._before = len(self._tree)
        self._is_repeating, self._unplaced = False, None
        return copy.linker()

    def add(self, item: Item, link: ParentLink, line: int) -> None:
        tree, id, parent = self._tree, id_of(item), link.parent
        above = tree.find(parent) if isinstance(parent, str) else parent
        if above is not None and above != self.previous:
            self._after, self._before = above, len(tree)
        carries_on = parent is None or parent in self._turn
        if id is not None and (node := tree.find(id)) is not None:
            is_again = self._last_seen_in[node] == self._copy
            if self._is_version(node, item, is_again):
                self._repeat(node, item, link, is_again)
                return
            carries_on |= above == tree.parents[node]  # Only its id is the same.
        elif (node := self._find_duplicate(item, above)) is not None:
            self._repeat(node, item, link, False)
            return
        node = tree.add(item, None if carries_on and above != tree.tip else parent, line)
        self._last_seen_in.append(self._copy)
        if not carries_on:
            self._unplaced = None
        elif self._unplaced is None and self._after < self._known:
            self._unplaced = node
        if isinstance(item, NewMessage) and self._after >= self._known:
            self._before = 0  # It is a branch, and no repetition.
        moves_leaf = isinstance(item, NewMessage) or link.is_jump or tree.parents[node] == self.leaf
        if moves_leaf and not link.is_subagent:
            self.leaf = node
        self._note_turn(id, link, carries_on)
        self.previous, self._is_repeating = node, False

    def _is_version(self, node: int, item: Item, is_again: bool) -> bool:
        """Whether `item` is a version of the node that has its id.

        One file can give one id to two messages. Then both stay, unless the file is seen to be repeating itself.
        """
        versions = self._tree.versions(node)
        if any(same_content(each, item) for each in versions):
            return True
        is_result = isinstance(item, NewMessage) and messages.role(item.message) == "tool"
        return may_be_versions(versions[0], item) and (not is_again or self._is_repeating or is_result)

    def _find_duplicate(self, item: Item, above: int | None) -> int | None:
        """The node that has this line under another id, or under none.

        pi gives ids to the lines of an old file, and OpenClaw writes the end of a session again under new ids.
        """
        tree, has_id = self._tree, id_of(item) is not None
        if self._after + 1 >= self._before:
            return None
        for node in tree.find_alike(item, key_of, self._after, 8):
            is_next = tree.parents[node] == (self.previous if above is None else above)
            lacks_id = not (has_id and tree.has_id[node])
            if node < self._before and (own_time(item) is not None or (lacks_id and (item.time or is_next))):
                return node
        return None

    def _repeat(self, node: int, item: Item, link: ParentLink, is_again: bool) -> None:
        tree, id = self._tree, id_of(item)
        if not any(same_content(each, item) for each in tree.versions(node)):
            tree.add_version(node, item, is_newer=not is_again)
        if id is not None:
            tree.name(node, id)
        is_linked = id is None or isinstance(link.parent, str)
        if self._unplaced is not None and self._last_seen_in[node] != self._copy and is_linked:
            # The new lines were put in by a repair, and do not come after all that the earlier copies have.
            tree.move_before(node, self._unplaced)
            self.leaf = tree.tip if self.leaf is not None and self.leaf >= self._unplaced else self.leaf
        if is_again:
            self._turn.add(id or "")  # Whatever follows a repeated line goes on from the end of the session.
        else:
            self._note_turn(id, link, True)
        self._last_seen_in[node], self._unplaced = self._copy, None
        self.previous = self._after = node
        self._is_repeating = True

    def _note_turn(self, id: str | None, link: ParentLink, carries_on: bool) -> None:
        if link.is_new_turn or not carries_on or len(self._turn) > _LONGEST_TURN:
            self._turn.clear()
        self._turn.update(link.keeps, [id] if id else ())
