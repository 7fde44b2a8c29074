"""Every provider's real class, through both adapters, against the stand-ins."""

import base64
import itertools
import json
import re
from contextlib import suppress
from typing import get_args

import pytest

from krites_langchain import KritesCache
from tests.llamaindex.fakes import LOCK, RIVER
from tests.loopback import BROKEN, error, reply, thinking, tool_use
from tests.providers.apps import APPS, stock
from tests.providers.clients import KEY, ollama_completion
from tests.providers.standins import SIGNATURE, StandIn
from tests.providers.table import PROVIDERS, ROWS, TRANSPORT, GeminiConfig


def case(app, provider, *more, name=None):
    # LlamaIndex's Anthropic class fails on the newer SDK.
    old_sdk = (app, provider) == ("llamaindex", "anthropic")
    marks = [pytest.mark.old_sdk if old_sdk else pytest.mark.providers]
    id = "-".join(filter(None, [app, provider, name]))
    return pytest.param((app, provider), *more, marks=marks, id=id)


def each(providers=PROVIDERS, apps=tuple(APPS)):
    cases = [case(app, provider) for provider in providers for app in apps]
    return pytest.mark.parametrize("app", cases, indirect=True)


@pytest.fixture
def krites(make):
    return make(curated=[LOCK], judge=None)


@pytest.fixture
def app(request, krites):
    name, provider = request.param
    return APPS[name](krites, provider)


@pytest.fixture
def api():
    numbers = itertools.count(1)
    with StandIn(default=lambda _: f'"Answer {next(numbers)}"') as api:
        yield api


def build(app, api, settings):
    if isinstance(config := settings.get("generation_config"), GeminiConfig):
        from google.genai.types import GenerateContentConfig

        settings = settings | {"generation_config": GenerateContentConfig(**config)}
    return app.build(api.url, **settings)


@pytest.mark.parametrize(
    ("app", "row"),
    [
        case(name, row.provider, row, name=row.name)
        for row in ROWS
        for name, app in APPS.items()
        if row.change(app.framework)
    ],
    indirect=["app"],
)
def test_changed_setting_misses_and_a_changed_task_gets_no_curated_answer(app, api, row):
    change = row.change(app.framework)
    plain, changed = app.build(api.url), build(app, api, change.settings)
    assert app.ask(plain, RIVER) == app.ask(plain, RIVER) == '"Answer 1"'
    assert app.ask(changed, RIVER, **change.options) == '"Answer 2"'
    if row.curated:
        assert (api.paths[0], api.requests[0]) != (api.paths[1], api.requests[1])
        assert app.ask(changed, RIVER, **change.options) == '"Answer 2"'
    assert (app.ask(changed, LOCK.question, **change.options) == LOCK.answer) is row.curated


@each(apps=["cache", "llamaindex"])
def test_every_number_that_reaches_the_provider_is_a_miss_when_assigned(app, api):
    """The fields come from the class, so a setting that the table lacks is still tried."""
    model = app.build(api.url)
    inner = getattr(model, "wrapped", model)
    app.ask(model, RIVER)
    changed = []
    for name, field in type(inner).model_fields.items():
        kinds = {field.annotation, *get_args(field.annotation)}
        if not kinds & {int, float}:
            continue
        before = getattr(inner, name)
        setattr(inner, name, 0.37 if float in kinds else 1_037)
        # Some values are refused, by the class or by its SDK.
        with suppress(Exception):
            app.ask(model, f"Probe {name}")
            if json.dumps(api.requests[-1]).replace(f"Probe {name}", RIVER) != json.dumps(
                api.requests[0]
            ):
                changed.append((name, app.ask(model, RIVER)))
        setattr(inner, name, before)
    assert [name for name, answer in changed if answer == '"Answer 1"'] == []
    # LlamaIndex's Gemini class reads its numbers only when it is built.
    assert changed or (app.framework, app.provider) == ("llamaindex", "gemini")


@each()
async def test_equal_models_share_answers_whatever_their_keys_and_the_way_of_asking(app, api):
    first, second = app.build(api.url), app.build(api.url, **TRANSPORT[app.provider])
    assert await app.aask(first, RIVER) == '"Answer 1"'
    assert app.ask(first, RIVER) == await app.aask(second, RIVER) == '"Answer 1"'
    assert app.stream(second, RIVER) == '"Answer 1"'
    assert app.stream(second, LOCK.question) == LOCK.answer
    assert not app.krites.stats().faults


@each()
def test_two_servers_share_nothing(app, api):
    with StandIn(default="From elsewhere.") as other:
        assert app.ask(app.build(api.url), RIVER) == '"Answer 1"'
        assert app.ask(app.build(other.url), RIVER) == "From elsewhere."


