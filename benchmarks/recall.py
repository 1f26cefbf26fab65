"""How well recall ranks, whether corrections win, and how well it knows when it has nothing, beside plain BM25.

DEEDLOG_LOCOMO, DEEDLOG_MEMORA and DEEDLOG_TAU name the files of the public sets, and DEEDLOG_MODEL the folder or hub
name of an ONNX model. Each history is one user's, and is searched through the public API.
"""

import os
import re
from collections.abc import Callable, Iterator
from contextlib import closing
from dataclasses import dataclass
from functools import cache
from statistics import mean

import apsw

import deedlog
from benchmarks import recall_data, recall_fit
from benchmarks.measuring import Result, Settings
from benchmarks.recall_data import SEVERAL, UNCHANGED, UPDATE, History, Question
from deedlog.events import messages
from deedlog.recall.results import Recalled
from tests.support import coding_memory

# The least that a figure should be, by set.
TARGETS = {("LoCoMo", "recall@10"): 80, ("LoCoMo", "recall@10 where several facts are needed"): 55}
TARGETS |= {("tau", "something is found"): 100, ("held-out corrections", "the correction is first"): 80}
TARGETS |= {(f"held-out {name}", "the correction is first"): 80 for name in ("everyday", "blind")}
TARGETS |= {
    ("held-out assistant", figure): least
    for figure, least in (
        ("an update is above the old value", 60),
        ("answerable, kept", 85),
        ("unanswerable, declined", 30),
    )
}


@dataclass(frozen=True)
class Answer:
    """What deedlog gave for a question: the result, and the ids of its hits. `plain` has those of BM25's."""

    question: Question
    result: Recalled
    ranked: list[str]
    plain: list[str]

    def hit_among(self, ids: frozenset[str]) -> object:
        return next((hit for hit, turn in zip(self.result.hits, self.ranked, strict=True) if turn in ids), None)


def run(settings: Settings) -> Iterator[Result]:
    fitted = recall_data.public_sets() | recall_data.own_sets("fit")
    unseen = recall_data.own_sets("held_out") | recall_data.case_sets("held_out")
    held_out = {f"held-out {name}": each for name, each in unseen.items()}
    embedders = {"": None}
    if model := os.environ.get("DEEDLOG_MODEL"):
        embedders[", with a model"] = _remembering(deedlog.LocalEmbedder(model, download=True))
    for number, (suffix, embedder) in enumerate(embedders.items()):
        recall = deedlog.Recall(embedder=embedder, background=False)
        yield from _facts(suffix, recall)
        samples = {}
        for place, (name, histories) in enumerate((fitted | held_out).items()):
            with deedlog.open(settings.folder / "store", f"set-{number}-{place}", recall=recall) as mem:
                ids = {seq: turn for each in histories for seq, turn in recall_data.load(mem, each).items()}
                mem.index()
                answers = [answer for each in histories for answer in _answers(mem, each, ids)]
                if name in fitted and name != "tau" and embedder is None:
                    samples[name] = recall_fit.sample(mem, histories, ids, [each.result for each in answers])
            for figure, ours, plain in figures(answers):
                least, against = TARGETS.get((name, figure)), "" if plain is None else f"BM25 {plain:.1f}"
                target, is_met = ("", None) if least is None else (f"at least {least}", ours >= least)
                yield Result(f"{name}{suffix}: {figure}", "", against, f"{ours:.1f}", target, is_met)
        yield from recall_fit.left_out(samples) if samples else ()


