import socket
import time
from contextlib import closing
from itertools import count, islice
from types import SimpleNamespace

import pytest

import deedlog
from deedlog.service import feeds
from deedlog.service.tokens import TokenStore
from tests.support.service import ServerProcess, frames, issue, on_postgres
from tests.support.world import said


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


@on_postgres
def test_a_feed_is_live_filtered_and_resumes_on_another_server(serve, store):
    one, other = serve(store), serve(store)
    with deedlog.open(store) as mem:
        ann, bob = mem.conversation("a", user="ann"), mem.conversation("b", user="bob")
        token, wanted, place, got = one.token("agent", user="ann"), [], {}, []
        for turn, server in enumerate((one, other, one)):
            wanted.append(ann.append(said("while away")).seq)
            with server.http(token).stream("GET", "/v1/feed?types=message", headers=place) as answer:
                bob.append(said("not hers"))
                wanted.append(ann.append(said(f"live\n\ndata: {turn}")).seq)
                got += islice(frames(answer), 2)
            place = {"last-event-id": got[-1]["id"]}
    assert [each["data"]["seq"] for each in got] == wanted
    assert got[-1]["data"]["body"]["message"] == said("live\n\ndata: 2")


def test_an_id_or_an_epoch_from_another_history_is_refused(served):
    http, client = served.http(served.admin), served.client(served.admin)
    for place_id in ("1-1-0000000000000000", "1-999-00", "2-1-", "x", "-1-", "1-" + "9" * 30 + "-0"):
        answer = http.get("/v1/feed", headers={"last-event-id": place_id})
        assert (answer.status_code, answer.json()["title"]) == (400, "InvalidCursor"), place_id
    client.conversation("c").append(said("x"))
    with closing(client.subscribe(after=1, epoch=1)) as events:
        assert next(events).seq == 2
    for after, epoch in ((1, 2), (3, 1)):
        with pytest.raises(deedlog.InvalidCursor):
            next(client.subscribe(after=after, epoch=epoch))


def test_a_feed_ends_when_its_token_is_revoked(served, mem):
    with served.http(served.token("auditor", name="fired")).stream("GET", f"/v1/feed?after={mem.head}") as answer:
        TokenStore(mem._runtime.reader).revoke(mem._runtime.writer, "fired", "boss")
        mem.conversation("c").append(said("not for them"))
        assert [(each["event"], each["data"]["status"]) for each in frames(answer)] == [("problem", 401)]


def test_nothing_is_sent_that_was_written_after_a_revocation_between_a_check_and_a_read(served, mem, monkeypatch):
    poll, polls = feeds.EventSource.poll, count(1)

    def poll_late(source):
        if next(polls) == 2:
            TokenStore(mem._runtime.reader).revoke(mem._runtime.writer, "fired", "boss")
            mem.conversation("c").append(said("not for them"))
        return poll(source)

    monkeypatch.setattr(feeds.EventSource, "poll", poll_late)
    with served.http(served.token("auditor", name="fired")).stream("GET", "/v1/feed?types=message") as answer:
        assert [each.get("event") for each in frames(answer)] == ["problem"]


def test_a_guest_who_is_removed_between_a_check_and_a_read_gets_no_later_chunk(served, monkeypatch):
    ann, cy = (served.client(served.token("agent", user=name)).conversation("c") for name in ("ann", "cy"))
    ann.append(said("hi")), ann.share("cy")
    writer, standing, looks = ann.stream("r"), feeds.subscriptions.read_reply, count(1)

    def standing_late(*given):
        if next(looks) == 1:
            ann.unshare("cy")
            writer.write("Not for them.\n")
            writer.flush()
        return standing(*given)

    monkeypatch.setattr(
        feeds, "subscriptions", SimpleNamespace(**vars(feeds.subscriptions) | {"read_reply": standing_late})
    )
    with pytest.raises(deedlog.NotFound):
        next(cy.follow("r"))


def test_a_reader_that_takes_nothing_holds_one_page_and_no_writer_and_is_dropped(serve, tmp_path, monkeypatch):
    served, read = serve(tmp_path / "desk", stall_s=0.5, most_feeds_per_token=1), []
    poll, tenant = feeds.EventSource.poll, served.server.tenants.get("default")
    monkeypatch.setattr(feeds.EventSource, "poll", lambda self: (found := poll(self), read.append(len(found.data)))[0])
    tenant.mem.conversation("c").extend([said("word " * 4000)] * 2000)
    with socket.socket() as line:
        line.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
        line.connect(("127.0.0.1", int(served.url.rpartition(":")[2])))
        line.sendall(f"GET /v1/feed HTTP/1.1\r\nhost: x\r\nauthorization: Bearer {served.admin}\r\n\r\n".encode())
        until(lambda: read)
        served.client(served.admin).conversation("c").append(said("not held up"))
        until(lambda: not tenant.active_requests)
        assert not any(tenant.feeds.values())  # At once, and not when the collector gets to it.
    assert sum(read) < 15_000_000  # Of 40 MB; the kernel's buffers take some.
    http = served.http(served.admin)
    with http.stream("GET", f"/v1/feed?after={tenant.mem.head}") as first:
        lines = first.iter_lines()
        assert next(lines) == "retry: 1000"
        assert http.get("/v1/feed").status_code == 429
        lines.close()


@pytest.mark.slow
def test_a_reply_and_the_feed_are_followed_across_a_kill_and_a_clean_stop(store, tmp_path):
    token = issue(store, "admin")
    with ServerProcess(store, tmp_path / "log") as server:
        client = server.client(token)
        writer = (chat := client.conversation("c")).stream("r")
        chunks, events, got, seqs = chat.follow("r"), client.subscribe(), [], []
        for text, stop in (
            ("One.\n", server.kill),
            ("Two.\n", lambda: (server.process.terminate(), server.process.wait())),
        ):
            writer.write(text)
            writer.flush()
            got.append(next(chunks).text)
            seqs.append(next(events).seq)
            stop()
            server.start()
        writer.write("Three.")
        head = writer.finish().seq + 1
        assert [*got, *(each.text for each in chunks)] == ["One.\n", "Two.\n", "Three."]
        assert [*seqs, *(each.seq for each in islice(events, head - 2))] == list(range(1, head + 1))
        events.close()
