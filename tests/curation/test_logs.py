import csv
import json
from pathlib import Path

import pytest

from krites_core import ConfigError
from krites_core.curation.logs import LoggedQuestion, read_log


def read(name, text, **options):
    Path(name).write_text(text)
    return read_log(name, **options)


def turns(*said):
    return [{"role": role, "content": content} for role, content in said]


def test_plain_text_is_a_question_a_line():
    log = read("a.txt", 'Hi, "you"?\r\n\r\nquestion\n')
    assert log == [LoggedQuestion('Hi, "you"?'), LoggedQuestion("question")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "text,category,reply\nA?,pay,x\n,pay,y\nA?,-1,\n"),
        ("a.txt", "Prompt\tID_Set\tResponse\nA?\tpay\tx\nA?\t\t\n"),
        (
            "a.jsonl",
            '{"query": "A?", "intent": "pay", "output": "x"}\n{"query": "A?", "intent": -1}',
        ),
    ],
)
def test_usual_columns_are_found_and_repeats_stay(name, text):
    assert read(name, text) == [LoggedQuestion("A?", "pay", "x"), LoggedQuestion("A?")]


def test_one_column_with_trailing_separators():
    assert read("a.csv", "question;;\nHi, you?;;\n") == [LoggedQuestion("Hi, you?")]


def test_a_conversation_gives_its_first_question_and_the_reply_to_it():
    parts = [{"type": "text", "text": "B?"}, {"type": "image_url"}]
    reply = {"choices": [{"message": {"content": "last"}}]}
    records = [
        {"messages": turns(("system", "s"), ("user", "A?"), ("assistant", "a"), ("user", "And?"))},
        {
            "messages": turns(
                ("user", parts), ("assistant", None), ("tool", "4"), ("assistant", "b")
            )
        },
        {"messages": turns(("user", "C?")), "response": reply},
        {"messages": turns(("user", "D?"), ("user", "And?")), "response": reply},
        {"messages": turns(("system", "s"))},
    ]
    log = read("a.jsonl", "\n".join(map(json.dumps, records)))
    assert log == read("a.json", json.dumps(records))
    pairs = [(asked.question, asked.answer) for asked in log]
    assert pairs == [("A?", "a"), ("B?", "b"), ("C?", "last"), ("D?", None)]


def test_parquet_is_read_without_its_other_columns(monkeypatch):
    arrow, parquet = pytest.importorskip("pyarrow"), pytest.importorskip("pyarrow.parquet")
    columns = {"prompt": ["A?", "B?", None], "ID_Set": [3, -1, 4], "emb": [[0.1]] * 3}
    nested = {"meta": [{"text": "x", "n": 1}, {"text": "y", "n": 2}, None]}
    parquet.write_table(arrow.table(columns | nested), "a.parquet")
    seen, batches = set(), parquet.ParquetFile.iter_batches

    def watched(self, **options):
        for batch in batches(self, **options):
            seen.update(batch.schema.names)
            yield batch

    monkeypatch.setattr(parquet.ParquetFile, "iter_batches", watched)
    log = read_log("a.parquet", answer_column="meta.text")
    assert log == [LoggedQuestion("A?", "3", "x"), LoggedQuestion("B?", None, "y")]
    assert seen == {"prompt", "ID_Set", "meta"}


def test_a_log_without_questions_is_refused():
    with pytest.raises(ConfigError, match="no questions"):
        read("a.txt", "\n\n")


def test_log_of_one_message_a_row_gives_only_what_users_said():
    text = "chat,role,message\n1,system,Be kind.\n1,user,Open?\n1,Assistant,At 9.\n"
    assert read("a.csv", text) == [LoggedQuestion("Open?")]
    assert read("b.csv", "role,q,a\nagent,Open?,At 9.\n") == [
        LoggedQuestion("Open?", None, "At 9.")
    ]


