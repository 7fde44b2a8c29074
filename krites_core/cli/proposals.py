"""The commands that propose entries and phrasings for a person to accept: mine and expand."""

import dataclasses
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from krites_core.cli.common import (
    DEFAULT_STORE,
    SHOWN,
    AnswerColumn,
    EmbedderOption,
    EncodingOption,
    Force,
    JsonOption,
    ProposalsFile,
    QuestionColumn,
    SheetOption,
    StoreOption,
    attach,
    check_output,
    column_option,
    load_embedder,
    note,
    notes,
    print_json,
    progress,
    say,
    store_exists,
    table,
)
from krites_core.cli.judges import JudgeOption, load_judge
from krites_core.curation import mining
from krites_core.curation.expanding import WORDINGS, Drafts, write_drafts
from krites_core.curation.logs import read_log
from krites_core.reporting.figures import percent, plain


def mine(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="LOG", help="Without one, the cache's own traffic is mined."),
    ] = None,
    output: ProposalsFile = Path("proposals.csv"),
    force: Force = False,
    share: Annotated[float, typer.Option(help="The share of requests to cover.")] = mining.SHARE,
    similarity: Annotated[
        float, typer.Option(help="Higher gives smaller, purer groups.")
    ] = mining.SIMILARITY,
    limit: Annotated[int | None, typer.Option(min=1, help="The most proposals to make.")] = None,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    class_column: Annotated[
        str, column_option(help="Classes, used only to report the groups' purity.")
    ] = "",
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose curated entries for the questions that are asked most.

    Edit the file that it writes, and import it. Under "accept", yes makes a row a new entry, and
    add makes its questions phrasings of its nearest entry. A log is any table that import reads,
    Parquet, or .txt with one question a line.

    Examples:
      krites mine chats.jsonl
      krites mine --share 0.3 --output proposals.xlsx
    """
    check_output(output, force)
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Mining"))
        columns = {"question_column": question_column, "answer_column": answer_column}
        log = (
            read_log(file, **columns, class_column=class_column, sheet=sheet, encoding=encoding)
            if file
            else []
        )
        opens = not file or store_exists(store)
        krites = stack.enter_context(attach(store, None if file else embedder)) if opens else None
        if krites and not file:
            mined = krites.mine(share=share, similarity=similarity, limit=limit, progress=advance)
        else:
            mined = mining.mine(
                log,
                share=share,
                similarity=similarity,
                limit=limit,
                curated=krites.curated() if krites else (),
                embedder=load_embedder(embedder) or (krites and krites.embedder),
                progress=advance,
            )
    if mined.proposals:
        mining.write_proposals(output, mined.proposals)
    purity = mining.purity(mined.proposals, log)
    if as_json:
        counts = {field.name: getattr(mined, field.name) for field in dataclasses.fields(mined)}
        proposals = list(map(mining.as_record, mined.proposals))
        written = str(output) if proposals else None
        print_json(counts | {"proposals": proposals, "purity": purity, "output": written})
    else:
        _describe_mining(mined, purity, output)


def _describe_mining(mined: mining.Mined, purity: float | None, output: Path) -> None:
    if mined.unreadable:
        note(f"note: requests that the embedder cannot read, so not grouped: {mined.unreadable:,}")
    if mined.wordless:
        note(f"note: requests with no words, which are left out: {mined.wordless:,}")
    if mined.already_curated:
        say(f"Curated entries cover {percent(mined.already_curated, mined.requests)} already.")
    if not mined.proposals:
        say(f"Nothing to propose from {mined.requests:,} requests; no file was written.")
        return
    near = any(each.nearest for each in mined.proposals)
    rows = [
        (f"{each.count:,}", plain(each.question, 50 if near else 90), _nearest(each))
        for each in mined.proposals[:SHOWN]
    ]
    table(rows, header=("count", "question", "nearest entry" * near))
    say()
    say(
        f"Proposals: {len(mined.proposals):,}, covering {percent(mined.covered, mined.requests)}"
        f" of {mined.requests:,} requests."
    )
    if purity is not None:
        say(f"Purity: {percent(purity)} of their requests are of their group's commonest class.")
    say(f"In {output}, edit each answer you want, delete the phrasings that it does not fit,")
    if near:
        say('and put yes under "accept". Where the nearest entry answers a row, put add. Then run:')
    else:
        say('and put yes under "accept". Then run:')
    say(f"  krites import {shlex.quote(str(output))}")


def _nearest(proposal: mining.Proposal) -> str:
    near = proposal.nearest
    return f"{proposal.similarity:.2f} {plain(near.question, 45)}" if near else ""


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
        _describe_drafts(done, output, wordings, limit)
    if done and all(each.error for each in done):
        raise typer.Exit(1)


def _write(output: Path, done: list[Drafts]) -> bool:
    if some := any(each.phrasings for each in done):
        write_drafts(output, done)
    return some


def _record(drafts: Drafts) -> dict[str, object]:
    fields = ("phrasings", "dropped", "usage", "error")
    return {"id": drafts.entry.id} | {name: getattr(drafts, name) for name in fields}


def _describe_drafts(done: list[Drafts], output: Path, wordings: int, limit: int) -> None:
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
