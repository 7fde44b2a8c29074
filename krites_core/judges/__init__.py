"""The judges that come with Krites. Importing them loads no SDK and no model."""

from krites_core.judges.auto import auto_judge
from krites_core.judges.claude import ClaudeJudge
from krites_core.judges.local import LocalJudge

__all__ = ["ClaudeJudge", "LocalJudge", "auto_judge"]
