"""Embedders, which turn texts into vectors: the checked call of any embedder, and the two that deedlog provides.

An embedder is never trusted to answer, or to answer in the right shape.
"""

import json
import math
import os
import threading
from array import array
from collections.abc import Iterable
from contextlib import suppress
from datetime import timedelta
from hashlib import sha256
from importlib.util import find_spec
from itertools import islice
from pathlib import Path
from typing import Any

from deedlog.events.callbacks import only_reading, resolve
from deedlog.events.errors import DeedlogError, InvalidInput, MissingExtra
from deedlog.events.limits import check_count, check_name
from deedlog.events.messages import well_formed
from deedlog.events.search_ports import Vector
from deedlog.events.values import describe
from deedlog.recall import pacing
from deedlog.recall.configuration import USUAL_BATCH_SIZE, Embedder
from deedlog.recall.endpoint import Endpoint, EndpointFailed
from deedlog.recall.index_state import IndexedModel
from deedlog.storage import fork_safety
from deedlog.storage.derived_rows import plain_cosines

# Models read only the start of a text, and endpoints refuse one that is too long.
MOST_CHARS = 2000

_WIDEST = 16_000  # As in pgvector.
_SAME_MODEL_COSINE = 0.98
_UNRELATED = ["The invoice was paid on Tuesday.", "Owls hunt in old forests.", "How do I tune a violin?"]

_registering = threading.Lock()  # fastembed keeps one list of models for the whole process.

# Collecting a parent's model would wait for threads that the child does not have.
_parent_models: list[object] = []


class EmbedderFailed(DeedlogError):
    """An embedder raised, or gave unusable vectors. A caller of `recall` gets a degraded result instead."""


class EmbedderBusy(EmbedderFailed):
    """An embedder is over its rate limit, or overloaded. No text is to blame, and it is not called for a while."""


class TextsRefused(EmbedderFailed):
    """An embedder works, and says that it refuses these texts, or so many at once."""


def embed(embedder: Embedder, texts: list[str]) -> list[Vector]:
    """One quantised vector for each text. Any failure of the embedder is raised as EmbedderFailed."""
    raise_if_busy(embedder)
    try:
        with only_reading("an embedder"):
            vectors = [_quantised(each) for each in islice(resolve(embedder.embed(list(texts))), len(texts) + 1)]
        if len(vectors) != len(texts):
            raise EmbedderFailed(f"it gave {'too many' if vectors[len(texts) :] else 'too few'} vectors")
        if len(set(map(len, vectors))) > 1:
            raise EmbedderFailed("it gave vectors of different widths")
    except Exception as error:
        cause = str(error) if isinstance(error, DeedlogError) else describe(error)
        # Other users are shown the cause, so it must not quote the texts.
        for text in sorted(texts, key=len, reverse=True):
            for form in (text, repr(text)[1:-1], ascii(text)[1:-1]) if len(text) > 3 else ():
                cause = cause.replace(form, "...")
        cause = f"The embedder {embedder.name!r} failed: {well_formed(cause[:300].rstrip('.'))}."
        if (pause_s := pacing.requested_pause_s(error)) is not None:
            embedder.busy.begin(cause, pause_s)
            raise EmbedderBusy(cause) from error
        raise (TextsRefused if pacing.is_bad_request(error) else EmbedderFailed)(cause) from error
    if not embedder.busy.is_active():  # Another thread may just have been told to pause.
        embedder.busy.end()
    return vectors


def raise_if_busy(embedder: Embedder) -> None:
    if embedder.busy.is_active():
        raise EmbedderBusy(embedder.busy.cause or "The embedder is busy.")


def raise_unless_texts_are_to_blame(embedder: Embedder, error: EmbedderFailed) -> None:
    """Tell a failure of the embedder from a refusal of some texts, by a fixed sentence if the error does not say."""
    if isinstance(error, EmbedderBusy):
        raise error
    if not isinstance(error, TextsRefused):
        embed(embedder, _UNRELATED[:1])


def identify_model(embedder: Embedder) -> IndexedModel:
    """Identify an embedder's model by its vectors for fixed sentences. None of the user's text is sent."""
    vectors = []
    if embedder.batch.most >= len(_UNRELATED):
        with suppress(TextsRefused):  # Some endpoints take one text at a time.
            vectors = embed(embedder, _UNRELATED)
    first, second, third = vectors or [embed(embedder, [sentence])[0] for sentence in _UNRELATED]
    if not len(first) == len(second) == len(third):
        raise EmbedderFailed(f"The embedder {embedder.name!r} failed: its vectors vary in width.")
    unrelated = plain_cosines([second, third], first) + plain_cosines([third], second)
    return IndexedModel(embedder.name, first, min(0.9, max(0.0, sum(unrelated) / 3)), "")


def is_same_model(one: IndexedModel, other: IndexedModel | None) -> bool:
    if other is None or (one.name, len(one.sample)) != (other.name, len(other.sample)):
        return False
    return one.sample == other.sample or plain_cosines([one.sample], other.sample)[0] >= _SAME_MODEL_COSINE


def _quantised(vector: Iterable[float]) -> Vector:
    numbers = [float(number) for number in islice(vector, _WIDEST + 1)]
    if not 0 < len(numbers) <= _WIDEST or not all(map(math.isfinite, numbers)):
        raise EmbedderFailed(f"a vector must hold 1 to {_WIDEST:,} finite numbers")
    if not (largest := max(map(abs, numbers))):
        # A zero vector has no direction, so it gets one that is near nothing in particular.
        return array("b", [(-1) ** place for place in range(len(numbers))]).tobytes()
    return array("b", [round(number / largest * 127) for number in numbers]).tobytes()


