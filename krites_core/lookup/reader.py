"""Does the reads that `decide` asks for. It never writes."""

import threading
from collections.abc import Hashable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import islice
from typing import NamedTuple

from cachetools import LRUCache

from krites_core.audiences import Viewer, labels, may_see
from krites_core.errors import KritesError, UnavailableError
from krites_core.forks import PerProcess
from krites_core.language import without_courtesies
from krites_core.language.guard import read_ahead
from krites_core.learning import Learner, Prediction
from krites_core.learning.prompts import Prompts
from krites_core.lookup.decide import Outcome, decide
from krites_core.lookup.facts import Facts, Match
from krites_core.lookup.objections import may_get_curated
from krites_core.lookup.reuse import is_reusable
from krites_core.policy import Policy
from krites_core.request import Request
from krites_core.search.embedders import knows_only_english
from krites_core.search.embedding import Embedding
from krites_core.storage.contract import OnFault
from krites_core.storage.keys import keys_of
from krites_core.storage.records import Asked, Entry, Neighbour, wordings
from krites_core.storage.store import Store
from krites_core.storage.verdicts import leads_to
from krites_core.text import digest, normalise, plain_form
from krites_core.types import Curated, Vector

_DYNAMIC_CANDIDATES = 4
_REPEATS, _MORE_VERDICTS = 2_048, 1.1
_READ_AHEAD, _READ_AT_ONCE = 4_000, 250
_TRIES = 5
"""A lookup starts again if an edit lands in the middle of it."""


class _Repeat(NamedTuple):
    nearest: list[Neighbour]
    prediction: Prediction
    verdicts: int


