"""Ways in which one user's data could reach another, beyond asking for it by name."""

import pytest

import deedlog
from deedlog.events.log_events import ConversationShared
from tests.support.world import KEY, ask, raises, said

PRIVATE = "marzipan"


def test_a_key_that_passes_to_another_user_does_not_bring_its_past_along(served, mem, billing):
    refund, anns = billing.refund(approval=True), mem.run("anns", user="ann")
    mem.approve(first := ask(anns, refund, cents=PRIVATE), by="kim")
    billing.before = raises(deedlog.NotPerformed(f"{PRIVATE} is declined"))
    with pytest.raises(deedlog.NotPerformed):
        anns.call(refund, order=1842, cents=PRIVATE)
    mem.revoke(first, by="kim", reason=PRIVATE)
    second = ask(mem.run("bobs", user="bob"), refund)
    bob, admin = served.http(served.token("admin", user="bob")), served.http(served.admin)

    for route in ("/v1/effects", f"/v1/effects/{KEY}", "/v1/runs/bobs", f"/v1/approvals/{first}"):
        assert (PRIVATE in bob.get(route).text, PRIVATE in admin.get(route).text) == (False, True), route
    assert bob.post(f"/v1/approvals/{second}/approve", json={}).is_success
    call = {"key": KEY, "tool": "refund", "provider": {"name": "billing"}, "arguments": {"order": 1842, "cents": 4800}}
    assert bob.post("/v1/runs/bobs/calls", json=call).json()["attempt"] == 2
    for answer in (
        bob.put(f"/v1/effects/{KEY}/attempts/2", json={"outcome": "unknown"}),
        bob.post(f"/v1/effects/{KEY}/settle", json={"performed": True, "reason": "Seen."}),
    ):
        assert (answer.status_code, PRIVATE in answer.text) == (200, False)


def test_naming_the_wrong_user_is_refused_as_it_is_in_process(served, mem):
    client = served.client(served.token("agent"))
    anns = client.conversation("c", user="ann")
    seq, _ = anns.append(said(PRIVATE)).seq, anns.append(said(PRIVATE))  # The second takes the quick path.
    client.run("r", conversation="c").checkpoint(PRIVATE)
    for memory in (mem, client):
        chat, run = memory.conversation("c", user="bob"), memory.run("r", user="bob")
        for act, *given in (
            (chat.messages,), (chat.state,), (chat.close,), (chat.context, 100), (chat.fork, "f"), (chat.pin, seq),
            (chat.append, said("x")), (run.last_checkpoint,),
        ):  # fmt: skip
            with pytest.raises(deedlog.WrongUser):
                act(*given)
    assert anns.messages() == [said(PRIVATE)] * 2


def test_a_misspelt_filter_is_refused_and_does_not_give_everyones_rows(served, mem):
    mem.conversation("c", user="ann").append(said(PRIVATE))
    http = served.http(served.admin)
    for route in ("/v1/events?usr=bob", "/v1/effects?usr=bob", "/v1/feed?users=bob"):
        answer = http.get(route)
        assert (answer.status_code, "is not a parameter here" in answer.json()["detail"]) == (400, True)


def test_forgetting_a_guest_takes_what_they_wrote_and_nothing_of_the_owners(served, mem, place):
    ann, guest = (served.client(served.token("agent", user=name)).conversation("c") for name in ("ann", "cy-okapi"))
    ann.append(said("one")), ann.share("cy-okapi", access="write")
    guest.append(said("an okapi"))
    with guest.stream("r") as reply:
        reply.write("another okapi")
    last = ann.append(said("two")).seq
    mem.conversation("c").summarize("all about an okapi", last=last)
    receipt = mem.forget(user="cy-okapi")
    assert (ann.messages(), place.files_holding("okapi")) == ([said("one"), said("two")], [])
    assert not any("guest" in each for each in receipt.beyond_reach)


def test_the_receipt_names_a_conversation_whose_guests_were_not_told_apart(mem):
    first = mem.conversation("c", user="ann").append(said("one")).seq
    mem._runtime.writer.append([ConversationShared(conversation="c", user="cy", access="write", by="ann")])
    named = [each for each in mem.forget(user="cy").beyond_reach if "guest" in each]
    assert len(named) == 1 and f"begins at event {first}," in named[0]


def test_guests_do_not_outlive_a_forgotten_owner(served, mem):
    ann, cy = (served.client(served.token("agent", user=name)).conversation("c") for name in ("ann", "cy"))
    ann.append(said("one")), ann.share("cy")
    assert cy.messages() == [said("one")]
    mem.forget(user="ann")
    mem.conversation("c", user="bob").append(said(PRIVATE))
    assert cy.messages() == []
