"""Chooses, from the index alone, which later messages are worth reading as corrections of a hit.

Reading a text costs far more than looking at a document, so only those are read whose terms and traits promise most.
"""

import math
from collections.abc import Collection, Iterable, Sequence
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.search_ports import BULK, Document, SearchReader, SearchScope
from deedlog.recall.candidates import with_neighbours
from deedlog.recall.documents import COUNTS, NAMES, ONLY_ASKS, REVISES, REVISION, UPDATES, Digests, role_term
from deedlog.recall.phrasing import common_stems
from deedlog.recall.query import Query, rarity
from deedlog.recall.subjects import subject_term, subjects_of
from deedlog.recall.turns import Turns, is_later, is_users

_MOST_FOLLOWING, _MOST_CLUES, _MOST_SHARING = 24, 6, 8
_MOST_RIVALS = 60  # Of the best candidates, which may give another answer than a hit.
_COMMON_FROM = 200  # A word that more documents than this have does not lead from one to another.
_OF_COMMON_WORD, _OF_SUBJECT, _OF_THE_MOST_PROMISING = 0.7, 0.3, 0.4
_SHORT_WORDS = 10
_CUED = REVISES | UPDATES


class _Effort(Struct, frozen=True):
    """How much is read for a hit: the next turn up to so many words, and so many other messages."""

    next_words: int
    next_words_with_cue: float
    others: int
    least_promise: float


_SLIGHT, _THOROUGH = _Effort(2, _SHORT_WORDS, 1, 3.5), _Effort(2 * _SHORT_WORDS, math.inf, 3, 0.7)


class Leads(Struct, frozen=True):
    """The messages after a hit: its speaker's next ones, in order; some that share its words; and those to read."""

    following: list[Document] = []
    sharing: list[Document] = []
    to_read: list[Document] = []


