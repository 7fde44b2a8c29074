"""What a `KritesRunnable` wraps, and the translation of its calls to and from the cache's terms."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import Any

from langchain_core.language_models import BaseChatModel, BaseLLM
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langchain_core.runnables.history import RunnableWithMessageHistory
from langgraph.graph.state import CompiledStateGraph
from langgraph.types import StateSnapshot

from krites_core import Caller, CuratedFor, Hit, Request
from krites_core.adapter import (
    Answer,
    CachedCall,
    Conversation,
    RunRecord,
    UncacheableError,
    exactly,
    tolerated,
    total_usage,
)
from krites_langchain._cache import KritesCache
from krites_langchain._calls import ModelCall, above
from krites_langchain._hits import announce, as_chunk
from krites_langchain._messages import Builders, answer_message, calls_tools, pack, unpack
from krites_langchain._models import read_model
from krites_langchain._runnable import outputs
from krites_langchain._runnable.graphs import PARTIAL, REPORTING, GraphReplayer
from krites_langchain._runnable.inputs import RunInput, read_input
from krites_langchain._runnable.layout import SOURCE_KEYS, Layout, Makeup, NoShape, Shape
from krites_langchain._runs import caller_of, configuration, run_of, runtimes

_HISTORY = "the Runnable keeps a history that Krites cannot see; wrap the chain or graph inside it"


@dataclass(eq=False)
class Target:
    """The arguments of `KritesRunnable`, and the Runnable as a `core` and what is bound to that."""

    runnable: Runnable[Any, Any]
    cache: KritesCache
    version: str | int
    question_key: str | None
    answer_keys: tuple[str, ...]
    curated_for: CuratedFor
    curated_output: Callable[[str, Any], Any] | None
    reuse_generated: bool
    replay_tools: bool

    def __post_init__(self) -> None:
        self.core, self.config = self.runnable, RunnableConfig()
        self.kwargs: dict[str, Any] = {}
        while isinstance(self.core, RunnableBinding):
            self.kwargs = {**self.core.kwargs, **self.kwargs}
            self.config = merge_configs(self.core.config, self.config)
            self.core = self.core.bound
        self.makeup = Makeup(self.runnable, self.core)
        if self.reuse_generated and self.makeup.unread:
            self.cache.krites.warn_once(
                "a wrapper's generated answers are not shared with any other wrapper or process:"
                f" {self.makeup.unread}"
            )
        graph = self.core if isinstance(self.core, CompiledStateGraph) else None
        self.replayer = GraphReplayer(graph) if graph else None
        self.checkpointed = graph if graph and graph.checkpointer else None
        self.is_agent = bool(graph and "model" in graph.nodes and "jump_to" in graph.channels)
        self.is_model = isinstance(self.core, BaseChatModel | BaseLLM)
        # A model or an agent has nothing to skip. A keeper of history has to run, to save the hit.
        self.keeps_history = isinstance(self.core, RunnableWithMessageHistory)
        plain = self.is_model or (self.is_agent and not self.reuse_generated)
        self.left_to_model = self.keeps_history or (plain and not self.curated_output)
        self.question_key = self.question_key or getattr(self.core, "input_messages_key", None)
        self.config = merge_configs(graph.config if graph else None, self.config)
        # What runs have shown. A graph gets no trial run, which would write to its thread.
        self.shape: Shape = NoShape.STRUCTURED if graph else NoShape.UNKNOWN
        self.classes: Builders = {}

    def caller(self, config: RunnableConfig) -> Caller:
        return caller_of(self.config.get("metadata", {}) | config.get("metadata", {}))

    def accepts(self, input: Any, config: RunnableConfig, kwargs: dict[str, Any]) -> bool:
        """False, or `UncacheableError` where the user should hear why, if a call goes around."""
        # Anything but a dict resumes a graph's run.
        whole = isinstance(input, dict) and not any(map((self.kwargs | kwargs).get, PARTIAL))
        if self.left_to_model or not self.caller(config).cache or (self.replayer and not whole):
            return False
        # Beneath a graph's node or a `RunnableWithMessageHistory`, the history is in the input.
        given, nested = config.get("configurable", {}), bool(runtimes(config))
        in_session = "session_id" in given and "message_history" not in given
        unseen = not self.replayer and (in_session or ("thread_id" in given and not nested))
        if unseen or self.makeup.hides_history or (nested and self.checkpointed):
            raise UncacheableError(_HISTORY)
        return True

    def scope(self, kwargs: dict[str, Any], config: RunnableConfig, asked: RunInput) -> str:
        """All that a run's output depends on, beside its question and its prompt."""
        kwargs, ignored = self.kwargs | kwargs, REPORTING + PARTIAL if self.replayer else ()
        return Request.fingerprint(
            "langchain",
            [self.makeup.digest, str(self.version), self.replay_tools],
            [read_model(model, {})[0] for model in self.makeup.models],
            exactly({key: value for key, value in kwargs.items() if key not in ignored}),
            configuration(config),
            asked.rest,
        )


