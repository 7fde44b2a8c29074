"""Loads the Lua scripts.

A script's first line gives its flags. Redis reads them before it runs anything, so a server that is
out of memory refuses a write whole, and still reads and removes. `-- uses:` names the shared parts
that are put in front of the script, after shared/keys.lua.
"""

import functools
import hashlib
import re
from importlib.resources import files
from typing import NamedTuple


class Script(NamedTuple):
    source: bytes
    sha: str


def _text(name: str) -> str:
    return files(__package__).joinpath(f"lua/{name}.lua").read_text()


@functools.cache
def load(name: str) -> Script:
    flags, _, body = _text(name).partition("\n")
    uses = " ".join(re.findall(r"^-- uses: (.+)", body, re.MULTILINE)).split()
    shared = [_text(f"shared/{part}") for part in ("keys", *uses)]
    source = "\n".join([flags, *shared, body]).encode()
    return Script(source, hashlib.sha1(source, usedforsecurity=False).hexdigest())
