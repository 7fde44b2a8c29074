"""A hit's id. It says what was served to whom, in digests, so any process can act on it."""

import re
from typing import NamedTuple

from krites_core.errors import ConfigError
from krites_core.forks import nonce
from krites_core.storage.records import Keys, owner
from krites_core.text import digest

_ID = re.compile(r"hit_([0-9a-f]{32})(?:([0-9a-f]{32})([0-9a-f]{16})([0-9a-f]{12}))?[0-9a-f]{12}")


class HitId(NamedTuple):
    """`key` is the generated answer's, or the question's if the other fields are set."""

    key: str
    form: str
    owner: str
    entry: str


def entry_digest(curated_id: str) -> str:
    return digest(curated_id)[:12]


def generated_hit_id(key: str) -> str:
    return _unique(key)


def curated_hit_id(keys: Keys, tenant: str, curated_id: str) -> str:
    return _unique(keys.case + keys.forms[0] + owner(tenant) + entry_digest(curated_id))


def _unique(digests: str) -> str:
    return f"hit_{digests}{nonce(6)}"


def is_hit_id(text: object) -> bool:
    return isinstance(text, str) and _ID.fullmatch(text) is not None


def read_hit_id(text: str) -> HitId:
    found = _ID.fullmatch(text) if isinstance(text, str) else None
    if found is None:
        raise ConfigError('that is not the id of a hit; pass `Hit.id`, or an adapter\'s "hit_id"')
    return HitId(*found.groups(""))
