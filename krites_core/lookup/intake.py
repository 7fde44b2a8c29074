"""Puts questions on the queue, for the judge or for people."""

import threading
from collections.abc import Callable
from dataclasses import replace

from cachetools import LRUCache

from krites_core.forks import PerProcess
from krites_core.learning.prompts import Prompts
from krites_core.learning.selection import select
from krites_core.lookup.effects import Submit
from krites_core.lookup.facts import Facts
from krites_core.monitoring.monitor import Monitor
from krites_core.policy import Policy
from krites_core.storage.keys import keys_of
from krites_core.storage.records import QueuedCase
from krites_core.storage.store import Store
from krites_core.storage.verdicts import weight
from krites_core.text import MAX_QUESTION_CHARS, flaw
from krites_core.types import Hit

_PROMPTS_REMEMBERED, _QUESTIONS_REMEMBERED = 10_000, 20_000


class Intake:
    """Turns the `Submit` and `CheckPrompt` effects into queued cases."""

    _lock = PerProcess(threading.Lock)

    def __init__(
        self,
        store: Store,
        policy: Policy,
        prompts: Prompts,
        monitor: Monitor,
        wake: Callable[[], None],
    ) -> None:
        self._store, self._policy = store, policy
        self._prompts, self._monitor, self._wake = prompts, monitor, wake
        self._first_question: LRUCache[str, str] = LRUCache(_PROMPTS_REMEMBERED)
        self._seen: LRUCache[int, bool] = LRUCache(_QUESTIONS_REMEMBERED)

    def case_for(
        self,
        facts: Facts,
        effect: Submit,
        hit: Hit | None,
        now: float,
        *,
        asks: int = 1,
        insist: bool = False,
        live: bool = True,
    ) -> QueuedCase | None:
        """The case to queue, or None if it is not worth a verdict.

        `insist` takes it even if it would teach the learner nothing, or its prompt never returns.
        Pass `live=False` for a question from a log. Reading it twice then counts as no repeat.
        """
        asked, replaces = facts.asked, _replaced(facts)
        if not (facts.suits_prompt or effect.why == "feedback"):
            unreadable = flaw(facts.asked.instructions, MAX_QUESTION_CHARS)
            # Nobody is kept waiting under a prompt that is known to set another task.
            if unreadable or not ((insist and facts.checks_prompt) or self._is_reused(facts)):
                if not self._prompts.may_come_to_suit(asked.tenant, asked.instructions):
                    return None
                # A verdict on the bare question serves nothing here until the prompt suits.
                tools = facts.request.tool_list
                bare = keys_of(facts.request, tools).case
                asked, replaces = replace(asked, key=bare, instructions=tools), ""
        # A case that was skipped or dropped comes back with all the asks its answer has had.
        asks += facts.probe.generated.asks if facts.probe.generated else 0
        nearest = facts.nearest[0].similarity if facts.nearest else 1.0
        case = QueuedCase(
            asked,
            weight(nearest),
            now,
            replaces=replaces,
            audits=effect.audits,
            asks=asks,
            why=effect.why,
        )
        if not effect.optional:
            return case
        if facts.prediction is None:
            return case if effect.why == "near miss" else None
        served = hit if effect.why == "sample" else None
        repeated = (live and self._was_seen(asked.key)) or asks > 1
        chosen = select(asked, facts.prediction, served, repeated=repeated)
        if chosen is None:
            return case if insist else None
        # Under a prompt that may not suit, a rejection says nothing of the forecast.
        forecast = chosen.forecast if facts.suits_prompt or not asked.instructions else ""
        return replace(case, weight=chosen.weight, forecast=forecast)

    def prompt_case(self, facts: Facts, curated_id: str, now: float) -> QueuedCase | None:
        """The case that shows the judge the request's system prompt."""
        instructions = facts.unproven
        if flaw(instructions, MAX_QUESTION_CHARS):
            return None
        keys = keys_of(facts.request, instructions)
        asked = replace(facts.asked, key=keys.case, instructions=instructions)
        return QueuedCase(asked, weight(1.0), now, replaces=_replaced(facts), audits=curated_id)

    def submit(
        self, case: QueuedCase, since: int | None = None, *, soon: bool = False, wake: bool = True
    ) -> bool:
        """False if an edit, `clear` or `forget` came after the store's generation `since`.

        With `soon`, the worker or upkeep writes it, so that the request does not have to. A case
        that is about to be hurried should not `wake` the worker, which would compete for it.
        """
        kept = soon and self._store.enqueue_soon(case, self._policy, since or 0)
        added = kept or self._store.enqueue(case, self._policy, since=since) != "late"
        if wake:
            self._wake()
        return added

    def note_prompt(self, facts: Facts) -> None:
        """Remember a system prompt's first question, and "" once it has had another."""
        prompt, question = facts.keys.pointer_partition, facts.keys.case
        with self._lock:
            if self._first_question.setdefault(prompt, question) != question:
                self._first_question[prompt] = ""

    def _was_seen(self, key: str) -> bool:
        """Hits leave no trace in the store, so only this process knows that one is a repeat."""
        with self._lock:
            seen, self._seen[hash(key)] = hash(key) in self._seen, True
        return seen

    def _is_reused(self, facts: Facts) -> bool:
        """Whether this very system prompt has had another question.

        Until curated answers are known to suit a prompt, an approval holds under that prompt
        alone. One with retrieved text in it never comes back, so the call would be wasted.
        """
        with self._lock:
            reused = self._first_question.get(facts.keys.pointer_partition) == ""
        return reused or facts.probe.verdict is not None


def _replaced(facts: Facts) -> str:
    """The generated answer that a promotion removes. A later turn may still need its own."""
    return "" if facts.request.obstacle else facts.keys.generated
