"""What a `KritesRunnable` wraps, and the translation of its calls to and from the cache's terms."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from krites_core import Caller, CuratedFor, Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    Call,
    SeenModels,
    Settings,
    UncacheableError,
    describe,
    exactly,
    read_settings,
    tolerated,
    total_usage,
)
from krites_langchain._common.config import caller_of, configuration, runtimes
from krites_langchain._common.hits import announce
from krites_langchain._common.models import read_model, substitute
from krites_langchain._common.replies import calls_tools
from krites_langchain._common.watcher import Watcher
from krites_langchain._runnable import outputs
from krites_langchain._runnable.graphs import PARTIAL, REPORTING, HeldWrites, StandIn
from krites_langchain._runnable.identity import Identity
from krites_langchain._runnable.inputs import read_input
from krites_langchain._runnable.shapes import SOURCE_KEYS, NoShape, foresee, learn

_HISTORY = "the Runnable keeps a history that Krites cannot see; wrap the chain or graph inside it"


class Options(NamedTuple):
    """The arguments of `KritesRunnable` that say how to read and store calls."""

    version: str | int
    question_key: str | None
    answer_key: str | None
    curated_for: CuratedFor
    curated_output: Callable[[str, Any], Any] | None
    reuse_generated: bool
    replay_tools: bool


class Served(NamedTuple):
    """A hit as an output, or as the graph to run for one. `reply` is the prose in it, if any."""

    output: Any
    graph: Runnable[Any, Any] | None = None
    reply: str | BaseMessage | None = None


class Target:
    """A Runnable, taken apart into its `core` and the config and arguments bound to that."""

    def __init__(self, runnable: Runnable[Any, Any], options: Options, krites: Krites) -> None:
        self.runnable, self.options, self.krites = runnable, options, krites
        self.models = SeenModels()
        self.answer_keys = (options.answer_key,) if options.answer_key else outputs.ANSWER_KEYS
        self.shape = foresee(runnable, self.answer_keys)
        self.core, self.config = runnable, RunnableConfig()
        self.kwargs: dict[str, Any] = {}
        while isinstance(self.core, RunnableBinding):
            self.kwargs = {**self.core.kwargs, **self.kwargs}
            self.config = merge_configs(self.core.config, self.config)
            self.core = self.core.bound
        self.identity = Identity(runnable, self.core, krites)
        graph = self.core if isinstance(self.core, CompiledStateGraph) else None
        self.stand_in = StandIn(graph) if graph else None
        self.checkpointed = graph if graph and graph.checkpointer else None
        if graph:
            self.config = merge_configs(graph.config, self.config)
            if self.shape is NoShape.UNKNOWN:  # A trial run would write to the thread.
                self.shape = NoShape.STRUCTURED

    @property
    def knows_shape(self) -> bool:
        """False while only a run can show what shape to give a curated answer."""
        return self.shape is not NoShape.UNKNOWN or bool(self.options.curated_output)

    def bound(self, core: Runnable[Any, Any]) -> Runnable[Any, Any]:
        """Another core, bound as the real one is."""
        return RunnableBinding(bound=core, config=self.config, kwargs=self.kwargs)

    def caller(self, config: RunnableConfig) -> Caller:
        return caller_of(self.config.get("metadata", {}) | config.get("metadata", {}))

    def accepts(self, input: Any, config: RunnableConfig, kwargs: dict[str, Any]) -> bool:
        """False, or `UncacheableError` where the user should hear why, if a call goes around."""
        # Anything but a dict resumes a graph's run.
        whole = isinstance(input, dict) and not any(map((self.kwargs | kwargs).get, PARTIAL))
        if not self.caller(config).cache or (self.stand_in and not whole):
            return False
        # Beneath a graph's node or a `RunnableWithMessageHistory`, the history is in the input.
        given, nested = config.get("configurable", {}), bool(runtimes(config))
        in_session = "session_id" in given and "message_history" not in given
        unseen = not self.stand_in and (in_session or ("thread_id" in given and not nested))
        if unseen or self.identity.hides_history or (nested and self.checkpointed):
            raise UncacheableError(_HISTORY)
        return True

    def settings(self, kwargs: dict[str, Any], config: RunnableConfig) -> tuple[object, Settings]:
        """What its models are set to now and it is called with, and what that asks for."""
        kwargs = self.kwargs | kwargs
        if isinstance(self.core, BaseLanguageModel):
            return read_model(self.core, kwargs)
        ignored = REPORTING + PARTIAL if self.stand_in else ()
        models = [read_model(model, {}) for model in self.identity.models]
        shaping = exactly({key: value for key, value in kwargs.items() if key not in ignored})
        structured = self.shape is NoShape.STRUCTURED or self._configures_format(config)
        prose = not structured or self.options.curated_output
        settings = Settings.of_a_run([settings for _, settings in models], schema=not prose)
        return [shaping, [digest for digest, _ in models]], settings

    def _configures_format(self, config: RunnableConfig) -> bool:
        """Whether the call's configurable fields give some step an output format."""
        for step in self.identity.configurable if config.get("configurable") else ():
            chosen = step.prepare(config)[0]
            if chosen is not step.default and read_settings(describe(chosen, substitute)).schema:
                return True
        return False


