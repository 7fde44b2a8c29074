"""A model on your own machine answers and judges: python -m examples.local_model

It needs a server with OpenAI's API, such as llama.cpp's:

    llama-server -hf HuggingFaceTB/SmolLM2-1.7B-Instruct-GGUF --port 8080

LOCAL_URL and LOCAL_MODEL name another server or model.
"""

import os
import textwrap
from pathlib import Path

from langchain_openai import ChatOpenAI
from pydantic import SecretStr

from krites_core import Krites, Policy
from krites_langchain import KritesCache

FAQ = Path(__file__).with_name("faq.csv")
QUESTIONS = [
    "How do I lock my card?",
    "Do you charge for payments in other countries?",
    "Do you charge for payments in other countries?",
    "How do I unlock my card?",
]
_PATIENCE_SECONDS = 600


def local_model(max_tokens: int = 400) -> ChatOpenAI:
    return ChatOpenAI(
        model=os.environ.get("LOCAL_MODEL", "SmolLM2-1.7B-Instruct"),
        base_url=os.environ.get("LOCAL_URL", "http://127.0.0.1:8080/v1"),
        api_key=SecretStr("unused"),
        temperature=0,
        max_completion_tokens=max_tokens,
        timeout=_PATIENCE_SECONDS,
    )


def main() -> None:
    # A small server works on one request at a time.
    policy = Policy(judge_concurrency=1)
    with Krites(":memory:", curated=FAQ, judge=local_model(), policy=policy) as krites:
        model = local_model()
        model.cache = KritesCache(krites)
        for question in QUESTIONS:
            krites.drain(_PATIENCE_SECONDS, wait_for_retries=False)  # An app never waits like this.
            reply = model.invoke(question)
            origin = reply.response_metadata.get("krites", {}).get("origin", "model")
            print(f"> {question}\n  [{origin}] {textwrap.shorten(reply.text, 160)}")
        stats = krites.stats()
    print(f"\nJudge calls: {dict(stats.judge_calls)}")
    if stats.judge_paused:
        print(f"Judging is paused: {stats.judge_paused}")


if __name__ == "__main__":
    main()
