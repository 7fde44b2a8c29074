"""Lets an app boot while the default embedder cannot be downloaded."""

import time
from collections.abc import Sequence

from krites_core.embedders.onnx import MODEL, DownloadError, OnnxEmbedder
from krites_core.errors import UnavailableError
from krites_core.types import Embedder, Vector

_RETRY_SECONDS = 30.0


class MissingEmbedder:
    """Stands in for the default embedder until `retry` gets it. Only exact matches are served."""

    id = MODEL

    def __init__(self, error: DownloadError) -> None:
        self.error = UnavailableError(f"{error}. Until then, only exact matches are served")
        self._tried_at = time.monotonic()

    def embed(self, texts: Sequence[str]) -> Vector:
        raise UnavailableError(str(self.error))

    def retry(self) -> Embedder:
        """The real embedder, or a stand-in again. It tries twice a minute at most."""
        return self if time.monotonic() - self._tried_at < _RETRY_SECONDS else default_embedder()


def default_embedder() -> Embedder:
    try:
        return OnnxEmbedder()
    except DownloadError as error:
        return MissingEmbedder(error)
