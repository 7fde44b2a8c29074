"""Keeps what a process holds in memory in step with the store, by following its journal.

Every read brings the changes since the last one. The follower only hands them to each `View`, which
applies them before it is next used. So a read never waits for an index, and a view that is loaded
by a scan needs no other care for the changes made meanwhile.
"""

import threading
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from itertools import count

from krites_core.errors import UnavailableError
from krites_core.forks import PerProcess
from krites_core.storage.contract import (
    Backend,
    Changes,
    Position,
    Record,
    RecordKey,
    lots,
    walk,
)
from krites_core.storage.layout import CURATED, FENCE

ANY, EDIT, CLEAR, ERASURE = "any", "edit", "clear", "erasure"
"""The fences, besides one for each forgotten tenant. `ANY` is written with every other."""

_ERA = 1 << 50
_CATCHING_UP = "the index is catching up with the record"
_READS_PER_REQUEST = 25
_CHANGES_PER_REQUEST = 4_000
_MOST_PENDING = 20_000
# An index takes rows much faster by the thousand.
_APPLIED_AT_ONCE = 1_000

Found = Mapping[RecordKey, Record]
Changed = Mapping[RecordKey, Record | None]


class Follower:
    """One for each open store.

    generation: rises with every edit and fence that this process has seen, and with its era.
    era: rises each time that it has had to start over, since the store may have lost data.
    """

    def __init__(self, backend: Backend) -> None:
        self.backend = backend
        self.generation = 0
        self.fences: dict[str, Record] = {}
        self.views: list[View] = []
        self._position: Position | None = None
        self._kinds = frozenset({FENCE, CURATED})
        self.era = 0

    lock = PerProcess(threading.RLock)

    def start(self) -> None:
        """Follow from the journal's head, as a new history. Every view has to be loaded again."""
        head = self.backend.read(patient=True).head
        fences = {record.key.name: record for record in walk(self.backend, FENCE)}
        with self.lock:
            self.era += _ERA
            self.generation, self.fences = self.era + head.number, fences
            self._position, self._kinds = head, frozenset({*self._kinds})
            for view in self.views:
                view.pending = None

    def subscribe(self, view: "View") -> None:
        with self.lock:
            view.pending = {}
            self._kinds = frozenset({*self._kinds, *view.kinds})

    def read(self, keys: Collection[RecordKey] = (), *, patient: bool) -> Found:
        """Read `keys`, and take in every change up to that moment. That is usually one trip."""
        return self.read_at(keys, patient=patient)[0]

    def read_at(self, keys: Collection[RecordKey], *, patient: bool) -> tuple[Found, int]:
        """`read`, with the generation at the moment of reading."""
        first, era = None, self.era
        for _ in count() if patient else range(_READS_PER_REQUEST):
            kinds, position = self._kinds, self._position
            if position is None:
                raise UnavailableError("the store has not answered yet")
            wanted = () if first else keys
            fetched = self.backend.read(wanted, after=position, kinds=kinds, patient=patient)
            first, changes = first or fetched, fetched.changes
            if changes is None and kinds is self._kinds:  # As after a restored backup.
                self.start()
            if self.era != era:
                if not patient:
                    break
                first, era = None, self.era
            elif fetched.head == position or self._take(changes, kinds) >= first.head.number:
                return first.records, min(self.generation, era + first.head.number)
        raise UnavailableError("this process is catching up with the store")

    def _take(self, changes: Changes | None, kinds: frozenset[str]) -> int:
        """Returns the position reached."""
        with self.lock:
            # Other kinds mean that a view was added, or an era begun, since the read began.
            if kinds is not self._kinds or not (changes and self._position):
                return -1
            if changes.position.number > self._position.number:
                self._hand_out(changes)
                self._position = changes.position
            return self._position.number

    def _hand_out(self, changes: Changes) -> None:
        edited = False
        for key, record in changes.records.items():
            edited = edited or key.kind in (FENCE, CURATED)
            if key.kind == FENCE and record:
                self.fences[key.name] = record
            elif key.kind == FENCE:
                self.fences.pop(key.name, None)
            for view in self.views:
                if view.pending is not None and key.kind in view.kinds:
                    view.pending[key] = record
                    if len(view.pending) > _MOST_PENDING:
                        view.pending = None
        if edited:
            self.generation = self.era + changes.position.number

    def raised_at(self, fence: str) -> int:
        """The generation from which this fence has stood. Reopening raises them all."""
        record = self.fences.get(fence)
        return self.era + (record.version if record else 0)

    def version_of(self, fence: str) -> int:
        return self.raised_at(fence) - self.era

    def fence_version(self) -> int:
        """The version of `ANY` for which `raised_at` is up to date."""
        while True:
            with self.lock:
                version = self.version_of(ANY)
                if self._position and version <= self._position.number:
                    return version
            self.read(patient=True)


class View(ABC):
    """Some kinds of records, held in memory. It is loaded when it is first used.

    pending: the changes that it has yet to apply, or None if it has to be loaded.
    """

    kinds: tuple[str, ...]
    _lock, _working_long = PerProcess(threading.RLock), PerProcess(bool)

    def __init__(self, follower: Follower, timeout_seconds: float) -> None:
        self.pending: dict[RecordKey, Record | None] | None = None
        self.used = False
        self._follower, self._timeout_seconds = follower, timeout_seconds
        self._changing = False
        follower.views.append(self)

    @abstractmethod
    def _reset(self) -> None:
        """Drop everything."""

    @abstractmethod
    def _apply(self, changed: Changed) -> None:
        """Take in these records. None stands for one that was deleted."""

    def _is_held_back(self) -> bool:
        """Whether it should stay as it is for now."""
        return False

    def _applied(self) -> None:  # noqa: B027
        """Runs after a load, or a round of changes."""

    @contextmanager
    def current(self, *, patient: bool = True) -> Iterator[None]:
        """Holds the view, up to date with the last read. A request leaves long work to upkeep."""
        if self._working_long and not patient:
            raise UnavailableError(_CATCHING_UP)
        if not self._lock.acquire(timeout=-1 if patient else self._timeout_seconds):
            raise UnavailableError("the index is busy")
        try:
            if self.pending != {} or self._changing:
                self._update(patient)
            yield
        finally:
            self._lock.release()

    def _update(self, patient: bool) -> None:
        # It is still marked as changing after a failure, or in a child that was forked halfway.
        pending = None if self._changing else self.pending
        if self.used and not self._changing and self._is_held_back():
            return
        is_long = self.used and (pending is None or len(pending) > _CHANGES_PER_REQUEST)
        if is_long and not patient:
            raise UnavailableError(_CATCHING_UP)
        self.used, self._changing, self._working_long = True, True, is_long
        try:
            self._take_in(load=pending is None)
        finally:
            self._working_long = False
        self._changing = False

    def _take_in(self, *, load: bool) -> None:
        if load:
            self._follower.subscribe(self)
            self._reset()
            for kind in self.kinds:
                for lot in lots(walk(self._follower.backend, kind), _APPLIED_AT_ONCE):
                    self._apply({record.key: record for record in lot})
        with self._follower.lock:
            if pending := self.pending:
                self.pending = {}
        for changed in lots((pending or {}).items(), _APPLIED_AT_ONCE):
            self._apply(dict(changed))
        self._applied()

    def catch_up(self) -> None:
        with self.current():
            pass
