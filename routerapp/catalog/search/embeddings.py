"""A local ONNX sentence-embedding model. It is imported only when one is named, since it needs the `semantic` extra."""

import hashlib
import threading
import time
from collections import OrderedDict
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from tokenizers import Tokenizer, Truncation

Vectors = NDArray[np.float32]

_MAX_TOKENS = 128
_MAX_REMEMBERED = 100_000


class Embedder:
    """One is shared by all tenants. It remembers vectors by their text, so a definition is embedded once."""

    def __init__(self, model: str) -> None:
        tokenizer, weights = _files(model)
        self._tokenizer = Tokenizer.from_file(tokenizer).compile()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = 1  # the other cores are serving calls
        self._session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self._inputs = [each.name for each in self._session.get_inputs()]
        self._remembered: OrderedDict[bytes, Vectors] = OrderedDict()
        self._lock = threading.Lock()
        self.embed("A model that cannot run should fail now.")

    def embed(self, text: str) -> Vectors:
        encoding = self._tokenizer.encode(text, padding=None, truncation=Truncation(max_length=_MAX_TOKENS))
        ids = np.array([encoding.ids], dtype=np.int64)
        feed = {"input_ids": ids, "attention_mask": np.ones_like(ids), "token_type_ids": np.zeros_like(ids)}
        output = self._session.run(None, {name: feed[name] for name in self._inputs})[0][0]
        vector: Vectors = output.mean(axis=0) if output.ndim == 2 else output
        return vector / (np.linalg.norm(vector) or np.float32(1))

    def embed_all(self, texts: Sequence[str], deadline: float) -> Vectors | None:
        """None if time runs out. The work is kept, so the next attempt gets further."""
        vectors = []
        for text in texts:
            key = hashlib.sha256(text.encode()).digest()
            with self._lock:
                vector = self._remembered.get(key)
            if vector is None:
                if time.monotonic() > deadline:
                    return None
                vector = self.embed(text)
            self._remember(key, vector)
            vectors.append(vector)
        return np.stack(vectors)

    def _remember(self, key: bytes, vector: Vectors) -> None:
        with self._lock:
            self._remembered[key] = vector
            self._remembered.move_to_end(key)
            if len(self._remembered) > _MAX_REMEMBERED:
                self._remembered.popitem(last=False)


def _files(model: str) -> tuple[Path, Path]:
    folder = Path(model).expanduser()
    if folder.is_dir() or folder.is_absolute() or model.startswith("."):
        weights = folder / "model.onnx"
        return folder / "tokenizer.json", weights if weights.exists() else folder / "onnx" / "model.onnx"
    return _from_hub(model, "tokenizer.json"), _from_hub(model, "onnx/model.onnx")


def _from_hub(model: str, name: str) -> Path:
    from huggingface_hub import hf_hub_download, try_to_load_from_cache

    # `hf_hub_download` asks the hub even about a file that it has, and a firewall may leave that unanswered.
    cached = try_to_load_from_cache(model, name)
    return Path(cached if isinstance(cached, str) else hf_hub_download(model, name))
