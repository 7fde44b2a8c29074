"""What every piece of an adapter does: find its `Krites`, check its options, survive faults."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from krites_core.cache import Krites
from krites_core.errors import ConfigError, KritesError

_lock = threading.Lock()
# By working folder, since the default store is relative to it.
_defaults: WeakValueDictionary[Path, Krites] = WeakValueDictionary()


def shared_krites(
    krites: Krites | None, arguments: dict[str, Any], installed: object = None
) -> Krites:
    """`krites`, or a new one from `arguments`, or with neither the one already in use.

    That is `installed`, if it is an open `Krites`, or else the last one opened here on the default
    store. Raises `ConfigError` if `krites` is something else, or comes with arguments.
    """
    if krites is not None:
        if not isinstance(krites, Krites):
            raise ConfigError(f"krites is a {type(krites).__name__}; pass Krites(store=...)")
        if arguments:
            raise ConfigError(f"pass {', '.join(arguments)} to Krites(...), or leave out krites")
        return krites
    with _lock:
        for shared in () if arguments else (installed, _defaults.get(Path.cwd())):
            if isinstance(shared, Krites) and not shared.closed:
                return shared
        krites = Krites(**arguments)
        if "store" not in arguments:
            _defaults[Path.cwd()] = krites
        return krites


def check_wrapper(version: object, reuse_generated: object) -> None:
    """Raise `ConfigError` unless a wrapper around a whole run can take these."""
    if not isinstance(version, str | int) or version == "":
        raise ConfigError(f"version={version!r}; pass a string or an integer naming the corpus")
    if not isinstance(reuse_generated, bool):
        raise ConfigError(f"reuse_generated={reuse_generated!r}; pass True or False")


class UncacheableError(KritesError):
    """A call has to go around the cache. The message is logged, so it holds no user text."""


@contextmanager
def tolerated(krites: Krites) -> Iterator[None]:
    """Swallow what the block raises: `UncacheableError` warns once, and any other is a fault."""
    try:
        yield
    except UncacheableError as error:
        krites.warn_once(f"a call was not cached: {error}")
    except Exception as error:
        krites.fault(error)
