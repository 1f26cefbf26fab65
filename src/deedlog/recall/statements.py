"""Reads a message as statements: clauses, each with its words, its values, its subject, and any cue of a change."""

import re
from collections.abc import Iterator
from enum import IntEnum
from itertools import islice, pairwise, takewhile

from msgspec import Struct
from msgspec.structs import replace

from deedlog.recall import languages, wording
from deedlog.recall.statement_values import NAME, Value, values_in
from deedlog.recall.terms import STOP_WORDS, stem, word_set, words

_MOST_CHARS, _MOST_CLAUSES, _LONGEST_SUBJECT = 3000, 40, 5


class Cue(IntEnum):
    """How plainly a statement says that something earlier no longer holds. `wording.py` has the words of each."""

    NONE = 0
    UPDATE = 1
    CHANGE = 2
    ENDING = 3
    REPAIR = 4


_CUES = {
    Cue.REPAIR: wording.REPAIRS,
    Cue.ENDING: wording.ENDINGS,
    Cue.CHANGE: wording.CHANGES,
    Cue.UPDATE: wording.UPDATES,
}
_PLAIN_CUE = wording.Phrases(
    wording.REPAIRS.text, wording.ENDINGS.text, wording.CHANGES.text, wording.CONTINUATIONS.text
)
_ANY_CUE = wording.Phrases(_PLAIN_CUE.text, wording.HESITATIONS.text, wording.UPDATES.text)
_ASKS_FOR_HELP = wording.Phrases("how do/can/should/could | can/could you | what should/can")
_STARRED = re.compile(r"[^\s*]+\*+(?:\s|$)|\*[^\s*][^*\n]{0,40}$")  # As in "Tuesday*" and "*Tuesday".

_ASKS = (
    r"(?:what|when|where|which|who|why|how|any|(?:can|could|would|will|should|shall|do|does|did|is|are|am|was|has|have)"
    r" (?:i|you|we|it|that|this|there|the|my|our))\b"
)
_CODE_BLOCK = re.compile(r"```.*?(?:```|$)", re.DOTALL)
_SENTENCE_END = re.compile(r"(?<=[.!?])(?<!\b[DM]r\.)(?<!\bM[rs]s\.)(?<!\bMs\.)\s+|\n+")
_CLAUSE_END = re.compile(
    rf";\s|,?\s(?:but|because|given that|considering that|considering(?= (?:i|we|my|our|the)\b))\s|,?\s(?=now that\b)"
    rf"|(?:,|\s[-\u2013\u2014]|,?\s(?:so|and))\s(?!which|who|where)(?={_ASKS})"
    r"|,?\s(?=\u00bf)|,\s(?:and|so|since)\s|\s(?:and|so)\s(?=(?:i|we|he|she|they|my)\b)",
    re.IGNORECASE,
)
_QUESTION = re.compile(rf"\W*(?:(?:actually|also|so|and|ok|wait|sorry|hmm)\W+)*{_ASKS}", re.IGNORECASE)
_OPENERS = word_set("""^ , actually also and so oh ok okay well btw fyi anyway update sorry wait no nope hey now then
    please just note heads up by the way quick news good big honestly yes yeah that a an""")
_ARTICLES = word_set("a an the")
_DENYING = wording.NEGATIONS | word_set("no doesnt from off than said about")
_PHRASE_ENDS = word_set(", to for with in on at into its it is")
_PRONOUNS = word_set("it its itll thats they theyre")
# The cues that come after a subject.
_PAST = ("ed", "took", "fell", "grew", "rose", "went", "sold", "quit", "gave", "became")
_AFTER_NOT = word_set("anymore any instead meant i")  # Cues that a negation does not undo.
_ADDRESSED = re.compile(
    r"(?:(?<=[a-z],)|(?<=\b[Hh]ey)|(?<=\b[Hh]i)|(?<=\b[Tt]hanks)|(?<=\b[Ww]ow)) [A-Z][a-z]+(?=[!,?]|\.?$)"
)
_VERBS = word_set("is are was were has have had will does do did isnt arent doesnt dont just recently finally")


class Mood(IntEnum):
    """Whether a clause says that something is so."""

    OTHER = 0  # It asks, supposes, adds or confirms.
    IMPLIED = 1  # It asks for help, and takes something for granted: "How do I spend my new budget of $600?"
    ASSERTED = 2


