"""Finding the events that an erasure takes: those that name its subject, and those that were made from them.

The selector looks at events once, in order, because what is made from an event comes after it. Each event type's
`Retention` says how to treat it. With a subject index it looks only at the candidates, and without one at the whole
log, with the same result. After an interruption it gives the same answer again, from the envelopes that are left.
"""

from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import lru_cache

from msgspec import Struct, field

from deedlog.erasure import derivations
from deedlog.erasure.body_fetcher import BodyFetcher
from deedlog.erasure.candidate_events import Candidates, TooManyCandidates
from deedlog.erasure.derivations import Derivations
from deedlog.erasure.expiry import Expired
from deedlog.erasure.posting_table import IndexDamaged
from deedlog.erasure.postings import Names, names_in
from deedlog.erasure.subject_index import SubjectIndex
from deedlog.events import bodies, codec, conversation_events, effect_events
from deedlog.events.clock import to_us
from deedlog.events.codec import is_business
from deedlog.events.envelope import Entry
from deedlog.events.errors import CorruptLog, Erased
from deedlog.events.limits import MAX_SEQ
from deedlog.events.log_events import ConversationShared, ErasureApplied, StreamErased
from deedlog.events.ranges import Ranges
from deedlog.events.retention import Retention
from deedlog.projections.effect_state import UNFINISHED
from deedlog.projections.retention_state import Erasure
from deedlog.replay import lineage, streams
from deedlog.replay.entries import entries_in, entry_pages, removed_by, stream_entries
from deedlog.replay.reader import Progress, Reader


class Selected(Struct):
    """The events that one scan found for an erasure to take.

    `to_fence` are the streams that go whole, and have to be closed to their writers. `to_keep_owners` has, by stream,
    the event to append so that a conversation that was emptied stays its user's. `guest_in`, `kept` and
    `unfinished` are as in `ErasureApplied`.
    """

    by_stream: dict[bytes, list[int]] = {}
    types: Counter[str] = field(default_factory=Counter)
    to_fence: list[bytes] = []
    guest_in: list[int] = []
    kept: list[tuple[str, int]] = []
    unfinished: list[int] = []
    to_keep_owners: dict[bytes, bodies.Body] = {}

    @property
    def ranges(self) -> Ranges:
        return Ranges.of(seq for seqs in self.by_stream.values() for seq in seqs)


