"""An import never gives an answer to more people, or for longer, than its source did."""

import csv
import json
import zipfile
from datetime import date
from pathlib import Path

import openpyxl
import pytest
from openpyxl.styles import Font

from krites_core import ConfigError, Curated, read_faq, write_faq
from krites_core.curation.files.columns import Column
from krites_core.curation.files.reading import read_rows


def read(text, name="faq.csv", **options):
    Path(name).write_text(text, "utf-8")
    return read_faq(name, **options)


def offer(column, value, **options):
    [entry] = read(f"q,a,{column}\nAny discount?,Yes.,{value}\n", **options)
    return entry


@pytest.mark.parametrize(
    ("column", "value", "field", "wanted"),
    [
        ("visibility", "internal", "draft", True),
        ("visibility", "public", "draft", False),
        ("state", "draft", "draft", True),
        ("Internal only", "yes", "draft", True),
        ("is_public", "false", "draft", True),
        ("archived", "2024-01-01", "draft", True),
        ("user_segment_id", "88", "draft", True),
        ("status,visibility", "published,internal", "draft", True),
        ("active,published", "yes,no", "draft", True),
        ("end_date", "2020-01-31", "valid_until", date(2020, 1, 31)),
        ("Last day", "2020-01-31", "valid_until", date(2020, 1, 31)),
        ("Gültig bis", "31.01.2020", "valid_until", date(2020, 1, 31)),
        ("First day", "2099-01-01", "valid_from", date(2099, 1, 1)),
        ("starts_at", "2099-01-01", "valid_from", date(2099, 1, 1)),
    ],
)
def test_a_known_restriction_is_honoured(column, value, field, wanted):
    assert getattr(offer(column, value), field) == wanted


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("plan", "enterprise"),
        ("Customer type", "business"),
        ("Visible to", "managers"),
        ("country", "DE"),
        ("state", "Ohio"),
        ("meta.tier", "gold"),
        ("stage", "Draft"),
        ("Who can see", "Finance"),
        ("Show on website", "No"),
        ("Do not publish", "x"),
        ("Franchise", "yes"),
        ("Dealer", "Acme Inc."),
        ("Kundengruppe", "Händler"),
        ("Shared with", "Finance team"),
        ("Usage", "Employees"),
        ("Notes", "INTERNAL - do not share"),
        ("Notes", "Leeds shop only"),
        ("Metadata", "plan:pro"),
        ("deleted_at", "2020-01-01"),
        ("Good through", "31.01.2020"),
        ("publishDate", "2099-01-01"),
        ("可见性", "内部"),
        ("Viewable by", "Agents"),
        ("Used by", "Enterprise"),
        ("Use by", "2020-01-31"),
        ("Who can view", "Members"),
        ("Owners only", "yes"),
        ("Job title", "Manager"),
        ("Default plan", "pro"),
        ("View permission", "Admins"),
        ("Sharing", "Team"),
        ("Description", "Internal only"),
        ("Rating", "18+"),
    ],
)
def test_a_restriction_in_doubt_is_refused_until_it_is_named_or_ignored(column, value):
    with pytest.raises(ConfigError, match=f"line 2: .*--ignore-column '?{column}"):
        offer(column, value)
    assert offer(column, value, audience_columns=[column]).audience == {column: value}
    assert offer(column, value, ignore_columns=[column]) == Curated("Any discount?", "Yes.")


@pytest.mark.parametrize(
    ("column", "value"),
    [
        ("plan", ""),
        ("plan", "All"),
        ("FAQ category,Question (FR),Unnamed: 0,sidebar_label", "Billing,Remise,0,Offers"),
        ("Why,clicks,Kategorie", "People ask this a lot,1,Preise"),
        ("category,tags", "Enterprise,Internal transfers"),
        ("source,link,country", "CDC,x,USA"),
        ("author,Reviewed by,featured", "Staff,admin,yes"),
        ("Last updated,publishDate,Next review", "2020-01-01,2020-01-01,2099-01-01"),
        ("Written by,last_edited_by,Plan URL,Internal notes", "Ann,Bo,/pro,Ask Ann"),
        ("Login required,Show on website,external_id", "no,yes,7"),
    ],
)
def test_a_column_that_limits_nothing_needs_no_option(column, value):
    assert offer(column, value) == Curated("Any discount?", "Yes.")


