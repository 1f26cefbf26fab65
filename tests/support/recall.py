"""A stand-in for a model, and an erasure made by hand."""

import re
from zlib import crc32

import deedlog
from deedlog.events.log_events import ErasureApplied
from deedlog.events.ranges import Ranges

SYNONYMS = {"automobile": "car", "physician": "doctor"}


class Model:
    """A bag of words that knows two synonyms. It fails on texts for which `fails` gives an error."""

    def __init__(self, name="toy", width=64, salt=""):
        self.width, self.salt, self.seen = width, salt, []
        self.fails = self.during = lambda text: None
        self.embedder = deedlog.Embedder(name, self.embed)

    def embed(self, texts):
        self.seen += texts
        vectors = []
        for text in texts:
            self.during(text)
            if error := self.fails(text):
                raise error
            vectors.append(vector := [0.0] * self.width)
            for word in re.findall(r"\w{3,}", text.lower()):
                vector[crc32((SYNONYMS.get(word, word) + self.salt).encode()) % self.width] += 1
        return vectors

    def settings(self, *, background=False):
        return deedlog.Recall(embedder=self.embedder, background=background)


def say(mem, *texts, user="u", conversation=None, **options):
    """Each in a conversation of its own unless one is named, so that none is another's neighbour."""
    return [
        mem.conversation(conversation or f"{user}-{mem.head}", user=user)
        .append({"role": "user", "content": text}, **options)
        .seq
        for text in texts
    ]


def seqs(found):
    return [hit.seq for hit in found.hits]


def erase(mem, place, *erased):
    """Leaves the log as an erasure does, and tells recall nothing."""
    mem._runtime.writer.append([ErasureApplied(erasure="test", ranges=Ranges.of(erased).pairs)])
    place.tamper(f"UPDATE events SET body = NULL WHERE seq IN ({', '.join(map(str, erased))})")
