"""Wraps the methods through which LangChain calls every model.

LangChain's cache interface does not say which model or tenant asks, skips streams, and cannot race.
So these wrappers do the work. Where no Krites piece is involved, they change nothing.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import aclosing, contextmanager
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.outputs import ChatGenerationChunk, ChatResult, GenerationChunk
from langchain_core.runnables import Runnable

from krites_core import Caller
from krites_core.adapter import Race, RaceLostError, is_framework, kept
from krites_langchain._calls import Invocation, ModelCache, ModelCall, above, cache_of, invoked
from krites_langchain._hits import as_chunk, listening
from krites_langchain._messages import messages_in
from krites_langchain._runs import Run, latest, run_of

_STREAMS = ["stream", "transform", "batch_as_completed"]
_STREAMS += [*(f"a{name}" for name in _STREAMS), "astream_events", "astream_log"]


def install() -> None:
    """It may be called again, and then reaches the classes that were imported meanwhile."""
    while _HOOKS:
        kind, name, hook = _HOOKS.pop()
        original = vars(kind)[name]
        setattr(kind, name, update_wrapper(_Method(hook, original), original))
    kinds: list[type] = [Runnable]
    for kind in kinds:
        kinds += kind.__subclasses__()
        for name in _STREAMS if is_framework(kind) else ():
            if callable(method := vars(kind).get(name)) and not isinstance(method, _KeepsCaller):
                setattr(kind, name, update_wrapper(_KeepsCaller(method), method))


class _Method(partial[Any]):
    """To `inspect`, which LangChain asks, a partial is still a generator or coroutine function."""

    def __get__(self, instance: object, kind: object = None) -> Any:
        return self if instance is None else MethodType(self, instance)


class _KeepsCaller(_Method):
    """A method whose stream keeps the `krites_context` that it was opened in."""

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return kept(super().__call__(*args, **kwargs), Caller.current())


def _seen(model: Any, input: Any, given: dict[str, Any], run_id: Any) -> Invocation:
    kwargs = {name: value for name, value in given.items() if name != "run_manager"}
    return Invocation(model, input, kwargs, run_of(run_id), _is_heard(given.get("run_manager")))


def _open(seen: Invocation) -> ModelCall | None:
    cache, outer = cache_of(seen.model), above.get()
    call = ModelCall.of(cache, outer, seen)
    # Middleware on another store leaves the generated answers to the model's cache.
    seen.handled = call.reuse or bool(cache and not call.consults) if call else bool(cache)
    return call


@contextmanager
def _running(invocations: Sequence[Invocation]) -> Iterator[None]:
    token = invoked.set(invocations)
    try:
        yield
    finally:
        invoked.reset(token)
        for call in (seen.missed for seen in invocations):
            if call and not call.served:  # The model has failed.
                call.abandon()


def _is_heard(manager: Any) -> bool:
    return bool(manager and listening(manager.handlers))


class _StandIn:
    """Takes the model's place in one of LangChain's methods, with some attributes of its own."""

    _stream = _astream = None  # `BaseLLM.stream` looks for these on the class.

    def __init__(self, model: object, **own: object) -> None:
        vars(self).update(own, _model=model)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def _can_cancel(model: object, method: str) -> bool:
    """LangChain's own async methods run the sync ones in a thread, which would go on."""
    return not getattr(type(model), method).__module__.startswith("langchain_core.")


def _shows(chunk: Any) -> bool:
    """Apps show thinking and tool calls as well as text."""
    message = getattr(chunk, "message", None)
    parts = "content", "additional_kwargs", "tool_call_chunks"
    return bool(chunk.text) or any(getattr(message, part, None) for part in parts)


# A chat model's whole reply


class _Gate(BaseCallbackHandler):
    """Decides the race before any other handler hears the model's first token."""

    run_inline = True

    def __init__(self, race: Race, *, heard: bool) -> None:
        self._race, self._heard = race, heard

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        shown = self._heard and (_shows(chunk) if chunk else token)
        if self._race.check(last=bool(shown)):
            raise RaceLostError

    def on_stream_event(self, event: Any, **run: Any) -> None:
        if self._race.decide():
            raise RaceLostError


