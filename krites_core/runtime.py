"""Puts a cache's parts together, brings them up, keeps them up, and shuts them down."""

import atexit
import json
import threading
import weakref
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from dataclasses import asdict, replace
from typing import Literal

from krites_core.curation.catalog import Catalog
from krites_core.errors import ConfigError, StoreError, UnavailableError
from krites_core.forks import ForkAware
from krites_core.judging.shortlist import Shortlist
from krites_core.judging.worker import Worker
from krites_core.learning import Learner
from krites_core.policy import Policy
from krites_core.reporting.monitor import Monitor
from krites_core.serving.embedding import Embedding
from krites_core.serving.finder import Finder
from krites_core.serving.intake import Intake
from krites_core.stores.base import Store
from krites_core.types import Curated, Embedder, Judge

_UPKEEP_SECONDS = 1.0
# Start-up waits this many request timeouts for `curated=` to show any progress.
_START_TIMEOUTS = 5

_running: "weakref.WeakSet[Runtime]" = weakref.WeakSet()


class Runtime(ForkAware):
    """A store or an embedder that is down at the start is no reason to stop an app from booting.

    Requests then miss, and the upkeep thread tries again. A forked child starts its own threads at
    its first request, so children that never use the cache cost nothing.
    """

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
        self.store, self.policy, self.monitor, self.clock = store, policy, monitor, clock
        self.timeout_seconds = timeout_seconds
        self.embedding = Embedding(embedder, timeout_seconds, self._admit_width)
        self.learner = None if policy.max_error is None else Learner(store, policy)
        if self.learner:
            policy = replace(policy, grey_floor=self.learner.floor)
        self.finder = Finder(store, self.embedding, policy, self.learner)
        self.shortlist = Shortlist(store, policy, self.learner)
        self.worker = None if judge is None else Worker(judge, self.shortlist, monitor, clock)
        self.intake = Intake(store, policy, monitor, self._wake)
        self.catalog = Catalog(store, self.embedding, self.intake.submit, clock)
        self._state: Literal["down", "open", "closed"] = "down"
        self._curated: Sequence[Curated] = ()
        self._curated_loaded = True
        self._owns_policy = False
        self._width = 0
        self.after_fork_in_child()
        self.watch_forks()

    def after_fork_in_child(self) -> None:
        self._lock, self._loading = threading.Lock(), threading.Lock()
        self._stopping = threading.Event()
        self._upkeep: threading.Thread | None = None

    def start(self, curated: Sequence[Curated], *, app: bool) -> None:
        """An app records its policy for the tools, and outlives an outage; a tool does neither."""
        self._curated, self._curated_loaded, self._owns_policy = curated, not curated, app
        try:
            self._open()
            self._load_curated_in_time()
        except UnavailableError as error:
            if not app:
                self.close(0)
                raise
            self.monitor.fault("start", error)
        except BaseException:
            self.close(0)
            raise
        _running.add(self)
        self._start_threads()

    def _open(self) -> None:
        self.store.open()
        mine = self.embedding.embedder.id
        if (stored := self.store.put_setting("embedder", mine, overwrite=False)) != mine:
            raise ConfigError(
                f"the store was filled by embedder {stored!r}, and its vectors mean nothing to"
                f" {mine!r}. Keep the first, or re-embed into a new store with"
                " Krites.attach(old).copy_to(new, embedder=...)"
            )
        if self._owns_policy:
            settings = json.dumps(asdict(self.policy), default=lambda number: number.item())
            self.store.put_setting("policy", settings, overwrite=True)
        self._width, self._state = 0, "open"

    def _load_curated_in_time(self) -> None:
        """Wait for `curated=` as long as it advances. A hung embedder must not hang the boot."""
        if self._curated_loaded:
            return None
        loaded: Future[None] = Future()
        advanced = threading.Event()

        def load() -> None:
            try:
                self._load_curated(lambda done, total: advanced.set())
                loaded.set_result(None)
            except Exception as error:
                loaded.set_exception(error)

        threading.Thread(target=load, name="krites-curated", daemon=True).start()
        # The steps after embedding report no progress, and take time in proportion to the size.
        patience = _START_TIMEOUTS * self.timeout_seconds + len(self._curated) / 1_000
        while True:
            try:
                return loaded.result(patience)
            except TimeoutError:
                if not advanced.is_set():
                    raise UnavailableError("curated entries are still being embedded") from None
                advanced.clear()

    def _load_curated(self, progress: Callable[[int, int], None] | None = None) -> None:
        if self._loading.acquire(blocking=False):
            try:
                self.catalog.sync(self._curated, progress=progress)
                self._curated_loaded = True
            finally:
                self._loading.release()

    def _admit_width(self, width: int) -> None:
        self._width = self._width or int(
            self.store.put_setting("width", str(width), overwrite=False)
        )
        if width != self._width:
            raise ConfigError(
                f"embedder {self.embedding.embedder.id!r} gives vectors {width} wide, and the store"
                f" holds {self._width}; an embedder needs a new id when its model changes"
            )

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

    def learn(self) -> None:
        if self.learner:
            self.learner.catch_up(self.clock())

    def _wake(self) -> None:
        if self.worker:
            self.worker.wake()

    def _start_threads(self) -> None:
        with self._lock:
            if self._upkeep is None:
                self._upkeep = threading.Thread(
                    target=self._keep, name="krites-upkeep", daemon=True
                )
                self._upkeep.start()
        if self.worker and self._state == "open":
            self.worker.start()

    def _keep(self) -> None:
        while not self._stopping.wait(_UPKEEP_SECONDS):
            self.keep_up()
        self.close(0)

    def keep_up(self) -> None:
        """One round of upkeep."""
        with self.monitor.surviving("upkeep"):
            if self._state == "open":
                self.store.maintain(self.clock())
                # A Redis server without persistence comes back from a restart empty.
                if self.store.setting("embedder") is None:
                    self._state, self._curated_loaded = "down", not self._curated
                    if self.learner:
                        self.learner.start_over()
            if self._state == "down":
                self._open()
                self._start_threads()
            self.monitor.flush(self.store)
            if not self._curated_loaded:
                self._load_curated()
        if self._state == "open":
            with self.monitor.surviving("learning"):
                self.learn()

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
            with self.monitor.surviving("close"):
                self.monitor.flush(self.store)
        with self.monitor.surviving("close"):
            self.store.close()


@atexit.register
def _close_all() -> None:
    for runtime in list(_running):
        runtime.close(grace_seconds=1.0)
