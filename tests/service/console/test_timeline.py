from datetime import UTC, datetime

from tests.support.service import on_both_stores
from tests.support.world import ask, said, time_out


def pay(mem, refund, order, conversation="c", run=None):
    run = mem.run(run or f"run-{order}", conversation=conversation)
    mem.approve(ask(run, refund, cents=order * 100, order=order), by="lee")
    run.call(refund, order=order, cents=order * 100)
    return run


def head_of(page):
    return page.html.partition("<thead>")[2].partition("</thead>")[0]


@on_both_stores
def test_an_offset_shows_the_refunds_that_were_paid_by_then_however_many_runs_follow(mem, refund, look):
    mem.conversation("c", user="ann").append(said("Refund them all"))
    offsets = [pay(mem, refund, order) and mem.head for order in range(1, 26)]
    early, now = head_of(look(f"/conversations/c?at={offsets[1]}")), head_of(look("/conversations/c"))
    assert (early.count("billing did refund"), "refund of 2.00 USD" in early) == (2, True)
    assert (now.count("billing did refund"), "20 earlier performed effects" in now) == (25, True)
    assert "No effect is known to have happened by then" in look("/conversations/c?at=1").text


def test_a_fork_has_the_refunds_that_were_paid_before_it_was_made(mem, refund, look):
    chat = mem.conversation("c", user="ann")
    first = chat.append(said("Refund order 1")).seq
    pay(mem, refund, 1)
    chat.fork("aside", at=first).fork("further")
    pay(mem, refund, 3, "aside")
    mem.conversation("aside").fork("last")
    pay(mem, refund, 2)
    paid = {
        name: [order for order in (1, 2, 3) if f"did refund of {order}.00" in look(f"/conversations/{name}").text]
        for name in ("aside", "further", "last")
    }
    assert paid == {"aside": [1, 3], "further": [1], "last": [1, 3]}


def test_every_event_of_a_long_run_is_reached_in_either_direction(mem, refund, look):
    run = pay(mem, refund, 1, None)
    for number in range(210):
        run.step(f"step-{number}", lambda: 1)
    for order in range(2, 6):
        pay(mem, refund, order, None, "run-1")
    page, wanted = look("/runs/run-1"), {f"/events/{each.seq}" for each in run.timeline()}
    assert head_of(page).count("approved by lee") == 5
    for direction in ("Earlier events", "Later events"):
        reached = {each["href"] for each in page.links}
        while page.has_link(direction):
            page = page.follow(direction)
            reached |= {each["href"] for each in page.links}
        assert wanted <= reached
    assert "refund of 1.00 USD (order: 1, cents: 100) by lee" in look("/runs/run-1?at=20").text


def test_an_old_run_is_not_buried_by_its_conversation_and_says_that_this_goes_on(mem, billing, look):
    chat = mem.conversation("c")
    chat.append(said("Cancel"))
    time_out(mem.run("r", conversation="c"), billing.refund(), billing, "after")
    chat.extend([said(f"later {number}") for number in range(300)])
    page = look("/runs/r")
    assert "attempt unknown" in page.text and "may or may not have happened" in page.text
    assert "later 25" in page.follow("The conversation goes on").text


def test_each_card_has_its_own_time_and_an_import_its_original_one(mem, clock, look):
    chat = mem.conversation("c")
    chat.append(said("imported"), time=datetime(2019, 5, 4, 3, 2, 1, tzinfo=UTC))
    mem.run("r", conversation="c").step("first", lambda: 1)
    clock.advance(hours=3)
    chat.append(said("live"))
    for address in ("/runs/r", "/conversations/c", "/conversations/c/messages"):
        text = look(address).text
        assert "user 2019-05-04 03:02:01 UTC" in text.replace("user2", "user 2") and "2026-03-01 12:00:00" in text
    assert "step completed2026-03-01 09:00:00" in look("/runs/r").text


def test_what_was_erased_or_abandoned_leaves_a_sign(mem, clock, look):
    chat = mem.conversation("c", user="ann")
    chat.append(said("one"))
    secret = chat.append(said("marzipan")).seq
    context = chat.context(1000).seq
    reply = chat.stream("r")
    reply.write("As I was say"), reply.flush()
    mem.forget(seq=secret)
    clock.advance(hours=1)
    timeline, reading = look("/conversations/c").text, look("/conversations/c/messages").text
    assert all(words in timeline for words in ("message erased", "context erased", "reply, abandoned", "As I was"))
    assert all(words in reading for words in ("An erased message", "abandoned", "As I was"))
    turns = look("/conversations/c/contexts").text
    assert "Turn 1" in turns and "erased" in turns and "No turn" not in turns
    assert look(f"/conversations/c/contexts/{context}").status == 410
    mem.forget(conversation="c")
    assert "has been erased" in look("/conversations/c").text
