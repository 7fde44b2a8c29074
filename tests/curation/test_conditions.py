"""Audiences, dates and status in files."""

from datetime import UTC, date, datetime
from pathlib import Path

import openpyxl
import pytest

from krites_core import ConfigError, Curated, read_faq
from krites_core.curation.fields import format_audience, parse_audience

HELPDESK = """intent,question,answer,locale,plan,valid_until,status
parking,Any parking?,Behind the hall.,en,,,published
parking,Where do I leave the car?,Behind the hall.,en,,,Published
parking,Gibt es Parkplätze?,Hinter der Halle.,de,,,live
offer,Any discount?,Use WINTER10.,en,pro | team,2020-01-31,
dogs,Can I bring a dog?,TODO,,,,Draft
"""


def read(text, name="faq.csv", **options):
    Path(name).write_text(text, "utf-8")
    return read_faq(name, **options)


def until(text, **options):
    return read(f'q,a,Valid until\nA?,x,"{text}"\n', **options).entries[0].valid_until


def test_a_helpdesk_export_keeps_its_conditions():
    english = {"locale": "en"}
    assert read(HELPDESK, audience_columns=["plan"]).entries == [
        Curated(
            "Any parking?",
            "Behind the hall.",
            phrasings=["Where do I leave the car?"],
            audience=english,
        ),
        Curated("Gibt es Parkplätze?", "Hinter der Halle.", audience={"locale": "de"}),
        Curated(
            "Any discount?",
            "Use WINTER10.",
            audience=english | {"plan": ["pro", "team"]},
            valid_until="2020-01-31",
        ),
        Curated("Can I bring a dog?", "TODO", draft=True),
    ]


def test_the_notes_name_an_unused_column():
    [unused] = read(HELPDESK.replace("plan", "tags")).notes
    assert unused == "unused columns: 'tags' (such as 'pro | team')"


def test_the_quoted_value_shows_an_answer_that_a_comma_cut():
    notes = read("q,a,topic,\nWifi?,No.,rooms,x\nParking?,Yes, with a permit.\n").notes
    assert notes == [
        "unused columns: 'topic' (such as ' with a permit.'), 'column 4' (such as 'x')"
    ]


def test_the_usual_keys_can_be_ignored():
    faq = read("q,a,language\nSort?,sorted(),Python\n", audience_columns=[""])
    assert faq.entries == [Curated("Sort?", "sorted()")]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.csv", "q,a,audience\nA?,x,product=pan; plan=pro|team\n"),
        ("a.csv", 'q,a,Audience\nA?,x,"plan = team, pro, product = pan;"\n'),
        ("a.csv", "q,a,audience.plan,audience.product\nA?,x,pro|team,pan\n"),
        (
            "a.yaml",
            "- {q: A?, a: x, audience: {product: pan, plan: [pro, team]}}\n".replace("A?", '"A?"'),
        ),
        ("a.json", '[{"q": "A?", "a": "x", "audience": ["product=pan", "plan=pro", "plan=team"]}]'),
    ],
)
def test_an_audience_however_it_is_written(name, text):
    faq = read(text, name)
    assert (faq.entries[0].audience, faq.notes) == ({"plan": ["pro", "team"], "product": "pan"}, [])


def test_audience_text_is_plain_unless_that_would_be_misread():
    assert (
        format_audience({"product": "pan", "plan": ["team", "pro"]}) == "plan=pro|team; product=pan"
    )
    assert parse_audience(format_audience({"size": "1,5"})) == {"size": "1,5"}
    assert parse_audience(" ") == {}


@pytest.mark.parametrize(
    "text",
    [
        "2027-01-31",
        "2027/1/31",
        "31.01.2027",
        "31/01/2027",
        "1/31/27",
        "31 Jan 2027",
        "January 31, 2027",
        "46418",
        " 2027-01-31 ",
    ],
)
def test_a_date_as_spreadsheets_save_it(text):
    assert until(text) == date(2027, 1, 31)


