"""Curated questions that are nearly the same, with answers that are not."""

from collections.abc import Container, Iterable, Mapping
from dataclasses import dataclass

import numpy as np

from krites_core.curation.neighbours import near_pairs
from krites_core.records import wordings
from krites_core.types import Curated, Vector

NEAR_IDENTICAL = 0.9


@dataclass(frozen=True, slots=True)
class Conflict:
    """Two entries' ids, and the wording of each that is near the other's."""

    ids: tuple[str, str]
    questions: tuple[str, str]
    similarity: float


def find_conflicts(
    entries: Iterable[Curated], vectors: Mapping[str, Vector], among: Container[str]
) -> list[Conflict]:
    """Each wording's nearest with another answer, if either id is in `among`. Nearest first.

    `vectors` is by wording key. Text without one is compared as text, whatever its case.
    """
    pairs: list[tuple[float, tuple[str, str], tuple[str, str]]] = []
    answers: dict[str, int] = {}
    first: dict[str, tuple[int, tuple[str, str]]] = {}
    rows, kinds, labels = [], [], []
    for entry in entries:
        kind = answers.setdefault(entry.answer.strip(), len(answers))
        for key, text in wordings(entry).items():
            label = entry.id, text
            if key in vectors:
                rows.append(vectors[key])
                kinds.append(kind)
                labels.append(label)
                continue
            earlier_kind, earlier = first.setdefault(
                text.casefold().rstrip(" ?？.。"), (kind, label)
            )
            if earlier_kind != kind:
                pairs.append((1.0, earlier, label))
    near = near_pairs(np.array(rows, np.float32), 1, NEAR_IDENTICAL, np.array(kinds, np.intp))
    pairs += (
        (float(dot), labels[one], labels[other]) for dot, one, other in zip(*near, strict=True)
    )
    found: dict[tuple[str, str], Conflict] = {}
    for dot, one, other in pairs:
        ids, questions = (one[0], other[0]), (one[1], other[1])
        if ids[0] in among or ids[1] in among:
            found.setdefault(ids, Conflict(ids, questions, round(dot, 4)))
    return list(found.values())