FORMATS = {
    "a.csv": "q,a,{0}\nAny discount?,Yes.,{1}\n",
    "a.json": '[{{"q": "Any discount?", "a": "Yes.", "{0}": "{1}"}}]',
    "a.jsonl": '{{"q": "Any discount?", "a": "Yes.", "{0}": "{1}"}}',
    "a.yaml": "- {{q: 'Any discount?', a: Yes., {0}: {1}}}",
    "section.yaml": "{0}: {1}\nfaqs:\n- {{q: 'Any discount?', a: Yes.}}",
    "a.md": "---\ntitle: Any discount?\n{0}: {1}\n---\nYes.",
    "zendesk.json": '[{{"title": "Any discount?", "body": "Yes.", "source_locale": "",'
    ' "{0}": "{1}"}}]',
    "sections.json": '{{"after_cursor": "x1", "end_time": 9, "articles": [], "sections": [{{"{0}":'
    ' "{1}", "articles": [{{"title": "Any discount?", "body": "Yes.", "source_locale": ""}}]}}]}}',
    "intents.yaml": "{0}: {1}\nintents:\n- {{patterns: [Discount], responses: [Yes.]}}",
    "chatterbot.yaml": "{0}: {1}\nconversations:\n- [Discount, Yes.]",
    "schema.json": '{{"@type": "Question", "name": "Any discount?",'
    ' "acceptedAnswer": {{"text": "Yes."}}, "{0}": "{1}"}}',
}


@pytest.mark.parametrize("name", FORMATS)
def test_every_format_refuses_a_short_value_under_a_name_that_it_does_not_know(name):
    unknown = {"cohort": "Gold", "franchise_id": "7", "partner_category": "A", "plan": "pro"}
    for column, value in unknown.items():
        text = FORMATS[name].format(column, value)
        with pytest.raises(ConfigError, match=f"--ignore-column {column}"):
            read(text, name)
        assert read(text, name, audience_columns=[column]).entries[0].audience == {column: value}
        assert read(text, name, ignore_columns=[column]).entries[0].audience == {}
    assert served(read(FORMATS[name].format("category", "Gold"), name)) == ["Yes."]


@pytest.mark.parametrize(
    ("text", "column"),
    [
        ("- {q: A, a: B, metadata: {cohort: Gold}}", "metadata.cohort"),
        ("- {q: A, a: B, rules: [{}, {cohort: Gold}]}", "rules"),
        ("- {q: A, a: B, metadata: [{name: cohort, value: Gold}]}", "metadata"),
        ("- gate: {cohort: Gold}\n  faqs: [{q: A, a: B}]", "gate.cohort"),
    ],
)
def test_a_nested_field_is_a_column_too(text, column):
    with pytest.raises(ConfigError, match=f"the column '{column}'"):
        read(text, "a.yaml")
    assert served(read(text, "a.yaml", ignore_columns=[column])) == ["B"]


def test_a_list_of_short_values_in_one_cell_is_refused():
    with pytest.raises(ConfigError, match="--ignore-column cohort"):
        offer("cohort", '"Gold, Silver, Bronze, Founding members"')


def test_one_refusal_names_the_doubtful_columns_of_every_row():
    with pytest.raises(ConfigError, match=r"entry 1: the column 'cohort'.*same goes for 'wing'"):
        read("- {q: A, a: B, cohort: Gold}\n- {q: C, a: D, wing: East}", "a.yaml")


def served(faq):
    return [entry.answer for entry in faq if not entry.draft]


def test_an_empty_cell_among_ticks_is_not_published():
    assert served(read("q,a,Public\nA?,a,✓\nB?,b,\n")) == ["a"]
    assert served(read("q,a,Public\nA?,a,no\nB?,b,\n")) == ["b"]


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("Internal docs/a.md", "# Discount\nSecret"),
        ("prices.draft.md", "# Discount\nSecret"),
        ("a.md", "# [Draft] Discount\nSecret"),
        ("a.md", "# Discount\nNo.\n\n**Internal note:** Secret"),
        ("a.md", "# FAQ\n## Staff only\n### Discount?\nSecret"),
        ("a.md", "# FAQ\n## ~~Discount?~~\nSecret"),
        ("a.html", '<h1>Discount</h1><p>No.</p><div class="agent-only">Secret</div>'),
        ("a.yaml", "internal:\n- {q: Discount, a: Secret}"),
        ("a.yaml", "status: draft\nfaqs:\n- {q: Discount, a: Secret}"),
        ("a.yaml", "- name: Till\n  hidden: true\n  faqs:\n  - {q: Discount, a: Secret}"),
    ],
)
def test_what_a_name_or_a_section_marks_as_internal_is_not_served(name, text):
    for path, content in {name: text, "internal-transfers.md": "# Save a draft\nOpen"}.items():
        Path("help", path).parent.mkdir(parents=True, exist_ok=True)
        Path("help", path).write_text(content)
    answers = served(read_faq("help"))
    assert "Open" in answers
    assert "Secret" not in str(answers)


