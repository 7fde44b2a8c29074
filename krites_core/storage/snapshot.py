"""The curated entries, as each process holds and searches them.

Entries are filed by audience, so that a request searches only those meant for it. A shelf holds the
entries for one combination of values, such as locale=de with plan=pro, and an entry is on a shelf
for each combination that it allows. Its shape is the keys that those shelves name. A request looks
on one shelf for each shape in use. Shelves only narrow a search: `may_see` has the last word.
"""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import count, product
from typing import NamedTuple, TypeVar

import numpy as np

from krites_core.audiences import (
    LANGUAGE_KEYS,
    Labels,
    Viewer,
    as_audience,
    labels,
    may_see,
    narrowness,
    precedence,
)
from krites_core.errors import UnavailableError
from krites_core.language import without_courtesies
from krites_core.language.detection import guess
from krites_core.language.spoken import Spoken
from krites_core.search.indexes.base import GROUP_BITS
from krites_core.search.indexes.memory import MemoryIndex
from krites_core.storage.codec import Faults, unpack
from krites_core.storage.contract import DamagedError, Record, RecordKey
from krites_core.storage.follower import CATCHING_UP, EDIT, Changed, Follower, View
from krites_core.storage.layout import CURATED, Current
from krites_core.storage.records import Neighbour, wordings
from krites_core.text import digest, normalise, plain_form
from krites_core.types import Curated, Vector

_OPEN, _RESTRICTED = "", "*"
"""The shelf that every request looks on, and the shelf of all the other entries, drafts too."""
_EVERY_ENTRY = (_OPEN, _RESTRICTED)
# Each shelf holds a copy of the entry's vectors, so a key that would need more is not filed by.
_MAX_SHELVES = 32

K = TypeVar("K")
_Shape = tuple[str, ...]


class Filed(NamedTuple):
    """An entry in memory. Its wordings are numbered from `group << GROUP_BITS`."""

    entry: Curated
    number: int
    written: int
    place: float
    group: int
    texts: tuple[str, ...]


