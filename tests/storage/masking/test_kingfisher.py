import sys

import pytest

from deedlog.events.errors import MissingExtra
from deedlog.storage.masking import masker
from deedlog.storage.masking.masker import Masker
from deedlog.storage.masking.policy import Secrets
from tests.storage.masking.examples import SecretMaker


@pytest.mark.slow
def test_it_finds_what_the_built_in_rules_do_not(monkeypatch, tmp_path):
    pytest.importorskip("kingfisher_sdk")
    monkeypatch.setenv("KF_RULE_CACHE_DIR", str(tmp_path / "rules"))
    text = f"中\ud83d\0 duffel_test_{SecretMaker(1).run(43)} and postgres://bo:{SecretMaker(2).run(12)}@db.shop.io/x"
    assert Masker(Secrets()).mask(text)[1] == ["password"]
    masker = Masker(Secrets(kingfisher=True))
    masked, _ = masker.mask(text)
    assert masked == "中\ud83d\0 [secret:duffel-api-token] and postgres://bo:[secret:password]@db.shop.io/x"
    assert masker.mask(masked) == (masked, [])


def test_a_missing_extra_is_named(monkeypatch):
    masker.kingfisher_finder.cache_clear()
    monkeypatch.setitem(sys.modules, "kingfisher_sdk", None)
    with pytest.raises(MissingExtra, match="'kingfisher' extra"):
        Masker(Secrets(kingfisher=True))
