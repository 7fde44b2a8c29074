"""The methods of `Krites` that read and change curated entries."""

import os
from collections.abc import Iterable, Iterator

from krites_core.curation.catalog import Changes, Progress
from krites_core.curation.faq import read_faq
from krites_core.facade.base import Facade
from krites_core.reporting.monitor import log
from krites_core.text import checked_name
from krites_core.types import Curated

Entries = Iterable[Curated] | str | os.PathLike[str]


class Curating(Facade):
    def curate(self, entries: Entries) -> None:
        """Upsert curated entries by id, all or none."""
        self.sync(entries)

    def sync(
        self,
        entries: Entries,
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
        compare: bool = False,
        progress: Progress | None = None,
    ) -> Changes:
        """`curate`, with a report. `retire_missing` also retires every entry that is not given.

        `compare` reads the whole static tier for near-identical questions with different answers.
        """
        changes = self._ready.catalog.sync(
            read_entries(entries),
            retire_missing=retire_missing,
            dry_run=dry_run,
            compare=compare,
            progress=progress,
        )
        self._runtime.learn()
        return changes

    def curated(self) -> Iterator[Curated]:
        """Every curated entry, in the order first written."""
        yield from self._ready.store.all_curated()

    def retire(self, curated_id: str) -> None:
        """Remove a curated entry, if it is there, and end its pointers."""
        self._ready.catalog.retire(checked_name(curated_id, "curated id"))
        self._runtime.learn()


def read_entries(given: Entries) -> Iterable[Curated]:
    if isinstance(given, Curated):
        return [given]
    if not isinstance(given, str | os.PathLike):
        return given
    faq = read_faq(given)
    if faq.notes:
        shown = "; ".join(faq.notes[:3])
        log.warning("Krites read %s: %s (`krites import --dry-run` lists all)", given, shown)
    return faq.entries
