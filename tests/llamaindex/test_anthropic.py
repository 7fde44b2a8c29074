"""LlamaIndex's own Anthropic LLM, with the real SDK, against a loopback server."""

import json

import pytest
from llama_index.core.agent.workflow import FunctionAgent
from llama_index.core.prompts import PromptTemplate
from llama_index.core.tools import FunctionTool

from krites_llamaindex import KritesQueryEngine
from tests.llamaindex.fakes import LOCK, RIVER, WAYS, Model, Order, ask, query, turns
from tests.loopback import Loopback, Raw, error, reply, thinking, tool_use

pytestmark = pytest.mark.old_sdk

MODEL = "claude-haiku-5-5"


@pytest.fixture
def api():
    with Loopback(default="The Nile is one.") as api:
        yield api


@pytest.fixture
def model(api):
    from llama_index.llms.anthropic import Anthropic

    secrets = {"api_key": "CANARY-4417", "default_headers": {"x-team": "CANARY-4417"}}
    return Anthropic(MODEL, base_url=api.url, max_retries=0, **secrets)


@pytest.mark.parametrize("way", WAYS)
async def test_only_a_whole_answer_is_stored_and_its_tokens_count_once(llm, api, krites, way):
    api.script(error(500), reply("The Ni", stop_reason="max_tokens"))
    with pytest.raises(Exception, match="scripted failure"):
        await ask(llm, way, RIVER)
    texts = [(await ask(llm, way, RIVER))[0] for _ in range(3)]
    assert (texts, len(api.requests)) == (["The Ni", "The Nile is one.", "The Nile is one."], 3)
    saved = krites.stats().tokens["saved"][MODEL]
    assert (saved.input_tokens, saved.output_tokens) == (50, 20)


def test_settings_keep_answers_apart_and_secrets_are_not_stored(llm, model, api, tmp_path):
    for limit in (10, 20, 10):
        model.max_tokens = limit
        assert llm.chat(turns(RIVER)).citations == []
    assert [request["max_tokens"] for request in api.requests] == [10, 20]
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert b"The Nile" in stored
    assert b"CANARY" not in stored


async def test_agent_replays_thinking_and_tool_calls_in_a_form_the_api_takes(llm, api, streaming):
    levels = [4, 4, 0]

    def stock(sku: str) -> int:
        """How many are left."""
        return levels.pop(0)

    step = reply(thinking("Let me look."), "Checking.", tool_use("stock", {"sku": "K7"}))
    api.script(step, "Four left.", "Sold out.")
    agent = FunctionAgent(tools=[FunctionTool.from_defaults(stock)], llm=llm, streaming=streaming)
    answers = [str(await agent.run("Is K7 in stock?")) for _ in range(3)]
    assert (answers, len(api.requests)) == (["Four left.", "Four left.", "Sold out."], 3)

    (_, original, _), (_, replayed, result) = (r["messages"] for r in api.requests[1:])
    ids = [turn["content"][-1].pop("id") for turn in (original, replayed)]
    assert replayed == original
    assert replayed["content"][0]["signature"] == "signed"
    assert ids[0] != ids[1] == result["content"][0]["tool_use_id"]


def test_structured_output(llm, api, krites):
    api.script(json.dumps({"item": "tea", "qty": 2}))
    orders = [llm.structured_predict(Order, PromptTemplate(LOCK.question)) for _ in range(2)]
    assert (orders, len(api.requests)) == ([Order(item="tea", qty=2)] * 2, 1)


@pytest.mark.parametrize("piece", ["llm", "engine"])
async def test_rag(index, llm, model, api, krites, piece, streaming, asynchronous):
    api.script(reply("The Ni", stop_reason="max_tokens"))
    engine = index.as_query_engine(llm if piece == "llm" else model, streaming=streaming)
    engine = engine if piece == "llm" else KritesQueryEngine(engine, krites, version=1)
    texts = [(await query(engine, q, asynchronous))[1] for q in [RIVER] * 3 + [LOCK.question]]
    assert texts == ["The Ni", "The Nile is one.", "The Nile is one.", LOCK.answer]
    assert len(api.requests) == 2
    assert krites.stats().tokens["saved"][MODEL].output_tokens == 20


def searching(body):
    """A reply that starts with a call to a tool of the provider's."""
    message = {"id": "1", "model": MODEL, **reply(tool_use("x", {}), "Up.")}
    whole = Loopback.render(None, message, body, "")
    said = whole.body.replace('"type": "tool_use"', '"type": "server_tool_use"')
    said = said.replace('"tool_use"', '"end_turn"').replace('"x"', '"web_search"')
    return Raw(said, content_type=whole.content_type)


@pytest.mark.parametrize("way", ["chat", "stream_chat"])
async def test_reply_that_used_the_providers_tools_is_not_stored(llm, model, api, way):
    model.tools = [{"type": "web_search_20250305", "name": "web_search"}]
    api.script(searching)
    texts = [(await ask(llm, way, "What is the price of gold?"))[0] for _ in range(3)]
    assert (texts, len(api.requests)) == (["Up.", "The Nile is one.", "The Nile is one."], 2)


def test_reply_that_names_a_container_is_not_stored(llm, api):
    api.script(reply("Ready.") | {"container": {"id": "c_1", "expires_at": "2030-01-01T00:00:00Z"}})
    assert [llm.complete("Set up a workspace").text for _ in "12"] == ["Ready.", "The Nile is one."]


def test_thread_gets_no_generated_answer_and_a_continued_one_no_curated(llm, api, judge):
    judge.hold()
    for _ in range(2):
        llm.complete("Name a lake", extra_body={"thread": {"type": "create"}})
    continued = {"thread": {"type": "continue", "previous_message_id": "msg_0"}}
    assert llm.complete(LOCK.question, extra_body=continued).text != LOCK.answer
    assert len(api.requests) == 3


def test_automatic_judge_gets_only_text_that_goes_to_anthropic(
    make, model, api, index, embedder, monkeypatch
):
    monkeypatch.setenv("ANTHROPIC_API_KEY", "test")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", api.url)
    krites = make(curated=[LOCK], judge="auto")
    for llm, question, calls in ((Model(), "Can it be frozen?", 0), (model, "Freeze it?", 2)):
        embedder.place(question, near=LOCK.question, cosine=0.8)
        KritesQueryEngine(index.as_query_engine(llm), krites, version=1).query(question)
        krites.drain(wait_for_retries=False)
        assert min(sum(question in str(request) for request in api.requests), 2) == calls
