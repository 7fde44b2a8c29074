"""Questions that people asked, from a log or a labelled trace."""

import os
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from krites_core.curation import chats, names
from krites_core.curation.files.columns import Column, fold
from krites_core.curation.files.markup import plain_text
from krites_core.curation.files.reading import read_rows
from krites_core.curation.files.records import Placed, at_path, marked
from krites_core.curation.files.row import Row
from krites_core.errors import ConfigError

_NO_CLASS = ("", "-1", "-1.0")
# What a tool's record has beside its texts: the run that it is a part of, whether another run
# started that one, the conversation, and the time.
_RUN, _CHILD, _THREAD, _TIME = _TRACING = [
    f"krites_{n}" for n in ("run", "child", "thread", "time")
]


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
    """Read a log, in order: any source of `read_faq`, Parquet, or .txt with a question a line.

    Exports of Langfuse, LangSmith, Intercom and Chatwoot need no options. A conversation gives its
    first user turn and the reply to it. Rows without a question are left out, as are the
    assistant's in a log of one message a row. A column given as "" is not read. Raises
    `ConfigError` as `read_faq` does.
    """
    columns = [
        Column("question", names.LOG_QUESTION, question_column, required=True),
        Column("class", names.LOG_CLASS, class_column),
        Column("answer", names.LOG_ANSWER, answer_column),
        Column("speaker", names.LOG_SPEAKER),
        *(Column(role, [fold(role)]) for role in _TRACING),
    ]
    shape = None if question_column or answer_column or class_column else _as_records
    rows = read_rows(
        path, columns, encoding=encoding, sheet=sheet, plain_text=not question_column, shape=shape
    )
    runs: dict[str, dict[str, Any]] = {}
    log = []
    for row in rows:
        if run := row.text(_RUN):
            # A run's start and its end may be two records.
            said = {role: row.text(role) for role in ("question", "answer", *_TRACING)}
            runs[run] = said | {role: text for role, text in runs.get(run, {}).items() if text}
        elif logged := _logged(row):
            log.append(logged)
    # Tools list the newest first. A later turn of a conversation does not stand alone.
    firsts: dict[str, LoggedQuestion] = {}
    for each in sorted(runs.values(), key=lambda each: each[_TIME] or ""):
        if each["question"] and not each[_CHILD]:
            logged = LoggedQuestion(each["question"], answer=each["answer"])
            firsts.setdefault(each[_THREAD] or each[_RUN], logged)
    log += firsts.values()
    if not log:
        raise ConfigError(f"{path}: it holds no questions")
    return log


def _logged(row: Row) -> LoggedQuestion | None:
    question, answer = row.value("question"), row.value("answer")
    # A table can hold a conversation only as JSON text.
    if chats.is_conversation(turns := chats.decoded(question)) or question == []:
        question, answer = chats.first_exchange(turns, answer)
    speakers = (str(name).strip().casefold() for _, name in row.cells.get("speaker", ()))
    if question is None or (answer is None and any(name in chats.NOT_ASKERS for name in speakers)):
        return None
    label = (row.text("class") or "").strip()
    return LoggedQuestion(
        row.as_text(question, "question"),
        None if label in _NO_CLASS else label,
        chats.text_of(answer),
    )


def _run(**paths: str) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Reads a tracing tool's record. Each argument lists the paths at which a value may be."""

    def read(record: dict[str, Any]) -> dict[str, Any]:
        found = {name: at_path(record, *listed.split()) for name, listed in paths.items()}
        question, answer = chats.exchange(found.pop("input"), found.pop("output"))
        tracing = {f"krites_{name}": value for name, value in found.items()}
        return {"question": question, "answer": answer, _RUN: record.get("id"), **tracing}

    return read


def _chat(
    *paths: str, role: str, text: str, askers: str, repliers: str, private: Callable[[Any], bool]
) -> Callable[[dict[str, Any]], dict[str, Any]]:
    """Reads a help desk's conversation, whose messages are at `paths`."""
    roles = dict.fromkeys(askers.split(), "user") | dict.fromkeys(repliers.split(), "assistant")

    def read(record: dict[str, Any]) -> dict[str, Any]:
        said = [
            (roles.get(str(at_path(each, role))), chats.text_of(each.get(text)))
            for path in paths
            for each in marked(at_path(record, path), lambda fields: text in fields)
            if not private(each)
        ]
        turns = [
            {"role": who, "content": plain_text(words)} for who, words in said if who and words
        ]
        question, answer = chats.first_exchange(turns, None, reply=0)
        return {"question": question, "answer": answer}

    return read


_LANGFUSE = _run(
    input="input",
    output="output",
    child="traceId trace_id",
    thread="sessionId session_id",
    time="timestamp",
)
_LANGSMITH = _run(
    input="inputs",
    output="outputs",
    child="parent_run_id",
    thread=" ".join(f"extra.metadata.{key}_id" for key in ("thread", "session", "conversation")),
    time="start_time",
)
_INTERCOM = _chat(
    "source",
    "conversation_message",
    "conversation_parts",
    role="author.type",
    text="body",
    askers="user lead contact",
    repliers="admin bot team",
    private=lambda part: "note" in str(part.get("part_type")),
)
_CHATWOOT = _chat(
    "messages",
    role="message_type",
    text="content",
    askers="0 incoming",
    repliers="1 outgoing",
    private=lambda message: message.get("private") is True,
)
# The fields that tell a tool's records, wherever in a file they are, and how to read one.
_TOOLS = [
    ({"id", "input", "sessionid", "tags"}, _LANGFUSE),
    ({"id", "input", "projectid", "timestamp"}, _LANGFUSE),
    ({"id", "input", "traceid", "parentobservationid"}, _LANGFUSE),
    ({"id", "inputs", "runtype"}, _LANGSMITH),
    ({"id", "operation", "outputs"}, _LANGSMITH),
    ({"id", "conversationparts"}, _INTERCOM),
    ({"id", "source", "contacts"}, _INTERCOM),
    ({"messages", "inboxid"}, _CHATWOOT),
]


def _as_records(value: Any, _file: Path, _load: object) -> list[Placed]:
    def readers(record: dict[str, Any]) -> Iterator[Callable[[Any], Any]]:
        fields = set(map(fold, record))
        return (read for marks, read in _TOOLS if marks <= fields)

    records = marked(value, lambda record: any(readers(record)))
    return [(f"record {n}", next(readers(each))(each)) for n, each in enumerate(records, 1)]
