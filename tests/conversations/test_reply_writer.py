import time
from datetime import timedelta

import pytest

import deedlog
from tests.support.processes import FORK, die, until_killed
from tests.support.world import said

NEVER = timedelta(hours=1)


@pytest.fixture
def chat(mem):
    return mem.conversation("c", user="u")


def test_a_reader_gets_exactly_the_rest_after_any_chunk(chat):
    with chat.stream("r", flush_every=NEVER) as reply:
        for number in range(1, 26):
            reply.write(f"{number} ")
            assert reply.flush() == number
    for seen in range(26):
        follower = chat.follow("r", after=seen)
        assert [(chunk.number, chunk.text) for chunk in follower] == [(n, f"{n} ") for n in range(seen + 1, 26)]
        assert follower.state.status == "completed"
    [item] = chat.page().items
    assert (item.message, item.seq) == (said(reply.text, "assistant"), chat.reply("r").message_seq)
    pytest.raises(deedlog.InvalidInput, list, chat.follow("r", after=26))
    pytest.raises(deedlog.NotFound, list, chat.follow("other"))
    pytest.raises(deedlog.ReplyClosed, chat.stream, "r")


def test_tokens_are_batched_and_only_saved_ones_reach_readers(mem, chat):
    reply = chat.stream("r", flush_every=NEVER)
    for _ in range(1000):
        reply.write("x")
    assert (chat.reply("r").text, chat.messages(), mem.head) == ("", [], 1)
    whole = {"role": "assistant", "content": reply.text, "tool_calls": []}
    appended = reply.finish(whole)
    assert (appended.version, chat.page().items[0].seq, chat.messages()) == (1, appended.seq, [whole])
    assert chat.reply("r").chunks == 1
    pytest.raises(deedlog.ReplyClosed, reply.write, "late")


def test_a_split_emoji_rejoins_even_across_writers(chat):
    with pytest.raises(ConnectionError), chat.stream("r", flush_every=NEVER) as reply:
        for token in ("a\ud83d", "\ude00b\ud83d"):
            reply.write(token)
            reply.flush()
        raise ConnectionError
    assert [chunk.text for chunk in chat.follow("r")] == ["a", "😀b", "\ud83d"]
    assert (chat.reply("r").status, chat.reply("r").reason) == ("abandoned", "ConnectionError")
    with chat.stream("r") as reply:
        reply.write("\ude00")
    assert chat.messages() == [said("a😀b😀", "assistant")]


def test_a_writer_that_was_replaced_or_cancelled_writes_no_more(mem, chat):
    old, new = chat.stream("r", flush_every=NEVER), chat.stream("r", flush_every=NEVER)
    old.write("old")
    with pytest.raises(deedlog.ReplyClosed, match="another writer"):
        old.finish()
    new.write("kept")
    new.flush()
    for _ in range(2):
        mem.conversation("c").cancel_reply("r", "the user pressed stop")
    with pytest.raises(deedlog.ReplyClosed, match="cancelled"):
        new.finish()
    assert (chat.reply("r").text, chat.messages(), [each.id for each in mem.replies("cancelled")]) == (
        "kept",
        [],
        ["r"],
    )


def test_a_reply_past_the_limit_can_still_be_finished(chat):
    with chat.stream("r", flush_every=NEVER) as reply:
        reply.write("fine")
        pytest.raises(deedlog.LimitExceeded, reply.write, "x" * 2**24)
        pytest.raises(deedlog.InvalidInput, reply.write, None)
    assert chat.messages() == [said("fine", "assistant")]


@pytest.mark.slow
def test_a_killed_writers_reply_is_found_abandoned_and_resumed(mem, chat, clock):
    def doomed():
        reply = chat.stream("r", flush_every=NEVER)
        reply.write("saved")
        reply.flush()
        reply.write(" lost")
        die()

    until_killed(doomed)
    assert [each.status for each in mem.replies()] == ["streaming"]
    clock.advance(minutes=2)
    follower = chat.follow("r")
    assert ([chunk.text for chunk in follower], follower.state.status) == (["saved"], "abandoned")
    assert [each.id for each in mem.replies("abandoned")] == ["r"]
    with chat.stream("r") as reply:
        assert reply.text == "saved"
        reply.write(" and the rest")
    assert [(chunk.number, chunk.text) for chunk in chat.follow("r", after=1)] == [(2, " and the rest")]
    assert chat.messages() == [said("saved and the rest", "assistant")]


@pytest.mark.slow
def test_a_reader_in_another_process_follows_live(store):
    started, seen = FORK.Event(), FORK.Event()

    def write():
        with (
            deedlog.open(store) as mem,
            mem.conversation("c").stream("r", flush_every=timedelta(milliseconds=5)) as reply,
        ):
            started.set()
            for number in range(300):
                reply.write(f"{number} ")
                time.sleep(0.0005)
            assert seen.wait(60)  # The reader must get text before the reply ends.

    writer = FORK.Process(target=write)
    writer.start()
    assert started.wait(60)
    with deedlog.open(store, read_only=True) as mem:
        chunks = [(seen.set(), chunk)[1] for chunk in mem.conversation("c").follow("r")]
    writer.join()
    assert "".join(chunk.text for chunk in chunks) == "".join(f"{number} " for number in range(300))
    assert ([chunk.number for chunk in chunks], writer.exitcode) == (list(range(1, len(chunks) + 1)), 0)


def test_a_reply_keeps_its_user_and_role_even_in_a_conversation_that_has_not_begun(mem, chat):
    reply = chat.stream("r", role="user")
    reply.write("private")
    reply.flush()
    other = mem.conversation("c", user="other")
    for use in (other.reply, other.stream, other.cancel_reply, lambda id: list(other.follow(id))):
        pytest.raises(deedlog.WrongUser, use, "r")
    mem.conversation("c").stream("r").finish()
    assert (chat.messages(), chat.state().user) == ([said("private")], "u")
