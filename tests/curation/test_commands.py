"""`krites import`, `export` and `mine`, with the default embedder."""

import json
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from krites_core import Krites
from tests.cli.conftest import _no_store_from_the_shell, run  # noqa: F401

FAQ = "id,question,answer\npay,How do I pay?,By card.\nhours,When are you open?,9 to 5.\n"


@pytest.fixture
def krites(run):  # noqa: F811
    Path("faq.csv").write_text(FAQ)
    return run


def exported(krites):
    return [json.loads(line) for line in krites("export").out.splitlines()]


def test_import_reports_what_changed_and_a_running_app_serves_it(krites):
    assert (
        krites("import", "faq.csv").out == "2 added, 0 changed, 0 unchanged, 0 retired, 0 skipped\n"
    )
    assert krites("import", "faq.csv", "--json").json["unchanged"] == ["pay", "hours"]
    with Krites(judge=None, timeout_seconds=30) as app:
        Path("faq.csv").write_text("id,question,answer\npay,How do I pay?,In cash.\nx,Empty?,\n")
        report = krites("import", "faq.csv", "--retire-missing", "--json").json
        assert (report["changed"], report["retired"], report["skipped"]) == (["pay"], ["hours"], 1)
        assert app.lookup("How do I pay?").answer == "In cash."
        assert app.lookup("When are you open?") is None


def test_a_dry_run_changes_nothing_and_makes_no_store(krites):
    assert "2 added" in krites("import", "faq.csv", "--dry-run").out
    assert not Path(".krites").exists()
    krites("import", "faq.csv")
    before = exported(krites)
    Path("new.csv").write_text("q,a\nWhere are you?,Here.\n")
    assert "2 retired" in krites("import", "new.csv", "--retire-missing", "--dry-run").out
    assert exported(krites) == before


@pytest.mark.parametrize("text", ["q,a\nWhere?,Here.\nWhy?,One, two\n", "q,a\n"])
def test_a_bad_file_changes_nothing(krites, text):
    krites("import", "faq.csv")
    Path("bad.csv").write_text(text)
    result = krites("import", "bad.csv", "--retire-missing")
    assert (result.code, result.out) == (1, "")
    assert "bad.csv" in result.err
    assert [record["id"] for record in exported(krites)] == ["pay", "hours"]


def test_near_identical_questions_are_warned_of_as_plain_text(krites):
    Path("faq.csv").write_text("q,a\n[b]How do I pay?\x07,Card.\n[b]how do i pay,Cash.\n")
    result = krites("import", "faq.csv")
    assert result.code == 0
    assert 'different answers: "[b]How do I pay?\\x07"' in result.err
    assert '"[b]how do i pay"' in result.err


def test_export_then_import_loses_nothing(krites):
    record = {"id": "1", "question": "Café?", "answer": "=1\r\n\u2028", "phrasings": ["A|B"]}
    Path("in.json").write_text(json.dumps([record]))
    krites("import", "in.json")
    assert exported(krites) == [record]
    Path("out.jsonl").write_text(krites("export").out, encoding="utf-8")
    assert krites("export", "-o", "out.xlsx", "--json").json["entries"] == 1
    for name in ("out.jsonl", "out.xlsx"):
        assert krites("import", name, "--json").json["unchanged"] == ["1"]


def test_a_mined_proposal_is_curated_only_once_accepted(krites):
    asks = ["How do I reset my password?"] * 2 + ["How can I reset my password?", "Any parking?"]
    Path("log.csv").write_text("prompt,response,intent\n" + "".join(f"{q},Link.,x\n" for q in asks))
    mined = krites("mine", "log.csv", "--class-column", "intent", "--json").json
    proposal = {"count": 3, "question": asks[0], "draft_answer": "Link.", "phrasings": [asks[2]]}
    assert (mined["proposals"], mined["purity"]) == ([proposal], 1)
    assert krites("import", "proposals.csv").code == 1
    assert not Path(".krites").exists()

    edited = Path("proposals.csv").read_bytes().replace(b'"no"', b"yes")
    Path("proposals.csv").write_bytes(edited)
    assert "may hold edits" in krites("mine", "log.csv").err
    assert krites("import", "proposals.csv", "--retire-missing").code == 1
    assert "1 added" in krites("import", "proposals.csv").out
    assert "cover 75.0% already" in krites("mine", "log.csv", "--force").out
    assert Path("proposals.csv").read_bytes() == edited


