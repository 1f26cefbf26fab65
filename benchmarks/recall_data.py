"""The sets that recall is measured on, in one form.

Those in `recall_sets/` are the project's own, and model-labelled. The public ones are not shipped here: LoCoMo
(Maharana et al., 2024; CC BY-NC 4.0) and Memora (Uddin et al., 2026; Apache-2.0), as their authors labelled them, and
the airline runs of tau-bench (Yao et al., 2024; MIT).
"""

import json
import os
import random
import re
import sys
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from itertools import groupby
from pathlib import Path

import deedlog

OWN = Path(__file__).with_name("recall_sets")
UPDATE, UNCHANGED, SEVERAL, UNANSWERABLE = "update", "unchanged", "multi", "unanswerable"
_AT_ONCE, _TURNS_LATER, _CASES_OF_A_USER = "at once", "turns later", 10


@dataclass(frozen=True)
class Turn:
    id: str
    conversation: str
    time: datetime
    message: dict


@dataclass(frozen=True)
class Question:
    """`evidence` has the ids of the turns that answer it, and `outdated` of those that once did.

    `gap` says how long after the first statement the second came, where a set tells.
    """

    text: str
    kind: str
    evidence: frozenset[str] = frozenset()
    outdated: frozenset[str] = frozenset()
    gap: str = ""

    def share_among(self, ranked: list[str]) -> float:
        """The share of the evidence that is among ten hits, of as much as ten could hold."""
        return len(self.evidence.intersection(ranked)) / min(10, len(self.evidence))


@dataclass(frozen=True)
class History:
    """All that one user's memory holds, and what is asked of it."""

    user: str
    turns: list[Turn]
    questions: list[Question]


def own_sets(folder: str) -> dict[str, list[History]]:
    found = {path.stem: _own(path) for path in sorted((OWN / folder).glob("*.json"))}
    return found | {"everyday": everyday(folder), "everyday, no replies": everyday(folder, has_replies=False)}


def case_sets(folder: str) -> dict[str, list[History]]:
    """The files of cases, each dealt into histories with replies and without."""
    return {
        path.stem + suffix: dealt(cases_in(path), random.Random(not suffix), has_replies=not suffix)
        for path in case_files(folder)
        for suffix in ("", ", no replies")
    }


def everyday(part: str, *, has_replies: bool = True) -> list[History]:
    """One half of `everyday.txt`, "fit" or "held_out", by a seeded shuffle."""
    chance, cases = random.Random(20), []
    for section in _sections(OWN / "everyday.txt")[:-1]:
        chance.shuffle(section)
        cases += section[part == "held_out" :: 2]
    return dealt(cases, chance, has_replies=has_replies)


def case_files(folder: str) -> list[Path]:
    return sorted((OWN / folder).glob("*.txt"))


def cases_in(path: Path) -> list[tuple[str, ...]]:
    """Each case's kind, gap and question, and then its two messages, each with its reply."""
    return [case for section in _sections(path) for case in section]


