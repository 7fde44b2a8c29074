"""Finds the `Krites` for a piece that was not handed one."""

import threading
from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from krites_core.cache import Krites
from krites_core.errors import ConfigError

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
