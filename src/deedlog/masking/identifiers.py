"""Telling the names in a program, such as `HTTPPasswordMgr`, from random strings and from chosen passwords."""

from itertools import pairwise

from deedlog.masking.spans import lazy

# The 250 commonest pairs of letters in the words of source code: each first letter, then those that follow it.
# They make up 96% of the pairs in such words, and 37% of those in a random string.
_FOLLOWERS = """
    abcdgiklmnprstuvy baeilorsu cacehiklorstuy dadeilorsu eacdefglmnpqrstvwx faefiloru gaeghinorsu haeiort
    iabcdefglmnoprstvxz keis ladeilostuy mabeimopsu nacdefgiklnostuv oabcdfgiklmnoprstuvw paehiloprstuy qu
    racdegiklmnorstuvy sacehiklopstuy tacehilorstuy uabcdegilmnprst vaeio waehinors xeipt yips ze
"""
_COMMON_PAIRS = frozenset((row[0], letter) for row in _FOLLOWERS.split() for letter in row[1:])

_LONGEST = 120
_PIECES = lazy(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_LONG_PART = lazy(r"[A-Za-z0-9]{8,}")
_SHORT_PARTS = lazy(r"(?:_*(?:[A-Za-z][a-z]{0,8}|[A-Z]{2,9}|(?<=_)\d)\d{0,4}(?![^_]))+\Z")
_DIGIT_INSIDE = lazy(r"\d[A-Za-z]{1,3}(?![a-z])")
_IDENTIFIER = lazy(r"[A-Za-z_$][\w$]*\Z")
# Numbers that are part of a term. Any other number is likelier to be part of a password.
_TERM = lazy(
    r"(?i:sha|md|aes|argon|pbkdf|base|utf_?|oauth|ipv|u?int|float|bytes|pkcs|http|socks|ec|fido|str)"
    r"(?:[1-8]|1[026]|32|58|64|128|256|384|512)(?!\d)"
    r"|(?i:x509|(?:x|ed)(?:25519|448)|secp\d{3}[kr]1|(?:rfc|erc)\d{2,4}|auth0|neo4j|k8s|i18n|web3)"
    r"|(?:(?<![A-Za-z])[vsb]|(?<=[a-z])[VSB])(?:[0-9]|64(?:[a-z]{3,6})?)(?![\da-z])|[23]D(?![a-z])|2(?i:fa)"
)
_HOLDER = r"(?i:password|passwd|pass|pwd|pw|secret|token|key|hash|value|arg)"
_FOR_SECRET = lazy(rf"(?=[a-z])[A-Za-z_]*{_HOLDER}_?[0-2]\Z|(?:[^\W_]{{1,9}}_)+{_HOLDER}\Z")
# Words that programmers put in names, and that people seldom put in passwords.
_TRADE_WORDS = frozenset(
    """
    api arg args argument array attr auth body buf buffer bytes callback cfg class column conf config confirm constant
    context credential credentials ctx current data decoded default dict encoded encrypted entry enum env error field
    file flow form func function getter handler hash hashed header id impl info input item kind length like list loader
    manager mgr model name obj object option optional options opts param parameter params path pattern payload plain
    plaintext policy prop property provider raw ref regex req request required resolved response result rule rules
    saved schema settings source spec state status stored str string supplied text type val validator value var variable
    pass passwd password passphrase pw pwd secret token key
    """.split()  # noqa: SIM905
)


def is_words(value: str) -> bool:
    """Whether it can be read as words, however they are joined. A random part after some words is still random."""
    if len(value) > _LONGEST:
        return False
    parts = _LONG_PART().findall(_TERM().sub("_", value))
    return _is_mostly_words(value) and all(
        _is_mostly_words(part) and not _DIGIT_INSIDE().search(part) for part in parts
    )


def _is_mostly_words(value: str) -> bool:
    pieces = _PIECES().findall(value)
    has_one_case = value.isupper() or value.islower()
    # Among words, a run of capitals is an acronym.
    words = [piece.lower() for piece in pieces if len(piece) > 2 and piece.isalpha()]
    words = words if has_one_case else [word for word in words if word.upper() not in pieces]
    pairs = [pair in _COMMON_PAIRS or word in _TRADE_WORDS for word in words for pair in pairwise(word)]
    if len(pairs) < 3 or sum(map(len, words)) < 0.6 * sum(map(len, pieces)):
        return False
    return sum(pairs) >= 0.75 * len(pairs) and sum(piece.isdigit() for piece in pieces) <= 2


def is_plain(value: str) -> bool:
    """An identifier of words, with no number but in terms such as `sha256`."""
    if not _IDENTIFIER().match(value):
        return False
    rest = _TERM().sub("_", value)
    if any(map(str.isdigit, rest)) or "$" in rest[1:]:
        return False
    has_one_case = rest.islower() or rest.isupper() or rest.istitle()
    return max(map(len, rest.split("_"))) <= (9 if has_one_case else 5) or is_words(rest)


def is_compound(value: str) -> bool:
    """A plain identifier of several words."""
    return is_plain(value) and len(_PIECES().findall(value)) > 1 and (is_words(value) or "_" in value)


def is_technical(value: str) -> bool:
    """An identifier that needs no code around it to be known as one, such as `userInput` or `_Handle`."""
    if value.lower() in _TRADE_WORDS or (value.isupper() and is_variable_for_secret(value)):
        return True
    if not is_compound(value) and not (value.startswith("_") and is_plain(value)):
        return False
    is_constant = value.isupper() and "_" in value and is_words(value)
    return (
        is_constant or value.startswith("_") or any(piece.lower() in _TRADE_WORDS for piece in _PIECES().findall(value))
    )


def is_variable_for_secret(value: str) -> bool:
    """Such as `password2` or `db2_password`, which could also be a poor password."""
    return bool(_FOR_SECRET().match(value))


def could_be_one(value: str) -> bool:
    """Any identifier that a person might have typed, numbers and all."""
    return bool(_IDENTIFIER().match(value)) and bool(
        len(value) <= 7 or _SHORT_PARTS().match(value) or is_words(value) or is_plain(value)
    )