@contextmanager
def _gated(race: Race, run_manager: Any) -> Iterator[None]:
    handlers = run_manager.handlers
    if race.open:
        run_manager.handlers = [_Gate(race, heard=_is_heard(run_manager)), *handlers]
    try:
        yield
    finally:
        run_manager.handlers = handlers


def _as_tokens(model: Any, served: Any, kwargs: Any, *, sync: bool) -> Any:
    """Show a hit to the handlers that would have heard a miss. An async call awaits the result."""
    asked = {"async_api": not sync, **kwargs}
    if getattr(model, "_should_use_protocol_streaming", lambda **_: False)(**asked):
        replay = "_replay_v2_events_for_cache_hit" if sync else "_areplay_v2_events_for_cache_hit"
        return getattr(model, replay)(served, **kwargs)
    if model._should_stream(**asked):
        token = ChatGenerationChunk(message=as_chunk(messages_in(served)[0]))
        return kwargs["run_manager"].on_llm_new_token(token.text, chunk=token)
    return None


def _chat(original: Any, model: Any, /, messages: Any, **kwargs: Any) -> Any:
    ask = partial(original, model, messages, **kwargs)
    run_manager = kwargs.get("run_manager")
    seen = _seen(model, messages, kwargs, getattr(run_manager, "run_id", None))
    with _running([seen]):
        if not (call := _open(seen)):
            return ask()
        if not call.begin(race=True):
            with _gated(call.race, run_manager):
                result = call.run(ask)
    if not call.served:
        return result
    served = model._convert_cached_generations(call.served)
    _as_tokens(model, served, kwargs, sync=True)
    return ChatResult(generations=served)


async def _achat(original: Any, model: Any, /, messages: Any, **kwargs: Any) -> Any:
    ask = partial(original, model, messages, **kwargs)
    run_manager = kwargs.get("run_manager")
    seen = _seen(model, messages, kwargs, getattr(run_manager, "run_id", None))
    with _running([seen]):
        if not (call := _open(seen)):
            return await ask()
        if not await call.abegin(race=True):
            with _gated(call.race, run_manager):
                result = await call.arun(ask, cancel=_can_cancel(model, "_agenerate"))
    if not call.served:
        return result
    served = model._convert_cached_generations(call.served)
    if sending := _as_tokens(model, served, kwargs, sync=False):
        await sending
    return ChatResult(generations=served)


# A completion LLM's batch


@contextmanager
def _batch(model: Any, prompts: list[str], given: dict[str, Any]) -> Iterator[Any]:
    """Gives the model to call. Its callbacks, tags and metadata may be lists, one a prompt."""
    names = ("callbacks", "tags", "metadata", "run_name", "run_id")
    kwargs = {name: value for name, value in given.items() if name not in names}
    first = given["callbacks"][:1] if isinstance(given["callbacks"], list) else None
    apart, invocations = first and not isinstance(first[0], BaseCallbackHandler), []
    for n, prompt in enumerate(prompts):
        callbacks, tags, metadata = (v[n] if apart and v else v for v in map(given.get, names[:3]))
        manager = CallbackManager.configure(
            callbacks, model.callbacks, False, tags, model.tags, metadata, model.metadata
        )
        run = Run.under(manager.parent_run_id, manager.tags, manager.metadata)
        invocations.append(Invocation(model, prompt, dict(kwargs), run, _is_heard(manager)))
    outer = None if cache_of(model) else above.get()
    with _running(invocations):
        yield _StandIn(model, cache=ModelCache(outer.krites, None)) if outer else model


def _complete(
    original: Any, model: Any, /, prompts: Any, stop: Any = None, callbacks: Any = None, **rest: Any
) -> Any:
    with _batch(model, prompts, {"stop": stop, "callbacks": callbacks, **rest}) as called:
        return original(called, prompts, stop, callbacks, **rest)


async def _acomplete(
    original: Any, model: Any, /, prompts: Any, stop: Any = None, callbacks: Any = None, **rest: Any
) -> Any:
    with _batch(model, prompts, {"stop": stop, "callbacks": callbacks, **rest}) as called:
        return await original(called, prompts, stop, callbacks, **rest)


# Either kind's stream


