"""Tells which languages other than English a text is in, by its stop words, and stems it as those languages would.

These stems are indexed beside the usual ones, so a wrong guess hides nothing.
"""

import re
from collections import Counter
from functools import cache

from deedlog.recall.terms import STOP_WORDS, stem, unaccented

# Those that have both a Snowball stemmer and a list of stop words.
LANGUAGES = (
    "german", "spanish", "french", "portuguese", "italian", "dutch", "polish", "turkish", "swedish", "danish",
    "norwegian", "finnish", "czech", "romanian", "hungarian", "catalan", "indonesian", "russian", "greek", "arabic",
    "hindi",
)  # fmt: skip

_WORD = re.compile(r"[^\W\d_]{2,}")
_SAMPLE_CHARS = 400
_LEAST_SHARE = 0.15
_MOST_TIED = 2


@cache
def _languages_by_stop_word() -> dict[str, list[str]]:
    import stop_words  # type: ignore[import-untyped]  # Slow to import.

    found: dict[str, list[str]] = {}
    for language in LANGUAGES:
        for word in stop_words.get_stop_words(language):
            found.setdefault(word.casefold(), []).append(language)
    return found


def is_english(text: str) -> bool:
    """Whether so many of a text's words are English stop words that it can be in no other language."""
    sample = _WORD.findall(text[:_SAMPLE_CHARS].casefold())
    english = sum(map(STOP_WORDS.__contains__, sample)) + text.startswith("I ")
    return english > 1 and 3 * english >= len(sample)


def languages_of(text: str) -> list[str]:
    """The languages that have the most stop words in a text, if they have more than English has."""
    if is_english(text):
        return []
    sample = _WORD.findall(text[:_SAMPLE_CHARS].casefold())
    english = sum(map(STOP_WORDS.__contains__, sample))
    votes = Counter(language for word in sample for language in _languages_by_stop_word().get(word, ()))
    if (most := max(votes.values(), default=0)) <= english or most < _LEAST_SHARE * len(sample):
        return []
    return [language for language in LANGUAGES if votes[language] == most][:_MOST_TIED]


def language_term(language: str) -> str:
    return f" language {language}"


def stem_terms(text: str, language: str) -> dict[str, str]:
    """From the usual stem of each word of a text to the term for its stem in that language."""
    found = _WORD.findall(text.casefold())
    return {stem(unaccented(word)): f" {language} {unaccented(stem(word, language))}" for word in found}


def stop_stems(text: str, languages: list[str]) -> set[str]:
    """The usual stems of a text's words that are stop words in those languages."""
    known = _languages_by_stop_word() if languages else {}
    found = _WORD.findall(text.casefold())
    return {stem(unaccented(word)) for word in found if any(each in languages for each in known.get(word, ()))}
