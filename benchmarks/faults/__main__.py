"""Puts the stores under faults and load, and exits with 1 if a guarantee does not hold.

    python -m benchmarks.faults [ROW ...]

A row is a name or name:store, such as churn or churn:redis. It needs redis-server 8 on PATH and the
development environment, and uses only loopback and a temporary folder.
"""

import argparse
import importlib
import multiprocessing
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.faults.rig import RowFailedError
from tests.redis_server import NO_SERVER, have_server

_BOTH = ("sqlite", "redis")
ROWS = {
    "kills": _BOTH,
    "crowd": _BOTH,
    "outages": ("redis",),
    "damage": _BOTH,
    "backlog": _BOTH,
    "churn": _BOTH,
    "bulk": ("redis",),
    "sizing": _BOTH,
    "cluster": ("redis",),
}


def _run(name: str, kind: str) -> None:
    with tempfile.TemporaryDirectory() as folder:
        try:
            for line in importlib.import_module(f"{__package__}.{name}").run(kind, Path(folder)):
                print(f"  {line}", flush=True)
        except RowFailedError as error:
            sys.exit(f"  {error}")


def _passes(name: str, kind: str) -> bool:
    """In a process of its own, so that a row's memory and limits are its alone."""
    print(f"{name}:{kind}", flush=True)
    start = time.monotonic()
    process = multiprocessing.get_context("fork").Process(target=_run, args=(name, kind))
    process.start()
    process.join()
    print(f"  {'FAILED' if process.exitcode else 'passed'} in {time.monotonic() - start:.0f} s")
    return not process.exitcode


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("rows", nargs="*", metavar="ROW", help=", ".join(ROWS))
    wanted = set(parser.parse_args().rows or ROWS)
    known = {f"{name}:{kind}": (name, kind) for name in ROWS for kind in ROWS[name]}
    if unknown := wanted - {*ROWS, *known}:
        parser.error(f"no row {', '.join(sorted(unknown))}; choose from {', '.join(known)}")
    chosen = [row for label, row in known.items() if wanted & {label, row[0]}]
    if any(kind == "redis" for _, kind in chosen) and not have_server():
        parser.error(NO_SERVER)
    failures = sum(not _passes(*row) for row in chosen)
    sys.exit(bool(failures))


if __name__ == "__main__":
    main()
