"""A hit's text reaches each kind of listener, as a miss's does."""

import pytest
from langchain.agents import create_agent
from langchain_core.callbacks import BaseCallbackHandler, UsageMetadataCallbackHandler
from langchain_core.runnables import Runnable

from krites_langchain import KritesCache, KritesMiddleware, KritesRunnable
from tests.langchain.support import CURATED, FAQ, RIVER, Shelf, claude, rag

ASKS = [(RIVER, "Answer number 1."), (RIVER, "Answer number 1."), (FAQ, CURATED)]


class Tokens(BaseCallbackHandler):
    def __init__(self):
        self.text = ""

    def on_llm_new_token(self, token, *, chunk, **run):
        self.text += chunk.text


def cached_agent(krites, model):
    model.cache = KritesCache(krites)
    return create_agent(model)


def middleware(krites, model):
    return create_agent(model, middleware=[KritesMiddleware(krites, reuse_generated=True)])


def wrapped_agent(krites, model):
    return KritesRunnable(create_agent(model), krites, version=1)


AGENTS = [cached_agent, middleware, wrapped_agent]


@pytest.mark.parametrize("build", AGENTS)
async def test_agents_events_carry_the_text(krites, api, model, build):
    app = build(krites, model)
    for question, answer in ASKS:
        events = [event async for event in app.astream_events({"messages": [question]})]
        chunks = [e["data"]["chunk"] for e in events if e["event"] == "on_chat_model_stream"]
        assert "".join(chunk.text for chunk in chunks) == answer
    assert len(api.requests) == 1


@pytest.mark.parametrize("build", AGENTS)
def test_agents_messages_carry_the_text_once(run, krites, model, build):
    app = build(krites, model)
    for question, answer in ASKS:
        chunks = run.stream(app, {"messages": [question]}, stream_mode="messages")
        assert "".join(chunk.text for chunk, _ in chunks) == answer


@pytest.mark.parametrize("build", AGENTS)
@pytest.mark.parametrize("on_model", [False, True])
def test_streaming_models_handler_gets_the_text(run, krites, api, build, on_model):
    tokens = Tokens()
    app = build(krites, claude(api, streaming=True, callbacks=[tokens] if on_model else None))
    for question, answer in ASKS:
        tokens.text = ""
        run.invoke(app, {"messages": [question]}, {"callbacks": [] if on_model else [tokens]})
        assert tokens.text == answer


@pytest.mark.parametrize("build", AGENTS)
def test_hit_sends_no_token_where_a_miss_sends_none(krites, model, build):
    tokens = Tokens()
    build(krites, model).invoke({"messages": [FAQ]}, {"callbacks": [tokens]})
    assert tokens.text == ""


# The oldest LangChain has no v3 events.
if hasattr(Runnable, "stream_events"):
    pytestmark = pytest.mark.filterwarnings("ignore:.*(v3|beta)")

    @pytest.mark.parametrize("build", [lambda model: model, lambda model: rag(model, Shelf())])
    def test_v3_events_of_a_model_or_a_chain(krites, api, model, build):
        app, usage = (
            KritesRunnable(build(model), krites, version=1, curated_for="all"),
            UsageMetadataCallbackHandler(),
        )
        for question, answer in ASKS:
            stream = app.stream_events(question, {"callbacks": [usage]}, version="v3")
            assert ("".join(stream.text), stream.output.text) == (answer, answer)
        assert sum(each["total_tokens"] for each in usage.usage_metadata.values()) == 70

    async def test_async_v3_events_of_a_model(krites, model):
        app = KritesRunnable(model, krites, version=1)
        for question, answer in ASKS:
            stream = await app.astream_events(question, version="v3")
            assert "".join([text async for text in stream.text]) == answer

    @pytest.mark.parametrize("build", AGENTS)
    def test_v3_events_of_an_agent(krites, api, model, build):
        app = build(krites, model)
        for question, answer in ASKS:
            stream = app.stream_events({"messages": [question]}, version="v3")
            assert ["".join(message.text) for message in stream.messages] == [answer]
        assert len(api.requests) == 1

    @pytest.mark.parametrize("build", AGENTS)
    async def test_async_v3_events_of_an_agent(krites, model, build):
        app = build(krites, model)
        for question, answer in ASKS:
            stream = await app.astream_events({"messages": [question]}, version="v3")
            assert "".join([t async for m in stream.messages async for t in m.text]) == answer
