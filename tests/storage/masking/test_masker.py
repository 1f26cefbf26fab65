import base64
import copy
import json
import re
import subprocess
import sys
import zlib

import pytest

from deedlog.events import values
from deedlog.events.errors import InvalidInput
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import SecretRule, Secrets
from tests.storage.masking.blind import ordinary_tuning, tuning
from tests.storage.masking.blind.generators import drawn
from tests.storage.masking.examples import HARMLESS, SecretMaker, armoured, cases, shows
from tests.storage.masking.later_examples import SECOND, THIRD

mask = Masker(Secrets()).mask
KEY = "ghp_" + SecretMaker(1).run(36)
WORD = "hunter" + "2!"


@pytest.mark.parametrize("depth", [0, 1, 2])
def test_made_up_secrets_are_caught_also_in_json_strings(depth):
    missed = []
    for case in (case for seed in range(10) for case in cases(seed)):
        value = case.value
        for _ in range(depth):
            value = json.dumps({"input": value})
        masked, kinds = mask(value)
        for _ in range(depth):
            masked = json.loads(masked)["input"]
        if shows(case.secret, masked) or not kinds:
            missed.append(masked)
    assert missed == []


@pytest.mark.parametrize(("draw", "forms"), [(cases, SECOND), (cases, THIRD), (drawn, tuning.FORMS)])
def test_nineteen_in_twenty_of_the_other_sets_are_caught(draw, forms):
    caught = [not shows(case.secret, mask(case.value)[0]) for seed in range(10) for case in draw(seed, forms)]
    assert sum(caught) >= 0.95 * len(caught)


def test_texts_that_only_speak_of_secrets_are_left_alone():
    assert [mask(text)[0] for text in ordinary_tuning.TEXTS] == ordinary_tuning.TEXTS


def test_a_certificate_in_base64_is_no_private_key():
    text = "ca: " + base64.b64encode(armoured("CERTIFICATE", SecretMaker(1).key_lines()).encode()).decode()
    assert mask(text) == (text, [])


@pytest.mark.parametrize("half_an_emoji", ["", "\ud83d "])
@pytest.mark.parametrize("form", ["mi contraseña es §", "Пароль: §", "我的密码是§谢谢", "パスワードは§です"])
def test_passwords_in_other_scripts(form, half_an_emoji):
    form = half_an_emoji + form
    assert mask(form.replace("§", WORD))[0] == form.replace("§", "[secret:password]")


@pytest.mark.parametrize("text", HARMLESS)
def test_harmless_text_is_the_same_object(text):
    for value in (text, {"arguments": json.dumps({"input": text})}):
        assert mask(value) == (value, [])
        assert mask(value)[0] is value


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (f"OPENAI_API_KEY={KEY} ok", "OPENAI_API_KEY=[secret:github-token] ok"),
        (f"My password is {WORD}, thanks", "My password is [secret:password], thanks"),
        ("postgres://bo:p@ss/w@db:5432/x", "postgres://bo:[secret:password]@db:5432/x"),
        ("a=1;Password=kettle;Port=1", "a=1;Password=[secret:password];Port=1"),
        ("db:\n  password: kettle\n", "db:\n  password: [secret:password]\n"),
        ('{"password":  123456, "n": 1}', '{"password":  "[secret:password]", "n": 1}'),
        ('{"password": "a\\"b c1", "n": 1}', '{"password": "[secret:password]", "n": 1}'),
        (f"\ud83d\0İ {KEY}\0 password={WORD}", "\ud83d\0İ [secret:github-token]\0 password=[secret:password]"),
        ({"password": WORD, "user": "bo"}, {"password": "[secret:password]", "user": "bo"}),
        ("PASSWORD=supersecret", "PASSWORD=[secret:password]"),
        ("my password is 'correct horse battery staple'", "my password is '[secret:password]'"),
        ({"password": 123456}, {"password": "[secret:password]"}),
        ({"Authorization": ["Basic " + SecretMaker(1).basic()]}, {"Authorization": ["Basic [secret:authorization]"]}),
        ({"name": "DB_PASSWORD", "value": WORD}, {"name": "DB_PASSWORD", "value": "[secret:password]"}),
        ({KEY: 1, KEY + "a": 2}, {"[secret:github-token]": 1, "[secret:github-token] (2)": 2}),
    ],
)
def test_only_the_secret_is_replaced(given, expected):
    before = copy.deepcopy(given)
    assert mask(given)[0] == expected
    assert given == before
    assert mask(expected) == (expected, [])


def crc(secret):
    return f"{zlib.crc32(secret.encode()):08x}"


@pytest.mark.parametrize(
    ("given", "secret", "expected"),
    [
        (f"use {KEY} here", KEY, "use [secret:github-token:§] here"),
        ({"password": WORD}, WORD, {"password": "[secret:password:§]"}),
        ({"password": 123456}, "123456", {"password": "[secret:password:§]"}),
        ('{"password": 123456}', "123456", '{"password": "[secret:password:§]"}'),
        ({"Authorization": "Bearer " + KEY[4:]}, KEY[4:], {"Authorization": "Bearer [secret:authorization:§]"}),
        ({KEY: 1}, KEY, {"[secret:github-token:§]": 1}),
    ],
)
def test_a_tagged_mask_names_its_secret_and_is_known_as_a_mask(given, secret, expected):
    asked = []
    masked, _ = mask(given, lambda text: asked.append(text) or crc(text))
    assert masked == json.loads(json.dumps(expected).replace(r"\u00a7", crc(secret)))
    assert asked == [secret]
    assert values.holds_mask(masked)
    own = Masker(Secrets(rules=[SecretRule("own", crc(secret))]))
    assert mask(masked) == mask(masked, crc) == own.mask(masked) == (masked, [])


