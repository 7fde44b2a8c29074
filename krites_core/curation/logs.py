"""Questions that people asked, from a log or a labelled trace."""

import json
import os
import re
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

from krites_core.curation import names
from krites_core.curation.files.columns import Column, fold
from krites_core.curation.files.reading import read_rows
from krites_core.curation.files.row import Row
from krites_core.errors import ConfigError

_JSON_TURNS = re.compile(r'\[\s*\{\s*"(role|from|sender|content)"')
_NO_CLASS = ("", "-1", "-1.0")
_ASKERS = ("user", "human", "customer")
_REPLIERS = ("assistant", "agent", "ai", "bot", "gpt", "model")
_NOT_ASKERS = (*_REPLIERS, "system", "tool")


@dataclass(frozen=True, slots=True)
class LoggedQuestion:
    """One request. Questions with the same `label` have the same answer; None is no class."""

    question: str
    label: str | None = None
    answer: str | None = None


def read_log(
    path: str | os.PathLike[str],
    *,
    question_column: str | None = None,
    class_column: str | None = None,
    answer_column: str | None = None,
    sheet: str | None = None,
    encoding: str | None = None,
) -> list[LoggedQuestion]:
    """Read a log, in order: any format of `read_faq`, Parquet, or .txt with a question a line.

    A conversation gives its first user turn and the reply to it. Rows without a question are left
    out, as are the assistant's in a log of one message a row. A column given as "" is not read.
    Raises `ConfigError` as `read_faq` does.
    """
    columns = [
        Column(
            "question", names.LOG_QUESTION, question_column, required=True, unless=names.NOT_ASKED
        ),
        Column("class", names.LOG_CLASS, class_column),
        Column("answer", names.LOG_ANSWER, answer_column),
        Column("speaker", names.LOG_SPEAKER),
    ]
    rows = read_rows(path, columns, encoding=encoding, sheet=sheet, plain_text=not question_column)
    log = [logged for row in rows if (logged := _logged(row))]
    if not log:
        raise ConfigError(f"{path}: it holds no questions")
    return log


def _logged(row: Row) -> LoggedQuestion | None:
    question, answer = row.value("question"), row.value("answer")
    # A table can hold a conversation only as JSON text.
    if isinstance(question, str) and _JSON_TURNS.match(question):
        with suppress(ValueError, RecursionError):
            question = turns if is_conversation(turns := json.loads(question)) else question
    if is_conversation(question) or question == []:
        question, answer = first_exchange(question, answer)
    speakers = (str(name).strip().casefold() for _, name in row.cells.get("speaker", ()))
    if question is None or (answer is None and any(name in _NOT_ASKERS for name in speakers)):
        return None
    label = (row.text("class") or "").strip()
    return LoggedQuestion(
        row.as_text(question, "question"), None if label in _NO_CLASS else label, _text(answer)
    )


def is_conversation(value: Any) -> bool:
    """Whether a value is a list of chat messages."""
    return bool(value) and isinstance(value, list) and all(isinstance(turn, dict) for turn in value)


def first_exchange(turns: list[dict[str, Any]], answer: Any) -> tuple[str | None, Any]:
    """A conversation's first question, and the reply to it.

    `answer` is the reply to the last turn, so it counts only if that is the first question.
    """
    said = list(map(_said, turns))
    asks = [at for at, (role, _) in enumerate(said) if role in _ASKERS]
    if not asks:
        return None, None
    after = said[asks[0] + 1 : asks[1] if len(asks) > 1 else None]
    replies = [text for role, each in after if role in _REPLIERS and (text := _text(each))]
    return _text(said[asks[0]][1]), replies[-1] if replies else answer if len(asks) == 1 else None


def goes_on(turns: list[dict[str, Any]]) -> bool:
    """Whether the user speaks again after the first exchange."""
    return sum(_said(turn)[0] in _ASKERS for turn in turns) > 1


def _said(turn: dict[str, Any]) -> tuple[str, Any]:
    """Who spoke, and what they said."""
    role, content = (
        next((turn[key] for key in keys if key in turn), None)
        for keys in (("role", "from", "sender", "speaker"), ("content", "value", "text", "message"))
    )
    return fold(str(role)), content


def _text(content: Any) -> str | None:
    """A message's text, whether it is a string or a list of parts."""
    if isinstance(content, list):
        parts = (part.get("text") if isinstance(part, dict) else part for part in content)
        content = "\n".join(part for part in parts if isinstance(part, str))
    return str(content) if isinstance(content, str) and content.strip() else None
