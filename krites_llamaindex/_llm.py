"""`KritesLLM`: any LlamaIndex LLM, cached."""

import copy
from collections.abc import AsyncGenerator, Callable, Generator, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from typing import Any, SupportsIndex, TypeVar

from llama_index.core.base.llms.types import (
    ChatMessage,
    ChatResponse,
    ChatResponseAsyncGen,
    ChatResponseGen,
    CompletionResponse,
    CompletionResponseAsyncGen,
    CompletionResponseGen,
    LLMMetadata,
)
from llama_index.core.llms import LLM
from llama_index.core.llms.function_calling import FunctionCallingLLM
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.output_parsers import PydanticOutputParser
from llama_index.core.prompts import BasePromptTemplate, PromptTemplate
from llama_index.core.tools import BaseTool
from llama_index.core.types import TokenAsyncGen, TokenGen
from pydantic import BaseModel, PrivateAttr

from krites_core import ConfigError, CuratedFor, Krites, Request
from krites_llamaindex._call import Call, never_failing
from krites_llamaindex._context import current
from krites_llamaindex._default import resolve
from krites_llamaindex._events import listen
from krites_llamaindex._replies import Chats, Codec, Completions, Objects
from krites_llamaindex._requests import llm_request
from krites_llamaindex._settings import settings, unwrapped
from krites_llamaindex._steps import Step, read_step

T = TypeVar("T")
Model = TypeVar("Model", bound=BaseModel)
Prompt = str | Sequence[ChatMessage]

# The wrapper inherits these, but the wrapped LLM's own are the ones that count.
_FORWARDED = frozenset(
    {*LLM.model_fields, "_get_messages", "_get_prompt", "_parse_output", "to_payload"}
    | {"get_tool_calls_from_response"}
)


class _Untraced(FunctionCallingLLM):
    def __init_subclass__(cls, **kwargs: Any) -> None:
        """LlamaIndex would give each method a span: twice for a miss, and hiding its caller's."""


