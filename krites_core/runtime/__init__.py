"""Puts a cache's parts together, brings them up, keeps them up, and shuts them down."""

import atexit
import json
import math
import threading
import weakref
from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from typing import Literal

from krites_core.curation.catalog import Catalog, Progress
from krites_core.curation.changes import embedder_advice
from krites_core.errors import KritesError, StoreError, UnavailableError
from krites_core.forks import PerProcess
from krites_core.judging.review import Reviewer
from krites_core.judging.shortlist import Shortlist
from krites_core.judging.worker import Worker
from krites_core.language.detection import load_detector
from krites_core.learning import Learner
from krites_core.learning.prompts import Prompts
from krites_core.lookup.history import History
from krites_core.lookup.intake import Intake
from krites_core.lookup.misses import Misses
from krites_core.lookup.reader import Reader
from krites_core.monitoring.monitor import Monitor, log
from krites_core.policy import Policy
from krites_core.runtime.opening import claim_embedder, claim_width, run_while_it_advances
from krites_core.search import thresholds
from krites_core.search.embedders import has_unknown_spread
from krites_core.search.embedders.late import MissingEmbedder
from krites_core.search.embedding import Embedding
from krites_core.storage.contract import StoreLostError
from krites_core.storage.store import Store
from krites_core.types import Curated, Embedder, Judge

_UPKEEP_SECONDS = 1.0
# Start-up waits this many request timeouts for `curated=` to show any progress.
_START_TIMEOUTS = 5
# A process says this often that its judge is paused, and is believed for twice as long.
_PAUSE_NOTICE_SECONDS = 60.0

_running: "weakref.WeakSet[Runtime]" = weakref.WeakSet()


