"""Repeated, each of these would make a careless rule read the rest of the text again and again."""

from tests.storage.masking.examples import armoured

_BEGIN = armoured("PRIVATE KEY").partition("\n")[0]

UNITS = [
    "a", " ", "\\", '"', "sk-", "eyJ.", " eyJa", "password", "password=", 'password="', "pwd=a(", "password is ",
    "token for a ", "password=Ab3dEf9h ", "://a:", "://a:@", "curl ", "mysql ", "&sig=", "[secret:a]", "key=aB",
    "pw it's a", "cookie; a=", "login(a,", "login for ", " -u ", "pat",
    "4242 ", "4242424242424242,", "cvv ", "password: Ab\n",
    _BEGIN, _BEGIN + "\n" + "A" * 20, "-----BEGIN PGP MESSAGE-----",
]  # fmt: skip


def worst_case(unit: str, length: int) -> str:
    return "password: " + unit * (length // len(unit)) + " @"
