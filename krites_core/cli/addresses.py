"""Keeps a server's address, which may hold a password, out of messages and file names."""

import functools
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TextIO, cast

from krites_core.errors import ConfigError
from krites_core.storage.backends import is_address


class _Hiding:
    """A text stream that writes "<an address>" in place of each of `spellings`."""

    def __init__(self, stream: TextIO, spellings: Sequence[str]) -> None:
        self._stream, self._pattern = stream, re.compile("|".join(map(re.escape, spellings)))

    def write(self, text: str) -> int:
        return self._stream.write(self._pattern.sub("<an address>", text))

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)


def hiding_addresses(stream: TextIO, arguments: Sequence[str]) -> TextIO:
    """`stream`, hiding every argument that is an address, in each way that errors quote it."""
    values = {part for argument in arguments for part in (argument, argument.partition("=")[2])}
    spellings = {
        spelling
        for value in filter(is_address, values)
        for spelling in (value, repr(value)[1:-1], str(Path(value)))
    }
    longest_first = sorted(spellings, key=len, reverse=True)
    return cast(TextIO, _Hiding(stream, longest_first)) if spellings else stream


def refusing_addresses_as_files(command: Callable[..., None]) -> Callable[..., None]:
    @functools.wraps(command)
    def checked(**options: object) -> None:
        if any(isinstance(value, Path) and is_address(value) for value in options.values()):
            raise ConfigError(
                "a server's address was given in place of a file; name the store with --store"
            )
        command(**options)

    return checked
