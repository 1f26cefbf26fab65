"""The loader of a `TreeTranscript`. The main branch becomes the conversation, and every other branch a fork.

The conversation's id names the latest state. Where the main branch has moved or been edited since the last import, the
conversation is rewound to the last message that is still right, and goes on from there.
"""

from collections.abc import Iterator
from functools import cached_property, partial
from itertools import chain, count, islice

from deedlog.conversations.conversation_writer import ConversationFields
from deedlog.conversations.forks import root_of
from deedlog.events.bodies import Body
from deedlog.events.codec import Event
from deedlog.events.conversation_events import ConversationForked, ConversationRewound, MessageAdded, NoteAdded
from deedlog.events.message_input import Item, NewMessage
from deedlog.events.ranges import Ranges
from deedlog.memory.conversation_handle import conversation_writer_of
from deedlog.memory.memory import Memory
from deedlog.memory.runtime import runtime_of
from deedlog.replay import lineage
from deedlog.replay.reader import Progress
from deedlog.transcripts.line_identity import digest_of, id_of
from deedlog.transcripts.line_tree import ROOT
from deedlog.transcripts.loaders.common import LoadResult, batches, describe, lineage_of, refuse_if_erased
from deedlog.transcripts.loaders.stored_tree import MAIN, LineMatcher, StoredTree, as_note, items_in, own_events
from deedlog.transcripts.transcript import TreeTranscript

_OPENING_EVENTS = 32


class FirstMessageIndex:
    """The stored conversations by the id of their first message. A resumed session starts with another's lines."""

    def __init__(self, mem: Memory) -> None:
        self._mem = mem

    @cached_property
    def conversations(self) -> dict[str, str]:
        found: dict[str, str] = {}
        for state in self._mem.conversations():
            if state.parent is None:
                events = islice(own_events(self._mem.conversation(state.id), first_page=2), _OPENING_EVENTS)
                first = next((item for _, item in items_in(events) if isinstance(item, NewMessage)), None)
                if first and (id := id_of(first)):
                    found.setdefault(id, state.id)
        return found


def load(
    mem: Memory, transcript: TreeTranscript, loaded: LoadResult, first_messages: FirstMessageIndex, progress: Progress
) -> None:
    """Append the lines that the log lacks, and rewind or fork where the tree requires it."""
    chat, tree = mem.conversation(transcript.id), transcript.tree
    if transcript.may_resume and not chat.version():
        _resume(mem, transcript, first_messages)
    runtime_of(mem).writer.transact(lambda _: _TreeWriter(mem, transcript, loaded, progress).run())
    describe(chat, transcript.metadata, bool(loaded.added or loaded.notes or loaded.is_rewound))
    loaded.present = sum(tree.is_message) - loaded.added


def _resume(mem: Memory, transcript: TreeTranscript, first_messages: FirstMessageIndex) -> None:
    """Starts the session as a fork of the one whose lines it copies or follows."""
    tree, name = transcript.tree, transcript.resumes
    if name is None and tree.first_message_id is not None:
        name = first_messages.conversations.setdefault(tree.first_message_id, transcript.id)
    if name is None or name == transcript.id:
        return
    origin, at, matches = mem.conversation(name), 0, LineMatcher(tree)
    refuse_if_erased(origin)  # This session holds copies of its lines.
    for seq, item in items_in(lineage_of(origin).oldest_first()):
        id = id_of(item)
        is_copied = (id or isinstance(item, NewMessage)) and matches.match(item) is not None
        if is_copied or (id and id == tree.outside_parent):
            at = seq
    if at:
        origin.fork(transcript.id, at=at)


