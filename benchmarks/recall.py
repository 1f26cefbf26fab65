"""How well recall ranks, and how well it knows when it has nothing. All of it goes through the public API.

DEEDLOG_LOCOMO names a file of LoCoMo's dialogues, and DEEDLOG_MODEL the folder or hub name of an ONNX model.
"""

import os
import re
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from functools import cache
from pathlib import Path
from statistics import mean

import apsw

import deedlog
from benchmarks import recall_fit, recall_locomo
from benchmarks.measuring import Result, Settings
from benchmarks.recall_locomo import LAYOUTS, NEAR_MISS, SEVERAL_FACTS, Dialogue
from tests.support import coding_memory, postgres

# From a dialogue and a question to the places of the ten best turns.
Ranker = Callable[[Dialogue, str], list[int]]


def run(settings: Settings) -> Iterator[Result]:
    embedders = {"no model": None}
    if model := os.environ.get("DEEDLOG_MODEL"):
        embedders["a model"] = _remembering(deedlog.LocalEmbedder(model, download=True))
    for name, embedder in embedders.items():
        yield from _coding(name, embedder)
    if not (path := os.environ.get("DEEDLOG_LOCOMO")):
        print("NOT MEASURED: LoCoMo. Set DEEDLOG_LOCOMO to its JSON file.", file=sys.stderr)
        return
    dialogues = recall_locomo.read(Path(path))
    with ExitStack() as stack:
        server = os.environ.get("DEEDLOG_TEST_POSTGRES") or stack.enter_context(postgres.Server()).url
        url = stack.enter_context(postgres.scratch_database(server))
        for name, embedder in embedders.items():
            yield from _locomo(name, embedder, dialogues, settings.folder, url)


def _locomo(
    name: str, embedder: deedlog.Embedder | None, dialogues: list[Dialogue], folder: Path, url: str
) -> Iterator[Result]:
    least, baseline = (84, "vectors") if embedder else (80, "BM25")
    plain, plain_several = _shares(dialogues, _nearest(embedder) if embedder else _bm25)
    first = 0.0
    for number, (store, layout) in enumerate([*((folder, layout) for layout in LAYOUTS), (url, LAYOUTS[0])]):
        tenant, recall = f"t{number}-{least}", deedlog.Recall(embedder=embedder, background=False)
        with deedlog.open(store, tenant, recall=recall) as mem:
            places = {seq: at for each in dialogues for seq, at in recall_locomo.load(mem, each, layout).items()}
            engine = mem.index().engine
            share, several = _shares(dialogues, _recalling(mem, places))
            if store == url:
                gap = abs(share - first)
                work = f"Recall@10, {name}: {engine} / SQLite"
                yield Result(work, f"{share:.1f}", f"{first:.1f}", f"{gap:.1f} apart", "within 2", gap <= 2)
                continue
            yield _at_least(f"Recall@10, {name}, {layout}", share, least, f"{baseline} {plain:.1f}")
            if number == 0:
                first = share
                yield _at_least(f"Questions that need several facts, {name}", several, 58, f"{plain_several:.1f}")
                held_out, held_several = recall_fit.ranking(mem, dialogues, places)
                yield _at_least(f"Recall@10, {name}, weights fitted without each dialogue", held_out, least)
                yield _at_least("The same, several facts", held_several, 58)
                yield from _declining(name, mem, dialogues)


def _declining(name: str, mem: deedlog.Memory, dialogues: list[Dialogue]) -> Iterator[Result]:
    groups: dict[str, Callable[[Dialogue], list[str]]] = {
        "answerable": lambda each: [question.text for question in each.answerable],
        "about other people": lambda each: recall_locomo.foreign(each, dialogues, renamed=False),
        "the same, with the names swapped in": lambda each: recall_locomo.foreign(each, dialogues, renamed=True),
        "near misses": lambda each: [question.text for question in each.questions if question.category == NEAR_MISS],
    }
    found = [
        [(fold, mem.recall(text, user=each.name)) for fold, each in enumerate(dialogues) for text in texts(each)]
        for texts in groups.values()
    ]
    for group, results, held_out in zip(groups, found, recall_fit.kept(found), strict=True):
        kept = 100 * mean(result.confident for _, result in results)
        if group == "answerable":
            yield _at_least(f"Kept, {name}: {group}", kept, 90, f"held out {held_out:.1f}")
        else:
            yield _at_least(f"Declined, {name}: {group}", 100 - kept, 60, f"held out {100 - held_out:.1f}")
    error = recall_fit.calibration_error(found)
    yield Result(f"Confidence, {name}: mean distance from the true share", "", "", f"{error:.3f}", "", None)


