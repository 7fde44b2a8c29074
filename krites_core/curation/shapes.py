"""Other tools' files, each mapped onto the records that a plain FAQ has.

A shape is given a parsed JSON or YAML value, and yields nothing if the value is not of its kind.
"""

import html
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from krites_core.curation import names
from krites_core.curation.files.records import Placed
from krites_core.curation.files.table import FileFault, is_blank, listing
from krites_core.curation.logs import first_exchange, is_conversation

Load = Callable[[Path], Any]

_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\}\])")
_SLOT = re.compile(r"\{\w+\}")
_HTML = re.compile(r"</(p|a|b|i|em|strong|li|div|span|h[1-6])>|<(br ?/?|p)>", re.IGNORECASE)


def as_records(value: Any, file: Path, load: Load) -> list[Placed]:
    """The records in `value` if it has a known shape. `load` parses a file that belongs with it."""
    if _is_flat(value):  # As most lines of a JSON Lines file are.
        return []
    if found := list(_faq_page(value)):
        return found
    if not isinstance(value, dict):
        return list(_intents(value))
    return (
        list(_intents(value.get("intents")))
        or list(_chatterbot(value.get("conversations")))
        or list(_rasa(value, file, load))
    )


def _is_flat(value: Any) -> bool:
    is_record = isinstance(value, dict) and "@type" not in value
    return is_record and not any(isinstance(field, list | dict) for field in value.values())


def _record(questions: Any, answers: Any, *remarks: str, **more: Any) -> dict[str, Any]:
    answers = [each for each in _listed(answers) if not is_blank(each)]
    if len(answers) > 1:
        remarks += (f"has {len(answers)} responses: the first is kept",)
    fields = {"question": _listed(questions), "answer": answers[0] if answers else None}
    return more | fields | {names.REMARK: [*filter(None, remarks)]}


def _skipped(why: str) -> dict[str, Any]:
    return {"question": None, "answer": None, names.SKIP: why}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]


def _maps(value: Any) -> list[dict[str, Any]]:
    return [each for each in _listed(value) if isinstance(each, dict)]


def _faq_page(value: Any) -> Iterator[Placed]:
    """schema.org: each `Question`, under `mainEntity`, `@graph` or neither."""

    def questions(nodes: Any) -> Iterator[dict[str, Any]]:
        for node in _maps(nodes):
            answered = "name" in node and _maps(node.get("acceptedAnswer"))
            if "Question" in _listed(node.get("@type")) or (answered and "question" not in node):
                yield node
            else:
                yield from questions(_maps(node.get("@graph")) + _maps(node.get("mainEntity")))

    for number, node in enumerate(questions(value), 1):
        answers = [_from_html(each.get("text")) for each in _maps(node.get("acceptedAnswer"))]
        question = _from_html(node.get("name") or node.get("text"), keep=[])
        yield f"question {number}", _record(question, answers)


def _from_html(text: Any, keep: list[str] | None = None) -> Any:
    """Markdown for text that may hold HTML. `keep` limits it to some tags."""
    if not isinstance(text, str):
        return text
    if not _HTML.search(text):
        # Only whole entities: "?a=1&copy=2" is an address.
        return re.sub(r"&#?\w+;", lambda found: html.unescape(found[0]), text)
    from markdownify import markdownify

    return markdownify(
        text,
        convert=keep,
        heading_style="atx",
        bullets="-",
        escape_asterisks=False,
        escape_underscores=False,
    ).strip()


def _intents(intents: Any) -> Iterator[Placed]:
    """Chatbot intents: a tag, patterns and responses."""
    if not any({"patterns", "responses"} <= each.keys() for each in _maps(intents)):
        return
    for number, intent in enumerate(_maps(intents), 1):
        rest = dict(intent)
        tag = rest.pop("tag", None) or rest.pop("id", None)
        place = f"intent {listing([tag]) if isinstance(tag, str) else number}"
        if any(_listed(rest.pop("context_filter", None))):
            yield place, _skipped("only follows another intent")
        else:
            record = _record(rest.pop("patterns", None), rest.pop("responses", None), id=tag)
            yield place, rest | record


