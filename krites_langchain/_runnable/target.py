"""What a `KritesRunnable` wraps, and the translation of its calls to and from the cache's terms."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
from typing import Any, NamedTuple

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from krites_core import Caller, CuratedFor, Hit, Krites, Request
from krites_core.adapter import (
    Answer,
    Call,
    Race,
    SeenModels,
    UncacheableError,
    exactly,
    tolerated,
    total_usage,
)
from krites_langchain._calls import ModelCall
from krites_langchain._hits import announce
from krites_langchain._messages import calls_tools
from krites_langchain._models import read_model
from krites_langchain._runnable import outputs
from krites_langchain._runnable.graphs import PARTIAL, REPORTING, StandIn
from krites_langchain._runnable.inputs import RunInput, read_input
from krites_langchain._runnable.steps import (
    SOURCE_KEYS,
    Makeup,
    NoShape,
    foresee,
    learn,
    read_layout,
)
from krites_langchain._runnable.watcher import Watcher
from krites_langchain._runs import caller_of, configuration, run_of, runtimes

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


class HitOutput(NamedTuple):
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
        self.makeup = Makeup(runnable, self.core)
        if options.reuse_generated and self.makeup.unread:
            krites.warn_once(
                "a wrapper's generated answers are not shared with any other wrapper or process:"
                f" {self.makeup.unread}"
            )
        graph = self.core if isinstance(self.core, CompiledStateGraph) else None
        self.stand_in = StandIn(graph) if graph else None
        self.checkpointed = graph if graph and graph.checkpointer else None
        self.is_agent = bool(graph and "model" in graph.nodes and "jump_to" in graph.channels)
        self.is_model = isinstance(self.core, BaseChatModel | BaseLLM)
        # A model or an agent has nothing to skip. A keeper of history has to run, to save the hit.
        self.keeps_history = isinstance(self.core, RunnableWithMessageHistory)
        whole = options.reuse_generated or options.curated_output
        self.left_to_model = self.keeps_history or ((self.is_agent or self.is_model) and not whole)
        self.question_key = options.question_key or getattr(self.core, "input_messages_key", None)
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
        if self.left_to_model or not self.caller(config).cache or (self.stand_in and not whole):
            return False
        # Beneath a graph's node or a `RunnableWithMessageHistory`, the history is in the input.
        given, nested = config.get("configurable", {}), bool(runtimes(config))
        in_session = "session_id" in given and "message_history" not in given
        unseen = not self.stand_in and (in_session or ("thread_id" in given and not nested))
        if unseen or self.makeup.hides_history or (nested and self.checkpointed):
            raise UncacheableError(_HISTORY)
        return True

    def scope(self, kwargs: dict[str, Any], config: RunnableConfig, asked: RunInput) -> str:
        """All that a run's output depends on, beside its question and its prompt."""
        kwargs, options = self.kwargs | kwargs, self.options
        bare = self.is_model
        ignored = REPORTING + PARTIAL if self.stand_in else kwargs if bare else ()
        return Request.fingerprint(
            "langchain",
            [self.makeup.digest, str(options.version), options.replay_tools],
            [read_model(model, kwargs if bare else {})[0] for model in self.makeup.models],
            exactly({key: value for key, value in kwargs.items() if key not in ignored}),
            configuration(config),
            asked.rest,
        )


class Beneath:
    """A wrapper's say on the model calls of one run. `turn` is its own lookup, if it made one."""

    def __init__(self, target: Target, input: Any, config: RunnableConfig, turn: "Turn | None"):
        self.krites, self._target, self._turn = target.krites, target, turn
        self._config, self._question = config, ""
        self._depth = len(run_of(getattr(config["callbacks"], "parent_run_id", None)).path)
        with suppress(UncacheableError, ValueError, NotImplementedError):
            asked = turn.asked if turn else read_input(input, target.question_key, {})
            self._question = asked.conversation.question

    def revise(self, call: ModelCall) -> None:
        target, turn, options = self._target, self._turn, self._target.options
        is_asked = call.narrow_to(self._question)
        run = call.seen.run
        if target.is_agent:
            answers = is_asked and run.metadata.get("langgraph_node") == "model"
        elif turn:
            answers = run.path[self._depth :] == turn.layout.answering
        else:
            answers = target.is_model or (target.keeps_history and is_asked)
        structured = target.shape is NoShape.STRUCTURED
        call.announced_to = self._config if answers or is_asked else None
        if options.reuse_generated and not target.keeps_history:
            # Caching these too would count a request twice.
            call.consults = call.reuse = False
            call.lent_race = turn.lent_race if turn and answers and not structured else None
            return
        call.krites, call.consults = self.krites, True
        call.reuse = call.seen.model.cache is not False
        call.scope.append(str(options.version))
        call.settings = call.settings._replace(schema=call.settings.schema or structured)
        if options.curated_for and (answers or callable(options.curated_for)):
            call.curated_for = options.curated_for
        if turn and turn.request:
            turn.reached_model |= answers or is_asked
            if not turn.request.ahead:  # It has waited for the judge already.
                call.settings = call.settings._replace(unknown=True)
            elif answers and not turn.is_blind:
                self._as_the_wrapper_asked(call, turn, is_asked=is_asked)

    def _as_the_wrapper_asked(self, call: ModelCall, turn: "Turn", *, is_asked: bool) -> None:
        """A verdict is then tied to the template, and not to one search's documents."""
        sent, asked = call.asked, turn.asked.conversation
        call.scope += [sent.system_prompt, call.settings.system_prompt, is_asked or sent.question]
        call.settings = call.settings._replace(system_prompt=turn.layout.settings.system_prompt)
        call.asked = asked._replace(
            attachments=asked.attachments or sent.attachments, step=asked.step or sent.step
        )
        if asked.system_prompt or not is_asked:  # The model may not be sent all of the input.
            call.sent_to = ""


