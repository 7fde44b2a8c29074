"""Embedders, and the choice among them."""

import functools
import re
from collections.abc import Sequence

from krites_core.errors import ConfigError, require
from krites_core.search.embedders.framework import FrameworkEmbedder
from krites_core.search.embedders.onnx import HUB_PREFIX, MODEL, OnnxEmbedder
from krites_core.search.embedders.sentence_transformer import PREFIX, SentenceTransformerEmbedder
from krites_core.types import Embedder, Vector

MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
_ENGLISH_MODELS = re.compile(r"all-MiniLM|all-mpnet|multi-qa-|-en(-v[\d.]+)?(@|$)|e5-\w+-v2")


def as_embedder(given: object) -> Embedder:
    """What `embedder=` means."""
    if given is None:
        return OnnxEmbedder()
    if isinstance(given, str):
        return embedder_named(given)
    return given if isinstance(given, Embedder) else FrameworkEmbedder(given)


def can_read(embedder: Embedder, text: str) -> bool:
    check = getattr(embedder, "can_read", None)
    return check is None or bool(check(text))


def knows_only_english(embedder: Embedder) -> bool:
    """Whether its id names a model that gives other languages vectors with little meaning."""
    return _ENGLISH_MODELS.search(embedder.id) is not None


def has_unknown_spread(embedder: Embedder) -> bool:
    """Whether it runs a model of the user's choice, which the default thresholds may not suit."""
    return bool(getattr(embedder, "unknown_spread", True))


def embedder_named(embedder_id: str) -> Embedder:
    """Load one of the built-in embedders from "multilingual" or its id, whose checksum may go."""
    name = embedder_id.partition("@")[0]
    if name in (MODEL, f"{MODEL}-int8"):
        return OnnxEmbedder(int8=name != MODEL)
    if name == "multilingual":
        require("sentence_transformers", extra="multilingual")
        return SentenceTransformerEmbedder(MULTILINGUAL)
    if name.startswith(HUB_PREFIX):
        return OnnxEmbedder(model=name.removeprefix(HUB_PREFIX))
    if embedder_id.startswith(PREFIX):
        model, _, prompt = embedder_id.removeprefix(PREFIX).partition("|")
        return SentenceTransformerEmbedder(model, prompt=prompt)
    raise ConfigError(
        f"{embedder_id!r} is not a built-in embedder (multilingual, {MODEL}, {MODEL}-int8,"
        f" {HUB_PREFIX}NAME or {PREFIX}NAME); pass the app's own embedder"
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
