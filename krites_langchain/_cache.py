"""`KritesCache`, and the wrappers on the methods through which LangChain calls every model.

LangChain's cache interface does not say which model or tenant asks, skips streams, and cannot race.
So the wrappers do the work, and the interface serves only completion LLMs, a cache built around
this one, and direct use. Where no Krites piece is involved, the wrappers change nothing.
"""

from collections.abc import AsyncGenerator, AsyncIterator, Iterator, Sequence
from contextlib import ExitStack, aclosing, contextmanager
from contextvars import ContextVar
from functools import partial, update_wrapper
from types import MethodType
from typing import Any

from langchain_core.caches import BaseCache
from langchain_core.callbacks import BaseCallbackHandler, CallbackManager
from langchain_core.globals import get_llm_cache
from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.outputs import ChatResult, Generation
from langchain_core.runnables import Runnable

from krites_core import Caller, CuratedFor, Krites, Request
from krites_core.adapter import is_framework, kept, shared_krites
from krites_langchain._calls import Invocation, ModelCall, above
from krites_langchain._hits import listening
from krites_langchain._runs import Run, latest, run_of

_STREAMS = ["stream", "transform", "batch_as_completed"]
_STREAMS += [*(f"a{name}" for name in _STREAMS), "astream_events", "astream_log"]
# What the model that is running was asked: one for each prompt of a batch.
_invoked: ContextVar[Sequence[Invocation]] = ContextVar("krites_invoked", default=())


