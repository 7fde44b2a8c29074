"""`krites worker`."""

import logging
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import Annotated

import typer

from krites_core import Event, Krites, KritesError
from krites_core.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    StoreOption,
    note,
    print_json,
    say,
    store_name,
)
from krites_core.cli.judges import JudgeOption, load_judge

_POLL_SECONDS = 0.1


def worker(
    store: StoreOption = DEFAULT_STORE,
    judge: JudgeOption = "auto",
    once: Annotated[
        bool, typer.Option("--once", help="Judge the cases that are due, then exit.")
    ] = False,
    grace_seconds: Annotated[
        float,
        typer.Option(
            min=0, max=3_600, metavar="SECONDS", help="How long a shutdown waits for the judge."
        ),
    ] = 8,
    as_json: JsonOption = False,
) -> None:
    """Judge waiting cases in a process of its own.

    Any number of workers share one queue and the app's limits on judge calls. SIGTERM or Ctrl-C
    stops one cleanly. It exits with 1 if --once leaves cases due, or if judging pauses before
    its first verdict, as with a wrong key. After a later pause it resumes by itself.

    Examples:
      krites worker --store redis://localhost:6379
      krites worker --once --judge myapp.cache:judge
    """
    logging.basicConfig(format="%(asctime)s %(levelname)s %(message)s")
    chosen = load_judge(judge)
    tally, lock = Counter(approved=0, rejected=0, faults=0), threading.Lock()

    def count(event: Event) -> None:
        with lock:
            if event.kind == "verdict":
                tally["approved" if event.curated_id else "rejected"] += 1
            tally["faults"] += event.kind == "fault"

    with (
        _signals() as received,
        ThreadPoolExecutor(1) as pool,
        Krites.attach(store, judge=chosen, on_event=count) as krites,
    ):
        limit = krites.policy.judge_calls_per_day
        daily = "no daily limit" if limit is None else f"a daily limit of {limit:,} calls"
        note(f"Judging {store_name(store)} with {chosen.id}, and {daily}.")
        drained = pool.submit(krites.drain, wait_for_retries=False) if once else None

        def refused() -> bool:
            return not (krites.judging or tally["approved"] or tally["rejected"])

        while not (received or (drained.done() if drained else refused())):
            time.sleep(_POLL_SECONDS)
        never_judged = refused()
        if received:
            note(f"Stopping. Calls under way have {grace_seconds:g} s to finish.")
        krites.close(grace_seconds=grace_seconds)
    if as_json:
        print_json(tally)
    else:
        say(", ".join(f"{name}: {count:,}" for name, count in tally.items()))
    if never_judged:
        raise KritesError("the judge cannot be used, as logged above; its cases stay in the queue")
    if drained and not received and not drained.result():
        raise KritesError("cases are left: the judge is failing, or the daily limit is spent")


@contextmanager
def _signals() -> Iterator[list[int]]:
    """Collects the first SIGTERM or SIGINT. A second one ends the process at once.

    A list, because a handler that sets an `Event` can deadlock with the code it interrupts.
    """
    received: list[int] = []

    def handle(number: int, frame: object) -> None:
        received.append(number)
        for each in earlier:
            signal.signal(each, signal.SIG_DFL)

    earlier = {number: signal.getsignal(number) for number in (signal.SIGTERM, signal.SIGINT)}
    try:
        for number in earlier:
            signal.signal(number, handle)
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)
