"""Parquet. Lists of numbers are not read, since traces often carry their embeddings."""

import re
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from krites_core.curation.files.limits import MAX_LINES
from krites_core.curation.files.records import as_cells
from krites_core.curation.files.table import Cells, FileFault, Table
from krites_core.errors import require

_VECTOR = re.compile(r"^\w*list<\w+: (halffloat|float|double)")


@contextmanager
def _parsing() -> Iterator[None]:
    try:
        yield
    except require("pyarrow", extra="replay").ArrowException as error:
        raise FileFault(f"it is not a Parquet file that can be read ({error})") from None


def read_parquet(path: Path, stack: ExitStack) -> Table:
    parquet = require("pyarrow.parquet", extra="replay")
    with _parsing():
        file = stack.enter_context(parquet.ParquetFile(path))
    if file.metadata.num_rows > MAX_LINES:
        raise FileFault(f"it is over the limit of {MAX_LINES:,} rows; split it")
    header = [name for field in file.schema_arrow for name in _names(field)]

    def rows(wanted: Sequence[int]) -> Iterator[Cells]:
        names = [field.name for field in file.schema_arrow if not _VECTOR.search(str(field.type))]
        with _parsing():
            batches = file.iter_batches(batch_size=1024, columns=names)
            records = enumerate((row for batch in batches for row in batch.to_pylist()), 1)
            for place, cells in as_cells(((f"row {n}", row) for n, row in records), header):
                yield place, {at: _text(cell) for at, cell in cells.items()}

    return Table("", header, rows)


def _names(field: Any) -> list[str]:
    inner = field.flatten()
    return [field.name] if inner == [field] else [name for each in inner for name in _names(each)]


def _text(cell: Any) -> Any:
    if isinstance(cell, int | float) and not isinstance(cell, bool):
        return None if cell != cell else str(cell)
    return cell