class Turn(Call[HitOutput]):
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
        self.asked = read_input(input, options.question_key, self._thread)
        self.layout = read_layout(
            target.runnable, kwargs, config, target.answer_keys, target.makeup.models
        )
        settings, reuse = self.layout.settings, options.reuse_generated
        structured = settings.schema or target.shape is NoShape.STRUCTURED
        settings = settings._replace(
            schema=structured and not options.curated_output,
            forced=settings.forced and not options.curated_output,
        )
        # A thread can hold state that its snapshot does not show.
        hidden = (past and past.created_at) or (target.stand_in and target.stand_in.pauses)
        request = self.asked.conversation.request(
            target.scope(kwargs, config, self.asked) if reuse else "",
            settings,
            target.caller(config),
            options.curated_for,
            reuse=reuse and not hidden,
            replay_tools=options.replay_tools,
        )
        self.is_blind = request.obstacle == "unseen prompt"
        has_answerer = self.layout.answering is not None or target.is_agent
        waits = target.krites.policy.first_ask == "wait" and not (has_answerer or self.is_blind)
        request = replace(request, ahead=not (reuse or waits))
        super().__init__(target.krites, request, self._output_for, self._answer_in)
        self.may_race = reuse and has_answerer and not structured
        self.reached_model = False
        self.lent_race: Race | None = None

    @property
    def untraced(self) -> Request | None:
        """The request to look up after a run in which no model call did, so that it is judged."""
        request = self.request
        if request and request.ahead and not self.reached_model:
            return replace(request, ahead=False)
        return None

    @property
    def needs_trial(self) -> bool:
        """Whether a curated answer was found, and only a run can show what shape to give it."""
        return bool(self.hit and self.hit.origin != "generated" and not self._target.knows_shape)

    def tried(self, output: Any) -> HitOutput:
        """The hit shaped like a trial run's output or, if it has no place there, that output."""
        with tolerated(self.krites):
            self._learn(output)
            self.served = self._output_for(self.hit) if self.hit else None
        return self.served or HitOutput(output)

    def start(self, config: RunnableConfig) -> RunnableConfig:
        """The config for a run after a miss. Only the model call in it may race."""
        self.lent_race, self.race = self.race, Race(self.krites, None)
        self._watcher = Watcher(config)
        return self._watcher.config

    def announce(self, config: RunnableConfig, stream: bool) -> None:
        if self.hit and self.served:
            announce(self.hit, self.served.reply, config, self._target.makeup.models, stream)

    def _output_for(self, hit: Hit) -> HitOutput | None:
        target, asked = self._target, self.asked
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
            return HitOutput(None, target.bound(target.stand_in.giving(fields, asked)), reply)
        return HitOutput(outputs.put_together(fields, asked), None, reply)

    def _learn(self, output: Any) -> list[outputs.Slot]:
        target = self._target
        fields = outputs.take_apart(output, self.asked, target.answer_keys)
        if target.shape is NoShape.UNKNOWN and output is not None:
            target.shape = learn(fields, target.answer_keys)
        return fields

    def _answer_in(self, output: Any) -> Answer | None:
        """What to store of a finished run, if anything."""
        target, record = self._target, self._watcher.record
        if target.stand_in:  # What a graph returns or streams depends on the mode it was asked for.
            output = self._watcher.output
        fields = None if output is None or record.failed else self._learn(output)
        if not (fields and target.options.reuse_generated):
            return None
        reply = outputs.reply_in(fields, target.answer_keys)
        text = str(reply.text if isinstance(reply, BaseMessage) else reply or "")
        prose = reply is not None and not (isinstance(reply, BaseMessage) and calls_tools(reply))
        answer = record.storable(
            Answer(text, exact=not prose), replay_tools=target.options.replay_tools
        )
        if answer is None or not (self.request and self.request.reuse_generated):
            return Answer("", usage=total_usage(record.costs))  # Only its tokens are counted.
        if target.stand_in:
            target.stand_in.check(fields, self.asked)
        exact = answer.exact or target.shape is NoShape.STRUCTURED
        return answer._replace(data=outputs.pack_fields(fields, target.models), exact=exact)
