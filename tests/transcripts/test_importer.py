import json
from pathlib import Path

import pytest

import deedlog
from deedlog.memory.conversation_handle import Conversation
from deedlog.transcripts.importer import import_paths
from deedlog.transcripts.loaders import common
from tests.support.processes import die, in_processes, until_killed
from tests.transcripts.samples import PI_HEADER, chat, chatgpt, claude, lines, node, pi, problems, stored_once, texts

DATA = Path(__file__).parents[3] / "shared" / "data"
needs_data = pytest.mark.skipif(not DATA.is_dir(), reason="the public data sets are not here")

MIXED = lines(
    chat("1", "2", "3", "4", "5", task=1),
    chat("1", "2", "3", "4", "5", task=1),
    PI_HEADER,
    *(pi(id, parent) for id, parent in zip("abcdefg", [None, *"abcbec"], strict=True)),
)
WHOLE = sorted("1122334455abcdefg")


@pytest.mark.parametrize("value", ["\ud83d", "a\0b", "a\\u0000b", 2**53 + 1, 2**64, -(2**70), 1e-7])
def test_awkward_values_arrive_exactly_and_once(import_text, mem, value):
    message = {"role": "user", "content": "x", "value": value, str(value): 1}
    content = lines(json.dumps({"id": "c", "messages": [message]}), json.dumps(claude("a", None, message=message)))
    assert (import_text(content).added, import_text(content).added) == (2, 0)
    assert mem.conversation("c").messages() == mem.conversation("s").messages() == [message]


def test_nan_refuses_its_conversation_by_path_and_writes_none_of_it(import_text, mem):
    bad = {"id": "bad", "messages": [{"role": "user"}, {"role": "user", "score": float("nan")}]}
    assert problems(import_text(lines(bad, chat("ok", id="good")))) == [
        (1, "messages[1].score is NaN, which JSON cannot hold")
    ]
    assert texts(mem) == {"good": ["ok"]}


def test_one_broken_conversation_in_two_files_is_named_each_time(mem, tmp_path):
    good = [chatgpt(id, "a", node("a", "root")) for id in "xy"]
    (tmp_path / "conversations-000.json").write_text(json.dumps([chatgpt("bad", "a") | {"mapping": 7}, good[0]]))
    (tmp_path / "conversations-001.json").write_text(json.dumps(good[1:]))
    for added in (2, 0):
        report = import_paths(sorted(tmp_path.glob("*.json")), lambda: mem)
        assert (report.added, problems(report)) == (added, [(1, "the conversation 'bad': it has no mapping of nodes")])
    assert texts(mem) == {"x": ["a"], "y": ["a"]}


@pytest.mark.slow
@pytest.mark.parametrize("writes", [1, 3, 7, 8, 9])
def test_a_killed_import_resumes(store, tmp_path, monkeypatch, writes):
    (path := tmp_path / "mixed.jsonl").write_text(MIXED)

    def work():
        extend, left = Conversation.extend, iter(range(writes))
        monkeypatch.setattr(common, "_BATCH_ITEMS", 2)
        Conversation.extend = lambda *given, **named: die() if next(left, None) is None else extend(*given, **named)
        import_paths([path], lambda: deedlog.open(store))

    until_killed(work)
    with deedlog.open(store) as mem:
        assert import_paths([path], lambda: mem).already_present
        assert stored_once(mem) == WHOLE
        assert sorted(map("".join, texts(mem).values())) == ["12345", "12345", "abcd", "abcg", "abef"]


@pytest.mark.slow
def test_imports_that_race_store_everything_once(store, tmp_path, monkeypatch):
    (path := tmp_path / "mixed.jsonl").write_text(MIXED)
    monkeypatch.setattr(common, "_BATCH_ITEMS", 1)

    def work(_):
        with deedlog.open(store) as mem:
            report = import_paths([path], lambda: mem)
            return report.added, report.problem_count

    assert list(map(sum, zip(*in_processes(3, work), strict=True))) == [len(WHOLE), 0]
    with deedlog.open(store) as mem:
        assert stored_once(mem) == WHOLE


@pytest.mark.slow
@needs_data
@pytest.mark.parametrize(
    ("folder", "messages", "broken"), [("tau-bench", 1384, 0), ("pi", 914, 0), ("claude-code", 24, 5)]
)
def test_real_files(mem, folder, messages, broken):
    report, head = import_paths([DATA / folder], lambda: mem), mem.head
    assert (report.added, report.problem_count) == (messages, broken)
    assert (import_paths([DATA / folder], lambda: mem).already_present, mem.head) == (messages, head)
