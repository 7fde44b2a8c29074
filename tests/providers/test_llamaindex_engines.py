"""`KritesQueryEngine` around each provider's real LlamaIndex class."""

import asyncio
import itertools
from contextlib import suppress

import pytest

from krites_llamaindex import KritesQueryEngine
from krites_llamaindex._identity import PartReader
from tests.llamaindex.fakes import LOCK, PAGES, RIVER, index_of, query
from tests.loopback import BROKEN, reply
from tests.providers.clients import LLAMAINDEX
from tests.providers.standins import StandIn

pytestmark = pytest.mark.providers

# tests/llamaindex/test_anthropic.py has the one that needs the old SDK.
PROVIDERS = [name for name in LLAMAINDEX if name != "anthropic"]


@pytest.fixture
def api():
    numbers = itertools.count(1)
    with StandIn(default=lambda _: f"Answer {next(numbers)}") as api:
        yield api


@pytest.fixture(params=[False, True], ids=["by call", "replaying"])
def engine(request, make, api):
    krites = make(curated=[LOCK], judge=None)

    def engine(provider, streaming=False, **settings):
        llm = LLAMAINDEX[provider](api.url, **settings)
        inner = index_of(PAGES[0]).as_query_engine(llm, streaming=streaming)
        return KritesQueryEngine(inner, krites, version=1, reuse_generated=request.param)

    return engine


@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("asynchronous", [False, True])
def test_only_a_whole_stream_is_stored_and_an_equal_engine_shares_it(
    engine, api, provider, asynchronous, caplog
):
    def read(engine):
        if asynchronous:
            return runner.run(query(engine, RIVER, True))[1]
        return str(engine.query(RIVER))

    api.script(reply("The Ni", stop_reason="max_tokens"), reply("The", stop_reason=BROKEN))
    first, second = engine(provider, True), engine(provider, True)
    with asyncio.Runner() as runner:
        for _ in range(2):
            # Gemini's class raises for a reply that was cut off.
            with suppress(RuntimeError):
                read(first)
        assert [read(each) for each in (first, first, second)] == ["Answer 1"] * 3
    assert "Krites" not in caplog.text


@pytest.mark.parametrize(
    "settings",
    [
        {"track_previous_responses": True},
        {"built_in_tools": [{"type": "mcp", "server_label": "shop"}]},
    ],
)
def test_engine_whose_provider_remembers_or_acts_is_asked_each_time(engine, settings):
    answers = [str(engine("responses", **settings).query(RIVER)) for _ in range(2)]
    assert answers == ["Answer 1", "Answer 2"]


def test_engine_in_json_mode_gets_no_prose(engine):
    assert str(engine("ollama", json_mode=True).query(LOCK.question)) == "Answer 1"


def test_models_on_two_hosts_of_one_cloud_are_two_models(make):
    krites = make(judge=None)

    def identity(host):
        url = f"https://{host}.execute-api.eu-west-1.amazonaws.com"
        return PartReader(LLAMAINDEX["bedrock"](url), krites).read()

    assert identity("a1") == identity("a1") != identity("b2")