class Turn(Call[Served]):
    """One call of a target that the cache takes part in. `past` is its thread, if it has one."""

    def __init__(
        self,
        target: Target,
        input: Any,
        config: RunnableConfig,
        kwargs: dict[str, Any],
        past: StateSnapshot | None,
    ) -> None:
        self._target, options = target, target.options
        self._thread: Mapping[str, Any] = past.values if past else {}
        self._asked = read_input(input, options.question_key, self._thread)
        called, settings = target.settings(kwargs, config)
        wrapper = [target.identity.digest, str(options.version), options.replay_tools]
        # A thread can hold state that its snapshot does not show.
        hidden = (past and past.created_at) or (target.stand_in and target.stand_in.pauses)
        request = self._asked.conversation.request(
            Request.fingerprint(
                "langchain", wrapper, called, configuration(config), self._asked.rest
            ),
            settings,
            target.caller(config),
            options.curated_for,
            reuse=options.reuse_generated and not hidden,
            replay_tools=options.replay_tools,
        )
        super().__init__(target.krites, request, self._output_for, self._answer_in)
        self.writes: HeldWrites | None = None

    @property
    def needs_trial(self) -> bool:
        """Whether a curated answer was found, and only a run can show what shape to give it."""
        return bool(self.hit and self.hit.origin != "generated" and not self._target.knows_shape)

    def tried(self, output: Any) -> Served:
        """The hit shaped like a trial run's output or, if it has no place there, that output."""
        with tolerated(self.krites):
            self._learn(output)
            self.served = self._output_for(self.hit) if self.hit else None
        return self.served or Served(output)

    def start(self, config: RunnableConfig) -> tuple[Runnable[Any, Any], RunnableConfig]:
        """What to run on a miss, and its config. Flush any `writes` afterwards."""
        target, runnable = self._target, self._target.runnable
        self._watcher = Watcher(config, self.race, target.identity.models)
        if self.race.open and target.checkpointed:
            self.writes = HeldWrites(target.checkpointed, self.race)
            runnable = target.bound(self.writes.graph)
        return runnable, self._watcher.config

    def announce(self, config: RunnableConfig, stream: bool) -> None:
        if self.hit and self.served:
            announce(self.hit, self.served.reply, config, self._target.identity.models, stream)

    def _output_for(self, hit: Hit) -> Served | None:
        target, asked = self._target, self._asked
        if hit.origin == "generated":
            fields = outputs.unpack_fields(hit, target.models)
        elif build := target.options.curated_output:
            fields = outputs.take_apart(build(hit.answer, asked.input), asked, target.answer_keys)
        elif isinstance(target.shape, NoShape):
            return None
        else:
            # Blanks must not wipe what the thread remembers, but the last turn's sources go.
            kept = self._thread.keys() - SOURCE_KEYS
            shape = [f for f in target.shape if f.kind != "value" or f.key not in kept]
            fields = outputs.fill(shape, hit)
        if fields is None:
            return None
        reply = outputs.reply_in(fields, target.answer_keys)
        if target.stand_in:
            return Served(None, target.bound(target.stand_in.giving(fields, asked)), reply)
        return Served(outputs.put_together(fields, asked), None, reply)

    def _learn(self, output: Any) -> list[outputs.Field]:
        target = self._target
        fields = outputs.take_apart(output, self._asked, target.answer_keys)
        if target.shape is NoShape.UNKNOWN and output is not None:
            target.shape = learn(fields, target.answer_keys)
        return fields

    def _answer_in(self, output: Any) -> Answer | None:
        """What to store of a finished run, if anything."""
        target, record = self._target, self._watcher.record
        if target.stand_in:  # What a graph returns or streams depends on the mode it was asked for.
            output = self._watcher.output
        if output is None or record.failed or not (fields := self._learn(output)):
            return None
        if self.request and not self.request.reuse_generated:
            return Answer("", usage=total_usage(record.costs))  # Only its tokens are counted.
        reply = outputs.reply_in(fields, target.answer_keys)
        text = str(reply.text if isinstance(reply, BaseMessage) else reply or "")
        prose = reply is not None and not (isinstance(reply, BaseMessage) and calls_tools(reply))
        answer = record.storable(
            Answer(text, exact=not prose), replay_tools=target.options.replay_tools
        )
        if answer is None:
            return None
        if target.stand_in:
            target.stand_in.check(fields, self._asked)
        exact = answer.exact or target.shape is NoShape.STRUCTURED
        return answer._replace(data=outputs.pack_fields(fields, target.models), exact=exact)
