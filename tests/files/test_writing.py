import csv
from pathlib import Path

import openpyxl
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from krites_core import ConfigError, Curated
from krites_core.curation.faq import read_faq, write_faq

NAMES = ["a.csv", "a.tsv", "a.xlsx", "a.json", "a.jsonl", "a.yaml"]
AWKWARD = [
    *["=1+1", "'=1+1", "+44 20", "- one\n- two\n\n", "@you", " =A1", "\t=A1", "007", "NA", "null"],
    *["#N/A", "a\r\nb\rc", "_x000D_", "_x000D\r", "x005F_", "a|b", '["a"]', "a\x85b\u2028c"],
    *["\x1b[31m\x07", "\ufeffa", "question", "answer", " padded ", "...\n", "a #1", "👩‍🔧"],
]
TEXT = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), min_size=1, max_size=3)
TEXT = TEXT.map("".join).filter(str.strip)


@pytest.mark.parametrize("name", NAMES)
def test_awkward_text_comes_back_exactly(name):
    entries = [Curated(text, text, text, phrasings=[text]) for text in AWKWARD]
    entries += [Curated("question", "answer"), Curated("question", "same question", "other id")]
    write_faq(name, entries)
    assert read_faq(name).entries == entries


@pytest.mark.parametrize("name", NAMES)
@settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))
@given(rows=st.lists(st.tuples(TEXT, TEXT, st.lists(TEXT, max_size=3)), min_size=1, max_size=5))
def test_any_text_comes_back_exactly(name, rows):
    entries = [Curated(q, a, str(n), phrasings=more) for n, (q, a, more) in enumerate(rows)]
    write_faq(name, entries)
    assert read_faq(name).entries == entries


@pytest.mark.parametrize("name", NAMES)
def test_audiences_dates_and_drafts_come_back_exactly(name):
    audiences = [{"locale": "de", "plan": ["pro", "team"]}, {"a=b": "x; y", "=": ['["', "1,5"]}]
    entries = [Curated("Same?", "Yes.", audience=each) for each in [*audiences, None]]
    entries += [
        Curated("Day?", "Yes.", valid_from="2027-01-02", valid_until="2027-03-04"),
        Curated(
            "Time?",
            "Yes.",
            valid_from="2027-01-02T00:00",
            valid_until="2027-03-04T18:30:01.5+02:00",
        ),
        Curated("Draft?", "Yes.", draft=True, valid_until="9999-12-31"),
    ]
    write_faq(name, entries)
    faq = read_faq(name)
    assert (faq.entries, faq.notes) == (entries, [])


FORMULAS = [Curated("=A1", "+A1", "-A1", phrasings=["@SUM(A1)"])]


def test_a_workbook_holds_no_formula():
    write_faq("a.xlsx", FORMULAS)
    cells = openpyxl.load_workbook("a.xlsx").active[2][:4]
    assert [cell.value for cell in cells] == ["-A1", "=A1", "+A1", "@SUM(A1)"]
    assert {(cell.data_type, cell.number_format) for cell in cells} == {("s", "@")}


@pytest.mark.parametrize(("name", "separator"), [("a.csv", ","), ("a.tsv", "\t")])
def test_no_cell_of_a_text_table_starts_a_formula(name, separator):
    write_faq(name, FORMULAS)
    _, row = csv.reader(Path(name).read_text("utf-8").splitlines(), delimiter=separator)
    assert row[:4] == ["'-A1", "'=A1", "'+A1", "'@SUM(A1)"]


def test_an_apostrophe_that_krites_did_not_add_stays():
    Path("a.csv").write_text("q,a\nSuffix?,'-ish' is one\n")
    assert read_faq("a.csv").entries[0].answer == "'-ish' is one"


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    write_faq("a.xlsx", FORMULAS)
    with pytest.raises(ConfigError, match="answer of row 2 is over Excel's limit"):
        write_faq("a.xlsx", [Curated("Long?", "x" * 40_000)])
    assert read_faq("a.xlsx").entries == FORMULAS
    assert [path.name for path in tmp_path.iterdir()] == ["a.xlsx"]


@pytest.mark.parametrize(("name", "message"), [("a.pdf", "end its name"), ("no/a.csv", "folder")])
def test_a_name_that_cannot_be_written_is_refused(name, message):
    with pytest.raises(ConfigError, match=message):
        write_faq(name, FORMULAS)
