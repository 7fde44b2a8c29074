import json
import traceback
from types import SimpleNamespace

import anthropic
import pytest
from langchain_core.globals import set_llm_cache
from langchain_core.language_models import FakeListChatModel, FakeListLLM
from langchain_core.runnables import RunnableLambda
from llama_index.core.llms import CompletionResponse, MockLLM

from krites_core import (
    AbstentionError,
    Case,
    ClaudeJudge,
    ConfigError,
    Curated,
    JudgeError,
    Verdict,
)
from krites_core.judging.check import run_trials
from krites_core.judging.judges import ModelJudge, as_judge
from krites_core.judging.judges.failures import FutileError, RefusalError
from krites_core.judging.judges.prompt import RUBRIC
from krites_core.judging.trials import KnownCase
from krites_langchain import KritesCache, KritesRunnable
from krites_llamaindex import KritesLLM
from tests.loopback import HeldAt, Raw, error, reply, tool_use
from tests.providers.clients import KEY, LANGCHAIN, LLAMAINDEX
from tests.providers.standins import StandIn

LOCK = Curated("How do I lock my card?", "Switch on Lock.", "lock")
CLOSE = Curated("How do I close my account?", "Choose Close.", "close")
CASE = Case("Can I shut my {account}?", [LOCK, CLOSE])
YES = {"match": 2, "stands_alone": True, "reason": "same intent"}
APPROVED = Verdict("close", "same intent", stands_alone=True)


def _each(*names):
    for framework, builders in {"langchain": LANGCHAIN, "llamaindex": LLAMAINDEX}.items():
        for name in names:
            marks = [pytest.mark.providers]
            if name == "anthropic":
                marks = [pytest.mark.old_sdk] if framework == "llamaindex" else []
            yield pytest.param(builders[name], id=f"{framework}-{name}", marks=marks)


every_model = pytest.mark.parametrize("build", list(_each(*LANGCHAIN)))
with_openai = pytest.mark.parametrize("build", list(_each("openai")))


@pytest.fixture
def api():
    with StandIn() as api:
        yield api


def saying(fields, **how):
    """Replies as a provider does: by a tool call if it was given a tool, or else in text."""

    def step(body):
        has_tool = body.get("tools") or body.get("toolConfig")
        return reply(tool_use("reply", fields) if has_tool else json.dumps(fields), **how)

    return step


def failure(judge):
    with pytest.raises(JudgeError) as caught:
        judge.judge(CASE)
    return caught.value


@every_model
def test_one_structured_call_gives_a_verdict_and_its_cost(api, build):
    api.script(saying(YES, input_tokens=612, output_tokens=31), saying(YES | {"match": None}))
    judge = as_judge(build(api.url))
    verdict = judge.judge(CASE)
    assert verdict == APPROVED
    assert (verdict.usage.model, verdict.usage.input_tokens) == (judge.id, 612)
    assert verdict.usage.output_tokens == 31
    [sent] = map(json.dumps, api.requests)
    assert json.dumps(RUBRIC)[1:-1] in sent
    assert CASE.question in sent
    assert '"stands_alone": {' in sent, "no schema was sent"
    assert judge.judge(CASE) == Verdict(None, "same intent")


@every_model
def test_a_streamed_verdict_comes_before_its_reason_and_keeps_its_cost(api, build):
    step, early = saying(YES, input_tokens=612, output_tokens=31), []
    # The others reply by a tool call, which the stand-in sends in one piece.
    in_text = build in [
        LANGCHAIN[name] for name in ("openai", "responses", "anthropic", "ollama", "gemini")
    ] + [LLAMAINDEX["anthropic"], LLAMAINDEX["ollama"]]
    api.script(held := HeldAt("intent", step) if in_text else step)

    def take(verdict):
        early.append(verdict)
        if in_text:
            held.release()

    verdict = as_judge(build(api.url)).judge(CASE, early=take)
    assert (early, verdict) == ([Verdict("close", "", stands_alone=True)], APPROVED)
    assert (verdict.usage.input_tokens, verdict.usage.output_tokens) == (612, 31)
    assert api.requests[0].get("stream") or "stream" in api.paths[0]


@pytest.mark.parametrize("build", list(_each("anthropic")))
@pytest.mark.parametrize(
    ("model", "thinking"),
    [
        ("claude-haiku-5-5", {"type": "disabled"}),
        ("claude-sonnet-4-5", None),
        ("claude-sonnet-5-5", {"type": "adaptive"}),
    ],
)
def test_claude_is_held_to_the_schema_without_a_tool_and_thinks_least(api, build, model, thinking):
    field = "thinking" if build is LANGCHAIN["anthropic"] else "thinking_dict"
    llm = build(api.url, model=model, **{field: {"type": "adaptive"}})
    api.script(json.dumps(YES))
    assert as_judge(llm).judge(CASE) == APPROVED
    [sent] = api.requests
    assert (sent["output_config"]["format"]["type"], sent.get("tools")) == ("json_schema", None)
    assert (sent.get("thinking"), getattr(llm, field)) == (thinking, {"type": "adaptive"})


