"""`krites import` and `krites export`."""

import dataclasses
import sys
import time
import warnings
from itertools import chain
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, Curated
from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    SheetOption,
    StoreOption,
    attach,
    note,
    print_json,
    progress,
    say,
)
from krites_core.cli.curating_parts import (
    SHOWN,
    AnswerColumn,
    Force,
    QuestionColumn,
    check_output,
    column_option,
    describe_difference,
    note_more,
    notes,
    store_exists,
)
from krites_core.curation import faq
from krites_core.curation.changes import Changes
from krites_core.curation.conflicts import Conflict
from krites_core.curation.fields import as_record
from krites_core.curation.files.json_files import json_line
from krites_core.curation.files.table import listing
from krites_core.errors import StoreError
from krites_core.reporting.figures import plain


def import_(
    file: Annotated[Path, typer.Argument(metavar="PATH", show_default=False)],
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    id_column: Annotated[str | None, column_option("The ids' column, or '' to ignore it.")] = None,
    phrasing_column: Annotated[str | None, column_option("The phrasings' column, or ''.")] = None,
    audience_column: Annotated[
        list[str] | None,
        column_option(
            "A column that is an audience key, as locale and language are. Repeat it for more,"
            " or give '' to ignore those two."
        ),
    ] = None,
    valid_from_column: Annotated[
        str | None, column_option("The first days' column, or ''.")
    ] = None,
    valid_until_column: Annotated[
        str | None, column_option("The last days' column, or ''.")
    ] = None,
    status_column: Annotated[
        str | None, column_option("The column that says draft, or ''.")
    ] = None,
    ignore_column: Annotated[
        list[str] | None, column_option("A column that limits nothing, though it looks so.")
    ] = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="How to read 01/02/2027.", show_default=False
        ),
    ] = None,
    sheet: SheetOption = None,
    encoding: EncodingOption = None,
    base_url: Annotated[
        str | None, typer.Option(metavar="URL", help="The address to join relative links to.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Report, and change nothing.")] = False,
    retire_missing: Annotated[
        bool, typer.Option("--retire-missing", help="Retire entries that are not in the file.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add or update curated answers from a file, a folder or a zip, all or none.

    It reads CSV, TSV, Excel, JSON, JSON Lines, YAML, Markdown and HTML, and makes the store if
    there is none. A field that the file has no column for stays as it is.

    Examples:
      krites import faq.xlsx
      krites import help-centre/ --base-url https://example.com/help/
      krites import faq.yml --question-column title.en --answer-column description.en
      krites import helpdesk.csv --audience-column plan --day-first
      krites import faq.csv --retire-missing --dry-run
    """
    # It warns of each feature of a workbook that it would lose on saving.
    warnings.filterwarnings("ignore", module="openpyxl")
    with progress(f"Reading {file.name}"):
        read = faq.read_faq(
            file,
            question_column=question_column,
            answer_column=answer_column,
            id_column=id_column,
            phrasing_column=phrasing_column,
            audience_columns=audience_column or (),
            valid_from_column=valid_from_column,
            valid_until_column=valid_until_column,
            status_column=status_column,
            ignore_columns=ignore_column or (),
            day_first=day_first,
            sheet=sheet,
            encoding=encoding,
            base_url=base_url,
        )
    if retire_missing and read.proposals:
        raise ConfigError(
            f"{file} holds proposals, so --retire-missing would retire all your other entries"
        )
    if dry_run and not store_exists(store):
        store = ":memory:"
    with (
        attach(store, embedder, create=bool(read.entries) or dry_run) as krites,
        progress("Embedding") as advance,
    ):
        earlier = krites.curated()
        questions = {entry.id: entry.question for entry in chain(earlier, read.entries)}
        changes = krites.sync(
            read,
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
    notes([f"note: {text}" for text in read.notes])
    notes([_warning(conflict) for conflict in changes.conflicts])
    notes(
        [
            f"note: the file has no {name} column, so entries keep theirs: {count:,}"
            for name, count in changes.kept.items()
        ]
    )
    if changes.advice:
        note(f"warning: {changes.advice}")
    if changes.duplicates:
        note(
            "warning: earlier copies are still served under other ids:"
            f" {listing(changes.duplicates, 5)}; --retire-missing retires them"
        )
    named = {at: f"{plain(questions.get(at, ''), 100)} ({at})" for at in questions}
    for at in changes.changed[:SHOWN]:
        note(f"changed: {named[at]}")
        for difference in changes.differences[at]:
            note(f"  {describe_difference(difference)}")
    note_more(len(changes.changed))
    notes([f"retired: {named.get(at, at)}" for at in changes.retired])
    notes([f"no longer in the source, and still served: {named[at]}" for at in changes.missing])
    if changes.missing:
        note("note: --retire-missing retires those, and every other entry that it does not give")
    idle = {
        "are drafts": sum(entry.draft for entry in read),
        "have ended": sum(not entry.draft and entry.ends_at <= time.time() for entry in read),
        "have not started": sum(not each.draft and time.time() < each.starts_at for each in read),
    }
    notes([f"note: entries that {why}, so are not served: {n:,}" for why, n in idle.items() if n])
    say(
        f"{len(changes.added):,} added, {len(changes.changed):,} changed,"
        f" {len(changes.unchanged):,} unchanged, {len(changes.retired):,} retired,"
        f" {read.skipped:,} skipped{' (dry run: nothing was written)' if dry_run else ''}"
    )


def _warning(conflict: Conflict) -> str:
    pairs = zip(conflict.questions, conflict.ids, strict=True)
    both = " and ".join(f'"{plain(question, 100)}" ({at})' for question, at in pairs)
    return f"warning: near-identical questions have different answers: {both}"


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
        check_output(output, force)
    entries: list[Curated] = []
    with attach(store) as krites:
        try:
            entries.extend(krites.curated(strict=True))
        except StoreError:
            # What could be read is worth having, unless it would replace an earlier export.
            if entries and not (output and output.exists()):
                _write_export(entries, output, as_json)
            raise
    _write_export(entries, output, as_json)


def _write_export(entries: list[Curated], output: Path | None, as_json: bool) -> None:
    if output is None:
        # As bytes, since JSON is UTF-8 whatever the locale.
        sys.stdout.buffer.writelines(json_line(as_record(each)).encode() for each in entries)
        sys.stdout.buffer.flush()
        return
    with progress(f"Writing {output.name}"):
        faq.write_faq(output, entries)
    if as_json:
        print_json({"output": str(output), "entries": len(entries)})
    else:
        say(f"Wrote {output} (entries: {len(entries):,})")
