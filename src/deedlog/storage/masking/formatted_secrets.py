"""Secrets that are known by their own form: a prefix, a PEM block, or a place in a command or URL."""

import base64
import re
from collections.abc import Iterator
from typing import NamedTuple

from deedlog.storage.masking import lookalikes
from deedlog.storage.masking.named_secrets import QUOTE, Binding, SecretName, ValueReader, bare_run
from deedlog.storage.masking.policy import UNDECIDED, Span, lazy

_BODIES = {
    "plain": lazy(r"[A-Za-z0-9]*"),
    "url-safe": lazy(r"[\w-]*"),
    "padded": lazy(r"[\w-]*={0,2}"),
    "base64": lazy(r"[A-Za-z0-9+/]*={0,2}"),
    "dotted": lazy(r"[\w-]*(?:\.[\w-]+){0,4}"),
    "path": lazy(r"[\w-]*(?:/[\w-]*){0,4}"),
    "two-part": lazy(r"\d*(?::[\w-]*)?"),
}
# What may come before a prefix: no word, unless it ends an escape. A lone "-" starts a line of a diff.
_BOUNDARY = lazy(r"(?<![\w-])|(?<=\\[nrt])|(?<=%[23][0-9A-F])|(?<=\\u[0-9a-fA-F]{4})|(?<=-)(?<![\w-]-)")
_MADE_OF_WORDS = lazy(r"(?:(?:[a-z]{0,15}|[A-Z]{0,15})\d{0,4}(?:[_./-]|\Z)){1,40}+\Z")
_EXAMPLE = lazy(r"x{8}|X{8}|(?i:your[_-])")

_BEGIN = lazy(r"----[- ]BEGIN [A-Z0-9 ]{0,24}PRIVATE KEY(?: BLOCK)?[- ]----")
# Between two lines of a key there may be escapes, string syntax, comment marks or a listing's line numbers.
_GAP = r"(?:[\s\"',>#|\N{RIGHTWARDS ARROW}]|\\{1,4}[nr\"]|\+(?=\s)|\d{1,6}[\t:|\N{RIGHTWARDS ARROW}]){0,64}+"
_BASE64 = r"(?:[A-Za-z0-9+/=]|\\/)"
_HEADER = r"(?:Proc-Type|DEK-Info|Version|Comment): [^\n\\]{0,100}+"
_LINES = lazy(rf"(?:{_GAP}{_HEADER}){{0,4}}+(?:{_GAP}{_BASE64}{{16,}}+)++")
_END = lazy(rf"(?:{_GAP}{_BASE64}{{1,15}}+){{0,2}}+{_GAP}----[- ]END [A-Z0-9 ]{{0,48}}----+")
_CUT_LINE = lazy(rf"(?:\r?\n|\\{{1,4}}n){_BASE64}{{1,15}}+(?![^\r\n\\\".])")
# As long as the rest of the text looks like this, more of the key may follow.
_MAY_GO_ON = lazy(
    rf"(?:{_GAP}{_HEADER}){{0,4}}+(?:{_GAP}{_BASE64}{{1,15}}+){{0,2}}+{_GAP}(?:\S{{0,16}}|-{{4,5}}[A-Z0-9 -]{{0,60}})\Z"
)

_PGP = lazy(r"-----(BEGIN|END) PGP (?:SIGNED )?(?:MESSAGE|SIGNATURE)-----")

_ARGUMENTS = r"[^\n|;&]{0,200}?"
_OPENING = rf"(?P<quote>{QUOTE})?"
_LATER_ARGUMENT = r"[^\s,()]{1,120},\s{0,24}"
_SECOND = rf"{_LATER_ARGUMENT}(?P<quote>{QUOTE})"
_THIRD = _LATER_ARGUMENT + _SECOND
_AFTER_USER = (
    rf"(?: (?:for|to) [^\n:]{{1,40}}?)?(?::| is:?| are:?| with| as) (?:{QUOTE})?[\w.@+-]{{2,64}}(?::| ?/ ?){_OPENING}"
)