@pytest.mark.providers
def test_the_judge_neither_reads_nor_changes_the_models_history(api):
    from llama_index.core.llms import ChatMessage

    llm = LLAMAINDEX["responses"](api.url, track_previous_responses=True)
    judge = as_judge(llm)
    api.script("Hello.", saying(YES), "Bye.")
    first = llm.chat([ChatMessage(content="Hi")])
    assert judge.judge(CASE) == APPROVED
    llm.chat([ChatMessage(content="Bye")])
    assert [sent.get("previous_response_id") for sent in api.requests] == [None, None, first.raw.id]


@pytest.mark.providers
def test_a_conversation_that_is_bound_to_the_model_is_left_out(api):
    api.script(saying(YES))
    as_judge(LANGCHAIN["responses"](api.url).bind(conversation="conv_1").with_retry()).judge(CASE)
    assert "conversation" not in api.requests[0]


@pytest.mark.providers
@pytest.mark.parametrize("provider", LANGCHAIN)
def test_tools_that_are_bound_to_the_model_are_left_out(api, provider):
    def cancel_order(number: str):
        """Cancels an order."""

    api.script(saying(YES))
    model = LANGCHAIN[provider](api.url).bind_tools([cancel_order], tool_choice="any")
    assert as_judge(model).judge(CASE) == APPROVED
    assert "cancel_order" not in json.dumps(api.requests[0])


def _gemini_error(status, message, **details):
    body = {"error": {"code": status, "message": message, "details": [details]}}
    return Raw(json.dumps(body), status)


def _aws_error(status, kind, message):
    return Raw(json.dumps({"message": message}), status, {"x-amzn-errortype": kind})


@pytest.mark.parametrize("build", list(_each("gemini")))
def test_geminis_bad_key_pauses_and_its_rate_limit_says_how_long(api, build):
    judge = as_judge(build(api.url))
    api.default = _gemini_error(400, "API key not valid. Please pass a valid API key.")
    failed = failure(judge)
    assert (failed.permanent, len(api.requests)) == (True, 1)
    assert "credentials were refused" in str(failed)
    api.default = _gemini_error(429, "You exceeded your current quota.", retryDelay="7s")
    failed = failure(judge)
    assert (failed.permanent, failed.retry_after_seconds) == (False, 7)


@pytest.mark.parametrize("build", list(_each("bedrock")))
def test_bedrocks_bad_model_pauses_and_its_throttling_does_not(api, build, monkeypatch):
    monkeypatch.setenv("AWS_MAX_ATTEMPTS", "1")
    judge = as_judge(build(api.url))
    api.default = _aws_error(400, "ValidationException", "The provided model identifier is invalid")
    failed = failure(judge)
    assert (failed.permanent, len(api.requests)) == (True, 1)
    assert "model was not found" in str(failed)
    api.default = _aws_error(429, "ThrottlingException", "Too many requests")
    failed = failure(judge)
    assert (failed.permanent, "429" in str(failed)) == (False, True)
    denied = _aws_error(403, "AccessDeniedException", "no bedrock:InvokeModelWithResponseStream")
    api.script(denied, saying(YES))
    assert judge.judge(CASE, early=print) == APPROVED


@pytest.mark.parametrize("build", list(_each("ollama")))
def test_ollama_gets_a_window_that_holds_the_case_and_a_cut_case_has_no_verdict(api, build):
    long = Case("Which?", [Curated(f"Number {n}?", "word " * 800) for n in range(8)])
    judge = as_judge(
        build(api.url, **({} if build is LANGCHAIN["ollama"] else {"context_window": 4_096}))
    )
    api.script(saying(YES), saying(YES, input_tokens=8_000), saying(YES, input_tokens=4_096))
    judge.judge(CASE)
    assert judge.judge(long).match == long.candidates[1].id
    usual, wide = (sent["options"].get("num_ctx", 4_096) for sent in api.requests)
    assert (usual, wide, api.requests[0]["think"]) == (4_096, 16_384, False)
    with pytest.raises(AbstentionError, match="only part"):
        judge.judge(long, early=pytest.fail)


@every_model
def test_a_reply_that_was_cut_off_is_no_verdict_and_is_not_asked_for_unchanged(api, build):
    api.default = saying(YES, stop_reason="max_tokens")
    judge = ModelJudge(build(api.url))
    first, second = failure(judge), failure(judge)
    assert "cut off" in str(first)
    assert [isinstance(each, FutileError) for each in (first, second)] == [False, True]
    assert api.requests[0] != api.requests[1]


@every_model
def test_refused_credentials_pause_judging_and_are_not_quoted(api, build):
    api.default = error(403, f"{KEY} {CASE.question}")
    failed = failure(ModelJudge(build(api.url)))
    assert failed.permanent
    shown = "".join(traceback.format_exception(failed))
    assert "lack permission" in shown
    assert KEY not in shown
    assert CASE.question not in shown


@with_openai
@pytest.mark.parametrize(
    "fields", [{"match": "2"}, {"match": True}, {"match": 3}, {"stands_alone": 1}, {"sure": False}]
)
def test_a_loose_reply_is_not_coerced_into_a_verdict(api, build, fields):
    api.script(saying(YES | fields))
    assert failure(ModelJudge(build(api.url))).usage.input_tokens == 50


