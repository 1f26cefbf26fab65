"""An ONNX model on this machine, run by fastembed."""

import json
import os
import threading
from collections.abc import Iterable
from hashlib import sha256
from importlib.util import find_spec
from pathlib import Path
from typing import Any

from deedlog.events.errors import InvalidInput, MissingExtra
from deedlog.events.limits import check_count, check_name
from deedlog.recall.embedding import EmbedderFailed
from deedlog.recall.settings import Embedder
from deedlog.stores import forking

_registering = threading.Lock()  # fastembed keeps one list of models for the whole process.


class LocalEmbedder(Embedder):
    """`model` is a folder, or the name of a model on the Hugging Face hub, which is fetched only with `download`.

    The folder holds `file`, `config.json` and the tokenizer's files. `pooling` is "mean" or "cls", as the model's
    card says. It is loaded when first used.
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
        forking.reset_after_fork(self)
        cached = "the Hugging Face hub, then its cache on this machine" if download else "the Hugging Face cache"
        name = self._folder.name if self._folder else given
        super().__init__(f"{name}/{file}", self._embed, location=str(self._folder or cached))

    def reset_in_child(self) -> None:
        """The runtime's threads do not survive `fork`, so a child loads the model again."""
        _inherited.append(getattr(self, "_model", None))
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


# Collecting a parent's model would wait for threads that the child does not have.
_inherited: list[object] = []
