"""Phrasings that a model drafts for entries that have few, checked before a person sees them."""

import os
from collections.abc import Iterable, Iterator
from typing import Any

from krites_core.curation import names
from krites_core.curation.catalog import Progress
from krites_core.curation.files.writing import write_rows
from krites_core.errors import ConfigError, JudgeError
from krites_core.judging.drafting import MAX_DRAFT_CHARS, Drafter, can_draft, with_few_wordings
from krites_core.judging.drafting import Drafts as Drafts
from krites_core.judging.judges import as_judge
from krites_core.search.embedding import Embedding
from krites_core.storage.records import wordings
from krites_core.storage.store import Store

WORDINGS = 10

_MAX_WORDINGS = 50
_FAILURES_IN_A_ROW = 3


class Expander:
    def __init__(self, store: Store, embedding: Embedding, model: Any, count: int) -> None:
        judge = as_judge(model)
        if judge is None or not can_draft(judge):
            raise ConfigError(
                "drafting phrasings needs a model that writes text: Claude, a LangChain or"
                " LlamaIndex model, or a judge with `draft(entry, count)`"
            )
        if not 2 <= count <= _MAX_WORDINGS:
            raise ConfigError(f"wordings={count!r} is out of range; use 2 to {_MAX_WORDINGS}")
        self._store, self._drafter, self._count = store, Drafter(store, embedding, judge), count

    def run(self, now: float, limit: int | None, progress: Progress | None) -> Iterator[Drafts]:
        """Entries with the fewest wordings go first. Drafts and ended entries are left out."""
        entries = with_few_wordings(self._store.all_curated(), self._count, now)[:limit]
        failures = 0
        for done, entry in enumerate(entries, 1):
            try:
                drafts = self._drafter.draft(entry, self._count - len(wordings(entry)))
                failures = 0
            except JudgeError as error:
                if error.permanent or (failures := failures + 1) == _FAILURES_IN_A_ROW:
                    raise
                drafts = Drafts(entry, usage=error.usage, error=str(error))
            if progress:
                progress(done, len(entries))
            yield drafts


def write_drafts(path: str | os.PathLike[str], drafts: Iterable[Drafts]) -> None:
    """Write a row for each phrasing. `read_faq` takes only the rows marked as accepted."""
    header = [names.ACCEPT, "question", "entry_question", "entry_answer", "add_to"]
    rows = (
        ["no", text, each.entry.question, each.entry.answer[:MAX_DRAFT_CHARS], each.entry.id]
        for each in drafts
        for text in each.phrasings
    )
    write_rows(path, header, [dict(zip(header, row, strict=True)) for row in rows])
