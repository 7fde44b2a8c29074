"""Any sentence-transformers model as the embedder."""

import threading
from collections.abc import Sequence

import numpy as np

from krites_core.errors import ConfigError, require
from krites_core.forks import PerProcess
from krites_core.types import Vector

PREFIX = "sentence-transformers:"
# A longer text would take seconds, and one vector says little of it.
_WINDOW_TOKENS = 512


class SentenceTransformerEmbedder:
    """A model by name or folder, multilingual ones included. The constructor loads it.

    `prompt` goes before each question, for models that were trained with one ("query: " for E5).
    Needs the `sentence-transformers` extra. Raises `ConfigError` if the model cannot be loaded.
    """

    # The tokenizer changes its own truncation settings on each call.
    _lock = PerProcess(threading.Lock)

    def __init__(self, model: str, *, prompt: str = "", device: str | None = None) -> None:
        library = require("sentence_transformers", extra="sentence-transformers")
        try:
            self._model = library.SentenceTransformer(model, device=device)
            # Some models are published in half precision, which most processors have to emulate.
            if self._model.device.type == "cpu":
                self._model.float()
        except Exception as error:
            raise ConfigError(f"cannot load the embedding model {model!r}: {error}") from error
        self._model.max_seq_length = min(self._model.max_seq_length, _WINDOW_TOKENS)
        self.id = f"{PREFIX}{model}|{prompt}" if prompt else f"{PREFIX}{model}"
        self._prompt = prompt

    def can_read(self, text: str) -> bool:
        """False for text with an unknown token, or longer than the model's window."""
        tokenizer, window = self._model.tokenizer, self._model.max_seq_length
        with self._lock:
            ids = tokenizer(self._prompt + text, truncation=True, max_length=window + 1).input_ids
        return len(ids) <= window and tokenizer.unk_token_id not in ids

    def embed(self, texts: Sequence[str]) -> Vector:
        prompted = [self._prompt + text for text in texts]
        with self._lock:
            rows = self._model.encode(prompted, normalize_embeddings=True, show_progress_bar=False)
        return np.asarray(rows, np.float32)
