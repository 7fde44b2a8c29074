"""`krites judge-check`."""

import itertools
from typing import Annotated

import typer

from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    JsonOption,
    StoreOption,
    attach,
    note,
    plain,
    print_json,
    progress,
    say,
    section,
    table,
)
from krites_core.cli.judges import JudgeOption, load_judge
from krites_core.errors import ConfigError, KritesError
from krites_core.judging.check import Scorecard, add_up, run_trials
from krites_core.judging.trials import KINDS, make_trials
from krites_core.reporting.figures import dollars, duration
from krites_core.types import Curated, Estimate

_SHOWN_MISTAKES = 10
# More would time out in the queue of a local server.
_AT_ONCE = 4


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
        _print(found, entries)
    if cause := next((each.reason for each in results if each.lasting), None):
        raise KritesError(f"the check stopped early: {cause}")
    if found.median_seconds is None:
        raise KritesError("the judge gave no verdict")


def _print(found: Scorecard, entries: dict[str, Curated]) -> None:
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
