"""LangChain and LlamaIndex embeddings as the embedder, known by their methods alone."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from krites_core.errors import ConfigError
from krites_core.types import Vector

_BATCH_METHODS = ("embed_documents", "get_text_embedding_batch")
_NAMING_FIELDS = (
    "model",
    "model_name",
    "model_id",
    "deployment",
    "dimensions",
    "size",
    "embed_dim",
)
# Neither framework tells a model's window. This much English fits the smallest common one.
_MAX_CHARS = 1_000


class FrameworkEmbedder:
    """Both sides of a comparison are questions, so all go through the one batch method."""

    def __init__(self, embeddings: Any) -> None:
        methods = [getattr(embeddings, m) for m in _BATCH_METHODS if hasattr(embeddings, m)]
        if not methods:
            raise ConfigError(
                f"embedder={type(embeddings).__name__} needs `id` and `embed(texts)`, or has to be"
                " a LangChain or LlamaIndex embedding model"
            )
        self._embed: Callable[[list[str]], list[list[float]]] = methods[0]
        values = (getattr(embeddings, name, None) for name in _NAMING_FIELDS)
        names = dict.fromkeys(str(value) for value in values if isinstance(value, str | int))
        self.id = ":".join([type(embeddings).__name__, *names])
        self._can_read: Callable[[str], bool] | None = getattr(embeddings, "can_read", None)

    def can_read(self, text: str) -> bool:
        """Without the model's own `can_read`, only short text that an English model can read."""
        if self._can_read:
            return self._can_read(text)
        return len(text) <= _MAX_CHARS and all(map(_is_latin_or_punctuation, text))

    def embed(self, texts: Sequence[str]) -> Vector:
        """Frameworks do not promise unit length. A row with no direction is left as it is."""
        rows = np.array(self._embed(list(texts)), np.float32)
        lengths = np.linalg.norm(rows, axis=-1, keepdims=True)
        np.divide(rows, lengths, out=rows, where=(lengths > 0) & np.isfinite(lengths))
        return rows


def _is_latin_or_punctuation(char: str) -> bool:
    return char < "\u0370" or "\u1e00" <= char < "\u1f00" or "\u2000" <= char < "\u20d0"
