"""Identifiers that look random but are made to be shown: addresses on a blockchain, publishable keys, symbols."""

from deedlog.masking.spans import lazy

_BASE58 = "123456789ABCDEFGHJKLMNPQRSTUVWXYZabcdefghijkmnopqrstuvwxyz"
_B58 = "[1-9A-HJ-NP-Za-km-z]"

_PUBLISHABLE = lazy(
    r"(?:pk_(?:live|test)_|pk-lf-|sb_publishable_|phc_|pk\.eyJ|public-token-(?:live|test)-)[\w.=$-]+\Z"
    r"|AAAA(?:B3NzaC1yc2E|C3NzaC1lZDI1NTE5|E2VjZHNh)[\w+/=]+\Z"  # An SSH public key.
    r"|(?:age|npub)1[02-9ac-hj-np-z]{58}\Z|(?:xpub|ypub|zpub)\w{107}\Z"
)
_ADDRESS = lazy(
    r"(?:[\w-]{1,16}[:/]){0,4}0x[0-9a-fA-F]{40}(?:[:/]\d+)?\Z"  # Ethereum and its kin, also after a chain's name.
    r"|0x[0-9a-fA-F]{1,64}(?:::\w+){2}\Z"  # A coin on Sui or Aptos.
    r"|(?:bc|tb|bcrt|ltc|bnb|cosmos|osmo|inj|sei|celestia|terra|addr|addr_test|stake|asset|erd|[XP]-avax)1"
    r"[02-9ac-hj-np-z]{38,110}\Z|(?:bitcoincash:)?[qp][02-9ac-hj-np-z]{41}\Z"
    r"|ibc/[0-9A-F]{64}\Z|[\w.-]{2,64}\.(?:near|eth|sol)\Z"
    r"|(?:\w{1,12}[:-])?[GC][A-D][A-Z2-7]{54}\Z"  # Stellar, whose secret keys begin with S.
    r"|[EU]Q[A-D][\w-]{45}\Z"  # TON.
    rf"|(?:tz[1-3]|KT1){_B58}{{33}}\Z|solana:\w+[:/][\w:]+\Z"
)
# A secret can have these shapes too: Bitcoin, Litecoin, Dogecoin, Tron, XRP, Polkadot, Monero, Algorand, and a hash.
_LIKELY_ADDRESS = lazy(
    rf"(?:[13LMDT]{_B58}{{33}}|1{_B58}{{32}}|r{_B58}{{32,33}}|[15C-J]{_B58}{{46,47}}|[48]{_B58}{{94}}"
    r"|[A-Z2-7]{58}|0x[0-9a-fA-F]{62,64})\Z"
)
_SOLANA = lazy(rf"{_B58}{{32,44}}\Z")
_SYMBOL = lazy(
    r"(?=.*(?:USD|EUR|ETH|BTC|SOL|DAI|BNB|LP|ERC|UNI))\$?[A-Za-z0-9]{1,11}(?:[-_./:+][A-Za-z0-9]{1,11}){0,4}\Z"
    r"|\$?\d{0,7}[a-z]{0,4}[A-Z]{2,10}\d{0,4}(?:\.[a-z]{1,3})?\Z"
)


def is_publishable(value: str) -> bool:
    """A key that its issuer marks as public, whatever name it is given."""
    return bool(_PUBLISHABLE().match(value))


def is_address(value: str) -> bool:
    """Of a wallet or a contract, in a shape that no issuer gives to its tokens."""
    return bool(_ADDRESS().match(value))


def could_name_an_asset(value: str) -> bool:
    """A symbol, a transaction's hash, or an address in a shape that a private key or an API token may have too."""
    if _SOLANA().match(value) and not value.islower():
        number = 0
        for digit in value:
            number = 58 * number + _BASE58.index(digit)
        if len(value) - len(value.lstrip("1")) + (number.bit_length() + 7) // 8 == 32:
            return True
    return bool(_LIKELY_ADDRESS().match(value) or _SYMBOL().match(value))
