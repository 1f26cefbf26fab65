"""Model-written places for a card's number or code, and for other numbers that pass the same check."""

import json

from tests.storage.masking.examples import Case, SecretMaker

NETWORKS = [("4", 16), ("51", 16), ("55", 16), ("2221", 16), ("37", 15), ("6011", 16), ("3530", 16), ("62", 16)]


def with_check_digit(maker, beginning, length):
    digits = beginning + maker.run(length - len(beginning) - 1, "0123456789")
    total = sum(sum(map(int, str(int(digit) * (2 - at % 2)))) for at, digit in enumerate(reversed(digits)))
    return digits + str(-total % 10)


def grouped(number, gap):
    cuts = (0, 4, 10, 15) if len(number) == 15 else range(0, len(number) + 4, 4)
    return gap.join(number[start:end] for start, end in zip(cuts, cuts[1:], strict=False))  # noqa: RUF007


# § stands for the number. In a value, "#" stands for it as a JSON number.
NUMBERS = [
    "§", "It's §", "My card is §.", "Please charge § for order 1842", "For order 1842 please use §, thanks",
    "Visa: §\nExpires: 04/29", "card number: §", "Sure: §", "here you go\n§\nBo Lee", "Bo Lee,§,04/29",
    "card good until 2029 §", "我的卡号是§谢谢",
    "Meine Kreditkarte ist §", "POST /pay?card=§&x=1", "pay(card_number='§')", "| Bo | § | 04/29 |", "<pan>§</pan>",
    "I lost my wallet, can you block §?", "The booking is under Lee, § exp 04/29", "primary account number §",
    {"card_number": "§"}, {"cardNumber": "§"}, {"cc": "§"}, {"card": {"number": "§"}}, {"role": "user", "content": "§"},
    {"number": "§", "exp_month": 4}, {"payment_method": "§"}, {"cards": ["§"]}, {"name": "card number", "value": "§"},
    {"card_number": "#"}, {"card": {"number": "#"}}, {"pan": "#"}, {"number": "#", "exp_year": 2029},
]  # fmt: skip
# ¶ stands for a card's number, and § for its code.
CODES = [
    "CVV §", "cvc: §", "my CVV is §.", "the security code is §", "Security code (CVV): §", "CVV2=§&x=1", "CSC: §",
    "the three digits on the back are §", "¶ 04/29 §", "¶|04|2029|§", "card ¶, exp 04/29, code §", "pay(cvc='§')",
    "The CVC for that card is §", "<cvv>§</cvv>", "¶\n04/29\n§",
    {"cvv": "§"}, {"cvc": "#"}, {"securityCode": "§"}, {"card_cvc": "§"}, {"card": {"number": "¶", "code": "§"}},
    {"name": "cvv", "value": "§"}, {"verification_value": "§"},
]  # fmt: skip
OTHER_NUMBERS = [
    "Order § has shipped", "my order number is §", "Order #§", "order no. §", "Tracking number: §", "IMEI §", "ORD-§",
    "The order that I placed on Monday is §", "§ is my tracking number", "I paid by card for order §", "invoice §",
    "https://shop.test/orders/§", "?ref=§&x=1", "Your parcel § is late", "account number §", "transaction ID: §",
    "score 0.§", "seed = §", "x = § * 2", "serial number: §", "Orders § and § are late", "message_id=§", "sku_§",
    {"order_id": "§"}, {"orderNumber": "§"}, {"order": {"number": "§"}}, {"tracking": "§"}, {"id": "#"}, {"imei": "§"},
    {"timestamp": "#"}, {"created_us": "#"}, {"value": "#"}, {"lpn": "§"}, {"ids": ["#"]}, {"§": True},
    {"card_id": "§"}, {"order_id": "§", "card_number": "on file"}, {"payment": {"amount": "#"}}, ["#"],
]  # fmt: skip
OTHER_GROUPS = [
    "Tracking number: §", "order §", "IBAN DE89 § 00", "9400 § 12", "Your reference is §.", {"order_number": "§"},
]  # fmt: skip


def filled(form, number, card=""):
    text = json.dumps(form, ensure_ascii=False).replace('"#"', number if number.isdigit() else '"§"')
    return json.loads(text.replace("§", number).replace("¶", card))


def cards(seed):
    maker = SecretMaker(seed)
    for form in NUMBERS:
        number = grouped(with_check_digit(maker, *maker.choice(NETWORKS)), maker.choice(["", "", " ", "-"]))
        yield Case(str(form), filled(form, number), number)
    for form in CODES:
        code = maker.choice("56789") + maker.run(maker.choice([2, 3]), "56789")
        yield Case(
            str(form), filled(form, code, grouped(with_check_digit(maker, "4", 16), maker.choice(["", " "]))), code
        )


def other_numbers(seed):
    """The worst case: each is as long as a card's number, begins as one does, and passes the check."""
    maker = SecretMaker(seed)
    for form in OTHER_NUMBERS:
        yield filled(form, with_check_digit(maker, *maker.choice(NETWORKS)))
    for form in OTHER_GROUPS:
        yield filled(form, grouped(with_check_digit(maker, "4", 16), " "))
    for beginning, length in (("35", 15), ("86", 15), ("17", 13), ("17", 16), ("17", 19), ("2026", 14), ("40", 13)):
        yield f"Here it is: {with_check_digit(maker, beginning, length)}"
