"""A curated entry as the text of a form's fields, and back."""

from dataclasses import asdict, dataclass, fields
from datetime import date
from typing import Any, Self

from starlette.datastructures import FormData

from krites_core import ConfigError, Curated
from krites_core.conditions import tidy_date
from krites_core.curation.fields import format_audience, parse_audience
from krites_core.text import MAX_ANSWER_CHARS, MAX_QUESTION_CHARS, flaw
from krites_core.web.console.forms import typed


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
    audience: str = ""
    valid_from: str = ""
    valid_until: str = ""
    draft: str = ""

    @classmethod
    def of(cls, entry: Curated) -> Self:
        return cls(
            _one_line(entry.question),
            entry.answer.replace("\r\n", "\n").replace("\r", "\n"),
            "\n".join(map(_one_line, entry.phrasings)),
            format_audience(entry.audience),
            _day(entry.valid_from),
            _day(entry.valid_until),
            "yes" if entry.draft else "",
        )

    @classmethod
    def posted(cls, form: FormData) -> Self:
        return cls(*(typed(form, field.name) for field in fields(cls)))

    def entry(self, base: Curated | None) -> Curated:
        """The entry that this form describes, as an edit of `base`. Raises `FormError`.

        A field that was left alone keeps its stored value, which can hold more than a form shows,
        such as a time of day or a line break in a question.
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
            return Curated(id=base.id if base else None, **values)
        except ConfigError:
            # Each field is valid alone, and only the dates depend on one another.
            raise FormError({"valid_until": "the last day is before the first day"}) from None

    def onto(self, base: Curated, latest: Curated) -> Self:
        """The edits that were made to `base`, laid over a newer version."""
        before, newer = asdict(self.of(base)), asdict(self.of(latest))
        edits = {name: text for name, text in asdict(self).items() if text != before[name]}
        return type(self)(**newer | edits)


def _read(name: str, text: str, base: Curated | None) -> Any:
    match name:
        case "question":
            return _checked(text, "the question", MAX_QUESTION_CHARS)
        case "answer":
            return _checked(text, "the answer", MAX_ANSWER_CHARS)
        case "phrasings":
            stored = {_one_line(each): each for each in base.phrasings} if base else {}
            lines = dict.fromkeys(line for line in text.split("\n") if line.strip())
            return [
                stored.get(line) or _checked(line, "a phrasing", MAX_QUESTION_CHARS)
                for line in lines
            ]
        case "audience":
            return parse_audience(text)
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


def _one_line(text: str) -> str:
    return " ".join(text.splitlines())


def _day(when: date | None) -> str:
    return when.isoformat()[:10] if when else ""
