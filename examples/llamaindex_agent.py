"""A LlamaIndex tool-using agent with Krites: python -m examples.llamaindex_agent

The model's steps are cached and the tool runs every time, so a new balance gets a new answer.
"""

import asyncio
import re
from typing import Any

from llama_index.core.agent.workflow import FunctionAgent, ReActAgent
from llama_index.core.llms import CompletionResponse, CustomLLM, LLMMetadata

from examples import models
from krites_core import Krites
from krites_llamaindex import KritesLLM, krites_context

BALANCES = {"savings": 120}


def balance(account: str) -> str:
    """The balance of the customer's "savings" account."""
    print(f"  tool: balance({account!r})")
    return f"{BALANCES[account]} euros"


class ScriptedLLM(CustomLLM):
    """Calls the tool, then repeats what it said."""

    @property
    def metadata(self) -> LLMMetadata:
        return LLMMetadata(model_name="scripted")

    def complete(self, prompt: str, formatted: bool = False, **_: Any) -> CompletionResponse:
        step = 'Action: balance\nAction Input: {"account": "savings"}'
        if seen := re.search(r"Observation: (\d+ euros)", prompt):
            step = f"Answer: You have {seen[1]}."
        return CompletionResponse(text=f"Thought: One step at a time.\n{step}")

    def stream_complete(self, prompt: str, formatted: bool = False, **_: Any) -> Any:
        yield self.complete(prompt)


async def ask(agent: FunctionAgent | ReActAgent, krites: Krites, customer: str) -> None:
    question = "How much is in my savings account?"
    print(f"{customer}: {question}")
    before = krites.stats().misses
    with krites_context(tenant=customer):
        answer = await agent.run(question)
    print(f"  {answer}\n  model calls: {krites.stats().misses - before}")


async def main() -> None:
    with Krites(":memory:", judge=None) as krites:
        agent: FunctionAgent | ReActAgent
        if models.has_key():
            agent = FunctionAgent(tools=[balance], llm=KritesLLM(models.llamaindex_llm(), krites))
        else:
            print("No ANTHROPIC_API_KEY: a scripted model stands in, to call the tool.\n")
            agent = ReActAgent(tools=[balance], llm=KritesLLM(ScriptedLLM(), krites))

        await ask(agent, krites, "north")
        await ask(agent, krites, "north")
        print("\nThe balance changes, so only the tool call is reused.")
        BALANCES["savings"] = 95
        await ask(agent, krites, "north")
        print("\nAnother tenant shares nothing.")
        await ask(agent, krites, "south")


if __name__ == "__main__":
    asyncio.run(main())
