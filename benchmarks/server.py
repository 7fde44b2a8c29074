"""Times `krites serve`: what HTTP adds to a lookup, 64 clients at once, and the console's pages.

    python -m benchmarks.server [api | pages] [--entries N] [--verdicts N] [--store ADDRESS]

The server is a process of its own, on SQLite, with no judge. The API is timed with the default
embedder and examples/faq.csv. The pages are timed on generated text, with a stand-in embedder of
the same width, so that the store fills quickly. With --store they are then timed on a copy there.
CPU time is the server process's, background work included, and needs Linux. It exits with 1 if a
target is missed.
"""

import argparse
import functools
import json
import os
import random
import re
import secrets
import statistics
import subprocess
import sys
import tempfile
import time
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from http.client import HTTPConnection
from pathlib import Path

import numpy as np

from krites_core import Check, Curated, Krites, Request, read_faq
from krites_core.learning.forecast import Forecast
from krites_core.storage.contract import Record, lots
from krites_core.storage.layout import verdict_record
from krites_core.storage.records import Asked, StoredVerdict, answer_mark
from krites_core.storage.store import store_at
from krites_core.text import digest
from krites_core.types import Vector

FAQ = Path(__file__).parents[1] / "examples" / "faq.csv"
ADDED_MS, PAGE_MS, CLIENTS = 2, 300, 64

_GAPS, _CHECKS = 10_000, 100
_TOKEN = secrets.token_hex(24)
_HEADERS = {"Authorization": f"Bearer {_TOKEN}", "Content-Type": "application/json"}
_WORDS = ["".join(random.Random(at).choices("abcdefghilmnoprstu", k=7)) for at in range(5_000)]


class WordEmbedder:
    """The sum of a fixed random direction for each word."""

    id = "benchmark-words"

    def __init__(self) -> None:
        self._directions = np.random.default_rng(0).standard_normal((20_000, 384), np.float32)

    def embed(self, texts: Sequence[str]) -> Vector:
        rows = [[zlib.crc32(word.encode()) % 20_000 for word in text.split()] for text in texts]
        sums: Vector = np.array([self._directions[row].sum(axis=0) for row in rows])
        sums /= np.linalg.norm(sums, axis=1, keepdims=True)
        return sums


class Client:
    """One connection, kept alive. Any status but 200 raises."""

    def __init__(self, port: int) -> None:
        self._connection = HTTPConnection("127.0.0.1", port, timeout=120)
        self.last_path = ""

    def send(self, path: str, body: bytes | None = None, *, form: bool = False) -> bytes:
        kind = {"Content-Type": "application/x-www-form-urlencoded"} if form else {}
        self._connection.request("POST" if body else "GET", path, body, _HEADERS | kind)
        reply, self.last_path = self._connection.getresponse(), path
        if reply.status == 303:
            reply.read()
            return self.send(reply.headers["Location"])
        if reply.status != 200:
            raise RuntimeError(f"{path} gave {reply.status}")
        return reply.read()

    def lookup(self, question: str) -> str | None:
        hit = json.loads(self.send("/v1/lookup", json.dumps({"question": question}).encode()))[
            "hit"
        ]
        return hit and str(hit["answer"])


@contextmanager
def server(store: Path | str, *options: str) -> Iterator[tuple[int, int]]:
    """Gives its port and its process id."""
    command = [sys.executable, "-m", "krites_core", "serve", "--store", str(store), "--port", "0"]
    variables = os.environ | {"KRITES_ADMIN_TOKEN": _TOKEN}
    with (
        tempfile.TemporaryFile("w+") as log,
        subprocess.Popen(
            [*command, *options], env=variables, stdout=subprocess.PIPE, stderr=log
        ) as process,
    ):
        try:
            assert process.stdout
            yield int(process.stdout.readline().rpartition(b":")[2]), process.pid
        finally:
            process.terminate()
            process.wait()
            log.seek(0)
            sys.stderr.writelines(line for line in log if " INFO " not in line)


def milliseconds(work: Callable[..., object], *arguments: object) -> float:
    started = time.perf_counter()
    work(*arguments)
    return (time.perf_counter() - started) * 1_000


def cpu_milliseconds(pid: int) -> float:
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) * 1_000 / os.sysconf("SC_CLK_TCK")


