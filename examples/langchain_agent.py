"""A tool-using LangChain agent with Krites middleware: `python -m examples.langchain_agent`."""

import time
from pathlib import Path
from typing import Any, Self

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool

from examples.models import has_key, judge, langchain_model
from krites_langchain import KritesMiddleware


@tool
def balance() -> str:
    """The customer's current balance."""
    print("  (the balance tool runs)")
    return "312.40 euros"


class ScriptedModel(BaseChatModel):
    """Calls the tool when asked for a balance, since no small local model can call tools."""

    @property
    def _llm_type(self) -> str:
        return "scripted"

    def bind_tools(self, *args: Any, **kwargs: Any) -> Self:
        return self

    def _generate(self, messages: list[BaseMessage], *args: Any, **kwargs: Any) -> ChatResult:
        if isinstance(messages[-1], ToolMessage):
            reply = AIMessage(f"You have {messages[-1].text}.")
        elif "balance" in messages[-1].text:
            reply = AIMessage("", tool_calls=[{"name": "balance", "args": {}, "id": "call_1"}])
        else:
            time.sleep(0.5)  # As a real model takes its time.
            reply = AIMessage("I am not sure.")
        return ChatResult(generations=[ChatGeneration(message=reply)])


def main() -> None:
    if not has_key():
        print("No ANTHROPIC_API_KEY, so a scripted model stands in for one that calls tools.\n")
    faq = Path(__file__).with_name("faq.csv")
    middleware = KritesMiddleware(store=":memory:", curated=faq, judge=judge(), curated_for="all")
    agent = create_agent(
        langchain_model() if has_key() else ScriptedModel(),
        [balance],
        system_prompt="You answer a bank's customers in one sentence.",
        middleware=[middleware],
    )

    def ask(question: str) -> None:
        print(f"> {question}")
        reply = agent.invoke({"messages": [{"role": "user", "content": question}]})["messages"][-1]
        origin = reply.response_metadata.get("krites", {}).get("origin", "agent")
        print(f"  [{origin}] {reply.text}")

    with middleware.krites:
        print("A question from the FAQ is answered before the model or any tool runs.")
        ask("How do I lock my card?")
        print("\nThe agent's own answers are not replayed, so its tools run every time.")
        ask("What is my balance?")
        ask("What is my balance?")
        print("\nA paraphrase gets the curated answer if the judge is quicker than the model.")
        ask("Do you charge for payments in other countries?")


if __name__ == "__main__":
    main()
