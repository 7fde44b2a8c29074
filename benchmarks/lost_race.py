"""The time that a race adds to a miss when the judge loses: python -m benchmarks.lost_race DATA

Each of the shop's messages goes through LangChain to two caches on SQLite. One races, and the other
judges in the background. Their judge is held back until the model has answered.
"""

import statistics
import tempfile
import threading
import time
from contextlib import ExitStack
from typing import Literal

from langchain_core.language_models import FakeListChatModel

from benchmarks import datasets
from benchmarks.shop import RecordedJudge, Shop, load
from krites_core import Case, Krites, Policy, Verdict
from krites_langchain import KritesCache

_MODEL_SECONDS = 0.02
"""A real model's call waits for a network, and the judge's thread does its work meanwhile."""


class HeldJudge(RecordedJudge):
    def __init__(self, shop: Shop) -> None:
        super().__init__(shop)
        self.may_answer = threading.Event()

    def judge(self, case: Case) -> Verdict:
        self.may_answer.wait(60)
        return super().judge(case)


class App:
    def __init__(
        self, shop: Shop, first_ask: Literal["race", "background"], stack: ExitStack
    ) -> None:
        self._judge = HeldJudge(shop)
        self.krites = Krites(
            stack.enter_context(tempfile.TemporaryDirectory()),
            curated=shop.curated,
            judge=self._judge,
            embedder=shop.embedder,
            policy=Policy(first_ask=first_ask, judge_calls_per_second=None),
            timeout_seconds=60,
        )
        stack.enter_context(self.krites)
        cache = KritesCache(self.krites)
        self._model = FakeListChatModel(responses=["Yes."], sleep=_MODEL_SECONDS, cache=cache)

    def seconds(self, message: str) -> float:
        self._judge.may_answer.clear()
        started = time.perf_counter()
        self._model.invoke(message)
        took = time.perf_counter() - started
        self._judge.may_answer.set()
        self.krites.drain(60)
        return took


def main() -> None:
    given = datasets.parser(__doc__).parse_args()
    shop, added = load(given.data, given.cache), list[float]()
    with ExitStack() as stack:
        racing, patient = App(shop, "race", stack), App(shop, "background", stack)
        for number, message in enumerate(shop.messages):
            in_turn = (racing, patient) if number % 2 else (patient, racing)
            took = {app: app.seconds(message.text) for app in in_turn}
            if racing.krites.stats().races.get("lost", 0) > len(added):
                added.append(took[racing] - took[patient])
    print(f"{len(added)} lost races added a median of {1_000 * statistics.median(added):.2f} ms")


if __name__ == "__main__":
    main()
