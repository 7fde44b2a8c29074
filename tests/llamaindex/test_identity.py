"""Engines that differ only in what an app's own objects hold."""

from dataclasses import dataclass
from decimal import Decimal
from functools import partial
from types import SimpleNamespace

import pytest
from llama_index.core.query_engine import CustomQueryEngine, RetrieverQueryEngine
from llama_index.core.retrievers import BaseRetriever
from llama_index.core.schema import NodeWithScore, TextNode
from pydantic import PrivateAttr

from krites_llamaindex import KritesQueryEngine
from tests.llamaindex.fakes import RIVER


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


BUILDS = {
    "dataclass": Acl,
    "plain object": Plain,
    "nested": lambda team: Plain({"rules": [Acl(team)]}),
    "namespace": lambda team: SimpleNamespace(team=team),
    "method": lambda team: Plain(team).allows,
    "partial": lambda team: partial(Acl, team=team),
    "closure": lambda team: lambda node: node.metadata["team"] == team,
    "bytes": str.encode,
    "decimal": lambda team: Decimal(len(team)),
}


@pytest.mark.parametrize("build", BUILDS.values(), ids=BUILDS)
def test_engines_share_answers_only_if_their_retrievers_are_set_up_alike(krites, model, build):
    def answer(team):
        engine = RetrieverQueryEngine.from_args(Guarded(build(team)), model)
        return str(KritesQueryEngine(engine, krites, version=1).query(RIVER))

    assert list(map(answer, ["hr", "sales", "hr"])) == [f"Answer number {n}." for n in "121"]


def test_private_attributes_of_an_apps_engine_count(krites):
    for team in ("hr", "sales"):
        engine = Private()
        engine._acl = Acl(team)
        assert str(KritesQueryEngine(engine, krites, version=1).query(RIVER)) == team
