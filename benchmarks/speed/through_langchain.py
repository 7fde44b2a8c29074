"""Caches as a LangChain app meets them: behind `invoke` on a chat model that answers at once."""

from importlib import import_module
from pathlib import Path
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from benchmarks.speed.contender import Contender
from benchmarks.speed.ours import Busy, Precomputed, SleepingOracle
from benchmarks.speed.workload import ANSWER, REPEATED, Workload
from krites_core import Policy


class _Model(BaseChatModel):
    calls: int = 0

    @property
    def _llm_type(self) -> str:
        return "instant"

    def _generate(self, *args: Any, **kwargs: Any) -> ChatResult:
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=AIMessage(ANSWER))])


class _Invoked(Contender):
    _model: _Model

    def lookup(self, question: str, scope: str) -> bool:
        before = self._model.calls
        self._model.invoke(question)
        return self._model.calls == before


class SqliteCache(_Invoked):
    @staticmethod
    def _cache(folder: Path) -> Any:
        return import_module("langchain_community.cache").SQLiteCache(str(folder / "cache.db"))

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        cache = cls._cache(folder)
        # Only while filling, which would otherwise wait for the disk at every entry.
        import_module("sqlalchemy").event.listen(
            cache.engine, "checkout", lambda db, *_: db.execute("PRAGMA synchronous = OFF")
        )
        model = _Model(cache=cache)
        workload = Workload.load(work)
        for question in workload.repeated() + workload.stored[REPEATED - size :]:
            model.invoke(question)

    def __init__(self, folder: Path, work: Path) -> None:
        self._model = _Model(cache=self._cache(folder))


class KritesCache(_Invoked):
    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        import krites_langchain

        Busy.fill(folder, size - REPEATED, work)
        # Each repeated question is to get an answer of its own.
        policy = Policy(ttl_seconds=None, dynamic_threshold=1.0, max_error=None, queue_capacity=0)
        cache = krites_langchain.KritesCache(
            store=folder, judge=None, embedder=Precomputed(work), policy=policy
        )
        model = _Model(cache=cache)
        with cache.krites:
            for question in Workload.load(work).repeated():
                model.invoke(question)

    def __init__(self, folder: Path, work: Path) -> None:
        import krites_langchain

        self._model = _Model(
            cache=krites_langchain.KritesCache(
                store=folder, judge=SleepingOracle(work, 0.5), timeout_seconds=600, policy=Policy()
            )
        )