class _Shelves:
    """All the entries, filed."""

    def __init__(self, faults: Faults) -> None:
        self._faults, self._groups = faults, count(1)
        self.damaged: set[str] = set()
        self.overtaken: set[str] | None = None
        """The ids and plain wordings in the changes that are not filed here. None if unknown."""
        self.entries: dict[str, Filed] = {}
        self._by_group: dict[int, Filed] = {}
        self._holders: dict[str, list[int]] = {}
        """The numbers of the wordings on a shelf that have one key, by shelf and key."""
        self._subjects: dict[tuple[str, str], list[int]] = {}
        """The groups of the entries for an audience, by shelf and plain question."""
        self._shapes: Counter[_Shape] = Counter()
        self.spoken = Spoken()
        self._index, self._width, self.last_written = MemoryIndex(), 0, 0

    def note(self, key: RecordKey, record: Record | None) -> None:
        """Add a change to `overtaken`. Requests do this, so it decodes no more than it must."""
        if self.overtaken is None:
            return
        with suppress(ValueError, TypeError, LookupError):
            version = json.loads(record.body if record else "")["version"]
            if (held := self.entries.get(key.name)) and held.number == version["number"]:
                return
            texts = version["entry"]["question"], *version["entry"]["phrasings"]
            self.overtaken.update(plain_form(normalise(text)) for text in texts)
        self.overtaken.add(key.name)

    def apply(self, changed: Changed) -> None:
        added: defaultdict[str, dict[int, Vector]] = defaultdict(dict)
        for key, record in changed.items():
            self.damaged.discard(key.name)
            if old := self.entries.pop(key.name, None):
                self._unfile(old)
            if record and (current := self._faults.decoded(Current, record)):
                self._file(current, record, added)
            elif record:
                self.damaged.add(key.name)
        for shelf, rows in added.items():
            self._index.add(shelf, list(rows), np.array(list(rows.values())))

    def _file(self, current: Current, record: Record, added: dict[str, dict[int, Vector]]) -> None:
        entry, group = current.version.entry, next(self._groups)
        texts, (shape, shelves) = wordings(entry), _filing(entry)
        place, number = record.sort or 0.0, current.version.number
        filed = Filed(entry, number, current.written, place, group, tuple(texts.values()))
        self.entries[entry.id] = self._by_group[group] = filed
        self._shapes[shape] += 1
        self.spoken.add(entry)
        self.last_written = max(self.last_written, current.written)
        for shelf in shelves if entry.audience else ():
            self._subjects.setdefault((shelf, plain_form(entry.question)), []).append(group)
        unread = set(current.unread)
        vectors = self._rows(record, [key for key in texts if key not in unread])
        for item, key in enumerate(texts, group << GROUP_BITS):
            for shelf in shelves:
                self._holders.setdefault(shelf + key, []).append(item)
                if key in vectors:
                    added[shelf][item] = vectors[key]

    def _rows(self, record: Record, keys: Sequence[str]) -> dict[str, Vector]:
        if not keys:
            return {}
        width, rest = divmod(len(record.vector or b""), 4 * len(keys))
        if not (record.vector and width) or rest or width != (self._width or width):
            self._faults(DamagedError("a damaged vector was skipped"))
            return {}
        self._width = width
        return dict(zip(keys, unpack(record.vector).reshape(-1, width), strict=True))

    def _unfile(self, filed: Filed) -> None:
        shape, shelves = _filing(filed.entry)
        del self._by_group[filed.group]
        self._shapes[shape] -= 1
        self.spoken.remove(filed.entry)
        if not self._shapes[shape]:
            del self._shapes[shape]
        items = dict(enumerate(map(digest, filed.texts), filed.group << GROUP_BITS))
        for shelf in shelves:
            self._index.remove(shelf, list(items))
            for item, key in items.items():
                _remove(self._holders, shelf + key, item)
            if filed.entry.audience:
                _remove(self._subjects, (shelf, plain_form(filed.entry.question)), filed.group)

    def exact(self, key: str, viewer: Viewer) -> Curated | None:
        holders = [
            self._by_group[item >> GROUP_BITS]
            for shelf in self._shelves(viewer.audience)
            for item in self._holders.get(shelf + key, ())
        ]
        if len(holders) > 1:
            holders.sort(key=lambda at: (narrowness(at.entry), at.written), reverse=True)
        for filed in holders:
            if may_see(filed.entry, viewer):
                return filed.entry
        return None

    def holding(self, keys: Collection[str]) -> list[Curated]:
        places = product(_EVERY_ENTRY, keys)
        items = (item for shelf, key in places for item in self._holders.get(shelf + key, ()))
        groups = sorted({item >> GROUP_BITS for item in items})
        return [self._by_group[group].entry for group in groups]

    def same_question(self, entry: Curated, viewer: Viewer) -> list[Curated]:
        subject = plain_form(entry.question)
        groups = [
            group
            for shelf in self._shelves(viewer.audience)
            for group in self._subjects.get((shelf, subject), ())
        ]
        # The one written last comes first, as it does in `exact`.
        found = sorted((self._by_group[at] for at in set(groups)), key=lambda at: -at.written)
        return [filed.entry for filed in found if may_see(filed.entry, viewer)]

    def vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        found = {}
        for key, shelf in product(keys, _EVERY_ENTRY):
            for item in self._holders.get(shelf + key, ()):
                if (vector := self._index.vector(shelf, item)) is not None:
                    found[key] = vector
                    break
        return found

    def nearest(self, vector: Vector, count: int, viewer: Viewer | None) -> list[Neighbour]:
        shelves = self._shelves(viewer.audience) if viewer else _EVERY_ENTRY
        found = {
            near.entry.id: (precedence(near.entry, near.similarity), -written, near)
            for shelf in shelves
            for near, written in self._visible(shelf, vector, count, viewer)
        }
        return [ranked[2] for ranked in sorted(found.values(), key=lambda at: at[:2])[:count]]

    def _visible(
        self, shelf: str, vector: Vector, count: int, viewer: Viewer | None
    ) -> list[tuple[Neighbour, int]]:
        """Looks further while entries that are out of their dates fill the results."""
        reach = count
        while True:
            found, visible = self._index.search_groups(shelf, vector, reach), []
            for item, cosine in found:
                group, row = divmod(item, 1 << GROUP_BITS)
                filed = self._by_group[group]
                if viewer is None or may_see(filed.entry, viewer):
                    visible.append(
                        (Neighbour(filed.entry, filed.texts[row], cosine), filed.written)
                    )
            if len(visible) >= count or len(found) < reach:
                return visible
            reach *= 4

    def _shelves(self, audience: Labels) -> Sequence[str]:
        """Where the entries that `audience` may see are."""
        if not audience:
            return (_OPEN,)
        values, shelves = _shelf_values(audience), [_OPEN]
        for shape in self._shapes:
            if shape and shape[0] in values:
                if math.prod(len(values.get(key, ())) for key in shape) > _MAX_SHELVES**2:
                    return _EVERY_ENTRY
                shelves += _combinations(shape, values)
        return shelves


