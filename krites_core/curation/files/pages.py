"""Markdown and HTML pages. Both become one outline, whose headings say what the entries are.

A page is a list of questions, an article whose title is its question, or a document with a FAQ
section in it.
"""

import json
import re
import textwrap
import tomllib
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from markdown_it import MarkdownIt

from krites_core.curation.files import markup
from krites_core.curation.files.columns import fold
from krites_core.curation.files.records import Placed
from krites_core.curation.files.restrictions import is_unserved
from krites_core.curation.files.table import HOLD, FileFault, listing
from krites_core.curation.files.yaml_files import parse_yaml

_FRONT_MATTER = re.compile(r"\A\s*(---|\+\+\+)[ \t]*\n((?:.*\n)*?)(?:\1|\.\.\.)[ \t]*(?:\n|\Z)")
_FAQ = re.compile(
    r"(?i)\b(faqs?|f\.a\.q|q ?& ?a|questions (and|&) answers|(frequently asked|common) questions"
    r"|häufig\w* (gestellte )?fragen|pre?guntas fre[cq]uentes|perguntas frequentes|foire aux"
    r"|questions fréquentes|domande frequenti|veelgestelde|sıkça sorulan|частые вопросы)\b"
    r"|常见问题|常見問題|よくある(ご)?質問|자주 묻는"
)
_ASKS = re.compile(r"[?？؟](?:[^\w)]*$|\s+[^a-z)]|[^\x00-\x7f])")
_Q = r"(?:Q(?:uestion)?|问|問) ?\d*"
_LABEL = re.compile(rf"^(?:\d+(?:\.\d+)*[.)] +|\d+(?:\.\d+)+ +)?(?:{_Q}(?:[:.)] +|：))?")
_A_LABEL = re.compile(
    r"^\s*(?:[-*] +)?(\*\*|__)?(?:A(?:nswer)?|答)\d*(?:[:：]\1?|\1[:：]|\.\1|(?<=\d)\. )\s*"
)
_ITEM = r"(?:[-*+] +|\d+[.)] +)?"
_LABELLED = re.compile(
    rf"\s*{_ITEM}(?:\*\*|__)?(?:\d+[.)] +)?{_Q}(?:\*\*|__)?(?:[:：]|\.(?:[ *]|__))"
)
_BOLD = re.compile(rf"\s*{_ITEM}(\*\*|__)((?:(?!\1).)+)\1\s*(?:<br ?/?>|\\)?")
_SUMMARY = re.compile(r"(?is)(?:<details[^<>]*>\s*)?<summary[^<>]*>(.{0,2000}?)</summary>")
# What only a site's generator reads: comments, anchors, MyST labels, attributes and imports.
_UNSEEN = re.compile(
    r"(?s:<!--.*?(?:-->|\Z)|\{%-? *comment.*?(?:endcomment *-?%\}|\Z)|\{/\*.*?(?:\*/\}|\Z))"
    r"|(?s:<(script|style)\b.*?(?:</\1>|\Z))|<a (?:id|name)=[^<>]*>\s*</a>|^\([\w/.:-]+\)= *$"
    r"|\{:[^{}\n]*\}| ?\{ ?#[\w-]+ ?\}$|\{\{ *site\.(?:base)?url *\}\}|^import .* from ['\"].*$"
    r"|^[ \t]*</?(?:div|section|center)\b[^<>]*>[ \t]*$",
    re.MULTILINE,
)
# A tag alone on its line is layout. One that chooses or repeats text stays, as a placeholder.
_LAYOUT = re.compile(
    r"^[ \t]*(?:\{%(?!-? *(?:if|unless|case|for)\b).*%\}|\{\{[<%].*[>%]\}\})[ \t]*$", re.MULTILINE
)
_CHROME = (
    "nav, footer, aside, form:not(:has(h1, h2, h3, h4)), dialog, [role=navigation], [role=banner],"
    " [role=contentinfo], [aria-hidden=true]:is(i, span), a.headerlink, a.anchor, a.hash-link,"
    " :is(#footer, #nav, #menu, #sidebar, .footer, .site-footer, .nav, .navbar, .menu, .sidebar,"
    " .breadcrumb, .breadcrumbs, .cookie-banner):not(body)"
)
# Marks for where a <details> opens and closes, and for an answer on its question's line.
_OPEN, _CLOSE, _ANSWER = "\x01", "\x02", "\x03"
_BELOW_HEADINGS = 7


