"""`KritesQueryEngine`: a query engine whose hits skip retrieval as well as the model."""

from contextlib import suppress
from dataclasses import replace
from typing import Any

from llama_index.core import query_engine as engines
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import (
    RESPONSE_TYPE,
    PydanticResponse,
    Response,
    StreamingResponse,
)
from llama_index.core.callbacks import CBEventType, EventPayload
from llama_index.core.llms import LLM
from llama_index.core.llms.structured_llm import StructuredLLM
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryBundle

from krites_core import ConfigError, CuratedFor, Krites, Request
from krites_core.adapter import (
    Answer,
    Conversation,
    check_wrapper,
    is_framework,
    model_state,
    read_settings,
)
from krites_llamaindex._call import Streamed, Watch, Whereabouts, WrappedCall, resolve
from krites_llamaindex._compat import EngineWrapper, llm_of, output_of, unwrapped
from krites_llamaindex._identity import PartReader, parts
from krites_llamaindex._listener import ANSWERING, listen
from krites_llamaindex._llm import EngineLLM, KritesLLM
from krites_llamaindex._replies import Responses
from krites_llamaindex._requests import FRAMEWORK, file_digest, own_prompts

# These return what a synthesizer wrote for the question, so their prompts are its templates.
_SEEN_THROUGH = (
    engines.RetrieverQueryEngine,
    engines.RouterQueryEngine,
    engines.SubQuestionQueryEngine,
    engines.CitationQueryEngine,
)


