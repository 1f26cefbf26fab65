"""Judges whether a later statement replaces an earlier one.

Two things must both hold: the later one is about the same thing, and it says that this is otherwise. Each has a chance,
from a weighted sum of signs, and the verdict goes by their product. `benchmarks/correction_fit.py` fits the weights.
"""

import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct

from deedlog.recall.statement_values import CLOCK, CODE, DATE, MONEY, NAME, NUMBER, WEEKDAY, Value
from deedlog.recall.statements import Cue, Mood, Statement
from deedlog.recall.terms import TIME_STEMS

# The weights, as log-odds. `Comparison` has the signs.
SAME_THING = {
    "base": -2.25, "close": 1.25, "same conversation": 1.0, "repairs at once": 3.75, "repairs another": -1.75,
    "echo": 3.5, "query's words": 7.25, "answer's words": 4.0, "value": 1.0, "same unit": 2.75, "near in size": 2.5,
    "bare change": 2.5, "another topic": -2.25, "names another": -3.0, "just corrected": -2.0, "long": -3.75,
}  # fmt: skip
OTHERWISE = {
    "base": -1.25, "repair": 2.0, "repairs at once": 2.5, "change": 1.5, "ending": 3.75, "now": 2.75, "denies": 1.75,
    "measure": 3.5, "name": 2.25, "old value": 2.25, "query's words": 2.75, "fragment": 1.75, "no value": -1.0,
    "nothing new": -2.75, "own words": -4.25, "changes another": -3.75, "answers a question": -2.5, "occasion": -1.75,
    "past": -3.25,
}  # fmt: skip
POSSIBLY_FROM, SURELY_FROM = 0.3, 0.8

_ROOT_LETTERS = 5
_SIZE = re.compile(r"\d+(?:\.\d+)?")
_NUMERIC = frozenset({NUMBER, MONEY, CLOCK, DATE})
_ALIKE = ({NAME, CODE}, {DATE, WEEKDAY})
_BEFORE_NAME = ("on", "in", "at", "with", "use")
_SPEAKER = ("i", "we")
# A number stands in the place of one within this factor of it: if either is bare, and if both count the same thing.
_PLAUSIBLE_FACTORS = (4, 20)
_CLOSE_FACTOR = 1.5


class Verdict(IntEnum):
    """Whether the earlier statement is outdated."""

    NO = 0
    POSSIBLY = 1
    SURELY = 2


class Inquiry(Struct, frozen=True):
    """What a search wants to know.

    `words` has each word's share in the query, and `kinds` the kinds of value that it asks for. `rarity` is 1 for a
    word that hardly any message has, and near 0 for a common one.
    """

    words: dict[str, float]
    kinds: frozenset[str]
    is_of_past: bool
    rarity: Callable[[str], float]


class Position(Struct, frozen=True, kw_only=True):
    """Where a later message stands in the talk, as seen from an earlier one of the same speaker."""

    is_next: bool
    is_close: bool  # The speaker has said nothing in between but questions and thanks.
    is_same_conversation: bool
    is_an_answer: bool  # It is the next turn, but a question came between.
    follows_another: bool  # It comes straight after another statement of the speaker's.
    has_nearer: bool  # A statement in between has the same "I" or "we", and a name or a number as this one has.
    echo: float  # From 0 to 1, how far the reply to it brings up the earlier message's words.


