"""Other tools' files, read with no options."""

import json
from pathlib import Path

import pytest

from krites_core import ConfigError, Curated, read_faq, read_log

PARKING, WIFI = Curated("Any parking?", "Behind the hall."), Curated("Any wifi?", "Yes.")
PAIRS = [(each.question, each.answer) for each in (PARKING, WIFI)]
QUESTIONS = [
    {"@type": "Question", "name": q, "acceptedAnswer": {"@type": "Answer", "text": a}}
    for q, a in PAIRS
]
PAGE = {"@type": "FAQPage", "mainEntity": QUESTIONS}
CHATS = [
    {
        "messages": [
            {"role": "system", "content": "Be brief."},
            {"role": "user", "content": q},
            {"role": "assistant", "content": a},
        ]
    }
    for q, a in PAIRS
]
NLU = """version: "3.1"
nlu:
- intent: faq/parking
  examples: |
    - Any [parking](facility)?
    - Where do I leave the [car]{"entity": "vehicle"}?
- synonym: car
  examples: |
    - auto
- intent: wifi
  examples:
  - text: |
      Any wifi?
- intent: deny
  examples: |
    - no
- intent: balance
  examples: |
    - My balance?
"""
DOMAIN = """responses:
  utter_faq/parking:
  - text: Only for Slack.
    channel: slack
  - text: Behind the hall.
    image: map.png
  utter_network:
  - text: "Yes."
  utter_balance:
  - text: You have {amount}.
"""
RULES = "rules:\n- rule: r\n  steps:\n  - intent: wifi\n  - action: utter_network\n"


def read(name, content):
    Path(name).parent.mkdir(exist_ok=True)
    Path(name).write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
    return read_faq(name)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.json", PAGE),
        ("a.jsonld", {"@graph": [{"@type": "WebSite", "name": "Hall"}, PAGE]}),
        ("a.json", [PAGE | {"mainEntity": each} for each in QUESTIONS]),
        ("a.jsonl", "\n".join(map(json.dumps, CHATS))),
        ("a.json", CHATS),
        (
            "a.json",
            [
                {"conversation": [{"sender": "User", "text": q}, {"sender": "Bot", "text": a}]}
                for q, a in PAIRS
            ],
        ),
        (
            "a.json",
            PAGE | {"mainEntity": [QUESTIONS[0] | {"@type": "schema:Question"}, QUESTIONS[1]]},
        ),
        ("a.yml", {"categories": ["venue"], "conversations": PAIRS}),
        ("a.md", "# FAQ\n\n## Any parking?\n\nBehind the hall.\n\n## Any wifi?\nYes.\n"),
        (
            "a.md",
            "---\ntitle: x\n---\nAny parking?\n---\nBehind the hall.\n\n"
            "***\n\nAny wifi?\n---\nYes.",
        ),
        (
            "a.md",
            "# What now?\n## Cars\n### 1. Any *parking*? {#p}\nBehind the hall.\n\n"
            "<!-- x -->\n\n## Net\n### Q: Any wifi?\n**A:** Yes.",
        ),
    ],
)
def test_a_shape_gives_its_pairs(name, content):
    faq = read(name, content)
    assert (faq.entries, faq.notes) == ([PARKING, WIFI], [])


def test_html_in_a_faq_page_becomes_markdown():
    answer = {"text": '<p>See <a href="https://x.example/a_b">the map</a> &amp; park.</p>'}
    [entry] = read(
        "a.json", QUESTIONS[0] | {"name": "<b>Q</b> &amp; A?", "acceptedAnswer": answer}
    ).entries
    assert (entry.question, entry.answer) == (
        "Q & A?",
        "See [the map](https://x.example/a_b) & park.",
    )


def test_azure_rows_share_an_id_and_escape_their_line_breaks():
    faq = read(
        "a.tsv",
        "Question\tAnswer\tIsContextOnly\tQnaId\nDescale?\tBoil.\\n\\nRinse.\tFalse\t1\n"
        "Limescale\tBoil.\\n\\nRinse.\tFalse\t1\nHow long?\tAn hour.\tTrue\t2\n",
    )
    assert faq.entries == [Curated("Descale?", "Boil.\n\nRinse.", "1", phrasings=["Limescale"])]
    assert faq.notes == ["line 4 only follows another question: skipped"]


AZURE = "Answer\tSuggestedQuestions\tIsContextOnly\tPrompts\tQnaId\n"


@pytest.mark.parametrize("reader", [read_faq, read_log])
def test_azure_prompts_are_not_taken_for_a_missing_question_column(reader):
    Path("a.tsv").write_text(AZURE + "Boil.\t[]\tfalse\t[]\t1\n")
    with pytest.raises(ConfigError, match="no header that names the question"):
        reader("a.tsv")


