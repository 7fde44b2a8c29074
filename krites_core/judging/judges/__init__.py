"""The judges that come with Krites. Importing them loads no SDK and no model."""

from krites_core.judging.judges.auto import AutoJudge, claude_if_possible
from krites_core.judging.judges.claude import ClaudeJudge
from krites_core.judging.judges.given import as_judge
from krites_core.judging.judges.language import LanguageJudge
from krites_core.judging.judges.model import ModelJudge

__all__ = [
    "AutoJudge",
    "ClaudeJudge",
    "LanguageJudge",
    "ModelJudge",
    "as_judge",
    "claude_if_possible",
]
