from datetime import timedelta

import pytest

import deedlog
from deedlog.adapters.gateway.rules_file import read_rules
from tests.adapters.gateway.line_server import TOOLS

SCHEMAS = {each["name"]: each["inputSchema"] for each in TOOLS}
WHOLE = """\
# Für den Laden.
same_call_within = "1h"

[tools.refund]
key = "order-{order}"
record = "order-{order}"
provider = "billing"
approval_lifetime = "2d"
money = { of = "cents", currency = "USD" }
caps = [
  { limit = 10_000, of = "cents", per = "user", within = "1d" },
  { limit = 3, per = "record", then = "ask" },
]
not_performed = ["declined"]

[tools.refund.approval]
when = "cents > 5000"
approvers = 2
allowed = ["lee", "kim"]
editable = "cents"

[tools.mail]
"""


@pytest.fixture
def read(tmp_path):
    def checked(content, **given):
        (file := tmp_path / "rules.toml").write_bytes(content.encode() if isinstance(content, str) else content)
        (rules := read_rules(file, **given)).check(SCHEMAS)
        return rules

    return checked


@pytest.mark.parametrize("saved", [WHOLE, WHOLE.replace("\n", "\r\n").encode("utf-8-sig"), WHOLE.encode("utf-16")])
def test_a_table_reads_as_a_rule(read, saved):
    rules = read(saved)
    refund = rules.tools["refund"]
    rule = refund.rule_for(SCHEMAS["refund"])
    assert rule == deedlog.Rule(
        key="order-{order}",
        record="order-{order}",
        provider=rule.provider,
        approval_lifetime=timedelta(days=2),
        money=deedlog.Money("cents", "USD"),
        caps=(deedlog.Cap(10_000, "cents", "user", timedelta(days=1)), deedlog.Cap(3, per="record", then="ask")),
        approval=deedlog.Approval(when=rule.approval.when, approvers=2, allowed=["lee", "kim"], editable=["cents"]),
    )
    assert [rule.approval.when(cents=each) for each in (5000, 5001)] == [False, True]
    assert (rule.provider.name, refund.not_performed) == ("billing", ("declined",))
    assert rules.tools["mail"].rule_for({}) == deedlog.Rule()
    assert {each.same_call_within for each in (refund, rules.default)} == {timedelta(hours=1)}


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ('"billing"', "billing", 7, "not valid TOML"),
        ("[tools.mail]", '[tools.mail]\nkey = """open\n\n', 23, "not valid TOML"),
        ("[tools.mail]", "[tools.refund]", 22, "twice"),
        ("[tools.mail]", "[mail]", 22, "[tools.NAME]"),
        ("[tools.mail]", "[tools.mial]", 22, "no such tool. Did you mean 'mail'"),
        ("[tools.mail]", "[tools.mail.send]", 22, '[tools."mail.send"]'),
        ("[tools.mail]", "[tools]\nmail = true", 23, "takes a table"),
        ("[tools.mail]", '[tools.mail]\nwhen = "true"', 23, "belongs in the approval"),
        ("[tools.mail]", "[tools.mail]\napproval = 1", 23, "not a whole number"),
        ("[tools.mail]", '[tools.mail]\napproval = "yes"', 23, "undeclared reference to 'yes'"),
        ("[tools.mail]", '[tools.mail]\napproval = ""', 23, "empty"),
        ("[tools.mail]", "[tools.mail]\napproval = true\nread_only = true", 24, "no other field"),
        ("[tools.mail]", '[tools.mail]\n[[tools.mail.caps]]\nlimit = 1\n[[tools.mail.caps]]\nof = "to"', 25, "`limit`"),
        ("[tools.mail]", '[tools.mail]\ncaps = { limit = 1, per = "record" }', 23, "needs `record`"),
        ("[tools.mail]", '[tools.mail]\nundo = "unsend"', 23, "--app gives nothing"),
        ("record =", "record\u00a0=", 6, "no-break space"),
        ("record =", "recrod =", 6, "Did you mean 'record'"),
        ('key = "order-{order}"', 'key = "{ordr}"', 5, "'ordr', which is not an argument"),
        ('key = "order-{order}"', 'key = "{order"', 5, "not a format string"),
        ('key = "order-{order}"', 'key = "order"', 5, "write {order}"),
        ('key = "order-{order}"', 'key = "order-{{order}}"', 5, "write {order}"),
        ('key = "order-{order}"', "key = 7", 5, "takes text"),
        ('"2d"', "2", 8, "not an age"),
        ('"1h"', '"soon"', 2, "not an age"),
        ('{ of = "cents", c', '{ of = "cent", c', 9, "'cent'"),
        ('10_000, of = "cents"', '10_000, of = "sum"', 11, "'sum'"),
        ("limit = 3", "limit = -3", 12, "limit"),
        ("limit = 3", "limit = true", 12, "takes a number"),
        ('"ask"', '"asks"', 12, "'asks'"),
        ("cents > 5000", "cents >", 17, "Syntax error"),
        ("cents > 5000", "cent > 5000", 17, "undeclared reference to 'cent'"),
        ("cents > 5000", "has(args.cent)", 17, "'cent'"),
        ("cents > 5000", "cents == '5000'", 17, "no matching overload"),
        ("cents > 5000", "cents + 1", 17, "true or false"),
        ("cents > 5000", "open('x')", 17, "undeclared reference"),
        ("approvers = 2", 'approvers = "2"', 18, "whole number"),
        ("approvers = 2", "approvers = 3", 19, "fewer are allowed"),
        ('"kim"', "\n7", 20, "list of texts"),
        ('editable = "cents"', 'editable = "order"', 20, "cannot be editable"),
        ('editable = "cents"', 'editable = "sum"', 20, "'sum'"),
    ],
)
def test_a_broken_file_names_its_line(read, old, new, line, words):
    with pytest.raises(deedlog.InvalidInput) as error:
        read(WHOLE.replace(old, new))
    assert f"rules.toml, line {line}: " in str(error.value) and words in str(error.value)


def test_a_file_that_cannot_be_read_says_why(read, tmp_path):
    for content, words in ((WHOLE.encode("latin-1"), "line 1: This is not UTF-8"), (b" " * 2**21, "1 MiB")):
        with pytest.raises(deedlog.InvalidInput, match=words):
            read(content)
    with pytest.raises(deedlog.InvalidInput, match="No such file"):
        read_rules(tmp_path / "none.toml")


def test_a_provider_is_one_of_the_apps(read, billing):
    provider = billing.provider()
    assert read(WHOLE, providers=[provider]).tools["refund"].rule_for({}).provider is provider
    with pytest.raises(deedlog.InvalidInput, match=r"line 7.*Did you mean 'billing'"):
        read(WHOLE.replace("billing", "biling"), providers=[provider])
