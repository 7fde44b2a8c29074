"""Curated entries, to and from the files that their owners keep."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from krites_core.curation import names
from krites_core.errors import ConfigError
from krites_core.files.columns import Column, fold
from krites_core.files.reading import read_rows
from krites_core.files.row import Row
from krites_core.files.writing import write_rows
from krites_core.text import normalise
from krites_core.types import Curated

_YES = frozenset(["yes", "y", "x", "true", "1", "ok", "accept", "accepted"])
_NO = frozenset(["no", "n", "false", "0"])


@dataclass(frozen=True, slots=True)
class Faq:
    """What a file holds. `notes` tell of every repeat and skipped row, by place, not by text.

    `skipped` counts the rows that gave no entry and no phrasing. `proposals` says that the file
    came from mining, so that only its accepted rows were read.
    """

    entries: list[Curated]
    notes: list[str]
    skipped: int
    proposals: bool


def read_faq(
    path: str | os.PathLike[str],
    *,
    question_column: str | None = None,
    answer_column: str | None = None,
    id_column: str | None = None,
    phrasing_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> Faq:
    """Read a CSV, TSV, Excel, JSON, JSON Lines or YAML file of questions and answers.

    Columns are found by their usual names unless given; "" ignores the ids or phrasings.
    `sheet` picks one of several sheets or lists, or "*" for all. Raises `ConfigError`, naming the
    cause and the fix, for a file that is ambiguous, past a limit, or without any entry.
    """
    columns = [
        Column("question", names.FAQ_QUESTION, question_column, required=True),
        Column("answer", names.FAQ_ANSWER, answer_column, required=True),
        Column("id", names.ID, id_column),
        Column("phrasing", names.PHRASING, phrasing_column),
        Column("accept", [names.ACCEPT]),
        Column("draft", [fold(names.DRAFT)]),
    ]
    reader = _Reader()
    for row in read_rows(path, columns, encoding=encoding, sheet=sheet, notes=reader.notes):
        reader.add(row)
    faq = reader.finish()
    if not faq.entries:
        why = "; ".join(faq.notes[:3]) or "there is no row under its header"
        raise ConfigError(f"{path}: it gives no entries ({why})")
    return faq


def as_record(entry: Curated) -> dict[str, Any]:
    record = {"id": entry.id, "question": entry.question, "answer": entry.answer}
    return {**record, "phrasings": list(entry.phrasings)} if entry.phrasings else record


def write_faq(path: str | os.PathLike[str], entries: Iterable[Curated]) -> None:
    """Write entries in the format that the file's name gives, so that `read_faq` returns them.

    Raises `ConfigError`, and leaves any earlier file as it was, if they cannot be written.
    """
    write_rows(path, ["id", "question", "answer", "phrasings"], list(map(as_record, entries)))


@dataclass(slots=True)
class _Draft:
    """An entry that later rows may still add to."""

    place: str
    question: str
    answer: str
    phrasings: list[str]


class _Reader:
    def __init__(self) -> None:
        self._drafts: dict[str, _Draft] = {}
        # The id of the entry that each wording was last seen in.
        self._askers: dict[str, str] = {}
        self._above: tuple[str, str] | None = None
        """The table and id of the last row that was kept."""
        self.notes: list[str] = []
        self._skipped = self._unaccepted = 0
        self._proposals = False

    def add(self, row: Row) -> None:
        if not self._is_accepted(row):
            self._unaccepted += 1
            return
        listed = isinstance(row.value("question"), list)
        questions = row.texts("question") if listed else [row.text("question") or ""]
        if row.cells.get("phrasing") != row.cells["question"]:
            questions += row.texts("phrasing")
        questions = [text for text in questions if text]
        answer, given = row.text("answer"), row.text("id")
        # Further apart, the same id may be a slip, or another sheet's own numbering.
        if answer is None and given and self._above == (row.table, given):
            answer = self._drafts[given].answer
        if not questions or answer is None:
            self._skipped += 1
            self.notes.append(
                f"{row.place} has no {'answer' if questions else 'question'}: skipped"
            )
            return
        try:
            entry = Curated(questions[0], answer, given, phrasings=questions[1:])
        except ConfigError as error:
            raise row.error(str(error)) from None
        self._keep(row, entry)
        self._above = row.table, entry.id

    def _is_accepted(self, row: Row) -> bool:
        if "accept" not in row.cells and "draft" not in row.cells:
            return True
        self._proposals = True
        if "accept" not in row.cells:
            raise row.error(
                f"its answers are drafts; add an {names.ACCEPT!r} column, and put yes in it"
            )
        mark = (row.text("accept") or "no").strip().casefold()
        if mark not in _YES | _NO:
            raise row.error(
                f"{names.ACCEPT!r} is neither yes nor no; correct it, or rename the column"
            )
        return mark in _YES

    def _keep(self, row: Row, entry: Curated) -> None:
        wordings = {normalise(text): text for text in (entry.question, *entry.phrasings)}
        for other in dict.fromkeys(self._askers[key] for key in wordings if key in self._askers):
            self.notes.append(self._repeat(row.place, entry, other))
        new = [text for key, text in wordings.items() if self._askers.get(key) != entry.id]
        draft = self._drafts.get(entry.id)
        if draft is None:
            self._drafts[entry.id] = _Draft(
                row.place, entry.question, entry.answer, [*entry.phrasings]
            )
        elif draft.answer == entry.answer or normalise(draft.question) == normalise(entry.question):
            self._skipped += not new
            draft.place, draft.answer = row.place, entry.answer
            draft.phrasings += new
        else:
            raise row.error(
                f"it has the id of {draft.place}, with another question and answer. Give each"
                " entry its own id, or ignore the ids with --id-column ''"
            )
        self._askers |= dict.fromkeys(wordings, entry.id)

    def _repeat(self, place: str, entry: Curated, other: str) -> str:
        earlier = self._drafts[other]
        repeats = f"{place} repeats the question of {earlier.place}"
        if earlier.answer == entry.answer:
            return f"{repeats}, with the same answer"
        if other == entry.id:
            return f"{repeats} with a different answer: the later one is kept"
        return f"{repeats} with a different answer: both are kept, but only one can be served"

    def finish(self) -> Faq:
        if self._unaccepted:
            self.notes.append(
                f"proposals not accepted: {self._unaccepted:,}; put yes under {names.ACCEPT!r}"
                " for each one to import"
            )
        entries = [
            Curated(draft.question, draft.answer, id, phrasings=draft.phrasings)
            for id, draft in self._drafts.items()
        ]
        return Faq(entries, self.notes, self._skipped + self._unaccepted, self._proposals)
