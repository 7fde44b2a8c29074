"""What a process holds with a full dynamic tier, the default embedder included."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import HashEmbedder, expect, site
from benchmarks.faults.tables import Result
from krites_core import Krites
from krites_core.storage.contract import lots
from krites_core.storage.layout import entry_record
from krites_core.text import digest

ENTRIES = 100_000
_LIMIT_MEGABYTES = 350
_QUESTION = "Where is the nearest shop?"


def _fill(store: str) -> None:
    """One real entry, and copies of it with random vectors, written straight into the backend."""
    with Krites(store, judge=None, timeout_seconds=60) as krites:
        krites.update(_QUESTION, "word " * 200, tenant="north")
        records = krites._runtime.store
        [real] = records.all_entries(0)
    for keys in lots(digest(str(number)) for number in range(ENTRIES - 1)):
        pairs = zip(keys, HashEmbedder(384).embed(keys), strict=True)
        asked = (replace(real.asked, key=key, vector=vector) for key, vector in pairs)
        lot = [entry_record(replace(real, asked=each)) for each in asked]
        records.backend.commit(lot, durable=False, patient=True)


def _start(store: str) -> tuple[float, float]:
    start = time.process_time()
    with Krites(store, judge=None, timeout_seconds=60) as krites:
        taken = time.process_time() - start
        expect(krites.lookup(_QUESTION.lower(), tenant="north"), "a match by meaning")
        expect(krites.sizes().dynamic == ENTRIES, "every entry to be there")
        # `ru_maxrss` would include what the parent held before this process began.
        peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
    return int(peak) * 1024 / 1e6, taken


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    fresh = multiprocessing.get_context("spawn")
    with site(kind, folder) as at, ProcessPoolExecutor(1, fresh, max_tasks_per_child=1) as pool:
        pool.submit(_fill, at.store).result()
        megabytes, taken = pool.submit(_start, at.store).result()
    yield Result(
        f"{megabytes:.0f} MB; {taken:.0f} CPU s", f"a process, and its start, at {ENTRIES:,}"
    )
    expect(megabytes < _LIMIT_MEGABYTES, f"less than {_LIMIT_MEGABYTES} MB")