class LeadFinder:
    """Finds the leads of one search's hits. `shares` has each word's share in the query."""

    def __init__(self, query: Query, scope: SearchScope, digests: Digests, turns: Turns) -> None:
        whole = sum(word.weight for word in query.words) + query.missing / 2
        self.shares = {word.stem: word.weight / whole for word in query.words}
        # A large memory without a single cue is hardly talk, and is spared most of the time.
        self.is_talk = query.has_revisions or query.size < _COMMON_FROM
        self._query, self._scope, self._digests, self._turns = query, scope, digests, turns
        self._counts = {word.stem: word.count for word in query.words}
        self._rivals: list[Document] = []

    def note_matches(self, matches: Iterable[Document]) -> None:
        """Take in the documents that match the query, best first."""
        best = list(islice(matches, _MOST_RIVALS))
        # What the assistant answered in the query's words is about the query too.
        answered = filter(None, (self._turns.before(each.seq) for each in best if not is_users(each)))
        self._rivals = [each for each in (*best, *answered) if not each.traits & BULK]

    def has_any(self) -> bool:
        """Whether any message could be a correction at all."""
        return self.is_talk or any(
            each.traits & (COUNTS | NAMES | UPDATES) or each.length <= _SHORT_WORDS for each in self._rivals
        )

    def look_up(self, session: SearchReader, old: Document, clues: Sequence[str]) -> Leads:
        """Search the index for what came after a hit. `clues` are its words, the most telling first."""
        scope, term, turns = replace(self._scope, owners=[old.owner], bulk=False), self._digests.term, self._turns
        subjects = self._subjects(clues)
        uncounted = [each for some in (clues, subjects) for each in self._uncounted(some)]
        self._counts |= zip(uncounted, session.counts(scope, list(map(term, uncounted)), _COMMON_FROM), strict=True)
        rare = sorted((n, each) for each in (*clues, *subjects) if 1 < (n := self._counts.get(each, 0)) < _COMMON_FROM)
        sought = {term(each): round(100 * rarity(count, self._query.size)) for count, each in rare[:_MOST_CLUES]}
        # Where many messages have the words, those with a cue are the likeliest.
        among = [term(REVISION)] if rare and rare[0][0] > _MOST_SHARING else []
        following = session.following(scope, term(role_term(is_users(old))), old.seq, _MOST_FOLLOWING)
        sharing = session.best(scope, sought, _MOST_SHARING, among, [old.seq])
        self.fetch_around(session, sharing)
        if unknown := set(following) - turns.known.keys():
            turns.add(session.documents(self._scope, list(unknown)), {})
        # A reply with the words leads to the message that it answers.
        sharers = (turns.known[seq] for seq in sharing if seq in turns.known)
        own = (each if is_users(each) == is_users(old) else turns.before(each.seq) for each in sharers)
        leads = Leads([turns.known[seq] for seq in following if seq in turns.known], list(filter(None, own)))
        to_read = self._to_read(old, clues, leads, _THOROUGH)
        self.fetch_around(session, [each.seq for each in to_read])
        return replace(leads, to_read=to_read)

    def at_hand(self, old: Document, clues: Collection[str] | None, *, is_thorough: bool) -> Leads:
        """The leads among the documents that have been fetched. Without `clues`, only the next turn."""
        return Leads(to_read=self._to_read(old, clues, Leads(), _THOROUGH if is_thorough else _SLIGHT))

    def fetch_around(self, session: SearchReader, seqs: Iterable[int]) -> None:
        """Fetch the turns that follow some messages, where those are not known yet."""
        documents, previous = with_neighbours(session, self._scope, list(filter(self._turns.is_at_edge, seqs)))
        self._turns.add(documents.values(), previous)

    def rarity(self, word: str) -> float:
        """From 0 to 1. A word that was not counted, or not to the end, is taken to be fairly common.

        In a small memory all words are rare, so what is common in any chat counts for less.
        """
        count, size = self._counts.get(word), self._query.size
        count = max(count or 2, size // 20) if count in (None, _COMMON_FROM) else count
        return min(1.0, rarity(count or 1, size) / rarity(3, size)) * (_OF_COMMON_WORD if word in common_stems() else 1)

    def _to_read(self, old: Document, clues: Collection[str] | None, leads: Leads, effort: _Effort) -> list[Document]:
        def is_worth_reading(turn: Document) -> bool:
            if turn.traits & REVISES:
                return turn.length <= effort.next_words_with_cue
            return turn.length <= effort.next_words and not turn.traits & ONLY_ASKS

        nexts = list(filter(is_worth_reading, self._turns.next_after(old, leads.following)))
        if clues is None:
            return nexts
        rivals = (each for each in self._rivals if effort is _THOROUGH or each.traits & REVISES)
        laters = {
            each.seq: each
            for each in (*rivals, *leads.sharing, *leads.following)
            if is_users(each) == is_users(old) and is_later(each, old) and each not in nexts
            if each.traits & _CUED or not each.traits & ONLY_ASKS
        }
        weights, soon = self._weights(clues) if laters else {}, {each.seq for each in leads.following}
        promises = [(self._promise(old, each, weights, is_soon=seq in soon), seq) for seq, each in laters.items()]
        best = sorted(promises, reverse=True)[: effort.others]
        least = max(effort.least_promise, _OF_THE_MOST_PROMISING * best[0][0]) if best else 0
        return nexts + [laters[seq] for promise, seq in best if promise >= least]

    def _weights(self, clues: Collection[str]) -> dict[bytes, float]:
        """What it counts for that a later message has each term."""
        digests = self._digests
        return dict.fromkeys(map(digests.term, self._subjects(clues)), _OF_SUBJECT) | {
            digests.root(word) or digests.term(word): self.rarity(word) / 2 + self.shares.get(word, 0.0)
            for word in sorted({*clues, *self.shares})
        }

    def _promise(self, old: Document, later: Document, weights: dict[bytes, float], *, is_soon: bool) -> float:
        """How closely a message is tied to an earlier one, times how many signs it has of saying something else."""
        is_short, is_alike = later.length <= _SHORT_WORDS, bool(old.traits & later.traits & (COUNTS | NAMES))
        reply = self._turns.reply_to(later)
        echo = reply.terms if reply and not reply.traits & BULK else b""
        tie = math.fsum(weight * (term in later.terms or (term in echo) / 2) for term, weight in weights.items())
        tie += (is_soon and is_short) * (0.4 if later.stream == old.stream else 0.25)
        return min(tie, 2) * (1 + bool(later.traits & REVISES) + bool(later.traits & _CUED) + is_alike + is_short)

    def _subjects(self, clues: Iterable[str]) -> list[str]:
        """The terms of the subjects that some words and the query's belong to."""
        found = (subject for word in (*clues, *self.shares) for subject in sorted(subjects_of(word)))
        return list(map(subject_term, dict.fromkeys(found)))

    def _uncounted(self, some: Iterable[str]) -> list[str]:
        return [each for each in some if each not in self._counts][:_MOST_CLUES]
