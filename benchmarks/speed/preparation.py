"""Reads and embeds the data sets, once."""

from pathlib import Path

from benchmarks import datasets
from benchmarks.speed.workload import Workload
from krites_core.text import normalise


def prepare(data: Path, cache: Path, work: Path) -> None:
    work.mkdir(parents=True, exist_ok=True)
    classes, vectors = {}, {}
    for name in datasets.NAMES:
        log = datasets.load(name, data)
        embedder = datasets.embedded(name, log, cache)
        for row in log:
            if embedder.can_read(question := normalise(row.question)):
                classes[question] = f"{name}-{row.label}" if row.label else ""
                vectors[question] = embedder.embed([question])[0]
    Workload.of(classes).save(work, vectors)