class Turn(CachedCall[list[outputs.Slot]]):
    """One call of a target. It looks ahead of the run, and has its say on the model calls beneath.

    Only the model call that writes the answer races the judge, so no step is stopped halfway.
    """

    may_race = _is_blind = _reached_model = False

    def __init__(
        self, target: Target, input: Any, config: RunnableConfig, kwargs: Any, stream: bool
    ) -> None:
        super().__init__(target.cache.krites)
        self._target, self._input, self._kwargs, self._stream = target, input, kwargs, stream
        self._config, self.full_config = config, merge_configs(target.config, config)
        self.cache, self._record = target.cache, RunRecord()
        self._run = run_of(getattr(config["callbacks"], "parent_run_id", None))
        self._asked, self._layout = RunInput(None, [], Conversation(""), None), None
        self._thread: Mapping[str, Any] = {}
        self.waits = not stream  # A stream's reader can put it aside.
        with suppress(UncacheableError, ValueError, NotImplementedError):
            self._asked = read_input(input, target.question_key, {})
        with tolerated(self.krites):
            full, keys = self.full_config, target.answer_keys
            self._layout = Layout(target.runnable, self._asked, kwargs, full, keys)

    @property
    def _shape(self) -> Shape:
        foreseen = self._layout.shape if self._layout else NoShape.UNKNOWN
        return self._target.shape if foreseen is NoShape.UNKNOWN else foreseen

    def read(self, past: StateSnapshot | None) -> None:
        """Make the request. `past` is the call's thread, if it has one."""
        target = self._target
        if not self._layout or (past and past.next):
            return
        self._thread = past.values if past else {}
        self._asked = read_input(self._input, target.question_key, self._thread)
        settings, reuse = self._layout.settings(target.makeup.models), target.reuse_generated
        self._prompt = settings.system_prompt
        structured = settings.schema or self._shape is NoShape.STRUCTURED
        settings = settings._replace(
            schema=structured and not target.curated_output,
            forced=settings.forced and not target.curated_output,
        )
        # A thread can hold state that its snapshot does not show.
        hidden = (past and past.created_at) or (target.replayer and target.replayer.pauses)
        attached = self._asked.conversation.attachments or self._layout.attaches
        request = self._asked.conversation._replace(attachments=attached).request(
            target.scope(self._kwargs, self.full_config, self._asked) if reuse else "",
            settings,
            target.caller(self.full_config),
            target.curated_for,
            reuse=reuse and not hidden,
            replay_tools=target.replay_tools,
        )
        self._is_blind = request.obstacle == "unseen prompt"
        has_answerer = self._layout.answering is not None or target.is_agent
        waits = self.krites.policy.first_ask == "wait" and not (has_answerer or self._is_blind)
        self.request = replace(request, ahead=not (waits or (reuse and self.krites.shadow)))

    def start(self) -> Runnable[Any, Any]:
        """What to run. LangChain gives the run a context of its own, so nothing is reset."""
        above.set(None if self.on_trial else self)
        self._run.records += (self._record,)
        return self._target.runnable

    def revise(self, call: ModelCall) -> None:
        target, request, run = self._target, self.request, call.seen.run
        is_asked = call.narrow_to(self._asked.conversation.question)
        if target.is_agent:
            answers = is_asked and run.metadata.get("langgraph_node") == "model"
        elif request and self._layout:
            answers = run.path[len(self._run.path) :] == self._layout.answering
        else:
            answers = target.is_model or (target.keeps_history and is_asked)
        structured = self._shape is NoShape.STRUCTURED
        stands_in = bool(request and request.ahead and answers and not self._is_blind)
        call.krites, call.consults = self.krites, True
        call.reuse = call.seen.model.cache is not False
        if request and target.reuse_generated:  # The run is stored and counted as one.
            call.consults = stands_in and not (structured or self._reached_model)
            call.reuse, call.to_store = False, lambda _: None
        if call.consults and (answers or is_asked):
            call.announce_to(self._config)
            self._reached_model = True
        call.scope.append(str(target.version))
        call.settings = call.settings._replace(
            schema=call.settings.schema or structured,
            # The wrapper has waited for the judge already.
            unknown=call.settings.unknown or bool(request and not request.ahead),
        )
        if target.curated_for and (answers or callable(target.curated_for)):
            call.curated_for = target.curated_for
        if stands_in:  # A verdict is then tied to the template, and not to one search's documents.
            sent, asked = call.asked, self._asked.conversation
            prompts = sent.system_prompt, call.settings.system_prompt
            call.scope += [*prompts, is_asked or sent.question]
            call.settings = call.settings._replace(system_prompt=self._prompt)
            call.asked = asked._replace(
                attachments=asked.attachments or sent.attachments, step=asked.step or sent.step
            )
            if asked.system_prompt or not is_asked:  # The model may not be sent all of the input.
                call.sent_to = ""

    @property
    def untraced(self) -> Request | None:
        """The request to look up after a run in which no model call did, so that it is judged."""
        if self.request and self.request.ahead and not (self.hit or self._reached_model):
            return replace(self.request, ahead=False, reuse_generated=False)
        return None

    @property
    def graph(self) -> Runnable[Any, Any] | None:
        """The graph to run for a hit, bound as the real one is."""
        target = self._target
        if not (self.served and target.replayer):
            return None
        graph = target.replayer.giving(self.served, self._asked)
        return RunnableBinding(bound=graph, config=target.config, kwargs=target.kwargs)

    def serve(self, hit: Hit) -> list[outputs.Slot] | None:
        target, asked, keys = self._target, self._asked, self._target.answer_keys
        if hit.origin == "generated":
            fields = [outputs.Slot(*row) for row in unpack(hit.data, hit, target.classes)]
        elif target.curated_output:
            fields = outputs.take_apart(target.curated_output(hit.answer, asked.input), asked, keys)
        elif isinstance(shape := self._shape, NoShape):
            self.on_trial = shape is NoShape.UNKNOWN
            return None
        else:
            # Blanks must not wipe what the thread remembers, but the last turn's sources go.
            kept = self._thread.keys() - SOURCE_KEYS
            fields = outputs.with_answer(shape, keys, answer_message(hit), kept)
        self._output, reply = outputs.put_together(fields, asked), outputs.reply_in(fields, keys)
        if hit.origin != "generated":  # A copy in an outer wrapper's run would outlast an edit.
            self._run.spoil()
        if not self.on_trial:
            models = target.makeup.models
            self.announce = lambda: announce(hit, reply, self._config, models, self._stream)
        return fields or None

    def replay(self, served: list[outputs.Slot]) -> list[Any]:
        output = as_chunk(self._output) if self._stream else self._output
        return [] if self._target.replayer else [output]

    def join(self, whole: Any, chunk: Any) -> Any:
        return outputs.join(whole, chunk)

    def answer(self, result: Any) -> Answer | None:
        target, record, keys = self._target, self._record, self._target.answer_keys
        # What a graph returns or streams depends on the mode that it was asked for.
        output = self._run.output if target.replayer else result
        fields = [] if output is None else outputs.take_apart(output, self._asked, keys)
        reply = outputs.reply_in(fields, keys)
        if fields and self._shape is NoShape.UNKNOWN and (self.on_trial or not record.spoiled):
            example = outputs.with_answer(fields, keys, AIMessage(""))
            target.shape = NoShape.STRUCTURED if reply is None else example
        if not (fields and target.reuse_generated):
            return None
        text = str(reply.text if isinstance(reply, BaseMessage) else reply or "")
        prose = reply is not None and not (isinstance(reply, BaseMessage) and calls_tools(reply))
        answer = record.storable(Answer(text, exact=not prose), replay_tools=target.replay_tools)
        if answer is None or not (self.request and self.request.reuse_generated):
            return Answer("", usage=total_usage(record.costs))
        if target.replayer:
            target.replayer.check(fields, self._asked)
        exact = answer.exact or self._shape is NoShape.STRUCTURED
        return answer._replace(data=pack(list(map(list, fields)), target.classes), exact=exact)
