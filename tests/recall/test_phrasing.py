from deedlog.recall.phrasing import features, phrasing_of


def test_features_leave_out_what_a_message_is_about():
    found = features("No, the depot is in Leeds, not York. Why 3?", {"york"}, {"depot"}, {"no", "not", "in", "why"})
    assert found >= {"^ no", "<asked>", "in <name>", "not <old>", "<number> ?", "[hesitations] $"}
    assert not any(word in each for each in found for word in ("depot", "leeds", "york"))


def test_a_correction_outweighs_a_follow_up_and_its_reply_counts_apart():
    correction = phrasing_of("It's Leeds now, not York", "Updated to Leeds instead.", {"york"}, ())
    follow_up = phrasing_of("What else is there to see in York?", "Try the walls.", {"york"}, ())
    assert correction.changes > 0 > follow_up.changes and correction.is_acknowledged > follow_up.is_acknowledged
