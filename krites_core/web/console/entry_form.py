"""A curated entry as the text of a form's fields, and back."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from starlette.datastructures import FormData

from krites_core import ConfigError, Curated
from krites_core.conditions import tidy_date
from krites_core.curation.fields import FIELDS
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw
from krites_core.web.console.audience_field import Pairs, audience_from, pairs_of, posted_pairs
from krites_core.web.console.forms import typed

_KINDS = {field.attribute: field.kind for field in FIELDS.values()}


class FormError(Exception):
    """What is wrong with a form, by the name of the field."""

    def __init__(self, problems: dict[str, str]) -> None:
        self.problems = problems


@dataclass(frozen=True, slots=True)
class EntryForm:
    """Its fields have the names of `Curated`'s. `draft` is "yes" or ""."""

    question: str = ""
    answer: str = ""
    phrasings: str = ""
    not_for: str = ""
    audience: Pairs = ()
    valid_from: str = ""
    valid_until: str = ""
    draft: str = ""

    @classmethod
    def of(cls, entry: Curated) -> Self:
        return cls(**{name: _shown(kind, getattr(entry, name)) for name, kind in _KINDS.items()})

    @classmethod
    def posted(cls, form: FormData) -> Self:
        values: dict[str, Any] = {name: typed(form, name) for name in _KINDS}
        values["audience"] = posted_pairs(form)
        return cls(**values)

    def entry(self, base: Curated | None) -> Curated:
        """The entry that this form describes, as an edit of `base`. Raises `FormError`.

        A field that was left alone keeps its stored value, which can hold more than a form shows,
        such as a time of day or a line break in a phrasing.
        """
        shown = asdict(self.of(base)) if base else {}
        values: dict[str, Any] = {}
        problems = {}
        for name, text in asdict(self).items():
            try:
                left_alone = text == shown.get(name)
                values[name] = getattr(base, name) if left_alone else _read(name, text, base)
            except ConfigError as error:
                problems[name] = str(error)
        if problems:
            raise FormError(problems)
        try:
            Curated("?", "?", valid_from=values["valid_from"], valid_until=values["valid_until"])
        except ConfigError:
            raise FormError({"valid_until": "the last day is before the first day"}) from None
        return Curated(id=base.id if base else None, **values)

    def onto(self, base: Curated, latest: Curated) -> tuple[Self, list[str]]:
        """Merge this form's edits of `base` into the newer version `latest`.

        Returns the merged form, and the fields that both changed. In those this form wins, except
        in lists of wordings, which keep both people's changes.
        """
        before, merged, clashes = asdict(self.of(base)), asdict(self.of(latest)), []
        for name, mine in asdict(self).items():
            old, theirs = before[name], merged[name]
            if mine in (old, theirs):
                continue
            if _KINDS[name] == "wordings":
                merged[name] = _merged_lines(old, mine, theirs)
            else:
                merged[name] = mine
                clashes += [name] if theirs != old else []
        return type(self)(**merged), clashes


def _merged_lines(*texts: str) -> str:
    old, mine, theirs = (text.split("\n") for text in texts)
    removed = set(old) - (set(mine) & set(theirs))
    return "\n".join(line for line in dict.fromkeys(theirs + mine) if line and line not in removed)


def _read(name: str, text: Any, base: Curated | None) -> Any:
    match _KINDS[name]:
        case "question":
            return _checked(text, "the question", MAX_QUESTION_CHARS)
        case "answer":
            return _checked(text, "the answer", MAX_ANSWER_CHARS)
        case "wordings":
            stored = {_one_line(each): each for each in getattr(base, name, ())}
            lines = dict.fromkeys(line for line in text.split("\n") if line.strip())
            return [
                stored.get(line) or _checked(line, "a line", MAX_QUESTION_CHARS) for line in lines
            ]
        case "audience":
            return audience_from(text)
        case "draft":
            return bool(text)
    try:
        return tidy_date(text or None, name)
    except ConfigError:
        raise ConfigError("that is not a date; write it as 2027-01-31") from None


def _checked(text: str, what: str, limit: int) -> str:
    if problem := flaw(text, limit):
        raise ConfigError(f"{what} {problem}")
    return text.strip()


def _shown(kind: str, value: Any) -> Any:
    match kind:
        case "wordings":
            return "\n".join(map(_one_line, value))
        case "audience":
            return pairs_of(value)
        case "date":
            return value.isoformat()[:10] if value else ""
        case "draft":
            return "yes" if value else ""
    return value.replace("\r\n", "\n").replace("\r", "\n")


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())
