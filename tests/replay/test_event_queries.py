import random
from datetime import timedelta
from functools import partial

import deedlog
from tests.replay.histories import walked, write_history
from tests.support.world import said

TYPES = [None, ["approval.denied"], ["run.started", "conversation.closed"], ["message.added"]]


def compare_with_a_scan(mem, rng, queries):
    events = list(mem.events())
    for _ in range(queries):
        sample, types = rng.choice(events), rng.choice(TYPES)
        names = {name: getattr(sample.body, name, None) for name in ("user", "conversation") if rng.random() < 0.6}
        names = {name: value for name, value in names.items() if value}
        passing = [
            event
            for event in events
            if (not types or event.type in types) and all(getattr(event.body, n, None) == v for n, v in names.items())
        ]
        after = rng.randrange(len(events))
        assert list(mem.events(after=after, types=types, **names)) == [each for each in passing if each.seq > after]
        assert list(mem.events(last=3, types=types, **names)) == passing[-3:]
        since, until = (sample.time + timedelta(hours=hours) for hours in (-rng.randrange(9), rng.randrange(9)))
        wanted = [event for event in passing if since <= event.time < until]
        page_of = partial(mem.page_events, since=since, until=until, types=types, **names)
        assert walked(page_of, len(wanted) // 3 + 1, backward=rng.random() < 0.5)[0] == wanted
        assert mem.at(sample.time).head == next((e.seq - 1 for e in events if e.time > sample.time), len(events))


def test_filtered_events_are_what_a_scan_gives_wherever_the_index_has_got_to(mem, clock, monkeypatch):
    monkeypatch.setattr("deedlog.replay.event_index._STRETCHES_A_READ", 1)
    rng = random.Random(3)
    write_history(mem, clock, 4500)
    compare_with_a_scan(mem, rng, 6)
    mem.conversation("long").extend([said("not yet in the index")] * 200)
    compare_with_a_scan(mem, rng, 3)
    mem.forget(user="cy")
    compare_with_a_scan(mem, rng, 3)
    compare_with_a_scan(mem.at(2100), rng, 3)


def test_filtered_events_are_found_without_reading_the_rest(sqlite_place, clock, reads):
    with deedlog.open(sqlite_place.location, clock=clock) as mem:
        mem.conversation("crowd", user="many").extend([said("x")] * 2000)
        clock.advance(days=1)
        mem.conversation("hers", user="eve").append(said("hello"))
        mem.conversation("hers").close()
        day = {"since": clock.now, "until": clock.now + timedelta(hours=1)}
        clock.advance(days=1)
        mem.conversation("crowd").extend([said("x")] * 2000)
        mem.runs()
        for filters in ({"user": "eve"}, {"conversation": "hers"}, {"types": "conversation.closed"}):
            assert reads.of(lambda filters=filters: list(mem.events(**filters)))[-1].seq == 2002
            assert reads.events <= 2
        assert (len(reads.of(lambda: mem.page_events(**day).items)), reads.events) == (2, 256)


def test_events_are_read_whatever_has_happened_to_the_index(mem, place):
    mem.conversation("c", user="u").extend([said("x")] * 300)
    mem.runs()
    place.tamper_with_views("UPDATE rows SET state = key WHERE tab = 'events:by'")
    assert len(list(mem.events(user="u"))) == 300
    assert [each.view for each in mem.rebuild() if each.matches_live is False] == ["execution"]
