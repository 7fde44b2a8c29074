"""The commands that show what questions would get: ask and check."""

from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, Request, read_checks
from krites_core.cli.common import (
    DEFAULT_STORE,
    AudienceOption,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    StoreOption,
    attach,
    audience_of,
    plain,
    print_json,
    say,
    section,
)
from krites_core.cli.review import verdict_in_words
from krites_core.reporting.estimates import judge_error_in_words, wrong_in_words


def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", show_default=False)],
    store: StoreOption = DEFAULT_STORE,
    tenant: Annotated[str, typer.Option(help="Ask as this tenant.")] = "",
    scope: Annotated[str, typer.Option(help="The scope that the app passes to lookup.")] = "",
    system_prompt: Annotated[
        str, typer.Option(help="Ask under a system prompt that curated_for does not accept.")
    ] = "",
    audience: AudienceOption = None,
    later_turn: Annotated[
        bool, typer.Option("--later-turn", help="Ask in the middle of a conversation.")
    ] = False,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Explain what a question would get, and why.

    It changes nothing: no count, no entry and no case.

    Examples:
      krites ask "I forgot my password"
      krites ask "Where is my invoice?" --tenant north --json
    """
    request = Request(
        question,
        scope,
        tenant,
        system_prompt=system_prompt,
        obstacle="history" if later_turn else None,
        audience=audience_of(audience),
    )
    with attach(store, embedder) as krites:
        found, policy = krites.explain(request), krites.policy
        stats = None if as_json or not (found.hit and found.hit.curated_id) else krites.stats()
    if as_json:
        print_json(found)
        return
    if hit := found.hit:
        entry = f", entry {hit.curated_id}" if hit.curated_id else ""
        say(f"Hit: {hit.origin}{entry}, similarity {hit.similarity:.3f}", bold=True)
        for line in hit.answer.splitlines():
            say(f"  {line}")
    else:
        say("Miss: the model would answer", bold=True)
    say(f"Rule: {found.rule}")
    say(f"Why: {found.reason}")
    if stats:
        say(wrong_in_words(stats))
        say(judge_error_in_words(stats))
    if found.verdict:
        say(f"Verdict: {verdict_in_words(found.verdict)}")
    if found.queued:
        say("It is waiting for a verdict.")
    elif found.needs_verdict:
        say("A real request may be queued for a verdict.")
    if found.verdict or found.queued:
        say(f"To decide it yourself: krites review {found.case_id}")
    elif hit and hit.curated_id and found.rule != "exact curated question":
        say("If this is wrong, give the question to `krites review --reject --question`.")
    static = f"served from {policy.static_threshold:g}, judged from {policy.grey_floor:g}"
    for title, nearest in (
        (f"Nearest curated entries ({static})", found.static),
        (f"Nearest earlier questions (served from {policy.dynamic_threshold:g})", found.dynamic),
    ):
        rows = [
            (
                f"{near.similarity:.3f}",
                plain(near.curated_id or "(generated)", 40),
                plain(near.question, 100) + (f"  [{near.objection}]" if near.objection else ""),
            )
            for near in nearest
        ]
        section(title, rows)


def check(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Without one, the checks kept in the console."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    encoding: EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test that questions get the answers that they should.

    Each row has a `question`, and in `expected` an entry's id, or nothing if no vetted answer
    should be served. A row may have an `audience`. Exits with 1 if any row gets something else.
    Nothing is stored, counted or learned.

    Examples:
      krites check checks.csv
      krites check checks.csv --json
    """
    checks = read_checks(file, encoding=encoding) if file else None
    with attach(store, embedder) as krites:
        results = krites.check(checks)
    if not results:
        raise ConfigError("the store keeps no checks; name a file, or add some in the console")
    failed = [each for each in results if not each.passed]
    if as_json:
        rows = [
            {"question": each.check.question, "audience": each.check.audience}
            | {"expected": each.check.expected, "got": each.got}
            | {"passed": each.passed, "reason": each.reason}
            for each in results
        ]
        print_json({"passed": len(results) - len(failed), "failed": len(failed), "checks": rows})
    else:
        for each in failed:
            found = [("expected", each.check.expected), ("got", each.got), ("why", each.reason)]
            section(each.check.question[:200], [(at, text or "no answer") for at, text in found])
        say(f"{len(results) - len(failed):,} of {len(results):,} checks pass.")
    raise typer.Exit(1 if failed else 0)
