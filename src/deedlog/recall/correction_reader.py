"""Reads a hit and a later message, and has `correction_rules.py` compare those of their statements that matter."""

from collections.abc import Callable, Sequence
from functools import cache
from operator import itemgetter

from msgspec import Struct
from msgspec.structs import replace

from deedlog.events.search_ports import Document
from deedlog.recall import correction_rules as rules
from deedlog.recall.correction_rules import Comparison, Inquiry, Setting, Verdict
from deedlog.recall.documents import REVISES, Digests
from deedlog.recall.leads import Leads
from deedlog.recall.phrasing import REPLY_CHARS, phrasing_of
from deedlog.recall.statements import Statement, content_stems, sentences, statements
from deedlog.recall.subjects import subjects_named_by, subjects_of
from deedlog.recall.turns import Turns, is_later, is_users

_FRAGMENT_WORDS, _MOST_SENTENCES, _OF_THE_BEST_MATCH = 3, 4, 0.6


class Said(Struct, frozen=True):
    """The text of a message or a fact, or the passage of it that matched, and its speaker's name if it has one.

    For a correction, `statements` are those of it that correct, with the query's words from what they correct.
    """

    document: Document
    text: str
    speaker: str | None
    statements: Sequence[Statement] = ()


class Correction(Struct, frozen=True):
    """A later message that may replace an earlier one, and the two statements that say so."""

    document: Document
    verdict: Verdict
    chance: float
    old: Statement
    new: Statement


