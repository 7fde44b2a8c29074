"""What a `KritesRunnable` wraps, and the translation of its calls to and from the cache's terms."""

from collections.abc import Callable
from typing import Any, NamedTuple

from langchain_core.language_models import BaseLanguageModel
from langchain_core.messages import BaseMessage
from langchain_core.runnables import Runnable, RunnableBinding, RunnableConfig
from langchain_core.runnables.config import merge_configs
from langgraph.graph.state import CompiledStateGraph

from krites_core import Caller, CuratedFor, Hit, Request
from krites_langchain._caller import caller_of
from krites_langchain._faults import UncacheableError
from krites_langchain._graphs import PARTIAL, REPORTING, Graph, StandIn
from krites_langchain._identity import identify, parts
from krites_langchain._inputs import Asked, configuration, exactly, read_input
from krites_langchain._outputs import (
    ANSWER_KEYS,
    Codec,
    Field,
    answer_field,
    fill,
    put_together,
    reply_in,
    take_apart,
)
from krites_langchain._replies import Answer, calls_tools, usage_of
from krites_langchain._settings import Settings, model_settings
from krites_langchain._shapes import NoShape, foresee, learn
from krites_langchain._watcher import Watcher

_HISTORY = "the Runnable keeps a history that Krites cannot see; wrap the chain or graph inside it"


class Thread(NamedTuple):
    graph: Graph
    config: RunnableConfig


class Turn(NamedTuple):
    """A call that the cache takes part in. It goes ahead only if `thread` has no history."""

    request: Request
    asked: Asked
    thread: Thread | None


class Served(NamedTuple):
    """A hit as an output, or as the graph to run for one. `reply` is the prose in it, if any."""

    hit: Hit | None
    output: Any
    graph: Runnable[Any, Any] | None = None
    reply: str | BaseMessage | None = None


class Target:
    def __init__(
        self,
        runnable: Runnable[Any, Any],
        version: str,
        *,
        question_key: str | None,
        answer_key: str | None,
        curated_for: CuratedFor,
        curated_output: Callable[[str, Any], Any] | None,
        reuse_generated: bool,
    ) -> None:
        self._question_key = question_key
        self._answer_keys = (answer_key,) if answer_key else ANSWER_KEYS
        self._curated_for = curated_for
        self._curated_output = curated_output
        self._identity = [identify(runnable), version]
        self._shape = foresee(runnable, self._answer_keys)
        self._codec = Codec()

        self._core, self._config = runnable, RunnableConfig()
        self._kwargs: dict[str, Any] = {}
        while isinstance(self._core, RunnableBinding):
            self._kwargs = {**self._core.kwargs, **self._kwargs}
            self._config = merge_configs(self._core.config, self._config)
            self._core = self._core.bound
        self._stand_in = StandIn(self._core) if isinstance(self._core, CompiledStateGraph) else None
        if self._stand_in:
            self._config = merge_configs(self._stand_in.graph.config, self._config)
            if self._shape is NoShape.UNKNOWN:  # A trial run would write to the thread.
                self._shape = NoShape.STRUCTURED
        self._reuse = reuse_generated and not (self._stand_in and self._stand_in.pauses)
        self._hides_history = any(
            getattr(part, "__dict__", {}).get(name)
            for part in parts(runnable)
            for name in ("checkpointer", "get_session_history")
            if isinstance(part, Runnable) and not (self._stand_in and part is self._core)
        )

    def caller(self, config: RunnableConfig) -> Caller:
        return caller_of(self._config.get("metadata", {}) | config.get("metadata", {}))

    def turn(self, input: Any, config: RunnableConfig, kwargs: dict[str, Any]) -> Turn | None:
        """None, or `UncacheableError` where the user should hear why, if the call goes around."""
        config, kwargs = merge_configs(self._config, config), self._kwargs | kwargs
        caller = caller_of(config.get("metadata", {}))
        wanted = caller.cache
        configurable = config.get("configurable", {})
        nested = "__pregel_task_id" in configurable
        thread = None
        if self._stand_in:
            if self._stand_in.graph.checkpointer:
                thread = Thread(self._stand_in.graph, config)
            # Anything but a dict resumes a run.
            wanted = wanted and isinstance(input, dict) and not any(map(kwargs.get, PARTIAL))
            kwargs = {key: value for key, value in kwargs.items() if key not in REPORTING}
        if not wanted:
            return None
        # Inside a graph's node, the thread is that graph's and its history is in the input.
        sessions = "session_id" in configurable or ("thread_id" in configurable and not nested)
        if self._hides_history or (nested and thread) or (sessions and not self._stand_in):
            raise UncacheableError(_HISTORY)

        asked = read_input(input, self._question_key)
        if isinstance(self._core, BaseLanguageModel):
            settings = model_settings(self._core, kwargs)
        else:
            structured = self._shape is NoShape.STRUCTURED and not self._curated_output
            settings = Settings(
                Request.fingerprint(exactly(kwargs)), "schema" if structured else None
            )
        digest = Request.fingerprint(self._identity, settings.digest, configuration(config))
        request = asked.conversation.request(
            settings._replace(digest=digest), caller.tenant, self._curated_for, reuse=self._reuse
        )
        return Turn(request, asked, thread)

    def needs_trial(self, hit: Hit) -> bool:
        """Whether only a run can show what shape to give this hit."""
        unknown = self._shape is NoShape.UNKNOWN and not self._curated_output
        return unknown and hit.origin != "generated"

    def serve(self, hit: Hit, asked: Asked) -> Served | None:
        if hit.origin == "generated":
            fields = self._codec.unpack(hit)
        elif self._curated_output:
            output = self._curated_output(hit.answer, asked.input)
            fields = take_apart(output, asked, self._answer_keys)
        else:
            fields = None if isinstance(self._shape, NoShape) else fill(self._shape, hit)
        if fields is None:
            return None
        answer = answer_field(fields, self._answer_keys)
        reply = reply_in(answer) if answer else None
        if not self._stand_in:
            return Served(hit, put_together(fields, asked), reply=reply)
        graph = self._stand_in.giving(fields, asked, self._config, self._kwargs)
        return Served(hit, None, graph, reply)

    def learn(self, output: Any, asked: Asked) -> list[Field]:
        fields = take_apart(output, asked, self._answer_keys)
        if self._shape is NoShape.UNKNOWN and output is not None:
            self._shape = learn(fields, self._answer_keys)
        return fields

    def answer(self, output: Any, asked: Asked, watcher: Watcher) -> Answer | None:
        """What to store of a finished run, if anything."""
        if self._stand_in:  # What a graph returns or streams depends on the mode it was asked for.
            output = watcher.output
        fields = self.learn(output, asked)
        if watcher.spoiled or output is None or not fields:
            return None
        if self._stand_in:
            self._stand_in.check(fields, asked)
        prose = answer_field(fields, self._answer_keys)
        reply = reply_in(prose) if prose else ""
        text = str(reply if isinstance(reply, str) else reply.text)
        acts = isinstance(reply, BaseMessage) and calls_tools(reply)
        if prose and not (text.strip() or acts):
            return None
        structured = prose is None or self._shape is NoShape.STRUCTURED
        exact = structured or acts or watcher.used_tools
        return Answer(text, self._codec.pack(fields), usage_of(watcher.replies), exact)
