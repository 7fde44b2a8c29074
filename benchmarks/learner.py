"""The learner's memory and time with 100,000 verdicts and 5,000 curated entries.

Vectors are synthetic, 384 wide, and scattered around one direction for each entry.
"""

import argparse
import resource
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import closing
from pathlib import Path

import numpy as np

from krites_core import Curated, Policy
from krites_core.learning import Learner
from krites_core.records import Asked, StoredVerdict, revision, wordings
from krites_core.stores import store_at
from krites_core.stores.base import Store
from krites_core.types import Vector

POLICY = Policy(max_error=0.02)
ENTRIES, WIDTH, NOW = 5_000, 384, 1e9
CENTRES = np.random.default_rng(0).standard_normal((ENTRIES, WIDTH))


def near(entry: int, random: np.random.Generator) -> Vector:
    row = CENTRES[entry] + 0.8 * random.standard_normal(WIDTH)
    return np.asarray(row / np.linalg.norm(row), np.float32)


def fail(error: Exception) -> None:
    raise error


def opened(folder: Path) -> Store:
    store = store_at(folder, index=None, timeout_seconds=60, on_fault=fail)
    store.open()
    return store


def fill(folder: Path, verdicts: int) -> None:
    random = np.random.default_rng(1)
    entries = [Curated(f"Entry {at}?", "An answer.", str(at)) for at in range(ENTRIES)]
    vectors = {key: near(at, random) for at, e in enumerate(entries) for key in wordings(e)}
    with closing(opened(folder)) as store:
        store.put_setting("width", str(WIDTH), overwrite=False)
        store.write_curated(entries, vectors, [])
        for at, chosen in enumerate(random.integers(ENTRIES, size=verdicts).tolist()):
            entry, asked = entries[chosen], Asked(str(at), "", f"{at}?", "", near(chosen, random))
            ruling = StoredVerdict(
                asked, entry.id, {entry.id: revision(entry)}, "synthetic", "", NOW
            )
            store.settle(ruling, None, POLICY, claim=None, revisions={})


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--verdicts", type=int, default=100_000)
    with tempfile.TemporaryDirectory() as name:
        # In another process, so that the peak below is that of a restart.
        with ProcessPoolExecutor(1) as pool:
            pool.submit(fill, Path(name), parser.parse_args().verdicts).result()
        with closing(opened(Path(name))) as store:
            measure(store)


def measure(store: Store) -> None:
    learner, random = Learner(store, POLICY), np.random.default_rng(2)
    started = time.process_time()
    learner.catch_up(NOW)
    print(f"restart: {time.process_time() - started:.1f} s of CPU")
    costs, right, wrong = [], 0, 0
    for chosen in random.integers(ENTRIES, size=2_000).tolist():
        vector = near(chosen, random)
        neighbours = store.nearest_curated(vector, POLICY.shortlist)
        started = time.thread_time()
        guess = learner.guess(Asked("new", "", "New?", "", vector), neighbours, NOW)
        costs.append(1_000 * (time.thread_time() - started))
        right += bool(guess and guess.entry.id == str(chosen))
        wrong += bool(guess and guess.entry.id != str(chosen))
    median, p99 = np.percentile(costs, [50, 99])
    print(f"added to a lookup: median {median:.2f} ms, p99 {p99:.2f} ms of CPU")
    print(f"of {len(costs):,} new questions: {right:,} right, {wrong:,} wrong")
    print(f"peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024:.0f} MB")


if __name__ == "__main__":
    main()