@pytest.mark.parametrize(
    "text",
    ["2027-02-01T18:00+01:00", "01.02.2027 17:00", "1 Feb 2027 5 PM", "2027-02-01 18:00 GMT+1"],
)
def test_a_time_is_kept(text):
    assert until(text) == datetime(2027, 2, 1, 17, tzinfo=UTC)


def test_an_ambiguous_date_needs_an_option():
    with pytest.raises(ConfigError, match=r"line 2: .*2027-01-02 or 2027-02-01.*--day-first"):
        until("01/02/2027")
    assert until("01/02/2027", day_first=True) == date(2027, 2, 1)
    assert until("01/02/2027", day_first=False) == date(2027, 1, 2)
    with pytest.raises(ConfigError, match="does not have the month first"):
        until("31/01/2027", day_first=False)
    assert until("2027-01-02", day_first=True) == date(2027, 1, 2)


@pytest.mark.parametrize(
    "text", ["March 2027", "2027", "31 Jan", "soon", "31/02/2027", "2027-01-31 9:00 CST", "30"]
)
def test_part_of_a_date_is_refused(text):
    with pytest.raises(ConfigError, match=r"line 2: the valid_until .* not a whole date"):
        until(text)


@pytest.mark.parametrize("style", ["dd/mm/yyyy", "mm-dd-yy", "d-mmm"])
def test_a_date_cell_is_its_date_whatever_it_shows(style):
    book = openpyxl.Workbook()
    book.active.append(["q", "a", "valid_until"])
    book.active.append(["A?", "x", date(2027, 2, 1)])
    book.active["C2"].number_format = style
    book.save("a.xlsx")
    assert read_faq("a.xlsx").entries[0].valid_until == date(2027, 2, 1)


@pytest.mark.parametrize(
    ("column", "value", "draft"),
    [
        ("status", "In review", True),
        ("status", "archived", True),
        ("draft", "TRUE", True),
        ("draft", "no", False),
        ("published", "0.0", True),
        ("published", "2024-05-01", False),
    ],
)
def test_what_makes_a_draft(column, value, draft):
    assert read(f"q,a,{column}\nA?,x,{value}\n").entries[0].draft is draft


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("q,a,status\nA?,x,Maybe\n", "line 2: the status 'Maybe'.*--ignore-column status"),
        ("q,a,audience\nA?,x,staff\n", "line 2: .*'staff', which is not key=value"),
        ("q,a,audience,locale\nA?,x,locale=de,en\n", "line 2: two columns give"),
        ("q,a,valid_from,valid_until\nA?,x,2027-02-01,2027-01-01\n", "line 2: valid_from .* after"),
        ("q,a,status\nA?,x,published\nA?,TODO,draft\n", "line 3: it has the question of line 2"),
        (
            "id,q,a,audience\n1,A?,x,plan=pro\n1,A?,y,plan=team\n",
            "line 3: it has the id of line 2, with another aud",
        ),
    ],
)
def test_a_condition_in_doubt_gets_a_message(text, message):
    with pytest.raises(ConfigError, match=message):
        read(text)


def test_a_phrasing_row_takes_the_conditions_of_its_entry():
    [entry] = read("id,q,a,status\n1,A?,x,draft\n1,B?,,\n").entries
    assert entry == Curated("A?", "x", "1", phrasings=["B?"], draft=True)


@pytest.mark.parametrize(
    ("one", "other", "rivals"),
    [
        ("plan=pro,,,", "plan=team,,,", False),
        ("plan=pro,,,", ",,,", False),
        (",,2027-01-31,", ",2027-02-01,,", False),
        (",,,", ",,,draft", False),
        ("plan=pro|team,,,", "plan=Team,,,", True),
        (",,2027-02-01,", ",2027-02-01,,", True),
    ],
)
def test_one_question_twice_is_a_conflict_only_for_the_same_people(make, one, other, rivals):
    faq = read(f"id,q,a,audience,valid_from,valid_until,status\n1,A?,x,{one}\n2,A?,y,{other}\n")
    assert (len(faq.entries), len(faq.notes)) == (2, rivals)
    assert len(make().sync(faq, compare=True, dry_run=True).conflicts) == rivals
