"""Finds the `Krites` for a piece that was not handed one."""

from pathlib import Path
from typing import Any
from weakref import WeakValueDictionary

from krites_core import ConfigError, Krites

# By working folder, since the default store is relative to it.
_defaults: WeakValueDictionary[Path, Krites] = WeakValueDictionary()


def resolve(krites: Krites | None, arguments: dict[str, Any], installed: object = None) -> Krites:
    """`krites`, or a new one from `arguments`, or with neither the one already in use.

    That is the `installed` LLM cache's, or else the last one opened here on the default store.
    """
    if krites is not None:
        if not isinstance(krites, Krites):
            raise ConfigError(f"krites is a {type(krites).__name__}; pass a Krites, or store=...")
        if arguments:
            raise ConfigError(f"pass {', '.join(arguments)} to Krites(...), or leave out krites")
        return krites
    if not arguments:
        for shared in (getattr(installed, "krites", None), _defaults.get(Path.cwd())):
            if isinstance(shared, Krites) and not shared.closed:
                return shared
    krites = Krites(**arguments)
    if "store" not in arguments:
        _defaults[Path.cwd()] = krites
    return krites
