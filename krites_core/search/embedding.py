"""Embeds questions for requests: once each, batched across callers, and within a deadline.

The embedder runs on a worker thread, since a caller could not walk away from its own hung call.
Questions that arrive while the worker is busy form its next batch, so a lone caller never waits
for company. A worker stuck past the deadline is replaced; after that, one caller at a time waits to
find out whether the embedder is back, and the others fail at once.

The default embedder does bounded work in this process and cannot hang, so a caller that finds it
idle runs it directly, and saves waking the worker and being woken.
"""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import Future

import numpy as np
from cachetools import LRUCache

from krites_core.errors import ConfigError, KritesError, UnavailableError, describe
from krites_core.forks import in_each_process
from krites_core.search.embedders import can_read
from krites_core.search.embedders.onnx import OnnxEmbedder
from krites_core.search.embedders.sessions import CROWDED
from krites_core.text import digest
from krites_core.types import Embedder, Vector

_RECENT = 2_048
# Callers wait for their whole batch. Small ones let the first go on while the rest are embedded.
_MAX_BATCH, _MAX_LOCAL_BATCH = 64, 8
_MAX_WORKERS = 8
_IDLE_SECONDS = 10.0


class Embedding:
    """`admit` is told the width of the vectors, and raises if the store holds another."""

    def __init__(
        self,
        embedder: Embedder,
        timeout_seconds: float = threading.TIMEOUT_MAX,
        admit: Callable[[int], None] = lambda width: None,
    ) -> None:
        self.embedder = embedder
        self._timeout_seconds = timeout_seconds
        self._admit = admit
        in_each_process(self._begin)

    def _begin(self) -> None:
        self._changed = threading.Condition(threading.Lock())
        self._recent: LRUCache[str, Future[Vector | None]] = LRUCache(_RECENT)
        self._waiting: dict[str, Future[Vector | None]] = {}
        self._callers = 0
        self._timed_out = False
        self._probe: Future[Vector | None] | None = None
        self._busy_since: dict[threading.Thread, float | None] = {}

    def of(self, question: str) -> Vector | None:
        """The question's vector, or None if the embedder cannot read it."""
        key, direct = digest(question), False
        with self._changed:
            result = self._recent.get(key)
            if result is None:
                direct = isinstance(self.embedder, OnnxEmbedder) and not (
                    self._callers or self._timed_out
                )
                result = self._recent[key] = Future() if direct else self._submit(question)
            self._callers += 1
        try:
            if direct:
                self._fulfil({question: result})
            vector = result.result(self._timeout_seconds)
        except (KritesError, TimeoutError) as error:
            with self._changed:
                self._recent.pop(key, None)
                self._timed_out, self._probe = isinstance(error, TimeoutError), None
            if isinstance(error, KritesError):
                raise
            raise UnavailableError(
                f"the embedder took over timeout_seconds={self._timeout_seconds}"
            ) from None
        finally:
            with self._changed:
                self._callers -= 1
        if vector is not None:
            self._admit(len(vector))
        return vector

    def of_many(self, texts: Sequence[str]) -> list[Vector | None]:
        """For work that no request waits for: on the calling thread, with no deadline."""
        vectors = self._embed(texts)
        for width in {len(vector) for vector in vectors if vector is not None}:
            self._admit(width)
        return vectors

    def _embed(self, texts: Sequence[str]) -> list[Vector | None]:
        try:
            readable = [text for text in texts if can_read(self.embedder, text)]
            rows = np.asarray(self.embedder.embed(readable) if readable else [[1]], np.float32)
        except KritesError:
            raise
        except Exception as error:
            raise UnavailableError(f"the embedder failed: {describe(error)}") from error
        if rows.ndim != 2 or len(rows) != max(len(readable), 1):
            raise ConfigError(
                f"embedder {self.embedder.id!r} gave shape {rows.shape} for {len(readable)} texts;"
                " it must give one row for each"
            )
        # A row with no direction says nothing about its text, which is then matched exactly.
        lengths = np.sqrt(np.vecdot(rows, rows)).tolist()
        found = {
            text: row / length
            for text, row, length in zip(readable, rows, lengths, strict=False)
            if 0 < length < np.inf
        }
        return [found.get(text) for text in texts]

    def _submit(self, question: str) -> Future[Vector | None]:
        if self._probe and self._probe.done():
            self._timed_out, self._probe = False, None
        if self._probe:
            raise UnavailableError("the embedder is not answering")
        self._ensure_worker()
        result = self._waiting.setdefault(question, Future())
        if self._timed_out:
            self._probe = result
        self._changed.notify()
        return result

    def _ensure_worker(self) -> None:
        overdue = time.monotonic() - self._timeout_seconds
        if any(since is None or since > overdue for since in self._busy_since.values()):
            return
        if len(self._busy_since) >= _MAX_WORKERS:
            raise UnavailableError("the embedder is not answering")
        worker = threading.Thread(target=self._work, name="krites-embedder", daemon=True)
        worker.start()
        self._busy_since[worker] = None

    def _work(self) -> None:
        CROWDED.set(True)
        while batch := self._next_batch():
            self._fulfil(batch)

    def _fulfil(self, batch: dict[str, Future[Vector | None]]) -> None:
        try:
            vectors = self._embed(list(batch))
        except KritesError as error:
            for result in batch.values():
                result.set_exception(error)
        else:
            for result, vector in zip(batch.values(), vectors, strict=True):
                result.set_result(vector)

    def _next_batch(self) -> dict[str, Future[Vector | None]]:
        me = threading.current_thread()
        with self._changed:
            self._busy_since[me] = None
            if not self._changed.wait_for(lambda: self._waiting, _IDLE_SECONDS):
                del self._busy_since[me]
                return {}
            self._busy_since[me] = time.monotonic()
            most = _MAX_LOCAL_BATCH if isinstance(self.embedder, OnnxEmbedder) else _MAX_BATCH
            return {text: self._waiting.pop(text) for text in list(self._waiting)[:most]}
