"""The console's names for things, in the language of the people who own the answers."""

import re
import time
from collections.abc import Sequence
from datetime import UTC, date, datetime

from krites_core import CheckResult, Curated, Explanation, Version
from krites_core.conditions import Audience
from krites_core.curation import fields
from krites_core.reporting.figures import paragraphs, readable, sentence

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
FIELDS = {name: each.label for name, each in fields.FIELDS.items()}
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
_NAMES = {
    "curated entry": "vetted answer",
    "curated entries": "vetted answers",
    "an entry": "an answer",
    "entry": "answer",
    "entries": "answers",
    "curated": "vetted",
    "similarity": "likeness",
    "tenant": "customer",
    "the embedder": "the matching model",
    "The embedder": "The matching model",
    "the guard doubts it": "the two may mean different things",
}
# Text in quotes is the owner's own.
_NAME = re.compile(rf"(?<!\w)'[^']*'|\"[^\"]*\"|\b(?:{'|'.join(_NAMES)})\b(?![=-])")
_WITHHELD = {
    "system prompt": "the app's instructions to its model",
    "unseen prompt": "instructions to the model that Krites cannot see",
    "tool's subject": "one of the model's tools, which may have to act on it",
    "repeat": "the reply before it, which was that same answer",
    "history": "what was said earlier in the conversation",
}
_REASONS = {
    "nothing near enough": "No vetted question is close enough to be sure.",
    "text the embedder cannot read": "Krites cannot compare this text by meaning, so it gets an"
    " answer only if it is one of that answer's phrasings, word for word.",
    "no such entry": "The answer that it should get is retired, or its id is wrong.",
    "promotion lapsed": "It was approved, and gets its answer the next time that it is asked.",
}


def in_owners_words(message: str) -> str:
    """One of the library's own messages, with the console's names for things."""
    return sentence(_NAME.sub(lambda found: _NAMES.get(found[0], found[0]), message))


def reason(found: Explanation | CheckResult) -> str:
    return _REASONS.get(found.rule) or in_owners_words(found.reason)


def withheld(cause: str) -> str:
    about = _WITHHELD.get(cause, cause)
    return f"An answer matches, but is held back because of {about}. Overview says what to change."


def quoted(text: str) -> str:
    return f"“{readable(text, 60)}”"


def saved(version: Version) -> str:
    """Who saved a version, and when."""
    source = SOURCES.get(version.source, version.source)
    when = f" {moment(version.saved_at)}" if version.saved_at else ""
    who = f" by {version.author}" if version.author else ""
    return f"Saved{when}{who}{f', from {source}' if source else ''}"


def moment(seconds: float) -> str:
    when = datetime.fromtimestamp(seconds, UTC)
    return f"{day(when)}, {when:%H:%M} UTC"


def as_text(field: str, value: str | Sequence[str]) -> str:
    """One side of a `Difference`."""
    text = "\n".join(fields.as_list(value))
    return people(fields.parse_audience(text)) if field == "audience" else paragraphs(text)


def people(given: Audience) -> str:
    if not given:
        return "every customer"
    each = (f"{key} is {' or '.join(fields.as_list(values))}" for key, values in given.items())
    return readable(f"every customer whose {' and whose '.join(each)}", 200)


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
        (f"{key}: {', '.join(fields.as_list(values))}", "info") for key, values in given.items()
    ]
