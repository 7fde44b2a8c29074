"""A cache in front of a whole chain, model or graph."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar, cast

from langchain_core.globals import get_llm_cache
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.utils import ConfigurableFieldSpec

from krites_core import Caller, ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import check_version, keeping_caller, kept, shared_krites, tolerated
from krites_langchain import _compat
from krites_langchain._common.config import covered
from krites_langchain._common.hits import as_chunk
from krites_langchain._runnable.fronts import event_source, with_history_outside
from krites_langchain._runnable.outputs import has_text, join
from krites_langchain._runnable.target import Options, Served, Target, Turn

Input = TypeVar("Input")
Output = TypeVar("Output")


class KritesRunnable(Runnable[Input, Output]):
    """Answers for a Runnable, keyed on the user's question. A hit runs none of its steps.

    version: names the corpus and whatever else the answers depend on. A new one ends generated
        answers and keeps curated ones.
    question_key, answer_key: where a dict input holds the question and a dict output the answer,
        if not under one of the usual names.
    curated_for: as for `KritesCache`. The input's other values count as a system prompt; prompts
        inside the Runnable do not.
    curated_output: builds the output for a curated answer, from that answer and the input.
    reuse_generated: False serves curated answers alone, as when a run has side effects.
    replay_tools: True also stores a run that used tools. An exact repeat then skips them.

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
        reuse_generated: bool = True,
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
        self._has_text = partial(has_text, answer_keys=self._target.answer_keys)
        rewrap = partial(KritesRunnable, krites=self.krites)
        self._inside_history = with_history_outside(runnable, options, rewrap)
        self._leads: set[tuple[Request | None, object]] = set()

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
        task = asyncio.current_task()

        async def run(config: RunnableConfig) -> Any:
            (output,) = [x async for x in self._arun(input, config, kwargs, task, stream=False)]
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
        async def chunks() -> AsyncIterator[Output]:
            run = partial(
                self._arun, input, kwargs=kwargs, task=asyncio.current_task(), stream=True
            )
            async for chunk in _compat.atraced_stream(self, run, input, config):
                yield chunk

        return kept(chunks(), self._caller(config))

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
            return kept(super().astream_events(input, config, **kwargs), Caller.current())
        return event_source(self, self._target, input, config, kwargs, "astream_events")

    # As inherited, these would reach the methods above only when first read.
    if not TYPE_CHECKING:
        transform = keeping_caller(Runnable.transform)
        atransform = keeping_caller(Runnable.atransform)
        astream_log = keeping_caller(Runnable.astream_log)
        batch_as_completed = keeping_caller(Runnable.batch_as_completed)
        abatch_as_completed = keeping_caller(Runnable.abatch_as_completed)

    def _caller(self, config: RunnableConfig | None) -> Caller:
        """The run is made as this caller, for the calls beneath it that see no metadata."""
        with tolerated(self.krites):
            return self._target.caller(ensure_config(config))
        return Caller.current().within(cache=False)

    # `_run` and `_arun` yield an invocation's output as its only chunk. LangChain gives each a
    # context of its own, so `covered` needs no reset.

    def _run(
        self, input: Input, config: RunnableConfig, kwargs: dict[str, Any], *, stream: bool
    ) -> Iterator[Any]:
        def ask(runnable: Runnable[Any, Any], config: RunnableConfig) -> Iterator[Any]:
            if stream:
                return runnable.stream(input, config, **kwargs)
            return iter([runnable.invoke(input, config, **kwargs)])

        target, turn, full = self._target, None, merge_configs(self._target.config, config)
        with tolerated(self.krites):
            if not self._inside_history and target.accepts(input, full, kwargs):
                past = target.checkpointed.get_state(full) if target.checkpointed else None
                turn = None if past and past.next else Turn(target, input, full, kwargs, past)
        if not turn:
            yield from ask(self._inside_history or self.runnable, config)
            return
        covered.set(True)
        served = turn.begin(race=target.knows_shape)
        if turn.needs_trial:
            served = turn.tried(self.runnable.invoke(input, config, **kwargs))
        if not served:
            try:
                yield from turn.stream(partial(ask, *turn.start(config)), self._has_text, join)
            finally:
                if turn.writes:
                    turn.writes.flush()
            if not turn.race.hit:
                return
            served = turn.served or Served(None, self.runnable)
        turn.announce(config, stream)
        if served.graph:
            yield from ask(served.graph, config)
        else:
            yield as_chunk(served.output) if stream else served.output

    async def _arun(
        self, input: Any, config: RunnableConfig, kwargs: dict[str, Any], task: Any, *, stream: bool
    ) -> AsyncIterator[Any]:
        def ask(runnable: Runnable[Any, Any], config: RunnableConfig) -> AsyncIterator[Any]:
            async def once() -> AsyncIterator[Any]:
                yield await runnable.ainvoke(input, config, **kwargs)

            return runnable.astream(input, config, **kwargs) if stream else once()

        target, turn, full = self._target, None, merge_configs(self._target.config, config)
        with tolerated(self.krites):
            if not self._inside_history and target.accepts(input, full, kwargs):
                past = await target.checkpointed.aget_state(full) if target.checkpointed else None
                turn = None if past and past.next else Turn(target, input, full, kwargs, past)
        if not turn:
            async for chunk in ask(self._inside_history or self.runnable, config):
                yield chunk
            return
        covered.set(True)
        # A task that has put one stream aside would otherwise wait for itself.
        lead = turn.request, task
        served = await turn.abegin(wait=lead not in self._leads, race=target.knows_shape)
        if turn.needs_trial:
            served = turn.tried(await self.runnable.ainvoke(input, config, **kwargs))
        if not served:
            chunks = turn.astream(partial(ask, *turn.start(config)), self._has_text, join)
            self._leads.add(lead)
            try:
                async for chunk in chunks:
                    yield chunk
            finally:
                self._leads.discard(lead)
                await chunks.aclose()
                if turn.writes:
                    await turn.writes.aflush()
            if not turn.race.hit:
                return
            served = turn.served or Served(None, self.runnable)
        await asyncio.to_thread(turn.announce, config, stream)
        if served.graph:
            async for chunk in ask(served.graph, config):
                yield chunk
        else:
            yield as_chunk(served.output) if stream else served.output