class Selector:
    """Scans the log for the events that some erasures take. A later scan reads only the events that are new."""

    def __init__(
        self,
        reader: Reader,
        fetcher: BodyFetcher,
        erasures: Sequence[Erasure],
        given: Ranges,
        index: SubjectIndex | None = None,
        expired: Expired | None = None,
        *,
        takes_doubtful: bool = True,
    ) -> None:
        """`given` are events that another history is known to have erased. `expired` is for the first erasure.

        With `takes_doubtful`, a summary goes if nothing is left to say that it is not of a message that goes.
        """
        self.fetcher = fetcher
        self._reader, self._bare, self._retention, self._index = reader, Reader(reader.bare), fetcher.retention, index
        erasures = [self._retention.erasures.get(each.id, each) for each in erasures]  # Others may have applied them.
        self._erasures = erasures
        self._subjects: dict[tuple[str, bytes], list[Erasure]] = {}
        for each in erasures:
            self._subjects.setdefault((each.kind, bytes.fromhex(each.subject)), []).append(each)
        self._is_spared = expired.is_spared if expired else None
        self.expected = expired.versions if expired else {}  # What must not change before a removal.
        if expired:
            self._subjects |= {("conversation", stream): [erasures[0]] for stream in expired.conversations}
        self._scopes = {kind for kind, _ in self._subjects} | ({"event"} if expired else set())
        self._scopes |= {"conversation"} if "user" in self._scopes else set()  # Those that the user owns.
        known = [given, expired.events] if expired else [given]
        self._given = Ranges.union([*known, *self._found_earlier()])
        self._rewound: set[bytes] = set()  # Only these streams can have messages that repeat others.
        self._erased_upto: dict[bytes, int] = {}
        self._unowned: dict[bytes, dict[bytes, None]] = {}
        self._kept_earlier = {seq for each in self._retention.erasures.values() for _, seq in each.kept}
        self._tied_to_users: set[bytes] = set()  # The streams of those. The name of their conversation may be reused.
        self._emptied: dict[bytes, conversation_events.ConversationBody] = {}
        self._ours = Ranges.union(each.ranges for each in erasures)
        self._derivations = Derivations(self._bare, self._is_gone, takes_doubtful=takes_doubtful)
        self._after = 0
        self._takes_batch = False  # Whether the rest of the present batch goes.
        self._taken: set[int] = set()
        self._found = Selected()
        self._whole: set[bytes] = set()
        self._fenced: set[bytes] = set()
        self._records: set[tuple[str, str]] = set()
        self._forks: list[tuple[Entry, conversation_events.ConversationForked, bool]] = []
        self._digest = lru_cache(4096)(reader.log.identity.stream)

    def _found_earlier(self) -> Iterator[Ranges]:
        """Events that are to go, although nothing in them may say so."""
        yield from (each.planned for each in self._erasures)
        for stream in self._of_kind("conversation"):
            adopted = lineage.adopted_by(self._reader, stream)
            if adopted and self._asked_for("conversation", stream, next(self._stream(stream))):
                yield adopted
        users = {each.subject: each.seq for each in self._erasures if each.scope == "user"}
        for earlier in self._retention.erasures.values() if users else ():
            if earlier.kept:
                yield Ranges.of(seq for user, seq in earlier.kept if seq < users.get(user, 0))

    def _of_kind(self, kind: str) -> list[bytes]:
        return [subject for each, subject in self._subjects if each == kind]

    def scan(self, progress: Progress | None = None) -> Selected:
        """What is to be taken among the events that no earlier scan has seen.

        Raises VersionConflict if another erasure overtakes it. A new selector then has to start over.
        """
        end = self._reader.head().seq
        candidates = self._candidates(self._index, end, progress) if self._index and not self._after else None
        for page in entry_pages(self._bare.log, self._after, end) if candidates is None else [candidates]:
            for entry in page:
                self._look_at(entry)
            if progress:
                progress(page[-1].seq if candidates is None else end, end)
        self._take_forks()
        self._keep_owners()
        found, self._found, self._after = self._found, Selected(), end
        found.to_fence, self._fenced = list(self._whole - self._fenced), self._fenced | self._whole
        return found

    def _candidates(self, index: SubjectIndex, end: int, progress: Progress | None) -> list[Entry] | None:
        """None if the whole log has to be read."""
        events = self._given | self._ours | Ranges.of(each.event for each in self._erasures if each.event)
        if wanted := set(self._of_kind("event")):
            wanted.difference_update(entry.body_digest for entry in entries_in(self._bare.log, events))
        since = min(self._retention.rewritten_at, *(each.seq for each in self._erasures))
        for _ in range(2):
            if wanted or (lookup := index.lookup(end, progress)) is None:
                break
            try:
                candidates = Candidates(self._reader, lookup, end)
                return candidates.gather(self._of_kind("user"), self._of_kind("conversation"), events, since)
            except IndexDamaged:
                index.discard()
            except TooManyCandidates:
                break
        return None

    def _stream(self, stream: bytes, upto: int = MAX_SEQ) -> Iterator[Entry]:
        return stream_entries(self._reader, stream, upto)

    def _look_at(self, entry: Entry) -> None:
        retention = codec.retention_of(entry)
        if entry.type == conversation_events.ConversationRewound.TYPE:
            self._rewound.add(entry.stream)
        if entry.type == StreamErased.TYPE:
            self._fenced.add(entry.stream)
        elif entry.type == ErasureApplied.TYPE:
            self._derivations.note_applied(removed_by([entry]))
        elif entry.body is None and entry.seq in self._retention.erased:
            self._note_erased(entry)
            if entry.seq in self._ours:
                self._remember(entry)
        elif (
            self._takes_batch
            or entry.seq in self._given
            or entry.stream in self._whole
            or self._is_wanted(entry, retention)
        ):
            self._take(entry)
            self._note_erased(entry)
        if entry.ends_batch or retention.erased == "with_batch":
            self._takes_batch = not entry.ends_batch and self._is_gone(entry.seq)

    def _is_first_left(self, entry: Entry) -> bool:
        return entry.version == self._erased_upto.get(entry.stream, 0) + 1

    def _note_erased(self, entry: Entry) -> None:
        if self._is_first_left(entry):
            self._erased_upto[entry.stream] = entry.version

    def _is_wanted(self, entry: Entry, retention: Retention) -> bool:
        if retention.belongs_to == "log":
            return False
        if self._asked_for("event", entry.body_digest, entry) or self._asked_for("conversation", entry.stream, entry):
            return entry.type != conversation_events.ConversationForked.TYPE or self._defer_fork(entry)
        # Other purged content is found by its stream, so its archive need not be read.
        may_be_users = "user" in self._scopes and retention.erased == "alone"
        may_repeat = entry.stream in self._rewound and bool(self._taken or self._ours)
        if entry.body is None and not (may_be_users or may_repeat or self._derivations.may_rest_on_messages(retention)):
            return False
        if (data := self.fetcher.body(entry, is_needed=True)) is None:
            return False
        try:
            names = names_in(data)
        except ValueError:
            self.fetcher.unreadable = f"Event {entry.seq} is damaged, so nobody can tell whose it is."
            return False
        if self._named("user", names.author, entry):
            return True
        if erasures := self._named("user", names.user, entry):
            if not names.shared and self._is_in_own_stream(entry, names):
                self._take_if_owned(entry, erasures)
            return True
        if self._named("conversation", names.conversation, entry):
            return True
        if entry.seq in self._kept_earlier:
            self._tied_to_users.add(entry.stream)
        is_unowned = names.user is None and retention.belongs_to == "conversation"
        is_unowned &= entry.stream not in self._tied_to_users
        if is_unowned and names.conversation and not self._is_in_own_stream(entry, names):
            conversation = self._digest("conversation", names.conversation)
            if "user" in self._scopes:
                self._unowned.setdefault(conversation, {})[entry.stream] = None
            self._note_kept(entry, conversation)
        if entry.type == conversation_events.ConversationForked.TYPE and "conversation" in self._scopes:
            self._defer_fork(entry, is_wanted=False)
        return self._is_gone(names.repeats or 0) or self._derivations.is_derived(entry, retention, data)

    def _is_in_own_stream(self, entry: Entry, names: Names) -> bool:
        """Whether the event is in the stream of the conversation that it names, and not in a run's, for example."""
        return names.conversation is not None and entry.stream == self._digest("conversation", names.conversation)

    def _named(self, kind: str, name: str | None, entry: Entry) -> Sequence[Erasure]:
        if name is None or kind not in self._scopes:
            return ()
        return self._asked_for(kind, self._digest(kind, name), entry)

    def _asked_for(self, kind: str, digest: bytes, entry: Entry) -> Sequence[Erasure]:
        """The erasures of this subject that reach the entry."""
        erasures = self._subjects.get((kind, digest))
        return [each for each in erasures if _reaches(each, entry)] if erasures else ()

    def _take_if_owned(self, entry: Entry, erasures: Sequence[Erasure]) -> None:
        """A conversation is its first event's user's, along with the runs that began before that said so."""
        if self._is_first_left(entry):
            known = self._subjects.setdefault(("conversation", entry.stream), [])
            known += [each for each in erasures if each not in known]
            for stream in self._unowned.pop(entry.stream, ()):
                for each in self._stream(stream, entry.seq):
                    if is_business(each) and all(erasure.keeps_effects for erasure in erasures):
                        self._note_kept(each, entry.stream)
                    else:
                        self._take(each)

    def _note_kept(self, entry: Entry, conversation: bytes) -> None:
        """Once the conversation is gone, only this record ties an effect without a user to its user."""
        erasures = self._subjects.get(("conversation", conversation), ())
        if entry.version != 1 or not is_business(entry) or not any(entry.seq < each.seq for each in erasures):
            return
        first = next((each for each in self._stream(conversation) if each.seq not in self._retention.erased), None)
        if first and codec.body_is_intact(first := self.fetcher.with_body(first)):
            names = names_in(first.body or b"")
            if names.user is not None and not names.shared:
                self._found.kept.append((self._digest("user", names.user).hex(), entry.seq))

    def _keep_owners(self) -> None:
        """A conversation that loses its last message to an erasure of that message stays its user's."""
        for stream, body in self._emptied.items():
            is_empty = all(
                self._is_gone(each.seq) or each.seq in self._retention.erased for each in self._stream(stream)
            )
            if is_empty and ("conversation", stream) not in self._subjects:
                kept = conversation_events.ConversationDescribed(
                    conversation=body.conversation, user=body.user, metadata={}
                )
                self._found.to_keep_owners[stream] = kept
        self._emptied = {}

    def _is_gone(self, seq: int) -> bool:
        return seq in self._taken or seq in self._ours

    def _take(self, entry: Entry) -> None:
        if self._is_gone(entry.seq) or entry.seq in self._retention.erased or entry.type == StreamErased.TYPE:
            return
        if self._is_spared and self._is_spared(entry):
            return
        found, is_first = self._found, entry.stream not in self._whole
        self._taken.add(entry.seq)
        found.by_stream.setdefault(entry.stream, []).append(entry.seq)
        found.types[entry.type] += 1
        self._remember(entry)
        whole = self.fetcher.with_body(entry)
        body = codec.decode(whole).body if codec.body_is_intact(whole) else None
        if entry.version == 1 and isinstance(body, effect_events.EffectBody) and self._is_unfinished(entry.stream):
            found.unfinished.append(entry.seq)
        if entry.stream in self._whole and is_first:
            for earlier in self._stream(entry.stream, entry.seq):
                self._take(earlier)
        if (
            isinstance(body, effect_events.EffectBody)
            and body.record is not None
            and (body.record, body.key) not in self._records
        ):
            self._records.add((body.record, body.key))
            self._take_from_record(body.record, body.key)
        if isinstance(body, conversation_events.ConversationBody) and body.user and not body.shared:
            # It may have been taken for another reason, before anyone asked whose it is.
            if erasures := self._named("user", body.user, entry):
                self._take_if_owned(entry, erasures)
            elif "event" in self._scopes:
                self._emptied[entry.stream] = body
        if isinstance(body, ConversationShared) and body.access == "write" and not body.names_authors:
            first = next(self._stream(stream := self._digest("conversation", body.conversation)), None)
            found.guest_in += [first.seq] if first and ("conversation", stream) not in self._subjects else []
        if isinstance(body, conversation_events.MessageAdded) and "event" in self._scopes:
            for each in derivations.graph_events_holding(body, self._stream(self._digest("graph", body.conversation))):
                self._take(each)
        if isinstance(body, conversation_events.ReplyEnded):  # The message that a reply became holds the same text.
            for message in entries_in(self._bare.log, Ranges(body.made_from(entry.seq))):
                self._take(message)

    def _is_unfinished(self, effect: bytes) -> bool:
        """Whether an effect waits, is approved and not yet performed, or is in doubt."""
        with suppress(Erased, CorruptLog):
            state = streams.effect_in(self._bare, effect).read()[0]
            return state is not None and state.status in UNFINISHED
        return False

    def _remember(self, entry: Entry) -> None:
        if codec.retention_of(entry).erased == "with_stream":
            self._whole.add(entry.stream)
        self._derivations.note_gone(entry)

    def _take_from_record(self, record: str, key: str) -> None:
        for entry in self._stream(self._reader.stream_id("record", record)):
            if entry.seq not in self._taken and getattr(codec.decode(entry).body, "key", key) == key:
                self._take(entry)

    def _defer_fork(self, entry: Entry, *, is_wanted: bool = True) -> bool:
        if isinstance(body := codec.decode(entry).body, conversation_events.ConversationForked):
            self._forks.append((entry, body, is_wanted))
        return False

    def _take_forks(self) -> None:
        """A fork's first event stays while forks of it do, or they would lose their way to its ancestors."""
        needed = set()
        for entry, fork, is_wanted in reversed(self._forks):
            if is_wanted and fork.conversation not in needed:
                self._take(entry)
            elif fork.at:
                needed.add(fork.parent)
        self._forks = []


def _reaches(erasure: Erasure, entry: Entry) -> bool:
    """What is appended after the request is new, and stays."""
    if entry.seq >= erasure.seq or (erasure.keeps_effects and is_business(entry)):
        return False
    return not erasure.is_inherited or erasure.scope == "event" or entry.time_us <= to_us(erasure.time)