class KritesQueryEngine(EngineWrapper):
    """Serves curated answers before an engine runs, and caches the model calls beneath it.

    version: names the corpus. A new one ends the answers that `reuse_generated` stored.
    reuse_generated: also replay whole queries. Pass True only if the answer depends on nothing but
        the question and the tenant, and a query has no side effects.
    curated_for: the prompts under which curated answers are served unjudged: "all", or a function
        that takes the text. An engine whose prompts Krites cannot see gets none without it.
    streaming: what a curated answer should come back as. It is needed only for a custom engine
        that streams, and only until that engine has answered once.
    replay_tools: with `reuse_generated`, also store a query in which a tool ran.
    """

    def __init__(
        self,
        engine: BaseQueryEngine,
        krites: Krites | None = None,
        *,
        version: str | int,
        reuse_generated: bool = False,
        curated_for: CuratedFor = None,
        streaming: bool | None = None,
        replay_tools: bool = False,
    ) -> None:
        if not isinstance(engine, BaseQueryEngine):
            raise ConfigError(
                f"engine is {type(engine).__name__}; pass one such as index.as_query_engine()"
            )
        check_wrapper(version, reuse_generated)
        Request.check_curated_for(curated_for)
        self.wrapped: BaseQueryEngine = unwrapped(engine)
        super().__init__(self.wrapped.callback_manager)
        self.krites, self.curated_for = resolve(krites), curated_for
        self.version = version
        self._replay_tools = replay_tools
        self._identity = PartReader(self.wrapped, self.krites) if reuse_generated else None

        inside = list(parts(self.wrapped))
        self._models = [PartReader(part, self.krites) for part in inside if isinstance(part, LLM)]
        self._synthesizers = [part for part in inside if isinstance(part, BaseSynthesizer)]
        self._seen = all(map(_shows_its_prompts, inside))
        own = [p for p in vars(self.wrapped).values() if isinstance(p, BaseSynthesizer)]
        outputs = [output_of(synthesizer) for synthesizer in own or self._synthesizers]
        self._streaming = any(streams for streams, _ in outputs) if streaming is None else streaming
        self._output_cls = next((made for _, made in outputs if made), None)
        for part in inside:
            _cache_llms_of(part, self.krites)
        listen()

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or name == "wrapped":
            raise AttributeError(name)
        return getattr(self.wrapped, name)

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self.wrapped.retrieve(query_bundle)

    def synthesize(self, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return self.wrapped.synthesize(*args, **kwargs)

    async def asynthesize(self, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return await self.wrapped.asynthesize(*args, **kwargs)

    def _query(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        call = self._call(query_bundle, asynchronous=False)
        with call.context.entered():
            response = call.result(lambda: self.wrapped.query(_as_given(query_bundle)))
        return self._note(call, response)

    async def _aquery(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        call = self._call(query_bundle, asynchronous=True)
        with call.context.entered():
            response = await call.aresult(lambda: self.wrapped.aquery(_as_given(query_bundle)))
        return self._note(call, response)

    def _call(self, query: QueryBundle, *, asynchronous: bool) -> "_Query":
        responses = Responses(self._streaming, asynchronous, self._output_cls)
        call = _Query(self.krites, lambda _, where: (self._request(query, where), responses))
        call.replay_tools, call.watch = self._replay_tools, Watch(query.query_str)
        # A stream's reader may be waiting for the others, as when all are gathered first.
        call.waits = not self._streaming
        call.context = replace(
            where := call.context,
            engine=self,
            watches=(*where.watches, call.watch),
            aside=where.aside or not self._seen,
        )
        return call

    def _request(self, query: QueryBundle, where: Whereabouts) -> Request:
        image = query.image_path and file_digest(query.image_path)
        search = image, query.custom_embedding_strs, query.embedding
        whole = self._identity and (self._identity.read(), str(self.version), search)
        prompts = [own_prompts(llm_of(s), s.get_prompts().values()) for s in self._synthesizers]
        words = "\n\n".join(dict.fromkeys(word for own in prompts for word in own.words))
        settings = read_settings(*(model.read() for model in self._models))
        structured = bool(self._output_cls) or any(own.parsed for own in prompts)
        conversation = Conversation(query.query_str, words, attachments=bool(image))
        unseen = not self._seen or any(own.unseen for own in prompts)
        request = conversation._replace(step=where.aside).request(
            Request.fingerprint(FRAMEWORK, whole),
            settings._replace(schema=settings.schema or structured, unseen=unseen),
            where,
            self.curated_for,
            reuse=bool(whole),
            replay_tools=self._replay_tools,
        )
        # The model call looks the question up again, and it is the one that can race.
        return replace(request, ahead=self._seen and not (whole and self.krites.shadow))

    def _note(self, call: "_Query", response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        """Learn the type of a miss. For a hit, fire the event that the wrapped engine would."""
        if call.served is None:
            self._streaming = isinstance(response, Streamed)
            if isinstance(response, PydanticResponse) and response.response is not None:
                self._output_cls = type(response.response)
            call.watch.attach(response)
            call.context.keep(response)
            return response
        payload: dict[str, Any] = {EventPayload.QUERY_STR: call.watch.question}
        events = self.callback_manager
        with call.context.entered(), events.event(CBEventType.QUERY, payload) as event:
            event.on_end({EventPayload.RESPONSE: response})
        return response


class _Query(WrappedCall[RESPONSE_TYPE]):
    """A call to an engine. A streamed response stores itself once it has been read."""

    asks_model = may_race = False
    watch: Watch

    def finish(self, result: object) -> None:
        if not self._follows(result):
            super().finish(result)

    async def afinish(self, result: object) -> None:
        if not self._follows(result):
            await super().afinish(result)

    def answer(self, result: Any) -> Answer | None:
        """A curated answer from the model call is not stored, or an edit would not reach it."""
        keeps = self.request and self.request.reuse_generated and not self.watch.hit
        return super().answer(result) if keeps else None

    def join(self, whole: Any, chunk: Any) -> Response:
        super().join(whole, chunk)
        return self._response

    def _follows(self, response: object) -> bool:
        if not (isinstance(response, Streamed) and self.request and self.request.reuse_generated):
            return False
        # Not the response itself: a cycle would keep a dropped stream from closing at once.
        self._response = Response(None, response.source_nodes, response.metadata)
        self.looks, tokens = False, response.response_gen
        follow: Any = self.stream if isinstance(response, StreamingResponse) else self.astream
        response.response_gen = follow(lambda: tokens)
        return True


def _shows_its_prompts(part: object) -> bool:
    if isinstance(part, BaseSynthesizer):
        return isinstance(part, ANSWERING) and is_framework(type(part))
    return type(part) in _SEEN_THROUGH or not isinstance(part, BaseQueryEngine)


def _cache_llms_of(part: object, krites: Krites) -> None:
    """Put each plain LLM that a part holds behind the cache. One inside an LLM is left alone."""
    if isinstance(part, StructuredLLM) or not isinstance(part, LLM):
        for name, held in model_state(part).items():
            if isinstance(held, LLM) and not isinstance(held, KritesLLM | StructuredLLM):
                with suppress(AttributeError, ValueError):  # The app's class does not allow it.
                    setattr(part, name, EngineLLM(held, krites))


def _as_given(query: QueryBundle) -> QueryBundle | str:
    """Engines that override `query` may take nothing but text."""
    return query.query_str if query == QueryBundle(query.query_str) else query
