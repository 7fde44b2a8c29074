import asyncio
import subprocess
import sys

import pytest
from llama_index.core import Settings

from krites_core import ConfigError
from krites_llamaindex import (
    KritesCallbackHandler,
    KritesLLM,
    KritesQueryEngine,
    krites_context,
)
from tests.llamaindex.fakes import LOCK, query

RETURNS = "How long do I have for returns?"


@pytest.fixture
def reports():
    return []


@pytest.fixture
def handler(krites, model, reports):
    Settings.llm = model
    return KritesCallbackHandler(krites, on_report=reports.append)


def outline(reports):
    return [(report.hit and report.hit.origin, report.served) for report in reports]


@pytest.mark.parametrize("wrap_engine", [False, True])
async def test_one_line_caches_an_app_and_counts_each_query_once(
    handler, index, model, krites, reports, streaming, asynchronous, wrap_engine, caplog
):
    handler.install()
    engine = index.as_query_engine(streaming=streaming)
    engine = KritesQueryEngine(engine, version="1") if wrap_engine else engine
    results = [await query(engine, q, asynchronous) for q in (RETURNS, RETURNS, LOCK.question)]
    assert [text for _, text in results] == ["Answer number 1.", "Answer number 1.", LOCK.answer]
    origins = [response.metadata.get("krites", {}).get("origin") for response, _ in results]
    assert origins == [None, "generated", "curated"]
    assert outline(reports) == [(None, False), ("generated", True), ("curated", True)]
    assert (krites.stats().lookups, krites.stats().shadow_hits, model.calls) == (3, {}, 1)
    assert not caplog.text


def test_near_miss_in_an_installed_app_is_promoted(handler, index, krites, embedder, judge):
    handler.install()
    engine = index.as_query_engine()
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    engine.query(question)
    krites.drain()
    assert str(engine.query(question)) == LOCK.answer
    assert [(case.question, case.instructions) for case in judge.cases] == [(question, "")]


def test_constructor_changes_nothing_and_install_can_be_repeated(handler, model, krites):
    assert (Settings.llm, Settings.callback_manager.handlers) == (model, [])
    handler.install().install()
    second = KritesCallbackHandler(krites).install()
    assert Settings.llm.wrapped is model
    assert Settings.callback_manager.handlers == [second]


def test_install_without_an_llm_names_the_fix(krites, monkeypatch):
    monkeypatch.setitem(sys.modules, "llama_index.llms.openai", None)
    with pytest.raises(ConfigError, match=r"set Settings\.llm"):
        KritesCallbackHandler(krites).install()


def test_alone_it_serves_nothing_but_feeds_the_verifier(
    handler, index, krites, embedder, reports, streaming, asynchronous
):
    engine = index.as_query_engine(streaming=streaming)
    Settings.callback_manager.add_handler(handler)
    question = embedder.place("Can my card be frozen?", near=LOCK.question, cosine=0.8)
    for number in (1, 2):
        response, text = asyncio.run(query(engine, question, asynchronous))
        assert (text, response.metadata.get("krites")) == (f"Answer number {number}.", None)
        krites.drain()
    assert outline(reports) == [(None, False), ("promoted", False)]
    assert [sighting.answer for sighting in krites.sightings()] == [LOCK.answer]
    assert krites.stats().hits == {}


@pytest.mark.parametrize("wrap_engine", [False, True])
def test_shadow_cache_reports_what_it_would_have_served(make, model, index, reports, wrap_engine):
    Settings.llm = model
    KritesCallbackHandler(make(curated=[LOCK], shadow=True), on_report=reports.append).install()
    engine = index.as_query_engine()
    engine = KritesQueryEngine(engine, version="1") if wrap_engine else engine
    responses = [engine.query(question) for question in (RETURNS, RETURNS, LOCK.question)]
    assert (model.calls, ["krites" in r.metadata for r in responses]) == (3, [False] * 3)
    assert outline(reports) == [(None, False), ("generated", False), ("curated", False)]


def test_engine_built_before_install_is_watched_with_one_warning(handler, index, reports, caplog):
    engine = index.as_query_engine()
    handler.install()
    assert LOCK.answer not in [str(engine.query(LOCK.question)) for _ in range(2)]
    assert outline(reports) == [("curated", False)] * 2
    assert caplog.text.count("outside the cache") == 1


def test_tenant_is_reported_and_an_opted_out_query_is_not_seen(handler, index, krites, reports):
    handler.install()
    with krites_context(tenant="north"):
        index.as_query_engine().query(RETURNS)
        with krites_context(cache=False):
            assert str(index.as_query_engine().query(LOCK.question)) == "Answer number 2."
    assert ([report.tenant for report in reports], krites.stats().lookups) == (["north"], 1)


def test_faults_stay_on_their_own_side(krites, model, index):
    Settings.llm = model.script(RuntimeError("down"))
    handler = KritesCallbackHandler(krites, on_report=lambda report: 1 / 0).install()
    with pytest.raises(RuntimeError, match="down"):
        index.as_query_engine().query(RETURNS)
    assert index.as_query_engine().query(LOCK.question).metadata["krites"]
    assert not handler._queries


def test_pieces_given_no_krites_share_one_that_is_open(model, index, embedder, monkeypatch):
    monkeypatch.setattr(
        "krites_core.OnnxEmbedder.embed",
        lambda _, texts: embedder.embed(texts),
    )
    with KritesLLM(model).krites as shared:
        assert KritesCallbackHandler().krites is shared
        assert KritesQueryEngine(index.as_query_engine(model), version=1).krites is shared
    with KritesLLM(model).krites as reopened:
        assert reopened is not shared


def test_missing_extra_is_named():
    code = "import sys; sys.modules['llama_index'] = None; import krites_llamaindex"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert "krites-cache[llamaindex]" in result.stderr
