"""A cache in front of a whole chain, model or graph."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.globals import get_llm_cache
from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.utils import ConfigurableFieldSpec
from langgraph.pregel import Pregel

from krites_core import Caller, ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import check_version, kept, shared_krites, tolerated
from krites_langchain import _compat, _hooks
from krites_langchain._calls import above
from krites_langchain._hits import Relay, as_chunk
from krites_langchain._runnable.outputs import join
from krites_langchain._runnable.target import Beneath, Options, Target, Turn

Input = TypeVar("Input")
Output = TypeVar("Output")


class KritesRunnable(Runnable[Input, Output]):
    """Answers for a Runnable, keyed on the user's question. A hit runs none of its steps.

    By default it serves curated answers, and the model calls beneath it are cached one by one.

    version: names the corpus and whatever else the answers depend on. A new one ends generated
        answers and keeps curated ones.
    question_key, answer_key: where a dict input holds the question and a dict output the answer,
        if not under one of the usual names.
    curated_for: as for `KritesCache`. The Runnable's templates and the input's other values count
        as a system prompt. It is needed where a function or a graph may hold another prompt.
    curated_output: builds the output for a curated answer, from that answer and the input.
    reuse_generated: True also replays whole runs. Pass it only if the output depends on nothing
        but the input, the config's fields and `version`, and no step has side effects.
    replay_tools: with `reuse_generated`, True also stores a run that used tools.

    Pass a `Krites`, or the arguments for one. With neither, the one already in use is shared.
    """

    def __init__(
        self,
        runnable: Runnable[Input, Output],
        krites: Krites | None = None,
        *,
        version: str | int,
        question_key: str | None = None,
        answer_key: str | None = None,
        curated_for: CuratedFor = None,
        curated_output: Callable[[str, Input], Output] | None = None,
        reuse_generated: bool = False,
        replay_tools: bool = False,
        **arguments: Any,
    ) -> None:
        if not isinstance(runnable, Runnable):
            raise ConfigError(
                f"a {type(runnable).__name__} is not a Runnable; "
                "compile a graph, or put a function in RunnableLambda"
            )
        check_version(version)
        Request.check_curated_for(curated_for)
        self.runnable, self.version = runnable, version
        self.krites = shared_krites(krites, arguments, getattr(get_llm_cache(), "krites", None))
        reading = question_key, answer_key, curated_for, curated_output
        options = Options(version, *reading, reuse_generated, replay_tools)
        self._target = Target(runnable, options, self.krites)
        _hooks.install()

    @property
    def InputType(self) -> Any:
        return self.runnable.InputType

    @property
    def OutputType(self) -> Any:
        return self.runnable.OutputType

    @property
    def config_specs(self) -> list[ConfigurableFieldSpec]:
        return self.runnable.config_specs

    def get_input_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.runnable.get_input_schema(config)

    def get_output_schema(self, config: RunnableConfig | None = None) -> Any:
        return self.runnable.get_output_schema(config)

    def invoke(self, input: Input, config: RunnableConfig | None = None, **kwargs: Any) -> Output:
        def run(config: RunnableConfig) -> Any:
            (output,) = self._run(input, config, kwargs, stream=False)
            return output

        with self._caller(config).entered():
            return cast(Output, _compat.traced(self, run, input, config))

    async def ainvoke(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Output:
        async def run(config: RunnableConfig) -> Any:
            (output,) = [x async for x in self._arun(input, config, kwargs, stream=False)]
            return output

        with self._caller(config).entered():
            return cast(Output, await _compat.atraced(self, run, input, config))

    def stream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Output]:
        run = partial(self._run, input, kwargs=kwargs, stream=True)
        chunks: Iterator[Output] = _compat.traced_stream(self, run, input, config)
        return kept(chunks, self._caller(config))

    def astream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Output]:
        run = partial(self._arun, input, kwargs=kwargs, stream=True)
        chunks: AsyncIterator[Output] = _compat.atraced_stream(self, run, input, config)
        return kept(chunks, self._caller(config))

    def stream_events(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().stream_events(input, config, **kwargs)
        return event_source(self, self._target, input, config, kwargs, "stream_events")

    def astream_events(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().astream_events(input, config, **kwargs)
        return event_source(self, self._target, input, config, kwargs, "astream_events")

    def _caller(self, config: RunnableConfig | None) -> Caller:
        """The run is made as this caller, for the calls beneath it that see no metadata."""
        with tolerated(self.krites):
            return self._target.caller(ensure_config(config))
        return Caller.current().within(cache=False)

    # `_run` and `_arun` yield an invocation's output as its only chunk. LangChain gives each a
    # context of its own, so `above` needs no reset. A stream waits for no equal call, since its
    # reader can put it aside.

    def _run(
        self, input: Input, config: RunnableConfig, kwargs: dict[str, Any], *, stream: bool
    ) -> Iterator[Any]:
        def ask(runnable: Runnable[Any, Any], config: RunnableConfig) -> Iterator[Any]:
            if stream:
                return runnable.stream(input, config, **kwargs)
            return iter([runnable.invoke(input, config, **kwargs)])

        target, turn, full = self._target, None, merge_configs(self._target.config, config)
        with tolerated(self.krites):
            if target.accepts(input, full, kwargs):
                past = target.checkpointed.get_state(full) if target.checkpointed else None
                turn = None if past and past.next else Turn(target, input, full, kwargs, past)
        if not turn:
            above.set(Beneath(target, input, config, None))
            yield from ask(self.runnable, config)
            return
        served = turn.begin(wait=not stream, race=True)
        if turn.needs_trial:
            served = turn.tried(self.runnable.invoke(input, config, **kwargs))
        if not served:
            above.set(Beneath(target, input, watched := turn.start(config), turn))
            yield from turn.stream(partial(ask, self.runnable, watched), bool, join)
            if request := turn.untraced:
                self.krites.begin(request, wait=False, race=False)
            return
        turn.announce(config, stream)
        if served.graph:
            yield from ask(served.graph, config)
        else:
            yield as_chunk(served.output) if stream else served.output

    async def _arun(
        self, input: Any, config: RunnableConfig, kwargs: dict[str, Any], *, stream: bool
    ) -> AsyncIterator[Any]:
        def ask(runnable: Runnable[Any, Any], config: RunnableConfig) -> AsyncIterator[Any]:
            async def once() -> AsyncIterator[Any]:
                yield await runnable.ainvoke(input, config, **kwargs)

            return runnable.astream(input, config, **kwargs) if stream else once()

        target, turn, full = self._target, None, merge_configs(self._target.config, config)
        with tolerated(self.krites):
            if target.accepts(input, full, kwargs):
                past = await target.checkpointed.aget_state(full) if target.checkpointed else None
                turn = None if past and past.next else Turn(target, input, full, kwargs, past)
        if not turn:
            above.set(Beneath(target, input, config, None))
            async for chunk in ask(self.runnable, config):
                yield chunk
            return
        served = await turn.abegin(wait=not stream, race=True)
        if turn.needs_trial:
            served = turn.tried(await self.runnable.ainvoke(input, config, **kwargs))
        if not served:
            above.set(Beneath(target, input, watched := turn.start(config), turn))
            chunks = turn.astream(partial(ask, self.runnable, watched), bool, join)
            async with aclosing(chunks):
                async for chunk in chunks:
                    yield chunk
            if request := turn.untraced:
                await self.krites.abegin(request, wait=False, race=False)
            return
        await asyncio.to_thread(turn.announce, config, stream)
        if served.graph:
            async for chunk in ask(served.graph, config):
                yield chunk
        else:
            yield as_chunk(served.output) if stream else served.output


def event_source(
    wrapper: Runnable[Any, Any],
    target: Target,
    input: Any,
    config: RunnableConfig | None,
    kwargs: dict[str, Any],
    method: str,
) -> Any:
    if isinstance(target.core, Pregel):
        graph: Any = copy(target.core)
        graph.stream, graph.astream = wrapper.stream, wrapper.astream
        return getattr(graph, method)(input, config, **kwargs)
    given = {key: value for key, value in kwargs.items() if key != "version"}
    config, caller = ensure_config(config), Caller.current()

    def text_of(chunk: Any) -> Any:
        if isinstance(chunk, dict):
            chunk = next((chunk[key] for key in target.answer_keys if key in chunk), "")
        return AIMessageChunk(content=chunk) if isinstance(chunk, str) else as_chunk(chunk)

    def chunks() -> Iterator[AIMessageChunk]:
        return map(text_of, kept(wrapper.stream(input, config, **given), caller))

    async def achunks() -> AsyncIterator[AIMessageChunk]:
        async for chunk in kept(wrapper.astream(input, config, **given), caller):
            yield text_of(chunk)

    # The app's callbacks hear the wrapper's own run, and would count the relay's tokens again.
    return getattr(Relay(chunks=chunks, achunks=achunks), method)(
        "", {"callbacks": []}, version="v3"
    )
