"""Engines and LLMs that differ only in what an app's own objects hold."""

import zlib
from dataclasses import dataclass

import pytest
from llama_index.core.llms import CompletionResponse
from llama_index.core.postprocessor import LLMRerank, SimilarityPostprocessor
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from pydantic import PrivateAttr

from krites_llamaindex import KritesLLM
from tests.llamaindex.fakes import PAGES, RIVER, Model, index_of, replaying


@dataclass(slots=True)
class Acl:
    team: str


class Plain:
    def __init__(self, held):
        self._held, self.itself = held, self

    def allows(self, node):
        return node.metadata["team"] == self._held


class Guarded(BaseRetriever):
    def __init__(self, acl):
        super().__init__()
        self.acl = acl

    def _retrieve(self, query_bundle):
        return [NodeWithScore(node=TextNode(text="A page."), score=1)]


class Private(CustomQueryEngine):
    _acl: Acl = PrivateAttr()

    def custom_query(self, query_str):
        return self._acl.team


# tests/adapter/test_fingerprint.py has the other kinds.
BUILDS = {
    "nested": lambda team: Plain({"rules": [Acl(team)]}),
    "method": lambda team: Plain(team).allows,
    "closure": lambda team: lambda node: node.metadata["team"] == team,
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_engines_share_answers_only_if_their_retrievers_are_set_up_alike(krites, model, build):
    def answer(team):
        engine = RetrieverQueryEngine.from_args(Guarded(build(team)), model)
        return str(replaying(engine, krites).query(RIVER))

    assert list(map(answer, ["hr", "sales", "hr"])) == [f"Answer number {n}." for n in "121"]


def test_private_attributes_of_an_apps_engine_count(krites):
    for team in ("hr", "sales"):
        engine = Private()
        engine._acl = Acl(team)
        assert str(replaying(engine, krites).query(RIVER)) == team


def guarded(acl, model, krites):
    engine = RetrieverQueryEngine.from_args(Guarded(acl), model)
    return replaying(engine, krites)


def test_apps_object_that_changes_after_wrapping_is_a_miss(krites, model):
    engine = guarded(acl := Acl("hr"), model, krites)
    answers = []
    for acl.team in ("hr", "sales", "hr"):
        answers.append(str(engine.query(RIVER)))
    assert answers == [f"Answer number {n}." for n in "121"]


def test_large_corpus_in_a_retriever_counts_by_its_content(krites, model):
    def answer(last):
        return str(
            guarded([f"Page {n}" for n in (*range(30_000), last)], model, krites).query(RIVER)
        )

    assert list(map(answer, "aba")) == [f"Answer number {n}." for n in "121"]


def test_engine_with_an_unreadable_part_shares_only_with_itself(krites, model, caplog):
    first, second = (guarded(zlib.compressobj(), model, krites) for _ in range(2))
    answers = [str(engine.query(RIVER)) for engine in (first, second, first)]
    assert answers == [f"Answer number {n}." for n in "121"]
    assert caplog.text.count("Guarded.acl cannot be read") == 1


@pytest.mark.parametrize("mode", ["compact", "tree_summarize", "accumulate"])
def test_llamaindexs_own_parts_can_all_be_read(krites, mode, caplog):
    def answer():
        llm = Model().script("Doc: 1, Relevance: 9")
        after = [SimilarityPostprocessor(similarity_cutoff=-1), LLMRerank(llm=llm)]
        engine = index_of(*PAGES).as_query_engine(
            llm, response_mode=mode, node_postprocessors=after
        )
        return replaying(engine, krites).query(RIVER)

    assert ["krites" in answer().metadata for _ in range(2)] == [False, True]
    assert not caplog.text


def test_llm_that_keeps_a_conversation_in_private_shares_nothing(krites):
    class Remembering(Model):
        _heard: list = PrivateAttr(default_factory=list)

        def complete(self, prompt, formatted=False, **kwargs):
            self._heard.append(prompt)
            return CompletionResponse(text=f"You said: {self._heard[0]}")

    for name in ("Ann", "Bob"):
        llm = KritesLLM(Remembering(), krites)
        llm.complete(f"I am {name}")
        assert llm.complete("What is my name?").text == f"You said: I am {name}"


def test_apps_llm_that_cannot_be_read_is_not_cached_with_one_warning(krites, caplog):
    class Opaque(Model):
        _session: object = PrivateAttr(default_factory=zlib.compressobj)

    llm = KritesLLM(Opaque(), krites)
    assert [llm.complete(RIVER).text for _ in range(2)] == ["Answer number 1.", "Answer number 2."]
    assert caplog.text.count("cannot be compared") == 1
