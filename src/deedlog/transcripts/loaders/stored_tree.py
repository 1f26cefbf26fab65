"""The comparison of a file's tree with the log: where each line is stored, and where the two differ."""

import re
from array import array
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime
from itertools import chain, filterfalse, pairwise, takewhile

from msgspec import Struct

from deedlog.events import values
from deedlog.events.codec import Event
from deedlog.events.conversation_events import MessageAdded, NoteAdded
from deedlog.events.limits import MAX_SEQ
from deedlog.events.message_input import Item, NewMessage, NewNote
from deedlog.events.ranges import Ranges
from deedlog.memory.conversation_handle import Conversation
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.projections.conversation_state import mark_of
from deedlog.replay.lineage import adopted_by, read_rewinds
from deedlog.replay.reader import Progress
from deedlog.transcripts.line_identity import id_of, key_of, may_be_versions, own_time, same_content, time_key_of
from deedlog.transcripts.line_tree import ROOT, LineTree
from deedlog.transcripts.loaders.common import lineage_of, refuse_if_erased
from deedlog.transcripts.transcript import TreeTranscript

_OTHER_VERSION = "other_version"

MAIN = 0
_FORK_SUFFIX = re.compile(r"~[0-9a-f]{12}(-\d+)?")


class StoredBranch(Struct):
    """A stored conversation, the main one or a fork, that has some of the tree's lines."""

    chat: Conversation
    version: int
    last_message: int = 0  # Its sequence number.


class AbandonedTail(Struct):
    """The lines that a rewind abandons.

    `left` are those of the conversation's own lines that will not be appended again, each as the event that first
    stored it.
    """

    kept_messages: int = 0
    seqs: list[int] = []
    left: list[int] = []
    first_left: Item | None = None
    last_message: Event | None = None  # Of those that are left.
    needs_fork: bool = False  # No fork has that message yet.


