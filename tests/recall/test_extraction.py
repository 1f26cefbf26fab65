import asyncio

import pytest

import deedlog
from tests.support.recall import erase, say


class Extractor:
    def __init__(self):
        self.seen, self.broken = [], False

    def __call__(self, passage):
        self.seen.append(passage.seq)
        if passage.text == "boom" and self.broken:
            return [42]
        topic, found, _ = passage.text.partition(" is ")
        return [deedlog.NewFact(passage.text, topic=topic)] if found else None


def test_proposals_are_recorded_and_never_asked_for_again(store):
    extractor = Extractor()
    with deedlog.open(store, recall=deedlog.Recall(extractor=extractor)) as mem:
        said = say(mem, "host is X", "host is Z", "hello", conversation="c")
        assert extractor.seen == [] and len(mem.extract("c")) == 2 and mem.extract("c") == []
        mem.rebuild(), mem.index(rebuild=True), mem.at(mem.head).recall("host", user="u")
        assert extractor.seen == said
    with deedlog.open(store) as mem:
        assert [(fact.text, fact.sources) for fact in mem.facts(user="u")] == [("host is Z", [said[1]])]
        assert [hit.outdated for hit in mem.recall("host X", user="u").hits if hit.seq == said[0]] == [True]
        with pytest.raises(deedlog.InvalidInput):
            mem.extract("c")


def test_a_failure_keeps_what_was_done_and_goes_on_from_there(mem):
    extractor = Extractor()
    extractor.broken = True
    *_, boom, last = say(mem, "host is X", "hello", "boom", "editor is Y", conversation="c")
    with pytest.raises(deedlog.ExtractorFailed) as failure:
        mem.extract("c", extractor=extractor)
    assert failure.value.seq == boom and len(mem.facts(user="u")) == 1
    extractor.broken, extractor.seen = False, []
    mem.extract("c", extractor=extractor)
    assert extractor.seen == [boom, last]


def test_an_old_conversation_does_not_override_a_newer_fact(mem, clock):
    say(mem, "host is X", conversation="c")
    clock.advance(days=1)
    mem.remember("host is Z", user="u", topic="host")
    mem.extract("c", extractor=Extractor())
    assert [fact.text for fact in mem.facts(user="u")] == ["host is Z"]


def test_an_erasure_beats_an_extractor_in_flight(mem, place):
    (said,) = say(mem, "host is X", conversation="c")
    with pytest.raises(deedlog.DeedlogError):
        mem.extract("c", extractor=lambda passage: erase(mem, place, said) or passage.text)
    assert mem.head == said + 1


def test_async(store):
    async def extractor(passage):
        await asyncio.sleep(0)
        return passage.text.upper()

    async def main():
        async with deedlog.aio.open(store, recall=deedlog.Recall(extractor=extractor)) as mem:
            await mem.conversation("c", user="u").append({"role": "user", "content": "kettle"})
            await mem.extract("c")
            await mem.remember("A teapot", user="u")
            return (await mem.recall("kettle", user="u")).hits[0].text, len(await mem.facts(user="u"))

    assert asyncio.run(main()) == ("KETTLE", 2)
