"""A quick look at encoded JSON for the cues without which no built-in rule can match.

Every write passes through here, and nearly none holds a secret. RE2 seeks all the cues in one pass over the bytes,
where Python's `re` needs many. RE2 cannot look ahead or behind, so a cue takes in its neighbours.
"""

import re
from collections.abc import Callable
from functools import cache

from deedlog.storage.masking.formatted_secrets import BY_PREFIX
from deedlog.storage.masking.named_secrets import PASSWORD_ELSEWHERE

_STARTS = r"(?:^|[^A-Za-z0-9]|\\[a-z]|%..|\\u....)"  # No word comes before, unless it ends an escape.
_ENDS = r"[^a-z!?]"
_REST_OF_STRING = r'(?:[^"\\]|\\.)*'
_TOKEN_CHARACTER = r"[\w+/=.~:|%!@#$^&*-]"
_CARD_GAP = r"[ .\x80-\xff-]{1,3}"

# Whatever their case.
_WORDS = (
    r"passw|passphrase|passcode|pasword|passowrd|kennwort|mot de passe|creds|credential|authorization|bearer",
    rf"(?:pass|pwd?|psk|pat|auth|secret|cookie){_ENDS}",
    r'token(?:[^a-z!?"]|"(?:[^:]|$)|":[^0-9n])',
    # A field called only "key" holds an id. In a sentence, "key" introduces nothing but a long value.
    rf'[^" ]key{_ENDS}| key(?:[^a-z!?,. "]|[, ] *(?:[^a-z ]|value)|":|","value)',
    rf" key[,. ]{_REST_OF_STRING}{_TOKEN_CHARACTER}{{12}}",
    r"login(?:[(:]| (?:is|are|with|as|for|to))|getconnection\(|identified (?:by|with)|[?&](?:sig|appid)=",
    r"mysql|sshpass|sqlcmd|sqlplus|ldapsearch|docker login|redis-cli| -u| --user",
    r'://[^ :/"]*:[^ "]*@',
    r"(?:cv[vcn]2?|ccv|csc)(?:[^a-z0-9]|code|no|num|value|\d{3})",
    r"(?:security|card)[ _-]?code|verification[ _-]?(?:value|code)|on the back.*\d{3}",
    rf"(?:^|[^\w.]|\D\.|\\[a-z]|\\u....)[2-68]\d{{3}}(?:\d{{9,15}}(?:\W|$)|{_CARD_GAP}\d{{4}}(?:\d\d|{_CARD_GAP}\d{{4}}))",
    *PASSWORD_ELSEWHERE,
)
_ENOUGH_OF_A_KEY = 20


@cache
def compiled() -> Callable[[bytes], object]:
    """A function whose result is true if the bytes hold a cue: a piece of text that some built-in rule needs."""
    import re2

    options = re2.Options()
    options.encoding, options.dot_nl = re2.Options.Encoding.LATIN1, True
    prefixes = (
        rf"{re.escape(prefix)}[\w+/.:-]{{{min(key_format.least, _ENOUGH_OF_A_KEY)}}}"
        for prefix, key_format in BY_PREFIX.items()
    )
    cues = re2.Set.SearchSet(options)
    cues.Add(f"(?i:{'|'.join(_WORDS)})|{_STARTS}(?:{'|'.join(prefixes)})|PRIVATE KEY".encode())
    cues.Compile()
    match: Callable[[bytes], object] = cues.Match
    return match
