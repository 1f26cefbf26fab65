"""Rate limits and batch sizes, against a mock on loopback. Pauses pass on a clock that only sleeping moves."""

import json
from datetime import UTC, datetime, timedelta
from email.utils import format_datetime
from types import SimpleNamespace

import httpx
import pytest

import deedlog
from tests.support.endpoint import serving
from tests.support.recall import Model, say, seqs


class Api:
    """An embeddings API. `refuses(texts)` gives an error's status and headers, or nothing."""

    def __init__(self):
        self.now, self.requests, self.refuses = 0.0, [], lambda texts: None

    def __call__(self, request):
        texts = json.loads(request.body)["input"]
        self.requests.append((self.now, len(texts)))
        if refusal := self.refuses(texts):
            return refusal[0], {"error": {"message": "no"}}, refusal[1]
        return 200, {"data": [{"embedding": vector} for vector in Model().embed(texts)]}

    def sleep(self, seconds):
        self.now += seconds

    def settings(self, **options):
        return deedlog.Recall(embedder=deedlog.OpenAIEmbedder(self.url, "small", **options), background=False)

    @property
    def sizes(self):
        return [size for _, size in self.requests]


@pytest.fixture
def api(monkeypatch):
    api = Api()
    for module in ("pacing", "vectors"):
        monkeypatch.setattr(
            f"deedlog.recall.{module}.time", SimpleNamespace(monotonic=lambda: api.now, sleep=api.sleep)
        )
    with serving(api) as api.url:
        yield api


def write(mem, count):
    mem.conversation("c", user="u").extend({"role": "user", "content": f"text {n}"} for n in range(count))


@pytest.mark.parametrize("status", [429, 503])
def test_a_busy_endpoint_is_left_alone_by_every_caller_for_as_long_as_it_asks(api, store, status):
    api.refuses = lambda texts: "text" in texts[0] and (status, {"Retry-After": 120})
    settings = api.settings()
    with deedlog.open(store, recall=settings) as mem, deedlog.open(store, "other", recall=settings) as other:
        write(mem, 100)
        assert str(status) in mem.index().degraded and api.sizes == [3, 32]
        api.refuses, api.now = lambda texts: None, 10
        found = mem.recall("text", user="u")
        assert found.hits and str(status) in found.degraded and str(status) in other.recall("text").degraded
        assert mem.index().backlog == 100 and not mem.doctor(probe=True).ok and api.sizes == [3, 32]
        api.now = 120
        assert (mem.index().backlog, mem.doctor().ok) == (0, True)


def test_indexing_waits_its_way_through_a_limit_of_one_request_at_a_time(api):
    def refuses(texts):
        if [when for when, _ in api.requests].count(api.now) > 1:
            return 429, {"Retry-After": 20}
        return "text 40" in texts and (400, {})

    api.refuses = refuses
    with deedlog.open(":memory:", recall=api.settings()) as mem:
        write(mem, 100)
        status = mem.index()
    assert status.backlog == 1 and "400" in status.degraded
    assert {when % 20 for when, _ in api.requests} == {0}


@pytest.mark.parametrize("header", [None, "soon", "-5", "nan", "0", "Thu, 01 Jan 1970 00:00:00 GMT"])
def test_without_a_usable_header_pauses_double_and_indexing_gives_up(api, header):
    api.refuses = lambda texts: (429, {"Retry-After": header} if header else {})
    with deedlog.open(":memory:", recall=api.settings()) as mem:
        write(mem, 5)
        assert "429" in mem.index().degraded
    assert [when for when, _ in api.requests] == [0, 1, 3, 7]


def test_retry_after_may_be_a_date(api):
    date = format_datetime(datetime.now(UTC) + timedelta(seconds=50), usegmt=True)
    api.refuses = lambda texts: not api.now and (503, {"Retry-After": date})
    with deedlog.open(":memory:", recall=api.settings()) as mem:
        assert mem.index().degraded is None
    assert 20 < api.requests[1][0] <= 50


def test_a_limited_query_is_not_sent_again_and_the_outage_ends_with_the_next(api, store):
    with deedlog.open(store, recall=api.settings()) as mem:
        (car,) = say(mem, "my automobile")
        mem.index()
        api.requests, api.refuses = [], lambda texts: not api.now and (429, {"Retry-After": 5})
        assert all("429" in mem.recall("car", user="u").degraded for _ in range(3)) and not mem.doctor().ok
        api.now = 5
        assert seqs(mem.recall("car", user="u")) == [car] and mem.doctor().ok and api.sizes == [1, 1]


def test_the_rate_limit_of_a_users_own_client_is_understood(api):
    def embed(texts):
        with httpx.Client(trust_env=False) as client:
            return client.post(api.url, json={"input": texts}).raise_for_status()

    api.refuses = lambda texts: (429, {"retry-after": 300})
    with deedlog.open(
        ":memory:", recall=deedlog.Recall(embedder=deedlog.Embedder("m", embed), background=False)
    ) as mem:
        assert "429" in mem.index().degraded and "429" in mem.index().degraded and len(api.requests) == 1


@pytest.mark.parametrize(("status", "most"), [(400, 10), (413, 1), (500, 10), (429, 10)])
def test_the_batch_size_is_learnt(api, status, most):
    api.refuses = lambda texts: len(texts) > most and (status, {})
    with deedlog.open(":memory:", recall=api.settings()) as mem:
        write(mem, 64)
        found = mem.index()
    assert (found.backlog, found.degraded) == (0, None)
    assert sum(size > most for size in api.sizes) <= (9 if most == 1 else 3)
    assert api.sizes.count(8 if most == 10 else 1) >= 8


def test_an_endpoint_that_begins_to_refuse_everything_is_not_sent_every_text(api):
    api.refuses = lambda texts: len(api.requests) > 2 and (400, {})
    with deedlog.open(":memory:", recall=api.settings()) as mem:
        write(mem, 200)
        assert mem.index().backlog == 168 and len(api.requests) <= 10


def test_the_batch_size_grows_back(api):
    api.refuses = lambda texts: (len(api.requests) == 2 or "text 200" in texts) and (400, {})
    with deedlog.open(":memory:", recall=api.settings(batch_size=8)) as mem:
        write(mem, 240)
        assert mem.index().backlog == 1
    assert api.sizes[1:19] == [8, *[4] * 16, 8] and 8 in api.sizes[-4:]


@pytest.mark.parametrize(("size", "sent"), [(100, [3, 100, 1]), (2, [1, 1, 1, *[2] * 50, 1])])
def test_the_batch_size_can_be_set(api, size, sent):
    with deedlog.open(":memory:", recall=api.settings(batch_size=size)) as mem:
        write(mem, 101)
        assert mem.index().backlog == 0 and api.sizes == sent


@pytest.mark.parametrize("size", [0, -1, 5000, "8", True])
def test_an_unusable_batch_size_is_refused(size):
    with pytest.raises(deedlog.InvalidInput, match="batch_size"):
        deedlog.Embedder("m", list, batch_size=size)
