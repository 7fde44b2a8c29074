"""Brings a format 1 store in Redis to format 2.

One script marks the store as format 2 and migrating, and lists what has to be moved. Records are
then moved in small lots, each leaving its list in the script that moves it. Every process that
opens the store carries the work on until it is done, so one that is killed loses nothing.
"""

import json
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from typing import Any

from krites_core.storage.records import QueuedCase, applied_key, wordings
from krites_core.stores import format_1, rows
from krites_core.stores.base import FORMAT_VERSION, OnFault, StoreLostError, batches
from krites_core.stores.redis.dynamic import question_key
from krites_core.stores.redis.link import Link
from krites_core.stores.redis.packing import Argument, flat, pack_curated, unpack
from krites_core.stores.redis.queue import case_arguments
from krites_core.stores.redis.static import stamp
from krites_core.stores.redis.verdicts import verdict_arguments
from krites_core.text import digest

_Move = Sequence[Argument]
"""The name of a move in migration.lua, and its arguments after the key."""

_MOVE_ARGUMENTS = 4


def migrate(link: Link, on_fault: OnFault) -> None:
    """Finish any migration. The link has been opened."""
    if link.format < FORMAT_VERSION:
        # Another process may be first, and then the store no longer has the id that was read.
        with suppress(StoreLostError):
            drop_policy = int(format_1.is_default_policy(link.read("HGET", "meta", "policy")))
            begun = (secrets.token_hex(16), FORMAT_VERSION, drop_policy)
            link.run("begin_migration", *begun, patient=True)
        link.open()
    if link.read("HEXISTS", "meta", "migrating"):
        _Migration(link, on_fault).finish()


class _Migration:
    def __init__(self, link: Link, on_fault: OnFault) -> None:
        self._link = link
        self._on_fault = on_fault
        self._marks: dict[str, str] = {}

    def finish(self) -> None:
        self._move("curated", self._curated)
        self._move("entries", _entry)
        self._move("cases", _case)
        for ids in batches(self._link.read("ZRANGE", "curated:order", 0, -1)):
            lines = filter(None, self._link.run("curated", *ids, patient=True))
            entries = rows.sound(lines, lambda line: rows.curated(unpack(line)), self._on_fault)
            self._marks |= format_1.new_marks(entries)
        self._move("verdicts", self._verdict)
        self._link.run("end_migration", patient=True)

    def _move(self, part: str, convert: Callable[..., _Move]) -> None:
        def move(key: bytes, *stored: bytes) -> list[Argument]:
            converted = rows.sound([stored], lambda parts: convert(*parts), self._on_fault)
            name, *arguments = converted[0] if converted else ("damaged", part)
            return [name, key, *arguments, *[""] * (_MOVE_ARGUMENTS - len(arguments))]

        while lot := self._link.run("next_to_migrate", part, patient=True):
            self._link.run("migrate", part, *flat(move(*one) for one in lot), patient=True)

    def _curated(self, record: bytes) -> _Move:
        entry = format_1.curated(unpack(record))
        vectors = {
            key: rows.vector(raw)
            for keys in batches(wordings(entry))
            for key, raw in zip(
                keys, self._link.run("old_vectors", *keys, patient=True), strict=True
            )
            if raw and not len(raw) % 4
        }
        saved = stamp(format_1.SAVED_AT, format_1.SOURCE)
        return "curated", pack_curated(entry, vectors), applied_key(entry), saved

    def _verdict(self, record: bytes) -> _Move:
        found = format_1.verdict(unpack(record), self._marks)
        if isinstance(found, QueuedCase):
            return "abstention", *case_arguments(found)
        return "verdict", *verdict_arguments(found)


def _entry(record: bytes) -> _Move:
    row = unpack(record)
    question = "" if row["curated_id"] else question_key(row["tenant"], row["question"])
    return "entry", digest(row["tenant"]), question


def _case(record: bytes, stored_state: bytes) -> _Move:
    state: dict[str, Any] = json.loads(stored_state)
    case = format_1.case(unpack(record) | {name: state[name] for name in ("asks", "attempts")})
    waits = "due" in state and "token" not in state
    waiting = {name: state[name] for name in ("state", "due")} if waits else {}
    return "case", *case_arguments(case, **waiting)
