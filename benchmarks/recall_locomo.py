"""LoCoMo (Maharana et al., 2024; CC BY-NC 4.0), as its authors and annotators labelled it. It is not shipped here."""

import json
import re
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path

import deedlog

SEVERAL_FACTS, NEAR_MISS = 1, 5
LAYOUTS = ("a conversation for each sitting", "one conversation", "speakers as a prefix")


@dataclass(frozen=True)
class Turn:
    sitting: int
    time: datetime
    speaker: str
    text: str


@dataclass(frozen=True)
class Question:
    text: str
    category: int
    evidence: frozenset[int]  # Places in the dialogue's turns.


@dataclass(frozen=True)
class Dialogue:
    name: str
    speakers: tuple[str, str]
    turns: list[Turn]
    questions: list[Question]

    @property
    def answerable(self) -> list[Question]:
        return [each for each in self.questions if each.category != NEAR_MISS and each.evidence]


def read(path: Path) -> list[Dialogue]:
    return [_dialogue(sample) for sample in json.loads(path.read_text())]


def load(mem: deedlog.Memory, dialogue: Dialogue, layout: str) -> dict[int, int]:
    """Each dialogue is one user's. Gives the place of the turn behind each sequence number."""
    places = {}
    for place, turn in enumerate(dialogue.turns):
        message = {"role": "user" if turn.speaker == dialogue.speakers[0] else "assistant"}
        if layout == LAYOUTS[2]:
            message["content"] = f"{turn.speaker}: {turn.text}"
        else:
            message |= {"name": turn.speaker, "content": turn.text}
        name = f"{dialogue.name}/{turn.sitting}" if layout == LAYOUTS[0] else dialogue.name
        places[mem.conversation(name, user=dialogue.name).append(message, time=turn.time).seq] = place
    return places


def foreign(dialogue: Dialogue, dialogues: list[Dialogue], *, renamed: bool) -> list[str]:
    """Every fourth question about each of the others. `renamed` puts this dialogue's speakers into them."""
    texts = []
    for other in dialogues:
        if other is not dialogue:
            names = dict(zip(other.speakers, dialogue.speakers if renamed else other.speakers, strict=True))
            pattern = re.compile(rf"\b({'|'.join(map(re.escape, names))})\b")
            texts += (pattern.sub(lambda name, to=names: to[name[0]], each.text) for each in other.answerable[::4])
    return texts


def _dialogue(sample: dict) -> Dialogue:
    talk, turns, places, sitting = sample["conversation"], [], {}, 1
    while said := talk.get(f"session_{sitting}"):
        time = datetime.strptime(talk[f"session_{sitting}_date_time"], "%I:%M %p on %d %B, %Y").replace(tzinfo=UTC)
        for each in said:
            places[_ids(each["dia_id"])[0]] = len(turns)
            text = " ".join(filter(None, (each["text"], each.get("blip_caption"))))
            turns.append(Turn(sitting, time, each["speaker"], text))
        sitting += 1
    questions = [
        Question(
            each["question"],
            each["category"],
            frozenset(places[found] for found in _ids(" ".join(each["evidence"])) if found in places),
        )
        for each in sample["qa"]
    ]
    return Dialogue(sample["sample_id"], (talk["speaker_a"], talk["speaker_b"]), turns, questions)


def _ids(text: str) -> list[tuple[int, int]]:
    return [(int(sitting), int(turn)) for sitting, turn in re.findall(r"D:?(\d+):(\d+)", text)]