@dataclass(frozen=True, slots=True)
class _Heading:
    """A heading, or a bold line or `<summary>` that serves as one. Line numbers start at 0."""

    level: int
    text: str
    asks: bool
    start: int
    end: int


def html_as_markdown(text: str) -> tuple[str, dict[str, Any]]:
    """A page's content without its menus and footer, and its title as front matter."""
    from bs4 import BeautifulSoup

    title = BeautifulSoup(text[:65_536], "html.parser").find("title")
    page = markup.parse_html(text)
    for element in page.select(_CHROME):
        element.extract()
    content = page.select_one("main, [role=main]") or page
    for element in content.select("dt, button[aria-expanded], [itemprop=name]"):
        if not element.find_parent(re.compile(r"h\d|summary")) and _ASKS.search(element.text):
            element.name = "h6"
    for details in content.select("details:has(> summary)"):
        summary = details.summary.extract()
        opening, closing = page.new_tag("p"), page.new_tag("p")
        opening.string, closing.string = f"{_OPEN}**{' '.join(summary.text.split())}**", _CLOSE
        details.insert(0, opening)
        details.append(closing)
        details.name = "div"
    front = {"title": title.text.strip()} if title and not content.find("h1") else {}
    return markup.as_markdown(content), front


def embedded_json(text: str) -> list[Any]:
    """The structured data of a page, which may hold its questions for search engines."""
    from bs4 import BeautifulSoup

    values = []
    for script in BeautifulSoup(text, "html.parser").select('script[type="application/ld+json"]'):
        try:
            value = json.loads(script.text, strict=False)
        except ValueError:
            continue
        values += value if isinstance(value, list) else [value]
    return values


def split_front_matter(text: str) -> tuple[str, dict[str, Any]]:
    """A page with blank lines in place of its front matter, and that matter's fields."""
    if not (found := _FRONT_MATTER.match(text)):
        return text, {}
    if found[1] == "---":
        [fields, *_] = parse_yaml(f"\n{found[2]}") or [{}]
    else:
        try:
            plain = json.dumps(tomllib.loads(found[2]), default=str)
        except tomllib.TOMLDecodeError as error:
            raise FileFault(f"its front matter is not valid TOML ({error})") from None
        fields = json.loads(plain, parse_int=str, parse_float=str)
    if not isinstance(fields, dict):
        return text, {}
    # Front matter with no word of a draft says that the page is published.
    return "\n" * found[0].count("\n") + text[found.end() :], {"draft": None} | fields


