"""Copies a whole store, record by record, so that any backend can be either end."""

import json
import shutil
import tempfile
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from krites_core.errors import ConfigError, StoreError
from krites_core.search.embedders import can_read
from krites_core.storage import layout
from krites_core.storage.backends import backend_at
from krites_core.storage.codec import decode, pack
from krites_core.storage.contract import Backend, Position, Record, RecordKey, lots, purge, walk
from krites_core.storage.records import Drafted, applied_key, wordings
from krites_core.types import Embedder, Vector, Version

_ASKED = (layout.ENTRY, layout.CASE, layout.VERDICT)
"""The kinds whose vector is that of a question."""
_AWAITS = "awaits_copy"
_TIMEOUT_SECONDS = 60


def backup(source: Backend, folder: Path) -> None:
    """Write a SQLite store into a new or empty folder. The file appears only once it is complete.

    If the store is damaged, the backup holds all that could be read, and `StoreError` is raised.
    """
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise ConfigError(f"{folder} is not empty; back up into a new or empty folder")
        with tempfile.TemporaryDirectory(prefix="partial-", dir=folder) as partial:
            target = backend_at(Path(partial), timeout_seconds=_TIMEOUT_SECONDS, on_fault=_fail)
            with closing(target):
                whole = _Copy(source, target, None).run()
            for file in Path(partial).iterdir():
                shutil.move(file, folder)
    except OSError as error:
        raise ConfigError(f"cannot back up into {folder}: {error.strerror}") from error
    if not whole:
        raise StoreError(f"the store was damaged. All that could be read is in {folder}")


def copy(source: Backend, target: Backend, embedder: Embedder | None = None) -> None:
    """Fill an empty store from another, which may be in use.

    Given an embedder other than the source's, every vector is made again with it. If the source is
    damaged, the target gets all that could be read, and `StoreError` is raised.
    """
    if embedder and embedder.id == _setting(source, "embedder"):
        embedder = None
    if not _Copy(source, target, embedder).run():
        raise StoreError("the source store was damaged. All that could be read has been copied")


class _GapError(StoreError):
    """The source's journal broke off, as it does when a damaged file is rebuilt."""


class _Copy:
    """Walks the source, and between lots replays what has changed in it since the start.

    So the target ends as the source was at one moment, with no half of an import or a verdict.
    """

    def __init__(self, source: Backend, target: Backend, embedder: Embedder | None) -> None:
        self._source, self._target, self._embedder = source, target, embedder
        self._whole = True
        self._settings: dict[str, str | None] = {
            "embedder": embedder.id if embedder else _setting(source, "embedder"),
            "width": str(embedder.embed(["a"]).shape[1]) if embedder else _setting(source, "width"),
        }

    def run(self) -> bool:
        """Copy, and say whether nothing had to be left out."""
        source, target, source_id = self._source, self._target, self._source.open() or ""
        again = self._check_target(source_id, target.open() or "")
        target.commit([layout.setting_record(_AWAITS, source_id)], patient=True)
        try:
            position = self._copy_records()
        except _GapError:
            self._whole = False
            position = self._copy_records()
        counters = source.counters()
        for names in lots(target.counters() if again else (), 2_000):
            target.add(drop=names)
        for pairs in lots(counters.items(), 2_000):
            target.add(dict(pairs))
        ended = {**self._settings, _AWAITS: ""}
        settings = [layout.setting_record(at, one) for at, one in ended.items() if one is not None]
        target.skip(position.number)
        target.commit(settings, patient=True)
        return self._whole

    def _check_target(self, source_id: str, target_id: str) -> bool:
        """Raises unless the target may be filled. True if a copy from here was cut short there.

        A store that an app has made again from `curated=` may be, until people have worked on it.
        """
        source, target = self._source, self._target
        for name, value in self._settings.items():
            if value and (found := _setting(target, name) or value) != value:
                raise ConfigError(
                    f"the target store has {name} {found!r}, not {value!r}; copy into a new store"
                )
        awaits = _setting(target, _AWAITS)
        held = {layout.CURATED, layout.ENTRY, layout.VERDICT, layout.CASE} & {*target.kinds()}
        if source_id != target_id and (awaits == source_id or not held):
            return awaits == source_id
        keys = [
            RecordKey(layout.APPLIED, applied_key(decode(layout.Current, one.body).version.entry))
            for one in walk(target, layout.CURATED)
            if one.body
        ]
        same_app = awaits is None and keys and _has_all(source, keys)
        untouched = _has_all(target, keys) and not target.count(layout.RULING)
        if source_id != target_id and untouched and (same_app or awaits == layout.AFTER_A_LOSS):
            return False
        raise ConfigError("the target store already holds data; copy into a new store")

    def _copy_records(self) -> Position:
        source, position = self._source, self._source.read(patient=True).head
        self._empty_target()
        kinds: list[str] = []
        while new := [kind for kind in source.kinds() if kind not in kinds]:
            kinds += new
            for kind in new:
                for lot in lots(walk(source, kind)):
                    self._write(lot)
                    position = self._replay(position, kinds)
        return self._replay(position, kinds)

    def _empty_target(self) -> None:
        """Entries that only the target has stay, as a newer `curated=` may have brought them."""
        source, target = self._source, self._target
        for kind in {*target.kinds()} - {layout.SETTING, layout.APPLIED}:
            if kind not in (layout.CURATED, layout.VERSION):
                purge(target, kind)
        ended = (walk(source, kind, bodies=False) for kind in (layout.CURATED, layout.RETIRED))
        known = {record.key.name for records in ended for record in records}
        theirs = [record.key for record in walk(target, layout.CURATED, bodies=False)]
        kept = {key.name for key in theirs} - known
        versions = (one for one in walk(target, layout.VERSION) if one.body)
        stale = [one.key for one in versions if decode(Version, one.body).entry.id not in kept]
        for keys in lots([*stale, *(key for key in theirs if key.name not in kept)]):
            target.commit(delete=keys, patient=True)

    def _replay(self, position: Position, kinds: Sequence[str]) -> Position:
        while True:
            _, head, changes = self._source.read(after=position, kinds=kinds, patient=True)
            if changes is None:
                raise _GapError("the source store was restored during the copy; run it again")
            position, changed = changes
            for lot in lots(changed.items()):
                self._write([one for _, one in lot if one], [key for key, one in lot if not one])
            if position.number >= head.number:
                return position

    def _write(self, records: Sequence[Record], deleted: Sequence[RecordKey] = ()) -> None:
        self._whole &= all(record.body for record in records)
        own = (*self._settings, _AWAITS, "judge_paused", *(["spread"] if self._embedder else []))
        skipped = {RecordKey(layout.SETTING, name) for name in own}
        records = [record for record in records if record.body and record.key not in skipped]
        if self._embedder:
            records = list(_embedded(records, self._embedder))
        self._target.commit(records, deleted, journal=False, durable=False, patient=True)