def added_time(folder: Path) -> bool:
    """The same questions in this process and over HTTP, in turn, each side on its own store."""
    faq = read_faq(FAQ).entries
    kinds = {
        "exact question": [faq[at % len(faq)].question for at in range(1_000)],
        "new question": [f"{faq[at % len(faq)].question} Order {at}" for at in range(500)],
    }
    Krites(folder / "served", curated=faq, judge=None).close()
    met = True
    print("| lookup | in process, ms | over HTTP, ms | added, ms |\n|---|---|---|---|")
    with (
        Krites(folder / "own", curated=faq, judge=None) as own,
        server(folder / "served") as (port, _),
    ):
        client = Client(port)
        for kind, questions in kinds.items():
            direct: list[float] = []
            remote: list[float] = []
            for start in range(0, len(questions), 50):
                for times, lookup in ((direct, own.lookup), (remote, client.lookup)):
                    times += [milliseconds(lookup, each) for each in questions[start : start + 50]]
                    # The embedder's threads spin for a moment, and would slow the other side.
                    time.sleep(0.1)
            here, there = statistics.median(direct), statistics.median(remote)
            print(f"| {kind} | {here:.2f} | {there:.2f} | {there - here:.2f} |")
            met &= there - here <= ADDED_MS
    return met


def crowd(folder: Path) -> bool:
    """Each client asks in turn an entry's own question, whose answer is checked, and a new one."""
    faq = read_faq(FAQ).entries

    def ask(port: int, name: str) -> tuple[list[float], int]:
        client, times, wrong = Client(port), [], 0
        for at, entry in enumerate(faq):
            started = time.perf_counter()
            wrong += client.lookup(entry.question) != entry.answer
            times.append((time.perf_counter() - started) * 1_000)
            times.append(milliseconds(client.lookup, f"{entry.question} Order {name}{at}"))
        return times, wrong

    met = True
    print(f"\n| {CLIENTS} clients | lookups a second | median, ms | p99, ms | wrong | faults |")
    print("|---|---|---|---|---|---|")
    for workers in (1, 2):
        Krites(store := folder / f"crowd-{workers}", curated=faq, judge=None).close()
        with server(store, "--workers", str(workers)) as (port, _):
            # Long enough for the last worker to have loaded its embedder.
            time.sleep(3)
            started = time.perf_counter()
            with ThreadPoolExecutor(CLIENTS) as pool:
                names = [f"{workers}{number:02}" for number in range(CLIENTS)]
                results = list(pool.map(functools.partial(ask, port), names))
            seconds = time.perf_counter() - started
            # A lookup that times out is a miss, and shows only in the workers' saved counters.
            time.sleep(2)
            faults = sum(json.loads(Client(port).send("/v1/stats"))["faults"].values())
        times = [each for found, _ in results for each in found]
        wrong = sum(count for _, count in results)
        median, p99 = np.percentile(times, [50, 99])
        rate = len(times) / seconds
        print(
            f"| --workers {workers} | {rate:,.0f} | {median:.0f} | {p99:.0f} | {wrong} | {faults} |"
        )
        met &= not (wrong or faults)
    return met


def fill(store: Path | str, entries: int, verdicts: int) -> list[Curated]:
    """Entries, a judge's verdicts, a count for every entry, served history, cases and gaps."""
    pick, embedder = random.Random(0), WordEmbedder()

    def words(count: int) -> str:
        return " ".join(pick.choices(_WORDS, k=count))

    faq = [Curated(words(8), words(40), f"entry-{at}") for at in range(entries)]
    with Krites(store, curated=faq, judge=None, embedder=embedder, timeout_seconds=60) as krites:
        for _ in range(2_000):
            krites.lookup(faq[0].question)
        for entry in faq[:500]:
            request = Request(" ".join([*entry.question.split()[:5], words(3)]))
            if krites.begin(request) is None:
                krites.finish(request, words(40))
        for _ in range(_GAPS - 500):
            krites.lookup(words(8))
    # Written to the store itself, since judging each one would first search every entry.
    with closing(store_at(store, index=None, timeout_seconds=60, on_fault=print)) as record:
        record.open()
        record.add_counts({(0, f"used:{entry.id}"): pick.randint(1, 99) for entry in faq})

        def decided(at: int) -> Record:
            entry = faq[at % entries]
            question = f"{entry.question} {words(3)}"
            asked = Asked(digest(question), "", question, vector=embedder.embed([question])[0])
            match, marks = entry.id if at % 3 else None, {entry.id: answer_mark(entry)}
            forecast = Forecast(entry.id, pick.random(), origin="learned").encode()
            given = asked, match, marks, "stand-in", "A reason.", time.time()
            return verdict_record([StoredVerdict(*given, forecast=forecast)])

        for lot in lots(map(decided, range(verdicts))):
            record.backend.commit(lot, patient=True)
    return faq


