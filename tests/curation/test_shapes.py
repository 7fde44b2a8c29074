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


def test_a_markdown_answer_keeps_its_code_subheadings_and_links():
    answer = "Run:\n\n```sh\n# Is it on?\nup\n```\n\n### On Windows\n\nSee [the guide][g]."
    text = (
        f"# FAQ\nWelcome.\n## How?\n{answer}\n## Why?\nSpeed.\n## It broke\nCall.\n\n[g]: /guide\n"
    )
    faq = read("a.md", text)
    assert [each.answer for each in faq] == [f"{answer}\n\n[g]: /guide", "Speed.", "Call."]
    assert faq.notes == [
        "the text under 'FAQ' is not read: these are not questions",
        "taken as questions, though they have no question mark: 'It broke'",
    ]


def test_markdown_without_headings_gets_a_message():
    with pytest.raises(ConfigError, match="no headings"):
        read("a.md", "# FAQ\n**Any wifi?**\nYes.\n")


def test_a_number_stays_in_a_heading_if_the_others_have_none():
    faq = read("a.md", "## 1.5 litre kettle?\nYes.\n## Any pans?\nNo.\n")
    assert faq.entries[0].question == "1.5 litre kettle?"
