"""Marks the words in which two texts differ."""

import re
from difflib import SequenceMatcher

Runs = list[tuple[str, bool]]
"""A text in parts, each with whether it is one that changed."""

# Scripts that have no spaces are compared a character at a time.
_WORD = re.compile(r"[^\W\u0e00-\u0eff\u3000-\u9fff]+|\s+|.", re.DOTALL)
# Comparing takes quadratic time, so a longer stretch between two changes is marked whole.
_MOST_COMPARED = 4_000
_CONTEXT_CHARS = 120


def marked(before: str, after: str) -> tuple[Runs, Runs]:
    """Both texts. A long stretch that did not change is shortened."""
    old, new = _WORD.findall(before), _WORD.findall(after)
    head = _same_start(old, new)
    tail = _same_start(old[head:][::-1], new[head:][::-1])
    middles = old[head : len(old) - tail], new[head : len(new) - tail]
    same = [(0, 0, head)]
    if max(map(len, middles)) <= _MOST_COMPARED:
        blocks = SequenceMatcher(str.isspace, *middles).get_matching_blocks()
        same += [(head + one, head + other, size) for one, other, size in blocks]
    same.append((len(old) - tail, len(new) - tail, tail))
    return (
        _runs(old, [(at, size) for at, _, size in same]),
        _runs(new, [(at, size) for _, at, size in same]),
    )


def _same_start(old: list[str], new: list[str]) -> int:
    shorter = min(len(old), len(new))
    return next((at for at in range(shorter) if old[at] != new[at]), shorter)


def _runs(words: list[str], same: list[tuple[int, int]]) -> Runs:
    runs, done = [], 0
    for start, size in same:
        kept = "".join(words[start : start + size])
        if len(kept) > 3 * _CONTEXT_CHARS:
            kept = f"{kept[:_CONTEXT_CHARS]} […] {kept[-_CONTEXT_CHARS:]}"
        runs += [("".join(words[done:start]), True), (kept, False)]
        done = start + size
    return [run for run in runs if run[0]]
