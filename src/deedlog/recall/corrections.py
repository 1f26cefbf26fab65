"""Finds the later messages that correct a search's hits.

A correction often shares no word with the query. So each hit is followed up: what did its speaker say next, and what
did they say later with some of its words, or the query's? `correction_rules.py` judges what is found. Reading a
text costs far more than looking at a document, so a message is read only if its terms and traits leave it a chance.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import chain, islice
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.search_ports import BULK, NO_TURN, TERM_BYTES, Document, SearchReader, SearchScope
from deedlog.recall import correction_rules as rules
from deedlog.recall.candidates import Candidates, with_neighbours
from deedlog.recall.correction_rules import Comparison, Inquiry, Position, Verdict
from deedlog.recall.documents import (
    COUNTS,
    NAMES,
    OF_SELF,
    ONLY_ASKS,
    REVISES,
    REVISION,
    UPDATES,
    Digests,
    role_term,
)
from deedlog.recall.query import Query, rarity
from deedlog.recall.ranking import ScoredDocument
from deedlog.recall.statements import Cue, Statement, statements
from deedlog.recall.turns import Turns, is_later, is_users, order
from deedlog.recall.wording import CHANGES_OF

_MOST_FOR_ONE_HIT, _OF_THE_LIKELIEST = 4, 0.6
# So many of the hits that are examined together are looked up in the index, if they match half as well as the best;
# then so many of their corrections, and of the corrections of those.
_MOST_LOOKED_UP = (2, 1, 1)
_MOST_FOLLOWING, _MOST_COUNTED_WORDS, _MOST_SOUGHT_WORDS, _MOST_SHARING = 24, 6, 3, 6
_MOST_RIVALS = 60  # Of the best candidates, which may give another answer than a hit.
# Beside the next turn, so many later messages are read for a hit, and for one that was looked up.
_MOST_READ, _LEAST_PROMISE = (1, 3), 0.9
# A word that more documents than this have does not lead from one to another.
_COMMON_FROM = 200
_SHORT_WORDS, _FRAGMENT_WORDS, _OPENING_WORDS = 10, 3, 20
_CUED = REVISES | UPDATES


class Said(Struct, frozen=True):
    """The text of a message or a fact, or the passage of it that matched, and its speaker's name if it has one.

    For a correction, `statements` are those of it that correct, with the query's words from what they correct.
    """

    document: Document
    text: str
    speaker: str | None
    statements: Sequence[Statement] = ()


class Correction(Struct, frozen=True):
    """A later message that replaces an earlier one, and the two statements that say so."""

    document: Document
    verdict: Verdict
    chance: float
    old: Statement
    new: Statement


class Leads(Struct, frozen=True):
    """What the index has after one message: its speaker's next messages, in order, and some that share its words."""

    following: list[Document]
    sharing: list[Document]


