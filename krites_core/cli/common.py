"""What the commands share: their options, opening the store, and printing."""

import dataclasses
import functools
import inspect
import json
import os
import pkgutil
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Annotated, Any
from urllib.parse import urlsplit

import typer

from krites_core import ConfigError, Krites, KritesError
from krites_core.curation.catalog import Progress
from krites_core.curation.files.writing import writable
from krites_core.reporting.figures import plain as plain
from krites_core.search.embedders import embedder_named
from krites_core.storage.store import store_at

DEFAULT_STORE = ".krites"

StoreOption = Annotated[
    str,
    typer.Option(
        "--store", envvar="KRITES_STORE", metavar="STORE", help="A folder or a server's address."
    ),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON.")]
SheetOption = Annotated[
    str | None, typer.Option(metavar="NAME", help="One of several sheets or lists, or '*' for all.")
]
EncodingOption = Annotated[
    str | None,
    typer.Option(metavar="NAME", help="The file's encoding, if not UTF-8: cp1252, utf-16..."),
]
AudienceOption = Annotated[
    list[str] | None,
    typer.Option("--audience", metavar="KEY=VALUE", help="Who is asking. It can be repeated."),
]
EmbedderOption = Annotated[
    str | None,
    typer.Option(
        "--embedder",
        metavar="NAME",
        help="A built-in embedder, or module:attribute for the app's own. A store that uses a"
        " built-in one needs neither.",
    ),
]

_IMPORT_PATH = re.compile(r"[\w.]+:[\w.]+")

SHOWN = 20


column_option = functools.partial(typer.Option, metavar="NAME")
QuestionColumn = Annotated[
    str | None, column_option(help="The questions' column, or a field like title.en.")
]
AnswerColumn = Annotated[str | None, column_option(help="The answers' column.")]
ProposalsFile = Annotated[
    Path, typer.Option("--output", "-o", metavar="FILE", help="Any format that export writes.")
]
Force = Annotated[bool, typer.Option("--force", help="Replace the output file.")]


def load(path: str) -> Any:
    """The object at `module:attribute`. A class or a function is called to make it."""
    if not _IMPORT_PATH.fullmatch(path):
        raise ConfigError(f"{path!r} is neither a built-in name nor module:attribute")
    # As `python -m` does, so that an app's own modules are found from its folder.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    try:
        found = pkgutil.resolve_name(path)
        return found() if inspect.isclass(found) or inspect.isroutine(found) else found
    except KritesError:
        raise
    except Exception as error:
        raise ConfigError(f"cannot load {path}: {type(error).__name__}: {error}") from error


def load_embedder(name: str | None) -> Any:
    """What `--embedder` names, fit for `embedder=`."""
    if name is None:
        return None
    return load(name) if _IMPORT_PATH.fullmatch(name) else embedder_named(name)


def audience_of(pairs: list[str] | None) -> dict[str, list[str]]:
    """What the `--audience KEY=VALUE` options say."""
    audience: dict[str, list[str]] = {}
    for pair in pairs or ():
        key, _, value = pair.partition("=")
        if not (key.strip() and value.strip()):
            raise typer.BadParameter(
                "write it as KEY=VALUE, such as locale=de", param_hint="--audience"
            )
        audience.setdefault(key, []).append(value)
    return audience


def attach(store: str, embedder: str | None = None, *, create: bool = False) -> Krites:
    """Open the store with no judge. Use it in a `with`."""
    return Krites.attach(store, embedder=load_embedder(embedder), create=create)


def store_name(store: str) -> str:
    """A folder, or of an address only the host, since the rest can hold a password."""
    server = "PostgreSQL" if store.strip().startswith("postgres") else "Redis"
    return f"{server} at {urlsplit(store.strip()).hostname}" if "://" in store else store


def say(line: str = "", *, bold: bool = False) -> None:
    """Print one line of results. A line break inside it is shown as \\n, so it fakes no line."""
    typer.secho(plain(line), bold=bold or None)


def note(line: str) -> None:
    """Print one line on standard error."""
    typer.echo(plain(line), err=True)


def table(rows: Iterable[Sequence[object]], *, header: Sequence[str] = (), indent: int = 0) -> None:
    """Print aligned columns. The last is not padded, so put long text there."""
    from rich.cells import cell_len, set_cell_size

    lines = [[plain(cell) for cell in row] for row in (header, *rows) if row]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    for at, (*cells, last) in enumerate(lines):
        line = "  ".join([*map(set_cell_size, cells, widths), last])
        say(" " * indent + line.rstrip(), bold=bool(header) and at == 0)


def section(title: str, rows: Sequence[Sequence[object]]) -> None:
    """Print a titled table, unless it is empty."""
    if rows:
        say()
        say(title, bold=True)
        table(rows, indent=2)


def print_json(value: object) -> None:
    """Print one line of JSON. Dataclasses become objects. It is ASCII, so any terminal is safe."""
    typer.echo(json.dumps(value, default=dataclasses.asdict))


@contextmanager
def progress(label: str) -> Iterator[Progress]:
    """A bar on standard error, if that is a terminal. Tell it how much is done, of how much."""
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.markup import escape
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(escape(plain(label)), total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def notes(lines: Sequence[str]) -> None:
    for line in lines[:SHOWN]:
        note(line)
    note_more(len(lines))


def note_more(count: int) -> None:
    if count > SHOWN:
        note(f"... and {count - SHOWN:,} more; --json lists them all")


def check_output(output: Path, force: bool) -> None:
    if writable(output).exists() and not force:
        raise ConfigError(f"{output} exists and may hold edits; name another --output, or --force")


def store_exists(store: str) -> bool:
    with closing(store_at(store, index=None, timeout_seconds=10, on_fault=lambda _: None)) as found:
        return found.exists()