class KritesLLM(_Untraced):
    """Wraps an LLM, and stands wherever it stood. Reading or setting an attribute reaches it.

    `curated_for` names the system prompts, and the app's own answering templates, under which a
    curated answer may be served unjudged: "all", or a function that takes the text.
    """

    _llm: Any = PrivateAttr()
    _krites: Krites = PrivateAttr()
    _curated_for: CuratedFor = PrivateAttr()
    _identity: str = PrivateAttr()

    def __init__(
        self, llm: LLM, krites: Krites | None = None, *, curated_for: CuratedFor = None
    ) -> None:
        if not isinstance(llm, LLM):
            raise ConfigError(f"llm is {type(llm).__name__}; pass a LlamaIndex LLM")
        if isinstance(llm, StructuredLLM):
            raise ConfigError("wrap the plain LLM first: KritesLLM(llm).as_structured_llm(...)")
        Request.check_curated_for(curated_for)
        super().__init__()
        self._llm = unwrapped(llm)
        self._krites = resolve(krites)
        self._curated_for = curated_for
        self._identify()
        listen()

    @classmethod
    def class_name(cls) -> str:
        return "KritesLLM"

    @property
    def krites(self) -> Krites:
        return self._krites

    @property
    def wrapped(self) -> LLM:
        llm: LLM = self._llm
        return llm

    @property
    def metadata(self) -> LLMMetadata:
        return self.wrapped.metadata

    def __getattribute__(self, name: str) -> Any:
        if name in _FORWARDED and (llm := _inside(self)) is not None:
            return getattr(llm, name)
        return super().__getattribute__(name)

    def __getattr__(self, name: str) -> Any:
        if name in type(self).__private_attributes__ or name.startswith("__"):
            return super().__getattr__(name)  # type: ignore[misc]
        return getattr(_inside(self), name)

    def __setattr__(self, name: str, value: Any) -> None:
        if name in type(self).__private_attributes__ or _inside(self) is None:
            super().__setattr__(name, value)
        else:
            setattr(self._llm, name, value)
            # `Settings.llm` assigns the callback manager each time it is read.
            if name != "callback_manager":
                self._identify()

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "KritesLLM":
        return self._around(copy.deepcopy(self._llm, memo))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Ingestion sends its LLM to worker processes, and an open cache cannot follow."""
        return copy.copy, (self._llm,)

    def model_copy(
        self, *, update: Mapping[str, Any] | None = None, deep: bool = False
    ) -> "KritesLLM":
        return self._around(self._llm.model_copy(update=update, deep=deep))

    def chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        call = self._call(Chats(), lambda: (messages, kwargs))
        return call.run(lambda: self._llm.chat(messages, **kwargs))

    async def achat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponse:
        call = self._call(Chats(), lambda: (messages, kwargs))
        return await call.arun(lambda: self._llm.achat(messages, **kwargs))

    def stream_chat(self, messages: Sequence[ChatMessage], **kwargs: Any) -> ChatResponseGen:
        sent = list(messages)
        call = self._call(Chats(streaming=True), lambda: (sent, kwargs))
        return call.stream(lambda: self._llm.stream_chat(sent, **kwargs))

    async def astream_chat(
        self, messages: Sequence[ChatMessage], **kwargs: Any
    ) -> ChatResponseAsyncGen:
        sent = list(messages)
        call = self._call(Chats(streaming=True), lambda: (sent, kwargs))
        return call.astream(lambda: self._llm.astream_chat(sent, **kwargs))

    def complete(self, prompt: str, formatted: bool = False, **kwargs: Any) -> CompletionResponse:
        kwargs["formatted"] = formatted
        call = self._call(Completions(), lambda: (prompt, kwargs))
        return call.run(lambda: self._llm.complete(prompt, **kwargs))

    async def acomplete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponse:
        kwargs["formatted"] = formatted
        call = self._call(Completions(), lambda: (prompt, kwargs))
        return await call.arun(lambda: self._llm.acomplete(prompt, **kwargs))

    def stream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseGen:
        kwargs["formatted"] = formatted
        call = self._call(Completions(streaming=True), lambda: (prompt, kwargs))
        return call.stream(lambda: self._llm.stream_complete(prompt, **kwargs))

    async def astream_complete(
        self, prompt: str, formatted: bool = False, **kwargs: Any
    ) -> CompletionResponseAsyncGen:
        kwargs["formatted"] = formatted
        call = self._call(Completions(streaming=True), lambda: (prompt, kwargs))
        return call.astream(lambda: self._llm.astream_complete(prompt, **kwargs))

    def predict(self, prompt: BasePromptTemplate, **prompt_args: Any) -> str:
        with self._step(prompt, prompt_args):
            text: str = super().predict(prompt, **prompt_args)
        return text

    async def apredict(self, prompt: BasePromptTemplate, **prompt_args: Any) -> str:
        with self._step(prompt, prompt_args):
            text: str = await super().apredict(prompt, **prompt_args)
        return text

    def stream(self, prompt: BasePromptTemplate, **prompt_args: Any) -> TokenGen:
        with self._step(prompt, prompt_args):
            tokens: TokenGen = super().stream(prompt, **prompt_args)
        return tokens

    async def astream(self, prompt: BasePromptTemplate, **prompt_args: Any) -> TokenAsyncGen:
        with self._step(prompt, prompt_args):
            tokens: TokenAsyncGen = await super().astream(prompt, **prompt_args)
        return tokens

    def chat_with_tools(self, *args: Any, **kwargs: Any) -> ChatResponse:
        call = self._call(Chats(), lambda: _with_tools(*args, **kwargs))
        return call.run(lambda: self._llm.chat_with_tools(*args, **kwargs))

    async def achat_with_tools(self, *args: Any, **kwargs: Any) -> ChatResponse:
        call = self._call(Chats(), lambda: _with_tools(*args, **kwargs))
        return await call.arun(lambda: self._llm.achat_with_tools(*args, **kwargs))

    def stream_chat_with_tools(self, *args: Any, **kwargs: Any) -> ChatResponseGen:
        call = self._call(Chats(streaming=True), lambda: _with_tools(*args, **kwargs))
        return call.stream(lambda: self._llm.stream_chat_with_tools(*args, **kwargs))

    async def astream_chat_with_tools(self, *args: Any, **kwargs: Any) -> ChatResponseAsyncGen:
        call = self._call(Chats(streaming=True), lambda: _with_tools(*args, **kwargs))
        return call.astream(lambda: self._llm.astream_chat_with_tools(*args, **kwargs))

    def _prepare_chat_with_tools(self, *args: Any, **kwargs: Any) -> dict[str, Any]:
        arguments: dict[str, Any] = self._llm._prepare_chat_with_tools(*args, **kwargs)
        return arguments

    def structured_predict(self, output_cls: type[Model], *args: Any, **kwargs: Any) -> Model:
        call = self._structured(output_cls, args, kwargs)
        return call.run(lambda: self._llm.structured_predict(output_cls, *args, **kwargs))

    async def astructured_predict(
        self, output_cls: type[Model], *args: Any, **kwargs: Any
    ) -> Model:
        call = self._structured(output_cls, args, kwargs)
        return await call.arun(lambda: self._llm.astructured_predict(output_cls, *args, **kwargs))

    def stream_structured_predict(
        self, output_cls: type[Model], *args: Any, **kwargs: Any
    ) -> Generator[Model, None, None]:
        call = self._structured(output_cls, args, kwargs)
        return call.stream(lambda: self._llm.stream_structured_predict(output_cls, *args, **kwargs))

    async def astream_structured_predict(
        self, output_cls: type[Model], *args: Any, **kwargs: Any
    ) -> AsyncGenerator[Model, None]:
        call = self._structured(output_cls, args, kwargs)
        return call.astream(
            lambda: self._llm.astream_structured_predict(output_cls, *args, **kwargs)
        )

    def _identify(self) -> None:
        self._identity = Request.fingerprint(settings(self._llm, in_full=True))

    def _around(self, llm: LLM) -> "KritesLLM":
        return KritesLLM(llm, self._krites, curated_for=self._curated_for)

    def _step(
        self, prompt: BasePromptTemplate, arguments: Mapping[str, Any]
    ) -> AbstractContextManager[None]:
        step = Step()
        with never_failing("a prompt template cannot be read, so it is matched exactly"):
            step = read_step(self._llm, prompt, arguments)
        return replace(current(), step=step).entered()

    def _call(
        self, codec: Codec[T], read: Callable[[], tuple[Prompt, Mapping[str, Any]]]
    ) -> Call[T]:
        def describe() -> Request:
            step = current().step
            return llm_request(self._llm, self._identity, self._curated_for, step, *read())

        return Call(self._krites, describe, codec, self.metadata.model_name)

    def _structured(
        self, output_cls: type[Model], args: Sequence[Any], kwargs: Mapping[str, Any]
    ) -> Call[Model]:
        def read(
            prompt: PromptTemplate, llm_kwargs: dict[str, Any] | None = None, **prompt_args: Any
        ) -> tuple[Prompt, dict[str, Any]]:
            # LlamaIndex leaves this parser on the caller's template after the first call.
            if type(prompt.output_parser) is PydanticOutputParser:
                prompt = prompt.model_copy(update={"output_parser": None})
            messages = prompt.format_messages(llm=self._llm, **prompt_args)
            return messages, {**(llm_kwargs or {}), "output_cls": output_cls}

        return self._call(Objects(output_cls), lambda: read(*args, **kwargs))


def _inside(wrapper: KritesLLM) -> LLM | None:
    """The wrapped LLM, or None while pydantic is still building the wrapper."""
    private = getattr(wrapper, "__pydantic_private__", None) or {}
    llm: LLM | None = private.get("_llm")
    return llm


def _with_tools(
    tools: Sequence[BaseTool],
    user_msg: str | ChatMessage | None = None,
    chat_history: Sequence[ChatMessage] | None = None,
    verbose: bool = False,
    allow_parallel_tool_calls: bool = False,
    tool_required: bool = False,
    **kwargs: Any,
) -> tuple[Prompt, dict[str, Any]]:
    messages = list(chat_history or ())
    if user_msg is not None:
        messages.append(ChatMessage(content=user_msg) if isinstance(user_msg, str) else user_msg)
    described = [
        [tool.metadata.name, tool.metadata.description, tool.metadata.get_parameters_dict()]
        for tool in tools
    ]
    choice = {"parallel": allow_parallel_tool_calls, "required": tool_required}
    return messages, {**kwargs, **choice, "tools": described}
