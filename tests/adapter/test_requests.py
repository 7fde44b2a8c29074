"""From settings, messages and finish reasons to what the cache is told."""

from enum import Enum
from types import SimpleNamespace

import pytest

from krites_core import Caller, Tool, Usage
from krites_core.adapter import (
    Message,
    finish_reasons,
    is_whole,
    read_messages,
    read_settings,
    total_usage,
    usage_in,
    used_provider,
)

ASK = Message("user", "How do I lock my card?")
EARLIER = [Message("user", "Do you sell kayaks?"), Message("assistant", "We do.")]
WELCOME = Message("assistant", "Hello! How can I help?")


def request(messages, settings=None, caller=None):
    return read_messages(messages).request("", read_settings(settings), caller or Caller(), None)


@pytest.mark.parametrize(
    ("messages", "obstacle"),
    [
        ([ASK], None),
        ([WELCOME, ASK], None),
        ([Message("user", "hi"), WELCOME, ASK], None),
        ([Message("user", "hi, I'm on the old plan"), WELCOME, ASK], "history"),
        ([*EARLIER, ASK], "history"),
        ([Message("user", "Translate my next message."), ASK], "unseen prompt"),
        ([Message("user", "Hello!"), ASK], None),
        ([Message("user", "hi"), Message("tool", ""), WELCOME, ASK], "history"),
        ([Message("user", "hi", attachments=True), WELCOME, ASK], "attachments"),
        ([ASK, Message("tool", ""), Message("tool", "4")], "step"),
        ([*EARLIER, ASK, Message("assistant", "First,")], "step"),
        ([WELCOME], "step"),
        ([], "step"),
    ],
)
def test_obstacle_of_a_conversation(messages, obstacle):
    assert request(messages).obstacle == obstacle


def test_every_system_message_is_part_of_the_system_prompt():
    messages = [Message("system", "Be brief."), *EARLIER, ASK, Message("system", "In French.")]
    asked = request(messages, {"instructions": "Be kind."})
    assert (asked.question, asked.obstacle) == (ASK.text, "history")
    assert asked.system_prompt == "Be kind.\n\nBe brief.\n\nIn French."


@pytest.mark.parametrize(
    ("settings", "obstacle"),
    [
        ({"tools": [{"name": "stock"}], "tool_choice": "any"}, "tools"),
        ({"tools": [{"name": "stock"}]}, "history"),
        ({"extra_body": {"guided_choice": ["yes", "no"]}}, "schema"),
        ({"_generation_config": {"response_mime_type": "application/json"}}, "schema"),
        ({"n": 3}, "schema"),
        ({"cached_content": "cachedContents/1"}, "unknown settings"),
        ({"n": 1, "format": "", "response_format": {"type": "text"}}, "history"),
        ({"metadata": {"format": "web"}}, "history"),
    ],
)
def test_any_other_obstacle_outranks_history(settings, obstacle):
    assert request([*EARLIER, ASK], settings).obstacle == obstacle


@pytest.mark.parametrize(
    ("settings", "messages", "obstacle", "reused"),
    [
        ({"previous_response_id": "resp_1"}, [ASK], "history", True),
        ({"track_previous_responses": True}, [ASK], "history", False),
        ({"conversation": "conv_1"}, [ASK], "history", False),
        ({"use_previous_response_id": True}, [ASK], None, True),
        ({"use_previous_response_id": True}, [WELCOME, ASK], "history", False),
        ({"thread": {"type": "continue", "previous_message_id": "m"}}, [ASK], "history", False),
        ({"thread": {"type": "create"}}, [ASK], None, False),
        ({"mcp_servers": [{"name": "shop"}]}, [ASK], None, False),
        ({"tools": [{"type": "mcp", "server_label": "shop"}]}, [ASK], None, False),
    ],
)
def test_history_and_tools_on_the_providers_side(settings, messages, obstacle, reused):
    asked = request(messages, settings)
    assert (asked.obstacle, asked.reuse_generated) == (obstacle, reused)


STOCK = {"name": "stock", "description": "Counts."}


@pytest.mark.parametrize(
    "tools",
    [
        [{"type": "function", "function": STOCK | {"parameters": {}}}],
        [STOCK | {"type": "function", "parameters": {}}],
        [STOCK | {"input_schema": {}}],
        [{"function_declarations": [STOCK], "google_search": None}],
        [{"toolSpec": STOCK | {"inputSchema": {}}}, {"cachePoint": {"type": "default"}}],
    ],
)
def test_apps_tool_is_read_in_every_providers_form(tools):
    settings = read_settings({"tools": tools})
    assert (settings.tools, settings.may_race) == ((Tool("stock", "Counts."),), True)


