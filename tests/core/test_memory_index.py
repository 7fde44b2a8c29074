import tracemalloc

import numpy as np
import pytest

from krites_core.search.indexes.base import GROUP_BITS
from krites_core.search.indexes.memory import MemoryIndex


def unit(rows):
    return (rows / np.linalg.norm(rows, axis=-1, keepdims=True)).astype(np.float32)


def just_over(floor, stored, random):
    """A query for each stored vector, at a cosine barely above `floor`."""
    aside = random.standard_normal(stored.shape)
    aside = unit(aside - np.vecdot(aside, stored)[:, None] * stored)
    return unit((floor + 1e-4) * stored + np.sqrt(1 - floor**2) * aside)


@pytest.mark.parametrize("floor", [0.9, -1.0])
@pytest.mark.parametrize("shared", [0.0, 2.0], ids=["spread out", "in a narrow cone"])
def test_a_large_partition_finds_what_exact_search_finds_after_churn(floor, shared):
    random = np.random.default_rng(7)
    vectors = unit(random.standard_normal((9_000, 96)) + shared)
    index, live = MemoryIndex(), np.ones(len(vectors), bool)
    for start in range(0, len(vectors), 500):
        index.add("p", range(start, start + 500), vectors[start : start + 500])
        gone = random.choice(start + 500, 150)
        index.remove("p", gone.tolist())
        live[gone] = False
    for item in random.choice(len(vectors), 300):
        query = unit(vectors[item] + 0.02 * random.standard_normal(96))
        found = index.search("p", query, floor, 1)
        assert all(live[at] for at, _ in found)
        if live[item]:
            assert found == [(item, pytest.approx(vectors[item] @ query, abs=1e-5))]


@pytest.mark.parametrize("floor", [0.85, 0.9, 0.97])
def test_rows_just_over_the_floor_are_found_as_a_partition_grows_and_shrinks(floor):
    random = np.random.default_rng(3)
    vectors, index = unit(random.standard_normal((40_003, 32))), MemoryIndex()
    for part in np.array_split(np.arange(len(vectors)), 7):
        index.add("p", part.tolist(), vectors[part])
    for first_live in (0, len(vectors) - 2_000):
        index.remove("p", range(first_live))
        items = random.integers(first_live, len(vectors), 300)
        queries = just_over(floor, vectors[items], random)
        found = [dict(index.search("p", query, floor, 4)) for query in queries]
        assert sum(item in near for item, near in zip(items, found, strict=True)) >= 291


@pytest.mark.parametrize("size", [1_100, 10_000])
def test_a_middling_partition_loses_next_to_no_row_at_the_floor(size):
    random = np.random.default_rng(3)
    vectors, index = unit(random.standard_normal((size, 384))), MemoryIndex()
    index.add("p", range(size), vectors)
    queries = just_over(0.9, vectors[:1_000], random)
    assert sum(not index.search("p", query, 0.9, 1) for query in queries) <= 1


def test_a_compact_partition_takes_half_the_memory_and_finds_each_row_at_a_floor_of_one():
    vectors, held = unit(np.random.default_rng(3).standard_normal((24_000, 384))), []
    for compact in (False, True):
        tracemalloc.start()
        index = MemoryIndex(compact=compact)
        for start in range(0, len(vectors), 2_000):
            index.add("p", range(start, start + 2_000), vectors[start : start + 2_000])
        held.append(tracemalloc.get_traced_memory()[0])
        tracemalloc.stop()
    assert held[0] - held[1] > vectors.nbytes * 0.45
    index.remove("p", range(100))
    for item in range(100, len(vectors), 100):
        assert index.search("p", vectors[item], 1.0, 4) == [(item, pytest.approx(1, abs=1e-4))]


@pytest.mark.parametrize("size", [500, 3_000, 6_000])
def test_a_large_group_and_a_damaged_row_hide_no_other_group(size):
    random = np.random.default_rng(5)
    query = unit(random.standard_normal(96))
    vectors = unit(random.standard_normal((size, 96)))
    vectors[:300] = unit(query + 0.01 * random.standard_normal((300, 96)))
    vectors[300:303] = unit(query + [[0.04], [0.08], [0.12]] * random.standard_normal((3, 96)))
    vectors[-1] = np.nan
    ids = [*range(300), *(n << GROUP_BITS for n in range(300, size))]
    index = MemoryIndex()
    index.add("p", ids, vectors)
    found = [item for item, _ in index.search_groups("p", query, 4)]
    assert found == [(vectors[:300] @ query).argmax(), *ids[300:303]]
