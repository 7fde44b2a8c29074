"""`KritesQueryEngine(reuse_generated=True)`, which replays whole queries."""

from typing import ClassVar

import pytest
from llama_index.core import Document, QueryBundle, Settings, VectorStoreIndex
from llama_index.core.base.response.schema import PydanticResponse
from llama_index.core.callbacks import CBEventType, LlamaDebugHandler
from llama_index.core.postprocessor import SimilarityPostprocessor
from llama_index.core.prompts import PromptTemplate
from llama_index.core.query_engine import CustomQueryEngine, RouterQueryEngine
from llama_index.core.schema import TextNode
from llama_index.core.selectors import LLMSingleSelector
from llama_index.core.tools import QueryEngineTool
from llama_index.core.vector_stores import MetadataFilter, MetadataFilters
from llama_index.core.vector_stores.types import BasePydanticVectorStore, VectorStoreQueryResult

from krites_core import ConfigError
from krites_llamaindex import KritesQueryEngine, krites_context
from tests.llamaindex.fakes import LOCK, PAGES, Model, Order, Words, index_of, query, replaying

RETURNS = "How long do I have for returns?"


@pytest.fixture
def wrap(index, model, krites):
    def wrap(version="1", index=index, llm=model, **options):
        return replaying(index.as_query_engine(llm, **options), krites, version)

    return wrap


async def test_hit_skips_retrieval_and_keeps_sources(wrap, model, words, streaming, asynchronous):
    engine = wrap(streaming=streaming)
    (miss, first), (hit, second) = [await query(engine, RETURNS, asynchronous) for _ in range(2)]
    assert first == second == "Answer number 1."
    assert (type(hit), hit.source_nodes) == (type(miss), miss.source_nodes)
    assert hit.source_nodes
    assert hit.metadata.pop("krites")["origin"] == "generated"
    assert hit.metadata == miss.metadata
    assert (model.calls, words.queries) == (1, 1)


async def test_first_curated_hit_has_the_type_of_a_miss(wrap, words, streaming, asynchronous):
    engine = wrap(streaming=streaming)
    hit, text = await query(engine, LOCK.question, asynchronous)
    assert (text, hit.metadata["krites"]["curated_id"], words.queries) == (LOCK.answer, "lock", 0)
    assert type(hit) is type((await query(engine, RETURNS, asynchronous))[0])


def test_new_version_ends_generated_answers_and_keeps_curated_ones(wrap, index):
    engine = wrap()
    engine.query(RETURNS)
    index.insert(Document(text="Returns: 45 days."))
    engine.version = "2"
    assert str(engine.query(RETURNS)) == "Answer number 2."
    assert str(engine.query(LOCK.question)) == LOCK.answer


def test_same_documents_indexed_again_still_hit(wrap):
    wrap().query(RETURNS)
    assert (
        wrap(index=index_of(*PAGES), llm=Model(), streaming=True).query(RETURNS).metadata["krites"]
    )


def test_engines_that_differ_share_nothing_under_one_version(wrap, model, index):
    def page(number):
        return MetadataFilters(filters=[MetadataFilter(key="page", value=number)])

    engines = [
        wrap(),
        wrap(index=index_of("Returns: 45 days.", *PAGES[1:])),
        wrap(filters=page(0)),
        wrap(filters=page(1)),
        wrap(similarity_top_k=1),
        wrap(response_mode="tree_summarize"),
        wrap(text_qa_template=PromptTemplate("{context_str} In French: {query_str}")),
        wrap(node_postprocessors=[SimilarityPostprocessor(similarity_cutoff=-1)]),
    ]
    for engine in engines * 2:
        engine.query(RETURNS)
    assert model.calls == len(engines)
    assert "krites" not in wrap(llm=Model(temperature=1)).query(RETURNS).metadata


def test_apps_own_vector_stores_share_nothing_under_one_version(wrap):
    class InMemory(BasePydanticVectorStore):
        stores_text: bool = True
        nodes: list
        client: ClassVar = None
        add: ClassVar = None
        delete: ClassVar = None

        def query(self, query, **kwargs):
            return VectorStoreQueryResult(nodes=self.nodes, similarities=[1.0], ids=["1"])

    for days, number in ((14, 1), (45, 2)):
        store = InMemory(nodes=[TextNode(text=f"Returns: {days} days.", id_="1")])
        index = VectorStoreIndex.from_vector_store(store, embed_model=Words())
        assert str(wrap(index=index).query(RETURNS)) == f"Answer number {number}."


def test_changes_after_wrapping_are_misses(wrap, model):
    engine = wrap()
    engine.query(RETURNS)
    engine.retriever.similarity_top_k = 1
    engine.query(RETURNS)
    template = PromptTemplate("{context_str} In French: {query_str}")
    engine.update_prompts({"response_synthesizer:text_qa_template": template})
    engine.query(RETURNS)
    engine.query(QueryBundle(RETURNS, custom_embedding_strs=["shipping"]))
    assert model.calls == 4


