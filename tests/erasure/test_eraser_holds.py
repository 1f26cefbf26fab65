import pytest

import deedlog
from deedlog.erasure.eraser import Eraser
from tests.support.processes import command
from tests.support.world import said


@pytest.fixture
def held(mem):
    mem.conversation("parent", user="kim").append(said("okapi"))
    mem.conversation("parent").fork("case").append(said("tapir"))
    later = mem.conversation("parent").append(said("after the fork")).seq
    mem.hold("case", by="counsel", reason="claim 7")
    return later


@pytest.mark.parametrize("scope", [{"user": "kim"}, {"conversation": "case"}, {"conversation": "parent"}, {"seq": 1}])
def test_what_a_hold_keeps_is_forgotten_only_when_told_to_override_it(mem, held, scope):
    head = mem.head
    for dry_run in (True, False):
        with pytest.raises(deedlog.UnderHold, match=r"'case', placed by 'counsel'.*claim 7") as refusal:
            mem.forget(**scope, dry_run=dry_run)
    assert (refusal.value.conversations, mem.head) == (["case"], head)
    assert mem.forget(**scope, override_hold=True).events


def test_what_no_hold_keeps_is_forgotten_as_ever(mem, held):
    assert mem.forget(seq=held).events == 1
    mem.lift_hold("case", by="counsel")
    assert mem.forget(user="kim").complete


def test_a_hold_that_is_placed_at_the_last_moment_counts(mem, monkeypatch):
    mem.conversation("case").append(said("okapi"))
    request = Eraser.request
    monkeypatch.setattr(Eraser, "request", lambda *a, **k: (mem.hold("case", by="counsel"), request(*a, **k))[1])
    with pytest.raises(deedlog.UnderHold):
        mem.forget(conversation="case")


@pytest.mark.slow
def test_the_command_names_the_hold(mem, store, held):
    forget = ("forget", "--user", "kim", "--yes", "--store", store)
    assert "--override-hold" in command(*forget, status=1).stderr
    command(*forget, "--override-hold")
    assert mem.conversations() == []
