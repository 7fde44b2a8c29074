"""What one row of a FAQ file says: its text, audience, dates and status."""

import re
from typing import Any

from krites_core.curation import names
from krites_core.curation.chats import first_exchange, goes_on, is_conversation
from krites_core.curation.fields import audience_values, parse_audience
from krites_core.curation.files.columns import fold
from krites_core.curation.files.markup import from_html, plain_text
from krites_core.curation.files.restrictions import (
    NO,
    PUBLISHED,
    STAFF_ONLY,
    YES,
    folded,
    is_place,
    is_unserved,
    may_limit,
    names_readers,
    word_of,
)
from krites_core.curation.files.row import Row
from krites_core.curation.files.table import is_blank, listing
from krites_core.errors import ConfigError

_LONG_ANSWER_CHARS = 2_000
_DRAFT = NO | folded(
    """pending review todo inactive disabled hidden retired expired deleted rejected unlisted agents
    future scheduled trash obsolete deprecated"""
)
_STAFF_PART = re.compile(rf"(?im)^[^\w\n]*{STAFF_ONLY}[ *_]*(?:[:\])]|\*\*|$(?<![.?]))")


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
    if answer and re.fullmatch(names.BODY, fold(row.filled("answer")[0][0])):
        try:
            questions, answer = list(map(plain_text, questions)), from_html(answer) or None
        except RecursionError:
            raise row.error("its HTML is nested too deeply; close its tags") from None
        if answer and len(answer) > _LONG_ANSWER_CHARS:
            remarks.append(f"is long: its answer will have {len(answer):,} characters")
    return [text for text in questions if text], answer, remarks


def reason_to_skip(row: Row) -> str | None:
    if fold(row.text("context only") or "") in YES:
        return "only follows another question"
    return row.text("skip")


def accepted_as(row: Row) -> str | None:
    """For a proposal: None if it is not accepted, "" for a new entry, or the id to add it to."""
    if "accept" not in row.cells:
        raise row.error(
            f"its answers are drafts; add an {names.ACCEPT!r} column, and put yes in it"
        )
    mark = (row.text("accept") or "no").strip().casefold()
    if mark in NO:
        return None
    if mark not in YES and mark != names.ADD:
        raise row.error(
            f"{names.ACCEPT!r} is neither yes nor no, nor {names.ADD}; correct it, or rename the"
            " column"
        )
    if mark in YES and "add to" not in row.cells:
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


def reason_to_hold(row: Row, question: str, answer: str) -> str | None:
    """Why a row is kept as a draft, whatever its status says."""
    if any(value != [] for _, value in row.filled("segment")):
        return "is only for a segment of users"
    # A one-word title such as "Drafts" is the article's subject, and not a mark on it.
    if " " in question and is_unserved(question):
        return "is marked as internal or as a draft"
    if marked := _STAFF_PART.search(answer):
        return f"has a part that is marked {listing([marked[0].strip()])}"
    return row.hidden or row.text("hold")


def doubtful_columns(row: Row, *, for_everyone: bool) -> dict[str, str]:
    """The unread columns that may limit who gets this row's answer, or when, with their values.

    `for_everyone` means that the owner has said that no column is an audience.
    """
    cited = {fold(name) for name, _ in row.others}.issuperset(names.CITATION)
    return {
        name: str(getattr(value, "when", None) or value)
        for name, value in row.others
        if may_limit(name, value)
        and not ((cited and is_place(name)) or (for_everyone and names_readers(name)))
    }


def refusal(row: Row, doubtful: dict[str, str]) -> ConfigError:
    """The error for a source's doubtful columns. The first of them is in `row`."""
    (name, text), *rest = doubtful.items()
    status = f"--status-column {_quoted(name)} reads it as the status, "
    return row.undecided(
        f"the column {listing([name])} holds {listing([text])}, which may"
        f" limit who gets this answer, or when. {status if _says_draft(text) else ''}"
        f"--audience-column {_quoted(name)} serves it only to requests that name this value,"
        f" and --ignore-column {_quoted(name)} serves it to everyone"
        + (f". The same goes for {listing(other for other, _ in rest)}" if rest else ""),
        list(doubtful),
    )


def _says_draft(text: str) -> bool:
    return word_of(text) in _DRAFT or is_unserved(text)


def _quoted(name: str) -> str:
    return name if name.isidentifier() else listing([name])


def _is_draft(row: Row) -> bool:
    """Whether any of the columns that can hold a row back does."""
    drafts = []
    for role in ("status", "status published", "status draft"):
        for name, value in row.filled(role):
            # Some tools keep the date of publishing, or of archiving, under such a name.
            text = "yes" if role != "status" and _is_date(value) else row.as_text(value, "status")
            if role == "status draft" and word_of(text) in YES | NO:
                drafts.append(word_of(text) in YES)
            elif _says_draft(text) or word_of(text) in PUBLISHED:
                drafts.append(_says_draft(text))
            else:
                raise row.undecided(
                    f"the status {listing([text])} is neither published nor draft. Correct it, make"
                    f" the column an audience key with --audience-column {_quoted(name)}, or"
                    f" ignore it with --ignore-column {_quoted(name)}",
                    [name],
                )
    return any(drafts)


def _is_date(value: object) -> bool:
    return bool(value and (getattr(value, "when", None) or re.search(r"\d{4}|\d/\d", str(value))))
