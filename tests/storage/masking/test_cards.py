import json

import pytest

import deedlog
from deedlog.events import values
from tests.storage.masking.card_examples import cards, grouped, other_numbers, with_check_digit
from tests.storage.masking.examples import SecretMaker, shows
from tests.storage.masking.test_properties import MASKER, STREAM, streamed

CARD = with_check_digit(SecretMaker(1), "4", 16)
SPACED = grouped(CARD, " ")


def as_arguments(value):
    return json.dumps(value if isinstance(value, dict | list) else {"text": value}, ensure_ascii=False)


@pytest.mark.parametrize("carry", [lambda value: value, as_arguments])
def test_numbers_and_codes_are_masked(carry):
    missed = {}
    for case in (case for seed in range(8) for case in cards(seed)):
        given = carry(case.value)
        masked, _ = MASKER.mask(given)
        if shows(case.secret, masked) or not MASKER.suspects(values.encode(given)) or MASKER.mask(masked)[1]:
            missed[case.form] = masked
        if carry is as_arguments:
            assert json.loads(masked).keys() == json.loads(given).keys()
    assert missed == {}


@pytest.mark.parametrize("carry", [lambda value: value, as_arguments])
def test_other_numbers_that_pass_the_check_are_left_alone(carry):
    given = [carry(value) for seed in range(8) for value in other_numbers(seed)]
    assert [MASKER.mask(value)[0] for value in given if MASKER.mask(value)[1]] == []


@pytest.mark.parametrize(
    "value",
    [
        "The CVV is the 3 digits on the back", "cvv: 3-4 digits", "I teach CSC 101", "Your security code is 482913",
        "my card ends in 4242", {"cvc_check": "pass", "last4": "4242", "exp_year": 2029}, {"card": {"code": 402}},
        f"my card is {CARD[:-1]}{(int(CARD[-1]) + 1) % 10}", f"4000000000000001\n{CARD}", "cvv: int = Field(ge=100)",
    ],
)  # fmt: skip
def test_what_is_no_card_is_left_alone(value):
    assert MASKER.mask(value) == (value, [])


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (f"{SPACED} 04/29 987 ok", "[secret:card-number] 04/29 [secret:card-code] ok"),
        (f"order {CARD}, card {CARD}", f"order {CARD}, card [secret:card-number]"),
        ("use " + grouped(CARD, "\N{NO-BREAK SPACE}"), "use [secret:card-number]"),
        ("card " + grouped(with_check_digit(SecretMaker(2), "6759", 19), " "), "card [secret:card-number]"),
        ({"card": float(CARD), "cvc": 987}, {"card": "[secret:card-number]", "cvc": "[secret:card-code]"}),
        (f'{{"card": {CARD}, "cvc": 987}}', '{"card": "[secret:card-number]", "cvc": "[secret:card-code]"}'),
    ],
)
def test_only_the_digits_are_replaced(given, expected):
    assert MASKER.mask(given)[0] == expected


@pytest.mark.parametrize("size", [1, 3, 7])
def test_a_stream_saves_what_masking_the_whole_would(size):
    texts = [value for value in (*(case.value for case in cards(0)), *other_numbers(0)) if isinstance(value, str)]
    for text in (*texts, *(f"{text} and then a good deal more is said, which takes a while." for text in texts)):
        assert streamed(text[at : at + size] for at in range(0, len(text), size)) == MASKER.mask(text)[0]


def test_a_stream_does_not_hold_ordinary_numbers():
    assert STREAM.feed("", "In 2026 it cost 45 euros", False)[1] == 24


def test_no_file_holds_a_card(tmp_path):
    with deedlog.open(tmp_path / "store") as mem:
        appended = mem.conversation("c").append({"role": "user", "content": f"Use {SPACED}, CVV 987"})
    assert appended.masked == ("card-code", "card-number")
    assert not any(SPACED.encode() in path.read_bytes() for path in tmp_path.rglob("*") if path.is_file())
