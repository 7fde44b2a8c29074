import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.loopback import Loopback, reply, tool_use

pytestmark = pytest.mark.processes

ROOT = Path(__file__).parents[2]


def run(example, **variables):
    command = [sys.executable, "-m", f"examples.{example}"]
    done = subprocess.run(
        command, cwd=ROOT, env=os.environ | variables, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout


def check_agent(output):
    assert re.findall(r"model calls: (\d)", output) == ["2", "0", "1", "2"]
    assert re.findall(r"You have (\d+)", output) == ["120", "120", "95", "95"]
    assert output.count("tool: balance") == 4


@pytest.mark.models
def test_rag_example():
    origins = re.findall(r"^  \[(\w+)\]", run("llamaindex_rag"), re.MULTILINE)
    assert origins == [
        "curated",
        "model",
        "generated",
        "promoted",
        "promoted",
        "model",
        "generated",
    ]


def test_agent_example_says_that_its_model_is_scripted():
    output = run("llamaindex_agent")
    assert "a scripted model stands in" in output
    check_agent(output)


@pytest.mark.old_sdk
def test_agent_example_on_claude():
    def claude(request):
        if seen := re.search(r"\d+ euros", str(request["messages"][-1])):
            return f"You have {seen[0]}."
        return reply(tool_use("balance", {"account": "savings"}))

    with Loopback(default=claude) as api:
        check_agent(run("llamaindex_agent", ANTHROPIC_API_KEY="test", ANTHROPIC_BASE_URL=api.url))
    assert len(api.requests) == 5
