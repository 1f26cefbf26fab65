"""Fills the search index with one model's vectors, on demand or from a background thread."""

import logging
import os
import secrets
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from msgspec.structs import replace

from deedlog.events.callbacks import stop_if_cancelled
from deedlog.events.errors import ArchiveError, DeedlogError, ReadOnly, StoreError, StoreFull, ViewDamaged
from deedlog.events.search_ports import Vector
from deedlog.events.values import describe
from deedlog.recall import documents, embedders
from deedlog.recall.configuration import Embedder
from deedlog.recall.embedders import MOST_CHARS, EmbedderBusy, EmbedderFailed, TextsRefused
from deedlog.recall.index_state import IndexedModel, IndexState, load_state, save_state
from deedlog.recall.indexer import Indexer
from deedlog.recall.pacing import RetryPause, is_worth_waiting
from deedlog.replay.reader import Progress
from deedlog.storage import fork_safety

# A search embeds the backlog itself only if it is this short.
_MOST_EMBEDDED_BY_A_SEARCH = 32

_IDENTIFY_EVERY_S = 600.0
_WAIT_FOR_BATCH_S = 2.0

# How often the background thread looks for new documents.
_LOOK_EVERY_S = 0.5
# An endpoint that does not answer must not delay closing. Its batch stays in the backlog.
_WAIT_ON_STOP_S = 5.0


class ModelReplaced(EmbedderFailed):
    """Another process has reindexed with another model. This concerns one process, so the index does not record it."""


