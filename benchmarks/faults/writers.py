"""Eight processes miss and store answers as fast as they can, while an entry is edited."""

import multiprocessing
import time
from collections.abc import Iterator
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from benchmarks.faults.rig import BARE_FAQ, cache, expect, site
from krites_core import Curated

PROCESSES = 8
_SECONDS = 10
_FORK = multiprocessing.get_context("fork")
_start, _edits = _FORK.Barrier(PROCESSES + 1), _FORK.Value("i", 0)


def _edited(number: int) -> list[Curated]:
    return [Curated("edited", str(number))]


def _write(store: str, process: int) -> tuple[int, float]:
    """How many answers it stored, and the CPU time that took."""
    with cache(store) as krites:
        _start.wait(120)
        end, cpu, done, seen = time.monotonic() + _SECONDS, time.process_time(), 0, 0
        while time.monotonic() < end:
            if seen < _edits.value:
                seen = _edits.value
                hit = krites.lookup("edited")
                expect(hit and int(hit.answer) >= seen, "an edit to be served at the next lookup")
            krites.lookup(question := f"q{process}-{done}")
            krites.update(question, "word " * 200)
            done += 1
        return done, time.process_time() - cpu


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    with (
        site(kind, folder) as at,
        cache(at.store, curated=[*BARE_FAQ, *_edited(0)]) as krites,
        ProcessPoolExecutor(PROCESSES, _FORK) as pool,
    ):
        writers = [pool.submit(_write, at.store, number) for number in range(PROCESSES)]
        _start.wait(120)
        for number in range(1, 4):
            time.sleep(_SECONDS / 4)
            krites.curate(_edited(number))
            _edits.value = number
        done, cpu = map(sum, zip(*(writer.result() for writer in writers), strict=True))
        stats = krites.stats()
    yield f"{stats.dynamic_entries:,} of {done:,} answers kept"
    yield f"{done / _SECONDS:.0f} a second, at {cpu / done * 1e3:.1f} CPU ms each in the apps"
    expect(not stats.faults, f"no faults, not {stats.faults}")
    # An answer that was under way during an edit is not stored.
    expect(stats.dynamic_entries >= done - 3 * PROCESSES, "the answers to be stored")
