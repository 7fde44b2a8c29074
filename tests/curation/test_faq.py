import json
from pathlib import Path

import openpyxl
import pytest

from krites_core import ConfigError, Curated
from krites_core.curation.faq import read_faq


def read(text, name="faq.csv", **options):
    Path(name).write_text(text)
    return read_faq(name, **options)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", 'id,question,answer,phrasings\n7,A?,x,"B?\nC?"\n'),
        ("a.csv", "id,question,answer,Alternative questions\n7,A?,x,B? | C?\n"),
        ("a.csv", "id,Question 1,Question 2,Question 3,Question 4,answer\n7,A?,B?,C?,,x\n"),
        ("a.csv", "id,question,answer\n7,A?,x\n7,B?,x\n7,C?,\n"),
        ("a.json", json.dumps([{"id": 7, "questions": ["A?", "B?", "C?"], "answer": "x"}])),
        ("a.json", json.dumps([{"id": 7, "utterances": ["A?", "B?", "C?"], "answer": "x"}])),
        ("a.yaml", "- id: 7\n  q: A?\n  a: x\n  variants:\n  - B?\n  - C?\n"),
    ],
)
def test_several_phrasings_make_one_entry(name, text):
    faq = read(text, name)
    assert faq.entries == [Curated("A?", "x", "7", phrasings=["B?", "C?"])]
    assert (faq.notes, faq.skipped) == ([], 0)


def test_a_field_that_only_the_last_record_has_is_read():
    records = [{"q": f"{n}?", "a": "x"} for n in range(200)] + [{"q": "A", "a": "x", "id": "z"}]
    assert read("\n".join(map(json.dumps, records)), "a.jsonl").entries[-1].id == "z"


def test_repeats_are_reported_and_a_different_answer_is_pointed_out():
    faq = read("q,a\nA?,x\n A? ,x\nB?,old\nB?,new\n")
    assert faq.entries == [Curated("A?", "x"), Curated("B?", "new")]
    assert faq.skipped == 2
    assert faq.notes == [
        "line 3 repeats the question of line 2, with the same answer",
        "line 5 repeats the question of line 4 with a different answer: the later one is kept",
    ]


def test_a_repeat_under_another_id_is_kept_and_reported():
    faq = read("id,q,a,phrasings\n1,A?,x,B?\n2,B?,y,\n")
    assert [entry.id for entry in faq.entries] == ["1", "2"]
    assert "line 3 repeats the question of line 2 with a different answer" in faq.notes[0]


def test_one_id_for_two_entries_is_refused_unless_ids_are_ignored():
    text = "id,q,a\n1,A?,x\n1,B?,y\n"
    with pytest.raises(ConfigError, match=r"line 3: it has the id of line 2.*--id-column"):
        read(text)
    assert read(text, id_column="").entries == [Curated("A?", "x"), Curated("B?", "y")]


def test_half_filled_rows_are_skipped_by_name():
    faq = read("- {q: A, a: x}\n- {q: B, a: null}\n- {a: y}\n- loose text\n", "a.yaml")
    assert (len(faq.entries), faq.skipped) == (1, 3)
    assert faq.notes[:2] == ["entry 2 has no answer: skipped", "entry 3 has no question: skipped"]


def test_only_accepted_proposals_are_read():
    faq = read("accept,question,draft_answer\n Yes ,A?,x\nno,B?,y\n,C?,z\nyes,D?,\n")
    assert (faq.entries, faq.skipped, faq.proposals) == ([Curated("A?", "x")], 3, True)


@pytest.mark.parametrize("options", [{}, {"answer_column": "draft_answer"}])
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("question,draft_answer\nA?,x\n", "its answers are drafts"),
        ("accept,question,draft_answer\nno,A?,x\n", "proposals not accepted: 1"),
        ("accept,question,draft_answer\nmaybe,A?,x\n", "neither yes nor no"),
    ],
)
def test_a_draft_is_never_taken_by_accident(text, message, options):
    with pytest.raises(ConfigError, match=message):
        read(text, **options)


def test_a_cache_takes_the_same_files(make):
    read("Title\nQuestion;Answer;Phrasings\nA?;007;B?\n")
    assert make(curated="faq.csv").lookup("B?").answer == "007"


@pytest.mark.parametrize(
    "text",
    [
        "question,answer,notes\nRefund?,Yes, but within 14 days,\nShip?,No,\n",
        "question,answer,,\nFee?,1,000 euros,,\n",
        "id,question,answer,phrasings\nr,Hi, can I get a refund?,Within 14 days.,\n",
    ],
)
def test_unquoted_comma_before_an_empty_last_column_is_refused(text):
    with pytest.raises(ConfigError, match=r"line 2 has .* put double quotes"):
        read(text)


def test_stray_separators_after_a_row_are_harmless():
    assert read("q,a,notes\nFee?,5,checked,,\n").entries == [Curated("Fee?", "5")]


def test_unanswered_row_takes_no_answer_from_a_distant_row_with_its_id():
    faq = read("id,q,a\n1,Pay?,Yes.\n2,Open?,At 9.\n1,Ship?,\n")
    assert [entry.phrasings for entry in faq.entries] == [(), ()]
    assert faq.notes == ["line 4 has no answer: skipped"]


def test_unanswered_row_takes_no_answer_from_another_list():
    lists = {
        "billing": [{"id": 1, "q": "Pay?", "a": "Yes."}],
        "shipping": [{"id": 1, "q": "Ship?", "a": ""}],
    }
    faq = read(json.dumps(lists), "a.json", sheet="*")
    assert (faq.entries, faq.skipped) == ([Curated("Pay?", "Yes.", "1")], 1)


def test_list_without_the_columns_is_noted_and_a_list_of_sections_is_not():
    section = {"name": "Billing", "icon": "card", "faqs": [{"q": "Pay?", "a": "Yes."}]}
    document = {"sections": [section], "shipping": [{"q": "Ship?", "ours": "No."}]}
    notes = read(json.dumps(document), "a.json").notes
    assert notes == ["'shipping' is not read: it has no answer column"]


def test_sheet_without_the_columns_is_noted():
    book = openpyxl.Workbook()
    for name, header in (("Billing", "Answer"), ("Shipping", "Our answer")):
        sheet = book.create_sheet(name)
        sheet.append(["Question", header])
        sheet.append([f"{name}?", "Yes."])
    book.save("a.xlsx")
    assert read_faq("a.xlsx").notes == ["'Shipping' is not read: it has no answer column"]
    assert read_faq("a.xlsx", sheet="Billing").notes == []


@pytest.mark.parametrize(
    "answer", ["Press # to reach us.", "Call and press #", "Press\n    #1 now"]
)
def test_yaml_text_cut_at_a_hash_is_refused(answer):
    with pytest.raises(ConfigError, match="cut short by #"):
        read(f"- q: Call?\n  a: Then {answer}\n", "a.yaml")


@pytest.mark.parametrize("comment", ["  # checked by legal", " # TODO", "\n  # checked"])
def test_yaml_comment_is_a_comment(comment):
    faq = read(f"- id: x # stable\n  q: Call?\n  a: At nine{comment}\n", "a.yaml")
    assert faq.entries == [Curated("Call?", "At nine", "x")]
