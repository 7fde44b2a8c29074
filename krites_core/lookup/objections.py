"""Why a match must not be served: it may be wrong, or it does not suit the call."""

from typing import Literal

from krites_core.audiences import LANGUAGE_KEYS, labels
from krites_core.language import answers_a_question, leans_on_earlier_turns, without_courtesies
from krites_core.language.detection import guess, languages_of
from krites_core.language.guard import doubt, doubt_learned, says_more_or_less, touches, unanswered
from krites_core.language.guard.tokens import clauses
from krites_core.lookup.facts import Facts, Match
from krites_core.lookup.reuse import needs_same_words
from krites_core.policy import Policy
from krites_core.request import Obstacle
from krites_core.storage.hit_ids import entry_digest
from krites_core.storage.records import PERSON, StoredVerdict
from krites_core.storage.verdicts import rejects
from krites_core.text import plain_form
from krites_core.types import Curated

Withheld = Obstacle | Literal["system prompt", "tool's subject", "repeat"]


def objection(match: Match, facts: Facts, policy: Policy) -> str | None:
    """Why the match may be the wrong answer, in plain words, or None."""
    if match.rule == "exact generated question":
        return None
    if match.rule == "exact curated question":
        return "a person rejected it" if _taken_back(match.entry, facts.verdict) else None
    if match.entry and (said := _said_against(match, match.entry, facts, policy)):
        return said
    if match.is_approved:
        return None
    if not policy.as_published and (gap := _language_gap(match, facts)):
        return gap
    if difference := _difference(match, facts, policy):
        return f"the guard doubts it: {difference}"
    if match.entry and facts.prediction and facts.prediction.opposes(match.entry.id):
        return "verdicts on similar questions are against it"
    return None


def _language_gap(match: Match, facts: Facts) -> str | None:
    """Why the question's language calls for a verdict."""
    asked, entry = facts.viewer.language, match.entry
    if plain_form(facts.bare) == plain_form(match.wordings[0]) and match.origin != "promoted":
        return None
    own = languages_of(entry) if entry else frozenset()
    if facts.english_only and (asked not in ("", "en") or (not asked and own and "en" not in own)):
        return 'the embedder knows only English; use embedder="multilingual" for this language'
    if entry is None or not asked or not own or asked in own:
        return None
    # An app that names a locale may keep its questions in one language, and its answers in another.
    chosen = not LANGUAGE_KEYS.isdisjoint(key for key, _ in labels(entry.audience))
    if chosen and guess(entry.question).language in (asked, ""):
        return None
    return "it is in another language than the question, so it needs a verdict"


def _difference(match: Match, facts: Facts, policy: Policy) -> str | None:
    """How the question differs from the wordings that it matched, in a way that may matter."""
    wording, *others = match.wordings
    if match.entry is None:
        if needs_same_words(facts.request, policy):
            return says_more_or_less(facts.asked.question, wording)
        return doubt(facts.asked.question, wording) if policy.guard else None
    if not policy.guard:
        return None
    if match.origin == "learned":
        difference = doubt_learned(facts.bare, match.wordings)
    else:
        difference = doubt(facts.bare, without_courtesies(wording), others)
    entry = match.entry
    if difference or len(clauses(facts.bare)) < 2:
        return difference
    approved = facts.prediction.texts(entry.id) if facts.prediction else []
    return unanswered(facts.bare, [*match.wordings, *approved, entry.question, *entry.phrasings])


def _taken_back(entry: Curated | None, verdict: StoredVerdict | None) -> bool:
    """Whether a person has turned down this entry after it was served.

    Any other rejection may be older than the wording, which an owner then added on purpose.
    """
    return entry is not None and verdict is not None and entry.id in verdict.taken_back


def _said_against(match: Match, entry: Curated, facts: Facts, policy: Policy) -> str | None:
    """What the owner, a customer, a person or the judge has said against this answer here."""
    complaints = facts.probe.complaints
    if complaints and match.origin != "curated" and entry_digest(entry.id) in complaints:
        return "it got a thumbs-down, and waits for review"
    verdict = facts.verdict
    by_person = verdict is not None and verdict.judge == PERSON
    if facts.not_for.get(entry.id) and not (by_person and match.is_approved):
        return "its owner has said that it is not for such a question"
    if verdict is None:
        return None
    if policy.as_published and not (by_person or facts.probe.by_person or match.is_approved):
        return None
    if rejects(verdict, entry):
        return "a verdict rejects it"
    if verdict.disputed:
        return "the judge's approval is in doubt, and waits for review"
    if by_person and verdict.match not in (None, entry.id):
        return "a person chose another entry"
    return None


def may_get_curated(facts: Facts, policy: Policy) -> bool:
    """False for a call that no verdict could make a curated answer suit."""
    request = facts.request
    if request.obstacle == "history" and policy.turns == "verified":
        return not answers_a_question(request.question, request.last_reply)
    return request.obstacle is None or (request.obstacle == "history" and policy.turns == "any")


def withheld(match: Match, tailored: Match, facts: Facts, policy: Policy) -> Withheld | None:
    """What about the call keeps this curated answer, in the audience's version, from it."""
    if match.entry is None or tailored.entry is None:
        return None
    if not may_get_curated(facts, policy):
        return facts.request.obstacle
    if tailored.entry.answer.strip() in facts.request.last_reply:
        return "repeat"
    # Pointers are kept apart by system prompt and tools, so each was approved under these.
    if not facts.suits_prompt and match.origin != "promoted":
        return "system prompt"
    if _may_be_for_a_tool(match, facts):
        return "tool's subject"
    if facts.request.obstacle == "history" and policy.turns == "verified":
        return None if _stands_alone(match, match.entry, facts) else "history"
    return None


def _may_be_for_a_tool(match: Match, facts: Facts) -> bool:
    """Only a verdict tells "Cancel my order" from "How do I cancel my order?"."""
    request = facts.request
    vouched_for = match.rule == "exact curated question" and not facts.unproven
    if not request.tools or match.is_approved or vouched_for:
        return False
    return touches(facts.bare, (f"{tool.name} {tool.description}" for tool in request.tools))


def _stands_alone(match: Match, entry: Curated, facts: Facts) -> bool:
    if verdict := facts.verdict:
        return verdict.stands_alone and verdict.match == entry.id
    guess = facts.prediction
    if guess is None or not guess.stands_alone:
        return False
    return not leans_on_earlier_turns(facts.asked.question, guess.wordings or match.wordings)
