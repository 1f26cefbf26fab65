from tests.support.world import said


def test_a_bound_tokens_head_covers_all_that_it_can_read_and_nothing_else(served, mem):
    ann, cy = (served.client(served.token("agent", user=name)) for name in ("ann", "cy"))
    chat = ann.conversation("c")
    regretted = chat.append(said("one")).seq
    chat.share("cy")
    last = chat.append(said("two")).seq
    mem.forget(seq=mem.conversation("other", user="bob").append(said("three")).seq)
    assert (ann.head, cy.head) == (last, last)
    assert cy.at(cy.head).conversation("c").messages() == [said("one"), said("two")]
    mem.forget(seq=regretted)
    chat.summarize("Two", last=last, read_at=ann.head)
    assert [each.body.last for each in mem.events(types="summary.added")] == [last]


def test_a_bound_tokens_feed_names_no_event_of_another(served, mem):
    own = mem.conversation("c", user="ann").append(said("one")).seq
    mem.conversation("other", user="bob").append(said("two"))
    with served.http(served.token("auditor", user="ann")).stream("GET", "/v1/feed") as feed:
        ids = (int(line.split("-")[1]) for line in feed.iter_lines() if line.startswith("id: "))
        first, later = next(ids), mem.conversation("c").append(said("three")).seq
        assert (first, next(ids)) == (own, later)


def test_a_bound_token_is_not_shown_where_in_the_log_tokens_were_issued(served, mem):
    mem.conversation("c", user="ann").append(said("one"))
    ann = served.http(served.token("auditor", user="ann"))
    (issued,) = mem.events(user="ann", types="token")
    assert ann.get(f"/v1/events/{issued.seq}").status_code == 404
    assert [ann.get(f"/v1/{route}?types=token.*").status_code for route in ("events", "log", "feed")] == [403] * 3
    assert [each["type"] for each in ann.get("/v1/log?types=*").json()] == ["message.added"]
