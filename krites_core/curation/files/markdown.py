"""Markdown whose headings are questions. An answer is the Markdown under its heading."""

import itertools
import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt

from krites_core.curation.files.records import Placed
from krites_core.curation.files.table import FileFault, listing

_FRONT_MATTER = re.compile(r"\A---\n(?:.*\n)*?---\n")
_LABEL = re.compile(r"^(?:\d+(?:\.\d+)*[.)] +|\d+(?:\.\d+)+ +)?(?:Q(?:uestion)? ?\d*[:.)] +)?")
_ANCHOR = re.compile(r" ?\{:? ?#[\w-]+ ?\}$")
_ANSWER_LABEL = re.compile(r"^(\*\*|__)?A(?:nswer)?(?::(?(1)\1)|(?(1)\1):)\s+")
# What a page does not show: comments, and anchors for links.
_UNSEEN = re.compile(r"(?:<!--(?:(?!-->).)*-->|<a (?:id|name)=[^<>]*>|</a>|\s)*", re.DOTALL)


@dataclass(frozen=True, slots=True)
class _Heading:
    level: int
    text: str
    start: int
    end: int

    @property
    def asks(self) -> bool:
        return any(mark in self.text for mark in "?？؟")


def read_markdown(text: str, notes: list[str]) -> Iterator[Placed]:
    """A record for each question. `notes` is told of headings that are passed over or in doubt."""
    text = _FRONT_MATTER.sub(lambda found: "\n" * found[0].count("\n"), text)
    headings, lines, links = _parse(text)
    if len(headings) < 2 and not any(each.asks for each in headings):
        raise FileFault("it has no headings that are questions; start each one's line with ##")
    levels = Counter(each.level for each in headings if each.asks)
    levels = levels or Counter(each.level for each in headings)
    usual = max(levels, key=lambda level: (levels[level], level))
    # Higher than the usual level, a heading is a question only if it asks and holds no question.
    parts: list[_Heading] = []
    for heading in headings:
        within = parts and (parts[-1].level == usual or parts[-1].asks)
        if not within or heading.level <= max(usual, parts[-1].level):
            parts.append(heading)
    # In one heading among others, the number in "1.5 litre kettle?" is part of the question.
    titles = [each.text for each in parts if each.level == usual]
    labelled = 2 * sum(_LABEL.sub("", title) != title for title in titles) > len(titles)
    unread, unasked = [], []
    for heading, after in zip(parts, [*parts[1:], None], strict=True):
        body = _trimmed(lines[heading.end : after.start if after else None])
        section = after is not None and after.level > heading.level
        if heading.level != usual and (section or not heading.asks):
            unread += [heading.text] if body else []
            continue
        unasked += [heading.text] if body and not heading.asks else []
        used = dict.fromkeys(label.upper() for label in re.findall(r"\[([^\[\]]+)\]", body))
        defined = "\n".join(links[label] for label in used if label in links)
        answer = f"{_ANSWER_LABEL.sub('', body)}\n\n{defined}".rstrip()
        question = _LABEL.sub("", heading.text) if labelled else heading.text
        yield f"line {heading.start + 1}", {"question": question, "answer": answer}
    if unread:
        notes.append(f"the text under {listing(unread)} is not read: these are not questions")
    if unasked:
        notes.append(f"taken as questions, though they have no question mark: {listing(unasked)}")


def _parse(text: str) -> tuple[list[_Heading], list[str | None], dict[str, str]]:
    """The headings, the lines with None for those that are not text, and each link's definition."""
    found: dict[str, Any] = {}
    markdown = MarkdownIt()
    tokens = MarkdownIt().disable("inline").parse(text, found)
    source = text.split("\n")
    lines: list[str | None] = list(source)
    headings, links = [], {}
    for token, inner in zip(tokens, [*tokens[1:], None], strict=False):
        if token.level or not token.map:
            continue
        start, end = token.map
        if token.type == "heading_open" and inner:
            words = markdown.parseInline(inner.content, found)[0].children or []
            title = "".join(
                " " if "break" in word.type else word.content
                for word in words
                if word.type != "html_inline"
                or not re.match(r"</?(a|b|i|em|strong|code|span)\b|<!", word.content)
            )
            title = _ANCHOR.sub("", title.strip())
            headings.append(_Heading(int(token.tag[1]), title.strip(), start, end))
        elif token.type != "hr" and _UNSEEN.fullmatch("\n".join(source[start:end])):
            lines[start:end] = [None] * (end - start)
    for label, link in found.get("references", {}).items():
        start, end = link["map"]
        links[label], lines[start:end] = "\n".join(source[start:end]), [None] * (end - start)
    return headings, lines, links


def _trimmed(lines: list[str | None]) -> str:
    """An answer without the blank lines around it, or the rule that parts it from the next."""
    kept = [line for line in lines if line is not None]
    while kept and re.fullmatch(r"\s*|[-*_]{3,}\s*", kept[-1]):
        kept.pop()
    return "\n".join(itertools.dropwhile(lambda line: not line.strip(), kept))
