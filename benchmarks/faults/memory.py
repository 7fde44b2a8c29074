"""What a process holds with a full dynamic tier, the default embedder included."""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from benchmarks.faults.rig import HashEmbedder, expect, site
from krites_core import Krites
from krites_core.storage.contract import lots
from krites_core.storage.layout import entry_record
from krites_core.text import digest

ENTRIES = 100_000
_LIMIT_MEGABYTES = 350
_QUESTION = "Where is the nearest shop?"
# A program of its own, as this one has imported pytest and every backend's client. It reads its
# peak from /proc, since `ru_maxrss` would include what this process held before it began.
_APP = f"""
import sys, time
from pathlib import Path
from krites_core import Krites

start = time.process_time()
with Krites(sys.argv[1], judge=None, timeout_seconds=60) as krites:
    taken = time.process_time() - start
    assert krites.lookup({_QUESTION.lower()!r}, tenant="north"), "no match by meaning"
    assert krites.sizes().dynamic == {ENTRIES}, "entries are missing"
    peak = Path("/proc/self/status").read_text().partition("VmHWM:")[2].split()[0]
print(int(peak) * 1024 / 1e6, taken)
"""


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


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    with site(kind, folder) as at:
        _fill(at.store)
        printed = subprocess.check_output([sys.executable, "-c", _APP, at.store], text=True)
    megabytes, taken = map(float, printed.split())
    yield f"a process, and its start, at {ENTRIES:,}: {megabytes:.0f} MB; {taken:.0f} CPU s"
    expect(megabytes < _LIMIT_MEGABYTES, f"less than {_LIMIT_MEGABYTES} MB")
