"""`krites ask`."""

from typing import Annotated

import typer

from krites_core import Request
from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    JsonOption,
    StoreOption,
    attach,
    plain,
    print_json,
    say,
    section,
)
from krites_core.cli.review import verdict_in_words


def ask(
    question: Annotated[str, typer.Argument(metavar="QUESTION", show_default=False)],
    store: StoreOption = DEFAULT_STORE,
    tenant: Annotated[str, typer.Option(help="Ask as this tenant.")] = "",
    scope: Annotated[str, typer.Option(help="The scope that the app passes to lookup.")] = "",
    system_prompt: Annotated[
        str, typer.Option(help="Ask under a system prompt that curated_for does not accept.")
    ] = "",
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Explain what a question would get, and why.

    It changes nothing: no count, no entry and no case.

    Examples:
      krites ask "I forgot my password"
      krites ask "Where is my invoice?" --tenant north --json
    """
    with attach(store, embedder) as krites:
        found = krites.explain(Request(question, scope, tenant, system_prompt=system_prompt))
        policy = krites.policy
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
    if found.verdict:
        say(f"Verdict: {verdict_in_words(found.verdict)}")
    if found.queued:
        say("It is waiting for a verdict.")
    elif found.needs_verdict:
        say("A real request would queue it for a verdict.")
    if found.verdict or found.queued:
        say(f"To decide it yourself: krites review {found.case_id}")
    elif hit and hit.curated_id and found.rule != "exact curated question":
        say("If this is wrong, give the question to `krites review --reject --question`.")
    static = f"served from {policy.static_threshold:g}, judged from {policy.grey_floor:g}"
    for title, nearest in (
        (f"Static tier ({static})", found.static),
        (f"Dynamic tier (served from {policy.dynamic_threshold:g})", found.dynamic),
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