@each()
@pytest.mark.parametrize("way", ["ask", "stream"])
def test_only_a_whole_answer_is_stored(app, api, way):
    model, ask = app.build(api.url), getattr(app, way)
    # Ollama has no word for a refusal.
    reasons = "max_tokens", "max_tokens" if app.provider == "ollama" else "refusal"
    api.script(*(reply("The Ni", stop_reason=r, output_tokens=512) for r in reasons), error(400))
    for _ in range(3):
        # Some classes raise for a reply that was cut off.
        with suppress(Exception):
            ask(model, RIVER)
    assert [ask(model, RIVER) for _ in range(2)] == ['"Answer 1"'] * 2


@each()
def test_stream_that_ends_with_no_reason_is_not_stored(app, api):
    model = app.build(api.url)
    api.script(reply("The Nile is", stop_reason=BROKEN))
    with suppress(Exception):
        app.stream(model, RIVER)
    assert len(api.requests) == 1
    assert app.stream(model, RIVER) == '"Answer 1"'


@each()
@pytest.mark.parametrize("way", ["ask", "stream"])
def test_reply_with_thoughts_is_cached_and_all_its_tokens_are_counted(app, api, way):
    usage = {"stream_usage": True} if app.framework == "langchain" else {}
    model = app.build(api.url, **usage if app.provider == "openai" else {})
    api.script(reply(thinking("Hm."), "The Nile."))
    assert [getattr(app, way)(model, RIVER) for _ in range(2)] == ["The Nile."] * 2
    [saved] = app.krites.stats().tokens["saved"].values()
    assert (saved.input_tokens, saved.output_tokens) == (50, 20)


@each(apps=["cache", "llamaindex"])
def test_replayed_tool_call_goes_back_to_the_provider_as_the_first_did(app, api):
    model = app.build(api.url)
    api.script(reply(thinking("Hm."), tool_use("stock", {"sku": "K7"})), "Four.", "None.")
    first, replayed = (app.use_tool(model, "Is K7 in stock?", result) for result in "40")
    assert len(api.requests) == 3
    app.use_tool(model, "Is K7 in stock?", "4")
    assert len(api.requests) == 3

    def sent(request, call_id, result):
        # A Responses item keeps its own id, which pairs it with its reasoning.
        text = re.sub(r"fc_\w+", "ITEM", json.dumps(request)).replace(call_id, "ID")
        return text.replace(f'"{result}"', "RESULT").replace(f": {result}}}", ": RESULT}")

    assert sent(api.requests[1], first, 4) == sent(api.requests[2], replayed, 0)
    # Ollama's calls have no id, so LlamaIndex uses the tool's name.
    assert first != replayed or first == "stock"
    if app.provider == "gemini":
        assert base64.urlsafe_b64encode(SIGNATURE).decode() in json.dumps(api.requests[2])


@each(["responses"])
def test_models_that_keep_their_history_on_the_server_share_nothing(app, api):
    tracking = {"track_previous_responses": True}
    if app.framework == "langchain":
        answers = [
            app.ask(app.build(api.url), "What is my name?", previous_response_id=f"resp_{name}")
            for name in ("Ann", "Bob")
        ]
    else:
        answers = []
        for name in ("Ann", "Ann", "Bob"):
            model = app.build(api.url, **tracking)
            answers += [app.ask(model, f"I am {name}."), app.ask(model, "What is my name?")]
    assert len(set(answers)) == len(answers)


def test_ollamas_completion_models_share_nothing(krites, api):
    def ask(question, **settings):
        return ollama_completion(api.url, cache=KritesCache(krites), **settings).invoke(question)

    changes = [{}, {"model": "large"}, {"seed": 7}, {"num_predict": 5}]
    assert len({ask(RIVER, **change) for change in changes}) == len(changes)
    assert ask(LOCK.question, format="json") != LOCK.answer


@each()
def test_no_key_is_stored_or_logged(app, api, tmp_path, caplog):
    caplog.set_level("DEBUG", "krites")
    app.ask(app.build(api.url), RIVER)
    stored = b"".join(p.read_bytes() for p in (tmp_path / "store").rglob("*") if p.is_file())
    assert b"Answer 1" in stored
    assert KEY.encode() not in stored + caplog.text.encode()


@each(apps=["cache"])
@pytest.mark.parametrize("way", ["invoke", "stream"])
def test_judge_that_sees_the_tools_beats_the_model(app, api, make, embedder, judge, tmp_path, way):
    def slowly(_):
        judge.resume()
        krites.drain(20)
        return "Mine."

    krites = app.krites = make(tmp_path / "judged", curated=[LOCK])
    model = app.build(api.url).bind_tools([stock])
    question = embedder.place("Can I freeze this card?", near=LOCK.question, cosine=0.8)
    judge.hold()
    api.script(slowly)
    replies = list(model.stream(question)) if way == "stream" else [model.invoke(question)]
    assert "".join(each.text for each in replies) == LOCK.answer
    assert judge.cases[0].tools == (("stock", "How many are left."),)
