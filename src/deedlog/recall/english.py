"""What recall knows of English: words that say little, and the stems of the rest. Other words pass unchanged."""

import re
from functools import lru_cache


def _set(words: str) -> frozenset[str]:
    return frozenset(words.split())


STOP_WORDS = _set("""a about after again all also am an and any are as at be because been before being both but by can
    could d did didn do does doesn doing don done during each for from had has have having he her here hers herself him
    himself his how i if in into is isn it its itself just ll m many me might mine much my myself no nor not of on
    or other our ours out over own re s same shall she should so some such t than that the their theirs them
    themselves then there these they this those through to too until up us ve very was wasn we were what when where
    which while who whom whose why will with would you your yours yourself""")
# They shape a question, and seldom appear in its answer.
ASKING_WORDS = _set("""kind kinds type types sort likely mention mentioned mentions say said says tell told describe
    described remember recall remind please currently ever still now called""")
FIRST_PERSON, SECOND_PERSON = _set("i me my we our"), _set("you your")
TIME_WORDS = _set("""yesterday today tonight tomorrow ago last next recently since week weeks weekend month months year
    years monday tuesday wednesday thursday friday saturday sunday""")

_FORMS = """become became, begin began begun, break broke broken, bring brought, build built, buy bought, catch
    caught, child children, choose chose chosen, come came, draw drew drawn, drink drank, drive drove
    driven, eat ate eaten, fall fell fallen, feel felt, fight fought, find found, fly flew flown, foot feet,
    forget forgot forgotten, freeze froze frozen, get got gotten, give gave given, go went gone goes, grow
    grew grown, hear heard, hide hid hidden, hold held, keep kept, know knew known, lead led, lose lost,
    make made, man men, mean meant, meet met, mouse mice, pay paid, person people, ride rode ridden, run
    ran, see saw seen, sell sold, send sent, shoot shot, sing sang sung, sit sat, sleep slept, speak spoke
    spoken, spend spent, stand stood, steal stole stolen, swim swam, take took taken, teach taught, think
    thought, throw threw thrown, understand understood, wear wore worn, win won, woman women, write wrote
    written"""
_IRREGULAR = {form: forms[0] for forms in map(str.split, _FORMS.split(",")) for form in forms[1:]}
# Each ending, what takes its place, and the fewest letters that must stay before it.
_DERIVED = (
    ("ization", "ize", 3), ("ication", "y", 3), ("ation", "", 4), ("ator", "", 4), ("ate", "", 4), ("ment", "", 4),
    ("iness", "y", 3), ("ness", "", 3), ("ship", "", 5), ("ful", "", 4), ("ity", "", 5), ("ive", "", 5),
    ("tion", "t", 3), ("sion", "s", 4), ("ance", "", 5), ("ence", "", 5), ("ical", "ic", 3), ("al", "", 5),
    ("er", "", 4), ("ize", "", 5), ("ise", "", 5),
)  # fmt: skip
_VOWEL = re.compile("[aeiouy]")
_SHORT = re.compile("[^aeiou]*[aeiou][^aeiouwxy]")


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    """Not always a word, but the same for "deploy", "deploys", "deployed" and "deployment"."""
    word = _IRREGULAR.get(word, word)
    if len(word) < 4 or not (word.isascii() and word.isalpha()):
        return word
    word = _uninflected(word)
    if word.endswith("ly") and len(word) > 6:
        word = word[:-2]
    for ending, instead, fewest in _DERIVED:
        if word.endswith(ending) and len(word) - len(ending) >= fewest:
            word = word[: -len(ending)] + instead
            break
    if word.endswith("e") and len(word) > 3 and not _SHORT.fullmatch(word[:-1]):
        word = word[:-1]
    if len(word) > 3 and word[-1] == word[-2]:
        word = word[:-1]
    return word[:-1] + "i" if word.endswith("y") and len(word) > 3 else word


def _uninflected(word: str) -> str:
    if word.endswith(("ies", "ied")):
        return word[:-3] + "y" if len(word) > 4 else word[:-1]
    if word.endswith("s") and not word.endswith(("ss", "us", "is")):
        word = word[:-1]
    for ending in ("ing", "ed"):
        rest = word.removesuffix(ending)
        if rest != word and _VOWEL.search(rest) and not word.endswith("eed"):
            # "hiking" and "created" have lost an e, and "running" has gained an n.
            if _SHORT.fullmatch(rest) or rest.endswith(("at", "iz", "is", "iv", "nc")):
                return rest if rest == "eat" else rest + "e"
            return rest[:-1] if len(rest) > 3 and rest[-1] == rest[-2] else rest
    return word
