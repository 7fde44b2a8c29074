"""`kill -9` at random moments of migrating stores that the releases of formats 1 and 2 wrote.

Those releases are taken from the checkout's history. Each must then refuse the migrated store.
"""

import multiprocessing
import os
import random
import subprocess
import sys
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from benchmarks.faults.rig import cache, expect, near, seconds, site
from krites_core import Krites

ROUNDS = 20
_KILLS_PER_ROUND = 3
_SIZE = 300
_OLD_RELEASES = {1: "bfc9880", 2: "9a27da9"}
_FILL = f"""
import sys
from benchmarks.faults.rig import Approver, cache, near
from krites_core import Curated

faq = [Curated(f"faq{{n}}", f"curated {{n}}") for n in range({_SIZE})]
for judge, variant in ((Approver(lambda case: None), 0), (None, 1)):
    with cache(sys.argv[1], curated=faq, judge=judge) as krites:
        for n in range({_SIZE}):
            for _ in range(2):  # A near miss may be queued only when it is asked again.
                krites.lookup(near(f"faq{{n}}", 0.7, variant))
            krites.update(f"q{{n}}", f"generated {{n}}")
        assert krites.drain(600)
        held = krites.stats()
print(held.curated_entries, held.verdicts, held.queue_depth, held.dynamic_entries)
"""


def _check_out(commit: str, folder: Path) -> None:
    folder.mkdir()
    command = ["git", "archive", "--output", str(folder / "old.tar"), commit]
    found = subprocess.run(command, cwd=Path(__file__).parents[2]).returncode == 0
    expect(found, f"commit {commit} in the checkout; run `git fetch --unshallow`")
    subprocess.run(["tar", "-xf", "old.tar"], cwd=folder, check=True)


def _fill(store: str, release: Path) -> str:
    """Returns the old release's last line: how much it holds, or its error."""
    variables = os.environ | {"PYTHONPATH": str(release)}
    command = [sys.executable, "-c", _FILL, store]
    done = subprocess.run(command, cwd=release, env=variables, capture_output=True, text=True)
    return (done.stderr if done.returncode else done.stdout).strip().rpartition("\n")[2]


def _migrate(store: str) -> None:
    Krites.attach(store).close()


def _audit(store: str, written: str) -> None:
    with cache(store) as krites:
        stats = krites.stats()
        held = stats.curated_entries, stats.verdicts, stats.queue_depth, stats.dynamic_entries
        expect(" ".join(map(str, held)) == written, f"{written}, not {held}")
        for n in range(0, _SIZE, 20):
            for question, answer, origin in (
                (near(f"faq{n}", 0.95), f"curated {n}", "curated"),
                (near(f"faq{n}", 0.7), f"curated {n}", "promoted"),
                (near(f"q{n}", 0.95), f"generated {n}", "generated"),
            ):
                hit = krites.lookup(question)
                expect(hit and (hit.answer, hit.origin) == (answer, origin), f"{answer}, not {hit}")
        expect(not (faults := krites.stats().faults), f"no faults, not {faults}")


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    for version, commit in _OLD_RELEASES.items():
        _check_out(commit, folder / commit)
        yield from _kill_and_audit(kind, folder / commit, scale, version)


def _kill_and_audit(kind: str, folder: Path, scale: float, version: int) -> Iterator[str]:
    dice, rounds = random.Random(0), round(ROUNDS * scale)
    endings: Counter[int | None] = Counter()
    with site(kind, folder / "store", "--appendfsync", "always") as at:
        written = _fill(at.store, folder)
        at.save(saved := folder / "saved")
        _migrate(at.store)
        at.put_back(saved)
        whole = seconds(_migrate, at.store)  # The first run also imported what it needs.
        _audit(at.store, written)
        for _ in range(rounds):
            at.put_back(saved)
            for _ in range(_KILLS_PER_ROUND):
                context = multiprocessing.get_context("fork")
                victim = context.Process(target=_migrate, args=(at.store,))
                victim.start()
                time.sleep(dice.uniform(0, whole * 0.4))
                victim.kill()
                victim.join()
                endings[victim.exitcode] += 1
            _audit(at.store, written)
        refusal = _fill(at.store, folder)
        expect("upgrade krites-cache" in refusal, f"the old release to refuse, not {refusal!r}")
        yield refusal
    killed = endings.total() - endings[0]
    yield f"entries, verdicts, cases and answers: {written}"
    yield f"format {version}: {killed} kills lost nothing; a whole run took {whole:.1f} s"
    expect(killed >= rounds and not endings[1], "the victims to be killed, and not to fail")