@with_openai
def test_a_refusal_is_told_apart(api, build):
    api.script(reply("No.", stop_reason="refusal"))
    assert isinstance(failure(ModelJudge(build(api.url))), RefusalError)


@with_openai
def test_a_server_that_takes_no_schema_gets_it_in_the_prompt(api, build):
    api.script(error(400), f"<think>Hm.</think>\n```json\n{json.dumps(YES)}\n```", json.dumps(YES))
    judge = ModelJudge(build(api.url))
    assert [judge.judge(CASE), judge.judge(CASE)] == [APPROVED, APPROVED]
    structured = ["tools" in sent or "response_format" in sent for sent in api.requests]
    assert structured == [True, False, False]


@with_openai
def test_an_empty_account_is_named(api, build):
    api.default = error(429, "insufficient_quota", {"retry-after": "1"})
    failed = failure(ModelJudge(build(api.url)))
    assert failed.permanent
    assert "no credit" in str(failed)


@pytest.mark.parametrize("fake", [FakeListChatModel, FakeListLLM])
def test_a_model_without_structured_output_is_parsed_as_strictly(fake):
    judge = ModelJudge(fake(responses=[json.dumps(YES), "Yes, number 2."]))
    assert judge.judge(CASE) == APPROVED
    assert "not a verdict" in str(failure(judge))


@pytest.mark.parametrize("build", [*_each("openai", "responses", "anthropic"), None])
def test_a_gateway_that_ignores_the_request_to_stream_is_asked_for_whole_replies(api, build):
    render, api.default = api.render, saying(YES)
    api.render = lambda message, body, path: render(message, body | {"stream": False}, path)
    client = anthropic.Anthropic(base_url=api.url, api_key=KEY)
    judge = as_judge(build(api.url)) if build else ClaudeJudge(client=client)
    assert [judge.judge(CASE, early=print) for _ in range(2)] == [APPROVED] * 2
    assert [bool(sent.get("stream")) for sent in api.requests] == [True, False, False]


@with_openai
def test_a_check_streams_as_the_apps_calls_do(api, build):
    api.default, trial = saying(YES), KnownCase("any", CASE, "close")
    [result] = run_trials(as_judge(build(api.url)), [trial], 1, print)
    assert (result.outcome, api.requests[0]["stream"]) == ("right", True)


def test_an_llm_that_cannot_stream_is_asked_for_its_whole_reply():
    class Whole(MockLLM):
        def complete(self, *_, **__):
            return CompletionResponse(text=json.dumps(YES))

        def stream_complete(self, *_, **__):
            raise NotImplementedError

    assert ModelJudge(Whole()).judge(CASE, early=print) == APPROVED


def test_an_llm_that_only_echoes_the_rubric_approves_nothing():
    assert "not a verdict" in str(failure(ModelJudge(MockLLM())))


@pytest.mark.providers
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: model.with_config(tags=["judge"]),
        lambda model: model.with_retry(),
        lambda model: model.with_fallbacks([model]),
    ],
)
def test_langchains_own_wrappers_are_models_too(api, wrap):
    api.script(saying(YES))
    judge = as_judge(wrap(LANGCHAIN["openai"](api.url)))
    assert (judge.id, judge.judge(CASE)) == ("gpt-4o-mini", APPROVED)


@pytest.mark.providers
def test_settings_given_to_bind_are_kept(api):
    api.script(saying(YES))
    ModelJudge(LANGCHAIN["openai"](api.url).bind(seed=7)).judge(CASE)
    assert api.requests[0]["seed"] == 7


@pytest.mark.providers
@pytest.mark.parametrize("how", ["global", "cache=", "KritesRunnable", "KritesLLM"])
def test_a_cached_model_judges_around_the_cache(api, make, how, request):
    krites = make(judge=None)
    request.addfinalizer(lambda: set_llm_cache(None))
    if how == "global":
        set_llm_cache(KritesCache(krites))
    model = LANGCHAIN["openai"](api.url, cache=KritesCache(krites) if how == "cache=" else None)
    if how == "KritesRunnable":
        model = KritesRunnable(model, krites, version=1)
    elif how == "KritesLLM":
        model = KritesLLM(LLAMAINDEX["openai"](api.url), krites)
    api.default = saying(YES)
    judge = as_judge(model)
    assert (judge.id, judge.judge(CASE), judge.judge(CASE)) == ("gpt-4o-mini", APPROVED, APPROVED)
    assert (len(api.requests), krites.stats().lookups) == (2, 0)


@pytest.mark.parametrize(
    ("given", "fix"),
    [
        ("gpt-4o-mini", "LangChain chat model"),
        (FakeListChatModel, "LangChain chat model"),
        (RunnableLambda(str), "LangChain chat model"),
        (SimpleNamespace(id="", judge=str), "give it a name"),
        (SimpleNamespace(id="person", judge=str), "kept for verdicts"),
    ],
)
def test_what_is_no_judge_is_refused(given, fix):
    with pytest.raises(ConfigError, match=fix):
        as_judge(given)
