"""`KritesLLM`: any LlamaIndex LLM, cached."""

import copy
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import wraps
from typing import Any, SupportsIndex, TypeVar, cast

from llama_index.core.llms import LLM, LLMMetadata
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.prompts import BasePromptTemplate
from pydantic import PrivateAttr

from krites_core import ConfigError, CuratedFor, Krites, Request
from krites_llamaindex._call import Whereabouts, WrappedCall, current, resolve
from krites_llamaindex._compat import PROMPT_METHODS, LLMWrapper, unwrapped
from krites_llamaindex._identity import PartReader
from krites_llamaindex._listener import listen
from krites_llamaindex._replies import Codec
from krites_llamaindex._requests import llm_request, read_arguments

Method = TypeVar("Method", bound=Callable[..., Any])

# The wrapper inherits these, but the wrapped LLM's own are the ones that count.
_FORWARDED = PROMPT_METHODS | {*LLM.model_fields, "to_payload", "get_tool_calls_from_response"}


def _cached(inherited: Method) -> Method:
    """The same method of the wrapped LLM, behind the cache."""
    name, streams = inherited.__name__, "stream" in inherited.__name__

    def method(self: "KritesLLM", /, *args: Any, **kwargs: Any) -> Any:
        call, ask = self._call(name, args, kwargs)
        if call is None:
            return ask()
        if streams:
            return call.context.carry(call.stream(ask))
        with call.context.entered():
            return call.result(ask)

    async def amethod(self: "KritesLLM", /, *args: Any, **kwargs: Any) -> Any:
        call, ask = self._call(name, args, kwargs)
        if call is None:
            return await ask()
        if streams:
            return call.context.acarry(call.astream(ask))
        with call.context.entered():
            return await call.aresult(ask)

    chosen = amethod if inspect.iscoroutinefunction(inherited) else method
    return cast(Method, wraps(inherited, updated=())(chosen))


def _templated(inherited: Method) -> Method:
    """The inherited method, which then tells the model call what its prompt was made from."""

    def method(self: LLM, /, prompt: BasePromptTemplate, **arguments: Any) -> Any:
        with replace(current(), template=(prompt, arguments)).entered():
            return inherited(self, prompt, **arguments)

    async def amethod(self: LLM, /, prompt: BasePromptTemplate, **arguments: Any) -> Any:
        with replace(current(), template=(prompt, arguments)).entered():
            return await inherited(self, prompt, **arguments)

    return cast(Method, amethod if inspect.iscoroutinefunction(inherited) else method)


class KritesLLM(LLMWrapper):
    """Wraps an LLM, and stands wherever it stood. Reading or setting an attribute reaches it.

    `curated_for` names the system prompts, and the app's own answering templates, under which a
    curated answer may be served unjudged: "all", or a function that takes the text.
    """

    _llm: Any = PrivateAttr()
    _krites: Krites = PrivateAttr()
    _curated_for: CuratedFor = PrivateAttr()
    _identity: PartReader = PrivateAttr()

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
        self._identity = PartReader(self._llm, self._krites)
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
    predict = _templated(LLM.predict)
    apredict = _templated(LLM.apredict)
    stream = _templated(LLM.stream)
    astream = _templated(LLM.astream)

    def _around(self, llm: LLM) -> "KritesLLM":
        return type(self)(llm, self._krites, curated_for=self._curated_for)

    def _call(
        self, method: str, given: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[WrappedCall[Any] | None, Callable[[], Any]]:
        # A stream starts later, and by then the caller may have added to its list of messages.
        llm, args = self._llm, [list(each) if isinstance(each, list) else each for each in given]

        def describe(call: WrappedCall[Any], where: Whereabouts) -> tuple[Request, Codec]:
            call.models.start(llm)  # First, since reading `metadata` can fill in a setting.
            prompt, options, codec = read_arguments(llm, method, args, kwargs)
            curated_for = (where.engine and where.engine.curated_for) or self._curated_for
            state = self._identity.read()
            request, call.may_race = llm_request(llm, state, curated_for, where, prompt, options)
            return request, codec

        krites: Krites | None = self._krites
        if isinstance(self, EngineLLM):
            krites = engine.krites if (engine := current().engine) else None
        call = WrappedCall[Any](krites, describe) if krites else None
        return call, lambda: getattr(llm, method)(*args, **kwargs)


class EngineLLM(KritesLLM):
    """A plain LLM that a `KritesQueryEngine` found in its engine.

    It caches only within such a wrapper's query, so the app's engine still works as it did.
    """

    __init__ = KritesLLM.__init__  # Type checkers would make one from pydantic's fields.


def _inside(wrapper: KritesLLM) -> LLM | None:
    """The wrapped LLM, or None while pydantic is still building the wrapper."""
    private = getattr(wrapper, "__pydantic_private__", None) or {}
    llm: LLM | None = private.get("_llm")
    return llm
