import pytest

import deedlog
from deedlog.service import operations, requests
from tests.support.service import frames
from tests.support.world import said

REPLY = "/v1/conversations/c/replies/r"


def test_a_secret_or_an_emoji_that_is_split_over_requests_and_servers_is_whole_again(serve, store, place):
    servers = [serve(store), serve(store)]
    secret, writers = "ghp_" + "Zq8xT3vLw9" * 4, [each.client(servers[0].admin)._transport for each in servers]
    at = writers[0].call(operations.START_REPLY, "c", "r", body=requests.StartReply())
    for number, text in enumerate(["Use ", secret[:15], secret[15:], " now \ud83d", "\ude00 and go."]):
        body = requests.AddText(position=at.position, text=text)
        at, again = (writers[(number + turn) % 2].call(operations.ADD_TEXT, "c", "r", body=body) for turn in (0, 1))
        assert at == again
    http = servers[1].http(servers[0].admin)
    ends = [http.post(f"{REPLY}/finish", json={"position": at.position}).json() for _ in range(2)]
    assert ends[0] == ends[1]
    (message,) = servers[0].client(servers[0].admin).conversation("c").messages()
    assert message["content"].endswith("[secret:github-token] now \U0001f600 and go.")
    assert place.files_holding(secret[8:15]) == []


def test_a_resumed_reply_fences_its_earlier_writer_off(served):
    chat = served.client(served.admin).conversation("c", user="ann")
    (first := chat.stream("r")).write("One. ")
    first.flush()
    with chat.stream("r") as second:
        assert second.text == "One. "
        first.write("Stale. ")
        with pytest.raises(deedlog.ReplyClosed):
            first.flush()
        second.write("Two.")
    assert chat.messages() == [said("One. Two.", "assistant")]
    assert chat.state().user == "ann"


def test_a_reader_resumes_after_each_chunk_and_gets_exactly_the_rest(served, mem):
    with mem.conversation("c").stream("r") as writer:
        for number in range(6):
            writer.write(f"Word {number}.\n")
            writer.flush()
    http = served.http(served.admin)

    def read(**how):
        with http.stream("GET", f"{REPLY}/feed", **how) as answer:
            return list(frames(answer))

    *chunks, end = read()
    assert (end["event"], end["data"]["status"]) == ("end", "completed")
    assert "".join(each["data"]["text"] for each in chunks) == writer.text
    for number, chunk in enumerate(chunks, 1):
        assert read(headers={"last-event-id": chunk["id"]}) == read(params={"after": number}) == [*chunks[number:], end]


def test_a_reply_that_began_before_its_conversation_is_its_users_alone(served):
    ann, bob = (served.client(served.token("agent", user=name)).conversation("c") for name in ("ann", "bob"))
    ann.stream("r")
    for act in (lambda: bob.stream("r"), lambda: list(bob.follow("r"))):
        with pytest.raises(deedlog.NotFound):
            act()
    assert (ann.reply("r").status, bob.reply("r")) == ("streaming", None)
