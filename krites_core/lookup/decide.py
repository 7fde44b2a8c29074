"""The lookup order. It is pure: from what was read, it says what to serve and what follows.

Reading further costs an embedding or a search, so `decide` asks for each part only when it gets
there. The engine reads that part and calls it again.
"""

import json
from collections.abc import Iterator
from dataclasses import replace
from enum import Enum, auto
from typing import NamedTuple

from krites_core.audiences import narrowness
from krites_core.lookup.effects import Effect, effects_of
from krites_core.lookup.facts import Facts, Match
from krites_core.lookup.objections import Withheld, objection, withheld
from krites_core.policy import Policy
from krites_core.storage.hit_ids import curated_hit_id, generated_hit_id
from krites_core.storage.records import PERSON
from krites_core.storage.verdicts import approves, leads_to
from krites_core.types import Curated, Hit


class Read(Enum):
    """What has to be read before the decision can go on."""

    STATIC_TIER = auto()
    DYNAMIC_TIER = auto()


class ReadNotFor(NamedTuple):
    """The question has to be compared with the wordings that this entry is not for."""

    entry: Curated


class ReadVersions(NamedTuple):
    """The entries that have this one's question, for the request's audience, have to be found."""

    entry: Curated


class Outcome(NamedTuple):
    """The match to serve, or None for a miss, and what follows from it.

    doubted: each earlier match that may be wrong, with the objection.
    withheld: the first curated match that does not suit the call, with the reason.
    """

    match: Match | None
    doubted: list[tuple[Match, str]]
    withheld: tuple[Match, Withheld] | None
    effects: list[Effect]


def decide(facts: Facts, policy: Policy) -> Outcome | Read | ReadNotFor | ReadVersions:
    """Serve the first match that nothing speaks against."""
    found, served, doubted, held = None, None, [], None
    for match in _matches(facts, policy):
        if isinstance(match, Read):
            return match
        if match.entry and held and held[1] == "repeat":
            continue
        if reason := objection(match, facts, policy):
            doubted.append((match, reason))
            continue
        if isinstance(tailored := _for_audience(match, facts), ReadVersions):
            return tailored
        entry = tailored.entry
        if entry and entry.not_for and entry.id not in facts.not_for:
            return ReadNotFor(entry)
        if tailored is not match and (
            reason := objection(tailored, replace(facts, prediction=None), policy)
        ):
            doubted.append((tailored, reason))
        elif obstacle := withheld(match, tailored, facts, policy):
            if obstacle == "history" and facts.nearest is None:
                return Read.STATIC_TIER  # The learner may know that the question stands alone.
            held = (match, obstacle) if obstacle == "repeat" else held or (match, obstacle)
        else:
            found, served, held = match, tailored, None if match.entry else held
            break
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


def _for_audience(match: Match, facts: Facts) -> Match | ReadVersions:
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
    if entry.id not in facts.versions:
        return ReadVersions(entry)
    narrowest = max([entry, *facts.versions[entry.id]], key=narrowness)
    return match if narrowest is entry else match._replace(entry=narrowest)


def _matches(facts: Facts, policy: Policy) -> Iterator[Match | Read]:
    """Every answer that might be served, best first."""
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
    if facts.nearest is None:
        yield Read.STATIC_TIER
    for near in facts.nearest or ():
        if near.similarity >= policy.static_threshold:
            yield Match("similar curated question", near.similarity, [near.wording], near.entry)
    guess = facts.prediction
    if guess and guess.entry and not verdict:
        yield Match("learned from verdicts", guess.similarity, guess.wordings, guess.entry)

    # The dynamic tier: the model's own answers, and other questions' pointers.
    if probe.generated and facts.reuses:
        yield Match("exact generated question", 1.0, question, row=probe.generated)
    if facts.similar is None:
        yield Read.DYNAMIC_TIER
    yield from facts.similar or ()