def _chatterbot(conversations: Any) -> Iterator[Placed]:
    """ChatterBot: lists of statements, each a reply to the one before it."""
    if any(isinstance(each, list) for each in _listed(conversations)):
        for number, said in enumerate(map(_listed, conversations), 1):
            if is_conversation(said) and "text" not in said[0]:
                said = list(first_exchange(said, None))
            said = [each.get("text") if isinstance(each, dict) else each for each in said]
            remark = "goes on: only its first exchange is read" if len(said) > 2 else ""
            yield f"conversation {number}", _record(said[:1], said[1:2], remark)


def _rasa(document: dict[str, Any], file: Path, load: Load) -> Iterator[Placed]:
    """Rasa: an intent's examples, and the response that a rule or the intent's name gives it."""
    responses = document.get("responses")
    is_domain = isinstance(responses, dict) and any(key.startswith("utter_") for key in responses)
    if not (is_domain or any("intent" in each for each in _maps(document.get("nlu")))):
        return
    parts = [document, *_maps([load(path) for path in _rasa_files(file, "nlu" not in document)])]
    known = {
        name: each
        for part in parts[::-1]
        for found in _maps(part.get("responses"))
        for name, each in found.items()
    }
    actions: dict[str, list[str]] = {}
    for rule in (rule for part in parts for rule in _maps(part.get("rules"))):
        first, *rest = _maps(rule.get("steps")) or [{}]
        if first.keys() == {"intent"} and not rule.get("condition"):
            actions[str(first["intent"])] = [str(step.get("action")) for step in rest]
    examples: dict[str, list[Any]] = {}
    for item in (item for part in parts for item in _maps(part.get("nlu")) if "intent" in item):
        examples.setdefault(str(item["intent"]), []).extend(_rasa_examples(item.get("examples")))
    if not examples or not known:
        raise FileFault(
            f"it is a Rasa file with no {'responses' if examples else 'examples'}; keep domain.yml"
            " and nlu.yml (or data/nlu.yml) in one folder, or join them into one file"
        )
    for intent, questions in examples.items():
        action, *more = actions.get(intent) or [f"utter_{intent}"]
        yield (
            f"intent {listing([intent])}",
            _rasa_record(intent, questions, known.get(action), more),
        )


def _rasa_files(file: Path, needs_examples: bool) -> list[Path]:
    """The rest of the project that a file is in, as `rasa init` lays it out or in one folder."""
    file = file.resolve()
    root = file.parent.parent if file.parent.name == "data" else file.parent
    stems = ["domain", "rules", "responses", *(["nlu"] if needs_examples else [])]
    paths = (
        folder / f"{stem}{suffix}"
        for folder in (root, root / "data")
        for stem in stems
        for suffix in (".yml", ".yaml")
    )
    return [path for path in paths if path != file and path.is_file()]


def _rasa_examples(examples: Any) -> list[Any]:
    if isinstance(examples, str):
        lines = map(str.strip, examples.split("\n"))
        examples = [line[1:] for line in lines if line.startswith("-")]
    texts = (each.get("text") if isinstance(each, dict) else each for each in _listed(examples))
    return [_ENTITY.sub(r"\1", text).strip() if isinstance(text, str) else text for text in texts]


def _rasa_record(intent: str, questions: list[Any], variations: Any, more: list[str]) -> Any:
    if not variations:
        return _skipped("has no response")
    if more:
        return _skipped("is answered in several steps")
    fixed = [
        each
        for each in _maps(variations)
        if not (each.get("condition") or each.get("channel") or _SLOT.search(str(each.get("text"))))
    ]
    if not fixed or any(each.get("condition") for each in _maps(variations)):
        return _skipped("has a response that depends on a slot or a channel")
    extras = listing(key for key in fixed[0] if key not in ("text", "id", "metadata"))
    remark = extras and f"has {extras} in its response: only the text is kept"
    return _record(questions, [each.get("text") for each in fixed], remark, id=intent)
