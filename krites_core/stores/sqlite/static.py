"""The static tier in SQLite."""

import json
import sqlite3
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from krites_core.search.indexes.base import GROUP_BITS
from krites_core.storage.records import revision, wordings
from krites_core.stores import rows
from krites_core.stores.base import MAX_RETIRED, MAX_VERSIONS, SPARE_APPLIED, stale_edit
from krites_core.stores.shelves import RESTRICTED, Shapes, filing
from krites_core.stores.sqlite.mirror import STATIC
from krites_core.stores.sqlite.sql import (
    AMONG,
    increase,
    insert,
    keep_latest,
    listed,
    scalar,
    set_state,
    state,
)
from krites_core.stores.sqlite.tables import Tables
from krites_core.stores.static import Proposal, StaticReads, folded
from krites_core.types import Curated, Vector, Version

_KEPT_ITEMS, _KEPT_SEARCHES = 10_000, 2_000
_SMALL_SHELF = 256
_WHOLE_VECTOR = """
    typeof(vector) = 'blob' AND length(vector) = 4 * (SELECT value FROM state WHERE name = 'width')
"""
_UPSERT = """
    INSERT INTO curated
    VALUES (:id, :written, :shape, :revision, :folded, :conditions, :question, :answer, :phrasings)
    ON CONFLICT (id) DO UPDATE
    SET (written, shape, revision, folded, conditions, question, answer, phrasings)
        = (:written, :shape, :revision, :folded, :conditions, :question, :answer, :phrasings)
"""
_WORDINGS = f"SELECT id, curated_id, text, vector FROM wordings WHERE {_WHOLE_VECTOR} AND id"
_ADD_VERSION = """
    INSERT INTO versions
    SELECT id, ?2, ?3, ?4, ?5, revision, conditions, question, answer, phrasings
    FROM curated WHERE id = ?1
"""


@dataclass(slots=True)
class _Found:
    """What was read and searched for in one generation."""

    generation: int | None = None
    shapes: Shapes | None = None
    wordings: dict[int, sqlite3.Row] = field(default_factory=dict)
    shelves: dict[str, list[int] | None] = field(default_factory=dict)
    """The items of each small shelf, and None for a large one."""
    holders: dict[tuple[str, ...], list[str]] = field(default_factory=dict)
    searches: dict[tuple[str, bytes, int], tuple[list[Proposal], bool]] = field(
        default_factory=dict
    )

    def size(self) -> int:
        return len(self.wordings) + len(self.shelves) + len(self.holders)


