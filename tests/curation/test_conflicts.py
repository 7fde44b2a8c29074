import pytest

from krites_core import Curated

LOCK = Curated("Lock my card?", "Switch on Lock.", "lock")


def conflicts(krites, entries, **options):
    return [each.ids for each in krites.sync(entries, compare=True, **options).conflicts]


@pytest.mark.parametrize(
    ("cosine", "answer", "expected"),
    [(0.91, "Call us.", [("lock", "new")]), (0.89, "Call us.", []), (0.99, LOCK.answer, [])],
)
def test_near_questions_conflict_if_their_answers_differ(make, embedder, cosine, answer, expected):
    question = embedder.place("Block my card?", near=LOCK.question, cosine=cosine)
    assert conflicts(make(), [LOCK, Curated(question, answer, "new")]) == expected
    assert len(embedder.texts) == 2


def test_an_entry_is_compared_with_those_that_stay_in_the_store(make, embedder):
    phrasing = embedder.place("Block my card?", near=LOCK.question, cosine=0.95)
    new = [Curated("Stolen?", "Call us.", "new", phrasings=[phrasing])]
    krites = make(curated=[LOCK])
    assert conflicts(krites, new, dry_run=True, retire_missing=True) == []
    assert conflicts(krites, new) == [("lock", "new")]
    assert conflicts(krites, [Curated("Hours?", "Nine.")]) == []


def test_unreadable_questions_conflict_only_if_they_are_the_same_text(make, embedder):
    embedder.can_read = lambda text: False
    questions = ["Где вы?", "где вы", "Кто вы?"]
    entries = [Curated(text, f"answer {n}", str(n)) for n, text in enumerate(questions)]
    assert conflicts(make(), entries) == [("0", "1")]


@pytest.mark.parametrize(
    ("answer", "curated_id", "warned"),
    [("Call us.", "new", True), (LOCK.answer, "new", False), ("Call us.", "lock", False)],
)
def test_a_start_warns_of_a_second_answer_to_an_imported_question(
    make, caplog, answer, curated_id, warned
):
    make().curate([LOCK])
    make(curated=[Curated(LOCK.question, answer, curated_id)])
    assert ("lock and new" in caplog.text) == warned
    assert ("differently" in caplog.text) == warned
