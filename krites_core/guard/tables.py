"""The compact notation of the guard's word tables."""

from itertools import product


def words(text: str) -> frozenset[str]:
    return frozenset(text.split())


def classes(**members: str) -> dict[str, str]:
    """Map each word to the name of its class."""
    return {word: name for name, text in members.items() for word in text.split()}


def groups(text: str) -> list[list[str]]:
    """Groups are separated by commas, and their words by spaces."""
    return [group.split() for group in text.split(",") if group.strip()]


def rewrites(text: str) -> dict[tuple[str, ...], tuple[str, ...]]:
    """Read rules such as `log|sign in|into, log on > login`, one a line or between semicolons.

    A bar offers alternatives, and an empty alternative makes the word optional.
    """
    table = {}
    for rule in filter(str.strip, text.replace("\n", ";").split(";")):
        patterns, replacement = rule.split(">")
        for pattern in groups(patterns):
            for choice in product(*(slot.split("|") for slot in pattern)):
                table[tuple(filter(None, choice))] = tuple(replacement.split())
    return table