class Corrections:
    """The corrections that one search has found.

    `read` gives a document's text from the log, or None if it has been erased. `look_up` runs a query on the index.
    """

    def __init__(
        self,
        query: Query,
        scope: SearchScope,
        digests: Digests,
        read: Callable[[Document], Said | None],
        look_up: Callable[[Callable[[SearchReader], dict[int, Leads]]], dict[int, Leads]],
    ) -> None:
        self._query, self._scope, self._digests, self._read, self._look_up = query, scope, digests, read, look_up
        self._counts = {word.stem: word.count for word in query.words}
        whole = sum(word.weight for word in query.words) + query.missing / 2
        self._shares = {word.stem: word.weight / whole for word in query.words}
        self._inquiry = Inquiry(self._shares, query.kinds, query.is_of_past or bool(query.spans), self._rarity)
        self._turns = Turns(digests)
        self._echoes: dict[int, float] = {}
        self._found: dict[int, list[Correction]] = {}
        self._statements: dict[str, list[Statement]] = {}
        self._scored: dict[int, ScoredDocument] = {}
        self._rivals: list[Document] = []

    def consider(self, found: Candidates, scored: Iterable[ScoredDocument]) -> None:
        """Take in a search's candidates, and their scores, best first."""
        self._turns.add(found.documents, found.previous)
        self._scored = {each.document.seq: each for each in scored if each.match.present or each.cosine is not None}
        matches = [each.document for each in islice(self._scored.values(), _MOST_RIVALS)]
        # What the assistant answered in the query's words is about the query too.
        for reply in [each for each in matches if not is_users(each)]:
            if message := self._turns.before(reply.seq):
                self._echoes[message.seq] = self._echo(message, self._scored[reply.seq])
                matches += [message] * (message.seq not in self._scored)
        self._rivals = [
            each for each in matches if not each.traits & BULK and (each.traits & _CUED or _has_answer(each))
        ]

    def is_possible(self) -> bool:
        """Whether anything could correct a hit at all. If not, the hits need no examining."""
        return bool(self._query.has_revisions or self._rivals) or any(
            each.traits & (COUNTS | UPDATES) for each in self._turns.known.values()
        )

    def examine(self, hits: Sequence[Said]) -> None:
        """Look for the corrections of some hits, best first, and then for corrections of those."""
        pending = [each for each in hits if each.document.turn != NO_TURN and each.document.seq not in self._found]
        followed = [each for each in pending if self._is_followed_up(each)]
        strength = [self._scored[each.document.seq].match.strength for each in followed]
        deep = [each for each, own in zip(followed, strength, strict=True) if 2 * own >= max(strength)]
        # A large memory without a single cue is hardly talk, and is spared most of the time.
        is_talk = self._query.has_revisions or self._query.size < _COMMON_FROM
        for most in _MOST_LOOKED_UP:
            deep = deep[: most if is_talk else 1]
            # A hit at the edge of what was fetched may be corrected in its very next turn.
            edge = [
                each.document.seq
                for each in pending
                if is_users(each.document) and self._turns.is_at_edge(each.document.seq)
            ]
            leads = self._look_up(partial(self._leads, deep, edge)) if is_talk and (deep or edge) else {}
            corrections: dict[int, Said] = {}
            for said in pending:
                seq = said.document.seq
                self._found[seq] = self._found.get(seq) or self._corrections_of(
                    said, leads.get(seq), is_strong=said in deep
                )
                for found in self._found[seq]:
                    if later := self._read(found.document):
                        # "Make that 16" is about whatever the statement before it was about.
                        new = replace(found.new, words=found.new.words | (found.old.words & self._shares.keys()))
                        corrections.setdefault(found.document.seq, replace(later, statements=[new]))
            if not (pending := [each for seq, each in corrections.items() if not self._found.get(seq)]):
                break
            # One doubtful step after another would soon lead off the subject.
            sure = {c.document.seq for each in self._found.values() for c in each if c.verdict == Verdict.SURELY}
            deep = [each for each in pending if each.document.seq in sure]
        self._mark_repeats(hits)

    def verdict(self, seq: int) -> Verdict:
        """Whether a message that has been examined is outdated."""
        return max((each.verdict for each in self._found.get(seq, ())), default=Verdict.NO)

    def later_than(self, seq: int) -> list[Correction]:
        """The corrections of a message that has been examined, and the corrections of those. The latest is first."""
        found, pending = dict[int, Correction](), [seq]
        while pending and len(found) < _MOST_FOR_ONE_HIT:
            for correction in self._found.get(pending.pop(0), ()):
                if correction.document.seq not in found:
                    found[correction.document.seq] = correction
                    pending.append(correction.document.seq)
        return sorted(found.values(), key=lambda each: order(each.document), reverse=True)

    def _is_followed_up(self, said: Said) -> bool:
        """Whether to look further than the next turn.

        Not for a hit that is only near a match, or a question that tells nothing of its speaker. Nor for an
        assistant's, which mostly repeats what its user has said.
        """
        is_match = bool(said.statements) or said.document.seq in self._scored
        is_match = is_match and said.document.traits & (ONLY_ASKS | OF_SELF) != ONLY_ASKS
        return is_match and bool(is_users(said.document) or said.speaker or self._query.is_of_assistant)

    def _leads(self, hits: list[Said], edge: list[int], session: SearchReader) -> dict[int, Leads]:
        around, previous = with_neighbours(session, self._scope, edge)
        self._turns.add(around.values(), previous)
        term, seqs = self._digests.term, dict[int, tuple[list[int], list[int]]]()
        for said in hits:
            old = said.document
            scope, focus = replace(self._scope, owners=[old.owner], bulk=False), self._focus(said)
            values = {value.text for each in focus for value in each.values}
            words = sorted(_clues(focus), key=lambda word: (word not in values, -len(word), word))
            uncounted = [word for word in words if word not in self._counts][:_MOST_COUNTED_WORDS]
            self._counts |= zip(uncounted, session.counts(scope, list(map(term, uncounted)), _COMMON_FROM), strict=True)
            rare = sorted((self._counts[word], word) for word in words if 1 < self._counts.get(word, 0) < _COMMON_FROM)
            sought = {term(w): round(100 * rarity(count, self._query.size)) for count, w in rare[:_MOST_SOUGHT_WORDS]}
            # Where many messages have the words, those with a cue are the likeliest.
            among = [term(REVISION)] if rare and rare[0][0] > _MOST_SHARING else []
            seqs[old.seq] = (
                session.following(scope, term(role_term(is_users(old))), old.seq, _MOST_FOLLOWING),
                session.best(scope, sought, _MOST_SHARING, among, [old.seq]),
            )
        if wanted := {seq for lists in seqs.values() for each in lists for seq in each} - self._turns.known.keys():
            self._turns.known |= {each.seq: each for each in session.documents(self._scope, list(wanted))}
        return {
            old: Leads(*([self._turns.known[seq] for seq in each if seq in self._turns.known] for each in lists))
            for old, lists in seqs.items()
        }

    def _corrections_of(self, said: Said, leads: Leads | None, *, is_strong: bool) -> list[Correction]:
        """The latest of a hit's likely corrections."""
        old, following = said.document, leads.following if leads else []
        nexts, longest = self._turns.next_after(old, following), 2 * _SHORT_WORDS if leads else _SHORT_WORDS // 2
        laters = {
            each.seq: each
            for each in nexts
            if each.traits & REVISES or (each.length <= longest and not each.traits & ONLY_ASKS)
        }
        if self._is_followed_up(said):
            pool = [each for each in self._rivals if is_strong or each.traits & REVISES]
            pool += (*leads.sharing, *following) if leads else ()
            pool = [each for each in pool if is_users(each) == is_users(old) and is_later(each, old)]
            words = _clues(self._focus(said)) if pool and (is_strong or said.statements) else self._asked_in(old)
            promises = self._promises(old, words, [each for each in pool if each.seq not in laters], following)
            best = sorted(promises, key=lambda seq: (promises[seq], seq), reverse=True)
            laters |= {seq: self._turns.known[seq] for seq in best[: _MOST_READ[is_strong]]}
        found = (
            self._judged(
                said,
                each,
                self._turns.position(old, each, following, self._echoes.get(each.seq, 0), is_next=each in nexts),
            )
            for each in laters.values()
        )
        standing = [each for each in found if each and not self._is_called_off(each, leads)]
        # The latest comes first among the hits, so a doubtful one must not stand beside, or after, a likely one.
        earlier = [each.chance for each in chain.from_iterable(self._found.values()) if each.document.seq == old.seq]
        least = _OF_THE_LIKELIEST * max((*earlier, *(each.chance for each in standing)), default=0)
        return sorted((each for each in standing if each.chance >= least), key=lambda each: order(each.document))[-2:]

    def _is_called_off(self, correction: Correction, leads: Leads | None) -> bool:
        """Whether a correction only told of a plan, which its speaker has dropped since."""
        if not correction.new.is_plan:
            return False
        plan, words = correction.document, correction.old.words | correction.new.words
        following = [each for each in leads.following if each.seq > plan.seq] if leads else []
        nexts = self._turns.next_after(plan, following)
        laters = [each for each in (*nexts, *following, *(leads.sharing if leads else ())) if each.traits & REVISES]
        return any(
            each.calls_off and (each.context & words or (later in nexts and len(each.context) <= _FRAGMENT_WORDS))
            for later in laters
            if is_later(later, plan) and is_users(later) == is_users(plan) and (said := self._read(later))
            for each in self._statements_of(said)
        )

    def _promises(
        self, old: Document, words: set[str], laters: list[Document], following: list[Document]
    ) -> dict[int, float]:
        """How much each later message is worth reading, by its terms and traits. Most are not, and are left out."""
        digests, found = self._digests, {}
        weights = {
            digests.root(word) or digests.term(word): self._rarity(word) / 2 + self._shares.get(word, 0.0)
            for word in words
        }
        soon = {each.seq for each in following}
        for later in laters:
            is_short, is_alike = later.length <= _SHORT_WORDS, bool(old.traits & later.traits & (COUNTS | NAMES))
            differs = bool(later.traits & REVISES) + bool(later.traits & _CUED) + is_alike + is_short
            if not differs or (later.traits & ONLY_ASKS and not later.traits & _CUED):
                continue
            tie = sum(weight for term, weight in weights.items() if term in later.terms) + self._echoes.get(
                later.seq, 0
            )
            tie += (later.seq in soon and is_short) * (0.4 if later.stream == old.stream else 0.31)
            if (promise := min(tie, 2) * differs) >= _LEAST_PROMISE:
                found[later.seq] = promise
        return found

    def _echo(self, message: Document, reply: ScoredDocument) -> float:
        """The share of the query that the reply to a message has at its start, though that message has not."""
        opening = b"" if reply.match.passage else reply.match.terms[: _OPENING_WORDS * TERM_BYTES]
        words = (word for word in self._query.words if word.term in opening and word.term not in message.terms)
        return sum(self._shares[word.stem] for word in words)

    def _asked_in(self, document: Document) -> set[str]:
        return {word.stem for word in self._query.words if word.term in document.terms}

    def _judged(self, said: Said, later: Document, position: Position) -> Correction | None:
        """The likeliest correction, in a later message, of those statements of a hit that the query is about."""
        if not is_later(later, said.document) or (reply := self._read(later)) is None:
            return None
        if said.speaker and reply.speaker and said.speaker != reply.speaker:
            return None
        compared = self._comparisons(said, reply, position)
        chance, best = max(((each.chance(), each) for each in compared), key=itemgetter(0), default=(0, None))
        if best is None or not (verdict := best.verdict(chance)):
            return None
        return Correction(later, verdict, chance, best.old, best.new)

    def _comparisons(self, said: Said, reply: Said, position: Position) -> Iterator[Comparison]:
        later, anything = reply.document, replace(self._inquiry, kinds=frozenset())
        is_reply = is_users(later) != is_users(said.document)
        for new in self._statements_of(reply):
            is_repair = new.hesitates or new.cue == Cue.REPAIR
            if not new.mood:
                continue
            if said.document.turn is None and not ((new.cue or is_repair) and new.context & _clues(self._focus(said))):
                continue  # It takes a cue and one of its words to cast doubt on a fact.
            if not is_repair and (
                is_reply
                or not (is_users(later) or reply.speaker or (new.cue and new.values and self._query.is_of_assistant))
            ):
                continue  # A user who only goes on does not correct the assistant, which says "changed" of its work.
            parts = self._statements_of(said)
            for old in self._focus(said):
                differs = rules.contrast(old, new, self._inquiry)
                # It may as well correct the user's own last turn, or another part of this message.
                is_of_other = old.words.isdisjoint(new.words) and any(
                    part.words & new.words or (not differs and rules.contrast(part, new, anything)) for part in parts
                )
                if not is_of_other and (differs or not is_reply):
                    yield Comparison(old, new, position, self._inquiry)

    def _mark_repeats(self, hits: Sequence[Said]) -> None:
        """Give a correction to the hits that only repeat what it replaces, as an assistant's reply does."""
        found = [(seq, each) for seq, corrections in self._found.items() for each in reversed(corrections)]
        for said in hits if found else ():
            hit = said.document
            # An assistant's own correction is mostly an echo of its user's.
            is_settled = any(is_users(each.document) or said.speaker for each in self._found.get(hit.seq, ()))
            if is_settled or hit.turn == NO_TURN or (self._query.is_of_assistant and not is_users(hit)):
                continue
            for seq, correction in found:
                if seq != hit.seq and is_later(correction.document, hit) and self._repeats(said, seq, correction):
                    is_whole = len(self._statements_of(said)) <= 3 and hit.turn is not None
                    self._found[hit.seq] = [correction if is_whole else replace(correction, verdict=Verdict.POSSIBLY)]
                    break

    def _repeats(self, said: Said, seq: int, correction: Correction) -> bool:
        """Whether a hit repeats the statement at `seq`: as the reply to it, or in most of its words and its value."""
        old, hit = correction.old, said.document
        share = sum(self._digests.term(word) in hit.terms for word in old.words) / min(len(old.words) or 1, 6)
        if (before := self._turns.before(hit.seq)) and before.seq == seq and not (is_users(hit) or said.speaker):
            return share >= 0.5 or any(self._digests.term(each.text) in hit.terms for each in old.values)
        if share <= 0.5:
            return False
        was = {each.text for each in rules.replaceable_values(old, correction.new, self._inquiry)} - self._shares.keys()
        return any(value.text in was for each in self._focus(said) for value in each.values)

    def _focus(self, said: Said) -> Sequence[Statement]:
        """The statements of a text that have most of the query's words, and those that go on about them with "it"."""
        if said.statements:
            return said.statements
        found, focus = self._statements_of(said), dict[int, Statement]()
        matched = [sum(self._shares.get(word, 0.0) for word in each.words) for each in found]
        for place, each in enumerate(found):
            if each.refers_back and place - 1 in focus and matched[place - 1]:
                focus[place] = replace(each, words=each.words | focus[place - 1].words)
            elif matched[place] >= 0.6 * max(matched):
                focus[place] = each
        return list(focus.values())

    def _statements_of(self, said: Said) -> list[Statement]:
        if said.text not in self._statements:
            self._statements[said.text] = statements(said.text)
        return self._statements[said.text]

    def _rarity(self, word: str) -> float:
        """From 0 to 1. A word that was not counted, or not to the end, is taken to be fairly common."""
        count, size = self._counts.get(word), self._query.size
        count = max(count or 2, size // 20) if count in (None, _COMMON_FROM) else count
        return min(1.0, rarity(count or 1, size) / rarity(3, size))


def _has_answer(document: Document) -> bool:
    """Whether a message is short or has a value, so that another could replace it even with no cue."""
    return bool(document.traits & (COUNTS | NAMES)) or document.length <= _SHORT_WORDS


def _clues(some: Iterable[Statement]) -> set[str]:
    """The words by which a correction of some statements may be found."""
    return {clue for each in some for word in each.words for clue in (word, *CHANGES_OF.get(word, ()))}
