"""Judges whether a later statement replaces an earlier one.

Two things must both hold: the later one is about the same thing, and it says that this is otherwise. Each has a chance,
from a weighted sum of signs, and the verdict goes by their product. `benchmarks/correction_fit.py` fits the weights.
"""

import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from deedlog.recall.phrasing import Phrasing
from deedlog.recall.statement_values import CLOCK, CODE, DATE, MONEY, NAME, NUMBER, WEEKDAY, Value
from deedlog.recall.statements import Cue, Mood, Statement
from deedlog.recall.subjects import subjects_of
from deedlog.recall.terms import TIME_STEMS

# The weights, as log-odds. `Comparison` has the signs.
SAME_THING = {
    "base": -2.75, "next": 1.25, "same conversation": 1.0, "has nearer": -0.5, "like the turn before": -2.25,
    "elliptical": 1.5, "repairs at once": 1.75, "repairs another": -1.75, "query's share": 3.75, "query's word": 2.0,
    "query in reply": 3.0, "answer's words": 3.75, "answer in reply": 1.5, "has reply": -0.75, "replies alike": 3.25,
    "query's subject": 2.0, "answer's subject": 2.0, "long": -3.25, "value": 1.25, "same unit": 1.75,
    "near in size": 2.5, "old value": 1.5, "names another": -1.5, "bare change": 3.0, "ending": 2.0,
    "measure of it": 3.0, "just corrected": -2.0,
}  # fmt: skip
OTHERWISE = {
    "base": -0.25, "repairs at once": 1.25, "query's share": 0.75, "phrasing": 3.0, "reply's phrasing": 1.0,
    "no value": -2.25, "other value": -4.25, "hesitates": -2.25, "uncued": -1.0, "changes another": -3.25, "past": -2.0,
}  # fmt: skip
# The chances from which a later statement is worth showing beside the earlier, and from which it is put first.
DOUBTFUL_FROM, POSSIBLY_FROM, SURELY_FROM = 0.15, 0.33, 0.8
REPAIR_FROM = 0.65  # A repair in the very next turn, such as "I meant", is sure from this.

_ROOT_LETTERS = 4
_SIZE = re.compile(r"\d+(?:\.\d+)?")
_NUMERIC = frozenset({NUMBER, MONEY, CLOCK, DATE})
_ALIKE = ({NAME, CODE}, {DATE, WEEKDAY})
_BEFORE_NAME = ("on", "in", "at", "with", "use")
_SPEAKER = ("i", "we")
# A number stands in the place of one within this factor of it: if either is bare, and if both count the same thing.
_PLAUSIBLE_FACTORS = (4, 20)
_CLOSE_FACTOR = 1.5
_LONG_WORDS, _PHRASING_SCALE = 20, 3


class Verdict(IntEnum):
    """Whether the earlier statement is outdated."""

    NO = 0
    POSSIBLY = 1
    SURELY = 2


class Inquiry(Struct, frozen=True, kw_only=True):
    """What a search wants to know.

    `words` has each word's share in the query, and `kinds` the kinds of value that it asks for. `rarity` is 1 for a
    word that hardly any message has, and near 0 for a common one.
    """

    words: dict[str, float]
    kinds: frozenset[str]
    is_of_past: bool
    is_of_assistant: bool
    is_literal: bool  # It may be the very string that is wanted, which only a plain cue can make outdated.
    rarity: Callable[[str], float]

    def weight(self, words: Iterable[str], most: int = 1) -> float:
        """From 0 to 1, how much it says to have these words in common. It takes `most` rare ones to make 1."""
        return min(1.0, math.fsum(self.rarity(word) ** 2 for word in words) / most)


class Setting(Struct, frozen=True, kw_only=True):
    """What lies around an earlier message and a later one, and how the later one is phrased."""

    is_next: bool
    is_same_conversation: bool
    has_nearer: bool  # A statement in between has the same "I" or "we", and a name or a number as this one has.
    # From 0 to 1, how much it has in common with its speaker's turn before it. None if that is the earlier message.
    like_turn_before: float | None
    new_words: frozenset[str]  # With those of its cues: "I moved" is about where I live.
    old_reply: frozenset[str]  # The stems of the reply's opening.
    new_reply: frozenset[str]
    phrasing: Phrasing


