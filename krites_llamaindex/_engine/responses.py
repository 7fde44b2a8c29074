"""A query engine's responses to plain data and back."""

from collections.abc import AsyncGenerator, AsyncIterator, Generator, Iterable
from dataclasses import dataclass
from typing import Any

from llama_index.core.base.base_selector import SelectorResult
from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    AsyncStreamingResponse,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.schema import NodeWithScore
from llama_index.core.storage.docstore.utils import doc_to_json, json_to_doc
from pydantic import BaseModel

from krites_core import Hit
from krites_llamaindex._call import Stored
from krites_llamaindex._llm.replies import Objects, packed, unpacked

Streamed = StreamingResponse | AsyncStreamingResponse

_NO_ANSWER = ("", "Empty Response")


@dataclass(frozen=True, slots=True)
class Responses:
    """Hits take the type that this caller expects, whatever type the stored answer came in."""

    streaming: bool
    asynchronous: bool
    output_cls: type[BaseModel] | None

    def save(self, result: RESPONSE_TYPE, streamed: str) -> Stored | None:
        metadata = {key: value for key, value in (result.metadata or {}).items() if key != "krites"}
        if isinstance(choice := metadata.get("selector_result"), SelectorResult):
            metadata["selector_result"] = choice.model_dump()
        nodes = [[doc_to_json(found.node), found.score] for found in result.source_nodes]
        data = packed({"nodes": nodes, "metadata": metadata})
        if isinstance(result, PydanticResponse):
            if result.response is None:
                return None
            stored = Objects(type(result.response)).save(result.response)
            return Stored(stored.answer, data | stored.data, exact=True)
        text = streamed or getattr(result, "response", None) or ""
        # Where an object was asked for, text means that the model failed to make one.
        if text.strip() in _NO_ANSWER or self.output_cls:
            return None
        return Stored(text, data)

    def load(self, hit: Hit) -> RESPONSE_TYPE:
        data: dict[str, Any] = {"nodes": [], "metadata": {}}
        if hit.origin == "generated":
            data = unpacked(hit.data)
        nodes = [NodeWithScore(node=json_to_doc(node), score=n) for node, n in data["nodes"]]
        metadata = data["metadata"] | {"krites": hit.provenance}
        if isinstance(choice := metadata.get("selector_result"), dict):
            metadata["selector_result"] = SelectorResult.model_validate(choice)
        if self.output_cls:
            return PydanticResponse(Objects(self.output_cls).load(hit), nodes, metadata)
        if "object" in data:
            raise TypeError("the object's class is not known yet")
        if not self.streaming:
            return Response(hit.answer, nodes, metadata)
        if self.asynchronous:
            return AsyncStreamingResponse(_atokens(hit.answer), nodes, metadata)
        return StreamingResponse(_tokens(hit.answer), nodes, metadata)


def started(response: RESPONSE_TYPE) -> RESPONSE_TYPE:
    """The response, once its first text has come. Until then the judge can still win a race."""
    if isinstance(response, StreamingResponse):
        tokens = response.response_gen
        response.response_gen = _tokens(next(filter(None, tokens), ""), tokens)
    return response


async def astarted(response: RESPONSE_TYPE) -> RESPONSE_TYPE:
    if isinstance(response, AsyncStreamingResponse):
        tokens, first = response.response_gen, ""
        async for first in tokens:
            if first:
                break
        response.response_gen = _atokens(first, tokens)
    return response


def _tokens(first: str, rest: Iterable[str] = ()) -> Generator[str, None, None]:
    yield first
    yield from rest


async def _atokens(first: str, rest: AsyncIterator[str] | None = None) -> AsyncGenerator[str, None]:
    yield first
    if rest:
        async for token in rest:
            yield token