async def test_only_a_good_answer_is_stored(wrap, model, krites, streaming, asynchronous):
    model.script(RuntimeError("down"), "", ("Fourteen d", "length"), "Fourteen days.")
    engine = wrap(streaming=streaming)
    with pytest.raises(RuntimeError, match="down"):
        await query(engine, RETURNS, asynchronous)
    for _ in range(2):
        await query(engine, RETURNS, asynchronous)
    assert krites.stats().dynamic_entries == 0
    assert [(await query(engine, RETURNS, asynchronous))[1] for _ in "12"] == ["Fourteen days."] * 2


async def test_empty_retrieval_is_never_stored(wrap, krites, streaming, asynchronous):
    nothing = SimilarityPostprocessor(similarity_cutoff=2)
    engine = wrap(streaming=streaming, node_postprocessors=[nothing])
    engine.wrapped._response_synthesizer._empty_response = "Nothing found."
    await query(engine, RETURNS, asynchronous)
    assert krites.stats().dynamic_entries == 0


def test_structured_engine_replays_objects_and_never_prose(wrap, model):
    model.script('{"item": "lock", "qty": 1}')
    for _ in range(2):
        response = wrap(output_cls=Order).query(LOCK.question)
        assert isinstance(response, PydanticResponse)
        assert response.response == Order(item="lock", qty=1)
    assert model.calls == 1


async def test_wrapped_llm_inside_is_not_a_second_request(
    wrap, llm, krites, streaming, asynchronous
):
    engine = wrap(llm=llm, response_mode="refine", streaming=streaming)
    for _ in range(2):
        await query(engine, RETURNS, asynchronous)
    stats = krites.stats()
    assert (stats.lookups, stats.dynamic_entries) == (2, 1)
    assert stats.tokens["saved"]["scripted"].input_tokens == 2 * 50


def test_query_whose_tenant_is_forgotten_meanwhile_is_not_stored(wrap, model, krites):
    model.script(lambda: (krites.forget("north"), "Two kettles.")[-1])
    with krites_context(tenant="north"):
        wrap().query(RETURNS)
    assert krites.stats().dynamic_entries == 0


def test_every_query_fires_one_event(wrap):
    debug = LlamaDebugHandler(print_trace_on_end=False)
    Settings.callback_manager.add_handler(debug)
    engine = wrap()
    for _ in range(3):
        engine.query(RETURNS)
    assert len(debug.get_event_pairs(CBEventType.QUERY)) == 3


def test_router_is_cached_with_its_choice(index, model, krites):
    model.script('[{"choice": 1, "reason": "The shop."}]')
    tool = QueryEngineTool.from_defaults(index.as_query_engine(model), description="The shop")
    router = RouterQueryEngine(LLMSingleSelector.from_defaults(model), [tool], llm=model)
    engine = replaying(router, krites)
    miss, hit = engine.query(RETURNS), engine.query(RETURNS)
    assert (hit.metadata["selector_result"], model.calls) == (miss.metadata["selector_result"], 2)


class Counting(CustomQueryEngine):
    count: int = 0

    def custom_query(self, query_str):
        self.count += 1
        return f"Answer {self.count}"


def test_custom_engine_is_cached_and_can_declare_streaming(krites):
    engine = replaying(Counting(), krites, streaming=True, curated_for="all")
    assert list(engine.query(LOCK.question).response_gen) == [LOCK.answer]
    assert [engine.query(RETURNS).response for _ in range(2)] == ["Answer 1"] * 2


def test_output_that_is_not_plain_passes_through_with_one_warning(krites, caplog):
    class Odd(Counting):
        def query(self, question):
            response = super().query(question)
            response.metadata = {"cursor": object()}
            return response

    engine = replaying(Odd(), krites)
    assert [str(engine.query(RETURNS)) for _ in range(2)] == ["Answer 1", "Answer 2"]
    assert caplog.text.count("plain data") == 1


def test_stored_node_of_an_unknown_class_is_a_miss(wrap, krites, monkeypatch):
    engine, finish = wrap(), krites.finish
    data = {"nodes": [[{"__type__": "os.system", "__data__": {}}, 1.0]], "metadata": {}}
    monkeypatch.setattr(
        krites, "finish", lambda *args, **given: finish(*args, **given | {"data": data})
    )
    assert [str(engine.query(RETURNS)) for _ in "12"] == ["Answer number 1.", "Answer number 2."]


def test_bad_arguments_name_the_fix(index, wrap, krites):
    with pytest.raises(ConfigError, match="as_query_engine"):
        KritesQueryEngine(index, krites, version="1")
    with pytest.raises(ConfigError, match="naming the corpus"):
        wrap(version=None)
    with pytest.raises(ConfigError, match="True or False"):
        KritesQueryEngine(Counting(), krites, version=1, reuse_generated="false")