class StaticTier(Tables, StaticReads):
    _found = _Found()

    def generation(self) -> int:
        return self._counter("generation")

    def all_curated(self) -> Iterator[Curated]:
        query = "SELECT rowid, * FROM curated WHERE rowid > ? ORDER BY 1"
        for page in self._database.scan(query, self._on_fault):
            yield from rows.sound(page, rows.curated, self._on_fault)

    def write_order(self) -> list[str]:
        query = "SELECT rowid, written, id FROM curated WHERE rowid > ? ORDER BY 1"
        found = (row for page in self._database.scan(query, self._on_fault) for row in page)
        return [row["id"] for row in sorted(found, key=lambda row: row["written"])]

    def wording_vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        found = self._database.browse(
            "SELECT value, vector FROM json_each(?) AS wanted JOIN wordings ON wordings.id = ("
            " SELECT item FROM filings JOIN wordings ON id = item"
            f" WHERE filings.key = wanted.value AND {_WHOLE_VECTOR})",
            listed(keys),
        )
        return {key: rows.vector(raw) for key, raw in found}

    def write_curated(
        self,
        entries: Sequence[Curated],
        vectors: Mapping[str, Vector],
        retire: Collection[str],
        *,
        now: float = 0.0,
        source: str = "",
        bases: Mapping[str, int] | None = None,
        applied: Collection[str] = (),
    ) -> None:
        written = {entry.id: entry for entry in entries}
        with self._database.write(patient=True) as db:
            for curated_id, base in (bases or {}).items():
                if (latest := _latest(db, curated_id)[0]) != base:
                    raise stale_edit(curated_id, base, latest)
            _retire(db, [at for at in retire if at not in written], now, source)
            write_entries(db, written.values(), vectors, now, source)
            add_applied(db, applied)
            increase(db, "generation")
        # The write stands whatever happens next, and upkeep tries these again.
        with self._reporting():
            self._database.checkpoint()
            self._mirror.catch_up()

    def applied(self, keys: Collection[str]) -> set[str]:
        query = f"SELECT key FROM applied WHERE key {AMONG}"
        return {key for (key,) in self._database.browse(query, listed(keys))}

    def all_applied(self) -> list[str]:
        query = "SELECT position, key FROM applied WHERE position > ? ORDER BY 1"
        return [key for page in self._database.scan(query, self._on_fault) for _, key in page]

    def versions(self, curated_id: str) -> list[Version]:
        query = "SELECT * FROM versions WHERE id = ? ORDER BY number DESC"
        return self._select(rows.version, query, curated_id)

    def put_versions(self, histories: Sequence[Sequence[Version]]) -> None:
        with self._database.write(patient=True) as db:
            for history in histories:
                curated_id = history[0].entry.id
                db.execute("DELETE FROM versions WHERE id = ?", (curated_id,))
                for version in history:
                    insert(db, "versions", rows.from_version(version))
                if history[0].retired:
                    db.execute("REPLACE INTO retired VALUES (NULL, ?)", (curated_id,))

    def _ids(self, *, retired: bool) -> list[str]:
        where = "retired ORDER BY position DESC" if retired else "curated ORDER BY rowid"
        return [at for (at,) in self._database.browse(f"SELECT id FROM {where}")]

    def _matching(self, text: str, retired: bool, offset: int, limit: int) -> tuple[list[str], int]:
        if retired:
            return super()._matching(text, retired, offset, limit)
        # One pass, and only the page's rows are made into objects.
        found = "SELECT rowid FROM curated" + " WHERE instr(folded, ?)" * bool(text)
        query = f"SELECT json_group_array(rowid) FROM ({found})"
        places = sorted(json.loads(self._database.browse(query, *filter(None, [text]))[0][0]))
        query = f"SELECT id FROM curated WHERE rowid {AMONG} ORDER BY rowid"
        page = self._database.read(query, listed(places[offset : offset + limit]))
        return [at for (at,) in page], len(places)

    def _latest_versions(self, ids: Sequence[str]) -> Iterable[rows.Row]:
        return self._database.read(
            "SELECT versions.* FROM json_each(?) AS wanted JOIN versions ON versions.id = value"
            " AND number = (SELECT max(number) FROM versions WHERE id = value) ORDER BY wanted.key",
            listed(ids),
        )

    def _read_curated(self, ids: Collection[str]) -> Iterable[Curated]:
        return self._select(rows.curated, f"SELECT * FROM curated WHERE id {AMONG}", listed(ids))

    def _found_in(self, generation: int) -> _Found:
        found = self._found
        if found.generation != generation:
            self._found = found = _Found(generation)
        elif found.size() > _KEPT_ITEMS:
            self._found = found = _Found(generation, found.shapes)
        elif len(found.searches) > _KEPT_SEARCHES:
            found.searches = {}
        return found

    def _shapes(self, generation: int) -> Shapes:
        found = self._found_in(generation)
        if found.shapes is None:
            query = "SELECT DISTINCT shape FROM curated WHERE shape != ''"
            found.shapes = Shapes(shape for (shape,) in self._database.read(query))
        return found.shapes

    def _holders(self, generation: int, key: str, shelves: Sequence[str]) -> Sequence[str]:
        holders = self._found_in(generation).holders
        if (ids := holders.get((key, *shelves))) is None:
            found = self._database.read(
                "SELECT curated_id FROM filings JOIN wordings ON id = item"
                f" WHERE filings.key = ? AND shelf {AMONG} ORDER BY item DESC",
                key,
                listed(shelves),
            )
            ids = holders[key, *shelves] = [at for (at,) in found]
        return ids

    def _propose(
        self, generation: int, shelf: str, vector: Vector, count: int
    ) -> tuple[Sequence[Proposal], bool]:
        found, search = self._found_in(generation), (shelf, vector.tobytes(), count)
        if known := found.searches.get(search):
            return known
        # An index in Chroma is slow to find a small shelf among other shelves, and can overlook it.
        among_others = self._has_outside_index and self._small_shelf(found, RESTRICTED) != []
        items = self._small_shelf(found, shelf) if among_others else None
        searched = items is None
        if items is None:
            items = self._mirror.search_groups(generation, STATIC + shelf, vector, count)
        kept = found.wordings
        if missing := [item for item in items if item not in kept]:
            read = self._database.read(f"{_WORDINGS} {AMONG}", listed(missing))
            kept.update((row[0], row) for row in read)
        proposals = [
            Proposal(curated_id, text, rows.cosine(raw, vector), item >> GROUP_BITS)
            for item, curated_id, text, raw in filter(None, map(kept.get, items))
        ]
        if searched:
            result = proposals, len(items) == count
        else:
            result = _nearest_of_each(proposals, count)
        if proposals:
            found.searches[search] = result
        return result

    def _small_shelf(self, found: _Found, shelf: str) -> list[int] | None:
        if shelf not in found.shelves:
            query = f"SELECT item FROM filings WHERE shelf = ? LIMIT {_SMALL_SHELF + 1}"
            items = [item for (item,) in self._database.read(query, shelf)]
            found.shelves[shelf] = items if len(items) <= _SMALL_SHELF else None
        return found.shelves[shelf]


