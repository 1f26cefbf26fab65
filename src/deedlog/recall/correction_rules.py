"""Judges whether a later statement replaces an earlier one.

Three things count. The later one must be tied to the earlier: it follows it at once, or they share telling words, or it
has no subject of its own and nothing nearer fits. It has a cue, such as "I meant" or "moved". And the two contrast:
they give different values of one kind. With all three the verdict is sure, and with less it may be possible.
"""

import math
import re
from collections.abc import Callable, Iterable
from enum import IntEnum

from msgspec import Struct
from msgspec.structs import replace

from deedlog.recall.statement_values import CLOCK, CODE, DATE, MONEY, NAME, NUMBER, WEEKDAY, Value
from deedlog.recall.statements import Cue, Mood, Statement
from deedlog.recall.terms import TIME_STEMS

_ROOT_LETTERS = 5
_SIZE = re.compile(r"\d+(?:\.\d+)?")
_NUMERIC = frozenset({NUMBER, MONEY, CLOCK, DATE})
_ALIKE = ({NAME, CODE}, {DATE, WEEKDAY})
_SPEAKER = ("i", "we")

# Shared words are telling if chance would put them together in no more documents than this.
_MOST_BY_CHANCE = 8
# A number stands in the place of one within this factor of it: if either is bare, and if both count the same thing.
_PLAUSIBLE_FACTORS = (4, 20)
_CLOSE_FACTOR = 1.5


class Verdict(IntEnum):
    """Whether the earlier statement is outdated."""

    NO = 0
    POSSIBLY = 1
    SURELY = 2


class Inquiry(Struct, frozen=True):
    """What a search wants to know, and how common words are among the `size` documents that it searches.

    `words` has each word's share in the query, and `kinds` the kinds of value that it asks for.
    """

    words: dict[str, float]
    kinds: frozenset[str]
    is_of_past: bool
    size: int
    count: Callable[[str], int]


def by_following(old: Statement, new: Statement, inquiry: Inquiry, *, is_an_answer: bool) -> Verdict:
    """The verdict on a statement in the speaker's very next turn. `is_an_answer` says that a question came between."""
    if new.mood != Mood.ASSERTED or _is_of_another(old, new):
        return Verdict.NO
    differs, own = contrast(old, new, inquiry), len(_own_words(old, new, new.words))
    if not differs and _is_beside_the_point(old, new, inquiry):
        return Verdict.NO
    if new.cue == Cue.REPAIR:
        return Verdict.SURELY if differs or own <= 2 else Verdict.POSSIBLY if own <= 4 else Verdict.NO
    if not new.hesitates and _is_of_another_item(old, new):
        return Verdict.NO
    is_number = differs and any(each.kind in _NUMERIC for each in new.values)
    if _has_own_subject(old, new) and not is_number:
        return Verdict.NO
    if new.hesitates and ((differs and own <= 5) or (new.cue >= Cue.CHANGE and own <= 2)):
        return Verdict.SURELY
    # Another number or date at once, with nothing to say that it is of something else, may replace the first.
    is_unattached = is_number and not (new.subject or new.is_occasion or old.is_occasion or is_an_answer)
    if is_unattached and own <= 4 and _is_same_person(old, new) and not _names_another(old, new, inquiry):
        return Verdict.POSSIBLY
    if not (own or differs):
        return Verdict.NO
    return Verdict.POSSIBLY if _is_hinted(old, new, inquiry, is_an_answer=is_an_answer) else Verdict.NO


def _is_hinted(old: Statement, new: Statement, inquiry: Inquiry, *, is_an_answer: bool) -> bool:
    """Whether a next turn with only a weak cue may be a correction. Its whole message must say little else."""
    differs, own = contrast(old, new, inquiry), len(_own_words(old, new, new.context))
    kinds = {each.kind for each in new.values}
    if new.hesitates:
        return own <= 2 and not (is_an_answer and new.person) and (differs or NUMBER not in kinds)
    if not _is_same_person(old, new) or (new.cue < Cue.CHANGE and _names_another(old, new, inquiry)):
        return False
    goes_on = (new.refers_back and new.person) or not new.words.isdisjoint(old.words)
    is_reply = is_an_answer and new.cue == Cue.NONE
    return any((
        new.cue == Cue.CHANGE and own <= 1 and (differs or (new.person and not new.is_bare)),  # "We moved to Fabric"
        new.is_of_now and goes_on and own <= 2,  # "I take it with milk now"
        differs and new.refers_back and own <= 1 and not is_an_answer,  # "It's in Leeds"
        differs and kinds & _NUMERIC and own <= 3 and not (is_reply or new.is_occasion),  # "The tape says 4.8"
        differs and new.cue == Cue.UPDATE and not own,  # "Let's go with Fabric"
    ))  # fmt: skip


