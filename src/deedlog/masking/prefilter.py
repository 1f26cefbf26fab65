"""A quick look at encoded JSON for the cues without which no built-in rule can match.

Python's `re` is fast only while it looks for one fixed byte. So the rarer letters are all translated to one byte and
the separators to another, and each cue is sought from such a byte outwards. Folding letters together can add an
alarm but never lose one.
"""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache

from deedlog.masking.prefixed import BY_PREFIX

_RARE, _SEPARATORS = b"bcjkpqvxz", b"_-.="
_FOLD = bytes.maketrans(_RARE + _SEPARATORS, b"k" * len(_RARE) + b"_" * len(_SEPARATORS))
_FOLD = bytes(range(256)).lower().translate(_FOLD)

_WORD_BYTES = sorted(set(b"abcdefghijklmnopqrstuvwxyz0123456789_".translate(_FOLD)))
_AT = ord("@")

_ENDS = rb"(?![a-z])"
# Each cue, and what must follow it in folded text.
_WORDS = {
    "passw": b"",
    "sshpass": b"",
    "passphrase": b"",
    "passcode": b"",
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
    "curl": rb".{0,1200}? __?u",
    "docker login": b"",
    "redis-cli": b"",
    "identified by": b"",
    "identified with": b"",
}
_URL_WITH_PASSWORD = rb'://[^ :/"]{0,1536}+:[^ "@]{0,1536}+@'

Search = Callable[[bytes], object]


def _around(anchor: bytes, cues: list[tuple[bytes, bytes]]) -> Search:
    """Branches that begin with different bytes are skipped at almost no cost."""
    branches = defaultdict(list)
    for cue, then in cues:
        rest = cue.partition(anchor)[2]
        branches[rest[:1]].append(b"%b(?<=%b)%b" % (re.escape(rest[1:]), re.escape(cue), then))
    # Cues that end at the anchor offer no such byte. They are all prefixes, so a long word must follow.
    choices = (b"%b(?:%b)" % (re.escape(byte) or rb"(?=[\w%+/]{16})", b"|".join(b)) for byte, b in branches.items())
    return re.compile(b"%b(?:%b)" % (anchor, b"|".join(choices))).search


@cache
def compiled() -> Callable[[bytes], bool]:
    letters = [(word.encode().translate(_FOLD), then) for word, then in _WORDS.items()]
    separators, capitals = [(b"sig_", b"")], []
    for text, issuer in BY_PREFIX.items():
        prefix, then = text.encode().translate(_FOLD), rb"[\w/]{%d}" % issuer.least
        if b"k" in prefix[:-1]:
            letters.append((prefix, then))
        elif b"_" in prefix:
            separators.append((prefix, then))
        elif "S" in text:
            capitals.append((text.encode(), then))
        else:
            # The anchor comes last, so the cue takes in whatever byte follows it.
            letters += [(prefix + bytes([byte]), rb"\w{%d}" % (issuer.least - 1)) for byte in _WORD_BYTES]
    by_letter, by_separator, by_capital = _around(b"k", letters), _around(b"_", separators), _around(b"S", capitals)
    in_url = re.compile(_URL_WITH_PASSWORD).search

    def suspects(encoded: bytes) -> bool:
        folded = encoded.translate(_FOLD)
        return bool(
            by_letter(folded) or by_separator(folded) or by_capital(encoded) or (_AT in encoded and in_url(encoded))
        )

    return suspects
