"""The store tests that run on a three-node cluster, the contract suite among them."""

import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from benchmarks.faults.rig import expect
from benchmarks.faults.tables import Result

_TESTS = Path(__file__).parents[2] / "tests" / "stores"


def run(kind: str, folder: Path, scale: float) -> Iterator[str | Result]:
    command = [sys.executable, "-m", "pytest", "-q", "-k", "cluster", str(_TESTS)]
    result = subprocess.run(command, capture_output=True, text=True)
    summary = result.stdout.splitlines()[-1]
    yield Result(summary.partition(",")[0])
    expect(not result.returncode and "skipped" not in summary, f"them to pass:\n{result.stdout}")
