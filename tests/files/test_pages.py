"""Markdown and HTML pages."""

import json
from pathlib import Path

import pytest

from krites_core import ConfigError, read_faq

PAIRS = [("Any parking?", "Behind the *hall*."), ("Any wifi?", "Yes.")]
HEADINGS = "### Any parking?\nBehind the *hall*.\n### Any wifi?\nYes.\n"
HTML = "<h3>Any parking?</h3><p>\n Behind the\n <em>hall</em>.</p><h3>Any wifi?</h3>Yes."


def read(text, name="a.md", **options):
    Path(name).write_text(text, "utf-8")
    return read_faq(name, **options)


def pairs(text, name="a.md", **options):
    return [(each.question, each.answer) for each in read(text, name, **options)]


@pytest.mark.parametrize(
    "text",
    [
        f"---\ntitle: Visiting\nid: 7\n---\n{HEADINGS}",
        f"+++\ntitle = 'Visiting'\nweight = 2\n+++\n{HEADINGS}",
        f"# Hall\n## Install\nPlug in.\n### book(day?)\nx\n## FAQ\n{HEADINGS}## Licence\nFree.",
        f"# Hall\n## Why us?\nFast.\n## Frequently asked questions\n{HEADINGS}",
        "(top)=\n# FAQ\n## Any parking?\nBehind the *hall*.\n\n(faq/net)=\n\n## Any wifi?\nYes.",
        "1. **Q: Any parking?**<br>\nA: Behind the *hall*.\n\n1. **Q: Any wifi?**<br>A: Yes.",
        "# FAQ\n## Cars\n**Q**: Any parking?\n\n**A**: Behind the *hall*.\n## Net\n"
        "**Q:** Any wifi?\n**A:** Yes.",
        "__Q1.__ Any parking?\n\nA1. Behind the *hall*.\n\n__Q2.__ Any wifi?\n\nA2. Yes.",
        HEADINGS.replace("### ", "###\xa0", 1),
        "Q: Any parking?\nA: Behind the *hall*.\n\nQ: Any wifi?\nA: Yes.\n",
        "# FAQ\n**Any parking?**\nBehind the *hall*.\n\n**Any wifi?**\n\nYes.\n",
        "# Hall\n## Map\nx\n## FAQ\n<details><summary>Any parking?</summary><p>Behind the"
        " <em>hall</em>.</p></details>\n<details open>\n  <summary>\n<b>Any wifi?</b></summary>\n\n"
        "  Yes.\n</details>\n\nWrite to us.\n## Thanks\nAll.",
    ],
)
def test_questions_however_markdown_marks_them(text):
    assert pairs(text) == PAIRS


@pytest.mark.parametrize(
    "text",
    [
        f"<title>Hall</title><nav>Home</nav><h1>FAQ</h1>{HTML}<!-- x --><footer>Us</footer>",
        "<h2><button>Any parking?</button></h2><div hidden>Behind the <em>hall</em>.</div>"
        '<h2><button>Any wifi?</button></h2><div style="display:none">Yes.</div>',
        f"<body>{HTML}<script>let a;</script><div hidden><h3>Secret?</h3>Yes.</div></body>",
        "<main><dl><dt>Any parking?</dt><dd>Behind the <i>hall</i>.</dd><dt>Any wifi?</dt>"
        "<dd>Yes.</dd></dl></main><p>Cookies</p>",
        "<h1>Help</h1><details><summary><h3>Any parking?</h3></summary>Behind the <i>hall</i>."
        "</details><details><summary>Any wifi?</summary><p>Yes.</p></details><p>More soon</p>",
        '<h2><button aria-controls="a">Any parking?</button></h2><div id="a" hidden>Behind the'
        " <i>hall</i>.</div><h2>Any wifi?</h2>Yes.",
        '<div id="app"></div><script type="application/ld+json">'
        + json.dumps([{"name": q, "acceptedAnswer": {"text": a}} for q, a in PAIRS])
        + "</script>",
    ],
)
def test_questions_however_html_marks_them(text):
    assert pairs(text, "a.html") == PAIRS


@pytest.mark.parametrize("top", ["---\ntitle: Gears slip\n---\n", "# Gears slip\n"])
def test_an_article_is_one_entry(top):
    body = "A slack cable.\n\n## Tighten it\n\nTurn it.\n\n## Still slipping?\n\nCall."
    assert pairs(top + body) == [("Gears slip", body)]