def read_page(
    text: str, front: dict[str, Any], name: str, note: Callable[[str], None], *, alone: bool
) -> Iterator[Placed]:
    """A record for each entry, with the fields of the front matter.

    `name` is the file's stem. A page that is not `alone` takes it as its title if it has no other.
    """
    page = _Outline(text, note)
    fields = {key: value for key, value in front.items() if fold(key) not in ("title", "question")}
    given = (value for key, value in front.items() if key not in fields and isinstance(value, str))
    title, headings, start = next(given, ""), page.headings, 0
    tops = [each for each in headings if each.level == 1]
    leads = bool(headings) and tops[:1] == headings[:1] and not page.body(0, tops[0].start)
    if leads and (fold(tops[0].text) == fold(title) if title else len(tops) == 1):
        title, start, headings = title or tops[0].text, tops[0].end, headings[1:]
    is_faq = bool(_FAQ.search(title))
    # With no FAQ section to go by, the file's name counts, and so does the lack of a title.
    if not any(_FAQ.search(each.text) for each in headings):
        is_faq = is_faq or bool(_FAQ.search(name.replace("_", " "))) or (alone and not title)
    asked, end = _questions(page, headings, is_faq)
    if not (title or alone or asked):
        title = re.sub(r"[-_]+", " ", name)
    # Text before a FAQ section is an answer only in an article, which has front matter.
    beside = front and end < len(page.lines) and not is_faq
    article = title and (
        not (asked or _FAQ.search(title))
        or beside
        or (_ASKS.search(title) and page.body(start, headings[0].start))
    )
    if article and (body := page.body(start, end if asked else len(page.lines))):
        yield "", fields | {"title": title, "body": body}
    elif not asked:
        raise FileFault(
            "it has no headings that are questions, and is no article with a title and text under"
            " it; make each question a heading"
        )
    else:
        edges = [*(each.start for each in headings), len(page.lines)]
        unread = [title] if title and page.body(start, edges[0]) else []
        read = {line for each, stop in asked for line in range(each.start, stop)}
        unread += [
            each.text
            for each, stop in zip(headings, edges[1:], strict=True)
            if each.start not in read and page.body(each.end, stop)
        ]
        if unread:
            note(f"the text under {listing(unread)} is not read: these are not questions")
    # In one heading among others, the number in "1.5 litre kettle?" is part of the question.
    labelled = 2 * sum(_LABEL.sub("", each.text) != each.text for each, _ in asked) > len(asked)
    # The page's id and phrasings are not those of each question in it.
    own = re.compile("(article|faq)?id|phrasings")
    fields = {key: value for key, value in fields.items() if not own.fullmatch(fold(key))}
    for heading, stop in asked:
        question = _LABEL.sub("", heading.text) if labelled else heading.text
        question = re.sub(rf"^{_Q}(?:: +|：)", "", question)
        answer = _A_LABEL.sub("", page.body(heading.end, stop))
        record = fields | {"title": question, "body": answer}
        if held := next(filter(is_unserved, [title, *page.sections[heading]]), None):
            record[HOLD] = f"is under the heading {listing([held])}"
        elif question.startswith("~~"):
            record[HOLD] = "is struck through"
        yield f"line {heading.start + 1}", record
    if unasked := [each.text for each, _ in asked if not each.asks]:
        note(f"taken as questions, though they have no question mark: {listing(unasked)}")


def _questions(
    page: "_Outline", headings: Sequence[_Heading], is_faq: bool
) -> tuple[list[tuple[_Heading, int]], int]:
    """The headings that are questions, each with the line that its answer stops at.

    Also returns the line where the FAQ section starts, or the page's end if it has no such section.
    """
    stops, last = page.stops, len(page.lines)
    sections = [each for each in headings if not each.asks and _FAQ.search(each.text)][:100]
    inside = [each for each in headings if any(s.start < each.start < stops[s] for s in sections)]
    first = sections[0].start if inside else last
    if inside:
        level, within = _usual_level(inside), {*inside, *sections}
        peers = [each.asks for each in headings if each.level == level and each not in within]
        if not is_faq and 2 * sum(peers) <= len(peers):
            headings, is_faq = inside, True
        else:
            first, is_faq = last, True
    if not headings:
        return [], last
    usual = _usual_level(headings)
    asking = [each.start for each in headings if each.level <= usual and each.asks]
    rest = [each for each in headings if each.level == usual and not each.asks]
    top = min(each.level for each in headings)
    if usual > top and not is_faq:
        # Sections that hold no question are an article's own parts.
        tops = [each for each in headings if each.level == top]
        rest += [each for each in tops if not _any_within(asking, each.start, stops[each])]
    if not (is_faq and (asking or len(rest) > 1 or inside)) and len(asking) <= len(rest):
        return [], last
    # Higher than the usual level, a heading is a question only if it asks and holds no question.
    asked, reached = [], 0
    for heading, after in zip(headings, [*headings[1:], None], strict=True):
        stop = stops[heading]
        holds = after is not None and after.start < stop and after.level <= usual
        if heading.start >= reached and (heading.level == usual or (heading.asks and not holds)):
            asked.append((heading, reached := stop))
    return asked, first


def _any_within(lines: Sequence[int], start: int, stop: int) -> bool:
    return bisect_left(lines, start) < bisect_left(lines, stop)


def _usual_level(headings: Sequence[_Heading]) -> int:
    """The level that most often asks, or else the commonest."""
    levels = Counter(each.level for each in headings if each.asks)
    levels = levels or Counter(each.level for each in headings)
    return max(levels, key=lambda level: (levels[level], level))


