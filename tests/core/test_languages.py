"""An answer is served in the asker's language."""

import numpy as np
import pytest

from krites_core import Curated, Policy, Verdict, read_faq
from krites_core.language.detection import guess

ENGLISH = "You can pay by card, or in cash at the door."
GERMAN = "Sie können mit Karte oder bar an der Tür bezahlen."
PAY, ZAHLEN = "How do I pay for my order?", "Wie kann ich meine Bestellung bezahlen?"
ASKED, GEFRAGT = "How can I pay for an order?", "Wie bezahle ich denn meine Bestellung?"
NO_GUARD = Policy(guard=False)


class Translating:
    """Gives every text one vector, as a perfect multilingual model would for one question."""

    def __init__(self, id="translating"):
        self.id = id

    def embed(self, texts):
        return np.ones((len(texts), 4), np.float32) / 2


class Approving:
    id = "approving"

    def judge(self, case):
        return Verdict(case.candidates[0].id)


@pytest.fixture
def answers(make):
    def open_with(*entries, embedder="translating"):
        krites = make(curated=entries, embedder=Translating(embedder), policy=NO_GUARD, judge=None)
        return lambda text, **audience: getattr(
            krites.lookup(text, audience=audience), "answer", None
        )

    return open_with


@pytest.mark.parametrize(
    ("text", "language"),
    [
        ("How do I get an actual card?", "en"),
        ("Şifremi nasıl değiştirebilirim?", "tr"),
        ("¿Dónde está mi pedido?", "es"),
        ("Где мой заказ?", "ru"),
        ("推迟闹钟", "zh"),
        ("返品できますか", "ja"),
        ("My Payment Was Declined", "en"),
        ("Do ou deal wiht EUR?", ""),
        ("Is there ayu exchange", ""),
        ("password reset", ""),
        ("Login", ""),
        ("What does 你好 mean?", ""),
        ("https://example.de/bestellung 42 \ud800", ""),
    ],
)
def test_a_language_is_told_only_where_there_is_enough_to_go_on(text, language):
    assert guess(text).language == language


@pytest.mark.parametrize(
    "tags", [({}, {}), ({"locale": "en-US"}, {"locale": "de"}), ({}, {"lang": "de"})]
)
def test_a_request_with_no_locale_gets_the_entry_in_its_language(answers, tags):
    ask = answers(
        Curated(PAY, ENGLISH, audience=tags[0]), Curated(ZAHLEN, GERMAN, audience=tags[1])
    )
    assert [ask(text) for text in (PAY, ASKED, "payment")] == [ENGLISH] * 3
    assert [ask(text) for text in (ZAHLEN, GEFRAGT)] == [GERMAN] * 2
    assert ask("¿Cómo puedo pagar mi pedido?") is None


def test_a_short_message_counts_as_the_language_of_the_faq(answers):
    ask = answers(
        Curated(PAY, ENGLISH, audience={"locale": "en"}),
        *(Curated(f"{ZAHLEN} {n}", GERMAN, audience={"locale": "de"}) for n in range(2)),
    )
    assert ask("PayPal") == GERMAN


def test_a_message_in_doubt_gets_the_likeliest_of_the_faqs_languages(answers):
    chinese = (Curated(f"怎么付款{n}", "可以刷卡，也可以付现金。") for n in range(2))
    assert not guess("Cancel my reminder").language
    assert answers(Curated(PAY, ENGLISH), *chinese)("Cancel my reminder") == ENGLISH


@pytest.mark.parametrize("text", ["reset password", "pasword reset", "Is auto top up avaialble?"])
def test_a_weak_guess_does_not_choose_a_translation(answers, text):
    french = Curated("Comment payer ?", "Par carte.", audience={"locale": "fr"})
    assert answers(Curated(PAY, ENGLISH), french)(text) == ENGLISH


@pytest.mark.parametrize(
    ("locale", "question"),
    [
        ("nb", "Hvordan tilbakestiller jeg passordet?"),
        ("sw", "Ninawezaje kubadilisha nenosiri?"),
        ("ja", "営業時間"),
    ],
)
def test_a_language_that_the_model_mistakes_still_gets_its_own_entry(answers, locale, question):
    ask = answers(
        Curated(PAY, ENGLISH),
        Curated("¿Cómo pago?", "Con tarjeta.", audience={"locale": "es"}),
        Curated(question, "Its own.", audience={"locale": locale}),
    )
    assert ask(question) == "Its own."


def test_a_locale_that_the_app_names_is_kept(answers):
    ask = answers(Curated(PAY, ENGLISH), Curated(PAY, GERMAN, audience={"locale": "de"}))
    assert ask(PAY) == ask(ASKED) == ENGLISH
    assert ask(PAY, locale="de-AT") == ask(ASKED, locale="de") == ask(PAY, language="de") == GERMAN


def test_a_language_does_not_choose_between_regions_or_stand_for_other_keys(answers):
    ask = answers(
        *(Curated(PAY, f"In {at}.", audience={"locale": at}) for at in ("en-US", "en-GB")),
        Curated(ZAHLEN, GERMAN, audience={"locale": "de", "plan": "pro"}),
    )
    assert (ask(PAY), ask(ZAHLEN)) == (None, None)
    assert (ask(PAY, locale="en-GB"), ask(ZAHLEN, plan="pro")) == ("In en-GB.", GERMAN)


def test_an_answer_in_another_language_needs_a_verdict(make, answers):
    entry = Curated(PAY, ENGLISH)
    assert answers(entry)(GEFRAGT) is None
    policy = Policy(guard=False, first_ask="wait", wait_seconds=30, draft_phrasings=0)
    krites = make(curated=[entry], embedder=Translating(), judge=Approving(), policy=policy)
    hit = krites.lookup(GEFRAGT)
    assert (hit.answer, hit.origin) == (ENGLISH, "promoted")


def test_an_english_embedder_matches_another_language_only_exactly(answers):
    ask = answers(Curated(ZAHLEN, GERMAN), embedder="all-MiniLM-L6-v2@test")
    assert [ask(text) for text in (ZAHLEN, ZAHLEN.lower())] == [GERMAN] * 2
    assert [ask(text) for text in (GEFRAGT, "Bezahlung")] == [None] * 2


def test_an_import_says_which_embedder_another_language_needs(make, caplog):
    english = make(embedder=Translating("all-MiniLM-L6-v2@test"))
    assert english.sync([Curated(PAY, ENGLISH)]).advice == ""
    assert "--re-embed multilingual" in english.sync([Curated(ZAHLEN, GERMAN)]).advice
    make(curated=[Curated(ZAHLEN, GERMAN)], embedder=english.embedder)
    assert "--re-embed multilingual" in caplog.text


def test_rows_with_one_id_and_no_locale_are_told_apart_by_language(tmp_path):
    (path := tmp_path / "a.tsv").write_text(
        f"id\tq\ta\n1\t{PAY}\t{ENGLISH}\n1\t{ZAHLEN}\t{GERMAN}\n", "utf-8"
    )
    assert [entry.id for entry in read_faq(path)] == ["1", "1@de"]
