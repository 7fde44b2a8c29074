"""How a search of the curated entries changes with audiences and with phrasings.

    python -m benchmarks.static_tier

Every row has 10,000 wordings, with random vectors 384 wide that cluster by entry. The time is this
process's CPU time for an exact probe and a search for the five nearest entries, with no embedding.
"""

import statistics
import time
from contextlib import closing

import numpy as np

from krites_core import Curated
from krites_core.audiences import Viewer, labels
from krites_core.storage.records import Keys, wordings
from krites_core.storage.store import Store, store_at
from krites_core.types import Vector

WORDINGS, WIDTH, LOOKUPS = 10_000, 384, 100
_random = np.random.default_rng(0)


def _near(centre: Vector | float) -> Vector:
    row = centre + 0.5 * _random.standard_normal(WIDTH) / WIDTH**0.5
    return np.asarray(row / np.linalg.norm(row), np.float32)


def _phrased(each: int) -> list[Curated]:
    return [
        Curated(f"q{n}", "Yes.", phrasings=[f"q{n} way {way}" for way in range(each - 1)])
        for n in range(WORDINGS // each)
    ]


def _for_audiences(count: int) -> list[Curated]:
    return [
        Curated(f"q{n // count}", "Yes.", audience={"locale": "de", "product": str(n % count)})
        for n in range(WORDINGS)
    ]


def _median_ms(store: Store, entries: list[Curated]) -> float:
    centres = {entry.question: _near(0.0) for entry in entries}
    vectors = {key: _near(centres[one.question]) for one in entries for key in wordings(one)}
    store.put_setting("width", str(WIDTH), overwrite=False)
    store.write_curated(entries, vectors, ())
    times = []
    for at in _random.integers(len(entries), size=LOOKUPS):
        entry = entries[at]
        viewer, vector = Viewer(labels(entry.audience), 0.0), _near(centres[entry.question])
        keys = Keys(next(iter(wordings(entry))), "case", "answer", "", "")
        start = time.process_time()
        exact = store.probes([keys], viewer.now, viewer.audience)[0].curated
        nearest = store.nearest_curated(vector, 5, viewer)
        times.append(time.process_time() - start)
        if not exact == nearest[0].entry == entry:
            raise SystemExit("a lookup found the wrong entry")
    return 1000 * statistics.median(times)


def _fail(error: Exception) -> None:
    raise error


def main() -> None:
    rows = {f"{each:,} wordings an entry": _phrased(each) for each in (1, 130, 1_000)}
    rows |= {f"{count:,} audiences a question": _for_audiences(count) for count in (1, 100, 10_000)}
    for name, entries in rows.items():
        with closing(store_at(":memory:", index=None, timeout_seconds=60, on_fault=_fail)) as store:
            store.open()
            print(f"{name:28} {_median_ms(store, entries):6.2f} ms", flush=True)


if __name__ == "__main__":
    main()
