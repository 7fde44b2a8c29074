"""Other tools' files, each mapped onto the records that a plain FAQ has.

Each reader here takes a parsed JSON or YAML value, and yields nothing if another tool wrote it.
"""

import glob
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from krites_core.curation import names
from krites_core.curation.chats import first_exchange, is_conversation
from krites_core.curation.files.markup import from_html, plain_text
from krites_core.curation.files.records import Placed, at_path, in_sections, restrictions, within
from krites_core.curation.files.table import HOLD, FileFault, is_blank, listing

Load = Callable[[Path], Any]

_ENTITY = re.compile(r"\[([^\[\]]+)\](?:\([^()]*\)|\{[^{}]*\}|\[\{[^\[\]]*\}\])")
_SLOT = re.compile(r"\{\w+\}")
# Dialogflow fills in $parameter and #context.parameter.
_PARAMETER = re.compile(r"(?<![\w/])(\$[A-Za-z][\w-]*|#[A-Za-z][\w-]*\.[A-Za-z][\w-]*)")


@dataclass(frozen=True)
class _HelpCentre:
    """How one product exports its articles.

    marks: the fields that tell them from other records.
    fields: the path to each field that has a name of its own there.
    statuses: its own words for a status.
    translations: the path to an article's translations, which have the same fields.
    """

    marks: set[str]
    fields: dict[str, str] = field(default_factory=dict)
    statuses: dict[str, str] = field(default_factory=dict)
    translations: str = ""


_TRANSLATED = ("title", "body", "state", "draft", "hidden")
_HELP_CENTRES = [
    # Zendesk
    _HelpCentre({"title", "source_locale"}, translations="translations"),
    # Intercom
    _HelpCentre({"title", "translated_content"}, translations="translated_content"),
    # Freshdesk
    _HelpCentre(
        {"title", "description", "folder_id", "status"},
        {"body": "description"},
        {"1": "draft", "2": "published"},
    ),
    # Help Scout
    _HelpCentre({"name", "text", "collectionId"}, {"title": "name", "body": "text"}),
    # WordPress
    _HelpCentre(
        {"title", "content", "guid", "slug"},
        {"title": "title.rendered", "body": "content.rendered", "private": "content.protected"},
    ),
]


def as_records(value: Any, file: Path, load: Load) -> list[Placed]:
    """The records in `value` if it has a known shape. `load` parses a file that belongs with it."""
    if found := list(_articles(value)) or list(_faq_page(value)):
        return found
    if not isinstance(value, dict):
        return list(_intents(value))
    for key, read in (("intents", _intents), ("conversations", _chatterbot)):
        if found := list(read(value.get(key))):
            above = restrictions(value | {key: None}, lambda _: False, top=True)
            return [(place, within(record, above)) for place, record in found]
    return list(_dialogflow(value, file, load)) or list(_rasa(value, file, load))


def _articles(value: Any) -> Iterator[Placed]:
    """Each article and each of its translations, whose id is the article's with "@locale"."""

    def centre_of(record: dict[str, Any]) -> _HelpCentre | None:
        return next((each for each in _HELP_CENTRES if each.marks <= record.keys()), None)

    if isinstance(value, dict) and "articles" in value:
        value = value | {"end_time": None}  # Where Zendesk's incremental export stopped.
    for article in in_sections(value, lambda record: centre_of(record) is not None):
        centre = centre_of(article) or _HELP_CENTRES[0]
        own = {centre.translations, *(path.partition(".")[0] for path in centre.fields.values())}
        record = {"body": None} | {key: each for key, each in article.items() if key not in own}
        record |= {name: at_path(article, path) for name, path in centre.fields.items()}
        if status := centre.statuses.get(str(record.get("status"))):
            record["status"] = status
        listed = article.get(centre.translations)
        if not isinstance(listed, dict):
            listed = {str(each.get("locale")): each for each in _maps(listed)}
        first = at_path(article, "source_locale", "default_locale")
        versions = {at: each for at, each in listed.items() if at_path(each, "title")}
        if not versions or first:
            versions.setdefault(str(article.get("locale") or (first if versions else "")), {})
        for locale, version in versions.items():
            texts = {key: version[key] for key in _TRANSLATED if key in version}
            at = article.get("id")
            at = f"{at}@{locale}" if at and locale and locale != first else at
            more = {"locale": locale} if locale else {}
            yield f"article {listing([str(at)])}", record | texts | more | {"id": at}


