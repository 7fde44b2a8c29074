"""What one row of a FAQ file says: its text, audience, dates and status."""

import re
from collections.abc import Set
from typing import Any

from krites_core.curation import names
from krites_core.curation.fields import audience_values, parse_audience
from krites_core.curation.files.columns import fold
from krites_core.curation.files.row import Row
from krites_core.curation.files.table import is_blank, listing
from krites_core.curation.logs import first_exchange, goes_on, is_conversation
from krites_core.errors import ConfigError

_YES = frozenset(["yes", "y", "x", "true", "1", "ok", "accept", "accepted"])
_NO = frozenset(["no", "n", "false", "0"])
_PUBLISHED = _YES | {"published", "publish", "live", "active", "approved", "enabled", "public"}
_DRAFT = _NO | {
    *("draft", "unpublished", "pending", "review", "inreview", "pendingreview", "todo", "private"),
    *("inactive", "disabled", "hidden", "archived", "retired", "expired", "deleted", "rejected"),
}


def texts(row: Row) -> tuple[list[str], str | None, list[str]]:
    """The row's questions, its answer, and remarks on what else it held."""
    asked, remarks = row.value("question"), row.texts("remark")
    if is_conversation(asked):
        given = row.value("answer")
        question, answer = first_exchange(asked, None if given == asked else given)
        if goes_on(asked):
            remarks.append("goes on: only its first exchange is read")
        return [question] if question else [], answer and row.as_text(answer, "answer"), remarks
    if asked is not None and row.cells["question"] == row.cells["answer"]:
        raise row.error(
            "its question and answer are one column, which holds no list of chat messages; name"
            " them with --question-column and --answer-column"
        )
    questions = row.texts("question") if isinstance(asked, list) else [row.text("question") or ""]
    if row.cells.get("phrasing") != row.cells["question"]:
        questions += row.texts("phrasing")
    answer = row.text("answer")
    # Azure's tables have one line for each row, and write a line break as \n.
    if answer and "qna" in row.cells and not isinstance(asked, list):
        answer = answer.replace("\\r\\n", "\n").replace("\\n", "\n")
    return [text for text in questions if text], answer, remarks


def reason_to_skip(row: Row) -> str | None:
    if fold(row.text("context only") or "") in _YES:
        return "only follows another question"
    return row.text("skip")


def accepted_as(row: Row) -> str | None:
    """For a proposal: None if it is not accepted, "" for a new entry, or the id to add it to."""
    if "accept" not in row.cells:
        raise row.error(
            f"its answers are drafts; add an {names.ACCEPT!r} column, and put yes in it"
        )
    mark = (row.text("accept") or "no").strip().casefold()
    if mark in _NO:
        return None
    if mark not in _YES and mark != names.ADD:
        raise row.error(
            f"{names.ACCEPT!r} is neither yes nor no, nor {names.ADD}; correct it, or rename the"
            " column"
        )
    if mark in _YES and "add to" not in row.cells:
        return ""
    if target := row.text("add to") or row.text("nearest"):
        return target
    raise row.error("it names no entry to add its questions to; fill in the entry's id")


def conditions(row: Row, day_first: bool | None) -> dict[str, Any]:
    """The arguments of `Curated` that say when and to whom it is served."""
    dates = {role: row.date(role, day_first) for role in ("valid_from", "valid_until")}
    return {"audience": _audience(row), "draft": _is_draft(row), **dates}


def _audience(row: Row) -> dict[str, Any]:
    cells = [(name.partition(".")[2], value) for name, value in row.cells.get("audience", ())]
    for role in row.cells:
        if key := role.startswith("audience ") and role.removeprefix("audience "):
            cells.append((key, row.value(role)))
    audience: dict[str, Any] = {}
    for key, value in cells:
        if is_blank(value) or value in ([], {}) or (not key and isinstance(value, dict)):
            continue
        listed = value if isinstance(value, list) else [value]
        items = [row.as_text(item, "audience") for item in listed]
        try:
            if not key:
                found = parse_audience("\n".join(items))
            else:
                found = {key: items if isinstance(value, list) else audience_values(items[0])}
        except ConfigError as error:
            raise row.error(
                f"{error}. --audience-column audience makes the column one key, and"
                " --audience-column '' ignores it"
            ) from None
        if twice := found.keys() & audience.keys():
            raise row.error(f"two columns give the audience's {listing(twice)}; keep one")
        audience |= found
    return audience


def _is_draft(row: Row) -> bool:
    # Some tools keep the date of publishing under that name.
    published = None if _is_date(row.value("status published")) else row.text("status published")
    return (
        _one_of(row, row.text("status"), _DRAFT, _PUBLISHED)
        or _one_of(row, published, _DRAFT, _PUBLISHED)
        or _one_of(row, row.text("status draft"), _YES | {"draft"}, _NO)
    )


def _is_date(value: object) -> bool:
    return bool(value and (getattr(value, "when", None) or re.search(r"\d{4}|\d/\d", str(value))))


def _one_of(row: Row, text: str | None, draft: Set[str], published: Set[str]) -> bool:
    if text is None:
        return False
    word = fold(text.strip().removesuffix(".0"))
    if word not in draft and word not in published:
        raise row.error(
            f"the status {listing([text])} is neither published nor draft; correct it, or"
            " ignore the column with --status-column ''"
        )
    return word in draft