@pytest.mark.parametrize(
    ("cell", "flag", "answer"),
    [
        ('"Boil, then rinse."', "false", '"Boil, then rinse."'),
        ('"Eco" saves power.', "False", '"Eco" saves power.'),
        ('"Unclosed', "false", '"Unclosed'),
        # Saved again by a spreadsheet, or by a CSV library.
        ('"Boil, then rinse."', "FALSE", "Boil, then rinse."),
        ('"""Eco"" saves power."', "False", '"Eco" saves power.'),
        ('"Boil.\nRinse."', "False", "Boil.\nRinse."),
    ],
)
def test_quotes_in_an_azure_export_are_text(cell, flag, answer):
    faq = read("a.tsv", f"Question\t{AZURE}Descale?\t{cell}\t[]\t{flag}\t[]\t1\n")
    assert faq.entries == [Curated("Descale?", answer, "1")]


@pytest.mark.parametrize(("outer", "inner"), [("qnaDocuments", "context"), ("Qnas", "Dialog")])
def test_azure_json_skips_what_needs_a_context(outer, inner):
    rows = [
        {"id": n, "questions": [f"{n}?"], "answer": "C:\\new", inner: {"isContextOnly": bool(n)}}
        for n in range(2)
    ]
    assert read("a.json", {outer: rows}).entries == [Curated("0?", "C:\\new", "0")]


def test_intents_take_their_tag_and_first_response():
    intents = [
        {"tag": "wifi", "patterns": ["Any wifi?", "Internet?"], "responses": ["Yes.", "Sure."]},
        {"tag": "noanswer", "patterns": [], "responses": ["Sorry?"]},
        {"tag": "today", "patterns": ["Today"], "responses": ["Call."], "context_filter": "rent"},
    ]
    faq = read("a.json", {"intents": intents})
    assert faq.entries == [Curated("Any wifi?", "Yes.", "wifi", phrasings=["Internet?"])]
    assert faq.notes == [
        "intent 'wifi' has 2 responses: the first is kept",
        "intent 'noanswer' has no question: skipped",
        "intent 'today' only follows another intent: skipped",
    ]


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.yml", {"conversations": [[*PAIRS[0], "Is it free?", "No."]]}),
        ("a.jsonl", {"messages": CHATS[0]["messages"] + CHATS[1]["messages"][1:]}),
    ],
)
def test_later_turns_of_a_conversation_are_noted_and_not_read(name, content):
    faq = read(name, content)
    assert faq.entries == [PARKING]
    assert "only its first exchange is read" in faq.notes[0]


@pytest.mark.parametrize(
    "files",
    [
        {"all.yml": NLU + DOMAIN + RULES},
        {"domain.yml": DOMAIN + RULES, "nlu.yml": NLU},
        {"domain.yml": DOMAIN, "data/rules.yml": RULES, "data/nlu.yml": NLU},
        {"data/nlu.yml": NLU, "data/rules.yml": RULES, "domain.yml": DOMAIN},
    ],
)
def test_a_rasa_project_is_read_from_any_of_its_files(files):
    Path("data").mkdir()
    for name, text in files.items():
        Path(name).write_text(text)
    faq = read_faq(name)
    assert faq.entries == [
        Curated(*PAIRS[0], "faq/parking", phrasings=["Where do I leave the car?"]),
        Curated(*PAIRS[1], "wifi"),
    ]
    assert faq.notes == [
        "intent 'faq/parking' has 'image' in its response: only the text is kept",
        "intent 'deny' has no response: skipped",
        "intent 'balance' has a response that depends on a slot or a channel: skipped",
    ]


def test_half_a_rasa_project_says_what_is_missing():
    with pytest.raises(ConfigError, match=r"no responses; keep domain\.yml"):
        read("nlu.yml", NLU)


def test_a_rasa_folder_is_read_once():
    Path("bot/data/nlu").mkdir(parents=True)
    Path("bot/data/nlu/faq.yml").write_text(NLU)
    Path("bot/domain.yml").write_text(DOMAIN + RULES)
    for source in ("bot", "bot/domain.yml"):
        faq = read_faq(source)
        assert ([each.id for each in faq], faq.skipped) == (["faq/parking", "wifi"], 2)


def served(faq):
    return {each.id: each.answer for each in faq if not each.draft}


def test_zendesk_serves_only_what_everyone_can_read():
    article = {"source_locale": "en-us", "locale": "en-us", "permission_group_id": 5}
    changes = [
        {"body": "<p>Bring:</p>\n<ul>\n<li>the box &amp; <b>tags</b></li></ul>"},
        {"body": "<p>Soon.</p>", "draft": True},
        {"body": "<p>Blue key.</p>", "user_segment_id": 88},
        {"body": "<p>Red key.</p>", "user_segment_ids": [3]},
        {"body": None},
        {"id": 0, "body": "<div>Karton</div>", "locale": "de", "user_segment_ids": []},
    ]
    articles = [article | {"id": n, "title": f"T{n}"} | each for n, each in enumerate(changes)]
    faq = read("a.json", {"articles": articles})
    assert served(faq) == {"0": "Bring:\n\n- the box & **tags**", "0@de": "Karton"}
    assert [each.audience["locale"] for each in faq if not each.draft] == ["en-us", "de"]


