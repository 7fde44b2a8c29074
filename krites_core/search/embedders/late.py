"""Lets an app boot while the default embedder cannot be downloaded."""

import time
from collections.abc import Callable, Sequence

from krites_core.errors import UnavailableError
from krites_core.search.embedders.onnx import MODEL, DownloadError, OnnxEmbedder
from krites_core.types import Embedder, Vector

_RETRY_SECONDS = 30.0


class MissingEmbedder:
    """Stands in for the default embedder until `retry` gets it. Only exact matches are served."""

    id = MODEL

    def __init__(self, error: DownloadError, load: Callable[[], Embedder]) -> None:
        self.reason = f"{error}. Until then, only exact matches are served"
        self._load = load
        self._tried_at = time.monotonic()

    def embed(self, texts: Sequence[str]) -> Vector:
        raise UnavailableError(self.reason)

    def retry(self) -> Embedder:
        """The real embedder, or a stand-in again. It tries twice a minute at most."""
        is_due = time.monotonic() - self._tried_at >= _RETRY_SECONDS
        return default_embedder(self._load) if is_due else self


def default_embedder(load: Callable[[], Embedder] = OnnxEmbedder) -> Embedder:
    try:
        return load()
    except DownloadError as error:
        return MissingEmbedder(error, load)
