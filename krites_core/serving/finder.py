"""Works out what answers a question, and what should follow. It reads, and never writes.

The order is: exact curated wording, exact pointer, static tier, learned guess, dynamic tier.
"""

import json
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from krites_core import rules
from krites_core.learning import Guess, Learner
from krites_core.policy import Policy
from krites_core.records import Asked, Entry, Keys, Neighbour, Probe
from krites_core.request import Request
from krites_core.serving.embedding import Embedding
from krites_core.stores.base import Store
from krites_core.text import normalise
from krites_core.types import Curated, Hit, Vector

Rule = Literal[
    "exact curated question",
    "exact promoted question",
    "similar curated question",
    "learned from verdicts",
    "exact generated question",
    "similar promoted question",
    "similar generated question",
    "nothing near enough",
    "text the embedder cannot read",
]

_DYNAMIC_CANDIDATES = 4
_SECOND_LOOKS = 2
_WITNESSES, _MIN_WITNESSES, _WITNESS_REACH = 8, 2, 0.1


@dataclass(slots=True)
class Finding:
    """One lookup, filled in as it proceeds."""

    request: Request
    question: str
    instructions: str
    keys: Keys
    probe: Probe
    vector: Vector | None = None
    neighbours: list[Neighbour] = field(default_factory=list)
    objections: dict[str, str] = field(default_factory=dict)
    """Why each match that was near enough was passed over, by its wording."""
    hit: Hit | None = None
    rule: Rule = "nothing near enough"
    source: Entry | None = None
    guess: Guess | None = None
    needs_verdict: bool = False
    approved: Curated | None = None
    """What a kept verdict approves, when its pointer has expired or been evicted."""
    dead_pointer: bool = False
    withheld: bool = False
    """A strong curated match was there, and a rule about the call kept it back."""

    @property
    def asked(self) -> Asked:
        return Asked(
            self.keys.case, self.request.tenant, self.question, self.instructions, self.vector
        )


def locate(request: Request) -> tuple[str, str, Keys]:
    """A request's normalised question, its instructions for the judge, and its keys."""
    question, instructions = normalise(request.question), request.instructions
    keys = rules.keys_for(
        question, request.scope, request.tenant, request.system_prompt, instructions
    )
    return question, instructions, keys


