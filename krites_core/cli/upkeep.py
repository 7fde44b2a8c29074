"""`krites forget`, `krites backup` and `krites copy`."""

from pathlib import Path
from typing import Annotated

import typer

from krites_core import ConfigError
from krites_core.cli.common import (
    DEFAULT_STORE,
    JsonOption,
    StoreOption,
    attach,
    load_embedder,
    note,
    print_json,
    progress,
    say,
    store_name,
)
from krites_core.storage.backends import is_address


def forget(
    tenant: Annotated[str, typer.Argument(metavar="TENANT", show_default=False)],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Erase all that came from one tenant.

    Its entries, cases, verdicts and shadow records go for good. Curated entries stay.

    Examples:
      krites forget north
    """
    if not tenant:
        # An unset shell variable would otherwise erase every verdict that has no tenant.
        raise typer.BadParameter("it is empty", param_hint="TENANT")
    with attach(store) as krites:
        answers = sum(traffic.tenant == tenant for traffic in krites.traffic())
        krites.forget(tenant)
    if as_json:
        print_json({"tenant": tenant, "generated_answers": answers})
    else:
        say(f"Erased all that came from {tenant!r}. Generated answers among it: {answers:,}")
    if not answers:
        note("The tenant had no generated answers. Its name must match exactly, so check it.")


def backup(
    folder: Annotated[str, typer.Argument(metavar="FOLDER", help="A new or empty folder.")],
    store: StoreOption = DEFAULT_STORE,
    as_json: JsonOption = False,
) -> None:
    """Back the store up, while the app runs.

    The folder is a store of its own. To restore, open it, or copy it into an empty store.

    Examples:
      krites backup backups/monday
      krites copy restored --store backups/monday
    """
    if is_address(folder):
        raise ConfigError("a backup goes into a folder; to fill a server, use `krites copy`")
    target = Path(folder).expanduser()
    with attach(store) as krites, progress("Backing up"):
        krites.backup(target)
    _describe(str(target), as_json)


def copy(
    target: Annotated[
        str,
        typer.Argument(
            metavar="TARGET", envvar="KRITES_TARGET", help="An empty folder, or an address."
        ),
    ],
    store: StoreOption = DEFAULT_STORE,
    re_embed: Annotated[
        str | None,
        typer.Option(
            metavar="NAME", help="Make every vector again: a built-in embedder or module:attribute."
        ),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Copy the whole store into an empty one, of any kind.

    Examples:
      krites copy postgresql://app@localhost/shop
      krites copy .krites-int8 --re-embed all-MiniLM-L6-v2-int8
    """
    if target == ":memory:":
        raise ConfigError("a copy in memory would end with this command; name a folder or a server")
    with attach(store) as krites, progress("Copying"):
        krites.copy_to(target, embedder=load_embedder(re_embed))
    _describe(target, as_json)


def _describe(store: str, as_json: bool) -> None:
    """Opens the new store, so that what is reported is what arrived."""
    with attach(store) as krites:
        held = krites.stats()
    sizes = {
        "curated_entries": held.curated_entries,
        "dynamic_entries": held.dynamic_entries,
        "verdicts": held.verdicts,
        "waiting_cases": held.queue_depth,
    }
    if as_json:
        print_json({"store": store_name(store)} | sizes)
    else:
        listed = ", ".join(f"{name.replace('_', ' ')}: {size:,}" for name, size in sizes.items())
        say(f"Wrote {store_name(store)} ({listed})")
