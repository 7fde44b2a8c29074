"""examples/support_bot.py, with no key and with each kind of provider."""

import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import run_example
from tests.providers.standins import StandIn

ROOT = Path(__file__).parents[2]
WITHOUT_TORCH = (
    "import runpy, sys; sys.modules.update(torch=None, transformers=None);"
    " runpy.run_module('examples.support_bot', run_name='__main__')"
)
OPENING = ["model", "curated", "model", "model", "generated", "model", "model", "model"]


def origins_in(output):
    return re.findall(r"\[(\w+)\]$", output, re.MULTILINE)


def run(*arguments, **options):
    output = run_example("support_bot", *arguments, **options)
    return output, origins_in(output)


@pytest.mark.processes
def test_it_runs_with_no_key_and_no_torch():
    inherited = {name: value for name, value in os.environ.items() if "OPENAI" not in name}
    command = [sys.executable, "-c", WITHOUT_TORCH]
    output = subprocess.check_output(command, cwd=ROOT, env=inherited, text=True)
    origins = origins_in(output)
    assert origins == [*OPENING, "model", "model"]
    assert "nearest page says: Savings accounts pay 2.5%" in output
    assert output.count("feedback recorded") == 2


def test_it_takes_typed_messages():
    output, origins = run("--chat", typed="hello\n/up\n\nHow do I close my account?\n/down\n")
    assert origins == ["model", "curated"]
    assert re.findall(r"\(feedback (\w+)", output) == ["is", "recorded"]


def test_with_no_model_a_later_typed_question_gets_its_answer_too():
    _, origins = run("--chat", typed="How do I close my account?\nHow do I lock my card?\n")
    assert origins == ["curated", "curated"]


def answer_or_judge(request):
    text = json.dumps(request)
    if "stands_alone" not in text:
        return "From the model."
    asked = re.findall(r"How do I lock my card\?", json.dumps(request["messages"][-1]))
    # Once as the customer's question, and once as the first candidate's.
    return json.dumps(
        {"reason": "Same.", "match": 1 if len(asked) > 1 else None, "stands_alone": True}
    )


@pytest.mark.parametrize("provider", ["anthropic", "openai", "ollama"])
def test_a_providers_model_answers_remembers_and_judges(provider):
    with StandIn(default=answer_or_judge) as api:
        arguments, variables = {
            "anthropic": ([], {"ANTHROPIC_API_KEY": "test", "ANTHROPIC_BASE_URL": api.url}),
            "openai": ([], {"OPENAI_API_KEY": "test", "OPENAI_BASE_URL": f"{api.url}/v1"}),
            "ollama": (["--model", "ollama:small"], {"OLLAMA_HOST": api.url}),
        }[provider]
        _, origins = run(*arguments, **variables)
    assert origins[:-1] == [*OPENING, "model"]
    assert origins[-1] in ("curated", "promoted")
    [follow_up] = [
        text
        for r in api.requests
        if "And joint" in (text := json.dumps(r)) and "three holders" in text
    ]
    assert "How much interest" in follow_up