class KritesCache(BaseCache):
    """A semantic cache for chat and completion models: `set_llm_cache(KritesCache())`.

    Pass a `Krites`, or the arguments for one. With neither, the one already in use is shared.
    `curated_for` names the system prompts under which curated answers are served at once: "all",
    or a function of the prompt. Lookups and updates never raise, and wait for the judge only under
    `first_ask="wait"`.
    """

    def __init__(
        self, krites: Krites | None = None, *, curated_for: CuratedFor = None, **arguments: Any
    ) -> None:
        Request.check_curated_for(curated_for)
        self.krites = shared_krites(krites, arguments, getattr(get_llm_cache(), "krites", None))
        self.curated_for = curated_for
        _install()

    def lookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call = self._opened(prompt, llm_string)
        return call.begin() if call else None

    async def alookup(self, prompt: str, llm_string: str) -> list[Generation] | None:
        call = self._opened(prompt, llm_string)
        return await call.abegin() if call else None

    def update(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if call := self._missed(prompt, llm_string):
            call.finish(return_val)
            if call.served:
                return_val[:] = call.served  # This list is what the model's caller gets.

    async def aupdate(self, prompt: str, llm_string: str, return_val: Any) -> None:
        if call := self._missed(prompt, llm_string):
            await call.afinish(return_val)
            if call.served:
                return_val[:] = call.served

    def clear(self, **kwargs: Any) -> None:
        """Empty the dynamic tier. Curated entries stay."""
        self.krites.clear()

    def _opened(self, prompt: str, llm_string: str) -> ModelCall | None:
        if not _invoked.get():
            return self._direct(prompt, llm_string)
        first = not any(each.missed and not each.missed.served for each in _invoked.get())
        if not (seen := next((each for each in _invoked_with(prompt) if not each.handled), None)):
            return None
        outer = above.get() if isinstance(seen.input, str) else None
        # A cache around this one may have put its own namespace in `llm_string`.
        seen.kwargs["llm_string"] = None if _cache_of(seen.model) or outer else llm_string
        seen.handled, seen.missed = True, ModelCall.of(self, outer, seen)
        if call := seen.missed:
            call.waits &= first  # Or two batches could wait for each other.
            call.may_race &= first and not seen.heard
        return call

    def _missed(self, prompt: str, llm_string: str) -> ModelCall | None:
        for seen in _invoked_with(prompt):
            if (call := seen.missed) and not call.served:
                seen.missed = None
                return call
        return None if _invoked.get() else self._direct(prompt, llm_string)

    def _direct(self, prompt: str, llm_string: str) -> ModelCall | None:
        if prompt.startswith('[{"lc":') or "('_type', " in llm_string:  # As models write them.
            self.krites.warn_once("a call was not cached: its model runs in another thread")
            return None
        seen = Invocation(None, prompt, {"llm": llm_string}, Run(None, (), {}), False)
        if call := ModelCall.of(self, None, seen):
            call.waits = call.may_race = False
        return call


def _cache_of(model: Any) -> KritesCache | None:
    cache = model.cache if isinstance(model.cache, BaseCache) else get_llm_cache()
    return cache if isinstance(cache, KritesCache) and model.cache is not False else None


def _invoked_with(prompt: str) -> list[Invocation]:
    return [each for each in _invoked.get() if len(_invoked.get()) == 1 or each.input == prompt]


def _install() -> None:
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


@contextmanager
def _running(invocations: Sequence[Invocation]) -> Iterator[None]:
    token = _invoked.set(invocations)
    try:
        yield
    finally:
        _invoked.reset(token)
        for call in (seen.missed for seen in invocations):
            if call and not call.served:  # The model has failed.
                call.abandon()


def _is_heard(manager: Any) -> bool:
    return bool(manager and listening(manager.handlers))


class _StandIn:
    """Takes the model's place in one of LangChain's methods, with another cache."""

    def __init__(self, model: Any, cache: object) -> None:
        self._model, self.cache = model, cache

    def __getattr__(self, name: str) -> Any:
        return getattr(self._model, name)


def _can_cancel(model: object, method: str) -> bool:
    """LangChain's own async methods run the sync ones in a thread, which would go on."""
    return not getattr(type(model), method).__module__.startswith("langchain_core.")


# A chat model's whole reply


class _Gate(BaseCallbackHandler):
    """Decides the race before any other handler hears the model's first token."""

    run_inline = True

    def __init__(self, call: ModelCall) -> None:
        self._call = call

    def on_llm_new_token(self, token: Any, *, chunk: Any = None, **run: Any) -> None:
        call = self._call
        call.check(last=call.seen.heard and bool(call.shows(chunk) if chunk else token))

    def on_stream_event(self, event: Any, **run: Any) -> None:
        self._call.check(last=True)


@contextmanager
def _asking(seen: Invocation, call: ModelCall | None, run_manager: Any) -> Iterator[Any]:
    """Gives the model to call. A cache of the app's own may yet pass the call on to Krites."""
    seen.handled = bool(call and call.reuse)
    consulted = _cache_of(seen.model) and not (call and call.defers)
    with _running([seen]), ExitStack() as ending:
        if call and call.racing:
            ending.callback(setattr, run_manager, "handlers", run_manager.handlers)
            run_manager.handlers = [_Gate(call), *run_manager.handlers]
        yield _StandIn(seen.model, cache=False) if consulted else seen.model


def _as_tokens(call: ModelCall, served: Any, kwargs: Any, *, sync: bool) -> Any:
    """Show a hit to the handlers that would have heard a miss. An async call awaits the result."""
    model, asked = call.seen.model, {"async_api": not sync, **kwargs}
    if len(kwargs["run_manager"].handlers) < 2:  # Only the one that follows runs.
        return None
    if getattr(model, "_should_use_protocol_streaming", lambda **_: False)(**asked):
        replay = "_replay_v2_events_for_cache_hit" if sync else "_areplay_v2_events_for_cache_hit"
        return getattr(model, replay)(served, **kwargs)
    if model._should_stream(**asked):
        (token,) = call.replay(served)
        return kwargs["run_manager"].on_llm_new_token(token.text, chunk=token)
    return None


def _chat(original: Any, model: Any, /, messages: Any, **kwargs: Any) -> Any:
    def ask() -> Any:
        with _asking(seen, call, manager) as asked:
            return original(asked, messages, **kwargs)

    manager = kwargs.get("run_manager")
    seen = _seen(model, messages, kwargs, getattr(manager, "run_id", None))
    call = ModelCall.of(_cache_of(model), above.get(), seen)
    result = call.result(ask) if call else ask()
    if not (call and call.served):
        return result
    _as_tokens(call, served := model._convert_cached_generations(result), kwargs, sync=True)
    return ChatResult(generations=served)


async def _achat(original: Any, model: Any, /, messages: Any, **kwargs: Any) -> Any:
    async def ask() -> Any:
        with _asking(seen, call, manager) as asked:
            return await original(asked, messages, **kwargs)

    manager = kwargs.get("run_manager")
    seen = _seen(model, messages, kwargs, getattr(manager, "run_id", None))
    call = ModelCall.of(_cache_of(model), above.get(), seen)
    result = await (call.aresult(ask, cancel=_can_cancel(model, "_agenerate")) if call else ask())
    if not (call and call.served):
        return result
    served = model._convert_cached_generations(result)
    if sending := _as_tokens(call, served, kwargs, sync=False):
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
    outer = None if _cache_of(model) else above.get()
    with _running(invocations):
        yield _StandIn(model, cache=outer.cache) if outer else model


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


class _Stream(_StandIn):
    """Stands between a model's own stream and LangChain, which tells the handlers.

    It waits for no equal call, since a reader can put a stream aside for as long as it likes.
    """

    _call: ModelCall | None = None
    rate_limiter = None  # A hit does not wait for it.

    def _stream(self, input: Any, **kwargs: Any) -> Iterator[Any]:
        def ask() -> Any:
            if limiter := getattr(self._model, "rate_limiter", None):
                limiter.acquire(blocking=True)
            return self._model._stream(input, **kwargs)

        call = self._open(input, kwargs)
        yield from call.stream(ask) if call else ask()
        self._send_hit(kwargs.get("run_manager"))

    async def _astream(self, input: Any, **kwargs: Any) -> AsyncIterator[Any]:
        async def ask() -> AsyncGenerator[Any, None]:
            if limiter := getattr(self._model, "rate_limiter", None):
                await limiter.aacquire(blocking=True)
            async for chunk in self._model._astream(input, **kwargs):
                yield chunk

        call, cancel = self._open(input, kwargs), _can_cancel(self._model, "_astream")
        async with aclosing(call.astream(ask, cancel=cancel) if call else ask()) as chunks:
            async for chunk in chunks:
                yield chunk
        if sending := self._send_hit(kwargs.get("run_manager")):
            await sending

    def _open(self, input: Any, kwargs: dict[str, Any]) -> ModelCall | None:
        seen = _seen(self._model, input, kwargs, latest.get())
        call = ModelCall.of(_cache_of(self._model), above.get(), seen)
        if call and not call.settings.choices:  # The chunks of several choices are mixed.
            self._call, call.waits = call, False
        return self._call

    def _send_hit(self, manager: Any) -> Any:
        """A completion LLM sends its tokens to the handlers itself."""
        if manager and self._call and self._call.served:
            (chunk,) = self._call.replay(self._call.served)
            return manager.on_llm_new_token(chunk.text, chunk=chunk)
        return None

    def _raise_if_stream_incomplete(self, chunks: Any) -> None:
        if not (self._call and self._call.served):
            self._model._raise_if_stream_incomplete(chunks)


def _streamer(model: Any, *methods: str) -> Any:
    """A model that does not stream is invoked, and cached there."""
    kind = type(model)
    streams = any(getattr(kind, name) is not getattr(BaseLLM, name) for name in methods)
    return _Stream(model, False) if streams and (_cache_of(model) or above.get()) else model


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
