"""The semantic similarity of a set of texts to a query, if an embedding model is available."""

import logging
import threading
import time
from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING

from routerapp.core.text import well_formed

if TYPE_CHECKING:
    from routerapp.catalog.search.embeddings import Embedder, Vectors

logger = logging.getLogger(__name__)

# Clients give up on a call after a minute, and thousands of new tools take longer than that to embed.
_PATIENCE_SECONDS = 30
# Counted once for each model, so a download that stalls delays only the first searches.
_LOAD_PATIENCE_SECONDS = 15
_starting = threading.Lock()


class SemanticIndex:
    """Each document, like a query, is the same number of passages. Its vector is their mean."""

    def __init__(self, model: str, documents: Sequence[Sequence[str]]) -> None:
        self._model = model
        self._size = len(documents)
        self._texts = [well_formed(text) for passages in documents for text in passages]
        self._vectors: Vectors | None = None
        self._lock = threading.Lock()

    def similarities(self, query: Sequence[str]) -> list[float]:
        """A mean cosine for each document. Empty when the model is not loaded, or has yet to read every text."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        with _starting:
            loader = _loader(self._model)
        embedder = loader.wait()
        if embedder is None or not self._texts:
            return []
        with self._lock:
            if self._vectors is None and (vectors := embedder.embed_all(self._texts, deadline)) is not None:
                self._vectors = vectors.reshape(self._size, -1, vectors.shape[1]).mean(axis=1)
        if self._vectors is None:
            logger.info("This search was lexical: %d tools are still being embedded.", self._size)
            return []
        wanted = sum(embedder.embed(well_formed(text)) / len(query) for text in query)
        return list((self._vectors @ wanted).tolist())


class _Loader:
    """Downloads and loads a model in a daemon thread, which cannot keep a command from exiting."""

    def __init__(self, model: str) -> None:
        self._model = model
        self._deadline = time.monotonic() + _LOAD_PATIENCE_SECONDS
        self._thread = threading.Thread(target=_load, args=[model], name="embedding-model", daemon=True)
        self._thread.start()

    def wait(self) -> "Embedder | None":
        self._thread.join(self._deadline - time.monotonic())
        if self._thread.is_alive():
            logger.warning("This search was lexical: the embedding model %s is still being fetched.", self._model)
            return None
        return _load(self._model)


_loader = cache(_Loader)


@cache
def _load(model: str) -> "Embedder | None":
    try:
        from routerapp.catalog.search.embeddings import Embedder

        return Embedder(model)
    except ImportError as error:
        reason = f"{error.name} is not installed. Install toolcrib[semantic]."
    except Exception as error:  # the hub, the tokenizer and the runtime share no narrower base
        reason = str(error).partition("\n")[0]
    logger.warning("Search stays lexical, because the embedding model %s cannot be loaded: %s", model, reason)
    return None
