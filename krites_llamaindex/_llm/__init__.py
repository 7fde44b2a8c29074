"""`KritesLLM`: any LlamaIndex LLM, cached."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager
from dataclasses import replace
from functools import wraps
from typing import Any, SupportsIndex, TypeVar, cast

from llama_index.core.llms import LLM, LLMMetadata
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.prompts import BasePromptTemplate
from llama_index.core.types import TokenAsyncGen, TokenGen
from pydantic import PrivateAttr

from krites_core import ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import tolerated
from krites_llamaindex._call import Call, Codec
from krites_llamaindex._compat import PROMPT_METHODS, LLMWrapper, unwrapped
from krites_llamaindex._context import Context, Step, current, resolve
from krites_llamaindex._identity import Identity
from krites_llamaindex._listener import listen
from krites_llamaindex._llm.arguments import read_call
from krites_llamaindex._llm.requests import llm_request
from krites_llamaindex._llm.steps import read_step
from krites_llamaindex._outcome import Outcome

Method = TypeVar("Method", bound=Callable[..., Any])

# The wrapper inherits these, but the wrapped LLM's own are the ones that count.
_FORWARDED = PROMPT_METHODS | {*LLM.model_fields, "to_payload", "get_tool_calls_from_response"}


def _cached(inherited: Method) -> Method:
    """The same method of the wrapped LLM, behind the cache."""
    name, streams = inherited.__name__, "stream" in inherited.__name__

    def method(self: "KritesLLM", /, *args: Any, **kwargs: Any) -> Any:
        call, ask = self._call(name, args, kwargs)
        return call.chunks(ask) if streams else call.result(ask)

    async def amethod(self: "KritesLLM", /, *args: Any, **kwargs: Any) -> Any:
        call, ask = self._call(name, args, kwargs)
        return call.achunks(ask) if streams else await call.aresult(ask)

    chosen = amethod if inspect.iscoroutinefunction(inherited) else method
    return cast(Method, wraps(inherited, updated=())(chosen))


class KritesLLM(LLMWrapper):
    """Wraps an LLM, and stands wherever it stood. Reading or setting an attribute reaches it.

    `curated_for` names the system prompts, and the app's own answering templates, under which a
    curated answer may be served unjudged: "all", or a function that takes the text.
    """

    _llm: Any = PrivateAttr()
    _krites: Krites = PrivateAttr()
    _curated_for: CuratedFor = PrivateAttr()
    _identity: Identity = PrivateAttr()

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
        self._identity = Identity(self._llm, self._krites)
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

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "KritesLLM":
        return self._around(copy.deepcopy(self._llm, memo))

    def __reduce_ex__(self, protocol: SupportsIndex) -> Any:
        """Ingestion sends its LLM to worker processes, and an open cache cannot follow."""
        return copy.copy, (self._llm,)

    def model_copy(
        self, *, update: Mapping[str, Any] | None = None, deep: bool = False
    ) -> "KritesLLM":
        return self._around(self._llm.model_copy(update=update, deep=deep))

    chat = _cached(LLM.chat)
    achat = _cached(LLM.achat)
    stream_chat = _cached(LLM.stream_chat)
    astream_chat = _cached(LLM.astream_chat)
    complete = _cached(LLM.complete)
    acomplete = _cached(LLM.acomplete)
    stream_complete = _cached(LLM.stream_complete)
    astream_complete = _cached(LLM.astream_complete)
    chat_with_tools = _cached(LLMWrapper.chat_with_tools)
    achat_with_tools = _cached(LLMWrapper.achat_with_tools)
    stream_chat_with_tools = _cached(LLMWrapper.stream_chat_with_tools)
    astream_chat_with_tools = _cached(LLMWrapper.astream_chat_with_tools)
    structured_predict = _cached(LLM.structured_predict)
    astructured_predict = _cached(LLM.astructured_predict)
    stream_structured_predict = _cached(LLM.stream_structured_predict)
    astream_structured_predict = _cached(LLM.astream_structured_predict)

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

    def _around(self, llm: LLM) -> "KritesLLM":
        return KritesLLM(llm, self._krites, curated_for=self._curated_for)

    def _step(
        self, prompt: BasePromptTemplate, arguments: Mapping[str, Any]
    ) -> AbstractContextManager[None]:
        step = Step()
        with tolerated(self._krites):
            step = read_step(self._llm, prompt, arguments)
        return replace(current(), step=step).entered()

    def _call(
        self, method: str, given: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Call[Any], Callable[[], Any]]:
        # A stream starts later, and by then the caller may have added to its list of messages.
        llm, args = self._llm, [list(each) if isinstance(each, list) else each for each in given]

        def describe(context: Context, outcome: Outcome) -> tuple[Request, Codec[Any]]:
            outcome.start(llm)  # First, since reading an LLM's `metadata` can fill in a setting.
            prompt, options, codec = read_call(llm, method, args, kwargs)
            state = self._identity.read()
            return llm_request(llm, state, self._curated_for, context, prompt, options), codec

        return Call(self._krites, describe), lambda: getattr(llm, method)(*args, **kwargs)


def _inside(wrapper: KritesLLM) -> LLM | None:
    """The wrapped LLM, or None while pydantic is still building the wrapper."""
    private = getattr(wrapper, "__pydantic_private__", None) or {}
    llm: LLM | None = private.get("_llm")
    return llm
