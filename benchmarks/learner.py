"""The learner's time and memory: to start, to predict, and to estimate its errors.

Vectors are synthetic, 384 wide, and scattered around one direction for each entry.
"""

import argparse
import resource
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from krites_core import Curated, Policy
from krites_core.audiences import Viewer
from krites_core.learning import Learner, estimate_errors
from krites_core.learning.forecast import Forecast
from krites_core.learning.learner import SLICE_VERDICTS
from krites_core.storage.records import Asked, StoredVerdict, answer_mark, wordings
from krites_core.storage.store import Store, store_at
from krites_core.types import Vector

POLICY = Policy()
WIDTH, NOW = 384, 1e9


def near(entry: int, random: np.random.Generator) -> Vector:
    centre = np.random.default_rng([1, entry]).standard_normal(WIDTH)
    row = centre + 0.6 * random.standard_normal(WIDTH)
    return np.asarray(row / np.linalg.norm(row), np.float32)


def fail(error: Exception) -> None:
    raise error


def opened(folder: Path) -> Store:
    store = store_at(folder, index=None, timeout_seconds=60, on_fault=fail)
    store.open()
    return store


def fill(folder: Path, given: argparse.Namespace) -> None:
    random, entries = np.random.default_rng(1), []
    for at in range(given.entries):
        question, *others = (f"Entry {at}, wording {each}?" for each in range(given.wordings))
        entries.append(Curated(question, "An answer.", str(at), phrasings=others))
    vectors = {key: near(at, random) for at, e in enumerate(entries) for key in wordings(e)}
    with closing(opened(folder)) as store:
        store.put_setting("width", str(WIDTH), overwrite=False)
        store.write_curated(entries, vectors, [])
        for at, chosen in enumerate(random.integers(given.entries, size=given.verdicts).tolist()):
            entry, tenant = entries[chosen], str(at % given.tenants)
            asked = Asked(str(at), tenant, f"Question {at}?", "", near(chosen, random))
            forecast = Forecast(entry.id, random.random())
            marks = {entry.id: answer_mark(entry)}
            verdict = StoredVerdict(
                asked, entry.id, marks, "synthetic", "", NOW, forecast=forecast.encode()
            )
            store.settle(verdict, None, POLICY, claim=None, revisions={})


def cpu_seconds(work: Callable[[], object]) -> float:
    started = time.thread_time()
    work()
    return time.thread_time() - started


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def measure(store: Store, given: argparse.Namespace) -> None:
    learner, random = Learner(store, POLICY), np.random.default_rng(2)
    store.nearest_curated(near(0, random), 1)
    before = peak_mb()
    rounds = range(2 + given.verdicts // SLICE_VERDICTS)
    start, *rest = (cpu_seconds(learner.catch_up) for _ in rounds)
    print(f"start: {start:.2f} s of CPU, then {sum(rest):.1f} s in the background")
    costs, right, wrong, generation = [], 0, 0, store.generation()
    for chosen in random.integers(given.entries, size=2_000).tolist():
        asked = Asked("new", "0", "New?", "", near(chosen, random))
        assert asked.vector is not None
        neighbours = store.nearest_curated(asked.vector, POLICY.shortlist)
        started = time.thread_time()
        prediction = learner.predict(asked, neighbours, generation, Viewer(frozenset(), NOW))
        entry = prediction.entry if prediction else None
        costs.append(1_000 * (time.thread_time() - started))
        right += bool(entry and entry.id == str(chosen))
        wrong += bool(entry and entry.id != str(chosen))
    median, p99 = np.percentile(costs, [50, 99])
    print(f"a prediction: median {median:.2f} ms, p99 {p99:.2f} ms of CPU")
    print(f"of {len(costs):,} new questions: {right:,} right, {wrong:,} wrong")
    print(f"estimates: {1_000 * cpu_seconds(lambda: estimate_errors(store, {})):.0f} ms")
    print(f"peak memory: {peak_mb():.0f} MB, of which the learner added {peak_mb() - before:.0f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in (("entries", 200), ("wordings", 10), ("verdicts", 2_000), ("tenants", 1)):
        parser.add_argument(f"--{name}", type=int, default=default)
    given = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        # In another process, so that the peak below is that of a restart.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(fill, Path(name), given).result()
        with closing(opened(Path(name))) as store:
            measure(store, given)


if __name__ == "__main__":
    main()
