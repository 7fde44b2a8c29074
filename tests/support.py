"""A clock that tests move, embedders with known cosines, and a scripted judge."""

import math
import threading
import zlib

import numpy as np

from krites_core import Verdict


class Clock:
    def __init__(self, now=1_800_000_000.0):
        self.now = now

    def __call__(self):
        return self.now

    def advance(self, seconds):
        self.now += seconds


class PlacedEmbedder:
    """Gives each text a fixed random direction, unless `place` has put it near another."""

    unknown_spread = False

    def __init__(self, width=256, id="placed"):
        self.id = id
        self.width = width
        self.texts = []
        self._placed = {}

    def vector(self, text):
        if text in self._placed:
            return self._placed[text]
        row = np.random.default_rng(zlib.crc32(text.encode())).standard_normal(self.width)
        return row / np.linalg.norm(row)

    def place(self, text, *, near, cosine):
        """Put `text` at exactly this cosine from `near`, and return it."""
        anchor, own = self.vector(near), self.vector(text)
        aside = own - anchor * (own @ anchor)
        aside /= np.linalg.norm(aside)
        self._placed[text] = cosine * anchor + math.sqrt(1 - cosine**2) * aside
        return text

    def embed(self, texts):
        self.texts += texts
        return np.array([self.vector(text) for text in texts], np.float32)


def approve_nearest(case):
    return Verdict(case.candidates[0].id, "same question")


def reject(case):
    return Verdict(None, "another question")


class ScriptedJudge:
    """Decides by `decide(case)`. After `hold()`, calls block until `resume()`."""

    id = "scripted"

    def __init__(self, decide=approve_nearest):
        self.decide = decide
        self.cases = []
        self._entered = threading.Semaphore(0)
        self._open = threading.Event()
        self._open.set()

    def hold(self):
        self._entered = threading.Semaphore(0)
        self._open.clear()

    def wait_for_call(self):
        assert self._entered.acquire(timeout=30), "the judge was not called"

    def resume(self):
        self._open.set()

    def judge(self, case):
        self.cases.append(case)
        self._entered.release()
        self._open.wait()
        return self.decide(case)
