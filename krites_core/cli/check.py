"""`krites check`."""

from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError, read_checks
from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    EncodingOption,
    JsonOption,
    StoreOption,
    attach,
    print_json,
    say,
    section,
)


def check(
    file: Annotated[
        Path | None,
        typer.Argument(metavar="[FILE]", help="Without one, the checks kept in the console."),
    ] = None,
    store: StoreOption = DEFAULT_STORE,
    embedder: EmbedderOption = None,
    encoding: EncodingOption = None,
    as_json: JsonOption = False,
) -> None:
    """Test that questions get the answers that they should.

    Each row has a `question`, and in `expected` an entry's id, or nothing if no vetted answer
    should be served. A row may have an `audience`. Exits with 1 if any row gets something else.
    Nothing is stored, counted or learned.

    Examples:
      krites check checks.csv
      krites check checks.csv --json
    """
    checks = read_checks(file, encoding=encoding) if file else None
    with attach(store, embedder) as krites:
        results = krites.check(checks)
    if not results:
        raise ConfigError("the store keeps no checks; name a file, or add some in the console")
    failed = [each for each in results if not each.passed]
    if as_json:
        rows = [
            {"question": each.check.question, "audience": each.check.audience}
            | {"expected": each.check.expected, "got": each.got}
            | {"passed": each.passed, "reason": each.reason}
            for each in results
        ]
        print_json({"passed": len(results) - len(failed), "failed": len(failed), "checks": rows})
    else:
        for each in failed:
            found = [("expected", each.check.expected), ("got", each.got), ("why", each.reason)]
            section(each.check.question[:200], [(at, text or "no answer") for at, text in found])
        say(f"{len(results) - len(failed):,} of {len(results):,} checks pass.")
    raise typer.Exit(1 if failed else 0)
