"""Krites in each of the set-ups that are measured, and the floor."""

import os
import time
import zlib
from collections.abc import Sequence
from pathlib import Path
from typing import ClassVar

import numpy as np

from benchmarks.speed.contender import Contender
from benchmarks.speed.workload import ANSWER, Workload
from krites_core import Case, Curated, Krites, OnnxEmbedder, Policy, Verdict
from krites_core.types import Vector


class SleepingJudge:
    """Waits as a remote judge does, then approves the nearest candidate for half the questions."""

    id = "sleeping"

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds

    def judge(self, case: Case) -> Verdict:
        time.sleep(self._seconds)
        return Verdict(case.candidates[0].id if zlib.crc32(case.question.encode()) % 2 else None)


class Precomputed(OnnxEmbedder):
    def __init__(self, questions: list[str], vectors: Vector) -> None:
        self._known = dict(zip(questions, vectors, strict=True))
        super().__init__()

    def embed(self, texts: Sequence[str]) -> Vector:
        if all(text in self._known for text in texts):
            return np.array([self._known[text] for text in texts])
        return super().embed(texts)


class Counting(OnnxEmbedder):
    texts = 0

    def embed(self, texts: Sequence[str]) -> Vector:
        self.texts += len(texts)
        return super().embed(texts)


class Busy(Contender):
    """The default policy on disk, with 200 curated entries and a backlog for a 0.5 s judge."""

    policy: ClassVar[Policy] = Policy()
    judge_seconds: ClassVar[float | None] = 0.5
    scoped: ClassVar[bool] = False
    int8: ClassVar[bool] = False

    @classmethod
    def fill(cls, folder: Path, questions: list[str], vectors: Vector, work: Path) -> None:
        workload = Workload.load(work)
        backlog = np.load(work / "backlog.npy")
        known = questions + workload.backlog, np.concatenate([vectors, backlog])
        embedder = OnnxEmbedder(int8=True) if cls.int8 else Precomputed(*known)
        curated = [Curated(question, ANSWER) for question in workload.curated]
        with Krites(folder, curated=curated, judge=None, embedder=embedder) as krites:
            for question in workload.backlog:
                krites.lookup(question)
            for question in questions:
                krites.update(question, ANSWER, scope=question * cls.scoped)

    def __init__(self, folder: Path, work: Path) -> None:
        judge = None if self.judge_seconds is None else SleepingJudge(self.judge_seconds)
        self._embedder = Counting(int8=self.int8)
        self._embedder.texts = self._embedded_twice = 0
        # The process is stopped between blocks, perhaps while one thread waits for another.
        self._krites = Krites(
            folder, judge=judge, embedder=self._embedder, policy=self.policy, timeout_seconds=600
        )
        self._embedded_to_open = self._embedder.texts

    def lookup(self, question: str, scope: str) -> bool:
        return self._krites.lookup(question, scope=scope * self.scoped) is not None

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


class Int8(Busy):
    int8 = True


class Scoped(Busy):
    scoped = True


class Idle(Busy):
    judge_seconds = None


class SlowJudge(Busy):
    policy = Policy(judge_calls_per_second=None)
    judge_seconds = 2.0


class Saturated(Busy):
    """Every slot of the verifier is full, at 40 verdicts a second, and the learner trains."""

    policy = Policy(judge_calls_per_second=None, judge_calls_per_day=None, max_error=0.02)
    judge_seconds = 0.1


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