class Statement(Struct, frozen=True, kw_only=True):
    """One clause of a message.

    `words` are the stems that say what it is about, without those of its cue, and `context` has those of the whole
    message. `person` is "i" or "we", a word for someone else such as "sister", "other" or "theirs" for a
    pronoun, or empty. `subject` has the stems before the verb, if the clause is not about the speaker. `pairs` has each
    of `words` after the word that comes before it, such as ("in", "lisbon").
    """

    words: frozenset[str]
    context: frozenset[str] = frozenset()
    pairs: frozenset[tuple[str, str]]
    denied: frozenset[str]  # The words that come just after one like "not" or "from".
    changed: str  # What a change is done to, such as "battery" in "I changed the battery".
    values: frozenset[Value]
    cue: Cue
    hesitates: bool
    mood: Mood
    is_occasion: bool
    is_of_now: bool
    is_plan: bool
    calls_off: bool = False  # It says that things stay as they were.
    refers_back: bool  # It has a word like "it", for something in the clause before.
    person: str
    subject: tuple[str, ...]

    @property
    def is_repair(self) -> bool:
        """Whether it takes something back, or opens as if it did."""
        return self.cue == Cue.REPAIR or self.hesitates

    @property
    def is_bare(self) -> bool:
        """Whether it is only a cue, such as "Scratch that"."""
        is_empty = len(self.words) <= 1 and not self.values
        return is_empty and self.mood == Mood.ASSERTED and (self.cue >= Cue.CHANGE or not self.person)


def sentences(text: str) -> list[str]:
    """The sentences of a text's beginning, without its blocks of code."""
    return _SENTENCE_END.split(_CODE_BLOCK.sub("\n", text[:_MOST_CHARS]).strip())


def content_stems(text: str) -> frozenset[str]:
    """The stems that say what a text is about."""
    found = words(text)
    return frozenset(found.content + found.joined) - wording.LIGHT_STEMS


def strongest_cue(text: str) -> Cue:
    """At least the strongest cue of a text's statements, where hesitating counts as a repair. It is much quicker."""
    strongest = Cue.REPAIR if _STARRED.match(text) else Cue.NONE
    for tokens in map(wording.tokens, _SENTENCE_END.split(text[:_MOST_CHARS])):
        if tokens[1] == "not" and (len(tokens) <= 5 or "," in tokens[3:5]):
            return Cue.REPAIR
        if _ANY_CUE.find(tokens):
            if _PLAIN_CUE.find(tokens) or _hesitates(tokens, wording.HESITATIONS.find(tokens)):
                return Cue.REPAIR
            strongest = max(strongest, Cue.UPDATE)
    return strongest


def only_asks(text: str) -> bool:
    """Whether a text is one question, and nothing else."""
    is_question = len(text) < _MOST_CHARS and text.rstrip().endswith("?") and _QUESTION.match(text)
    return bool(is_question) and len(list(_clauses(text.strip()))) == 1


def statements(text: str) -> list[Statement]:
    """The statements of a text's beginning, without its blocks of code."""
    text, found = _CODE_BLOCK.sub("\n", text[:_MOST_CHARS]).strip(), list[Statement]()
    tongues = languages.languages_of(text) if " " in text else []  # "Mina" alone is a name, and no Finnish pronoun.
    ignored = wording.LIGHT_STEMS | languages.stop_stems(text, tongues)
    for clause, asks in islice(_clauses(text), _MOST_CLAUSES):
        tokens = wording.tokens(clause)
        # German gives every noun a capital.
        statement = _statement(clause, tokens, asks, ignored, has_names="german" not in tongues)
        if wording.CONTINUATIONS.find(tokens):
            found = [replace(each, mood=Mood.OTHER) for each in (*found, replace(statement, calls_off=True))]
            continue
        # In "Scratch that. Leuven." and "Leuven. Not Ghent.", the cue belongs to its neighbour.
        if found and tokens[1] == "not" and len(tokens) <= 5 and not (statement.hesitates or statement.cue):
            found[-1], statement = replace(found[-1], hesitates=True), replace(statement, mood=Mood.OTHER)
        elif found and found[-1].is_bare and (found[-1].cue == Cue.REPAIR or not found[-1].words):
            statement = _with_cue_of(statement, found[-1])
        if found and _goes_on(found[-1], statement):
            statement = replace(_with_cue_of(statement, found[-1]), words=statement.words | found[-1].words)
        if found and statement.is_bare and statement.cue == Cue.REPAIR:
            found[-1] = _with_cue_of(found[-1], statement)
        found.append(statement)
    context = frozenset().union(*(each.words for each in found))
    return [replace(each, context=context) for each in found]