class _TreeWriter:
    """One attempt to add what the log lacks of a tree. Each append expects the version that was read."""

    def __init__(self, mem: Memory, transcript: TreeTranscript, loaded: LoadResult, progress: Progress) -> None:
        self._mem, self._transcript, self._loaded, self._tree = mem, transcript, loaded, transcript.tree
        self._stored = StoredTree(mem, transcript, progress)
        self._pins: dict[int, str] = {}

    def run(self) -> None:
        tree, stored = self._tree, self._stored
        existed, (kept, cut) = bool(stored.branches[MAIN].version), stored.divergence()
        again = [node for node in tree.order[kept : tree.main_length] if stored.originals[node]]
        carries_on = not (stored.is_ahead() and (again or stored.has_message_after(kept)))
        if carries_on and (cut or any(not stored.visible[node] for node in again)):
            self._rewind(cut)
        for position, node in enumerate(tree.order):
            if stored.seqs[node]:
                continue
            if existed:  # A fork that was forgotten is found only by its name.
                refuse_if_erased(self._mem.conversation(self._fork_name(tree.item(node))))
            parent = tree.parents[node]
            branch_no, at = stored.place_of(parent)
            if carries_on and position < tree.main_length and (position >= kept or not tree.is_message[node]):
                branch_no = MAIN
            elif any(tree.is_message[each] for each in self._unstored_from(node)):  # Notes alone are not worth a fork.
                is_successor = branch_no != MAIN and parent != ROOT and tree.successors[parent] == node
                if not (is_successor and at >= stored.branches[branch_no].last_message):
                    branch_no = self._fork(branch_no, at, tree.item(node))
            self._write_run(branch_no, node)
        for node, version in stored.matches.missing_versions():
            self._write(stored.branch_of[node], [as_note(version)], [0])

    def _rewind(self, cut: int) -> None:
        """Abandons the lines from the event `cut` on, if any. Those that the main branch has left become a fork."""
        stored = self._stored
        branch, tail = stored.branches[MAIN], stored.tail(cut)
        chat_writer, reader = conversation_writer_of(branch.chat), runtime_of(self._mem).reader
        stream, names = chat_writer.lineage.stream, chat_writer.fields()
        rewound = ConversationRewound(**names, abandons=Ranges.of(tail.seqs).pairs, messages=tail.kept_messages)
        bodies: list[Body] = [rewound]
        expected, name = {stream: branch.version}, None
        if tail.first_left and tail.last_message and tail.needs_fork:
            name = next(each for each in self._fork_names(tail.first_left) if each not in stored.branch_by_name)
            refuse_if_erased(self._mem.conversation(name))
            bodies.append(self._forked(name, tail.last_message, Ranges.of(tail.left)))
            expected[reader.stream_id("conversation", name)] = 0
        key = lineage.rewind_key(len(list(lineage.read_rewinds(reader, stream))) + 1)
        chat_writer.writer().append(bodies, key=key, expected=expected)
        branch.version += 1
        self._loaded.is_rewound, self._pins = True, stored.pins()
        stored.abandon(cut)
        if name is not None:
            self._loaded.forks += 1
            stored.open(self._mem.conversation(name))

    def _forked(self, name: str, at: Event, holds: Ranges) -> ConversationForked:
        chat_writer = conversation_writer_of(self._stored.branches[MAIN].chat)
        return ConversationForked(
            conversation=name,
            user=chat_writer.user(),
            parent=chat_writer.lineage.name,
            root=root_of(chat_writer.lineage),
            at=at.seq,
            at_version=at.version,
            holds=tuple(holds.pairs),
        )

    def _fork_name(self, first: Item) -> str:
        return f"{self._transcript.id}~{digest_of(first)[:12]}"

    def _fork_names(self, first: Item) -> Iterator[str]:
        """Lines without ids can be equal, and then so would their forks' names be."""
        name = self._fork_name(first)
        return chain([name], (f"{name}-{number}" for number in count(2)))

    def _fork(self, branch_no: int, at: int, first: Item) -> int:
        stored = self._stored
        for name in self._fork_names(first):
            if (found := stored.branch_by_name.get(name)) is None:
                break
            if stored.branches[found].version == 1 and not stored.branches[found].last_message:
                return found  # A killed import left it empty.
        self._loaded.forks += 1
        return stored.add(stored.branches[branch_no].chat.fork(name, at=at), 1)

    def _write_run(self, branch_no: int, first: int) -> None:
        stored, nodes = self._stored, self._unstored_from(first)
        for batch in batches(map(self._tree.item, self._unstored_from(first))):
            taken = list(islice(nodes, len(batch)))  # Before any is placed, since a run ends at a node that is.
            originals = [stored.originals[node] for node in taken]
            for index, seq in enumerate(self._write(branch_no, batch, originals)):
                node, item = taken[index], batch[index]
                if originals[index]:
                    self._loaded.added += isinstance(item, NewMessage) and not stored.matches.is_stored(node)
                    stored.matches.match_repeat(item, node)
                stored.place(node, branch_no, seq)

    def _write(self, branch_no: int, items: list[Item], originals: list[int]) -> range:
        """Append items to a branch. `originals` has, for each item, the event that first stored it, or 0."""
        branch = self._stored.branches[branch_no]
        if any(originals):
            chat_writer = conversation_writer_of(branch.chat)
            bodies = list(map(partial(_body, chat_writer.fields(), self._pins), items, originals))
            result = chat_writer.writer().append(bodies, expected={chat_writer.lineage.stream: branch.version})
        else:
            result = branch.chat.extend(items, expected_version=branch.version)
        branch.version, seqs = result.version, range(result.first_seq, result.seq + 1)
        for seq, item, original in zip(seqs, items, originals, strict=True):
            if isinstance(item, NewMessage):
                branch.last_message = seq
                self._loaded.added += not original
            else:
                self._loaded.notes += not original
        return seqs

    def _unstored_from(self, node: int) -> Iterator[int]:
        while node != ROOT and not self._stored.seqs[node]:
            yield node
            node = self._tree.successors[node]


def _body(names: ConversationFields, pins: dict[int, str], item: Item, original: int) -> Body:
    if isinstance(item, NewMessage):
        return MessageAdded(
            **names,
            message=item.message,
            time=item.time,
            metadata=item.metadata,
            pin=pins.get(original),
            repeats=original or None,
        )
    return NoteAdded(**names, data=item.data, time=item.time, repeats=original or None)
