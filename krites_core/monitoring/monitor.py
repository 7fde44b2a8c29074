"""Turns what happens into counters, log lines, OpenTelemetry signals and events."""

import logging
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from numbers import Real
from typing import Any

from opentelemetry import metrics, trace

from krites_core.errors import ConfigError, JudgeError, describe
from krites_core.forks import PerProcess
from krites_core.monitoring.events import Event
from krites_core.monitoring.stats import FIXES, latency_bucket
from krites_core.request import Request
from krites_core.storage.records import QueuedCase
from krites_core.storage.store import Counts, Store
from krites_core.types import Hit, Usage, Verdict

log = logging.getLogger("krites")

_QUIET_SECONDS = 60.0
_MAX_TOKENS = 10**12
_LATENCY_BOUNDS = (0.0001, 0.00025, 0.0005, 0.001, 0.0025, 0.005, 0.01, 0.025, 0.1, 0.5, 2.5)


class Monitor:
    """Counters gather in memory until `flush`, so that a hit costs no write."""

    _lock, _flushing = PerProcess(threading.Lock), PerProcess(threading.RLock)
    _pending = PerProcess(dict[tuple[int, str], float])

    def __init__(
        self,
        on_event: Callable[[Event], None] | None,
        record_text: bool,
        clock: Callable[[], float],
    ) -> None:
        self._on_event = on_event
        self._record_text = record_text
        self._clock = clock
        self._warned: set[str] = set()
        self._logged_at: dict[tuple[str, type], float] = {}
        self._tracer, meter = trace.get_tracer("krites"), metrics.get_meter("krites")
        self._durations = meter.create_histogram(
            "krites.lookup.duration",
            "s",
            "Time to look a question up",
            explicit_bucket_boundaries_advisory=_LATENCY_BOUNDS,
        )
        self._events = meter.create_counter("krites.events", "{event}", "Events, by kind")
        self._tokens = meter.create_counter("krites.tokens", "{token}", "Tokens spent and saved")

    def _count(self, counts: Counts) -> None:
        with self._lock:
            for key, amount in counts.items():
                self._pending[key] = self._pending.get(key, 0) + amount

    def flush(self, store: Store) -> None:
        with self._flushing:
            with self._lock:
                counts, self._pending = self._pending, {}
            try:
                if counts:
                    store.add_counts(counts)
            except Exception:
                self._count(counts)
                raise

    def counts(self, store: Store | None, top_uses: int | None = None) -> Counts:
        """The store's counters, if it is given, with those not yet flushed."""
        with self._flushing:
            counts = dict(store.counts(top_uses)) if store else {}
            with self._lock:
                for key, amount in self._pending.items():
                    counts[key] = counts.get(key, 0) + amount
        return counts

    def span(self, name: str) -> AbstractContextManager[trace.Span]:
        # Until an app sets a provider, a span goes nowhere, yet every lookup would pay for it.
        if isinstance(trace.get_tracer_provider(), trace.ProxyTracerProvider):
            return nullcontext(trace.INVALID_SPAN)
        # An exception's message may hold a question, so it stays out of the span.
        return self._tracer.start_as_current_span(
            name, record_exception=False, set_status_on_exception=False
        )

    def _emit(self, kind: Any, *, question: str = "", answer: str = "", **fields: Any) -> None:
        origin = fields.get("origin")
        self._events.add(1, {"kind": kind, "origin": origin} if origin else {"kind": kind})
        if self._on_event is None:
            return
        if self._record_text:
            fields |= {"question": question or None, "answer": answer or None}
        try:
            self._on_event(Event(kind, **fields))
        except Exception as error:
            self._note_fault("hook", error)

    def looked_up(
        self,
        span: trace.Span | None,
        request: Request,
        hit: Hit | None,
        usage: Usage | None,
        seconds: float,
        now: float,
        *,
        shadow: bool,
    ) -> None:
        kind = "miss" if hit is None else "shadow" if shadow else "hit"
        name = f"{kind}:{hit.origin}" if hit else kind
        hour, bucket = _hour(now), latency_bucket(seconds)
        counts = {(0, name): 1, (hour, name): 1, (0, f"latency:{bucket}"): 1}
        if hit and hit.curated_id:
            counts[0, f"used:{hit.curated_id}"] = 1
        self._count(counts)
        if usage and not shadow:
            self.tokens("saved", usage)
        self._durations.record(seconds, {"kind": kind})
        fields: dict[str, Any] = {}
        if hit:
            fields = {
                "origin": hit.origin,
                "similarity": hit.similarity,
                "curated_id": hit.curated_id,
            }
        text = {"question": request.question, "answer": hit.answer if hit else ""}
        if span and span.is_recording():
            shown = {"kind": kind} | fields | (text if self._record_text else {})
            span.set_attributes({f"krites.{at}": value for at, value in shown.items() if value})
        self._emit(
            kind, tenant=request.tenant, seconds=seconds, hit_id=hit and hit.id, **text, **fields
        )

    def stored(self, request: Request, answer: str) -> None:
        self._emit("write", tenant=request.tenant, question=request.question, answer=answer)

    def take_back_miss(self, now: float) -> None:
        """The lookup at `now` became a hit after all, as the judge won its race."""
        self._count({(0, "miss"): -1, (_hour(now), "miss"): -1})

    def raced(self, outcome: str) -> None:
        self._count({(0, f"race:{outcome}"): 1})

    def withheld(self, reason: str) -> None:
        self._count({(0, f"withheld:{reason}"): 1})
        self.warn_once(f"a curated answer matches a question but was not served: {FIXES[reason]}")

    def feedback(self, helpful: bool, *, before: bool | None) -> None:
        """`before` is the feedback that the same hit had until now."""
        names = {True: "feedback:helpful", False: "feedback:unhelpful"}
        self._count({(0, names[helpful]): 1} | ({} if before is None else {(0, names[before]): -1}))

    def tokens(self, purpose: str, usage: Usage) -> None:
        amounts = {"calls": 1, "input": usage.input_tokens, "output": usage.output_tokens}
        cache = {"cached": usage.cached_tokens, "cache_write": usage.cache_write_tokens}
        amounts |= {name: count for name, count in cache.items() if count}
        if not all(isinstance(n, Real) and 0 <= n < _MAX_TOKENS for n in amounts.values()):
            self.fault(
                "usage", ConfigError("a token count is not a number from 0 up; it was left out")
            )
            return
        counts = {(0, f"tokens:{purpose}:{at}:{usage.model}"): n for at, n in amounts.items()}
        self._count(
            counts
            | ({(0, f"provider:{usage.provider}:{usage.model}"): 1} if usage.provider else {})
        )
        for direction in ("input", "output"):
            labels = {"purpose": purpose, "direction": direction, "model": usage.model}
            self._tokens.add(amounts[direction], labels)

    def dropped(self) -> None:
        self._count({(0, "dropped"): 1})
        self._emit("drop")

    def judged(self, case: QueuedCase, verdict: Verdict, seconds: float, *, recorded: bool) -> None:
        outcome = "late" if not recorded else "rejected" if verdict.match is None else "approved"
        self._count({(0, f"judge:{outcome}"): 1})
        if verdict.usage:
            self.tokens("judge", verdict.usage)
        if not recorded:
            return
        if case.audits and case.why == "sample":
            self._count({(0, f"audit:{'right' if verdict.match == case.audits else 'wrong'}"): 1})
        asked = case.asked
        self._emit(
            "verdict",
            tenant=asked.tenant,
            curated_id=verdict.match,
            seconds=seconds,
            question=asked.question,
        )

    def judge_called(self, outcome: str, usage: Usage | None) -> None:
        """Count a call that gave no case its verdict, and did not fail."""
        self._count({(0, f"judge:{outcome}"): 1})
        if usage:
            self.tokens("judge", usage)

    def judge_failed(self, error: BaseException) -> None:
        self._count({(0, "judge:failed"): 1})
        if isinstance(error, JudgeError) and error.usage:
            self.tokens("judge", error.usage)
        self.fault("judge", error)

    def surviving(self, part: str) -> "_Surviving":
        """Count and log any error, and carry on after the block."""
        return _Surviving(self, part)

    def fault(self, part: str, error: BaseException) -> None:
        self._note_fault(part, error)
        self._emit("fault", detail=f"{part}: {describe(error)}")

    def _note_fault(self, part: str, error: BaseException) -> None:
        self._count({(0, f"fault:{part}"): 1})
        kind, now = (part, type(error)), self._clock()
        with self._lock:
            if kind in self._logged_at and abs(now - self._logged_at[kind]) < _QUIET_SECONDS:
                return
            self._logged_at[kind] = now
        log.warning("Krites %s fault (logged once a minute at most): %s", part, describe(error))

    def warn_once(self, message: str) -> None:
        with self._lock:
            if message in self._warned:
                return
            self._warned.add(message)
        log.warning("Krites: %s", message)


class _Surviving:
    """A class, since every request enters several and `contextmanager` is slow."""

    def __init__(self, monitor: Monitor, part: str) -> None:
        self._monitor, self._part = monitor, part

    def __enter__(self) -> None:
        pass

    def __exit__(self, kind: object, error: BaseException | None, stack: object) -> bool:
        if isinstance(error, Exception):
            self._monitor.fault(self._part, error)
        return isinstance(error, Exception)


def _hour(now: float) -> int:
    return int(now // 3600 * 3600)
