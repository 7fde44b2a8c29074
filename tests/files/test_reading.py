"""Files as people save them give the entries of a clean one, or a message."""

import json
from pathlib import Path

import pytest

from krites_core import ConfigError
from krites_core.curation.faq import read_faq

CLEAN = [("Café hours?", "9 to 5\nClosed Sunday"), ("How do I pay?", "Card, or cash")]
BODY = 'Café hours?,"9 to 5\nClosed Sunday"\nHow do I pay?,"Card, or cash"\n'
SEMICOLONS = 'Café hours?;"9 to 5\nClosed Sunday"\nHow do I pay?;Card, or cash\n'
RECORDS = [{"question": question, "answer": answer} for question, answer in CLEAN]
LINES = "".join(json.dumps(record) + "\n" for record in RECORDS)
AS_WRITTEN = ["NA", "007", "1/2", "1.50", "1e3", "no", "true", "12:30", "2024-03-05", "0x1F"]


def read(name, text, **options):
    Path(name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_faq(name, **options)


def pairs(name, text, **options):
    return [(entry.question, entry.answer) for entry in read(name, text, **options).entries]


SAVED = {
    "clean.csv": "question,answer\n" + BODY,
    "upper.CSV": " QUESTION ,Answer:\n" + BODY,
    "letters.csv": "Q,A\n" + BODY,
    "french.csv": "Question,Réponse\n" + BODY,
    "mark.csv": "\ufeffquestion,answer\n" + BODY,
    "crlf.csv": ("question,answer\n" + BODY).replace("\n", "\r\n"),
    "cr.csv": ("question,answer\n" + BODY).replace("\n", "\r"),
    "semicolons.csv": "question;answer\n" + SEMICOLONS,
    "hint.csv": "sep=;\nquestion;answer\n" + SEMICOLONS,
    "title.csv": 'Questions, "final" list\n\n;\nquestion;answer\n' + SEMICOLONS,
    "gaps.csv": "\n,\nquestion,answer,\n\n , \n" + BODY + ",,,,\n",
    "spaced.csv": "question, answer\n" + BODY.replace(',"', ', "'),
    "joined.csv": "question,answer\n" + BODY.replace("How", "Question,Answer\nHow"),
    "tabs.tsv": "question\tanswer\n" + SEMICOLONS.replace(";", "\t"),
    "tabs.txt": "question\tanswer\n" + SEMICOLONS.replace(";", "\t"),
    "list.json": json.dumps(RECORDS),
    "keyed.json": json.dumps({"_meta": {"tags": [{"n": 1}]}, "data": {"faqs": RECORDS}}),
    "by_name.json": json.dumps(dict(zip("xy", RECORDS, strict=True))),
    "map.json": json.dumps(dict(CLEAN)),
    "sections.json": json.dumps([{"title": "t", "items": [record]} for record in RECORDS]),
    "mixed_case.json": json.dumps(RECORDS).replace("question", "Question", 1),
    "lines.json": LINES,
    "lines.jsonl": "\ufeff" + LINES.replace("\n", "\r\n\r\n"),
    "documents.yaml": "".join(f"---\n{json.dumps(record)}\n" for record in RECORDS),
    "aliases.yml": (
        "common: &pay\n  answer: Card, or cash\nfaq:\n- question: Café hours?  # why\n"
        "  answer: |-\n    9 to 5\n    Closed Sunday\n- <<: *pay\n  question: How do I pay?\n"
    ),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_saved_another_way_gives_the_same_entries(name):
    assert pairs(name, SAVED[name]) == CLEAN
    assert read_faq(name).notes == []


@pytest.mark.parametrize(
    ("name", "head", "row"),
    [("a.csv", "question,answer\n", "q{0},{0}\n"), ("a.yaml", "", "- q: q{0}\n  a: {0}\n")],
)
def test_answers_stay_as_written(name, head, row):
    assert [a for _, a in pairs(name, head + "".join(map(row.format, AS_WRITTEN)))] == AS_WRITTEN


def test_a_template_or_a_tag_in_an_unused_yaml_field_does_no_harm():
    assert pairs("a.yaml", "- {q: A, a: b, url: {{ site.url }}, tags: !set [x]}") == [("A", "b")]


def test_json_scalars_stay_as_written():
    written = ["1.50", "1e3", "12345678901234567890123", "false", "0"]
    text = "\n".join(f'{{"id": {n}, "q": "q{n}", "a": {a}}}' for n, a in enumerate(written))
    entries = read("a.jsonl", text).entries
    assert [(entry.id, entry.answer) for entry in entries] == list(
        zip("01234", written, strict=True)
    )


def test_nested_fields_are_listed_and_can_be_named():
    text = "- title: {en: Hi, es: Hola}\n  description: {en: There, es: Ahí}\n"
    with pytest.raises(ConfigError, match=r"'title\.en', 'title\.es', 'description\.en'"):
        read("a.yml", text)
    named = pairs("a.yml", text, question_column="Title.ES", answer_column="description.es")
    assert named == [("Hola", "Ahí")]


def test_unusual_columns_are_listed_and_can_be_named():
    text = "Başlık;Açıklama:;Çözüm:\r\nSoru bir;;Yanıt, bir\r\n"
    with pytest.raises(ConfigError, match=r"'Başlık', 'Açıklama:', 'Çözüm:'.*--question-column"):
        read("a.csv", text)
    named = pairs("a.csv", text, question_column="Başlık", answer_column="çözüm")
    assert named == [("Soru bir", "Yanıt, bir")]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
@pytest.mark.parametrize("name", ["clean.csv", "aliases.yml"])
def test_another_encoding_is_never_guessed(name, encoding):
    with pytest.raises(ConfigError, match=r"not UTF-8.*--encoding"):
        read(name, SAVED[name].encode(encoding))
    assert pairs(name, SAVED[name].encode(encoding), encoding=encoding) == CLEAN


def test_several_lists_need_a_choice():
    text = json.dumps({"live": RECORDS[:1], "old": RECORDS[1:]})
    with pytest.raises(ConfigError, match=r"'live', 'old'.*--sheet"):
        read("a.json", text)
    assert pairs("a.json", text, sheet="old") == CLEAN[1:]
    assert pairs("a.json", text, sheet="*") == CLEAN


def test_sections_that_look_like_entries_are_not_taken_for_them():
    text = json.dumps([{"title": "Shop", "body": "About the shop", "items": RECORDS}])
    with pytest.raises(ConfigError, match="'top', 'items'"):
        read("a.json", text)
    assert pairs("a.json", text, sheet="items") == CLEAN


def test_rows_sorted_above_the_header_are_reported():
    faq = read("a.csv", "Hours?,Nine\nquestion,answer\nWhere?,Here\n")
    assert faq.notes == ["rows above the header, which are not read: 1"]


@pytest.mark.parametrize(
    ("name", "text", "options", "message"),
    [
        ("a.csv", "q,a\nPay?,Card, or cash\n", {}, "line 2 has 3 cells"),
        ("a.csv", 'q,a\nA?,"x\ny"\nPay?,"Card\nB?,b\n', {}, "line 4 has a stray or unclosed"),
        ("a.csv", "q,answer,Answer\nPay?,Card,Cash\n", {}, "line 2: the answer could be any of"),
        ("a.csv", "question,answer,question 2,answer 2\nA,a,B,b\n", {}, "'answer', 'answer 2'"),
        ("a.csv", BODY, {}, "add a header row"),
        ("a.csv", "q,a\n", {}, "no entries"),
        ("a.csv", "", {}, "no header row"),
        ("a.csv", "q,a\nA,b\n", {"id_column": "key"}, "no header that names 'key'"),
        ("a.csv", "q,a\nA,b\n", {"encoding": "klingon"}, "not an encoding"),
        ("a.csv", "q,a\nA,b\n", {"sheet": "FAQ"}, "no sheet or list named 'FAQ'"),
        ("a.json", '[{"q": "A", "a": "b"},\n]', {}, "not valid JSON at line 2"),
        ("a.json", '[{"q": "A", "a": "b", "a": "c"}]', {}, "'a' appears twice"),
        ("a.json", '[{"q": "A", "a": "\\ud800"}]', {}, "entry 1: .* not valid Unicode"),
        ("a.json", "7", {}, "no list of entries"),
        ("a.jsonl", LINES + '{"q": "cut', {}, "not valid JSON at line 3"),
        ("a.jsonl", json.dumps(RECORDS, indent=1), {}, r"name the file \.json"),
        ("a.yaml", "- q: A\n  a: b\n  q: C\n  a: d\n", {}, "'q' appears twice"),
        ("a.yaml", "- q: A\n  a: Press #1 for sales\n", {}, "cut short by # on line 2"),
        ("a.yaml", "- q: A\n  a: [TODO]\n", {}, "the answer is a list"),
        ("a.yaml", "- q: A\n  a: Note: this\n", {}, "not valid YAML at line 2"),
        ("a.yaml", "- q: A\n  a: !!python/name:os.getcwd x\n", {}, "YAML tag"),
        ("a.yaml", "- q: A\n  a: \0\n", {}, "not valid YAML"),
        ("a.yaml", "&a [*a]", {}, "32 levels"),
        ("a.xlsx", "q,a\nA,b\n", {}, "not a workbook"),
        ("a.parquet", "q,a\nA,b\n", {}, "not a Parquet file"),
        ("a.xls", "", {}, r"save it as \.csv"),
    ],
)
def test_a_doubtful_file_gets_a_message_with_its_name(name, text, options, message):
    with pytest.raises(ConfigError, match=f"^{name}.*{message}"):
        read(name, text, **options)


def test_a_missing_file_is_named():
    with pytest.raises(ConfigError, match=r"gone\.csv: it cannot be read"):
        read_faq("gone.csv")
