"""`krites replay` and `krites calibrate`."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, replace
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, Curated, Policy
from krites_core.cli import common
from krites_core.cli.common import (
    EmbedderOption,
    EncodingOption,
    JsonOption,
    QuestionColumn,
    SheetOption,
    column_option,
    note,
    print_json,
    say,
    table,
)
from krites_core.cli.judges import JUDGE_NAMES, load_judge
from krites_core.curation.catalog import Progress
from krites_core.curation.faq import read_faq
from krites_core.curation.logs import LoggedQuestion, read_log
from krites_core.reporting.evaluation import calibration
from krites_core.reporting.evaluation import replay as replaying
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.plot import check_plot_path
from krites_core.reporting.evaluation.plot import plot as draw
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.reporting.evaluation.workload import Workload, by_protocol, with_curated
from krites_core.search.embedders import as_embedder

LogArgument = Annotated[Path, typer.Argument(help="Questions in CSV, JSON Lines or Parquet.")]
CuratedOption = Annotated[
    Path | None, typer.Option(metavar="FILE", help="A file of curated entries.")
]
StoreOption = Annotated[
    str | None,
    typer.Option(
        "--store",
        metavar="STORE",
        help="Take the curated entries, embedder and policy of this store. It is only read.",
    ),
]
ClassColumn = Annotated[str | None, column_option(help="The classes' column, or '' for none.")]
SeedOption = Annotated[int, typer.Option(help="Shuffles the log, if it has to give the entries.")]
JudgeOption = Annotated[
    str | None, typer.Option(metavar="NAME", help=f"In place of the classes: {JUDGE_NAMES}.")
]

_PAPER_THRESHOLD = 0.9
_MAX_ERROR = 0.02
_COLUMNS = {
    "hits": "hits",
    "curated": "curated",
    "recall": "recall",
    "wrong": "wrong",
    "learned": "learned",
    "learned_wrong": "wrong of learned",
}


def replay(
    log: LogArgument,
    curated: CuratedOption = None,
    store: StoreOption = None,
    embedder: EmbedderOption = None,
    question_column: QuestionColumn = None,
    class_column: ClassColumn = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    seed: SeedOption = 0,
    judge: JudgeOption = None,
    judge_error: Annotated[
        float, typer.Option(min=0, max=1, help="The share of calls in which the oracle errs.")
    ] = 0,
    policy: Annotated[
        list[str] | None,
        typer.Option(metavar="NAME", help="plain, paper, default or learned; all, unless given."),
    ] = None,
    threshold: Annotated[float, typer.Option(help="For plain and paper.")] = _PAPER_THRESHOLD,
    max_error: Annotated[
        float | None, typer.Option(help="For learned, which is default with this limit on errors.")
    ] = None,
    limit: Annotated[int | None, typer.Option(min=1, help="Replay only so many requests.")] = None,
    plot: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Draw the runs, as PNG, SVG or PDF.")
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Run a log through a cache in memory under several policies, and compare them.

    Without --curated or --store, the log's first fifth gives the entries. If the log has classes,
    they stand in for the judge. A real judge is called up to once a request for each policy.

    Examples:
      krites replay questions.csv --plot replay.png
      krites replay traffic.jsonl --store .krites --judge claude --policy default --limit 500
    """
    if plot:
        check_plot_path(plot)
    rows = read_log(
        log,
        question_column=question_column,
        class_column=class_column,
        sheet=sheet,
        encoding=encoding,
    )
    workload, vectors, base = _prepare(rows, curated, store, embedder, seed, limit)
    if max_error is None:
        max_error = base.max_error or _MAX_ERROR
    offered = replaying.policies(threshold, max_error, base)
    if unknown := set(policy or ()) - offered.keys():
        raise ConfigError(f"there is no policy {min(unknown)!r}; use {', '.join(offered)}")
    labelled = workload.classes is not None
    if judge_error and (judge or not labelled):
        raise ConfigError("--judge-error is for the oracle, which needs classes and no --judge")
    oracle = Oracle(workload, judge_error) if labelled else None
    chosen = load_judge(judge) if judge else oracle
    if not chosen:
        note("The log has no classes, so nothing is judged or promoted unless you pass --judge.")
    runs, done = {}, {}
    for name in dict.fromkeys(policy or offered):
        # Two names for one policy must not pay the judge twice.
        if offered[name] not in done:
            with _progress(f"Replaying {name}") as progress:
                done[offered[name]] = replaying.replay(
                    workload, offered[name], chosen, vectors, progress=progress
                )
        runs[name] = done[offered[name]]
    summaries = {name: replaying.summarise(run, labelled=labelled) for name, run in runs.items()}
    judge_id = chosen.id if chosen else None
    if as_json:
        facts = {"judge": judge_id, "embedder": vectors.id, "curated": len(workload.curated)}
        print_json(facts | {"policies": summaries})
    else:
        say(
            f"{len(workload.stream):,} requests, {len(workload.curated):,} curated entries;"
            f" judge: {judge_id or 'none'}"
        )
        _print_summaries(summaries)
    if plot:
        draw(plot, {f"{log.name}, judge: {judge_id or 'none'}": runs}, labelled=labelled)


