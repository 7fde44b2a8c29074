"""Embedders, and the choice among them."""

import functools
from collections.abc import Sequence

from krites_core.errors import ConfigError
from krites_core.search.embedders.framework import FrameworkEmbedder
from krites_core.search.embedders.onnx import MODEL, OnnxEmbedder
from krites_core.search.embedders.sentence_transformer import PREFIX, SentenceTransformerEmbedder
from krites_core.types import Embedder, Vector


def as_embedder(given: object) -> Embedder:
    """What `embedder=` means."""
    if given is None:
        return OnnxEmbedder()
    return given if isinstance(given, Embedder) else FrameworkEmbedder(given)


def can_read(embedder: Embedder, text: str) -> bool:
    check = getattr(embedder, "can_read", None)
    return check is None or bool(check(text))


def has_unknown_spread(embedder: Embedder) -> bool:
    """Whether it runs a model of the user's choice, which the default thresholds may not suit."""
    return bool(getattr(embedder, "unknown_spread", True))


def embedder_named(embedder_id: str) -> Embedder:
    """Load one of the built-in embedders from its id, with or without its checksum."""
    name = embedder_id.partition("@")[0]
    if name in (MODEL, f"{MODEL}-int8"):
        return OnnxEmbedder(int8=name != MODEL)
    if embedder_id.startswith(PREFIX):
        model, _, prompt = embedder_id.removeprefix(PREFIX).partition("|")
        return SentenceTransformerEmbedder(model, prompt=prompt)
    raise ConfigError(
        f"{embedder_id!r} is not a built-in embedder ({MODEL}, {MODEL}-int8 or {PREFIX}NAME);"
        " pass the app's own embedder"
    )


class StoredEmbedder:
    """The embedder that a store names, loaded only if something has to be embedded."""

    def __init__(self, embedder_id: str) -> None:
        self.id = embedder_id
        self.unknown_spread = not embedder_id.startswith(MODEL)

    @functools.cached_property
    def _loaded(self) -> Embedder:
        return self.load()

    def load(self) -> Embedder:
        embedder = embedder_named(self.id)
        if embedder.id != self.id:
            raise ConfigError(f"the store needs embedder {self.id!r}; found {embedder.id!r}")
        return embedder

    def can_read(self, text: str) -> bool:
        return can_read(self._loaded, text)

    def embed(self, texts: Sequence[str]) -> Vector:
        return self._loaded.embed(texts)
