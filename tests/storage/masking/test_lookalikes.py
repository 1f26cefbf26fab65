import base64
import json

import pytest

from tests.storage.masking.examples import HEX, SecretMaker
from tests.storage.masking.test_masker import mask

BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
BECH32 = "qpzry9x8gf2tvdw0s3jn54khce6mua7l"


def base58(data):
    number, text = int.from_bytes(data), ""
    while number:
        number, digit = divmod(number, 58)
        text = BASE58[digit] + text
    return "1" * (len(data) - len(data.lstrip(b"\0"))) + text


def identifiers(maker):
    ethereum = "0x" + maker.run(40, HEX + "ABCDEF")
    return [
        ethereum, f"eip155:1/erc20:{ethereum}", "0x" + maker.run(64, HEX), f"0x{maker.run(64, HEX)}::usdc::USDC",
        base58(maker.randbytes(32)), *(base58(bytes([version]) + maker.randbytes(24)) for version in (0, 5, 0x41)),
        "bc1q" + maker.run(38, BECH32), "cosmos1" + maker.run(38, BECH32), "addr1" + maker.run(98, BECH32),
        "r" + maker.run(33, BASE58), "1" + maker.run(47, BASE58), "ibc/" + maker.run(64, HEX).upper(),
        base64.b32encode(b"\x30" + maker.randbytes(34)).decode(),
        base64.urlsafe_b64encode(b"\x11\0" + maker.randbytes(34)).decode(),
        "pk_live_" + maker.run(99), "pk_test_" + maker.run(24), "sb_publishable_" + maker.run(31),
        "USDC", "USDC.e", "1INCH", "1000PEPE", "PT-sUSDe-27MAR2025", "wstETH-USDC-LP",
    ]  # fmt: skip


@pytest.mark.parametrize("name", ["token", "Token", "from_token", "sellToken", "token0", "token_address", "to"])
def test_public_identifiers_stay_visible(name):
    for identifier in (each for seed in range(10) for each in identifiers(SecretMaker(seed))):
        forms = (
            {name: identifier},
            json.dumps({name: identifier}),
            f"{name}={identifier}",
            f"The {name} is {identifier}.",
        )
        assert mask(forms) == (forms, [])


def test_a_publishable_key_is_public_under_any_name():
    key = "pk_live_" + SecretMaker(1).run(24)
    assert mask([{"api_key": key}, f"STRIPE_KEY={key}", f"Authorization: Bearer {key}"])[1] == []


@pytest.mark.parametrize("name", ["private_key", "privateKey", "secret", "wallet_key", "access_token", "GITHUB_TOKEN"])
def test_the_same_shapes_are_secret_under_a_name_that_says_so(name):
    for maker in map(SecretMaker, range(10)):
        for secret in ("0x" + maker.run(64, HEX), base58(maker.randbytes(32))):
            assert secret not in str(mask([{name: secret}, f"{name}={secret}"])[0])


def test_private_keys_and_tokens_are_secret_in_a_field_called_token():
    for maker in map(SecretMaker, range(10)):
        wallet_import, solana = base58(b"\x80" + maker.randbytes(37)), base58(maker.randbytes(64))
        stellar, extended = base64.b32encode(b"\x90" + maker.randbytes(34)).decode(), "xprv" + maker.run(107, BASE58)
        for secret in (wallet_import, solana, stellar, extended, maker.run(64, HEX), maker.run(40)):
            assert secret not in str(mask({"token": secret})[0])
