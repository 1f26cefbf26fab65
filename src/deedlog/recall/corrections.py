"""Finds the later messages that correct a search's hits.

A correction often shares no word with the query. So each hit is followed up: what did its speaker say next, and what
did they say later with a cue of a change and some of its words? `correction_rules.py` judges what is found. Reading a
text costs far more than looking at a document, so a message is read only if its terms and traits leave it a chance.
"""

from collections.abc import Callable, Iterable, Iterator, Sequence
from functools import partial
from itertools import islice

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.search_ports import BULK, NO_TURN, Document, SearchReader, SearchScope
from deedlog.recall import correction_rules as rules
from deedlog.recall.candidates import Candidates
from deedlog.recall.correction_rules import Inquiry, Verdict
from deedlog.recall.documents import (
    BY_USER,
    COUNTS,
    ENDS_ASKING,
    NAMES,
    ONLY_ASKS,
    REVISES,
    REVISION,
    UPDATES,
    Digests,
    role_term,
)
from deedlog.recall.query import Query, rarity
from deedlog.recall.ranking import ScoredDocument
from deedlog.recall.statement_values import NAME
from deedlog.recall.statements import Cue, Statement, statements

_LONGEST_CHAIN, _MOST_FOR_ONE_HIT = 3, 4
# Of the hits that are examined together, so many are looked up in the index, if they match half as well as the best.
_MOST_LOOKED_UP, _MOST_LOOKED_UP_AGAIN = 3, 1
_MOST_FOLLOWING, _MOST_COUNTED_WORDS, _MOST_SOUGHT_WORDS, _MOST_SHARING, _MOST_RIVALS = 24, 6, 3, 4, 4
_MOST_COMPARED = 5  # Only so many are compared with later messages that have no plain cue.
_MOST_ANSWERS = 60  # Of the best candidates, among which a hit's rivals are looked for.
# A word that more documents than this have does not lead from one to another.
_COMMON_FROM = 200
_SHORT_WORDS, _FEWEST_WORDS = 10, 2

Judge = Callable[[Statement, Statement], Verdict]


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
    old: Statement
    new: Statement