class Snapshot(View):
    """It changes by whole writes only, and stays as it was while an import is being published.

    A large change is filed aside and swapped in. Until then, methods that requests call answer
    from the entries as they were, and `confirm` refuses one that the change has overtaken.
    """

    kinds = (CURATED,)

    def __init__(self, follower: Follower, finish_import: Callable[[], None]) -> None:
        super().__init__(follower)
        self._finish_import = finish_import
        self._served = self._next = _Shelves(self._faults)
        self._is_torn, self._edition = False, 0

    @property
    def damaged(self) -> set[str]:
        return self._served.damaged

    def importing(self) -> str:
        """The id of the large import that is being published, or ""."""
        return self._faults.decoded(str, self._follower.fences.get(EDIT)) or ""

    def _is_held_back(self) -> bool:
        return self._follower.is_ahead(EDIT) or bool(self.importing())

    def _is_behind(self) -> bool:
        return self.pending != {} and (self._is_long(self.pending) or self._is_held_back())

    def _may_lag(self) -> bool:
        return self._served.overtaken is not None and not self._is_torn

    def hand(self, key: RecordKey, record: Record | None) -> None:
        self._served.note(key, record)
        super().hand(key, record)

    def lose_track(self) -> None:
        self._served.overtaken = None
        super().lose_track()

    def _reset(self) -> None:
        self._next = _Shelves(self._faults)

    def _scanned(self) -> None:
        self._finish_import()

    def _apply(self, changed: Changed) -> None:
        self._is_torn = self._is_torn or self._next is self._served
        self._next.apply(changed)

    def _applied(self) -> None:
        with self._follower.lock:
            self._next.overtaken = None if self.pending is None else set()
            for change in (self.pending or {}).items():
                self._next.note(*change)
            self._edition += 1
            self._served, self._is_torn = self._next, False

    # These wait for a large change to be filed.

    def filed(self, ids: Iterable[str] | None = None) -> list[Filed]:
        """Those of `ids` that exist, or all in the order first written."""
        with self.current():
            entries = self._served.entries
            if ids is None:
                return sorted(entries.values(), key=lambda filed: filed.place)
            return [entries[at] for at in ids if at in entries]

    def last_written(self) -> int:
        with self.current():
            return self._served.last_written

    def holding(self, keys: Collection[str]) -> list[Curated]:
        """The entries that have one of these wordings, whoever they are for."""
        with self.current():
            return self._served.holding(keys)

    # These are for requests, and do not.

    def begin(self, key: str, viewer: Viewer) -> tuple[int, Curated | None]:
        """A lookup's first call: the edition that it reads, and `exact`."""
        with self.current(patient=False):
            return self._edition, self._served.exact(key, viewer)

    def confirm(self, edition: int, entry: Curated | None) -> bool:
        """A lookup's last call: whether all that it read is of one edition.

        It raises if a change that is yet to be filed has `entry`, or a wording of it.
        """
        shelves = self._served
        if entry and (self._is_behind() or shelves is not self._next):
            names = [entry.id, *map(plain_form, wordings(entry).values())]
            if shelves.overtaken is None or not shelves.overtaken.isdisjoint(names):
                raise UnavailableError(CATCHING_UP)
        return edition == self._edition

    def get(self, curated_id: str) -> Curated | None:
        return self.entries([curated_id]).get(curated_id)

    def entries(self, ids: Iterable[str]) -> dict[str, Curated]:
        with self.current(patient=False):
            entries = self._served.entries
            return {at: entries[at].entry for at in ids if at in entries}

    def viewer(self, question: str, audience: Labels, now: float) -> Viewer:
        """Who asks this normalised question, with the language that it is to be answered in."""
        found = guess(without_courtesies(question))
        with self.current(patient=False):
            # The FAQ's own wording of a sentence settles a doubt. One word may be in any language.
            keys = [digest(question)] if " " in question and not found.language else []
            return self._served.spoken.viewer(found, audience, now, self._served.holding(keys))

    def exact(self, key: str, viewer: Viewer) -> Curated | None:
        """Of the visible entries with this wording, the one that names most audience keys.

        Of several, it is the one written last.
        """
        with self.current(patient=False):
            return self._served.exact(key, viewer)

    def same_question(self, entry: Curated, viewer: Viewer) -> list[Curated]:
        """The visible entries for an audience that have this one's question, however typed."""
        with self.current(patient=False):
            return self._served.same_question(entry, viewer)

    def vectors(self, keys: Collection[str]) -> dict[str, Vector]:
        with self.current(patient=False):
            return self._served.vectors(keys)

    def nearest(self, vector: Vector, count: int, viewer: Viewer | None) -> list[Neighbour]:
        with self.current(patient=False):
            return self._served.nearest(vector, count, viewer)


def _remove(lists: dict[K, list[int]], key: K, number: int) -> None:
    lists[key].remove(number)
    if not lists[key]:
        del lists[key]


def _shelf_values(audience: Labels) -> dict[str, list[str]]:
    """A language tag is filed under its language, since "de-AT" may see entries for "de"."""
    broad = (
        (key, value.replace("_", "-").partition("-")[0] if key in LANGUAGE_KEYS else value)
        for key, value in audience
    )
    return as_audience(frozenset(broad))


def _filing(entry: Curated) -> tuple[_Shape, list[str]]:
    """An entry's shape and its shelves."""
    if entry.draft:
        return (), [_RESTRICTED]
    values, shelves, keys = _shelf_values(labels(entry.audience)), 1, []
    for key in sorted(values, key=lambda key: len(values[key])):
        if (shelves := shelves * len(values[key])) <= _MAX_SHELVES:
            keys.append(key)
    shape = tuple(sorted(keys))
    return shape, [_RESTRICTED, *_combinations(shape, values)] if shape else [_OPEN]


def _combinations(shape: _Shape, values: Mapping[str, Sequence[str]]) -> list[str]:
    return [digest(*shape, *chosen) for chosen in product(*(values.get(key, ()) for key in shape))]
