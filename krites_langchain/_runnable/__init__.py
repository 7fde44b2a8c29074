"""A cache in front of a whole chain, model or graph."""

from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing
from copy import copy
from functools import partial
from typing import Any, TypeVar, cast

from langchain_core.messages import AIMessageChunk
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import ConfigurableFieldSpec
from langgraph.pregel import Pregel

from krites_core import Caller, ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import check_wrapper, kept, tolerated
from krites_langchain._cache import KritesCache
from krites_langchain._hits import Relay, as_chunk
from krites_langchain._runnable.outputs import ANSWER_KEYS
from krites_langchain._runnable.target import Target, Turn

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
        check_wrapper(version, reuse_generated)
        Request.check_curated_for(curated_for)
        self.runnable, self.version = runnable, version
        self.krites = (cache := KritesCache(krites, **arguments)).krites
        keys = (answer_key,) if answer_key else ANSWER_KEYS
        serving = curated_for, curated_output, reuse_generated, replay_tools
        self._target = Target(runnable, cache, version, question_key, keys, *serving)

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
        def run(input: Input, config: RunnableConfig) -> Any:
            (output,) = self._run(input, kwargs, False, None, config)
            return output

        with self._caller(config).entered():
            return self._call_with_config(cast(Any, run), input, config)

    async def ainvoke(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Output:
        async def run(input: Input, config: RunnableConfig) -> Any:
            (output,) = [each async for each in self._arun(input, kwargs, False, None, config)]
            return output

        with self._caller(config).entered():
            return await self._acall_with_config(cast(Any, run), input, config)

    def stream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Output]:
        run = partial(self._run, input, kwargs, True)
        chunks = self._transform_stream_with_config(iter([input]), run, config)
        return kept(chunks, self._caller(config))

    def astream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Output]:
        async def inputs() -> AsyncIterator[Input]:
            yield input

        run = partial(self._arun, input, kwargs, True)
        chunks = self._atransform_stream_with_config(inputs(), run, config)
        return kept(chunks, self._caller(config))

    def stream_events(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().stream_events(input, config, **kwargs)
        return self._v3_events("stream_events", input, config, kwargs)

    def astream_events(
        self, input: Any, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Any:
        if kwargs.get("version") != "v3":
            return super().astream_events(input, config, **kwargs)
        return self._v3_events("astream_events", input, config, kwargs)

    def _caller(self, config: RunnableConfig | None) -> Caller:
        """The run is made as this caller, for the calls beneath it that see no metadata."""
        with tolerated(self.krites):
            return self._target.caller(ensure_config(config))
        return Caller.current().within(cache=False)

    def _run(
        self, input: Any, kwargs: dict[str, Any], stream: bool, _: object, config: RunnableConfig
    ) -> Iterator[Any]:
        """The chunks of a stream, or an invocation's output as its only chunk."""

        def ask(runnable: Runnable[Any, Any]) -> Iterator[Any]:
            if stream:
                yield from runnable.stream(input, config, **kwargs)
            else:
                yield runnable.invoke(input, config, **kwargs)

        turn, threads = Turn(self._target, input, config, kwargs, stream), self._target.checkpointed
        with tolerated(self.krites):
            if self._target.accepts(input, turn.full_config, kwargs):
                turn.read(threads.get_state(turn.full_config) if threads else None)
        yield from turn.stream(lambda: ask(turn.start()))
        if graph := turn.graph:
            yield from ask(graph)
        elif request := turn.untraced:
            self.krites.begin(request, wait=False, race=False)

    async def _arun(
        self, input: Any, kwargs: dict[str, Any], stream: bool, _: object, config: RunnableConfig
    ) -> AsyncIterator[Any]:
        def ask(runnable: Runnable[Any, Any]) -> AsyncIterator[Any]:
            async def once() -> AsyncIterator[Any]:
                yield await runnable.ainvoke(input, config, **kwargs)

            return runnable.astream(input, config, **kwargs) if stream else once()

        turn, threads = Turn(self._target, input, config, kwargs, stream), self._target.checkpointed
        with tolerated(self.krites):
            if self._target.accepts(input, turn.full_config, kwargs):
                turn.read(await threads.aget_state(turn.full_config) if threads else None)
        async with aclosing(turn.astream(lambda: ask(turn.start()))) as chunks:
            async for chunk in chunks:
                yield chunk
        if graph := turn.graph:
            async for chunk in ask(graph):
                yield chunk
        elif request := turn.untraced:
            await self.krites.abegin(request, wait=False, race=False)

    def _v3_events(
        self, method: str, input: Any, config: RunnableConfig | None, kwargs: dict[str, Any]
    ) -> Any:
        """Only graphs and chat models give these, so one of them is made to relay the stream."""
        if isinstance(self._target.core, Pregel):
            graph: Any = copy(self._target.core)
            graph.stream, graph.astream = self.stream, self.astream
            return getattr(graph, method)(input, config, **kwargs)
        given = {key: value for key, value in kwargs.items() if key != "version"}
        config = ensure_config(config)
        whole, awhole = self.stream(input, config, **given), self.astream(input, config, **given)

        def text_of(chunk: Any) -> Any:
            if isinstance(chunk, dict):
                chunk = next((chunk[key] for key in self._target.answer_keys if key in chunk), "")
            return AIMessageChunk(content=chunk) if isinstance(chunk, str) else as_chunk(chunk)

        relay = Relay(chunks=map(text_of, whole), achunks=(text_of(x) async for x in awhole))
        # The app's callbacks hear the wrapper's own run, and would count the relay's tokens again.
        return getattr(relay, method)("", {"callbacks": []}, version="v3")
