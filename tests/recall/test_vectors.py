import os
import subprocess
import sys
import threading

import pytest

import deedlog
from tests.support.recall import Model, say, seqs


@pytest.fixture
def model():
    return Model()


@pytest.fixture
def mem(store, model):
    with deedlog.open(store, recall=model.settings()) as memory:
        yield memory


def test_meaning_finds_what_words_cannot_and_keeps_to_the_scope(mem, model):
    car, _ = say(mem, "my automobile", "my physician")
    say(mem, "car", user="other")
    assert model.seen == []
    found = mem.recall("car", user="u")
    assert (seqs(found), found.degraded, found.confident) == ([car], None, True)
    assert not mem.at(0).recall("car", user="u").hits
    assert not mem.recall("car", user="u", conversation="u-1").hits


def test_one_text_that_fails_holds_up_no_other(mem, model, store):
    said = say(mem, "one apple", "two apples", "three apples")
    model.fails = lambda text: text == "two apples" and ValueError(f"cannot embed {text!r}")
    status = mem.index()
    assert status.backlog == 1 and "ValueError: cannot embed" in status.degraded and "two" not in status.degraded
    found = mem.recall("apple", user="u")
    assert sorted(seqs(found)) == said and "cannot embed" in found.degraded
    with deedlog.open(store, read_only=True) as elsewhere:
        assert (elsewhere.doctor().ok, elsewhere.doctor().search.backlog) == (False, 1)
    model.fails = lambda text: None
    assert (mem.index().backlog, mem.recall("apple", user="u").degraded, mem.doctor().ok) == (0, None, True)


def test_a_backlog_drains_past_many_texts_that_fail(mem, model):
    mem.conversation("c", user="u").extend({"role": "user", "content": f"text {n} {n % 3}"} for n in range(90))
    model.fails = lambda text: text.endswith(" 0") and ValueError("no")
    assert mem.index().backlog == 30


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (lambda texts: 1 / 0, "ZeroDivisionError"),
        (lambda texts: [[1.0]] * (len(texts) - 1), "too few"),
        (lambda texts: [[float("nan")]] * len(texts), "finite"),
        (lambda texts: [[1.0] * (1 + n) for n in range(len(texts))], "different widths"),
        (lambda texts: None, "TypeError"),
    ],
)
def test_an_outage_loses_nothing_and_is_said(mem, model, answer, cause):
    model.embedder.embed = answer
    (seq,) = say(mem, "my automobile")
    found = mem.recall("automobile", user="u")
    assert seqs(found) == [seq] and found.confident and cause in found.degraded
    health = mem.doctor(probe=True)
    assert (health.ok, health.search.backlog, health.dependencies[0].ok) == (False, 1, False)
    assert cause in health.warnings[0]
    model.embedder.embed = model.embed
    assert mem.index().degraded is None and seqs(mem.recall("car", user="u")) == [seq] and mem.doctor().ok


def test_doctor_sends_nothing_unless_it_probes(mem, model):
    say(mem, "private words")
    assert [(each.name, each.ok) for each in mem.doctor().dependencies] == [("embedder toy", None)] and not model.seen
    assert mem.doctor(probe=True).dependencies[0].ok and "private words" not in model.seen


def test_a_changed_model_is_noticed(store):
    with deedlog.open(store) as mem:
        (seq,) = say(mem, "my automobile")
    models = [Model("a", 8), Model("a", 12), Model("b", 12), Model("b", 12, salt="other weights")]
    for model, is_new in [*((model, True) for model in models), (Model("b", 12, salt="other weights"), False)]:
        with deedlog.open(store, recall=model.settings()) as mem:
            assert seqs(mem.recall("car", user="u")) == [seq]
            assert mem.doctor().search.model == f"{model.embedder.name}, {model.width} wide"
        assert ("my automobile" in model.seen) == is_new


def test_a_model_that_changes_under_a_running_process(mem, model):
    (seq,) = say(mem, "my automobile")
    mem.index()
    model.width = 32
    assert "Not embedded yet" in mem.recall("car", user="u").degraded
    assert seqs(mem.recall("car", user="u")) == [seq]


