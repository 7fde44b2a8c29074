"""Raises the default thresholds for an embedding model that finds all texts alike.

Such a model, E5 for one, gives two unrelated questions a cosine of 0.75, and a wrong answer 0.9.
"""

from dataclasses import replace

import numpy as np

from krites_core.policy import Policy
from krites_core.search.embedding import Embedding

_UNRELATED = (
    "Where is my parcel?",
    "How long should rice boil?",
    "I forgot the password",
    "Is the museum open on Sundays?",
    "My knee hurts after running",
    "What does a mortgage cost?",
)
# The models that the defaults suit put those questions at least this far apart.
_USUAL_SPREAD = 0.85
# A model that puts them closer than this has not understood them, so it has shown nothing.
_LEAST_SPREAD = 0.001
_DEFAULT = Policy()


def measure_spread(embedding: Embedding) -> float:
    """The mean cosine distance between unrelated questions. Raises if the embedder fails."""
    vectors = np.array([vector for vector in map(embedding.of, _UNRELATED) if vector is not None])
    if len(vectors) < 2:
        return 0.0
    return 1 - float(np.vecdot(vectors[:, None], vectors)[np.triu_indices(len(vectors), 1)].mean())


def for_spread(policy: Policy, spread: float) -> Policy:
    """The policy with each default's distance from 1 shrunk as the model shrinks distances.

    A threshold that the app set below its default stands. One set above it is never made looser.
    """
    if not _LEAST_SPREAD <= spread < _USUAL_SPREAD:
        return policy

    def fitted(chosen: float, default: float) -> float:
        least = round(1 - (1 - default) * spread / _USUAL_SPREAD, 4)
        return chosen if chosen < default else max(chosen, least)

    return replace(
        policy,
        static_threshold=fitted(policy.static_threshold, _DEFAULT.static_threshold),
        dynamic_threshold=fitted(policy.dynamic_threshold, _DEFAULT.dynamic_threshold),
    )
