"""One process of an application: its open memories, and what a kill does to them."""

from contextlib import suppress

import apsw

import deedlog
from tests.simulation.world import files


def _said(event):
    return event.body.conversation if event.type == "message.added" and hasattr(event.body, "message") else None


# A user's view that holds content, which erasures must reach too.
TRANSCRIPTS = deedlog.View(
    "transcripts", key=_said, fold=lambda said, event: [*said, event.body.message["content"]], initial=[]
)


class Worker:
    def __init__(self, simulation, name):
        self.name, self.is_dead = name, False
        self.memories, self.connections, self.files = {}, [], {}
        self._simulation = simulation

    def memory(self, tenant):
        if tenant not in self.memories:
            simulation, plan = self._simulation, self._simulation.plan
            embedder = deedlog.Embedder("letters", self._embed) if plan.has_embedder else None
            self.memories[tenant] = deedlog.open(
                simulation.site.location,
                tenant,
                clock=simulation.clock,
                witness=simulation.witness,
                views=[TRANSCRIPTS] * plan.has_own_view,
                recall=deedlog.Recall(embedder=embedder, background=False),
            )
        return self.memories[tenant]

    def close(self):
        self._simulation.site.let_go()
        for tenant in list(self.memories):
            self.memories[tenant].close()
            del self.memories[tenant]

    def kill(self):
        self.is_dead = True
        files.lose_buffers(self.files)
        for connection in self.connections:
            # Closing would fold the WAL into the database, which a killed process never does.
            with suppress(apsw.ConnectionClosedError, apsw.ThreadingViolationError):
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
        self._simulation.on_kill(self)

    def bury(self):
        """What the kernel does for a dead process. Its next step is that of a new one."""
        self._simulation.site.let_go()
        for connection in self.connections:
            with suppress(apsw.ConnectionClosedError):
                connection.config(apsw.SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1)
                connection.close(force=True)
        for memory in self.memories.values():
            memory._runtime.store.close()
            memory._runtime.detector.default.close()
        self.is_dead, self.memories, self.connections, self.files = False, {}, [], {}

    def _embed(self, texts):
        step = self._simulation.stack[-1]
        if self._simulation.faults.at("embedder.embed", "before"):
            step.unembedded.update(set(texts) - step.embedded_by_others)
            raise ConnectionError("The embedder is down.")
        step.unembedded.difference_update(texts)
        for outer in self._simulation.stack[:-1]:
            outer.embedded_by_others.update(texts)
        return [[1 + text.count(letter) for letter in "aeioz123"] for text in texts]
