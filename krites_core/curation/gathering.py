"""Gathers the rows of a FAQ file into entries, with a note on each repeat and skipped row."""

from collections import defaultdict
from collections.abc import Hashable
from dataclasses import dataclass, replace
from urllib.parse import quote, urljoin

from krites_core.audiences import labels
from krites_core.curation import names, rows
from krites_core.curation.conflicts import overlap, readerships
from krites_core.curation.files import markup
from krites_core.curation.files.restrictions import NO, word_of
from krites_core.curation.files.row import Row
from krites_core.curation.files.table import listing
from krites_core.errors import ConfigError
from krites_core.language.detection import languages_of
from krites_core.text import normalise
from krites_core.types import Curated

_FIELD_OF_ROLE = {"phrasing": "phrasings", "status draft": "status", "status published": "status"}


@dataclass(slots=True)
class _Growing:
    """An entry that later rows may still add to. Its wordings are keyed by their normal form."""

    place: str
    entry: Curated
    phrasings: list[str]
    wordings: set[str]

    def grown(self) -> Curated:
        same = len(self.phrasings) == len(self.entry.phrasings)
        return self.entry if same else replace(self.entry, phrasings=tuple(self.phrasings))


class Gatherer:
    """Takes rows one by one, and then `finish` returns the entries.

    `fields` and `keys` collect the entry fields and audience keys that the rows have columns for.
    """

    def __init__(self, day_first: bool | None, base_url: str | None, for_everyone: bool) -> None:
        self.notes: list[str] = []
        self.additions: dict[str, list[str]] = {}
        self.fields: set[str] = set()
        self.keys: set[str] = set()
        self.skipped = 0
        self.proposals = False
        self._day_first, self._base_url, self._for_everyone = day_first, base_url, for_everyone
        self._relative: dict[str, None] = {}
        self._entries: dict[str, _Growing] = {}
        # The id of the entry that each wording was last seen in, for each readership.
        self._askers: dict[Hashable, str] = {}
        self._intents: dict[Hashable, str] = {}
        # The table and id of the last row that was kept.
        self._above: tuple[str, str] | None = None
        self._unaccepted = 0
        self._doubtful: dict[str, str] = {}
        self._first_in_doubt: Row | None = None
        self._held: dict[str, Curated] = {}
        # For each column such as "Published": its cells' words, with the entries that have them.
        self._ticks: defaultdict[Hashable, dict[str, list[str]]] = defaultdict(dict)

    def add(self, row: Row) -> None:
        target: str | None = ""
        if row.cells.keys() & {"accept", "draft", "add to"}:
            self.proposals, target = True, rows.accepted_as(row)
        if target is None:
            self._unaccepted += 1
            return None
        if why := rows.reason_to_skip(row):
            return self._skip(row, why)
        questions, answer, remarks = rows.texts(row)
        if not questions:
            return self._skip(row, "has no question")
        if target:
            return self.additions.setdefault(target, []).extend(questions)
        given, conditions = row.text("id"), rows.conditions(row, self._day_first)
        hold, not_for = rows.reason_to_hold(row, questions[0], answer or ""), row.texts("not_for")
        if not (self.proposals or hold or conditions["draft"]):
            for name, text in rows.doubtful_columns(row, for_everyone=self._for_everyone).items():
                self._doubtful.setdefault(name, text)
                self._first_in_doubt = self._first_in_doubt or row
        if self._first_in_doubt:
            # The import will be refused. The other rows are read only to name every such column.
            return None
        # A row with no answer continues the row above, if both have one id. Further apart, a
        # repeated id may be a mistake, or another sheet's numbering.
        if answer is None and given and self._above == (row.part + row.table, given):
            above = self._entries[given].entry
            answer = above.answer
            conditions = {name: value or getattr(above, name) for name, value in conditions.items()}
        if answer is None:
            return self._skip(row, "has no answer")
        base = self._base_url and urljoin(self._base_url, quote(row.part))
        answer, relative = markup.resolve_links(answer, base)
        self._relative |= dict.fromkeys(relative if not base else ())
        try:
            conditions |= {"phrasings": questions[1:], "not_for": not_for}
            entry = Curated(questions[0], answer, given, **conditions)
        except ConfigError as error:
            raise row.error(str(error)) from None
        if hold:
            self.notes.append(f"{row.place} {hold}: it is not served")
            self._held[entry.id], self._above = replace(entry, draft=True), None
            return self._note_columns(row)
        if given and (language := self._translates(entry)):
            entry = replace(entry, id=f"{given}@{language}")
        if not given and (intent := row.text("intent")):
            same = intent, answer, str(_conditions(entry))
            first = self._intents.get(same)
            if first and self._entries[first].entry.answer == answer:
                entry = replace(entry, id=first)
            self._intents[same] = entry.id
        self.notes += [f"{row.place} {remark}" for remark in remarks]
        self._note_columns(row)
        self._keep(row, entry)
        for name, value in row.cells.get("status published", ()):
            word = "" if value is None else word_of(str(value))
            self._ticks[row.part, row.table, name].setdefault(word, []).append(entry.id)
        self._above = row.part + row.table, entry.id
        return None

    def _translates(self, entry: Curated) -> str:
        """The entry's language, if an earlier entry in another one has its id."""
        if (earlier := self._entries.get(entry.id)) is None:
            return ""
        own, other = map(_language, (entry, earlier.entry))
        # Rows that share an answer and an audience are wordings of one entry, in any language.
        same = (entry.answer, entry.audience) == (earlier.entry.answer, earlier.entry.audience)
        return own if own != other and (other or entry.audience) and not same else ""

    def _skip(self, row: Row, why: str) -> None:
        self.skipped += 1
        self.notes.append(f"{row.place} {why}: skipped")

    def _note_columns(self, row: Row) -> None:
        self.fields.update(_FIELD_OF_ROLE.get(role, role) for role in row.cells)
        self.keys.update(
            role.split(" ", 1)[1] for role in row.cells if role.startswith("audience ")
        )

    def _keep(self, row: Row, entry: Curated) -> None:
        wordings = {normalise(text): text for text in (entry.question, *entry.phrasings)}
        slots = [(key, readers) for readers in readerships(entry) for key in wordings]
        earlier = self._entries.get(entry.id)
        others = [self._askers[slot] for slot in slots if slot in self._askers]
        if earlier and not earlier.wordings.isdisjoint(wordings):
            others.append(entry.id)
        for other in dict.fromkeys(others):
            if other == entry.id or overlap(entry, self._entries[other].entry):
                self.notes.append(self._repeat(row.place, entry, other))
        self._askers |= dict.fromkeys(slots, entry.id)
        if earlier is None:
            self._entries[entry.id] = _Growing(row.place, entry, [*entry.phrasings], {*wordings})
            return
        if _conditions(earlier.entry) != _conditions(entry):
            raise row.error(
                f"it has the {'id' if row.text('id') else 'question'} of {earlier.place}, with"
                " another audience, date or status. Give each row its own id, in a column named id"
            )
        same_question = normalise(earlier.entry.question) == normalise(entry.question)
        if earlier.entry.answer != entry.answer:
            if not same_question:
                raise row.error(
                    f"it has the id of {earlier.place}, with another question and answer. Give each"
                    " entry its own id, or ignore the ids with --id-column ''"
                )
            earlier.entry = replace(earlier.entry, answer=entry.answer)
        if refused := [text for text in entry.not_for if text not in earlier.entry.not_for]:
            earlier.entry = replace(earlier.entry, not_for=(*earlier.entry.not_for, *refused))
        new = [text for key, text in wordings.items() if key not in earlier.wordings]
        self.skipped += not new
        earlier.place = row.place
        earlier.phrasings += new
        earlier.wordings.update(wordings)

    def _repeat(self, place: str, entry: Curated, other: str) -> str:
        earlier = self._entries[other]
        repeats = f"{place} repeats the question of {earlier.place}"
        if earlier.entry.answer == entry.answer:
            return f"{repeats}, with the same answer"
        if other == entry.id:
            return f"{repeats} with a different answer: the later one is kept"
        return f"{repeats} with a different answer: both are kept, but only one can be served"

    def finish(self) -> list[Curated]:
        if self._first_in_doubt:
            raise rows.refusal(self._first_in_doubt, self._doubtful)
        if self._unaccepted:
            self.skipped += self._unaccepted
            self.notes.append(
                f"proposals not accepted: {self._unaccepted:,}; put yes under {names.ACCEPT!r}"
                " for each one to import"
            )
        if self._relative:
            self.notes.append(
                f"relative links lead nowhere in a chat: {listing(self._relative, 3)}; --base-url"
                " gives the address to join them to"
            )
        growing = self._entries.values()
        # If some rows are ticked as published and none says no, an empty cell means no.
        ticked = [each for each in self._ticks.values() if any(each) and NO.isdisjoint(each)]
        unticked = {at for each in ticked for at in each.get("", ())}
        unticked -= {at for each in ticked for word in filter(None, each) for at in each[word]}
        for each in (each for each in growing if not each.entry.draft):
            if slot := markup.placeholder(each.entry.answer):
                self.notes.append(
                    f"{each.place} has the placeholder {listing([slot])}: it is kept as a draft."
                    " Fill it in, or put backticks around it if it is meant as text"
                )
            elif each.entry.id in unticked:
                self.notes.append(f"{each.place} is not marked as published, as other rows are")
            else:
                continue
            each.entry = replace(each.entry, draft=True)
        # Lists of questions and repeated ids give phrasings without a column of that name.
        if any(each.phrasings for each in growing):
            self.fields.add("phrasings")
        # A row that is struck through is often an older form of one that is not.
        drafts = [entry for at, entry in self._held.items() if at not in self._entries]
        return [*(each.grown() for each in growing), *drafts]


def _language(entry: Curated) -> str:
    tags = [value for key, value in labels(entry.audience) if key in names.KEYS]
    return "|".join(sorted(tags or languages_of(entry)))


def _conditions(entry: Curated) -> tuple[object, ...]:
    return sorted(labels(entry.audience)), entry.valid_from, entry.valid_until, entry.draft
