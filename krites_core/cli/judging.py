"""The commands that run a judge: teach, judge-check and worker."""

import itertools
import logging
import signal
import threading
import time
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, Event, Krites, KritesError, read_log
from krites_core.cli.common import (
    DEFAULT_STORE,
    AudienceOption,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    QuestionColumn,
    SheetOption,
    StoreOption,
    attach,
    audience_of,
    note,
    plain,
    print_json,
    progress,
    say,
    section,
    store_name,
    table,
)
from krites_core.cli.judges import JudgeOption, load_judge
from krites_core.judging.check import Scorecard, add_up, run_trials
from krites_core.judging.trials import KINDS, make_trials
from krites_core.reporting.figures import dollars, duration
from krites_core.types import Curated, Estimate

_SHOWN_MISTAKES = 10
# More would time out in the queue of a local server.
_AT_ONCE = 4

_POLL_SECONDS = 0.1


def teach(
    log: Annotated[Path, typer.Argument(metavar="LOG", help="Past questions, in any log format.")],
    store: StoreOption = DEFAULT_STORE,
    judge: JudgeOption = "auto",
    max_calls: Annotated[
        int, typer.Option(min=0, metavar="N", help="The budget: at most N judge calls.")
    ] = 1_000,
    tenant: Annotated[str, typer.Option(help="Teach as this tenant.")] = "",
    audience: AudienceOption = None,
    question_column: QuestionColumn = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn from past questions before launch.

    The judge decides the questions that teach most. Each verdict is saved as it comes, so after a
    stop the same command goes on from there.

    Examples:
      krites teach chats.csv
      krites teach chats.jsonl --judge ollama:llama3.2 --max-calls 300
    """
    questions = read_log(log, question_column=question_column, sheet=sheet, encoding=encoding)
    chosen = load_judge(judge)
    with attach(store, embedder) as krites:
        budget = f"at most {max_calls:,} calls to {chosen.id}"
        note(f"Teaching from {len(questions):,} questions, with {budget}.")
        with progress("Teaching") as advance:
            lesson = krites.teach(
                questions,
                max_calls=max_calls,
                tenant=tenant,
                audience=audience_of(audience),
                judge=chosen,
                progress=advance,
            )
    if as_json:
        print_json(lesson)
    else:
        read = f"{lesson.read:,} of {lesson.questions:,} distinct questions"
        say(f"Read {read}; {lesson.known:,} were known already.")
        verdicts = f"{lesson.approved:,} approved, {lesson.rejected:,} rejected"
        say(f"{lesson.judge_calls:,} judge calls: {verdicts}.")
        if lesson.stopped:
            say(f"Stopped early: {lesson.stopped}. Run it again to go on.")
    if lesson.failed:
        raise typer.Exit(1)


def judge_check(
    store: StoreOption = DEFAULT_STORE,
    judge: JudgeOption = "auto",
    calls: Annotated[
        int, typer.Option(min=1, max=100_000, metavar="N", help="The most judge calls to make.")
    ] = 100,
    seed: Annotated[int, typer.Option(metavar="N", help="Another seed gives other cases.")] = 0,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Try a judge on your own FAQ, and show its errors and cost.

    The cases come from the curated entries and from people's verdicts, so their right verdicts are
    known. Nothing is stored, and the calls do not count toward the app's daily limit.

    Examples:
      krites judge-check --judge openai:gpt-4o-mini
      krites judge-check --judge ollama:qwen3:8b --calls 300 --json
    """
    chosen = load_judge(judge)
    with attach(store, embedder) as krites:
        entries = {entry.id: entry for entry in krites.curated() if not entry.draft}

        def nearest(question: str) -> list[tuple[Curated, float]]:
            scored = ((at.curated_id, at.similarity) for at in krites.explain(question).static)
            return [(entries[at], similarity) for at, similarity in scored if at in entries]

        policy = krites.policy
        every = make_trials(
            list(entries.values()),
            krites.verdicts(),
            nearest,
            krites.embedder,
            shortlist=policy.shortlist,
            seed=seed,
        )
        trials = list(itertools.islice(every, calls))
    if not trials:
        raise ConfigError("there are no published entries to make cases from; run `krites import`")
    note(f"Trying {chosen.id} on {len(trials):,} cases, with one call for each.")
    with progress("Judging") as report:
        results = run_trials(chosen, trials, min(policy.judge_concurrency, _AT_ONCE), report)
    found = add_up(chosen.id, results, {})
    if as_json:
        print_json(found)
    else:
        _print_scorecard(found, entries)
    if cause := next((each.reason for each in results if each.lasting), None):
        raise KritesError(f"the check stopped early: {cause}")
    if found.median_seconds is None:
        raise KritesError("the judge gave no verdict")


def _print_scorecard(found: Scorecard, entries: dict[str, Curated]) -> None:
    shares = [
        ("Wrong approvals", found.wrong_approvals, "questions that no candidate answers"),
        ("Wrong entry picked", found.wrong_entries, "questions that a candidate answers"),
        ("Wrong rejections", found.wrong_rejections, "questions that a candidate answers"),
        ("Failures", found.failures, "calls"),
    ]
    rows = [(name, _in_words(share, whole)) for name, share, whole in shares]
    table([*rows, ("Median call", duration(found.median_seconds)), ("Cost", _cost(found))])
    say()
    say("A wrong approval or entry misleads a customer. A wrong rejection only loses a hit.")
    say("Each range is a 95% interval; more --calls narrow it.")
    if "own question" in found.kinds:
        say("An entry with no phrasings is asked word for word, which is easier than real traffic.")
    section(
        "By kind of case",
        [
            (KINDS[kind], ", ".join(f"{name}: {count:,}" for name, count in sorted(counts.items())))
            for kind, counts in found.kinds.items()
        ],
    )
    section("No verdict", [(f"{count:,}", cause) for cause, count in found.no_verdict.items()])
    if found.mistakes:
        say()
        say("Mistakes, unless two of your entries overlap (--json lists all)", bold=True)
    names = {at: plain(entry.question, 80) for at, entry in entries.items()}
    for each in sorted(found.mistakes, key=lambda each: each.picked is None)[:_SHOWN_MISTAKES]:
        say(f"  {plain(each.question, 90)}")
        parts = [("system prompt", plain(each.instructions, 80))] if each.instructions else []
        for label, at in (("picked", each.picked), ("expected", each.expected)):
            parts.append((label, names.get(at, at) if at else "none"))
        table([*parts, ("reason", plain(each.reason, 80))], indent=4)


def _in_words(estimate: Estimate | None, whole: str) -> str:
    if estimate is None:
        return "not measured"
    return (
        f"{round(estimate.share * estimate.checked):,} of {estimate.checked:,} {whole}:"
        f" {estimate.share:.0%} ({estimate.low:.0%} to {estimate.high:.0%})"
    )


def _cost(found: Scorecard) -> str:
    if not found.input_tokens:
        return "unknown: the judge reports no tokens"
    tokens = f"{found.input_tokens:,} tokens in, {found.output_tokens:,} out"
    if found.dollars is None:
        return f"{tokens}; the model has no known price"
    per_thousand = dollars(found.dollars * 1_000 / found.calls)
    return f"{dollars(found.dollars)}, or {per_thousand} for 1,000 calls ({tokens})"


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