class Runtime:
    """A cache's parts and its upkeep thread.

    A store or an embedder that is down at the start does not stop an app from booting: requests
    miss, and the upkeep thread tries again. A forked child starts its own threads at its first
    request, so children that never use the cache cost nothing.
    """

    _lock, _applying = PerProcess(threading.Lock), PerProcess(threading.Lock)
    _stopping = PerProcess(threading.Event)
    _upkeep: PerProcess[threading.Thread | None] = PerProcess(lambda: None)

    def __init__(
        self,
        store: Store,
        embedder: Embedder,
        judge: Judge | None,
        policy: Policy,
        monitor: Monitor,
        clock: Callable[[], float],
        timeout_seconds: float,
    ) -> None:
        self.store, self.judge, self.policy = store, judge, policy
        self._given_policy = policy
        self._fits_thresholds = not policy.as_published
        self.monitor, self.clock, self.timeout_seconds = monitor, clock, timeout_seconds
        self.embedding = Embedding(embedder, timeout_seconds, self._admit_width)
        self.learner = None if policy.max_error is None else Learner(store, policy)
        if self.learner:
            policy = replace(policy, grey_floor=self.learner.floor)
        prompts = self._prompts = Prompts(policy)
        self.reader = Reader(store, self.embedding, policy, self.learner, prompts)
        self.shortlist = Shortlist(store, policy, self.learner)
        self.reviewer = Reviewer(self.shortlist, clock)
        self.worker = (
            None if judge is None else Worker(judge, self.shortlist, monitor, clock, self.embedding)
        )
        self.intake = Intake(store, policy, prompts, monitor, self._wake)
        self.history = History(store, policy, self.embedding, monitor, self.intake.submit)
        self.misses = Misses(store)
        self.catalog = Catalog(store, self.embedding, self.intake.submit, clock)
        self._state: Literal["down", "open", "closed"] = "down"
        self._curated: Iterable[Curated] | None = None
        self._stores_policy = self._learning = self._reopening = False
        self._forget_what_was_written()
        self._era = 0
        self._pause_notice: tuple[str | None, float] = (None, -math.inf)
        store.on_dropped = monitor.dropped

    # Starting

    def start_app(self, curated: Iterable[Curated] | None, *, stores_policy: bool) -> None:
        """Only bad settings raise. What else fails is counted, logged and tried again."""
        self._curated, self._stores_policy, self._learning = curated, stores_policy, True
        try:
            try:
                self._open()
                self._write_settings()
                self._fit_thresholds(measure=True)
                if curated is not None:
                    self.catalog.start_last()
                    patience = _START_TIMEOUTS * self.timeout_seconds
                    run_while_it_advances(self._apply_curated, patience)
                self._load()
                self._check_embedder()
            except (UnavailableError, StoreError) as error:
                self.monitor.fault("start", error)
            if self._state == "open":
                with self.monitor.surviving("learning"):
                    self.learn()
                if self._era != self.store.era:  # The start met a damaged file, and rebuilt it.
                    self.keep_up()
        except BaseException:
            self.close(0)
            raise
        self._start_threads()

    def start_tool(self) -> None:
        """Any failure raises. Only a tool that judges loads the learner now."""
        try:
            self._open()
            self._write_settings()
            self._fit_thresholds(measure=False)
            if self.worker:
                self.start_learning()
        except BaseException:
            self.close(0)
            raise
        self._start_threads()

    def _open(self) -> None:
        self.store.open()
        self._era = self._era or self.store.era
        self._state = "open"

    def _load(self) -> None:
        load_detector()
        self.store.load()
        if self._stores_policy:  # The app may keep less history than it did.
            self.store.add_served([], self.policy.served_capacity)

    def _forget_what_was_written(self) -> None:
        self._settings_written = self._curated_applied = False
        self._unembedded: list[str] = []
        self._width = 0

    @property
    def _has_embedder(self) -> bool:
        return not isinstance(self.embedding.embedder, MissingEmbedder)

    def _check_embedder(self) -> None:
        if isinstance(self.embedding.embedder, MissingEmbedder):
            raise UnavailableError(self.embedding.embedder.reason)

    def _write_settings(self) -> None:
        if self._has_embedder:
            claim_embedder(self.store, self.embedding.embedder.id)
        if self._stores_policy:
            self.store.put_setting("policy", self._given_policy.to_json(), overwrite=True)
        self._settings_written = True

    def _fit_thresholds(self, *, measure: bool) -> None:
        """The embedder is measured once for each store, and every process goes by the result."""
        if not (self._fits_thresholds and has_unknown_spread(self.embedding.embedder)):
            return
        # Upkeep tries again, and requests report an embedder that is down.
        with suppress(KritesError):
            stored = self.store.setting("spread")
            if stored or measure:
                spread = float(stored or thresholds.measure_spread(self.embedding))
                self.policy = thresholds.for_spread(self.policy, spread)
                self.reader.policy = thresholds.for_spread(self.reader.policy, spread)
                self._fits_thresholds = False
                if not stored:
                    self.store.put_setting("spread", str(spread), overwrite=False)

    def _apply_curated(self, progress: Progress | None = None) -> None:
        if self._curated is not None and self._applying.acquire(blocking=False):
            try:
                if not self._curated_applied:
                    self._unembedded = self.catalog.apply_at_start(self._curated, progress)
                    self._curated_applied = True
                    if advice := embedder_advice(list(self._curated), self.embedding.embedder):
                        log.warning("Krites: %s", advice)
                if self._unembedded and self._has_embedder:
                    self.catalog.add_vectors(self._unembedded, progress)
                    self._unembedded = []
            finally:
                self._applying.release()

    def _admit_width(self, width: int) -> None:
        """No vector is used until the store is known to be this embedder's."""
        if width != self._width:
            claim_embedder(self.store, self.embedding.embedder.id)
            claim_width(self.store, self.embedding.embedder.id, width)
            self._width = width
            self._fit_thresholds(measure=True)

    def _start_threads(self) -> None:
        _running.add(self)
        with self._lock:
            if self._upkeep is None:
                self._upkeep = threading.Thread(
                    target=self._keep, name="krites-upkeep", daemon=True
                )
                self._upkeep.start()
        if self.worker and self._state == "open":
            self.worker.start()

    # Running

    @property
    def closed(self) -> bool:
        return self._state == "closed"

    def check_ready(self) -> None:
        if self.closed:
            raise StoreError("this Krites is closed")
        if self._upkeep is None:
            self._start_threads()
        if self._state == "down":
            raise UnavailableError("the store has not answered yet")

    def check_serving(self) -> None:
        """`check_ready` for a lookup, after which upkeep loads the learner if it has not."""
        self.check_ready()
        # What is there after a loss may hold answers that `curated=` has since corrected.
        if self._reopening or (self._curated is not None and self._era != self.store.era):
            raise UnavailableError("the store is back, and curated= is being applied to it")
        self._learning = True

    def is_ready(self) -> bool:
        try:
            self.check_ready()
            self.store.ping()
        except KritesError:
            return False
        return True

    def start_learning(self) -> None:
        """The first call waits for the learner. Later, among thousands of verdicts, upkeep does."""
        started, self._learning = self._learning, True
        if not (started and self.store.verdicts_before(None, 1, 1_000)):
            self.learn()

    def learn(self) -> None:
        """Take in new verdicts and edits, if this process has any use for them."""
        if self._learning:
            self._prompts.catch_up(self.store)
            if self.learner:
                self.learner.catch_up()

    def judge_paused(self) -> str | None:
        """Why judging is paused, in this process or another."""
        if self.worker and self.worker.paused:
            return self.worker.paused
        cause, at = json.loads(self.store.setting("judge_paused") or "[null, 0]")
        return cause if cause and self.clock() - at < 2 * _PAUSE_NOTICE_SECONDS else None

    def flush_if_possible(self) -> None:
        """Write the misses, cases, history and counters that have gathered in memory."""
        with self.monitor.surviving("upkeep"):
            self.misses.flush(self.clock(), closing=self.closed)
            self.store.save_cases()
            self.history.flush()
            self.monitor.flush(self.store)

    def _wake(self) -> None:
        if self.worker:
            self.worker.wake()

    def _keep(self) -> None:
        while not self._stopping.wait(_UPKEEP_SECONDS):
            self.keep_up()
        self.close(0)

    def keep_up(self) -> None:
        """One round of upkeep. A step that fails does not hold up the others."""
        with self.monitor.surviving("upkeep"):
            if self._state == "open":
                self._maintain()
        with self.monitor.surviving("upkeep"):
            if self._state == "down":
                self._reopening = True
                self._open()
                self._start_threads()
            if self._era != self.store.era:
                self._reopening, self._era = True, self.store.era
                self._start_over()
            self._write_what_is_missing()
        self._reopening = False
        if self._state == "open":
            self.flush_if_possible()
            with self.monitor.surviving("learning"):
                self._announce_pause()
                self.learn()
                if self._learning:
                    self.reader.read_ahead()

    def _maintain(self) -> None:
        """A server can come back from a restart empty, or with an older snapshot."""
        try:
            self.store.maintain(self.clock())
        except StoreLostError:
            self._state = "down"
            raise

    def _start_over(self) -> None:
        self._forget_what_was_written()
        self._prompts.start_over()
        if self.learner:
            self.learner.start_over()

    def _write_what_is_missing(self) -> None:
        if isinstance(self.embedding.embedder, MissingEmbedder):
            self.embedding.embedder = self.embedding.embedder.retry()
            self._settings_written &= not self._has_embedder
        if not self._settings_written:
            self._write_settings()
        self._fit_thresholds(measure=bool(self._width))
        self._apply_curated()
        self._check_embedder()

    def _announce_pause(self) -> None:
        cause, now = self.worker.paused if self.worker else None, self.clock()
        said, at = self._pause_notice
        if cause != said or (cause and abs(now - at) > _PAUSE_NOTICE_SECONDS):
            self.store.put_setting("judge_paused", json.dumps([cause, now]), overwrite=True)
            self._pause_notice = cause, now

    # Stopping

    def abandon(self) -> None:
        """Have the upkeep thread close. A finaliser can run on any thread, holding any lock."""
        self._stopping.set()

    def close(self, grace_seconds: float) -> None:
        with self._lock:
            state, self._state = self._state, "closed"
        if state == "closed":
            return
        self._stopping.set()
        if self.worker:
            self.worker.stop(grace_seconds)
        if self._upkeep and self._upkeep is not threading.current_thread():
            self._upkeep.join(self.timeout_seconds)
        if state == "open":
            self.flush_if_possible()
        with self.monitor.surviving("close"):
            self.store.close()


@atexit.register
def _close_all() -> None:
    for runtime in list(_running):
        runtime.close(grace_seconds=1.0)