class Comparison:
    """Two statements side by side. Its signs are from 0 to 1, but for those of phrasing, which are mostly within 1."""

    def __init__(self, old: Statement, new: Statement, setting: Setting, inquiry: Inquiry) -> None:
        self.old, self.new, self._setting, self._inquiry = old, new, setting, inquiry
        # The "3" of "3.4" is no word of its own.
        words = {word for word in old.words if not word.isdigit() or any(word == each.text for each in old.values)}
        self._answer = frozenset(words.difference(inquiry.words))  # What the earlier says beyond the query's words.
        self._shared = _shared(words, new.words)
        self._changed = _changed_values(old, new, inquiry)

    def chance(self) -> float:
        """The chance that the later statement replaces the earlier."""
        signs = self.signs()
        odds = (sum(weight * signs[name] for name, weight in each.items()) for each in (SAME_THING, OTHERWISE))
        return math.prod(1 / (1 + math.exp(-each)) for each in odds)

    def verdict(self, chance: float) -> Verdict:
        """It is never sure without a cue, nor if the later statement's subject has only been guessed."""
        new, setting = self.new, self._setting
        is_tied = setting.is_next or not self.old.words.isdisjoint(new.context | setting.new_reply)
        if self.new.is_repair and setting.has_nearer and setting.like_turn_before is not None and not is_tied:
            return Verdict.NO  # It is meant of the nearer statement.
        is_sure = chance >= (REPAIR_FROM if setting.is_next and new.cue == Cue.REPAIR else SURELY_FROM)
        if is_sure and _is_cued(new) and is_tied and new.mood == Mood.ASSERTED:
            return Verdict.SURELY
        return Verdict.POSSIBLY if chance >= POSSIBLY_FROM else Verdict.NO

    def signs(self) -> dict[str, float]:
        return {"base": 1, **self._signs_of_place(), **self._signs_of_words(), **self._signs_of_change()}

    def _signs_of_place(self) -> dict[str, float]:
        setting = self._setting
        return {
            "next": setting.is_next,
            "same conversation": setting.is_same_conversation,
            "has nearer": setting.has_nearer,
            "like the turn before": setting.like_turn_before or 0,
            "elliptical": setting.is_next * setting.phrasing.is_elliptical / _PHRASING_SCALE,
            "repairs at once": setting.is_next and self.new.is_repair,
            "repairs another": setting.like_turn_before is not None and self.new.is_repair and not self._shared,
        }

    def _signs_of_words(self) -> dict[str, float]:
        """The reply counts too, since an assistant often names what its user has left unsaid."""
        old, said, answer, shares = self.old, self.new.context, self._answer, self._inquiry.words
        asked, reply = frozenset(shares), self._setting.new_reply - said
        asked_again, weight = _shared(asked, said), self._inquiry.weight
        return {
            "query's share": sum(map(shares.__getitem__, asked_again)),
            "query's word": weight(asked_again),
            "query in reply": sum(map(shares.__getitem__, _shared(asked - said, reply))),
            "answer's words": weight(_shared(answer, said), min(len(answer) or 1, 3)),
            "answer in reply": weight(_shared(answer - said, reply), 2),
            "has reply": bool(self._setting.new_reply),
            "replies alike": weight(_shared(self._setting.old_reply - old.context - asked, reply), 2),
            "query's subject": weight(_of_subjects(self._setting.new_words, asked)),
            "answer's subject": weight(_of_subjects(said, answer)),
            # A long message has words in common with many.
            "long": min(len(old.context), _LONG_WORDS) / _LONG_WORDS,
        }

    def _signs_of_change(self) -> dict[str, float]:
        old, new, inquiry, changed = self.old, self.new, self._inquiry, self._changed
        measures = [(was, now) for was, now in changed if NAME not in (was.kind, now.kind)]
        at_stake = [each for each in old.values if _is_asked_for(each, inquiry) and each.text not in inquiry.words]
        denies = not (new.denied - old.denied).isdisjoint(self._answer or old.words)
        is_bare = len(changed) == 1 and new.cue == Cue.CHANGE and not (self._shared or new.subject or _adds(old, new))
        return {
            "phrasing": self._setting.phrasing.changes / _PHRASING_SCALE,
            "reply's phrasing": self._setting.phrasing.is_acknowledged / _PHRASING_SCALE,
            "value": bool(changed),
            "same unit": any(was.units & now.units or was.kind == now.kind != NUMBER for was, now in measures),
            "near in size": any(
                {was.kind, now.kind} <= {NUMBER, MONEY} and _factor(was, now) <= _CLOSE_FACTOR for was, now in measures
            ),
            "old value": any(each.text in new.context for each in at_stake),
            "no value": not changed and new.cue != Cue.ENDING and bool(at_stake),
            # "Sorry, 8am", where the query asks for the day
            "other value": not changed and contrast(old, new, replace(inquiry, kinds=frozenset())),
            "names another": _names_another(old, new, inquiry),
            # "We moved to Fabric"
            "bare change": is_bare and {old.person, new.person} != set(_SPEAKER),
            "ending": new.cue == Cue.ENDING and bool(self._shared),
            "hesitates": new.hesitates,
            "uncued": not _is_cued(new),
            "measure of it": bool(measures) * sum(inquiry.words.get(word, 0.0) for word in self._shared),
            # "I changed the battery of the thermostat"
            "changes another": bool(new.changed) and not (changed or denies or _shared([new.changed], old.context)),
            "just corrected": old.cue >= Cue.CHANGE or old.hesitates,
            "past": inquiry.is_of_past and not self.new.is_repair,
        }


