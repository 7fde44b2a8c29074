"""Finds two things that have changed roles: who pays whom, or from where to where."""

from collections import Counter

from krites_core.language.guard.reading import Reading, Word

_DIRECTED = frozenset({"to", "from", "than", "by"})


def is_reversed(one: Reading, other: Reading) -> bool:
    if _exchanges_two_tokens(one.tokens, other.tokens):
        return True
    pairs = _shared(one, other)
    roles = {(mine.role, theirs.role) for mine, theirs in pairs if mine.role != theirs.role}
    if any(
        {*pair} == {"from", "to"} or (pair[::-1] in roles and _DIRECTED & {*pair}) for pair in roles
    ):
        return True
    order = sorted((theirs for _, theirs in pairs), key=lambda word: word.at)
    moved = [(a, b) for (a, _), b in zip(pairs, order, strict=True) if a.key != b.key]
    if _is_passive(one) != _is_passive(other):
        # The passive voice reverses the roles of words that stay in order.
        return not moved and len(pairs) > 2 and {word.role for word in pairs[-1]} == {"", "by"}
    if len(moved) != 2 or any(a.role != b.role for a, b in moved):
        return False
    (first, first_there), (second, second_there) = moved
    if any(first.at < word.at < second.at and word.key != "vs" for word, _ in pairs):
        return True
    # Neighbours change places freely among keywords ("reset password"), but not in a sentence.
    adjacent = second.at - first.at == second_there.at - first_there.at == 1
    return adjacent and one.asks == other.asks and one.asks in ({"who"}, {"what"}, {"whether"})


def _exchanges_two_tokens(one: tuple[str, ...], other: tuple[str, ...]) -> bool:
    if len(one) != len(other) or len(one) < 3:
        return False
    moved = [at for at, token in enumerate(one) if token != other[at]]
    if len(moved) != 2 or sorted(one) != sorted(other):
        return False
    return one[moved[0] + 1 : moved[1]] not in (("and",), ("or",), ("vs",))


def _is_passive(reading: Reading) -> bool:
    return "allow" not in reading.tokens and ("is" in reading.tokens or "was" in reading.tokens)


def _shared(one: Reading, other: Reading) -> list[tuple[Word, Word]]:
    """The words that each reading has exactly once, in the order of the first."""
    there = {word.key: word for word in other.words}
    counts = Counter(one.tokens + other.tokens)
    return [(at, there[at.key]) for at in one.words if at.key in there and counts[at.key] == 2]
