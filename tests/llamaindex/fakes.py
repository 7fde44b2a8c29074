"""Small real subclasses of LlamaIndex's LLM and embedding classes, and ways to call them."""

import re
import zlib
from collections import deque

import numpy as np
from llama_index.core import Document, VectorStoreIndex
from llama_index.core.embeddings import BaseEmbedding
from llama_index.core.llms import (
    ChatMessage,
    ChatResponse,
    CompletionResponse,
    CustomLLM,
    LLMMetadata,
)
from llama_index.core.llms.callbacks import llm_chat_callback, llm_completion_callback
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.llm import ToolSelection
from pydantic import BaseModel, PrivateAttr

from krites_core import Curated
from krites_llamaindex import KritesQueryEngine

LOCK = Curated("How do I lock my card?", "Open Cards and switch on Lock.", "lock")
RIVER = "Name a river"
PAGES = ("Returns: 14 days.", "Shipping takes a week.", "The shop opens at nine.")


class Order(BaseModel):
    item: str
    qty: int


class Model(CustomLLM):
    """Follows its script, then numbers its answers. Each call takes 50 + 20 tokens.

    A step is a text, a (text, finish reason) pair, an error, or a function that gives one of those.
    """

    model: str = "scripted"
    temperature: float = 0.0
    max_tokens: int = 100
    context_window: int = 8_000
    chats: bool = False
    api_key: str = ""
    _script: deque = PrivateAttr(default_factory=deque)
    _prompts: list = PrivateAttr(default_factory=list)

    @property
    def metadata(self):
        return LLMMetadata(
            model_name=self.model,
            num_output=self.max_tokens,
            context_window=self.context_window,
            is_chat_model=self.chats,
        )

    @property
    def calls(self):
        return len(self._prompts)

    def script(self, *steps):
        self._script.extend(steps)
        return self

    def _next(self, prompt):
        self._prompts.append(prompt)
        step = self._script.popleft() if self._script else f"Answer number {self.calls}."
        step = step() if callable(step) else step
        if isinstance(step, Exception):
            raise step
        text, reason = step if isinstance(step, tuple) else (step, "stop")
        usage = {"prompt_tokens": 50, "completion_tokens": 20}
        return text, {"choices": [{"finish_reason": reason}], "usage": usage}

    @llm_completion_callback()
    def complete(self, prompt, formatted=False, **kwargs):
        text, raw = self._next(prompt)
        return CompletionResponse(text=text, raw=raw)

    @llm_completion_callback()
    def stream_complete(self, prompt, formatted=False, **kwargs):
        text, raw = self._next(prompt)
        sent = ""
        for word in re.findall(r"\s*\S+", text):
            if word.strip() == "BREAK":
                raise ConnectionError("the stream broke")
            sent += word
            yield CompletionResponse(text=sent, delta=word)
        yield CompletionResponse(text=sent, delta="", raw=raw)


class ToolModel(Model, FunctionCallingLLM):
    """Its script may also hold lists of content blocks."""

    @property
    def metadata(self):
        return LLMMetadata(is_chat_model=True, is_function_calling_model=True)

    @llm_chat_callback()
    def chat(self, messages, **kwargs):
        content, raw = self._next(messages)
        return ChatResponse(message=ChatMessage(role="assistant", content=content), raw=raw)

    def stream_chat(self, messages, **kwargs):
        reply = self.chat(messages)
        reply.delta = reply.message.content
        yield reply

    def _prepare_chat_with_tools(self, tools, user_msg=None, chat_history=None, **kwargs):
        return {"messages": [*(chat_history or ()), *turns(*filter(None, [user_msg]))]}

    def get_tool_calls_from_response(self, response, **kwargs):
        return [
            ToolSelection(tool_id=b.tool_call_id, tool_name=b.tool_name, tool_kwargs=b.tool_kwargs)
            for b in response.message.blocks
            if b.block_type == "tool_call"
        ]


class Words(BaseEmbedding):
    """A bag of words. `queries` counts retrievals."""

    _queries: list = PrivateAttr(default_factory=list)

    @property
    def queries(self):
        return len(self._queries)

    def _get_text_embedding(self, text):
        row = np.zeros(128)
        for word in re.findall(r"\w+", text.lower()):
            row[zlib.crc32(word.encode()) % 128] += 1
        return row.tolist()

    def _get_query_embedding(self, query):
        self._queries.append(query)
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query):
        return self._get_query_embedding(query)


def index_of(*pages, embed_model=None):
    documents = [Document(text=page, metadata={"page": n}) for n, page in enumerate(pages)]
    return VectorStoreIndex.from_documents(documents, embed_model=embed_model or Words())


def replaying(engine, krites, version=1, **options):
    return KritesQueryEngine(engine, krites, version=version, reuse_generated=True, **options)


def turns(*texts, system=None):
    """Alternating user and assistant messages."""
    opening = [ChatMessage(role="system", content=system)] if system else []
    roles = ("user", "assistant")
    return opening + [ChatMessage(role=roles[n % 2], content=t) for n, t in enumerate(texts)]


WAYS = [a + s + m for m in ("chat", "complete") for s in ("", "stream_") for a in ("", "a")]


async def ask(llm, way, question):
    """The text and provenance of one call, by any of an LLM's eight methods."""
    result = getattr(llm, way)(turns(question) if way.endswith("chat") else question)
    result = await result if way.startswith("a") else result
    if "stream" not in way:
        text = result.message.content if way.endswith("chat") else result.text
        return text, result.additional_kwargs.get("krites")
    chunks = [chunk async for chunk in result] if way.startswith("a") else list(result)
    return "".join(c.delta for c in chunks), chunks[-1].additional_kwargs.get("krites")


async def query(engine, question, asynchronous):
    """A query's response, read to its end, and its text."""
    response = await engine.aquery(question) if asynchronous else engine.query(question)
    if type(response).__name__ == "AsyncStreamingResponse":
        return response, "".join([token async for token in response.async_response_gen()])
    return response, str(response)
