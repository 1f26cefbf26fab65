"""Texts are spliced from examples and their fragments, so that rules meet and overlap."""

import json
import re

import pytest

from deedlog.events import values
from deedlog.storage.masking import named_secrets
from deedlog.storage.masking.formatted_secrets import BY_PREFIX
from deedlog.storage.masking.masker import TAIL_CHARS, Masker, StreamMasker
from deedlog.storage.masking.policy import MASK, SecretRule, Secrets
from tests.storage.masking.card_examples import cards
from tests.storage.masking.examples import HARMLESS, HEX, SecretMaker, cases, shows
from tests.storage.masking.later_examples import SECOND

MASKER = Masker(Secrets())
STREAM = StreamMasker(MASKER)
PUBLIC = re.compile("|".join(["-----BEGIN [A-Z ]+", *sorted(map(re.escape, BY_PREFIX), key=len, reverse=True)]))
JOINTS = [
    " ",
    " ",
    "\n",
    "",
    ", ",
    '"',
    "'",
    "\\",
    "\t",
    "=",
    ":",
    ".",
    "é",
    "中",
    "\0",
    "\ud83d",
    "[secret:x]",
    " is ",
]


def spliced(count, seed=0):
    maker = SecretMaker(seed)
    pool = [case.value for seed in range(3) for case in (*cases(seed), *cases(seed, SECOND))] + HARMLESS
    pool += (case.value for seed in range(3) for case in cards(seed) if isinstance(case.value, str))
    for _ in range(count):
        parts = []
        for text in maker.choices(pool, k=maker.randint(1, 4)):
            at = maker.randrange(len(text))
            changes = [text, text, text[:at], text[at:], text[:at] + maker.choice(JOINTS) + text[at:], text.upper()]
            parts += (maker.choice(changes), maker.choice(JOINTS))
        yield "".join(parts)


def streamed(pieces, stream=STREAM):
    saved = unsaved = ""
    for piece, final in [*((piece, False) for piece in pieces), ("", True)]:
        unsaved += piece
        text, consumed, kinds = stream.feed(saved[-TAIL_CHARS:], unsaved, final)
        assert bool(kinds) == (text != unsaved[:consumed])
        saved, unsaved = saved + text, unsaved[consumed:]
    assert not unsaved
    return saved


def test_the_prefilter_never_misses():
    for text in spliced(4000):
        if MASKER.finder.find(text)[0]:  # `mask` uses the prefilter itself, so it would prove nothing.
            assert MASKER.suspects(values.encode({"text": text})), text


@pytest.mark.parametrize("prefix", BY_PREFIX)
def test_the_prefilter_knows_every_prefix(prefix):
    for seed in range(20):
        assert MASKER.suspects(values.encode(prefix + SecretMaker(seed).run(BY_PREFIX[prefix].least)))


def test_the_prefilter_knows_every_telling_field():
    words = "password passwd passphrase passcode pass pwd pw psk pat secret token key credential credentials auth authorization bearer cookie kennwort 密码"  # noqa: E501
    told = 0
    for field in (
        f"{a}{b}{c}" for a in ("", "api", "x_", '"', "\n") for b in words.split() for c in ("", "2", "_prod")
    ):
        for key in (field, field.upper()):
            for value in (
                {key: SecretMaker(1).run(30)},
                {key: [123456]},
                {"name": key, "value": SecretMaker(1).run(30)},
            ):
                if MASKER.mask(value)[1]:
                    told += 1
                    assert MASKER.suspects(values.encode(value)), value
    assert told > 500
    assert all(named_secrets.name_of_field("api_" + word) for word in words.split())


def test_the_fields_of_a_body_raise_no_alarm():
    maker = SecretMaker(1)
    for _ in range(500):
        body = {"salt": maker.run(32, HEX), "conversation": "c-1", "key": "msg-1", "digest": maker.run(64, HEX)}
        body |= {"tokens": 5, "token": 3, "message": {"content": "The passenger is bo@h.test, see https://h.test/a"}}
        assert not MASKER.suspects(values.encode(body))


@pytest.mark.slow
def test_masking_is_idempotent_and_keeps_json_valid():
    for text in spliced(1500):
        masked, _ = MASKER.mask([text, json.dumps({"a": text, "b": 1}), {"password": text, text: text}])
        assert list(json.loads(masked[1]).values())[1] == 1, text
        assert MASKER.mask(masked) == (masked, []), text


@pytest.mark.slow
def test_no_split_saves_any_part_of_a_secret():
    maker = SecretMaker(2)
    for text in spliced(1500, 2):
        cuts = sorted(maker.sample(range(len(text) + 1), min(len(text), maker.choice([1, 5, 40, 400]))))
        saved = streamed(text[a:b] for a, b in zip([0, *cuts], [*cuts, len(text)], strict=True))
        allowed = [*PUBLIC.findall(text), MASKER.mask(text)[0]]
        leaked = {piece for piece in fours(saved) - fours("\1".join(allowed)) if piece.isascii() and piece.isalnum()}
        assert not leaked, (text, saved)


def fours(text):
    text = MASK().sub("\1", text)
    return {text[at : at + 4] for at in range(len(text))}


def test_one_character_at_a_time_leaves_only_public_beginnings():
    for case in cases(0):
        saved, whole = streamed(case.value), MASKER.mask(case.value)[0]
        before, _, after = saved.partition("[secret:")
        assert after == whole.partition("[secret:")[2]
        extra = before.removeprefix(whole.partition("[secret:")[0])
        assert any(public.startswith(extra) for public in BY_PREFIX) or re.fullmatch("[A-Z -]+", extra), saved


def test_harmless_text_comes_through_a_stream_unchanged():
    assert [streamed(text) for text in HARMLESS] == HARMLESS


@pytest.mark.parametrize(
    "text", ["chunk 1 ", "a", "Hel", "没有空格的一句话", "The key is to practise daily", "password is "]
)
def test_ordinary_text_is_not_held(text):
    assert STREAM.feed("Hel", text, False) == (text, len(text), [])


def test_a_secret_does_not_hold_up_the_rest():
    text = f"Use {SecretMaker(1).jwt()} for the call, and then tell me what it says"
    assert STREAM.feed("", text, False) == (MASKER.mask(text)[0], len(text), ["jwt"])


def test_own_rules_wait_for_the_end_of_the_line():
    stream = StreamMasker(Masker(Secrets(rules=[SecretRule("badge", r"\d{4} \d{4}")])))
    assert stream.feed("", "one\n1234 5", False) == ("one\n", 4, [])
    assert not shows("1234", streamed("one\n1234 5678 two", stream))


@pytest.mark.parametrize(
    "form",
    [
        "mysql -p§",
        "redis-cli -a §",
        "curl --user bo:§",
        "IDENTIFIED WITH plugin BY '§'",
        "HTTPBasicAuth('bo', '§')",
        "Bearer §",
        "pwd=§",
        "pasword=§",
        "passowrd=§",
        "psk=§",
        "auth=§§",
        "PAT is §§",
        "login: bo/§",
        "creds for the db are bo:§",
        "getConnection(url, user, '§')",
        "sqlcmd -P §",
        "htpasswd -b f bo §",
        "/?appid=§§§",
        *(f"{word}: §" for word in named_secrets.PASSWORD_ELSEWHERE),
    ],
)
def test_the_prefilter_knows_each_lead_in_with_no_other_cue_near(form):
    assert MASKER.mask(form.replace("§", "Hg7Tn4Rm8Ls2"))[1]
