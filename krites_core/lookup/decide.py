"""The lookup order: what to serve, and what follows from it. It writes nothing."""

import json
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple, Protocol

from krites_core.audiences import narrowness
from krites_core.lookup.effects import Effect, effects_of
from krites_core.lookup.facts import Facts, Match
from krites_core.lookup.objections import Withheld, objection, withheld
from krites_core.policy import Policy
from krites_core.storage.hit_ids import curated_hit_id, generated_hit_id
from krites_core.storage.records import PERSON
from krites_core.storage.verdicts import approves, leads_to
from krites_core.types import Curated, Hit


class Reads(Protocol):
    """The reads that cost an embedding or a search."""

    def static_tier(self, facts: Facts) -> None:
        """Fill in `nearest` and `prediction`, unless that is done."""

    def dynamic_tier(self, facts: Facts) -> list[Match]:
        """Other questions' pointers and generated answers that are near enough."""

    def is_not_for(self, facts: Facts, entry: Curated) -> bool:
        """Whether the question is one of those that the entry is not for."""

    def versions(self, facts: Facts, entry: Curated) -> list[Curated]:
        """The entries that have this one's question, for the request's audience."""


class Outcome(NamedTuple):
    """The match to serve, or None for a miss, and what follows from it.

    doubted: each earlier match that may be wrong, with the objection.
    withheld: the first curated match that does not suit the call, with the reason.
    """

    match: Match | None
    doubted: list[tuple[Match, str]]
    withheld: tuple[Match, Withheld] | None
    effects: list[Effect]


def decide(facts: Facts, policy: Policy, reads: Reads) -> Outcome:
    """Serve the first match that nothing speaks against."""
    found, served, doubted, held = None, None, [], None
    for match in _matches(facts, policy, reads):
        if match.entry and held and held[1] == "repeat":
            continue
        if reason := objection(match, facts, policy):
            doubted.append((match, reason))
            continue
        tailored = _for_audience(match, facts, reads)
        entry = tailored.entry
        if entry and entry.not_for and entry.id not in facts.not_for:
            facts.not_for[entry.id] = reads.is_not_for(facts, entry)
        has_news = tailored is not match or (entry and entry.not_for)
        if has_news and (reason := objection(tailored, replace(facts, prediction=None), policy)):
            doubted.append((tailored, reason))
            continue
        if (obstacle := withheld(match, tailored, facts, policy)) == "history":
            reads.static_tier(facts)  # The learner may know that the question stands alone.
            obstacle = withheld(match, tailored, facts, policy)
        if obstacle is None:
            found, served, held = match, tailored, None if match.entry else held
            break
        held = (match, obstacle) if obstacle == "repeat" else held or (match, obstacle)
    repeated = held and held[1] == "repeat"
    effects = [] if repeated else effects_of(facts, policy, found, held and held[0])
    return Outcome(served, doubted, held, effects)


def hit_of(facts: Facts, outcome: Outcome) -> Hit | None:
    match, tenant = outcome.match, facts.asked.tenant
    if match and (entry := match.entry):
        hit_id = curated_hit_id(facts.keys, tenant, entry.id)
        return Hit(entry.answer, match.origin, match.similarity, entry.id, id=hit_id)
    if match and (row := match.row):
        data = json.loads(row.data) if row.data else None
        hit_id = generated_hit_id(row.asked.key)
        return Hit(row.answer, match.origin, match.similarity, data=data, id=hit_id)
    return None


def _for_audience(match: Match, facts: Facts, reads: Reads) -> Match:
    """The match, with the audience's own version of its entry if there is one.

    Verdicts and phrasings say which question was asked, and a judge knows nothing of audiences.
    So an entry gives way to one with the same question for a narrower audience.
    """
    entry, audience = match.entry, facts.asked.audience
    if entry is None or not facts.viewer.audience:
        return match
    if match.rule == "exact curated question" and facts.asked.question == entry.question:
        return match
    verdict = facts.verdict
    by_person = verdict and verdict.judge == PERSON and verdict.asked.audience == audience
    if by_person and approves(verdict, entry):
        return match
    narrowest = max([entry, *reads.versions(facts, entry)], key=narrowness)
    return match if narrowest is entry else match._replace(entry=narrowest)


def _matches(facts: Facts, policy: Policy, reads: Reads) -> Iterator[Match]:
    """Every answer that might be served, best first. A tier is read only once it is reached."""
    probe, question = facts.probe, [facts.asked.question]

    # The very question is curated, or was promoted.
    if probe.curated:
        yield Match("exact curated question", 1.0, question, probe.curated)
    verdict = facts.verdict
    entry = facts.target(verdict)
    pointer, by_person = probe.pointer, verdict is not None and verdict.judge == PERSON
    is_pointed_to = pointer and entry and pointer.curated_id == entry.id
    if by_person and entry and not is_pointed_to and approves(verdict, entry):
        yield Match("decided by a person", 1.0, question, entry)
    entry = facts.target(pointer)
    if pointer and entry and leads_to(pointer, entry):
        yield Match("exact promoted question", 1.0, question, entry, pointer)

    # The static tier: near enough by the threshold, or by what the learner knows.
    reads.static_tier(facts)
    for near in facts.nearest or ():
        if near.similarity >= policy.static_threshold:
            yield Match("similar curated question", near.similarity, [near.wording], near.entry)
    guess = facts.prediction
    if guess and guess.entry and not verdict:
        yield Match("learned from verdicts", guess.similarity, guess.wordings, guess.entry)

    # The dynamic tier: the model's own answers, and other questions' pointers.
    if probe.generated and facts.reuses:
        yield Match("exact generated question", 1.0, question, row=probe.generated)
    yield from reads.dynamic_tier(facts)