def _with_cue_of(statement: Statement, other: Statement) -> Statement:
    return replace(statement, cue=max(statement.cue, other.cue), hesitates=statement.hesitates or other.hesitates)


def _goes_on(before: Statement, statement: Statement) -> bool:
    """Whether a clause gives the value for a change that the one before told of, as in "It moved. It is on Friday"."""
    is_open = before.cue >= Cue.CHANGE and before.mood == Mood.ASSERTED and not before.values
    return is_open and bool(statement.values) and (statement.refers_back or len(statement.words) <= 3)


def _clauses(text: str) -> Iterator[tuple[str, bool]]:
    """Each clause, and whether it asks."""
    for sentence in _SENTENCE_END.split(text):
        clauses = [each for each in _CLAUSE_END.split(sentence) if each.strip()]
        asking = [bool(_QUESTION.match(each)) for each in clauses]
        if clauses and "?" in sentence[-3:] and not any(asking):
            asking[-1] = True
        yield from zip(clauses, asking, strict=True)


def _statement(clause: str, tokens: list[str], asks: bool, ignored: frozenset[str], *, has_names: bool) -> Statement:
    has_any = _ANY_CUE.find(tokens) is not None
    places = {cue: found for cue, phrases in _CUES.items() if has_any and (found := phrases.find(tokens))}
    cue = Cue.REPAIR if _STARRED.match(clause) else max(places, default=Cue.NONE)
    hesitation = wording.HESITATIONS.find(tokens) if has_any else None
    hesitates = _hesitates(tokens, hesitation) or (tokens[1] == "not" and "," in tokens[3:5])  # "Not Rome, Milan"
    cue = max(cue, Cue.UPDATE) if hesitation and not hesitates else cue
    cue_words = {tokens[at] for found in (*places.values(), hesitation or ()) for at in found}
    verbs = [each.start for each in places.values() if tokens[each.start].endswith(_PAST) and each.start > 1]
    # In "my wife says it is ash", the wife is only the source.
    told = report.stop - 1 if (report := wording.REPORTS.find(tokens[:7])) and report.start > 1 else 0
    person, subject = _subject(["^", *tokens[told + 1 :]], min(verbs, default=0) - told)
    is_successor = bool(subject and places) and wording.SUCCESSIONS.find(tokens) is not None
    if not (cue >= Cue.CHANGE or hesitates):
        clause = _ADDRESSED.sub("", clause)  # In "Thanks, Ann!", the name is no value.
    split = words(clause)
    content = frozenset(split.content + split.joined) - ignored - set(map(stem, cue_words))
    content -= set(map(stem, tokens[: told + 1])) if told and not person else set()
    stems = [stem(word) for word in tokens if word not in _ARTICLES]
    end = places[cue].stop if cue in (Cue.CHANGE, Cue.ENDING) else 0
    changed = map(stem, _phrase_after(tokens, end)) if end and tokens[end - 1] not in ("to", "it", "instead") else ()
    is_fragment = is_successor or len(content) == 1 or (len(content) == 2 and (hesitates or "not" in tokens))
    values = list(values_in(clause, cue_words, is_fragment=is_fragment))
    if cue == Cue.CHANGE and not values and len(content) == 1 and tokens[-3] == "to":
        values = [Value(NAME, min(content))]  # As in "we moved to fabric", from someone who writes no capitals.
    return Statement(
        words=content,
        pairs=frozenset(each for each in pairwise(stems) if each[1] in content),
        denied=content.intersection(
            stem(word) for at, each in enumerate(tokens) if each in _DENYING for word in _phrase_after(tokens, at + 1)
        ),
        changed=next(filter(content.__contains__, changed), ""),
        values=frozenset(each for each in values if has_names or each.kind != NAME),
        cue=cue,
        hesitates=hesitates,
        mood=_mood(tokens, asks, places),
        is_occasion=wording.OCCASIONS.find(tokens) is not None,
        is_of_now=bool(places) and wording.PRESENT.find(tokens) is not None,
        is_plan=bool(places) and wording.PLANS.find(tokens) is not None,
        refers_back=not _PRONOUNS.isdisjoint(tokens),
        person=person,
        subject=() if is_successor else tuple(each for each in subject if each in content),
    )