@dataclass
class Reader:
    store: Store
    embedding: Embedding
    policy: Policy
    learner: Learner | None
    prompts: Prompts

    _unread: Sequence[str] = ()
    _listed_at = -1
    _lock = PerProcess(threading.Lock)
    _repeats = PerProcess(lambda: LRUCache[Hashable, _Repeat](_REPEATS))
    """Repeated questions for which the static tier had nothing, by key and the learner's state.

    Each is searched for again once there are a tenth more verdicts than it had.
    At worst the model's own answer is served for an hour longer, where the learner has a better.
    """

    def find(
        self, request: Request, now: float, on_fault: OnFault | None = None
    ) -> tuple[Facts, Outcome]:
        """Read and decide. Without `on_fault`, a failed embedder or index raises."""
        for _ in range(_TRIES):
            facts = self._exact(request, now, on_fault)
            outcome = decide(facts, self.policy, self)
            served = outcome.match.entry if outcome.match else None
            if self.store.snapshot.confirm(facts.probe.edition, served):
                return facts, outcome
        raise UnavailableError("the curated entries kept changing during a lookup")

    def _exact(self, request: Request, now: float, on_fault: OnFault | None) -> Facts:
        audience, unproven = labels(request.audience), request.instructions
        tools = request.tool_list
        instructions = unproven or tools
        keys = keys_of(request, instructions)
        plain_keys = keys if instructions == tools else keys_of(request, tools)
        probe, plain = self.store.probes([keys, plain_keys], now, audience)
        suits, check = True, False
        if unproven:
            standing = self.prompts.standing(request.tenant, instructions)
            judged = bool(probe.verdict or probe.by_person)
            suits, check = standing.suits, standing.check and not (judged or probe.queued)
            # A verdict on this question under this very prompt outranks what is known in general.
            # But a judge's approval outranks neither a person nor a thumbs-down.
            approved = probe.verdict is not None and probe.verdict.match is not None
            in_review = probe.by_person or probe.complaints
            outranked = approved and (plain.by_person or plain.complaints)
            if suits and not in_review and (outranked or not judged):
                instructions, keys, probe = tools, plain_keys, plain
        named = [verdict.match for verdict in (probe.verdict, probe.by_person) if verdict]
        named += [probe.pointer.curated_id] if probe.pointer else []
        known = probe.pointer or probe.generated
        vector = known.asked.vector if known else None
        question = normalise(request.question)
        asked = Asked(keys.case, request.tenant, question, instructions, vector, audience)
        viewer = self.store.snapshot.viewer(question, audience, now)
        if viewer.reads or viewer.audience != audience:
            own = self.store.snapshot.exact(keys.wording, viewer)
            probe = probe._replace(curated=own or probe.curated)
        entries = self._visible(named, viewer)
        english = knows_only_english(self.embedding.embedder)
        bare, reuses = self._bare(question), is_reusable(request, self.policy)
        read = request, asked, keys, probe, entries, viewer
        return Facts(*read, english, bare, reuses, unproven, on_fault, suits, check)

    def read_ahead(self) -> None:
        """Upkeep: have the guard read some more of the FAQ, so that no request has to."""
        if self.policy.guard and self._listed_at != (generation := self.store.generation()):
            texts = (text for filed in self.store.snapshot.filed() for text in filed.texts)
            self._unread, self._listed_at = list(islice(texts, _READ_AHEAD)), generation
        read_ahead(self._unread[:_READ_AT_ONCE])
        self._unread = self._unread[_READ_AT_ONCE:]

    def _bare(self, question: str) -> str:
        return without_courtesies(question) if self.policy.guard else question

    def vector_of(self, question: str) -> Vector | None:
        """The vector under which a normalised question is searched for and stored."""
        vector = self.embedding.of(bare := self._bare(question))
        # A replayed log may bring its own vectors, which are those of whole questions.
        return self.embedding.of(question) if vector is None and bare != question else vector

    def static_tier(self, facts: Facts) -> None:
        if facts.nearest is None:
            facts.nearest = ()
            with _surviving(facts):
                self._static_tier(facts)

    def dynamic_tier(self, facts: Facts) -> list[Match]:
        with _surviving(facts):
            return self._dynamic_tier(facts)
        return []

    def is_not_for(self, facts: Facts, entry: Curated) -> bool:
        with _surviving(facts):
            return self._is_not_for(facts, entry)
        return True

    def versions(self, facts: Facts, entry: Curated) -> list[Curated]:
        return self.store.snapshot.same_question(entry, facts.viewer)

    def _is_not_for(self, facts: Facts, entry: Curated) -> bool:
        """Whether the question is nearer to a `not_for` wording than to any of the entry's own."""
        refused = [normalise(text) for text in entry.not_for]
        if plain_form(facts.bare) in map(plain_form, refused):
            return True
        if facts.probe.curated == entry or (asked := self.vector_of(facts.asked.question)) is None:
            return False
        own = self.store.wording_vectors(wordings(entry)).values()
        nearest = max((float(vector @ asked) for vector in own), default=0.0)
        others = map(self.embedding.of, refused)
        return any(vector is not None and vector @ asked >= nearest for vector in others)

    def _visible(self, ids: Iterable[str | None], viewer: Viewer) -> dict[str, Curated]:
        wanted = {at for at in ids if at}
        found = self.store.snapshot.entries(wanted) if wanted else {}
        return {at: entry for at, entry in found.items() if may_see(entry, viewer.for_verdicts())}

    def _static_tier(self, facts: Facts) -> None:
        asked, request, exact = facts.asked, facts.request, facts.probe.curated
        curated = may_get_curated(facts, self.policy)
        generated = facts.reuses and not (request.exact or facts.probe.generated)
        if asked.vector is None and (curated or generated):
            facts.asked = asked = asked.with_vector(self.vector_of(asked.question))
        if asked.vector is None:
            if not exact and facts.bare != asked.question:
                exact = self.store.snapshot.exact(digest(facts.bare), facts.viewer)
            facts.nearest = [Neighbour(exact, facts.bare, 1.0)] if exact else []
            return
        learner, state, verdicts = self.learner if curated else None, None, 0
        generation = facts.probe.generation
        if learner and facts.probe.generated and facts.reuses:
            state, verdicts = learner.state(asked.tenant, generation, facts.viewer.now)
        if state:
            with self._lock:
                known = self._repeats.get((asked.key, state))
            if known and verdicts <= known.verdicts * _MORE_VERDICTS:
                facts.nearest, facts.prediction = known.nearest, known.prediction
                return
        viewer, under = facts.viewer, facts.unproven
        nearest = self.store.nearest_curated(asked.vector, self.policy.shortlist, viewer)
        prediction = learner.predict(asked, nearest, generation, viewer, under) if learner else None
        far = not nearest or nearest[0].similarity < self.policy.static_threshold
        if state and far and prediction and not prediction.entry:
            with self._lock:
                self._repeats[asked.key, state] = _Repeat(nearest, prediction, verdicts)
        facts.nearest, facts.prediction = nearest, prediction

    def _dynamic_tier(self, facts: Facts) -> list[Match]:
        request, keys, vector = facts.request, facts.keys, facts.asked.vector
        partitions = [keys.pointer_partition] if may_get_curated(facts, self.policy) else []
        if facts.reuses and not request.exact:
            partitions.append(keys.generated_partition)
        if vector is None or facts.failed or not partitions:
            return []
        floor, now = self.policy.dynamic_threshold, facts.viewer.now
        rows = self.store.nearest_entries(partitions, vector, floor, _DYNAMIC_CANDIDATES, now)
        entries = self._visible((row.curated_id for row, _ in rows), facts.viewer)
        return _similar(rows, entries, keys.case)


@contextmanager
def _surviving(facts: Facts) -> Iterator[None]:
    try:
        yield
    except KritesError as error:
        if facts.on_fault is None:
            raise
        facts.on_fault(error)
        facts.failed = True


def _similar(
    rows: list[tuple[Entry, float]], entries: dict[str, Curated], own_key: str
) -> list[Match]:
    """Nearest first, and a pointer before a generated answer that is as near."""
    rows = sorted(rows, key=lambda pair: (-pair[1], pair[0].curated_id is None))
    matches = []
    for row, similarity in rows:
        wording, entry = row.asked.question, entries.get(row.curated_id or "")
        if row.curated_id is None:
            matches.append(Match("similar generated question", similarity, [wording], row=row))
        elif entry and leads_to(row, entry) and row.asked.key != own_key:
            alike = [
                other.asked.question
                for other, _ in rows
                if other is not row and other.curated_id == entry.id and leads_to(other, entry)
            ]
            matches.append(
                Match("similar promoted question", similarity, [wording, *alike], entry, row)
            )
    return matches
