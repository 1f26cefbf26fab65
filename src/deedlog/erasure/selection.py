"""Finding the events that an erasure takes: those that name its subject, and those that were made from them.

The selector reads the log once, in order, because what is made from an event comes after it. Each event type's
`Retention` says how to treat it. After an interruption the selector gives the same answer again, from the envelopes
that are left.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import lru_cache

from msgspec import Struct, field
from msgspec.structs import replace

from deedlog.erasure import derivations
from deedlog.erasure.derivations import Derivations
from deedlog.events import bodies, codec, conversation_events, effect_events, values
from deedlog.events.clock import to_us
from deedlog.events.envelope import Entry, Identity
from deedlog.events.errors import ArchiveError, CorruptLog, VersionConflict
from deedlog.events.limits import MAX_SEQ
from deedlog.events.log_events import ConversationShared, ErasureApplied, StreamErased
from deedlog.events.ranges import Ranges
from deedlog.events.retention import Retention
from deedlog.projections.retention_state import Erasure
from deedlog.replay import lineage, stored_views, verification
from deedlog.replay.reader import Progress, Reader
from deedlog.replay.retention_index import Fetch, RetentionIndex


class BodyFetcher:
    """Reads bodies for an erasure, and goes on past an archive that fails or a body that is damaged.

    `unreadable` says why, once a body that was needed could not be read.
    """

    def __init__(self, reader: Reader, retention_index: RetentionIndex, fetch: Fetch) -> None:
        self.unreadable: str | None = None
        self.retention = retention_index.read().retention
        self._reader, self._retention_index, self._fetch_purged = reader, retention_index, fetch
        self._out_of_reach, self._failure = Ranges(), ""

    def body(self, entry: Entry, *, is_needed: bool) -> bytes | None:
        """An archive that fails is asked once, and not again for each of its bodies.

        Raises VersionConflict if one that is needed was erased after `retention` was read. That changes who owns
        a conversation and what has been taken already, so the selection has to begin again.
        """
        if entry.body is not None:
            return entry.body
        if entry.seq not in self._out_of_reach:
            try:
                if (data := self._absent(entry)) is None and is_needed:
                    raise VersionConflict
                return data
            except CorruptLog:
                return None  # It is gone already.
            except ArchiveError as error:
                self._failure = str(error)
                for copy in self.retention.confirmed():
                    self._out_of_reach |= copy.ranges if entry.seq in copy.ranges else Ranges()
        if is_needed:
            self.unreadable = f"Some archived events could not be searched. {self._failure}"
        return None

    def _absent(self, entry: Entry) -> bytes | None:
        """None if it has been erased."""
        if entry.seq in self.retention.purged:
            try:
                return self._fetch_purged(self.retention, entry)
            except ArchiveError:
                if self._retention_index.read().retention is self.retention:
                    raise
        # Since we began it was purged or erased, or its object was rewritten.
        return self._reader.log.read(entry.seq - 1, entry.seq, 1)[0].body

    def stream(self, stream: bytes, upto: int = MAX_SEQ) -> Iterator[Entry]:
        """A stream's entries as they are stored, without fetching purged bodies."""
        version = 0
        while page := self._reader.bare.read_stream(stream, after_version=version, upto=upto):
            yield from page
            version = page[-1].version


class _Names(Struct):
    """The fields of any body that say whose it is. Decoding only these is quicker than decoding the body."""

    user: str | None = None
    conversation: str | None = None
    repeats: int | None = None
    shared: bool = False
    author: str | None = None


_names_in: Callable[[bytes], _Names] = values.decoder(_Names)


def subject_digest(identity: Identity, scope: str, name: str) -> str:
    """A keyed digest, which finds the name's events without holding the name."""
    return identity.stream(scope, name).hex()


class Selected(Struct):
    """The events that one scan found for an erasure to take.

    `to_fence` are the streams that go whole, and have to be closed to their writers. `to_keep_owners` are events to
    append so that a conversation that was emptied stays its user's. `touched` names the rows of views to fold again,
    and is None if a body could not be read to tell. `guest_in` gives the first event of each conversation in which the
    user's own events cannot be told from others'.
    """

    seqs: list[int] = []
    types: Counter[str] = field(default_factory=Counter)
    to_fence: list[bytes] = []
    guest_in: list[int] = []
    to_keep_owners: list[bodies.Body] = []
    touched: stored_views.Touched | None = field(default_factory=dict)


