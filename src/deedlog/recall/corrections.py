"""Finds the later messages that correct a search's hits.

A correction often shares no word with the query. So each hit is followed up: what did its speaker say next, and what
did they say later with some of its words, or the query's? `leads.py` chooses the messages, and `correction_reader.py`
reads them.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial

from msgspec.structs import replace

from deedlog.events.search_ports import NO_TURN, Document, SearchReader, SearchScope
from deedlog.recall import correction_rules as rules
from deedlog.recall.candidates import Candidates
from deedlog.recall.correction_reader import Correction, CorrectionReader, Said
from deedlog.recall.correction_rules import Inquiry, Verdict
from deedlog.recall.documents import OF_SELF, ONLY_ASKS, Digests
from deedlog.recall.leads import LeadFinder, Leads
from deedlog.recall.query import Query
from deedlog.recall.ranking import ScoredDocument
from deedlog.recall.turns import Turns, is_later, is_users, order

_MOST_FOR_ONE_HIT, _MOST_READ_FOR_CLUES = 4, 3
# So many of the hits that are examined together are looked up in the index, if they score nearly as well as the best;
# then so many of their corrections, and of the corrections of those.
_MOST_LOOKED_UP, _OF_THE_BEST = (2, 1, 1), 0.85
_NEXT_STEP_FROM = 0.6  # The chance that the correction of a correction must have.
# The share of the likeliest correction's chance that another must have. A later one would come before it as a hit.
_IF_EARLIER, _IF_LATER = 0.6, 0.95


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
        self._query, self._digests, self._read, self._look_up = query, digests, read, look_up
        self._turns = Turns(digests)
        self._finder = LeadFinder(query, scope, digests, self._turns)
        self._inquiry = Inquiry(
            words=self._finder.shares,
            kinds=query.kinds,
            is_of_past=query.is_of_past or bool(query.spans),
            is_of_assistant=query.is_of_assistant,
            is_literal=query.is_literal,
            rarity=self._finder.rarity,
        )
        self._reader = CorrectionReader(self._inquiry, digests, self._turns, read)
        self._found: dict[int, list[Correction]] = {}
        self._doubts: dict[int, Correction] = {}
        self._scored: dict[int, ScoredDocument] = {}

    def consider(self, found: Candidates, scored: Iterable[ScoredDocument]) -> None:
        """Take in a search's candidates, and their scores, best first."""
        self._turns.add(found.documents, found.previous)
        self._scored = {each.document.seq: each for each in scored if each.match.present or each.cosine is not None}
        self._finder.note_matches(each.document for each in self._scored.values())

    def is_possible(self) -> bool:
        """Whether anything could correct a hit at all. If not, the hits need no examining."""
        return self._finder.has_any()

    def examine(self, hits: Sequence[Said]) -> None:
        """Look for the corrections of some hits, best first, and then for corrections of those."""
        pending = [each for each in hits if each.document.turn != NO_TURN and each.document.seq not in self._found]
        followed = [each for each in pending if self._is_followed_up(each)]
        asked, scores = self._inquiry.words, [self._scored[each.document.seq].score for each in followed]
        deep = [each for each, own in zip(followed, scores, strict=True) if own >= _OF_THE_BEST * max(scores)]
        for most in _MOST_LOOKED_UP:
            leads, corrections = self._leads(pending, deep[:most]), dict[int, Said]()
            for said in pending:
                seq = said.document.seq
                self._found[seq] = self._corrections_of(said, leads[seq])
                for found in self._found[seq]:
                    if later := self._read(found.document):
                        # "Make that 16" is about whatever the statement before it was about.
                        new = replace(found.new, words=found.new.words | found.old.words.intersection(asked))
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

    def doubt_about(self, seq: int) -> Correction | None:
        """A later message that is unlikely to correct an examined one, but might."""
        return None if self._found.get(seq) else self._doubts.get(seq)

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

    def _leads(self, hits: list[Said], deep: list[Said]) -> dict[int, Leads]:
        """The leads of each hit. Only those that are `deep` are looked up in the index."""
        finder, clues = self._finder, self._reader.clues
        # A hit at the edge of what was fetched may be corrected in its very next turn.
        edge = list(filter(self._turns.is_at_edge, (each.document.seq for each in hits if is_users(each.document))))

        def look_up(sought: list[tuple[Document, list[str]]], session: SearchReader) -> dict[int, Leads]:
            finder.fetch_around(session, edge)
            return {old.seq: finder.look_up(session, old, words) for old, words in sought}

        is_needed = finder.is_talk and (deep or edge)
        found = self._look_up(partial(look_up, [(each.document, clues(each)) for each in deep])) if is_needed else {}
        for said in (each for each in hits if each.document.seq not in found):
            is_thorough = said in deep[:1]
            is_read = is_thorough or said.statements or said in hits[:_MOST_READ_FOR_CLUES]
            words = (clues(said) if is_read else []) if self._is_followed_up(said) else None
            found[said.document.seq] = finder.at_hand(said.document, words, is_thorough=is_thorough)
        return found

    def _corrections_of(self, said: Said, leads: Leads) -> list[Correction]:
        """The latest of a hit's likely corrections."""
        found = list(filter(None, (self._reader.correction(said, each, leads) for each in leads.to_read)))
        if (best := max(found, key=lambda each: each.chance, default=None)) is None:
            return []
        if not best.verdict or (said.statements and best.chance < _NEXT_STEP_FROM):
            self._doubts[said.document.seq] = best
            return []

        def is_likely(other: Correction) -> bool:
            share = _IF_LATER if is_later(other.document, best.document) else _IF_EARLIER
            return bool(other.verdict) and other.chance >= share * best.chance

        return sorted(filter(is_likely, found), key=lambda each: order(each.document))[-2:]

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
                may_correct = is_users(correction.document) or not is_users(hit) or said.speaker
                is_after = seq != hit.seq and is_later(correction.document, hit)
                if may_correct and is_after and self._repeats(said, seq, correction):
                    is_whole = len(self._reader.statements(said.text)) <= 3 and hit.turn is not None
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
        was = {each.text for each in rules.replaceable_values(old, correction.new, self._inquiry)}
        was.difference_update(self._inquiry.words)
        return any(value.text in was for each in self._reader.focus(said) for value in each.values)
