"""Text at the length limit that is built to be slow, on every path that reads a user's text."""

import json
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from langchain_core.language_models import FakeListChatModel

from benchmarks.faults.rig import (
    POLICY,
    Approver,
    HashEmbedder,
    Warnings,
    cache,
    expect,
    near,
    seconds,
)
from benchmarks.faults.serve import server
from krites_core import Curated, Krites, OnnxEmbedder, Request
from krites_core.text import MAX_QUESTION_CHARS
from krites_core.types import Vector
from krites_langchain import KritesCache

CPU_SECONDS_ALLOWED = 0.5
_HTTP_SECONDS_ALLOWED = 2.0
# Just under the limits of the guard, the check for follow-ups, the embedder and the cache.
_LENGTHS = (990, 1_990, 7_600, MAX_QUESTION_CHARS - 10)
_ENTRY = Curated("How do I lock my card?", "Open Cards.", phrasings=["Can I freeze my card?"])
_POLICY = replace(POLICY, guard=True)


def _texts(length: int) -> dict[str, str]:
    half = length // 2
    units = {
        "one word": "a",
        "digits": "9",
        "a dotted number": "1.",
        "a sum": "1, 2 - ",
        "short words": "a b ",
        "negations": "not no ",
        "greetings": "hi thanks ",
        "sentences": "Always do it. ",
        "lines": "a\n",
        "quotes": "\"a 'b ",
        "brackets": "(<[{",
        "an address": "a.b@c/",
        "hyphens": "a-",
        "ligatures": "\ufdfa",
        "joined emoji": "\U0001f468\u200d",
        "Hangul letters": "\u1100\u1161",
        "marks that decompose": "\u0f73",
        "runs of 63 marks": "a" + "\u0301" * 31 + "\u0316" * 32,
    }
    return {name: (unit * length)[:length] for name, unit in units.items()} | {
        "combining marks": "a" + "\u0301" * (half - 1) + "\u0316" * half,
        "half-width marks": "a" + "\u0301\uff9e" * (half - 1),
        "spaces": "a" + " " * (length - 2) + "b",
        "stops": "a" + "." * (length - 2) + "b",
        "distinct words": " ".join(f"w{number}" for number in range(length))[:length],
    }


class _Alike(HashEmbedder):
    """Reads any text and puts all of them close together, so that the guard has to compare them."""

    def embed(self, texts: Sequence[str]) -> Vector:
        return super().embed([near("all", 0.98, hash(text)) for text in texts])


def _paths(krites: Krites, tenant: str) -> dict[str, Callable[[str], object]]:
    model = FakeListChatModel(responses=["generated"], cache=KritesCache(krites))
    question = _ENTRY.question

    def chat(*messages: tuple[str, str]) -> None:
        model.invoke(list(messages), {"metadata": {"krites_tenant": tenant}})

    return {
        "lookup": lambda text: krites.lookup(text, tenant=tenant),
        "update": lambda text: krites.update(text, text, tenant=tenant),
        "guard": lambda text: krites.lookup(f"so {text} x", tenant=tenant),
        "explain": lambda text: krites.explain(f"so {text} y", tenant=tenant),
        "verdict": lambda text: krites.decide(Request(text, tenant=tenant), _ENTRY.id),
        "learned match": lambda text: krites.lookup(f"{text} z", tenant=tenant),
        "system prompt": lambda text: chat(("system", text), ("user", question)),
        "known system prompt": lambda text: chat(("system", f"{text} Go."), ("user", question)),
        "earlier question": lambda text: chat(("user", text), ("ai", "Hi"), ("user", question)),
        "earlier answer": lambda text: chat(("ai", text), ("user", question)),
        "later turn": lambda text: chat(("user", question), ("ai", "So."), ("user", text)),
    }


def run(kind: str, folder: Path, scale: float) -> Iterator[str]:
    texts = {
        f"{name}, {length:,} characters": text
        for length in _LENGTHS
        for name, text in _texts(length).items()
    }
    Warnings()
    slowest: dict[str, tuple[float, str]] = {}
    for embedder in (OnnxEmbedder(), _Alike()):
        store = str(folder / type(embedder).__name__)
        with cache(
            store, curated=[_ENTRY], embedder=embedder, policy=_POLICY, judge=Approver()
        ) as krites:
            for name, text in texts.items():
                for path, call in _paths(krites, name).items():
                    # The work that a call leaves for the background holds the interpreter too.
                    start = time.process_time()
                    call(text)
                    expect(krites.drain(60), "the queue to drain")
                    taken = time.process_time() - start, name
                    slowest[path] = max(slowest.get(path, taken), taken)
            expect(not (faults := krites.stats().faults), f"no faults, not {faults}")
    yield f"{len(texts)} texts, each on {len(slowest)} paths with two embedders; at worst:"
    for path, (cpu, name) in slowest.items():
        yield f"{path}: {cpu * 1e3:.0f} CPU ms ({name})"

    with server(str(folder / OnnxEmbedder.__name__), folder) as running:
        bodies = {
            name: json.dumps({"question": text, "tenant": "http"}) for name, text in texts.items()
        }
        wall, name = max(
            max(
                (seconds(running.post, "/v1/lookup", body), name),
                (seconds(running.post, "/v1/update", f'{body[:-1]}, "answer": "So."}}'), name),
            )
            for name, body in bodies.items()
        )
    yield f"HTTP: {wall * 1e3:.0f} ms ({name})"
    expect(max(slowest.values())[0] < CPU_SECONDS_ALLOWED, "no text to hold the process up")
    expect(wall < _HTTP_SECONDS_ALLOWED, "no text to hold the server up")
    yield (
        f"slowest of {len(texts)} texts: {max(slowest.values())[0] * 1e3:.0f} CPU ms, and"
        f" {wall * 1e3:.0f} ms over HTTP"
    )
