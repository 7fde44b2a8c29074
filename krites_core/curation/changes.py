"""What an import would do to the stored entries, worked out before anything is written."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace

from krites_core.curation.conflicts import Conflict
from krites_core.curation.faq import Faq
from krites_core.curation.fields import plain_fields
from krites_core.errors import ConfigError
from krites_core.language.detection import languages_of
from krites_core.search.embedders import knows_only_english
from krites_core.text import normalise
from krites_core.types import Curated, Embedder

_SAMPLED = 500


@dataclass(frozen=True, slots=True)
class Difference:
    """One field of an entry before and after a change, as a file would hold it."""

    field: str
    before: str | list[str]
    after: str | list[str]


@dataclass(frozen=True, slots=True)
class Changes:
    """The ids that an import added, changed, left as they were, and retired.

    conflicts: empty unless the import was asked to compare.
    differences: for each changed id, the fields that differ.
    kept: for each field that the file has no column for, how many entries keep a value in it.
    duplicates: stored entries that the file now gives under another id. They are still served.
    missing: entries that came from this source, and that it no longer gives. They are still served.
    advice: what to do if the embedder does not know the entries' language, or "".
    """

    added: list[str]
    changed: list[str]
    unchanged: list[str]
    retired: list[str]
    conflicts: list[Conflict] = field(default_factory=list)
    differences: dict[str, list[Difference]] = field(default_factory=dict)
    kept: dict[str, int] = field(default_factory=dict)
    duplicates: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    advice: str = ""


def embedder_advice(entries: Sequence[Curated], embedder: Embedder) -> str:
    """Says which embedder to use, if this one knows only English and the entries are not."""
    sample = entries[:: len(entries) // _SAMPLED + 1] if knows_only_english(embedder) else ()
    others = [own for own in map(languages_of, sample) if own and "en" not in own]
    # One entry in a large FAQ may be a mistaken guess.
    if 50 * len(others) <= len(sample):
        return ""
    return (
        f"some entries are not in English ({', '.join(sorted(set[str]().union(*others)))}), and"
        " this store's embedder knows only English, so they are served only as exact matches or"
        " after a verdict. Install the multilingual extra, and use --embedder multilingual or"
        ' Krites(embedder="multilingual") with a new store. To move this one: krites copy NEW_STORE'
        " --re-embed multilingual"
    )


def differences(before: Curated, after: Curated) -> list[Difference]:
    """The fields in which two versions of an entry differ."""
    old, new = plain_fields(before), plain_fields(after)
    return [Difference(name, old[name], new[name]) for name in old if old[name] != new[name]]


def with_phrasings(entry: Curated, phrasings: Iterable[str]) -> Curated:
    """The entry with those of the phrasings that it does not have yet."""
    known = {normalise(text) for text in (entry.question, *entry.phrasings)}
    new = {normalise(text): text for text in phrasings if normalise(text) not in known}
    return replace(entry, phrasings=(*entry.phrasings, *new.values()))


def earlier_ids(entries: Iterable[Curated]) -> dict[str, set[str]]:
    """The default id of each wording, with its answers.

    A file that has gained ids or audiences may still have its entries stored under these.
    """
    found: dict[str, set[str]] = {}
    for entry in entries:
        for text in (entry.question, *entry.phrasings):
            # Azure's line breaks may have been stored as they were written.
            answers = {entry.answer, entry.answer.replace("\n", "\\n")}
            found.setdefault(Curated(text, "?").id, set()).update(answers)
    return found


def plan(faq: Faq, stored: Mapping[str, Curated]) -> tuple[dict[str, Curated], Changes]:
    """Each of the file's entries as it would be stored, by id, and how that differs from now."""
    wanted: dict[str, Curated] = {}
    kept: Counter[str] = Counter()
    for entry in faq.entries:
        merged = wanted[entry.id] = (
            faq.over(stored[entry.id], entry) if entry.id in stored else entry
        )
        if merged is not entry:
            kept.update(each.field for each in differences(entry, merged))
    for at, phrasings in faq.additions.items():
        if (target := wanted.get(at) or stored.get(at)) is None:
            raise ConfigError(
                f"{faq.source}: it adds phrasings to the entry {at!r}, which is not in the store;"
                " check --store, or put no in those rows"
            )
        wanted[at] = with_phrasings(target, phrasings)
    changed = [at for at in wanted if at in stored and stored[at] != wanted[at]]
    return wanted, Changes(
        added=[at for at in wanted if at not in stored],
        changed=changed,
        unchanged=[at for at in wanted if stored.get(at) == wanted[at]],
        retired=[],
        differences={at: differences(stored[at], wanted[at]) for at in changed},
        kept=dict(kept),
    )
