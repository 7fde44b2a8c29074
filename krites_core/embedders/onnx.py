"""The default embedder: all-MiniLM-L6-v2 on ONNX Runtime."""

import ctypes
import functools
import hashlib
import os
import re
import sys
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from krites_core.errors import ConfigError
from krites_core.types import Vector

MODEL = "all-MiniLM-L6-v2"
_REPOSITORY = f"Xenova/{MODEL}"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_FOLDER_VARIABLE = "KRITES_MODEL_DIR"
_WIDTH = 384
_WINDOW_TOKENS = 256
_BATCH_TOKENS = 1_024
_MAX_THREADS = 4
# Letters past the Latin blocks. The vocabulary has single characters of several other scripts,
# so they are not unknown tokens, yet the model makes nothing of them.
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]")


class DownloadError(ConfigError):
    """The model could not be downloaded. It may work later."""


class OnnxEmbedder:
    """all-MiniLM-L6-v2, for English. The constructor downloads it if need be, and loads it.

    `folder`, or the variable KRITES_MODEL_DIR, names a local copy of the Xenova/all-MiniLM-L6-v2
    repository to use instead. `int8` picks the quantised model, which is faster and gives slightly
    different vectors. Raises `ConfigError` if the model cannot be had.
    """

    def __init__(self, folder: str | os.PathLike[str] | None = None, *, int8: bool = False) -> None:
        folder = folder or os.environ.get(_FOLDER_VARIABLE)
        weights = "onnx/model_quantized.onnx" if int8 else "onnx/model.onnx"
        try:
            paths = [_locate(name, folder) for name in ("tokenizer.json", weights)]
            self._tokenizer, self._session, checksum = _load(*paths)
        except Exception as error:
            raise (ConfigError if folder else DownloadError)(
                f"cannot load {MODEL} from {folder or 'huggingface.co'} ({error}). Point"
                f" {_FOLDER_VARIABLE} at a folder with tokenizer.json and {weights}"
                f" of {_REPOSITORY}"
            ) from error
        # The checksum keeps a folder that holds some other model out of this model's stores.
        self.id = f"{MODEL}{'-int8' if int8 else ''}@{checksum[:8]}"
        self._unknown = self._tokenizer.token_to_id("[UNK]")
        # The quantised model scales a batch as a whole, so a text's vector would depend on others.
        self._batch_tokens = 0 if int8 else _BATCH_TOKENS
        self.embed(["The first run is the slow one."])

    def can_read(self, text: str) -> bool:
        """False for text with another script, an unknown symbol, or more than 256 tokens."""
        if len(text) > 30 * _WINDOW_TOKENS or _OTHER_SCRIPT.search(text):
            return False
        encoding = self._tokenizer.encode(text)
        return not encoding.overflowing and self._unknown not in encoding.ids and len(encoding) > 2

    def embed(self, texts: Sequence[str]) -> Vector:
        tokens = [self._tokenizer.encode(text).ids for text in texts]
        if len(tokens) == 1:
            return self._run(tokens)
        vectors = np.empty((len(texts), _WIDTH), np.float32)
        # Longest first, in batches of like length, so that little of the work is padding.
        order = sorted(range(len(texts)), key=lambda at: -len(tokens[at]))
        while order:
            longest = len(tokens[order[0]])
            fitting = order[: max(1, self._batch_tokens // longest)]
            batch = [at for at in fitting if len(tokens[at]) >= 0.7 * longest]
            vectors[batch] = self._run([tokens[at] for at in batch])
            del order[: len(batch)]
        return vectors

    def _run(self, batch: list[list[int]]) -> Vector:
        """The longest text comes first."""
        ids, mask, types = np.zeros((3, len(batch), len(batch[0])), np.int64)
        for row, tokens in enumerate(batch):
            ids[row, : len(tokens)], mask[row, : len(tokens)] = tokens, 1
        inputs = {"input_ids": ids, "attention_mask": mask, "token_type_ids": types}
        states = self._session.run(None, inputs)[0]
        pooled: Vector = (mask.astype(np.float32)[:, None] @ states)[:, 0]
        pooled /= np.sqrt(np.vecdot(pooled, pooled))[:, None]
        return pooled


def _locate(name: str, folder: str | os.PathLike[str] | None) -> str:
    if folder:
        return str(Path(folder, name).expanduser().resolve(strict=True))
    from huggingface_hub import hf_hub_download

    # With a pinned revision, a file that is already cached needs no network.
    return str(hf_hub_download(_REPOSITORY, name, revision=_REVISION))


@functools.cache
def _load(tokenizer_path: str, weights_path: str) -> tuple[Any, Any, str]:
    # ONNX Runtime reads this as it starts, and otherwise reports usage to its maker.
    os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
    import onnxruntime
    from tokenizers import Tokenizer

    tokenizer = Tokenizer.from_file(tokenizer_path)
    tokenizer.no_padding()
    tokenizer.enable_truncation(_WINDOW_TOKENS)
    options = onnxruntime.SessionOptions()
    # Left to choose, it pins a thread to each core, and a caller there has to take turns with it.
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    options.intra_op_num_threads = min(cores, _MAX_THREADS)
    # Its threads would otherwise spin on after each run, on cores that the app needs.
    options.add_session_config_entry("session.force_spinning_stop", "1")
    session = onnxruntime.InferenceSession(weights_path, options, ["CPUExecutionProvider"])
    # Never freed: in a forked child its destructor would wait for threads that are not there.
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(session))
    with open(weights_path, "rb") as weights:
        return tokenizer, session, hashlib.file_digest(weights, "sha256").hexdigest()
