"""A streaming support chat with memory, retrieval and feedback: python -m examples.support_bot

It plays a few conversations, or with --chat talks to you. With no model, a stand-in quotes the
page that was retrieved.
"""

import argparse
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from langchain.chat_models import init_chat_model
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    HumanMessage,
    SystemMessage,
)
from langchain_core.outputs import ChatGenerationChunk, ChatResult
from langchain_core.vectorstores import InMemoryVectorStore

from examples.models import CLAUDE
from krites_core import Krites, OnnxEmbedder, Policy
from krites_langchain import KritesRunnable

FAQ = Path(__file__).with_name("faq.csv")
PAGES = [
    "Savings accounts pay 2.5% interest a year.",
    "A joint account can have up to three holders.",
    "Transfers inside Europe arrive within one working day.",
]
WELCOME = "Hello! How can I help you today?"
PROMPT = "You are a bank's support assistant. Answer briefly, from these pages where you can:\n"
MODELS = {"ANTHROPIC_API_KEY": f"anthropic:{CLAUDE}", "OPENAI_API_KEY": "openai:gpt-4o-mini"}
THUMBS = {"/up": True, "/down": False}
_JUDGE_SECONDS = 120

INTEREST = "How much interest do savings accounts pay?"
LOCK = "How do I lock my card?"
SCRIPT = {
    "After a greeting, a question from the FAQ gets its vetted answer.": ["hi", LOCK, "/up"],
    "Any other is answered from the pages. So is a follow-up.": [INTEREST, "And joint accounts?"],
    "The next customer gets that answer from the cache, and dislikes it.": [INTEREST, "/down"],
    "So the model is asked again.": [INTEREST],
    "In mid-conversation, the FAQ waits for a judge's verdict...": ["I am abroad", LOCK],
    "...that the question stands alone. That takes a real model.": ["I lost my wallet", LOCK],
}


class Chat:
    """One customer's conversation."""

    def __init__(self, model: KritesRunnable[Any, Any], pages: InMemoryVectorStore) -> None:
        self._model, self._pages = model, pages
        self._memory: list[BaseMessage] = [AIMessage(WELCOME)]
        self._hit_id: str | None = None
        print(f"bot: {WELCOME}")

    def hear(self, line: str) -> None:
        if line not in THUMBS:
            self._answer(line)
        elif self._hit_id:
            self._model.krites.feedback(self._hit_id, helpful=THUMBS[line])
            print("     (feedback recorded)")
        else:
            print("     (feedback is for answers from the cache)")

    def _answer(self, question: str) -> None:
        found = "\n".join(page.page_content for page in self._pages.similarity_search(question, 2))
        self._memory.append(HumanMessage(question))
        answer = ""
        hit: dict[str, Any] = {}
        print("bot: ", end="")
        for chunk in self._model.stream([SystemMessage(PROMPT + found), *self._memory]):
            print(chunk.text, end="", flush=True)
            answer += chunk.text
            hit = chunk.response_metadata.get("krites", hit)
        print(f" [{hit.get('origin', 'model')}]")
        self._memory.append(AIMessage(answer))
        self._hit_id = hit.get("hit_id")


class MiniLM(Embeddings):
    """Retrieval on the small model that Krites uses, so that no key is needed."""

    def __init__(self, embedder: OnnxEmbedder) -> None:
        self._embedder = embedder

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [row.tolist() for row in self._embedder.embed(texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


class Quoting(BaseChatModel):
    """Stands in for a model: it streams the best page, word by word."""

    @property
    def _llm_type(self) -> str:
        return "quoting"

    def _generate(self, messages: Any, *_: Any, **__: Any) -> ChatResult:
        return generate_from_stream(self._stream(messages))

    def _stream(self, messages: Any, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        page = messages[0].text.removeprefix(PROMPT).splitlines()[0]
        for word in re.findall(r"\s*\S+", f"(The nearest page says: {page})"):
            yield ChatGenerationChunk(message=AIMessageChunk(content=word))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chat", action="store_true", help="read your own messages")
    parser.add_argument(
        "--model",
        default=next((name for key, name in MODELS.items() if os.environ.get(key)), None),
        help="PROVIDER:MODEL, such as ollama:llama3.2; by default, one that you have a key for",
    )
    arguments = parser.parse_args()
    try:
        model = init_chat_model(arguments.model) if arguments.model else None
    except (ImportError, ValueError) as error:
        parser.error(f"cannot use {arguments.model}: {error}")
    print(f"{arguments.model} answers and judges." if model else "No model: a stand-in answers.")

    embedder = OnnxEmbedder()
    pages = InMemoryVectorStore.from_texts(PAGES, MiniLM(embedder))
    # With no judge to say which questions stand alone, only your first could get a FAQ answer.
    policy = Policy(turns="any" if arguments.chat and not model else "verified")
    with Krites(":memory:", curated=FAQ, judge=model, embedder=embedder, policy=policy) as krites:
        # Without `curated_for`, the judge works out whether the FAQ suits the system prompt.
        cached = KritesRunnable(model or Quoting(), krites, version=1, curated_for="all")
        if arguments.chat:
            print(f"The FAQ is {FAQ}. Try: {LOCK}")
            print("Rate the last answer with /up or /down, and end with Ctrl-D.")
            chat = Chat(cached, pages)
            with suppress(EOFError, KeyboardInterrupt):
                while True:
                    if line := input("you: ").strip():
                        chat.hear(line)
            return
        for lesson, lines in SCRIPT.items():
            print(f"\n{lesson}")
            chat = Chat(cached, pages)
            for line in lines:
                print(f"you: {line}")
                chat.hear(line)
            krites.drain(_JUDGE_SECONDS, wait_for_retries=False)  # An app never waits like this.


if __name__ == "__main__":
    main()