def _fail(error: Exception) -> None:
    raise error


def _setting(backend: Backend, name: str) -> str | None:
    key = RecordKey(layout.SETTING, name)
    record = backend.read([key], patient=True).records.get(key)
    return decode(str, record.body) if record and record.body else None


def _has_all(backend: Backend, keys: Iterable[RecordKey]) -> bool:
    return all(len(backend.read(lot, patient=True).records) == len(lot) for lot in lots(keys))


def _embedded(records: Sequence[Record], embedder: Embedder) -> Iterator[Record]:
    """The records with `embedder`'s vectors. A question that was only matched exactly stays so."""
    if any(record.key.kind == layout.STAGED for record in records):
        raise StoreError("an import is under way in the source store; copy it once that has ended")
    curated = {
        record.key: decode(layout.Current, record.body)
        for record in records
        if record.key.kind == layout.CURATED
    }
    texts = {
        key: text for one in curated.values() for key, text in wordings(one.version.entry).items()
    }
    asked = (record for record in records if record.vector and record.key.kind in _ASKED)
    questions = {record.key.name: _question(json.loads(record.body)) for record in asked}
    vectors = _embed(texts | questions, embedder)
    for record in records:
        if current := curated.get(record.key):
            new = layout.curated_record(current.version, vectors, current.written)
            yield record._replace(body=new.body, vector=new.vector)
        elif record.key.kind == layout.DRAFTS:
            drafted = decode(Drafted, record.body)
            rows = _embed({text: text for text in drafted.phrasings}, embedder)
            again = replace(drafted, phrasings=tuple(rows), vectors=np.array([*rows.values()]))
            yield layout.drafts_record(again)
        else:
            yield record._replace(vector=record.vector and pack(vectors.get(record.key.name)))


def _question(body: Any) -> str:
    """The question in an entry, a case or a log of verdicts."""
    inner = body[-1] if isinstance(body, list) else body
    return str(inner.get("case", inner)["asked"]["question"])


def _embed(texts: Mapping[str, str], embedder: Embedder) -> dict[str, Vector]:
    vectors: dict[str, Vector] = {}
    for keys in lots(key for key, text in texts.items() if can_read(embedder, text)):
        vectors.update(zip(keys, embedder.embed([texts[key] for key in keys]), strict=True))
    return vectors