def pages(name: str, store: Path | str, faq: Sequence[Curated], verdicts: int) -> bool:
    entries = len(faq)
    paths = {
        "Overview": "/",
        "Review": "/review",
        "Decided, first page": "/review/verdicts",
        "Decided, last page": f"/review/verdicts?offset={max(verdicts - 20, 0)}",
        "Decided, search": f"/review/verdicts?q={_WORDS[7]}",
        "Gaps": "/gaps",
        "Gaps, search": f"/gaps?q={_WORDS[7]}",
        "Admin": "/admin",
        "Answers, first page": "/answers",
        "Answers, last page": f"/answers?offset={max(entries - 25, 0)}",
        "Answers, search": f"/answers?q={_WORDS[7]}",
        "One answer": "/answers/edit?id=entry-0",
        "Its questions": "/answers/questions?id=entry-0",
        "Its versions": "/answers/versions?id=entry-0",
    }
    print(f"\n{name}: {entries:,} entries, {verdicts:,} verdicts, {_GAPS:,} gaps\n")
    print("| page, in ms | first | its CPU | median of 9 | their CPU |\n|---|---|---|---|---|")
    with server(store, "--embedder", "benchmarks.server:WordEmbedder") as (port, pid):
        client, medians = Client(port), []

        def timed(
            name: str, work: Callable[[], object], before: Callable[[], object] = int
        ) -> None:
            runs = []
            for _ in range(10):
                before()
                used = cpu_milliseconds(pid)
                runs.append((milliseconds(work), cpu_milliseconds(pid) - used))
            wall, cpu = np.median(runs[1:], axis=0)
            medians.append(wall)
            cells = " | ".join(f"{each:,.0f}" for each in (*runs[0], wall, cpu))
            print(f"| {name} | {cells} |", flush=True)

        def post(path: str, form: str = "form_token=") -> None:
            client.send(path, form.encode(), form=True)

        buttons: list[str] = []

        def open_a_case() -> None:
            button = re.search(r'formaction="(.+?)"', client.send("/review").decode())
            assert button
            buttons.append(button[1].replace("&amp;", "&"))

        def decide() -> None:
            open_a_case()
            post(buttons[-1])

        def save() -> None:
            number = json.loads(client.send("/v1/curated/entry-1"))["number"]
            form = f"question={faq[1].question}&answer=Version+{number}&base={number}"
            post("/answers/edit?id=entry-1", form)

        # After a start the learner reads every verdict, and that is no page's work.
        for _ in range(40):
            used = cpu_milliseconds(pid)
            time.sleep(5)
            if cpu_milliseconds(pid) - used < 200:
                break
        for page, path in paths.items():
            timed(page, functools.partial(client.send, path))
        timed("Try it", lambda: post("/try", f"question={faq[2].question} {random.choice(_WORDS)}"))
        timed("A verdict, and the next question", lambda: post(buttons[-1]), open_a_case)
        timed("Overview, after a verdict", lambda: client.send("/"), decide)
        timed("Saving an answer, and its page", save)
        with Krites.attach(store, embedder=WordEmbedder()) as krites:
            krites.keep_checks(Check(f"{at.question} now", at.id) for at in faq[:_CHECKS])
        timed(f"Checks, {_CHECKS} of them", lambda: client.send("/checks"))
        used = cpu_milliseconds(pid)
        previewing = milliseconds(save) / 1e3, (cpu_milliseconds(pid) - used) / 1e3
        timed(
            "Undo, and the question", lambda: post(buttons[-1].replace("/decide", "/undo")), decide
        )
    print(
        "\nA save that previews those checks took {:.1f} s, and {:.1f} s of CPU.".format(
            *previewing
        )
    )
    return bool(max(medians) <= PAGE_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=["api", "pages"])
    parser.add_argument("--entries", type=int, default=10_000)
    parser.add_argument("--verdicts", type=int, default=100_000)
    parser.add_argument(
        "--store", metavar="ADDRESS", help="an empty store to time the pages on too"
    )
    given, met = parser.parse_args(), True
    with tempfile.TemporaryDirectory() as name:
        if given.part != "pages":
            met &= added_time(Path(name)) & crowd(Path(name))
        if given.part != "api":
            faq = fill(store := Path(name, "large"), given.entries, given.verdicts)
            if given.store:
                with Krites.attach(store, embedder=WordEmbedder()) as krites:
                    krites.copy_to(given.store)
            met &= pages("SQLite", store, faq, given.verdicts)
            if given.store:
                met &= pages(given.store.partition(":")[0], given.store, faq, given.verdicts)
    print("\nEvery target is met." if met else "\nA target is missed.")
    sys.exit(not met)


if __name__ == "__main__":
    main()