def could_replace(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Not if the later statement asks, adds or supposes, or is about someone or something else."""
    if new.mood == Mood.OTHER or (new.cue != Cue.REPAIR and _is_of_another(old, new)):
        return False
    if new.cue == Cue.REPAIR or (new.hesitates and new.context):
        return True
    if not (new.context or new.values or new.cue >= Cue.CHANGE) or _is_of_another_item(old, new):
        return False
    is_repeated = old.is_occasion and new.is_occasion  # What happened once stays true.
    if not _is_cued(new) and (inquiry.is_literal or is_repeated or _is_another_sort(old, new, inquiry)):
        return False
    if not _has_own_subject(old, new) or _shared(old.words.difference(inquiry.words), new.context):
        return True
    # After "I earn 58,000", "my salary is 64,000" has a subject of its own and is yet about the same.
    return any(
        was.units & now.units or (was.kind in (NUMBER, MONEY) and now.kind != NAME and not old.subject)
        for was, now in _changed_values(old, new, inquiry)
    )


def is_telling(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether a statement has a cue, or any word or kind of value of the earlier. Others are not worth comparing."""
    if _is_cued(new) or _shared(old.words.union(inquiry.words), new.words):
        return True
    return contrast(old, new, inquiry) or bool(_of_subjects(new.words, old.words.union(inquiry.words)))


def _is_cued(statement: Statement) -> bool:
    return statement.cue >= Cue.CHANGE or statement.hesitates or statement.is_of_now


def _of_subjects(words: frozenset[str], others: frozenset[str]) -> list[str]:
    """The words that are not among the others, but share a subject with one."""
    subjects = {subject for word in others for subject in subjects_of(word)}
    return [word for word in words - others if not subjects.isdisjoint(subjects_of(word))] if subjects else []


def contrast(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether the later statement gives another value in the place of one that the earlier gave."""
    return bool(_changed_values(old, new, inquiry))


def _changed_values(old: Statement, new: Statement, inquiry: Inquiry) -> list[tuple[Value, Value]]:
    known = {each.text for each in old.values}
    fresh = [each for each in new.values if each.text not in known and _is_asked_for(each, inquiry)]
    earlier = replaceable_values(old, new, inquiry) if fresh else []
    return [(was, now) for was in earlier for now in fresh if _is_comparable(was, now)]


def _is_another_sort(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether a word of the query has another word before it, as "home insurance" has after "car insurance"."""
    asked = inquiry.words
    heads = {
        word
        for before, word in old.pairs
        if (before == "my" and not new.cue) or (before in asked and before not in new.context)
    }
    others = (new.words - old.context).difference(each.text for each in new.values if each.kind != NAME)
    return any(word in heads and word in asked and before in others for before, word in new.pairs)


def replaceable_values(old: Statement, new: Statement, inquiry: Inquiry) -> list[Value]:
    """The earlier values that may answer the query, less those that the later statement only repeats."""
    values = [each for each in old.values if _is_asked_for(each, inquiry)]
    if not values:
        # Some names show by no capital, as in "Marek reviews them" and "it runs on azure".
        names = list(old.subject) if NAME in inquiry.kinds else []
        names += [word for before, word in old.pairs if before in _BEFORE_NAME and new.cue == Cue.CHANGE]
        values = [Value(NAME, word) for word in names if word not in inquiry.words]
    if new.cue >= Cue.CHANGE or new.hesitates:  # "From Azure to Fabric" names the value that it replaces.
        return values
    repeated = {each.text for each in new.values}
    return [each for each in values if each.text not in repeated]


def _is_asked_for(value: Value, inquiry: Inquiry) -> bool:
    return not inquiry.kinds or value.kind in inquiry.kinds


def _is_comparable(was: Value, now: Value) -> bool:
    kinds = {was.kind, now.kind}
    if NUMBER not in kinds:
        return len(kinds) == 1 or kinds in _ALIKE
    if not kinds <= _NUMERIC or (len(kinds) > 1 and (was.units or now.units or now.kind == DATE)):
        return False
    if (is_counted := was.units and now.units) and was.units.isdisjoint(now.units):
        return False
    return _factor(was, now) <= _PLAUSIBLE_FACTORS[bool(is_counted)]


def _factor(one: Value, other: Value) -> float:
    """How many times as large the larger of two values is. 1 if either has no size."""
    sizes = [float(found[0]) for each in (one, other) if (found := _SIZE.search(each.text.replace(",", "")))]
    return max(sizes) / max(min(sizes), 1) if len(sizes) == 2 else 1


def _names_another(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether the query names a value, such as an order's number, for which the later statement has another."""
    named = {each.kind for each in old.values if each.text in inquiry.words and each.text not in new.context}
    return any(each.kind in named for each in new.values - old.values)


def _adds(old: Statement, new: Statement) -> bool:
    """Whether the later statement has a word that is neither one of its values nor the earlier statement's."""
    values = " ".join(word for each in new.values for word in (each.text, *each.units))
    return any(word.isalpha() and word[:_ROOT_LETTERS] not in values for word in new.words - old.words - TIME_STEMS)


def _has_own_subject(old: Statement, new: Statement) -> bool:
    """Whether the later statement's subject, such as "the bakery", is not what the earlier is about."""
    if not new.subject:
        return False
    # After "I live in Lisbon", it is not enough that "Tom lives in Porto now" has the same verb.
    named = new.subject[:1] if old.person in _SPEAKER and not old.subject and len(new.subject) > 2 else new.subject
    return not _shared(named, old.context)


def _is_of_another(old: Statement, new: Statement) -> bool:
    """Whether the two are about different people. "She" or "they" can be anyone or anything but the speaker."""
    if new.person in _SPEAKER:
        return old.person not in (*_SPEAKER, "") and old.person not in new.words
    if new.person in ("other", "theirs"):
        return old.person in _SPEAKER and not _names(old) and (new.person == "theirs" or not old.subject)
    return bool(new.person) and new.person not in old.words


def _is_of_another_item(old: Statement, new: Statement) -> bool:
    was, now = ({each.text for each in statement.values if each.is_label} for statement in (old, new))
    return bool(was and now) and was.isdisjoint(now)


def _shared(words: Iterable[str], others: frozenset[str]) -> set[str]:
    """The words that are among the others, or that begin one as "audit" begins "auditor", or the other way round."""
    starts = {other[:_ROOT_LETTERS] for other in others}
    return {
        word
        for word in words
        if word[:_ROOT_LETTERS] in starts
        and (word in others or any(_begins(word, other) or _begins(other, word) for other in others))
    }


def _begins(start: str, word: str) -> bool:
    return len(start) >= _ROOT_LETTERS and word.startswith(start) and word.isalpha()


def _names(statement: Statement) -> set[str]:
    return {each.text for each in statement.values if each.kind == NAME}
