"""The one `Krites` that pieces share when they are given none."""

import threading
from pathlib import Path
from weakref import WeakValueDictionary

from krites_core import ConfigError, Krites

_lock = threading.Lock()
# By working folder, since the default store is relative to it.
_shared: WeakValueDictionary[Path, Krites] = WeakValueDictionary()


def resolve(krites: Krites | None) -> Krites:
    if isinstance(krites, Krites):
        return krites
    if krites is not None:
        raise ConfigError(f"krites is {type(krites).__name__}; pass a Krites, or None")
    with _lock:
        krites = _shared.get(Path.cwd())
        if krites is None or krites.closed:
            share(krites := Krites())
        return krites


def share(krites: Krites) -> None:
    _shared[Path.cwd()] = krites
