"""Puts the stores under faults and load, and exits with 1 if a guarantee does not hold.

    python -m benchmarks.faults [--scale SHARE] [ROW ...]

A row is a name or name:store, such as churn or churn:redis. It needs PostgreSQL, Redis 8 and the
development environment, and uses only loopback and temporary folders.
"""

import argparse
import importlib
import multiprocessing
import os
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.faults.rig import RowFailedError
from tests.postgres_server import program
from tests.redis_server import NO_SERVER, have_server

_ALL = ("sqlite", "postgres", "redis")
ROWS = {
    "kills": _ALL,
    "migration": ("sqlite", "redis"),
    "crowd": _ALL,
    "writers": _ALL,
    "starved": _ALL,
    "tenants": _ALL,
    "forks": _ALL,
    "outages": ("postgres", "redis"),
    "damage": _ALL,
    "boots": ("sqlite", "redis"),
    "losses": _ALL,
    "serve": _ALL,
    "text": ("sqlite",),
    "phrasings": ("sqlite",),
    "backlog": _ALL,
    "churn": _ALL,
    "bulk": _ALL,
    "sizing": _ALL,
    "memory": _ALL,
}


def _run(name: str, kind: str, scale: float) -> None:
    try:
        with tempfile.TemporaryDirectory() as folder:
            row = importlib.import_module(f"{__package__}.{name}")
            for line in row.run(kind, Path(folder), scale):
                print(f"  {line}", flush=True)
    except RowFailedError as error:
        sys.exit(f"  {error}")


def _cpu_seconds() -> float:
    times = os.times()
    return times.children_user + times.children_system


def _passes(name: str, kind: str, scale: float) -> bool:
    """In a process of its own, so that a row's memory and limits are its alone."""
    print(f"{name}:{kind}", flush=True)
    start, cpu = time.monotonic(), _cpu_seconds()
    arguments = name, kind, scale
    process = multiprocessing.get_context("fork").Process(target=_run, args=arguments)
    process.start()
    process.join()
    taken = f"{time.monotonic() - start:.0f} s ({_cpu_seconds() - cpu:.0f} CPU s)"
    print(f"  {'FAILED' if process.exitcode else 'passed'} in {taken}", flush=True)
    return not process.exitcode


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    parser.add_argument(
        "--scale", type=float, default=1.0, metavar="SHARE", help="shrinks the long rows: 0.1 to 1"
    )
    arguments = parser.parse_args()
    if not 0.1 <= arguments.scale <= 1:
        parser.error(f"--scale {arguments.scale} is out of range; use 0.1 to 1")
    wanted = set(arguments.rows or ROWS)
    known = {f"{name}:{kind}": (name, kind) for name in ROWS for kind in ROWS[name]}
    if unknown := wanted - {*ROWS, *known}:
        parser.error(f"no row {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    chosen = [row for label, row in known.items() if wanted & {label, row[0]}]
    if any(kind == "redis" for _, kind in chosen) and not have_server():
        parser.error(NO_SERVER)
    if any(kind == "postgres" for _, kind in chosen) and not program("initdb"):
        parser.error("needs PostgreSQL's initdb and postgres")
    failed = [":".join(row) for row in chosen if not _passes(*row, arguments.scale)]
    print(f"{len(chosen) - len(failed)} of {len(chosen)} passed")
    sys.exit(f"failed: {' '.join(failed)}" if failed else 0)


if __name__ == "__main__":
    main()
