"""`kill -9` at random moments of migrating a store that the last release of format 1 wrote.

That release is taken from the checkout's history.
"""

import multiprocessing
import os
import random
import shutil
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.faults.rig import Site, cache, expect, near, seconds, site
from benchmarks.faults.tables import Result
from krites_core import Krites

ROUNDS = 20
_KILLS_PER_ROUND = 3
_SIZE = 1_000
_OLD_RELEASE = "bfc9880"
_FILL = f"""
import sys
from benchmarks.faults.rig import Approver, cache, near
from krites_core import Curated

faq = [Curated(f"faq{{n}}", f"curated {{n}}") for n in range({_SIZE})]
for judge, variant in ((Approver(lambda case: None), 0), (None, 1)):
    with cache(sys.argv[1], curated=faq, judge=judge) as krites:
        for n in range({_SIZE}):
            krites.lookup(near(f"faq{{n}}", 0.7, variant))
            krites.update(f"q{{n}}", f"generated {{n}}")
        assert krites.drain(600)
"""


def _write_format_1(store: str, folder: Path) -> None:
    command = ["git", "archive", "--output", str(folder / "old.tar"), _OLD_RELEASE]
    found = subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 0
    expect(found, f"commit {_OLD_RELEASE} in the checkout; run `git fetch --unshallow`")
    subprocess.run(["tar", "-xf", "old.tar"], cwd=folder, check=True)
    variables = os.environ | {"PYTHONPATH": str(folder)}
    subprocess.run([sys.executable, "-c", _FILL, store], cwd=folder, env=variables, check=True)


def _put_back(at: Site, saved: Path) -> None:
    if at.server:
        at.server.kill()
    shutil.rmtree(at.folder)
    shutil.copytree(saved, at.folder)
    if at.server:
        at.server.start()


def _migrate(store: str) -> None:
    Krites.attach(store).close()


def _audit(store: str) -> None:
    with cache(store) as krites:
        stats = krites.stats()
        held = stats.curated_entries, stats.verdicts, stats.queue_depth, stats.dynamic_entries
        expect(held == (_SIZE, _SIZE, _SIZE, 2 * _SIZE), f"every record, not {held}")
        for n in range(0, _SIZE, 20):
            for question, answer, origin in (
                (near(f"faq{n}", 0.95), f"curated {n}", "curated"),
                (near(f"faq{n}", 0.7), f"curated {n}", "promoted"),
                (near(f"q{n}", 0.95), f"generated {n}", "generated"),
            ):
                hit = krites.lookup(question)
                expect(hit and (hit.answer, hit.origin) == (answer, origin), f"{answer}, not {hit}")
        expect(not (faults := krites.stats().faults), f"no faults, not {faults}")


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    dice, rounds = random.Random(0), round(ROUNDS * scale)
    endings: Counter[int | None] = Counter()
    with site(kind, folder / "store", "--appendfsync", "always") as at:
        _write_format_1(at.store, folder)
        saved = shutil.copytree(at.folder, folder / "saved")
        whole = seconds(_migrate, at.store)
        _audit(at.store)
        for _ in range(rounds):
            _put_back(at, saved)
            for _ in range(_KILLS_PER_ROUND):
                context = multiprocessing.get_context("fork")
                victim = context.Process(target=_migrate, args=(at.store,))
                victim.start()
                time.sleep(dice.uniform(0, whole * 0.6))
                victim.kill()
                victim.join()
                endings[victim.exitcode] += 1
            _audit(at.store)
    killed = endings.total() - endings[0]
    yield f"{_SIZE:,} each of entries, verdicts, pointers, answers and cases in {whole:.1f} s"
    yield Result(f"{killed} kills lost nothing; a whole migration took {whole:.1f} s")
    expect(killed >= rounds and not endings[1], "the victims to be killed, and not to fail")