def test_two_models_do_not_take_turns(mem, store):
    (seq,) = say(mem, "my automobile")
    mem.index()
    with deedlog.open(store, recall=Model("newer", 32).settings()) as newer:
        newer.index()
        found = mem.recall("automobile", user="u")
        assert seqs(found) == [seq] and "'newer'" in found.degraded
        assert newer.doctor().ok and seqs(newer.recall("car", user="u")) == [seq]


def test_what_goes_to_an_embedder_is_masked_first(store, model, monkeypatch):
    monkeypatch.setattr("deedlog.memory.runtime.Runtime.masked", lambda _, text: text.replace("hunter2", "***"))
    with deedlog.open(store, recall=model.settings()) as mem:
        say(mem, "the word is hunter2")
        assert mem.remember("It is ***", user="u").seq == mem.remember("It is hunter2", user="u").seq
        mem.recall("is it hunter2?", user="u")
    assert "is it ***?" in model.seen and not any("hunter2" in text for text in model.seen)


def test_vectors_fill_in_the_background_and_after_an_outage(store, model, monkeypatch):
    monkeypatch.setattr("deedlog.recall.vectors._LOOK_EVERY_S", 0.01)
    monkeypatch.setattr("deedlog.recall.pacing._FIRST_PAUSE_S", 0.01)
    failed, embedded = threading.Event(), threading.Event()
    model.fails = lambda text: not failed.is_set() and (failed.set() or OSError("down"))
    model.during = lambda text: text == "my automobile" and embedded.set()
    with deedlog.open(store, recall=model.settings(background=True)), deedlog.open(store) as other:
        assert failed.wait(60)
        say(other, "my automobile")
        assert embedded.wait(60)
    assert not any(thread.name == "deedlog-embed" for thread in threading.enumerate())
    with deedlog.open(store) as mem:
        assert (mem.doctor().search.model, mem.doctor().search.backlog) == ("toy, 64 wide", 0)


@pytest.mark.slow
def test_no_extra_is_needed():
    code = """import sys; sys.modules["numpy"] = None
import deedlog
settings = deedlog.Recall(embedder=deedlog.Embedder("one", lambda texts: [[1, 2]] * len(texts)))
with deedlog.open(":memory:", recall=settings) as m:
    m.remember("kettle")
    assert m.recall("pot").hits
assert not {"fastembed", "onnxruntime", "psycopg", "http.client"} & sys.modules.keys()"""
    subprocess.run([sys.executable, "-c", code], check=True)


@pytest.mark.slow
def test_a_local_model_is_never_downloaded_unasked(tmp_path, monkeypatch):
    hub = pytest.importorskip("huggingface_hub")
    asked = []

    def snapshot_download(name, *, local_files_only, **_):
        asked.append(local_files_only)
        raise FileNotFoundError

    monkeypatch.setattr(hub, "snapshot_download", snapshot_download)
    for model, cause in (("nobody/nothing", "download=True"), (tmp_path, "has no onnx")):
        settings = deedlog.Recall(embedder=deedlog.LocalEmbedder(model), background=False)
        with deedlog.open(":memory:", recall=settings) as mem:
            assert cause in mem.recall("anything").degraded
    assert asked == [True]


@pytest.mark.slow
@pytest.mark.skipif(not os.environ.get("DEEDLOG_MODEL"), reason="NOT TESTED: DEEDLOG_MODEL names no ONNX model")
def test_a_real_model():
    embedder = deedlog.LocalEmbedder(os.environ["DEEDLOG_MODEL"], download=True)
    with deedlog.open(":memory:", recall=deedlog.Recall(embedder=embedder)) as mem:
        dog, _ = say(mem, "We adopted a puppy", "The invoice is overdue")
        assert mem.index().degraded is None and seqs(mem.recall("Do I have a dog?", user="u"))[0] == dog
        assert not mem.recall("Which kernel does the cluster run?", user="u").confident


def test_an_outage_is_over_once_any_process_gets_an_answer(mem, model, store):
    model.fails = lambda text: OSError("down")
    assert mem.recall("anything").degraded
    with deedlog.open(store, recall=Model().settings()) as later:
        assert not later.doctor().ok
        assert later.recall("anything").degraded is None and later.doctor().ok