class VectorIndexer:
    """Embeds queries and the index's documents. Whatever goes wrong, a document with no vector stays in the backlog."""

    def __init__(self, indexer: Indexer, embedder: Embedder, masked: Callable[[str], str]) -> None:
        self.embedder = embedder
        # The embedder as a whole is failing; or it works, and refuses some texts.
        self.outage, self.refusals = RetryPause(), RetryPause()
        self._indexer = indexer
        self._masked = masked
        self._model: IndexedModel | None = None
        self._identify_at = 0.0
        self._adopted: IndexedModel | None = None
        self.reset_in_child()
        fork_safety.reset_after_fork(self)

    def reset_in_child(self) -> None:
        self._batch_lock = threading.Lock()

    def embed_query(self, text: str) -> tuple[IndexedModel, Vector] | str:
        """A query's model and vector, or why there is none.

        In an outage the embedder is not called until the pause ends.
        """
        if self.outage.is_active() and (cause := self.outage.cause):
            return cause
        try:
            model, most = self._adopt_model(), _MOST_EMBEDDED_BY_A_SEARCH
            waiting, state = self._indexer.read(lambda session, state: (session.backlog(most + 1), state))
            # A few new messages are embedded now, so that a caller finds its own writes by meaning too.
            if 0 < waiting <= most and not self.refusals.is_active():
                refused: set[int] = set()
                for _ in range(most):
                    if self._fill_batch(_WAIT_FOR_BATCH_S, refused) is None:
                        break
            try:
                vector = self._embed([text])[0]
            except EmbedderFailed as error:
                embedders.raise_unless_texts_are_to_blame(self.embedder, error)
                return str(error)  # One refused query pauses nobody else.
            if state.outage:
                self._save_outage(None)
            return self._of_width(len(vector), model), vector
        except EmbedderFailed as error:
            self._record_outage(error)
            return str(error)
        except (StoreFull, ReadOnly, ViewDamaged) as error:
            return f"Vectors cannot be saved. {error}"

    def fill(self, progress: Progress | None = None, *, waits: bool = True) -> None:
        """Embed until the backlog is empty, or all that is left of it has been refused.

        With `waits`, this sits through the pauses that a busy embedder asks for, as long as it gets further.
        """
        refused: set[int] = set()
        total, state = self._indexer.read(lambda session, state: (session.backlog(1), state), progress)
        if not total:
            self.refusals.end()
            if self._model is not None and state.model is not None and self.outage.cause is None:
                return  # An idle memory sends nothing.
            self.forget_model()  # Asking for it again shows whether an outage is over.
        done, pauses_s = 0, list[float]()
        while True:
            try:
                self._adopt_model()
                total = done + self._indexer.read(lambda session, _: session.backlog())
                while total and (embedded := self._fill_batch(-1, refused)) is not None:
                    done, pauses_s = min(done + embedded, total), []
                    if progress:
                        progress(done, total)
                return
            except EmbedderFailed as error:
                self._record_outage(error)
                pauses_s.append(self.embedder.busy.remaining_s())
                if not (waits and isinstance(error, EmbedderBusy) and is_worth_waiting(pauses_s)):
                    return
            self.embedder.busy.wait(partial(progress, done, total) if progress else stop_if_cancelled)

    def forget_model(self) -> None:
        """Have the next use ask the embedder which model it is."""
        self._model = None

    def _adopt_model(self) -> IndexedModel:
        """Make this embedder's model the index's model, and return it as the index has it."""
        has_answered = False
        if (mine := self._model) is None or time.monotonic() > self._identify_at:
            self._model = mine = embedders.identify_model(self.embedder)
            has_answered, self._identify_at = True, time.monotonic() + _IDENTIFY_EVERY_S
        state = self._indexer.read(lambda _, state: state)
        if not embedders.is_same_model(mine, state.model) or (has_answered and state.outage):
            state = self._install(mine)
        if state.model is None:
            raise EmbedderFailed("The search index is being started anew.")
        self._adopted = mine
        self.outage.end()
        return state.model

    def _of_width(self, width: int, model: IndexedModel) -> IndexedModel:
        """The index's model, identified again if `width` is not its own: an endpoint's model can change at any time."""
        if width != len(model.sample):
            self.forget_model()
            if width != len((model := self._adopt_model()).sample):
                raise EmbedderFailed(f"The embedder {self.embedder.name!r} failed: its vectors vary in width.")
        return model

    def _install(self, mine: IndexedModel) -> IndexState:
        with self._indexer.index.writing() as session:
            if (state := load_state(session)) is None:
                raise EmbedderFailed("The search index is being started anew.")
            if not embedders.is_same_model(mine, state.model):
                # Taking the index back would have two processes embed everything in turns, for ever.
                if state.model is not None and embedders.is_same_model(mine, self._adopted):
                    raise ModelReplaced(
                        f"Another process has since reindexed with another model, {state.model.name!r}. "
                        "Give every process the same embedder."
                    )
                session.drop_vectors()
                state = replace(state, model=replace(mine, filling=secrets.token_hex(8)), refusal=None)
            save_state(session, state := replace(state, outage=None))
        return state

    def _fill_batch(self, wait_s: float, refused: set[int]) -> int | None:
        """Embed one batch. Returns how many documents got a vector, or None if there is no use in going on."""
        if not self._batch_lock.acquire(timeout=wait_s):
            return None
        try:
            return self._fill_batch_locked(refused)
        finally:
            self._batch_lock.release()

    def _fill_batch_locked(self, refused: set[int]) -> int | None:
        model, reader, size = self._adopt_model(), self._indexer.reader, self.embedder.batch.current
        seqs, state = self._indexer.read(lambda session, state: (session.unembedded(size), state))
        if not (seqs := [seq for seq in seqs if seq not in refused]):
            return None
        found, cause = self._vectors_of(seqs, state)
        if not found or any(self._of_width(len(vector), model) != model for vector in found.values() if vector):
            return 0
        with suppress(ViewDamaged), self._indexer.index.writing() as session:  # The next read mends damage.
            stored = load_state(session)
            # Erasure wins, and vectors of two models never mix.
            if not stored or stored.model != model or state.model != model or reader.erasures() != state.erasures:
                return 0
            session.put_vectors(found)
            refused.update(seq for seq, vector in found.items() if vector is None)
            is_done = not session.backlog(1)
            save_state(session, replace(stored, outage=None, refusal=None if is_done else cause or stored.refusal))
            if cause:
                self.refusals.begin(cause)
            elif is_done:
                self.refusals.end()
        return sum(map(bool, found.values()))

    def _vectors_of(self, seqs: list[int], state: IndexState) -> tuple[dict[int, Vector | None], str | None]:
        """Make one request for the first of `seqs`. Returns their vectors, or None for a text that failed and why.

        A batch that fails gives nothing, and the next one is half as large. That finds both the size which the embedder
        accepts, and a text which it does not.
        """
        embedder, texts = self.embedder, list[str]()
        embedders.raise_if_busy(embedder)
        try:
            for seq in seqs:
                texts.append(self._text(seq, state))
        except ArchiveError as error:
            if not texts:
                return {seqs[0]: None}, str(error)
        try:
            vectors = self._embed(texts)
        except EmbedderFailed as error:
            (embedder.batch.note_busy if isinstance(error, EmbedderBusy) else embedder.batch.note_failure)(len(texts))
            embedders.raise_unless_texts_are_to_blame(embedder, error)
            if len(texts) > 1:
                return {}, None
            if isinstance(error, TextsRefused):
                self.forget_model()  # Some endpoints answer 400 to everything once a key has lapsed.
            return {seqs[0]: None}, str(error)
        embedder.batch.note_success(len(texts))
        return dict(zip(seqs, vectors, strict=False)), None

    def _text(self, seq: int, state: IndexState) -> str:
        event = documents.event_at(self._indexer.reader, seq)
        # An event that has just been erased has no text, and its batch will not be kept.
        return (event and documents.embedding_text(event, state.policy)) or "-"

    def _embed(self, texts: list[str]) -> list[Vector]:
        # Masked before it is cut, since half a secret would not be recognised.
        return embedders.embed(self.embedder, [self._masked(text[: 50 * MOST_CHARS])[:MOST_CHARS] for text in texts])

    def _record_outage(self, error: EmbedderFailed) -> None:
        if isinstance(error, EmbedderBusy):
            # The model is not identified again, which could use up each request that a rate limit allows.
            self.outage.hold(str(error), self.embedder.busy.remaining_s())
        else:
            self.outage.begin(str(error))
            self.forget_model()
        if not isinstance(error, ModelReplaced):
            self._save_outage(str(error))

    def _save_outage(self, cause: str | None) -> None:
        with suppress(StoreError, ReadOnly), self._indexer.index.writing() as session:
            if state := load_state(session):
                save_state(session, replace(state, outage=cause))


