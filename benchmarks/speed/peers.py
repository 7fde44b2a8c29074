"""The other semantic caches. Each imports its library only in its own process."""

import uuid
from importlib import import_module
from pathlib import Path
from typing import Any

from benchmarks.speed.contender import Contender
from benchmarks.speed.workload import ANSWER, THRESHOLD, Workload
from krites_core import OnnxEmbedder


class _MiniLM:
    """Krites's embedder in the shape that GPTCache takes."""

    dimension = 384

    def __init__(self) -> None:
        self._embedder = OnnxEmbedder()

    def to_embeddings(self, data: str, **_: object) -> Any:
        return self._embedder.embed([data])[0]


class GptCacheOnMiniLM(Contender):
    """`init_similar_cache` on FAISS and SQLite, with room for every entry."""

    @staticmethod
    def _manager(folder: Path) -> Any:
        return import_module("gptcache.manager").manager_factory(
            "sqlite,faiss",
            data_dir=str(folder),
            eviction_params={"max_size": 10**6},
            vector_params={"dimension": _MiniLM.dimension},
        )

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        manager = cls._manager(folder)
        for questions, vectors in Workload.load(work).generated(size, work):
            count = len(questions)
            manager.import_data(questions, [ANSWER] * count, list(vectors), [None] * count)
        manager.flush()

    def __init__(self, folder: Path, work: Path) -> None:
        self._api, embedding = import_module("gptcache.adapter.api"), _MiniLM()
        # Its score is 1 - d / 4 for a squared distance d, which is (1 + cosine) / 2.
        config = import_module("gptcache").Config(
            similarity_threshold=(1 + THRESHOLD) / 2, enable_token_counter=False
        )
        manager = self._manager(folder)
        self._api.init_similar_cache(embedding=embedding, data_manager=manager, config=config)

    def lookup(self, question: str, scope: str) -> bool:
        return self._api.get(question) is not None

    def lookup_or_write(self, question: str, scope: str) -> bool:
        if not (hit := self.lookup(question, scope)):
            self._api.put(question, ANSWER)
        return hit


def _collection(folder: Path) -> Any:
    chromadb = import_module("chromadb")
    client = chromadb.PersistentClient(folder, chromadb.Settings(anonymized_telemetry=False))
    return client.get_or_create_collection(
        "cache", metadata={"hnsw:space": "cosine"}, embedding_function=None
    )


class ChromaOnMiniLM(Contender):
    """An embedded collection with the answer in its metadata. A miss embeds once."""

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        collection = _collection(folder)
        for questions, vectors in Workload.load(work).generated(size, work):
            cls._add(collection, questions, vectors)

    @staticmethod
    def _add(collection: Any, questions: list[str], vectors: Any) -> None:
        collection.add(
            ids=[uuid.uuid4().hex for _ in questions],
            embeddings=list(vectors),
            documents=questions,
            metadatas=[{"answer": ANSWER}] * len(questions),
        )

    @staticmethod
    def _embedding() -> Any:
        return OnnxEmbedder().embed

    def __init__(self, folder: Path, work: Path) -> None:
        self._collection, self._embed = _collection(folder), self._embedding()

    def _near(self, vectors: Any) -> bool:
        found = self._collection.query(vectors, n_results=1, include=["metadatas", "distances"])
        return bool(found["distances"][0][0] <= 1 - THRESHOLD)

    def lookup(self, question: str, scope: str) -> bool:
        return self._near(self._embed([question]))

    def lookup_or_write(self, question: str, scope: str) -> bool:
        vectors = self._embed([question])
        if not (hit := self._near(vectors)):
            self._add(self._collection, [question], vectors)
        return hit


class Chroma(ChromaOnMiniLM):
    """With its sentence-transformers function, which runs the same model on torch."""

    @staticmethod
    def _embedding() -> Any:
        functions = import_module("chromadb.utils.embedding_functions")
        return functions.SentenceTransformerEmbeddingFunction("all-MiniLM-L6-v2")