def by_words(old: Statement, new: Statement, inquiry: Inquiry) -> Verdict:
    """The verdict on a statement, at any distance, by what the two have in common."""
    if new.mood == Mood.OTHER or _is_of_another(old, new):
        return Verdict.NO
    if not (shared := _shared(old.words, new.words)):
        return Verdict.NO
    if new.cue != Cue.REPAIR and _is_of_another_item(old, new):
        return Verdict.NO
    differs = contrast(old, new, inquiry)
    same_unit = differs and any(a.units & b.units and a.text != b.text for a in old.values for b in new.values)
    if _has_own_subject(old, new) and not (same_unit and new.cue and _names(new).isdisjoint(new.subject)):
        return Verdict.NO
    # A word of the query that is only elsewhere in the two messages counts half.
    around = old.context & new.context
    asked = sum(share * (1 if word in shared else 0.5 * (word in around)) for word, share in inquiry.words.items())
    # In "Bram switched to Linux", Bram is not what has been replaced.
    replaced = shared.difference(inquiry.words, new.subject if new.cue == Cue.CHANGE else ())
    names_old = any(each.text in replaced for each in old.values if each.kind != NUMBER)
    is_telling = names_old or are_telling(shared, inquiry)
    overlap = len(shared) / max(2, min(len(old.words), len(new.words)))
    if new.cue < Cue.CHANGE:
        # What happened once stays true, unless it is a count that has gone on growing.
        if (old.is_occasion and not (new.cue and same_unit)) or (new.is_occasion and not new.cue):
            return Verdict.NO
        return _by_likeness(old, new, inquiry, asked + 0.25 * same_unit + 0.2 * (is_telling and overlap >= 0.3))
    if differs and (new.cue != Cue.ENDING or names_old or same_unit):
        is_clear = new.mood == Mood.ASSERTED and (names_old or not _names_another(old, new, inquiry))
        if is_clear and ((is_telling and overlap >= 0.3) or asked >= 0.6):
            return Verdict.SURELY
        return Verdict.POSSIBLY if (is_telling and overlap >= 0.2) or asked + 0.2 * same_unit >= 0.35 else Verdict.NO
    if not is_telling or new.mood != Mood.ASSERTED or (inquiry.is_of_past and new.cue != Cue.REPAIR):
        return Verdict.NO
    return _without_contrast(old, new, inquiry, shared)


def _by_likeness(old: Statement, new: Statement, inquiry: Inquiry, likeness: float) -> Verdict:
    """The verdict on a statement with little or no cue, which may yet give another answer to the same question."""
    if inquiry.is_of_past or _names_another(old, new, inquiry):
        return Verdict.NO
    is_cued = bool(new.cue or new.hesitates)
    repeated = new.values & old.values
    values = [each for each in new.values if contrast(old, replace(new, values=repeated | {each}), inquiry)]
    slack = int(is_cued or bool(values)) + new.is_of_now
    if new.mood == Mood.ASSERTED and _is_same_frame(old, new, inquiry, slack):
        return Verdict.SURELY if is_cued and values else Verdict.POSSIBLY
    # Names are everywhere, so two different ones say little. Two numbers or dates say more.
    is_measure = any(each.kind != NAME for each in values)
    needed = (0.45 if is_cued else 0.6) if is_measure else (0.8 if is_cued and values else math.inf)
    return Verdict.POSSIBLY if likeness >= needed else Verdict.NO


def _without_contrast(old: Statement, new: Statement, inquiry: Inquiry, shared: set[str]) -> Verdict:
    """The verdict on a plain cue with telling words, but no new value: "I gave up on Italian"."""
    if new.cue == Cue.CHANGE:
        if new.words <= old.words or _is_beside_the_point(old, new, inquiry):
            return Verdict.NO
    elif new.cue == Cue.REPAIR and _is_beside_the_point(old, new, inquiry):
        return Verdict.NO
    if _names(old) and _names(new) and _names(old).isdisjoint(_names(new)):
        return Verdict.NO  # Something else of the same sort has ended.
    # What has ended or changed must be mostly what the earlier statement is about, and no mere word in passing.
    share, is_rare = len(shared) / len(new.words), min(map(inquiry.count, shared)) <= _MOST_BY_CHANCE
    is_central = not shared.isdisjoint({*_names(old), *inquiry.words}) or 4 * len(shared) >= len(old.words)
    if old.cue == new.cue == Cue.ENDING and share < 0.6:
        return Verdict.NO
    if is_central and share >= (0.5 if is_rare else 0.75) and (new.cue != Cue.CHANGE or len(old.words) <= 4):
        return Verdict.SURELY
    return Verdict.POSSIBLY if (is_central or len(shared) > 1) and share >= (0.25 if is_rare else 0.5) else Verdict.NO


