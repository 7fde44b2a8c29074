"""The main job with no extras, after `krites import`."""

import importlib

from krites_core import Krites, Verdict


class Approving:
    id = "approving"

    def judge(self, case):
        return Verdict(case.candidates[0].id)


with Krites(judge=Approving()) as krites:
    assert krites.lookup("Is honey all right for my pup?") is None
    assert krites.drain(30)
    assert krites.lookup("Is honey all right for my pup?").answer == "In small amounts."

core = importlib.import_module("krites_core")
for extra, use in {
    "langchain": lambda: importlib.import_module("krites_langchain"),
    "llamaindex": lambda: importlib.import_module("krites_llamaindex"),
    "redis": lambda: Krites("redis://127.0.0.1:1"),
    "chroma": lambda: Krites(":memory:", index=core.ChromaIndex("chroma")),
    "sentence-transformers": lambda: core.SentenceTransformerEmbedder("any"),
}.items():
    try:
        use()
        message = "no error"
    except ImportError as error:
        message = str(error)
    assert f"krites-cache[{extra}]" in message, message
