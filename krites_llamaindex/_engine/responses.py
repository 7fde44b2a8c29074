"""A query engine's responses to plain data and back."""

from collections.abc import AsyncGenerator, Generator
from dataclasses import dataclass, replace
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
from krites_core.adapter import Answer
from krites_llamaindex._llm.replies import Objects, packed, unpacked

_NO_ANSWER = ("", "Empty Response")


@dataclass(frozen=True, slots=True)
class Responses:
    """Hits take the type that this caller expects, whatever type the stored answer came in."""

    streaming: bool
    asynchronous: bool
    output_cls: type[BaseModel] | None

    def save(self, result: RESPONSE_TYPE, streamed: str) -> Answer | None:
        if not isinstance(result, Response | PydanticResponse):
            return None
        metadata = {key: value for key, value in (result.metadata or {}).items() if key != "krites"}
        if isinstance(choice := metadata.get("selector_result"), SelectorResult):
            metadata["selector_result"] = choice.model_dump()
        nodes = [[doc_to_json(found.node), found.score] for found in result.source_nodes]
        data = {"nodes": nodes, "metadata": metadata}
        if isinstance(result, PydanticResponse):
            if result.response is None:
                return None
            stored = Objects(type(result.response)).save(result.response)
            return stored._replace(data=packed(data | stored.data))
        text = streamed or result.response or ""
        # Where an object was asked for, text means that the model failed to make one.
        if text.strip() in _NO_ANSWER or self.output_cls:
            return None
        return Answer(text, packed(data))

    def load(self, hit: Hit) -> RESPONSE_TYPE:
        data: dict[str, Any] = {"nodes": [], "metadata": {}}
        if hit.origin == "generated":
            data = unpacked(hit.data)
        nodes = [NodeWithScore(node=json_to_doc(node), score=n) for node, n in data["nodes"]]
        metadata = data["metadata"] | {"krites": hit.provenance}
        if isinstance(choice := metadata.get("selector_result"), dict):
            metadata["selector_result"] = SelectorResult.model_validate(choice)
        if self.output_cls:
            return PydanticResponse(
                Objects(self.output_cls).load(replace(hit, data=data)), nodes, metadata
            )
        if "object" in data:
            raise TypeError("the object's class is not known yet")
        if not self.streaming:
            return Response(hit.answer, nodes, metadata)
        if self.asynchronous:
            return AsyncStreamingResponse(_aonce(hit.answer), nodes, metadata)
        return StreamingResponse(_once(hit.answer), nodes, metadata)


def _once(text: str) -> Generator[str, None, None]:
    yield text


async def _aonce(text: str) -> AsyncGenerator[str, None]:
    yield text
