"""A LangChain RAG chain on Chroma, behind Krites: `python -m examples.langchain_rag`."""

import time
from collections import Counter
from pathlib import Path
from typing import Any

from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.runnables import RunnableParallel, RunnablePassthrough

from examples.models import judge, langchain_model
from krites_core import Krites, OnnxEmbedder
from krites_langchain import KritesRunnable

PAGES = {
    "savings.md": "The savings account pays 2.1% interest a year.",
    "joint.md": "Two adults who live at one address can open a joint account.",
    "passwords.md": "A password can be reset from the sign-in screen.",
}


class MiniLM(Embeddings):
    """Stands in for your app's embeddings."""

    def __init__(self) -> None:
        self._model = OnnxEmbedder()

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return [row.tolist() for row in self._model.embed(texts)]

    def embed_query(self, text: str) -> list[float]:
        return self.embed_documents([text])[0]


def write_prompt(found: dict[str, Any]) -> str:
    pages = "\n".join(page.page_content for page in found["context"])
    return f"{pages}\n\nFrom that alone, answer in one sentence: {found['question']}"


def main() -> None:
    embeddings = MiniLM()
    pages = Chroma("pages", embeddings, client_settings=Settings(anonymized_telemetry=False))
    pages.add_texts(list(PAGES.values()), ids=list(PAGES))
    chain = RunnableParallel(
        context=pages.as_retriever(search_kwargs={"k": 1}), question=RunnablePassthrough()
    ).assign(answer=write_prompt | langchain_model() | StrOutputParser())

    faq = Path(__file__).with_name("faq.csv")
    with Krites(":memory:", curated=faq, embedder=embeddings, judge=judge()) as krites:
        cached = KritesRunnable(chain, krites, version="2026-12")

        def ask(question: str) -> None:
            hits, started = Counter(krites.stats().hits), time.perf_counter()
            print(f"> {question}\n  ", end="")
            sources = []
            for chunk in cached.stream(question):
                print(chunk.get("answer", ""), end="", flush=True)
                sources += [page.id for page in chunk.get("context", [])]
            milliseconds = (time.perf_counter() - started) * 1000
            origin = next(iter(Counter(krites.stats().hits) - hits), "model")
            print(f"\n  [{origin}, {milliseconds:,.0f} ms, {sources=}]")

        print("A repeat skips retrieval and the model, and keeps its sources.")
        ask("How much interest does the savings account pay?")
        ask("How much interest does the savings account pay?")
        print("\nA question from the FAQ gets its curated answer.")
        ask("How do I reset my password?")
        print("\nSo does a paraphrase, once the judge has approved it in the background.")
        ask("Do you charge for payments in other countries?")
        krites.drain(120, wait_for_retries=False)  # Only the example waits. An app never does.
        ask("Do you charge for payments in other countries?")


if __name__ == "__main__":
    main()
