"""Keeps what a process holds in memory in step with the store, by following its journal.

Every read brings the changes since the last one. The follower only hands them to each `View`, which
applies them before it is next used. So a read never waits for an index, and a view that is loaded
by a scan needs no other care for the changes made meanwhile.
"""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import Self

from krites_core.errors import UnavailableError
from krites_core.forks import PerProcess
from krites_core.storage.codec import Faults
from krites_core.storage.contract import (
    Backend,
    JournalPage,
    Position,
    Record,
    RecordKey,
    lots,
    walk,
)
from krites_core.storage.layout import CURATED, FENCE

ANY, EDIT, CLEAR, ERASURE = "any", "edit", "clear", "erasure"
"""The fences, besides one for each forgotten tenant. `ANY` is written with every other."""

ERA = 1 << 50
CATCHING_UP = "the index is catching up with the record"
_BUSY = "the index is busy"
_READS_PER_REQUEST = 25
_CHANGES_PER_REQUEST = 4_000
_MOST_PENDING = 20_000

Found = Mapping[RecordKey, Record]
Changed = Mapping[RecordKey, Record | None]


class Follower:
    """One for what requests use, and one for the views that only background work does.

    generation: rises with every edit and fence that this process has seen, and with its era.
    era: rises each time that it has had to start over, since the store may have lost data.
    """

    def __init__(self, backend: Backend, faults: Faults, timeout_seconds: float) -> None:
        self.backend, self.faults, self.timeout_seconds = backend, faults, timeout_seconds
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
            self.era += ERA
            self.generation, self.fences = self.era + head.number, fences
            self._position, self._kinds = head, frozenset({*self._kinds})
            for view in self.views:
                view.lose_track()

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

    def _take(self, changes: JournalPage | None, kinds: frozenset[str]) -> int:
        """Returns the position reached."""
        with self.lock:
            # Other kinds mean that a view was added, or an era begun, since the read began.
            if kinds is not self._kinds or not (changes and self._position):
                return -1
            if changes.position.number > self._position.number:
                self._hand_out(changes)
                self._position = changes.position
            return self._position.number

    def _hand_out(self, changes: JournalPage) -> None:
        edited = False
        for key, record in changes.records.items():
            edited = edited or key.kind in (FENCE, CURATED)
            if key.kind == FENCE and record:
                self.fences[key.name] = record
            elif key.kind == FENCE:
                self.fences.pop(key.name, None)
            for view in self.views:
                if key.kind in view.kinds:
                    view.hand(key, record)
        if edited:
            self.generation = self.era + changes.position.number

    def raised_at(self, fence: str) -> int:
        """The generation from which this fence has stood. Reopening raises them all."""
        record = self.fences.get(fence)
        return self.era + (record.version if record else 0)

    def version_of(self, fence: str) -> int:
        return self.raised_at(fence) - self.era

    def is_ahead(self, fence: str) -> bool:
        """Whether some changes that came before this fence have yet to be handed out."""
        with self.lock:
            return self._position is None or self.version_of(fence) > self._position.number

    def fence_version(self) -> int:
        """The version of `ANY` for which `raised_at` is up to date."""
        while True:
            with self.lock:
                version = self.version_of(ANY)
                if self._position and version <= self._position.number:
                    return version
            self.read(patient=True)


@dataclass(eq=False)
class _Round:
    """One thread's turn at changing a view."""

    is_long: bool
    over: threading.Event = field(default_factory=threading.Event)


