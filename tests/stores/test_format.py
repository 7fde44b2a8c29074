"""What users store must open in every later release.

format_1/ holds a store of each kind as format 1 wrote it: never write those files again. A new
format adds a folder of its own, and a migration that keeps these tests passing.
"""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest

from krites_core import Curated, Krites, Policy, Request

DUMPS = Path(__file__).with_name("format_1")
ANGLES = {
    "How do I pay?": 0.0,
    "how do I pay": 0.1,
    "Can I settle up?": 0.8,
    "Is it free?": -0.8,
    "Do you take cheques?": 0.7,
    "Où est la boutique ?": 2.0,
    "où est la boutique": 2.1,
    "Ways to pay": 4.0,
}


class DialEmbedder:
    id = "dial"

    def embed(self, texts):
        return np.array([(np.cos(ANGLES[at]), np.sin(ANGLES[at])) for at in texts], np.float32)


@pytest.fixture(params=["sqlite", "redis"])
def old_store(request, tmp_path):
    if request.param == "sqlite":
        with closing(sqlite3.connect(tmp_path / "krites.sqlite3")) as db:
            db.executescript((DUMPS / "sqlite.sql").read_text(encoding="utf-8"))
        return tmp_path
    server = request.getfixturevalue("start_redis")()
    # One command a line, with each byte as the character of that number.
    for line in (DUMPS / "redis.jsonl").read_text().splitlines():
        server.admin.execute_command(*(part.encode("latin-1") for part in json.loads(line)))
    return server.url


def test_a_format_1_store_serves_and_carries_on(make, old_store, judge):
    with Krites.attach(old_store) as tool:
        assert tool.policy.capacity == 77
        assert list(tool.curated()) == [
            Curated("How do I pay?", "By card.", "pay", phrasings=["Ways to pay"])
        ]
        stats = tool.stats()
        assert (stats.lookups, stats.verdicts, stats.queue_depth) == (4, 2, 1)
        assert [one.question for one in tool.sightings()] == ["Ways to pay"]

    policy = Policy(guard=False, judge_calls_per_second=None)
    krites = make(old_store, embedder=DialEmbedder(), policy=policy)
    assert krites.lookup("Ways to pay").origin == krites.lookup("how do I pay").origin == "curated"
    assert krites.lookup("Can I settle up?", tenant="north").origin == "promoted"
    assert krites.lookup("Is it free?", tenant="north") is None
    for question in ("Où est la boutique ?", "où est la boutique"):
        hit = krites.begin(Request(question, "model", "north"))
        assert (hit.answer, hit.data) == ("Ici.", {"floor": 2})

    assert krites.drain(30)
    assert [case.question for case in judge.cases] == ["Do you take cheques?"]
    assert krites.lookup("Do you take cheques?", tenant="south").origin == "promoted"
    krites.forget("north")
    krites.retire("pay")
    stats = krites.stats()
    assert (stats.curated_entries, stats.dynamic_entries, stats.verdicts) == (0, 0, 1)
    assert stats.faults == {}