def _coding(name: str, embedder: deedlog.Embedder | None) -> Iterator[Result]:
    with deedlog.open(":memory:", recall=deedlog.Recall(embedder=embedder, background=False)) as mem:
        questions, stale = coding_memory.load(mem)
        mem.index()
        found = [(mem.recall(text, user="dev", history=True), answer) for text, answer in questions]
        declined = mean(not mem.recall(text, user="dev").confident for text in coding_memory.UNANSWERABLE)
    wrong = sum(hit.seq in stale for result, _ in found for hit in result.hits[:1])
    right = mean(any(hit.seq == answer for hit in result.hits[:1]) for result, answer in found)
    work = f"Coding memory (model-labelled), {name}:"
    yield Result(f"{work} something out of date comes first", "", "", f"{wrong} of {len(found)}", "never", not wrong)
    yield Result(f"{work} the current fact comes first", "", "", f"{100 * right:.1f}", "", None)
    yield _at_least(f"{work} answerable, kept", 100 * mean(result.confident for result, _ in found), 90)
    yield _at_least(f"{work} unanswerable, declined", 100 * declined, 60)


def _shares(dialogues: list[Dialogue], rank: Ranker) -> tuple[float, float]:
    """The mean share of evidence turns found: for all questions, and for those that need several facts."""
    found = [
        (question.category, len(question.evidence.intersection(rank(each, question.text))) / len(question.evidence))
        for each in dialogues
        for question in each.answerable
    ]
    return 100 * mean(s for _, s in found), 100 * mean(s for category, s in found if category == SEVERAL_FACTS)


def _recalling(mem: deedlog.Memory, places: dict[int, int]) -> Ranker:
    return lambda dialogue, text: [places[hit.seq] for hit in mem.recall(text, user=dialogue.name, limit=10).hits]


def _bm25(dialogue: Dialogue, text: str) -> list[int]:
    with closing(apsw.Connection(":memory:")) as bare:
        with bare:
            bare.execute("CREATE VIRTUAL TABLE turns USING fts5 (text, tokenize = porter)")
            rows = enumerate(f"{turn.speaker}: {turn.text}" for turn in dialogue.turns)
            bare.executemany("INSERT INTO turns (rowid, text) VALUES (?, ?)", rows)
        match = " OR ".join(f'"{word}"' for word in re.findall(r"\w+", text))
        return [at for (at,) in bare.execute("SELECT rowid FROM turns(?) ORDER BY rank LIMIT 10", (match,))]


def _nearest(embedder: deedlog.Embedder) -> Ranker:
    import numpy

    turns: dict[str, numpy.ndarray] = {}

    def rank(dialogue: Dialogue, text: str) -> list[int]:
        if dialogue.name not in turns:
            turns[dialogue.name] = numpy.array(embedder.embed([f"{t.speaker}: {t.text}" for t in dialogue.turns]))
        return numpy.argsort(-turns[dialogue.name] @ numpy.array(embedder.embed([text]))[0])[:10].tolist()

    return rank


def _remembering(embedder: deedlog.Embedder) -> deedlog.Embedder:
    """Every layout has the same texts, so each is embedded once."""
    one = cache(lambda text: next(iter(embedder.embed([text]))))
    return deedlog.Embedder(embedder.name, lambda texts: list(map(one, texts)))


def _at_least(work: str, figure: float, least: float, against: str = "") -> Result:
    return Result(work, "", against, f"{figure:.1f}", f"at least {least}", figure >= least)
