"""A quick look at encoded JSON for the cues without which no built-in rule can match.

Python's `re` is fast only while it looks for fixed bytes, and pays for each place where it finds them. So the rarest
letters are translated to one byte and the separators to another, and a few passes each seek one seldom-seen anchor
and check the cues around it. Folding bytes together can add an alarm but never lose one.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from deedlog.masking.names import PASSWORD_ELSEWHERE
from deedlog.masking.prefixed import BY_PREFIX

_FOLD = bytes(range(256)).lower().translate(bytes.maketrans(b"jqxz-.=", b"kkkk___"))
_AT = ord("@")
# Padding such as "xxxx" would be an anchor at every byte. No cue reaches into the middle of it.
_PADDING = b"k" * 16
_QUIET_PADDING, _QUIET_RUN = (b"kkk%bkkk" % (b"y" * (length - 6)) for length in (16, 64))

# A cue goes to the first of these that it holds.
_ANCHORS = (b"k", b"p", b"_", b"cre", b"bearer", b"ti", b"auth", b"login")

_ENDS = rb"(?![a-z!?])"
# Each cue, and what must follow it in folded text.
_WORDS = {
    "passw": b"",
    "passphrase": b"",
    "passcode": b"",
    "pasword": b"",
    "passowrd": b"",
    "kennwort": b"",
    "mot de passe": b"",
    "sshpass": b"",
    "psk": _ENDS,
    "pat": _ENDS,
    "auth": _ENDS,
    "login": rb"(?:[(:]| (?:is|are|with|as|for|to))",
    "creds": b"",
    "getconnection(": b"",
    "sqlcmd": b"",
    "sqlplus": b"",
    "ldapsearch": b"",
    "&appid=": b"",
    "?appid=": b"",
    "pass": _ENDS,
    "pw": rb"d?" + _ENDS,
    "secret": _ENDS,
    "token": _ENDS + rb'(?!":[0-9n])',
    "key": _ENDS + rb'(?<!"key)',
    "credential": b"",
    "authorization": b"",
    "bearer": b"",
    "cookie": _ENDS,
    "mysql": b"",
    " -u": b"",
    " --user": b"",
    "docker login": b"",
    "redis-cli": b"",
    "identified by": b"",
    "identified with": b"",
    "&sig=": b"",
    "?sig=": b"",
}
_URL_WITH_PASSWORD = rb'://[^ :/"]{0,1536}+:[^ "]{0,1536}?@'

Cue = tuple[bytes, bytes]


def _around(anchor: bytes, cues: list[Cue]) -> Callable[[bytes], object]:
    branches = defaultdict(list)
    for cue, then in cues:
        rest = cue.partition(anchor)[2]
        branches[rest[:1]].append(b"%b(?<=%b)%b" % (re.escape(rest[1:]), re.escape(cue), then))
    # A branch that begins with another byte is skipped at almost no cost. Cues that end at a one-byte anchor have no
    # such byte, but a long word must follow them.
    gate = rb"(?=[\w%+/]{16})" if len(anchor) == 1 else b""
    choices = (b"%b(?:%b)" % (re.escape(byte) or gate, b"|".join(rests)) for byte, rests in branches.items())
    return re.compile(b"%b(?:%b)" % (anchor, b"|".join(choices))).search


def _anchor_of(cue: bytes) -> bytes | None:
    return next((anchor for anchor in _ANCHORS if anchor in cue), None)


@cache
def compiled() -> Callable[[bytes], bool]:
    cues: dict[bytes | None, list[Cue]] = defaultdict(list)
    for word, then in _WORDS.items():
        cue = word.encode().translate(_FOLD)
        cues[_anchor_of(cue[:-1]) or _anchor_of(cue)].append((cue, then))
    for prefix, issuer in BY_PREFIX.items():
        cue = prefix.encode().translate(_FOLD)
        if prefix in ("ASIA", "SK"):  # Too plain when folded, so they are sought by their capital S.
            cues[None].append((prefix.encode(), rb"\w{%d}" % issuer.least))
        else:
            cues[_anchor_of(cue)].append((cue, rb"[\w/]{%d}" % issuer.least))
    searches = [_around(anchor, cues[anchor]) for anchor in _ANCHORS]
    foreign = re.compile("|".join(PASSWORD_ELSEWHERE).encode(), re.IGNORECASE).search
    capital, url = _around(b"S", cues[None]), re.compile(_URL_WITH_PASSWORD).search

    def suspects(encoded: bytes) -> bool:
        text = encoded.translate(_FOLD)
        if _PADDING in text:
            text = text.replace(_PADDING * 4, _QUIET_RUN).replace(_PADDING, _QUIET_PADDING)
        for search in searches:
            if search(text):
                return True
        return bool(capital(encoded) or (_AT in encoded and url(encoded)) or (not encoded.isascii() and foreign(text)))

    return suspects
