"""Krites: a semantic cache that serves verified curated answers."""

from krites_core.cache import Krites
from krites_core.context import Caller, krites_context
from krites_core.curation.chroma import curated_from_chroma
from krites_core.curation.faq import read_faq, write_faq
from krites_core.curation.logs import read_log
from krites_core.curation.mining import mine, write_proposals
from krites_core.embedders.onnx import OnnxEmbedder
from krites_core.embedders.sentence_transformer import SentenceTransformerEmbedder
from krites_core.errors import ConfigError, JudgeError, KritesError
from krites_core.indexes.chroma import ChromaIndex
from krites_core.judges import ClaudeJudge, LocalJudge
from krites_core.policy import Policy
from krites_core.reporting.events import Event
from krites_core.reporting.report import Report
from krites_core.reporting.stats import Stats
from krites_core.request import CuratedFor, Obstacle, Request
from krites_core.types import Case, Curated, Embedder, Hit, Judge, Usage, Verdict

__all__ = [
    "Caller",
    "Case",
    "ChromaIndex",
    "ClaudeJudge",
    "ConfigError",
    "Curated",
    "CuratedFor",
    "Embedder",
    "Event",
    "Hit",
    "Judge",
    "JudgeError",
    "Krites",
    "KritesError",
    "LocalJudge",
    "Obstacle",
    "OnnxEmbedder",
    "Policy",
    "Report",
    "Request",
    "SentenceTransformerEmbedder",
    "Stats",
    "Usage",
    "Verdict",
    "curated_from_chroma",
    "krites_context",
    "mine",
    "read_faq",
    "read_log",
    "write_faq",
    "write_proposals",
]
