"""Sends BANKING77 through a LangChain model behind KritesCache: a plain cache against the paper."""

import functools
import sys
from contextvars import ContextVar
from typing import Any

from langchain_core.language_models import SimpleChatModel

from benchmarks import datasets
from krites_core import Hit, Krites, Policy
from krites_core.reporting.evaluation.oracle import Oracle
from krites_core.reporting.evaluation.replay import replay, summarise
from krites_core.reporting.evaluation.workload import by_protocol
from krites_langchain import KritesCache

# Outside the model, since a model's state is part of a call's scope.
_answer = ContextVar[str]("answer")


class Scripted(SimpleChatModel):
    @property
    def _llm_type(self) -> str:
        return "scripted"

    def _call(self, *arguments: Any, **options: Any) -> str:
        return _answer.get()


@functools.cache
def _model(krites: Krites) -> Scripted:
    return Scripted(cache=KritesCache(krites))


def ask(krites: Krites, question: str, answer: str) -> Hit | None:
    _answer.set(answer)
    reply = _model(krites).invoke(question)
    provenance = reply.response_metadata.get("krites")
    if not provenance:
        return None
    return Hit(reply.text, provenance["origin"], provenance["similarity"], provenance["curated_id"])


def main() -> None:
    parser = datasets.parser(__doc__)
    parser.add_argument("--seed", type=int, default=0)
    given = parser.parse_args()
    log = datasets.load("BANKING77", given.data)
    embedder = datasets.embedded("BANKING77", log, given.cache)
    workload = by_protocol(log, given.seed, embedder)
    print(f"{len(workload.stream):,} requests, {len(workload.curated)} curated; judge: oracle")
    summaries = []
    for name, judge in (("plain tiered cache", None), ("Krites", Oracle(workload))):
        outcomes = replay(workload, Policy.paper(0.9), judge, embedder, ask=ask)
        summaries.append(summary := summarise(outcomes, labelled=True))
        print(
            f"{name:<18}  hits {summary.hits:.1%}  curated {summary.curated:.1%}"
            f"  wrong {summary.wrong:.2%}  judge calls per request {summary.judge_calls:.2f}",
            flush=True,
        )
    plain, krites = summaries
    gain, rise = krites.curated / plain.curated, 100 * ((krites.wrong or 0) - (plain.wrong or 0))
    print(f"curated share: {gain:.1f} times (target: 3.9 or more)")
    print(f"wrong answers: {rise:+.2f} points (target: 0.2 or less)")
    sys.exit(gain < 3.9 or rise > 0.2)


if __name__ == "__main__":
    main()
