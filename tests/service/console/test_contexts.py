from tests.service.console.test_reading import CALL, FAILED, IMAGE, PIXEL, numbers
from tests.support.world import said


def test_a_context_shows_what_was_left_out_and_why(mem, look):
    chat = mem.conversation("c")
    seqs = [chat.append(said(f"line {number}.")).seq for number in range(45)]
    chat.summarize("They counted.", last=seqs[4])
    context = chat.context(13, count_tokens=lambda _: 1)
    page = look(f"/conversations/c/contexts/{context.seq}")
    assert "given 13 messages" in page.text and "Left out: 33." in page.text
    assert f"It replaced the messages from #{seqs[0]} to #{seqs[4]}" in page.text
    sent, _, left_out = page.text.rpartition("Left out ")
    assert ("line 33." in sent, "line 32." in sent, left_out.count("took 13 of the 13 tokens")) == (True, False, 25)
    earlier = page.follow("Earlier")
    assert (earlier.text.count("A summary replaced it"), set(numbers(page) + numbers(earlier))) == (5, set(range(45)))


def test_a_context_shows_images_thinking_and_failures_as_they_were_sent(mem, look):
    thinking = {"type": "thinking", "thinking": "Which order?", "signature": "c2ln"}
    chat = mem.conversation("c")
    chat.extend([{"role": "user", "content": [IMAGE]}, CALL | {"content": [thinking, *CALL["content"]]}, FAILED])
    page = look(f"/conversations/c/contexts/{chat.context(10_000).seq}")
    assert f'<img src="data:image/png;base64,{PIXEL}"' in page.html
    for words in (
        "Thinking Which order?",
        "Result of find_order failed",
        '"is_error": true',
        "No message was left out",
    ):
        assert words in page.text
