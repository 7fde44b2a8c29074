import datetime
import zipfile
from pathlib import Path

import openpyxl
import pytest

from krites_core import ConfigError
from krites_core.curation.faq import read_faq


def workbook(*rows):
    book = openpyxl.Workbook()
    for row in rows:
        book.active.append(row)
    return book


def answers(book, **options):
    book.save("faq.xlsx")
    return [entry.answer for entry in read_faq("faq.xlsx", **options).entries]


def styled(value, style):
    book = workbook(["question", "answer"], ["How much?", value])
    book.active["B2"].number_format = style
    return book


def rewrite(old, new):
    with zipfile.ZipFile("faq.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    assert any(old in data for data in parts.values())
    with zipfile.ZipFile("faq.xlsx", "w") as archive:
        for name, data in parts.items():
            archive.writestr(name, data.replace(old, new))


@pytest.mark.parametrize(
    ("value", "style", "text"),
    [
        ("007", "General", "007"),
        (7, "General", "7"),
        (0.1 + 0.2, "General", "0.3"),
        (7, "000", "007"),
        (2.5, "0.00", "2.50"),
        (2.5, "0", "3"),
        (0.15, "0%", "15%"),
        (-1234.5, '"$"#,##0.00', "-$1,234.50"),
        (5, "0.00\\ [$€-407]", "5.00 €"),
        (True, "General", "TRUE"),
        (datetime.date(2024, 3, 5), "yyyy\\-mm\\-dd", "2024-03-05"),
        (datetime.time(9, 30), "h:mm", "9:30"),
    ],
)
def test_a_cell_is_read_as_it_shows(value, style, text):
    assert answers(styled(value, style)) == [text]


@pytest.mark.parametrize(
    ("value", "style", "message"),
    [
        (datetime.date(2024, 1, 2), "d-mmm", "turned into a date"),
        (0.5, "# ?/?", "number in the format"),
        (4111111111111111, "General", "too long"),
        ("#N/A", "General", "the error #N/A"),
        ("=1+1", "General", "formula with no saved result"),
    ],
)
def test_a_cell_whose_text_is_in_doubt_is_refused(value, style, message):
    with pytest.raises(ConfigError, match=f"row 2: the answer .*{message}"):
        answers(styled(value, style))


def test_a_formula_gives_its_saved_result():
    workbook(["question", "answer"], ["A?", "a"], [], ["B?", "=1+1"]).save("faq.xlsx")
    rewrite(b"<f>1+1</f><v />", b"<f>1+1</f><v>2</v>")
    assert [entry.answer for entry in read_faq("faq.xlsx").entries] == ["a", "2"]


def test_titles_gaps_and_unused_columns_do_not_matter():
    when = datetime.datetime(2024, 1, 2, 3, 4)
    book = workbook(
        ["FAQ"], [], [None, "Question", "Answer", "Edited"], [], [None, "A?", "a", when]
    )
    assert answers(book) == ["a"]


def test_a_wrong_recorded_size_cuts_nothing_off():
    workbook(["question", "answer"], ["A?", "a"], ["B?", "b"]).save("faq.xlsx")
    rewrite(b'ref="A1:B3"', b'ref="A1:A1"')
    assert len(read_faq("faq.xlsx").entries) == 2


def test_a_merged_answer_belongs_to_each_of_its_questions():
    book = workbook(["question", "answer"], ["A?", "a"], ["B?"], [], ["C?"], ["Heading"])
    book.active.merge_cells("B2:B4")
    book.active.merge_cells("A6:B6")
    assert answers(book) == ["a", "a"]
    assert read_faq("faq.xlsx").skipped == 2


def test_the_one_visible_sheet_with_the_columns_is_read_and_two_need_a_choice():
    book = workbook(["Read me first"])
    for name in ("Old", "Live"):
        sheet = book.create_sheet(name)
        sheet.append(["question", "answer"])
        sheet.append([f"{name}?", name])
    with pytest.raises(ConfigError, match="'Old', 'Live'"):
        answers(book)
    assert answers(book, sheet="Old") == ["Old"]
    assert answers(book, sheet="*") == ["Old", "Live"]
    book["Old"].sheet_state = "hidden"
    assert answers(book) == ["Live"]


def test_a_damaged_workbook_gets_a_message():
    workbook(["question", "answer"], ["A?", "a"]).save("faq.xlsx")
    rewrite(b"</sheetData>", b"</oops>")
    with pytest.raises(ConfigError, match="not a workbook"):
        read_faq(Path("faq.xlsx"))
