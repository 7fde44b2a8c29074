"""Checks: in the console, before a change, and in `krites check`."""

import json

import pytest
from playwright.sync_api import expect

from krites_core import Check, Curated, cli
from tests.redis_server import wait_until
from tests.web.sample import LOCK, RESET, key, miss, notice, on_every_store, press

FILE = f"question,expected\n{RESET.question},reset\nMortgages?,\n"


def choose(page, label, text):
    file = {"name": "a.csv", "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label(label, exact=True).set_input_files(file)


def test_checks_come_from_try_it_review_gaps_and_a_file(page, krites, embedder):
    page.goto("/try")
    page.get_by_label("Question", exact=True).fill("Lost my card")
    key(page, "Enter")
    page.get_by_label("It should always get").select_option(LOCK.question)
    press(page, "Keep as a check")
    expect(notice(page)).to_contain_text("It fails")
    choose(page, "Add from a file", FILE)
    press(page, "Add the checks")
    krites.lookup(embedder.place("Freeze it?", near=LOCK.question, cosine=0.7), tenant="north")
    wait_until(lambda: list(krites.waiting()), "the case")
    page.goto("/review")
    page.keyboard.press("c")
    key(page, "1")
    miss(krites, "Any jobs?", tenant="north")
    page.goto("/gaps")
    page.get_by_label("Also keep them as checks").check()
    press(page, "Dismiss")
    press(page, "Checks")
    expect(page.get_by_text("4 of 5 checks pass")).to_be_visible()
    press(page, "Expect this instead")
    expect(page.get_by_text("5 of 5 checks pass")).to_be_visible()
    krites.forget("north")
    assert {at.question for at in krites.checks()} == {"Lost my card", RESET.question, "Mortgages?"}


def test_an_edit_a_retirement_and_an_upload_show_what_they_would_break(page, krites):
    krites.keep_checks([Check(RESET.question, "reset"), Check("Mortgages?", None)])
    page.goto("/answers/edit?id=reset")
    press(page, "Retire")
    expect(page.get_by_role("alert")).to_have_text("This would break 1 check")
    press(page, "Cancel")
    page.get_by_label("Other phrasings").fill("Mortgages?")
    press(page, "Save")
    expect(page.get_by_role("listitem")).to_contain_text("no vetted answer, but would get the")
    assert krites.versions("reset")[0].number == 1
    page.goto("/answers/upload")
    choose(page, "File", "question,answer\nMortgages?,No.\n")
    page.get_by_label("Retire the answers").check()
    press(page, "Preview the changes")
    expect(page.get_by_role("alert")).to_have_text("This would break 2 checks")
    page.goto("/answers/edit?id=reset")
    press(page, "Save")
    press(page, "Save anyway")
    assert [each.passed for each in krites.check()] == [False, True]


@on_every_store
def test_the_preview_is_what_happens_and_changes_nothing(make, store, embedder):
    krites = make(store, curated=[RESET, LOCK])
    question = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    krites.lookup(question)
    krites.drain()
    krites.keep_checks([Check(question, LOCK.id), Check(RESET.question, "reset")])
    with_phrasing = Curated(LOCK.question, LOCK.answer, LOCK.id, phrasings=["Card lock?"])
    assert krites.would_break([with_phrasing]) == []
    rival = Curated(question, "In the freezer.", "cold")
    [broken] = krites.would_break([rival])
    assert all(each.passed for each in krites.check())
    assert krites.stats().lookups == 1
    krites.curate([rival])
    assert [each for each in krites.check() if not each.passed] == [broken]


def test_a_check_kept_with_a_narrowed_verdict_is_said_to_fail(admin, krites, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    case = krites.decide(krites.lookup(question, tenant="north").id, None)
    form = {"only_asker": "on", "as_check": "on"}
    reply = admin.post(f"/review/decide?case={case}&match=reset", data=form, follow_redirects=True)
    assert "Kept 1 check. It fails." in reply.text


@pytest.mark.parametrize(("action", "said"), [("add", "Added as a"), ("dismiss", "Dismissed 1")])
def test_a_gap_is_settled_though_there_is_no_room_for_its_check(
    admin, krites, monkeypatch, action, said
):
    monkeypatch.setattr("krites_core.facade.checking.MAX_CHECKS", 3)
    krites.keep_checks(Check(f"Question {at}?", None) for at in range(3))
    miss(krites, "Any jobs?")
    form = {"gap": krites.gaps()[0][0].id, "answer": "No.", "as_checks": "on"}
    reply = admin.post(f"/gaps/{action}", data=form, follow_redirects=True)
    assert said in reply.text
    assert "No check was kept" in reply.text


def test_a_check_teaches_nothing(krites, embedder):
    question = embedder.place("Freeze it?", near=LOCK.question, cosine=0.7)
    krites.keep_checks([Check(question, LOCK.id)])
    assert not krites.check()[0].passed
    assert (list(krites.waiting()), krites.gaps(), krites.stats().lookups) == ([], [], 0)
    assert krites.lookup(question) is None


@pytest.mark.parametrize(
    ("row", "code", "said"),
    [
        ("", 0, "2 of 2 checks pass"),
        (f"{LOCK.question},", 1, "cards/lock"),
        ("Any jobs?,reset", 1, "no answer"),
        ("Any jobs?,typo", 1, "no entry with the id 'typo'"),
        (",reset", 1, "4: the question is empty"),
    ],
)
def test_the_command_fails_on_any_other_answer(krites, store, tmp_path, capsys, row, code, said):
    def run(*options):
        embedder = ["--embedder", "tests.support:PlacedEmbedder"]
        with pytest.raises(SystemExit) as ended:
            cli.main(["check", "checks.csv", "--store", str(store), *embedder, *options])
        assert ended.value.code == code
        return "".join(capsys.readouterr())

    miss(krites, "Mortgages?")
    (tmp_path / "checks.csv").write_text(FILE + row)
    assert said in run()
    if not row.startswith(","):
        assert json.loads(run("--json"))["failed"] == code