class StoredTree:
    """Where the log has each node of a `LineTree`. Each array is indexed by node, and the event 0 means none."""

    def __init__(self, mem: Memory, transcript: TreeTranscript, progress: Progress) -> None:
        self._mem, self._transcript, self._progress = mem, transcript, progress
        self._tree = tree = transcript.tree
        self.matches = LineMatcher(tree)
        self.branches: list[StoredBranch] = []
        self.branch_by_name: dict[str, int] = {}
        # The branch and the event that a node's children follow.
        self.branch_of, self.seqs = array("i", [0]) * len(tree), array("q", [0]) * len(tree)
        self.originals = array("q", [0]) * len(tree)  # The event that first stored the node.
        self.visible = array("q", [0]) * len(tree)  # The node's event in the main conversation now.
        self._is_changed = bytearray(len(tree))  # Whether that event differs from the file's line.
        self._start = 0  # What the tree's first line follows.
        self._newest: datetime | None = None
        self._has_later_lines = False  # Whether the log has lines that the file lacks, and that may be later than it.
        self._last_imported = 0  # The conversation's last message with an id.
        self._in_forks: set[int] = set()
        self._nodes: dict[int, int] = {}  # By the events that first stored them. Only kept once there is a rewind.
        self._was_rewound = False
        self._done = 0
        self._open_all()
        self._sort_equal_lines()
        self._has_new_lines = not all(self.seqs)

    def is_ahead(self) -> bool:
        """Whether the file is older than what is stored."""
        if self._newest and self._tree.newest and self._newest != self._tree.newest:
            return self._newest > self._tree.newest
        if self._has_new_lines != self._has_later_lines:
            return self._has_later_lines
        return not self._transcript.is_live

    def has_message_after(self, kept: int) -> bool:
        """Whether the conversation goes on after that many lines of the main branch."""
        return self.branches[MAIN].last_message > self._seq_before(kept)

    def divergence(self) -> tuple[int, int]:
        """How many lines of the main branch the conversation has right, and the first event to abandon, or 0."""
        tree, visible, kept, last = self._tree, self.visible, 0, 0
        main, others = tree.order[: tree.main_length], tree.order[tree.main_length :]
        cut = min((visible[node] for node in others if visible[node] and tree.is_message[node]), default=MAX_SEQ)
        for position, node in enumerate(main, 1):
            if tree.is_message[node]:
                # Without news, a version that the log has seen before is from an older copy of the file.
                is_edited = self._is_changed[node] and (self._has_new_lines or not self.matches.is_stored(node))
                if is_edited or not last < visible[node] < cut:
                    break
                kept, last = position, visible[node]
        cut = min(chain([cut], (visible[node] for node in main[kept:] if visible[node] and tree.is_message[node])))
        if cut < last:  # The file has its lines in another order.
            kept = sum(1 for _ in takewhile(lambda node: not tree.is_message[node] or visible[node] < cut, main))
        elif kept and self._last_imported > last and self._skips_stored_lines(kept):
            cut = last + 1
        if cut == MAX_SEQ:
            return kept, 0
        return kept, min(chain([cut], (visible[node] for node in others if visible[node] > last)))

    def tail(self, cut: int) -> AbandonedTail:
        chat, tree, tail = self.branches[MAIN].chat, self._tree, AbandonedTail()
        stream = lineage_of(chat).stream
        comes_again = {
            self.visible[node] for node in tree.order[: tree.main_length] if cut and self.visible[node] >= cut
        }
        for event in lineage_of(chat).oldest_first():
            item, is_own = item_in(event), event.stream == stream
            if not cut or event.seq < cut:
                tail.kept_messages += is_own and isinstance(item, NewMessage)
            elif item is not None:
                tail.seqs.append(event.seq)
                if is_own and event.seq not in comes_again and not is_other_version(item):
                    tail.left.append(original := _repeated(event) or event.seq)
                    tail.first_left = tail.first_left or item
                    if isinstance(item, NewMessage):
                        tail.last_message, tail.needs_fork = event, original not in self._in_forks
        return tail

    def pins(self) -> dict[int, str]:
        """Where the conversation's pinned messages go, by the events that first stored them."""
        originals, places = {}, {}
        for event in lineage_of(self.branches[MAIN].chat).with_abandoned():
            if original := _repeated(event):
                originals[event.seq] = original
            if (mark := mark_of(event)) and mark.kind in ("start", "end", "unpinned"):
                places[originals.get(mark.first, mark.first)] = mark.kind
        return {seq: place for seq, place in places.items() if place != "unpinned"}

    def abandon(self, cut: int) -> None:
        """Update the arrays after a rewind. Main-branch lines that the conversation now lacks count as not stored."""
        self._nodes |= {seq: node for node, seq in enumerate(self.originals) if seq}
        for node, seq in enumerate(self.visible):
            self.visible[node] = 0 if cut and seq >= cut else seq
        for node in self._tree.order[: self._tree.main_length]:
            self.seqs[node] = self.visible[node]

    def open(self, chat: Conversation) -> None:
        """Finds the nodes that a fork holds."""
        refuse_if_erased(chat)
        branch_no = self.add(chat, chat.version())
        if held := adopted_by(runtime_of(self._mem).reader, lineage_of(chat).stream):
            self._in_forks.update(held)
            self.branches[branch_no].last_message = at = getattr(chat.state(), "forked_at", 0)
            for node in (self._nodes[seq] for seq in held if seq in self._nodes):
                if self.branch_of[node] == MAIN and not self.visible[node] and self.seqs[node] <= at:
                    self.branch_of[node] = branch_no
        self._read(branch_no, own_events(chat), Ranges())

    def add(self, chat: Conversation, version: int) -> int:
        self.branch_by_name[chat.id] = len(self.branches)
        self.branches.append(StoredBranch(chat, version))
        return len(self.branches) - 1

    def place_of(self, node: int) -> tuple[int, int]:
        return (MAIN, self._start) if node == ROOT else (self.branch_of[node], self.seqs[node])

    def place(self, node: int, branch_no: int, seq: int) -> None:
        self.branch_of[node], self.seqs[node], self.originals[node] = branch_no, seq, self.originals[node] or seq
        self._done += 1
        if self._done % 5000 == 0:
            self._progress(min(self._done, len(self._tree)), len(self._tree))

    def _open_all(self) -> None:
        id = self._transcript.id
        main = self._mem.conversation(id)
        refuse_if_erased(main)
        self.add(main, version := main.version())
        if not version:
            return
        lineage = lineage_of(main)
        abandoned = lineage.abandoned()
        self._was_rewound = any(any(read_rewinds(lineage.reader, each.stream)) for each in lineage.segments())
        self._read(MAIN, filterfalse(_repeated, lineage.with_abandoned()), abandoned)
        family = (each.conversation.id for each in main.tree())
        forks = (name for name in family if name.startswith(id) and _FORK_SUFFIX.fullmatch(name, len(id)))
        for chat in map(self._mem.conversation, dict.fromkeys(chain(forks, self._transcript.former_ids))):
            if chat.version():
                self.open(chat)
        if self._was_rewound:  # Repeats come last, since they may repeat the lines of forks.
            self._read(MAIN, filter(_repeated, lineage.with_abandoned()), abandoned)

    def _sort_equal_lines(self) -> None:
        """Equal lines may have been matched crosswise, which would look like a change of their order."""
        tree, equal = self._tree, defaultdict(list)
        said = array("i", (node for node in tree.order[: tree.main_length] if tree.is_message[node]))
        if all((self.visible[one] or MAX_SEQ) <= (self.visible[other] or MAX_SEQ) for one, other in pairwise(said)):
            return
        for node in said:
            equal[key_of(tree.item(node)), id_of(tree.item(node))].append(node)
        for nodes in equal.values():
            ordered = sorted(nodes, key=lambda node: self.visible[node] or MAX_SEQ)
            for column in (self.visible, self.seqs, self.branch_of, self.originals):
                for node, value in zip(nodes, [column[each] for each in ordered], strict=True):
                    column[node] = value

    def _read(self, branch_no: int, events: Iterable[Event], abandoned: Ranges) -> None:
        tree, branch = self._tree, self.branches[branch_no]
        for event in events:
            if (item := item_in(event)) is None:
                continue
            seq, original, is_visible = event.seq, _repeated(event), branch_no == MAIN and event.seq not in abandoned
            node = self.matches.match_repeat(item, self._nodes.get(original) if original else None)
            self._newest = max(filter(None, (self._newest, item.time)), default=None)
            if isinstance(item, NewMessage) and seq not in abandoned:
                branch.last_message = max(branch.last_message, seq)
                self._last_imported = max(self._last_imported, seq * (is_visible and id_of(item) is not None))
            if node is None:
                is_earlier = item.time and tree.newest and item.time < tree.newest
                self._has_later_lines |= not (is_earlier or is_other_version(item))
                if branch_no == MAIN and tree.outside_parent is not None and id_of(item) == tree.outside_parent:
                    self._start = max(self._start, seq)
            elif is_visible and not self.visible[node]:
                self.originals[node] = self.originals[node] or original
                self.visible[node], self._is_changed[node] = seq, not same_content(item, tree.item(node))
                self.place(node, branch_no, seq)
            elif not self.seqs[node]:
                self.originals[node] = original
                self.place(node, branch_no, seq)
            if branch_no != MAIN:
                self._in_forks.add(seq)
            if self._was_rewound and node is not None and not original:
                self._nodes[seq] = node

    def _seq_before(self, position: int) -> int:
        return max((self.visible[node] for node in self._tree.order[:position]), default=0) or self._start

    def _skips_stored_lines(self, kept: int) -> bool:
        """Whether the file names an earlier line as the parent of its next one, and no compaction explains that."""
        tree = self._tree
        rest = tree.order[kept : tree.main_length]
        following = next((node for node in rest if tree.has_id[node]), None)
        if following is None or tree.is_guess[following] or not any(tree.is_message[node] for node in rest):
            return False
        notes = (tree.item(node) for node in tree.order[: tree.main_length] if not tree.is_message[node])
        kinds = (f"{note.data.get('type')} {note.data.get('subtype')}" for note in notes if isinstance(note, NewNote))
        return not any("compact" in kind for kind in kinds)


