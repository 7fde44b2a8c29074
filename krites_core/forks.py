"""Tells objects that hold threads, locks or connections about `fork`.

A child inherits locks in whatever state they had, and none of the threads that would free them.
"""

import os
import threading
import weakref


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
    while _paused:
        _paused.pop().after_fork_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before, after_in_parent=_in_parent, after_in_child=_in_child)