def calibrate(
    log: LogArgument,
    max_error: Annotated[
        float, typer.Option(help="The share of hits on similar questions that may be wrong.")
    ] = _MAX_ERROR,
    curated: CuratedOption = None,
    store: StoreOption = None,
    embedder: EmbedderOption = None,
    question_column: QuestionColumn = None,
    class_column: ClassColumn = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    seed: SeedOption = 0,
    judge: JudgeOption = None,
    guard: Annotated[bool, typer.Option(help="Whether the cache will have its guard on.")] = True,
    as_json: JsonOption = False,
) -> None:
    """Recommend thresholds for an embedder and an error rate, from a log.

    The log's classes tell right hits from wrong ones. A judge can instead, in up to 2,000 calls.

    Examples:
      krites calibrate questions.csv --max-error 0.01
      krites calibrate traffic.jsonl --embedder sentence-transformers:intfloat/e5-small-v2
    """
    rows = read_log(
        log,
        question_column=question_column,
        class_column=class_column,
        sheet=sheet,
        encoding=encoding,
    )
    workload, vectors, _ = _prepare(rows, curated, store, embedder, seed, None)
    chosen = load_judge(judge) if judge else None
    with _progress("Checking pairs") as progress:
        found = calibration.calibrate(
            workload, vectors, max_error, guard=guard, judge=chosen, progress=progress
        )
    if as_json:
        print_json({"embedder": vectors.id, "max_error": max_error} | asdict(found))
        return
    labels = chosen.id if chosen else "the log's classes"
    say(f"{found.pairs:,} similar pairs under {vectors.id}, labelled by {labels}")
    marked = found.static_threshold, found.dynamic_threshold
    table(
        (
            (f"{step.threshold:.2f}", f"{step.hits:.1%}", f"{step.wrong:.2%}")
            for step in found.steps
            if round(100 * step.threshold) % 5 == 0 or step.threshold in marked
        ),
        header=("threshold", "hits", "wrong of hits"),
    )
    if found.dynamic_threshold == 1:
        say(f"No threshold under 1 is shown to keep wrong hits within {100 * max_error:g}%.")
        say("Allow more with --max-error, or use a longer log or a stronger embedder.")
    settings = {
        "static_threshold": found.static_threshold,
        "dynamic_threshold": found.dynamic_threshold,
        "grey_floor": found.grey_floor,
        "guard": None if guard else False,
    }
    say(f"Policy({', '.join(f'{k}={v}' for k, v in settings.items() if v is not None)})", bold=True)


def _prepare(
    log: list[LoggedQuestion],
    curated: Path | None,
    store: str | None,
    embedder_name: str | None,
    seed: int,
    limit: int | None,
) -> tuple[Workload, Remembering, Policy]:
    entries = _entries(curated) if curated else None
    embedder, policy = common.load_embedder(embedder_name), Policy()
    if store:
        with common.attach(store) as krites:
            entries = entries or list(krites.curated())
            embedder, policy = embedder or krites.embedder, krites.policy
    vectors = Remembering(as_embedder(embedder))
    workload = by_protocol(log, seed, vectors) if entries is None else with_curated(log, entries)
    if workload.classes is not None:
        _describe_classes(log, len(workload.curated) - len(workload.classes))
    workload = replace(workload, stream=workload.stream[:limit])
    with _progress("Embedding") as progress:
        questions = [row.question for row in workload.stream]
        vectors.learn(questions + [entry.question for entry in workload.curated], progress)
    return workload, vectors, policy


def _entries(file: Path) -> list[Curated]:
    try:
        return read_faq(file).entries
    except ConfigError as error:
        raise ConfigError(
            f"{error}. For options on this file, `krites import` it and pass --store"
        ) from error


def _describe_classes(log: list[LoggedQuestion], entries_without: int) -> None:
    note(
        f"Classes in the log: {len({row.label for row in log} - {None}):,}. Questions of one class"
        ' are taken to have the same answer; if they are only topics, pass --class-column "".'
    )
    if entries_without:
        note(
            f"warning: curated entries that belong to no class: {entries_without:,}. Their hits"
            " count as wrong; give each entry its class as its id."
        )


@contextmanager
def _progress(label: str) -> Iterator[Progress]:
    """A run takes minutes, so it leaves a line even where there is no terminal for a bar."""
    note(f"{label}...")
    with common.progress(label) as progress:
        yield progress


def _print_summaries(summaries: dict[str, replaying.Summary]) -> None:
    def cells(summary: replaying.Summary) -> list[str]:
        shares = (getattr(summary, field) for field in _COLUMNS)
        calls = round(summary.judge_calls * summary.requests)
        return [*("-" if share is None else f"{share:.2%}" for share in shares), f"{calls:,}"]

    rows = [(name, *cells(summary)) for name, summary in summaries.items()]
    table(rows, header=("policy", *_COLUMNS.values(), "judge calls"))
    if ceiling := next(iter(summaries.values())).ceiling:
        say(f"{ceiling:.2%} of the requests have a curated answer; recall is a share of those.")