class Leads(Struct, frozen=True):
    """What the index has after one message: its speaker's next messages, in order, and some that share its words."""

    following: list[Document] = []
    sharing: list[Document] = []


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
        self._inquiry = Inquiry(self._shares, query.kinds, query.is_of_past, query.size, self._count)
        self._found: dict[int, list[Correction]] = {}
        self._statements: dict[str, list[Statement]] = {}
        self._known: dict[int, Document] = {}
        self._previous: dict[int, int] = {}
        self._next: dict[int, int] = {}
        self._scored: dict[int, ScoredDocument] = {}
        self._answers: list[ScoredDocument] = []

    def consider(self, found: Candidates, scored: Iterable[ScoredDocument]) -> None:
        """Take in a search's candidates, and their scores, best first."""
        self._known |= {each.seq: each for each in found.documents}
        self._previous |= found.previous
        self._next |= {earlier: later for later, earlier in found.previous.items()}
        self._scored = {each.document.seq: each for each in scored if each.match.present or each.cosine is not None}
        may_change = REVISES if self._query.is_of_past else REVISES | UPDATES | COUNTS | NAMES
        self._answers = [
            each
            for each in islice(self._scored.values(), _MOST_ANSWERS)
            if each.document.traits & may_change
            or (each.document.length <= _SHORT_WORDS and not self._query.is_of_past)
        ]

    def is_possible(self) -> bool:
        """Whether anything could correct a hit at all. If not, the hits need no examining."""
        return bool(self._query.has_revisions or self._answers) or any(
            each.traits & (COUNTS | UPDATES) for each in self._known.values()
        )

    def examine(self, hits: Sequence[Said]) -> None:
        """Look for the corrections of some hits, best first, and then for corrections of those."""
        pending = [each for each in hits if each.document.turn != NO_TURN and each.document.seq not in self._found]
        followed = [each for each in pending if self._is_followed_up(each)]
        strength = [self._scored[each.document.seq].match.strength for each in followed]
        deep = [each for each, own in zip(followed, strength, strict=True) if 2 * own >= max(strength)]
        best = {each.document.seq for each in followed[:_MOST_COMPARED]}
        for _ in range(_LONGEST_CHAIN):
            deep = deep[:_MOST_LOOKED_UP] if self._query.has_revisions else []
            leads = self._look_up(partial(self._leads, deep)) if deep else {}
            corrections: dict[int, Said] = {}
            for said in pending:
                seq = said.document.seq
                self._found[seq] = self._found.get(seq) or self._corrections_of(
                    said, leads.get(seq, Leads()), is_among_best=seq in best or bool(said.statements)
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
            deep = [each for each in pending if each.document.seq in sure][:_MOST_LOOKED_UP_AGAIN]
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
        return sorted(found.values(), key=lambda each: _order(each.document), reverse=True)

    def _is_followed_up(self, said: Said) -> bool:
        """Whether to look further than the next turn.

        Not for a hit that is only near a match, nor for an assistant's, which mostly repeats what its user has said.
        """
        is_match = bool(said.statements) or said.document.seq in self._scored
        return is_match and bool(_is_users(said.document) or said.speaker or self._query.is_of_assistant)

    def _leads(self, hits: list[Said], session: SearchReader) -> dict[int, Leads]:
        term, seqs = self._digests.term, dict[int, tuple[list[int], list[int]]]()
        for said in hits:
            old = said.document
            scope, focus = replace(self._scope, owners=[old.owner], bulk=False), self._focus(said)
            values = {value.text for each in focus for value in each.values}
            words = sorted(_words(focus), key=lambda word: (word not in values, -len(word), word))
            uncounted = [word for word in words if word not in self._counts][:_MOST_COUNTED_WORDS]
            self._counts |= zip(uncounted, session.counts(scope, list(map(term, uncounted)), _COMMON_FROM), strict=True)
            rare = sorted((self._counts[word], word) for word in words if 1 < self._counts.get(word, 0) < _COMMON_FROM)
            sought = {term(w): round(100 * rarity(count, self._query.size)) for count, w in rare[:_MOST_SOUGHT_WORDS]}
            seqs[old.seq] = (
                session.following(scope, term(role_term(_is_users(old))), old.seq, _MOST_FOLLOWING),
                session.best(scope, sought, _MOST_SHARING, [term(REVISION)], [old.seq]),
            )
        if wanted := {seq for lists in seqs.values() for each in lists for seq in each} - self._known.keys():
            self._known |= {each.seq: each for each in session.documents(self._scope, list(wanted))}
        return {
            old: Leads(*([self._known[seq] for seq in each if seq in self._known] for each in lists))
            for old, lists in seqs.items()
        }

    def _corrections_of(self, said: Said, leads: Leads, *, is_among_best: bool) -> list[Correction]:
        """The surest corrections of a hit, and of equally sure ones the latest."""
        old, found = said.document, list[Correction | None]()
        for later in self._next_turns(old, leads):
            if later.traits & REVISES or (
                later.traits & (COUNTS | UPDATES)
                and later.length <= _SHORT_WORDS * (1 + (is_among_best and bool(old.traits & COUNTS)))
            ):
                before = self._known.get(self._previous.get(later.seq, 0))
                is_an_answer = before is not None and before.seq != old.seq and bool(before.traits & ENDS_ASKING)
                judge = partial(rules.by_following, inquiry=self._inquiry, is_an_answer=is_an_answer)
                found.append(self._judged(said, later, partial(self._unless_of_another_part, said, judge)))
        if (self._answers or leads.following or leads.sharing) and self._is_followed_up(said):
            cued = [each for each in (*leads.sharing, *leads.following) if each.traits & REVISES]
            rivals = (each for each in self._rivals(said) if is_among_best or each.traits & REVISES)
            laters = {each.seq: each for each in (*cued, *islice(rivals, _MOST_RIVALS))}
            judge = partial(rules.by_words, inquiry=self._inquiry)
            found += (self._judged(said, each, judge) for each in laters.values() if self._has_a_chance(said, each))
            if not any(found) and _is_users(old):
                found.append(self._referring_back(said, leads.following))
        surest_last = sorted(filter(None, found), key=lambda each: (each.verdict, _order(each.document)))
        surest = {each.document.seq: each for each in surest_last}
        return [each for each in surest_last if surest[each.document.seq] is each][-2:]

    def _next_turns(self, old: Document, leads: Leads) -> list[Document]:
        """The user's reply, if this is the assistant's turn, and the speaker's own next turn."""
        one = self._known.get(self._next.get(old.seq, 0))
        two = self._known.get(self._next.get(one.seq, 0)) if one else None
        own = [each for each in (one, two, *leads.following) if each and _is_users(each) == _is_users(old)]
        # A repair may open the next conversation.
        own = [each for each in own if each.stream == old.stream] or [each for each in own[:1] if each.traits & REVISES]
        reply = [one] if one and _is_users(one) and not _is_users(old) else []
        return [*reply, *own[:1]] if old.turn is not None else []

    def _rivals(self, said: Said) -> Iterator[Document]:
        """The later candidates that have much of the query in common with a hit, and so may give another answer."""
        old, words, inherited = said.document, self._query.words, _words(said.statements)
        mine = {place for place, word in enumerate(words) if word.stem in inherited or word.term in old.terms}
        for each in self._answers:
            new = each.document
            if new.time_us >= old.time_us and _is_users(new) == _is_users(old) and not new.traits & BULK:
                asked = sum(self._shares[words[place].stem] for place in mine.intersection(each.match.present))
                may_differ = old.traits & new.traits & (COUNTS | NAMES) or new.traits & (UPDATES | REVISES)
                is_alike = asked >= 0.2 if may_differ else asked >= 0.5 and max(old.length, new.length) <= _SHORT_WORDS
                if is_alike and _is_later(new, old):
                    yield new

    def _has_a_chance(self, said: Said, later: Document) -> bool:
        """Whether a later message of the same side has enough of a hit's words for `rules.by_words` to tie the two."""
        if _is_users(later) != _is_users(said.document):
            return False
        digests, focus = self._digests, self._focus(said)
        shared = {word for word in _words(focus) if (digests.root(word) or digests.term(word)) in later.terms}
        if not shared:
            return False
        values = [value for each in focus for value in each.values]
        both = {
            word.stem for word in self._query.words if word.term in later.terms and word.term in said.document.terms
        }
        asked = sum(share * (1 if word in shared else 0.5 * (word in both)) for word, share in self._shares.items())
        has_unit = any(value.units & shared for value in values)
        if later.traits & REVISES:
            names_value = any(value.text in shared for value in values)
            return asked >= 0.3 or has_unit or names_value or rules.are_telling(shared, self._inquiry)
        is_measured = any(value.kind != NAME for value in values) and (asked >= 0.25 or has_unit)
        is_alike = asked >= 0.5 and bool(later.traits & UPDATES or later.length <= _SHORT_WORDS)
        return (is_measured or is_alike) and bool(later.traits & UPDATES or not all(e.is_occasion for e in focus))

    def _referring_back(self, said: Said, following: list[Document]) -> Correction | None:
        """A short correction with no subject of its own, if nothing that was said in between fits it as well."""
        anything = replace(self._inquiry, kinds=frozenset())
        for place, later in enumerate(following):
            if later.traits & (REVISES | UPDATES) and later.length <= _SHORT_WORDS:
                between = following[:place]
                # After nothing but questions and thanks, it is as good as the next turn.
                is_close = all(each.traits & ONLY_ASKS or each.length <= _FEWEST_WORDS for each in between)
                opens = all(each.stream != later.stream for each in between)
                judge = partial(rules.by_reference, inquiry=self._inquiry, is_close=is_close, opens=opens)
                if found := self._judged(said, later, judge):
                    valued = (self._read(each) for each in reversed(between) if each.traits & (NAMES | COUNTS))
                    others = (other for each in valued if each for other in self._statements_of(each))
                    if not any(rules.could_refer_back(other, found.new, anything) for other in others):
                        return found
        return None

    def _judged(self, said: Said, later: Document, judge: Judge) -> Correction | None:
        """The surest verdict of any statement in a later message on those of a hit that the query is about."""
        if not _is_later(later, said.document) or (reply := self._read(later)) is None:
            return None
        if said.speaker and reply.speaker and said.speaker != reply.speaker:
            return None
        best, is_reply = None, _is_users(later) != _is_users(said.document)
        for new in self._statements_of(reply):
            is_repair = new.hesitates or new.cue == Cue.REPAIR
            if said.document.turn is None and not (new.cue or is_repair):
                continue  # It takes more than another value to cast doubt on a fact.
            if not is_repair and (
                is_reply
                or not (_is_users(later) or reply.speaker or (new.cue and new.values and self._query.is_of_assistant))
            ):
                continue  # A user who only goes on does not correct the assistant, which says "changed" of its work.
            for old in self._focus(said):
                # A reply with no contrast may as well be correcting the user's own last turn.
                if is_reply and not rules.contrast(old, new, self._inquiry):
                    continue
                if (verdict := judge(old, new)) > (best.verdict if best else Verdict.NO):
                    best = Correction(later, verdict, old, new)
        return best

    def _unless_of_another_part(self, said: Said, judge: Judge, old: Statement, new: Statement) -> Verdict:
        """No verdict, if the later statement contrasts only with some other part of the earlier message."""
        anything = replace(self._inquiry, kinds=frozenset())
        is_of_other = any(rules.contrast(each, new, anything) for each in self._statements_of(said))
        return Verdict.NO if is_of_other and not rules.contrast(old, new, self._inquiry) else judge(old, new)

    def _mark_repeats(self, hits: Sequence[Said]) -> None:
        """Give a correction to the hits that only repeat what it replaces, as an assistant's reply does."""
        found = [(seq, each) for seq, corrections in self._found.items() for each in reversed(corrections)]
        for said in hits if found else ():
            hit = said.document
            # An assistant's own correction is mostly an echo of its user's.
            is_settled = any(_is_users(each.document) or said.speaker for each in self._found.get(hit.seq, ()))
            if is_settled or hit.turn == NO_TURN or (self._query.is_of_assistant and not _is_users(hit)):
                continue
            for seq, correction in found:
                if seq != hit.seq and _is_later(correction.document, hit) and self._repeats(said, seq, correction):
                    is_whole = len(self._statements_of(said)) <= 3 and hit.turn is not None
                    self._found[hit.seq] = [correction if is_whole else replace(correction, verdict=Verdict.POSSIBLY)]
                    break

    def _repeats(self, said: Said, seq: int, correction: Correction) -> bool:
        """Whether a hit has most words of the statement at `seq`: as the reply to it, or with the value it gave."""
        old, hit = correction.old, said.document
        if 2 * sum(self._digests.term(word) in hit.terms for word in old.words) <= min(len(old.words), 6):
            return False
        if self._previous.get(hit.seq) == seq and not (_is_users(hit) or said.speaker):
            return True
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

    def _count(self, word: str) -> int:
        """How many documents have a word. One that was not counted, or not to the end, is taken to be fairly common."""
        count = self._counts.get(word)
        return max(count or 2, self._query.size // 20) if count in (None, _COMMON_FROM) else count or 1


def _words(some: Iterable[Statement]) -> set[str]:
    return {word for each in some for word in each.words}


def _is_users(document: Document) -> bool:
    """Whether the user said it. A fact counts as the user's word."""
    return document.turn is None or bool(document.traits & BY_USER)


def _order(document: Document) -> tuple[int, int]:
    return document.time_us, document.seq


def _is_later(new: Document, old: Document) -> bool:
    """Whether `new` is a later message in the same user's memory."""
    return new.owner == old.owner and bool(new.turn) and _order(new) > _order(old)
