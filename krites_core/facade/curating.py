"""The methods of `Krites` that read, change and propose curated entries."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

from krites_core.curation import mining
from krites_core.curation.catalog import Progress, as_faq
from krites_core.curation.changes import Changes, embedder_advice
from krites_core.curation.expanding import WORDINGS, Drafts, Expander
from krites_core.curation.faq import Faq, read_faq
from krites_core.curation.files.table import ColumnError
from krites_core.errors import ConfigError, StoreError
from krites_core.facade.base import Facade
from krites_core.monitoring.monitor import log
from krites_core.text import checked_name
from krites_core.types import Curated, Page, Version

Entries = Iterable[Curated] | str | os.PathLike[str]


class Curating(Facade):
    def curate(self, entries: Entries) -> None:
        """Add or update curated entries by id. If one cannot be saved, none is."""
        self.sync(entries)

    def sync(
        self,
        entries: Entries,
        *,
        retire_missing: bool = False,
        dry_run: bool = False,
        compare: bool = False,
        progress: Progress | None = None,
        source: str = "",
        author: str = "",
    ) -> Changes:
        """`curate`, with a report. `retire_missing` also retires every entry that is not given.

        Given a file, or what `read_faq` returns, it keeps the fields that the file has no column
        for. `compare` reads every entry for near-identical questions with different answers.
        Each new version records `author` and `source`, which defaults to the file's name.
        """
        faq = read_entries(entries)
        changes = self._ready.catalog.sync(
            faq,
            retire_missing=retire_missing,
            dry_run=dry_run,
            compare=compare,
            progress=progress,
            source=checked_name(source, "source"),
            author=checked_name(author, "author"),
        )
        self._runtime.learn()
        return replace(
            changes, advice=embedder_advice(faq.entries, self._runtime.embedding.embedder)
        )

    def curated(self, *, strict: bool = False) -> Iterator[Curated]:
        """Every curated entry, in the order first written.

        A damaged one is left out. With `strict`, `StoreError` is then raised after the last.
        """
        store = self._ready.store
        damage = store.damage_seen()
        yield from store.all_curated()
        if strict and store.damage_seen() != damage:
            raise StoreError(
                "some curated entries are damaged and were left out; import them again from their"
                " file, or from a backup"
            )

    def search(
        self, text: str = "", *, retired: bool = False, offset: int = 0, limit: int = 50
    ) -> Page[Version]:
        """The latest version of each entry that holds `text` in its id, wordings or answer.

        Case does not matter. `retired` searches the retired entries instead.
        """
        if offset < 0 or limit < 0:
            raise ConfigError(f"offset={offset} and limit={limit} must both be 0 or more")
        text = checked_name(text, "search text").strip()
        return self._ready.store.search_curated(text, retired=retired, offset=offset, limit=limit)

    def versions(self, curated_id: str) -> list[Version]:
        """An entry's versions, newest first, also once it is retired. An unknown id has none."""
        return self._ready.store.versions(checked_name(curated_id, "curated id"))

    def edit(
        self, entry: Curated, *, base: int | None, source: str = "", author: str = ""
    ) -> Version:
        """Save one entry. `base` is the version number that the edit began from, or None if new.

        Raises `StaleEditError` if there is a later version, or a new entry's id is in use, and
        `ConfigError` if another entry gives the same people another answer to one of its wordings.
        """
        return self._ready.catalog.edit(entry, base, *_signature(source, author))

    def add_phrasings(
        self, curated_id: str, phrasings: Sequence[str], *, source: str = "", author: str = ""
    ) -> Version:
        """Add phrasings to an entry's latest version. Its verdicts stay valid."""
        curated_id = checked_name(curated_id, "curated id")
        return self._ready.catalog.add_phrasings(curated_id, phrasings, *_signature(source, author))

    def restore(
        self,
        curated_id: str,
        number: int,
        *,
        base: int | None = None,
        source: str = "",
        author: str = "",
        widen: bool = False,
    ) -> Version:
        """Save an earlier version as the newest, which also brings a retired entry back.

        Raises `StaleEditError` if `base` is given and is not the latest version's number, and
        `ConfigError` as `edit` does, or if that version is for a wider audience without `widen`.
        """
        curated_id = checked_name(curated_id, "curated id")
        return self._ready.catalog.restore(
            curated_id, number, base, *_signature(source, author), widen=widen
        )

    def retire(
        self, curated_id: str, *, base: int | None = None, source: str = "", author: str = ""
    ) -> Version | None:
        """Remove a curated entry, if it is there, and end its pointers. `restore` undoes it.

        Returns its latest version, or None for an unknown id. `base` is as in `restore`.
        """
        curated_id = checked_name(curated_id, "curated id")
        return self._ready.catalog.retire(curated_id, base, *_signature(source, author))

    def mine(
        self,
        *,
        share: float = mining.SHARE,
        similarity: float = mining.SIMILARITY,
        limit: int | None = None,
        progress: Progress | None = None,
    ) -> mining.Mined:
        """Group this cache's questions that got no curated answer, as `mine` does for a log.

        It changes nothing, and embeds only what the store has no vector for.
        """
        runtime = self._ready
        goal = mining.Goal(share, similarity, limit)
        return mining.mine_store(runtime.store, runtime.embedding, runtime.clock(), goal, progress)

    def expand(
        self,
        model: Any,
        *,
        wordings: int = WORDINGS,
        limit: int | None = None,
        progress: Progress | None = None,
    ) -> Iterator[Drafts]:
        """Have a model draft phrasings for each entry that has fewer than `wordings` of them.

        `model` is a `ClaudeJudge`, a `ModelJudge`, or a LangChain or LlamaIndex model. It is called
        once for each entry, up to `limit`, as the result is read. Nothing is saved. Raises
        `JudgeError` if no further call can succeed.
        """
        runtime = self._ready
        expander = Expander(runtime.store, runtime.embedding, model, wordings)
        return expander.run(runtime.clock(), limit, progress)


def _signature(source: str, author: str) -> tuple[str, str]:
    return checked_name(source, "source"), checked_name(author, "author")


def read_entries(given: Entries) -> Faq:
    """Read and check the argument of `curated=` or `sync`: entries, or the path of a file."""
    if not isinstance(given, str | os.PathLike):
        return as_faq([given] if isinstance(given, Curated) else given)
    try:
        faq = read_faq(given)
    except ColumnError as error:
        raise ColumnError(
            f"{error}. In Python, pass read_faq(path, ...) in place of the path: it takes"
            " question_column=, audience_columns=, ignore_columns= and the other options",
            error.columns,
            error.undecided,
        ) from None
    if faq.notes:
        shown = "; ".join(faq.notes[:3])
        log.warning("Krites read %s: %s (`krites import --dry-run` lists all)", given, shown)
    return faq