class Finder:
    def __init__(
        self, store: Store, embedding: Embedding, policy: Policy, learner: Learner | None
    ) -> None:
        self._store = store
        self._embedding = embedding
        self._policy = policy
        self._learner = learner

    def find(self, request: Request, now: float) -> Finding:
        question, instructions, keys = locate(request)
        probe = self._store.probe(keys, now)
        found = Finding(request, question, instructions, keys, probe)
        curated, generated = request.obstacle is None, request.reuse_generated
        if curated and (self._exact_curated(found) or self._exact_pointer(found)):
            return found
        repeat = probe.generated if generated else None
        if repeat and repeat.asked.vector is not None:
            found.vector = repeat.asked.vector
        elif curated or (generated and not request.exact and not repeat):
            found.vector = self._embedding.of(question)
            if found.vector is None:
                found.rule = "text the embedder cannot read"
        if curated and self._static(found, now):
            return found
        if repeat:
            _serve_generated(found, repeat, 1.0, "exact generated question")
        else:
            partitions = [keys.pointer_partition] if curated else []
            partitions += [keys.generated_partition] if generated and not request.exact else []
            self._dynamic(found, partitions, now)
        return found

    def strong_match(self, found: Finding) -> bool:
        """Whether the static tier would have answered, had the call allowed it."""
        if found.probe.curated:
            return True
        nearest = [] if found.vector is None else self._store.nearest_curated(found.vector, 1)
        return any(near.similarity >= self._policy.static_threshold for near in nearest)

    def _exact_curated(self, found: Finding) -> bool:
        entry = found.probe.curated
        if entry is None or found.instructions:
            return False
        found.hit, found.rule = (
            Hit(entry.answer, "curated", 1.0, entry.id),
            "exact curated question",
        )
        return True

    def _exact_pointer(self, found: Finding) -> bool:
        pointer, ruling = found.probe.pointer, found.probe.verdict
        if pointer is None:
            return False
        entry = self._target(pointer)
        if entry is None or (ruling and ruling.match != entry.id):
            found.dead_pointer = True
            return False
        found.vector = pointer.asked.vector
        found.needs_verdict = ruling is not None and not rules.approves(ruling, entry)
        _serve_pointer(found, pointer, entry, 1.0, "exact promoted question")
        return True

    def _target(self, pointer: Entry) -> Curated | None:
        curated_id = pointer.curated_id or ""
        entry = self._store.curated([curated_id]).get(curated_id)
        return entry if entry and rules.leads_to(pointer, entry) else None

    def _static(self, found: Finding, now: float) -> bool:
        policy, ruling = self._policy, found.probe.verdict
        if found.vector is not None:
            found.neighbours = self._store.nearest_curated(found.vector, policy.shortlist)
        elif found.probe.curated:
            found.neighbours = [Neighbour(found.probe.curated, found.question, 1.0)]
        strong = [near for near in found.neighbours if near.similarity >= policy.static_threshold]
        if found.instructions:
            found.withheld = bool(strong)
        else:
            for near in strong:
                if self._allows(found, near.wording, near.entry):
                    found.hit = Hit(near.entry.answer, "curated", near.similarity, near.entry.id)
                    found.rule = "similar curated question"
                    return True
        if ruling and ruling.match:
            entry = self._store.curated([ruling.match]).get(ruling.match)
            if entry and rules.approves(ruling, entry):
                found.approved = entry
                return False
        if not (ruling or strong or found.instructions) and self._learned(found, now):
            return True
        open_ones = rules.undecided(found.neighbours, ruling)
        found.needs_verdict = rules.in_grey_zone(policy, open_ones)
        return False

    def _learned(self, found: Finding, now: float) -> bool:
        if self._learner is None or found.vector is None:
            return False
        found.guess = guess = self._learner.guess(found.asked, found.neighbours, now)
        if guess:
            found.hit = Hit(guess.entry.answer, "learned", guess.similarity, guess.entry.id)
            found.rule = "learned from verdicts"
        return guess is not None

    def _dynamic(self, found: Finding, partitions: list[str], now: float) -> None:
        if found.vector is None:
            return
        nearest = self._store.nearest_entries(
            partitions, found.vector, self._policy.dynamic_threshold, _DYNAMIC_CANDIDATES, now
        )
        nearest.sort(key=lambda pair: (-pair[1], pair[0].curated_id is None))
        doubted = []
        for stored, similarity in nearest:
            wording = stored.asked.question
            if stored.curated_id is None:
                if self._allows(found, wording, None):
                    _serve_generated(found, stored, similarity, "similar generated question")
                    return
            elif stored.asked.key != found.keys.case:
                entry = self._target(stored)
                if entry and self._allows(found, wording, entry):
                    _serve_pointer(found, stored, entry, similarity, "similar promoted question")
                    return
                if entry:
                    doubted.append((stored, entry, similarity))
        if doubted:
            self._second_look(found, found.vector, doubted[:_SECOND_LOOKS], now)

    def _second_look(
        self,
        found: Finding,
        vector: Vector,
        doubted: list[tuple[Entry, Curated, float]],
        now: float,
    ) -> None:
        """Other pointers to the same entry show which differences the judge does not mind."""
        floor = self._policy.dynamic_threshold - _WITNESS_REACH
        around = self._store.nearest_entries(
            [found.keys.pointer_partition], vector, floor, _WITNESSES, now
        )
        for stored, entry, similarity in doubted:
            wording = stored.asked.question
            approved = [
                other.asked.question
                for other, _ in around
                if other.curated_id == entry.id
                and rules.leads_to(other, entry)
                and other.asked.question not in (wording, found.question)
            ]
            if len(approved) >= _MIN_WITNESSES and self._allows(found, wording, entry, approved):
                del found.objections[wording]
                _serve_pointer(found, stored, entry, similarity, "similar promoted question")
                return

    def _allows(
        self, found: Finding, wording: str, entry: Curated | None, approved: Sequence[str] = ()
    ) -> bool:
        ruling = found.probe.verdict
        reason = rules.objection(self._policy, found.question, wording, entry, ruling, approved)
        if reason:
            found.objections[wording] = reason
        return not reason


def _serve_generated(found: Finding, stored: Entry, similarity: float, rule: Rule) -> None:
    data = json.loads(stored.data) if stored.data else None
    found.hit = Hit(stored.answer, "generated", similarity, data=data)
    found.source, found.rule = stored, rule


def _serve_pointer(
    found: Finding, pointer: Entry, entry: Curated, similarity: float, rule: Rule
) -> None:
    found.hit = Hit(entry.answer, "promoted", similarity, entry.id)
    found.source, found.rule = pointer, rule