def dealt(cases: list[tuple[str, ...]], chance: random.Random, *, has_replies: bool) -> list[History]:
    """Histories that have about ten cases each, amid small talk."""
    chance.shuffle(cases)
    users, fillers = max(1, len(cases) // _CASES_OF_A_USER), _sections(OWN / "everyday.txt")[-1]
    return [_everyday_history(f"everyday-{n}", cases[n::users], fillers, chance, has_replies) for n in range(users)]


def public_sets() -> dict[str, list[History]]:
    found = {}
    for name, read in (("LoCoMo", _locomo), ("Memora", _memora), ("tau", _tau_bench)):
        if path := os.environ.get(variable := f"DEEDLOG_{name.upper()}"):
            found[name] = read(Path(path))
        else:
            print(f"NOT MEASURED: {name}. Set {variable} to its file.", file=sys.stderr)
    return found


def load(mem: deedlog.Memory, history: History) -> dict[int, str]:
    """Appends a history, and gives the id of the turn behind each sequence number."""
    ids = {}
    for (conversation, time), group in groupby(history.turns, lambda turn: (turn.conversation, turn.time)):
        turns, before = list(group), mem.head
        mem.conversation(f"{history.user}/{conversation}", user=history.user).extend(
            [turn.message for turn in turns], time=time
        )
        ids |= {seq: turn.id for seq, turn in enumerate(turns, before + 1)}
    return ids


def _day(text: str) -> datetime:
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def _own(path: Path) -> list[History]:
    return [
        History(
            f"{path.stem}-{user['user']}",
            [
                Turn(each["id"], chat["id"], _day(chat["date"]), {"role": each["role"], "content": each["content"]})
                for chat in user["conversations"]
                for each in chat["messages"]
            ],
            [
                Question(each["question"], each["kind"], frozenset(each["evidence"]), frozenset(each["outdated"]))
                for each in user["questions"]
            ],
        )
        for user in json.loads(path.read_text())["users"]
    ]


def _sections(path: Path) -> list[list[tuple[str, ...]]]:
    sections = re.findall(r"^\[(.*)]\n((?:.+\n)+)", path.read_text(), re.MULTILINE)
    return [[(*name.split(", "), *line.split(" | ")) for line in text.splitlines()] for name, text in sections]


def _everyday_history(user: str, cases: list, fillers: list, chance: random.Random, has_replies: bool) -> History:
    """Each exchange gets a day and a place in that day's conversation, so that cases and small talk are interleaved."""
    exchanges, questions = [], []
    for number, (kind, gap, question, *said) in enumerate(cases):
        old, new, day, place = f"{number}-old", f"{number}-new", chance.randrange(6), chance.random()
        exchanges.append((day, place, old, *said[:2]))
        if gap == _AT_ONCE:
            exchanges.append((day, place + 1e-9, new, *said[2:]))
        elif gap == _TURNS_LATER:
            exchanges.append((day, place + 0.1, f"{number}-between", *chance.choice(fillers)[1:]))
            exchanges.append((day, place + 0.3, new, *said[2:]))
        else:
            exchanges.append((chance.randrange(10, 14), chance.random(), new, *said[2:]))
        evidence, outdated = ([new], [old]) if kind == UPDATE else ([old], [])
        questions.append(Question(question, kind, frozenset(evidence), frozenset(outdated), gap))
    for number, (_, *said) in enumerate(chance.sample(fillers, 8)):
        exchanges.append((chance.randrange(14), chance.random(), f"filler-{number}", *said))
    turns = [
        Turn(name + suffix, str(day), _day("2026-03-01") + timedelta(3 * day), {"role": role, "content": text})
        for day, _, name, *texts in sorted(exchanges)
        for suffix, role, text in zip(("", "-reply"), ("user", "assistant"), texts[: 1 + has_replies], strict=False)
    ]
    return History(user, turns, questions)


def _locomo(path: Path) -> list[History]:
    """Its adversarial questions count as unanswerable, and so does every twelfth question about each other dialogue."""
    samples = json.loads(path.read_text())
    histories = list(map(_dialogue, samples))
    speakers = [(each["conversation"]["speaker_a"], each["conversation"]["speaker_b"]) for each in samples]

    def foreign(place: int) -> Iterator[Question]:
        for other, theirs in zip(histories, speakers, strict=True):
            names = dict(zip(theirs, speakers[place], strict=True))
            for each in (
                [each for each in other.questions if each.evidence][::12] if other is not histories[place] else ()
            ):
                yield Question(re.sub(r"\w+", lambda word, to=names: to.get(word[0], word[0]), each.text), UNANSWERABLE)

    return [replace(each, questions=[*each.questions, *foreign(place)]) for place, each in enumerate(histories)]


def _dialogue(sample: dict) -> History:
    def ids(text: str) -> list[str]:
        return [f"{int(sitting)}:{int(turn)}" for sitting, turn in re.findall(r"D:?(\d+):(\d+)", text)]

    talk, turns, sitting = sample["conversation"], [], 1
    while said := talk.get(f"session_{sitting}"):
        time = datetime.strptime(talk[f"session_{sitting}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for each in said:
            role = "user" if each["speaker"] == talk["speaker_a"] else "assistant"
            text = " ".join(filter(None, (each["text"], each.get("blip_caption"))))
            message = {"role": role, "name": each["speaker"], "content": text}
            turns.append(Turn(ids(each["dia_id"])[0], str(sitting), time, message))
        sitting += 1
    questions, known = [], {turn.id for turn in turns}
    for each in sample["qa"]:
        if each["category"] == 5:
            questions.append(Question(each["question"], UNANSWERABLE))
        elif evidence := frozenset(known.intersection(ids(" ".join(each["evidence"])))):
            questions.append(Question(each["question"], SEVERAL if each["category"] == 1 else "fact", evidence))
    return History(sample["sample_id"], turns, questions)


def _memora(path: Path) -> list[History]:
    """Its own questions, and one from a template for each preference, task and event that its sessions name."""
    histories = []
    for persona in json.loads(path.read_text()):
        turns, telling, items = [], defaultdict(set), defaultdict(list)
        for place, session in enumerate(persona["sessions"]):
            number, time = str(session["session_id"]), _day(session["date"]) + timedelta(minutes=5 * place)
            for each in session["conversation"]:
                role = "user" if each["speaker"] == "user_agent" else "assistant"
                turns.append(Turn(f"{number}:{len(turns)}", number, time, {"role": role, "content": each["message"]}))
                if each["share_memory"] and role == "user":
                    telling[number].add(turns[-1].id)
            for text in _asked_of(session["operation_details"]):
                items[text].append((session["operation"], frozenset(telling[number])))
        questions = [
            Question(each["question"], SEVERAL, evidence)
            for kind in persona["questions"].values()
            for each in kind
            if (evidence := frozenset().union(*(telling[number] for number in _sessions(each["memory_evidence"]))))
        ]
        for text, ((operation, last), *earlier) in ((text, steps[::-1]) for text, steps in items.items()):
            if last and earlier and operation != "add":
                questions.append(Question(text, UPDATE, last, frozenset().union(*(ids for _, ids in earlier))))
            elif last and not earlier:
                questions.append(Question(text, UNCHANGED, last))
        histories.append(History(persona["persona"], turns, questions))
    return histories


def _asked_of(details: dict) -> Iterator[str]:
    item = details.get("item")
    if "preference" in details:
        yield from (f"How do I feel about {each}?" for each in (item, details.get("old_item")) if each)
    elif isinstance(item, dict) and "description" in item:
        yield f"Do I have to {item['description'].lower()}?"
    elif isinstance(item, dict) and "event_name" in item:
        yield f"When is the {item['event_name'].lower()}?"


def _sessions(evidence: object) -> Iterator[str]:
    for key, value in evidence.items() if isinstance(evidence, dict) else ():
        if key in ("session_id", "session_history"):
            yield from map(str, value if isinstance(value, list) else [value])
        else:
            yield from _sessions(value)
    for each in evidence if isinstance(evidence, list) else ():
        yield from _sessions(each)


def _tau_bench(path: Path) -> list[History]:
    """All runs as one user's. Each reservation id in a tool's result is a query, and those results are its evidence."""
    turns, holders = [], defaultdict(set)
    for number, line in enumerate(path.read_text().splitlines()):
        for message in json.loads(line)["traj"]:
            turns.append(Turn(str(len(turns)), str(number), _day("2024-05-15") + timedelta(hours=number), message))
            listed = re.findall(r'"reservations?(?:_id)?": (\[.*?\]|"\w+")', message["content"] or "")
            for code in re.findall(r"\w{6}", " ".join(listed)) if message["role"] == "tool" else ():
                holders[code].add(turns[-1].id)
    return [History("tau", turns, [Question(code, "identifier", frozenset(ids)) for code, ids in holders.items()])]