def test_without_a_log_the_traffic_of_the_cache_is_mined(krites):
    assert "no Krites store" in krites("mine").err
    with Krites(judge=None, timeout_seconds=30) as app:
        for tenant in ("north", "south"):
            app.update("Any parking?", "Behind the shop.", tenant=tenant)
        app.update("How do I pay?", "By card.")
    [proposal] = krites("mine", "-o", "p.yaml", "--json").json["proposals"]
    assert (proposal["count"], proposal["draft_answer"]) == (2, "Behind the shop.")


def test_export_replaces_a_file_only_when_forced(krites):
    krites("import", "faq.csv")
    assert "--force" in krites("export", "-o", "faq.csv").err
    assert Path("faq.csv").read_text() == FAQ
    assert krites("export", "-o", "faq.csv", "--force").code == 0
    assert "phrasings" in Path("faq.csv").read_text()


def test_retired_entries_are_shown_by_their_questions(krites):
    krites("import", "faq.csv")
    Path("new.csv").write_text("q,a\nWhere are you?,Here.\n")
    assert "retired: How do I pay? (pay)" in krites("import", "new.csv", "--retire-missing").err


def test_address_without_its_scheme_makes_no_folder(krites):
    assert "redis://" in krites("import", "faq.csv", "--store", "localhost:6379").err
    assert not Path("localhost:6379").exists()


def test_a_dry_run_shows_each_field_and_what_is_kept(krites):
    Path("a.csv").write_text("id,q,a,phrasings\npay,How do I pay?,By card.,Paying?\n")
    krites("import", "a.csv")
    Path("a.csv").write_text("id,q,a,Plan,valid_until\npay,How do I pay?,Cash.,pro,01/02/2020\n")
    result = krites("import", "a.csv", "--dry-run", "--audience-column", "plan", "--day-first")
    assert result.err.splitlines() == [
        "note: the file has no phrasings column, so entries keep theirs: 1",
        "changed: How do I pay? (pay)",
        '  answer: "By card." -> "Cash."',
        '  audience: none -> "plan=pro"',
        '  valid_until: none -> "2020-02-01"',
        "note: entries that have ended, so are not served: 1",
    ]
    report = krites("import", "a.csv", "--month-first", "--ignore-column=Plan", "--json").json
    assert report["differences"]["pay"][1] == {
        "field": "valid_until",
        "before": "",
        "after": "2020-01-02",
    }


def test_versions_are_shown_and_put_back(krites):
    krites("import", "faq.csv")
    before = exported(krites)
    Path("new.csv").write_text("id,q,a\npay,How do I pay?,In cash.\n")
    krites("import", "new.csv", "--retire-missing")
    shown = krites("versions", "in cash").out
    assert 'new.csv  answer: "By card." -> "In cash."' in shown
    assert [each["retired"] for each in krites("versions", "hours", "--json").json] == [True, False]
    assert "2 entries hold" in krites("versions", "?").err
    assert "name the version" in krites("restore", "pay").err
    assert "as version 3" in krites("restore", "pay", 1).out
    assert krites("restore", "hours").code == 0
    assert exported(krites) == before


def test_an_export_with_a_damaged_entry_fails_and_keeps_the_rest(krites):
    krites("import", "faq.csv")
    [file] = Path(".krites").glob("*.sqlite*3") or []
    with closing(sqlite3.connect(file)) as db, db:
        db.execute("UPDATE records SET payload = x'00' WHERE id = 'curated:pay'")
    result = krites("export")
    assert (result.code, json.loads(result.out)["id"]) == (1, "hours")
    assert "damaged" in result.err
    assert krites("export", "-o", "faq.csv", "--force").code == 1
    assert Path("faq.csv").read_text() == FAQ
    krites("import", "faq.csv")
    assert krites("export").code == 0
