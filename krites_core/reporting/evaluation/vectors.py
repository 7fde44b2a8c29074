"""An embedder that embeds each text once, however many policies replay it."""

from collections.abc import Iterable, Sequence

import numpy as np

from krites_core.curation.catalog import Progress
from krites_core.search.embedders import has_unknown_spread
from krites_core.search.embedding import Embedding
from krites_core.text import normalise
from krites_core.types import Embedder, Vector

_BATCH = 512


class Remembering:
    """Wraps an embedder. `known` has each text's vector, or None if it could not be read."""

    def __init__(self, embedder: Embedder) -> None:
        self.id = embedder.id
        self.unknown_spread = has_unknown_spread(embedder)
        self.known: dict[str, Vector | None] = {}
        self._embedding = Embedding(embedder)

    def learn(self, texts: Iterable[str], progress: Progress | None = None) -> None:
        new = sorted({normalise(text) for text in texts} - self.known.keys(), key=_by_length)
        for start in range(0, len(new), _BATCH):
            batch = new[start : start + _BATCH]
            self.known.update(zip(batch, self._embedding.of_many(batch), strict=True))
            if progress:
                progress(start + len(batch), len(new))

    def can_read(self, text: str) -> bool:
        text = normalise(text)
        if text not in self.known:
            self.learn([text])
        return self.known[text] is not None

    def embed(self, texts: Sequence[str]) -> Vector:
        return np.array([self.known[normalise(text)] for text in texts if self.can_read(text)])


def _by_length(text: str) -> tuple[int, str]:
    return len(text), text
