"""Builds the Lua script for each operation.

The files in lua/ define the operations, a file for each subject. A script is those files followed
by a call of one operation. Its table sets the script's flags, which Redis reads before it runs
anything: a server that is out of memory refuses `writes` whole, and runs `reads` and `always`.
"""

import functools
import hashlib
import re
from importlib.resources import files
from typing import NamedTuple

from krites_core.stores import base, budget

_SUBJECTS = ("common", "curated", "entries", "cases", "served", "verdicts", "store", "migration")
_FLAGS = {"reads": " flags=no-writes", "writes": "", "always": " flags=allow-oom"}
_LIMITS = {
    "DAYS_KEPT": budget.DAYS_KEPT,
    "FURTHEST_DUE_SECONDS": base.FURTHEST_DUE_SECONDS,
    "MAX_FEEDBACK": base.MAX_FEEDBACK,
    "MAX_RETIRED": base.MAX_RETIRED,
    "MAX_SIGHTINGS": base.MAX_SIGHTINGS,
    "MAX_VERSIONS": base.MAX_VERSIONS,
    "SPARE_APPLIED": base.SPARE_APPLIED,
}


class Script(NamedTuple):
    source: bytes
    sha: str


@functools.cache
def load(operation: str) -> Script:
    text = "".join(f"local {name} = {value}\n" for name, value in _LIMITS.items())
    for subject in _SUBJECTS:
        text += files(__package__).joinpath(f"lua/{subject}.lua").read_text()
        if defined := re.search(rf"^function (reads|writes|always)\.{operation}\(", text, re.M):
            table = defined[1]
            source = (
                f"#!lua{_FLAGS[table]}\n{text}return {table}.{operation}(unpack(ARGV))".encode()
            )
            return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())
    raise KeyError(operation)
