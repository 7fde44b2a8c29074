"""A cache in front of a whole chain, model or graph."""

import asyncio
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from langchain_core.callbacks import BaseCallbackManager
from langchain_core.globals import get_llm_cache
from langchain_core.runnables import Runnable, RunnableConfig, ensure_config
from langchain_core.runnables.utils import ConfigurableFieldSpec

from krites_core import Caller, ConfigError, CuratedFor, Hit, Krites, Request
from krites_langchain._caller import covered, keeping_caller, kept
from krites_langchain._chunks import announce, as_chunk, join
from krites_langchain._faults import Faults
from krites_langchain._replies import Answer, asettle, settle
from krites_langchain._shared import resolve
from krites_langchain._target import Served, Target, Turn
from krites_langchain._watcher import Watcher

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
        **arguments: Any,
    ) -> None:
        if not isinstance(runnable, Runnable):
            raise ConfigError(
                f"a {type(runnable).__name__} is not a Runnable; "
                "compile a graph, or put a function in RunnableLambda"
            )
        if not isinstance(version, str | int) or version == "":
            raise ConfigError(f"version={version!r}; name the corpus with a string or an integer")
        Request.check_curated_for(curated_for)
        self.runnable = runnable
        self._target = Target(
            runnable,
            str(version),
            question_key=question_key,
            answer_key=answer_key,
            curated_for=curated_for,
            curated_output=curated_output,
            reuse_generated=reuse_generated,
        )
        self.krites = resolve(krites, arguments, get_llm_cache())
        self._faults = Faults()
        self._leads: set[tuple[Request, object]] = set()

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
        def run(input: Input, run_manager: object, config: RunnableConfig) -> Any:
            (output,) = self._run(input, config, kwargs, stream=False)
            return output

        with self._caller(config).entered():
            return self._call_with_config(run, input, config)

    async def ainvoke(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Output:
        task = asyncio.current_task()

        async def run(input: Input, run_manager: object, config: RunnableConfig) -> Any:
            (output,) = [x async for x in self._arun(input, config, kwargs, task, stream=False)]
            return output

        with self._caller(config).entered():
            return await self._acall_with_config(run, input, config)

    def stream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> Iterator[Output]:
        def run(_: object, run_manager: object, config: RunnableConfig) -> Iterator[Output]:
            return self._run(input, config, kwargs, stream=True)

        chunks = self._transform_stream_with_config(iter([input]), run, config)
        return kept(chunks, self._caller(config))

    def astream(
        self, input: Input, config: RunnableConfig | None = None, **kwargs: Any
    ) -> AsyncIterator[Output]:
        async def chunks() -> AsyncIterator[Output]:
            task = asyncio.current_task()

            def run(_: object, run_manager: object, config: RunnableConfig) -> AsyncIterator[Any]:
                return self._arun(input, config, kwargs, task, stream=True)

            async for chunk in self._atransform_stream_with_config(_once(input), run, config):
                yield chunk

        return kept(chunks(), self._caller(config))

    # As inherited, these would reach the methods above only when first read.
    if not TYPE_CHECKING:
        transform = keeping_caller(Runnable.transform)
        atransform = keeping_caller(Runnable.atransform)
        astream_events = keeping_caller(Runnable.astream_events)
        astream_log = keeping_caller(Runnable.astream_log)
        batch_as_completed = keeping_caller(Runnable.batch_as_completed)
        abatch_as_completed = keeping_caller(Runnable.abatch_as_completed)

    def _caller(self, config: RunnableConfig | None) -> Caller:
        """The run is made as this caller, for the calls beneath it that see no metadata."""
        with self._faults.tolerated("finding the tenant"):
            return self._target.caller(ensure_config(config))
        return Caller.current().within(cache=False)

    # `_run` and `_arun` yield an invocation's output as its only chunk. LangChain gives each a
    # context of its own, so `covered` needs no reset.

    def _run(
        self, input: Input, config: RunnableConfig, kwargs: dict[str, Any], *, stream: bool
    ) -> Iterator[Any]:
        def call(runnable: Runnable[Any, Any]) -> Iterator[Any]:
            if stream:
                return runnable.stream(input, config, **kwargs)
            return iter([runnable.invoke(input, config, **kwargs)])

        turn = self._turn(input, config, kwargs)
        thread = turn.thread if turn else None
        if not turn or (thread and thread.graph.get_state(thread.config).created_at):
            yield from call(self.runnable)
            return
        hit = self.krites.begin(turn.request)
        covered.set(True)
        served = None
        if hit and self._target.needs_trial(hit):
            served = self._serve_after(self.runnable.invoke(input, config, **kwargs), hit, turn)
        if hit and (served := served or self._serve(hit, turn)):
            announce(served.hit, served.reply, config)
            yield from call(served.graph) if served.graph else [_piece(served, stream=stream)]
            return
        watcher, output = _watch(config), None
        try:
            for chunk in call(self.runnable):
                output = join(output, chunk)
                yield chunk
        except BaseException:
            self.krites.abandon(turn.request)
            raise
        settle(self.krites, turn.request, self._answer(output, turn, watcher))

    async def _arun(
        self,
        input: Input,
        config: RunnableConfig,
        kwargs: dict[str, Any],
        task: object,
        *,
        stream: bool,
    ) -> AsyncIterator[Any]:
        async def call(runnable: Runnable[Any, Any]) -> AsyncIterator[Any]:
            if stream:
                async for chunk in runnable.astream(input, config, **kwargs):
                    yield chunk
            else:
                yield await runnable.ainvoke(input, config, **kwargs)

        turn = self._turn(input, config, kwargs)
        thread = turn.thread if turn else None
        if not turn or (thread and (await thread.graph.aget_state(thread.config)).created_at):
            async for chunk in call(self.runnable):
                yield chunk
            return
        # A task that has put one stream aside would otherwise wait for itself.
        lead = (turn.request, task)
        hit = await self.krites.abegin(turn.request, wait=lead not in self._leads)
        covered.set(True)
        served = None
        if hit and self._target.needs_trial(hit):
            trial = await self.runnable.ainvoke(input, config, **kwargs)
            served = self._serve_after(trial, hit, turn)
        if hit and (served := served or self._serve(hit, turn)):
            await asyncio.to_thread(announce, served.hit, served.reply, config)
            chunks = call(served.graph) if served.graph else _once(_piece(served, stream=stream))
            async for chunk in chunks:
                yield chunk
            return
        watcher, output = _watch(config), None
        self._leads.add(lead)
        try:
            async for chunk in call(self.runnable):
                output = join(output, chunk)
                yield chunk
        except BaseException:
            self.krites.abandon(turn.request)
            raise
        finally:
            self._leads.discard(lead)
        await asettle(self.krites, turn.request, self._answer(output, turn, watcher))

    def _turn(self, input: Input, config: RunnableConfig, kwargs: dict[str, Any]) -> Turn | None:
        with self._faults.tolerated("reading an input"):
            return self._target.turn(input, config, kwargs)
        return None

    def _serve(self, hit: Hit, turn: Turn) -> Served | None:
        with self._faults.tolerated("building an output"):
            return self._target.serve(hit, turn.asked)
        return None

    def _serve_after(self, trial: Any, hit: Hit, turn: Turn) -> Served:
        """The hit shaped like a trial run's output or, if it has no place there, that output."""
        with self._faults.tolerated("reading an output"):
            self._target.learn(trial, turn.asked)
        return self._serve(hit, turn) or Served(None, trial)

    def _answer(self, output: Any, turn: Turn, watcher: Watcher) -> Answer | None:
        with self._faults.tolerated("storing an output"):
            return self._target.answer(output, turn.asked, watcher)
        return None


def _watch(config: RunnableConfig) -> Watcher:
    callbacks = cast(BaseCallbackManager, config["callbacks"])  # Made for this call alone.
    watcher = Watcher(callbacks.parent_run_id)
    callbacks.add_handler(watcher)
    return watcher


def _piece(served: Served, *, stream: bool) -> Any:
    return as_chunk(served.output) if stream else served.output


async def _once(value: Any) -> AsyncIterator[Any]:
    yield value
