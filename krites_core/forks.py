"""What belongs to one process: its threads, locks and connections.

A forked child inherits locks in whatever state they had, and none of the threads that would free
them. So it makes a new `_Process`, and each of these again when it first needs it.
"""

import os
import random
import threading
from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack
from typing import Any, Generic, TypeVar
from weakref import WeakKeyDictionary, WeakValueDictionary

T = TypeVar("T")


class PerProcess(Generic[T]):
    """An attribute that is made at its first use in each process: `_lock = PerProcess(Lock)`."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, instance: Any, owner: type | None = None) -> T:
        if instance is None:
            raise AttributeError(self._name)
        _process.holders[id(instance)] = instance
        value: T = vars(instance).setdefault(self._name, self._make())
        return value


def in_each_process(method: Any) -> None:
    """Call this bound method now, and again in each forked child."""
    method()
    with _process.lock:
        _starts[method.__self__] = method.__func__


def around_forks(method: Any) -> None:
    """Fork only inside the context that this bound method gives."""
    with _process.lock:
        _pauses[method.__self__] = method.__func__


def nonce(size: int) -> str:
    """That many random bytes in hex, for an id that is no secret.

    Asking the system would let go of the interpreter, and a request would wait to get it back.
    """
    return _process.chance.randbytes(size).hex()


class _Process:
    def __init__(self, parent: "_Process | None" = None) -> None:
        self.lock, self.forking = threading.RLock(), ExitStack()
        self.chance = random.Random()
        self.holders: WeakValueDictionary[int, object] = WeakValueDictionary()
        # Kept from the collector, since closing them would end the parent's connections.
        self._inherited: list[object] = [parent]
        for holder in list(parent.holders.values()) if parent else ():
            declared = (each for cls in type(holder).__mro__ for each in vars(cls).items())
            names = [name for name, value in declared if isinstance(value, PerProcess)]
            self._inherited += [vars(holder).pop(name, None) for name in names]


def _before() -> None:
    _process.lock.acquire()
    for holder, pause in reversed(list(_pauses.items())):
        _process.forking.enter_context(pause(holder))


def _in_parent() -> None:
    _process.forking.close()
    _process.lock.release()


def _in_child() -> None:
    global _process
    _process.forking.close()
    _process = _Process(_process)
    for holder, start in list(_starts.items()):
        start(holder)


_process = _Process()
_starts: WeakKeyDictionary[object, Callable[[Any], None]] = WeakKeyDictionary()
_pauses: WeakKeyDictionary[object, Callable[[Any], AbstractContextManager[None]]] = (
    WeakKeyDictionary()
)

if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
