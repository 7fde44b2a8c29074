"""A store as it would be after a change to its curated entries, to read and never to write."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any, NoReturn, cast

from krites_core.errors import StoreError
from krites_core.storage.codec import Faults
from krites_core.storage.contract import LOT, Backend, Record, walk
from krites_core.storage.layout import CURATED, curated_record
from krites_core.storage.store import Store
from krites_core.types import Curated, Vector, Version

_TIMEOUT_SECONDS = 60


def rehearsal(
    store: Store,
    entries: Sequence[Curated],
    vectors: Mapping[str, Vector],
    retired: Collection[str],
) -> Store:
    """`vectors` is by wording key. It needs no closing, as its connections are `store`'s."""
    records = {record.key.name: record for record in walk(store.backend, CURATED)}
    written, last = (
        store.snapshot.last_written(),
        max((at.sort or 0 for at in records.values()), default=0),
    )
    for at, entry in enumerate(entries, 1):
        old, new = records.get(entry.id), Version(0, entry, False, 0.0, "")
        record = curated_record(new, vectors, written + at)
        records[entry.id] = record._replace(sort=old.sort if old else last + at)
    for curated_id in retired:
        records.pop(curated_id, None)
    backend = cast(Backend, _Overlay(store.backend, list(records.values())))
    changed = Store(backend, Faults(lambda _: None), _TIMEOUT_SECONDS)
    changed.open()
    return changed


class _Overlay:
    """A backend whose curated records are the given ones. All else is read from the real one."""

    read_only = True

    def __init__(self, real: Backend, curated: list[Record]) -> None:
        self._real, self._curated = real, curated
        self._places = {record.key: at for at, record in enumerate(curated, 1)}
        self.read, self.count = real.read, real.count

    def open(self) -> str:
        return "rehearsal"

    def scan(self, kind: str, **options: Any) -> list[Record]:
        if kind != CURATED:
            return self._real.scan(kind, **options)
        start = self._places[after.key] if (after := options.get("after")) else 0
        return self._curated[start : start + LOT]

    def commit(self, *_: object, **__: object) -> NoReturn:
        raise StoreError("an import is under way; try again when it has ended")
