import pytest

import deedlog
from deedlog.testing import scorecard_files, verify_scorecards

pytestmark = pytest.mark.slow
CARD = {"decision": "pass", "expires_at": "2999-01-01T00:00:00Z"}


def write(folder, card=CARD, key=None):
    scorecard_files.write_scorecards(
        scorecard_files.prepare_folder(folder), {"A": card}, {"evidence/A-01.json": b"{}"}, key
    )
    return folder


def test_files_that_are_changed_missing_or_added_are_named(tmp_path):
    assert verify_scorecards(write(tmp_path)) == []
    (tmp_path / "case-A.yaml").rename(tmp_path / "case-B.yaml")
    (tmp_path / "evidence/A-01.json").write_text("[]")
    assert verify_scorecards(tmp_path) == [
        "case-A.yaml is missing.",
        "evidence/A-01.json has been changed.",
        "case-B.yaml is not part of this drill.",
    ]
    (tmp_path / "SHA256SUMS").write_text("")
    assert "SHA256SUMS is damaged." in verify_scorecards(tmp_path)


def test_a_card_on_hold_or_out_of_date_cannot_be_relied_on(tmp_path):
    write(tmp_path, {"decision": "hold", "expires_at": "2001-01-01T00:00:00Z"})
    assert verify_scorecards(tmp_path) == ["case-A.yaml says hold.", "case-A.yaml expired at 2001-01-01T00:00:00Z."]


def test_only_the_signature_catches_hashes_that_were_made_anew(tmp_path):
    public = deedlog.generate_key(tmp_path / "key")
    signed, forged = write(tmp_path / "signed", key=tmp_path / "key"), write(tmp_path / "forged", CARD | {"owner": "x"})
    assert verify_scorecards(signed, public) == verify_scorecards(forged) == []
    assert verify_scorecards(forged, public) == ["SHA256SUMS.sig is missing or damaged."]
    (signed / "SHA256SUMS.sig").rename(forged / "SHA256SUMS.sig")
    assert verify_scorecards(forged, public) == ["SHA256SUMS is not as this key signed it."]


def test_an_earlier_drill_is_not_written_over(tmp_path):
    with pytest.raises(deedlog.NotFound):
        verify_scorecards(tmp_path)
    with pytest.raises(deedlog.InvalidInput, match="earlier drill"):
        write(write(tmp_path))