def test_an_article_with_a_faq_section_gives_both_without_its_template_tags():
    body = '<div markdown="1">\n\nPress it.\n\n{% include tip.html %}\n# Steps\nGo.\n\n---\n\n'
    faq = read(f"---\ntitle: Merge accounts\n---\n{body}# FAQ\n{HEADINGS}\n</div>")
    assert [(each.question, each.answer) for each in faq] == [
        ("Merge accounts", "Press it.\n\n# Steps\nGo."),
        *PAIRS,
    ]
    assert "template tags are left out" in faq.notes[0]


@pytest.mark.parametrize("line", ["draft: true", "published: false", "hidden: yes"])
def test_front_matter_holds_back_every_question_until_it_is_taken_out(make, line):
    krites = make()
    krites.sync(read(f"---\ntitle: FAQ\n{line}\n---\n{HEADINGS}"))
    assert krites.lookup("Any wifi?") is None
    krites.sync(read(f"---\ntitle: FAQ\n---\n{HEADINGS}"))
    assert krites.lookup("Any wifi?").answer == "Yes."


def test_an_answer_keeps_its_code_subheadings_and_links():
    answer = (
        "Run `<b>x</b>`:\n\n```sh\n# Is it on?\n\n\n<!-- up -->\n```\n\n### On Windows\n\n"
        "**Why so?**\n\nSee [the guide][g]."
    )
    link = "[g]: https://x.example/guide"
    faq = read(f"# FAQ\nWelcome.\n## How?\n{answer}\n## Why?\nSpeed.\n## It broke\nCall.\n\n{link}")
    assert [each.answer for each in faq] == [f"{answer}\n\n{link}", "Speed.", "Call."]
    assert faq.notes == [
        "the text under 'FAQ' is not read: these are not questions",
        "taken as questions, though they have no question mark: 'It broke'",
    ]


def test_a_tag_that_a_page_shows_as_text_stays_text():
    [(_, answer)] = pairs("<h2>Bold?</h2><p>Type &lt;b&gt;x&lt;/b&gt;.</p>", "a.html")
    assert answer == r"Type \<b>x\</b>."


def test_tags_that_html_lets_go_unclosed():
    [(_, answer)] = pairs("<h2>What?</h2><ul><li>a<li>b<li>c</ul>" + "<p>x" * 600, "a.html")
    assert answer == "- a\n- b\n- c" + "\n\nx" * 600
    with pytest.raises(ConfigError, match="nested too deeply"):
        read(json.dumps([{"title": "T", "body": "<div>" * 3_000 + "x</div>"}]), "a.json")


def test_relative_links_are_joined_to_the_base_or_noted():
    text = "## Map?\n![m](img/m.png), [a](/about), [b](https://b.example) and `[c](d)`"
    assert "'img/m.png', '/about'; --base-url" in read(text).notes[0]
    faq = read(text, base_url="https://x.example/help")
    assert faq.notes == []
    assert faq.entries[0].answer == (
        "![m](https://x.example/help/img/m.png), [a](https://x.example/about),"
        " [b](https://b.example) and `[c](d)`"
    )
    with pytest.raises(ConfigError, match="not an address"):
        read(text, base_url="x.example")


def test_a_long_article_says_how_long_its_answer_is():
    assert "3,000 characters" in read(f"# Terms\n{'x' * 3_000}").notes[0]


def test_a_page_without_headings_gets_a_message():
    with pytest.raises(ConfigError, match="no headings"):
        read("Just some words.\n")


def test_a_number_stays_in_a_heading_if_the_others_have_none():
    assert pairs("## 1.5 litre kettle?\nYes.\n## Any pans?\nNo.\n")[0][0] == "1.5 litre kettle?"


def test_a_table_whose_cells_are_left_open():
    html = "<h2>Sizes?</h2><table><tr><th>a<th>b<tr><td>1<td>2</table>"
    assert pairs(html, "faq.html") == [("Sizes?", "| a | b |\n| --- | --- |\n| 1 | 2 |")]


@pytest.mark.parametrize("slot", ["[Customer Name]", "[insert price]", "*|FNAME|*", "{0}"])
def test_other_marks_of_an_unfilled_template_make_a_draft(slot):
    assert read(f"# Welcome\nHello {slot}.").entries[0].draft
