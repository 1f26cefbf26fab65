import pytest

import deedlog
from deedlog.relay import Topic

URL = "kafka://127.0.0.1:9092/events"


@pytest.mark.parametrize(
    "url",
    [
        "127.0.0.1:9092",
        "kafka://127.0.0.1:9092",
        "kafka://127.0.0.1:99999/events",
        "kafka://me:hunter2@127.0.0.1:9092/events",
        "kafka://127.0.0.1/events?password=hunter2",
        "kafka://127.0.0.1/two words",
        "kafka://127.0.0.1/events.positions",
        None,
    ],
)
def test_what_is_no_topic_is_refused_without_being_shown(url):
    with pytest.raises(deedlog.InvalidInput, match="Nothing was written") as refused:
        Topic(url)
    assert "hunter2" not in str(refused.value)


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"acks": 0}, "acks .* is not known"),
        ({"timeout_ms": "soon"}, "whole number"),
        ({"security_protocol": "TLS"}, "must be one of"),
        ({"security_protocol": "SSL", "ssl_cafile": "no-such.pem"}, "does not name a file"),
        ({"security_protocol": "SASL_SSL", "sasl_mechanism": "plain"}, "USERNAME. is needed"),
        ({"sasl_plain_password": "hunter2"}, "would ignore the SASL settings"),
        (
            {"security_protocol": "SASL_PLAINTEXT", "sasl_mechanism": "GSSAPI", "ssl_password": "hunter2"},
            "ignore the SSL",
        ),
    ],
)
def test_settings_that_would_not_do_what_they_say_are_refused(settings, words):
    with pytest.raises(deedlog.InvalidInput, match=words) as refused:
        Topic(URL, **settings)
    assert "hunter2" not in str(refused.value)


def test_arguments_win_over_the_environment_and_no_secret_is_shown(monkeypatch):
    given = {"SECURITY_PROTOCOL": "ssl", "SSL_PASSWORD": "hunter2", "SSL_CHECK_HOSTNAME": "False", "TIMEOUT_MS": "5"}
    for name, value in given.items():
        monkeypatch.setenv(f"DEEDLOG_KAFKA_{name}", value)
    topic = Topic("kafka://127.0.0.1:1,[::1]:2/events", timeout_ms=7000)
    address = topic.address
    assert (address.brokers, address.timeout_s) == (["127.0.0.1:1", "[::1]:2"], 7)
    assert (address.settings["security_protocol"], address.settings["ssl_check_hostname"]) == ("SSL", False)
    assert "hunter2" not in repr(topic) + address.without_secrets("bad key hunter2")
