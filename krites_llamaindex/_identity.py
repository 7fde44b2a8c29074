"""The identity of an LLM or a query engine, read part by part with the kit's fingerprint."""

from collections.abc import Iterator
from typing import Any
from uuid import uuid4

from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.indices.base import BaseIndex
from llama_index.core.llms import LLM
from llama_index.core.postprocessor.types import BaseNodePostprocessor
from llama_index.core.prompts.mixin import PromptMixin
from llama_index.core.storage.docstore.types import BaseDocumentStore
from llama_index.core.tools import QueryEngineTool
from llama_index.core.types import BasePydanticProgram
from llama_index.core.vector_stores.types import BasePydanticVectorStore

from krites_core import Krites, Request
from krites_core.adapter import UncacheableError, describe, is_framework, model_state
from krites_llamaindex._compat import drop_needless_node_ids, unwrapped

# Engines, retrievers, selectors, synthesizers and question writers are each a `PromptMixin`.
_PARTS = LLM, PromptMixin, BaseNodePostprocessor, BasePydanticProgram, QueryEngineTool
# A longer description is of data, such as a keyword retriever's corpus.
_MAX_SETTING_CHARS = 20_000


class PartReader:
    """Reads settings at every call, and data, such as a corpus or weights, only once.

    Data that cannot be read gets a name of its own, so that no other object shares its answers.
    """

    def __init__(self, whole: object, krites: Krites) -> None:
        self._whole = whole
        self._data: dict[int, tuple[object, str]] = {}  # It holds each, so no id is used twice.
        for part in parts(whole):
            # An app's own LLM may keep a conversation anywhere.
            if is_framework(type(part)) or not isinstance(part, LLM):
                for name, value in _state(part).items():
                    if not any(parts(value)):
                        self._note_if_data(value, f"{type(part).__name__}.{name}", krites)

    def read(self) -> Any:
        """Plain values, or `UncacheableError`."""
        return self._describe(self._whole)

    def _note_if_data(self, value: object, name: str, krites: Krites) -> None:
        try:
            described = self._describe(value, once=True)
        except UncacheableError:
            krites.warn_once(
                f"{name} cannot be read, so its generated answers are not shared with other"
                " objects or processes"
            )
            self._data[id(value)] = value, uuid4().hex
        else:
            is_corpus = isinstance(value, BaseIndex | BaseDocumentStore)
            if is_corpus or len(repr(described)) > _MAX_SETTING_CHARS:
                self._data[id(value)] = value, Request.fingerprint(described)

    def _describe(self, whole: object, *, once: bool = False) -> Any:
        seen: dict[int, int] = {}

        def known(value: object) -> object:
            return self._data[id(value)][1] if id(value) in self._data else value

        def special(value: Any) -> Any:
            value = unwrapped(value)
            kind = type(value)
            if isinstance(value, _PARTS):
                if id(value) in seen:
                    return ["same part as", seen[id(value)]]
                seen[id(value)] = len(seen)
                state = {name: known(item) for name, item in _state(value).items()}
                return [kind.__module__, kind.__qualname__, state]
            # Ids are random, and change each time the same documents are indexed.
            if isinstance(value, BaseDocumentStore):
                return Request.fingerprint(sorted(value.get_all_document_hashes()))
            if isinstance(value, BaseIndex):
                return [kind.__qualname__, value.docstore, value.storage_context.vector_stores]
            if isinstance(value, BaseEmbedding):
                return [kind.__qualname__, value.model_name]
            # Its contents are in the docstore or on a server, where `version` stands for them.
            if isinstance(value, BasePydanticVectorStore) and is_framework(kind):
                plain = {k: v for k, v in value if isinstance(v, str | int | float)}
                return [kind.__qualname__, plain]
            return value.name if kind.__module__ == "tiktoken.core" else value

        return describe(whole, special, once=once)


def parts(value: Any, seen: set[int] | None = None) -> Iterator[object]:
    """An engine and all that it is built of, nearest first along each branch."""
    seen = set() if seen is None else seen
    value = unwrapped(value)
    if id(value) in seen:
        return
    if isinstance(value, _PARTS):
        yield value
        inside = list(model_state(value).values())
    elif isinstance(value, list | tuple | dict):
        inside = list(value.values() if isinstance(value, dict) else value)
    else:
        return
    seen.add(id(value))
    for each in inside:
        yield from parts(each, seen)


def _state(part: object) -> dict[str, Any]:
    state = model_state(part)
    drop_needless_node_ids(state)
    return state
