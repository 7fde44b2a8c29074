"""Finds the form of the default model that is fastest on this processor, and keeps it on disk.

One process prepares it while the others wait. The file appears whole or not at all, and is empty if
the stock model was the fastest. Damaged weights would load and give wrong vectors, so a checksum is
kept beside it. Nothing that goes wrong here stops a start.
"""

import contextlib
import hashlib
import logging
import os
import platform
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np

from krites_core.errors import describe
from krites_core.search.embedders.sessions import (
    Model,
    Source,
    open_session,
    outputs_of,
    runtime,
    vectors_of,
)
from krites_core.text import digest
from krites_core.types import Vector

_log = logging.getLogger("krites")

# Raise it when fusion.py or the samples change, so that older files are not used.
_RECIPE = 5
_WAIT_SECONDS = 60
_LEAST_COSINE = 0.996
_LEAST_GAIN = 0.9
_ROUNDS = 3
_SAMPLES = (
    "Where is my order?",
    "hi, can i get a refund for the 2 shirts I bought on Monday",
    "The weather in Paris was cold, so we stayed inside and read.",
    "How do I reset my password?",
    "thanks",
    "What time does the pharmacy close on Sundays, and is parking free?",
    "My laptop won't start after the update!",
    "Tell me about treatment options for a sore knee.",
)


def fastest_model(stock: str, tokenize: Callable[[str], list[int]]) -> Model:
    """The model in the file `stock`, in its fastest form. The first call takes a few seconds."""
    from huggingface_hub import constants

    path = Path(constants.HF_ASSETS_CACHE, "krites", f"all-MiniLM-L6-v2-{_setting()}.onnx")
    if model := _kept(path, stock):
        return model
    from filelock import FileLock

    with contextlib.ExitStack() as stack:
        locked = False
        with contextlib.suppress(OSError, NotImplementedError):
            path.parent.mkdir(parents=True, exist_ok=True)
            locked = bool(stack.enter_context(FileLock(path.with_suffix(".lock"), _WAIT_SECONDS)))
        if model := _kept(path, stock):
            return model
        try:
            fastest = _fastest(stock, [tokenize(text) for text in _SAMPLES])
        except Exception as error:
            _log.warning("the embedder runs in its slower stock form: %s", describe(error))
            return Model(stock, stock)
        if locked:
            with contextlib.suppress(OSError):
                _write(path, fastest)
    if model := _kept(path, stock):
        return model
    _log.warning("cannot write in %s, so each start prepares the embedder again", path.parent)
    return Model(fastest or stock, stock)


def _setting() -> str:
    """What the choice depends on, since machines of several kinds may share a cache folder."""
    extensions = np.show_config("dicts").get("SIMD Extensions")
    return digest(str(_RECIPE), runtime().__version__, platform.machine(), str(extensions))[:12]


def _kept(path: Path, stock: str) -> Model | None:
    try:
        with path.open("rb") as file:
            checksum = hashlib.file_digest(file, "sha256").hexdigest()
        if checksum != path.with_suffix(".sha256").read_text():
            return None
        return Model(str(path) if path.stat().st_size else stock, stock)
    except Exception:  # ONNX Runtime's errors for a damaged file have no base of their own.
        return None


def _write(path: Path, model: bytes) -> None:
    # One name, so that what a killed process left is overwritten by the next.
    partial = path.with_suffix(".partial")
    try:
        with partial.open("wb") as file:
            file.write(model)
            file.flush()
            os.fsync(file.fileno())
        path.with_suffix(".sha256").write_text(hashlib.sha256(model).hexdigest())
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


def _fastest(stock: str, samples: list[list[int]]) -> bytes:
    """The first form that is true to the stock model and clearly faster, or no bytes."""
    from krites_core.search.embedders import fusion

    def run(model: bytes) -> list[Vector]:
        session = open_session(model, 1)
        outputs = zip(*(outputs_of(session, [tokens]) for tokens in samples), strict=True)
        return [np.concatenate(texts, axis=1)[0] for texts in outputs]

    weights = fusion.weights_of(stock)
    if _is_better(model := fusion.eight_bit(weights, run), stock, samples):
        return model
    return model if _is_better(model := fusion.full_precision(weights), stock, samples) else b""


def _is_better(model: Source, stock: Source, samples: list[list[int]]) -> bool:
    """Timed in turns, by one thread's own clock, so that a busy machine does not sway it."""
    sessions = open_session(model, 1), open_session(stock, 1)
    seconds = np.empty((_ROUNDS, len(samples), 2))
    vectors = {}
    for turn, text, side in np.ndindex(seconds.shape):
        started = time.thread_time()
        vectors[text, side] = vectors_of(sessions[side], [samples[text]])[0]
        seconds[turn, text, side] = time.thread_time() - started
    ours, theirs = np.median(seconds.sum(axis=1), axis=0)
    cosine = np.mean([vectors[text, 0] @ vectors[text, 1] for text in range(len(samples))])
    return bool(cosine >= _LEAST_COSINE and ours <= _LEAST_GAIN * theirs)
