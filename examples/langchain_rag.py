"""A LangChain RAG chain on Chroma, behind Krites: `python -m examples.langchain_rag`."""

import time
from collections import Counter
from pathlib import Path

from chromadb.config import Settings
from langchain_chroma import Chroma
from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.output_parsers import StrOutputParser
from langchain_core.prompts import ChatPromptTemplate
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


PROMPT = ChatPromptTemplate(
    [("human", "{context}\n\nFrom that alone, answer in one sentence: {question}")]
)


def as_text(pages: list[Document]) -> str:
    return "\n".join(page.page_content for page in pages)


def main() -> None:
    embeddings = MiniLM()
    pages = Chroma("pages", embeddings, client_settings=Settings(anonymized_telemetry=False))
    pages.add_texts(list(PAGES.values()), ids=list(PAGES))
    search = pages.as_retriever(search_kwargs={"k": 1}) | as_text
    found = RunnableParallel(context=search, question=RunnablePassthrough())
    chain = found | PROMPT | langchain_model() | StrOutputParser()

    faq = Path(__file__).with_name("faq.csv")
    with Krites(":memory:", curated=faq, embedder=embeddings, judge=judge()) as krites:
        cached = KritesRunnable(chain, krites, version="2026-12", curated_for="all")

        def ask(question: str) -> None:
            hits, started = Counter(krites.stats().hits), time.perf_counter()
            print(f"> {question}\n  ", end="")
            for text in cached.stream(question):
                print(text, end="", flush=True)
            milliseconds = (time.perf_counter() - started) * 1000
            origin = next(iter(Counter(krites.stats().hits) - hits), "model")
            print(f"\n  [{origin}, {milliseconds:,.0f} ms]")

        print("A repeat that finds the same pages skips the model.")
        ask("How much interest does the savings account pay?")
        ask("How much interest does the savings account pay?")
        print("\nA question from the FAQ gets its curated answer, with no search.")
        ask("How do I reset my password?")
        print("\nSo does a paraphrase, if the judge approves it before the model's first word.")
        ask("Do you charge for payments in other countries?")


if __name__ == "__main__":
    main()
