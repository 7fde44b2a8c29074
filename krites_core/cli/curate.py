"""`krites import`, `krites export` and `krites mine`."""

import dataclasses
import shlex
import sys
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError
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
from krites_core.curation import faq, mining
from krites_core.curation.catalog import Changes
from krites_core.curation.conflicts import Conflict
from krites_core.curation.logs import read_log
from krites_core.files.json_files import json_line
from krites_core.files.writing import writable
from krites_core.reporting.figures import percent, plain
from krites_core.stores import store_at

_SHOWN = 20


def _column(text: str) -> object:
    return typer.Option(metavar="NAME", help=text)


QuestionColumn = Annotated[str | None, _column("The questions' column, or a field like title.en.")]
AnswerColumn = Annotated[str | None, _column("The answers' column.")]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file.")]


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    id_column: Annotated[str | None, _column("The ids' column, or '' to ignore it.")] = None,
    phrasing_column: Annotated[str | None, _column("The phrasings' column, or ''.")] = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")] = False,
    retire_missing: Annotated[
        bool, typer.Option("--retire-missing", help="Retire entries that are not in the file.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add or update curated answers from a file, all or none.

    It reads CSV, TSV, Excel, JSON, JSON Lines and YAML, and makes the store if there is none.

    Examples:
      krites import faq.xlsx
      krites import faq.yml --question-column title.en --answer-column description.en
      krites import faq.csv --retire-missing --dry-run
    """
    with progress(f"Reading {file.name}"):
        read = faq.read_faq(
            file,
            question_column=question_column,
            answer_column=answer_column,
            id_column=id_column,
            phrasing_column=phrasing_column,
            sheet=sheet,
            encoding=encoding,
        )
    if retire_missing and read.proposals:
        raise ConfigError(
            f"{file} holds proposals, so --retire-missing would retire all your other entries"
        )
    if dry_run and not _exists(store):
        store = ":memory:"
    with attach(store, embedder, create=True) as krites, progress("Embedding") as advance:
        earlier = krites.curated() if retire_missing else ()
        questions = {entry.id: entry.question for entry in chain(earlier, read.entries)}
        changes = krites.sync(
            read.entries,
            retire_missing=retire_missing,
            dry_run=dry_run,
            compare=True,
            progress=advance,
        )
    if as_json:
        remarks = {"skipped": read.skipped, "notes": read.notes, "dry_run": dry_run}
        print_json(dataclasses.asdict(changes) | remarks)
    else:
        _describe_import(read, changes, questions, dry_run)


def _describe_import(
    read: faq.Faq, changes: Changes, questions: dict[str, str], dry_run: bool
) -> None:
    _notes([f"note: {text}" for text in read.notes])
    _notes([_warning(conflict) for conflict in changes.conflicts])
    for what, ids in (("changed", changes.changed), ("retired", changes.retired)):
        _notes([f"{what}: {plain(questions.get(at, ''), 100)} ({at})" for at in ids])
    say(
        f"{len(changes.added):,} added, {len(changes.changed):,} changed,"
        f" {len(changes.unchanged):,} unchanged, {len(changes.retired):,} retired,"
        f" {read.skipped:,} skipped{' (dry run: nothing was written)' if dry_run else ''}"
    )


def _warning(conflict: Conflict) -> str:
    pairs = zip(conflict.questions, conflict.ids, strict=True)
    both = " and ".join(f'"{plain(question, 100)}" ({at})' for question, at in pairs)
    return f"warning: near-identical questions have different answers: {both}"


def _notes(lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN]:
        note(line)
    if len(lines) > _SHOWN:
        note(f"... and {len(lines) - _SHOWN:,} more; --json lists them all")


def export(
    output: Annotated[
        Path | None,
        typer.Option("--output", "-o", metavar="FILE", help="Its name gives the format."),
    ] = None,
    force: Force = False,
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Write out the curated answers, so that `import` gives the same ones back.

    They go to standard output as JSON Lines, or to a .csv, .tsv, .xlsx, .json, .jsonl or .yaml.

    Examples:
      krites export > faq.jsonl
      krites export --output answers.xlsx
    """
    if output:
        _check_output(output, force)
    with attach(store) as krites:
        entries = list(krites.curated())
    if output is None:
        # As bytes, since JSON is UTF-8 whatever the locale.
        sys.stdout.buffer.writelines(json_line(faq.as_record(each)).encode() for each in entries)
        sys.stdout.buffer.flush()
        return
    with progress(f"Writing {output.name}"):
        faq.write_faq(output, entries)
    if as_json:
        print_json({"output": str(output), "entries": len(entries)})
    else:
        say(f"Wrote {output} (entries: {len(entries):,})")


def mine(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="LOG", help="Without one, the cache's own traffic is mined."),
    ] = None,
    output: Annotated[
        Path, typer.Option("--output", "-o", metavar="FILE", help="Any format that import reads.")
    ] = Path("proposals.csv"),
    force: Force = False,
    share: Annotated[float, typer.Option(help="The share of requests to cover.")] = mining.SHARE,
    similarity: Annotated[
        float, typer.Option(help="Higher gives smaller, purer groups.")
    ] = mining.SIMILARITY,
    limit: Annotated[int | None, typer.Option(min=1, help="The most proposals to make.")] = None,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    class_column: Annotated[str, _column("Classes, used only to report the groups' purity.")] = "",
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Propose curated entries for the questions that are asked most.

    Edit the file that it writes, put yes under "accept" in the rows to keep, and import it. A log
    is any file that import reads, Parquet, or .txt with one question a line.

    Examples:
      krites mine chats.jsonl
      krites mine --share 0.3 --output proposals.xlsx
    """
    _check_output(output, force)
    with ExitStack() as stack:
        advance = stack.enter_context(progress("Mining"))
        columns = {"question_column": question_column, "answer_column": answer_column}
        log = (
            read_log(file, **columns, class_column=class_column, sheet=sheet, encoding=encoding)
            if file
            else []
        )
        krites = stack.enter_context(attach(store)) if not file or _exists(store) else None
        mined = mining.mine(
            krites.traffic() if krites and not file else log,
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
    if mined.already_curated:
        say(f"Curated entries cover {percent(mined.already_curated, mined.requests)} already.")
    if not mined.proposals:
        say(f"Nothing to propose from {mined.requests:,} requests; no file was written.")
        return
    rows = [(f"{each.count:,}", plain(each.question, 90)) for each in mined.proposals[:_SHOWN]]
    table(rows, header=("count", "question"))
    say()
    say(
        f"Proposals: {len(mined.proposals):,}, covering {percent(mined.covered, mined.requests)}"
        f" of {mined.requests:,} requests."
    )
    if purity is not None:
        say(f"Purity: {percent(purity)} of their requests are of their group's commonest class.")
    say(f"In {output}, edit each answer you want, delete the phrasings that it does not fit,")
    say('and put yes under "accept". Then run:')
    say(f"  krites import {shlex.quote(str(output))}")


def _check_output(output: Path, force: bool) -> None:
    if writable(output).exists() and not force:
        raise ConfigError(f"{output} exists and may hold edits; name another --output, or --force")


def _exists(store: str) -> bool:
    with closing(store_at(store, index=None, timeout_seconds=10, on_fault=lambda _: None)) as found:
        return found.exists()
