"""`krites versions` and `krites restore`."""

from datetime import UTC, datetime
from typing import Annotated

import typer

from krites_core import ConfigError, Krites
from krites_core.cli.common import (
    DEFAULT_STORE,
    EmbedderOption,
    JsonOption,
    StoreOption,
    attach,
    print_json,
    say,
    table,
)
from krites_core.cli.curating_parts import describe_difference
from krites_core.curation.changes import differences
from krites_core.curation.fields import as_record
from krites_core.reporting.figures import plain
from krites_core.types import Version

_FOUND = 20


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
    changed = map(describe_difference, differences(earlier.entry, version.entry))
    return [*(["brought back"] if earlier.retired else []), *changed] or ["no change"]


def _when(version: Version) -> str:
    """Entries from before versions were kept have no time."""
    saved = datetime.fromtimestamp(version.saved_at, UTC)
    return f"{saved:%Y-%m-%d %H:%M}" if version.saved_at else ""


def _record(version: Version) -> dict[str, object]:
    fields = ("number", "retired", "saved_at", "source")
    return {name: getattr(version, name) for name in fields} | {"entry": as_record(version.entry)}
