"""Runs a model on ONNX Runtime, in this process and in its forked children."""

import ctypes
import functools
import os
import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any

import numpy as np

from krites_core.forks import PerProcess, around_forks
from krites_core.types import Vector

_MAX_THREADS = 4
ALL_TOKENS = slice(None)

Source = str | bytes
"""A model's path, or the model itself."""

CROWDED = ContextVar("krites_crowded", default=False)
"""Other requests are under way, and a run must leave them a core."""


def runtime() -> Any:
    # ONNX Runtime reads this as it starts, and otherwise reports usage to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime

    return onnxruntime


def open_session(source: Source, threads: int) -> Any:
    options = runtime().SessionOptions()
    # Left to choose, it pins a thread to each core, and a caller there has to take turns with it.
    options.intra_op_num_threads = threads
    # Its threads would otherwise spin on after each run, on cores that the app needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    # Work is handed out in small pieces, so a thread that has lost its core holds up no other.
    options.add_session_config_entry("session.dynamic_block_base", "4")
    return runtime().InferenceSession(source, options, ["CPUExecutionProvider"])


def outputs_of(session: Any, batch: list[list[int]]) -> list[Vector]:
    """The model's outputs for texts that have the same number of tokens."""
    ids = np.array(batch, np.int64)
    inputs = _unpadded(ids.shape) | {"input_ids": ids}
    outputs: list[Vector] = session.run(
        None, {at.name: inputs[at.name] for at in session.get_inputs()}
    )
    return outputs


@functools.lru_cache(maxsize=256)
def _unpadded(shape: tuple[int, int]) -> dict[str, Any]:
    return {"attention_mask": np.ones(shape, np.int64), "token_type_ids": np.zeros(shape, np.int64)}


def vectors_of(session: Any, batch: list[list[int]], pooled_from: slice = ALL_TOKENS) -> Vector:
    pooled: Vector = np.add.reduce(outputs_of(session, batch)[0][:, pooled_from], axis=1)
    pooled /= np.sqrt(np.vecdot(pooled, pooled))[:, None]
    return pooled


class Model:
    """A loaded model that any thread may run.

    A fork waits for the runs under way, which hold locks inside ONNX Runtime. The child then loads
    a session of its own, since the parent's would wait for threads that the child does not have.
    If `source` is gone by then, it loads `stock`. A text's vector is the mean over the tokens in
    `pooled_from`.
    """

    _entry, _running = PerProcess(threading.Lock), PerProcess(list[None])
    _sessions = PerProcess(dict[int, Any])
    """By their number of threads."""

    def __init__(self, source: Source, stock: str, pooled_from: slice = ALL_TOKENS) -> None:
        self._source, self._stock, self._pooled_from = source, stock, pooled_from
        # On a larger machine, half of the cores are left to the app.
        cores = usable_cores()
        self._threads = min(max(cores // 2, 2), cores, _MAX_THREADS)
        # A second session holds the weights again, which only the small, prepared form is worth.
        spared = cores if source == stock else max(cores - 1, 1)
        self._crowd_threads = min(self._threads, spared)
        self._sessions[self._threads] = _lasting_session(source, self._threads)
        around_forks(self._at_rest)

    def vectors(self, batch: list[list[int]]) -> Vector:
        threads = self._crowd_threads if CROWDED.get() else self._threads
        with self._entry:
            if (session := self._sessions.get(threads)) is None:
                gone = isinstance(self._source, str) and not os.path.exists(self._source)
                session = _lasting_session(self._stock if gone else self._source, threads)
                self._sessions[threads] = session
            self._running.append(None)
        try:
            return vectors_of(session, batch, self._pooled_from)
        finally:
            self._running.pop()

    @contextmanager
    def _at_rest(self) -> Iterator[None]:
        with self._entry:
            while self._running:
                time.sleep(0.001)
            yield


def usable_cores(cgroup: Path = Path("/sys/fs/cgroup")) -> int:
    """Threads beyond a container's CPU quota would be throttled in the middle of a request."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    for names in (["cpu.max"], ["cpu/cpu.cfs_quota_us", "cpu/cpu.cfs_period_us"]):
        with suppress(OSError, ValueError):  # No quota reads as "max", or as -1.
            quota, period = map(int, " ".join((cgroup / at).read_text() for at in names).split())
            if quota > 0:
                return min(cores, max(quota // period, 1))
    return cores


def _lasting_session(source: Source, threads: int) -> Any:
    session = open_session(source, threads)
    # Never freed: in a forked child its destructor would wait for threads that are not there.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    return session
