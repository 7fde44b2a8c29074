"""Krites in each of the set-ups that are measured, and the floor."""

import os
import shutil
import time
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path
from typing import ClassVar

import numpy as np

from benchmarks.speed.contender import ADDRESS, Contender, is_filled, mark_filled
from benchmarks.speed.workload import ANSWER, Workload, entry
from krites_core import Case, Krites, OnnxEmbedder, Policy, Verdict
from krites_core.request import Request
from krites_core.storage.backends import backend_at
from krites_core.storage.keys import keys_of
from krites_core.storage.layout import entry_record
from krites_core.storage.records import Asked, Entry
from krites_core.types import Vector

_UNLIMITED = Policy(judge_calls_per_second=None, judge_calls_per_day=None)
_ROOM_FOR_ALL = Policy(capacity=2_000_000)
_LEAST_BACKLOG = 100
FEW_ENTRIES = 10


class SleepingOracle:
    """Waits as a remote judge does, then approves the entry of the question's class."""

    id = "sleeping oracle"

    def __init__(self, work: Path, seconds: float) -> None:
        self._classes = {text.lower(): name for text, name in Workload.load(work).classes.items()}
        self._seconds = seconds

    def judge(self, case: Case) -> Verdict:
        time.sleep(self._seconds)
        question = case.question.lower()
        wanted = self._classes.get(question) or self._classes.get(question.partition(", ")[2])
        return Verdict(next((each.id for each in case.candidates if each.id == wanted), None))


class Precomputed(OnnxEmbedder):
    def __init__(self, work: Path) -> None:
        self._known = Workload.load(work).vectors(work)
        super().__init__()

    def embed(self, texts: Sequence[str]) -> Vector:
        if all(text in self._known for text in texts):
            return np.array([self._known[text] for text in texts])
        return super().embed(texts)


def copy_trained_store(folder: Path, work: Path) -> None:
    """Curated entries, the verdicts that train the learner, and a queue with a backlog."""
    trained = work / "stores" / "trained"
    if not is_filled(trained):
        shutil.rmtree(trained, ignore_errors=True)
        workload, embedder = Workload.load(work), Precomputed(work)
        with Krites(trained, judge=None, embedder=embedder, policy=_UNLIMITED) as krites:
            krites.curate(workload.entries())
            krites.teach(workload.taught, judge=SleepingOracle(work, 0))
            # Twice, since the learner passes over most questions that are asked only once.
            for question in workload.backlog * 2:
                krites.lookup(question)
        mark_filled(trained)
    shutil.copytree(trained, folder, ignore=shutil.ignore_patterns("filled"), dirs_exist_ok=True)


class Counting(OnnxEmbedder):
    texts = 0

    def embed(self, texts: Sequence[str]) -> Vector:
        self.texts += len(texts)
        return super().embed(texts)


class Busy(Contender):
    """The default policy on disk, with a trained learner and a backlog for a 0.5 s judge."""

    policy: ClassVar[Policy] = Policy()
    judge_seconds: ClassVar[float | None] = 0.5
    scoped: ClassVar[bool] = False
    audience: ClassVar[dict[str, str] | None] = None

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        """Writes what `update` would, but many at a time."""
        copy_trained_store(folder, work)
        with closing(backend_at(folder, timeout_seconds=60, on_fault=print)) as backend:
            backend.open()
            for questions, vectors in Workload.load(work).generated(size, work):
                records = []
                for question, vector in zip(questions, vectors, strict=True):
                    keys = keys_of(Request(question, scope=question * cls.scoped), "")
                    asked = Asked(keys.generated, "", question, vector=vector)
                    records.append(
                        entry_record(Entry(asked, keys.generated_partition, None, ANSWER))
                    )
                backend.commit(records, journal=False, patient=True)
                backend.trim(1)

    def __init__(self, folder: Path, work: Path) -> None:
        judge = None if self.judge_seconds is None else SleepingOracle(work, self.judge_seconds)
        self._embedder = Counting()
        self._embedder.texts = self._embedded_twice = 0
        store = (folder / ADDRESS).read_text() if (folder / ADDRESS).exists() else folder
        # The process is stopped between blocks, perhaps while one thread waits for another.
        self._krites = Krites(
            store, judge=judge, embedder=self._embedder, policy=self.policy, timeout_seconds=600
        )
        self._embedded_to_open = self._embedder.texts

    def lookup(self, question: str, scope: str) -> bool:
        hit = self._krites.lookup(question, scope=scope * self.scoped, audience=self.audience)
        return hit is not None

    async def alookup(self, question: str, scope: str) -> bool:
        return await self._krites.alookup(question) is not None

    def lookup_learned(self, question: str, scope: str) -> bool:
        hit = self._krites.lookup(question)
        return hit is not None and hit.origin == "learned"

    def lookup_or_write(self, question: str, scope: str) -> bool:
        before = self._embedder.texts
        if not (hit := self.lookup(question, scope)):
            self._krites.update(question, ANSWER, scope=scope * self.scoped)
        self._embedded_twice += self._embedder.texts - before > 1
        return hit

    def notes(self) -> dict[str, int]:
        stats = self._krites.stats()
        return {
            "verdicts": stats.verdicts,
            "still queued": stats.queue_depth,
            # Background work also times out while the process is stopped, which means nothing.
            "request faults": sum(stats.faults.get(part, 0) for part in ("lookup", "update")),
            "embedded to open": self._embedded_to_open,
            "embedded twice": self._embedded_twice,
        }


