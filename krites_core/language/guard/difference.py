"""Works out which words of two readings have no counterpart in the other."""

from collections.abc import Sequence
from itertools import pairwise, product

from krites_core.language.guard.reading import Kind, Reading, Word
from krites_core.language.guard.tokens import shared_ends


class Contrast:
    """What `asked` adds to `stored`, and what it drops."""

    def __init__(self, asked: Reading, stored: Reading) -> None:
        self.asked, self.stored = asked, stored
        # A word in the ends that they share is its own counterpart, and no other word's.
        start, end = shared_ends(asked.tokens, stored.tokens)
        mine, theirs = (
            [word for word in side.words if start <= word.at < len(side.tokens) - end]
            for side in (asked, stored)
        )
        self.added, self.dropped = unmatched(mine, theirs), unmatched(theirs, mine)
        edits = (side.tokens[start : len(side.tokens) - end] for side in (asked, stored))
        short, long = sorted(edits, key=len)
        self.edited = frozenset(short + long)
        # People who reword a question change how it opens. One edit further in is meant.
        self.is_one_edit = start > 0 and len(short) <= 1 and len(long) <= 3

    def count(self, least: Kind) -> int:
        return sum(word.kind >= least for word in self.added + self.dropped)

    def swaps(self, least: Kind) -> list[tuple[Word, Word]]:
        """Each added word that took a dropped word's place, between the same neighbours."""
        return [
            (new, old)
            for new, old in product(self.added, self.dropped)
            if min(new.kind, old.kind) >= least
            and _neighbours(self.asked, new) == _neighbours(self.stored, old)
        ]


def unmatched(words: Sequence[Word], others: Sequence[Word]) -> list[Word]:
    """Those of `words` that `others` lack, also as a synonym or as part of a compound."""
    keys = {word.key for word in others}
    missing = [word for word in words if word.key not in keys and word.kind > Kind.PERSON]
    if not missing:
        return missing
    senses = {sense for word in others for sense in word.senses}
    found = {one.key + two.key for one, two in pairwise(others) if one.kind != Kind.NUMBER}
    for one, two in pairwise(words):
        if one.kind != Kind.NUMBER and one.key + two.key in keys:
            found |= {one.key, two.key}
    return [word for word in missing if word.key not in found and senses.isdisjoint(word.senses)]


def _neighbours(reading: Reading, word: Word) -> tuple[tuple[str, ...], tuple[str, ...]]:
    return reading.tokens[max(word.at - 1, 0) : word.at], reading.tokens[word.at + 1 : word.at + 2]
