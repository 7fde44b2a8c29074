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