class _Stream:
    """Stands between a model's own stream and LangChain, which tells the handlers.

    It waits for no equal call, since a reader can put a stream aside for as long as it likes.
    """

    def __init__(self, model: Any) -> None:
        self._model = model
        self._call: ModelCall | None = None
        own = {"_stream": self.chunks, "_astream": self.achunks, "rate_limiter": None}
        self.stand_in = _StandIn(model, **own, _raise_if_stream_incomplete=self._check_ending)

    def chunks(self, input: Any, **kwargs: Any) -> Iterator[Any]:
        def ask() -> Any:
            if limiter := getattr(self._model, "rate_limiter", None):
                limiter.acquire(blocking=True)
            return self._model._stream(input, **kwargs)

        if not (call := self._open(input, kwargs)):
            yield from ask()
        elif not call.begin(wait=False, race=True):
            yield from call.stream(ask, _shows, _gather)
        if call and call.served:
            yield (chunk := _as_streamed(call.served[0]))
            if manager := kwargs.get("run_manager"):  # A completion LLM sends its own tokens.
                manager.on_llm_new_token(chunk.text, chunk=chunk)

    async def achunks(self, input: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async def ask() -> AsyncGenerator[Any, None]:
            if limiter := getattr(self._model, "rate_limiter", None):
                await limiter.aacquire(blocking=True)
            async for chunk in self._model._astream(input, **kwargs):
                yield chunk

        call, cancel = self._open(input, kwargs), _can_cancel(self._model, "_astream")
        if not (call and await call.abegin(wait=False, race=True)):
            live = call.astream(ask, _shows, _gather, cancel=cancel) if call else ask()
            async with aclosing(live):
                async for chunk in live:
                    yield chunk
        if call and call.served:
            yield (chunk := _as_streamed(call.served[0]))
            if manager := kwargs.get("run_manager"):
                await manager.on_llm_new_token(chunk.text, chunk=chunk)

    def _open(self, input: Any, kwargs: dict[str, Any]) -> ModelCall | None:
        if call := _open(_seen(self._model, input, kwargs, latest.get())):
            store = call.answer_in
            call.answer_in = lambda chunks: store([_merged(chunks)] if chunks else [])
        # The chunks of several choices are mixed.
        self._call = None if call and call.settings.choices else call
        return self._call

    def _check_ending(self, chunks: Any) -> None:
        if not (self._call and self._call.served):
            self._model._raise_if_stream_incomplete(chunks)


def _gather(whole: list[Any] | None, chunk: Any) -> list[Any]:
    whole = whole or []
    whole.append(chunk)
    return whole


def _merged(chunks: list[Any]) -> Any:
    first, *rest = chunks
    return first + rest if isinstance(first, ChatGenerationChunk) else sum(rest, first)


def _as_streamed(reply: Any) -> Any:
    if message := getattr(reply, "message", None):
        return ChatGenerationChunk(message=as_chunk(message))
    return GenerationChunk(text=reply.text, generation_info=reply.generation_info)


def _streamer(model: Any, *methods: str) -> Any:
    """A model that does not stream is invoked, and cached there."""
    kind = type(model)
    streams = any(getattr(kind, name) is not getattr(BaseLLM, name) for name in methods)
    return _Stream(model).stand_in if streams and (cache_of(model) or above.get()) else model


def _stream(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> Iterator[Any]:
    yield from original(_streamer(model, "_stream"), *args, **kwargs)


async def _astream(original: Any, model: Any, /, *args: Any, **kwargs: Any) -> AsyncIterator[Any]:
    chunks = original(_streamer(model, "_stream", "_astream"), *args, **kwargs)
    async with aclosing(chunks):
        async for chunk in chunks:
            yield chunk


_HOOKS: list[tuple[type, str, Any]] = [
    (BaseChatModel, "_generate_with_cache", _chat),
    (BaseChatModel, "_agenerate_with_cache", _achat),
    (BaseLLM, "generate", _complete),
    (BaseLLM, "agenerate", _acomplete),
    *((kind, "stream", _stream) for kind in (BaseChatModel, BaseLLM)),
    *((kind, "astream", _astream) for kind in (BaseChatModel, BaseLLM)),
]
