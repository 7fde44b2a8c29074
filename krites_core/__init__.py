"""Krites: a semantic cache that serves verified curated answers."""

from krites_core.cache import Krites
from krites_core.context import Caller, krites_context
from krites_core.curation.changes import Changes
from krites_core.curation.chroma import curated_from_chroma
from krites_core.curation.expanding import Drafts, write_drafts
from krites_core.curation.faq import Faq, read_faq, write_faq
from krites_core.curation.logs import LoggedQuestion, read_log
from krites_core.curation.mining import Mined, Proposal, mine, write_proposals
from krites_core.errors import AbstentionError, ConfigError, JudgeError, KritesError, StaleEditError
from krites_core.facade.checking import Check, CheckResult, read_checks
from krites_core.facade.explanation import Explanation
from krites_core.facade.operating import Traffic
from krites_core.facade.teaching import Lesson
from krites_core.judging.judges import ClaudeJudge, ModelJudge
from krites_core.judging.review import Review
from krites_core.lookup.history import Served
from krites_core.monitoring.events import Event
from krites_core.monitoring.stats import Stats
from krites_core.policy import Policy
from krites_core.reporting.report import Report
from krites_core.request import CuratedFor, Obstacle, Request
from krites_core.search.embedders.onnx import OnnxEmbedder
from krites_core.search.embedders.sentence_transformer import SentenceTransformerEmbedder
from krites_core.search.indexes.chroma import ChromaIndex
from krites_core.storage.records import Sighting, Sizes
from krites_core.types import (
    Case,
    Curated,
    Embedder,
    Estimate,
    Hit,
    Judge,
    Page,
    Precedent,
    Tool,
    Usage,
    Verdict,
    Version,
)

__all__ = [
    "AbstentionError",
    "Caller",
    "Case",
    "Changes",
    "Check",
    "CheckResult",
    "ChromaIndex",
    "ClaudeJudge",
    "ConfigError",
    "Curated",
    "CuratedFor",
    "Drafts",
    "Embedder",
    "Estimate",
    "Event",
    "Explanation",
    "Faq",
    "Hit",
    "Judge",
    "JudgeError",
    "Krites",
    "KritesError",
    "Lesson",
    "LoggedQuestion",
    "Mined",
    "ModelJudge",
    "Obstacle",
    "OnnxEmbedder",
    "Page",
    "Policy",
    "Precedent",
    "Proposal",
    "Report",
    "Request",
    "Review",
    "SentenceTransformerEmbedder",
    "Served",
    "Sighting",
    "Sizes",
    "StaleEditError",
    "Stats",
    "Tool",
    "Traffic",
    "Usage",
    "Verdict",
    "Version",
    "curated_from_chroma",
    "krites_context",
    "mine",
    "read_checks",
    "read_faq",
    "read_log",
    "write_drafts",
    "write_faq",
    "write_proposals",
]
