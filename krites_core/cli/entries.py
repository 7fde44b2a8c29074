"""The commands that change or list curated entries: import, export, versions and restore."""

import dataclasses
import sys
import time
import warnings
from datetime import UTC, datetime
from itertools import chain, takewhile
from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, Curated, Krites
from krites_core.cli.common import (
    DEFAULT_STORE,
    SHOWN,
    AnswerColumn,
    EmbedderOption,
    EncodingOption,
    Force,
    JsonOption,
    QuestionColumn,
    SheetOption,
    StoreOption,
    attach,
    check_output,
    column_option,
    note,
    note_more,
    notes,
    plain,
    print_json,
    progress,
    say,
    store_exists,
    table,
)
from krites_core.curation import faq
from krites_core.curation.changes import Changes, Difference, differences
from krites_core.curation.conflicts import Conflict
from krites_core.curation.fields import as_record
from krites_core.curation.files.json_files import json_line
from krites_core.curation.files.table import listing
from krites_core.errors import StoreError
from krites_core.types import Version

_FOUND = 20


def import_(
    file: Annotated[Path, typer.Argument(metavar="PATH", show_default=False)],
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    id_column: Annotated[
        str | None, column_option(help="The ids' column, or '' to ignore it.")
    ] = None,
    phrasing_column: Annotated[
        str | None, column_option(help="The phrasings' column, or ''.")
    ] = None,
    audience_column: Annotated[
        list[str] | None,
        column_option(
            help="A column that is an audience key, as locale and language are. Repeat it for more,"
            " or give '' to ignore those two."
        ),
    ] = None,
    valid_from_column: Annotated[
        str | None, column_option(help="The first days' column, or ''.")
    ] = None,
    valid_until_column: Annotated[
        str | None, column_option(help="The last days' column, or ''.")
    ] = None,
    status_column: Annotated[
        str | None, column_option(help="The column that says draft, or ''.")
    ] = None,
    ignore_column: Annotated[
        list[str] | None, column_option(help="A column that limits nothing, though it looks so.")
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
            note(f"  {_describe_difference(difference)}")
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


def versions(
    entry: Annotated[str, typer.Argument(metavar="ENTRY", help="Its id, or words from it.")],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Show how a curated entry has changed, newest first. It may be a retired one.

    Examples:
      krites versions returns
      krites versions "open on Sunday"
    """
    with attach(store) as krites:
        found = krites.versions(entry) or krites.versions(_only_id(krites, entry))
    if as_json:
        print_json([_record(each) for each in found])
        return
    say(f"{plain(found[0].entry.question, 100)} ({found[0].entry.id})", bold=True)
    rows = []
    for version, earlier in zip(found, [*found[1:], None], strict=True):
        first, *more = _what_changed(version, earlier)
        rows += [(str(version.number), _when(version), plain(version.source, 30), first)]
        rows += [("", "", "", line) for line in more]
    table(rows, header=("version", "saved (UTC)", "from", "change"))


def restore(
    curated_id: Annotated[str, typer.Argument(metavar="ID", show_default=False)],
    number: Annotated[
        int | None, typer.Argument(metavar="VERSION", help="Not needed for a retired entry.")
    ] = None,
    widen: Annotated[
        bool, typer.Option("--widen", help="Restore it even if it is for a wider audience.")
    ] = False,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    as_json: JsonOption = False,
) -> None:
    """Put an earlier version of a curated entry back, or bring back a retired one.

    It is saved as a new version, so this can be undone too.

    Examples:
      krites restore returns 3
    """
    with attach(store, embedder) as krites:
        found = krites.versions(curated_id)
        if not found:
            raise ConfigError(f"no entry has the id {curated_id!r}; `krites versions` finds ids")
        latest = found[0]
        if number is None and not latest.retired:
            raise ConfigError("name the version to put back; `krites versions` lists them")
        number = latest.number if number is None else number
        saved = krites.restore(
            curated_id, number, base=latest.number, source=f"restored {number}", widen=widen
        )
    if as_json:
        print_json(_record(saved))
    elif saved == latest:
        say(f"The entry is already as in version {number}.")
    else:
        say(f"Version {number} is back, as version {saved.number}.")
        table([(line,) for line in _what_changed(saved, latest)], indent=2)


def _only_id(krites: Krites, text: str) -> str:
    pages = [krites.search(text, retired=retired, limit=_FOUND) for retired in (False, True)]
    found, total = [each for page in pages for each in page.items], sum(p.total for p in pages)
    if total == 1:
        return found[0].entry.id
    if not total:
        raise ConfigError(f"no entry has {text!r} as its id or in its text")
    rows = [(at.entry.id, "retired" * at.retired, plain(at.entry.question, 80)) for at in found]
    table(rows, header=("id", "", "question"))
    raise ConfigError(f"{total:,} entries hold {text!r}; name one by its id")


def _what_changed(version: Version, earlier: Version | None) -> list[str]:
    if version.retired:
        return ["retired"]
    if earlier is None:
        return [f'answer: "{plain(version.entry.answer, 80)}"']
    changed = map(_describe_difference, differences(earlier.entry, version.entry))
    return [*(["brought back"] if earlier.retired else []), *changed] or ["no change"]


def _describe_difference(difference: Difference) -> str:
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


def _when(version: Version) -> str:
    """Entries from before versions were kept have no time."""
    saved = datetime.fromtimestamp(version.saved_at, UTC)
    return f"{saved:%Y-%m-%d %H:%M}" if version.saved_at else ""


def _record(version: Version) -> dict[str, object]:
    fields = ("number", "retired", "saved_at", "source")
    return {name: getattr(version, name) for name in fields} | {"entry": as_record(version.entry)}
