"""`krites mine`."""

import dataclasses
import shlex
from contextlib import ExitStack
from pathlib import Path
from typing import Annotated

import typer

from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    SheetOption,
    StoreOption,
    attach,
    load_embedder,
    note,
    print_json,
    progress,
    say,
    table,
)
from krites_core.cli.curating_parts import (
    SHOWN,
    AnswerColumn,
    Force,
    ProposalsFile,
    QuestionColumn,
    check_output,
    column_option,
    store_exists,
)
from krites_core.curation import mining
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
        str, column_option("Classes, used only to report the groups' purity.")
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
