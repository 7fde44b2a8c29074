"""A LangChain chain behind Krites: first-day hits, a verdict, and a look-alike."""

import tempfile
import textwrap
import time
from pathlib import Path

from langchain_core.globals import set_llm_cache
from langchain_core.language_models import BaseChatModel, FakeListChatModel
from langchain_core.prompts import ChatPromptTemplate

from examples import models
from krites_core import Krites, Request
from krites_langchain import KritesCache

FAQ = Path(__file__).with_name("faq.csv")
_JUDGE_SECONDS = 120


def main() -> None:
    model: BaseChatModel
    if models.has_key():
        print(f"{models.CLAUDE} answers and judges.")
        model, judge = models.langchain_model(), models.judge()
    else:
        print("With no key, a stand-in answers, and the demo gives a person's verdicts.")
        print("The first run downloads the embedder, 90 MB.", flush=True)
        model, judge = FakeListChatModel(responses=["(Your model's own answer.)"]), None
    chain = ChatPromptTemplate([("human", "{question}")]) | model

    def ask(question: str) -> None:
        started = time.perf_counter()
        reply = chain.invoke({"question": question})
        milliseconds = (time.perf_counter() - started) * 1000
        origin = reply.response_metadata.get("krites", {}).get("origin", "model")
        print(f"   > {question}")
        print(f"     {origin:<9} {milliseconds:>6,.0f} ms  {textwrap.shorten(reply.text, 90)}")

    with (
        tempfile.TemporaryDirectory() as folder,
        Krites(folder, curated=FAQ, judge=judge) as krites,
    ):
        set_llm_cache(KritesCache(krites))

        def ask_twice(question: str, person_says: str | None) -> None:
            ask(question)
            if judge:
                # Only the demo waits, to show the verdict. An app never does.
                krites.drain(_JUDGE_SECONDS, wait_for_retries=False)
            else:
                krites.decide(Request(question), person_says)
            print(f"   {_verdict_on(krites, question)}")
            ask(question)

        print("\n1. A question from the FAQ gets its vetted answer.")
        ask("How do I reset my password?")
        print("\n2. So does a new wording, learned from the FAQ's phrasings with no judge.")
        ask("i moved, need to update the address")
        print("\n3. A looser one gets it once approved: at once, if a judge beats the model.")
        ask_twice("Will I be charged extra in Spain?", person_says="foreign-fees")
        print("\n4. A look-alike with another meaning keeps the model's own answer.")
        ask_twice("How do I unlock my card?", person_says=None)


def _verdict_on(krites: Krites, question: str) -> str:
    verdict = krites.explain(question).verdict
    if verdict is None:
        return "The judge gave no verdict."
    outcome = f"approved {verdict.match}" if verdict.match else "no FAQ answer fits"
    return f"Verdict by {verdict.judge}: {outcome}"


if __name__ == "__main__":
    main()
