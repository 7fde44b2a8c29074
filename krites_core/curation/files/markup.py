"""The text of an answer: HTML as Markdown, its links, and the placeholders left in it."""

import html
import re
from collections.abc import Callable
from typing import Any
from urllib.parse import urljoin

from krites_core.curation.files.restrictions import STAFF_ONLY, is_unserved

_TAG = re.compile(
    r"</(p|a|b|i|em|strong|li|div|span|td|pre|code|h[1-6])>|<(br ?/?|p|img [^<>]*)>", re.IGNORECASE
)
_BLOCK = re.compile(r"\s*<(p|div|[ou]l|h[1-6]|table|pre|section|article|body|html|!--)\b", re.I)
_ELEMENT = re.compile(
    r"(?<!\\)<(p|[ou]l|table|blockquote|pre|script|style|h[1-6])\b(?s:.{0,20000}?)</\1>"
    r"(?:\s*</?li>(?s:.{0,2000}?)</[ou]l>)*",
    re.IGNORECASE,
)
_INLINE = re.compile(
    r"(?<!\\)<(a|b|i|em|strong|code|kbd|span|u|s|del)(?:\s[^<>]*)?>[^\n]{0,2000}?</\1>"
    r"|(?<!\\)<img\s[^<>]*>",
    re.I,
)
_CODE = re.compile(
    r"^[ \t>]*(`{3,}|~{3,})[^`\n]*\n(?s:.*?)(?:^[ \t>]*\1|\Z)|(?<!`)(`{1,3})[^`\n]+\2", re.MULTILINE
)
_MASK = re.compile(r"\0(\d+)\0")
_LINK = re.compile(r"(\]\(<?|^ {0,3}\[[^\]^\n]{1,200}\]: +<?)([^\s()<>]+)", re.MULTILINE)
_ABSOLUTE = re.compile(r"[a-z][a-z0-9+.-]*:|\0", re.IGNORECASE)
_PLACEHOLDER = re.compile(
    r"\{\{[^{}\"\n]{1,80}\}\}|\{\{[<%].{1,200}?[>%]\}\}|\{%.{1,200}?%\}"
    r"|\$?\{[^\W\d][\w.-]{0,60}(?: [\w-]{1,30}){0,2}\}|(?<!\S)\{\d\}|\*\|\w{1,40}\|\*"
    r"|\$session\.params|(?i:\[(?:insert [^\[\]\n]{1,40}|todo|tbd"
    r"|(?:agent|company|customer|first)[ _]name)\](?![(\[]))"
)
# HTML lets items, cells and rows go unclosed, and Python's parser then nests them.
_UNCLOSED = [
    re.compile(rf"<({tag})\b(?:(?!</?(?:{stops})\b).)*+(?=<(?:{after})\b)", re.I | re.DOTALL)
    for tag, stops, after in (
        ("li", "li|[ou]l", "li"),
        ("t[dh]", "t[dhr]|table", "t[dhr]"),
        ("tr", "tr|table", "tr"),
    )
]
_UNSEEN = "script, style, template, noscript, svg, head"


def outside_code(text: str, change: Callable[[str], str]) -> str:
    """Apply `change` to Markdown, except for its code. `change` sees code as a number in NULs."""
    kept: list[str] = []

    def mask(found: re.Match[str]) -> str:
        kept.append(found[0])
        return f"\0{len(kept) - 1}\0"

    if "\0" in text:
        return change(text)
    return _MASK.sub(lambda found: kept[int(found[1])], change(_CODE.sub(mask, text)))


def parse_html(text: str) -> Any:
    """The elements that a reader of the page could see."""
    from bs4 import BeautifulSoup

    for unclosed in _UNCLOSED:
        text = unclosed.sub(r"\g<0></\1>", text)
    text = re.sub(r"(?i)<(p|dt|dd)\b", r"</\1>\g<0>", text)
    page = BeautifulSoup(f"<div>{text}</div>", "html.parser")
    # An accordion hides each answer until its question is pressed.
    panels = {each["aria-controls"] for each in page.select("[aria-controls]")}
    pressed = ":is([aria-expanded], :is(h2, h3, h4, h5):has(button)) + *"
    hidden = f':is([hidden], [style*="display:none"], [style*="display: none"]):not({pressed})'
    for element in page.select(hidden):
        names = str(element.get("class"))
        if element.get("id") not in panels and not re.search("answer|panel|collapse", names):
            element.extract()
    for element in page.find_all(_is_for_staff):
        element.extract()
    for element in page.select(_UNSEEN):
        element.extract()
    for element in page.select("iframe[src], video[src]"):
        link = page.new_tag("a", href=str(element["src"]))
        link.string = str(element.get("title") or "Video")
        element.replace_with(link)
    return page


