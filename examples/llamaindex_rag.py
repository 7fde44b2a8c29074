"""A LlamaIndex RAG pipeline with Krites: python -m examples.llamaindex_rag"""

import time
from pathlib import Path

from llama_index.core import Document, Settings, VectorStoreIndex
from llama_index.core.base.base_query_engine import BaseQueryEngine
from llama_index.core.embeddings import BaseEmbedding

from examples import models
from krites_core import Krites, OnnxEmbedder
from krites_llamaindex import KritesCallbackHandler, KritesQueryEngine

FAQ = Path(__file__).with_name("faq.csv")
PAGES = [
    "Savings accounts pay 2.5% interest a year.",
    "A joint account can have up to three holders.",
    "Transfers inside Europe arrive within one working day.",
]
EMBEDDER = OnnxEmbedder()


class LocalEmbedding(BaseEmbedding):
    """Retrieval on the small model that Krites uses, so that no key is needed."""

    def _get_text_embedding(self, text: str) -> list[float]:
        return list(map(float, EMBEDDER.embed([text])[0]))

    def _get_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)

    async def _aget_query_embedding(self, query: str) -> list[float]:
        return self._get_text_embedding(query)


def ask(engine: BaseQueryEngine, question: str) -> None:
    started = time.perf_counter()
    response = engine.query(question)
    origin = (response.metadata or {}).get("krites", {}).get("origin", "model")
    milliseconds = 1000 * (time.perf_counter() - started)
    print(f"{question}\n  [{origin}] {response}")
    print(f"  {milliseconds:,.0f} ms, sources: {len(response.source_nodes)}")


def main() -> None:
    Settings.llm = models.llamaindex_llm()
    Settings.embed_model = LocalEmbedding()
    with Krites(":memory:", curated=FAQ, judge=models.judge(), embedder=EMBEDDER) as krites:
        KritesCallbackHandler(krites).install()  # The one line that an existing app adds.

        index = VectorStoreIndex.from_documents([Document(text=page) for page in PAGES])
        engine = index.as_query_engine(similarity_top_k=1)
        ask(engine, "How do I reset my password?")
        ask(engine, "How much interest do savings accounts pay?")
        ask(engine, "How much interest do savings accounts pay?")

        print("\nA near miss is judged while the model works, and the quicker of the two wins.")
        ask(engine, "Do you charge for payments in other countries?")
        krites.drain()
        ask(engine, "Do you charge for payments in other countries?")

        print("\nWith whole queries replayed, a hit skips retrieval too.")
        cached = KritesQueryEngine(engine, version="1", reuse_generated=True)
        ask(cached, "How many holders can a joint account have?")
        ask(cached, "How many holders can a joint account have?")


if __name__ == "__main__":
    main()