class EmbeddingThread:
    """A thread that embeds what any process appends, so that no append waits for a model."""

    def __init__(self, vectors: VectorIndexer) -> None:
        self._vectors = vectors
        self._stopped = threading.Event()
        self._thread: threading.Thread | None = None
        self._process = 0

    def start(self) -> None:
        """Start the thread, once in each process, since a thread does not survive `fork`."""
        if self._process != os.getpid() and not self._stopped.is_set():
            self._process, self._stopped = os.getpid(), threading.Event()
            self._thread = threading.Thread(target=self._run, name="deedlog-embed", daemon=True)
            self._thread.start()

    def stop(self) -> None:
        if self._process != os.getpid():
            self._stopped = threading.Event()  # The parent's thread may have held its lock.
        self._stopped.set()
        if self._thread is not None and self._thread is not threading.current_thread():
            self._thread.join(_WAIT_ON_STOP_S)

    def _run(self) -> None:
        vectors = self._vectors
        while not self._stopped.wait(_LOOK_EVERY_S):
            if vectors.outage.is_active() or vectors.refusals.is_active():
                continue
            try:
                vectors.fill(self._leave_if_stopped, waits=False)
            except Exception as error:
                if not self._stopped.is_set():
                    cause = str(error) if isinstance(error, DeedlogError) else describe(error)
                    vectors.outage.begin(f"Embedding in the background has paused. {cause}")
                    logging.getLogger("deedlog").warning("%s", vectors.outage.cause)

    def _leave_if_stopped(self, done: int, total: int) -> None:
        """Progress is reported between two pages and between two batches, where work can be left."""
        if self._stopped.is_set():
            raise DeedlogError("This memory is closed.")