# A cue in lower case, what follows it up to a password, and how sure that is. Case matters: to mysql, -P is the port.
_PLACES: tuple[tuple[str, str, Binding], ...] = (
    (r"mysql", rf"{_ARGUMENTS} -p{_OPENING}", "setting"),
    (r"curl", rf"(?s:.{{0,200}}?) (?:-u ?|--user[ =])(?:{QUOTE})?[^\s:]{{0,64}}:{_OPENING}", "setting"),
    (r"sshpass", rf" -p ?{_OPENING}", "setting"),
    (r"docker login", rf"{_ARGUMENTS} -p {_OPENING}", "setting"),
    (r"redis-cli", rf"{_ARGUMENTS} -a {_OPENING}", "setting"),
    (r"sqlcmd", rf"{_ARGUMENTS} -P ?{_OPENING}", "setting"),
    (r"sqlplus", rf"(?: -\w){{0,4}} \w{{1,32}}/{_OPENING}", "adjacent"),
    (r"ldapsearch", rf"{_ARGUMENTS} -w {_OPENING}", "setting"),
    (r"htpasswd", rf" -[a-zA-Z]{{0,4}}b[a-zA-Z]{{0,4}}(?: \S{{1,100}}){{2}} {_OPENING}", "adjacent"),
    (r" -u ", rf"\S{{1,64}}(?: -[pP] |%){_OPENING}", "remote"),
    (r"identified (?:with \w{1,32} )?by", rf" (?P<quote>{QUOTE})", "adjacent"),
    (r"auth=\(|httpbasicauth\(", _SECOND, "setting"),
    (r"getconnection\(|clientsecretcredential\(", _THIRD, "adjacent"),
    (r"(?:login|auth|credentials?)\(", _SECOND, "adjacent"),
    (r"login|credentials|creds|(?:/ ?|and )pass(?:word)?", _AFTER_USER, "remote"),
)
_PLACEHOLDERS = ("password", "passwd", "pass", "pwd", "secret", "token")
_IN_QUERY = {"sig": "signed-url", "appid": "api-key"}  # Of an Azure shared access URL, and of OpenWeather.

CUE = lazy("|".join((*(cue for cue, _, _ in _PLACES), rf"[?&](?:{'|'.join(_IN_QUERY)})=", "://")))
_LEAD_INS = [(lazy(cue), lazy(then), binding) for cue, then, binding in _PLACES]
_USER = lazy(r"[^\s:/\"'\\\[]{0,128}:")
_IN_URL = lazy(r"(?!\d{1,5}[/?#,)])([^@]+(?:@(?>[^@.:?=]*+(?=@)|[^@/?]*))*)@[\w\[$]")
_QUERY_VALUE = lazy(r"[\w%+/=-]{0,256}")


class KeyFormat(NamedTuple):
    """The form of one kind of key or token that its issuer marks with a prefix."""

    kind: str
    prefixes: str
    least: int  # Characters after the prefix.
    body: str = "url-safe"
    shape: str = ""  # For prefixes that say too little alone.


