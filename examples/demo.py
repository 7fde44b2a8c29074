"""A LangChain chain behind Krites: a paraphrase earns the curated answer, a look-alike does not."""

import tempfile
import textwrap
import time
from pathlib import Path

from langchain_core.globals import set_llm_cache
from langchain_core.prompts import ChatPromptTemplate

from examples import models
from krites_langchain import KritesCache

FAQ = Path(__file__).with_name("faq.csv")
_JUDGE_SECONDS = 120


def main() -> None:
    if models.has_key():
        print(f"{models.CLAUDE} answers and judges.")
    else:
        print("No ANTHROPIC_API_KEY, so small local models answer (badly) and judge.")
        print("Loading them; the first run downloads about 1 GB.", flush=True)
    chain = ChatPromptTemplate([("human", "{question}")]) | models.langchain_model()

    def ask(question: str) -> None:
        started = time.perf_counter()
        reply = chain.invoke({"question": question})
        milliseconds = (time.perf_counter() - started) * 1000
        origin = reply.response_metadata.get("krites", {}).get("origin", "model")
        print(f"   > {question}")
        print(f"     {origin:<9} {milliseconds:>6,.0f} ms  {textwrap.shorten(reply.text, 90)}")

    with tempfile.TemporaryDirectory() as folder:
        cache = KritesCache(store=folder, curated=FAQ, judge=models.judge())
        set_llm_cache(cache)

        def ask_twice(question: str) -> None:
            ask(question)
            # Only the demo waits, to show the verdict. An app never does.
            cache.krites.drain(_JUDGE_SECONDS, wait_for_retries=False)
            print(f"   {verdict_on(question)}")
            ask(question)

        def verdict_on(question: str) -> str:
            for case in cache.krites.verdicts():
                if case.question == question and case.verdict:
                    nearest, similarity = case.candidates[0]
                    outcome = f"approved {case.verdict.match}" if case.verdict.match else "rejected"
                    return (
                        f'Nearest in the FAQ: "{nearest.question}" (similarity {similarity:.2f})\n'
                        f"   Judged in the background: {outcome} ({case.verdict.reason})"
                    )
            return "The judge gave no verdict."

        with cache.krites:
            print("\n1. A question from the FAQ gets its curated answer.")
            ask("How do I reset my password?")
            print("\n2. A paraphrase misses, is verified, and then gets the curated answer.")
            ask_twice("Do you charge for payments in other countries?")
            print("\n3. A look-alike with another meaning keeps the model's own answer.")
            ask_twice("How do I unlock my card?")


if __name__ == "__main__":
    main()
