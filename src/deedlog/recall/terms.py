"""Turns text into the words of the search index. Messages and queries are split in the same way, on every store.

A word in the Latin script is stemmed as English, and one in another script as that script's commonest language.
`languages.py` adds the stems of the other languages that use the Latin script.
"""

import re
import unicodedata
from functools import lru_cache
from itertools import pairwise

import snowballstemmer  # type: ignore[import-untyped]
from msgspec import Struct


def word_set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = word_set("""
    a about after again all also am an and any are as at be because been before being both but by can could d did didn
    do does doesn doing don done during each for from had has have having he her here hers herself him himself his how
    i if in into is isn it its itself just ll m many me might mine much my myself no nor not of on or other our ours
    out over own re s same shall she should so some such t than that the their theirs them themselves then there these
    they this those through to too until up us ve very was wasn we were what when where which while who whom whose why
    will with would you your yours yourself
""")
# These words shape a question, and seldom appear in its answer.
ASKING_WORDS = word_set("""
    kind kinds type types sort likely mention mentioned mentions say said says tell told describe described remember
    recall remind please currently ever still now called
""")
FIRST_PERSON, SECOND_PERSON = word_set("i me my we our"), word_set("you your")
_TIME_WORDS = word_set("""
    yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year years monday
    tuesday wednesday thursday friday saturday sunday
""")

_IRREGULAR_FORMS = """become became, begin began begun, break broke broken, bring brought, build built, buy bought,
    catch caught, child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove
    driven, eat ate eaten, fall fell fallen, feel felt, fight fought, find found, fly flew flown, foot feet,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone goes, grow
    grew grown, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, lose lost,
    make made, man men, mother mum mom, father dad,
    mean meant, meet met, mouse mice, pay paid, person people, ride rode ridden, run
    ran, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke
    spoken, spend spent, stand stood, steal stole stolen, swim swam, take took taken, teach taught, think
    thought, throw threw thrown, understand understood, wear wore worn, win won, woman women, write wrote
    written"""
_IRREGULAR = {form: forms[0] for forms in map(str.split, _IRREGULAR_FORMS.split(",")) for form in forms[1:]}
_LANGUAGE_OF_SCRIPT = {"ARABIC": "arabic", "ARMENIAN": "armenian", "CYRILLIC": "russian", "DEVANAGARI": "hindi",
    "GREEK": "greek", "TAMIL": "tamil"}  # fmt: skip
_LONGEST_STEMMED = 40

# Thai, Lao, Myanmar, Khmer, kana, Han and Hangul, whose words cannot be told by spaces.
_UNSPACED = (
    "\u0e00-\u0eff\u1000-\u109f\u1780-\u17ff\u3040-\u30fa\u30fc-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
)
_EMOJI = "\u2600-\u27bf\U0001f300-\U0001faff"
# The vowel signs of Indic scripts are no letters to `re`.
_WORD = f"(?:[^\\W_{_UNSPACED}]|[\u0900-\u0963\u0966-\u0dff])+"
_SEPARATOR = r"(?:[-./:@]|_+|::)"
# Compiled when first used, since it is slow to compile.
_TOKEN = f"({_WORD}(?:{_SEPARATOR}{_WORD})*)|([{_UNSPACED}]+|[{_EMOJI}])"
_ASCII_TOKEN = f"([A-Za-z0-9]+(?:{_SEPARATOR}[A-Za-z0-9]+)*)()"
_PARTS = re.compile(r"[-./:@_]+|(?<=[a-z])(?=[A-Z])|(?<=[A-Z])(?=[A-Z][a-z]{2})")
_SEPARATORS = re.compile(r"[-./:@_]+")
# The breve of the Cyrillic short i makes another letter, which Russian's endings depend on.
_ACCENTS = re.compile("(?!(?<=[\u0418\u0438])\u0306)[\u0300-\u036f\u0591-\u05c7\u064b-\u0652]")
_UNACCENTED = str.maketrans({"ø": "o", "Ø": "O", "ł": "l", "Ł": "L", "đ": "d", "Đ": "D", "\u0131": "i"})
_SIGNS = re.compile(r"(?<![A-Za-z])([CcFf])(\+\+|#)")


@lru_cache(maxsize=50_000)
def stem(word: str, language: str | None = None) -> str:
    """A word's Snowball stem: not always a word, but the same for "deploy", "deploys", "deployed" and "deployment"."""
    if not 2 < len(word) <= _LONGEST_STEMMED or any(map(str.isdigit, word)):
        return word
    if language is None:
        word = _IRREGULAR.get(word, word)
        language = _LANGUAGE_OF_SCRIPT.get(unicodedata.name(word[0], "").partition(" ")[0], "english")
    # A stemmer is cheap to make, and must not be shared between threads.
    stemmed: str = snowballstemmer.stemmer(language).stemWord(word)
    return stemmed or word


TIME_STEMS = frozenset(map(stem, _TIME_WORDS))


class Words(Struct, frozen=True):
    """The words of a text.

    `content` has the stems in the order of the text, and `stop` the stop words. `joined` has whole identifiers, and
    pairs of characters from scripts that use no spaces.
    """

    content: list[str]
    joined: list[str]
    stop: list[str]


def words(text: str) -> Words:
    found = Words([], [], [])
    text = _SIGNS.sub(lambda sign: sign[1] + ("sharp" if sign[2] == "#" else "plusplus"), unaccented(text))
    for word, unspaced in re.findall(_ASCII_TOKEN if text.isascii() else _TOKEN, text):
        if unspaced:
            found.content.extend(unspaced)
            found.joined.extend(map("".join, pairwise(unspaced)))
            continue
        if word.isalnum() and (word.islower() or word.istitle()):
            parts = [word]
        elif len(parts := _PARTS.split(word)) > 1:
            # Without their joints, so that max_retries finds maxRetries, and JavaScript finds javascript.
            pieces = _SEPARATORS.split(word)
            wholes = [".".join(pieces) if word[0].isdigit() else "".join(pieces)]
            wholes += (piece for piece in pieces if len(pieces) > 1 and piece not in parts)
            found.joined.extend(stem(whole.casefold()) for whole in wholes)
        for part in parts:
            if (part := part.casefold()) in STOP_WORDS:
                found.stop.append(part)
            else:
                found.content.append(stem(part))
    return found


def unaccented(text: str) -> str:
    if text.isascii():
        return text
    return unicodedata.normalize("NFC", _ACCENTS.sub("", unicodedata.normalize("NFKD", text))).translate(_UNACCENTED)