def _is_for_staff(element: Any) -> bool:
    """Whether an element is marked for staff. An export lacks the style sheet that hides it."""
    marks = (str(element.get(f"data-{name}")) for name in ("visibility", "audience", "access"))
    names = " ".join(element.get_attribute_list("class", ""))
    is_block = element.name in ("div", "section", "p") and "internal" in names.split()
    return is_block or bool(re.search(STAFF_ONLY, names)) or any(map(is_unserved, marks))


def as_markdown(page: Any) -> str:
    """Parsed HTML as Markdown, with each paragraph on one line."""
    from bs4.element import NavigableString
    from markdownify import MarkdownConverter

    for text in page.find_all(string=True):
        if type(text) is NavigableString and not text.find_parent("pre"):
            words = re.sub(r"[ \t\r\n\xa0]+", " ", text)
            # What the page showed as text must not become a tag in a chat.
            in_code = text.find_parent(["code", "kbd"])
            text.replace_with(words if in_code else re.sub(r"<(?=[A-Za-z/!])", r"\\<", words))
    for block in page.select("div, section, figure, dd"):
        block.name = "p"
    converter = MarkdownConverter(
        heading_style="atx",
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
        table_infer_header=True,
    )
    text = outside_code(converter.convert_soup(page), lambda t: re.sub(r"\n\s*\n", "\n\n", t))
    return text.strip()


def from_html(text: str) -> str:
    """Markdown for text that is HTML, or that is Markdown with some HTML in it."""
    is_html = _BLOCK.match(text) and text.rstrip().endswith(">") and "\n```" not in text
    if is_html or "</div>" in _CODE.sub("", text):
        return as_markdown(parse_html(text))
    return outside_code(text, _without_html)


def _converted(found: re.Match[str]) -> str:
    # A parser drops the NULs that stand for code.
    return as_markdown(parse_html(found[0].replace("\0", "\uf8ff"))).replace("\uf8ff", "\0")


def _without_html(text: str) -> str:
    if _TAG.search(text):
        text = _ELEMENT.sub(lambda found: f"\n\n{_converted(found)}\n\n", text)
        text = _INLINE.sub(_converted, text)
        # A table's row has to stay on one line.
        text = re.sub(r"(?im)^( *\|.*)|<br ?/?>\n?", lambda found: found[1] or "  \n", text)
        text = re.sub(r"\n\s*\n", "\n\n", text).strip()
    # Only whole entities, since "?a=1&copy=2" is an address. "&lt;" must not become a tag.
    return re.sub(r"&(?!lt;)#?\w+;", lambda found: html.unescape(found[0]), text)


def plain_text(text: str) -> str:
    """Text without its HTML, with a blank line between paragraphs."""
    if not _TAG.search(text):
        return re.sub(r"&#?\w+;", lambda found: html.unescape(found[0]), text)
    page = parse_html(text)
    for element in page.select("br, p, li, div"):
        element.insert_after("\n\n" if element.name == "p" else "\n")
    return re.sub(r"\n\s*\n", "\n\n", page.get_text()).strip()


def resolve_links(text: str, base: str | None) -> tuple[str, list[str]]:
    """The text with its relative links and images joined to `base`, and what they were."""
    relative: list[str] = []

    def join(found: re.Match[str]) -> str:
        if _ABSOLUTE.match(found[2]):
            return found[0]
        relative.append(found[2])
        try:
            return found[1] + urljoin(base or "", found[2])
        except ValueError:
            return found[0]

    if "](" not in text and "]: " not in text:
        return text, relative
    return outside_code(text, lambda prose: _LINK.sub(join, prose)), relative


def placeholder(text: str) -> str | None:
    """The first slot such as {name} or {{name}} that is not in code."""
    if not _PLACEHOLDER.search(text):
        return None
    prose = re.sub(r"(?m)^(?: {4}|\t)(?![ \t]*(?:[-*+]|\d+\.) ).*", "", _CODE.sub("", text))
    # Braces after a backslash, a command or a caret are TeX.
    prose = re.sub(r"(?:\\[a-zA-Z]{0,20}|\^)(?:\{[^{}\n]{0,80}\})+", "", prose)
    found = _PLACEHOLDER.search(prose)
    return found[0] if found else None
