"""Chroma as the vector index.

A store has one collection. A filter by partition would slow every search, and a collection for
each would cost files and memory for every scope. Instead each partition flips the signs of its own
choice of coordinates. That keeps every cosine within a partition and leaves those between
partitions near zero, so a plain search finds the right rows.

Each process adds and removes the same rows, so those that share a server only repeat work. A load
compares the collection with the record, and sends just the difference.
"""

import contextlib
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import numpy as np

from krites_core.errors import StoreError
from krites_core.search.indexes.chroma_connection import Connection
from krites_core.text import digest
from krites_core.types import Vector

T = TypeVar("T")

_PREFIX = "krites-index-"
_GRAPH = {"hnsw": {"space": "cosine", "max_neighbors": 32, "ef_search": 200}}
_ROWS_PER_CALL = 100
_SPARE_RESULTS = 4
_LISTED = 5_000
_MIN_REMOVALS = 1_000
_REMOVALS_PER_CHECK = 250
_SAMPLE = 20


def _flipped(partition: str, vectors: Vector) -> Vector:
    bits = np.frombuffer(hashlib.shake_128(partition.encode()).digest(vectors.shape[-1]), np.uint8)
    return np.where(bits & 1, vectors, -vectors)


class ChromaIndex:
    """An index in Chroma of generated answers and pointers, for `Krites(index=...)`.

    It needs the `chroma` extra.
    `location` is a folder, which one process may use, or a server's "http://host:port", which many
    may. `headers` go with each request to a server.
    """

    def __init__(
        self, location: str | os.PathLike[str], *, headers: Mapping[str, str] | None = None
    ) -> None:
        self._connection = Connection(location, headers or {})
        self._name = ""
        self._collection: Any = None
        self._damaged = False
        # During a load, the rows that Chroma holds and that have not been added again.
        self._unseen: set[str] = set()
        # Writes wait for `flush`, so that a thousand scopes do not take a thousand calls.
        self._added: dict[str, Vector] = {}
        self._removed: set[str] = set()

    def open(self, store_id: str, timeout_seconds: float) -> None:
        self._name = _PREFIX + digest(store_id)
        self._connection.timeout_seconds = timeout_seconds
        self._added, self._removed, self._unseen = {}, set(), set()
        # Files that Chroma cannot read are no reason to refuse: they are made again.
        with contextlib.suppress(StoreError):
            self._collection = self._fetch()
        if self._damaged or (self._collection and (self._collection.metadata or {}).get("worn")):
            self._drop()
        self._collection = collection = self._fetch()
        while ids := self._call(
            lambda _: collection.get(include=[], limit=_LISTED, offset=len(self._unseen))["ids"]
        ):
            if self._unseen.issuperset(ids):
                break
            self._unseen.update(ids)

    def _drop(self) -> None:
        if folder := self._connection.folder:
            self._connection.wipe(folder)
        else:
            # Another process may have been quicker.
            with contextlib.suppress(StoreError):
                self._call(lambda client: client.delete_collection(self._name))
        self._damaged = False

    def is_sound(self) -> bool:
        if self._damaged:
            return False
        now = self._fetch()
        return bool(now.id == self._collection.id and not (now.metadata or {}).get("worn"))

    def flush(self) -> None:
        self._send()
        removed, self._removed, self._unseen = [*self._removed | self._unseen], set(), set()
        if not removed:
            return
        collection = self._collection
        for start in range(0, len(removed), _ROWS_PER_CALL):
            self._write("delete", ids=removed[start : start + _ROWS_PER_CALL])
        before = (collection.metadata or {}).get("removed", 0)
        total = before + len(removed)
        due = total // _REMOVALS_PER_CHECK > before // _REMOVALS_PER_CHECK
        worn = due and self._call(lambda _: _is_worn(collection, total))
        was_worn = bool((collection.metadata or {}).get("worn"))
        self._write("modify", metadata={"removed": total, "worn": worn or was_worn})

    def add(self, partition: str, ids: Sequence[int], vectors: Vector) -> None:
        for key, row in zip(_keys(partition, ids), _flipped(partition, vectors), strict=True):
            self._removed.discard(key)
            if key in self._unseen:
                self._unseen.remove(key)
            else:
                self._added[key] = row
        if len(self._added) >= _ROWS_PER_CALL:
            self._send()

    def remove(self, partition: str, ids: Sequence[int]) -> None:
        self._removed.update(_keys(partition, ids))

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

    def _query(
        self, query: Vector, count: int, where: dict[str, Any] | None = None
    ) -> list[tuple[str, float]]:
        collection = self._collection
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

    def _send(self) -> None:
        added, self._added = list(self._added.items()), {}
        for start in range(0, len(added), _ROWS_PER_CALL):
            keys, vectors = map(list, zip(*added[start : start + _ROWS_PER_CALL], strict=True))
            tags = [{"partition": str(key).partition(":")[0]} for key in keys]
            self._write("add", ids=keys, embeddings=vectors, metadatas=tags)

    def _write(self, method: str, **rows: Any) -> None:
        collection = self._collection
        self._call(lambda _: getattr(collection, method)(**rows))

    def _fetch(self) -> Any:
        return self._call(
            lambda client: client.get_or_create_collection(
                self._name, configuration=_GRAPH, embedding_function=None
            )
        )

    def _call(self, work: Callable[[Any], T]) -> T:
        try:
            return self._connection.call(work)
        except StoreError:
            self._damaged = self._connection.folder is not None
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
