"""The console's names for things, in the language of the people who own the answers."""

import time
from datetime import date

from krites_core import Curated
from krites_core.conditions import Audience

ORIGINS = {
    "curated": "Matched a phrasing",
    "promoted": "Approved in review or by the judge",
    "learned": "Learned from similar questions",
    "generated": "The model's earlier answer",
    "miss": "Sent to the model",
}
MONEY = {
    "saved_by_generated": "Saved by reusing the model's answers",
    "saved_by_curated": "Saved by vetted answers (estimate)",
    "saved_in_shadow": "The trial run would have saved (estimate)",
    "spent_on_misses": "Spent on the model",
    "spent_on_judge": "Spent on the judge",
}
FIELDS = {
    "question": "Question",
    "answer": "Answer",
    "phrasings": "Phrasings",
    "audience": "Audience",
    "valid_from": "First day",
    "valid_until": "Last day",
    "status": "Status",
}
SOURCES = {"console": "the console", "curated=": "the app's own list", "HTTP API": "the HTTP API"}
CHANGES = {
    "added": ("New", "good"),
    "changed": ("Changed", "warn"),
    "retired": ("Retired", "bad"),
    "unchanged": ("Unchanged", ""),
}
WHY = {
    "feedback": ("Thumbs-down", "bad", "A customer said that the answer they got did not help."),
    "disagreement": (
        "Second opinion",
        "warn",
        "The judge approved an answer that similar questions speak against.",
    ),
    "sample": (
        "Spot check",
        "info",
        "This was served, and picked at random. Your verdict sharpens the estimate of wrong"
        " answers.",
    ),
    "near miss": ("Near miss", "", "This came close to a vetted answer, and did not get one."),
}
"""For each reason that a question waits: its name, its badge's look, and what it means."""
_NAMES = [
    ("curated entry", "vetted answer"),
    ("curated", "vetted"),
    ("similarity", "likeness"),
    ("the guard doubts it", "the two may mean different things"),
]


def in_owners_words(message: str) -> str:
    """One of the library's own messages, with the console's names for things."""
    for ours, theirs in _NAMES:
        message = message.replace(ours, theirs)
    return message


def day(when: date) -> str:
    return f"{when.day} {when:%b %Y}"


def conditions(entry: Curated) -> list[tuple[str, str]]:
    """What limits when and to whom an entry is served, as each badge's text and look."""
    now, found = time.time(), [("Draft", "warn")] if entry.draft else []
    if entry.valid_from and now < entry.starts_at:
        found.append((f"Starts {day(entry.valid_from)}", "warn"))
    if entry.valid_until:
        until = day(entry.valid_until)
        found.append((f"Ended {until}", "bad") if now >= entry.ends_at else (f"Until {until}", ""))
    return found + audience(entry.audience)


def audience(given: Audience) -> list[tuple[str, str]]:
    """A badge for each key."""
    return [
        (f"{key}: {values if isinstance(values, str) else ', '.join(values)}", "info")
        for key, values in given.items()
    ]
