"""Lets an app boot while the default embedder cannot be downloaded."""

import os
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future, wait
from contextlib import suppress

from krites_core.errors import UnavailableError, describe
from krites_core.search.embedders.onnx import MODEL, DownloadError, OnnxEmbedder
from krites_core.types import Embedder, Vector

_RETRY_SECONDS = 30.0
# How long a start waits for a hub that answers, but is slow.
_DOWNLOAD_SECONDS = 120.0


class MissingEmbedder:
    """Stands in for the default embedder while a thread loads it. Only exact matches are served."""

    id = MODEL
    unknown_spread = False

    def __init__(self, load: Callable[[], Embedder], cause: str = "") -> None:
        self._load, self._cause = load, cause or f"{MODEL} is still being downloaded"
        self._tried_at, self._process = time.monotonic(), os.getpid()
        self._loaded: Future[Embedder] = Future()
        threading.Thread(target=self._run, name="krites-download", daemon=True).start()

    @property
    def reason(self) -> str:
        return f"{self._cause}. Until then, only exact matches are served"

    def _run(self) -> None:
        try:
            self._loaded.set_result(self._load())
        except Exception as error:
            self._cause = describe(error)
            self._loaded.set_exception(error)

    def embed(self, texts: Sequence[str]) -> Vector:
        raise UnavailableError(self.reason)

    def retry(self, patience_seconds: float = 0) -> Embedder:
        """The real embedder, or a stand-in again. It tries twice a minute at most."""
        if wait([self._loaded], patience_seconds).done:
            with suppress(DownloadError):
                return self._loaded.result()
        elif self._process == os.getpid():  # A forked child has no thread to wait for.
            return self
        is_due = time.monotonic() - self._tried_at >= _RETRY_SECONDS
        return MissingEmbedder(self._load, self._cause) if is_due else self


def default_embedder(load: Callable[[], Embedder] = OnnxEmbedder) -> Embedder:
    return MissingEmbedder(load).retry(_DOWNLOAD_SECONDS)