def test_each_intercom_translation_is_an_entry_with_its_own_state():
    versions = {
        language: {"title": language, "body": f"<p>{language}</p>", "state": state}
        for language, state in (("de", "published"), ("en", "published"), ("fr", "draft"))
    }
    translated = {"type": "article_translated_content", "es": None, **versions}
    article = {"id": "6", "default_locale": "en", "translated_content": translated}
    faq = read("a.json", {"data": [article | versions["en"]]})
    assert served(faq) == {"6": "en", "6@de": "de"}


@pytest.mark.parametrize(
    ("article", "live", "draft"),
    [
        ({"title": "T", "description": "<p>x</p>", "folder_id": 3}, 2, 1),
        ({"name": "T", "text": "<p>x</p>", "collectionId": "c"}, "published", "notpublished"),
        (
            {
                "title": {"rendered": "T"},
                "content": {"rendered": "<p>x</p>"},
                "guid": "",
                "slug": "",
            },
            "publish",
            "private",
        ),
    ],
)
def test_other_help_centres(article, live, draft):
    articles = [article | {"id": "a", "status": live}, article | {"id": "b", "status": draft}]
    assert served(read("a.json", articles)) == {"a": "x"}


@pytest.mark.parametrize(
    "article",
    [
        {"title": "T", "body": "x", "source_locale": "en", "vote_sum": 2, "content_tag_ids": ["G"]},
        {"title": "T", "body": "x", "workspace_id": "w", "statistics": {"conversions": 3}},
        {"title": "T", "description": "x", "folder_id": 3, "status": 2, "agent_id": 7, "hits": 4},
        {"name": "T", "text": "x", "collectionId": "c", "number": 125, "popularity": 4.3},
    ],
)
def test_a_help_centres_own_bookkeeping_needs_no_option(article):
    assert served(read("a.json", [article | {"id": "a"}])) == {"a": "x"}


def test_a_dialogflow_agent_serves_the_intents_that_stand_alone():
    Path("agent/intents").mkdir(parents=True)
    Path("agent/agent.json").write_text('{"language": "en"}')

    def intent(name, speech, phrases=("en",), **more):
        messages = [{"type": "0", "lang": at, "speech": speech} for at in ("en", "de")]
        fields = {"id": name, "name": name, "contexts": [], "responses": [{"messages": messages}]}
        Path(f"agent/intents/{name}.json").write_text(json.dumps(fields | more))
        for at in phrases:
            said = [{"data": [{"text": f"{name} "}, {"text": f"{at}{n}?"}]} for n in range(2)]
            Path(f"agent/intents/{name}_usersays_{at}.json").write_text(json.dumps(said))

    intent("hire", ["12 euros.", "Twelve."], ("de", "en"))
    intent("later", "20 euros.", contexts=["hire-followup"])
    intent("sorry", "Pardon?", (), fallbackIntent=True)
    intent("live", "Something went wrong.", webhookUsed=True)
    intent("silent", [])
    intent("slot", "Booked for $date.")
    faq = read_faq("agent")
    assert served(faq) == {"hire": "12 euros.", "hire@de": "12 euros."}
    assert (faq.entries[1].question, faq.entries[1].phrasings) == ("hire en0?", ("hire en1?",))
    assert faq.skipped == 4


@pytest.mark.parametrize(
    ("answer", "draft"),
    [
        ("Your {bike_model} is ready.", True),
        ("You have {{ Member.Points }} points.", True),
        ("Dear {Customer Name},", True),
        ("{% if pro %}Yes{% endif %}", True),
        ('Use `/b/{id}`, or send {"b": 12}.', False),
        ("Run:\n```\necho ${HOME}\n```", False),
        ("It is \\frac{a}{b}, for {1, 2}.", False),
    ],
)
def test_an_answer_with_a_placeholder_is_a_draft(answer, draft):
    faq = read("a.json", [{"q": "A?", "a": answer}])
    assert (faq.entries[0].draft, len(faq.notes)) == (draft, draft)


@pytest.mark.parametrize(
    "header",
    [
        "問題,答案",
        "質問,回答",
        "질문,답변",
        "Вопрос,Ответ",
        "Cuestión,Solución",
        "Posible pregunta,Contestación",
    ],
)
def test_headers_in_other_languages(header):
    assert read("a.csv", f"Tipo de pregunta,{header}\nx,Any wifi?,Yes.\n").entries == [WIFI]


def test_rows_with_one_id_in_two_languages_are_translations():
    faq = read("a.csv", "id,q,a,locale\n1,Pay?,Card.,en\n1,Zahlen?,Karte.,de\n")
    assert served(faq) == {"1": "Card.", "1@de": "Karte."}
