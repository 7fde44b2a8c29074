"""Writing rows in the format that a file's name asks for."""

import os
import shutil
import tempfile
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from krites_core.curation.files.delimited import write_delimited
from krites_core.curation.files.json_files import write_json, write_json_lines
from krites_core.curation.files.row import join
from krites_core.curation.files.table import FileFault
from krites_core.errors import ConfigError

_SUFFIXES = (".csv", ".tsv", ".xlsx", ".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def writable(path: str | os.PathLike[str]) -> Path:
    """The file that `write_rows` would write. Raises `ConfigError` if it plainly could not."""
    file = Path(path).expanduser()
    if file.suffix.lower() not in _SUFFIXES:
        raise ConfigError(f"{file}: end its name with one of {', '.join(_SUFFIXES)}")
    if not file.parent.is_dir():
        raise ConfigError(f"{file}: its folder does not exist")
    return file


def is_grid(path: str | os.PathLike[str]) -> bool:
    """Whether a file's name asks for a table, which has a cell for every column."""
    return Path(path).suffix.lower() in (".csv", ".tsv", ".xlsx")


def write_rows(
    path: str | os.PathLike[str], header: Sequence[str], rows: Sequence[Mapping[str, Any]]
) -> None:
    """Replace the file, or raise `ConfigError` and leave it as it was.

    Values are text, whole numbers or lists of text. A row may leave out a list that is empty.
    """
    file = writable(path)
    try:
        target = file.resolve()
        with tempfile.TemporaryDirectory(dir=target.parent, prefix=".krites-") as folder:
            draft = Path(folder, file.name)
            _write(draft, header, rows)
            if target.exists():
                shutil.copymode(target, draft)
            draft.replace(target)
    except FileFault as fault:
        raise ConfigError(f"{file}: {fault}") from None
    except OSError as error:
        raise ConfigError(f"{file}: it cannot be written ({error.strerror or error})") from error


def _write(file: Path, header: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> None:
    match suffix := file.suffix.lower():
        case ".json":
            write_json(file, rows)
        case ".jsonl" | ".ndjson":
            write_json_lines(file, rows)
        case ".yaml" | ".yml":
            from krites_core.curation.files.yaml_files import write_yaml

            write_yaml(file, rows)
        case ".xlsx":
            from krites_core.curation.files.excel import write_excel

            write_excel(file, header, _as_cells(header, rows))
        case _:
            separator = "," if suffix == ".csv" else "\t"
            write_delimited(file, header, _as_cells(header, rows), separator=separator)


def _as_cells(header: Sequence[str], rows: Sequence[Mapping[str, Any]]) -> list[dict[str, Any]]:
    def cell(value: Any) -> Any:
        return join(value) if isinstance(value, list) else value

    return [{name: cell(row.get(name, [])) for name in header} for row in rows]