def _encoded_opening(algorithm: str) -> str:
    """How a PEM private key begins in base64, as in a kubeconfig. A certificate begins otherwise."""
    line = f"-----BEGIN {algorithm}PRIVATE KEY".encode()
    return base64.b64encode(line[: len(line) // 3 * 3]).decode()


KEY_FORMATS = (
    KeyFormat("deedlog-token", "dltk_", 64),
    KeyFormat("anthropic-key", "sk-ant-", 20),
    KeyFormat("openrouter-key", "sk-or-", 32),
    KeyFormat("openai-key", "sk-", 20),
    KeyFormat("aws-key", "AKIA ASIA", 16, "plain", r"[A-Z0-9]{16}"),
    KeyFormat("github-token", "ghp_ gho_ ghu_ ghs_ ghr_ github_pat_", 20),
    KeyFormat("gitlab-token", "glpat- glrt- gldt- glptt- glcbt-", 20, "dotted"),
    KeyFormat("slack-token", "xoxb- xoxp- xoxa- xoxs- xoxr- xoxc- xoxe- xapp-", 16),
    KeyFormat("slack-webhook", "hooks.slack.com/services/", 24, "path"),
    KeyFormat("discord-webhook", "discord.com/api/webhooks/", 40, "path"),
    KeyFormat("telegram-token", "telegram.org/bot", 6, "two-part", r"\d{6,}:[\w-]{30,}"),
    KeyFormat("stripe-key", "sk_live_ sk_test_ rk_live_ rk_test_", 16),
    KeyFormat("webhook-secret", "whsec_", 24, "padded"),
    KeyFormat("google-key", "AIza", 30, "url-safe", r".{30,40}"),
    KeyFormat("google-token", "ya29.", 30, "dotted"),
    KeyFormat("google-secret", "GOCSPX-", 20),
    KeyFormat("huggingface-token", "hf_", 30, "plain"),
    KeyFormat("npm-token", "npm_", 30, "plain"),
    KeyFormat("pypi-token", "pypi-", 40),
    KeyFormat("sendgrid-key", "SG.", 40, "dotted", r"[\w-]{16,}\.[\w-]{16,}.*"),
    KeyFormat("twilio-key", "SK", 32, "plain", r"[0-9a-f]{32}"),
    KeyFormat("groq-key", "gsk_", 40, "plain"),
    KeyFormat("xai-key", "xai-", 40, "plain"),
    KeyFormat("perplexity-key", "pplx-", 40, "plain"),
    KeyFormat("replicate-token", "r8_", 30, "plain"),
    KeyFormat("nvidia-key", "nvapi-", 40),
    KeyFormat("langsmith-key", "lsv2_", 32),
    KeyFormat("pinecone-key", "pcsk_", 40),
    KeyFormat("tavily-key", "tvly-", 24),
    KeyFormat("digitalocean-token", "dop_v1_ doo_v1_ dor_v1_", 40, "plain"),
    KeyFormat("docker-token", "dckr_pat_", 20),
    KeyFormat("shopify-token", "shpat_ shpss_ shpca_ shppa_", 32, "plain"),
    KeyFormat("square-token", "sq0atp- sq0csp-", 20),
    KeyFormat("databricks-token", "dapi", 32, "plain", r"[0-9a-f]{32}"),
    KeyFormat("atlassian-token", "ATATT3x", 40, "padded"),
    KeyFormat("linear-key", "lin_api_", 32, "plain"),
    KeyFormat("notion-token", "ntn_", 40, "plain"),
    KeyFormat("postman-key", "PMAK-", 40),
    KeyFormat("grafana-token", "glsa_", 32),
    KeyFormat("supabase-key", "sbp_ sb_secret_", 24),
    KeyFormat("tailscale-key", "tskey-", 24),
    KeyFormat("vault-token", "hvs. hvb.", 24),
    KeyFormat("notion-token", "secret_", 43, "plain", r".{43}"),
    KeyFormat("hubspot-token", "pat-na1- pat-na2- pat-eu1-", 36),
    KeyFormat("airtable-token", "pat", 14, "dotted", r"[A-Za-z0-9]{14}\.[0-9a-f]{64}"),
    KeyFormat("resend-key", "re_", 33, "url-safe", r"[A-Za-z0-9]{8}_[A-Za-z0-9]{24}"),
    KeyFormat("mailgun-key", "key-", 32, "plain", r"[0-9a-f]{32}"),
    KeyFormat("brevo-key", "xkeysib-", 64),
    KeyFormat("elevenlabs-key", "sk_", 48, "plain", r"[0-9a-f]{48}"),
    KeyFormat("jina-key", "jina_", 60),
    KeyFormat("doppler-token", "dp.st. dp.pt. dp.ct. dp.sa.", 40, "dotted"),
    KeyFormat("sentry-token", "sntrys_ sntryu_", 64, "padded"),
    KeyFormat("grafana-token", "glc_", 32, "padded"),
    KeyFormat("new-relic-key", "NRAK-", 27, "plain"),
    KeyFormat("netlify-token", "nfp_", 36, "plain"),
    KeyFormat("pulumi-token", "pul-", 40, "plain"),
    KeyFormat("planetscale-token", "pscale_pw_ pscale_tkn_", 32),
    KeyFormat("rubygems-key", "rubygems_", 48, "plain"),
    KeyFormat("sonar-token", "squ_ sqp_ sqa_", 40, "plain"),
    KeyFormat("circleci-token", "CCIPAT_", 40),
    KeyFormat("figma-token", "figd_", 38),
    KeyFormat("private-key", " ".join(map(_encoded_opening, ("", "RSA ", "EC ", "OPENSSH "))), 40, "base64"),
    KeyFormat("private-key", "AGE-SECRET-KEY-", 40, "plain"),
    KeyFormat("private-key", "xprv yprv zprv", 107, "plain"),
    KeyFormat("private-key", "suiprivkey1 nsec1", 58, "plain"),
    KeyFormat("jwt", "eyJ", 24, "dotted", r"[\w-]{8,}\.[\w-]{2,}\.[\w.-]{6,}"),
)

BY_PREFIX = {prefix: key_format for key_format in KEY_FORMATS for prefix in key_format.prefixes.split()}

_PREFIX = lazy("|".join(map(re.escape, sorted(BY_PREFIX, key=len, reverse=True))))


def find_prefixed(text: str) -> Iterator[Span]:
    """Find keys and tokens by their issuer's prefix."""
    for found in _PREFIX().finditer(text):
        start, after = found.span()
        if not _BOUNDARY().match(text, start) or (found[0].isalnum() and text[start - 1 : start] in ("+", "/")):
            continue  # Inside a word, or inside base64.
        key_format = BY_PREFIX[found[0]]
        rest = _BODIES[key_format.body]().match(text, after)
        body = rest[0] if rest else ""
        end = after + len(body)
        if end == len(text) or (key_format.body == "dotted" and text[end : end + 2] == "."):
            yield Span(start, len(text), UNDECIDED)
        if len(body) >= key_format.least and _is_key(key_format, body):
            yield Span(start, end, key_format.kind)


def _is_key(key_format: KeyFormat, body: str) -> bool:
    if _EXAMPLE().search(body[:64]):
        return False
    return bool(re.fullmatch(key_format.shape, body)) if key_format.shape else not _MADE_OF_WORDS().match(body)


def find_private_keys(text: str) -> Iterator[Span]:
    """Find private keys between BEGIN and END lines."""
    if "PRIVATE KEY" not in text:
        return
    for begin in _BEGIN().finditer(text):
        lines = _LINES().match(text, begin.end())
        position = (lines or begin).end()
        end = _END().match(text, position)
        if not end and _MAY_GO_ON().match(text, position):
            yield Span(begin.start(), len(text), UNDECIDED)
        if lines:
            yield Span(begin.start(), (end or _CUT_LINE().match(text, position) or lines).end(), "private-key")


def pgp_messages(text: str) -> list[tuple[int, int]]:
    """The start and end of each PGP message or signature. Masking leaves those whole."""
    found, start = [], None
    for line in _PGP().finditer(text):
        if line[1] == "BEGIN":
            start = line.start() if start is None else start
        elif start is not None:
            found.append((start, line.end()))
            start = None
    return found


def find_by_position(text: str, low: str, reader: ValueReader) -> Iterator[Span]:
    """Find secrets by their place: in a command line, a call or a URL, or after a user's name."""
    for word in CUE().finditer(low):
        if word[0] == "://":
            yield from _in_url(text, word.end())
        elif word[0].endswith("="):
            yield from _in_query(text, word.end(), _IN_QUERY[word[0][1:-1]])
        else:
            then, binding = next((then, binding) for cue, then, binding in _LEAD_INS if cue().fullmatch(word[0]))
            if lead := then().match(text, word.end()):
                yield from reader.value(SecretName("password"), binding, lead.end(), lead.span("quote"))


def _in_url(text: str, position: int) -> Iterator[Span]:
    if user := _USER().match(text, position):
        start, run = user.end(), bare_run(text, user.end())
        if start + len(run) == len(text):
            yield Span(start, len(text), UNDECIDED)
        found = _IN_URL().match(run)
        if found and not lookalikes.is_placeholder(found[1]) and found[1].lower() not in _PLACEHOLDERS:
            yield Span(start, start + len(found[1]), "password")


def _in_query(text: str, start: int, kind: str) -> Iterator[Span]:
    if found := _QUERY_VALUE().match(text, start):
        if found.end() == len(text):
            yield Span(start, len(text), UNDECIDED)
        if lookalikes.is_random(found[0], 32) and not lookalikes.is_uuid_or_commit(found[0]):
            yield Span(start, found.end(), kind)