@pytest.mark.parametrize(
    ("settings", "name"),
    [
        ({"tools": [{"type": "web_search_20250305", "name": "web_search"}]}, "web_search"),
        ({"tools": [{"type": "code_interpreter"}]}, "code_interpreter"),
        ({"tools": [{"google_search": {}}]}, "google_search"),
        ({"web_search_options": {}}, "web_search_options"),
    ],
)
def test_call_with_a_providers_tool_does_not_race(settings, name):
    read = read_settings(settings)
    assert (read.tools, read.may_race) == ((Tool(name),), False)


@pytest.mark.parametrize(
    ("settings", "forced"),
    [
        ({"tool_choice": "auto"}, False),
        ({"tool_choice": {"type": "auto", "disable_parallel_tool_use": True}}, False),
        ({"toolConfig": {"toolChoice": {"auto": {}}}}, False),
        ({"tool_required": False}, False),
        ({"tool_choice": "required"}, True),
        ({"tool_choice": "stock"}, True),
        ({"tool_choice": {"type": "tool", "name": "auto"}}, True),
        ({"function_call": {"name": "stock"}}, True),
        ({"toolConfig": {"toolChoice": {"any": {}}}}, True),
        ({"tool_config": {"function_calling_config": {"mode": "ANY"}}}, True),
        ({"tool_required": True}, True),
    ],
)
def test_forced_call_is_told_from_a_choice(settings, forced):
    assert read_settings(settings).forced == forced


@pytest.mark.parametrize(
    ("reply", "used"),
    [
        ({"content": [{"type": "server_tool_use", "name": "web_search"}]}, True),
        ({"output": [{"type": "web_search_call"}]}, True),
        ({"message": {"annotations": [{"type": "url_citation"}]}}, True),
        ({"grounding_metadata": {"web_search_queries": ["gold"]}}, True),
        ({"container": {"id": "container_1"}}, True),
        ({"container": None, "usage": {"server_tool_use": {"web_search_requests": 0}}}, False),
        ({"content": [{"type": "tool_use", "input": {"container": "box"}}]}, False),
    ],
)
def test_reply_that_used_the_provider(reply, used):
    assert used_provider(reply) == used


@pytest.mark.parametrize(
    ("curated_for", "obstacle"),
    [(None, "unseen prompt"), (lambda _: False, "unseen prompt"), ("all", None)],
)
def test_unseen_prompt_needs_curated_for(curated_for, obstacle):
    settings = read_settings()._replace(unseen=True)
    assert read_messages([ASK]).request("", settings, Caller(), curated_for).obstacle == obstacle


def test_latest_reply_is_passed_on():
    assert request([WELCOME, *EARLIER, ASK]).last_reply == "We do."


def test_caller_gives_the_tenant_and_audience():
    asked = request([ASK], caller=Caller("north", audience={"locale": "de"}))
    assert (asked.tenant, asked.audience) == ("north", {"locale": "de"})


Reason = Enum("Reason", ["STOP", "SAFETY"])


@pytest.mark.parametrize(
    ("place", "whole", "whole_if_expected"),
    [
        ({"finish_reason": "stop"}, True, True),
        (SimpleNamespace(finish_reason=Reason.STOP), True, True),
        (SimpleNamespace(finish_reason=Reason.SAFETY), False, False),
        ({"status": "incomplete"}, False, False),
        ({"stopReason": "a new way to fail"}, False, False),
        ({"finish_reason": None}, True, False),
        ({"status": "in_progress"}, True, False),
    ],
)
def test_reply_is_whole_only_with_a_good_reason_or_none_expected(place, whole, whole_if_expected):
    reasons = finish_reasons([None, place])
    assert is_whole(reasons, expected=False) == whole
    assert is_whole(reasons, expected=True) == whole_if_expected


def test_thinking_counts_as_output():
    usage = {"prompt_token_count": 7, "candidates_token_count": 10, "thoughts_token_count": 500}
    assert usage_in([{}, {"usage_metadata": usage}], "gemini") == Usage("gemini", 7, 510)


def test_run_counts_the_tokens_of_its_last_model_only():
    calls = [Usage("big", 1, 2), Usage("small", 50, 50), None, Usage("big", 3, 4, cached_tokens=1)]
    assert total_usage(calls) == Usage("big", 4, 6, cached_tokens=1)
    assert total_usage([None]) is None


def test_prompt_cache_is_part_of_the_input():
    apart = {"input_tokens": 7, "output_tokens": 1, "cache_read_input_tokens": 90}
    within = {
        "prompt_tokens": 97,
        "completion_tokens": 1,
        "prompt_tokens_details": {"cached_tokens": 90},
    }
    assert usage_in([apart], "m") == usage_in([within], "m") == Usage("m", 97, 1, cached_tokens=90)


@pytest.mark.parametrize(
    ("first", "reused"), [("Are you open today?", False), ("Any parking?", True)]
)
def test_follow_up_to_a_question_about_the_present_is_not_stored(first, reused):
    turns = [Message("user", first), Message("assistant", "Yes."), Message("user", "And in Leeds?")]
    assert request(turns).reuse_generated is reused
