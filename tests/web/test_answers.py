"""The Answers screen and its files, in a browser."""

import threading
from dataclasses import replace
from datetime import UTC, date, datetime

from playwright.sync_api import expect

from krites_core import Curated, read_faq
from tests.redis_server import wait_until
from tests.web.sample import LOCK, RESET, name_audience, notice, press

NEW_FAQ = "id,question,answer\nreset,How do I reset my password?,Call us.\nfees,Any fees?,None.\n"


def stored(krites):
    return {entry.id: entry for entry in krites.curated()}


def fill(page, **fields):
    for label, text in fields.items():
        page.get_by_label(label.replace("_", " "), exact=True).fill(text)


def upload(page, text, name="faq.csv", retire=False):
    page.goto("/answers/upload")
    file = {"name": name, "mimeType": "text/csv", "buffer": text.encode()}
    page.get_by_label("File", exact=True).set_input_files(file)
    page.get_by_label("Retire the answers").set_checked(retire)
    press(page, "Preview the changes")


def test_add_edit_retire_and_restore(page, krites):
    def served():
        hit = krites.lookup("Any perks?", audience={"plan": "pro"})
        return hit and hit.answer

    page.goto("/answers")
    press(page, "Add an answer")
    fill(page, Question="Bonus?", Answer="Ten.\nEach.", Other_phrasings="Any perks?\n\nGifts?")
    fill(page, Last_day="2999-01-31", Not_for="Pay my bonus")
    name_audience(page, "plan", "pro")
    press(page, "Save")
    expect(notice(page)).to_contain_text("every customer whose plan is pro, until 31 Jan 2999")
    conditions = {"audience": {"plan": "pro"}, "valid_until": date(2999, 1, 31)}
    conditions["not_for"] = ["Pay my bonus"]
    entry = Curated("Bonus?", "Ten.\nEach.", phrasings=["Any perks?", "Gifts?"], **conditions)
    assert stored(krites)[entry.id] == entry
    fill(page, Answer="Twenty.")
    press(page, "Save")
    assert served() == "Twenty."
    press(page, "Retire")
    assert served() is None
    press(page, "Undo")
    assert served() == "Twenty."
    press(page, "Retire")
    press(page, "Retired")
    press(page, "Restore")
    assert served() == "Twenty."
    press(page, "Versions")
    expect(page.locator("ins")).to_have_text("After: Twenty.")
    press(page, "Restore version 1")
    assert served() == "Ten.\nEach."
    page.get_by_label("Draft").check()
    press(page, "Save")
    expect(notice(page)).to_contain_text("Nobody gets it now. It is a draft")
    assert served() is None


def test_errors_stand_beside_their_fields_and_the_text_is_kept(page, krites):
    page.goto("/answers/new")
    fill(page, Question="Bonus?", Other_phrasings="\nPerks?")
    name_audience(page, "everyone", "")
    press(page, "Save")
    answer = page.get_by_label("Answer", exact=True)
    expect(answer).to_have_accessible_description("The answer is empty.")
    expect(answer).to_be_focused()
    expect(page.get_by_label("Customers whose")).to_have_attribute("aria-invalid", "true")
    expect(page.get_by_label("Other phrasings")).to_have_value("\nPerks?")
    fill(page, Answer="Ten.", Customers_whose="", First_day="2030-02-01", Last_day="2030-01-01")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_have_text("The last day is before the first day.")
    assert len(stored(krites)) == 2


