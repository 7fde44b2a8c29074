"""Krites: a semantic cache that serves verified curated answers."""

from krites_core.cache import Krites
from krites_core.embedders.onnx import OnnxEmbedder
from krites_core.embedders.sentence_transformer import SentenceTransformerEmbedder
from krites_core.errors import ConfigError, JudgeError, KritesError
from krites_core.judges import ClaudeJudge, LocalJudge
from krites_core.policy import Policy
from krites_core.reporting.events import Event
from krites_core.reporting.stats import Stats
from krites_core.request import Request
from krites_core.types import Case, Curated, Embedder, Hit, Judge, Usage, Verdict

__all__ = [
    "Case",
    "ClaudeJudge",
    "ConfigError",
    "Curated",
    "Embedder",
    "Event",
    "Hit",
    "Judge",
    "JudgeError",
    "Krites",
    "KritesError",
    "LocalJudge",
    "OnnxEmbedder",
    "Policy",
    "Request",
    "SentenceTransformerEmbedder",
    "Stats",
    "Usage",
    "Verdict",
]
