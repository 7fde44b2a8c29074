"""The methods of `Krites` that erase, count and copy what a store holds."""

import os
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, replace
from itertools import product
from pathlib import Path
from typing import Any

from krites_core.conditions import Audience
from krites_core.errors import KritesError
from krites_core.facade.base import (
    TOOL_TIMEOUT_SECONDS,
    Facade,
    as_request,
    count,
    monitored_store,
    usable,
)
from krites_core.learning import estimate_errors
from krites_core.monitoring.stats import Stats, summarise
from krites_core.request import Request
from krites_core.search.embedders import as_embedder
from krites_core.storage.backends import Location
from krites_core.storage.base import Records
from krites_core.storage.keys import keys_of
from krites_core.storage.records import Sighting, Sizes, owner
from krites_core.text import Tenant, checked_name, normalise, tenant_name
from krites_core.types import Embedder


@dataclass(frozen=True, slots=True)
class Traffic:
    """A question that the model answered, and how often that answer was asked for."""

    question: str
    answer: str
    asks: int
    tenant: str


class Operating(Facade):
    def invalidate(
        self,
        question: str | Request,
        *,
        scope: str | None = None,
        tenant: Tenant = "",
        audience: Audience | None = None,
    ) -> int:
        """Remove the generated answers to this very question, and say how many there were.

        With no `scope`, that is all of the tenant's, whatever model or adapter stored them.
        """
        tenant = checked_name(tenant_name(tenant), "tenant")
        request = as_request(question, scope or "", tenant, audience)
        if scope is None and not isinstance(question, Request):
            return self._ready.store.remove_answers(tenant, normalise(usable(request).question))
        return self._ready.store.remove_entries([keys_of(request, "").generated])

    def forget(self, tenant: Tenant) -> None:
        """Erase a tenant's entries, cases, verdicts and history, and what was learned from them."""
        names = _stored_names(tenant)
        self._ready.history.flush()
        for name in names:
            self._runtime.store.forget(name, self._runtime.clock())
        self._runtime.learn()

    def holds(self, tenant: Tenant) -> bool:
        """Whether the store has anything for `forget` to erase."""
        owners = [*map(owner, _stored_names(tenant))]
        backend = self._ready.store.backend
        self._runtime.flush_if_possible()
        places = product(backend.kinds(), owners)
        return any(backend.scan(kind, tenant=at, limit=1, bodies=False) for kind, at in places)

    @property
    def records(self) -> Records:
        """Where the server keeps its users, sessions and uploads."""
        return self._ready.store

    @property
    def erasures(self) -> int:
        """A number that changes at each `forget` and `undo`, in any process on the store.

        Whoever keeps a copy of the store's questions should drop it when this changes.
        """
        return self._ready.store.shared_erasures()

    def clear(self) -> None:
        """Empty the dynamic tier and the queue. Curated entries and verdicts stay."""
        self._ready.store.clear()

    def traffic(self) -> Iterator[Traffic]:
        """The generated answers now stored: the questions that got no curated one."""
        for entry in self._ready.store.all_entries(self._runtime.clock()):
            if entry.curated_id is None:
                yield Traffic(entry.asked.question, entry.answer, entry.asks, entry.asked.tenant)

    def sightings(self) -> list[Sighting]:
        """The latest thousand answers that shadow mode would have served, newest first."""
        return self._ready.store.sightings()

    def sizes(self) -> Sizes:
        """How much the store holds. It is much quicker than `stats`."""
        return self._ready.store.sizes(self._runtime.clock())

    def stats(self, *, top: int | None = None) -> Stats:
        """Totals over every process on the store. It also works while the store is down.

        `top` keeps only that many entries in `curated_uses`, which is quicker for a large FAQ.
        """
        top = None if top is None else count(top, "top")
        runtime = self._runtime
        monitor, now = runtime.monitor, runtime.clock()
        try:
            store = self._ready.store
            sizes = store.sizes(now)  # First, since saving cases may drop others.
            stats = summarise(monitor.counts(store, top), sizes, now, top)
            hits = stats.hits or stats.shadow_hits
            errors = estimate_errors(store, hits)
            return replace(
                stats,
                wrong=errors.wrong,
                wrong_by_origin=errors.by_origin,
                judge_error=errors.judge,
                reviewed=errors.reviewed,
                reviewed_wrong=errors.reviewed_wrong,
                judge_paused=runtime.judge_paused(),
            )
        except KritesError:
            return summarise(monitor.counts(None), None, now, top)

    def backup(self, folder: str | os.PathLike[str]) -> None:
        """Write a consistent copy into a new folder, which then opens as a store of its own."""
        from krites_core.storage import transfer

        runtime = self._ready
        runtime.flush_if_possible()
        runtime.store.save_asks()
        transfer.backup(runtime.store.backend, Path(folder))

    def copy_to(self, store: Location, *, embedder: Embedder | Any = None) -> None:
        """Copy everything into an empty store of any kind. `embedder` makes the vectors anew."""
        from krites_core.storage import transfer

        runtime = self._ready
        runtime.flush_if_possible()
        other = None if embedder is None else as_embedder(embedder)
        with closing(monitored_store(store, runtime.monitor, TOOL_TIMEOUT_SECONDS)) as target:
            runtime.store.save_asks()
            transfer.copy(runtime.store.backend, target.backend, other)


def _stored_names(tenant: Tenant) -> list[str]:
    """Stores of format 2 have a member of an enum under its name, such as "Customer.ACME"."""
    return [*dict.fromkeys([str(tenant), checked_name(tenant_name(tenant), "tenant")])]
