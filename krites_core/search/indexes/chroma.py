"""Chroma as the vector index.

A store has one collection. A filter by partition would slow every search, and a collection for
each would cost files and memory for every scope. Instead each partition flips the signs of its own
choice of coordinates. That keeps every cosine within a partition and leaves those between
partitions near zero, so a plain search finds the right rows.

The position lives in the collection's metadata, and goes when it goes. Processes that share a
server may apply a change twice, or set the position back, which only repeats work. Writes name
the collection by its unique id, so those meant for one that was since dropped fail.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from krites_core.errors import KritesError, StoreError
from krites_core.search.indexes.base import LEADING_ROWS, nearest_of_groups
from krites_core.search.indexes.chroma_connection import Connection
from krites_core.text import digest
from krites_core.types import Vector

T = TypeVar("T")

_PREFIX = "krites-index-"
_GRAPH = {"hnsw": {"space": "cosine", "max_neighbors": 32, "ef_search": 200}}
_ROWS_PER_CALL = 100
_SPARE_RESULTS = 4
_LEAST_REACH = 100
_MIN_REMOVALS = 1_000
_REMOVALS_PER_CHECK = 250
_SAMPLE = 20


def _flipped(partition: str, vectors: Vector) -> Vector:
    bits = np.frombuffer(hashlib.shake_128(partition.encode()).digest(vectors.shape[-1]), np.uint8)
    return np.where(bits & 1, vectors, -vectors)


class ChromaIndex:
    """An index in Chroma, for `Krites(index=...)`. Needs the `chroma` extra.

    `location` is a folder, which one process may use, or a server's "http://host:port", which many
    may. `headers` go with each request to a server.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, headers: Mapping[str, str] | None = None
    ) -> None:
        self._connection = Connection(location, headers or {})
        self._name = ""
        self._collection: Any = None
        self._rebuilding = self._damaged = False
        # The id of the collection that a reset is to drop. Any other is a rebuild to join.
        self._known: object = None
        # Writes wait for `advance`, so that a thousand scopes do not take a thousand calls.
        self._added: dict[str, Vector] = {}
        self._removed: list[str] = []

    def open(self, store_id: str, timeout_seconds: float) -> None:
        self._name = _PREFIX + digest(store_id)
        self._connection.timeout_seconds = timeout_seconds
        # Files that Chroma cannot read are no reason to refuse: they will be rebuilt.
        with contextlib.suppress(StoreError):
            self._fetch()

    def position(self) -> int | None:
        if self._rebuilding or self._damaged:
            return None
        state = self._fetch().metadata or {}
        if "position" not in state:
            return None
        self._known = self._collection.id
        return None if state["worn"] else int(state["position"])

    def advance(self, position: int) -> None:
        collection = self._held()
        before = 0 if self._rebuilding else (collection.metadata or {}).get("removed", 0)
        removed = before + len(self._removed)
        self._flush()
        due = removed // _REMOVALS_PER_CHECK > before // _REMOVALS_PER_CHECK
        worn = due and self._call(lambda _: _is_worn(collection, removed))
        state = {"position": position, "removed": removed, "worn": worn}
        self._call(lambda _: collection.modify(metadata=state))
        self._rebuilding, self._known = False, collection.id

    def reset(self) -> None:
        self._added, self._removed = {}, []
        if folder := self._connection.folder:
            self._connection.wipe(folder)
        elif self._fetch().id == self._known:
            # Another process may have been quicker.
            with contextlib.suppress(StoreError):
                self._call(lambda client: client.delete_collection(self._name))
        self._fetch()
        self._rebuilding, self._damaged = True, False

    def add(self, partition: str, ids: Sequence[int], vectors: Vector) -> None:
        self._added.update(zip(_keys(partition, ids), _flipped(partition, vectors), strict=True))
        if len(self._added) >= _ROWS_PER_CALL:
            self._flush()

    def remove(self, partition: str, ids: Sequence[int]) -> None:
        self._removed += _keys(partition, ids)

    def search(
        self, partition: str, vector: Vector, floor: float, count: int
    ) -> list[tuple[int, float]]:
        tag, query = digest(partition), _flipped(partition, vector)
        near = [pair for pair in self._query(query, count + _SPARE_RESULTS) if pair[1] >= floor]
        ours = _within(tag, near)
        if len(ours) < count and len(near) == count + _SPARE_RESULTS:
            # Under a floor near zero, other partitions can crowd ours out.
            ours = _within(tag, self._query(query, count, {"partition": tag}))
        return [pair for pair in ours[:count] if pair[1] >= floor]

    def search_groups(self, partition: str, vector: Vector, count: int) -> list[tuple[int, float]]:
        near = self._query(_flipped(partition, vector), max(count * LEADING_ROWS, _LEAST_REACH))
        return nearest_of_groups(_within(digest(partition), near), count)

    def _query(
        self, query: Vector, count: int, where: dict[str, Any] | None = None
    ) -> list[tuple[str, float]]:
        self._flush()
        collection = self._held()
        found = self._call(
            lambda _: collection.query(
                query_embeddings=[query], n_results=count, where=where, include=["distances"]
            )
        )
        # Rounded, so that a vector's cosine with itself meets a threshold of 1.
        cosines = (min(round(1 - distance, 5), 1.0) for distance in found["distances"][0])
        return list(zip(found["ids"][0], cosines, strict=True))

    def close(self) -> None:
        self._collection = None
        self._connection.close()

    def _flush(self) -> None:
        added, removed = list(self._added.items()), self._removed
        self._added, self._removed = {}, []
        for start in range(0, len(added), _ROWS_PER_CALL):
            keys, vectors = map(list, zip(*added[start : start + _ROWS_PER_CALL], strict=True))
            tags = [{"partition": str(key).partition(":")[0]} for key in keys]
            self._write("add", ids=keys, embeddings=vectors, metadatas=tags)
        for start in range(0, len(removed), _ROWS_PER_CALL):
            self._write("delete", ids=removed[start : start + _ROWS_PER_CALL])

    def _write(self, method: str, **rows: Any) -> None:
        collection = self._held()
        self._known = collection.id
        self._call(lambda _: getattr(collection, method)(**rows))

    def _held(self) -> Any:
        return self._collection or self._fetch()

    def _fetch(self) -> Any:
        self._collection = self._call(
            lambda client: client.get_or_create_collection(
                self._name, configuration=_GRAPH, embedding_function=None
            )
        )
        return self._collection

    def _call(self, work: Callable[[Any], T]) -> T:
        try:
            return self._connection.call(work)
        except KritesError as error:
            if self._connection.folder and isinstance(error, StoreError):
                self._damaged = True
            # The position has not moved, so the store will send these again.
            self._added, self._removed, self._rebuilding = {}, [], False
            raise


def _is_worn(collection: Any, removed: int) -> bool:
    """Chroma's graph keeps what was removed from it, so it grows and can lose its way to rows."""
    if removed >= max(_MIN_REMOVALS, collection.count()):
        return True
    oldest = collection.get(limit=_SAMPLE, include=["embeddings"])["embeddings"]
    if not len(oldest):
        return False
    found = collection.query(query_embeddings=oldest, n_results=1, include=["distances"])
    # A sound graph misses the odd row too, and a rebuild would not mend that.
    return sum(not near or near[0] > 1e-4 for near in found["distances"]) > _SAMPLE // 10


def _within(tag: str, near: list[tuple[str, float]]) -> list[tuple[int, float]]:
    return [(int(key[len(tag) + 1 :]), cosine) for key, cosine in near if key.startswith(tag)]


def _keys(partition: str, ids: Sequence[int]) -> list[str]:
    tag = digest(partition)
    return [f"{tag}:{item}" for item in ids]
