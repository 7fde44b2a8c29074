"""Differences between two questions with the same words: who does what, to whom, from where."""

from itertools import combinations, pairwise

from krites_core.guard.content import Pair
from krites_core.guard.frame import is_generic
from krites_core.guard.grammar import FUNCTION_WORDS, QUANTIFIERS
from krites_core.guard.morphology import is_past
from krites_core.guard.reading import Reading, Word
from krites_core.guard.tables import groups
from krites_core.guard.tokens import Token
from krites_core.guard.vocabulary import FLOATING

# Roles that English lets a compound or a bare word express: "browser cache", "cache in a browser".
_LOOSE = frozenset({"place", "owner", "purpose", "topic", "means"})
_SAME_ROLE = {
    frozenset(pair)
    for group in groups(
        """place owner purpose topic, place means, means agent, purpose goal, goal likeness,
        owner source, owner goal, means topic, condition place, condition purpose"""
    )
    for pair in combinations(group, 2)
}
_JOINERS = frozenset({"and", "or", "vs"})
_OWNERS = frozenset({"speaker", "listener", "others"})


def is_scramble(one: list[Token], other: list[Token]) -> bool:
    """Whether content words changed places while every other word stayed where it was."""
    if sorted(one) != sorted(other):
        return False
    moved = [at for at, token in enumerate(one) if token != other[at]]
    return (
        bool(moved)
        and FUNCTION_WORDS.isdisjoint(one[at][0] for at in moved)
        and _JOINERS.isdisjoint(text for text, _ in one[moved[0] : moved[-1]])
    )


def role_difference(pairs: list[Pair], one: Reading, other: Reading) -> str | None:
    has_goal = any(left.role == right.role == "goal" for left, right in pairs)
    for left, right in pairs:
        if left.role != right.role and _roles_differ(left, right, has_goal):
            return "direction"
        if left.determiner != right.determiner and _owners_differ(left, right, one, other):
            return "person"
    if _roles_traded(pairs) or _object_became_setting(pairs, other):
        return "direction"
    return "direction" if _order_differs(pairs, one, other) else None


def _roles_traded(pairs: list[Pair]) -> bool:
    """Tell "a loan if I have a job" from "if I have a loan, a job", whose order is the same."""
    moves = {(left.role, right.role) for left, right in pairs if left.role != right.role}
    return any((new, old) in moves and not {old, new} <= {"", *_LOOSE} for old, new in moves)


def _roles_differ(left: Word, right: Word, has_goal: bool) -> bool:
    roles = {left.role, right.role}
    if "" in roles:
        # "Paris to Rome" implies "from"; "Paris flights" does not.
        return "source" in roles and not has_goal
    if roles == {"goal", "place"} and left.determiner == right.determiner == "speaker":
        return False  # "add it to my list", "put it on my list"
    # Before a number every preposition counts: "in 5 minutes", "for 5 minutes".
    return roles not in _SAME_ROLE or left.text.isdecimal()


def _object_became_setting(pairs: list[Pair], other: Reading) -> bool:
    """Tell "sell a car" from "sell in a car"."""
    for verbs, pair in pairwise(pairs):
        bare, marked = (1, 0) if pair[0].role else (0, 1)
        if (
            (pair[bare].role, pair[marked].role) in (("", "place"), ("", "means"))
            and pair[bare].determiner
            and pair[bare].phrase == verbs[bare].phrase + 1
            and verbs[0].text == verbs[1].text
            and (verbs[1], pair[1]) in pairwise(other.words)
            and not _floats(pair)
        ):
            return True
    return False


def _owners_differ(left: Word, right: Word, one: Reading, other: Reading) -> bool:
    determiners = {left.determiner, right.determiner}
    if determiners <= _OWNERS:
        return not all(
            is_generic(reading) and word.determiner in reading.persons
            for word, reading in ((left, one), (right, other))
        )
    # "What is a credit score" asks for a definition, and "what is my credit score" for a value.
    return (
        bool(determiners & _OWNERS and determiners & {"indefinite", ""})
        and not (left.role or right.role)
        and all("what" in r.asks and "state" in r.tenses and not r.persons for r in (one, other))
    )


def _order_differs(pairs: list[Pair], one: Reading, other: Reading) -> bool:
    """Whether any two words changed places with nothing to show that they kept their roles."""
    ours, theirs = _active_order(one, other), _active_order(other, one)
    pairs = sorted(pairs, key=lambda pair: ours[pair[0]])
    places = [theirs[right] for _, right in pairs]
    if places == sorted(places):
        return False
    if _is_swapped_list(pairs, places):
        return False
    return _is_exchange(pairs, places) or any(
        theirs[first[1]] > theirs[second[1]] and not _may_cross(first, second, pairs, one, other)
        for first, second in combinations(pairs, 2)
    )