def _nearest_of_each(proposals: list[Proposal], count: int) -> tuple[list[Proposal], bool]:
    nearest: dict[str, Proposal] = {}
    for near in sorted(proposals, key=lambda near: (-near.cosine, -near.written)):
        nearest.setdefault(near.curated_id, near)
    return list(nearest.values())[:count], len(nearest) > count


def write_entries(
    db: sqlite3.Connection,
    entries: Iterable[Curated],
    vectors: Mapping[str, Vector],
    now: float,
    source: str,
) -> None:
    written = state(db, "writes")
    for entry in entries:
        written += 1
        shape, shelves = filing(entry)
        row = rows.from_curated(entry)
        db.execute(_UPSERT, row | {"written": written, "shape": shape, "folded": folded(row)})
        db.execute("DELETE FROM wordings WHERE curated_id = ?", (entry.id,))
        for item, (key, text) in enumerate(wordings(entry).items(), written << GROUP_BITS):
            wording = (item, key, entry.id, text, rows.blob(vectors.get(key)))
            db.execute("INSERT INTO wordings VALUES (?, ?, ?, ?, ?)", wording)
            db.executemany(
                "INSERT INTO filings VALUES (?, ?, ?)", [(item, shelf, key) for shelf in shelves]
            )
        number, current = _latest(db, entry.id)
        if current != revision(entry):
            _add_version(db, entry.id, number + 1, False, now, source)
            db.execute("DELETE FROM retired WHERE id = ?", (entry.id,))
    set_state(db, "writes", written)


def add_applied(db: sqlite3.Connection, keys: Collection[str]) -> None:
    if keys:
        db.executemany("REPLACE INTO applied VALUES (NULL, ?)", [(key,) for key in keys])
        keep_latest(db, "applied", SPARE_APPLIED + 2 * scalar(db, "SELECT count(*) FROM curated"))


def _latest(db: sqlite3.Connection, curated_id: str) -> tuple[int, str]:
    """The number of an entry's latest version, and its revision unless it is retired."""
    row = db.execute(
        "SELECT number, iif(retired, '', revision) FROM versions WHERE id = ?"
        " ORDER BY number DESC LIMIT 1",
        (curated_id,),
    ).fetchone()
    return (row[0], row[1]) if row else (0, "")


def _add_version(
    db: sqlite3.Connection, curated_id: str, number: int, retired: bool, now: float, source: str
) -> bool:
    """Save the entry as it stands. False if there is no such entry."""
    if not db.execute(_ADD_VERSION, (curated_id, number, retired, now, source)).rowcount:
        return False
    if (oldest := number - MAX_VERSIONS) > 0:
        db.execute("DELETE FROM versions WHERE id = ? AND number <= ?", (curated_id, oldest))
    return True


def _retire(db: sqlite3.Connection, ids: Sequence[str], now: float, source: str) -> None:
    for at in ids:
        if _add_version(db, at, _latest(db, at)[0] + 1, True, now, source):
            db.execute("REPLACE INTO retired VALUES (NULL, ?)", (at,))
        db.execute("DELETE FROM wordings WHERE curated_id = ?", (at,))
        db.execute("DELETE FROM curated WHERE id = ?", (at,))
        db.execute("DELETE FROM counts WHERE period = 0 AND name = ?", (f"used:{at}",))
    if ids:
        oldest = f"SELECT id FROM retired ORDER BY position DESC LIMIT -1 OFFSET {MAX_RETIRED}"
        for table in ("versions", "retired"):
            db.execute(f"DELETE FROM {table} WHERE id IN ({oldest})")