def test_a_conversation_in_a_cell_is_read_as_one():
    cell = json.dumps(turns(("user", "Open?"), ("assistant", "At 9."))).replace('"', '""')
    assert read("a.csv", f'id,messages\n1,"{cell}"\n') == [LoggedQuestion("Open?", None, "At 9.")]


def exchanges(name, records):
    text = "\n".join(map(json.dumps, records)) if name.endswith("l") else json.dumps(records)
    return [(each.question, each.answer) for each in read(name, text)]


@pytest.mark.parametrize("name", ["a.jsonl", "a.json", "a.csv"])
def test_langfuse_gives_the_first_trace_of_each_session(name):
    said = [
        ("s2", {"messages": turns(("system", "s"), ("user", "B?"))}, turns(("assistant", "b"))[0]),
        ("s1", "In red?", "No."),
        ("s1", {"args": ["A?"], "kwargs": {}}, "a"),
    ]
    traces = [
        {"id": f"t{n}", "timestamp": f"2026-03-0{9 - n}", "sessionId": session, "tags": []}
        | {"input": json.dumps(given), "output": json.dumps(result)}
        for n, (session, given, result) in enumerate(said)
    ]
    if name == "a.csv":
        with Path(name).open("w", newline="") as file:
            csv.writer(file).writerows([traces[0], *(each.values() for each in traces)])
        assert read_log(name) == [LoggedQuestion("A?", None, "a"), LoggedQuestion("B?", None, "b")]
    else:
        step = {"id": "o", "traceId": "t0", "parentObservationId": None, "input": "stock"}
        assert exchanges(name, [*traces, step]) == [("A?", "a"), ("B?", "b")]


def test_langsmith_gives_each_root_run_from_one_line_or_two():
    asked = [{"type": "human", "content": "A?"}]
    replies = [
        {"type": kind, "content": text} for kind, text in (("ai", ""), ("tool", "2"), ("ai", "a"))
    ]
    serialised = {"lc": 1, "id": ["langchain", "HumanMessage"], "kwargs": {"content": "B?"}}
    run = {"run_type": "chain", "session_id": "project"}
    records = [
        run | {"operation": "post", "id": "1", "inputs": {"messages": asked}},
        run | {"operation": "post", "id": "2", "inputs": {"query": "x"}, "parent_run_id": "1"},
        {"operation": "patch", "id": "2", "outputs": {"output": "2"}},
        {"operation": "patch", "id": "1", "outputs": {"messages": asked + replies}},
        run | {"id": "3", "inputs": {"messages": [[serialised]]}, "outputs": {"output": "b"}},
    ]
    assert exchanges("a.jsonl", records) == [("A?", "a"), ("B?", "b")]


def test_intercom_gives_the_first_message_of_a_user_and_the_public_reply():
    def part(kind, who, text):
        return {"part_type": kind, "author": {"type": who}, "body": text and f"<p>{text}</p>"}

    parts = [
        part("comment", "lead", "A &amp; B?"),
        part("assignment", "bot", None),
        part("note", "admin", "Check stock."),
        part("comment", "admin", "a"),
        part("comment", "lead", "Thanks"),
    ]
    chat = {"id": "7", "source": part(None, "admin", "Sale!")}
    chat["conversation_parts"] = {"conversation_parts": parts}
    assert exchanges("a.json", {"conversations": [chat]}) == [("A & B?", "a")]
    assert exchanges("a.jsonl", [chat]) == [("A & B?", "a")]


def test_chatwoot_gives_the_first_incoming_message_and_the_public_reply():
    said = [(1, "Hi!"), (0, "A?"), (3, "Leave an email."), (2, "Assigned"), (1, "Secret"), (1, "a")]
    messages = [{"message_type": n, "content": t, "private": t == "Secret"} for n, t in said]
    payload = {"payload": [{"id": 8, "inbox_id": 3, "messages": messages}]}
    assert exchanges("a.json", payload) == exchanges("a.json", {"data": payload}) == [("A?", "a")]