def test_kinds_are_sorted_and_distinct():
    assert mask([{"password": WORD}, KEY, (KEY,)])[1] == ["github-token", "password"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "thinking", "thinking": KEY, "signature": "abc"},
        {"type": "redacted_thinking", "data": KEY},
        {"type": "reasoning", "encrypted_content": KEY},
        {"functionCall": {"args": {"password": WORD}}, "thoughtSignature": "abc"},
        armoured("PGP MESSAGE", KEY),
    ],
)
def test_signed_and_encrypted_blocks_are_left_whole(block):
    assert mask([block, KEY])[0] == [block, "[secret:github-token]"]


def test_what_only_resembles_a_signed_block_is_masked():
    assert mask({"type": "thinking", "thinking": KEY})[1]
    assert mask({"body": KEY, "signature": "Yours, Bo"})[1]
    assert mask(armoured("PGP MESSAGE", KEY).partition("-----END")[0])[1]


def test_base64_is_not_corrupted():
    noise = base64.b64encode(SecretMaker(1).randbytes(3000)).decode()
    image = f"{noise}/AKIA{'AB12' * 4}+{noise}"
    value = [image, f"data:image/png;base64,{image}", f"see ![](data:image/png;base64,{image})"]
    assert mask(value)[0] is value
    assert Masker(Secrets(rules=[SecretRule("own", "AB12")])).mask(value[:2])[1] == []


def test_own_rules_add_to_the_built_in_ones_and_never_match_a_mask():
    rules = [SecretRule("badge", r"badge (?P<secret>\S+)"), SecretRule("word", re.compile("SECRET", re.IGNORECASE))]
    masker = Masker(Secrets(rules=rules))
    masked, kinds = masker.mask(f"badge 77 Secret {KEY}")
    assert (masked, kinds) == (
        "badge [secret:badge] [secret:word] [secret:github-token]",
        ["badge", "github-token", "word"],
    )
    assert masker.mask(masked) == (masked, [])
    assert masker.suspects(b'"badge 77"')


def test_an_own_rule_cannot_break_json():
    masked, _ = Masker(Secrets(rules=[SecretRule("own", r"e9.*2")])).mask(json.dumps({"a": "xé", "b": 123, "c": 4}))
    assert list(json.loads(masked).values()) == ["x[secret:own]", "[secret:own]", 4]


def test_off_finds_nothing():
    masker = Masker(Secrets("off"))
    assert (masker.mask(KEY), masker.suspects(KEY.encode())) == ((KEY, []), False)


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: Secrets("hide"), "'mask', 'destroy', 'refuse' or 'off'"),
        (lambda: Secrets(rules=["x"]), "list of deedlog.SecretRule"),
        (lambda: Secrets(rules=SecretRule("a", "b")), "list of deedlog.SecretRule"),
        (lambda: Secrets(kingfisher="yes"), "True or False"),
        (lambda: SecretRule("a]", "x"), "cannot be a kind"),
        (lambda: SecretRule("a", "("), "not a regular expression"),
        (lambda: SecretRule("a", re.compile(b"x")), "must be a string"),
        (lambda: SecretRule("a", "x*"), "matches empty text"),
    ],
)
def test_a_bad_policy_says_what_is_wrong(make, message):
    with pytest.raises(InvalidInput, match=message):
        make()


@pytest.mark.slow
def test_nothing_is_compiled_or_loaded_before_it_is_needed():
    code = """
import sys
from deedlog.storage.masking import formatted_secrets, masker, policy, prefilter
masker.Masker(policy.Secrets())
assert not prefilter.compiled.cache_info().currsize and not formatted_secrets._PREFIX.cache_info().currsize
assert "kingfisher_sdk" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.parametrize(
    "value",
    [
        [["Authorization", "Bearer Tr0ub4dor3xq9ZkP2mVw"]],
        ["mysql", "--password", "Tr0ub4dor3xq9ZkP2mVw"],
        ["--api-key", "Tr0ub4dor3xq9ZkP2mVw", "--verbose"],
        {"password": {"value": "Tr0ub4dor3xq9ZkP2mVw"}},
        {"passwords": ["Tr0ub4dor3xq9ZkP2mVw"]},
    ],
)
def test_a_secret_is_named_by_the_item_before_it_or_the_field_around_it(value):
    masker = Masker(Secrets())
    assert masker.suspects(values.encode(value)) and "Tr0ub4dor" not in str(masker.mask(value))


@pytest.mark.parametrize(
    "value",
    [
        ["password", "password_confirm"],
        ["username", "password", "remember_me"],
        ["--password", "--verbose"],
        ["password", "Password"],
        {"password": {"value": "", "type": "string"}},
    ],
)
def test_lists_of_names_are_left_alone(value):
    assert Masker(Secrets()).mask(value) == (value, [])