def by_reference(old: Statement, new: Statement, inquiry: Inquiry, *, is_close: bool, opens: bool) -> Verdict:
    """The verdict on a statement with no subject of its own, such as "we moved to Fabric", some turns later.

    It `is_close` if nothing was stated in between, and it `opens` its conversation or goes on in one.
    """
    if not (new.cue or new.hesitates) or new.mood != Mood.ASSERTED or old.is_occasion:
        return Verdict.NO
    differs = could_refer_back(old, new, inquiry)
    if is_close and (differs or (opens and (new.cue == Cue.REPAIR or new.hesitates))):
        return min(by_following(old, new, inquiry, is_an_answer=False), Verdict.POSSIBLY)
    own = len(_own_words(old, new, new.words))
    # A repair in the midst of a conversation is about what was just said there.
    is_cued = (
        new.cue == Cue.CHANGE or (new.is_of_now and not own) or (opens and (new.cue == Cue.REPAIR or new.hesitates))
    )
    # From further off, a bare number could be about anything that has been counted, unless it is close in size.
    is_alike = any(
        a.kind == b.kind
        and (a.kind != NUMBER or a.units & b.units or (new.cue == Cue.CHANGE and _factor(a, b) <= _CLOSE_FACTOR))
        for a in old.values
        for b in new.values
    )
    return Verdict.POSSIBLY if differs and is_cued and is_alike and own <= 1 and not new.subject else Verdict.NO


def could_refer_back(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether a statement that does not say what it is about could be about an earlier one."""
    return _is_same_person(old, new) and contrast(old, new, inquiry)


def contrast(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether the later statement gives another value in the place of one that the earlier gave."""
    if not (old.values and new.values):
        return False
    known = {each.text for each in old.values}
    fresh = [each for each in new.values if each.text not in known and _is_asked_for(each, inquiry)]
    return any(_is_comparable(was, now) for was in replaceable_values(old, new, inquiry) for now in fresh)


def replaceable_values(old: Statement, new: Statement, inquiry: Inquiry) -> list[Value]:
    """The earlier values that may answer the query, less those that the later statement only repeats."""
    values = [each for each in old.values if _is_asked_for(each, inquiry)]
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
    if not kinds <= _NUMERIC or (len(kinds) > 1 and (was.units or now.units)):
        return False
    if (is_counted := was.units and now.units) and was.units.isdisjoint(now.units):
        return False
    return _factor(was, now) <= _PLAUSIBLE_FACTORS[bool(is_counted)]


def _factor(one: Value, other: Value) -> float:
    """How many times as large the larger of two values is. 1 if either has no size."""
    sizes = [float(found[0]) for each in (one, other) if (found := _SIZE.search(each.text.replace(",", "")))]
    return max(sizes) / max(min(sizes), 1) if len(sizes) == 2 else 1


def are_telling(words: Iterable[str], inquiry: Inquiry) -> bool:
    size = max(inquiry.size, 1)
    return size * math.prod(inquiry.count(word) / size for word in words) <= _MOST_BY_CHANCE


def _is_beside_the_point(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Of two statements with no contrast: whether the later gives a value of another kind than is at stake."""
    at_stake = inquiry.kinds or {each.kind for each in old.values}
    if fresh := {each.kind for each in new.values - old.values}:
        families = (_NUMERIC, *_ALIKE, *({each} for each in fresh))
        return bool(at_stake) and not any(fresh & kinds and at_stake & kinds for kinds in families)
    return new.cue < Cue.ENDING and any(each.kind in inquiry.kinds for each in old.values)


def _is_same_frame(old: Statement, new: Statement, inquiry: Inquiry, slack: int) -> bool:
    """Whether two short statements have the query's words, and differ only in a word or two that it does not name."""
    shared, gained = old.words & new.words, _own_words(old, new, new.words) or new.words - old.words
    lost = (old.words - new.words).difference(inquiry.words)
    is_asked = sum(inquiry.words.get(word, 0.0) for word in shared) >= 0.5
    return is_asked and old.person == new.person and 0 < len(lost) <= len(shared) + slack >= len(gained) > 0


def _names_another(old: Statement, new: Statement, inquiry: Inquiry) -> bool:
    """Whether the query names a value, such as an order's number, for which the later statement has another."""
    named = {each.kind for each in old.values if each.text in inquiry.words and each.text not in new.context}
    return any(each.kind in named for each in new.values - old.values)


def _own_words(old: Statement, new: Statement, words: frozenset[str]) -> set[str]:
    """Those of the later message's words that are neither its values nor the earlier statement's."""
    values = " ".join(word for each in new.values for word in (each.text, *each.units))
    return {word for word in words - old.words - TIME_STEMS if word.isalpha() and word[:_ROOT_LETTERS] not in values}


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


def _is_same_person(old: Statement, new: Statement) -> bool:
    return not _is_of_another(old, new) and {old.person, new.person} != set(_SPEAKER)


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
