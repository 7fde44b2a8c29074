import re
import subprocess
import sys
from pathlib import Path

import pytest

from tests.examples import run_example
from tests.loopback import Loopback, reply, tool_use


def check_agent(output):
    assert re.findall(r"model calls: (\d)", output) == ["2", "0", "1", "2"]
    assert re.findall(r"You have (\d+)", output) == ["120", "120", "95", "95"]
    assert output.count("tool: balance") == 4


@pytest.mark.models
def test_rag_example():
    command = [sys.executable, "-m", "examples.llamaindex_rag"]  # It loads torch.
    output = subprocess.check_output(command, cwd=Path(__file__).parents[2], text=True)
    origins = re.findall(r"^  \[(\w+)\]", output, re.MULTILINE)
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
    output = run_example("llamaindex_agent")
    assert "a scripted model stands in" in output
    check_agent(output)


@pytest.mark.old_sdk
def test_agent_example_on_claude():
    def claude(request):
        if seen := re.search(r"\d+ euros", str(request["messages"][-1])):
            return f"You have {seen[0]}."
        return reply(tool_use("balance", {"account": "savings"}))

    with Loopback(default=claude) as api:
        check_agent(
            run_example("llamaindex_agent", ANTHROPIC_API_KEY="test", ANTHROPIC_BASE_URL=api.url)
        )
    assert len(api.requests) == 5
