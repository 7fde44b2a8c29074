"""Tells objects that hold threads, locks or connections about `fork`.

A child inherits locks in whatever state they had, and none of the threads that would free them.
"""

import os
import threading
import weakref
from collections.abc import Callable
from typing import Any, Generic, TypeVar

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
        return self._keep(instance, self._make())

    def _keep(self, instance: Any, value: T) -> T:
        _held[id(instance), self._name] = instance
        kept: T = vars(instance).setdefault(self._name, value)
        return kept


class ForkAware:
    """Base of objects that must act around a fork. Call `watch_forks` once fully built."""

    def watch_forks(self) -> None:
        with _lock:
            _watchers[id(self)] = self

    def before_fork(self) -> None:
        """Runs in the forking thread, on newer objects first."""

    def after_fork_in_parent(self) -> None:
        """Undo `before_fork`."""

    def after_fork_in_child(self) -> None:
        """Replace locks, and drop what belongs to the parent."""


_lock = threading.RLock()
_watchers: weakref.WeakValueDictionary[int, ForkAware] = weakref.WeakValueDictionary()
_held: weakref.WeakValueDictionary[tuple[int, str], object] = weakref.WeakValueDictionary()
_paused: list[ForkAware] = []


def _before() -> None:
    _lock.acquire()
    _paused.extend(reversed(list(_watchers.values())))
    for watcher in _paused:
        watcher.before_fork()


def _in_parent() -> None:
    while _paused:
        _paused.pop().after_fork_in_parent()
    _lock.release()


def _in_child() -> None:
    global _lock
    _lock = threading.RLock()
    for (_, name), instance in list(_held.items()):
        vars(instance).pop(name, None)
    while _paused:
        _paused.pop().after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
