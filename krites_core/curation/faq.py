"""Curated entries, to and from the files that their owners keep."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from krites_core.curation import names, shapes
from krites_core.curation.fields import FIELDS, as_list, as_record, plain_fields
from krites_core.curation.files.columns import Column, fold
from krites_core.curation.files.reading import UNUSED, read_rows
from krites_core.curation.files.writing import is_grid, write_rows
from krites_core.curation.gathering import Gatherer
from krites_core.errors import ConfigError
from krites_core.types import Curated


@dataclass(frozen=True, slots=True)
class Faq:
    """What a file holds. `Krites.sync` and `curated=` take it whole.

    notes: every repeat, skipped row and unused column.
    skipped: how many rows gave no entry and no phrasing.
    proposals: the file came from `mine` or `expand`, so only its accepted rows were read.
    additions: accepted phrasings for entries that are already stored, by id.
    source: the file's name. path: where it is.
    lacks: the fields that the file has no column for.
    audience_keys: the keys that have a column of their own.
    """

    entries: list[Curated]
    notes: list[str]
    skipped: int
    proposals: bool
    additions: dict[str, list[str]] = field(default_factory=dict)
    source: str = ""
    lacks: frozenset[str] = frozenset()
    audience_keys: frozenset[str] = frozenset()
    path: str = field(default="", compare=False)

    def __iter__(self) -> Iterator[Curated]:
        return iter(self.entries)

    def __len__(self) -> int:
        return len(self.entries)

    def __bool__(self) -> bool:
        return bool(self.entries or self.additions)

    def over(self, stored: Curated, entry: Curated) -> Curated:
        """Returns `entry`, with the values of `stored` for the fields that the file lacks."""
        attributes = (FIELDS[name].attribute for name in self.lacks)
        kept = {name: getattr(stored, name) for name in attributes}
        if entry.draft:
            kept.pop("draft", None)
        if "audience" in kept:
            given = {key.casefold() for key in self.audience_keys}
            others = {k: v for k, v in stored.audience.items() if k.casefold() not in given}
            kept["audience"] = {**others, **entry.audience}
        if all(getattr(entry, name) == value for name, value in kept.items()):
            return entry
        try:
            return replace(entry, **kept)
        except ConfigError as error:
            raise ConfigError(f"{self.source}, with stored entry {entry.id!r}: {error}") from None


def read_faq(
    path: str | os.PathLike[str],
    *,
    question_column: str | None = None,
    answer_column: str | None = None,
    id_column: str | None = None,
    phrasing_column: str | None = None,
    audience_columns: Sequence[str] = (),
    valid_from_column: str | None = None,
    valid_until_column: str | None = None,
    status_column: str | None = None,
    ignore_columns: Sequence[str] = (),
    day_first: bool | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
    base_url: str | None = None,
) -> Faq:
    """Read a CSV, Excel, JSON, YAML, Markdown or HTML file of answers, or a folder or zip of them.

    Columns are found by their usual names unless given, and "" ignores an optional one.
    `audience_columns` are audience keys beside `locale` and `language`. A column that may limit an
    answer's reach, such as `plan`, must be among them or in `ignore_columns`. `day_first` says how
    to read a date such as 01/02/2027. `sheet` picks one of several sheets or lists, or "*" for all.
    `base_url` is the address that relative links are joined to. Raises `ConfigError`, naming the
    cause and the fix, for a source that is ambiguous, past a limit, or without any entry.
    """
    given = {
        "question": question_column,
        "answer": answer_column,
        "id": id_column,
        "phrasing": phrasing_column,
        "valid_from": valid_from_column,
        "valid_until": valid_until_column,
        "status": status_column,
    }
    columns = faq_columns(given, audience_columns, ignore_columns)
    notes: list[str] = []
    gatherer = Gatherer(
        day_first, base_url and _folder_address(base_url), "" in [*audience_columns]
    )
    shape = None if question_column and answer_column else shapes.as_records
    for row in read_rows(path, columns, encoding=encoding, sheet=sheet, notes=notes, shape=shape):
        gatherer.add(row)
    entries = gatherer.finish()
    if not entries and not gatherer.additions:
        why = (
            "; ".join((gatherer.notes or [n for n in notes if not n.startswith(UNUSED)])[:3])
            or "there is no row under its header"
        )
        raise ConfigError(f"{path}: it gives no entries ({why})")
    if gatherer.proposals:
        # A proposal's other columns are there to help the person who edits it.
        notes = [note for note in notes if not note.startswith(UNUSED)]
    return Faq(
        entries,
        notes + gatherer.notes,
        gatherer.skipped,
        gatherer.proposals,
        gatherer.additions,
        Path(os.path.abspath(path)).name,
        frozenset(FIELDS) - gatherer.fields,
        frozenset(gatherer.keys),
        os.path.abspath(path),
    )


def _folder_address(url: str) -> str:
    """An address that ends with a slash, unless it names a page."""
    if not re.match(r"https?://[^\s/\[\]]+(/\S*)?$", url):
        raise ConfigError(f"--base-url {url!r} is not an address such as https://example.com/help/")
    return url if re.search(r"(/|\.html?|\.php)$", url) else f"{url}/"


def faq_columns(
    given: Mapping[str, str | None], audience_columns: Sequence[str], ignore_columns: Sequence[str]
) -> list[Column]:
    """A FAQ's columns, with the names `given` by role. A key's role is "audience <key>"."""
    keys, ignored = list(dict.fromkeys(as_list(audience_columns))), as_list(ignore_columns)
    # Giving "" for a column ignores all that would have been taken for it.
    unwanted = [re.escape(fold(name)) for name in ignored]
    limiting = {
        "valid_from": names.VALID_FROM,
        "valid_until": names.VALID_UNTIL,
        "status": names.STATUS,
    }
    unwanted += [each for role in limiting if given.get(role) == "" for each in limiting[role]]
    unwanted += [*names.IS_DRAFT, *names.IS_PUBLISHED] if given.get("status") == "" else []
    unwanted += [*names.KEYS, "audience"] if "" in keys else []
    named = "|".join(re.escape(fold(name)) for name in keys if name) or "$^"
    return [
        Column(
            "question",
            names.FAQ_QUESTION,
            given.get("question"),
            required=True,
            loose=names.LOOSE_QUESTION,
        ),
        Column(
            "answer", names.FAQ_ANSWER, given.get("answer"), required=True, loose=names.LOOSE_ANSWER
        ),
        Column("id", names.ID, given.get("id")),
        Column("phrasing", names.PHRASING, given.get("phrasing")),
        Column("not_for", names.NOT_FOR),
        Column("ignored", [f"(?!({named})$)({'|'.join(unwanted)})"] if unwanted else [], sole=True),
        *(Column(f"audience {key}", (), key, sole=True) for key in keys if key),
        *(Column(f"audience {key}", [key]) for key in names.KEYS if key not in keys),
        Column("audience", ["audience"], "" if "" in keys else None, nested=True),
        *(
            Column(role, usual, given.get(role), sole=bool(given.get(role)))
            for role, usual in limiting.items()
        ),
        Column("status draft", names.IS_DRAFT),
        Column("status published", names.IS_PUBLISHED),
        Column("segment", names.SEGMENT),
        *(Column(role, patterns) for role, patterns in names.OTHER_ROLES.items()),
    ]


def write_faq(path: str | os.PathLike[str], entries: Iterable[Curated]) -> None:
    """Write entries in the format that the file's name gives, so that `read_faq` returns them.

    Raises `ConfigError`, and leaves any earlier file as it was, if they cannot be written.
    """
    whole = is_grid(path)
    rows = [{"id": each.id, **plain_fields(each)} if whole else as_record(each) for each in entries]
    write_rows(path, ["id", *FIELDS], rows)
