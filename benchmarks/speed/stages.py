"""Krites with a timer on each stage of a request, to show where its time goes."""

import functools
import pkgutil
import threading
import time
from collections import defaultdict
from collections.abc import Callable
from pathlib import Path
from typing import Any

from benchmarks.speed.contender import CALLER
from benchmarks.speed.ours import Busy
from benchmarks.speed.through_langchain import KritesCache

_CORE = {
    "embedder": ["search.embedders.onnx:OnnxEmbedder.embed"],
    "vector searches": [
        "search.indexes.memory:MemoryIndex.search",
        "search.indexes.memory:MemoryIndex.search_groups",
        "learning.examples:Examples.nearest",
    ],
    "store": ["storage.backends.sql:SqlBackend.read", "storage.backends.sql:SqlBackend.commit"],
    "learner's fit": ["learning.learner:Learner.predict"],
    "guard and language": ["lookup.decide:objection", "storage.snapshot:Snapshot.viewer"],
    "keys, rules and counters": [
        f"facade.requests:Requests.{method}" for method in ("lookup", "update", "begin")
    ],
}
_ADAPTER = ["_calls:ModelCall.of", "_calls:ModelCall.result"]


class _Timers:
    """A stage's time leaves out the stages that it calls. Only the first thread is timed."""

    def __init__(self) -> None:
        self.seconds: defaultdict[str, float] = defaultdict(float)
        self._thread, self._stage = threading.get_ident(), CALLER
        for stage, names in _CORE.items():
            for name in names:
                self.attach(stage, f"krites_core.{name}")

    def attach(self, stage: str, name: str) -> None:
        path, _, attribute = name.replace(":", ".").rpartition(".")
        owner = pkgutil.resolve_name(path)
        setattr(owner, attribute, self._timed(stage, getattr(owner, attribute)))

    def _timed(self, stage: str, function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def timed(*args: Any, **kwargs: Any) -> Any:
            if threading.get_ident() != self._thread:
                return function(*args, **kwargs)
            outer, self._stage, started = self._stage, stage, time.perf_counter()
            try:
                return function(*args, **kwargs)
            finally:
                took, self._stage = time.perf_counter() - started, outer
                self.seconds[stage] += took
                self.seconds[outer] -= took

        return timed


class Staged(Busy):
    def __init__(self, folder: Path, work: Path) -> None:
        self.stages = _Timers().seconds
        super().__init__(folder, work)


class StagedCache(KritesCache):
    def __init__(self, folder: Path, work: Path) -> None:
        timers = _Timers()
        for name in _ADAPTER:
            timers.attach("adapter", f"krites_langchain.{name}")
        self.stages = timers.seconds
        super().__init__(folder, work)
