"""Turns dataclasses into JSON and back, by their declared fields.

A field that is missing gets its default, and one that is not known is ignored. So a new field with
a default needs no new store format.
"""

import json
from collections.abc import Callable
from dataclasses import fields, is_dataclass
from datetime import date
from functools import cache
from types import NoneType, UnionType
from typing import Any, TypeVar, Union, get_args, get_origin, get_type_hints

import numpy as np

from krites_core.storage.contract import DamagedError, OnFault, Record
from krites_core.types import Vector

T = TypeVar("T")
_Convert = Callable[[Any], Any]


def encode(value: object) -> str:
    """A field named `vector` is left out, as a record keeps that beside its body."""
    return _ENCODER.encode(value)


def decode(cls: type[T], body: str) -> T:
    """Raises `ValueError`, `TypeError` or `LookupError` if the body is not one of these."""
    convert, plain = _converter(cls), _DECODER.raw_decode(body)[0]  # type: ignore[arg-type]
    value: T = convert(plain) if convert else plain
    return value


class Faults:
    """Passes faults on, and counts those that are damage."""

    def __init__(self, on_fault: OnFault) -> None:
        self._on_fault = on_fault
        self.damage = 0

    def __call__(self, error: Exception) -> None:
        self.damage += isinstance(error, DamagedError)
        self._on_fault(error)

    def decoded(self, cls: type[T], record: Record | None) -> T | None:
        """A record's value. None if it is absent, or damaged, which is reported."""
        if record and record.body:  # The backend has reported one with no body.
            try:
                return decode(cls, record.body)
            except (ValueError, TypeError, LookupError):
                self(DamagedError("a damaged record was skipped"))
        return None


def pack(vector: Vector | None) -> bytes | None:
    return None if vector is None else vector.astype("<f4", copy=False).tobytes()


def unpack(raw: bytes) -> Vector:
    return np.frombuffer(raw, "<f4")


def _plain(value: Any) -> object:
    if isinstance(value, frozenset):
        return sorted(value)
    if names := _names(type(value)):  # type: ignore[arg-type]
        return {name: getattr(value, name) for name in names}
    if isinstance(value, date):
        return value.isoformat()
    if isinstance(value, np.generic):
        return value.item()
    raise TypeError(f"{type(value).__name__} cannot be stored")


_ENCODER = json.JSONEncoder(
    ensure_ascii=False, check_circular=False, separators=(",", ":"), default=_plain
)
_DECODER = json.JSONDecoder()


@cache
def _names(cls: type) -> tuple[str, ...]:
    declared = fields(cls) if is_dataclass(cls) else ()
    return tuple(field.name for field in declared if field.name != "vector")


@cache
def _converter(hint: Any) -> _Convert | None:
    """What makes a value of this type from JSON's, if not null. None if they are the same."""
    origin, args = get_origin(hint), get_args(hint)
    if origin in (Union, UnionType):
        types = [each for each in args if each is not NoneType]
        return _converter(types[0]) if len(types) == 1 else None
    if origin in (tuple, frozenset, list):
        item = _converter(args[0])
        return (lambda values: origin(map(item, values))) if item else origin
    if not isinstance(hint, type):
        return None
    if is_dataclass(hint):
        return _builder(hint)
    if issubclass(hint, tuple):  # A NamedTuple, of plain fields.
        return lambda values: hint(*values)
    return None


def _builder(cls: type) -> _Convert:
    hints, names = get_type_hints(cls), frozenset(_names(cls))
    parts = [(name, part) for name in names if (part := _converter(hints[name]))]

    def build(plain: Any) -> object:
        if not names.issuperset(plain):
            plain = {name: plain[name] for name in names.intersection(plain)}
        for name, part in parts:
            if name in plain and plain[name] is not None:
                plain[name] = part(plain[name])
        return cls(**plain)

    return build