def test_a_sections_audience_reaches_its_entries():
    text = "product: Bikes\nparts:\n- plan: pro\n  faqs:\n  - {q: Discount, a: Ten}"
    with pytest.raises(ConfigError, match="--audience-column plan"):
        read(text, "a.yaml")
    [entry] = read(text, "a.yaml", audience_columns=["plan"])
    assert entry.audience == {"plan": "pro"}


@pytest.mark.parametrize("on_page", [False, True])
def test_a_schema_org_pages_or_answers_limits_reach_the_entry(on_page):
    limits = {"expires": "2020-01-31", "audience": {"@type": "Audience", "audienceType": "Dealers"}}
    question = {
        "name": "Discount?",
        "acceptedAnswer": {"text": "Ten", **({} if on_page else limits)},
    }
    page = json.dumps({"headline": "FAQ", "mainEntity": [question], **(limits if on_page else {})})
    with pytest.raises(ConfigError, match="--ignore-column audienceType"):
        read(page, "a.json")
    [entry] = read(page, "a.json", audience_columns=["audienceType"])
    assert (entry.audience, entry.valid_until) == ({"audienceType": "Dealers"}, date(2020, 1, 31))


def test_an_audience_column_may_be_in_only_some_files_or_sheets():
    Path("help").mkdir()
    book = openpyxl.Workbook()
    for name, text in {"a": "q,a,plan\nA?,a,pro", "b": "Our,FAQ\nq,a\nB?,b"}.items():
        Path("help", f"{name}.csv").write_text(text)
        sheet = book.create_sheet(name)
        for line in text.splitlines():
            sheet.append(line.split(","))
    book.save("a.xlsx")
    for source in ("help", "a.xlsx"):
        faq = read_faq(source, sheet="*", audience_columns=["plan"])
        assert [entry.audience for entry in faq] == [{"plan": "pro"}, {}]
    with pytest.raises(ConfigError, match="no header that names 'paln'"):
        read_faq("a.xlsx", sheet="*", audience_columns=["paln"])


def test_a_start_that_is_refused_says_how_to_go_on_in_python(make):
    Path("a.csv").write_text("q,a,plan\nA?,a,pro")
    with pytest.raises(ConfigError, match=r"the column 'plan'.*read_faq\(path.*ignore_columns="):
        make(curated="a.csv")


def test_naming_one_column_does_not_switch_off_another():
    assert offer("mode,hidden", "live,yes", status_column="mode").draft
    with pytest.raises(ConfigError, match="'expires'"):
        offer("stop,expires", "2099-01-01,2020-01-01", valid_until_column="stop")
    assert not offer("status,hidden", "draft,yes", status_column="").draft
    assert offer("plan,tier", "pro,1", audience_columns=["", "plan"]).audience == {"plan": "pro"}


def test_hidden_and_struck_rows_are_not_served_even_if_they_were(make):
    book = openpyxl.Workbook()
    sheet = book.active
    for row in ["qa", "Aa", "Bb", "Cc", "Dd", ("E", "old"), ("E", "new")]:
        sheet.append(list(row))
    krites = make(curated=[Curated("B", "b")])
    sheet.row_dimensions[3].hidden = True
    sheet["B4"].font = sheet["B6"].font = Font(strike=True)
    book.save("faq.xlsx")
    with zipfile.ZipFile("faq.xlsx") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile("faq.xlsx", "w") as archive:
        partly = b"<r><rPr><strike/></rPr><t>10</t></r><r><t>15 euros</t></r>"
        for name, data in parts.items():
            archive.writestr(name, data.replace(b"<t>d</t>", partly))
    faq = read_faq("faq.xlsx")
    krites.sync(faq)
    assert [hit.answer for hit in map(krites.lookup, "ABCDE") if hit] == ["a", "new"]
    assert faq.notes == [
        "row 3 is hidden: it is not served",
        *(f"row {n} has text that is struck through: it is not served" for n in (4, 5, 6)),
    ]


def test_the_csv_limit_of_the_process_is_left_alone_during_a_read():
    before = csv.field_size_limit()
    Path("a.csv").write_text(f"q,a\nLong?,{'x' * 500_000}\nShort?,y\n")
    rows = read_rows("a.csv", [Column("answer", ["a"], required=True)])
    assert len(next(rows).text("answer")) == 500_000
    assert csv.field_size_limit() == before


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx", "a.yaml"])
def test_wordings_that_an_entry_is_not_for_are_written_and_read(name):
    entry = Curated("Cancel my plan", "Done.", not_for=["Cancel my order", "Pause my plan"])
    write_faq(name, [entry])
    assert read_faq(name).entries == [entry]
