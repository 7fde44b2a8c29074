"""BANKING77 and CLINC150 as logs, and their vectors.

The data folder holds banking77/{train,test}.csv and clinc150/data_full.json, as published.
"""

import argparse
import json
import os
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import quote

import numpy as np

from krites_core import Embedder, OnnxEmbedder
from krites_core.curation.logs import LoggedQuestion, read_log
from krites_core.language import without_courtesies
from krites_core.reporting.evaluation.vectors import Remembering
from krites_core.text import normalise

NAMES = ("BANKING77", "CLINC150")


def parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that every benchmark on these sets takes."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder that holds the data sets")
    arguments.add_argument(
        "--cache",
        type=Path,
        default=Path.home() / ".cache/krites-benchmarks",
        help="the folder that keeps vectors between runs",
    )
    return arguments


def load(name: str, data: Path) -> list[LoggedQuestion]:
    """All rows, pooled. CLINC150's out-of-scope rows have no class."""
    if name == "BANKING77":
        return [
            row for part in ("train", "test") for row in read_log(data / f"banking77/{part}.csv")
        ]
    parts = json.loads((data / "clinc150/data_full.json").read_bytes())
    return [
        LoggedQuestion(text, None if label == "oos" else label)
        for rows in parts.values()
        for text, label in rows
    ]


def embedded(
    name: str, log: Iterable[LoggedQuestion], cache: Path, embedder: Embedder | None = None
) -> Remembering:
    """The embedder, or the default one, with every question of the log already embedded.

    The vectors are kept in `cache` under `name`, so that each text is embedded once.
    """
    remembering = Remembering(embedder or OnnxEmbedder())
    path = cache / f"{name}-{quote(remembering.id, safe='@')}.npz"
    if path.exists():
        with np.load(path) as saved:
            remembering.known.update(zip(saved["texts"].tolist(), saved["vectors"], strict=True))
    kept = len(remembering.known)
    questions = [normalise(row.question) for row in log]
    remembering.learn([*questions, *map(without_courtesies, questions)])
    texts = [text for text, vector in remembering.known.items() if vector is not None]
    if len(texts) > kept:
        cache.mkdir(parents=True, exist_ok=True)
        # Under another name first, since a second benchmark may be reading it.
        partial = path.with_suffix(f".{os.getpid()}.npz")
        np.savez(partial, texts=texts, vectors=remembering.embed(texts))
        partial.replace(path)
    return remembering
