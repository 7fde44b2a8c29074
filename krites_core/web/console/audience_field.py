"""An audience as a form holds it: ticked choices, and rows for values that no answer has yet."""

from collections.abc import Iterable

from starlette.datastructures import FormData

from krites_core import ConfigError, Krites
from krites_core.conditions import Audience, tidy_audience
from krites_core.curation.fields import as_list, audience_values, parse_audience

Pairs = tuple[tuple[str, str], ...]
"""Sorted keys and values. A row that was half filled in has "" for the other half."""

_MOST_CHOICES = 200


def pairs_of(audience: Audience) -> Pairs:
    return tuple(
        sorted((key, each) for key, values in audience.items() for each in as_list(values))
    )


def posted_pairs(form: FormData) -> Pairs:
    found = {pair for at in form.getlist("audience") for pair in pairs_of(parse_audience(str(at)))}
    for key, values in zip(form.getlist("new_key"), form.getlist("new_value"), strict=False):
        found |= {(str(key).strip(), value) for value in audience_values(str(values)) or [""]}
    return tuple(sorted(found - {("", "")}))


def grouped(pairs: Iterable[tuple[str, str]]) -> dict[str, list[str]]:
    """The values of each key, without the rows that are half filled in."""
    found: dict[str, list[str]] = {}
    for key, value in sorted(filter(all, pairs)):
        found.setdefault(key, []).append(value)
    return found


def audience_from(pairs: Pairs) -> Audience:
    if not all(map(all, pairs)):
        raise ConfigError("fill in both halves of the row, such as plan and pro")
    return tidy_audience(grouped(pairs))


def choices(krites: Krites, chosen: Pairs) -> dict[str, list[str]]:
    """The values to offer for each key: those that answers have, and the chosen ones."""
    known = {pair for each in krites.curated() if each.audience for pair in pairs_of(each.audience)}
    return grouped({*sorted(known)[:_MOST_CHOICES], *chosen})
