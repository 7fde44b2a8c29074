"""A record as one Redis value: a line of JSON, then the bytes of its vector if it has one."""

import json
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, islice
from typing import Any, TypeVar

T = TypeVar("T")
Argument = bytes | str | float


def pack(row: Mapping[str, Any]) -> bytes:
    plain = {name: value for name, value in row.items() if name != "vector"}
    line = json.dumps(plain, ensure_ascii=False, separators=(",", ":"))
    return line.encode() + b"\n" + (row.get("vector") or b"")


def unpack(packed: bytes) -> dict[str, Any]:
    line, vector = packed.split(b"\n", 1)
    return {**json.loads(line), "vector": vector or None}


def flat(groups: Iterable[Iterable[Argument]]) -> Iterator[Argument]:
    return chain.from_iterable(groups)


def batches(items: Iterable[T], size: int = 200) -> Iterator[list[T]]:
    """Small lots, since Redis serves nobody else while a script runs."""
    rest = iter(items)
    while batch := list(islice(rest, size)):
        yield batch