class View(ABC):
    """Some kinds of records, held in memory. It is loaded when it is first used.

    Any number of threads read it at once, and take no lock: on a busy interpreter each hand-over of
    a lock costs milliseconds. One of them applies the changes for all, once the reads under way
    have ended. Those that waited for that round read before the next one begins.

    pending: the changes that it has yet to apply, or None if it has to be loaded.
    """

    kinds: tuple[str, ...]
    _readers = PerProcess(dict[int, _Round | None])
    """By thread, the round that it stands aside for."""
    _running = PerProcess(dict[None, _Round])
    """The one round under way, in a dict since `setdefault` is atomic."""

    def __init__(self, follower: Follower) -> None:
        self.pending: dict[RecordKey, Record | None] | None = None
        self.used = False
        self._follower, self._faults = follower, follower.faults
        self._timeout_seconds = follower.timeout_seconds
        self._changing = False
        follower.views.append(self)

    @abstractmethod
    def _reset(self) -> None:
        """Begin a load."""

    @abstractmethod
    def _apply(self, changed: Changed) -> None:
        """Take in these records. None stands for one that was deleted."""

    def _is_held_back(self) -> bool:
        """Whether it should stay as it is for now."""
        return False

    def _may_lag(self) -> bool:
        """Whether requests can go on reading it while it is loaded again."""
        return False

    def _scanned(self) -> None:  # noqa: B027
        """Runs when a load has been through the store."""

    def _applied(self) -> None:  # noqa: B027
        """Runs after a load, or a round of changes."""

    def hand(self, key: RecordKey, record: Record | None) -> None:
        if (pending := self.pending) is not None:
            pending[key] = record
            if len(pending) > _MOST_PENDING:
                self.pending = None

    def lose_track(self) -> None:
        """Anything may have changed."""
        self.pending = None

    def current(self, *, patient: bool = True) -> Self:
        """Use it in `with`, to hold the view up to date with the last read.

        A request, which is not `patient`, leaves long work to upkeep.
        """
        self._readers[me := threading.get_ident()] = None
        if self._running or self.pending != {} or self._changing:
            try:
                self._bring_up(me, patient)
            except BaseException:
                self.__exit__()
                raise
        return self

    def __enter__(self) -> None:  # noqa: B027
        pass

    def __exit__(self, *_: object) -> None:
        del self._readers[threading.get_ident()]

    def _bring_up(self, me: int, patient: bool) -> None:
        owed, has_waited = self.pending, False
        while True:
            running = self._running.get(None)
            # It is still marked as changing after a failure, or in a child that was forked halfway.
            pending = None if self._changing else self.pending
            if running is None or has_waited:
                if pending is not None and not (owed and pending is owed):
                    return
                if self.used and not self._changing and self._is_held_back():
                    return
            turn = self._readers[me] = running or _Round(self._is_long(pending))
            if turn.is_long and not patient:
                if self._may_lag():
                    return
                raise UnavailableError(CATCHING_UP)
            if running is None and self._lead(turn, partial(self._update, turn), patient):
                return
            if running and not running.over.wait(None if patient else self._timeout_seconds):
                raise UnavailableError(_BUSY)
            has_waited = running is not None

    def _is_long(self, pending: Changed | None) -> bool:
        return self.used and (pending is None or len(pending) > _CHANGES_PER_REQUEST)

    def _lead(self, turn: _Round, work: Callable[[], None], patient: bool) -> bool:
        """Do `work` once nobody else reads. False if another round is under way."""
        if self._running.setdefault(None, turn) is not turn:
            return False
        try:
            deadline = time.monotonic() + self._timeout_seconds
            while any(at is not turn for at in self._readers.copy().values()):
                if not patient and time.monotonic() > deadline:
                    raise UnavailableError(_BUSY)
                time.sleep(0.0001)
            work()
        finally:
            self._running.clear()
            turn.over.set()
        return True

    def _alone(self, work: Callable[[], None]) -> None:
        """Do `work` while nobody reads, or raise after the timeout."""
        while not self._lead(_Round(is_long=True), work, patient=False):
            running = self._running.get(None)
            if running and not running.over.wait(self._timeout_seconds):
                raise UnavailableError(_BUSY)

    def _update(self, turn: _Round) -> None:
        load = self._changing or self.pending is None or (turn.is_long and self._may_lag())
        self.used = self._changing = True
        if load:
            self._reset()
            self._follower.subscribe(self)
            for kind in self.kinds:
                for lot in lots(walk(self._follower.backend, kind)):
                    self._apply({record.key: record for record in lot})
            self._scanned()
        with self._follower.lock:
            pending = None if self._is_held_back() else self.pending
            if pending is not None:
                self.pending = {}
            elif load:  # The scan may have met part of a write, which nothing would complete.
                raise UnavailableError(CATCHING_UP)
        for changed in lots((pending or {}).items()):
            self._apply(dict(changed))
        self._applied()
        self._changing = False

    def catch_up(self) -> None:
        with self.current():
            pass
