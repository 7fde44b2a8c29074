"""BANKING77 and CLINC150 as logs, and their vectors.

The data folder holds banking77/{train,test}.csv and clinc150/data_full.json, as published.
"""

import argparse
import json
from pathlib import Path

import numpy as np

from krites_core import OnnxEmbedder
from krites_core.curation.logs import LoggedQuestion, read_log
from krites_core.reporting.evaluation.vectors import Remembering

NAMES = ("BANKING77", "CLINC150")


def parser(description: str | None) -> argparse.ArgumentParser:
    """The arguments that every benchmark on these sets takes."""
    arguments = argparse.ArgumentParser(description=description)
    arguments.add_argument("data", type=Path, help="the folder with banking77/ and clinc150/")
    arguments.add_argument("--cache", type=Path, help="a folder to keep vectors in between runs")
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


def embedded(name: str, log: list[LoggedQuestion], cache: Path | None) -> Remembering:
    """The default embedder, with every question of the log already embedded."""
    embedder = Remembering(OnnxEmbedder())
    path = cache and cache / f"{name}-{embedder.id}.npz"
    if path and path.exists():
        with np.load(path) as saved:
            embedder.known.update(zip(saved["texts"].tolist(), saved["vectors"], strict=True))
    embedder.learn(row.question for row in log)
    if path and not path.exists():
        texts = [text for text in embedder.known if embedder.can_read(text)]
        path.parent.mkdir(parents=True, exist_ok=True)
        np.savez(path, texts=texts, vectors=embedder.embed(texts))
    return embedder
