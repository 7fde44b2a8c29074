"""`krites import`, `krites export` and `krites mine`."""

import dataclasses
import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import ExitStack, closing
from itertools import chain, takewhile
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
    load_embedder,
    note,
    print_json,
    progress,
    say,
    table,
)
from krites_core.curation import faq, mining
from krites_core.curation.changes import Changes, Difference
from krites_core.curation.conflicts import Conflict
from krites_core.curation.fields import as_record
from krites_core.curation.logs import read_log
from krites_core.errors import StoreError
from krites_core.files.json_files import json_line
from krites_core.files.table import listing
from krites_core.files.writing import writable
from krites_core.reporting.figures import percent, plain
from krites_core.stores import store_at

_SHOWN = 20


def _column(text: str) -> object:
    return typer.Option(metavar="NAME", help=text)


QuestionColumn = Annotated[str | None, _column("The questions' column, or a field like title.en.")]
AnswerColumn = Annotated[str | None, _column("The answers' column.")]
ProposalsFile = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Any format that export writes.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file.")]


def import_(
    file: Annotated[Path, typer.Argument(metavar="FILE", show_default=False)],
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    id_column: Annotated[str | None, _column("The ids' column, or '' to ignore it.")] = None,
    phrasing_column: Annotated[str | None, _column("The phrasings' column, or ''.")] = None,
    audience_column: Annotated[
        list[str] | None,
        _column(
            "A column that is an audience key, as locale and language are. Repeat it for more,"
            " or give '' to ignore those two."
        ),
    ] = None,
    valid_from_column: Annotated[str | None, _column("The first days' column, or ''.")] = None,
    valid_until_column: Annotated[str | None, _column("The last days' column, or ''.")] = None,
    status_column: Annotated[str | None, _column("The column that says draft, or ''.")] = None,
    day_first: Annotated[
        bool | None,
        typer.Option(
            "--day-first/--month-first", help="How to read 01/02/2027.", show_default=False
        ),
    ] = None,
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

    It reads CSV, TSV, Excel, JSON, JSON Lines, YAML and Markdown, and makes the store if there is
    none. A field that the file has no column for stays as it is.

    Examples:
      krites import faq.xlsx
      krites import faq.yml --question-column title.en --answer-column description.en
      krites import helpdesk.csv --audience-column plan --day-first
      krites import faq.csv --retire-missing --dry-run
    """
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
            day_first=day_first,
            sheet=sheet,
            encoding=encoding,
        )
    if retire_missing and read.proposals:
        raise ConfigError(
            f"{file} holds proposals, so --retire-missing would retire all your other entries"
        )
    if dry_run and not _exists(store):
        store = ":memory:"
    with (
        attach(store, embedder, create=bool(read.entries) or dry_run) as krites,
        progress("Embedding") as advance,
    ):
        earlier = krites.curated() if retire_missing or read.additions else ()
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
    if changes.duplicates:
        note(
            "warning: earlier copies are still served under other ids:"
            f" {listing(changes.duplicates, 5)}; --retire-missing retires them"
        )
    named = {at: f"{plain(questions.get(at, ''), 100)} ({at})" for at in questions}
    for at in changes.changed[:_SHOWN]:
        note(f"changed: {named[at]}")
        for difference in changes.differences[at]:
            note(f"  {describe_difference(difference)}")
    _more(len(changes.changed))
    notes([f"retired: {named.get(at, at)}" for at in changes.retired])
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


def describe_difference(difference: Difference) -> str:
    """One line. Of long text it shows the place where the two first differ."""
    before, after = difference.before, difference.after
    if isinstance(before, list) or isinstance(after, list):
        added, removed = (
            [text for text in one if text not in other]
            for one, other in ((after, set(before)), (before, set(after)))
        )
        parts = [
            f"{verb} {listing(texts, 3)}"
            for verb, texts in (("adds", added), ("removes", removed))
            if texts
        ]
        return f"{difference.field}: {'; '.join(parts) or 'in another order'}"
    same = takewhile(lambda pair: pair[0] == pair[1], zip(before, after, strict=False))
    start = max(sum(1 for _ in same) - 30, 0)
    shown = (
        f'"{"…" * bool(start)}{plain(text[start:], 70)}"' if text else "none"
        for text in (before, after)
    )
    return f"{difference.field}: {' -> '.join(shown)}"


def _warning(conflict: Conflict) -> str:
    pairs = zip(conflict.questions, conflict.ids, strict=True)
    both = " and ".join(f'"{plain(question, 100)}" ({at})' for question, at in pairs)
    return f"warning: near-identical questions have different answers: {both}"


def notes(lines: Sequence[str]) -> None:
    for line in lines[:_SHOWN]:
        note(line)
    _more(len(lines))


def _more(count: int) -> None:
    if count > _SHOWN:
        note(f"... and {count - _SHOWN:,} more; --json lists them all")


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
    class_column: Annotated[str, _column("Classes, used only to report the groups' purity.")] = "",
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
        opens = not file or _exists(store)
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
        for each in mined.proposals[:_SHOWN]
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


def check_output(output: Path, force: bool) -> None:
    if writable(output).exists() and not force:
        raise ConfigError(f"{output} exists and may hold edits; name another --output, or --force")


def _exists(store: str) -> bool:
    with closing(store_at(store, index=None, timeout_seconds=10, on_fault=lambda _: None)) as found:
        return found.exists()
