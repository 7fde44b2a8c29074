"""What `judge="auto"` means."""

import logging
import os

from krites_core.errors import ConfigError
from krites_core.judging.judges.claude import ClaudeJudge, NoCredentialsError
from krites_core.types import Judge

_log = logging.getLogger("krites")

_VARIABLES = ("API_KEY", "AUTH_TOKEN", "PROFILE", "CONFIG_DIR", "FEDERATION_RULE_ID")
_PROFILE_FOLDERS = ("~/.config/anthropic", "$APPDATA/Anthropic")


def auto_judge() -> Judge | None:
    """Claude if the Anthropic SDK finds a key, a token or a profile, else None. Sends nothing."""
    if not _may_have_credentials():
        return None
    try:
        return ClaudeJudge()
    except NoCredentialsError:
        return None
    except ConfigError as error:
        _log.warning("running without a judge: %s", error)
        return None


def _may_have_credentials() -> bool:
    """Spares an app that has none the second or two that the SDK takes to import."""
    folders = (os.path.expanduser(os.path.expandvars(folder)) for folder in _PROFILE_FOLDERS)
    return any(os.environ.get(f"ANTHROPIC_{name}") for name in _VARIABLES) or any(
        map(os.path.isdir, folders)
    )
