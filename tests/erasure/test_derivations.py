import pytest

import deedlog
from deedlog.recovery.witness import ErasureSubject
from tests.support.world import said


@pytest.mark.parametrize("is_index_rebuilt", [False, True])
def test_a_summary_that_has_outlived_its_forks_origin_goes_with_the_message_it_stood_for(mem, place, is_index_rebuilt):
    seq = mem.conversation("c").append(said("okapi")).seq
    fork = mem.conversation("c").fork("f")
    subject = ErasureSubject("conversation", mem._runtime.reader.stream_id("conversation", "f").hex())
    mem._runtime.eraser.request(subject, None, None)
    fork.summarize(said("About an okapi"), last=seq)  # After the request, so it stays.
    mem.finish_erasures()
    if is_index_rebuilt:
        mem._runtime.selectors.index.discard()
    later = mem.conversation("other").append(said("tapir")).seq

    assert mem.forget(seq=later).removed == {"message.added": 1}
    assert mem.forget(seq=seq).removed == {"message.added": 1, "summary.added": 1}
    assert place.files_holding("okapi") == []


@pytest.mark.parametrize("reads_a_page", [False, True])
def test_a_summary_from_one_handles_read_is_refused_through_another(mem, reads_a_page):
    seq = mem.conversation("c").append({"role": "user", "content": "okapi"}).seq
    summary = str(mem.conversation("c").messages())
    mem.forget(seq=seq)
    last = (other := mem.conversation("c")).append({"role": "user", "content": "next"}).seq
    if reads_a_page:
        other.page(from_end=True, limit=1)
    with pytest.raises(deedlog.Erased):
        other.summarize(summary, last=last)
    other.summarize(str(other.messages()), last=last)
    assert "okapi" not in str(other.context(1000).messages)