class Selector:
    """Scans the log for the events that some erasures take. A later scan reads only the events that are new."""

    def __init__(
        self, reader: Reader, retention_index: RetentionIndex, fetch: Fetch, erasures: Sequence[Erasure], given: Ranges
    ) -> None:
        """`given` are events that another history is known to have erased."""
        self._fetcher = BodyFetcher(reader, retention_index, fetch)
        self._reader, self._bare, self._retention, self._given = (
            reader,
            Reader(reader.bare),
            self._fetcher.retention,
            given,
        )
        erasures = [self._retention.erasures.get(each.id, each) for each in erasures]  # Others may have applied them.
        # What is appended after the request is new, and stays.
        self._until = {(each.scope, bytes.fromhex(each.subject)): each for each in erasures}
        self._scopes = {each.scope for each in erasures}
        self._scopes |= {"conversation"} if "user" in self._scopes else set()  # Those that the user owns.
        for scope, subject in self._until:
            self._given |= lineage.adopted_by(reader, subject) if scope == "conversation" else Ranges()
        self._rewound: set[bytes] = set()  # Only these streams can have messages that repeat others.
        self._erased_upto: dict[bytes, int] = {}
        self._unowned: dict[bytes, dict[bytes, None]] = {}
        self._emptied: dict[bytes, conversation_events.ConversationBody] = {}
        self._ours = Ranges(pair for each in erasures for pair in each.ranges.pairs)
        self._derivations = Derivations(self._bare, self._is_gone)
        self._after = 0
        self._takes_batch = False  # Whether the rest of the present batch goes.
        self._taken: set[int] = set()
        self._found = Selected()
        self._whole: set[bytes] = set()
        self._fenced: set[bytes] = set()
        self._records: set[tuple[str, str]] = set()
        self._forks: list[tuple[Entry, conversation_events.ConversationForked, bool]] = []
        self._digest = lru_cache(4096)(reader.log.identity.stream)

    @property
    def unreadable(self) -> str | None:
        return self._fetcher.unreadable

    def scan(self, progress: Progress | None = None) -> Selected:
        """What is to be taken among the events that no earlier scan has seen.

        Raises VersionConflict if another erasure overtakes it. A new selector then has to start over.
        """
        end = self._reader.head().seq
        for page in verification.entry_pages(self._bare.log, self._after, end):
            for entry in page:
                self._look_at(entry)
            if progress:
                progress(page[-1].seq, end)
        self._take_forks()
        self._keep_owners()
        found, self._found, self._after = self._found, Selected(), end
        found.to_fence, self._fenced = list(self._whole - self._fenced), self._fenced | self._whole
        return found

    def _look_at(self, entry: Entry) -> None:
        retention = codec.retention_of(entry)
        if entry.type == conversation_events.ConversationRewound.TYPE:
            self._rewound.add(entry.stream)
        if entry.type == StreamErased.TYPE:
            self._fenced.add(entry.stream)
        elif entry.type == ErasureApplied.TYPE:
            self._derivations.note_applied(verification.removed_by([entry]))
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
        if self._is_subject("event", entry.body_digest, entry) or self._is_subject("conversation", entry.stream, entry):
            return entry.type != conversation_events.ConversationForked.TYPE or self._defer_fork(entry)
        # Other purged content is found by its stream, so its archive need not be read.
        may_be_users = "user" in self._scopes and retention.erased == "alone"
        may_repeat = entry.stream in self._rewound and bool(self._taken or self._ours)
        if entry.body is None and not (may_be_users or may_repeat or self._derivations.may_rest_on_messages(retention)):
            return False
        if (data := self._fetcher.body(entry, is_needed=True)) is None:
            return False
        try:
            names = _names_in(data)
        except ValueError:
            self._fetcher.unreadable = f"Event {entry.seq} is damaged, so nobody can tell whose it is."
            return False
        if (
            names.author
            and "user" in self._scopes
            and self._is_subject("user", self._digest("user", names.author), entry)
        ):
            return True
        for scope, name in (("user", names.user), ("conversation", names.conversation)):
            if name is not None and scope in self._scopes and self._is_subject(scope, self._digest(scope, name), entry):
                if scope == "user" and not names.shared and self._is_in_own_stream(entry, names):
                    self._take_if_owned(entry, self._until[scope, self._digest(scope, name)])
                return True
        is_unowned = "user" in self._scopes and names.user is None and retention.belongs_to == "conversation"
        if is_unowned and names.conversation and not self._is_in_own_stream(entry, names):
            self._unowned.setdefault(self._digest("conversation", names.conversation), {})[entry.stream] = None
        if entry.type == conversation_events.ConversationForked.TYPE and "conversation" in self._scopes:
            self._defer_fork(entry, is_wanted=False)
        return self._is_gone(names.repeats or 0) or self._derivations.is_derived(entry, retention, data)

    def _is_in_own_stream(self, entry: Entry, names: _Names) -> bool:
        """Whether the event is in the stream of the conversation that it names, and not in a run's, for example."""
        return names.conversation is not None and entry.stream == self._digest("conversation", names.conversation)

    def _is_subject(self, scope: str, digest: bytes, entry: Entry) -> bool:
        if (erasure := self._until.get((scope, digest))) is None or entry.seq >= erasure.seq:
            return False
        return not erasure.is_inherited or scope == "event" or entry.time_us <= to_us(erasure.time)

    def _take_if_owned(self, entry: Entry, erasure: Erasure) -> None:
        """A conversation is its first event's user's, along with the runs that began before that said so."""
        if self._is_first_left(entry):
            self._until["conversation", entry.stream] = erasure
            for stream in self._unowned.pop(entry.stream, ()):
                for each in self._fetcher.stream(stream, entry.seq):
                    self._take(each)

    def _keep_owners(self) -> None:
        """A conversation that loses its last message to an erasure of that message stays its user's."""
        for stream, body in self._emptied.items():
            is_empty = all(
                self._is_gone(each.seq) or each.seq in self._retention.erased for each in self._fetcher.stream(stream)
            )
            if is_empty and ("conversation", stream) not in self._until:
                kept = conversation_events.ConversationDescribed(
                    conversation=body.conversation, user=body.user, metadata={}
                )
                self._found.to_keep_owners.append(kept)
        self._emptied = {}

    def _is_gone(self, seq: int) -> bool:
        return seq in self._taken or seq in self._ours

    def _take(self, entry: Entry) -> None:
        if self._is_gone(entry.seq) or entry.seq in self._retention.erased or entry.type == StreamErased.TYPE:
            return
        found, is_first = self._found, entry.stream not in self._whole
        self._taken.add(entry.seq)
        found.seqs.append(entry.seq)
        found.types[entry.type] += 1
        self._remember(entry)
        body = self._note_touched(entry)
        if entry.stream in self._whole and is_first:
            for earlier in self._fetcher.stream(entry.stream, entry.seq):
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
            if self._is_subject("user", user := self._digest("user", body.user), entry):
                self._take_if_owned(entry, self._until["user", user])
            elif "event" in self._scopes:
                self._emptied[entry.stream] = body
        if isinstance(body, ConversationShared) and body.access == "write" and not body.names_authors:
            first = next(self._fetcher.stream(stream := self._digest("conversation", body.conversation)), None)
            found.guest_in += [first.seq] if first and ("conversation", stream) not in self._until else []
        if isinstance(body, conversation_events.MessageAdded) and "event" in self._scopes:
            for each in derivations.graph_events_holding(
                body, self._fetcher.stream(self._digest("graph", body.conversation))
            ):
                self._take(each)
        if isinstance(body, conversation_events.ReplyEnded):  # The message that a reply became holds the same text.
            for message in verification.entries_in(self._bare.log, Ranges(body.made_from(entry.seq))):
                self._take(message)

    def _remember(self, entry: Entry) -> None:
        if codec.retention_of(entry).erased == "with_stream":
            self._whole.add(entry.stream)
        self._derivations.note_gone(entry)

    def _note_touched(self, entry: Entry) -> bodies.Body | None:
        entry = replace(entry, body=self._fetcher.body(entry, is_needed=False))
        if not codec.body_is_intact(entry):
            self._found.touched = None
            return None
        event = codec.decode(entry)
        if self._found.touched is not None:
            stored_views.note_erased_keys(self._found.touched, event)
        return event.body

    def _take_from_record(self, record: str, key: str) -> None:
        for entry in self._fetcher.stream(self._reader.stream_id("record", record)):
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