def test_a_second_answer_to_the_same_question_is_refused(page, krites):
    page.goto("/answers/new")
    fill(page, Question=RESET.question, Answer="Call us.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("already has an answer")
    assert krites.lookup(RESET.question).answer == RESET.answer


def test_an_edit_keeps_what_the_form_cannot_show(page, krites):
    until = datetime(2999, 1, 31, 12, 30, tzinfo=UTC)
    entry = Curated("Two\nlines?", "A\r\nB ", "odd id/?&", phrasings=["x\ny"], valid_until=until)
    krites.curate([entry])
    page.goto("/answers?q=lines")
    press(page, "Two lines?")
    fill(page, Other_phrasings="x y\nNew?")
    press(page, "Save")
    assert stored(krites)[entry.id] == replace(entry, phrasings=("x\ny", "New?"))


def test_a_stale_edit_loses_neither_persons_work(page, krites):
    page.goto("/answers/edit?id=reset")
    krites.curate([replace(RESET, phrasings=("Lost my login",))])
    fill(page, Answer="Call us.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("someone changed this answer")
    assert stored(krites)["reset"].answer == RESET.answer
    press(page, "Save")
    assert krites.lookup("Lost my login").answer == "Call us."


def test_two_people_change_one_field_and_both_texts_are_shown(page, visit, address, krites):
    other = visit(address)
    for editor, text, phrasing in ((page, "Call us.", "Mine?"), (other, "Write to us.", "Theirs?")):
        editor.goto("/answers/edit?id=reset")
        fill(editor, Answer=text, Other_phrasings=phrasing)
    press(other, "Save")
    press(page, "Save")
    expect(page.locator("ins").first).to_contain_text("Write to us.")
    expect(page.get_by_label("Answer", exact=True)).to_have_value("Call us.")
    page.get_by_role("button", name="Save").click()
    expect(page.get_by_label("Replace their change")).to_be_focused()
    assert stored(krites)["reset"].answer == "Write to us."
    page.keyboard.press("Space")
    press(page, "Save")
    assert stored(krites)["reset"] == replace(
        RESET, answer="Call us.", phrasings=["Theirs?", "Mine?"]
    )


def test_typed_text_survives_leaving_and_still_meets_the_conflict(page, krites):
    page.goto("/answers/edit?id=reset")
    fill(page, Answer="Call us.")
    press(page, "Review")
    krites.curate([replace(RESET, answer="A correction.")])
    page.go_back()
    expect(page.get_by_label("Answer", exact=True)).to_have_value("Call us.")
    press(page, "Save")
    expect(page.get_by_role("alert")).to_contain_text("someone changed this answer")
    page.reload()
    expect(page.get_by_label("Answer", exact=True)).to_have_value("Call us.")
    press(page, "Discard it")
    expect(page.get_by_label("Answer", exact=True)).to_have_value("A correction.")


def test_a_kept_text_keeps_its_audience_and_goes_once_it_is_saved(page, krites):
    page.goto("/answers/new")
    fill(page, Question="Bonus?")
    name_audience(page, "plan", "pro")
    press(page, "Save")
    page.reload()
    fill(page, Answer="Ten.")
    with page.expect_navigation():
        page.get_by_role("button", name="Save").dblclick()
    assert [each.audience for each in krites.curated()] == [{}, {}, {"plan": "pro"}]
    page.goto("/answers/new")
    expect(page.get_by_label("Question", exact=True)).to_have_value("")


def test_a_form_that_is_sent_twice_is_saved_once(admin, krites):
    for _ in range(2):
        form = {"question": "Bonus?", "answer": "Ten."}
        assert admin.post("/answers/new", data=form).status_code == 303
        form = {"question": RESET.question, "answer": "Call us.", "base": 1}
        assert admin.post("/answers/edit?id=reset", data=form).status_code == 303
        assert admin.post(f"/answers/retire?id={LOCK.id}&base=1").status_code == 303
    assert sorted(each.answer for each in krites.curated()) == ["Call us.", "Ten."]
    assert len(krites.versions("reset")) == len(krites.versions(LOCK.id)) == 2


def test_versions_mark_the_changed_words_and_a_wider_one_is_restored_on_purpose(page, krites):
    long = "Keep the receipt. " * 50 + "You have {} days." + " Use the form." * 50
    krites.curate([Curated("Returns?", long.format(14), "returns")])
    krites.curate([Curated("Returns?", long.format(45), "returns", audience={"plan": "pro"})])
    page.goto("/answers/versions?id=returns")
    expect(page.locator(".change").first.locator("mark")).to_have_text(["14", "45"])
    press(page, "Restore version 1")
    expect(page.locator("ins")).to_have_text("After: every customer")
    assert krites.lookup("Returns?") is None
    press(page, "Go ahead")
    assert krites.lookup("Returns?").answer == long.format(14)


def test_drafted_phrasings_are_kept_or_removed(visit, serve, make, judge):
    judge.draft = lambda entry, count: ["lost my login", "new password please"]
    krites = make(curated=[RESET])
    krites.drain()
    page = visit(serve(krites))
    page.goto("/answers/edit?id=reset")
    page.get_by_label("lost my login").check()
    press(page, "Keep the ticked")
    page.get_by_label("new password please").check()
    press(page, "Remove the ticked")
    assert stored(krites)["reset"].phrasings == ("lost my login",)
    assert krites.drafted_phrasings("reset") == ()


def test_search_and_pages(page, krites):
    krites.curate([Curated(f"Shop {number}?", "Open.") for number in range(30)])
    page.goto("/answers")
    page.keyboard.press("/")
    page.keyboard.type("open shop")
    press(page, "Search")
    expect(page.get_by_role("listitem")).to_have_count(25)
    press(page, "Next")
    expect(page.get_by_role("listitem")).to_have_count(5)
    expect(page.get_by_text("26 to 30 of 30")).to_be_visible()


def test_a_wrong_match_is_rejected_from_the_entrys_questions(page, krites, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    assert krites.lookup(question).curated_id == LOCK.id
    wait_until(lambda: krites.served().total, "the history")
    page.goto("/answers")
    press(page, LOCK.question)
    press(page, "Questions it answered")
    expect(page.get_by_role("listitem")).to_contain_text(question)
    press(page, "Wrong answer")
    expect(notice(page)).to_contain_text("For every customer")
    assert krites.explain(question, tenant="south").hit is None
    expect(page.get_by_role("listitem")).to_contain_text("Rejected")
    press(page, "Undo")
    assert krites.explain(question).hit.curated_id == LOCK.id
    expect(page.get_by_role("listitem")).not_to_contain_text("Rejected")


def test_wrong_answer_does_not_replace_a_verdict_given_meanwhile(page, krites, embedder):
    question = embedder.place("How can I lock my card?", near=LOCK.question, cosine=0.95)
    hit = krites.lookup(question, tenant="north")
    krites.lookup(embedder.place("how do i lock my card", near=LOCK.question, cosine=0.99))
    page.goto(f"/answers/questions?id={LOCK.id}")
    expect(page.get_by_role("listitem")).to_contain_text(["Its own wording", "Wrong answer"])
    krites.decide(hit.id, RESET.id, all_tenants=True, by="first")
    press(page, "Wrong answer")
    expect(notice(page)).to_contain_text("stands is by first. Yours was not saved")
    assert krites.lookup(question).curated_id == RESET.id


def test_an_answer_written_in_review_leaves_a_verdict_given_meanwhile(page, krites, embedder):
    question = embedder.place("Locked out?", near=LOCK.question, cosine=0.7)
    krites.lookup(question)
    wait_until(lambda: list(krites.waiting()), "the case")
    page.goto("/review")
    press(page, "Write a new one")
    krites.decide(next(krites.waiting()), RESET.id, by="first")
    fill(page, Question="Any fees?", Answer="None.")
    press(page, "Save")
    expect(notice(page)).to_contain_text("stands is by first. Yours was not saved")
    assert krites.lookup("Any fees?").answer == "None."
    assert krites.lookup(question).curated_id == RESET.id


def test_an_upload_is_previewed_then_imported(page, krites):
    upload(page, NEW_FAQ, retire=True)
    rows = page.get_by_role("listitem")
    expect(rows).to_contain_text([f"Retired {LOCK.question}", "After: Call us.", "New Any fees?"])
    assert stored(krites) == {"reset": RESET, LOCK.id: LOCK}
    press(page, "Import 3 changes")
    expect(page.get_by_text("1 new, 1 changed, 1 retired")).to_be_visible()
    assert {entry.answer for entry in krites.curated()} == {"Call us.", "None."}
    assert krites.versions("reset")[0].source == "faq.csv"
    page.go_back()
    expect(page.get_by_text("1 new, 1 changed, 1 retired")).to_be_visible()


def test_a_long_import_shows_progress_until_it_ends(page, embedder, monkeypatch):
    upload(page, NEW_FAQ)
    expect(page.get_by_text("Nothing has been imported yet")).to_be_visible()
    go, embed = threading.Event(), embedder.embed
    monkeypatch.setattr(embedder, "embed", lambda texts: go.wait(30) and embed(texts))
    press(page, "Import 2 changes")
    expect(page.get_by_role("progressbar", name="Importing")).to_be_visible()
    go.set()
    expect(page.get_by_role("heading", name="Imported")).to_be_visible()


def test_an_edit_made_after_the_preview_is_not_overwritten(page, krites):
    upload(page, NEW_FAQ)
    expect(page.get_by_text("Nothing has been imported yet")).to_be_visible()
    krites.curate([replace(RESET, answer="A correction.")])
    press(page, "Import 2 changes")
    expect(page.get_by_role("alert")).to_contain_text("changed since this preview")
    assert stored(krites)["reset"].answer == "A correction."


def test_the_owner_picks_the_columns_and_says_what_a_limiting_one_means(page, krites):
    upload(page, "left,plan,right\nAny fees?,pro,None.\n", name="my faq.csv")
    expect(page.get_by_role("alert")).to_contain_text("my faq.csv")
    assert "/tmp" not in page.content()
    assert "--question-column" not in page.content()
    page.get_by_label("Question column").select_option("left")
    page.get_by_label("Answer column").select_option("right")
    press(page, "Preview the changes")
    page.get_by_label("The column “plan”").select_option("Who gets the answer")
    press(page, "Preview the changes")
    press(page, "Import 1 change")
    wait_until(lambda: krites.lookup("Any fees?", audience={"plan": "pro"}), "the import")
    assert krites.lookup("Any fees?") is None


def test_a_folder_of_articles_is_uploaded(page, tmp_path):
    (folder := tmp_path / "help" / "billing").mkdir(parents=True)
    (folder / "fees.md").write_text("---\ntitle: Any fees?\n---\nThere are none.\n")
    page.goto("/answers/upload")
    page.get_by_label("Or a folder").set_input_files(folder.parent)
    press(page, "Preview the changes")
    expect(page.get_by_role("main")).to_contain_text("New Any fees?")


def test_a_download_holds_every_entry(page, krites, tmp_path):
    krites.curate([Curated("=1+1", "Two.", audience={"plan": ["pro", "team"]}, draft=True)])
    page.goto("/answers")
    page.get_by_text("Download").click()
    with page.expect_download() as started:
        page.get_by_role("link", name="Excel").click()
    started.value.save_as(path := tmp_path / started.value.suggested_filename)
    assert read_faq(path).entries == list(krites.curated())
