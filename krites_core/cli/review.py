"""`krites review`."""

import functools
import shutil
import sys
import textwrap
from collections.abc import Callable, Iterable, Iterator
from dataclasses import asdict
from itertools import islice
from typing import Annotated

import typer

from krites_core import ConfigError, Krites, Request
from krites_core.cli.common import (
    DEFAULT_STORE,
    AudienceOption,
    EmbedderOption,
    JsonOption,
    StoreOption,
    attach,
    audience_of,
    note,
    plain,
    print_json,
    say,
    table,
)
from krites_core.judging.review import Review, VerdictSummary

_BRIEF_CHARS = 240
_WHY = {
    "feedback": "It was answered with {}, and got a thumbs-down.",
    "disagreement": "The judge approved {}, and other verdicts and phrasings speak against that.",
    "sample": "It was answered with {}, and picked at random for checking.",
}
_KEYS = "NUMBER or =ID approve, n none fits, Enter skip, b back, f full text, q quit"


def review(
    case: Annotated[
        str | None,
        typer.Argument(metavar="CASE", help="One case's id, from --list or `krites ask`."),
    ] = None,
    question: Annotated[
        str | None,
        typer.Option(metavar="TEXT", help="In place of CASE: a question, as --tenant asks it."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    list_: Annotated[bool, typer.Option("--list", help="List cases, and ask nothing.")] = False,
    verdicts: Annotated[
        bool, typer.Option("--verdicts", help="Take the decided cases, newest first.")
    ] = False,
    tenant: Annotated[str | None, typer.Option(help="Only this tenant's cases.")] = None,
    limit: Annotated[int | None, typer.Option(min=1, metavar="N", help="At most N cases.")] = None,
    approve: Annotated[
        str | None, typer.Option(metavar="ENTRY", help="Answer CASE with this curated entry.")
    ] = None,
    reject: Annotated[bool, typer.Option("--reject", help="No candidate answers CASE.")] = False,
    overturn: Annotated[
        bool, typer.Option("--overturn", help="Reject CASE, which must now be approved.")
    ] = False,
    reason: Annotated[str, typer.Option(help="Kept with the verdicts that you give.")] = "",
    all_tenants: Annotated[
        bool, typer.Option("--all-tenants", help="Your verdicts hold for every tenant.")
    ] = False,
    audience: AudienceOption = None,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Approve or reject waiting cases, and overturn verdicts.

    In a terminal it asks about each case, thumbs-downs and the most asked first; elsewhere it lists
    them. Your verdict takes effect at once, and outranks the judge's.

    Examples:
      krites review
      krites review --verdicts --limit 20
      krites review --list --json
      krites review CASE --approve reset-password
      krites review CASE --overturn --reason "asks about business accounts"
      krites review --question "Can I lock my son's card?" --reject
    """
    actions = (approve is not None) + reject + overturn
    if question is not None and (case or overturn or not actions):
        raise typer.BadParameter("--question takes --approve or --reject, and no CASE")
    if actions > 1 or (actions and case is None and question is None):
        raise typer.BadParameter("give one CASE, and one of --approve, --reject and --overturn")
    with attach(store, embedder) as krites:
        decide = functools.partial(krites.decide, reason=reason, all_tenants=all_tenants)
        if question is not None:
            request = Request(question, tenant=tenant or "", audience=audience_of(audience))
            _confirm(decide(request, approve), approve, as_json)
            return
        if case is None:
            every = krites.verdicts() if verdicts else krites.waiting()
            cases: Iterator[Review] = islice(
                (c for c in every if tenant in (None, c.tenant)), limit
            )
        elif actions:
            earlier = krites.case(case).verdict
            if overturn and not (earlier and earlier.match):
                raise ConfigError("that case is not approved; to approve it, use --approve ENTRY")
            _confirm(decide(case, approve), approve, as_json)
            return
        else:
            cases = iter([krites.case(case)])
        if as_json:
            print_json(list(map(_as_json, cases)))
        elif list_ or not (sys.stdin.isatty() and sys.stdout.isatty()):
            _list(list(cases))
        else:
            _interview(krites, cases, decide)


def verdict_in_words(verdict: VerdictSummary) -> str:
    outcome = "rejected" if verdict.match is None else f"approved {verdict.match}"
    return f"{verdict.judge} {outcome}" + (f": {verdict.reason}" if verdict.reason else "")


def _confirm(case_id: str, match: str | None, as_json: bool) -> None:
    if as_json:
        print_json({"id": case_id, "match": match})
    else:
        say(_outcome(match))


def _outcome(match: str | None) -> str:
    return "Rejected." if match is None else f"Approved: {match}"


def _as_json(case: Review) -> dict[str, object]:
    candidates = [
        {"id": entry.id, "question": entry.question, "answer": entry.answer, "similarity": cosine}
        for entry, cosine in case.candidates
    ]
    return asdict(case) | {"candidates": candidates}


def _list(cases: list[Review]) -> None:
    def standing(case: Review) -> str:
        if case.verdict:
            return plain(verdict_in_words(case.verdict), 50)
        return "".join(f"{cosine:.3f} {entry.id}" for entry, cosine in case.candidates[:1])

    if not cases:
        note("No cases.")
        return
    rows = [(case.id, case.asks, standing(case), plain(case.question, 100)) for case in cases]
    table(rows, header=("case", "asks", "verdict or nearest entry", "question"))


def _interview(
    krites: Krites, cases: Iterator[Review], decide: Callable[[str, str | None], str]
) -> None:
    seen: list[Review] = []
    decided: set[str] = set()
    at, full = 0, False
    while True:
        seen += islice(cases, at + 1 - len(seen))
        if at == len(seen):
            if not (decided and _prompt("That was the last. b back, Enter quit", "bq") == "b"):
                break
            at -= 1
        case = seen[at]
        _show(case, at + 1, full=full)
        numbered = {str(n): entry.id for n, (entry, _) in enumerate(case.candidates, 1)}
        reply = _prompt(_KEYS, [*numbered, *"nbfq"])
        full = reply == "f"
        if reply == "q":
            break
        if reply == "b":
            at = max(at - 1, 0)
        elif reply == "":
            at += 1
        elif not full:
            match = None if reply == "n" else numbered.get(reply, reply[1:])
            try:
                decide(case.id, match)
            except ConfigError as error:
                note(f"Not saved: {error}")
                continue
            say(_outcome(match))
            decided.add(case.id)
            seen[at] = krites.case(case.id)
            at += 1
    say(f"Decided {len(decided)} of {len(seen)} shown." if seen else "No cases.")


def _prompt(hint: str, keys: Iterable[str]) -> str:
    """One of `keys`, "" for Enter, or "=ID"."""
    while True:
        say(hint)
        try:
            reply = input("> ").strip()
        except EOFError:
            return "q"
        if reply.startswith("="):
            return reply
        if reply.lower() in ("", *keys):
            return reply.lower()


def _show(case: Review, number: int, *, full: bool) -> None:
    width = min(shutil.get_terminal_size().columns, 100)

    def paragraph(lead: str, text: str, *, bold: bool = False) -> None:
        shown = plain(" ".join(text.split()), None if full else _BRIEF_CHARS)
        for line in textwrap.wrap(
            shown, width, initial_indent=lead, subsequent_indent=" " * len(lead)
        ):
            say(line, bold=bold)

    asks = "once" if case.asks == 1 else f"{case.asks:,} times"
    say()
    say(f"Case {number}, asked {asks}" + (f" by tenant {case.tenant}" if case.tenant else ""))
    paragraph("  ", case.question, bold=True)
    paragraph("  System prompt: ", case.instructions)
    if case.why != "near miss":
        paragraph("  ", _WHY[case.why].format(case.served or (case.verdict and case.verdict.match)))
    if case.verdict:
        paragraph("  Verdict: ", verdict_in_words(case.verdict))
    say()
    for at, (entry, similarity) in enumerate(case.candidates, 1):
        paragraph(f"  {at}. ", f"{entry.question} ({entry.id}, {similarity:.3f})", bold=True)
        paragraph("     ", entry.answer)
    say()