class Comparison:
    """Two statements side by side. Its signs are each from 0 to 1."""

    def __init__(self, old: Statement, new: Statement, position: Position, inquiry: Inquiry) -> None:
        self.old, self.new, self._position, self._inquiry = old, new, position, inquiry
        is_of_speaker = old.person == new.person and not (new.hesitates and position.follows_another)
        # The "3" of "3.4" is no word of its own.
        words = {word for word in old.words if not word.isdigit() or any(word == each.text for each in old.values)}
        self._shared = _shared(words, new.words | new.implies if is_of_speaker and new.values else new.words)
        self._answer = words.difference(inquiry.words)  # What the earlier says beyond the query's words.
        self._is_tied = bool(self._shared or self._answer & new.context or position.echo)
        self._own = _own_words(old, new)
        self._changed = _changed_values(old, new, inquiry)
        self._measures = [(was, now) for was, now in self._changed if NAME not in (was.kind, now.kind)]
        self._is_repair = new.cue == Cue.REPAIR or new.hesitates
        self._is_cued = self._is_repair or new.cue >= Cue.CHANGE or new.is_of_now
        self._denies = not (new.denied - old.denied).isdisjoint(self._answer or old.words)
        self._is_fragment = len(new.context) <= 2 and not (new.person or new.words <= old.words)

    def chance(self) -> float:
        """The chance that the later statement replaces the earlier."""
        if not self.is_possible():
            return 0.0
        both = ((SAME_THING, self.signs_of_same_thing()), (OTHERWISE, self.signs_of_otherwise()))
        odds = (sum(weight * signs[name] for name, weight in weights.items()) for weights, signs in both)
        return math.prod(1 / (1 + math.exp(-each)) for each in odds)

    def verdict(self, chance: float) -> Verdict:
        """It is never sure without a cue, nor if the later statement's subject has only been guessed."""
        is_plain = self._is_cued and self.new.mood == Mood.ASSERTED and (self._is_tied or self._position.is_next)
        if chance >= SURELY_FROM and is_plain:
            return Verdict.SURELY
        return Verdict.POSSIBLY if chance >= POSSIBLY_FROM else Verdict.NO

    def is_possible(self) -> bool:
        """Not if the later statement asks, adds or supposes, or is about someone or something else."""
        old, new = self.old, self.new
        if new.mood == Mood.OTHER or _is_of_another(old, new):
            return False
        if self._position.has_nearer and not self._is_tied:
            return False
        if self._is_repair:
            return True
        if _is_of_another_item(old, new) or _is_another_sort(old, new, self._inquiry):
            return False
        if not (self._is_cued or self._denies or self._could_do_without_cue()):
            return False
        # After "I earn 58,000", "my salary is 64,000" has a subject of its own and is yet about the same.
        is_amount = any(
            was.units & now.units or (was.kind in (NUMBER, MONEY) and not old.subject) for was, now in self._measures
        )
        return is_amount or not _has_own_subject(old, new) or bool(_shared(self._answer, new.context))

    def signs_of_same_thing(self) -> dict[str, float]:
        old, new, position, asked = self.old, self.new, self._position, self._inquiry.words
        is_untied, repeated = not self._shared, self._answer & (self._shared | new.context)
        slots = {before for before, word in old.pairs if word in asked and word not in new.context}
        is_bare = len(self._changed) == 1 and is_untied and not (self._own or new.subject)
        return {
            "base": 1,
            "close": position.is_close,
            "same conversation": position.is_same_conversation,
            "repairs at once": position.is_next and self._is_repair,
            "repairs another": position.follows_another and self._is_repair and is_untied,
            "echo": position.echo,
            "query's words": self._asked(),
            "answer's words": min(1, sum(map(self._inquiry.rarity, repeated)) / min(len(self._answer) or 1, 3)),
            "value": bool(self._changed),
            "same unit": any(was.units & now.units or was.kind == now.kind != NUMBER for was, now in self._measures),
            "near in size": any(
                {was.kind, now.kind} <= {NUMBER, MONEY} and _factor(was, now) <= _CLOSE_FACTOR
                for was, now in self._measures
            ),
            # "We moved to Fabric"
            "bare change": is_bare and new.cue == Cue.CHANGE and {old.person, new.person} != set(_SPEAKER),
            # "We keep backups for 30 days", after "we keep logs for 90"
            "another topic": not self._is_cued and any(a in slots and b in self._own for a, b in new.pairs),
            "names another": _names_another(old, new, self._inquiry),
            "just corrected": old.cue >= Cue.CHANGE or old.hesitates,
            # A long statement has words in common with many.
            "long": min(max(len(old.words) - 4, 0), 6) / 6,
        }

    def signs_of_otherwise(self) -> dict[str, float]:
        old, new, position, inquiry = self.old, self.new, self._position, self._inquiry
        at_stake = [each for each in old.values if _is_asked_for(each, inquiry) and each.text not in inquiry.words]
        is_same, is_of_old = not (self._changed or self._denies), _shared([new.changed], old.context)
        return {
            "base": 1,
            "repair": new.cue == Cue.REPAIR,
            "repairs at once": position.is_next and self._is_repair,
            "change": new.cue == Cue.CHANGE,
            "ending": new.cue == Cue.ENDING and bool(self._shared),
            "now": new.is_of_now,
            "denies": self._denies,
            "measure": bool(self._measures),
            "name": bool(self._changed) and not self._measures,
            "old value": any(each.text in new.context for each in at_stake),
            "query's words": self._asked(),
            "fragment": self._is_fragment,
            "no value": not self._changed and new.cue != Cue.ENDING and bool(at_stake),
            "nothing new": is_same and new.words <= old.words and new.cue < Cue.ENDING,
            "own words": min(len(self._own), 6) / 6,
            # "I changed the battery of the thermostat"
            "changes another": is_same and bool(new.changed) and not is_of_old,
            "answers a question": position.is_an_answer and is_same and not (self._shared or new.cue == Cue.REPAIR),
            # What happened once stays true.
            "occasion": not self._is_repair and (old.is_occasion or (new.is_occasion and not new.cue)),
            "past": inquiry.is_of_past and not self._is_repair,
        }

    def _could_do_without_cue(self) -> bool:
        """Whether the later statement gives another answer: a value, or another word in much the same sentence."""
        old, new, inquiry = self.old, self.new, self._inquiry
        if (old.is_occasion and not new.cue) or inquiry.is_of_past or _names_another(old, new, inquiry):
            return False
        is_tied = self._shared or self._position.echo or any(before == "it" for before, _ in new.pairs)
        if self._own and (new.person or new.subject) and not is_tied:
            return False
        if self._changed or (self._position.is_next and self._is_fragment):
            return True
        is_swap = 0 < len(self._own) <= 2 and not self._answer <= new.words
        return is_swap and self._asked() >= 0.5 and old.person == new.person and bool(old.person or old.subject)

    def _asked(self) -> float:
        return sum(self._inquiry.words.get(word, 0.0) for word in self._shared)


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


def _own_words(old: Statement, new: Statement) -> set[str]:
    """Those of the later statement's words that are neither its values nor the earlier statement's."""
    values = " ".join(word for each in new.values for word in (each.text, *each.units))
    return {
        word for word in new.words - old.words - TIME_STEMS if word.isalpha() and word[:_ROOT_LETTERS] not in values
    }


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
    longer = {other[:length] for other in others if other.isalpha() for length in range(_ROOT_LETTERS, len(other))}
    return {
        word
        for word in words
        if word in others
        or word in longer
        or (word.isalpha() and any(word[:length] in others for length in range(_ROOT_LETTERS, len(word))))
    }


def _names(statement: Statement) -> set[str]:
    return {each.text for each in statement.values if each.kind == NAME}