def figures(answers: list[Answer]) -> Iterator[tuple[str, float, float | None]]:
    """Each figure's name, and its value in per cent for deedlog and, if it has one, for BM25."""
    answerable = [each for each in answers if each.question.evidence]
    updates = [each for each in answerable if each.question.kind == UPDATE]
    of_ranking: list[tuple[str, list[Answer], Callable[[Question, list[str]], float]]] = [
        ("recall@10", answerable, Question.share_among),
        (
            "recall@10 where several facts are needed",
            [a for a in answerable if a.question.kind == SEVERAL],
            Question.share_among,
        ),
        ("something is found", [a for a in answerable if a.question.kind == "identifier"], _is_found),
        ("the correction is first", updates, _is_first),
        ("an update is above the old value", updates, _is_above),
        (
            "after a look-alike, the original is first",
            [a for a in answerable if a.question.kind == UNCHANGED],
            _is_first,
        ),
    ]
    for gap in sorted({each.question.gap for each in updates} - {""}):
        of_ranking.append((f"the correction is first, {gap}", [a for a in updates if a.question.gap == gap], _is_first))
    for name, some, measure in of_ranking:
        if some:
            ours, plain = (mean(measure(a.question, getattr(a, who)) for a in some) for who in ("ranked", "plain"))
            yield name, 100 * ours, 100 * plain
    old = [hit for each in updates if (hit := each.hit_among(each.question.outdated))]
    true = [hit for each in answerable if each not in updates and (hit := each.hit_among(each.question.evidence))]
    of_marks = {
        "an old value is first, with confidence": [
            each.result.confident and each.ranked[0].removesuffix("-reply") in each.question.outdated
            for each in updates
        ],
        "an old value is marked, surely or possibly": [hit.corrected_by is not None for hit in old],
        "a true statement is marked as outdated": [hit.outdated for hit in true],
        "a true statement is marked as possibly outdated": [hit.possibly_outdated for hit in true],
        "answerable, kept": [each.result.confident for each in answerable],
        "unanswerable, declined": [not each.result.confident for each in answers if not each.question.evidence],
    }
    yield from ((name, 100 * mean(values), None) for name, values in of_marks.items() if values)


def _is_found(question: Question, ranked: list[str]) -> bool:
    return not question.evidence.isdisjoint(ranked)


def _is_first(question: Question, ranked: list[str]) -> bool:
    return _is_found(question, ranked[:1])


def _is_above(question: Question, ranked: list[str]) -> bool:
    return _is_first(question, [turn for turn in ranked if turn in question.evidence | question.outdated])


def _answers(mem: deedlog.Memory, history: History, ids: dict[int, str]) -> Iterator[Answer]:
    """BM25 is FTS5's, with Porter's stems, over whole messages that begin with their speaker's name."""
    with closing(apsw.Connection(":memory:")) as bare:
        with bare:
            bare.execute("CREATE VIRTUAL TABLE turns USING fts5 (id UNINDEXED, text, tokenize = porter)")
            said = (turn for turn in history.turns if messages.role(turn.message) != "system")
            rows = ((turn.id, f"{messages.speaker(turn.message)} {messages.text(turn.message)}") for turn in said)
            bare.executemany("INSERT INTO turns VALUES (?, ?)", rows)
        for question in history.questions:
            match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", question.text))
            plain = [turn for (turn,) in bare.execute("SELECT id FROM turns(?) ORDER BY rank LIMIT 10", (match,))]
            result = mem.recall(question.text, user=history.user)
            yield Answer(question, result, [ids[hit.seq] for hit in result.hits], plain)


def _facts(suffix: str, recall: deedlog.Recall) -> Iterator[Result]:
    with deedlog.open(":memory:", recall=recall) as mem:
        questions, stale = coding_memory.load(mem)
        mem.index()
        found = [(mem.recall(text, user="dev", history=True), answer) for text, answer in questions]
        declined = [not mem.recall(text, user="dev").confident for text in coding_memory.UNANSWERABLE]
    wrong = sum(hit.seq in stale for result, _ in found for hit in result.hits[:1])
    work = f"Recorded facts{suffix}:"
    yield Result(f"{work} something out of date is first", "", "", f"{wrong} of {len(found)}", "never", not wrong)
    for figure, values in {
        "the current fact is first": [any(hit.seq == answer for hit in result.hits[:1]) for result, answer in found],
        "answerable, kept": [result.confident for result, _ in found],
        "unanswerable, declined": declined,
    }.items():
        yield Result(f"{work} {figure}", "", "", f"{sum(values)} of {len(values)}", "", None)


def _remembering(embedder: deedlog.Embedder) -> deedlog.Embedder:
    """One text at a time, so that no text is padded to the length of another."""
    one = cache(lambda text: next(iter(embedder.embed([text]))))
    return deedlog.Embedder(embedder.name, lambda texts: list(map(one, texts)))
