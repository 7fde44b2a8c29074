"""Moved to verdicts.py."""

from krites_core.verdicts import approves as approves
from krites_core.verdicts import leads_to as leads_to
from krites_core.verdicts import mark as mark
from krites_core.verdicts import rejects as rejects
from krites_core.verdicts import weight as weight