class CorrectionReader:
    """Reads for one search. `read` gives a document's text from the log, or None if it has been erased."""

    def __init__(
        self, inquiry: Inquiry, digests: Digests, turns: Turns, read: Callable[[Document], Said | None]
    ) -> None:
        self._inquiry, self._digests, self._turns, self._read = inquiry, digests, turns, read
        self._named = {subject: share for word, share in inquiry.words.items() for subject in subjects_named_by(word)}
        self.statements, self._stems = cache(statements), cache(content_stems)

    def focus(self, said: Said) -> Sequence[Statement]:
        """The statements of a text that have most of the query's words, and those that go on about them with "it"."""
        if said.statements:
            return said.statements
        found, focus = self.statements(said.text), dict[int, Statement]()
        matched = [sum(map(self._share_of, each.words)) for each in found]
        for place, each in enumerate(found):
            if each.refers_back and place - 1 in focus and matched[place - 1]:
                focus[place] = replace(each, words=each.words | focus[place - 1].words)
            elif matched[place] >= _OF_THE_BEST_MATCH * max(matched):
                focus[place] = each
        return list(focus.values())

    def clues(self, said: Said) -> list[str]:
        """The words by which a correction of a hit may be found: its values first, and then the longest."""
        focus = self.focus(said)
        values = {value.text for each in focus for value in each.values}
        return sorted({word for each in focus for word in each.words}, key=lambda w: (w not in values, -len(w), w))

    def correction(self, said: Said, later: Document, leads: Leads) -> Correction | None:
        """The likeliest correction of a hit in a later message, if there is any chance of one."""
        if not is_later(later, said.document) or (message := self._read(later)) is None:
            return None
        if said.speaker and message.speaker and said.speaker != message.speaker:
            return None
        compared = self._comparisons(said, message, leads.following)
        chance, best = max(((each.chance(), each) for each in compared), key=itemgetter(0), default=(0, None))
        if best is None or chance < rules.DOUBTFUL_FROM:
            return None
        found = Correction(later, best.verdict(chance), chance, best.old, best.new)
        return None if found.new.is_plan and self._is_called_off(found, leads) else found

    def _comparisons(self, said: Said, message: Said, following: list[Document]) -> list[Comparison]:
        inquiry, focus, clues = self._inquiry, self.focus(said), set(self.clues(said))
        is_reply, message = is_users(message.document) != is_users(said.document), self._narrowed(message, clues)
        pairs = []
        for new in self.statements(message.text):
            if said.document.turn is None and not ((new.cue or new.hesitates) and new.context & clues):
                continue  # It takes a cue and one of its words to cast doubt on a fact.
            if not new.is_repair and (is_reply or not self._may_report_change(message, new)):
                continue  # A user who only goes on does not correct the assistant.
            # It may as well correct the user's own last turn, or another part of this message.
            others = (part for part in self.statements(said.text) if part.mood and part.words & new.words)
            is_of_other = any(rules.contrast(part, new, inquiry) for part in others)
            pairs += [
                (old, new)
                for old in focus
                if not (is_of_other and old.words.isdisjoint(new.words))
                and rules.could_replace(old, new, inquiry)
                and (not is_reply or rules.contrast(old, new, inquiry))
            ]
        if not (pairs := [pair for pair in pairs if rules.is_telling(*pair, inquiry)] or pairs[:1]):
            return []
        setting = self._setting(said.document, message, *pairs[0], following)
        return [Comparison(old, new, setting, inquiry) for old, new in pairs]

    def _may_report_change(self, message: Said, new: Statement) -> bool:
        """An assistant says "changed" of its own work, which counts only if the query is about that."""
        is_of_own_work = bool(new.cue and new.values and self._inquiry.is_of_assistant)
        return is_users(message.document) or bool(message.speaker) or is_of_own_work

    def _setting(
        self, earlier: Document, message: Said, old: Statement, new: Statement, following: list[Document]
    ) -> Setting:
        later, turns, inquiry = message.document, self._turns, self._inquiry
        is_next, reply, alike = later in turns.next_after(earlier, following), self._opening_of_reply(later), None
        if not is_next and (before := turns.own_before(later)):
            words = new.context | self._stems(reply)
            alike = inquiry.weight(word for word in words if self._digests.term(word) in before.terms)
        return Setting(
            is_next=is_next,
            is_same_conversation=later.stream == earlier.stream,
            has_nearer=not is_next and turns.has_nearer(later, following),
            like_turn_before=alike,
            new_words=self._stems(message.text),
            old_reply=self._stems(self._opening_of_reply(earlier)),
            new_reply=self._stems(reply),
            phrasing=phrasing_of(message.text, reply, old.context, inquiry.words),
        )

    def _is_called_off(self, plan: Correction, leads: Leads) -> bool:
        """Whether the speaker has since dropped the plan that a correction told of."""
        told, words = plan.document, plan.old.words | plan.new.words
        following = [each for each in leads.following if each.seq > told.seq]
        nexts = self._turns.next_after(told, following)
        return any(
            each.calls_off and (each.context & words or (later in nexts and len(each.context) <= _FRAGMENT_WORDS))
            for later in (*nexts, *following, *leads.sharing)
            if later.traits & REVISES and is_later(later, told) and is_users(later) == is_users(told)
            if (said := self._read(later))
            for each in self.statements(said.text)
        )

    def _narrowed(self, message: Said, clues: set[str]) -> Said:
        """Of a long message, the few sentences in a row that have most of some words."""
        parts, start = sentences(message.text), 0
        if (spare := len(parts) - _MOST_SENTENCES) > 0:
            counts = [len(clues & self._stems(each)) for each in parts]
            start = max(range(spare + 1), key=lambda at: sum(counts[at : at + _MOST_SENTENCES]))
        return replace(message, text="\n".join(parts[start : start + _MOST_SENTENCES]))

    def _opening_of_reply(self, message: Document) -> str:
        reply = self._turns.reply_to(message)
        said = self._read(reply) if reply else None
        return said.text[:REPLY_CHARS] if said else ""

    def _share_of(self, word: str) -> float:
        """A word's share in the query, or half that of a word there which names its subject."""
        named = (self._named.get(subject, 0.0) / 2 for subject in subjects_of(word))
        return self._inquiry.words.get(word) or max(named, default=0.0)
