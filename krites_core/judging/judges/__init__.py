"""The judges that come with Krites. Importing them loads no SDK and no model."""

from krites_core.judging.judges.claude import ClaudeJudge
from krites_core.judging.judges.given import NO_JUDGE, AutoJudge, as_judge
from krites_core.judging.judges.language import LanguageJudge
from krites_core.judging.judges.model import ModelJudge

__all__ = ["NO_JUDGE", "AutoJudge", "ClaudeJudge", "LanguageJudge", "ModelJudge", "as_judge"]