class LocalEmbedder(Embedder):
    """An embedder that runs an ONNX model on this machine, with fastembed.

    `model` is a folder, or the name of a model on the Hugging Face hub, which is fetched only with `download`. The
    folder holds `file`, `config.json` and the tokenizer's files. `pooling` is "mean" or "cls", as the model's card
    says. The model is loaded when first used.
    """

    def __init__(
        self,
        model: str | os.PathLike[str],
        *,
        file: str = "onnx/model_quantized.onnx",
        pooling: str = "mean",
        download: bool = False,
        threads: int = 1,
    ) -> None:
        if find_spec("fastembed") is None:
            raise MissingExtra("A local model needs the 'embeddings' extra. In a clone: pip install '.[embeddings]'")
        if pooling not in ("mean", "cls"):
            raise InvalidInput(f"pooling is 'mean' or 'cls', not {pooling!r:.60}.")
        given = check_name(os.fspath(model) if isinstance(model, os.PathLike) else model, "model")
        is_folder = isinstance(model, os.PathLike) or os.path.isdir(given) or given.startswith(("/", ".", "~"))
        self._folder = Path(given).expanduser().absolute() if is_folder else None
        self._hub_name, self._file, self._pooling = given, check_name(file, "model's file"), pooling
        self._download, self._threads = download, max(1, check_count(threads, "threads"))
        self.reset_in_child()
        fork_safety.reset_after_fork(self)
        cached = "the Hugging Face hub, then its cache on this machine" if download else "the Hugging Face cache"
        name = self._folder.name if self._folder else given
        super().__init__(f"{name}/{file}", self._embed, location=str(self._folder or cached))

    def reset_in_child(self) -> None:
        """The runtime's threads do not survive `fork`, so a child loads the model again."""
        _parent_models.append(getattr(self, "_model", None))
        self._model: Any = None
        self._loading = threading.Lock()

    def _embed(self, texts: list[str]) -> Iterable[Iterable[float]]:
        with self._loading:
            self._model = self._model or self._load()
        # One at a time: a quantised model's vector for a text depends on the rest of its batch.
        return [vector.tolist() for vector in self._model.embed(texts, batch_size=1)]

    def _load(self) -> Any:
        for switch in ("HF_HUB_DISABLE_TELEMETRY", "ORT_DISABLE_TELEMETRY"):
            os.environ.setdefault(switch, "1")
        import onnxruntime  # type: ignore[import-untyped]

        onnxruntime.disable_telemetry_events()
        from fastembed import TextEmbedding
        from fastembed.common.model_description import ModelSource, PoolingType

        folder = self._folder or self._from_hub()
        for needed in (self._file, "config.json", "tokenizer.json"):
            if not (folder / needed).is_file():
                raise EmbedderFailed(f"{folder} has no {needed}")
        config = json.loads((folder / "config.json").read_bytes())
        name = "deedlog/" + sha256(repr((str(folder), self._file, self._pooling)).encode()).hexdigest()[:16]
        with _registering:
            if all(each["model"] != name for each in TextEmbedding.list_supported_models()):
                width, pooling = config.get("hidden_size", config.get("dim", 0)), PoolingType[self._pooling.upper()]
                TextEmbedding.add_custom_model(name, pooling, True, ModelSource(hf=name), width, self._file)
        place = str(folder)
        return TextEmbedding(name, place, self._threads, cuda=False, specific_model_path=place, local_files_only=True)

    def _from_hub(self) -> Path:
        from huggingface_hub import snapshot_download

        def fetch(*, offline: bool) -> Path:
            wanted = ["*.json", self._file]
            return Path(snapshot_download(self._hub_name, allow_patterns=wanted, local_files_only=offline))

        try:
            if ((cached := fetch(offline=True)) / self._file).exists():
                return cached
        except OSError:
            pass
        if not self._download:
            raise EmbedderFailed(f"{self._hub_name} is not on this machine; give its folder, or download=True")
        return fetch(offline=False)


class OpenAIEmbedder(Embedder):
    """An embedder that calls an endpoint with OpenAI's embeddings API.

    `url` is the API's base, such as http://127.0.0.1:11434/v1. Texts go to that host alone: no key or proxy is taken
    from the environment, and no redirect is followed.
    """

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None = None,
        dimensions: int | None = None,
        timeout: timedelta = timedelta(seconds=10),
        batch_size: int = USUAL_BATCH_SIZE,
    ) -> None:
        self._endpoint = Endpoint(url, "/embeddings", api_key, timeout)
        self._fields = {"model": model} | ({} if dimensions is None else {"dimensions": dimensions})
        super().__init__(model, self._embed, location=self._endpoint.location, batch_size=batch_size)

    def _embed(self, texts: list[str]) -> list[list[float]]:
        answer = self._endpoint.post(self._fields | {"input": texts, "encoding_format": "float"})
        try:
            items = json.loads(answer)["data"]
            vectors = {item.get("index", place): item["embedding"] for place, item in enumerate(items)}
            return [vectors[place] for place in range(len(items))]
        except (ValueError, LookupError, TypeError, AttributeError):
            raise EndpointFailed(f"{self.location} did not answer with a list of embeddings") from None