class LineMatcher:
    """Finds the node that each stored line came from, and remembers which versions of each node are stored.

    It must be given the stored lines in their order.
    """

    def __init__(self, tree: LineTree) -> None:
        self._tree = tree
        self._stored = bytearray(len(tree))  # Whether the version that holds is stored.
        self._is_matched = bytearray(len(tree))
        self._others: set[tuple[int, int]] = set()
        self._last = ROOT

    def match(self, stored: Item) -> int | None:
        """The node that the stored line came from, if any."""
        if isinstance(stored, NewNote) and is_other_version(stored):
            version = NewMessage(stored.data["message"], stored.time, stored.data.get("line"))
            if isinstance(version.message, dict) and isinstance(version.metadata, dict):
                self._mark(self._find(version, is_version=True), version)
                return None
        node = self._find(stored, is_version=False)
        self._mark(node, stored)
        if node is not None:
            self._is_matched[node], self._last = True, node
        return node

    def match_repeat(self, stored: Item, node: int | None) -> int | None:
        """Like `match`, for a line that was stored again after a rewind. `node` is the original's, if known."""
        if node is None:
            return self.match(stored)
        self._mark(node, stored)
        return node

    def is_stored(self, node: int) -> bool:
        """Whether the node's current version is in the log, if only as a note or on an abandoned branch."""
        return bool(self._stored[node])

    def missing_versions(self) -> Iterator[tuple[int, Item]]:
        """The versions of lines that the log lacks, each with its node."""
        changed = (node for node in range(len(self._tree)) if self._is_matched[node] > self._stored[node])
        for node in sorted({*changed, *self._tree.with_other_versions()}):
            holding, *others = self._tree.versions(node)
            if self._is_matched[node] > self._stored[node]:
                yield node, holding
            yield from ((node, each) for n, each in enumerate(others, 1) if (node, n) not in self._others)

    def _mark(self, node: int | None, stored: Item) -> None:
        for number, version in enumerate(() if node is None else self._tree.versions(node)):
            if node is not None and same_content(stored, version):
                self._stored[node] |= not number
                self._others.update([(node, number)] if number else ())

    def _find(self, stored: Item, is_version: bool) -> int | None:
        tree, id = self._tree, id_of(stored)
        named = [] if id is None else sorted(tree.find_all(id), key=self._is_matched.__getitem__)
        for is_alike in (same_content, may_be_versions):
            for node in named:
                if any(is_alike(stored, each) for each in tree.versions(node)):
                    return node
        for node in self._alike(stored, key_of):
            is_free = is_version or not self._is_matched[node]
            if is_free and (id is None or not tree.has_id[node] or own_time(stored) is not None):
                return node
        for node in self._alike(stored, time_key_of) if values.holds_mask(stored) else ():
            is_free = (is_version or not self._is_matched[node]) and (id is None or not tree.has_id[node])
            if is_free and any(same_content(stored, each) for each in tree.versions(node)):
                return node
        return None

    def _alike(self, stored: Item, key: Callable[[Item], bytes]) -> Iterator[int]:
        """Lines without ids can be equal, and then the next one after the last match is meant."""
        starts = ((self._last, 1), (self._last, 64), (ROOT, 1000))
        return chain.from_iterable(self._tree.find_alike(stored, key, after, most) for after, most in starts)


def is_other_version(item: Item) -> bool:
    return isinstance(item, NewNote) and item.data.get("type") == _OTHER_VERSION and "message" in item.data


def as_note(version: Item) -> NewNote:
    """Another version of a line as a note, which keeps it out of the conversation's messages."""
    if isinstance(version, NewNote):
        return version
    return NewNote({"type": _OTHER_VERSION, "message": version.message, "line": version.metadata or {}}, version.time)


def items_in(events: Iterable[Event]) -> Iterator[tuple[int, Item]]:
    return ((event.seq, item) for event in events if (item := item_in(event)) is not None)


def item_in(event: Event) -> Item | None:
    if isinstance(body := event.body, MessageAdded):
        return NewMessage(body.message, body.time, body.metadata)
    return NewNote(body.data, body.time) if isinstance(body, NoteAdded) else None


def own_events(chat: Conversation, first_page: int = 256) -> Iterator[Event]:
    """A conversation's events without the inherited ones, which would be read again for each fork."""
    lineage = lineage_of(chat)
    return lineage.reader.stream(lineage.stream, first_page=first_page)


def _repeated(event: Event) -> int:
    return getattr(event.body, "repeats", None) or 0
