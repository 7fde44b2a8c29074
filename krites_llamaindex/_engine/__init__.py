"""`KritesQueryEngine`: a query engine whose hits skip retrieval as well as the model."""

from typing import Any

from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.base.response.schema import RESPONSE_TYPE, PydanticResponse
from llama_index.core.callbacks import CBEventType, EventPayload
from llama_index.core.response_synthesizers import BaseSynthesizer
from llama_index.core.schema import NodeWithScore, QueryBundle

from krites_core import ConfigError, Krites, Request
from krites_core.adapter import Conversation, Settings, check_version, read_settings
from krites_llamaindex._compat import EngineWrapper, output_of, unwrapped
from krites_llamaindex._context import Context, Streamed, resolve
from krites_llamaindex._engine.responses import Responses
from krites_llamaindex._engine.streams import Query, astarted, started
from krites_llamaindex._identity import Identity, parts
from krites_llamaindex._listener import listen
from krites_llamaindex._llm.requests import FRAMEWORK, file_digest


class KritesQueryEngine(EngineWrapper):
    """Wraps a query engine. `version` names the corpus: a new one ends its generated answers.

    streaming: what a curated answer should come back as. It is needed only for a custom engine
        that streams, and only until that engine has answered once.
    replay_tools: also store an answer for which a tool ran. A hit does not run the tool.
    """

    def __init__(
        self,
        engine: BaseQueryEngine,
        krites: Krites | None = None,
        *,
        version: str | int,
        streaming: bool | None = None,
        replay_tools: bool = False,
    ) -> None:
        if not isinstance(engine, BaseQueryEngine):
            raise ConfigError(
                f"engine is {type(engine).__name__}; pass one such as index.as_query_engine()"
            )
        check_version(version)
        self._engine: BaseQueryEngine = unwrapped(engine)
        super().__init__(self._engine.callback_manager)
        self._krites = resolve(krites)
        self.version = version
        self._replay_tools = replay_tools
        self._identity = Identity(self._engine, self._krites)

        own = [p for p in vars(self._engine).values() if isinstance(p, BaseSynthesizer)]
        nested = (p for p in parts(self._engine) if isinstance(p, BaseSynthesizer))
        outputs = [output_of(synthesizer) for synthesizer in own or nested]
        self._streaming = any(streams for streams, _ in outputs) if streaming is None else streaming
        self._output_cls = next((made for _, made in outputs if made), None)
        listen()

    @property
    def krites(self) -> Krites:
        return self._krites

    @property
    def wrapped(self) -> BaseQueryEngine:
        return self._engine

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._engine, name)

    def retrieve(self, query_bundle: QueryBundle) -> list[NodeWithScore]:
        return self._engine.retrieve(query_bundle)

    def synthesize(self, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return self._engine.synthesize(*args, **kwargs)

    async def asynthesize(self, *args: Any, **kwargs: Any) -> RESPONSE_TYPE:
        return await self._engine.asynthesize(*args, **kwargs)

    def _query(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        def ask() -> RESPONSE_TYPE:
            response: RESPONSE_TYPE = self._engine.query(_as_given(query_bundle))
            return started(response) if call.race.open else response

        call = self._call(query_bundle, asynchronous=False)
        return self._note(call, query_bundle, call.result(ask))

    async def _aquery(self, query_bundle: QueryBundle) -> RESPONSE_TYPE:
        async def ask() -> RESPONSE_TYPE:
            response: RESPONSE_TYPE = await self._engine.aquery(_as_given(query_bundle))
            return await astarted(response) if call.race.open else response

        call = self._call(query_bundle, asynchronous=True)
        return self._note(call, query_bundle, await call.aresult(ask))

    def _call(self, query: QueryBundle, *, asynchronous: bool) -> Query:
        def describe(context: Context, _: object) -> tuple[Request, Responses]:
            image = query.image_path and file_digest(query.image_path)
            search = image, query.custom_embedding_strs, query.embedding
            models: list[object] = []
            engine = self._identity.read(models), str(self.version)
            scope = Request.fingerprint(FRAMEWORK, engine, search)
            conversation = Conversation(query.query_str, attachments=bool(image))
            inside = read_settings(models)
            settings = Settings.of_a_run([inside], schema=inside.schema or bool(self._output_cls))
            request = conversation.request(
                scope, settings, context, None, replay_tools=self._replay_tools
            )
            return request, Responses(self._streaming, asynchronous, self._output_cls)

        return Query(self._krites, describe, replay_tools=self._replay_tools)

    def _note(self, call: Query, query: QueryBundle, response: RESPONSE_TYPE) -> RESPONSE_TYPE:
        """Learn the type of a miss. For a hit, fire the event that the wrapped engine would."""
        if call.served is None:
            self._streaming = isinstance(response, Streamed)
            if isinstance(response, PydanticResponse) and response.response is not None:
                self._output_cls = type(response.response)
            return response
        payload: dict[str, Any] = {EventPayload.QUERY_STR: query.query_str}
        events = self.callback_manager
        with call.context.entered(), events.event(CBEventType.QUERY, payload) as event:
            event.on_end({EventPayload.RESPONSE: response})
        return response


def _as_given(query: QueryBundle) -> QueryBundle | str:
    """Engines that override `query` may take nothing but text."""
    return query.query_str if query == QueryBundle(query.query_str) else query