class Large(Busy):
    policy = _ROOM_FOR_ALL


class Scoped(Busy):
    scoped = True


class Idle(Busy):
    judge_seconds = None


class Saturated(Busy):
    """Every slot of the verifier is full, at 40 verdicts a second, and the learner trains."""

    policy = _UNLIMITED
    judge_seconds = 0.1

    def notes(self) -> dict[str, int]:
        notes = super().notes()
        if notes["still queued"] < _LEAST_BACKLOG:
            raise RuntimeError("the judge's backlog ran out, so it was not saturated")
        return notes


class Phrased(Idle):
    """10,000 curated wordings, of which each entry has `size`."""

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        texts = Workload.load(work).stored_by_class(10_000)
        with Krites(folder, judge=None, embedder=Precomputed(work)) as krites:
            krites.curate(entry(texts[n : n + size], str(n)) for n in range(0, len(texts), size))


class ForAudiences(Idle):
    """A few entries of ten wordings, each in a variant for every one of `size` audiences."""

    audience: ClassVar[dict[str, str] | None] = {"product": "0"}

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        few = list(Workload.load(work).curated.items())[:FEW_ENTRIES]
        with Krites(folder, judge=None, embedder=Precomputed(work)) as krites:
            krites.curate(
                entry(wordings, f"{name}-{n}", product=str(n))
                for name, wordings in few
                for n in range(size)
            )


class Multilingual(Contender):
    """The curated entries and some generated answers, with no judge and no verdicts."""

    @classmethod
    def fill(cls, folder: Path, size: int, work: Path) -> None:
        workload, policy = Workload.load(work), Policy(ttl_seconds=None)
        with Krites(folder, judge=None, embedder="multilingual", policy=policy) as krites:
            krites.curate(workload.entries())
            for question in workload.stored[:size]:
                krites.update(question, ANSWER)

    def __init__(self, folder: Path, work: Path) -> None:
        self._krites = Krites(folder, judge=None, embedder="multilingual", timeout_seconds=600)

    def lookup(self, question: str, scope: str) -> bool:
        return self._krites.lookup(question) is not None


class EmbedderAlone(Contender):
    def __init__(self, folder: Path, work: Path) -> None:
        self._embedder = OnnxEmbedder()

    def lookup(self, question: str, scope: str) -> bool:
        return bool(self._embedder.embed([question]).any())


class Floor(Contender):
    """One embedding on ONNX Runtime as it comes, with none of Krites's code."""

    def __init__(self, folder: Path, work: Path) -> None:
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")
        from huggingface_hub import hf_hub_download
        from onnxruntime import InferenceSession
        from tokenizers import Tokenizer

        repository = "Xenova/all-MiniLM-L6-v2"
        self._tokenizer = Tokenizer.from_file(hf_hub_download(repository, "tokenizer.json"))
        self._tokenizer.no_padding()
        self._session = InferenceSession(hf_hub_download(repository, "onnx/model.onnx"))

    def lookup(self, question: str, scope: str) -> bool:
        ids = np.array([self._tokenizer.encode(question).ids])
        inputs = {"input_ids": ids, "attention_mask": ids * 0 + 1, "token_type_ids": ids * 0}
        pooled = self._session.run(None, inputs)[0][0].mean(axis=0)
        return bool((pooled / np.linalg.norm(pooled)).any())

    def lookup_or_write(self, question: str, scope: str) -> bool:
        return not self.lookup(question, scope)