def _phrase_after(tokens: list[str], start: int) -> Iterator[str]:
    return takewhile(lambda word: word not in _PHRASE_ENDS, tokens[start : start + 3])


def _hesitates(tokens: list[str], place: range | None) -> bool:
    """Whether a word such as "actually" opens or ends a clause. In the middle it is mostly for emphasis."""
    if place is None:
        return False
    opens = all(word in _OPENERS or word in _PRONOUNS for word in tokens[: place.start])
    ends_fragment = place.start <= 4 and tokens[min(place.stop, len(tokens) - 1)] in (",", "$")
    return opens or ends_fragment or tokens[place.start] == ","


def _mood(tokens: list[str], asks: bool, cues: dict[Cue, range]) -> Mood:
    changes = [place for cue, place in cues.items() if cue >= Cue.CHANGE]
    negatable = (each.start for each in changes if tokens[each.start] not in _AFTER_NOT)
    if any(word in wording.NEGATIONS for at in negatable for word in tokens[max(at - 2, 0) : at]):
        return Mood.OTHER
    if changes and wording.REQUESTS.find(tokens):
        return Mood.ASSERTED
    if supposition := wording.SUPPOSITIONS.find(tokens):
        # One that comes after a plain cue, or well after a number, is about something else.
        has_told = any(word[0].isdigit() for word in tokens[: supposition.start])
        if not (any(place.stop <= supposition.start for place in changes) if changes else has_told):
            return Mood.OTHER
    if not cues.keys() & {Cue.CHANGE, Cue.ENDING}:
        addition = wording.ADDITIONS.find(tokens)
        # In "Also, the rent is now 900", the first word only changes the subject.
        if (addition and not (addition.start == 1 and cues)) or (not changes and wording.AGREEMENTS.find(tokens)):
            return Mood.OTHER
    if not asks:
        return Mood.ASSERTED
    is_done = any(
        tokens[place.start] in ("new", "now") or tokens[place.start].endswith("ed") for place in cues.values()
    )
    if changes and tokens[1] in ("can", "could", "would") and tokens[2] == "you":
        return Mood.IMPLIED
    is_had = not cues and ("my" in tokens or "our" in tokens)
    return Mood.IMPLIED if (is_done or is_had) and _ASKS_FOR_HELP.find(tokens[:5]) else Mood.OTHER


def _subject(tokens: list[str], cue_at: int) -> tuple[str, list[str]]:
    """The person whom a clause is about, and the stems of its subject."""
    start = next((at for at, word in enumerate(tokens) if word not in _OPENERS), 0)
    verb = next((at for at, word in enumerate(tokens) if at > start and word in _VERBS), 0)
    # With no auxiliary, a word like "runs" or "moved" is the verb, if something comes after it.
    early = range(start + 1 + (tokens[start] in ("my", "our")), min(start + 4, len(tokens) - 2))
    verb = verb or next((at for at in early if _is_inflected(tokens[at]) and tokens[at + 1] != ","), 0)
    end = min((at for at in (verb, cue_at) if at > start), default=start)
    if tokens[start] not in wording.SELF:
        start = max([start, *(at + 1 for at in range(start, end - 1) if tokens[at] == ",")])
    head = tokens[start : max(min(end, start + _LONGEST_SUBJECT), start + 3)]
    subject = list(map(stem, tokens[start:end])) if end - start <= _LONGEST_SUBJECT else []
    for word in head:
        if word in wording.SELF and word not in ("my", "our", "me", "us"):
            return wording.SELF[word], []
        if word in wording.PEOPLE or (word.endswith("s") and word[:-1] in wording.PEOPLE):
            return stem(word), subject
    if head and head[0] in wording.OTHERS and not {"me", "us"}.intersection(tokens):
        return "theirs" if head[0] in ("his", "her", "their") else "other", []
    person = next((wording.SELF[word] for word in tokens if word in wording.SELF), "")
    # In "the bank raised my limit" and "the bank raised it", the bank is not what it is about.
    is_an_agent = any(word in wording.SELF or word == "it" for word in tokens[end:])
    return person, [] if is_an_agent or not _PRONOUNS.isdisjoint(tokens[start:end]) else subject


def _is_inflected(word: str) -> bool:
    return word.endswith(("s", "ed")) and word not in STOP_WORDS and not word.endswith("ss")
