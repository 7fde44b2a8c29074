"""Embedders on ONNX Runtime. The default one is all-MiniLM-L6-v2."""

import functools
import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from krites_core.errors import ConfigError
from krites_core.language.guard.tokens import COURTESY_EMOJI
from krites_core.search.embedders.preparation import fastest_model
from krites_core.search.embedders.sessions import ALL_TOKENS, Model
from krites_core.search.embedders.tokenizer import WINDOW_TOKENS, Tokenizer
from krites_core.text import has_words
from krites_core.types import Vector

MODEL = "all-MiniLM-L6-v2"
HUB_PREFIX = "onnx:"
_REPOSITORY = f"Xenova/{MODEL}"
_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_CHECKSUM = "759c3cd2b7fe7e93"
_FOLDER_VARIABLE = "KRITES_MODEL_DIR"
_HUB_SECONDS = 4
_WEIGHTS = ("onnx/model.onnx", "model.onnx")
_SETTINGS = ("modules.json", "1_Pooling/config.json", "sentence_bert_config.json")
_POOLINGS = {"mean": ALL_TOKENS, "cls": slice(1), "lasttoken": slice(-1, None)}
_WINDOW_CHARS = 30 * WINDOW_TOKENS
_BATCH_TOKENS = 256
# Letters past the Latin blocks. The vocabulary has single characters of several other scripts,
# so they are not unknown tokens, yet the model makes nothing of them.
_OTHER_SCRIPT = re.compile(r"[^\W\d_\x00-\u02ff\u1e00-\u1eff]")
_COURTESY = re.compile(rf"[{COURTESY_EMOJI}][\ufe0f\U0001f3fb-\U0001f3ff]?")
# "What does 🙏 mean?" and "How do I send a ❤?" are about the emoji.
_ABOUT_EMOJI = re.compile(
    rf"\b(?:emo[jt]i|mean(?:s|ing)?\b|(?:an?|the|of|does|with|to) [{COURTESY_EMOJI}])", re.I
)


class DownloadError(ConfigError):
    """The model could not be downloaded. It may work later."""


