"""What a `KritesRunnable` wraps, and the translation of its calls to and from the cache's terms."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import replace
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
    Race,
    SeenModels,
    Settings,
    UncacheableError,
    exactly,
    tolerated,
    total_usage,
)
from krites_langchain._cache.calls import ModelCall
from krites_langchain._cache.runs import run_of
from krites_langchain._common.config import caller_of, configuration, runtimes
from krites_langchain._common.hits import announce
from krites_langchain._common.models import read_model
from krites_langchain._common.replies import calls_tools
from krites_langchain._runnable import outputs
from krites_langchain._runnable.graphs import PARTIAL, REPORTING, StandIn
from krites_langchain._runnable.identity import Identity
from krites_langchain._runnable.inputs import Asked, read_input
from krites_langchain._runnable.layout import read_layout
from krites_langchain._runnable.shapes import SOURCE_KEYS, NoShape, foresee, learn
from krites_langchain._runnable.watcher import Watcher

_KEPT_BY_PROVIDER = ("history", "stateful", "resumes", "acts")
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
        self.identity = Identity(runnable, self.core)
        if options.reuse_generated and self.identity.unread:
            krites.warn_once(
                "a wrapper's generated answers are not shared with any other wrapper or process:"
                f" {self.identity.unread}"
            )
        graph = self.core if isinstance(self.core, CompiledStateGraph) else None
        self.stand_in = StandIn(graph) if graph else None
        self.checkpointed = graph if graph and graph.checkpointer else None
        self.is_agent = (
            graph is not None and {"model"} <= graph.nodes.keys() and "jump_to" in graph.channels
        )
        # Their model call comes first and sees everything, so there is nothing to look ahead of.
        direct = self.is_agent or isinstance(self.core, BaseLanguageModel)
        self.leaves_all_to_model = direct and not (
            options.reuse_generated or options.curated_output
        )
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
        if (
            self.leaves_all_to_model
            or not self.caller(config).cache
            or (self.stand_in and not whole)
        ):
            return False
        # Beneath a graph's node or a `RunnableWithMessageHistory`, the history is in the input.
        given, nested = config.get("configurable", {}), bool(runtimes(config))
        in_session = "session_id" in given and "message_history" not in given
        unseen = not self.stand_in and (in_session or ("thread_id" in given and not nested))
        if unseen or self.identity.hides_history or (nested and self.checkpointed):
            raise UncacheableError(_HISTORY)
        return True

    def scope(self, kwargs: dict[str, Any], config: RunnableConfig, asked: Asked) -> str:
        """All that a run's output depends on, beside its question and its prompt."""
        kwargs, options = self.kwargs | kwargs, self.options
        bare = isinstance(self.core, BaseLanguageModel)
        ignored = REPORTING + PARTIAL if self.stand_in else kwargs if bare else ()
        return Request.fingerprint(
            "langchain",
            [self.identity.digest, str(options.version), options.replay_tools],
            [read_model(model, kwargs if bare else {})[0] for model in self.identity.models],
            exactly({key: value for key, value in kwargs.items() if key not in ignored}),
            configuration(config),
            asked.rest,
        )


class Beneath:
    """A wrapper's say on the model calls of one run. `turn` is its own lookup, if it made one."""

    def __init__(self, target: Target, input: Any, config: RunnableConfig, turn: "Turn | None"):
        self.krites, self._target, self._turn = target.krites, target, turn
        self._config, self._question = config, ""
        self._depth = len(run.path) if (run := run_of(config.get("callbacks"))) else 0
        with suppress(UncacheableError, ValueError, NotImplementedError):
            asked = turn.asked if turn else read_input(input, target.options.question_key, {})
            self._question = asked.conversation.question

    def revise(self, call: ModelCall) -> None:
        target, turn, options = self._target, self._turn, self._target.options
        is_asked = call.narrow_to(self._question)
        path = call.run_of_model.path[self._depth :] if call.run_of_model else None
        if target.is_agent:
            answers = is_asked and call.metadata.get("langgraph_node") == "model"
        else:
            answers = path == turn.layout.answering if turn else target.leaves_all_to_model
        structured = target.shape is NoShape.STRUCTURED
        call.announced_to = self._config if answers or is_asked else None
        if options.reuse_generated:
            # Caching these too would count a request twice.
            call.consults = call.reuse = False
            call.lent_race = turn.lent_race if turn and answers and not structured else None
            return
        call.krites, call.consults, call.reuse = self.krites, True, call.model.cache is not False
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
        call.scope += [
            sent.system_prompt,
            call.settings.system_prompt,
            "" if is_asked else sent.question,
        ]
        call.settings = call.settings._replace(system_prompt=turn.layout.settings.system_prompt)
        call.asked = asked._replace(
            attachments=asked.attachments or sent.attachments, step=asked.step or sent.step
        )
        if asked.system_prompt or not is_asked:  # The model may not be sent all of the input.
            call.sent_to = ""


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
        self.asked = read_input(input, options.question_key, self._thread)
        self.layout = read_layout(target.runnable, kwargs, config, target.answer_keys)
        settings, reuse = self.layout.settings, options.reuse_generated
        held = Settings.of_a_run(
            [read_model(m, {})[1] for m in target.identity.models], schema=False
        )
        structured = settings.schema or target.shape is NoShape.STRUCTURED
        settings = settings._replace(
            schema=structured and not options.curated_output,
            forced=settings.forced and not options.curated_output,
            **{name: getattr(settings, name) or getattr(held, name) for name in _KEPT_BY_PROVIDER},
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

    def tried(self, output: Any) -> Served:
        """The hit shaped like a trial run's output or, if it has no place there, that output."""
        with tolerated(self.krites):
            self._learn(output)
            self.served = self._output_for(self.hit) if self.hit else None
        return self.served or Served(output)

    def start(self, config: RunnableConfig) -> RunnableConfig:
        """The config for a run after a miss. Only the model call in it may race."""
        self.lent_race, self.race = self.race, Race(self.krites, None)
        self._watcher = Watcher(config)
        return self._watcher.config

    def announce(self, config: RunnableConfig, stream: bool) -> None:
        if self.hit and self.served:
            announce(self.hit, self.served.reply, config, self._target.identity.models, stream)

    def _output_for(self, hit: Hit) -> Served | None:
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
            return Served(None, target.bound(target.stand_in.giving(fields, asked)), reply)
        return Served(outputs.put_together(fields, asked), None, reply)

    def _learn(self, output: Any) -> list[outputs.Field]:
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
        if output is None or record.failed or not (fields := self._learn(output)):
            return None
        if not target.options.reuse_generated:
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
