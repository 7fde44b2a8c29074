"""The languages that a FAQ is written in, and which of them a request is served in."""

from collections import Counter, defaultdict
from collections.abc import Iterable

from krites_core.audiences import LANGUAGE_KEYS, Labels, Viewer, labels
from krites_core.language.detection import Guess, language_of_tag, languages_of
from krites_core.types import Curated


class Spoken:
    """Counts the published entries by language. Its owner locks it."""

    def __init__(self) -> None:
        self._of_entry: dict[str, frozenset[str]] = {}
        self._counts: Counter[str] = Counter()
        self._tags: defaultdict[str, Counter[tuple[str, str]]] = defaultdict(Counter)

    def add(self, entry: Curated) -> None:
        if not entry.draft:
            languages = self._of_entry[entry.id] = languages_of(entry)
            self._counts.update(languages or [""])
            for key, tag in _tags(labels(entry.audience)):
                self._tags[language_of_tag(tag)][key, tag] += 1

    def remove(self, entry: Curated) -> None:
        if (languages := self._of_entry.pop(entry.id, None)) is not None:
            self._counts -= Counter(languages or [""])
            for key, tag in _tags(labels(entry.audience)):
                self._tags[language_of_tag(tag)] -= Counter([(key, tag)])

    def viewer(
        self, found: Guess, audience: Labels, now: float, holders: Iterable[Curated] = ()
    ) -> Viewer:
        """Who asks a question that seems to be in `found`, and is a wording of `holders`."""
        given, named = audience, [tag for _, tag in _tags(audience)]
        language = self._language(found, named, holders)
        if named or LANGUAGE_KEYS.isdisjoint(key for key, _ in audience):
            audience = audience.union(*map(self._labels, named or [language]))
        # The app's own choice of a locale counts beside the language of the question.
        wanted = {language, *map(language_of_tag, named)}
        if language not in self._counts or self._counts.keys() <= {"", *wanted}:
            return Viewer(audience, now, language)

        def reads(entry: Curated) -> bool:
            own = self._of_entry.get(entry.id)
            if not own or not own.isdisjoint(wanted):
                return True
            # A locale such as "at" names no language, and still is the app's own choice.
            return any(key in LANGUAGE_KEYS for key, _ in given & labels(entry.audience))

        return Viewer(audience, now, language, reads if language else None)

    def _language(self, found: Guess, named: list[str], holders: Iterable[Curated]) -> str:
        if found.language:
            kin = (at for at in (found.language, *found.possible) if at in self._counts)
            return next(kin, found.language)
        own = {at for entry in holders for at in self._of_entry.get(entry.id, ())}
        hints = (
            *map(language_of_tag, named),
            *(at for at in found.possible if not own or at in own),
        )
        if known := next((at for at in hints if at and at in self._counts), ""):
            return known
        return max(
            own or self._counts,
            key=lambda at: (self._counts[at], at in ("", "en"), at),
            default="",
        )

    def _labels(self, tag: str) -> set[tuple[str, str]]:
        """A tag under each key that entries use. "en" also stands for their only form of it."""
        used = self._tags.get(language_of_tag(tag), ())
        forms = {form.replace("_", "-") for _, form in used}
        if len(forms) == 1 and not {"-", "_"} & set(tag):
            return set(used)
        return {(key, tag) for key, _ in used}


def _tags(audience: Labels) -> list[tuple[str, str]]:
    return sorted(
        pair for pair in audience if pair[0] in LANGUAGE_KEYS and language_of_tag(pair[1])
    )