def _active_order(reading: Reading, other: Reading) -> dict[Word, int]:
    """Each word's position once "A is caused by B" is turned into "B causes A"."""
    words = reading.words
    for key in reading.passive:
        at = next(index for index, word in enumerate(words) if word.key == key)
        verb = words[at]
        subject = [w for w in words[:at] if w.clause == verb.clause and w.key != "not"]
        agent = [w for w in words[at + 1 :] if w.clause == verb.clause and w.role == "agent"]
        if reading.fronted and other.fronted:
            # "Which language is spoken" and "which language do they speak".
            subject = [w for w in subject if w.phrase != words[0].phrase]
        before = [w for w in words[:at] if w not in subject]
        after = [w for w in words[at + 1 :] if w not in agent]
        words = [*before, *agent, verb, *subject, *after]
    return {word: index for index, word in enumerate(words)}


def _is_swapped_list(pairs: list[Pair], places: list[int]) -> bool:
    """Whether the only change is "A and B" to "B and A", or the same with "or" or "vs"."""
    moved = [at for at, place in enumerate(sorted(places)) if places[at] != place]
    span = range(moved[0], moved[-1] + 1)
    if any(not pairs[at][0].text.isalpha() for at in span):
        return False
    for split in span[1:]:
        first, second = places[span[0] : split], places[split : span[-1] + 1]
        if pairs[split][0].key in ("or", "vs"):
            swapped = second[1:] + second[:1] + first
        elif pairs[split][0].after_and and pairs[span[0]][1].after_and:
            swapped = second + first
        else:
            continue
        if swapped == sorted(swapped):
            return True
    return False


def _is_exchange(pairs: list[Pair], places: list[int]) -> bool:
    """Whether two words traded places and roles around one that stands between them."""
    return any(
        places[i] > places[j]
        and (a.role, b.role) == (b_there.role, a_there.role)
        and not (_floats(pairs[i]) or _floats(pairs[j]))
        and any(places[i] > place > places[j] for place in places[i + 1 : j])
        for (i, (a, a_there)), (j, (b, b_there)) in combinations(enumerate(pairs), 2)
    )


def _may_cross(first: Pair, second: Pair, pairs: list[Pair], one: Reading, other: Reading) -> bool:
    (a, a_there), (b, b_there) = first, second
    same_clause = a.clause == b.clause and a_there.clause == b_there.clause
    if "not" in (a.key, b.key):
        # "Why isn't the bread rising" and "why does the bread not rise".
        inverted = one.not_first != other.not_first
        return same_clause and inverted and QUANTIFIERS.isdisjoint((a.text, b.text))
    if same_clause and _floats(first) != _floats(second):
        return True
    exchanged = a.role != b.role and (a.role, b.role) == (b_there.role, a_there.role)
    if not exchanged and _is_recast(first, second, one, other):
        return True
    a_kept, b_kept = a.role == a_there.role, b.role == b_there.role
    if a_kept and b_kept:
        return a.role != b.role
    # What remains harmless is a modifier that gained or lost a preposition.
    if a.phrase == b.phrase:
        return a_there.phrase != b_there.phrase and _is_unpacked(a_there, a, pairs)
    if a_there.phrase == b_there.phrase:
        return _is_unpacked(b, b_there, pairs)
    if a_kept or b_kept:
        bare, marked = sorted(second if a_kept else first, key=lambda word: word.role)
        return (not bare.role or bare.role in _LOOSE) and _is_unpacked(marked, bare, pairs)
    return False


def _is_recast(first: Pair, second: Pair, one: Reading, other: Reading) -> bool:
    """Whether two words are joined by another construction, which explains their new order.

    "Report a lost card" is "I lost my card and must report it".
    """
    (a, a_there), (b, b_there) = first, second
    if _rests_on_order(one) and _rests_on_order(other):
        return False
    if (a.clause == b.clause) != (a_there.clause == b_there.clause):
        return True
    if (a.role, b.role) != (a_there.role, b_there.role) or {a.key, b.key} & {
        *one.passive,
        *other.passive,
    }:
        return False
    regrouped = (a.phrase == b.phrase) != (a_there.phrase == b_there.phrase)
    return (
        regrouped
        or one.dummy_subject != other.dummy_subject
        or any(is_past(word.text) for word in first + second)
    )


def _rests_on_order(reading: Reading) -> bool:
    """Whether order alone tells subject from object: "what eats owls", "what do owls eat"."""
    return not (reading.persons or reading.dummy_subject or reading.describes)


def _is_unpacked(marked: Word, bare: Word, pairs: list[Pair]) -> bool:
    """Whether a word moved behind a loose preposition, and only with its old neighbours.

    "Red car with a roof" to "car with a red roof" fails: "red" has a new neighbour.
    """
    side = 0 if (marked, bare) in pairs else 1
    return marked.role in _LOOSE and all(
        pair[1 - side].phrase == bare.phrase for pair in pairs if pair[side].phrase == marked.phrase
    )


def _floats(pair: Pair) -> bool:
    return pair[0].key in FLOATING or pair[1].key in FLOATING
