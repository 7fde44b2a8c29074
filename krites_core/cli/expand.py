"""`krites expand`."""

import shlex
from pathlib import Path
from typing import Annotated

import typer

from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    JsonOption,
    StoreOption,
    attach,
    note,
    print_json,
    progress,
    say,
)
from krites_core.cli.curating_parts import Force, ProposalsFile, check_output, notes
from krites_core.cli.judges import JudgeOption, load_judge
from krites_core.curation.expanding import WORDINGS, Drafts, write_drafts
from krites_core.reporting.figures import plain


def expand(
    output: ProposalsFile = Path("phrasings.csv"),
    force: Force = False,
    wordings: Annotated[
        int, typer.Option(help="How many an entry should have, with its question.")
    ] = WORDINGS,
    limit: Annotated[int, typer.Option(min=1, help="The most entries, at a call each.")] = 200,
    judge: JudgeOption = "auto",
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Have a model draft phrasings for the entries that have few.

    It sends each of those entries to the model, and changes nothing in the store. In the file that
    it writes, put yes under "accept" in the rows to keep, and import it.

    Examples:
      krites expand
      krites expand --judge ollama:llama3.1 --limit 20 --output phrasings.xlsx
    """
    check_output(output, force)
    done: list[Drafts] = []
    with attach(store, embedder) as krites:
        model = load_judge(judge)
        try:
            with progress("Drafting") as advance:
                done.extend(krites.expand(model, wordings=wordings, limit=limit, progress=advance))
        except BaseException:
            # What has been paid for is kept, also after Ctrl-C.
            if _write(output, done):
                note(f"note: stopped early; the drafts so far are in {output}")
            raise
    written = _write(output, done)
    if as_json:
        print_json(
            {"output": str(output) if written else None, "entries": list(map(_record, done))}
        )
    else:
        _describe(done, output, wordings, limit)
    if done and all(each.error for each in done):
        raise typer.Exit(1)


def _write(output: Path, done: list[Drafts]) -> bool:
    if some := any(each.phrasings for each in done):
        write_drafts(output, done)
    return some


def _record(drafts: Drafts) -> dict[str, object]:
    fields = ("phrasings", "dropped", "usage", "error")
    return {"id": drafts.entry.id} | {name: getattr(drafts, name) for name in fields}


def _describe(done: list[Drafts], output: Path, wordings: int, limit: int) -> None:
    if not done:
        say(f"No published entry has fewer than {wordings} wordings; no file was written.")
        return
    dropped = [pair for each in done for pair in each.dropped.items()]
    notes([f'dropped "{plain(text, 80)}": {plain(why, 120)}' for text, why in dropped])
    notes([f"failed: {each.entry.id}: {each.error}" for each in done if each.error])
    kept = sum(len(each.phrasings) for each in done)
    tokens = sum(each.usage.input_tokens + each.usage.output_tokens for each in done if each.usage)
    cost = f", tokens: {tokens:,}" if tokens else ""
    say(f"Entries: {len(done):,}, phrasings kept: {kept:,}, dropped: {len(dropped):,}{cost}.")
    if kept:
        say(f'In {output}, put yes under "accept" for each one that its answer fits. Then run:')
        say(f"  krites import {shlex.quote(str(output))}")
    if len(done) == limit:
        say(f"It stopped at --limit {limit}. Run it again after the import for any other entries.")