def _dialogflow(intent: dict[str, Any], file: Path, load: Load) -> Iterator[Placed]:
    """A Dialogflow ES intent, whose training phrases are in a file for each language beside it."""
    if not {"name", "responses", "contexts"} <= intent.keys():
        return
    place, response = f"intent {listing([str(intent['name'])])}", at_path(intent, "responses.0")
    phrases = {
        path.stem.rpartition("_usersays_")[2]: load(path)
        for path in sorted(file.parent.glob(f"{glob.escape(file.stem)}_usersays_*.json"))
    } or {"": intent.get("userSays")}
    obstacles = {
        "is a fallback": intent.get("fallbackIntent"),
        "only follows another intent": intent["contexts"],
        "is answered by a webhook": intent.get("webhookUsed"),
        "is switched off": str(intent.get("priority")).startswith("-"),
        "asks for details first": any(
            each.get("required") for each in _maps(at_path(response, "parameters"))
        ),
    }
    if why := next((why for why, holds in obstacles.items() if holds), None):
        yield place, _skipped(why)
        return
    agent = file.parent.parent / "agent.json"
    has_agent = file.parent.name == "intents" and agent.is_file()
    first = (at_path(load(agent), "language") if has_agent else None) or next(iter(phrases))
    for language, examples in phrases.items():
        questions = [
            "".join(str(piece.get("text") or "") for piece in _maps(each.get("data"))).strip()
            for each in _maps(examples)
            if not each.get("isTemplate")
        ]
        # Each message is one bubble of the reply, and lists its alternatives.
        bubbles = [
            speech
            for each in _maps(at_path(response, "messages"))
            if not (each.get("platform") or each.get("condition"))
            and str(each.get("lang", language)).strip().lower() in (language.lower(), "")
            and (speech := [text for text in _listed(each.get("speech")) if not is_blank(text)])
        ]
        if not bubbles:
            yield place, _skipped("has no response")
            continue
        answer = "\n\n".join(str(speech[0]) for speech in bubbles)
        at = intent.get("id") or intent["name"]
        translated = language not in (str(first).strip().lower(), "")
        at = f"{at}@{language}" if translated else at
        record = _record(questions, [answer, *bubbles[0][1:]], id=at)
        record |= {"locale": language} if translated or len(phrases) > 1 else {}
        if slot := _PARAMETER.search(answer):
            record[HOLD] = f"has the placeholder {listing([slot[0]])}"
        yield place, record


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

    def limits(node: dict[str, Any]) -> dict[str, Any]:
        """The vocabulary's own, which a page or an answer can have too."""
        readers = at_path(node, "audience.audienceType", "audience.name", "audience")
        found = {"expires": node.get("expires"), "audienceType": readers}
        return {key: each for key, each in found.items() if each}

    def questions(nodes: Any, above: dict[str, Any]) -> Iterator[dict[str, Any]]:
        for node in _maps(nodes):
            answered = "name" in node and _maps(node.get("acceptedAnswer"))
            if "Question" in _listed(node.get("@type")) or (answered and "question" not in node):
                yield above | node
            else:
                inner = _maps(node.get("@graph")) + _maps(node.get("mainEntity"))
                yield from questions(inner, above | limits(node))

    for number, node in enumerate(questions(value, {}), 1):
        accepted = _maps(node.get("acceptedAnswer"))
        texts = [each.get("text") for each in accepted]
        answers = [from_html(text) if isinstance(text, str) else text for text in texts]
        asked = node.get("name") or node.get("text")
        question = plain_text(asked) if isinstance(asked, str) else asked
        read = ("name", "text", "acceptedAnswer", "suggestedAnswer")
        rest = {key: each for key, each in node.items() if key not in read and key[:1] != "@"}
        rest |= limits(accepted[0]) if accepted else {}
        yield f"question {number}", rest | _record(question, answers)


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
    data = next((each for each in file.parents[:2] if each.name == "data"), None)
    root = data.parent if data else file.parent
    stems = ["domain", "rules", "responses", *(["nlu"] if needs_examples else [])]
    paths = (
        path
        for folder in (root, root / "data")
        for stem in stems
        for pattern in (f"{stem}.y*ml", f"{stem}/*.y*ml")
        for path in sorted(folder.glob(pattern))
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
    plain = [
        each for each in _maps(variations) if not (each.get("condition") or each.get("channel"))
    ]
    fixed = [each for each in plain if not _SLOT.search(str(each.get("text")))]
    if not fixed or any(each.get("condition") for each in _maps(variations)):
        return _skipped("has a response that depends on a slot or a channel")
    extras = listing(key for key in fixed[0] if key not in ("text", "id", "metadata"))
    remark = extras and f"has {extras} in its response: only the text is kept"
    return _record(questions, [each.get("text") for each in fixed], remark, id=intent)