class OnnxEmbedder:
    """all-MiniLM-L6-v2, for English. The constructor downloads it if need be, and loads it.

    `folder`, or the variable KRITES_MODEL_DIR, names a local copy of the Xenova/all-MiniLM-L6-v2
    repository to use instead. The model runs in the form that is fastest on this processor, which
    the first start prepares; `stock` runs it as published. Both have one id and can share a store.
    `int8` picks the published quantised model, whose vectors differ more, and which has an id of
    its own.

    `model` names another sentence-transformers model that has an ONNX file, on the hub or as a
    folder. Raises `ConfigError` if a model cannot be had.
    """

    unknown_spread = False

    def __init__(
        self,
        folder: str | os.PathLike[str] | None = None,
        *,
        model: str | None = None,
        int8: bool = False,
        stock: bool = False,
    ) -> None:
        self._latin_only, self._batch_tokens = model is None, _BATCH_TOKENS
        if model is None:
            self._load_default(folder, int8=int8, stock=stock)
        elif int8:
            raise ConfigError("int8 is for the default model only; leave it out with model=")
        else:
            try:
                self._tokenizer, self._model, checksum = _load_other(os.fspath(folder or model))
                self._model.vectors([self._tokenizer.encode("Does it run?")[0]])
            except Exception as error:
                raise ConfigError(
                    f"cannot load the embedding model {model!r} ({error}). Without an ONNX file,"
                    " use SentenceTransformerEmbedder"
                ) from error
            self.id, self.unknown_spread = f"{HUB_PREFIX}{model}@{checksum[:8]}", True
        self._width = self._model.vectors(
            [self._tokenizer.encode("The first run is slow.")[0]]
        ).size

    def _load_default(
        self, folder: str | os.PathLike[str] | None, *, int8: bool, stock: bool
    ) -> None:
        folder = folder or os.environ.get(_FOLDER_VARIABLE)
        weights = "onnx/model_quantized.onnx" if int8 else "onnx/model.onnx"
        try:
            vocabulary, model = (_locate(name, folder) for name in ("tokenizer.json", weights))
            self._tokenizer, self._model, checksum = _load(vocabulary, model, stock)
        except Exception as error:
            raise (ConfigError if folder else DownloadError)(
                f"cannot load {MODEL} from {folder or 'huggingface.co'} ({error}). Point"
                f" {_FOLDER_VARIABLE} at a folder with tokenizer.json and {weights}"
                f" of {_REPOSITORY}"
            ) from error
        # The checksum keeps a folder that holds some other model out of this model's stores.
        self.id = f"{MODEL}{'-int8' if int8 else ''}@{checksum[:8]}"
        # The quantised model scales a batch as a whole, so a text's vector would depend on others.
        self._batch_tokens = 0 if int8 else _BATCH_TOKENS

    def can_read(self, text: str) -> bool:
        """False for an unknown symbol, over 256 tokens, or for the default model, another script.

        A courtesy emoji beside words is left out of the text, and is no unknown symbol.
        """
        if len(text) > _WINDOW_CHARS:
            return False
        if self._latin_only and not text.isascii() and _OTHER_SCRIPT.search(text):
            return False
        tokens, whole = _tokens(self._tokenizer, text)
        return whole and self._tokenizer.unknown not in tokens and len(tokens) > 2

    def embed(self, texts: Sequence[str]) -> Vector:
        tokens = [_tokens(self._tokenizer, text[:_WINDOW_CHARS])[0] for text in texts]
        if len(tokens) == 1:
            return self._model.vectors(tokens)
        # Only texts of one length share a batch. Padding changes the last digits of a sum, and
        # rounding to 8 bits would magnify that.
        by_length = defaultdict(list)
        for at, ids in enumerate(tokens):
            by_length[len(ids)].append(at)
        vectors = np.empty((len(texts), self._width), np.float32)
        for length, places in by_length.items():
            step = max(1, self._batch_tokens // length)
            for start in range(0, len(places), step):
                batch = places[start : start + step]
                vectors[batch] = self._model.vectors([tokens[at] for at in batch])
        return vectors


@functools.lru_cache(maxsize=64)
def _tokens(tokenizer: Tokenizer, text: str) -> tuple[list[int], bool]:
    """A text's tokens, and whether all fit the window. It is asked once to check, once to embed."""
    if not text.isascii() and has_words(text) and not _ABOUT_EMOJI.search(text):
        text = _COURTESY.sub(" ", text)
    return tokenizer.encode(text)


def _locate(name: str, folder: str | os.PathLike[str] | None) -> str:
    if folder:
        return str(Path(folder, name).expanduser().resolve(strict=True))
    import huggingface_hub as hub
    from huggingface_hub import constants

    # The cache's documented layout. Asking the library would load its HTTP client at every start.
    snapshots = Path(constants.HF_HUB_CACHE, f"models--Xenova--{MODEL}", "snapshots")
    if (kept := snapshots / _REVISION / name).is_file():
        return str(kept)
    # A download retries for minutes, so one short request first shows whether the hub answers.
    url = hub.hf_hub_url(_REPOSITORY, name, revision=_REVISION)
    hub.get_hf_file_metadata(url, timeout=_HUB_SECONDS)
    return str(hub.hf_hub_download(_REPOSITORY, name, revision=_REVISION))


@functools.cache
def _load(tokenizer_path: str, weights_path: str, stock: bool) -> tuple[Tokenizer, Model, str]:
    tokenizer = Tokenizer(tokenizer_path)
    with open(weights_path, "rb") as weights:
        checksum = hashlib.file_digest(weights, "sha256").hexdigest()
    if stock or not checksum.startswith(_CHECKSUM):
        return tokenizer, Model(weights_path, weights_path), checksum
    return tokenizer, fastest_model(weights_path, lambda text: tokenizer.encode(text)[0]), checksum


def _json_in(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.exists() else {}


@functools.cache
def _load_other(name: str) -> tuple[Tokenizer, Model, str]:
    """A model with the pooling and the window that its sentence-transformers files give."""
    import huggingface_hub as hub

    if not (folder := Path(name).expanduser()).is_dir():
        wanted = ["tokenizer.json", *_SETTINGS, *(f"{each}*" for each in _WEIGHTS)]
        folder = Path(hub.snapshot_download(name, allow_patterns=wanted))
    weights = next((folder / each for each in _WEIGHTS if (folder / each).is_file()), None)
    if weights is None:
        raise ValueError(f"it has no {_WEIGHTS[0]}")
    modules, pooling, settings = (_json_in(folder / each) for each in _SETTINGS)
    modes = [pooling.get("pooling_mode")] if "pooling_mode" in pooling else []
    modes += [
        re.sub("^pooling_mode_|_tokens?$", "", key)
        for key, value in pooling.items()
        if key.startswith("pooling_mode_") and value
    ]
    [mode, *others] = modes or ["mean"]
    if others or mode not in _POOLINGS or any("Dense" in each["type"] for each in modules):
        raise ValueError("its vectors need steps that are not in its ONNX file")
    window = min(settings.get("max_seq_length") or WINDOW_TOKENS, WINDOW_TOKENS)
    with weights.open("rb") as file:
        checksum = hashlib.file_digest(file, "sha256").hexdigest()
    tokenizer = Tokenizer(str(folder / "tokenizer.json"), window)
    return tokenizer, Model(str(weights), str(weights), _POOLINGS[mode]), checksum