class _Outline:
    """A page's lines without what a reader would not see, and its headings."""

    def __init__(self, text: str, note: Callable[[str], None]) -> None:
        self._note, self._parser = note, MarkdownIt()
        self._found: dict[str, Any] = {}
        text = markup.outside_code(text, self._tidied)
        self.lines: list[str] = text.split("\n")
        self.headings: list[_Heading] = []
        tokens = MarkdownIt().disable("inline").parse(text, self._found)
        under_question = False
        for token, inner in pairwise(tokens):
            if token.type == "heading_open" and token.map and not token.level:
                title = self._title(inner.content)
                under_question = bool(_ASKS.search(title) or _LABELLED.match(title))
                self.headings.append(_Heading(int(token.tag[1]), title, under_question, *token.map))
            elif token.type == "paragraph_open" and token.map:
                self.headings += self._bold_headings(range(*token.map), under_question)
        # For each heading, the texts of those that it is under, and the line that it reaches to.
        self.sections: dict[_Heading, list[str]] = {}
        self.stops = dict.fromkeys(self.headings, len(self.lines))
        opened: list[_Heading] = []
        for heading in self.headings:
            while opened and opened[-1].level >= heading.level:
                self.stops[opened.pop()] = heading.start
            self.sections[heading] = [each.text for each in opened]
            opened.append(heading)
        self._links = {}
        for label, link in self._found.get("references", {}).items():
            start, end = link["map"]
            self._links[label] = "\n".join(self.lines[start:end])
            self.lines[start:end] = [""] * (end - start)

    def _tidied(self, text: str) -> str:
        def summary(found: re.Match[str]) -> str:
            words = " ".join(re.sub(r"</?\w[^<>]*>|\*\*|^\s*#+", "", found[1]).split())
            return f"\n{_OPEN}**{words}**\n\n"

        text = re.sub(r"(?m)^(#+)\xa0", r"\1 ", text)
        text = _UNSEEN.sub(lambda found: "\n" * found[0].count("\n"), text)
        text, tags = _LAYOUT.subn("", text)
        if tags:
            self._note(f"template tags are left out, with any text that they would add: {tags}")
        text = re.sub(r"(?i)</details>", f"\n\n{_CLOSE}\n", _SUMMARY.sub(summary, text))
        return re.sub(rf"(?m)^[ \t]*({_OPEN})", r"\n\1", text)

    def _bold_headings(self, paragraph: range, under_question: bool) -> Iterator[_Heading]:
        for at in paragraph:
            line = self.lines[at]
            opens, bold = line.startswith(_OPEN), _BOLD.fullmatch(line.removeprefix(_OPEN))
            if labelled := _LABELLED.match(line):
                # The answer may follow on the same line.
                line, *rest = re.split(r"<br ?/?>|(?<=[?*]) +(?=\**A:)", line, maxsplit=1)
                title = self._title(re.sub(r"\*\*|__", "", line[labelled.end() :]).rstrip("\\"))
                self.lines[at] = _ANSWER.join([line, *rest])
                yield _Heading(_BELOW_HEADINGS, title, True, at, at + 1)
            elif bold:
                title = self._title(bold[2])
                asks = bool(_ASKS.search(title))
                if opens or (asks and at == paragraph.start and not under_question):
                    yield _Heading(_BELOW_HEADINGS, title, asks, at, at + 1)

    def _title(self, source: str) -> str:
        words = self._parser.parseInline(source, self._found)[0].children or []
        return "".join(
            " " if "break" in word.type else word.content
            for word in words
            if word.type != "html_inline"
            or not re.match(r"</?(a|b|i|em|strong|code|span|br)\b|<!", word.content)
        ).strip()

    def body(self, start: int, end: int) -> str:
        """These lines as an answer, with the definitions of the links that they use."""
        above = self.lines[start - 1] if start else ""
        text = "\n".join([above.partition(_ANSWER)[2], *self.lines[start:end]])
        if above.startswith(_OPEN):
            text = text.partition(_CLOSE)[0]
        text = textwrap.dedent(re.sub(f"[{_OPEN}{_CLOSE}]", "", text).replace(_ANSWER, "\n"))
        # A rule parts an answer from the next question.
        text = re.sub(r"(^|\n) {0,3}[-*_]{3,}$", "", text.strip()).rstrip()
        text = markup.outside_code(text, lambda prose: re.sub(r"\n\s*\n", "\n\n", prose))
        used = dict.fromkeys(label.upper() for label in re.findall(r"\[([^\[\]]+)\]", text))
        defined = "\n".join(self._links[label] for label in used if label in self._links)
        return f"{text}\n\n{defined}".strip()
